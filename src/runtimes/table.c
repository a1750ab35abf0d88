/* Every runtime whose frames Weft reads. */
#include "runtimes/table.h"

const struct runtime_class *const runtime_classes[] = {
    NULL,
};
