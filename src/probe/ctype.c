#include "probe/ctype.h"

#include <inttypes.h>

#include "base/buffer.h"

enum {
    NAME_DEPTH_MAX = 16
};

void ctype_complete(struct ctype *type)
{
    void (*complete)(struct ctype *) = type->complete;
    type->complete = NULL;
    if (complete)
        complete(type);
}

struct ctype *ctype_integer(struct arena *arena, unsigned bytes, bool is_signed)
{
    static const char *const names[][9] = {
        {[1] = "u8", [2] = "u16", [4] = "u32", [8] = "u64"},
        {[1] = "s8", [2] = "s16", [4] = "s32", [8] = "s64"},
    };
    struct ctype type = {CTYPE_INTEGER, bytes <= 8 ? names[is_signed][bytes] : NULL, bytes,
                         is_signed};
    return arena_copy(arena, &type, sizeof type);
}

struct ctype *ctype_pointer(struct arena *arena, struct ctype *target)
{
    struct ctype type = {CTYPE_POINTER, .size = 8, .target = target};
    return target ? arena_copy(arena, &type, sizeof type) : NULL;
}

static bool take_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0 || ((*text)[length] && (*text)[length] != ' '))
        return false;
    *text += length + ((*text)[length] == ' ');
    return true;
}

/* C's own spellings of integers, such as "unsigned long long int". */
static bool parse_integer(const char *name, struct ctype *type)
{
    type->is_signed = !take_prefix(&name, "unsigned");
    if (type->is_signed)
        take_prefix(&name, "signed");
    type->size = 4;
    if (take_prefix(&name, "char"))
        type->size = 1;
    else if (take_prefix(&name, "short"))
        type->size = 2;
    else if (take_prefix(&name, "long long") || take_prefix(&name, "long"))
        type->size = 8;
    take_prefix(&name, "int");
    return !*name;
}

/* "u32", "s32", "i32", "uint32_t" and "int32_t". */
static bool parse_width(const char *name, struct ctype *type)
{
    static const char *const forms[][2] = {
        {"u", ""}, {"uint", "_t"}, {"s", ""}, {"i", ""}, {"int", "_t"}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        for (unsigned bytes = 1; bytes <= 8; bytes *= 2) {
            char spelling[24];
            snprintf(spelling, sizeof spelling, "%s%u%s", forms[i][0], bytes * 8, forms[i][1]);
            if (!strcmp(name, spelling)) {
                type->size = bytes;
                type->is_signed = *name != 'u';
                return true;
            }
        }
    }
    return false;
}

struct ctype *ctype_builtin(struct arena *arena, const char *name, bool char_is_signed)
{
    const struct ctype named[] = {
        {CTYPE_VOID, "void"},
        {CTYPE_BOOL, "bool", 1},
        {CTYPE_FLOAT, "float", 4},
        {CTYPE_FLOAT, "double", 8},
        {CTYPE_INTEGER, "char", 1, char_is_signed, .is_char = true},
        {CTYPE_INTEGER, "size_t", 8},
        {CTYPE_INTEGER, "ssize_t", 8, true},
        {CTYPE_INTEGER, "uintptr_t", 8},
        {CTYPE_INTEGER, "intptr_t", 8, true},
    };
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (!strcmp(name, named[i].name))
            return arena_copy(arena, &named[i], sizeof named[i]);
    struct ctype type = {CTYPE_INTEGER, name};
    if (!parse_integer(name, &type) && !parse_width(name, &type))
        return NULL;
    return arena_copy(arena, &type, sizeof type);
}

static void write_name(const struct ctype *type, struct buffer *text, unsigned depth)
{
    if (type->name || !type->target || depth == NAME_DEPTH_MAX) {
        buffer_append_text(text, type->name ? type->name : type->kind ? "?" : "void");
    } else if (type->kind == CTYPE_ARRAY) {
        const struct ctype *element = type;
        for (; element->kind == CTYPE_ARRAY && !element->name; element = element->target)
            continue;
        write_name(element, text, depth + 1);
        for (; type != element; type = type->target)
            buffer_printf(text, "[%.0" PRIu64 "]", type->count);
    } else {
        write_name(type->target, text, depth + 1);
        bool follows_star = text->size && text->data[text->size - 1] == '*';
        buffer_printf(text, "%s%c", follows_star ? "" : " ",
                      type->kind == CTYPE_POINTER ? '*' : '&');
    }
}

const char *ctype_name(const struct ctype *type, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    write_name(type, &text, 0);
    const char *name = arena_copy_text(arena, buffer_text(&text));
    return name ? name : "?";
}
