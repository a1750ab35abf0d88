#include "base/text.h"
#include "model/filter_tree.h"

enum {
    CHOICES_MAX = 4 * FILTER_PATH_MAX,
};

struct evaluation {
    const struct node *nodes;
    const struct binding *bindings;
    const struct event *event;
    /* A test is tried with each element of each sequence in it, as the wheels of a counter turn. */
    uint32_t choices_made, choices_kept;
    struct {
        uint32_t index, count;
    } choices[CHOICES_MAX];
};

struct error *filter_create(const char *text, struct filter **filter)
{
    CLEANUP(filter_destroy_scoped) struct filter *created = calloc(1, sizeof *created);
    if (!created || !(created->text = arena_copy_text(&created->arena, text)))
        return error_no_memory();
    TRY(filter_parse(created));
    *filter = TAKE(created);
    return NULL;
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    free(filter->nodes.items);
    map_deinit_and_free(&filter->bindings);
    arena_deinit(&filter->arena);
    free(filter);
}

static uint32_t choose_element(struct evaluation *state, uint32_t count)
{
    if (state->choices_made == CHOICES_MAX)
        return ANY_ELEMENT;
    uint32_t wheel = state->choices_made++;
    if (wheel >= state->choices_kept)
        state->choices[wheel].index = 0;
    state->choices[wheel].count = count;
    return state->choices[wheel].index;
}

static bool next_choice(struct evaluation *state)
{
    for (uint32_t wheel = state->choices_made; wheel--;) {
        if (++state->choices[wheel].index < state->choices[wheel].count) {
            state->choices_kept = wheel + 1;
            state->choices_made = 0;
            return true;
        }
    }
    return false;
}

static const struct value *follow_path(struct evaluation *state, const struct binding *binding)
{
    const struct field *field = &state->event->type->fields[binding->path[0]];
    const struct value *value = &state->event->values[binding->path[0]];
    for (uint32_t step = 1; step < binding->depth; step++) {
        uint32_t index = binding->path[step];
        if (!value_exists(value)) /* a null array is as null as its elements would be */
            return field->kind == KIND_SEQUENCE && field->members == binding->field &&
                           index == ANY_ELEMENT
                       ? value
                       : NULL;
        if (index == ANY_ELEMENT)
            index = choose_element(state, value->length);
        if (field->kind == KIND_SEQUENCE && index >= value->length)
            return NULL;
        field = &field->members[field->kind == KIND_SEQUENCE ? 0 : index];
        value = &value->items[index];
    }
    return value;
}

static struct scalar integer(__int128 number)
{
    return (struct scalar){SCALAR_INTEGER, .integer = number};
}

static struct scalar text(const char *characters)
{
    if (!characters || !*characters)
        return (struct scalar){SCALAR_MISSING};
    return (struct scalar){SCALAR_TEXT, .length = (uint32_t)strlen(characters), .text = characters};
}

static struct scalar read_field(struct evaluation *state, const struct binding *binding)
{
    const struct value *value = follow_path(state, binding);
    if (!value || !value_exists(value))
        return (struct scalar){value && value->state == VALUE_NULL ? SCALAR_NULL : SCALAR_MISSING};
    switch (binding->field->kind) {
    case KIND_SIGNED:
    case KIND_ENUM:
        return integer(value->i);
    case KIND_FLOAT:
        return (struct scalar){SCALAR_FLOAT, binding->field->display == DISPLAY_SINGLE,
                               .real = value->f};
    case KIND_STRING:
    case KIND_BYTES:
        return (struct scalar){SCALAR_TEXT, value->state == VALUE_TRUNCATED, value->length,
                               .text = value->data};
    case KIND_STRUCT:
        return (struct scalar){SCALAR_STRUCT};
    default:
        return integer(value->u);
    }
}

