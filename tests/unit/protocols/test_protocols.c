/* Each protocol's messages, as its specification gives them, and what hides or splits them. */
#include "record/protocols/statements.h"
#include "wire_script.h"

#define GET(path) "GET " path " HTTP/1.1\r\nHost: x\r\n\r\n"
#define OK_200 "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n"
#define HIDDEN_FROM_SERVER(size) ((struct wire_step){false, NULL, size})

TEST(http_pairs_replies_in_order)
{
    EXPECT("GET /a=200|GET /b/*=503!|GET /c=404|GET /d=?|", CLIENT(GET("/a")), SERVER(OK_200),
           CLIENT(GET("/b/7?q=1") GET("/c")),
           SERVER("HTTP/1.1 503 No\r\ncontent-length:0\r\n\r\n"
                  "HTTP/1.0 404 No\nContent-Length: 1\n\nx"),
           CLIENT(GET("/d")));
}

TEST(http_bodies_are_not_messages)
{
    EXPECT("POST /a=200|PUT /b=200|",
           CLIENT("POST /a HTTP/1.1\r\nContent-Length: 19\r\n\r\nGET /x HTTP/1.1\r\n\r\n\r\n"),
           SERVER(CHUNKED "11;x=y\r\nHTTP/1.1 500 \r\n\r\n\r\n0\r\nA: b\r\n\r\n"),
           CLIENT("PUT /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"),
           SERVER("HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n"), HIDDEN_FROM_SERVER(900));
}

TEST(http_replies_without_a_body)
{
    EXPECT("HEAD /a=200|GET /b=304|GET /c=204|", CLIENT("HEAD /a HTTP/1.1\r\n\r\n"),
           SERVER("HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n"), CLIENT(GET("/b")),
           SERVER("HTTP/1.1 304 Same\r\nContent-Length: 50\r\n\r\n"), CLIENT(GET("/c")),
           SERVER("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n"),
           SERVER("HTTP/1.1 408 Idle\r\nContent-Length: 0\r\n\r\n"));
}

TEST(http_continue_granted_and_refused)
{
#define ASK "PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 40\r\n\r\n"
    EXPECT("PUT /a=200|PUT /a=413|GET /b=200|", CLIENT(ASK), SERVER("HTTP/1.1 100 Go\r\n\r\n"),
           ((struct wire_step){true, NULL, 40}), SERVER(OK_200), CLIENT(ASK),
           SERVER("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"), CLIENT(GET("/b")),
           SERVER(OK_200));
}

TEST(http_has_no_requests_after_a_websocket_opens)
{
    EXPECT("GET /chat=101|", CLIENT(GET("/chat")),
           SERVER("HTTP/1.1 101 Switch\r\nUpgrade: websocket\r\n\r\n\x81\x01x"), CLIENT(GET("/a")),
           SERVER(OK_200), CLIENT("\x81\x01x"), SERVER("\x81\x01x"));
}

TEST(http_body_until_close)
{
    for (int is_client = 0; is_client < 2; is_client++) {
        struct wire_player player;
        player_start(&player, is_client, true, true);
        player_feed(&player, CLIENT(GET("/a")));
        player_feed(&player, SERVER("HTTP/1.0 200 OK\r\n\r\nsome"));
        player_wait(&player, 5 * SECOND);
        player_feed(&player, SERVER("more"));
        conversation_end(player.conversation,
                         is_client ? CONVERSATION_PEER_CLOSED : CONVERSATION_CLOSED,
                         player.now + SECOND);
        assert_int_equal(player.last.end, player.now);
        player_finish(&player, "GET /a=200|", false);
    }
}

