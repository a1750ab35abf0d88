#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_class hotspot_runtime;
