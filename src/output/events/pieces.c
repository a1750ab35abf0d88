#include "output/events/pieces.h"

const struct field_key *field_keys_create(struct arena *arena, struct buffer *scratch,
                                          const struct field *fields, size_t count,
                                          void (*write)(struct buffer *out, const char *name))
{
    struct field_key *keys = arena_allocate(arena, (count + 1) * sizeof *keys);
    scratch->failed |= !keys;
    for (size_t i = 0; keys && i < count; i++) {
        const struct field *field = &fields[i];
        write(scratch, field->name ? field->name : "");
        keys[i].text = piece_take(arena, scratch);
        if (field->kind == KIND_STRUCT || field->kind == KIND_SEQUENCE)
            keys[i].members =
                field_keys_create(arena, scratch, field->members, field->count, write);
    }
    return keys;
}

const char *stack_end_reason(const struct stack *stack)
{
    static const char *const reasons[] = {
        [STACK_ROOT] = NULL,
        [STACK_NO_RULE] = "no unwind rule",
        [STACK_NO_MEMORY] = "stack memory not captured",
        [STACK_NO_MAPPING] = "unknown code",
        [STACK_TOO_DEEP] = "too deep",
        [STACK_CALLER_UNSURE] = "a caller may be missing",
    };
    return stack->end < COUNT_OF(reasons) ? reasons[stack->end] : "unknown";
}

const char *value_missing_reason(const struct value *value)
{
    if (value->state == VALUE_UNREADABLE)
        return "unreadable";
    return value->state == VALUE_OPTIMISED_OUT ? "optimised out" : "unknown";
}
