#include "fuzz.h"

#include <sys/mman.h>

#include "base/io.h"
#include "output/events/json.h"
#include "output/events/text.h"

/* A few bytes may rightly stand for millions of events, which would only slow the search. */
#define OUTPUT_SIZE_MAX (1 << 20)

struct printers {
    struct json_lines *json;
    struct text_lines *text;
    struct buffer out;
};

int fuzz_file(const void *data, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || write_all(fd, data, size) != 0 || lseek(fd, 0, SEEK_SET) != 0)
        abort();
    return fd;
}

static struct error *print_event(void *context, const struct event *event)
{
    struct printers *printers = context;
    json_lines_add(printers->json, &printers->out, event);
    text_lines_add(printers->text, &printers->out, event, true);
    return printers->out.size > OUTPUT_SIZE_MAX ? error_failed("enough") : NULL;
}

void fuzz_run(struct input *input)
{
    struct printers printers = {json_lines_create(), text_lines_create(0, false)};
    const struct event_type *const *types;
    size_t count;
    error_destroy(input_list_types(input, &types, &count));
    error_destroy(
        input_add_hooks(input, &(struct hooks){.context = &printers, .event = print_event}));
    error_destroy(input_run(input));
    json_lines_destroy(printers.json);
    text_lines_destroy(printers.text);
    buffer_deinit(&printers.out);
}

void fuzz_read(int fd)
{
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    AUTO_ERROR struct error *error = input_open_fd(fd, "the input", &input);
    if (!error)
        fuzz_run(input);
}
