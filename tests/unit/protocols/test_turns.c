/* Nameless exchanges, and the traffic that must give none. */
#include "wire_script.h"

#define QUESTION CLIENT("\x99question")
#define ANSWER SERVER("\x98reply")

static void exchange(struct wire_player *player, uint64_t service, uint64_t idle)
{
    player_feed(player, QUESTION);
    player_wait(player, service);
    player_feed(player, ANSWER);
    player_feed(player, ANSWER);
    player_wait(player, idle);
}

static uint64_t milliseconds_of_last(const struct wire_player *player)
{
    return (player->last.end - player->last.start) / MILLISECOND;
}

TEST(the_end_that_connected_asks)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        struct wire_player player;
        player_start(&player, variant & 1, true, variant & 2);
        player_feed(&player, SERVER("a greeting, or the rest of a reply"));
        player_wait(&player, 9 * SECOND);
        exchange(&player, 700 * MILLISECOND, MILLISECOND);
        exchange(&player, 20 * MILLISECOND, 5 * SECOND);
        player_feed(&player, SERVER("a push"));
        assert_int_equal(milliseconds_of_last(&player), 20);
        assert_int_equal(player.last.protocol, PROTOCOL_TCP);
        assert_int_equal(player.last.reply_bytes, 2 * ANSWER.size);
        player_wait(&player, SECOND);
        player_feed(&player, QUESTION);
        player_finish(&player, "-=-|-=-|-=?|", false);
    }
}

TEST(a_message_that_needed_no_answer_starts_nothing)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed(&player, QUESTION);
    player_wait(&player, 3 * SECOND);
    exchange(&player, 20 * MILLISECOND, SECOND);
    assert_int_equal(milliseconds_of_last(&player), 20);
    player_finish(&player, "-=-|", false);
}

TEST(a_socketpair_has_exchanges_only_if_its_roles_are_clear)
{
    struct wire_player player;
    for (int is_seen_from_start = 0; is_seen_from_start < 2; is_seen_from_start++) {
        player_start(&player, false, false, is_seen_from_start);
        exchange(&player, 20 * MILLISECOND, 200 * MILLISECOND);
        exchange(&player, 300 * MILLISECOND, SECOND);
        player_finish(&player, is_seen_from_start ? "-=-|-=-|" : "", false);
    }
    /* A worker says that it is ready, and then waits for each job. */
    player_start(&player, true, false, true);
    for (size_t i = 0; i < 5; i++)
        exchange(&player, 200 * MILLISECOND, MILLISECOND);
    player_finish(&player, "", false);
}

TEST(streams_and_wake_ups_are_no_exchanges)
{
    struct wire_player one_way, wake_ups, both_ways;
    player_start(&one_way, true, true, true);
    player_start(&wake_ups, true, false, true);
    player_start(&both_ways, true, true, true);
    for (size_t i = 0; i < 9; i++) {
        player_feed(&one_way, QUESTION);
        player_wait(&one_way, 300 * MILLISECOND);
        player_feed(&wake_ups, CLIENT("\1"));
        player_feed(&wake_ups, SERVER("\1"));
        player_feed(&both_ways, QUESTION);
        player_feed_queued(&both_ways, ANSWER, MILLISECOND);
    }
    player_finish(&one_way, "", false);
    player_finish(&wake_ups, "", false);
    player_finish(&both_ways, "", false);
}

TEST(heartbeats_and_websockets_are_no_exchanges)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    exchange(&player, MILLISECOND, 20 * SECOND);
    for (size_t i = 0; i < 4; i++) {
        player_feed(&player, SERVER("\x98ping"));
        player_feed(&player, CLIENT("\x99pong"));
        player_wait(&player, 20 * SECOND);
    }
    exchange(&player, 2 * SECOND, SECOND);
    assert_int_equal(milliseconds_of_last(&player), 2000);
    player_finish(&player, "-=-|-=-|", false);

    player_start(&player, false, true, false);
    player_feed(&player, CLIENT("\x81\x82maskhi"));
    player_wait(&player, 9 * SECOND);
    player_feed(&player, SERVER("\x81\2hi"));
    player_finish(&player, "", false);
}

#define HANDSHAKE "\x16\3\3\0\4abcd"
#define CHANGE_CIPHER "\x14\3\3\0\1\1"
#define DATA "\x17\3\3\0\4abcd"

TEST(tls_handshakes_tickets_and_alerts_are_no_exchanges)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        struct wire_player player;
        bool is_version_3 = variant & 2;
        player_start(&player, variant & 1, true, true);
        player_feed(&player, CLIENT(HANDSHAKE));
        player_feed(&player, is_version_3 ? SERVER(HANDSHAKE DATA) : SERVER(HANDSHAKE));
        player_feed(&player, is_version_3 ? CLIENT(CHANGE_CIPHER DATA)
                                          : CLIENT(HANDSHAKE CHANGE_CIPHER HANDSHAKE));
        player_feed(&player, CLIENT(DATA));
        player_feed(&player, is_version_3 ? SERVER(DATA) : SERVER(CHANGE_CIPHER HANDSHAKE));
        player_wait(&player, 900 * MILLISECOND);
        player_feed(&player, SERVER("\x17\3\3\0\4"));
        player_feed(&player, SERVER("abcd"));
        player_wait(&player, 100 * MILLISECOND);
        player_feed(&player, SERVER("\x17\3\3\0\x13"
                                    "nineteen bytes long"));
        conversation_end(player.conversation, CONVERSATION_CLOSED, player.now);
        assert_int_equal(milliseconds_of_last(&player), 900);
        assert_int_equal(player.last.protocol, PROTOCOL_TLS);
        player_finish(&player, "-=-|", false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_that_connected_asks),
        cmocka_unit_test(a_message_that_needed_no_answer_starts_nothing),
        cmocka_unit_test(a_socketpair_has_exchanges_only_if_its_roles_are_clear),
        cmocka_unit_test(streams_and_wake_ups_are_no_exchanges),
        cmocka_unit_test(heartbeats_and_websockets_are_no_exchanges),
        cmocka_unit_test(tls_handshakes_tickets_and_alerts_are_no_exchanges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