static struct scalar read_leaf(struct evaluation *state, const struct binding *binding)
{
    const struct event *event = state->event;
    const struct scalar missing = {SCALAR_MISSING};
    switch (binding->meaning) {
    case MEANS_CONSTANT:
        return binding->constant;
    case MEANS_FIELD:
        return read_field(state, binding);
    case MEANS_TS:
        return integer(event->ts);
    case MEANS_CPU:
        return event->cpu >= 0 ? integer(host_local_cpu(event->host, event->cpu)) : missing;
    case MEANS_PID:
        return event->task ? integer(host_local_id(event->host, event->task->pid)) : missing;
    case MEANS_TID:
        return event->task ? integer(host_local_id(event->host, event->task->tid)) : missing;
    case MEANS_COMM:
        return event->task ? text(event->task->comm) : missing;
    case MEANS_EVENT:
        return text(event->type->name);
    case MEANS_HOST:
        return event->host ? text(event->host->name) : missing;
    default:
        return missing;
    }
}

static struct scalar evaluate(struct evaluation *state, uint32_t index)
{
    const struct node *node = &state->nodes[index];
    if (node->kind <= NODE_NAME)
        return read_leaf(state, &state->bindings[index]);
    struct scalar left = evaluate(state, node->left);
    if (node->kind == NODE_NEGATE && left.kind == SCALAR_FLOAT) {
        left.real = -left.real;
        return left;
    }
    struct scalar right = node->kind == NODE_NEGATE ? left : evaluate(state, node->right);
    if (left.kind != SCALAR_INTEGER || right.kind != SCALAR_INTEGER)
        return (struct scalar){SCALAR_MISSING};
    return integer(node->kind == NODE_NEGATE    ? -left.integer
                   : node->kind == NODE_BIT_AND ? left.integer & right.integer
                                                : left.integer | right.integer);
}

#define ORDER_OF(a, b)                                                                             \
    ((a) < (b)    ? ORDER_LESS                                                                     \
     : (a) > (b)  ? ORDER_GREATER                                                                  \
     : (a) == (b) ? ORDER_EQUAL                                                                    \
                  : ORDER_DIFFERENT)

/* A truncated text is longer than what is left of it, but by what is not known. */
static enum order compare_texts(const struct scalar *left, const struct scalar *right)
{
    uint32_t shared = MIN(left->length, right->length);
    int difference = shared ? memcmp(left->text, right->text, shared) : 0;
    if (difference)
        return difference < 0 ? ORDER_LESS : ORDER_GREATER;
    bool left_ended = left->length == shared && !left->is_partial;
    bool right_ended = right->length == shared && !right->is_partial;
    if (left_ended)
        return right_ended ? ORDER_EQUAL : ORDER_LESS;
    return right_ended ? ORDER_GREATER : ORDER_NONE;
}

/* A long double holds every 64-bit integer. Beside a single, 0.1 means the single nearest to it. */
static long double widen(const struct scalar *number, const struct scalar *other)
{
    if (number->kind == SCALAR_INTEGER)
        return (long double)number->integer;
    return other->is_partial ? (float)number->real : number->real;
}

static bool is_number(const struct scalar *scalar)
{
    return scalar->kind == SCALAR_INTEGER || scalar->kind == SCALAR_FLOAT;
}

static bool is_null(const struct scalar *scalar)
{
    return scalar->kind == SCALAR_NULL || (scalar->kind == SCALAR_INTEGER && !scalar->integer);
}

enum order filter_compare(const struct scalar *left, const struct scalar *right)
{
    if (left->kind == SCALAR_INTEGER && right->kind == SCALAR_INTEGER)
        return ORDER_OF(left->integer, right->integer);
    if (left->kind == SCALAR_MISSING || right->kind == SCALAR_MISSING)
        return ORDER_NONE;
    if (left->kind == SCALAR_TEXT && right->kind == SCALAR_TEXT)
        return compare_texts(left, right);
    if (is_number(left) && is_number(right))
        return ORDER_OF(widen(left, right), widen(right, left));
    if (left->kind == SCALAR_NULL || right->kind == SCALAR_NULL)
        return is_null(left) && is_null(right) ? ORDER_EQUAL : ORDER_DIFFERENT;
    return ORDER_NONE;
}

