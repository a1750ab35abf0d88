/*
 * The tables of the builtins have no symbols in a stripped V8, but it exports tiny functions that
 * return their addresses. Those are read instead of called. V8 also puts a second copy of the
 * builtins near its compiled code, either by mapping its file again or by copying the bytes.
 */
#include "runtimes/v8/builtins.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    GETTER_SIZE = 48,
    TABLE_START = 24,
    BUILTINS_MIN = 1000,
    BUILTINS_MAX = 4096,
    PADDING_MAX = 64,
    COPY_PADDING_MAX = 64 << 10,
    KIND_FUNCTION = 1,
    KIND_HANDLER = 5,
};

struct builtin_description {
    uint64_t name;
    uint32_t kind;
    uint8_t rest[12];
};

static bool skip(struct cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    return size <= code->left && !memcmp(code->next, bytes, size) &&
           !cursor_take(code, size).failed;
}

/* What the function returns or, if it takes an index, the table that it looks in. 0 on failure. */
static uint64_t evaluate_getter(struct target_memory *memory, uint64_t address)
{
    uint8_t bytes[GETTER_SIZE];
    if (!target_read(memory, address, bytes, sizeof bytes))
        return 0;
    struct cursor code = cursor_over(bytes, sizeof bytes);
    /* endbr64, a frame, and the arithmetic on an index */
    while (skip(&code, "\xf3\x0f\x1e\xfa") || skip(&code, "\x55") || skip(&code, "\x48\x89\xe5") ||
           skip(&code, "\x48\x63\xff") || skip(&code, "\x48\x63\xc7") ||
           skip(&code, "\x48\x8d\x04\x7f") || skip(&code, "\x48\x8d\x14\x7f") ||
           skip(&code, "\x48\x8d\x04\x40"))
        continue;
    if (skip(&code, "\xb8") || skip(&code, "\x48\x8b\x04\xc5"))
        return cursor_unsigned(&code, 4);
    bool loads = skip(&code, "\x48\x8b\x05");
    if (!loads && !skip(&code, "\x48\x8d\x05") && !skip(&code, "\x48\x8d\x0d") &&
        !skip(&code, "\x48\x8d\x15"))
        return 0;
    uint64_t value = (uint64_t)cursor_signed(&code, 4);
    value += address + sizeof bytes - code.left;
    if (loads && !target_read(memory, value, &value, sizeof value))
        return 0;
    /* mov (%rax),%rax */
    if (cursor_unsigned(&code, 3) == 0x8b48 && !target_read(memory, value, &value, sizeof value))
        return 0;
    return value;
}

static enum v8_builtin_role role_of(const char *name, uint32_t kind)
{
    if (kind == KIND_FUNCTION)
        return V8_BUILTIN_FUNCTION;
    if (kind == KIND_HANDLER)
        return V8_BUILTIN_HANDLER;
    if (starts_with(name, "InterpreterEntryTrampoline") || starts_with(name, "InterpreterEnterAt"))
        return V8_BUILTIN_INTERPRETER;
    if (!strcmp(name, "BaselineOutOfLinePrologue"))
        return V8_BUILTIN_BASELINE_PROLOGUE;
    return starts_with(name, "RecordWrite") || starts_with(name, "EphemeronKeyBarrier") ||
                   !strcmp(name, "DoubleToI")
               ? V8_BUILTIN_BARRIER
               : V8_BUILTIN_PLAIN;
}

static bool add_builtin(struct v8_builtins *builtins, struct target_memory *memory, uint32_t offset,
                        uint64_t description_address)
{
    struct builtin_description description;
    char name[128], symbol[sizeof name + 16];
    if (!target_read(memory, description_address, &description, sizeof description) ||
        !target_read_text(memory, description.name, name, sizeof name))
        return false;
    /* As the symbols of an unstripped V8 have it. */
    snprintf(symbol, sizeof symbol, "Builtins_%s", name);
    struct v8_builtin builtin = {offset, role_of(name, description.kind),
                                 arena_copy_text(&builtins->names, symbol)};
    return builtin.name && ARRAY_PUSH(&builtins->sorted, builtin);
}

bool v8_builtins_read(struct v8_builtins *builtins, struct v8_heap *heap,
                      const struct v8_builtin_getters *getters)
{
    struct target_memory *memory = &heap->target->memory;
    uint64_t places = evaluate_getter(memory, getters->data) + TABLE_START;
    uint64_t descriptions = evaluate_getter(memory, getters->name);
    builtins->start = evaluate_getter(memory, getters->code);
    /* The table does not say how long it is, but each builtin directly follows the last. */
    for (uint64_t i = 0; i < BUILTINS_MAX; i++) {
        struct {
            uint32_t offset, size;
        } place;
        if (!target_read(memory, places + i * heap->layout->builtin_entry_size, &place,
                         sizeof place))
            break;
        if (place.offset - builtins->size > PADDING_MAX || !place.size) {
            if (i >= BUILTINS_MIN && target_read(memory, builtins->start, builtins->first_bytes,
                                                 sizeof builtins->first_bytes))
                return true;
            break;
        }
        if (!add_builtin(builtins, memory, place.offset,
                         descriptions + i * sizeof(struct builtin_description)))
            break;
        builtins->size = place.offset + place.size;
    }
    v8_builtins_deinit(builtins);
    return false;
}

void v8_builtins_deinit(struct v8_builtins *builtins)
{
    free(builtins->sorted.items);
    arena_deinit(&builtins->names);
    *builtins = (struct v8_builtins){0};
}

static bool is_copy(struct v8_builtins *builtins, struct v8_heap *heap,
                    const struct code_range *range)
{
    uint8_t bytes[sizeof builtins->first_bytes];
    if (range->end - range->start - builtins->size > COPY_PADDING_MAX)
        return false;
    if (builtins->copy != range->start &&
        target_read(&heap->target->memory, range->start, bytes, sizeof bytes) &&
        !memcmp(bytes, builtins->first_bytes, sizeof bytes))
        builtins->copy = range->start;
    return builtins->copy == range->start;
}

const struct v8_builtin *v8_find_builtin(struct v8_builtins *builtins, struct v8_heap *heap,
                                         const struct code_range *range, uint64_t address)
{
    uint64_t offset = address - builtins->start;
    if (offset >= builtins->size && is_copy(builtins, heap, range))
        offset = address - range->start;
    const struct v8_builtin *items = builtins->sorted.items;
    size_t count = COUNT_WHILE(builtins->sorted.count, i, items[i].offset <= offset);
    return count && offset < builtins->size ? &items[count - 1] : NULL;
}
