#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_class v8_runtime;
