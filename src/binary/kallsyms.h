/* The names of kernel addresses. */
#pragma once

#include "binary/ranges.h"

struct kernel_symbol {
    uint64_t address;
    uint32_t name; /* an offset into `names` */
    uint8_t owner;
    uint8_t rank; /* among aliases; the highest is shown */
};

/* Asks the running kernel for the name at an offset from _stext, as its "%ps" prints it. */
struct kernel_oracle {
    char *(*ask)(void *context, uint64_t offset); /* NULL on failure */
    void *context;
};

/* Zero is ready for use. */
struct kallsyms {
    struct kernel_oracle oracle; /* optional; it spares reading /proc/kallsyms, which takes 50 ms */
    uint64_t text_start;         /* 0 if addresses are hidden */
    uint64_t text_end;
    ARRAY(struct kernel_symbol) symbols;
    size_t core_count; /* the kernel's own come first; each part is in order of address */
    struct buffer names;
    struct ranges extents; /* as they were when the symbols were read */
    struct ranges current_extents;

    uint64_t checked_at;
};

void kallsyms_deinit(struct kallsyms *kallsyms);

/* The function at this offset from _stext, or NULL. Reads /proc/kallsyms when it has to. */
const char *kallsyms_name(struct kallsyms *kallsyms, uint64_t offset);

/* The two halves of that, for a text in the form of /proc/kallsyms. */
void kallsyms_parse(struct kallsyms *kallsyms, FILE *text);
const char *kallsyms_find(const struct kallsyms *kallsyms, uint64_t address);
