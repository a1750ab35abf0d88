#include "record/sources/app/program.h"

#include "base/clock.h"
#include "base/units.h"
#include "record/sources/app/stock.h"

/* The way of a plain event is kept as one small loop. */
#define HOT __attribute__((always_inline)) static inline
#define COLD __attribute__((noinline)) static

/* A backlog of this many bytes may be the start of a larger one. */
#define BURST_LEAST (1U << 20)
#define DESERTION_CHECK_PERIOD (50 * MILLISECOND)
/* How long a damaged region is still read, for the events that other threads had begun. */
#define CLOSING_TIME (200 * MILLISECOND)

/* Stands for a type that is in the catalog but could not be kept. */
static const struct app_type unusable_type;

/* A ring's stream. The first of a program has no ring, and reports the losses of the whole. */
struct program_lane {
    struct stream stream;
    struct joined_program *program;
    struct chain_reader reader;
    /* The next record, whose header has been consumed; or a loss that has no record yet. */
    uint64_t ts;
    struct app_record record;
    uint64_t unmarked_lost;
    uint64_t reported_lost;
    bool broken;
    uint16_t last_type_number;
    const struct app_type *last_type;
    int32_t thread; /* the program's own id for it */
    struct task claimed;
    const struct task *task;
    uint64_t task_generation;
};

struct joined_program {
    struct app_collector *collector;
    int32_t pid;
    struct app_hello hello;
    struct mapped_region region;
    struct block_stock stock;
    uint32_t control;
    uint32_t catalog_read;
    struct map types;
    struct app_spans spans;
    struct program_lane whole;
    ARRAY(struct program_lane *) lanes;
    uint64_t next_check;
    uint64_t closed_at; /* 0 unless it was found damaged */
    bool deserted;
    bool damage_is_unreported;
    bool told_of_size;
    unsigned pressure;
};

static void mark_damaged(struct joined_program *program)
{
    if (program->closed_at)
        return;
    program->closed_at = clock_now();
    program->damage_is_unreported = true;
    program_update_control(program);
    bool abandoned = SHARED_LOAD(region_header(&program->region)->abandoned) == 1;
    session_warn(program->collector->session, "process %d %s; some of its events are missing",
                 program->pid,
                 abandoned ? "lost touch with this recording"
                           : "overwrote the memory that holds its events");
}

static uint64_t break_lane(struct program_lane *lane)
{
    lane->broken = true;
    mark_damaged(lane->program);
    return lane->ts = TIME_NEVER;
}

HOT uint64_t convert_time(struct joined_program *program, uint64_t time)
{
    struct app_collector *collector = program->collector;
    if (LIKELY(!(time & APP_TIME_IS_CLOCK)))
        return timebase_convert(&collector->timebase, time);
    time = (time & ~APP_TIME_IS_CLOCK) - (uint64_t)program->hello.clock_offset +
           (uint64_t)collector->clock_offset;
    return MIN(time, collector->now);
}

COLD uint64_t peek_slowly(struct program_lane *lane)
{
    if (chain_reader_left(&lane->reader)) {
        if (!chain_reader_copy(&lane->reader, &lane->record, sizeof(lane->record)))
            return break_lane(lane);
        return lane->ts = convert_time(lane->program, lane->record.time);
    }
    if (lane->reader.lost <= lane->reported_lost)
        return lane->ts = TIME_NEVER;
    lane->unmarked_lost = lane->reader.lost;
    lane->record = (struct app_record){0};
    return lane->ts = convert_time(lane->program, lane->reader.lost_time);
}

HOT uint64_t peek(struct program_lane *lane)
{
    const uint64_t *words = chain_reader_take(&lane->reader, sizeof(lane->record));
    if (UNLIKELY(!words))
        return peek_slowly(lane);
    __builtin_prefetch(words + 64);
    uint64_t first = __atomic_load_n(&words[0], __ATOMIC_RELAXED);
    memcpy(&lane->record, &first, sizeof(first));
    return lane->ts = convert_time(lane->program, __atomic_load_n(&words[1], __ATOMIC_RELAXED));
}

static inline const struct task *task_of(struct program_lane *lane)
{
    struct app_collector *collector = lane->program->collector;
    if (UNLIKELY(lane->task_generation != collector->generation)) {
        lane->task = thread_ids_current(&collector->threads, &lane->claimed);
        lane->task_generation = collector->generation;
    }
    return lane->task;
}

static void report_loss(struct program_lane *lane, uint64_t count, const char *reason)
{
    spans_note_loss(&lane->program->spans, lane->thread);
    session_emit_lost(lane->program->collector->session, lane->ts, CPU_UNKNOWN, task_of(lane),
                      LOSS_OF_APPLICATION, count, reason);
}

