/*
 * From a section's name to a spec. Ours is "probe/SPEC". perf's is a definition as `perf probe`
 * takes it, after settings that each end in a semicolon:
 *
 *     exec=/usr/bin/shop;sale=checkout cart->total id:u32
 */
#include <ctype.h>

#include "base/buffer.h"
#include "base/text.h"
#include "probe/user/function.h"

#define FORMS "write SEC(\"probe/BINARY:PLACE VALUE...\"), or perf's SEC(\"NAME=FUNCTION ARG...\")"

/* The length of the NAME or GROUP:NAME before an equals sign, with the sign; or 0. */
static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == ':')
        length++;
    return length && text[length] == '=' ? length + 1 : 0;
}

static struct error *take_settings(char **rest, const char **binary)
{
    while (strchr(*rest, ';')) {
        const char *setting = strsep(rest, ";");
        if (starts_with(setting, "exec="))
            *binary = setting + strlen("exec=");
        else if (starts_with(setting, "module="))
            return error_usage("functions in the kernel's modules cannot be probed");
        else if (!starts_with(setting, "force=") && strcmp(setting, "inlines=yes") != 0)
            return error_usage("weft does not take perf's '%s;'", setting);
    }
    return NULL;
}

static struct error *add_place(struct buffer *spec, const char *binary, const char *place)
{
    const char *colon = strchr(place, ':');
    bool has_line = colon && isdigit((unsigned char)colon[1]);
    if (strchr(place, '@') || (strchr(place, '+') && !colon) || (has_line && !strchr(place, '.')))
        return error_usage("weft does not take perf's place '%s'\n"
                           "name a function, FUNCTION%%return or FILE:LINE",
                           place);
    /* A place may name its binary, as in a spec of ours. */
    if (binary || !colon || has_line)
        buffer_printf(spec, "%s:", binary ?: "kernel");
    buffer_append_text(spec, place);
    return NULL;
}

/* [NAME=]VARIABLE[:TYPE][@user] */
static struct error *add_argument(struct buffer *spec, char *argument)
{
    argument += name_length(argument);
    argument += *argument == '@';
    argument[strcspn(argument, "@")] = 0;
    char *type = strrchr(argument, ':');
    buffer_append_text(spec, " ");
    if (type && type > argument && type[-1] != ':') {
        *type++ = 0;
        if (*type && strchr("usx", *type) && isdigit((unsigned char)type[1]))
            buffer_printf(spec, "(%c%s)", *type == 's' ? 's' : 'u', type + 1);
        else if (!strcmp(type, "string") || !strcmp(type, "ustring"))
            buffer_append_text(spec, "(char *)");
        else
            return error_usage("weft does not take perf's type '%s'", type);
    }
    buffer_append_text(spec, !strcmp(argument, "$params") ? "$args"
                             : !strcmp(argument, "$vars") ? "$args $locals"
                                                          : argument);
    return NULL;
}

static struct error *translate(const char *section, struct buffer *spec)
{
    AUTO_FREE char *copy = strdup(section);
    if (!copy)
        return error_no_memory();
    char *rest = copy;
    const char *binary = NULL;
    TRY(take_settings(&rest, &binary));
    rest += strspn(rest, " \t\n");
    if (!name_length(rest))
        return error_usage("its section '%s' names no probe\n" FORMS, section);
    rest += name_length(rest);
    TRY(add_place(spec, binary, strsep(&rest, " \t")));
    for (char *argument; (argument = strsep(&rest, " \t"));)
        if (*argument)
            TRY(add_argument(spec, argument));
    return spec->failed ? error_no_memory() : NULL;
}

struct error *user_function_place(struct user_function *function, const char *section,
                                  struct arena *arena)
{
    AUTO_BUFFER struct buffer spec = {0};
    const char *own = after_prefix(section, "probe/");
    function->is_perf_form = !own;
    if (!own)
        TRY(translate(section, &spec));
    function->spec = arena_copy_text(arena, own ?: buffer_text(&spec));
    return function->spec ? NULL : error_no_memory();
}