TEST(times_run_from_arrival_and_leave_out_idleness)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player.now = 9 * SECOND;
    player_feed_queued(&player, CLIENT("GET /a HT"), 30 * MILLISECOND);
    uint64_t arrived = player.now - 30 * MILLISECOND;
    player_wait(&player, 5 * MILLISECOND);
    player_feed(&player, CLIENT("TP/1.1\r\n\r\n"));
    player_wait(&player, 7 * MILLISECOND);
    player_feed(&player, SERVER(OK_200));
    assert_int_equal(player.last.start, arrived);
    assert_int_equal(player.last.queued, 30 * MILLISECOND);
    assert_int_equal(player.last.end, player.now);
    assert_int_equal(player.last.first_tid, 9000);
    assert_int_equal(player.last.last_tid, 9012);
    assert_int_equal(player.last.request_bytes, 19);
    assert_int_equal(player.last.reply_bytes, strlen(OK_200));
    player_finish(&player, "GET /a=200|", false);

    player_start(&player, true, true, true);
    player_feed(&player, CLIENT(GET("/a")));
    player_wait(&player, 7 * MILLISECOND);
    player_feed_queued(&player, SERVER(OK_200), 4 * MILLISECOND);
    assert_int_equal(player.last.start, SECOND);
    assert_int_equal(player.last.queued, 4 * MILLISECOND);
    player_finish(&player, "GET /a=200|", false);
}

TEST(http_with_hidden_headers_and_chunks)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed_long(&player, CLIENT("GET /a HTTP/1.1\r\nCookie: "), CLIENT("x"), 90000,
                     CLIENT("\r\n\r\n"));
    player_feed(&player, SERVER(OK_200));
    player_feed(&player, CLIENT(GET("/b")));
    player_feed_long(&player, SERVER(CHUNKED), SERVER("3\r\nabc\r\n"), 90000, SERVER(""));
    player_wait(&player, 3 * SECOND);
    player_feed(&player, SERVER("0\r\n\r\n"));
    assert_int_equal(player.count, 2);
    assert_int_equal(player.last.end, player.now);
    player_feed_long(&player, CLIENT("GET /c?"), CLIENT("x"), 90000, CLIENT(" HTTP/1.1\r\n\r\n"));
    player_feed(&player, SERVER(OK_200));
    player_feed(&player, CLIENT(GET("/d")));
    player_feed(&player, HIDDEN_FROM_SERVER(300));
    uint64_t end = player.now;
    player_wait(&player, SECOND);
    assert_int_equal(player.last.end, end);
    player_finish(&player, "GET /a=200|GET /b=200|GET /c=200|GET /d=-|", false);
}

#define FILLER_64 "................................................................"

TEST(a_hidden_request_with_a_hidden_reply_is_a_loss)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed_long(&player, CLIENT("GET /a HTTP/1.1\r\nCookie: "), CLIENT("x"), 90000,
                     CLIENT("\r\n\r\nGET /b HTTP/1.1\r\nCookie: " FILLER_64 "\r\n\r\n"));
    player_feed_long(&player, SERVER(CHUNKED), SERVER("3\r\nabc\r\n"), 90000,
                     SERVER("0\r\n\r\n" CHUNKED "40\r\n" FILLER_64 "\r\n"));
    player_wait(&player, SECOND);
    player_feed(&player, SERVER("0\r\n\r\n"));
    player_feed(&player, CLIENT(GET("/c")));
    player_feed(&player, SERVER(OK_200));
    player_finish(&player, "GET /c=200|", true);
}

TEST(a_gap_loses_what_was_open_and_no_more)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed(&player, CLIENT(GET("/a")));
    conversation_gap(player.conversation);
    player_feed(&player, SERVER(OK_200));
    player_feed(&player, CLIENT(GET("/c")));
    player_feed(&player, SERVER(OK_200));
    player_finish(&player, "GET /c=200|", true);
}

#define REDIS_GET "*2\r\n$3\r\nget\r\n$6\r\nsecret\r\n"

TEST(redis_pipelines_and_transactions)
{
    EXPECT("GET=OK|MULTI=OK|CONFIG GET=OK|EXEC=OK|GET=WRONGTYPE!|-=ERR!|PING=OK|",
           CLIENT(REDIS_GET "*1\r\n$5\r\nMULTI\r\n*3\r\n$6\r\nconfig\r\n$3\r\nget\r\n$1\r\n*\r\n"
                            "*1\r\n$4\r\nEXEC\r\n"),
           SERVER("$-1\r\n+OK\r\n+QUEUED\r\n*2\r\n*2\r\n$1\r\n-\r\n:1\r\n*0\r\n"),
           CLIENT(REDIS_GET), SERVER("-WRONGTYPE no\r\n"), CLIENT("hunter x\r\n\r\nping\r\n"),
           SERVER("-ERR unknown command 'hunter'\r\n+PONG\r\n"));
}

