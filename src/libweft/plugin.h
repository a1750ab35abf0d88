/* Plugins: shared objects that give hooks to a command's input through <weft/weft.h>. */
#pragma once

#include "input/input.h"

struct plugin;

/* Loads and checks the file, which stays loaded until the process ends. No hook is called yet. */
struct error *plugin_load(const char *path, struct plugin **result);

/* After plugin_start, plugin_finish must come first. */
void plugin_destroy(struct plugin *plugin);
DEFINE_CLEANUP(struct plugin, plugin_destroy)

/* All of it must outlive the plugin. */
struct plugin_options {
    const char *const *arguments;
    size_t argument_count;
    struct filter *filter; /* or NULL */
    FILE *display;
    bool is_json, has_colour;
};

/* Calls its `init`, and adds its hooks. The caller runs the input. */
struct error *plugin_start(struct plugin *plugin, struct input *input,
                           const struct plugin_options *options);

/* Calls its `finish`. Takes the run's error, and returns the one to tell of. */
struct error *plugin_finish(struct plugin *plugin, struct error *error);
