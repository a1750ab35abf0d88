#include "output/export/perfetto/packets.h"

enum {
    STACKS_SIZE_MAX = 8 << 20,
    INCOMPLETE_IID = 1, /* of the frame that stands for those that a stack lacks */
};

static uint64_t intern_mapping(struct perfetto_packets *packets, const struct module *module)
{
    uint64_t iid;
    uint64_t key = XXH3_64bits_withSeed(module->build_id, module->build_id_size, INTERNED_MAPPINGS);
    if (!ids_add(&packets->interned, hash_text(module->path, key), &iid))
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

static void put_frame(struct perfetto_packets *packets, const struct frame *frame, uint64_t iid)
{
    const char *name = frame->function;
    if (!name) {
        packets->text.size = 0;
        frame_put_name(&packets->text, frame);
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
}

static uint64_t frame_iid(const struct perfetto_packets *packets, size_t index)
{
    return INCOMPLETE_IID + 1 + packets->earlier_frames + index;
}

uint64_t packets_intern_stack(struct perfetto_packets *packets, const struct stack *stack)
{
    static const struct module nowhere = {0};
    struct stack_table *table = &packets->stacks;
    if (!stack)
        return 0;
    if (!packets->earlier_stacks && !table->stacks.count)
        put_frame(packets, &(struct frame){&nowhere, .function = "[incomplete]"}, INCOMPLETE_IID);
    if (stack_table_size(table) > STACKS_SIZE_MAX) {
        packets->earlier_stacks += table->stacks.count;
        packets->earlier_frames += table->frames.count;
        stack_table_deinit(table);
    }
    size_t known_frames = table->frames.count, known_stacks = table->stacks.count;
    uint32_t number = stack_table_add(table, stack);
    packets->out.failed |= !number || packets->text.failed;
    for (size_t i = known_frames; i < table->frames.count; i++)
        put_frame(packets, &table->frames.items[i], frame_iid(packets, i));
    if (number > known_stacks) {
        const struct kept_stack *kept = stack_table_get(table, number);
        struct interned_entry entry =
            interned_open(packets, INTERNED_CALLSTACKS, packets->earlier_stacks + number);
        if (!kept_stack_is_whole(kept))
            proto_unsigned(&packets->out, CALLSTACK_FRAMES, INCOMPLETE_IID);
        for (uint32_t i = kept->count; i--;)
            proto_unsigned(&packets->out, CALLSTACK_FRAMES, frame_iid(packets, kept->frames[i]));
        interned_close(packets, entry);
    }
    return packets->earlier_stacks + number;
}
