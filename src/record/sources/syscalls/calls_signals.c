/* Sending, blocking and handling signals. */
#include <signal.h>
#include <sys/signalfd.h>

#include "model/signals.h"
#include "record/sources/syscalls/rows.h"

const struct shape shape_signal = {KIND_ENUM, .size = 4, LABELS(signal_labels)};
const struct shape shape_signal_set = LONG_FLAGS(SIGNAL_SET_LABELS);

const struct shape shape_how = ENUM(L(SIG_BLOCK), L(SIG_UNBLOCK), L(SIG_SETMASK));
const struct shape shape_handler = {KIND_ENUM, DISPLAY_HEX, .is_unsigned_enum = true, .size = 8,
                                    WITH_LABELS({"SIG_DFL", 0}, {"SIG_IGN", 1})};
const struct shape shape_action_flags =
    LONG_FLAGS({"SA_RESTORER", 0x04000000}, L(SA_ONSTACK), L(SA_RESTART), L(SA_NODEFER),
               L(SA_RESETHAND), L(SA_SIGINFO), L(SA_NOCLDSTOP), L(SA_NOCLDWAIT));
/* The kernel's structure, which is not the C library's. */
static const struct shape shape_narrow_action =
    STRUCT(uint32_t[5], AT(sa_handler, handler, 0, 4), AT(sa_mask, signal_set, 12, 8),
           AT(sa_flags, action_flags, 4, 4), AT(sa_restorer, pointer, 8, 4));
static const struct shape shape_action = TWIN_STRUCT(
    narrow_action, uint64_t[4], AT(sa_handler, handler, 0, 8), AT(sa_mask, signal_set, 24, 8),
    AT(sa_flags, action_flags, 8, 4), AT(sa_restorer, pointer, 16, 8));
static const struct shape shape_stack_flags =
    FLAGS(L(SS_ONSTACK), L(SS_DISABLE), {"SS_AUTODISARM", 1U << 31});
static const struct shape shape_stack =
    WORD_STRUCT(stack_t, M(stack_t, ss_sp, pointer), M(stack_t, ss_flags, stack_flags),
                M(stack_t, ss_size, ulong));
static const struct shape shape_signalfd_flags = FLAGS(L(SFD_NONBLOCK), L(SFD_CLOEXEC));

static const struct call_row rows[] = {
    CALL(rt_sigaction, 13, 134, 174, 174, GROUP_SIGNAL, long, ARG(sig, signal), IN(act, action),
         OUT(oact, action), ARG(sigsetsize, ulong)),
    CALL(rt_sigprocmask, 14, 135, 175, 175, GROUP_SIGNAL, long, ARG(how, how), IN(nset, signal_set),
         OUT(oset, signal_set), ARG(sigsetsize, ulong)),
    CALL(rt_sigpending, 127, 136, 176, 176, GROUP_SIGNAL, long, OUT(uset, signal_set),
         ARG(sigsetsize, ulong)),
    CALL(rt_sigsuspend, 130, 133, 179, 179, GROUP_SIGNAL, long, IN(unewset, signal_set),
         ARG(sigsetsize, ulong)),
    CALL(rt_sigtimedwait, 128, 137, 177, 177, GROUP_SIGNAL, long, IN(uthese, signal_set),
         OUT(uinfo, siginfo), IN(uts, timespec), ARG(sigsetsize, ulong)),
    ALIAS(rt_sigtimedwait_time64, 421, 421),
    SPECIAL_CALL(rt_sigreturn, 15, 139, 173, 173, GROUP_SIGNAL, PLAN_RENUMBERED, long),
    ALIAS(sigreturn, 119, 119),
    CALL(restart_syscall, 219, 128, 0, 0, 0, long),
    CALL(sigaltstack, 131, 132, 186, 186, GROUP_SIGNAL, long, IN(uss, stack), OUT(uoss, stack)),
    CALL(pause, 34, NA, 29, 29, GROUP_SIGNAL, long),
    CALL(signalfd, 282, NA, 321, 349, GROUP_SIGNAL | GROUP_DESC, fd, ARG(ufd, fd),
         IN(user_mask, signal_set), ARG(sizemask, ulong)),
    CALL(signalfd4, 289, 74, 327, 355, GROUP_SIGNAL | GROUP_DESC, fd, ARG(ufd, fd),
         IN(user_mask, signal_set), ARG(sizemask, ulong), ARG(flags, signalfd_flags)),
    CALL(kill, 62, 129, 37, 37, GROUP_PROCESS | GROUP_SIGNAL, long, ARG(pid, int),
         ARG(sig, signal)),
    CALL(tkill, 200, 130, 238, 238, GROUP_PROCESS | GROUP_SIGNAL, long, ARG(pid, int),
         ARG(sig, signal)),
    CALL(tgkill, 234, 131, 270, 268, GROUP_PROCESS | GROUP_SIGNAL, long, ARG(tgid, int),
         ARG(pid, int), ARG(sig, signal)),
    CALL(rt_sigqueueinfo, 129, 138, 178, 178, GROUP_PROCESS | GROUP_SIGNAL, long, ARG(pid, int),
         ARG(sig, signal), IN(uinfo, siginfo)),
    CALL(rt_tgsigqueueinfo, 297, 240, 335, 363, GROUP_PROCESS | GROUP_SIGNAL, long, ARG(tgid, int),
         ARG(pid, int), ARG(sig, signal), IN(uinfo, siginfo)),
    CALL(pidfd_send_signal, 424, 424, 424, 424, GROUP_PROCESS | GROUP_SIGNAL | GROUP_DESC, long,
         ARG(pidfd, fd), ARG(sig, signal), IN(info, siginfo), ARG(flags, hex32)),
};

FAMILY(signal_calls, rows);
