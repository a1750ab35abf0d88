#include "output/events/amounts.h"

#include "base/escape.h"
#include "base/put.h"
#include "base/units.h"

void text_put_amount(struct buffer *out, double amount, const char *unit)
{
    bool is_natural = amount >= 0 && amount < 0x1p63 && amount == (double)(uint64_t)amount;
    if (is_natural && unit && strcmp(unit, "bytes") == 0) {
        buffer_append_text(out, format_size((uint64_t)amount).text);
    } else if (is_natural && unit && strcmp(unit, "nanoseconds") == 0) {
        buffer_append_text(out, format_duration((uint64_t)amount).text);
    } else {
        if (is_natural)
            buffer_append_text(out, format_count((uint64_t)amount).text);
        else
            buffer_printf(out, "%.6g", amount);
        if (unit && strcmp(unit, "count") != 0) {
            put_char(out, ' ');
            escape_terminal_text(out, unit);
        }
    }
}

uint32_t text_counter_rank(const char *name)
{
    static const char *const prefixes[] = {
        "process.resident", "process.minor", "process.major", "cpu.user", "cpu.system",
        "cpu.steal",        "system.",       "memory.used",   "disk.",    "net.",
        "cpu.irqs",         "process.",      "hwmon",         "cpu.",     "memory.",
    };
    const char *colon = strrchr(name, ':'); /* after a host */
    name = colon ? colon + 1 : name;
    for (uint32_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return i + 1;
    return 0;
}