static enum order match_glob(const struct field *field, struct scalar subject,
                             const struct scalar *pattern)
{
    if (field && field->kind == KIND_ENUM && subject.kind == SCALAR_INTEGER)
        subject = text(field_label(field, (int64_t)subject.integer));
    if (subject.kind != SCALAR_TEXT || pattern->kind != SCALAR_TEXT)
        return ORDER_NONE;
    return filter_glob(pattern, &subject) ? ORDER_EQUAL : ORDER_DIFFERENT;
}

static bool is_true(struct evaluation *state, uint32_t index)
{
    const struct node *node = &state->nodes[index];
    const struct label *label =
        node->kind == NODE_BIT_AND ? state->bindings[node->right].label : NULL;
    struct scalar value = evaluate(state, label ? node->left : index);
    if (label)
        return value.kind == SCALAR_INTEGER &&
               (value.integer & filter_label_mask(label)) == label->value;
    switch (value.kind) {
    case SCALAR_INTEGER:
        return value.integer != 0;
    case SCALAR_FLOAT:
        return value.real != 0;
    case SCALAR_TEXT:
        return value.length || value.is_partial;
    default:
        return value.kind == SCALAR_STRUCT;
    }
}

static bool passes(struct evaluation *state, const struct node *test)
{
    if (test->kind == NODE_TRUTH)
        return is_true(state, test->left);
    struct scalar left = evaluate(state, test->left);
    struct scalar right = evaluate(state, test->right);
    if (test->kind == NODE_GLOB)
        return match_glob(state->bindings[test->left].field, left, &right) & test->accepted;
    return filter_compare(&left, &right) & test->accepted;
}

static bool holds(struct evaluation *state, uint32_t index)
{
    const struct node *node = &state->nodes[index];
    if (node->kind == NODE_NOT)
        return !holds(state, node->left);
    if (node->kind == NODE_AND)
        return holds(state, node->left) && holds(state, node->right);
    if (node->kind == NODE_OR)
        return holds(state, node->left) || holds(state, node->right);
    if (state->bindings[index].has_too_many_searches)
        return false;
    state->choices_made = state->choices_kept = 0;
    do {
        if (passes(state, node))
            return true;
    } while (next_choice(state));
    return false;
}

struct scalar filter_evaluate(const struct node *nodes, const struct binding *bindings,
                              const struct event_type *type, uint32_t index)
{
    const struct value none = {.state = VALUE_ABSENT};
    struct evaluation state = {nodes, bindings, &(struct event){.type = type, .values = &none}};
    return nodes[index].kind >= NODE_TRUTH ? integer(holds(&state, index))
                                           : evaluate(&state, index);
}

const char *filter_next_name(const struct filter *filter, size_t *position)
{
    while (*position < filter->nodes.count) {
        const struct node *node = &filter->nodes.items[(*position)++];
        if (node->kind == NODE_NAME &&
            field_index(filter_header, FILTER_HEADER_COUNT, node->constant.text) < 0)
            return node->constant.text;
    }
    return NULL;
}

bool filter_names(const struct filter *filter, const char *field)
{
    const char *name;
    for (size_t position = 0; (name = filter_next_name(filter, &position));) {
        const char *rest = after_prefix(after_prefix(name, "fields.") ?: name, field);
        if (rest && strchr(".[", *rest))
            return true;
    }
    return false;
}

bool filter_matches(struct filter *filter, const struct event *event)
{
    uintptr_t key = (uintptr_t)event->type;
    struct binding *bindings = map_get(&filter->bindings, key);
    if (UNLIKELY(!bindings)) {
        bindings =
            map_get_or_allocate(&filter->bindings, key, filter->nodes.count * sizeof *bindings);
        if (!bindings)
            return true; /* too many events are better than events dropped in silence */
        filter_bind(filter, event->type, bindings);
    }
    struct evaluation state; /* no initializer, which would clear the choices for every event */
    state.nodes = filter->nodes.items;
    state.bindings = bindings;
    state.event = event;
    return holds(&state, (uint32_t)filter->nodes.count - 1);
}
