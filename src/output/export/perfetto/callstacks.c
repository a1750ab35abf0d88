#include "output/events/text_values.h"
#include "output/export/perfetto/packets.h"

static uint64_t intern_mapping(struct packets *packets, const struct module *module)
{
    uint64_t iid;
    if (!ids_add(&packets->interned, hash_number((uintptr_t)module, INTERNED_MAPPINGS), &iid))
        return iid;
    uint64_t path = packets_intern_text(packets, INTERNED_MAPPING_PATHS,
                                        module->path ? module->path : "[unknown]");
    uint64_t build_id = packets_intern(packets, INTERNED_BUILD_IDS, (const char *)module->build_id,
                                       module->build_id_size);
    struct interned_entry entry = interned_open(packets, INTERNED_MAPPINGS, iid);
    proto_unsigned(&packets->out, MAPPING_BUILD_ID, build_id);
    proto_unsigned(&packets->out, MAPPING_PATH, path);
    interned_close(packets, entry);
    return iid;
}

static uint64_t intern_frame(struct packets *packets, const struct frame *frame)
{
    uint64_t iid;
    uint64_t place =
        hash_number(frame->address, hash_number((uintptr_t)frame->module, frame->line));
    if (!ids_add(&packets->interned, hash_text(frame->function, place), &iid))
        return iid;
    const char *name = frame->function;
    if (!name) {
        packets->text.size = 0;
        text_put_frame_name(&packets->text, frame);
        name = buffer_text(&packets->text);
    }
    uint64_t function = packets_intern_text(packets, INTERNED_FUNCTION_NAMES, name);
    uint64_t mapping = intern_mapping(packets, frame->module);
    uint64_t file =
        frame->file ? packets_intern_text(packets, INTERNED_SOURCE_PATHS, frame->file) : 0;
    struct interned_entry entry = interned_open(packets, INTERNED_FRAMES, iid);
    proto_unsigned(&packets->out, FRAME_FUNCTION, function);
    proto_unsigned(&packets->out, FRAME_MAPPING, mapping);
    proto_unsigned(&packets->out, FRAME_ADDRESS, frame->address);
    if (file) {
        proto_unsigned(&packets->out, FRAME_SOURCE_PATH, file);
        proto_unsigned(&packets->out, FRAME_LINE, frame->line);
    }
    interned_close(packets, entry);
    return iid;
}

uint64_t packets_intern_stack(struct packets *packets, const struct stack *stack)
{
    static const struct module nowhere = {0};
    static const struct frame incomplete = {&nowhere, .function = "[incomplete]"};
    if (!stack)
        return 0;
    uint64_t iid = ids_known(&packets->stacks, stack->serial);
    if (iid)
        return iid;
    struct buffer *frames = &packets->frames;
    frames->size = 0;
    if (!stack->count || stack->end != STACK_ROOT)
        proto_unsigned(frames, CALLSTACK_FRAMES, intern_frame(packets, &incomplete));
    for (uint32_t i = stack->count; i--;)
        proto_unsigned(frames, CALLSTACK_FRAMES, intern_frame(packets, &stack->frames[i]));
    packets->out.failed |= frames->failed || packets->text.failed;
    uint64_t key = XXH3_64bits_withSeed(frames->data, frames->size, INTERNED_CALLSTACKS);
    if (ids_add(&packets->interned, key, &iid)) {
        struct interned_entry entry = interned_open(packets, INTERNED_CALLSTACKS, iid);
        buffer_append(&packets->out, frames->data, frames->size);
        interned_close(packets, entry);
    }
    ids_remember(&packets->stacks, stack->serial, iid);
    return iid;
}
