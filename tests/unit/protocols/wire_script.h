/* Plays what a client and a server say into a conversation, and writes down what it finds. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "../unit.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "record/protocols/conversation.h"

struct wire_step {
    bool is_from_client;
    const void *bytes; /* NULL if they are not captured */
    size_t size;
};

#define CLIENT(text) ((struct wire_step){true, text, sizeof(text) - 1})
#define SERVER(text) ((struct wire_step){false, text, sizeof(text) - 1})

struct wire_player {
    struct request_listener listener;
    struct conversation *conversation;
    bool is_client;
    uint64_t now;
    size_t count;
    struct found_request last;
    /* "name=status|": with "!" after a failure, "-" for what is absent and "?" for no answer. */
    struct buffer transcript;
};

static inline void player_note(void *connection, const struct found_request *request)
{
    struct wire_player *player = connection;
    assert_int_equal(request->role, player->is_client ? REQUEST_MADE : REQUEST_SERVED);
    assert_true(request->start && request->start <= request->end);
    buffer_printf(&player->transcript, "%s=%s%s|", request->name ?: "-",
                  request->is_answered ? request->status ?: "-" : "?",
                  request->has_failed ? "!" : "");
    player->last = *request;
    player->count++;
}

static inline void player_start(struct wire_player *player, bool is_client, bool knows_origin,
                                bool is_seen_from_start)
{
    *player = (struct wire_player){{player_note}, .is_client = is_client, .now = SECOND};
    struct connection_facts facts = {.is_seen_from_start = is_seen_from_start};
    if (knows_origin)
        facts.origin = is_client ? CONNECTION_CONNECTED : CONNECTION_ACCEPTED;
    player->conversation = conversation_create(&player->listener, player, facts);
}

/* A call of 2 us, captured as a source would. What it receives arrived `queued` before its end. */
static inline void player_feed_queued(struct wire_player *player, struct wire_step step,
                                      uint64_t queued)
{
    struct transfer transfer = {
        .is_sent = step.is_from_client == player->is_client,
        .tid = (uint32_t)(player->now / MILLISECOND),
        .began = player->now,
        .ended = player->now += 2 * MICROSECOND,
        .size = step.size,
    };
    transfer.arrived = transfer.is_sent ? 0 : transfer.ended - queued;
    if (step.bytes) {
        transfer.head = step.bytes;
        transfer.head_size = MIN(step.size, TRANSFER_HEAD_LIMIT);
        transfer.tail_size = step.size > TRANSFER_HEAD_LIMIT ? TRANSFER_TAIL_LIMIT : 0;
        transfer.tail = transfer.head + step.size - transfer.tail_size;
    }
    conversation_feed(player->conversation, &transfer);
}

static inline void player_feed(struct wire_player *player, struct wire_step step)
{
    player_feed_queued(player, step, MICROSECOND);
}

/* `before`, then `filler` over and over for `size` bytes, then `after`, in one transfer. */
static inline void player_feed_long(struct wire_player *player, struct wire_step before,
                                    struct wire_step filler, size_t size, struct wire_step after)
{
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append(&bytes, before.bytes, before.size);
    for (size_t done = 0; done < size; done += filler.size)
        buffer_append(&bytes, filler.bytes, filler.size);
    buffer_append(&bytes, after.bytes, after.size);
    player_feed(player, (struct wire_step){before.is_from_client, bytes.data, bytes.size});
}

static inline void player_wait(struct wire_player *player, uint64_t duration)
{
    player->now += duration;
    if (conversation_is_holding(player->conversation))
        conversation_tick(player->conversation, player->now);
}

static inline void player_finish(struct wire_player *player, const char *wanted, bool misses)
{
    conversation_end(player->conversation, CONVERSATION_ABANDONED, player->now);
    conversation_destroy(player->conversation);
    assert_string_equal(buffer_text(&player->transcript), wanted);
    assert_int_equal(player->listener.missed > 0, misses);
    assert_int_equal(player->listener.memory, 0);
    buffer_deinit(&player->transcript);
}

/* The result is the same at both ends, however the bytes are split, and whatever is known. */
static inline void expect_steps(const char *wanted, const struct wire_step *steps, size_t count)
{
    static const size_t piece_sizes[] = {SIZE_MAX, 1, 2, 3, 4, 7, 19, 64};
    for (size_t split = 0; split < COUNT_OF(piece_sizes); split++) {
        for (unsigned variant = 0; variant < 8; variant++) {
            struct wire_player player;
            player_start(&player, variant & 1, variant & 2, variant & 4);
            for (const struct wire_step *step = steps; step < steps + count; step++) {
                for (size_t done = 0, size; done < step->size; done += size) {
                    size = MIN(piece_sizes[split], step->size - done);
                    const char *piece = step->bytes ? (const char *)step->bytes + done : NULL;
                    player_feed(&player, (struct wire_step){step->is_from_client, piece, size});
                }
            }
            player_finish(&player, wanted, false);
        }
    }
}

#define EXPECT(wanted, ...)                                                                        \
    expect_steps(wanted, (struct wire_step[]){__VA_ARGS__},                                        \
                 COUNT_OF(((struct wire_step[]){__VA_ARGS__})))
