#include "probe/listing.h"

#include <inttypes.h>

#include "probe/dwarf/types.h"
#include "probe/dwarf/variables.h"

enum {
    NAME_COLUMNS = 40,
    VARIABLE_COLUMNS = 20,
    TYPE_COLUMNS = 24,
};

/* Names come from the binary, which must not get to drive the terminal. */
static struct error *finish(struct probed_program *program, struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++) {
        uint8_t *byte = &text->data[i];
        bool is_c1 = *byte == 0xc2 && i + 1 < text->size && byte[1] >= 0x80 && byte[1] < 0xa0;
        if (is_c1)
            byte[1] = '?';
        if (is_c1 || (*byte < ' ' && *byte != '\n') || *byte == 0x7f)
            *byte = '?';
    }
    return text->failed || program->out_of_memory ? error_no_memory() : NULL;
}

static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct probe_place *left = left_pointer, *right = right_pointer;
    int order = strcmp(left->name, right->name);
    if (!order && left->line != right->line)
        return left->line < right->line ? -1 : 1;
    return order ? order
                 : strcmp(left->file ? basename(left->file) : "",
                          right->file ? basename(right->file) : "");
}

static void write_function(const struct probe_place *place, size_t copies, size_t inlined,
                           struct buffer *text)
{
    if (!place->file) {
        buffer_printf(text, "%s\n", place->name);
        return;
    }
    buffer_printf(text, "%-*s  %s:%u", NAME_COLUMNS, place->name, basename(place->file),
                  place->line);
    if (copies - inlined > 1)
        buffer_printf(text, "  %zu copies", copies - inlined);
    if (inlined)
        buffer_printf(text, "  %sinlined at %zu place%s", inlined == copies ? "only " : "", inlined,
                      inlined == 1 ? "" : "s");
    buffer_append_text(text, "\n");
}

struct error *list_functions(const char *binary, const char *pattern,
                             const struct binary_search *search, struct buffer *text)
{
    CLEANUP(program_deinit) struct probed_program program;
    CLEANUP(places_deinit) struct probe_places places = {0};
    TRY(program_init(&program, binary, search));
    TRY(find_places(&program, &(struct probe_spec){SPEC_FUNCTION, .function = pattern}, &places));
    struct probe_place *items = places.list.items;
    qsort(items, places.list.count, sizeof *items, compare_functions);
    for (size_t first = 0, next = 0; first < places.list.count; first = next) {
        size_t inlined = 0;
        for (; next < places.list.count && !compare_functions(&items[first], &items[next]); next++)
            inlined += items[next].is_inlined;
        write_function(&items[first], next - first, inlined, text);
    }
    return finish(&program, text);
}

static void write_availability(const struct variable *variable, struct buffer *text)
{
    bool some;
    const char *reason = variable_lacks(variable, &some);
    if (!reason && variable->pieces->kind == PIECE_POINTER)
        buffer_append_text(text, "only what it points at");
    else if (!reason || some)
        buffer_append_text(text, reason ? "partly available" : "available");
    else
        buffer_append_text(text, reason == reason_optimised_out ? "optimised out" : reason);
}

static void write_head(struct place_scope *scope, const char *name, const struct ctype *type,
                       const char *kind, struct buffer *text)
{
    buffer_printf(text, "  %-*s  %-*s  %-8s  ", VARIABLE_COLUMNS, name, TYPE_COLUMNS,
                  ctype_name(type, &scope->arena), kind);
}

static struct error *write_local(struct place_scope *scope, struct local_variable *local,
                                 struct buffer *text)
{
    const struct variable *variable = place_scope_locate(scope, local);
    if (!variable)
        return error_no_memory();
    bool some, is_static = is_static_variable(&local->die);
    if (scope->is_return && !local->is_argument && !is_static)
        return NULL;
    write_head(scope, local->name, variable->type,
               local->is_argument ? "argument"
               : is_static        ? "static"
                                  : "local",
               text);
    if (local->is_in_scope || is_static)
        write_availability(variable, text);
    else
        buffer_append_text(text, "not in scope");
    const char *lines = variable_lacks(variable, &some) || (!local->is_in_scope && !is_static)
                            ? lines_with_variable(scope, local)
                            : NULL;
    buffer_printf(text, "%s%s\n", lines ? "; lives at " : "", lines ? lines : "");
    return NULL;
}

static struct error *write_place(struct probed_program *program, struct probe_place *place,
                                 bool is_return, struct buffer *text)
{
    if (!is_return)
        place_skip_prologue(program, place);
    CLEANUP(place_scope_deinit) struct place_scope scope = {0};
    TRY(place_scope_init(&scope, program, place, is_return));
    buffer_printf(text, "%s%s at %#" PRIx64, text->size ? "\n" : "", place->name, place->address);
    if (place->file)
        buffer_printf(text, ", %s:%u", basename(place->file), place->line);
    buffer_printf(text, "%s\n", place->is_inlined ? ", inlined" : "");
    if (!place->scope_count)
        buffer_append_text(text, "  no debug information\n");
    for (int arguments = 1; arguments >= 0; arguments--)
        for (size_t i = 0; i < scope.locals.count; i++)
            if (scope.locals.items[i].is_argument == arguments)
                TRY(write_local(&scope, &scope.locals.items[i], text));
    if (!is_return ||
        (place->scope_count && type_of(program, &place->scopes[0])->kind == CTYPE_VOID))
        return NULL;
    struct variable *result;
    TRY(result_by_convention(&scope, &result));
    write_head(&scope, "$retval", result->type, "result", text);
    write_availability(result, text);
    buffer_append_text(text, "\n");
    return NULL;
}

struct error *list_variables(const struct probe_spec *spec, const struct binary_search *search,
                             struct buffer *text)
{
    CLEANUP(program_deinit) struct probed_program program;
    CLEANUP(places_deinit) struct probe_places places = {0};
    TRY(program_init(&program, spec->binary, search));
    TRY(find_places(&program, spec, &places));
    bool has_variables = false;
    for (size_t i = 0; i < places.list.count; i++) {
        struct probe_place *place = &places.list.items[i];
        has_variables |= place->scope_count > 0;
        if (!spec->is_return || !place->is_inlined)
            TRY(write_place(&program, place, spec->is_return, text));
    }
    if (!has_variables)
        return error_failed("cannot list the variables of %s\n%s", spec->place,
                            program_debug_hint(&program));
    if (!text->size)
        return error_usage("%s is inlined everywhere, so it has no return", spec->function);
    return finish(&program, text);
}
