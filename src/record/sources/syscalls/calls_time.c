/* Clocks, sleeping and timers. */
#include <signal.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/timex.h>
#include <time.h>

#include "record/sources/syscalls/rows.h"

const struct shape shape_clock = ENUM(
    L(CLOCK_REALTIME), L(CLOCK_MONOTONIC), L(CLOCK_PROCESS_CPUTIME_ID), L(CLOCK_THREAD_CPUTIME_ID),
    L(CLOCK_MONOTONIC_RAW), L(CLOCK_REALTIME_COARSE), L(CLOCK_MONOTONIC_COARSE), L(CLOCK_BOOTTIME),
    L(CLOCK_REALTIME_ALARM), L(CLOCK_BOOTTIME_ALARM), L(CLOCK_TAI));

struct value decode_nanoseconds(struct call_decoder *decoder, const struct shape *shape,
                                const uint8_t *bytes, size_t size)
{
    (void)shape;
    return narrow(load_unsigned(bytes, size), decoder_word_size(decoder), true);
}

static const struct shape shape_nanoseconds = {KIND_SIGNED, .size = 8,
                                               .decode = decode_nanoseconds};
const struct shape shape_timespec = TIME_STRUCT(struct timespec, M(struct timespec, tv_sec, long),
                                                M(struct timespec, tv_nsec, nanoseconds));
const struct shape shape_timeval =
    TIME_STRUCT(struct timeval, M(struct timeval, tv_sec, long), M(struct timeval, tv_usec, long));

static const struct shape shape_itimerspec =
    TIME_STRUCT(struct itimerspec, M(struct itimerspec, it_interval, timespec),
                M(struct itimerspec, it_value, timespec));
static const struct shape shape_itimerval =
    TIME_STRUCT(struct itimerval, M(struct itimerval, it_interval, timeval),
                M(struct itimerval, it_value, timeval));
static const struct shape shape_itimer = ENUM(L(ITIMER_REAL), L(ITIMER_VIRTUAL), L(ITIMER_PROF));
static const struct shape shape_timer_flags = FLAGS(L(TIMER_ABSTIME));
static const struct shape shape_timerfd_flags = FLAGS(L(TFD_NONBLOCK), L(TFD_CLOEXEC));
static const struct shape shape_timerfd_setting =
    FLAGS(L(TFD_TIMER_ABSTIME), L(TFD_TIMER_CANCEL_ON_SET));

static const struct shape shape_timezone = STRUCT(
    struct timezone, M(struct timezone, tz_minuteswest, int), M(struct timezone, tz_dsttime, int));
static const struct shape shape_adjustment = TIME_STRUCT(
    struct timex, M(struct timex, modes, hex32), M(struct timex, offset, long),
    M(struct timex, freq, long), M(struct timex, maxerror, long), M(struct timex, esterror, long),
    M(struct timex, status, hex32), M(struct timex, constant, long), M(struct timex, time, timeval),
    M(struct timex, tick, long), M(struct timex, tai, int));
static const struct shape shape_notify =
    ENUM(L(SIGEV_SIGNAL), L(SIGEV_NONE), L(SIGEV_THREAD), L(SIGEV_THREAD_ID));
static const struct shape shape_narrow_notification =
    STRUCT(char[12], AT(sigev_value, hex, 0, 4), AT(sigev_signo, signal, 4, 4),
           AT(sigev_notify, notify, 8, 4));
const struct shape shape_notification =
    TWIN_STRUCT(narrow_notification, struct sigevent, M(struct sigevent, sigev_value, hex),
                M(struct sigevent, sigev_signo, signal), M(struct sigevent, sigev_notify, notify));

static const struct call_row rows[] = {
    CALL(time, 201, NA, 13, NA, GROUP_CLOCK, long, OUT(tloc, long)),
    CALL(gettimeofday, 96, 169, 78, 78, GROUP_CLOCK, long, OUT(tv, timeval), OUT(tz, timezone)),
    CALL(settimeofday, 164, 170, 79, 79, GROUP_CLOCK, long, IN(tv, timeval), IN(tz, timezone)),
    CALL(clock_gettime, 228, 113, 265, 263, GROUP_CLOCK, long, ARG(which_clock, clock),
         OUT(tp, timespec)),
    ALIAS(clock_gettime64, 403, 403),
    CALL(clock_settime, 227, 112, 264, 262, GROUP_CLOCK, long, ARG(which_clock, clock),
         IN(tp, timespec)),
    ALIAS(clock_settime64, 404, 404),
    CALL(clock_getres, 229, 114, 266, 264, GROUP_CLOCK, long, ARG(which_clock, clock),
         OUT(tp, timespec)),
    ALIAS(clock_getres_time64, 406, 406),
    CALL(adjtimex, 159, 171, 124, 124, GROUP_CLOCK, long, BOTH(txc_p, adjustment, AS(now))),
    CALL(clock_adjtime, 305, 266, 343, 372, GROUP_CLOCK, long, ARG(which_clock, clock),
         BOTH(utx, adjustment, AS(now))),
    ALIAS(clock_adjtime64, 405, 405),
    CALL(nanosleep, 35, 101, 162, 162, 0, long, IN(rqtp, timespec),
         OUT(rmtp, timespec, WHEN(IF_INTERRUPTED))),
    CALL(clock_nanosleep, 230, 115, 267, 265, 0, long, ARG(which_clock, clock),
         ARG(flags, timer_flags), IN(rqtp, timespec), OUT(rmtp, timespec, WHEN(IF_INTERRUPTED))),
    VARIANT(flags, TIMER_ABSTIME, (TIMER_ABSTIME), long, ARG(rmtp, pointer)),
    ALIAS(clock_nanosleep_time64, 407, 407),
    CALL(alarm, 37, NA, 27, NA, 0, long, ARG(seconds, uint)),
    CALL(getitimer, 36, 102, 105, 105, 0, long, ARG(which, itimer), OUT(value, itimerval)),
    CALL(setitimer, 38, 103, 104, 104, 0, long, ARG(which, itimer), IN(value, itimerval),
         OUT(ovalue, itimerval)),
    CALL(timer_create, 222, 107, 259, 257, 0, long, ARG(which_clock, clock),
         IN(timer_event_spec, notification), OUT(created_timer_id, int)),
    CALL(timer_settime, 223, 110, 260, 258, 0, long, ARG(timer_id, int), ARG(flags, timer_flags),
         IN(new_setting, itimerspec), OUT(old_setting, itimerspec)),
    ALIAS(timer_settime64, 409, 409),
    CALL(timer_gettime, 224, 108, 261, 259, 0, long, ARG(timer_id, int), OUT(setting, itimerspec)),
    ALIAS(timer_gettime64, 408, 408),
    CALL(timer_getoverrun, 225, 109, 262, 260, 0, long, ARG(timer_id, int)),
    CALL(timer_delete, 226, 111, 263, 261, 0, long, ARG(timer_id, int)),
    CALL(timerfd_create, 283, 85, 322, 350, GROUP_DESC, fd, ARG(clockid, clock),
         ARG(flags, timerfd_flags)),
    CALL(timerfd_settime, 286, 86, 325, 353, GROUP_DESC, long, ARG(ufd, fd),
         ARG(flags, timerfd_setting), IN(utmr, itimerspec), OUT(otmr, itimerspec)),
    ALIAS(timerfd_settime64, 411, 411),
    CALL(timerfd_gettime, 287, 87, 326, 354, GROUP_DESC, long, ARG(ufd, fd), OUT(otmr, itimerspec)),
    ALIAS(timerfd_gettime64, 410, 410),
};

FAMILY(time_calls, rows);
