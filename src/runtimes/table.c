/* Every runtime whose frames Weft reads. */
#include "runtimes/table.h"

#include "runtimes/cpython/cpython.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/v8/v8.h"

const struct runtime_class *const runtime_classes[] = {
    &cpython_runtime, /* first, since it must see every frame */
    &hotspot_runtime,
    &v8_runtime,
    NULL,
};
