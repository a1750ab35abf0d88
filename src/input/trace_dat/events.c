#include "input/trace_dat/events.h"

#include "base/text.h"
#include "model/own_types.h"

#define KINDS_SIZE_MAX (256U << 20)

static const struct module kernel_module = {.path = "[kernel]", .kind = MODULE_KERNEL};
static const struct module user_module = {.path = "", .kind = MODULE_ANONYMOUS};

void event_maker_deinit(struct event_maker *maker)
{
    ftrace_values_deinit(&maker->values);
    map_deinit_and_free(&maker->tasks);
    map_deinit(&maker->kinds);
    arena_deinit(&maker->arena);
}

static bool has_field(const struct event_type *type, uint32_t index, const char *name, bool is_text)
{
    return index < type->field_count && strcmp(type->fields[index].name, name) == 0 &&
           type->fields[index].kind == (is_text ? KIND_STRING : KIND_SIGNED);
}

static int find_callers(const struct ftrace_format *format)
{
    int index = event_type_field(&format->type, "caller");
    bool is_stack = strcmp(format->system, "ftrace") == 0 &&
                    (!strcmp(format->name, "kernel_stack") || !strcmp(format->name, "user_stack"));
    return is_stack && index >= 0 && format->type.fields[index].kind == KIND_SEQUENCE ? index : -1;
}

static struct event_kind *create_kind(struct event_maker *maker, const struct ftrace_format *format,
                                      const char *instance)
{
    uint32_t count = format->type.field_count;
    struct event_kind *kind = arena_allocate(&maker->arena, sizeof *kind);
    struct field *fields = arena_allocate(&maker->arena, (count + 1) * sizeof *fields);
    if (!kind || !fields)
        return NULL;
    *kind = (struct event_kind){format->type, format, instance, .callers = find_callers(format)};
    kind->type.fields = memcpy(fields, format->type.fields, count * sizeof *fields);
    kind->names_tasks = has_field(&kind->type, NEXT_COMM_FIELD, "next_comm", true) &&
                        has_field(&kind->type, NEXT_PID_FIELD, "next_pid", false);
    kind->is_wakeup = after_prefix(format->name, "sched_wak") &&
                      has_field(&kind->type, WOKEN_FIELD, "pid", false);
    if (kind->callers >= 0)
        fields[kind->callers].display = DISPLAY_HIDDEN;
    if (instance && count < FTRACE_FIELDS_MAX)
        fields[kind->type.field_count++] = (struct field){
            event_type_field(&format->type, "instance") < 0 ? "instance" : "common_instance",
            KIND_STRING};
    return kind;
}

struct event_kind *event_maker_kind(struct event_maker *maker, const struct track_cursor *record)
{
    if (!record->data) {
        maker->lost.type = lost_type;
        return &maker->lost;
    }
    const char *instance = record->track->instance;
    uint64_t id = ftrace_read(maker->layout->machine, record->data, 2);
    struct event_kind *first = map_get(&maker->kinds, id);
    for (struct event_kind *kind = first; kind; kind = kind->next)
        if (LIKELY(kind->instance == instance))
            return kind;
    struct ftrace_catalog *catalog = maker->layout->catalog;
    const struct ftrace_format *format = maker->with_flags
                                             ? ftrace_catalog_find_with_flags(catalog, id)
                                             : ftrace_catalog_find(catalog, id);
    struct event_kind *kind =
        format && maker->arena.total < KINDS_SIZE_MAX ? create_kind(maker, format, instance) : NULL;
    if (!kind || !map_put(&maker->kinds, id, kind))
        return NULL;
    kind->next = first;
    return kind;
}

/* The file knows no process ids, and only the last name of each thread. */
static struct task *find_task(struct event_maker *maker, int64_t tid)
{
    struct task *task = map_get(&maker->tasks, (uint64_t)tid);
    if (LIKELY(task) || tid < 0 || tid > TID_LIMIT ||
        !(task = map_get_or_allocate(&maker->tasks, (uint64_t)tid, sizeof *task)))
        return task;
    const char *comm =
        tid ? listing_find(ftrace_catalog_listing(maker->layout->catalog, LISTING_TASKS),
                           (uint64_t)tid)
            : "<idle>";
    *task = (struct task){tid ? -1 : 0, (int32_t)tid};
    if (comm && strcmp(comm, "<...>") != 0)
        memcpy(task->comm, comm, strnlen(comm, COMM_SIZE - 1));
    return task;
}

