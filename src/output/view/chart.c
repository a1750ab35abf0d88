#include "output/view/chart.h"

enum {
    ITEM_COST = 26, /* more than it takes on the page, so that all can be drawn in a frame's time */
    FINEST_SHIFT = 10,
    FOCUS_SHARE = 4, /* one part in this many of the budget is for the items near slow spans */
};

static size_t cost(const struct chart *chart)
{
    return chart->item_count * ITEM_COST + chart->details.keys.size;
}

uint32_t chart_name(struct chart *chart, struct buffer *text)
{
    uint32_t number = intern(&chart->names, buffer_text(text), text->size);
    chart->failed |= !number || text->failed;
    text->size = 0;
    return number;
}

static struct chart_track *append_track(struct chart *chart, struct chart_track initial)
{
    struct chart_track *track = malloc(sizeof *track);
    if (!track || !ARRAY_PUSH(&chart->tracks, track)) {
        free(track);
        chart->failed = true;
        return NULL;
    }
    *track = initial;
    track->number = (uint32_t)chart->tracks.count;
    return track;
}

/* The track for one more folded thread, or NULL without memory. */
static struct chart_track *join_others(struct chart *chart)
{
    if (!chart->others)
        chart->others = append_track(chart, (struct chart_track){0, TRACK_OTHERS, -1, -1});
    chart->folded++;
    return chart->others;
}

struct chart_track *chart_add_track(struct chart *chart, enum track_kind kind, int32_t pid,
                                    int32_t id, uint32_t name)
{
    if (kind == TRACK_THREAD && chart->thread_tracks == THREAD_TRACKS_MAX)
        return join_others(chart);
    chart->thread_tracks += kind == TRACK_THREAD;
    return append_track(chart, (struct chart_track){0, kind, pid, id, name, .born = chart->latest});
}

static void merge(struct chart_item *summary, const struct chart_item *item, enum lane_kind kind)
{
    int64_t end =
        MAX(summary->start + (int64_t)summary->duration, item->start + (int64_t)item->duration);
    summary->start = MIN(summary->start, item->start);
    summary->duration = (uint64_t)(end - summary->start);
    summary->count += item->count;
    summary->detail = summary->stack = 0;
    if (kind == LANE_LEVELS) {
        summary->last = item->last;
        summary->least = MIN(summary->least, item->least);
        summary->most = MAX(summary->most, item->most);
    } else {
        summary->busy += item->busy;
        summary->queued += item->queued;
        summary->longest = MAX(summary->longest, item->longest);
    }
}

/* `may_append` is false when there is no room. Returns the item if it was appended. */
static struct chart_item *place(struct chart *chart, struct chart_track *track, enum lane_kind kind,
                                struct chart_item item, bool may_append)
{
    struct chart_lane *lane = &track->lanes[kind];
    bool is_of_track = (kind == LANE_RUNS || kind == LANE_WAKES) && item.key;
    if (is_of_track && chart->tracks.items[item.key - 1]->is_folded)
        item.key = chart->others->number;
    unsigned shift = chart->grain_shift;
    bool is_short = shift && !item.is_kept && (item.count > 1 || !(item.duration >> shift));
    uint64_t key = (uint64_t)item.key << 32 | (track->number * LANE_KIND_COUNT + kind);
    size_t latest = is_short ? (uintptr_t)map_get(&chart->mergeable, key) : 0;
    if (latest && lane->items.items[latest - 1].start >> shift == item.start >> shift) {
        merge(&lane->items.items[latest - 1], &item, kind);
        return NULL;
    }
    if (!may_append) {
        chart->left_out++;
        return NULL;
    }
    if (!ARRAY_PUSH(&lane->items, item)) {
        chart->failed = true;
        return NULL;
    }
    chart->item_count++;
    if (is_short) /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds an index */
        chart->failed |= !map_put(&chart->mergeable, key, (void *)lane->items.count);
    return &lane->items.items[lane->items.count - 1];
}

static int compare_items(const void *left_pointer, const void *right_pointer)
{
    const struct chart_item *left = left_pointer;
    const struct chart_item *right = right_pointer;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->duration < right->duration) - (left->duration > right->duration);
}

