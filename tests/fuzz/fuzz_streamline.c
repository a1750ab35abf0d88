/* A Streamline client's stream, in pieces of a size that the first byte gives, turned into events.
 */
#include <stdlib.h>

#include "fuzz.h"
#include "record/sources/app/streamline/annotations.h"

struct trial {
    struct message_framer framer;
    struct annotation_translator translator;
    struct annotating_thread thread;
    uint64_t promised;
    uint8_t sum;
};

static void read_event(void *context, const struct event *event)
{
    struct trial *trial = context;
    trial->sum += strlen(event->type->name);
    for (uint32_t i = 0; i < event->type->field_count; i++) {
        uint8_t kind = event->type->fields[i].kind;
        for (uint32_t n = 0;
             (kind == KIND_STRING || kind == KIND_BYTES) && n < event->values[i].length; n++)
            trial->sum += event->values[i].data[n];
    }
}

static bool admit(void *context, uint32_t size)
{
    struct trial *trial = context;
    trial->promised += size <= 200 ? size : 0;
    return size <= 200;
}

/* The copy is freed at once, so that a definition that still points into it is caught. */
static void take(void *context, uint8_t kind, const uint8_t *body, uint32_t size)
{
    struct trial *trial = context;
    trial->promised -= size;
    AUTO_FREE uint8_t *copy = malloc(size ?: 1);
    struct annotation_message message;
    if (!copy ||
        !message_parse(trial->framer.version, kind, memcpy(copy, body, size), size, &message))
        return;
    if (message.has_time)
        translator_emit(&trial->translator, &trial->thread, &message,
                        (struct annotation_moment){&(struct task){1, 2}, message.time, 5000});
    else
        translator_define(&trial->translator, 1, &message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial trial = {.translator = {read_event, &trial}, .thread.pid = 1};
    struct cursor input = cursor_over(data, size);
    size_t step = 1U + cursor_byte(&input);
    for (bool is_open = true; is_open && input.left;) {
        struct cursor piece = cursor_take(&input, MIN(step, input.left));
        is_open = framer_feed(&trial.framer, piece.next, piece.left,
                              &(struct message_taker){&trial, admit, take});
        if (trial.promised != framer_promised(&trial.framer))
            abort();
    }
    buffer_deinit(&trial.framer.partial);
    translator_end_thread(&trial.translator, &trial.thread);
    translator_deinit(&trial.translator);
    return 0;
}
