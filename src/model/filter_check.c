/* Finds the names and tests that can match in none of a set of types, and explains them. */
#include "model/filter_tree.h"

enum {
    LIST_WIDTH = 90,
};

/* What the types taken together say of a node. */
struct verdict {
    bool is_known;             /* a name that means something */
    bool is_complete;          /* a test whose names all do, in one type */
    bool is_possible;          /* a test whose operands go together, in one type */
    const struct field *field; /* of a test: one of its fields, for the message */
};

struct names {
    ARRAY(const char *) list;
    struct arena arena;
};

static enum scalar_kind field_scalar_kind(const struct field *field)
{
    switch (field->kind) {
    case KIND_FLOAT:
        return SCALAR_FLOAT;
    case KIND_STRING:
    case KIND_BYTES:
        return SCALAR_TEXT;
    case KIND_STRUCT:
        return SCALAR_STRUCT;
    default:
        return SCALAR_INTEGER;
    }
}

static enum scalar_kind operand_kind(const struct node *nodes, const struct binding *bindings,
                                     uint32_t index)
{
    const struct node *node = &nodes[index];
    if (node->kind <= NODE_NAME)
        return bindings[index].field ? field_scalar_kind(bindings[index].field)
                                     : bindings[index].constant.kind;
    enum scalar_kind left = operand_kind(nodes, bindings, node->left);
    if (node->kind == NODE_NEGATE)
        return left == SCALAR_INTEGER || left == SCALAR_FLOAT ? left : SCALAR_MISSING;
    bool are_integers =
        left == SCALAR_INTEGER && operand_kind(nodes, bindings, node->right) == left;
    return are_integers ? SCALAR_INTEGER : SCALAR_MISSING;
}

static bool is_possible(const struct node *nodes, const struct binding *bindings,
                        const struct node *test)
{
    enum scalar_kind left = operand_kind(nodes, bindings, test->left);
    enum scalar_kind right = operand_kind(nodes, bindings, test->right);
    const struct field *field = bindings[test->left].field;
    if (left == SCALAR_MISSING || right == SCALAR_MISSING)
        return false;
    if (test->kind == NODE_GLOB)
        return right == SCALAR_TEXT && (left == SCALAR_TEXT || (field && field->kind == KIND_ENUM));
    if (test->kind == NODE_TRUTH || left == SCALAR_NULL || right == SCALAR_NULL)
        return true;
    return left != SCALAR_STRUCT && right != SCALAR_STRUCT &&
           (left == SCALAR_TEXT) == (right == SCALAR_TEXT);
}

static bool has_labels(const struct field *field)
{
    return field && (field->kind == KIND_ENUM || field->kind == KIND_FLAGS) && field->count;
}

static void judge(const struct filter *filter, const struct binding *bindings,
                  struct verdict *verdicts)
{
    const struct node *nodes = filter->nodes.items;
    for (uint32_t test = 0; test < filter->nodes.count; test++) {
        if (!node_is_test(&nodes[test]))
            continue;
        bool is_complete = true;
        for (uint32_t i = nodes[test].first; i < test; i++) {
            bool is_known = nodes[i].kind != NODE_NAME || bindings[i].meaning != MEANS_NOTHING;
            verdicts[i].is_known |= is_known;
            is_complete &= is_known;
            const struct field *field = bindings[i].field;
            if (field &&
                (!verdicts[test].field || (has_labels(field) && !has_labels(verdicts[test].field))))
                verdicts[test].field = field;
        }
        verdicts[test].is_complete |= is_complete;
        verdicts[test].is_possible |= is_possible(nodes, bindings, &nodes[test]);
    }
}

/* The lists only help, so a name is left out where there is no memory for it. */
static void names_add(struct names *names, const char *name)
{
    const char *copy = arena_copy_text(&names->arena, name);
    if (copy)
        (void)ARRAY_PUSH(&names->list, copy);
}

static void names_deinit(struct names *names)
{
    free(names->list.items);
    arena_deinit(&names->arena);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct error *hint_names(struct error *error, const char *title, struct names *names)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!names->list.count)
        return error;
    qsort(names->list.items, names->list.count, sizeof *names->list.items, compare_names);
    buffer_append_text(&text, title);
    for (size_t i = 0, line_start = 0; i < names->list.count; i++) {
        const char *name = names->list.items[i];
        if (i && strcmp(name, names->list.items[i - 1]) == 0)
            continue;
        bool wraps = text.size - line_start + strlen(name) > LIST_WIDTH;
        line_start = wraps ? text.size : line_start;
        buffer_printf(&text, "%s%s%s", i ? "," : "", wraps ? "\n  " : " ", name);
    }
    return error_hint(error, "%s", buffer_text(&text));
}

static void add_paths(struct names *names, struct buffer *path, const struct field *field)
{
    size_t size = path->size;
    buffer_printf(path, "%s%s", size ? "." : "", field->name);
    for (; field->kind == KIND_SEQUENCE; field = field->members)
        buffer_append_text(path, "[N]");
    if (field->kind != KIND_STRUCT)
        names_add(names, buffer_text(path));
    for (uint32_t i = 0; field->kind == KIND_STRUCT && i < field->count; i++)
        add_paths(names, path, &field->members[i]);
    path->size = size;
}

