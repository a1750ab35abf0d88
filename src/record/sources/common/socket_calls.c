#include "record/sources/common/socket_calls.h"

#include <stdbool.h>
#include <sys/syscall.h>

const struct socket_call_shape socket_call_shapes[SOCKET_CALLS] = {
    [SYS_accept] = {CALL_ACCEPT},
    [SYS_accept4] = {CALL_ACCEPT},
    [SYS_connect] = {CALL_CONNECT},
    [SYS_shutdown] = {CALL_SHUTDOWN},
    [SYS_close] = {CALL_CLOSE},
    [SYS_close_range] = {CALL_CLOSE_RANGE},
#ifdef SYS_dup2
    [SYS_dup2] = {CALL_REPLACE},
#endif
    [SYS_dup3] = {CALL_REPLACE},
    [SYS_splice] = {CALL_SPLICE},
    [SYS_read] = {CALL_BUFFER},
    [SYS_recvfrom] = {CALL_BUFFER, .flags_argument = 3},
    [SYS_readv] = {CALL_VECTOR},
    [SYS_preadv2] = {CALL_VECTOR},
    [SYS_recvmsg] = {CALL_MESSAGE, .flags_argument = 2},
    [SYS_recvmmsg] = {CALL_MESSAGES, .flags_argument = 3},
    [SYS_write] = {CALL_BUFFER, .sends = true},
    [SYS_sendto] = {CALL_BUFFER, .sends = true},
    [SYS_writev] = {CALL_VECTOR, .sends = true},
    [SYS_pwritev2] = {CALL_VECTOR, .sends = true},
    [SYS_sendmsg] = {CALL_MESSAGE, .sends = true},
    [SYS_sendmmsg] = {CALL_MESSAGES, .sends = true},
    [SYS_sendfile] = {CALL_FILE, .sends = true},
};