/* Not even one event a nanosecond can be dropped, so a higher total is damage. */
static bool report_total(struct program_lane *lane, uint64_t total, const char *reason)
{
    if (total > lane->program->collector->now)
        return false;
    if (total > lane->reported_lost)
        report_loss(lane, total - lane->reported_lost, reason);
    lane->reported_lost = MAX(lane->reported_lost, total);
    return true;
}

static void report_too_large(struct program_lane *lane, uint64_t size)
{
    struct joined_program *program = lane->program;
    report_loss(lane, 1, "application event too large");
    if (program->told_of_size)
        return;
    program->told_of_size = true;
    session_warn(program->collector->session,
                 "process %d fired an event of %s, which is counted as lost\n"
                 "an event must fit its ring (%s here; see --buffer), and be no more than %s",
                 program->pid, format_size(size).text,
                 format_size(program->region.geometry.ring_size).text,
                 format_size(APP_RECORD_SIZE_MAX).text);
}

static bool handle_note(struct program_lane *lane, const struct buffer *bytes)
{
    struct joined_program *program = lane->program;
    union {
        uint64_t number;
        struct app_thread thread;
    } note = {0};
    size_t needed =
        lane->record.type == APP_RECORD_THREAD ? sizeof(note.thread) : sizeof(note.number);
    if (lane->record.type > APP_RECORD_TOO_LARGE)
        return true;
    if (!lane->record.type || bytes->size < needed)
        return false;
    memcpy(&note, bytes->data, needed);
    if (lane->record.type == APP_RECORD_GAP)
        return report_total(lane, note.number, "application ring full");
    if (lane->record.type == APP_RECORD_TOO_LARGE) {
        report_too_large(lane, note.number);
        return true;
    }
    lane->thread = note.thread.tid;
    lane->claimed = thread_ids_resolve(&program->collector->threads, program->pid, &program->hello,
                                       &note.thread);
    lane->task_generation = 0;
    return true;
}

static const struct stack *unwind(struct joined_program *program, uint64_t ts)
{
    struct app_collector *collector = program->collector;
    const struct stack_service *service = session_stack_service(collector->session);
    const struct app_stack *stack = &collector->payload.stack;
    if (service && service->from_memory)
        return service->from_memory(service->context, program->pid, ts, stack->ip, stack->sp,
                                    stack->fp, collector->payload.stack_memory, stack->size);
    if (!collector->told_of_stacks)
        session_warn(collector->session, "--stacks: application events are recorded without "
                                         "stacks, since unwinding needs root\nrun it with sudo");
    collector->told_of_stacks = true;
    return NULL;
}

HOT void emit_event(struct program_lane *lane, const struct app_type *type, struct value *values,
                    const struct stack *stack)
{
    struct joined_program *program = lane->program;
    struct event event = {
        .ts = lane->ts,
        .type = &type->type,
        .values = values + type->first_value,
        .task = task_of(lane),
        .stack = stack,
        .cpu = lane->record.cpu >= APP_CPU_UNKNOWN ? CPU_UNKNOWN : lane->record.cpu,
    };
    if (type->is_begin || type->is_end)
        spans_emit(&program->spans, program->collector->session, type, &event, lane->thread,
                   values);
    else if (verdict_allows(&type->verdict, &event))
        session_emit(program->collector->session, &event);
}

COLD bool handle_slowly(struct program_lane *lane, const struct app_type *type,
                        struct value *values)
{
    if (lane->unmarked_lost) {
        uint64_t total = lane->unmarked_lost;
        lane->unmarked_lost = 0;
        return report_total(lane, total, "application ring full");
    }
    struct payload_decoder *payload = &lane->program->collector->payload;
    uint32_t size = (lane->record.size & ~APP_RECORD_FLAGS) - (uint32_t)sizeof(lane->record);
    payload->bytes.size = 0;
    if (size > APP_RECORD_SIZE_MAX || !buffer_room(&payload->bytes, size) ||
        !chain_reader_copy(&lane->reader, payload->bytes.data, size))
        return false;
    payload->bytes.size = size;
    if (lane->record.type < APP_RECORD_FIRST_EVENT)
        return handle_note(lane, &payload->bytes);
    if (type == &unusable_type) {
        report_loss(lane, 1, "too many application event types");
        return true;
    }
    bool has_stack = lane->record.size & APP_HAS_STACK;
    if (!type || !payload_decode(payload, type, has_stack, values + 1))
        return false;
    /* A probe writes such an event if a sequence is longer than its type of length can say. */
    if (type->layout && !(values = payload_unpack(payload, type, values + 1))) {
        report_loss(lane, 1, "LTTng event unlike its description");
        return true;
    }
    emit_event(lane, type, values,
               has_stack && type->wants_stack ? unwind(lane->program, lane->ts) : NULL);
    return true;
}