TEST(redis_version_3)
{
    EXPECT("HELLO=OK|GET=OK|GET=SYNTAX!|", CLIENT("HELLO 3\r\n"),
           SERVER("%2\r\n+a\r\n~2\r\n#t\r\n,1.5\r\n+b\r\n=5\r\ntxt:x\r\n"), CLIENT(REDIS_GET),
           SERVER(">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n|1\r\n+ttl\r\n:3\r\n_\r\n"),
           CLIENT(REDIS_GET), SERVER("!9\r\nSYNTAX no\r\n"));
}

TEST(redis_messages_are_not_replies)
{
#define MESSAGE "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$2\r\nhi\r\n"
#define CONFIRMATION "*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n"
    EXPECT("SUBSCRIBE=OK|PING=?|", CLIENT("SUBSCRIBE a b\r\n"),
           SERVER(CONFIRMATION CONFIRMATION MESSAGE), CLIENT("PING\r\n"), SERVER(MESSAGE));
    EXPECT("LRANGE=OK|", CLIENT("LRANGE k 0 2\r\n"), SERVER(MESSAGE));
    EXPECT("MONITOR=OK|PING=?|", CLIENT("MONITOR\r\n"), SERVER("+OK\r\n"), CLIENT("PING\r\n"),
           SERVER("+1700000000.000001 [0 127.0.0.1:1] \"get\"\r\n"));
    EXPECT("PING=OK|CLIENT REPLY=OK|", CLIENT("PING\r\n"), SERVER("+PONG\r\n"),
           CLIENT("CLIENT REPLY OFF\r\n" REDIS_GET "CLIENT REPLY ON\r\n"), SERVER("+OK\r\n"));
}

TEST(joining_a_pipeline_gives_no_reply_to_the_wrong_request)
{
    struct wire_player player;
    player_start(&player, true, true, false);
    player_feed(&player, CLIENT(REDIS_GET REDIS_GET));
    player_feed(&player, SERVER("-ERR of an earlier one\r\n:1\r\n"));
    player_feed(&player, SERVER(":2\r\n"));
    player_feed(&player, CLIENT("PING\r\nINCR a\r\n"));
    player_feed(&player, SERVER("+PONG\r\n:3\r\n"));
    player_wait(&player, SECOND);
    assert_int_equal(player.count, 2);
    player_finish(&player, "PING=OK|INCR=OK|", true);
}

TEST(a_reply_from_before_the_request_is_not_its_reply)
{
    struct wire_player player;
    player_start(&player, true, true, false);
    player_feed(&player, CLIENT(REDIS_GET));
    player_feed_queued(&player, SERVER("-ERR of an earlier one\r\n"), MILLISECOND);
    player_feed(&player, SERVER(":1\r\n"));
    player_finish(&player, "", true);
}

TEST(redis_with_hidden_values)
{
    struct wire_player player;
    player_start(&player, true, true, true);
    player_feed(&player, CLIENT("KEYS *\r\n"));
    player_feed_long(&player, SERVER("*30000\r\n"), SERVER(":1\r\n"), 120000, SERVER(""));
    player_feed(&player, CLIENT("KEYS *\r\n" REDIS_GET));
    player_feed_long(&player, SERVER("*30000\r\n"), SERVER(":1\r\n"), 120000, SERVER(":2\r\n"));
    player_feed(&player, CLIENT("PING\r\n"));
    player_feed(&player, SERVER("+PONG\r\n"));
    player_finish(&player, "KEYS=OK|PING=OK|", true);
}

TEST(open_requests_are_bounded)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed(&player, CLIENT(REDIS_GET));
    player_feed(&player, SERVER(":1\r\n"));
    for (size_t i = 0; i <= OPEN_REQUEST_LIMIT; i++) {
        player_feed(&player, CLIENT(REDIS_GET));
        assert_true(player.listener.memory <= OPEN_REQUEST_LIMIT * sizeof(struct open_request));
    }
    player_finish(&player, "GET=OK|", true);
}

