/* Plugins: shared objects that add hooks to an input through <weft/weft.h>. */
#pragma once

#include "input/input.h"

/* Loads the file and calls its weft_plugin_init. It stays loaded until the process ends. */
struct error *plugin_load(struct input *input, const char *path);
