/* What doors.bpf.c shares with the recorder. */
#pragma once

#include "kernel/ring_wire.h"

/* A bare header: libweft-trace has started in this process. */
#define RECORD_DOOR RECORD_BASE_APP

/* How the kernel names the file that APP_DOOR_SIGN is given to. */
#define DOOR_SIGN_NAME "memfd:weft-trace-door:"
