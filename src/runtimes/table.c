/* Every runtime whose frames Weft reads. */
#include "runtimes/table.h"

#include "runtimes/v8/v8.h"

const struct runtime_class *const runtime_classes[] = {
    &v8_runtime,
    NULL,
};
