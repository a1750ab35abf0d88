/* For Linux 6.2 and later, which can read any address with a plain load. */
#define DIRECT_READS
#include "record/sources/requests/light.bpf.h"
