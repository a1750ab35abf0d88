#include "input/packed/libarchive.h"

#include <dlfcn.h>

static struct error *cannot_load(void)
{
    return error_failed("%s\ninstall libarchive, or unpack the trace yourself", dlerror());
}

struct error *libarchive_load(struct libarchive *library)
{
    void *handle = dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return cannot_load();
#define FIND(name)                                                                                 \
    library->name = dlsym(handle, "archive_" #name);                                               \
    if (!library->name)                                                                            \
        return cannot_load();
    LIBARCHIVE_FUNCTIONS(FIND)
    return NULL;
}
