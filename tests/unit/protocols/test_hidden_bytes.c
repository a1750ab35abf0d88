/*
 * Plays pipelines of known requests in transfers of random sizes, of which random parts are hidden.
 * Whatever is then reported must be true, and whatever is not must be counted as missed.
 */
#include "wire_script.h"

#define REQUEST_COUNT 40
#define FILLER "................................................................"

struct known_request {
    const char *name, *status;
    struct wire_step request, reply;
};

struct played_request {
    const struct known_request *known;
    uint64_t start, end;
    bool is_reported;
};

struct hiding_player {
    struct request_listener listener;
    struct conversation *conversation;
    bool is_client;
    uint64_t now, seed;
    struct played_request played[REQUEST_COUNT];
    size_t count, reported, wrong;
};

static bool is_name_true(const char *name, const char *truth)
{
    const char *dots = name ? strstr(name, "...") : NULL;
    bool is_unknown = !name || !strcmp(name, "EXECUTE");
    return is_unknown ||
           !(dots ? strncmp(name, truth, (size_t)(dots - name)) : strcmp(name, truth));
}

static void check_against_truth(void *connection, const struct found_request *found)
{
    struct hiding_player *player = connection;
    for (struct played_request *truth = player->played; truth < player->played + player->count;
         truth++) {
        if (!truth->is_reported && found->is_answered && found->start == truth->start &&
            found->end == truth->end && is_name_true(found->name, truth->known->name) &&
            (!found->status || !strcmp(found->status, truth->known->status))) {
            truth->is_reported = true;
            player->reported++;
            return;
        }
    }
    print_message("untrue: %s=%s %d from %lu to %lu\n", found->name ?: "-", found->status ?: "-",
                  found->is_answered, found->start, found->end);
    player->wrong++;
}

/* Sends the requests, or the replies, of the last `depth` that were played. */
static void play_batch(struct hiding_player *player, size_t depth, bool is_from_client)
{
    struct played_request *batch = player->played + player->count - depth;
    AUTO_BUFFER struct buffer bytes = {0};
    size_t marks[REQUEST_COUNT]; /* of each request's first byte, or of each reply's last */
    for (size_t i = 0; i < depth; i++) {
        struct wire_step step = is_from_client ? batch[i].known->request : batch[i].known->reply;
        marks[i] = bytes.size + (is_from_client ? 0 : step.size - 1);
        buffer_append(&bytes, step.bytes, step.size);
    }
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = 1 + random_next(&player->seed) % 900;
        size = MIN(size, bytes.size - done);
        player->now += 10;
        struct transfer transfer = {is_from_client == player->is_client,
                                    1,
                                    player->now,
                                    player->now,
                                    player->now,
                                    size,
                                    bytes.data + done,
                                    size};
        if (size > 2 * TRANSFER_TAIL_LIMIT && random_next(&player->seed) % 4 == 0) {
            transfer.head_size = 60 + random_next(&player->seed) % (size - 2 * TRANSFER_TAIL_LIMIT);
            transfer.tail_size = TRANSFER_TAIL_LIMIT;
            transfer.tail = bytes.data + done + size - TRANSFER_TAIL_LIMIT;
        }
        for (size_t i = 0; i < depth; i++)
            if (marks[i] - done < size)
                *(is_from_client ? &batch[i].start : &batch[i].end) = player->now;
        conversation_feed(player->conversation, &transfer);
    }
}

static void play_at_random(const struct known_request known[3], size_t deepest)
{
    size_t reported = 0, runs = 2000;
    for (uint64_t seed = 0; seed < runs; seed++) {
        struct hiding_player player = {{check_against_truth}, .is_client = seed % 2, .seed = seed};
        player.conversation = conversation_create(
            &player.listener, &player, (struct connection_facts){.is_seen_from_start = 1});
        while (player.count < REQUEST_COUNT) {
            size_t most = seed % 4 < 2 ? 1 : deepest;
            size_t depth = 1 + random_next(&player.seed) % most;
            depth = MIN(depth, REQUEST_COUNT - player.count);
            for (size_t i = 0; i < depth; i++, player.count++)
                player.played[player.count].known =
                    &known[player.count > 1 ? random_next(&player.seed) % 3 : 0];
            play_batch(&player, depth, true);
            play_batch(&player, depth, false);
        }
        conversation_end(player.conversation, CONVERSATION_ABANDONED, player.now + 5);
        conversation_destroy(player.conversation);
        if (player.wrong || (player.reported < REQUEST_COUNT && !player.listener.missed))
            fail_msg("seed %lu: %zu reported, %zu untrue, %lu missed", seed, player.reported,
                     player.wrong, player.listener.missed);
        reported += player.reported;
    }
    assert_in_range(reported, runs * REQUEST_COUNT * 3 / 4, runs * REQUEST_COUNT);
}

