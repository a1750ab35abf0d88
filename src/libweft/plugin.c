#include "libweft/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include "libweft/inputs.h"

struct plugin {
    const char *path;
    struct weft_hooks hooks;
    struct weft_input *input;
};

static struct error *take_hooks(struct plugin *plugin, const struct weft_hooks *hooks)
{
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    if (!dladdr1(hooks, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
        symbol->st_size < offsetof(struct weft_hooks, idle))
        return error_failed("its weft_plugin is not a struct weft_hooks\n"
                            "define it as: const struct weft_hooks weft_plugin = {...};");
    if (hooks->size > symbol->st_size)
        return error_failed("its weft_plugin has %zu bytes, but gives its size as %zu\n"
                            "set that to sizeof(struct weft_hooks)",
                            (size_t)symbol->st_size, hooks->size);
    struct error *error = api_take_hooks(&plugin->hooks, hooks);
    if (error && error->kind == ERROR_USAGE) /* the plugin is at fault, not the command line */
        error->kind = ERROR_FAILED;
    return error;
}

static struct error *refuse_first_release(const char *path)
{
    return error_failed(
        "the plugin %s was written for release 0.1, whose hooks are gone\n"
        "define weft_plugin in place of weft_plugin_init; CHANGELOG.md has the steps",
        path);
}

struct error *plugin_load(const char *path, struct plugin **result)
{
    /* dlopen would look for a bare name among the system's libraries. */
    AUTO_BUFFER struct buffer file = {0};
    buffer_printf(&file, "%s%s", strchr(path, '/') ? "" : "./", path);
    AUTO_FREE struct plugin *plugin = calloc(1, sizeof *plugin);
    if (!plugin || file.failed)
        return error_no_memory();
    void *library = dlopen(buffer_text(&file), RTLD_NOW | RTLD_LOCAL);
    const char *reason = library ? NULL : dlerror();
    if (reason && strstr(reason, "weft_input_add_hooks"))
        return refuse_first_release(path);
    if (!library)
        return error_failed("cannot load the plugin %s\n"
                            "a plugin is built with: cc -shared -fPIC $(pkg-config --cflags weft)",
                            reason);
    plugin->path = path;
    const struct weft_hooks *hooks = dlsym(library, "weft_plugin");
    if (!hooks) {
        bool is_old = dlsym(library, "weft_plugin_init");
        dlclose(library);
        if (is_old)
            return refuse_first_release(path);
        return error_failed(
            "%s is not a plugin: it has no weft_plugin\n"
            "define it, not static, as: const struct weft_hooks weft_plugin = {...};",
            path);
    }
    struct error *error = take_hooks(plugin, hooks);
    if (error)
        return error_wrap(error, "the plugin %s", path);
    *result = TAKE(plugin);
    return NULL;
}

void plugin_destroy(struct plugin *plugin)
{
    free(plugin);
}

struct error *plugin_start(struct plugin *plugin, struct input *input,
                           const struct plugin_options *options)
{
    struct weft_input *handle = plugin->input = api_input_create();
    if (!handle)
        return error_no_memory();
    handle->input = input;
    handle->is_plugin = true;
    handle->arguments = options->arguments;
    handle->argument_count = options->argument_count;
    handle->command_chooser.filter = options->filter;
    handle->display = (struct event_display){options->display, options->is_json,
                                             options->has_colour, .is_default = true};
    struct error *error = error_from_handle(weft_input_set_hooks(handle, &plugin->hooks));
    if (!error)
        error = api_begin(handle);
    return error ? error_wrap(error, "the plugin %s", plugin->path) : NULL;
}

struct error *plugin_finish(struct plugin *plugin, struct error *error)
{
    CLEANUP(api_input_destroy_scoped) struct weft_input *handle = TAKE(plugin->input);
    return handle ? api_finish(handle, error) : error;
}
