#include "kernel/ftrace/format.h"

#include "kernel/ftrace/c_text.h"
#include "kernel/ftrace/draft.h"

#define RECORD_SIZE_MAX (1U << 20)
#define NAME_LENGTH_MAX 255
#define PRINT_FORMAT "\nprint fmt:"

/* A line such as "field:char comm[16];  offset:8;  size:16;  signed:0;". */
struct declaration {
    const char *type;
    size_t type_length;
    const char *name;
    size_t name_length;
    const char *brackets; /* what follows an array's opening bracket, or NULL */
    struct ftrace_place place;
};

bool draft_add(struct draft *draft, struct field field, struct ftrace_place place)
{
    struct event_type *type = &draft->format.type;
    if (type->field_count == FTRACE_FIELDS_MAX || !field.name ||
        event_type_field(type, field.name) >= 0)
        return false;
    draft->fields[type->field_count] = field;
    draft->places[type->field_count++] = place;
    return true;
}

void draft_make_array(struct draft *draft, int index, uint8_t element_size, bool is_hex)
{
    static const struct field elements[] = {
        {"", KIND_UNSIGNED}, {"", KIND_UNSIGNED, DISPLAY_HEX}, {"", KIND_SIGNED}};
    const char *name = draft->fields[index].name;
    struct ftrace_place *place = &draft->places[index];
    place->element_size = element_size;
    draft->fields[index] =
        element_size == 1
            ? (struct field){name, KIND_BYTES, DISPLAY_HEX}
            : (struct field){name, KIND_SEQUENCE, ELEMENT(elements[place->is_signed ? 2 : is_hex])};
}

static bool find_number(const char *line, const char *key, uint32_t *number)
{
    const char *found = strstr(line, key);
    if (!found)
        return false;
    char *end;
    unsigned long long value = strtoull(found + strlen(key), &end, 10);
    *number = (uint32_t)value;
    return end != found + strlen(key) && value <= RECORD_SIZE_MAX;
}

