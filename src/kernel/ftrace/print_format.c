/* What a print format tells of the fields: their labels, signs, bases and meanings. */
#include "kernel/ftrace/c_text.h"
#include "kernel/ftrace/conversion.h"
#include "kernel/ftrace/draft.h"
#include "kernel/ftrace/term.h"

/* How one field is printed. */
struct use {
    bool as_number;
    bool as_symbol;
    struct term labels; /* TERM_SYMBOLIC or TERM_FLAGS; anything else for none */
    const char *key;    /* what the print format calls the label, or NULL */
};

static const struct {
    const char *extension;
    uint32_t size; /* 0 for any */
    enum ftrace_rendering rendering;
} renderings[] = {
    {"I4", 4, FTRACE_IPV4},
    {"I6", 16, FTRACE_IPV6},
    {"I6c", 16, FTRACE_IPV6},
    {"ISpc", 0, FTRACE_SOCKET_ADDRESS},
    {"IScp", 0, FTRACE_SOCKET_ADDRESS},
    {"M", 6, FTRACE_MAC},
    {"U", 16, FTRACE_UUID},
    {"Ub", 16, FTRACE_UUID},
};

static bool is_integer(const struct field *field)
{
    return field->kind == KIND_UNSIGNED || field->kind == KIND_SIGNED;
}

static void make_text(struct draft *draft, int index, enum ftrace_rendering rendering)
{
    draft->fields[index] = (struct field){draft->fields[index].name, KIND_STRING};
    draft->places[index].rendering = rendering;
}

static void note_integer(struct draft *draft, int index, const struct conversion *conversion,
                         struct use *use)
{
    struct field *field = &draft->fields[index];
    struct ftrace_place *place = &draft->places[index];
    char letter = conversion->letter;
    if (letter == 's' && field->display == DISPLAY_POINTER) {
        make_text(draft, index, FTRACE_CONSTANT);
        return;
    }
    use->as_symbol |= conversion_is_symbol(conversion);
    if (use->as_number || !strchr("diuxXop", letter))
        return;
    use->as_number = true;
    if (conversion->size == place->size && strchr("diup", letter))
        place->is_signed = letter == 'd' || letter == 'i';
    field->kind = place->is_signed ? KIND_SIGNED : KIND_UNSIGNED;
    if (!place->is_signed && strchr("xXop", letter) && field->display == DISPLAY_PLAIN)
        field->display = letter == 'o'   ? DISPLAY_OCTAL
                         : letter == 'p' ? DISPLAY_POINTER
                                         : DISPLAY_HEX;
}

static void note_array(struct draft *draft, int index, const struct conversion *conversion)
{
    const struct ftrace_place *place = &draft->places[index];
    if (place->element_size != 1 || place->rendering != FTRACE_RAW)
        return;
    if (conversion->letter == 's')
        make_text(draft, index, FTRACE_RAW);
    if (conversion->letter != 'p')
        return;
    draft_make_array(draft, index, 1, true);
    for (size_t i = 0; i < COUNT_OF(renderings); i++)
        if (strcmp(conversion->extension, renderings[i].extension) == 0 &&
            (!renderings[i].size ||
             (place->storage == FTRACE_INLINE && place->size == renderings[i].size)))
            make_text(draft, index, renderings[i].rendering);
}

/* The word before "=%s". */
static const char *key_before(struct arena *arena, const char *format, const char *conversion)
{
    if (conversion == format || conversion[-1] != '=')
        return NULL;
    const char *start = conversion - 1;
    while (start > format && c_is_name_character(start[-1]))
        start--;
    return start < conversion - 1 ? arena_copy(arena, start, (size_t)(conversion - 1 - start))
                                  : NULL;
}

/* Flags may be printed in several parts. Of anything else that is printed twice, the first counts.
 */
static void note_labels(struct arena *arena, struct term term, const char *key, struct use *use)
{
    struct term *known = &use->labels;
    if (!known->label_count) {
        *known = term;
        use->key = key;
        return;
    }
    if (known->kind != TERM_FLAGS || term.kind != TERM_FLAGS || known->number & term.number)
        return;
    struct label *all =
        arena_allocate(arena, (known->label_count + term.label_count) * sizeof *all);
    if (!all)
        return;
    memcpy(mempcpy(all, known->labels, known->label_count * sizeof *all), term.labels,
           term.label_count * sizeof *all);
    known->labels = all;
    known->label_count += term.label_count;
    known->number |= term.number;
}

