#include "record/sources/syscalls/table.h"

#include "record/sources/syscalls/rows.h"

static const struct call_family *const families[] = {
    &io_calls,      &file_calls,   &mount_calls,  &poll_calls, &network_calls,
    &process_calls, &memory_calls, &signal_calls, &time_calls, &system_calls,
    &control_calls, &narrow_calls, &uring_calls,
};

/* Both 32-bit architectures have the same numbers for these. */
enum {
    FIRST_WITH_WIDE_IDS = 198,
    FIRST_WITH_WIDE_TIMES = 403,
};

#if defined(__x86_64__)
#define WIDE_NUMBER(row) ((row)->x86_64)
#define NARROW_SLOT(row) ((row)->i386_slot)

/* The calls behind socketcall and ipc, from SLOT_SOCKETCALL on. */
static const char *const multiplexed[NARROW_SLOTS - SLOT_SOCKETCALL] = {
    [1] = "socket",
    "bind",
    "connect",
    "listen",
    "accept",
    "getsockname",
    "getpeername",
    "socketpair",
    "send",
    "recv",
    "sendto",
    "recvfrom",
    "shutdown",
    "setsockopt",
    "getsockopt",
    "sendmsg",
    "recvmsg",
    "accept4",
    "recvmmsg",
    "sendmmsg",
    [SLOT_IPC - SLOT_SOCKETCALL + 1] = "semop",
    "semget",
    "semctl",
    "semtimedop",
    [SLOT_IPC - SLOT_SOCKETCALL + 11] = "msgsnd",
    "msgrcv",
    "msgget",
    "msgctl",
    [SLOT_IPC - SLOT_SOCKETCALL + 21] = "shmat",
    "shmdt",
    "shmget",
    "shmctl",
};
#else
#define WIDE_NUMBER(row) ((row)->arm64)
#define NARROW_SLOT(row) ((row)->arm_slot)

static const char *const multiplexed[1];
#endif

static void add_narrow(struct call_table *table, struct call_entry entry, size_t slot)
{
    bool has_wide_times = slot >= FIRST_WITH_WIDE_TIMES && slot < SLOT_SOCKETCALL;
    entry.narrowing = NARROW_WORDS | (has_wide_times ? 0 : NARROW_TIMES) |
                      (slot < FIRST_WITH_WIDE_IDS ? NARROW_IDS : 0);
    table->calls[PLAN_FIRST_NARROW + slot] = entry;
}

static void add_entry(struct call_table *table, struct call_entry entry)
{
    const struct call_row *row = entry.named_by;
    if (WIDE_NUMBER(row) != NO_NUMBER)
        table->calls[WIDE_NUMBER(row)] = entry;
    if (NARROW_SLOT(row) != NO_NUMBER)
        add_narrow(table, entry, (size_t)NARROW_SLOT(row));
    /* Arm has a number of its own for each call that i386 multiplexes. */
    if (row->arm_slot == NO_NUMBER || !(entry.row->groups & (GROUP_NET | GROUP_IPC)))
        return;
    for (size_t i = 0; i < COUNT_OF(multiplexed); i++)
        if (multiplexed[i] && strcmp(multiplexed[i], row->name) == 0)
            add_narrow(table, entry, SLOT_SOCKETCALL + i);
}

void call_table_init(struct call_table *table)
{
    memset(table, 0, sizeof *table);
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const struct call_row *row = families[i]->rows, *end = row + families[i]->count;
        for (struct call_entry entry = {row}; row < end; row++) {
            if (!row->name)
                continue;
            if (!row->is_alias)
                entry = (struct call_entry){row};
            while (row + entry.variant_count + 1 < end && !row->is_alias &&
                   !row[entry.variant_count + 1].name)
                entry.variant_count++;
            entry.named_by = row;
            add_entry(table, entry);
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