TEST(a_wrong_guess_becomes_a_nameless_exchange)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    for (size_t i = 0; i < 6; i++) {
        player_feed(&player, CLIENT("get key\r\n"));
        player_feed(&player, SERVER("END\r\n"));
    }
    player_finish(&player, "-=-|-=-|-=-|-=-|-=-|-=-|", false);
}

#define QUERY "Q\0\0\0\x0dSELECT 1\0"
#define PARSE "P\0\0\0\x15s\0SELECT $1, 2\0\0\0"
#define BIND "B\0\0\0\x0d\0s\0\0\0\0\0\0\0"
#define EXECUTE "E\0\0\0\x09\0\0\0\0\0"
#define SYNC "S\0\0\0\4"
#define PARSED "1\0\0\0\4"
#define BOUND "2\0\0\0\4"
#define ROW "D\0\0\0\x0b\0\1\0\0\0\1Z"
#define COMPLETE "C\0\0\0\x0dSELECT 1\0"
#define FAILURE                                                                                    \
    "E\0\0\0\x0c"                                                                                  \
    "C40P01\0\0"
#define READY "Z\0\0\0\5I"

TEST(postgres_start_and_simple_queries)
{
    EXPECT("SELECT ?=OK|SELECT ?=40P01!|", CLIENT("\0\0\0\x08\x04\xd2\x16\x2f"), SERVER("N"),
           CLIENT("\0\0\0\x10\0\3\0\0user\0u\0\0"), SERVER("R\0\0\0\x08\0\0\0\3"),
           CLIENT("p\0\0\0\7pw\0"), SERVER("R\0\0\0\x08\0\0\0\0" READY), CLIENT(QUERY),
           SERVER("N\0\0\0\5\0" ROW COMPLETE READY), SERVER("A\0\0\0\x0b\0\0\0\1c\0\0"),
           CLIENT(QUERY), SERVER(COMPLETE FAILURE READY), CLIENT("X\0\0\0\4"));
}

TEST(postgres_extended_queries)
{
    EXPECT("PREPARE SELECT $1, ?=OK|SELECT $1, ?=OK|SELECT $1, ?=40P01!|SELECT $1, ?=SKIPPED!|",
           CLIENT(PARSE SYNC), SERVER(PARSED READY),
           CLIENT(BIND EXECUTE BIND EXECUTE BIND EXECUTE SYNC),
           SERVER(BOUND ROW COMPLETE BOUND FAILURE READY));
    EXPECT("EXECUTE=OK|", CLIENT(BIND EXECUTE SYNC), SERVER(BOUND COMPLETE READY));
    EXPECT("PREPARE SELECT $1, ?=OK|SELECT $1, ?=OK|", CLIENT(PARSE "H\0\0\0\4"), SERVER(PARSED),
           CLIENT(BIND EXECUTE "H\0\0\0\4"), SERVER(BOUND COMPLETE), CLIENT(SYNC), SERVER(READY));
}

TEST(the_stalest_prepared_statement_is_forgotten)
{
    struct request_listener listener = {0};
    struct prepared_statements statements = {0};
    char name[REQUEST_NAME_SIZE];
    for (uint64_t key = 0; key < 2 * PREPARED_STATEMENT_LIMIT; key++) {
        statements_remember(&statements, &listener, key, key ? "later" : "first");
        assert_true(statements_recall(&statements, 0, name));
    }
    assert_string_equal(name, "first");
    assert_false(statements_recall(&statements, 1, name));
    assert_int_equal(statements.known.count, PREPARED_STATEMENT_LIMIT);
    statements_deinit(&statements, &listener);
    assert_int_equal(listener.memory, 0);
}

TEST(postgres_copy_ignores_the_first_sync)
{
    EXPECT("SELECT $1, ?=OK|SELECT ?=OK|", CLIENT(PARSE BIND EXECUTE SYNC),
           SERVER(PARSED BOUND "G\0\0\0\7\0\0\0"), CLIENT("d\0\0\0\6Q\nc\0\0\0\4" SYNC),
           SERVER(COMPLETE READY), CLIENT(QUERY), SERVER(COMPLETE READY));
}

