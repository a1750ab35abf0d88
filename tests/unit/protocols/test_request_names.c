/* Names keep a request's kind, and none of its data. */
#include "../unit.h"
#include "base/macros.h"
#include "record/protocols/names.h"

static struct wire_text text_of(const char *text, bool is_cut)
{
    return (struct wire_text){(const uint8_t *)text, strlen(text), is_cut};
}

TEST(paths)
{
    static const char *const cases[][2] = {
        {"/", "/"},
        {"/checkout/42?card=4111#x", "/checkout/*"},
        {"/api/v2/order-items/index.html", "/api/v2/order-items/index.html"},
        {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Check"},
        {"/oauth2/healthz/notifications/getUserById/",
         "/oauth2/healthz/notifications/getUserById/"},
        {"/u/123e4567-e89b-12d3-a456-426614174000/cart", "/u/*/cart"},
        {"/a/deadbeef/user42/1.png", "/a/*/*/*"},
        {"/a/dGhpcyBpcyBhIHNlY3JldA==/QWxhZGRpbjpvcGVu/xkqzjvbwpmtr", "/a/*/*/*"},
        {"/u/ann@example.com/ann%40example.com", "/u/*/*"},
        {"/t/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc", "/t/*"},
        {"/cart;jsessionid=abc/items;x", "/cart/items"},
        {"/reset/correcthorsebattery/token/refresh", "/reset/*/token/refresh"},
        {"http://ann:hunter@example.com:80/a/1?b", "/a/*"},
        {"http://ann:hun/ter@example.com/a", "*"},
        {"http://example.com", "/"},
        {"example.com:443", "*"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[REQUEST_NAME_SIZE];
        name_http_request(name, text_of("", false), text_of(cases[i][0], false));
        assert_string_equal(name, cases[i][1]);
    }
}

TEST(random_tokens_are_hidden)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t seed = 1;
    size_t kept = 0;
    for (size_t i = 0; i < 100000; i++) {
        char path[24] = "/", name[REQUEST_NAME_SIZE];
        for (size_t j = 1; j <= 22; j++)
            path[j] = alphabet[random_next(&seed) % 64];
        name_http_request(name, text_of("", false), text_of(path, false));
        kept += strcmp(name, "/*") != 0;
    }
    assert_in_range(kept, 0, 10);
}

static void expect_sql(enum sql_dialect dialect, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char name[REQUEST_NAME_SIZE], part[300];
        name_sql_statement(name, text_of(cases[i][0], false), dialect);
        assert_string_equal(name, cases[i][1]);
        for (size_t size = 0; size < strlen(cases[i][0]); size++) {
            memcpy(part, cases[i][0], size);
            part[size] = '\0';
            name_sql_statement(name, text_of(part, true), dialect);
            assert_null(strstr(name, "zz"));
            assert_null(strchr(name, '7'));
        }
    }
}

TEST(postgres_statements)
{
    static const char *const cases[][2] = {
        {" SELECT a\n FROM t1 WHERE b='zz''zz' AND c = -7.7e-7;",
         "SELECT a FROM t1 WHERE b=? AND c = ?"},
        {"SELECT a-7, a + -7, .7, 0x7f, 7_777, true, a IS TRUE",
         "SELECT a-?, a + ?, ?, ?, ?, ?, a IS TRUE"},
        {"SELECT E'zz\\'zz', U&'zz', x'77', $$zz$$, $a$zz$$zz$a$, $1, date'7'",
         "SELECT ?, ?, ?, ?, ?, $1, date?"},
        {"SELECT /* zz /* zz */ zz */ \"My Name\" -- zz\n, \"zz@zz\"", "SELECT \"My Name\" , ?"},
        {"SELECT 'zz\\', 'zz'", "SELECT ?..."},
        {"SELECT 'zz\\\\', a", "SELECT ?, a"},
        {"a IN (7, -7, 'zz') OR b in ($1,$2) OR ARRAY[7,7]", "a IN (?) OR b in ($1) OR ARRAY[?]"},
        {"INSERT INTO t VALUES (7, f('zz')), (7, f(')')) RETURNING a",
         "INSERT INTO t VALUES (?, f(?)) RETURNING a"},
        {"ALTER ROLE ann PASSWORD \"zz\" LOGIN", "ALTER ROLE ann PASSWORD ? LOGIN"},
    };
    expect_sql(SQL_POSTGRES, cases, COUNT_OF(cases));
}

TEST(mysql_statements)
{
    static const char *const cases[][2] = {
        {"SELECT `a b`, \"zz\"\"zz\", _utf8'zz', b'1', ? # zz", "SELECT `a b`, ?, ?, ?, ?"},
        {"SELECT a--7 /* zz /* zz */, b /*! 'zz*/zz' */ -- zz", "SELECT a-? , b"},
        {"SELECT 'zz\\'zz', 'zz'", "SELECT ?..."},
        {"CREATE USER 'zz'@'zz' IDENTIFIED BY zz", "CREATE USER ?@? IDENTIFIED BY ?"},
        {"SET PASSWORD = PASSWORD('zz')", "SET PASSWORD = PASSWORD(?)"},
    };
    expect_sql(SQL_MYSQL, cases, COUNT_OF(cases));
}

TEST(long_names_are_cut)
{
    char text[2000] = "", name[REQUEST_NAME_SIZE];
    for (size_t i = 0; i < 300; i++)
        memcpy(text + 5 * i, "/item", sizeof "/item");
    name_http_request(name, text_of("GET", false), text_of(text, false));
    assert_string_equal(name + strlen(name) - 3, "...");
    name_sql_statement(name, text_of(text, false), SQL_MYSQL);
    name_prepend(name, "PREPARE");
    assert_int_equal(strlen(name), REQUEST_NAME_SIZE - 1);
    assert_string_equal(name + strlen(name) - 3, "...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths),
        cmocka_unit_test(random_tokens_are_hidden),
        cmocka_unit_test(postgres_statements),
        cmocka_unit_test(mysql_statements),
        cmocka_unit_test(long_names_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
