#include "unit.h"

#include "store/upgrade.h"

static struct descriptor named(const char *name)
{
    struct descriptor descriptor;
    upgrade_descriptor(name, strlen(name), &descriptor);
    return descriptor;
}

static bool holds(bool (*relation)(const struct descriptor *, const struct descriptor *),
                  const char *first_name, const char *second_name)
{
    struct descriptor first = named(first_name), second = named(second_name);
    assert_int_equal(relation(&first, &second), relation(&second, &first));
    return relation(&first, &second);
}

#define JOINED(a, b) holds(descriptors_are_joined, a, b)
#define MAY_REACH(a, b) holds(descriptor_may_reach, a, b)

TEST(the_two_ends_of_a_connection_are_joined)
{
    const char *client = "tcp:10.0.0.1:5000->10.0.0.2:80";
    assert_true(JOINED(client, "tcp:10.0.0.2:80->10.0.0.1:5000"));
    assert_true(JOINED(client, "tcp:[::ffff:10.0.0.2]:80->[::ffff:10.0.0.1]:5000"));
    assert_false(JOINED(client, "tcp:10.0.0.2:80->10.0.0.3:5000"));
    assert_false(JOINED(client, "udp:10.0.0.2:80->10.0.0.1:5000"));
    assert_false(JOINED(client, "tcp:10.0.0.2:80"));
    assert_true(JOINED("pipe:[7]", "pipe:[7]"));
    assert_false(JOINED("pipe:[7]", "pipe:[8]"));
    assert_true(JOINED("unix:[7]->/run/a", "unix:/run/a->[7]"));
    assert_false(JOINED("unix:/run/a", "unix:/run/b"));
    assert_false(JOINED("/tmp/a", "/tmp/a"));
}

TEST(a_client_may_reach_its_listener)
{
    assert_true(MAY_REACH("tcp:10.0.0.1:5000->10.0.0.2:80", "tcp:[::]:80"));
    assert_false(MAY_REACH("tcp:10.0.0.1:5000->10.0.0.2:80", "tcp:[::]:81"));
    assert_false(MAY_REACH("pipe:[7]", "pipe:[7]"));
}

static bool is_on_loopback(const char *name)
{
    struct descriptor descriptor = named(name);
    return socket_end_is_loopback(&descriptor.local);
}

TEST(loopback_has_three_forms)
{
    assert_true(is_on_loopback("tcp:127.1.2.3:1") && is_on_loopback("udp:[::1]:1") &&
                is_on_loopback("tcp:[::ffff:127.0.0.1]:1"));
    assert_false(is_on_loopback("tcp:10.0.0.127:1") || is_on_loopback("tcp:[7f00::]:1") ||
                 is_on_loopback("tcp:[7]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_two_ends_of_a_connection_are_joined),
        cmocka_unit_test(a_client_may_reach_its_listener),
        cmocka_unit_test(loopback_has_three_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
