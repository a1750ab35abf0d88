/*
 * One connection. The first byte gives its facts. Then each step is a byte of flags, a byte that
 * says how much is hidden, two bytes of length, and that many captured bytes.
 */
#include <assert.h>

#include "base/cursor.h"
#include "fuzz.h"
#include "record/protocols/conversation.h"
#include "record/protocols/names.h"

enum {
    STEP_IS_SENT = 1,
    STEP_HAS_TAIL = 2,
    STEP_IS_LATE = 4,
    STEP_FOLLOWS_GAP = 8,
    STEP_FOLLOWS_CLOSE = 16,
};

static void check(void *connection, const struct found_request *request)
{
    assert(request->start && request->start <= request->end);
    assert(request->end <= *(uint64_t *)connection);
    assert(!request->name || strlen(request->name) < REQUEST_NAME_SIZE);
    assert(!request->status || request->status[0]);
}

/* In memory of its own, so that a read past its end is caught. */
static uint8_t *copy_of(const uint8_t *bytes, size_t size)
{
    return size ? memcpy(malloc(size), bytes, size) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t facts = cursor_byte(&input);
    struct request_listener listener = {check};
    uint64_t now = 1000;
    struct conversation *conversation = conversation_create(
        &listener, &now, (struct connection_facts){facts & 1, (facts >> 2) % 3, facts & 2});
    while (input.left) {
        uint8_t flags = cursor_byte(&input);
        uint64_t hidden = cursor_byte(&input);
        uint64_t length = cursor_unsigned(&input, 2);
        struct cursor bytes = cursor_take(&input, MIN(length, input.left));
        now += flags & STEP_IS_LATE ? 1000000000 : 1000;
        if (conversation_is_holding(conversation))
            conversation_tick(conversation, now);
        if (flags & STEP_FOLLOWS_GAP)
            conversation_gap(conversation);
        if (flags & STEP_FOLLOWS_CLOSE)
            conversation_end(conversation, CONVERSATION_PEER_CLOSED, now);
        size_t tail_size = flags & STEP_HAS_TAIL ? MIN(bytes.left / 2, TRANSFER_TAIL_LIMIT) : 0;
        size_t head_size = bytes.left - tail_size;
        AUTO_FREE uint8_t *head = copy_of(bytes.next, head_size);
        AUTO_FREE uint8_t *tail = copy_of(bytes.next + head_size, tail_size);
        struct transfer transfer = {
            .is_sent = flags & STEP_IS_SENT,
            .began = now - 10,
            .ended = now,
            .arrived = now - 5,
            .size = bytes.left + hidden * hidden,
            .head = head,
            .head_size = head_size,
            .tail = tail,
            .tail_size = tail_size,
        };
        conversation_feed(conversation, &transfer);
    }
    if (facts < 0x80)
        conversation_end(conversation, CONVERSATION_CLOSED, now);
    conversation_destroy(conversation);
    assert(!listener.memory);
    return 0;
}
