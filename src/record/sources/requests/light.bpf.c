/* For kernels before Linux 6.2. */
#include "record/sources/requests/light.bpf.h"
