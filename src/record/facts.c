#include "record/facts.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "model/secrets.h"

#define CLOCK_READINGS 5
#define COMMAND_SHOWN_MAX 2048

static void describe_command(const struct settings *settings, struct buffer *text)
{
    AUTO_BUFFER struct buffer words = {0};
    for (char *const *word = settings->command; *word && words.size < COMMAND_SHOWN_MAX; word++)
        buffer_append(&words, *word, strlen(*word) + 1);
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value line =
        command_line(value_bytes(words.data, words.size), settings->keeps_secrets, &arena);
    buffer_append(text, line.data, MIN(line.length, COMMAND_SHOWN_MAX));
}

static const char *describe_target(const struct settings *settings, struct buffer *text)
{
    if (settings->target == TARGET_COMMAND)
        describe_command(settings, text);
    if (settings->tree && settings->pids.count)
        buffer_append_text(text, "--tree ");
    for (size_t i = 0; i < settings->pids.count; i++)
        buffer_printf(text, "%s%s", i ? "," : "-p ", settings->pids.items[i]);
    if (settings->target == TARGET_CGROUP)
        buffer_printf(text, "--cgroup %s", settings->cgroup);
    if (settings->target == TARGET_SYSTEM)
        buffer_append_text(text, "-a");
    return buffer_text(text);
}

/* The best of a few readings, since the thread may be preempted between the two clocks. */
int64_t facts_realtime_offset(void)
{
    int64_t offset = 0;
    uint64_t shortest = TIME_NEVER;
    for (unsigned reading = 0; reading < CLOCK_READINGS; reading++) {
        uint64_t before = clock_now();
        uint64_t wall_clock = clock_read(CLOCK_REALTIME);
        uint64_t length = clock_now() - before;
        if (length < shortest)
            offset = (int64_t)(wall_clock - before - length / 2);
        shortest = MIN(shortest, length);
    }
    return offset;
}

struct error *facts_add(struct session *session)
{
    struct utsname system = {0};
    uname(&system);
    uint64_t wall_clock = clock_read(CLOCK_REALTIME);
    char offset[32];
    snprintf(offset, sizeof offset, "%" PRId64, facts_realtime_offset());
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%FT%TZ",
             gmtime_r(&(time_t){(time_t)(wall_clock / SECOND)}, &parts));
    char cpus[16];
    snprintf(cpus, sizeof cpus, "%ld", sysconf(_SC_NPROCESSORS_ONLN));
    AUTO_BUFFER struct buffer target = {0};

    const struct attribute facts[] = {
        {"target", describe_target(session_settings(session), &target)},
        {"date", date},
        {"realtime_offset", offset},
        {"host", system.nodename},
        {"kernel", system.release},
        {"architecture", system.machine},
        {"cpus", cpus},
        {"recorder", "weft " WEFT_VERSION},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        TRY(session_set_attribute(session, facts[i].key, facts[i].value));
    return NULL;
}
