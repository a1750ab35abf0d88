#include "kernel/ftrace/listing.h"

#include "kernel/ftrace/c_text.h"

void listing_deinit(struct listing *listing)
{
    free(listing->entries.items);
}

/* " T name\t[module]". Absolute symbols and Arm's marks of code and data name nothing. */
static const char *symbol_name(char *rest)
{
    if (rest[0] != ' ' || !rest[1] || rest[2] != ' ' || (rest[1] | ' ') == 'a' || rest[3] == '$')
        return NULL;
    *strchrnul(rest, '\t') = 0;
    return rest + 3;
}

/* ` : "text\n"` */
static const char *constant_text(char *rest)
{
    if (strncmp(rest, " : ", 3) != 0)
        return NULL;
    char *text = rest + 3;
    size_t length = strlen(text);
    bool is_quoted = length >= 2 && text[0] == '"' && text[length - 1] == '"';
    *c_unescape(text, text + is_quoted, length - 2 * is_quoted) = 0;
    return text;
}

static int compare_entries(const void *left, const void *right)
{
    const struct listing_entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->text > b->text) - (a->text < b->text);
}

static void parse(struct listing *listing)
{
    bool is_sorted = true;
    uint64_t previous = 0;
    while (listing->unparsed) {
        char *rest, *line = strsep(&listing->unparsed, "\n");
        uint64_t key = strtoull(line, &rest, listing->kind == LISTING_TASKS ? 10 : 16);
        const char *text = listing->kind == LISTING_SYMBOLS     ? symbol_name(rest)
                           : listing->kind == LISTING_CONSTANTS ? constant_text(rest)
                           : *rest == ' '                       ? rest + 1
                                                                : NULL;
        /* A kernel that hides its addresses gives zeros. */
        if (!key || !text || !ARRAY_PUSH(&listing->entries, (struct listing_entry){key, text}))
            continue;
        is_sorted &= key >= previous;
        previous = key;
    }
    if (!is_sorted)
        qsort(listing->entries.items, listing->entries.count, sizeof(struct listing_entry),
              compare_entries);
}

const char *listing_find(struct listing *listing, uint64_t key)
{
    if (UNLIKELY(listing->unparsed))
        parse(listing);
    size_t low = COUNT_WHILE(listing->entries.count, i, listing->entries.items[i].key <= key);
    if (!low)
        return NULL;
    const struct listing_entry *entry = &listing->entries.items[low - 1];
    bool covers = listing->kind == LISTING_SYMBOLS && low < listing->entries.count;
    return entry->key == key || covers ? entry->text : NULL;
}

uint64_t listing_find_key(struct listing *listing, const char *text)
{
    parse(listing);
    for (size_t i = 0; i < listing->entries.count; i++)
        if (strcmp(listing->entries.items[i].text, text) == 0)
            return listing->entries.items[i].key;
    return 0;
}
