/* The kernel's lists of texts by number, each a line to an entry. */
#pragma once

#include "base/buffer.h"

enum listing_kind {
    LISTING_SYMBOLS,   /* /proc/kallsyms */
    LISTING_CONSTANTS, /* printk_formats */
    LISTING_TASKS,     /* saved_cmdlines */
    LISTING_KINDS,
};

struct listing_entry {
    uint64_t key;
    const char *text;
};

/* Zero is an empty listing. Its text is parsed, in place, when it is first needed. */
struct listing {
    enum listing_kind kind;
    char *unparsed;
    ARRAY(struct listing_entry) entries;
};

void listing_deinit(struct listing *listing);

/* The text for the key, or NULL. A symbol stands for all addresses up to the next one. */
const char *listing_find(struct listing *listing, uint64_t key);

/* The key that has this text, or 0. */
uint64_t listing_find_key(struct listing *listing, const char *text);
