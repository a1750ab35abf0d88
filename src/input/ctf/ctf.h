/* CTF 1.8, as LTTng, perf and others write it. See docs/importing.md. */
#pragma once

#include "input/format.h"

extern const struct input_format ctf_format;