static void sort_track(struct chart_track *track)
{
    for (struct chart_lane *lane = track->lanes; lane < track->lanes + LANE_KIND_COUNT; lane++)
        if (lane->items.count)
            qsort(lane->items.items, lane->items.count, sizeof(struct chart_item), compare_items);
}

/* The states, wake-ups, counters and lives of many threads at once would mean nothing. */
static bool is_shared(enum lane_kind kind)
{
    return kind != LANE_STATES && kind != LANE_WAKES && kind != LANE_LEVELS && kind != LANE_LIVES;
}

static void fold(struct chart *chart, struct chart_track *track)
{
    struct chart_track *others = track->leader ? chart->others : join_others(chart);
    for (int kind = 0; others && kind < LANE_KIND_COUNT; kind++) {
        struct chart_lane *lane = &track->lanes[kind];
        for (size_t i = 0; is_shared(kind) && i < lane->items.count; i++)
            chart->failed |= !ARRAY_PUSH(&others->lanes[kind].items, lane->items.items[i]);
        free(lane->items.items);
        *lane = (struct chart_lane){0};
    }
    track->is_folded = others != NULL;
}

static bool is_in_focus(const struct chart *chart, const struct chart_track *track)
{
    for (size_t i = 0; i < chart->focus_count; i++)
        if (chart->focus[i].tid == track->id)
            return true;
    return false;
}

/* If it folded any, the items must be placed again. */
static bool fold_short_lives(struct chart *chart)
{
    size_t folded = chart->folded;
    for (size_t i = 0; i < chart->tracks.count; i++) {
        struct chart_track *track = chart->tracks.items[i];
        bool was_short = track->ended && track->ended - track->born < (int64_t)chart_grain(chart) &&
                         !is_in_focus(chart, track);
        if (!track->is_folded && (was_short || (track->leader && track->leader->is_folded)))
            fold(chart, track);
    }
    if (chart->folded > folded && chart->others)
        sort_track(chart->others);
    return chart->folded > folded;
}

/* Places every item again, in its own storage, and drops the details that none has any longer. */
static void regrain(struct chart *chart)
{
    CLEANUP(interner_deinit) struct interner old = chart->details;
    AUTO_FREE uint32_t *renumbered = calloc(interner_count(&old) + 1, sizeof *renumbered);
    chart->details = (struct interner){0};
    chart->item_count = 0;
    chart->failed |= !renumbered;
    map_clear(&chart->mergeable);
    for (size_t i = 0; renumbered && i < chart->tracks.count * LANE_KIND_COUNT; i++) {
        struct chart_track *track = chart->tracks.items[i / LANE_KIND_COUNT];
        struct chart_lane *lane = &track->lanes[i % LANE_KIND_COUNT];
        size_t count = lane->items.count;
        lane->items.count = 0;
        for (size_t j = 0; j < count; j++)
            place(chart, track, i % LANE_KIND_COUNT, lane->items.items[j], true);
        for (size_t j = 0; j < lane->items.count; j++) {
            uint32_t *detail = &lane->items.items[j].detail;
            if (*detail && !renumbered[*detail]) {
                size_t size;
                const void *text = interner_key(&old, *detail, &size);
                renumbered[*detail] = intern(&chart->details, text, size);
            }
            *detail = renumbered[*detail];
        }
    }
    chart->failed |= chart->details.failed;
}

bool chart_shrink(struct chart *chart)
{
    size_t goal = cost(chart) / 4 * 3;
    if (fold_short_lives(chart)) /* those that have ended since the last time may be enough */
        regrain(chart);
    while (cost(chart) >= goal && !chart->failed) {
        if (chart->grain_shift && !(chart->latest >> chart->grain_shift))
            return false;
        chart->grain_shift = MAX(chart->grain_shift + 1, FINEST_SHIFT);
        fold_short_lives(chart);
        regrain(chart);
    }
    return !chart->failed;
}