TEST(postgres_with_hidden_rows)
{
    struct wire_player player;
    player_start(&player, false, false, false);
    player_feed(&player, CLIENT(QUERY));
    player_feed_long(&player, SERVER(""), SERVER(ROW), 90000, SERVER(""));
    player_wait(&player, 3 * SECOND);
    player_feed(&player, SERVER(COMPLETE READY));
    assert_int_equal(player.last.end, player.now);
    player_feed(&player, CLIENT(QUERY));
    player_feed_long(&player, SERVER(""), SERVER(ROW), 90000, SERVER("E\0\0\0\x0bRscan\0\0" READY));
    player_finish(&player, "SELECT ?=OK|SELECT ?=ERROR!|", false);
}

#define MY_QUERY "\x09\0\0\0\3SELECT 1"
#define MY_OK "\7\0\0\1\0\0\0\2\0\0\0"
#define MY_OK_AND_MORE "\7\0\0\1\0\0\0\x0a\0\0\0"
#define MY_COLUMN "\x08\0\0\2\3def\0\0\0\0"
#define MY_COLUMNS "\1\0\0\1\1" MY_COLUMN
#define MY_ROW "\1\0\0\4\0"
#define MY_OLD_EOF "\5\0\0\3\xfe\0\0\2\0"
#define MY_NEW_EOF "\7\0\0\5\xfe\0\0\2\0\0\0"
#define MY_ERROR "\x0b\0\0\1\xff\x7a\x04#42S02no"
#define MY_EXECUTE(id) "\x0a\0\0\0\x17" id "\0\0\0\0\1\0\0\0"

TEST(mysql_log_in_and_results)
{
    EXPECT("SELECT ?=OK|SELECT ?=1146!|PING=OK|",
           SERVER("\x2a\0\0\0\x0a"
                  "8.0.1\0"
                  "some thirty-five bytes of scramble."),
           CLIENT("\x08\0\0\1\0\2\0\0user"), SERVER("\5\0\0\2\xfeplug"), CLIENT("\2\0\0\3pw"),
           SERVER(MY_OK), CLIENT(MY_QUERY),
           SERVER(MY_OK_AND_MORE MY_COLUMNS MY_OLD_EOF MY_ROW MY_OLD_EOF), CLIENT(MY_QUERY),
           SERVER(MY_COLUMNS MY_OLD_EOF MY_ROW MY_ERROR), CLIENT("\1\0\0\0\x0e"), SERVER(MY_OK),
           CLIENT("\1\0\0\0\1"));
    EXPECT("SELECT ?=OK|SELECT ?=OK|LOAD DATA=OK|", CLIENT("\x0b\0\0\0\3\0\1SELECT 1"),
           SERVER(MY_COLUMNS MY_NEW_EOF), CLIENT(MY_QUERY), SERVER(MY_COLUMNS MY_ROW MY_NEW_EOF),
           CLIENT("\x0a\0\0\0\3LOAD DATA"), SERVER("\2\0\0\1\xfbx"), CLIENT(MY_QUERY "\0\0\0\1"),
           SERVER(MY_OK));
}

TEST(mysql_prepared_statements)
{
#define MY_PREPARE CLIENT("\x09\0\0\0\x16SELECT ?")
#define MY_PREPARED "\x0c\0\0\1\0\7\0\0\0\1\0\0\0\0\0\0" MY_COLUMN
    EXPECT("PREPARE SELECT ?=OK|SELECT ?=OK|EXECUTE=OK|", MY_PREPARE,
           SERVER(MY_PREPARED MY_OLD_EOF), CLIENT(MY_EXECUTE("\7")),
           SERVER("\2\0\0\1\1\0" MY_OLD_EOF MY_ROW MY_OLD_EOF),
           CLIENT("\5\0\0\0\x19\7\0\0\0" MY_EXECUTE("\6")), SERVER(MY_OK));
    EXPECT("PREPARE SELECT ?=OK|SELECT ?=OK|", MY_PREPARE, SERVER(MY_PREPARED),
           CLIENT(MY_EXECUTE("\7")), SERVER(MY_COLUMNS MY_ROW MY_NEW_EOF));
}

