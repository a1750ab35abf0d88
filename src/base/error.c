#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static char no_memory_text[] = "out of memory";
static struct error no_memory = {ERROR_FAILED, ENOMEM, no_memory_text};

struct error *error_no_memory(void)
{
    return &no_memory;
}

void error_destroy(struct error *error)
{
    if (!error || error == &no_memory)
        return;
    free(error->message);
    free(error);
}

#define FORMAT_ARGUMENTS(text, format)                                                             \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        if (vasprintf(&(text), format, arguments) < 0)                                             \
            (text) = NULL;                                                                         \
        va_end(arguments);                                                                         \
    } while (0)

static struct error *join(enum error_kind kind, int code, const char *first, const char *separator,
                          const char *second)
{
    AUTO_FREE struct error *error = malloc(sizeof *error);
    if (!error || !first || !second ||
        asprintf(&error->message, "%s%s%s", first, separator, second) < 0)
        return &no_memory;
    error->kind = kind;
    error->system_code = code;
    return TAKE(error);
}

struct error *error_create(enum error_kind kind, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    return join(kind, 0, text, "", "");
}

struct error *error_system(int code, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    char cause[128];
    return join(ERROR_FAILED, code, text, ": ", strerror_r(code, cause, sizeof cause));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    AUTO_ERROR struct error *cause = error;
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    return join(cause->kind, cause->system_code, text, ": ", cause->message);
}

struct error *error_hint(struct error *error, const char *format, ...)
{
    AUTO_ERROR struct error *cause = error;
    AUTO_FREE char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    return join(cause->kind, cause->system_code, cause->message, "\n", text);
}
