/*
 * Perfetto pairs each end of a slice with the latest begin on its track, so slices on one track
 * must nest. Weft's may cross, as two requests do. Each track here therefore has lanes, which are
 * tracks to Perfetto, and a slice goes into the first lane that has room for it.
 */
#include "output/export/perfetto/tracks.h"

enum {
    NAMED_MAX = 1 << 14,
    LANES_MAX = 1024,
    STRETCHES_MAX = 256,
};

struct perfetto_process {
    uint64_t uuid;
    size_t thread_count;
    char comm[COMM_SIZE];
};

static struct open_packet open_descriptor(struct perfetto_tracks *tracks, uint64_t uuid,
                                          uint64_t parent)
{
    struct open_packet packet = packet_open(tracks->packets, PACKET_TRACK_DESCRIPTOR);
    proto_unsigned(&tracks->packets->out, TRACK_UUID, uuid);
    if (parent)
        proto_unsigned(&tracks->packets->out, TRACK_PARENT, parent);
    return packet;
}

static void *find_or_add(struct perfetto_tracks *tracks, struct map *map, uint64_t key, size_t size)
{
    void *value = map_get_or_allocate(map, key, size);
    tracks->packets->out.failed |= !value;
    return value;
}

static void put_task_name(struct perfetto_tracks *tracks, uint32_t field, const struct task *task)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s%s", task->host ? task->host->name : "", task->host ? ":" : "",
             task->comm);
    if (task->comm[0])
        proto_text(&tracks->packets->out, field, name);
}

/* Another tool's trace may not say which process a thread is of. */
static int32_t pid_of(const struct task *task)
{
    return task->pid > 0 ? task->pid : task->tid;
}

static struct perfetto_process *find_process(struct perfetto_tracks *tracks,
                                             const struct task *task)
{
    struct perfetto_process *process =
        find_or_add(tracks, &tracks->processes, (uint32_t)pid_of(task), sizeof *process);
    if (!process)
        return NULL;
    bool is_renamed = task->tid == pid_of(task) && task->comm[0] &&
                      memcmp(process->comm, task->comm, COMM_SIZE) != 0;
    if (process->uuid && !is_renamed)
        return process;
    process->uuid = process->uuid ? process->uuid : ++tracks->last_uuid;
    memcpy(process->comm, task->comm, COMM_SIZE);
    struct buffer *out = &tracks->packets->out;
    struct open_packet packet = open_descriptor(tracks, process->uuid, 0);
    size_t start = proto_open(out, TRACK_PROCESS);
    proto_signed(out, PROCESS_PID, pid_of(task));
    put_task_name(tracks, PROCESS_NAME, task);
    proto_close(out, start);
    packet_close(tracks->packets, packet);
    return process;
}

uint64_t tracks_process(struct perfetto_tracks *tracks, const struct task *task)
{
    const struct perfetto_process *process =
        task && pid_of(task) > 0 ? find_process(tracks, task) : NULL;
    return process ? process->uuid : 0;
}

static void describe_thread(struct perfetto_tracks *tracks, struct perfetto_thread *thread,
                            const struct task *task)
{
    struct perfetto_process *process = find_process(tracks, task);
    if (!thread->track.uuid) {
        uint64_t uuid = ++tracks->last_uuid;
        thread->track = (struct perfetto_track){uuid, uuid, .nests = true};
        if (process)
            process->thread_count++;
    }
    thread->task = *task;
    struct buffer *out = &tracks->packets->out;
    struct open_packet packet = open_descriptor(tracks, thread->track.uuid, 0);
    size_t start = proto_open(out, TRACK_THREAD);
    proto_signed(out, THREAD_PID, pid_of(task));
    proto_signed(out, THREAD_TID, task->tid);
    put_task_name(tracks, THREAD_NAME, task);
    proto_close(out, start);
    packet_close(tracks->packets, packet);
}

struct perfetto_thread *tracks_thread(struct perfetto_tracks *tracks, const struct task *task)
{
    if (!task || task->tid <= 0)
        return NULL;
    struct perfetto_thread *thread = map_get(&tracks->threads, (uint32_t)task->tid);
    if (UNLIKELY(thread && task->pid > 0 && pid_of(&thread->task) != task->pid)) {
        tracks_forget_thread(tracks, task->tid);
        thread = NULL;
    }
    if (LIKELY(thread && (!task->comm[0] || task->pid <= 0 ||
                          memcmp(thread->task.comm, task->comm, COMM_SIZE) == 0)))
        return thread;
    if (thread ||
        (thread = find_or_add(tracks, &tracks->threads, (uint32_t)task->tid, sizeof *thread)))
        describe_thread(tracks, thread, task);
    return thread;
}

static void track_deinit(struct perfetto_track *track)
{
    for (size_t i = 0; i < track->lanes.count; i++)
        free(track->lanes.items[i].taken.items);
    free(track->lanes.items);
    free(track->name);
}

void tracks_forget_thread(struct perfetto_tracks *tracks, int32_t tid)
{
    AUTO_FREE struct perfetto_thread *thread = map_remove(&tracks->threads, (uint32_t)tid);
    if (!thread)
        return;
    uint32_t pid = (uint32_t)pid_of(&thread->task);
    struct perfetto_process *process = map_get(&tracks->processes, pid);
    if (process && !--process->thread_count)
        free(map_remove(&tracks->processes, pid));
    track_deinit(&thread->track);
}

