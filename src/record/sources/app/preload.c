#include "record/sources/app/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "base/buffer.h"
#include "model/lttng_wire.h"

/* From the executable's folder: in a build, and in an installation, whatever its libdir is. */
static const char *const places[] = {"src/libweft-lttng", "../lib*/weft", "../lib/*/weft"};

static char *find_under(const char *folder, const char *place)
{
    AUTO_BUFFER struct buffer pattern = {0};
    for (; *folder; folder++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    buffer_printf(&pattern, "/%s/" LTTNG_LIBRARY, place);
    glob_t found;
    char *path =
        glob(buffer_text(&pattern), 0, NULL, &found) ? NULL : realpath(*found.gl_pathv, NULL);
    globfree(&found);
    return path;
}

static struct error *find_library(char **path)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_system(errno, "--lttng: cannot read /proc/self/exe");
    const char *folder = dirname(self);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if ((*path = find_under(folder, places[i])))
            return NULL;
    /* A static binary has no dynamic loader. */
    if (!getauxval(AT_BASE))
        return error_failed("--lttng needs " LTTNG_LIBRARY ", which this static binary lacks\n"
                            "use a weft from the package or from a build");
    return error_failed("--lttng needs " LTTNG_LIBRARY ", which is not in %s/../lib/weft\n"
                        "run weft from where it was built or installed, rather than a copy",
                        folder);
}

static struct error *extend_variable(struct session *session, const char *name, const char *more)
{
    const char *old = getenv(name) ?: "";
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s%s%s", old, *old ? ":" : "", more);
    return text.failed ? error_no_memory()
                       : session_set_environment(session, name, buffer_text(&text));
}

struct error *preload_lttng(struct session *session)
{
    if (session_settings(session)->target != TARGET_COMMAND)
        return error_usage("--lttng needs a command, since it loads a library as the program starts"
                           "\nfor a running process, record its events with lttng and the rest with"
                           " weft");
    AUTO_FREE char *path = NULL;
    struct error *error = find_library(&path);
    if (!path)
        return error;
    if (strpbrk(path, " :$"))
        return error_failed("--lttng: LD_PRELOAD cannot name %s\n"
                            "move weft to a folder without a space, ':' or '$' in its path",
                            path);
    TRY(extend_variable(session, "LD_PRELOAD", path));
    /* AddressSanitizer ends a program in which any library comes before its own. */
    return extend_variable(session, "ASAN_OPTIONS", "verify_asan_link_order=0");
}