static bool take_prefix(const char **text, const char *prefix)
{
    *text += strspn(*text, " ");
    if (strncmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static bool split_declaration(const char *text, uint8_t long_size, struct declaration *result)
{
    struct ftrace_place place = {0};
    const char *end = strchr(text, ';');
    if (!end || !find_number(end, "offset:", &place.offset) ||
        !find_number(end, "size:", &place.size))
        return false;
    place.storage = take_prefix(&text, "__data_loc ")  ? FTRACE_DYNAMIC
                    : take_prefix(&text, "__rel_loc ") ? FTRACE_RELATIVE
                    : place.size                       ? FTRACE_INLINE
                                                       : FTRACE_TRAILING;
    const char *bracket = memchr(text, '[', (size_t)(end - text));
    const char *name_end = bracket && end[-1] == ']' ? bracket : end;
    const char *name = name_end;
    while (name > text && name[-1] != ' ' && name[-1] != '*')
        name--;
    *result = (struct declaration){
        .type = text,
        .type_length = (size_t)((bracket && bracket < name ? bracket : name) - text),
        .name = name,
        .name_length = (size_t)(name_end - name),
        .brackets = bracket ? bracket + 1 : NULL,
        .place = place,
    };
    /* Kernels before 2.6.33 do not say. */
    uint32_t is_signed = c_integer_type(text, result->type_length, long_size).is_signed;
    find_number(end, "signed:", &is_signed);
    result->place.is_signed = is_signed;
    return result->name_length && result->name_length <= NAME_LENGTH_MAX;
}

static bool is_character_type(const struct declaration *declaration)
{
    const char *type = declaration->type;
    take_prefix(&type, "const ");
    return take_prefix(&type, "char") && !c_is_name_character(*type) &&
           !memchr(declaration->type, '*', declaration->type_length);
}

static uint8_t element_size(const struct declaration *declaration, struct integer_type type)
{
    char *end = NULL;
    uint64_t count = declaration->brackets ? strtoull(declaration->brackets, &end, 0) : 0;
    uint32_t size = declaration->place.size;
    if (type.size || declaration->place.storage != FTRACE_INLINE || !count || *end != ']')
        return type.size ?: 1;
    /* With more brackets to come, the quotient would be the size of a row. */
    return end[1] != '[' && size % count == 0 && is_integer_size(size / count)
               ? (uint8_t)(size / count)
               : 1;
}

static void choose_kind(struct draft *draft, int index, const struct declaration *declaration)
{
    struct field *field = &draft->fields[index];
    struct ftrace_place *place = &draft->places[index];
    uint8_t long_size = draft->format.machine.long_size;
    struct integer_type type =
        c_integer_type(declaration->type, declaration->type_length, long_size);
    bool is_array = declaration->brackets || place->storage != FTRACE_INLINE;
    place->element_size = 1;
    if (!is_array && is_integer_size(place->size)) {
        bool is_pointer = memchr(declaration->type, '*', declaration->type_length);
        place->element_size = (uint8_t)place->size;
        place->is_signed &= !is_pointer;
        field->kind = place->is_signed ? KIND_SIGNED : KIND_UNSIGNED;
        field->display = is_pointer ? DISPLAY_POINTER : DISPLAY_PLAIN;
    } else if (is_array && is_character_type(declaration)) {
        field->kind = KIND_STRING;
    } else {
        uint8_t size = is_array ? element_size(declaration, type) : 1;
        draft_make_array(draft, index, size, size == long_size);
    }
}

static struct error *add_field(struct draft *draft, const char *line)
{
    struct ftrace_format *format = &draft->format;
    struct declaration declaration;
    if (!split_declaration(line, format->machine.long_size, &declaration))
        return error_failed("the declaration of a field makes no sense");
    struct ftrace_place place = declaration.place;
    if (place.size != 4 && (place.storage == FTRACE_DYNAMIC || place.storage == FTRACE_RELATIVE))
        return error_failed("a dynamic field has a size of %u, not 4", place.size);
    format->fixed_size = MAX(format->fixed_size, place.offset + place.size);
    const char *name = arena_copy(draft->arena, declaration.name, declaration.name_length);
    if (!name)
        return error_no_memory();
    if (strcmp(name, "common_pid") == 0 && is_integer_size(place.size))
        format->common_pid = place;
    if (strncmp(name, "common_", strlen("common_")) == 0 && !format->type.field_count)
        return NULL;
    if (format->type.field_count == FTRACE_FIELDS_MAX)
        return error_failed("it has over %d fields", FTRACE_FIELDS_MAX);
    /* Old kernels give some system calls two fields called nr. */
    if (!draft_add(draft, (struct field){name}, place)) {
        char other[NAME_LENGTH_MAX + 16];
        snprintf(other, sizeof other, "%s_%u", name, place.offset);
        if (!draft_add(draft, (struct field){arena_copy_text(draft->arena, other)}, place))
            return error_failed("two fields are the same");
    }
    choose_kind(draft, (int)format->type.field_count - 1, &declaration);
    return NULL;
}

static struct error *read_lines(struct draft *draft, const char *text, size_t length)
{
    AUTO_FREE char *copy = strndup(text, length);
    if (!copy)
        return error_no_memory();
    struct ftrace_format *format = &draft->format;
    bool has_id = false;
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        line += strspn(line, "\t");
        if (take_prefix(&line, "field:") || take_prefix(&line, "field special:"))
            TRY(add_field(draft, line));
        else if (take_prefix(&line, "name: ") && strlen(line) <= NAME_LENGTH_MAX)
            format->name = arena_copy_text(draft->arena, line);
        else if (!has_id)
            has_id = find_number(line, "ID:", &format->id);
    }
    return format->name && *format->name && has_id ? NULL : error_failed("it has no name or no ID");
}

/* ftrace's own events are printed by code of their own, and their formats do not tell all. */
static void correct_own_event(struct draft *draft)
{
    const struct event_type *type = &draft->format.type;
    const char *name = draft->format.name;
    int caller = event_type_field(type, "caller");
    int buf = event_type_field(type, "buf");
    int fmt = event_type_field(type, "fmt");
    /* Old kernels print these addresses as numbers. */
    draft_add_symbol(draft, event_type_field(type, "func"));
    draft_add_symbol(draft, event_type_field(type, "ip"));
    draft_add_symbol(draft, event_type_field(type, "parent_ip"));
    if (caller >= 0 && draft->fields[caller].kind == KIND_SEQUENCE && !strcmp(name, "kernel_stack"))
        draft->places[caller].storage = FTRACE_TRAILING;
    if (buf < 0 || draft->places[buf].storage != FTRACE_TRAILING)
        return;
    if (!strcmp(name, "print") && draft->fields[buf].kind == KIND_STRING)
        draft->places[buf].rendering = FTRACE_LINE;
    if (!strcmp(name, "raw_data") && draft->places[buf].rendering == FTRACE_RAW)
        draft_make_array(draft, buf, 1, true);
    if (strcmp(name, "bprint") != 0 || fmt < 0 || draft->places[fmt].storage != FTRACE_INLINE ||
        !is_integer_size(draft->places[fmt].size))
        return;
    draft->fields[fmt] = (struct field){"fmt", KIND_UNSIGNED, DISPLAY_HIDDEN};
    draft->fields[buf].display = DISPLAY_HIDDEN;
    struct ftrace_place *place = &draft->places[fmt];
    *place =
        (struct ftrace_place){place->offset, place->size, .element_size = (uint8_t)place->size};
    struct ftrace_place message = *place;
    message.storage = FTRACE_TRAILING;
    message.rendering = FTRACE_MESSAGE;
    draft_add(draft, (struct field){"message", KIND_STRING}, message);
}

static struct error *finish(struct draft *draft, const char *system, struct ftrace_format **result)
{
    struct arena *arena = draft->arena;
    struct ftrace_format *format = arena_copy(arena, &draft->format, sizeof *format);
    char *name = arena_allocate(arena, strlen(system) + strlen(draft->format.name) + 2);
    if (!format || !name)
        return error_no_memory();
    stpcpy(stpcpy(stpcpy(name, system), ":"), format->name);
    size_t count = format->type.field_count;
    format->system = arena_copy_text(arena, system);
    format->places = arena_copy(arena, draft->places, count * sizeof *draft->places);
    format->type.name = name;
    format->type.fields = arena_copy(arena, draft->fields, count * sizeof *draft->fields);
    struct attribute attribute = {"system", format->system};
    format->type.attributes = arena_copy(arena, &attribute, sizeof attribute);
    format->type.attribute_count = 1;
    *result = format;
    return format->system && format->places && format->type.fields && format->type.attributes
               ? NULL
               : error_no_memory();
}

struct error *ftrace_format_parse(struct arena *arena, struct ftrace_machine machine,
                                  const struct ftrace_names *names, const char *system,
                                  const char *text, struct ftrace_format **result)
{
    size_t length = strlen(text);
    if (length > FTRACE_FORMAT_SIZE_MAX)
        return error_failed("it is longer than %d bytes", FTRACE_FORMAT_SIZE_MAX);
    AUTO_FREE struct draft *draft = malloc(sizeof *draft);
    if (!draft)
        return error_no_memory();
    draft->arena = arena;
    draft->format = (struct ftrace_format){.name = "",
                                           .type.fields = draft->fields,
                                           .places = draft->places,
                                           .machine = machine,
                                           .names = names};
    const char *print_format = strstr(text, PRINT_FORMAT);
    TRY(read_lines(draft, text, print_format ? (size_t)(print_format - text) : length));
    if (print_format)
        draft_apply_print_format(draft, print_format + strlen(PRINT_FORMAT));
    if (strcmp(system, "ftrace") == 0)
        correct_own_event(draft);
    return finish(draft, system, result);
}
