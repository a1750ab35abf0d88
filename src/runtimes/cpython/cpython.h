#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_class cpython_runtime;