static bool overlaps(const struct chart_item *item, int64_t from, int64_t to)
{
    return item->start <= to && item->start + (int64_t)item->duration >= from;
}

static struct chart_focus *focus_of(struct chart *chart, const struct chart_item *item)
{
    for (size_t i = 0; i < chart->focus_count; i++) {
        struct chart_focus *focus = &chart->focus[i];
        if (overlaps(item, focus->from, focus->to) &&
            focus->used < chart->budget / FOCUS_SHARE / chart->focus_count)
            return focus;
    }
    return NULL;
}

static struct chart_item *add(struct chart *chart, struct chart_track *track, enum lane_kind kind,
                              struct chart_item *item)
{
    if (!overlaps(item, chart->from, chart->to))
        return NULL;
    if (!track) {
        chart->left_out++;
        return NULL;
    }
    chart->latest = MAX(chart->latest, item->start);
    if (UNLIKELY(cost(chart) > chart->budget && !chart->is_full))
        chart->is_full = !chart_shrink(chart);
    track = track->is_folded ? chart->others : track;
    if (track == chart->others && !is_shared(kind))
        return NULL;
    struct chart_focus *focus = chart->is_full ? NULL : focus_of(chart, item);
    if (focus) {
        focus->used += ITEM_COST;
        item->is_kept = true;
    }
    return place(chart, track, kind, *item, cost(chart) <= chart->budget);
}

static struct chart_item item_between(const struct chart *chart, uint64_t start, uint64_t end)
{
    int64_t first = chart_time(chart, start);
    int64_t last = chart_time(chart, end);
    return (struct chart_item){first, (uint64_t)MAX(last - first, 0), .count = 1, .queued = 0};
}

struct chart_item *chart_add(struct chart *chart, struct chart_track *track, enum lane_kind lane,
                             uint32_t key, uint64_t start, uint64_t end)
{
    struct chart_item item = item_between(chart, start, end);
    item.key = key;
    item.busy = item.longest = item.duration;
    return add(chart, track, lane, &item);
}

struct chart_item *chart_add_request(struct chart *chart, struct chart_track *track, uint32_t key,
                                     uint64_t start, uint64_t end, uint64_t queued)
{
    struct chart_item item = item_between(chart, start, end);
    item.key = key;
    item.busy = item.longest = item.duration;
    item.queued = MIN(queued, item.duration);
    return add(chart, track, LANE_REQUESTS, &item);
}

void chart_add_level(struct chart *chart, struct chart_track *track, uint64_t start, uint64_t end,
                     double value)
{
    struct chart_item item = item_between(chart, start, end);
    item.last = item.least = item.most = value;
    if (start == end && item.start < chart->from && track) {
        /* The latest level before the part that is wanted still holds in it. */
        struct chart_lane *lane = &track->lanes[LANE_LEVELS];
        lane->items.count = 0;
        chart->failed |= !ARRAY_PUSH(&lane->items, item);
    } else {
        add(chart, track, LANE_LEVELS, &item);
    }
}

void chart_set_detail(struct chart *chart, struct chart_item *item, const struct buffer *text)
{
    if (!item || !text->size)
        return;
    size_t before = chart->details.keys.size;
    item->detail = intern(&chart->details, text->data, text->size);
    chart->failed |= !item->detail || text->failed;
    struct chart_focus *focus = item->is_kept ? focus_of(chart, item) : NULL;
    if (focus)
        focus->used += chart->details.keys.size - before;
}

void chart_sort(struct chart *chart)
{
    map_clear(&chart->mergeable);
    for (size_t i = 0; i < chart->tracks.count; i++)
        sort_track(chart->tracks.items[i]);
}

void chart_deinit(struct chart *chart)
{
    for (size_t i = 0; i < chart->tracks.count; i++) {
        for (int kind = 0; kind < LANE_KIND_COUNT; kind++)
            free(chart->tracks.items[i]->lanes[kind].items.items);
        free(chart->tracks.items[i]);
    }
    free(chart->tracks.items);
    interner_deinit(&chart->names);
    interner_deinit(&chart->details);
    map_deinit(&chart->mergeable);
}
