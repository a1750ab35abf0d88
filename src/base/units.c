#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"

struct unit {
    const char *name;
    uint64_t scale;
};

/* Integer arithmetic throughout: a double cannot hold the nanoseconds of a long trace. */
static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *result)
{
    unsigned __int128 digits = 0;
    uint64_t divisor = 1;
    int digit_count = 0;
    bool fraction = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
        if (*text == '.') {
            fraction = true;
            continue;
        }
        if (++digit_count > 24 || divisor > UINT64_MAX / 10)
            return false;
        digits = digits * 10 + (unsigned)(*text - '0');
        divisor *= fraction ? 10 : 1;
    }
    text += *text == ' ';
    for (size_t i = 0; digit_count && i < count; i++) {
        if (strcasecmp(text, units[i].name) == 0) {
            digits = digits * units[i].scale / divisor;
            *result = (uint64_t)digits;
            return digits <= INT64_MAX;
        }
    }
    return false;
}

struct error *parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1},           {"us", MICROSECOND},  {"µs", MICROSECOND},
        {"ms", MILLISECOND}, {"", SECOND},         {"s", SECOND},
        {"m", 60 * SECOND},  {"min", 60 * SECOND}, {"h", 3600 * SECOND},
    };
    if (parse_scaled(text, units, COUNT_OF(units), nanoseconds))
        return NULL;
    return error_usage("'%s' is not a duration; write it like 250us, 50ms, 1.5s, 2m or 1h", text);
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},          {"b", 1},        {"k", 1 << 10},   {"kb", 1 << 10},
        {"kib", 1 << 10}, {"m", 1 << 20},  {"mb", 1 << 20},  {"mib", 1 << 20},
        {"g", 1 << 30},   {"gb", 1 << 30}, {"gib", 1 << 30},
    };
    if (parse_scaled(text, units, COUNT_OF(units), bytes))
        return NULL;
    return error_usage("'%s' is not a size; write it like 4096, 64K or 16M", text);
}

struct error *parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count)
{
    static const struct unit bare = {"", 1};
    if (!strchr(text, '.') && parse_scaled(text, &bare, 1, count) && *count >= least &&
        *count <= most)
        return NULL;
    return error_usage("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, least,
                       most);
}

static struct short_text format_scaled(uint64_t value, const struct unit *units, size_t count)
{
    while (count > 1 && value < units[count - 1].scale)
        count--;
    const struct unit *unit = &units[count - 1];
    double scaled = (double)value / (double)unit->scale;
    int decimals = unit->scale == 1 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, scaled, unit->name);
    return result;
}

struct short_text format_duration(uint64_t nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1}, {"us", MICROSECOND}, {"ms", MILLISECOND}, {"s", SECOND}};
    return format_scaled(nanoseconds, units, COUNT_OF(units));
}

struct short_text format_size(uint64_t bytes)
{
    static const struct unit units[] = {
        {"B", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}};
    return format_scaled(bytes, units, COUNT_OF(units));
}

struct short_text format_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text result = {0};
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}
