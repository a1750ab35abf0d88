/* For any kernel: each read of its memory is a call to a helper. */
#include "sources/syscalls/calls.bpf.h"
