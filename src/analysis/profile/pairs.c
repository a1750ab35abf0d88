/*
 * A pair is written as trace-cmd's are, so its text is parsed first, and its fields are looked for
 * in each type of event as that appears. Open starts are kept by a hash of their value, and of the
 * thread or CPU that must end them.
 */
#include "analysis/profile/pairs.h"

#include <xxhash.h>

#include "base/clock.h"
#include "model/fields.h"

enum {
    OPEN_MAX = 1 << 18, /* past this, starts are evidently not being ended, and all are forgotten */
    CHAIN_MAX = 256,
};

/* Besides the indexes of fields. */
enum {
    FIELD_NONE = -1,
    FIELD_TID = -2,
    FIELD_PID = -3,
    FIELD_CPU = -4,
};

struct pair_start {
    uint64_t ts;
    struct task owner;
    uint32_t stack;
    struct pair_start *next; /* an earlier one with the same value, or the next spare */
};

static struct error *bad_syntax(const char *text, const char *cause)
{
    return error_usage("--pair '%s': %s\nthe form is START,FIELD[,PIDFIELD]/END,FIELD[,FLAGS], "
                       "as in sched_waking,tid,tid/sched_switch,next_tid",
                       text, cause);
}

/* Splits EVENT,FIELD[,LAST]. */
static bool parse_side(char *words, struct pair_event *event, const char **last)
{
    event->name = strsep(&words, ",");
    event->field = strsep(&words, ",");
    *last = strsep(&words, ",");
    return *event->name && event->field && *event->field && (!*last || **last) && !words;
}

struct error *pair_init(struct event_pair *pair, const char *text)
{
    *pair = (struct event_pair){text, strdup(text)};
    char *end = pair->words;
    if (!end)
        return error_no_memory();
    char *start = strsep(&end, "/");
    const char *flags;
    if (!end || strchr(end, '/'))
        return bad_syntax(text, "it needs one / between its two events");
    if (!parse_side(start, &pair->events[PAIR_START], &pair->owner_field) ||
        !parse_side(end, &pair->events[PAIR_END], &flags))
        return bad_syntax(text, "each event needs a name and the field to match on");
    flags = flags ? flags : "";
    if (flags[strspn(flags, "psgPSG")])
        return bad_syntax(text, "the flags are p (same CPU), s (the start's stack) and g (global)");
    pair->is_per_cpu = strpbrk(flags, "pP");
    pair->keeps_stack = strpbrk(flags, "sS");
    pair->is_global = strpbrk(flags, "gG");
    return NULL;
}

void pair_deinit(struct event_pair *pair)
{
    free(pair->words);
    map_deinit(&pair->open);
    map_deinit_and_free(&pair->tasks);
    arena_deinit(&pair->arena);
}

static bool is_without_subsystem(const char *bare, const char *full)
{
    const char *colon = strchr(full, ':');
    return colon && strcmp(colon + 1, bare) == 0;
}

static bool names_match(const char *wanted, const char *name)
{
    return strcmp(wanted, name) == 0 || is_without_subsystem(wanted, name) ||
           is_without_subsystem(name, wanted);
}

/* The kernel says pid, prev_pid and next_pid for what Weft's own events call a tid. */
static int find_as_tid(const struct event_type *type, const char *name)
{
    char renamed[32];
    size_t length = strlen(name);
    if (length < 3 || length >= sizeof renamed || strcmp(name + length - 3, "pid") != 0)
        return FIELD_NONE;
    memcpy(renamed, name, length + 1);
    renamed[length - 3] = 't';
    return integer_field(type, renamed);
}

static int find_field(const struct event_type *type, const char *name, bool takes_text)
{
    int index = integer_field(type, name);
    if (index < 0 && takes_text)
        index = string_field(type, name);
    if (index < 0)
        index = find_as_tid(type, name);
    if (index >= 0)
        return index;
    if (strcmp(name, "tid") == 0 || strcmp(name, "common_pid") == 0)
        return FIELD_TID;
    return strcmp(name, "pid") == 0 ? FIELD_PID : strcmp(name, "cpu") == 0 ? FIELD_CPU : FIELD_NONE;
}

/* The name of a field that the type lacks, or NULL. */
static const char *find_fields(struct pair_role *role, const struct event_type *type)
{
    const struct event_pair *pair = role->pair;
    role->field = find_field(type, pair->events[role->side].field, true);
    role->owner_field = FIELD_NONE;
    if (role->field == FIELD_NONE)
        return pair->events[role->side].field;
    if (role->side != PAIR_START || !pair->owner_field)
        return NULL;
    role->owner_field = find_field(type, pair->owner_field, false);
    return role->owner_field == FIELD_NONE ? pair->owner_field : NULL;
}

bool pair_find_role(struct event_pair *pair, enum pair_side side, const struct event_type *type,
                    struct pair_role *role)
{
    struct pair_event *wanted = &pair->events[side];
    *role = (struct pair_role){pair, side, strcmp(wanted->name, type->name) == 0};
    if (!names_match(wanted->name, type->name) || find_fields(role, type))
        return false;
    wanted->has_type = true;
    wanted->has_exact_type |= role->is_exact;
    return true;
}

static struct error *lacks_field(struct pair_role *role, const struct event_type *type)
{
    AUTO_BUFFER struct buffer known = {0};
    for (uint32_t i = 0; i < type->field_count; i++)
        if (find_field(type, type->fields[i].name, true) >= 0)
            buffer_printf(&known, "%s, ", type->fields[i].name);
    return error_usage("--pair '%s': %s has no field '%s' to match on\nit has: %stid, pid, cpu",
                       role->pair->text, type->name, find_fields(role, type), buffer_text(&known));
}

