#include "store/damage.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    FINDINGS_SHOWN = 6,
};

void damage_note(struct damage *damage, const char *format, ...)
{
    if (damage->count++ >= FINDINGS_SHOWN)
        return;
    char line[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    buffer_printf(&damage->lines, "\n%s", line);
}

struct error *damage_report(struct damage *damage, const char *name, bool has_end, uint64_t size)
{
    if (!damage->count && has_end)
        return NULL;
    if (!damage->count)
        return error_create(ERROR_DAMAGED,
                            "%s is incomplete: it is cut short or damaged from byte %" PRIu64
                            " on; all before that was read\n"
                            "perhaps its recorder was killed, ran out of space or is still running",
                            name, size);
    if (damage->count > FINDINGS_SHOWN)
        buffer_printf(&damage->lines, "\nand %" PRIu64 " more faults",
                      damage->count - FINDINGS_SHOWN);
    if (!has_end)
        buffer_printf(&damage->lines, "\nit is cut short or damaged from byte %" PRIu64 " on",
                      size);
    return error_create(ERROR_DAMAGED, "%s is damaged; all that is intact was read%s", name,
                        buffer_text(&damage->lines));
}

void damage_deinit(struct damage *damage)
{
    buffer_deinit(&damage->lines);
}
