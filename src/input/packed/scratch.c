/* The temporary file that a layer is unpacked into, and the limits on its size. */
#include <errno.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/units.h"
#include "input/format.h"
#include "input/packed/layer.h"

/* Anything may unpack to the first size. Beyond that, no real trace was packed so well. */
#define SIZE_ALWAYS_ALLOWED ((uint64_t)1 << 30)
#define RATIO_MAX 200
#define SIZE_MAX_EVER ((uint64_t)64 << 30)
/* A .weft file whose start is damaged has no signature, and its reader looks this far for one. */
#define UNKNOWN_SIZE_MAX ((uint64_t)64 << 20)

#define UNPACK_IT "if you trust it, unpack it yourself and name the trace"

struct error *scratch_create(struct packed_layer *layer)
{
    TRY(temporary_file_create(layer->source->name, &layer->scratch));
    /* The disk may be that of a service, which must not find it full. */
    struct statvfs disk;
    bool has_size = fstatvfs(layer->scratch, &disk) == 0 && disk.f_blocks;
    layer->room = has_size ? (uint64_t)disk.f_bavail * disk.f_frsize / 2 : UINT64_MAX;
    return NULL;
}

struct error *scratch_check(const struct packed_layer *layer, uint64_t size)
{
    const char *name = layer->source->name;
    uint64_t packed = layer->packed_size ?: layer->source->offset;
    uint64_t total = layer->written + MIN(size, SIZE_MAX_EVER + 1);
    if (total > SIZE_MAX_EVER)
        return error_failed("%s unpacks to more than the limit of %s\n" UNPACK_IT, name,
                            format_size(SIZE_MAX_EVER).text);
    if (total > SIZE_ALWAYS_ALLOWED && total / RATIO_MAX > packed)
        return error_failed("%s unpacks to more than the limit: over %s, and over %d times its "
                            "size\n" UNPACK_IT,
                            name, format_size(SIZE_ALWAYS_ALLOWED).text, RATIO_MAX);
    if (total > layer->room)
        return error_failed("%s unpacks to more than the limit of %s, which is half of the free "
                            "space in %s\nname a folder with more room in TMPDIR",
                            name, format_size(layer->room).text, temporary_folder());
    if (total > UNKNOWN_SIZE_MAX && !layer->is_known && layer->packing < PACKING_TAR)
        return error_failed("%s is compressed, but what it holds is not a trace", name);
    return NULL;
}

static bool is_known(const uint8_t *start, size_t size)
{
    struct input_file probe = {0};
    memcpy(probe.head, start, MIN(size, sizeof probe.head));
    return input_format_claiming(&probe) || packing_of(&probe) != PACKING_NONE;
}

struct error *scratch_append(struct packed_layer *layer, size_t size)
{
    if (!size)
        return NULL;
    if (!layer->written)
        layer->is_known = is_known(layer->out, size);
    TRY(scratch_check(layer, size));
    layer->written += size;
    /* Zeroes, such as the padding of CTF's packets, become holes and take no space. */
    int code = 0;
    if (layer->out[0] || memcmp(layer->out, layer->out + 1, size - 1) != 0)
        code = write_all(layer->scratch, layer->out, size);
    else if (ftruncate(layer->scratch, (off_t)layer->written) != 0 ||
             lseek(layer->scratch, 0, SEEK_END) < 0)
        code = errno;
    return code ? temporary_file_error(layer->source->name, code) : NULL;
}
