/* For kernels before Linux 6.2. */
#include "record/sources/requests/programs.bpf.h"
