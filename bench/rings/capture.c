/* Nothing is drained during a capture, so it ends where a ring is full. */
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "record/kernel.h"
#include "rings.h"

static void put_record(struct buffer *out, uint32_t ring, const struct kernel_record *record)
{
    size_t start = out->size;
    buffer_append(out, &(struct captured_record){ring}, sizeof(struct captured_record));
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece = &record->header->piece; piece;
         piece = kernel_next_piece(record, &position))
        buffer_append(out, piece, ALIGN_UP(piece->size, 8U));
    if (!out->failed)
        ((struct captured_record *)(out->data + start))->size =
            (uint32_t)(out->size - start - sizeof(struct captured_record));
}

static struct error *put_rings(struct buffer *out, const struct kernel *kernel)
{
    for (uint32_t index = 0; index < kernel->reader_count; index++) {
        struct ring_reader *reader = &kernel->readers[index];
        reader->stream.refresh(&reader->stream, &(unsigned){0});
        struct kernel_record record = reader->record;
        for (uint64_t at = reader->position; at < reader->head; at = record.pieces_end) {
            ring_read_record(reader, at, &record);
            put_record(out, index, &record);
        }
    }
    return out->failed ? error_no_memory() : NULL;
}

struct error *capture(const char *path, const char **pid, uint64_t ring_size, const char *command)
{
    CLEANUP(rig_deinit) struct rig rig = {0};
    struct session *session = &rig.session;
    TRY(rig_init(&rig, pid, ring_size, 0));
    struct capture_header header = {clock_now(), session_cpu_count(session)};
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    TRY(rig_create_writer(&rig, nowhere, header.start));
    TRY(session_start(session));
    if (system(command) != 0) // NOLINT(cert-env33-c): that is its job
        return error_failed("the command failed");

    AUTO_BUFFER struct buffer out = {0};
    buffer_append(&out, &header, sizeof header);
    TRY(put_rings(&out, session->kernel));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int code = fd < 0 ? errno : write_all(fd, out.data, out.size);
    return code ? error_system(code, "cannot write to %s", path) : NULL;
}
