#include "record/memory_plan.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"

#define MEBIBYTE (UINT64_C(1) << 20)
/* The programs and their maps, the kernel's types while those load, and the writer's batches. */
#define FIXED_NEED (28 * MEBIBYTE)
#define SPARE_LEAST (4 * MEBIBYTE)
/* About the sum of the bounds that are given to memory_fit. */
#define CACHES_USUAL (256 * MEBIBYTE)
/* An unwinder's tables, a chunk being encoded, the events on their way, and a shard's state. */
#define THREAD_PAIR_NEED (64 * MEBIBYTE)
/* Enough to end the recording with a whole trace. */
#define ROOM_LEAST (8 * MEBIBYTE)
/* How fast a program can fill memory. */
#define BYTES_A_MILLISECOND MEBIBYTE
#define CHECK_PERIOD_LEAST (10 * MILLISECOND)

struct memory_words memory_describe(struct memory_room room)
{
    struct memory_words words;
    snprintf(words.text, sizeof words.text, "only %s of memory is left in %s%s",
             format_size(room.bytes).text, room.cgroup ? "the cgroup " : "this machine",
             room.cgroup ?: "");
    return words;
}

static struct error *advise(struct error *error, struct memory_room room)
{
    if (!room.cgroup)
        return error_hint(error, "free some memory first");
    return error_hint(error, "run weft outside that cgroup, as from the host with -p, or raise "
                             "its limit");
}

struct error *memory_plan_init(struct memory_plan *plan, const struct settings *settings)
{
    memory_limits_add_process(&plan->limits, getpid());
    struct memory_room room = plan->room = memory_limits_room(&plan->limits);
    /* The last quarter is left for the others to grow in. */
    uint64_t allowed = room.bytes / 4 * 3, least = FIXED_NEED + SPARE_LEAST;
    if (allowed < least)
        return advise(error_failed("cannot record: %s, and it takes %s to do so safely",
                                   memory_describe(room).text, format_size(least / 3 * 4).text),
                      room);
    if (settings->ring_size > allowed - least)
        return error_usage("--ring: %s is too large: %s\nthe most that fits is %s",
                           format_size(settings->ring_size).text, memory_describe(room).text,
                           format_size(allowed - least).text);
    plan->spare = allowed - FIXED_NEED - settings->ring_size;
    memory_fit_set(plan->spare / 2, CACHES_USUAL);
    return NULL;
}

void memory_plan_deinit(struct memory_plan *plan)
{
    memory_limits_deinit(&plan->limits);
}

bool memory_plan_is_tight(const struct memory_plan *plan)
{
    return plan->spare / 2 < CACHES_USUAL;
}

unsigned memory_plan_thread_pairs(const struct memory_plan *plan)
{
    return memory_plan_is_tight(plan)
               ? 0
               : (unsigned)((plan->spare / 2 - CACHES_USUAL) / THREAD_PAIR_NEED);
}

struct error *memory_plan_check(struct memory_plan *plan, uint64_t now)
{
    if (now < plan->next_check)
        return NULL;
    struct memory_room room = memory_limits_room(&plan->limits);
    if (room.bytes < ROOM_LEAST)
        return advise(error_failed("%s, so weft gives back its own", memory_describe(room).text),
                      room);
    uint64_t time_to_fill = (room.bytes - ROOM_LEAST) / BYTES_A_MILLISECOND * MILLISECOND;
    plan->next_check = now + MAX(time_to_fill, CHECK_PERIOD_LEAST);
    return NULL;
}

void memory_offer_self(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    write_all(fd, "1000", strlen("1000"));
}