struct error *pair_check(struct event_pair *pair, const struct event_type *const *types,
                         size_t count)
{
    for (int side = 0; side < PAIR_SIDES; side++) {
        struct pair_role role;
        const struct event_type *unfit = NULL;
        for (size_t i = 0; i < count; i++)
            if (!pair_find_role(pair, side, types[i], &role) &&
                names_match(pair->events[side].name, types[i]->name))
                unfit = types[i];
        if (unfit && !pair->events[side].has_type)
            return lacks_field(&role, unfit);
    }
    return NULL;
}

/* A text stands as its hash. */
static bool read_field(const struct event *event, int field, uint64_t *number)
{
    if (field >= 0) {
        const struct value *value = &event->values[field];
        if (value->state != VALUE_PRESENT)
            return false;
        bool is_text = event->type->fields[field].kind == KIND_STRING;
        *number = is_text ? XXH3_64bits(value->data, value->length) : value->u;
        return true;
    }
    if (field != FIELD_CPU && !event->task)
        return false;
    int32_t id = field == FIELD_CPU   ? event->cpu
                 : field == FIELD_TID ? event->task->tid
                                      : event->task->pid;
    *number = (uint64_t)id;
    return id >= 0;
}

static int32_t tid_of(const struct event *event)
{
    return event->task ? event->task->tid : 0;
}

static bool find_key(const struct pair_role *role, const struct event *event, uint64_t *key)
{
    const struct event_pair *pair = role->pair;
    uint64_t parts[] = {
        0,
        pair->is_per_cpu ? (uint64_t)event->cpu : 0,
        pair->is_global || pair->owner_field ? 0 : (uint64_t)tid_of(event),
    };
    if (!read_field(event, role->field, &parts[0]))
        return false;
    *key = XXH3_64bits(parts, sizeof parts);
    return true;
}

/* Unlinks the start that this thread owns; or else, with `or_latest`, the first of the chain. */
static struct pair_start *take_start(struct event_pair *pair, uint64_t key, int32_t tid,
                                     bool or_latest)
{
    struct pair_start *first = map_get(&pair->open, key);
    struct pair_start **link = &first;
    for (size_t i = 0; *link && (*link)->owner.tid != tid && i < CHAIN_MAX; i++)
        link = &(*link)->next;
    if (!*link || (*link)->owner.tid != tid) {
        if (!or_latest || !first)
            return NULL;
        link = &first;
    }
    struct pair_start *taken = *link;
    *link = taken->next;
    if (first)
        map_put(&pair->open, key, first);
    else
        map_remove(&pair->open, key);
    taken->next = pair->spare;
    pair->spare = taken;
    pair->open_count--;
    return taken;
}

static struct task find_owner(const struct pair_role *role, const struct event *event)
{
    uint64_t tid = (uint64_t)tid_of(event);
    if (role->pair->is_global ||
        (role->owner_field != FIELD_NONE && !read_field(event, role->owner_field, &tid)))
        return (struct task){0};
    if (event->task && (int32_t)tid == event->task->tid)
        return *event->task;
    const struct task *known = map_get(&role->pair->tasks, (uint32_t)tid);
    return known ? *known : (struct task){-1, (int32_t)tid, .host = event->host};
}

void pair_observe(struct event_pair *pair, const struct task *task)
{
    if (!pair->owner_field)
        return;
    if (pair->tasks.count >= OPEN_MAX)
        map_deinit_and_free(&pair->tasks);
    struct task *known = map_get_or_allocate(&pair->tasks, (uint32_t)task->tid, sizeof *known);
    if (known)
        *known = *task;
}

static void add_start(struct latency_table *table, const struct pair_role *role,
                      const struct event *event, uint64_t key)
{
    struct event_pair *pair = role->pair;
    struct task owner = find_owner(role, event);
    take_start(pair, key, owner.tid, false);
    if (pair->open_count >= OPEN_MAX) {
        map_clear(&pair->open);
        arena_reset(&pair->arena);
        pair->spare = NULL;
        pair->abandoned += pair->open_count;
        pair->open_count = 0;
    }
    struct pair_start *start = pair->spare;
    if (!start && !(start = arena_allocate(&pair->arena, sizeof *start))) {
        table->failed = true;
        return;
    }
    pair->spare = start->next;
    const struct stack *stack = pair->keeps_stack ? event->stack : NULL;
    *start = (struct pair_start){event->ts, owner, stack_table_add(&table->stacks, stack),
                                 map_get(&pair->open, key)};
    pair->open_count++;
    table->failed |= !map_put(&pair->open, key, start);
}

static void add_end(struct latency_table *table, struct event_pair *pair, const struct event *event,
                    uint64_t key)
{
    /* An end without a start is no news: most switches, for one, follow no wake-up. */
    const struct pair_start *start = take_start(pair, key, tid_of(event), true);
    if (!start)
        return;
    uint32_t stack =
        pair->keeps_stack ? start->stack : stack_table_add(&table->stacks, event->stack);
    const struct task *owner = start->owner.tid == tid_of(event) ? event->task : &start->owner;
    latency_table_add(table, owner, pair->activity,
                      start->ts < table->pairs_trusted_from ? TIME_NEVER : start->ts, event->ts,
                      stack);
}

void pair_add(struct latency_table *table, const struct pair_role *role, const struct event *event)
{
    uint64_t key;
    if ((!role->is_exact && role->pair->events[role->side].has_exact_type) ||
        !find_key(role, event, &key))
        return;
    if (role->side == PAIR_START)
        add_start(table, role, event, key);
    else
        add_end(table, role->pair, event, key);
}
