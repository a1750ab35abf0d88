#pragma once

#include "runtimes/runtime.h"

/* Ends with NULL. */
extern const struct runtime_class *const runtime_classes[];
