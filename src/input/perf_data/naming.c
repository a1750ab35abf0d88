/* Names each distinct frame once. */
#include <xxhash.h>

#include "input/perf_data/images.h"

enum {
    NAMES_SIZE_MAX = 256 << 20,
};

/* True for a text that is NULL. */
static bool keep_text(struct perf_images *images, const char **text)
{
    if (!*text)
        return true;
    uint64_t key = XXH64(*text, strlen(*text), 0);
    char *kept = map_get(&images->texts, key);
    if (!kept || strcmp(kept, *text) != 0) {
        kept = arena_copy_text(&images->arena, *text);
        if (!kept || !map_put(&images->texts, key, kept))
            return false;
    }
    *text = kept;
    return true;
}

static const char *name_kernel_frame(struct perf_images *images, const struct frame *frame)
{
    const struct kernel_image *kernel = &images->kernel;
    images_open_kernel(images);
    uint64_t address = frame->address + kernel->anchor_address;
    /* Code of which the recording has no mapping may lie elsewhere by now. */
    if (address < kernel->start || address >= kernel->end)
        return NULL;
    return kallsyms_find(&kernel->symbols,
                         address + kernel->shift - !!(frame->flags & FRAME_RETURN_ADDRESS));
}

static const char *name_loaded_code(struct perf_images *images, const struct frame *frame)
{
    struct perf_image *image = CONTAINER_OF(frame->module, struct perf_image, module);
    if (image->is_one_function)
        return image->module.path;
    images_list_functions(images, image);
    images->name.size = 0;
    function_list_put_name(&image->listed, frame_code_address(frame) + image->listed_shift,
                           &images->name);
    return images->name.size ? buffer_text(&images->name) : NULL;
}

static size_t find_names(struct perf_images *images, const struct frame *frame, bool has_binary,
                         struct frame *named)
{
    *named = *frame;
    if (frame->module == &images->kernel.module)
        named->function = name_kernel_frame(images, frame);
    else if (!has_binary)
        named->function = name_loaded_code(images, frame);
    if (!has_binary)
        return 1;
    struct frame_namer namer = symbolizer_namer(images->symbolizer);
    size_t count = namer.name(namer.context, frame, named);
    if (count > 1 || named->line || !images->namer.name)
        return count;
    struct frame bare = *named;
    return keep_text(images, &bare.function)
               ? images->namer.name(images->namer.context, &bare, named)
               : 1;
}

static bool is_same(const struct frame *frame, const struct frame *other)
{
    return frame->module == other->module && frame->address == other->address &&
           frame->flags == other->flags;
}

const struct frame_naming *images_name(struct perf_images *images, const struct frame *frame,
                                       bool has_binary)
{
    uint64_t key = (frame->address * 2 + frame->flags) ^ (uintptr_t)frame->module << 20;
    struct frame_naming *naming;
    for (; (naming = map_get(&images->names, key)); key++)
        if (is_same(&naming->frame, frame))
            return naming;
    if (images->arena.total > NAMES_SIZE_MAX) {
        input_file_warn(images->file, "%s has too many distinct frames; the rest have no names",
                        images->file->name);
        return NULL;
    }
    struct frame named[INLINE_DEPTH_MAX];
    size_t count = find_names(images, frame, has_binary, named);
    naming = arena_allocate(&images->arena, sizeof *naming + count * sizeof *named);
    if (!naming)
        return NULL;
    *naming = (struct frame_naming){*frame, count};
    for (size_t i = 0; i < count; i++) {
        naming->named[i] = named[i];
        if (!keep_text(images, &naming->named[i].function) ||
            !keep_text(images, &naming->named[i].file))
            return NULL;
    }
    return map_put(&images->names, key, naming) ? naming : NULL;
}