HOT bool handle(struct program_lane *lane)
{
    if (lane->record.type != lane->last_type_number) {
        lane->last_type_number = lane->record.type;
        lane->last_type = map_get(&lane->program->types, lane->record.type);
    }
    const struct app_type *type = lane->last_type;
    struct value values[APP_VALUES_MAX];
    const uint64_t *words = NULL;
    if (LIKELY(type && type->plain_size && type->plain_size == lane->record.size))
        words = chain_reader_take(&lane->reader, type->plain_size - sizeof(lane->record));
    if (UNLIKELY(!words))
        return handle_slowly(lane, type, values);
    for (size_t i = 0; i < type->sent_count; i++)
        values[1 + i] = value_unsigned(__atomic_load_n(&words[i], __ATOMIC_RELAXED));
    emit_event(lane, type, values, NULL);
    return true;
}

static uint64_t deliver_ring(struct stream *stream, uint64_t until)
{
    struct program_lane *lane = CONTAINER_OF(stream, struct program_lane, stream);
    while (lane->ts <= until) {
        if (UNLIKELY(!handle(lane)))
            return break_lane(lane);
        peek(lane);
    }
    return lane->ts;
}

static uint64_t refresh_ring(struct stream *stream, unsigned *pressure)
{
    struct program_lane *lane = CONTAINER_OF(stream, struct program_lane, stream);
    *pressure = MAX(*pressure, lane->program->pressure);
    return lane->ts != TIME_NEVER || lane->broken ? lane->ts : peek(lane);
}

static uint64_t refresh_whole(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    struct program_lane *whole = CONTAINER_OF(stream, struct program_lane, stream);
    bool has_news =
        whole->program->damage_is_unreported || whole->unmarked_lost > whole->reported_lost;
    /* They came at some time since the last round, which is where a time of 0 puts them. */
    return whole->ts = has_news ? 0 : TIME_NEVER;
}

static uint64_t deliver_whole(struct stream *stream, uint64_t until)
{
    (void)until;
    struct program_lane *whole = CONTAINER_OF(stream, struct program_lane, stream);
    struct joined_program *program = whole->program;
    if (!report_total(whole, whole->unmarked_lost, "application without shared memory"))
        mark_damaged(program);
    whole->unmarked_lost = 0;
    if (program->damage_is_unreported)
        report_loss(whole, 1, "application ring damaged, so at least this many");
    program->damage_is_unreported = false;
    return whole->ts = TIME_NEVER;
}

static bool read_catalog(struct joined_program *program)
{
    struct app_collector *collector = program->collector;
    const struct mapped_region *region = &program->region;
    uint32_t size = SHARED_LOAD(region_header(region)->catalog_size);
    if (size < program->catalog_read || size > region->geometry.catalog_capacity ||
        size % sizeof(uint64_t))
        return false;
    struct buffer *copy = &collector->payload.bytes;
    copy->size = 0;
    buffer_append(copy, region->base + region->geometry.catalog + program->catalog_read,
                  size - program->catalog_read);
    for (size_t offset = 0; offset < copy->size;) {
        struct app_catalog_entry entry;
        memcpy(&entry, copy->data + offset, sizeof(entry));
        if (entry.size < sizeof(entry) || entry.size > copy->size - offset ||
            entry.size % sizeof(uint64_t) || entry.type < APP_RECORD_FIRST_EVENT ||
            entry.type >= APP_TYPES_MAX)
            return false;
        const struct app_type *type;
        enum type_result result =
            type_table_find(&collector->types, copy->data + offset + sizeof(entry),
                            entry.size - sizeof(entry), &type);
        if (result == TYPE_MALFORMED ||
            !map_put(&program->types, entry.type,
                     (void *)(result == TYPE_FOUND ? type : &unusable_type)))
            return false;
        offset += entry.size;
        program->catalog_read += entry.size;
    }
    return true;
}

static struct program_lane new_lane(struct joined_program *program, struct stream stream,
                                    int32_t tid)
{
    return (struct program_lane){
        .stream = stream, .program = program, .ts = TIME_NEVER, .claimed = {program->pid, tid}};
}

static bool add_lanes(struct joined_program *program)
{
    uint32_t count = SHARED_LOAD(region_header(&program->region)->ring_count);
    if (count < program->lanes.count || count > program->region.geometry.ring_capacity)
        return false;
    struct session *session = program->collector->session;
    while (program->lanes.count < count) {
        AUTO_FREE struct program_lane *lane = malloc(sizeof(*lane));
        struct error *error = NULL;
        if (!lane || !ARRAY_RESERVE(&program->lanes, count) ||
            (error = session_add_stream(session, &lane->stream))) {
            session_fail(session, error ? error : error_no_memory());
            break;
        }
        *lane = new_lane(program, (struct stream){refresh_ring, deliver_ring}, TID_UNKNOWN);
        chain_reader_init(&lane->reader, &program->region, (uint32_t)program->lanes.count);
        program->lanes.items[program->lanes.count++] = TAKE(lane);
    }
    return true;
}

