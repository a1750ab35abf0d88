/* The kernel's lists of texts by number, each a line to an entry. */
#pragma once

#include "base/buffer.h"

enum table_kind {
    TABLE_SYMBOLS,   /* /proc/kallsyms */
    TABLE_CONSTANTS, /* printk_formats */
    TABLE_TASKS,     /* saved_cmdlines */
    TABLE_KINDS,
};

struct table_entry {
    uint64_t key;
    const char *text;
};

/* Zero is an empty table. Its text is parsed, in place, when it is first needed. */
struct table {
    enum table_kind kind;
    char *unparsed;
    ARRAY(struct table_entry) entries;
};

void table_deinit(struct table *table);

/* The text for the key, or NULL. A symbol stands for all addresses up to the next one. */
const char *table_find(struct table *table, uint64_t key);

/* The key that has this text, or 0. */
uint64_t table_find_key(struct table *table, const char *text);
