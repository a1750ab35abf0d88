/* The entry and the exit of every system call. */
#include <linux/audit.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "record/ptrace/tracee.h"
#include "record/sources/syscalls/narrow.h"

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#define IS_X32(number) ((number) >> 30 == 1)
/* What a call that is turned into a signal leaves in place of a result. */
#define ROLLED_BACK(call) ((call)->number)
#else
#define NATIVE_ARCHITECTURE AUDIT_ARCH_AARCH64
#define IS_X32(number) false
#define ROLLED_BACK(call) ((call)->operands[0])
#endif

#define SYS_SECCOMP_CODE 1
#define PENDING_MAX 8

bool call_may_fork(const struct tracee_call *call)
{
    /* The same on both architectures: fork, clone, vfork and clone3. */
    if (call->plan == PLAN_COMPAT)
        return call->number == 2 || call->number == 120 || call->number == 190 ||
               call->number == SYS_clone3;
    switch (call->number & ~(1U << 30)) {
#ifdef SYS_fork
    case SYS_fork:
    case SYS_vfork:
#endif
    case SYS_clone:
    case SYS_clone3:
        return true;
    default:
        return false;
    }
}

static inline int read_narrow_words(const void *reader, __u64 address, __u32 *words, __u32 count)
{
    return tracee_read(reader, address, words, count * sizeof *words) == count * sizeof *words;
}

/* The index of the plan to record the call by, or -1 if it is not selected. Fills in `operands`. */
static int choose_plan(const struct plan *plans, const struct tracee *tracee, __u64 *operands)
{
    const struct tracee_call *call = &tracee->call;
    memcpy(operands, call->operands, sizeof call->operands);
    uint32_t index = plans && call->plan == PLAN_COMPAT
                         ? settle_narrow_operands(tracee, call->number, operands)
                         : call->plan;
    if (!plans || !(plans[index].flags & PLAN_SELECTED))
        return -1;
    const struct plan *plan = &plans[index];
    for (uint32_t i = plan->first_variant; i < plan->first_variant + plan->variant_count; i++)
        if (plans[i].value == (operands[plan->selector] & plan->mask))
            return (int)i;
    return (int)index;
}

static bool was_turned_into_signal(const struct tracee *tracee)
{
    if (tracee->call.operands[OPERAND_RESULT] != ROLLED_BACK(&tracee->call))
        return false;
    siginfo_t pending[PENDING_MAX];
    struct __ptrace_peeksiginfo_args range = {.nr = PENDING_MAX};
    for (long i = ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &range, pending); i-- > 0;)
        if (pending[i].si_signo == SIGSYS && pending[i].si_code == SYS_SECCOMP_CODE)
            return true;
    return false;
}

const struct plan *calls_draft(struct tracer *tracer, struct tracee *tracee, enum side side,
                               uint32_t flags)
{
    const struct tracee_call *call = &tracee->call;
    __u64 operands[OPERANDS];
    int index = choose_plan(tracer->wishes->plans, tracee, operands);
    if (index < 0)
        return NULL;
    const struct plan *plan = &tracer->wishes->plans[index];
    struct call_record *record =
        draft_begin(tracer->draft, RECORD_ENTRY + side,
                    sizeof record->header + plan->words[side] * sizeof *record->words, tracee->pid,
                    tracee->tid, tracer->now);
    record->words[0] = operands[OPERAND_RESULT];
    memcpy(record->words + side, operands, ARGUMENTS_MAX * sizeof *record->words);
    record->words[side + ARGUMENTS_MAX] = call->number;
    if (side == SIDE_EXIT && !flags && was_turned_into_signal(tracee))
        flags = CALL_NO_RESULT;
    record->header.piece.detail = (uint32_t)index | flags;
    if (!flags && plan->step_count[side])
        capture_steps(tracer, tracee, operands, plan, side);
    return plan;
}

static void record_side(struct tracer *tracer, struct tracee *tracee, enum side side,
                        uint32_t flags)
{
    const struct plan *plan = calls_draft(tracer, tracee, side, flags);
    if (!plan)
        return;
    if (plan->flags & (side == SIDE_ENTRY ? PLAN_ENTRY_STACK : PLAN_EXIT_STACK))
        tracee_add_stack(tracer, tracee);
    user_ring_put(tracer->ring, false, 1);
}