/* Returns whether any has something to deliver. */
static bool note_rings(struct joined_program *program)
{
    const struct app_geometry *geometry = &program->region.geometry;
    uint64_t pool = (uint64_t)geometry->block_count * geometry->block_size;
    uint64_t fullest = 0, total = 0;
    bool has_more = false;
    for (size_t i = 0; i < program->lanes.count; i++) {
        struct program_lane *lane = program->lanes.items[i];
        if (lane->broken)
            continue;
        /* Rings that claimed the same blocks over and over could keep the recorder to themselves.
         */
        if (!chain_reader_note(&lane->reader) || chain_reader_left(&lane->reader) > pool - total) {
            break_lane(lane);
            continue;
        }
        uint64_t left = chain_reader_left(&lane->reader);
        has_more |= left || lane->ts != TIME_NEVER || lane->reader.lost > lane->reported_lost;
        fullest = MAX(fullest, left);
        total += left;
    }
    if (total >= BURST_LEAST)
        stock_replenish(&program->stock, &program->region, &program->collector->stock_budget);
    program->pressure =
        (unsigned)MIN(MAX(fullest * 100 / geometry->ring_size, total * 100 / pool), UINT64_C(100));
    return has_more;
}

static bool header_is_whole(struct joined_program *program)
{
    struct app_region *header = region_header(&program->region);
    return SHARED_LOAD(header->magic) == APP_MAGIC &&
           SHARED_LOAD(header->control) == program->control && !SHARED_LOAD(header->abandoned);
}

bool program_note(struct joined_program *program, uint64_t now)
{
    if (!program->deserted && now >= program->next_check) {
        program->deserted = region_is_deserted(&program->region);
        program->next_check = now + DESERTION_CHECK_PERIOD;
    }
    bool whole = header_is_whole(program);
    if (whole)
        program->whole.unmarked_lost = SHARED_LOAD(region_header(&program->region)->lost);
    whole = whole && add_lanes(program);
    bool has_more = note_rings(program);
    /* Last, so that it has the type of every noted record. */
    if (!whole || !read_catalog(program)) {
        mark_damaged(program);
        program_update_control(program);
    }
    bool is_over =
        program->deserted || (program->closed_at && now > program->closed_at + CLOSING_TIME);
    return !is_over || has_more || program->damage_is_unreported ||
           (!program->closed_at && program->whole.unmarked_lost > program->whole.reported_lost);
}

void program_update_control(struct joined_program *program)
{
    program->control = program->collector->control | (program->closed_at ? APP_CLOSED : 0);
    SHARED_STORE(region_header(&program->region)->control, program->control);
}

void program_drain(struct joined_program *program, uint64_t end)
{
    unsigned pressure = 0;
    for (size_t i = 0; i < program->lanes.count; i++) {
        struct program_lane *lane = program->lanes.items[i];
        for (refresh_ring(&lane->stream, &pressure); lane->ts != TIME_NEVER; peek(lane)) {
            lane->ts = end;
            if (!handle(lane)) {
                break_lane(lane);
                break;
            }
        }
    }
    if (refresh_whole(&program->whole.stream, &pressure) != TIME_NEVER)
        deliver_whole(&program->whole.stream, 0);
}

struct error *program_create(struct app_collector *collector, int32_t pid,
                             const struct app_hello *hello, int fd, struct joined_program **program)
{
    struct mapped_region region;
    TRY(region_open(&region, fd, &hello->geometry, collector->region_size_max));
    struct joined_program *made = calloc(1, sizeof(*made));
    struct error *error =
        made ? session_add_stream(collector->session, &made->whole.stream) : error_no_memory();
    if (!made || error) {
        free(made);
        region_close(&region);
        return error;
    }
    *made = (struct joined_program){
        .collector = collector, .pid = pid, .hello = *hello, .region = region};
    made->whole = new_lane(made, (struct stream){refresh_whole, deliver_whole}, pid);
    program_update_control(made);
    *program = made;
    return NULL;
}

void program_destroy(struct joined_program *program)
{
    struct session *session = program->collector->session;
    for (size_t i = 0; i < program->lanes.count; i++) {
        session_remove_stream(session, &program->lanes.items[i]->stream);
        free(program->lanes.items[i]);
    }
    session_remove_stream(session, &program->whole.stream);
    free(program->lanes.items);
    SHARED_STORE(region_header(&program->region)->control, program->control | APP_CLOSED);
    stock_deinit(&program->stock, &program->collector->stock_budget);
    region_discard(&program->region);
    region_close(&program->region);
    spans_deinit(&program->spans);
    map_deinit(&program->types);
    free(program);
}
