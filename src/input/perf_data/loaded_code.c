#include "input/perf_data/loaded_code.h"

#include <stdlib.h>

enum {
    LINE_SIZE = 2048,
    ARENA_SIZE_MAX = 256 << 20,
    NAMES_AT_ADDRESS_MAX = 4, /* more say nothing */
};

static int compare_functions(const void *left_pointer, const void *right_pointer)
{
    const struct listed_function *left = left_pointer, *right = right_pointer;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return left->place < right->place ? -1 : 1;
}

/* A line that is too long is cut, as is its end with any carriage return. */
static bool read_line(FILE *file, char line[LINE_SIZE])
{
    if (!fgets(line, LINE_SIZE, file))
        return false;
    for (int next = strchr(line, '\n') ? '\n' : 0; next != '\n' && next != EOF;)
        next = getc(file);
    line[strcspn(line, "\r\n")] = 0;
    return true;
}

/* A list that is not whole could give a name that a later line has replaced, so it is emptied. */
static bool add(struct function_list *list, uint64_t start, uint64_t end, const char *name,
                struct arena *arena)
{
    struct listed_function added = {start, end, arena_copy_text(arena, name),
                                    list->functions.count};
    if (added.name && arena->total < ARENA_SIZE_MAX && ARRAY_PUSH(&list->functions, added))
        return true;
    list->functions.count = 0;
    return false;
}

static void finish(struct function_list *list, bool end_at_next)
{
    struct listed_function *functions = list->functions.items;
    size_t count = list->functions.count;
    if (count)
        qsort(functions, count, sizeof *functions, compare_functions);
    for (size_t i = 0; i < count; i++) {
        if (end_at_next)
            functions[i].end = i + 1 < count ? functions[i + 1].start : UINT64_MAX;
        list->longest = MAX(list->longest, functions[i].end - functions[i].start);
    }
}

void function_list_read_map(struct function_list *list, FILE *map, struct arena *arena)
{
    for (char line[LINE_SIZE], *size, *name; read_line(map, line);) {
        uint64_t start = strtoull(line, &size, 16), end = start + strtoull(size, &name, 16);
        if (*size == ' ' && *name == ' ' && name[1] && start < end &&
            !add(list, start, end, name + 1, arena))
            break;
    }
    finish(list, false);
}

void function_list_read_module(struct function_list *list, FILE *symbols, const char *module,
                               struct arena *arena)
{
    size_t length = strlen(module);
    for (char line[LINE_SIZE], *rest; read_line(symbols, line);) {
        char *owner = strchr(line, '\t');
        if (!owner || owner[1] != '[' || strncmp(owner + 2, module, length) != 0 ||
            owner[2 + length] != ']')
            continue;
        *owner = 0;
        uint64_t start = strtoull(line, &rest, 16);
        if (start && strlen(rest) > 3 && strchr("tTwW", rest[1]) && rest[3] != '$' &&
            !add(list, start, start, rest + 3, arena))
            break;
    }
    finish(list, true);
}

void function_list_put_name(const struct function_list *list, uint64_t address, struct buffer *out)
{
    const struct listed_function *functions = list->functions.items, *found[NAMES_AT_ADDRESS_MAX];
    size_t count = 0;
    for (size_t i = COUNT_WHILE(list->functions.count, j, functions[j].start <= address);
         i-- && address - functions[i].start < list->longest;) {
        bool is_new = address < functions[i].end;
        for (size_t j = 0; is_new && j < count; j++)
            is_new = strcmp(found[j]->name, functions[i].name) != 0;
        if (!is_new)
            continue;
        if (count == NAMES_AT_ADDRESS_MAX)
            return;
        size_t place = count++;
        for (; place && found[place - 1]->place > functions[i].place; place--)
            found[place] = found[place - 1];
        found[place] = &functions[i];
    }
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s", i ? "|" : "", found[i]->name);
}
