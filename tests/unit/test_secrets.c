#include "unit.h"

#include "base/cleanup.h"
#include "model/secrets.h"

/*
 * In each case ^ ends a word, and braces enclose what must be masked. Without them it is the
 * command, and with MASKED for each pair it is the line that is stored.
 */
static void check(const char *pattern, enum value_state state)
{
    char words[512], wanted[512], *word = words, *out = wanted;
    bool is_secret = false;
    for (const char *at = pattern; *at; at++) {
        if (*at == '{' || *at == '}') {
            is_secret = *at == '{';
            out = stpcpy(out, is_secret ? MASKED : "");
            continue;
        }
        *word++ = *at == '^' ? '\0' : *at;
        if (!is_secret)
            *out++ = *at == '^' ? ' ' : *at;
    }
    *out = '\0';
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value whole = {.data = words, .length = (uint32_t)(word - words), .state = state};
    struct value line = command_line(whole, false, &arena);
    assert_string_equal(line.data, wanted);
    assert_int_equal(line.length, strlen(wanted));
    assert_int_equal(line.state, state);
    assert_null(strstr(command_line(whole, true, &arena).data, MASKED));
}

TEST(secrets_are_masked)
{
    static const char *const cases[] = {
        "app^--password={x y}^--port=1",
        "app^--password^{-x}^--db-pass^{y}^-token^{z}^rest",
        "app^--api-key={a}^--clientSecret={b}^--auth-token^{c}^--key={d}",
        "java^-Djavax.net.ssl.keyStorePassword={x}^-Xmx1g^Main",
        "env^PGPASSWORD={a b}^MYSQL_PWD={x}^SECRET_KEY_BASE={y}^HOME=/root^psql",
        "docker^run^-e^AWS_SECRET_ACCESS_KEY={/x}^--env=TOKEN={y}^image",
        "psql^postgres://user:{x}@host:5432/db",
        "psql^--dbname=postgres://user:{p@s/s#w'rd}@host/db",
        "app^redis://:{x}@host^amqp://user:{123}@host",
        "git^clone^https://{0123456789abcdef0123456789}@host/repo",
        "app^user:{x}@tcp(host:3306)/db",
        "psql^host=db password={x} user=me",
        "psql^host=db password='{x y}' user=me",
        "app^Server=db;Password={x y};User=me",
        "curl^https://host/a?token={x}&page=2&api_key={y}",
        "curl^-H^Authorization: {Bearer x}^-H^X-Api-Key:{y}^-H^Accept: */*",
        "wget^--header=Authorization: {Bearer x}^url",
        "wget^--header=X-Auth-Token: {x}^url",
        "curl^-u^user:{x}^-su^me:{y}^--user^me:{z}^-uyou:{w}^url",
        "curl^-d^\"user\":\"me\",\"password\":\"{x}\"",
        "curl^-d^user=me&password={x}&page=2",
        "/usr/bin/mysql^-uroot^-p{x}^db",
        "sudo^mysqldump^-p{x}",
        "redis-cli^-a^{x}^ping",
        "redis-cli^AUTH^{x}",
        "redis-server^--requirepass^{x}",
        "sshpass^-p^{x}^ssh^-p^22^host",
        "docker^login^-u^me^-p^{x}",
        "aws^configure^set^aws_secret_access_key^{x}",
        "openssl^enc^-pass^{pass:x}",
        "psql^-c^ALTER USER me PASSWORD '{x}'",
        "mysql^-e^CREATE USER me IDENTIFIED BY '{x}'",
        "app^{ghp_0123456789abcdefghij}",
        "sh^-c^PGPASSWORD={x} psql -h db; echo done",
        "sh^-c^export TOKEN='{a b}'; app --password \"{c d}\" && mysql -p{x} db",
        "bash^-ec^curl -H 'Authorization: {Bearer x}' \"http://u:{p}@h/\"",
        "sh^-c^ssh host \"sh -c 'app --token {x} -v'\"",
        "sh^-c^app --password \\\n {x\\ y} -v",
        "sh^-c^echo $(mysql -p{x} db)",
        "app: worker --password {x} --port 1",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(cases[i], VALUE_PRESENT);
    check("psql^postgres://user:{cut-sho}", VALUE_TRUNCATED);
}

TEST(other_words_stay)
{
    static const char *const cases[] = {
        "mkdir^-p^a/b",
        "ssh^-p2222^me@host",
        "mysql^-p^db^-P3306",
        "grep^password^/etc/passwd^file",
        "passwd^me",
        "kubectl^get^secret^name",
        "app^--password-file^/run/x^--no-password^db^--password-stdin^host",
        "app^--password^--verbose",
        "app^--max-tokens=5^--tokenizer=x^--keyboard=us^--author=me",
        "env^PWD=/root^SSH_AUTH_SOCK=/run/x^app",
        "curl^http://host:8080/a@b^ssh://git@host/x^http://[::1]:80/^auth:8080",
        "docker^run^--user^1000:1000^-p^80:80^image",
        "sh^-c^docker login; mkdir -p 'a b'",
        "python3^test_password.py^^it's",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(cases[i], VALUE_PRESENT);
}

TEST(what_follows_an_unreadable_word_is_masked)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value words[] = {value_missing(VALUE_UNREADABLE), value_text("-px"),
                            value_missing(VALUE_UNREADABLE), value_text("x")};
    mask_secrets(words, COUNT_OF(words), &arena);
    assert_string_equal(words[1].data, "-p" MASKED);
    assert_string_equal(words[3].data, MASKED);
}

/* For the sanitizers: fragments in any order, in memory of just their size. */
TEST(any_text_can_be_masked)
{
    static const char *const parts[] = {
        "password", "=",      ":",  " ",  "'", "\"",    "\\",   "://",
        "@",        "@tcp(",  "-c", "-p", "-", "mysql", "curl", ";",
        "\n",       "Bearer", "?",  "x",  "1", "/",     "\xff", "identified by ",
    };
    CLEANUP(arena_deinit) struct arena arena = {0};
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        char text[512], *end = text;
        for (size_t left = 1 + random_next(&seed) % 12; left; left--)
            end = stpcpy(end, parts[random_next(&seed) % COUNT_OF(parts)]) +
                  !(random_next(&seed) % 6);
        size_t size = (size_t)(end - text);
        AUTO_FREE char *exact = memcpy(malloc(size), text, size);
        arena_reset(&arena);
        struct value line = command_line(value_bytes(exact, size), false, &arena);
        assert_int_equal(line.length, strlen(line.data));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_masked),
        cmocka_unit_test(other_words_stay),
        cmocka_unit_test(what_follows_an_unreadable_word_is_masked),
        cmocka_unit_test(any_text_can_be_masked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