#define FOUR(text) text text text text

TEST(http)
{
    const struct known_request known[] = {
        {"GET /a", "200", CLIENT("GET /a HTTP/1.1\r\n\r\n"),
         SERVER("HTTP/1.1 200 OK\r\nContent-Length: 256\r\n\r\n" FOUR(FILLER))},
        {"PUT /b", "503", CLIENT("PUT /b HTTP/1.1\r\nContent-Length: 256\r\n\r\n" FOUR(FILLER)),
         SERVER("HTTP/1.1 503 No\r\nTransfer-Encoding: chunked\r\n\r\n" FOUR("40\r\n" FILLER
                                                                             "\r\n") "0\r\n\r\n")},
        {"GET /c", "204", CLIENT("GET /c HTTP/1.1\r\n" FOUR("Cookie: " FILLER "\r\n") "\r\n"),
         SERVER("HTTP/1.1 204 None\r\n" FOUR("Set-Cookie: " FILLER "\r\n") "\r\n")},
    };
    play_at_random(known, 4);
}

TEST(redis)
{
    const struct known_request known[] = {
        {"PING", "OK", CLIENT("*1\r\n$4\r\nPING\r\n"), SERVER("+PONG\r\n")},
        {"DEL", "OOM", CLIENT("*5\r\n$3\r\nDEL\r\n" FOUR("$64\r\n" FILLER "\r\n")),
         SERVER("-OOM no\r\n")},
        {"KEYS", "OK", CLIENT("KEYS *\r\n"), SERVER("*4\r\n" FOUR("$64\r\n" FILLER "\r\n"))},
    };
    play_at_random(known, 4);
}

TEST(postgres)
{
#define READY "Z\0\0\0\5I"
#define COMPLETE "C\0\0\0\x0dSELECT 1\0"
    const struct known_request known[] = {
        {"SELECT ?", "OK", CLIENT("Q\0\0\0\x0dSELECT 1\0"),
         SERVER(FOUR("D\0\0\0\x44" FILLER) COMPLETE READY)},
        {"END", "40P01",
         CLIENT("Q\0\0\0\x08"
                "END\0"),
         SERVER("E\0\0\0\x0c"
                "C40P01\0\0" READY)},
        {"SELECT $1", "OK",
         CLIENT("P\0\0\0\x11\0SELECT $1\0\0\0"
                "B\0\0\1\6\0\0" FOUR(FILLER) "E\0\0\0\x09\0\0\0\0\0S\0\0\0\4"),
         SERVER("1\0\0\0\4"
                "2\0\0\0\4" COMPLETE READY)},
    };
    play_at_random(known, 4);
}

TEST(mysql)
{
    const struct known_request known[] = {
        {"PING", "OK", CLIENT("\1\0\0\0\x0e"), SERVER("\7\0\0\1\0\0\0\2\0\0\0")},
        {"SELECT ?", "OK", CLIENT("\x09\0\0\0\3SELECT 1"),
         SERVER("\1\0\0\1\1\4\0\0\2\3def" FOUR("\x40\0\0\3" FILLER) "\7\0\0\5\xfe\0\0\2\0\0\0")},
        {"EXECUTE", "1146", CLIENT("\x0a\1\0\0\x17\1\0\0\0\0\1\0\0\0" FOUR(FILLER)),
         SERVER("\x0b\0\0\1\xff\x7a\x04#42S02no")},
    };
    play_at_random(known, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http),
        cmocka_unit_test(redis),
        cmocka_unit_test(postgres),
        cmocka_unit_test(mysql),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
