/*
 * A libFuzzer target for the reader. Its input is the payload of a chunk, which it seals with right
 * checksums as each kind in turn. From the top folder:
 *
 *   clang -g -O1 -fsanitize=fuzzer,address,undefined -D_GNU_SOURCE -Isrc -o fuzz \
 *       tests/programs/store/fuzz.c $(find src/base src/model src/input src/store -name '*.c') \
 *       -lzstd -lxxhash
 */
#include <sys/mman.h>

#include "base/io.h"
#include "input/input.h"
#include "store/chunk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static volatile size_t sink;

static void touch_bytes(const char *data, size_t length)
{
    if (length)
        sink += (size_t)(data[0] + data[length - 1]);
}

static void touch_value(const struct field *field, const struct value *value)
{
    if (!value_exists(value))
        return;
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES)
        touch_bytes(value->data, value->length);
    for (size_t i = 0; field->kind >= KIND_STRUCT && i < value->length; i++)
        touch_value(&field->members[field->kind == KIND_STRUCT ? i : 0], &value->items[i]);
}

static struct error *touch_event(void *context, const struct event *event)
{
    (void)context;
    for (size_t i = 0; i < event->type->field_count; i++)
        touch_value(&event->type->fields[i], &event->values[i]);
    for (size_t i = 0; i < event->file_count; i++)
        touch_bytes(event->files[i].name, event->files[i].length);
    for (size_t i = 0; event->stack && i < event->stack->count; i++) {
        const struct frame *frame = &event->stack->frames[i];
        sink += strlen(frame->module->path) + (frame->function ? strlen(frame->function) : 0);
    }
    sink += event->task ? strlen(event->task->comm) : 0;
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("fuzz", 0);
    for (unsigned kind = CHUNK_HEADER; kind <= CHUNK_END; kind++) {
        AUTO_BUFFER struct buffer payload = {0};
        buffer_append(&payload, data, size);
        struct chunk_header header = {
            .version = FORMAT_VERSION, .kind = kind, .size = size, .sequence = kind - 1};
        chunk_seal(&header, payload.data);
        write_all(fd, &header, sizeof header);
        write_all(fd, payload.data, size);
    }
    lseek(fd, 0, SEEK_SET);
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    AUTO_ERROR struct error *error = input_open_fd(fd, "fuzz", &input);
    if (error)
        return 0;
    const struct event_type *const *types;
    size_t count;
    error_destroy(input_list_types(input, &types, &count));
    error_destroy(
        input_add_hooks(input, &(struct hooks){size % 3 ? NULL : "s*e", .event = touch_event}));
    input_set_range(input, size % 2, UINT64_MAX);
    error_destroy(input_run(input));
    return 0;
}
