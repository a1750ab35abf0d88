/*
 * For Linux 6.2 and later, which can read any address with a plain load. It is an object of its own
 * because 5.15 refuses a program that names an unknown kernel function, even in dead code.
 */
#define DIRECT_READS
#include "record/sources/syscalls/calls.bpf.h"
