/*
 * The methods at a place in compiled code. For each call and each safepoint the compiler records a
 * chain of scopes: the innermost inlined method and its bytecode, then its caller's, and so on.
 */
#include "runtimes/hotspot/jvm.h"

enum {
    SCOPES_MAX = 256,
};

static uint64_t place_field(const struct jvm *jvm, const struct code_blob *blob, size_t index,
                            enum hotspot_field field)
{
    size_t offset = index * jvm->layout.sizes[VM_TYPE_PLACE] + jvm->layout.fields[field].place;
    int32_t value = 0;
    if (offset + sizeof value <= blob->places.size)
        memcpy(&value, blob->places.data + offset, sizeof value);
    return value < 0 ? 0 : (uint64_t)value;
}

uint32_t blob_find_scope(const struct jvm *jvm, const struct code_blob *blob, uint64_t address,
                         bool *is_exact)
{
    size_t count = blob->places.size / jvm->layout.sizes[VM_TYPE_PLACE], low = 0, high = count;
    uint64_t offset = address - blob->code;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (place_field(jvm, blob, middle, VM_PLACE_PC) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    *is_exact = low < count && place_field(jvm, blob, low, VM_PLACE_PC) == offset;
    return low < count ? (uint32_t)place_field(jvm, blob, low, VM_PLACE_SCOPE) : 0;
}

struct frame java_frame(const struct foreign_step *step, const struct java_method *method,
                        uint32_t line)
{
    struct frame frame = step->native;
    frame.flags |= method ? method->flags : FRAME_JAVA;
    if (method) {
        frame.function = method->name;
        frame.file = method->file;
        frame.line = line;
    }
    return frame;
}

/* Compiled code keeps its methods loaded, so what they were when it was copied they still are. */
static const struct java_method *method_of(struct jvm *jvm, const struct code_blob *blob,
                                           uint64_t address)
{
    return jvm_find_method(jvm, address, blob->times.made)
               ?: jvm_find_method(jvm, address, MAX(jvm->target->ts, blob->times.made));
}

/* False unless the chain is whole and ends at the blob's own method. */
static bool add_chain(struct jvm *jvm, const struct code_blob *blob, uint32_t scope, uint32_t flags,
                      struct foreign_step *step)
{
    uint64_t address = 0;
    for (size_t depth = 0; scope; depth++) {
        if (depth == SCOPES_MAX || scope >= blob->scopes.size)
            return false;
        struct cursor cursor = cursor_over(blob->scopes.data + scope, blob->scopes.size - scope);
        scope = hotspot_take_number(&jvm->layout, &cursor);
        uint32_t number = hotspot_take_number(&jvm->layout, &cursor);
        uint32_t position =
            hotspot_take_number(&jvm->layout, &cursor); /* 0 is the method's entry */
        if (cursor.failed || !number || number > blob->metadata.size / sizeof address)
            return false;
        memcpy(&address, blob->metadata.data + (number - 1) * sizeof address, sizeof address);
        if (step->count == step->capacity)
            continue;
        const struct java_method *method = method_of(jvm, blob, address);
        struct frame *frame = &step->frames[step->count++];
        *frame = java_frame(step, method,
                            method ? java_method_line(method, position ? position - 1 : 0) : 0);
        frame->flags |= flags | (scope && step->count < step->capacity ? FRAME_INLINED : 0);
    }
    return address == blob->method;
}

void blob_add_frames(struct jvm *jvm, const struct code_blob *blob, uint32_t scope, uint32_t flags,
                     struct foreign_step *step)
{
    if (scope && add_chain(jvm, blob, scope, flags, step))
        return;
    step->frames[0] = java_frame(step, scope ? NULL : method_of(jvm, blob, blob->method), 0);
    step->count = 1;
}
