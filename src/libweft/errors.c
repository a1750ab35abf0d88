/* The public functions of errors, and the check of callers' structs. */
#include <stdarg.h>

#include "libweft/inputs.h"

_Static_assert((int)WEFT_ERROR_FAILED == ERROR_FAILED && (int)WEFT_ERROR_USAGE == ERROR_USAGE &&
                   (int)WEFT_ERROR_DAMAGED == ERROR_DAMAGED,
               "public and internal kinds of error agree");

static __attribute__((format(printf, 1, 0))) struct error *format_error(const char *format,
                                                                        va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return error_no_memory();
    struct error *error = error_failed("%s", text);
    free(text);
    return error;
}

struct weft_error *weft_error_create(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct error *error = format_error(format, arguments);
    va_end(arguments);
    return error_to_handle(error);
}

int weft_input_fail(struct weft_input *input, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_destroy(input->failure);
    input->failure = format_error(format, arguments);
    va_end(arguments);
    return -1;
}

enum weft_error_kind weft_error_get_kind(const struct weft_error *error)
{
    return (enum weft_error_kind)error_from_handle(error)->kind;
}

const char *weft_error_message(const struct weft_error *error)
{
    return error_from_handle(error)->message;
}

void weft_error_destroy(struct weft_error *error)
{
    error_destroy(error_from_handle(error));
}

struct error *take_sized(void *ours, size_t size, const void *theirs, size_t least,
                         const char *name)
{
    size_t given = *(const size_t *)theirs;
    if (given < least || given > 4096 || given % sizeof(size_t))
        return error_usage("the size of a struct %s is %zu; set it to sizeof(struct %s)", name,
                           given, name);
    for (size_t i = size; i < given; i++)
        if (((const char *)theirs)[i])
            return error_usage("a struct %s uses a member that libweft " WEFT_VERSION " lacks\n"
                               "use a newer release, or leave that member zero",
                               name);
    memcpy(ours, theirs, MIN(given, size));
    return NULL;
}