TEST(mysql_with_hidden_rows)
{
    struct wire_player player;
    player_start(&player, true, true, false);
    player_feed(&player, CLIENT(MY_QUERY));
    player_feed_long(&player, SERVER(MY_COLUMNS), SERVER(MY_ROW), 90000, SERVER(""));
    player_wait(&player, 3 * SECOND);
    player_feed_long(&player, SERVER(""), SERVER(MY_ROW), 90000, SERVER(MY_NEW_EOF));
    assert_int_equal(player.last.end, player.now);
    player_finish(&player, "SELECT ?=OK|", false);
}

/* A frame's size, type, flags and stream are each one byte here. */
#define FRAME(size, type, flags, stream) "\0\0" size type flags "\0\0\0" stream
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" SETTINGS
#define SETTINGS FRAME("\0", "\4", "\0", "\0")
#define POST_NEW_PATH(stream) FRAME("\7", "\1", "\5", stream) "\x83\x44\4/a/1"
#define POST_SAME_PATH(stream) FRAME("\2", "\1", "\5", stream) "\x83\xbe"
#define STATUS_200(stream) FRAME("\1", "\1", "\4", stream) "\x88"
#define LAST_DATA(stream) FRAME("\2", "\0", "\1", stream) "hi"
#define GRPC_NOT_FOUND(stream)                                                                     \
    FRAME("\x0f", "\1", "\5", stream)                                                              \
    "\0\x0bgrpc-status\1"                                                                          \
    "5"

TEST(http2_streams_end_in_any_order)
{
    EXPECT("POST /a/*=NOT_FOUND!|POST /a/*=200|GET /=RESET!|POST /a/*=?|", CLIENT(PREFACE),
           SERVER(SETTINGS), CLIENT(POST_NEW_PATH("\1") POST_SAME_PATH("\3")),
           SERVER(STATUS_200("\1") STATUS_200("\3") GRPC_NOT_FOUND("\3") LAST_DATA("\1")),
           CLIENT(FRAME("\x09", "\1", "\x29", "\5") "\2\0\0\0\0\0\x82\0\0" FRAME("\1", "\x09", "\4",
                                                                                 "\5") "\x84"),
           SERVER(FRAME("\4", "\3", "\0", "\5") "\0\0\0\2"),
           CLIENT(POST_SAME_PATH("\7") FRAME("\4", "\3", "\0", "\7") "\0\0\0\x08"));
}

TEST(http2_joined_late_names_only_what_it_saw)
{
    EXPECT("-=200|POST /a/*=200|POST /a/*=200|", CLIENT(POST_SAME_PATH("\x21")),
           SERVER(STATUS_200("\x21") LAST_DATA("\x21") LAST_DATA("\x1f")),
           CLIENT(POST_NEW_PATH("\x23") POST_SAME_PATH("\x25")),
           SERVER(STATUS_200("\x23") LAST_DATA("\x23") STATUS_200("\x25") LAST_DATA("\x25")));
}

TEST(http2_pings_are_no_exchanges)
{
    struct wire_player player;
    player_start(&player, false, true, false);
    for (size_t i = 0; i < 3; i++) {
        player_feed(&player, SERVER(FRAME("\x08", "\6", "\0", "\0") "12345678"));
        player_feed(&player, CLIENT(FRAME("\x08", "\6", "\1", "\0") "12345678"));
        player_wait(&player, 9 * SECOND);
    }
    player_feed(&player, CLIENT(POST_NEW_PATH("\x23")));
    player_feed(&player, SERVER(STATUS_200("\x23") LAST_DATA("\x23")));
    player_finish(&player, "POST /a/*=200|", false);
}

TEST(a_ping_during_the_first_request_does_not_double_it)
{
    EXPECT("POST /a/*=200|", CLIENT(POST_NEW_PATH("\x23")),
           SERVER(FRAME("\x08", "\6", "\0", "\0") "12345678"),
           CLIENT(FRAME("\x08", "\6", "\1", "\0") "12345678"),
           SERVER(STATUS_200("\x23") LAST_DATA("\x23")));
}

