#include "api/plugin.h"

#include <dlfcn.h>

#include "api/handles.h"
#include "base/buffer.h"

struct error *plugin_load(struct input *input, const char *path)
{
    /* dlopen would look for a bare name among the system's libraries. */
    AUTO_BUFFER struct buffer file = {0};
    buffer_printf(&file, "%s%s", strchr(path, '/') ? "" : "./", path);
    if (file.failed)
        return error_no_memory();
    void *library = dlopen(buffer_text(&file), RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_failed("cannot load the plugin %s", dlerror());
    __typeof__(weft_plugin_init) *init = dlsym(library, "weft_plugin_init");
    if (!init) {
        dlclose(library);
        return error_failed("%s is not a plugin: it has no function weft_plugin_init\n"
                            "define it as <weft/weft.h> declares it",
                            path);
    }
    struct error *error = error_from_handle(init(input_to_handle(input)));
    return error ? error_wrap(error, "the plugin %s", path) : NULL;
}
