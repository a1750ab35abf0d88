/*
 * The notation of the calls_*.c files, and the shapes that they share.
 *
 *     CALL(name, numbers on x86-64, arm64, i386 and arm, groups, result, parameters...)
 *     VARIANT(selector, mask, (values...), result, changed parameters...)
 *     ALIAS(name, numbers on i386 and arm, changed parameters...)
 *
 * Parameters have the kernel's names. A constant comes from the system's headers, and so is right
 * for the architecture; one that Linux 6.1's headers lack is given as a number, the same on both.
 * Shapes are those of 64-bit programs; table.h says how those of 32-bit programs follow from them.
 */
#pragma once

#include "record/sources/syscalls/decode.h"
#include "record/sources/syscalls/table.h"

// clang-format off
#define LIST(...) __VA_ARGS__
#define ARRAY_OF(type, ...) (const type[]){__VA_ARGS__}
#define LENGTH_OF(type, ...) (sizeof(ARRAY_OF(type, __VA_ARGS__)) / sizeof(type))

#define NA NO_NUMBER
#define CALL(call, x86, arm64, x86_32, arm, call_groups, returns, ...) \
    {#call, x86, arm64, x86_32, arm, false, call_groups, 0, &shape_##returns, {__VA_ARGS__}}
#define SPECIAL_CALL(call, x86, arm64, x86_32, arm, call_groups, call_traits, returns, ...) \
    {#call, x86, arm64, x86_32, arm, false, call_groups, call_traits, &shape_##returns, {__VA_ARGS__}}
#define LAST_CALL(call, x86, arm64, x86_32, arm, call_groups, ...) \
    {#call, x86, arm64, x86_32, arm, false, call_groups, 0, NULL, {__VA_ARGS__}}
#define VARIANT(argument, bits, cases, returns, ...) \
    {.selector = #argument, .mask = (bits), .values = {LIST cases}, \
     .value_count = LENGTH_OF(uint32_t, LIST cases), .result = &shape_##returns, \
     .parameters = {__VA_ARGS__}}
#define ALIAS(call, x86_32, arm, ...) \
    {#call, NA, NA, x86_32, arm, true, .parameters = {__VA_ARGS__}}
#define ALL_BITS UINT32_MAX
#define FAMILY(name, rows) const struct call_family name = {rows, COUNT_OF(rows)}

#define ARG(name, shape) {#name, &shape_##shape, PASS_VALUE}
#define IN(name, shape, ...) {#name, &shape_##shape, PASS_IN, __VA_ARGS__}
#define OUT(name, shape, ...) {#name, &shape_##shape, PASS_OUT, __VA_ARGS__}
#define BOTH(name, shape, ...) {#name, &shape_##shape, PASS_BOTH, __VA_ARGS__}
#define UNUSED(name) {#name, NULL, PASS_UNUSED}
/* One more field, which tells something else about what a parameter points to, or the result. */
#define EXTRA(name, shape, pass, from, ...) \
    [EXTRA_FIELD] = {#name, &shape_##shape, pass, .made_from = #from, __VA_ARGS__}
#define RESULT_AS(name, shape) EXTRA(name, shape, PASS_VALUE, ret)
#define BY(name) .counted_by = #name
#define AS(name) .exit_name = #name
#define WHEN(step_condition) .condition = step_condition

#define L(name) {#name, (uint64_t)(name)}
#define PART(name, mask) {#name, (uint64_t)(name), mask}
#define WITH_LABELS(...) \
    .labels = ARRAY_OF(struct label, __VA_ARGS__), .count = LENGTH_OF(struct label, __VA_ARGS__)
#define ENUM(...) {KIND_ENUM, .size = 4, WITH_LABELS(__VA_ARGS__)}
#define FLAGS(...) {KIND_FLAGS, .size = 4, WITH_LABELS(__VA_ARGS__)}
#define LONG_FLAGS(...) {KIND_FLAGS, .size = 8, WITH_LABELS(__VA_ARGS__)}

/* A member is as wide as it is in the structure, whatever its shape's size. */
#define M(type, name, shape) {#name, &shape_##shape, offsetof(type, name), sizeof(((type *)0)->name)}
#define AT(name, shape, offset, size) {#name, &shape_##shape, offset, size}
#define MADE(name, shape) {#name, &shape_##shape}
#define WITH_MEMBERS(...) \
    .members = ARRAY_OF(struct shape_member, __VA_ARGS__), .count = LENGTH_OF(struct shape_member, __VA_ARGS__)
#define STRUCT(type, ...) {KIND_STRUCT, .size = sizeof(type), WITH_MEMBERS(__VA_ARGS__)}
#define HALVING_STRUCT(narrowing, type, ...) \
    {KIND_STRUCT, .halves = (narrowing), .size = sizeof(type), WITH_MEMBERS(__VA_ARGS__)}
#define WORD_STRUCT(type, ...) HALVING_STRUCT(NARROW_WORDS, type, __VA_ARGS__)
#define TIME_STRUCT(type, ...) HALVING_STRUCT(NARROW_TIMES, type, __VA_ARGS__)
#define TWIN_STRUCT(twin, type, ...) \
    {KIND_STRUCT, .narrow = &shape_##twin, .size = sizeof(type), WITH_MEMBERS(__VA_ARGS__)}
/* One whose size in bytes is an argument. */
#define GROWING_STRUCT(type, ...) \
    {KIND_STRUCT, .size = 1, .most = sizeof(type), WITH_MEMBERS(__VA_ARGS__)}
#define SEQUENCE(element, bytes, units, ...) \
    {KIND_SEQUENCE, .size = (bytes), .most = (units), \
     WITH_MEMBERS({"", &shape_##element, 0, bytes}), __VA_ARGS__}

/* Real-time signals are counted from the kernel's first, as strace counts them. */
#define EACH_SIGNAL(X) \
    X("SIGHUP", 1) X("SIGINT", 2) X("SIGQUIT", 3) X("SIGILL", 4) X("SIGTRAP", 5) X("SIGABRT", 6) \
    X("SIGBUS", 7) X("SIGFPE", 8) X("SIGKILL", 9) X("SIGUSR1", 10) X("SIGSEGV", 11) \
    X("SIGUSR2", 12) X("SIGPIPE", 13) X("SIGALRM", 14) X("SIGTERM", 15) X("SIGSTKFLT", 16) \
    X("SIGCHLD", 17) X("SIGCONT", 18) X("SIGSTOP", 19) X("SIGTSTP", 20) X("SIGTTIN", 21) \
    X("SIGTTOU", 22) X("SIGURG", 23) X("SIGXCPU", 24) X("SIGXFSZ", 25) X("SIGVTALRM", 26) \
    X("SIGPROF", 27) X("SIGWINCH", 28) X("SIGIO", 29) X("SIGPWR", 30) X("SIGSYS", 31) \
    X("SIGRTMIN", 32) X("SIGRT_1", 33) X("SIGRT_2", 34) X("SIGRT_3", 35) X("SIGRT_4", 36) \
    X("SIGRT_5", 37) X("SIGRT_6", 38) X("SIGRT_7", 39) X("SIGRT_8", 40) X("SIGRT_9", 41) \
    X("SIGRT_10", 42) X("SIGRT_11", 43) X("SIGRT_12", 44) X("SIGRT_13", 45) X("SIGRT_14", 46) \
    X("SIGRT_15", 47) X("SIGRT_16", 48) X("SIGRT_17", 49) X("SIGRT_18", 50) X("SIGRT_19", 51) \
    X("SIGRT_20", 52) X("SIGRT_21", 53) X("SIGRT_22", 54) X("SIGRT_23", 55) X("SIGRT_24", 56) \
    X("SIGRT_25", 57) X("SIGRT_26", 58) X("SIGRT_27", 59) X("SIGRT_28", 60) X("SIGRT_29", 61) \
    X("SIGRT_30", 62) X("SIGRT_31", 63) X("SIGRT_32", 64)
#define EACH_CAPABILITY(X) \
    X(CAP_CHOWN) X(CAP_DAC_OVERRIDE) X(CAP_DAC_READ_SEARCH) X(CAP_FOWNER) X(CAP_FSETID) \
    X(CAP_KILL) X(CAP_SETGID) X(CAP_SETUID) X(CAP_SETPCAP) X(CAP_LINUX_IMMUTABLE) \
    X(CAP_NET_BIND_SERVICE) X(CAP_NET_BROADCAST) X(CAP_NET_ADMIN) X(CAP_NET_RAW) X(CAP_IPC_LOCK) \
    X(CAP_IPC_OWNER) X(CAP_SYS_MODULE) X(CAP_SYS_RAWIO) X(CAP_SYS_CHROOT) X(CAP_SYS_PTRACE) \
    X(CAP_SYS_PACCT) X(CAP_SYS_ADMIN) X(CAP_SYS_BOOT) X(CAP_SYS_NICE) X(CAP_SYS_RESOURCE) \
    X(CAP_SYS_TIME) X(CAP_SYS_TTY_CONFIG) X(CAP_MKNOD) X(CAP_LEASE) X(CAP_AUDIT_WRITE) \
    X(CAP_AUDIT_CONTROL) X(CAP_SETFCAP) X(CAP_MAC_OVERRIDE) X(CAP_MAC_ADMIN) X(CAP_SYSLOG) \
    X(CAP_WAKE_ALARM) X(CAP_BLOCK_SUSPEND) X(CAP_AUDIT_READ) X(CAP_PERFMON) X(CAP_BPF) \
    X(CAP_CHECKPOINT_RESTORE)
#define SIGNAL_BIT(name, number) {name, UINT64_C(1) << ((number) - 1)},
/* Sets are often full, but for the C library's two signals or the two that cannot be blocked. */
#define SIGNAL_SET_LABELS \
    {"ALL", UINT64_MAX}, {"ALL_BUT_KILL_STOP", ~UINT64_C(0x40100)}, \
    {"ALL_BUT_RTMIN_RT_1", ~UINT64_C(0x180000000)}, \
    {"ALL_BUT_KILL_STOP_RTMIN_RT_1", ~UINT64_C(0x180040100)}, EACH_SIGNAL(SIGNAL_BIT)
// clang-format on

/* A 64-bit member of a 32-bit program's structure. i386 aligns it to four bytes only. */
#if defined(__x86_64__)
typedef int64_t narrow_int64 __attribute__((aligned(4)));
#else
typedef int64_t narrow_int64;
#endif

#define SHARED_SHAPE extern const struct shape

SHARED_SHAPE shape_int, shape_uint, shape_long, shape_ulong, shape_bool, shape_hex, shape_hex32;
SHARED_SHAPE shape_int64, shape_uint64, shape_offset, shape_wide_mask, shape_position;
SHARED_SHAPE shape_pointer, shape_mode, shape_id, shape_fd, shape_directory;
SHARED_SHAPE shape_string, shape_text, shape_contents, shape_vector, shape_fd_pair;
SHARED_SHAPE shape_open_flags, shape_at_flags, shape_cloexec_flags, shape_descriptor_flags;
SHARED_SHAPE shape_ranges, shape_pointers, shape_ids, shape_file_handle, shape_mask_argument;
SHARED_SHAPE shape_notification, shape_whence, shape_family, shape_address, shape_error;
SHARED_SHAPE shape_socket_type, shape_level, shape_option, shape_socket_option, shape_tcp_option,
    shape_ip_option, shape_ipv6_option, shape_udp_option, shape_netlink_option, shape_packet_option,
    shape_interface_flags, shape_hardware_type, shape_tcp_state;
SHARED_SHAPE shape_netlink, shape_netlink_message, shape_ip_protocol;
SHARED_SHAPE shape_wait_options, shape_status, shape_handler, shape_action_flags, shape_how;
SHARED_SHAPE shape_clock, shape_timespec, shape_timeval;
SHARED_SHAPE shape_signal, shape_signal_set, shape_siginfo;

/* In a 32-bit program, the upper half of a 64-bit tv_nsec is padding, which the kernel ignores. */
shape_decoder decode_nanoseconds;

extern const struct call_family io_calls, file_calls, mount_calls, poll_calls, network_calls,
    process_calls, memory_calls, signal_calls, time_calls, system_calls, control_calls,
    narrow_calls, uring_calls;
