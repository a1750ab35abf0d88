#include "analysis/why/idle.h"

#include "base/text.h"

bool request_waits_by_design(enum request_protocol protocol, const char *name)
{
    if (protocol == PROTOCOL_REDIS)
        return strchr("BXWSPM", *name) &&
               matches_any(name,
                           WORDS("B[LR]POP*", "BLMOVE", "B[LZ]MPOP", "BZPOP*", "XREAD*", "WAIT*",
                                 "*SUBSCRIBE", "MONITOR", "SYNC", "PSYNC"),
                           FNM_CASEFOLD);
    return (protocol == PROTOCOL_POSTGRES && starts_with(name, "START_REPLICATION")) ||
           (protocol == PROTOCOL_MYSQL && strcasestr(name, "BINLOG_DUMP"));
}

bool call_takes_input(const char *name)
{
    return matches_any(name, WORDS("read", "readv", "recv*", "splice", "msgrcv", "mq_timedreceive"),
                       0);
}

bool call_awaits_others(const struct event *entry, const char *name)
{
    const struct event_file *file = entry->file_count ? entry->files : NULL;
    if (!file || file->descriptor->kind == DESCRIPTOR_UNKNOWN)
        return !starts_with(name, "read");
    /* A descriptor's kind does not tell a terminal from a file. */
    return file->descriptor->kind != DESCRIPTOR_FILE ||
           (file->length > 8 &&
            (!memcmp(file->name, "/dev/pts", 8) || !memcmp(file->name, "/dev/tty", 8)));
}