static void put_counter(struct buffer *out, const char *unit)
{
    size_t start = proto_open(out, TRACK_COUNTER);
    if (strcmp(unit, "ns") == 0 || strcmp(unit, "nanoseconds") == 0)
        proto_unsigned(out, COUNTER_UNIT, UNIT_TIME_NS);
    else if (strcmp(unit, "count") == 0)
        proto_unsigned(out, COUNTER_UNIT, UNIT_COUNT);
    else if (strcmp(unit, "bytes") == 0)
        proto_unsigned(out, COUNTER_UNIT, UNIT_SIZE_BYTES);
    else if (*unit)
        proto_text(out, COUNTER_UNIT_NAME, unit);
    proto_close(out, start);
}

static uint64_t add_named(struct perfetto_tracks *tracks, uint64_t parent, const char *name,
                          const char *unit)
{
    struct open_packet packet = open_descriptor(tracks, ++tracks->last_uuid, parent);
    proto_text(&tracks->packets->out, TRACK_NAME, name);
    if (unit)
        put_counter(&tracks->packets->out, unit);
    packet_close(tracks->packets, packet);
    return tracks->last_uuid;
}

static void forget_named(struct perfetto_tracks *tracks)
{
    MAP_FOR_EACH (entry, &tracks->named)
        track_deinit(entry->value);
    map_deinit_and_free(&tracks->named);
}

struct perfetto_track *tracks_named(struct perfetto_tracks *tracks, uint64_t parent,
                                    const char *name, size_t size, const char *unit)
{
    uint64_t key = XXH3_64bits_withSeed(name, size, parent << 1 | (unit != NULL));
    struct perfetto_track *track = map_get(&tracks->named, key);
    if (track)
        return track;
    if (tracks->named.count >= NAMED_MAX)
        forget_named(tracks);
    if (!(track = find_or_add(tracks, &tracks->named, key, sizeof *track)))
        return NULL;
    *track = (struct perfetto_track){.parent = parent, .name = strndup(size ? name : "", size)};
    tracks->packets->out.failed |= !track->name;
    track->uuid = add_named(tracks, parent, track->name ? track->name : "", unit);
    return track;
}

/* Joins the older stretches. A slice that began among them will then go to another lane. */
static void compact(struct perfetto_lane *lane, bool heeds_openings)
{
    struct lane_stretch *taken = lane->taken.items;
    size_t last = 0;
    for (size_t i = 1; i < lane->taken.count; i++) {
        if (i < STRETCHES_MAX / 2 && !(heeds_openings && taken[last].openings))
            taken[last] = (struct lane_stretch){taken[last].begin, taken[i].end, taken[i].openings};
        else
            taken[++last] = taken[i];
    }
    lane->taken.count = last + 1;
}

/* Of two slices that begin together a reader takes the first for the outer, which it is not. */
static bool take(struct perfetto_lane *lane, bool nests, struct perfetto_slice slice)
{
    size_t count = lane->taken.count;
    while (nests && count && lane->taken.items[count - 1].begin > slice.begin)
        count--;
    struct lane_stretch *before = count ? &lane->taken.items[count - 1] : NULL;
    if (before && before->end > slice.begin)
        return false;
    if (before && before->openings && slice.was_expected)
        before->openings--;
    lane->taken.count = nests ? count : 0;
    if (lane->taken.count >= STRETCHES_MAX)
        compact(lane, true);
    if (lane->taken.count >= STRETCHES_MAX)
        compact(lane, false);
    if (!ARRAY_RESERVE(&lane->taken, lane->taken.count + 1) || !lane->taken.items)
        return false;
    lane->taken.items[lane->taken.count++] = (struct lane_stretch){slice.begin, slice.end};
    return true;
}

uint64_t tracks_place(struct perfetto_tracks *tracks, struct perfetto_track *track,
                      struct perfetto_slice slice)
{
    for (size_t i = 0; i < LANES_MAX; i++) {
        if (i == track->lanes.count) {
            const char *name = track->name ? track->name : "overlapping";
            struct perfetto_lane lane = {i ? add_named(tracks, track->parent, name, NULL)
                                           : track->uuid};
            if (!ARRAY_PUSH(&track->lanes, lane))
                break;
        }
        if (take(&track->lanes.items[i], track->nests, slice))
            return track->lanes.items[i].uuid;
    }
    return 0;
}

void track_expect_slice(struct perfetto_track *track)
{
    struct perfetto_lane *first = track->lanes.count ? track->lanes.items : NULL;
    if (first && first->taken.count)
        first->taken.items[first->taken.count - 1].openings++;
}

void tracks_deinit(struct perfetto_tracks *tracks)
{
    MAP_FOR_EACH (entry, &tracks->threads)
        track_deinit(&((struct perfetto_thread *)entry->value)->track);
    map_deinit_and_free(&tracks->threads);
    map_deinit_and_free(&tracks->processes);
    forget_named(tracks);
}
