#include <sys/stat.h>

#include "input/format.h"
#include "input/packed/layer.h"

enum {
    LAYERS_MAX = 6,
    TAR_MAGIC_OFFSET = 257,
};

enum packing packing_of(const struct input_file *file)
{
    static const struct {
        const char *magic;
        enum packing packing;
        size_t offset;
    } signatures[] = {
        {"\x1f\x8b\x08", PACKING_GZIP},
        {"\xfd\x37zXZ", PACKING_COMPRESSED},
        {"\x28\xb5\x2f\xfd", PACKING_COMPRESSED}, /* zstd */
        {"P*M\x18", PACKING_COMPRESSED},          /* pzstd begins with a frame to skip */
        {"PK\x03\x04", PACKING_ZIP},
        {"PK\x05\x06", PACKING_ZIP}, /* an empty one */
        {"ustar", PACKING_TAR, TAR_MAGIC_OFFSET},
        {"BZh", PACKING_COMPRESSED},
    };
    if (file->is_folder || input_format_claiming(file))
        return PACKING_NONE;
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (!memcmp(file->head + signatures[i].offset, signatures[i].magic,
                    strlen(signatures[i].magic)))
            return signatures[i].packing;
    return PACKING_NONE;
}

static struct error *unpack_layer(struct packed_layer *layer)
{
    struct input_file *file = layer->source;
    /* A zip lists its members at its end. */
    if (file->is_pipe && layer->packing == PACKING_ZIP)
        TRY(input_file_spool(file));
    layer->packed_size = layer->packed_size ?: file->size;
    TRY(scratch_create(layer));
    AUTO_CLOSE int scratch = layer->scratch;
    CLEANUP(input_folder_deinit) struct input_folder members = {scratch, true, file->name};
    TRY(layer->packing == PACKING_GZIP ? unpack_gzip(layer) : unpack_members(layer, &members));
    layer->packed_size = layer->packed_size ?: file->offset;

    /* perf's reader compares the age of a binary with that of the trace. */
    struct stat status;
    if (!file->is_pipe && fstat(file->fd, &status) == 0)
        futimens(scratch, (struct timespec[]){status.st_mtim, status.st_mtim});
    close(file->fd);
    *file = (struct input_file){take_fd(&scratch), file->name, .size = layer->written,
                                .input = file->input};
    if (layer->packing < PACKING_TAR)
        return input_file_read_head(file);
    file->folder = members;
    members = (struct input_folder){0};
    return choose_trace(file);
}

struct error *input_file_unpack(struct input_file *file, struct damage *damage)
{
    /* A live trace may not have sent more than its signature yet, but a tar's comes later. */
    if (file->is_pipe && !input_format_claiming(file))
        TRY(input_file_read_head(file));
    AUTO_FREE uint8_t *blocks = NULL;
    uint64_t packed_size = 0;
    for (int layers = 0; packing_of(file) != PACKING_NONE; layers++) {
        if (layers == LAYERS_MAX)
            return error_failed("%s is packed more than %d layers deep\nunpack it yourself",
                                file->name, LAYERS_MAX);
        blocks = blocks ?: malloc(2 * PACKED_BLOCK_SIZE);
        if (!blocks)
            return error_no_memory();
        struct packed_layer layer = {file,        packing_of(file), damage,
                                     packed_size, blocks,           blocks + PACKED_BLOCK_SIZE};
        TRY(unpack_layer(&layer));
        packed_size = layer.packed_size;
    }
    return NULL;
}
