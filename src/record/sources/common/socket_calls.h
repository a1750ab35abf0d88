#pragma once

#include "record/sources/common/socket_records.h"

/* How each system call uses a socket, by the call's number. */
extern const struct socket_call_shape socket_call_shapes[SOCKET_CALLS];