/* Lists all fields; of the one that `name` starts with, the members. */
static struct error *hint_fields(struct error *error, const char *name,
                                 const struct event_type *const *types, size_t count)
{
    CLEANUP(names_deinit) struct names names = {0};
    AUTO_BUFFER struct buffer path = {0};
    size_t length = strcspn(name, ".[");
    for (size_t i = 0; i < count; i++) {
        for (uint32_t j = 0; j < types[i]->field_count; j++) {
            const struct field *field = &types[i]->fields[j];
            path.size = 0;
            if (field_index(filter_header, FILTER_HEADER_COUNT, field->name) >= 0)
                buffer_append_text(&path, "fields");
            if (path.size || (strlen(field->name) == length && !strncmp(name, field->name, length)))
                add_paths(&names, &path, field);
            else
                names_add(&names, field->name);
        }
    }
    error = error_hint(error, "every event has: ts, cpu, pid, tid, comm, event");
    return hint_names(error, "the other fields are:", &names);
}

/* The labels of every field that has this name, since types differ in them. */
static void add_labels(struct names *names, const char *name, const struct field *fields,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct field *field = &fields[i];
        if (field->kind == KIND_STRUCT || field->kind == KIND_SEQUENCE)
            add_labels(names, name, field->members, field->count);
        else if (has_labels(field) && field->name && name && strcmp(field->name, name) == 0)
            for (uint32_t j = 0; j < field->count; j++)
                names_add(names, field->labels[j].name);
    }
}

static struct error *hint_labels(struct error *error, const struct field *field,
                                 const struct event_type *const *types, size_t count)
{
    CLEANUP(names_deinit) struct names names = {0};
    for (size_t i = 0; has_labels(field) && i < count; i++)
        add_labels(&names, field->name, types[i]->fields, types[i]->field_count);
    return hint_names(error, "its values are named:", &names);
}

static const char *describe(const struct field *field)
{
    enum scalar_kind kind = field_scalar_kind(field);
    return kind == SCALAR_TEXT     ? "its field is text; compare it with a quoted string"
           : kind == SCALAR_STRUCT ? "its field is a struct; name one of the members"
           : kind == SCALAR_FLOAT  ? "its field is a float; compare it with a number"
                                   : "its field is an integer; compare it with a number";
}

static struct error *explain(const struct filter *filter, uint32_t test,
                             const struct verdict *verdicts, const struct event_type *const *types,
                             size_t count)
{
    const struct node *nodes = filter->nodes.items;
    const struct field *field = verdicts[test].field;
    for (uint32_t i = nodes[test].first; i < test; i++) {
        if (verdicts[i].is_known)
            continue;
        const char *name = nodes[i].constant.text;
        if (has_labels(field))
            return hint_labels(
                error_usage("'%s' in the filter is neither a field nor a value of '%s'", name,
                            field->name ? field->name : "the array"),
                field, types, count);
        struct error *error = error_usage("unknown field '%s' in the filter", name);
        if (field && field_scalar_kind(field) == SCALAR_TEXT)
            error = error_hint(error, "if it is meant as text, quote it: \"%s\"", name);
        return hint_fields(error, name, types, count);
    }
    const char *cause = !verdicts[test].is_complete ? "no event has all of its names"
                        : field                     ? describe(field)
                                                    : "its operands do not go together";
    return hint_labels(error_usage("the filter's test '%.*s' can never hold: %s",
                                   (int)(nodes[test].end - nodes[test].start),
                                   filter->text + nodes[test].start, cause),
                       field, types, count);
}

static struct error *check_searches(const struct filter *filter, const struct binding *bindings)
{
    for (uint32_t i = 0; i < filter->nodes.count; i++) {
        const struct node *test = &filter->nodes.items[i];
        if (bindings[i].has_too_many_searches)
            return error_usage("the filter's test '%.*s' searches more than %d arrays at once\n"
                               "give some of them an index, such as [0]",
                               (int)(test->end - test->start), filter->text + test->start,
                               FILTER_SEARCHES_MAX);
    }
    return NULL;
}

struct error *filter_check(const struct filter *filter, const struct event_type *const *types,
                           size_t count)
{
    static const struct event_type header_only = {""};
    AUTO_FREE struct binding *bindings = calloc(filter->nodes.count, sizeof *bindings);
    AUTO_FREE struct verdict *verdicts = calloc(filter->nodes.count, sizeof *verdicts);
    if (!bindings || !verdicts)
        return error_no_memory();
    for (size_t i = 0; i <= count; i++) {
        filter_bind(filter, i < count ? types[i] : &header_only, bindings);
        judge(filter, bindings, verdicts);
        TRY(check_searches(filter, bindings));
    }
    for (uint32_t i = 0; i < filter->nodes.count; i++)
        if (node_is_test(&filter->nodes.items[i]) && !verdicts[i].is_possible)
            return explain(filter, i, verdicts, types, count);
    return NULL;
}
