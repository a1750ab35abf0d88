#include "record/sources/syscalls/selection.h"

#include <regex.h>

#include "base/buffer.h"
#include "model/own_types.h"

#define SEE_LIST "see: weft list syscalls"

struct call_choice {
    const struct call_table *table;
    struct call_selection *selection;
    bool is_wanted;
};

static unsigned group_named(const char *name)
{
    if (strcmp(name, "network") == 0)
        return GROUP_NET;
    for (unsigned bit = 0; bit < GROUP_COUNT; bit++)
        if (strcmp(name, call_group_name(bit)) == 0)
            return 1U << bit;
    return 0;
}

static struct error *choose_group(const struct call_choice *choice, const char *name)
{
    unsigned group = group_named(name);
    if (!group) {
        AUTO_BUFFER struct buffer known = {0};
        for (unsigned bit = 0; bit < GROUP_COUNT; bit++)
            buffer_printf(&known, " %%%s", call_group_name(bit));
        return error_usage("unknown group of system calls '%%%s'\nthe groups are:%s", name,
                           buffer_text(&known));
    }
    for (size_t plan = 0; plan < PLAN_FIRST_VARIANT; plan++) {
        const struct call_row *row = choice->table->calls[plan].row;
        if (row && row->groups & group)
            choice->selection->has[plan] = choice->is_wanted;
    }
    if (group == GROUP_DESC)
        choice->selection->has_io_uring = choice->is_wanted;
    return NULL;
}

static struct error *choose_matching(const struct call_choice *choice, const char *pattern,
                                     bool may_be_missing)
{
    regex_t compiled;
    int code = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
    if (code) {
        char cause[128];
        regerror(code, &compiled, cause, sizeof cause);
        return error_usage("bad pattern for system calls '/%s': %s", pattern, cause);
    }
    bool any = may_be_missing;
    for (size_t plan = 0; plan < PLAN_FIRST_VARIANT; plan++) {
        const struct call_row *row = choice->table->calls[plan].named_by;
        if (row && regexec(&compiled, row->name, 0, NULL, 0) == 0) {
            choice->selection->has[plan] = choice->is_wanted;
            any = true;
        }
    }
    if (regexec(&compiled, EVENT_IO_URING, 0, NULL, 0) == 0)
        choice->selection->has_io_uring = choice->is_wanted;
    regfree(&compiled);
    return any ? NULL : error_usage("no system call matches '/%s'\n" SEE_LIST, pattern);
}

static void choose_all(struct call_selection *selection, bool is_wanted)
{
    for (size_t number = 0; number < COUNT_OF(selection->has); number++)
        selection->has[number] = is_wanted;
    selection->has_io_uring = is_wanted;
}

/*
 * Returns whether this architecture has the call. One that only its 32-bit programs have counts,
 * unless 64-bit programs elsewhere have it too: whoever asks arm64 for `open` should be told.
 */
static bool choose_named(const struct call_choice *choice, const char *name)
{
    bool is_known = false;
    for (size_t plan = 0; plan < PLAN_FIRST_VARIANT; plan++) {
        const struct call_row *row = choice->table->calls[plan].named_by;
        if (row && strcmp(row->name, name) == 0) {
            choice->selection->has[plan] = choice->is_wanted;
            is_known |= plan < PLAN_UNKNOWN || row->x86_64 == NO_NUMBER;
        }
    }
    return is_known;
}

static struct error *choose_item(const struct call_choice *choice, const char *item)
{
    bool may_be_missing = *item == '?';
    item += may_be_missing;
    if (choose_named(choice, item))
        return NULL;
    if (strcmp(item, EVENT_IO_URING) == 0)
        choice->selection->has_io_uring = choice->is_wanted;
    else if (*item == '/')
        return choose_matching(choice, item + 1, may_be_missing);
    else if (*item == '%' || group_named(item))
        return choose_group(choice, item + (*item == '%'));
    else if (strcmp(item, UNKNOWN_CALL) == 0)
        choice->selection->has[PLAN_UNKNOWN] = choice->is_wanted;
    else if (strcmp(item, "all") == 0)
        choose_all(choice->selection, choice->is_wanted);
    else if (may_be_missing || strcmp(item, "none") == 0)
        return NULL;
    else if (call_row_named(item))
        return error_usage("this architecture has no system call '%s'\n"
                           "write '?%s' to select it only where there is one",
                           item, item);
    else if (!*item)
        return error_usage("a list of system calls has an empty name\n" SEE_LIST);
    else
        return error_usage("unknown system call '%s'\n" SEE_LIST, item);
    return NULL;
}

struct error *call_selection_parse(const struct call_table *table, const struct text_list *lists,
                                   struct call_selection *selection)
{
    choose_all(selection, !lists->count || lists->items[0][0] == '!');
    for (size_t i = 0; i < lists->count; i++) {
        AUTO_FREE char *list = strdup(lists->items[i]);
        if (!list)
            return error_no_memory();
        /* As in strace, a leading ! negates the whole list. A later one removes one item. */
        char *rest = list;
        for (const char *item; (item = strsep(&rest, ","));) {
            struct call_choice choice = {table, selection, *list != '!' && *item != '!'};
            TRY(choose_item(&choice, item + (*item == '!')));
        }
    }
    return NULL;
}