static void note_argument(struct draft *draft, struct term term,
                          const struct conversion *conversion, struct use *use)
{
    bool is_array = !is_integer(&draft->fields[term.field]);
    if (is_array && draft->places[term.field].rendering != FTRACE_RAW)
        return;
    if (term.kind == TERM_FIELD && term.number == UINT64_MAX && is_array)
        note_array(draft, term.field, conversion);
    else if (term.kind == TERM_FIELD && term.number == UINT64_MAX)
        note_integer(draft, term.field, conversion, use);
    else if (term.kind == TERM_HEX && is_array && draft->places[term.field].element_size == 1)
        draft_make_array(draft, term.field, 1, true);
    else if (term.kind == TERM_ARRAY && is_array && is_integer_size(term.number))
        draft_make_array(draft, term.field, (uint8_t)term.number, true);
}

/* Labels take the width and the sign of the field. One that does not fit could never apply. */
static bool fit_labels(struct draft *draft, struct field *field, const struct ftrace_place *place,
                       struct term term)
{
    struct label *labels = arena_allocate(draft->arena, term.label_count * sizeof *labels);
    uint64_t mask = ftrace_mask(place->size);
    field->count = 0;
    field->labels = labels;
    for (uint32_t i = 0; labels && i < term.label_count; i++) {
        struct label label = term.labels[i];
        uint64_t extended = ftrace_sign_extend(label.value, place->size);
        if (label.value > mask && label.value != extended)
            continue;
        label.value = place->is_signed ? extended : label.value & mask;
        label.mask &= mask;
        label.name = arena_copy_text(draft->arena, label.name);
        if (label.name)
            labels[field->count++] = label;
    }
    return field->count;
}

static const char *name_for_name(struct draft *draft, const char *name)
{
    char *joined = arena_allocate(draft->arena, strlen(name) + sizeof "_name");
    if (joined)
        stpcpy(stpcpy(joined, name), "_name");
    return joined;
}

/* An enum would hide the number, so one that the kernel prints both ways becomes two fields. */
static void apply_labels(struct draft *draft, int index, const struct use *use)
{
    struct field field = draft->fields[index];
    struct ftrace_place place = draft->places[index];
    field.kind = use->labels.kind == TERM_FLAGS ? KIND_FLAGS : KIND_ENUM;
    place.is_signed &= field.kind == KIND_ENUM;
    if (!fit_labels(draft, &field, &place, use->labels))
        return;
    /* Nor may the sign change: enums have one, and flags have none. */
    bool keeps_number = field.kind == KIND_FLAGS
                            ? !(use->as_number && draft->places[index].is_signed)
                            : !use->as_number && (place.is_signed || place.size < 8);
    if (keeps_number) {
        draft->fields[index] = field;
        draft->places[index] = place;
        return;
    }
    bool has_key = use->key && event_type_field(&draft->format.type, use->key) < 0;
    field.name =
        has_key ? arena_copy_text(draft->arena, use->key) : name_for_name(draft, field.name);
    draft_add(draft, field, place);
}

void draft_add_symbol(struct draft *draft, int index)
{
    if (index < 0 || !is_integer(&draft->fields[index]) || !draft->format.names->symbol)
        return;
    struct ftrace_place place = draft->places[index];
    place.rendering = FTRACE_SYMBOL;
    draft_add(draft, (struct field){name_for_name(draft, draft->fields[index].name), KIND_STRING},
              place);
}

static void apply_use(struct draft *draft, int index, const struct use *use)
{
    if (use->as_symbol)
        draft_add_symbol(draft, index);
    else if (use->labels.label_count && is_integer(&draft->fields[index]))
        apply_labels(draft, index, use);
}

void draft_apply_print_format(struct draft *draft, const char *text)
{
    CLEANUP(arena_deinit) struct arena scratch = {0};
    struct term_reader reader = {text, &draft->format, &scratch};
    int count = (int)draft->format.type.field_count;
    struct use *uses = arena_allocate(&scratch, ((size_t)count + 1) * sizeof *uses);
    struct term format = term_read(&reader);
    if (!uses || format.kind != TERM_TEXT)
        return;
    struct conversion conversion = {.end = format.text};
    while (conversion_find(conversion.end, draft->format.machine.long_size, &conversion)) {
        if (conversion.letter == '%')
            continue;
        if (conversion.width == CONVERSION_FROM_ARGUMENT)
            term_read(&reader);
        if (conversion.precision == CONVERSION_FROM_ARGUMENT)
            term_read(&reader);
        struct term term = term_read(&reader);
        if (reader.failed || !conversion.letter)
            break;
        if (term.label_count)
            note_labels(&scratch, term, key_before(&scratch, format.text, conversion.start),
                        &uses[term.field]);
        else if (term.kind >= TERM_FIELD)
            note_argument(draft, term, &conversion, &uses[term.field]);
    }
    for (int index = 0; index < count; index++)
        apply_use(draft, index, &uses[index]);
}
