/*
 * Linked into the static binary only. A static glibc would still load libraries of the machine that
 * it runs on, which are built for another glibc and may crash it, so this keeps it from trying.
 */
#include <elfutils/version.h>
#include <nss.h>
#include <search.h>
#include <stdio.h>

#include "input/packed/libarchive.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap */
void *__wrap_dlopen(const char *path, int flags);
char *__wrap_dlerror(void);
struct error *__wrap_libarchive_load(struct libarchive *library);

static _Thread_local char refusal[512];

void *__wrap_dlopen(const char *path, int flags)
{
    (void)flags;
    snprintf(refusal, sizeof refusal,
             "%.300s: this weft is a static binary, which cannot load libraries\n"
             "use one from the package or from a build; it reads the same traces",
             path);
    return NULL;
}

char *__wrap_dlerror(void)
{
    return refusal;
}

struct error *__wrap_libarchive_load(struct libarchive *library)
{
#define LINK(name) library->name = archive_##name;
    LIBARCHIVE_FUNCTIONS(LINK)
    return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The reader of /etc/passwd and /etc/group is part of glibc itself. */
__attribute__((constructor)) static void use_only_local_accounts(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}

/*
 * The static libraries of elfutils 0.192, which is Debian 13's, call these but were shipped without
 * them. Their tree begins with the root of a tsearch() tree. The lock after it is left alone: weft
 * also runs on versions that have none.
 */
#if _ELFUTILS_VERSION == 192
#define TREE_FUNCTION(name)                                                                        \
    void *eu_##name(const void *key, void **root, comparison_fn_t compare);                        \
    void *eu_##name(const void *key, void **root, comparison_fn_t compare)                         \
    {                                                                                              \
        return name(key, root, compare);                                                           \
    }
TREE_FUNCTION(tsearch)
TREE_FUNCTION(tfind)
TREE_FUNCTION(tdelete)

void eu_search_tree_init(void **root);
void eu_tdestroy(void **root, void (*free_node)(void *));
void eu_search_tree_fini(void **root, void (*free_node)(void *))
    __attribute__((alias("eu_tdestroy")));

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_tdestroy(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}
#endif
