#include "runtimes/runtime.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    PAGE_SIZE_LEAST = 4096,
    MESSAGE_SIZE_MAX = 1024,
};

bool target_read_text(struct target_memory *memory, uint64_t address, char *to, size_t size)
{
    /* The page after the string's end may not be mapped. */
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, PAGE_SIZE_LEAST - (address + done) % PAGE_SIZE_LEAST);
        if (!target_read(memory, address + done, to + done, part))
            return false;
        if (memchr(to + done, '\0', part))
            return true;
    }
    return false;
}

void runtime_warn(const struct runtime_target *target, const char *format, ...)
{
    char message[MESSAGE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (target->warn)
        target->warn(target->warn_context, message);
}
