#include "output/events/text_types.h"

#include "base/escape.h"
#include "model/fields.h"
#include "output/events/text_values.h"

static int parameter_index(const struct text_type *entry, const char *name)
{
    for (uint32_t i = 0; i < entry->parameter_count; i++)
        if (strcmp(entry->parameters[i].name, name) == 0)
            return (int)i;
    return -1;
}

static bool find_parameters(struct arena *arena, struct text_type *entry,
                            const struct event_type *type)
{
    const char *arguments = type_attribute(type, "arguments");
    char *rest = arena_copy_text(arena, arguments ? arguments : "");
    size_t most = type->field_count + (rest ? strlen(rest) : 0) + 1;
    entry->parameters = arena_allocate(arena, most * sizeof *entry->parameters);
    if (!rest || !entry->parameters)
        return false;
    for (const char *name; (name = strsep(&rest, ","));)
        if (*name)
            entry->parameters[entry->parameter_count++] =
                (struct printed_parameter){name, event_type_field(type, name)};
    entry->positional_count = arguments ? entry->parameter_count : type->field_count;
    for (uint32_t i = 0; i < type->field_count; i++)
        if (parameter_index(entry, type->fields[i].name) < 0)
            entry->parameters[entry->parameter_count++] =
                (struct printed_parameter){type->fields[i].name, (int)i};
    const char *returns = type_attribute(type, "returns");
    entry->never_returns = returns && strcmp(returns, "never") == 0;
    return true;
}

static void write_coloured(struct buffer *out, const struct text_palette *palette,
                           const char *colour, const char *text)
{
    buffer_append_text(out, colour);
    escape_terminal_text(out, text);
    buffer_append_text(out, palette->plain);
}

static void write_source(struct buffer *out, const struct text_palette *palette,
                         const struct event_type *type)
{
    const char *unit = type_attribute(type, "unit");
    const char *file = type_attribute(type, "file");
    const char *line = type_attribute(type, "line");
    if (unit && *unit) {
        PUT_LITERAL(out, " unit=");
        escape_terminal_text(out, unit);
    }
    if (!file)
        return;
    buffer_printf(out, " %s(", palette->faint);
    escape_terminal_text(out, basename(file));
    if (line) {
        put_char(out, ':');
        escape_terminal_text(out, line);
    }
    buffer_printf(out, ")%s", palette->plain);
}

bool text_type_init(struct text_type *text, struct arena *arena, const struct text_palette *palette,
                    const struct replay_type *known)
{
    const struct event_type *type = known->type;
    const struct event_meaning *meaning = &known->meaning;
    AUTO_BUFFER struct buffer scratch = {0};
    text->result = meaning->value;
    text->keys =
        field_keys_create(arena, &scratch, type->fields, type->field_count, text_write_key);
    if (meaning->role == ROLE_CALL_ENTRY) {
        write_coloured(&scratch, palette, palette->call, meaning->name.data);
        put_char(&scratch, '(');
        scratch.failed |= !find_parameters(arena, text, type);
    } else {
        bool is_loss = meaning->role == ROLE_LOSS;
        write_coloured(&scratch, palette, is_loss ? palette->failure : palette->event, type->name);
    }
    text->name = piece_take(arena, &scratch);
    write_source(&scratch, palette, type);
    text->source = piece_take(arena, &scratch);
    if (meaning->role == ROLE_CALL_EXIT) {
        PUT_LITERAL(&scratch, "<... ");
        write_coloured(&scratch, palette, palette->call, meaning->name.data);
        PUT_LITERAL(&scratch, " resumed>");
        text->resumed = piece_take(arena, &scratch);
        text->places = arena_allocate(arena, (type->field_count + 1) * sizeof *text->places);
        scratch.failed |= !text->places;
    }
    return !scratch.failed;
}

void text_type_match(struct text_type *exit, const struct event_type *type,
                     const struct text_type *entry)
{
    exit->matched_entry = entry;
    exit->has_places = false;
    for (uint32_t i = 0; i < type->field_count; i++) {
        int place = (int)i == exit->result ? -1 : parameter_index(entry, type->fields[i].name);
        exit->places[i] = place < (int)entry->positional_count ? place : -1;
        exit->has_places |= exit->places[i] >= 0;
    }
}
