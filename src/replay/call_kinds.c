#include "replay/call_kinds.h"

#include <linux/futex.h>

#include "base/text.h"
#include "model/fields.h"

/* The mutexes of glibc, Rust and Go all sleep on this value, which means "locked, with waiters". */
#define MUTEX_CONTENDED 2
#define FUTEX_LOCK_PI_SECOND 13

enum call_kind call_kind_of(const char *name)
{
    static const struct {
        const char *pattern;
        enum call_kind kind;
    } kinds[] = {
        {"*nanosleep*", CALL_SLEEP},   {"restart_syscall", CALL_IDLE}, {"epoll_*wait*", CALL_POLL},
        {"poll", CALL_POLL},           {"ppoll*", CALL_POLL},          {"*select*", CALL_POLL},
        {"io_*getevents*", CALL_POLL}, {"wait*", CALL_CHILD},          {"pause", CALL_IDLE},
        {"*sigsuspend", CALL_IDLE},    {"*sigtimedwait*", CALL_IDLE},  {"accept*", CALL_IDLE},
        {"io_uring_enter", CALL_IDLE}, {"vfork", CALL_IDLE},           {"*sync", CALL_SYNC},
        {"sync*", CALL_SYNC},          {"futex*", CALL_FUTEX},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (fnmatch(kinds[i].pattern, name, 0) == 0)
            return kinds[i].kind;
    return CALL_OTHER;
}

bool call_is_quiet(const char *name)
{
    if (matches_any(name,
                    WORDS("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "clock_get*", "get*",
                          "sched_yield"),
                    0))
        return true;
    enum call_kind kind = call_kind_of(name);
    return kind == CALL_POLL || kind == CALL_CHILD || kind == CALL_FUTEX;
}

struct futex_fields futex_fields_of(const struct event_type *entry)
{
    return (struct futex_fields){integer_field(entry, "uaddr"), integer_field(entry, "op"),
                                 integer_field(entry, "val")};
}

struct futex_wait futex_wait_of(const struct event *entry, struct futex_fields fields)
{
    const struct value *address = value_at(entry, fields.address);
    const struct value *operation = value_at(entry, fields.operation);
    const struct value *value = value_at(entry, fields.value);
    if (!address || !operation)
        return (struct futex_wait){0};
    int command = (int)operation->u & FUTEX_CMD_MASK;
    bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_SECOND;
    if (!inherits && command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
        return (struct futex_wait){0};
    /* glibc's condition variables count through that value too, but they name a clock. */
    bool names_clock = operation->u & FUTEX_CLOCK_REALTIME;
    return (struct futex_wait){
        address->u,
        inherits || (value && (uint32_t)value->u == MUTEX_CONTENDED && !names_clock),
        operation->u & FUTEX_PRIVATE_FLAG,
    };
}
