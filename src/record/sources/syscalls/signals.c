#include "record/sources/syscalls/signals.h"

#include <signal.h>

#include "record/sources/syscalls/layout.h"
#include "record/sources/syscalls/rows.h"

#define SENDER_CODES                                                                               \
    L(SI_USER), L(SI_KERNEL), L(SI_QUEUE), L(SI_TIMER), L(SI_MESGQ), L(SI_ASYNCIO), L(SI_SIGIO),   \
        L(SI_TKILL), L(SI_ASYNCNL)

static const struct {
    int signal; /* 0 for all others */
    bool has_address;
    struct shape code;
} families[SIGNAL_TYPES] = {
    {0, false, ENUM(SENDER_CODES)},
    {SIGSEGV, true,
     ENUM(SENDER_CODES, L(SEGV_MAPERR), L(SEGV_ACCERR), L(SEGV_BNDERR), L(SEGV_PKUERR),
          L(SEGV_MTEAERR), L(SEGV_MTESERR), {"SEGV_CPERR", 10})},
    {SIGBUS, true,
     ENUM(SENDER_CODES, L(BUS_ADRALN), L(BUS_ADRERR), L(BUS_OBJERR), L(BUS_MCEERR_AR),
          L(BUS_MCEERR_AO))},
    {SIGILL, true,
     ENUM(SENDER_CODES, L(ILL_ILLOPC), L(ILL_ILLOPN), L(ILL_ILLADR), L(ILL_ILLTRP), L(ILL_PRVOPC),
          L(ILL_PRVREG), L(ILL_COPROC), L(ILL_BADSTK))},
    {SIGFPE, true,
     ENUM(SENDER_CODES, L(FPE_INTDIV), L(FPE_INTOVF), L(FPE_FLTDIV), L(FPE_FLTOVF), L(FPE_FLTUND),
          L(FPE_FLTRES), L(FPE_FLTINV), L(FPE_FLTSUB))},
    {SIGTRAP, true,
     ENUM(SENDER_CODES, L(TRAP_BRKPT), L(TRAP_TRACE), L(TRAP_BRANCH), L(TRAP_HWBKPT),
          {"TRAP_PERF", 6})},
    {SIGSYS, true, ENUM(SENDER_CODES, {"SYS_SECCOMP", 1}, {"SYS_USER_DISPATCH", 2})},
    {SIGCHLD, false,
     ENUM(SENDER_CODES, L(CLD_EXITED), L(CLD_KILLED), L(CLD_DUMPED), L(CLD_TRAPPED), L(CLD_STOPPED),
          L(CLD_CONTINUED))},
    {SIGIO, false,
     ENUM(SENDER_CODES, L(POLL_IN), L(POLL_OUT), L(POLL_MSG), L(POLL_ERR), L(POLL_PRI),
          L(POLL_HUP))},
};

static size_t family_of(int signal)
{
    size_t family = SIGNAL_TYPES - 1;
    while (family && families[family].signal != signal)
        family--;
    return family;
}

/* The rest of a siginfo_t is a union, and these say which of its members is in use. */
static bool is_specific(const siginfo_t *info)
{
    return info->si_code > SI_USER && info->si_code < SI_KERNEL;
}

static bool is_about_child(const siginfo_t *info)
{
    return is_specific(info) && info->si_signo == SIGCHLD;
}

static bool has_sender(const siginfo_t *info)
{
    return is_about_child(info) ||
           (info->si_code <= SI_USER && info->si_code != SI_TIMER && info->si_code != SI_SIGIO);
}

static bool has_address(const siginfo_t *info)
{
    return is_specific(info) && families[family_of(info->si_signo)].has_address;
}

static struct value value_if(bool applies, struct value value)
{
    return applies ? value : value_missing(VALUE_ABSENT);
}

bool signal_types_init(struct signal_types *types, struct arena *arena)
{
    for (size_t i = 0; i < SIGNAL_TYPES; i++) {
        const struct shape_member members[SIGNAL_FIELDS] = {MADE(sig, signal),
                                                            {"code", &families[i].code},
                                                            MADE(sender_pid, int),
                                                            MADE(address, pointer)};
        for (size_t j = 0; j < SIGNAL_FIELDS; j++)
            if (!shape_to_field(arena, members[j].shape, members[j].name, &types->fields[i][j]))
                return false;
        types->types[i] = (struct event_type){EVENT_SIGNAL, FIELDS(types->fields[i])};
    }
    return true;
}

const struct event_type *signal_decode(const struct signal_types *types,
                                       const struct record_header *header, struct value *values)
{
    const struct signal_record *record = (const void *)header;
    bool has_info = header->piece.size == sizeof *record;
    siginfo_t info = {0};
    if (has_info)
        memcpy(&info, record->info, sizeof record->info);
    values[0] = value_signed(header->piece.detail);
    values[1] = value_if(has_info, value_signed(info.si_code));
    values[2] = value_if(has_info && has_sender(&info), value_signed(info.si_pid));
    values[3] = value_if(has_address(&info), value_unsigned((uintptr_t)info.si_addr));
    return &types->types[family_of((int)header->piece.detail)];
}

enum {
    INFO_SIGNAL,
    INFO_CODE,
    INFO_CHILD_CODE,
    INFO_PID,
    INFO_UID,
    INFO_STATUS,
    INFO_ADDRESS,
};

static struct value decode_siginfo(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    siginfo_t info = {0};
    memcpy(&info, bytes, MIN(size, sizeof info));
    /* A 32-bit program has no padding before the union. */
    const size_t union_start = offsetof(siginfo_t, si_pid);
    if (decoder->narrowing)
        memmove((char *)&info + union_start, (char *)&info + union_start - sizeof(int),
                3 * sizeof(int));
    struct value *members = decoder_values(decoder, shape->count);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    members[INFO_SIGNAL] = value_signed(info.si_signo);
    members[INFO_CODE] = value_if(!is_about_child(&info), value_signed(info.si_code));
    members[INFO_CHILD_CODE] = value_if(is_about_child(&info), value_signed(info.si_code));
    members[INFO_PID] = value_if(has_sender(&info), value_signed(info.si_pid));
    members[INFO_UID] = value_if(has_sender(&info), value_signed(info.si_uid));
    members[INFO_STATUS] = value_if(is_about_child(&info), value_signed(info.si_status));
    members[INFO_ADDRESS] = value_if(
        has_address(&info), narrow((uintptr_t)info.si_addr, decoder_word_size(decoder), false));
    return value_struct(shape, members);
}

static const struct shape shape_sender_code = ENUM(SENDER_CODES);
static const struct shape shape_child_code = ENUM(L(CLD_EXITED), L(CLD_KILLED), L(CLD_DUMPED),
                                                  L(CLD_TRAPPED), L(CLD_STOPPED), L(CLD_CONTINUED));

const struct shape shape_siginfo = {KIND_STRUCT, .size = 32, .decode = decode_siginfo,
                                    WITH_MEMBERS(MADE(si_signo, signal), MADE(si_code, sender_code),
                                                 MADE(child_code, child_code), MADE(si_pid, int),
                                                 MADE(si_uid, id), MADE(si_status, int),
                                                 MADE(si_addr, pointer))};
