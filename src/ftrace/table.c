#include "ftrace/table.h"

#include "ftrace/c_text.h"

void table_deinit(struct table *table)
{
    free(table->entries.items);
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
    const struct table_entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->text > b->text) - (a->text < b->text);
}

static void parse(struct table *table)
{
    bool is_sorted = true;
    uint64_t previous = 0;
    while (table->unparsed) {
        char *rest, *line = strsep(&table->unparsed, "\n");
        uint64_t key = strtoull(line, &rest, table->kind == TABLE_TASKS ? 10 : 16);
        const char *text = table->kind == TABLE_SYMBOLS     ? symbol_name(rest)
                           : table->kind == TABLE_CONSTANTS ? constant_text(rest)
                           : *rest == ' '                   ? rest + 1
                                                            : NULL;
        /* A kernel that hides its addresses gives zeros. */
        if (!key || !text || !ARRAY_PUSH(&table->entries, (struct table_entry){key, text}))
            continue;
        is_sorted &= key >= previous;
        previous = key;
    }
    if (!is_sorted)
        qsort(table->entries.items, table->entries.count, sizeof(struct table_entry),
              compare_entries);
}

const char *table_find(struct table *table, uint64_t key)
{
    if (UNLIKELY(table->unparsed))
        parse(table);
    size_t low = 0, high = table->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->entries.items[middle].key <= key)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    const struct table_entry *entry = &table->entries.items[low - 1];
    bool covers = table->kind == TABLE_SYMBOLS && low < table->entries.count;
    return entry->key == key || covers ? entry->text : NULL;
}

uint64_t table_find_key(struct table *table, const char *text)
{
    parse(table);
    for (size_t i = 0; i < table->entries.count; i++)
        if (strcmp(table->entries.items[i].text, text) == 0)
            return table->entries.items[i].key;
    return 0;
}
