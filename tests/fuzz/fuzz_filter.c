/* Filter expressions: parsed, checked, and tried on an event with a field of every kind. */
#include "fuzz.h"
#include "model/filter.h"

static const struct label labels[] = {{"ONE", 1}, {"TWO", 2}, {"HIGH", 0x10, 0xf0}};
static const struct field members[] = {{"x", KIND_SIGNED}, {"name", KIND_STRING}};
static const struct field point = {"point", KIND_STRUCT, MEMBERS(members)};
static const struct field fields[] = {
    {"ret", KIND_SIGNED},
    {"dur", KIND_UNSIGNED, DISPLAY_DURATION},
    {"ok", KIND_BOOL},
    {"rate", KIND_FLOAT},
    {"path", KIND_STRING},
    {"data", KIND_BYTES},
    {"state", KIND_ENUM, LABELS(labels)},
    {"flags", KIND_FLAGS, LABELS(labels)},
    {"at", KIND_STRUCT, MEMBERS(members)},
    {"points", KIND_SEQUENCE, ELEMENT(point)},
    {"cart->owner", KIND_UNSIGNED, DISPLAY_POINTER},
};
static const struct event_type type = {"syscall_exit_test", FIELDS(fields)};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    CLEANUP(filter_destroy_scoped) struct filter *filter = NULL;
    AUTO_ERROR struct error *error = filter_create(text, &filter);
    if (error)
        return 0;
    error_destroy(filter_check(filter, (const struct event_type *[]){&type}, 1));
    struct value inner[] = {value_signed(-3), value_text("aaaaaaaaaaaaaaaaaaaaaaaab")};
    struct value points[] = {value_items(inner, 2), value_missing(VALUE_UNREADABLE)};
    struct value values[COUNT_OF(fields)] = {
        value_signed(INT64_MIN), value_unsigned(UINT64_MAX), value_unsigned(1),
        value_float(0.5),        value_text("/etc/passwd"),  value_bytes("\0\xff", 2),
        value_signed(2),         value_unsigned(0x13),       value_items(inner, 2),
        value_items(points, 2),  value_missing(VALUE_NULL),
    };
    filter_matches(filter, &(struct event){1, &type, values, &(struct task){1, 2, "task"}});
    return 0;
}
