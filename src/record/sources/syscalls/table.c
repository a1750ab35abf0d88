#include "record/sources/syscalls/table.h"

#include "record/sources/syscalls/rows.h"

static const struct call_family *const families[] = {
    &io_calls,      &file_calls,   &mount_calls,  &poll_calls, &network_calls,
    &process_calls, &memory_calls, &signal_calls, &time_calls, &system_calls,
};

int call_number(const struct call_row *row)
{
#if defined(__x86_64__)
    return row->x86_64;
#else
    return row->arm64;
#endif
}

void call_table_init(struct call_table *table)
{
    *table = (struct call_table){0};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        struct call_entry *entry = NULL;
        for (size_t j = 0; j < families[i]->count; j++) {
            const struct call_row *row = &families[i]->rows[j];
            if (row->name)
                entry = call_number(row) == NO_NUMBER ? NULL : &table->calls[call_number(row)];
            if (entry && row->name)
                entry->row = row;
            else if (entry)
                entry->variant_count++;
        }
    }
}

const struct call_row *call_row_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (size_t j = 0; j < families[i]->count; j++) {
            const struct call_row *row = &families[i]->rows[j];
            if (row->name && strcmp(row->name, name) == 0)
                return row;
        }
    }
    return NULL;
}

size_t call_parameter_count(const struct call_row *row)
{
    size_t count = 0;
    while (count < ARGUMENTS_MAX && row->parameters[count].name)
        count++;
    return count;
}

const char *call_group_name(unsigned bit)
{
    static const char *const names[GROUP_COUNT] = {
        "file", "net", "process", "memory", "signal", "desc", "ipc", "creds", "clock", "pure",
    };
    return names[bit];
}