TEST(http2_by_upgrade)
{
    EXPECT("GET /b=200|POST /a/*=200|", CLIENT(GET("/b")),
           SERVER("HTTP/1.1 101 Switch\r\nUpgrade: h2c\r\n\r\n" SETTINGS STATUS_200("\1")),
           CLIENT(PREFACE POST_NEW_PATH("\3")),
           SERVER(LAST_DATA("\1") STATUS_200("\3") LAST_DATA("\3")));
}

TEST(http2_with_hidden_frames)
{
    struct wire_player player;
    player_start(&player, true, true, true);
    struct wire_step data = SERVER(FRAME("\7", "\0", "\0", "\1") "1234567");
    player_feed(&player, CLIENT(PREFACE POST_NEW_PATH("\1")));
    player_feed_long(&player, SERVER(SETTINGS STATUS_200("\1")), data, 90000,
                     SERVER(GRPC_NOT_FOUND("\1")));
    player_feed(&player, CLIENT(POST_SAME_PATH("\3") POST_SAME_PATH("\5")));
    player_feed_long(&player, SERVER(STATUS_200("\3")), data, 90000, SERVER(""));
    player_feed(&player, SERVER(STATUS_200("\5") LAST_DATA("\5")));
    player_finish(&player, "POST /a/*=NOT_FOUND!|POST /a/*=200|", true);
}

TEST(http2_counts_a_stream_that_it_never_saw)
{
    struct wire_player player;
    player_start(&player, false, true, true);
    player_feed_long(&player, CLIENT(PREFACE POST_NEW_PATH("\1")),
                     CLIENT(FRAME("\7", "\0", "\0", "\1") "1234567"), 90000, CLIENT(""));
    player_feed(&player, SERVER(SETTINGS STATUS_200("\1") LAST_DATA("\1") STATUS_200("\3")));
    player_feed(&player, CLIENT(POST_SAME_PATH("\5")));
    player_finish(&player, "POST /a/*=200|-=?|", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_pairs_replies_in_order),
        cmocka_unit_test(http_bodies_are_not_messages),
        cmocka_unit_test(http_replies_without_a_body),
        cmocka_unit_test(http_continue_granted_and_refused),
        cmocka_unit_test(http_has_no_requests_after_a_websocket_opens),
        cmocka_unit_test(http_body_until_close),
        cmocka_unit_test(times_run_from_arrival_and_leave_out_idleness),
        cmocka_unit_test(http_with_hidden_headers_and_chunks),
        cmocka_unit_test(a_hidden_request_with_a_hidden_reply_is_a_loss),
        cmocka_unit_test(a_gap_loses_what_was_open_and_no_more),
        cmocka_unit_test(redis_pipelines_and_transactions),
        cmocka_unit_test(redis_version_3),
        cmocka_unit_test(redis_messages_are_not_replies),
        cmocka_unit_test(joining_a_pipeline_gives_no_reply_to_the_wrong_request),
        cmocka_unit_test(a_reply_from_before_the_request_is_not_its_reply),
        cmocka_unit_test(redis_with_hidden_values),
        cmocka_unit_test(open_requests_are_bounded),
        cmocka_unit_test(a_wrong_guess_becomes_a_nameless_exchange),
        cmocka_unit_test(postgres_start_and_simple_queries),
        cmocka_unit_test(postgres_extended_queries),
        cmocka_unit_test(the_stalest_prepared_statement_is_forgotten),
        cmocka_unit_test(postgres_copy_ignores_the_first_sync),
        cmocka_unit_test(postgres_with_hidden_rows),
        cmocka_unit_test(mysql_log_in_and_results),
        cmocka_unit_test(mysql_prepared_statements),
        cmocka_unit_test(mysql_with_hidden_rows),
        cmocka_unit_test(http2_streams_end_in_any_order),
        cmocka_unit_test(http2_joined_late_names_only_what_it_saw),
        cmocka_unit_test(http2_pings_are_no_exchanges),
        cmocka_unit_test(a_ping_during_the_first_request_does_not_double_it),
        cmocka_unit_test(http2_by_upgrade),
        cmocka_unit_test(http2_with_hidden_frames),
        cmocka_unit_test(http2_counts_a_stream_that_it_never_saw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
