#include <stdio.h>

#include "base/units.h"
#include "rings.h"

#define USAGE                                                                                      \
    "usage: rings capture FILE PID RING_SIZE COMMAND\n"                                            \
    "       rings plain|varying|copies FILE PID CPUS TRACE"

static unsigned simulated_cpus;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
unsigned __real_session_cpu_count(const struct session *session);
unsigned __wrap_session_cpu_count(const struct session *session);

unsigned __wrap_session_cpu_count(const struct session *session)
{
    return simulated_cpus ?: __real_session_cpu_count(session);
}
// NOLINTEND(bugprone-reserved-identifier)

static void warn(void *context, const char *message)
{
    (void)context;
    fprintf(stderr, "rings: %s\n", message);
}

struct error *rig_init(struct rig *rig, const char **pid, uint64_t ring_size, unsigned cpus)
{
    static const char *without[] = {"counters,app"};
    simulated_cpus = cpus;
    rig->session.wakers = -1;
    rig->settings = (struct settings){
        .target = TARGET_PIDS,
        .pids = {pid, 1},
        .without = {without, 1},
        /* Emulated CPUs would spend all their time on the usual rate. */
        .frequency = strtoull(getenv("RINGS_FREQUENCY") ?: "0", NULL, 10),
        .buffer_size = ring_size,
    };
    TRY(targets_find(&rig->targets, &rig->settings));
    rig->pid = rig->targets.pids.items[0];
    TRY(memory_plan_init(&rig->memory, &rig->settings));
    TRY(session_init(&rig->session, &rig->settings, (struct recorder_listener){NULL, warn},
                     &rig->targets, &rig->memory));
    return rig->session.kernel ? NULL : error_failed("there are no rings without BPF");
}

struct error *rig_create_writer(struct rig *rig, int fd, uint64_t start)
{
    struct session *session = &rig->session;
    session->latest = start;
    struct writer_options options = {
        .fd = fd,
        .start = start,
        .attributes = session->attributes.items,
        .attribute_count = session->attributes.count,
        .namer = session->stacks.namer,
    };
    return writer_create(&options, &session->writer);
}

void rig_deinit(struct rig *rig)
{
    session_deinit(&rig->session);
    targets_deinit(&rig->targets);
    memory_plan_deinit(&rig->memory);
}

static struct error *run(int count, const char **words)
{
    uint64_t number;
    if (count != 6)
        return error_usage(USAGE);
    TRY(parse_count(words[4], 1, UINT32_MAX, &number));
    if (strcmp(words[1], "capture") == 0)
        return capture(words[2], &words[3], number, words[5]);
    static const char *const feedings[] = {
        [FEED_PLAINLY] = "plain", [FEED_VARYING] = "varying", [FEED_COPIES] = "copies"};
    for (enum feeding feeding = 0; feeding < COUNT_OF(feedings); feeding++)
        if (strcmp(words[1], feedings[feeding]) == 0)
            return feed(words[2], &words[3], (unsigned)number, words[5], feeding);
    return error_usage(USAGE);
}

int main(int argc, const char **argv)
{
    AUTO_ERROR struct error *error = run(argc, argv);
    if (error)
        warn(NULL, error->message);
    return error != NULL;
}