/* At both ends of a call, since other threads look while it runs. */
static void outdate(struct tracer *tracer, const struct tracee_call *call)
{
    /* A 32-bit call is not looked into, so it may have changed any descriptor. */
    tracer->socket_era += call->plan == PLAN_COMPAT;
    tracer->descriptor_era += call->plan == PLAN_COMPAT;
    switch (native_number(call)) {
    case SYS_rt_sigaction:
    case -1:
        if (call->operands[1]) {
            tracer->signal_era++;
            tracer->has_new_deadline |= tracer->tracees.count > 1 && native_number(call) >= 0;
        }
        break;
    case SYS_setsockopt:
        tracer->has_patient_sockets |=
            (int)call->operands[1] == SOL_SOCKET &&
            ((int)call->operands[2] == SO_RCVLOWAT || (int)call->operands[2] == SO_LINGER);
        break;
    case SYS_bind:
    case SYS_connect:
        tracer->socket_era++;
        break;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
    case SYS_close:
    case SYS_close_range:
    case SYS_epoll_ctl:
    case SYS_execve:
    case SYS_execveat:
        tracer->descriptor_era++;
        break;
    default:
        break;
    }
}

static void begin(struct tracer *tracer, struct tracee *tracee)
{
    tracee->is_in_call = true;
    record_side(tracer, tracee, SIDE_ENTRY, 0);
    sockets_before_call(tracer, tracee);
    epoll_before_call(tracer, tracee);
    outdate(tracer, &tracee->call);
}

static void enter(struct tracer *tracer, struct tracee *tracee,
                  const struct __ptrace_syscall_info *info)
{
    struct tracee_call *call = &tracee->call;
    if (!tracee->is_postponed)
        tracee->follows_open = native_number(call) == SYS_openat;
    uint32_t number = (uint32_t)info->entry.nr;
    if (number != call->number)
        tracee->deadline = tracee->restarts = 0;
    *call = (struct tracee_call){.entered_at = tracer->now, .number = number, .plan = number};
    memcpy(call->operands, info->entry.args, sizeof info->entry.args);
    if (info->arch != NATIVE_ARCHITECTURE)
        call->plan = PLAN_COMPAT;
    else if (number >= PLAN_UNKNOWN)
        call->plan = IS_X32(number) ? PLAN_X32 : PLAN_UNKNOWN;

    bool is_disturbed = shield_raise(tracer, tracee) || tracee->is_interrupted;
    tracee->is_postponed = is_disturbed && postpone_call(tracee);
    if (tracee->is_postponed)
        return;
    bool is_exec = native_number(call) == SYS_execve || native_number(call) == SYS_execveat;
    if (tracee->is_armed && !is_exec)
        return;
    tracee->is_armed = false;
    begin(tracer, tracee);
    leave_consider(tracer, tracee);
}

static void end(struct tracer *tracer, struct tracee *tracee, int64_t result)
{
    tracee->is_in_call = tracee->is_postponed = false;
    shield_lower(tracee);
    tracee->call.operands[OPERAND_RESULT] = (uint64_t)result;
    outdate(tracer, &tracee->call);
    restart_after_call(tracer, tracee);
    code_after_call(tracer, tracee);
    life_after_call(tracer, tracee);
    record_side(tracer, tracee, SIDE_EXIT, 0);
    sockets_after_call(tracer, tracee, (int64_t)tracee->call.operands[OPERAND_RESULT]);
}

void calls_abandon(struct tracer *tracer, struct tracee *tracee)
{
    long number = native_number(&tracee->call);
    if (tracee->is_in_call && number >= 0 && number != SYS_exit && number != SYS_exit_group)
        record_side(tracer, tracee, SIDE_EXIT, CALL_NO_RESULT);
    tracee->is_in_call = false;
    tracee->dry_run = NULL;
}

void calls_serve(struct tracer *tracer, struct tracee *tracee)
{
    struct __ptrace_syscall_info info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof info, &info);
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
        enter(tracer, tracee, &info);
    if (info.op != PTRACE_SYSCALL_INFO_EXIT)
        return;
    if (tracee->dry_run && !postpone_finish(tracee, info.exit.rval))
        begin(tracer, tracee);
    if (!tracee->is_in_call)
        return;
    end(tracer, tracee, info.exit.rval);
    remainder_after_call(tracer, tracee, info.instruction_pointer);
}
