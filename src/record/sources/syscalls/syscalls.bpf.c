/* For any kernel: each read of its memory is a call to a helper. */
#include "record/sources/syscalls/calls.bpf.h"