/* The kernel keeps few names, so a switch stands in for those that it forgot. */
void event_maker_learn_names(struct event_maker *maker, const struct event_kind *kind,
                             const struct track_cursor *record)
{
    const struct value *values =
        ftrace_decode(kind->format, record->data, record->size, &maker->values);
    const struct value *comm = &values[NEXT_COMM_FIELD], *tid = &values[NEXT_PID_FIELD];
    struct task *task = value_exists(comm) && value_exists(tid) ? find_task(maker, tid->i) : NULL;
    if (task && !task->comm[0])
        memcpy(task->comm, comm->data, MIN(comm->length, COMM_SIZE - 1U));
}

static struct frame kernel_frame(struct event_maker *maker, uint64_t address)
{
    struct listing *symbols = ftrace_catalog_listing(maker->layout->catalog, LISTING_SYMBOLS);
    if (!maker->knows_kernel_text)
        maker->kernel_text = listing_find_key(symbols, "_stext");
    maker->knows_kernel_text = true;
    return (struct frame){&kernel_module, address - maker->kernel_text,
                          listing_find(symbols, address - 1), .flags = FRAME_RETURN_ADDRESS};
}

/* Also cuts the field down to the addresses that are in use. */
static const struct stack *make_stack(struct event_maker *maker, const struct event_kind *kind)
{
    struct value *callers = &maker->values.fields[kind->callers];
    const struct value *size = &maker->values.fields[0];
    bool is_kernel = kind->format->name[0] == 'k';
    uint64_t end_mark = ftrace_mask(maker->layout->machine.long_size);
    if (!value_exists(callers))
        return NULL;
    if (has_field(&kind->type, 0, "size", false) && size->u)
        callers->length = (uint32_t)MIN(callers->length, size->u);
    uint32_t count = 0;
    for (; count < MIN(callers->length, STACK_FRAMES_MAX); count++) {
        uint64_t address = callers->items[count].u;
        if (!address || address == end_mark) {
            callers->length = count;
            break;
        }
        maker->frames[count] =
            is_kernel
                ? kernel_frame(maker, address)
                : (struct frame){&user_module, address, .flags = count ? FRAME_RETURN_ADDRESS : 0};
    }
    /* ftrace keeps the first few user frames, by their frame pointers. */
    enum stack_end end = !is_kernel                ? STACK_NO_RULE
                         : count < callers->length ? STACK_TOO_DEEP
                                                   : STACK_ROOT;
    maker->stack = (struct stack){maker->frames, count, end, maker->stack.serial + 1};
    return count ? &maker->stack : NULL;
}

struct event event_maker_make(struct event_maker *maker, const struct event_kind *kind,
                              const struct track_cursor *record)
{
    struct value *values = maker->values.fields;
    struct event event = {record->ts, &kind->type, values, .cpu = record->track->cpu};
    const struct ftrace_format *format = kind->format;
    if (!format) {
        bool is_counted = record->lost != LOST_UNCOUNTED;
        values[LOST_COUNT] =
            is_counted ? value_unsigned(record->lost) : value_missing(VALUE_UNKNOWN);
        values[LOST_REASON] = value_text("overwritten");
        values[LOST_DURATION] = value_unsigned(record->lost_until - record->ts);
        values[LOST_SCOPE] = value_signed(LOSS_OF_ANY);
        return event;
    }
    ftrace_decode(format, record->data, record->size, &maker->values);
    if (kind->type.field_count > format->type.field_count)
        values[format->type.field_count] = value_text(kind->instance);
    event.task = find_task(maker, ftrace_record_tid(format, record->data, record->size));
    if (kind->callers >= 0)
        event.stack = make_stack(maker, kind);
    return event;
}
