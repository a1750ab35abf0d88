#include "model/call_errors.h"
#include "model/filter_tree.h"

const struct field filter_header[FILTER_HEADER_COUNT] = {
    {"ts", KIND_UNSIGNED}, {"cpu", KIND_SIGNED},  {"pid", KIND_SIGNED},
    {"tid", KIND_SIGNED},  {"comm", KIND_STRING}, {"event", KIND_STRING},
};

static bool add_step(struct binding *binding, uint32_t index, const struct field *field)
{
    if (binding->depth == FILTER_PATH_MAX)
        return false;
    binding->path[binding->depth++] = index;
    binding->field = field;
    return true;
}

/* A name may itself hold dots and brackets, so the longest that fits wins. */
static bool step_to_member(struct binding *binding, const struct field *fields, uint32_t count,
                           const char **path)
{
    size_t longest = 0;
    uint32_t best = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t length = strlen(fields[i].name);
        if (length > longest && strncmp(*path, fields[i].name, length) == 0 &&
            strchr(".[", (*path)[length])) {
            longest = length;
            best = i;
        }
    }
    *path += longest;
    return longest && add_step(binding, best, &fields[best]);
}

static bool step_to_element(struct binding *binding, const char **path)
{
    uint32_t index = ANY_ELEMENT;
    if (strncmp(*path, "[*]", 3) == 0) {
        *path += 3;
    } else if (**path == '[') {
        char *end;
        index = (uint32_t)strtoul(*path + 1, &end, 10);
        if (*end != ']')
            return false;
        *path = end + 1;
    }
    return add_step(binding, index, binding->field->members);
}

static bool bind_path(struct binding *binding, const struct event_type *type, const char *path)
{
    struct binding found = {MEANS_FIELD};
    bool fits = step_to_member(&found, type->fields, type->field_count, &path);
    while (fits && (*path || found.field->kind == KIND_SEQUENCE)) {
        if (found.field->kind == KIND_SEQUENCE)
            fits = step_to_element(&found, &path);
        else
            fits = found.field->kind == KIND_STRUCT && *path++ == '.' &&
                   step_to_member(&found, found.field->members, found.field->count, &path);
    }
    if (fits)
        *binding = found;
    return fits;
}

static void bind_field(struct binding *binding, const struct event_type *type, const char *name)
{
    static const char prefix[] = "fields.";
    int header = field_index(filter_header, FILTER_HEADER_COUNT, name);
    static const struct field host = {"host", KIND_STRING};
    if (strcmp(name, host.name) == 0)
        *binding = (struct binding){MEANS_HOST, .field = &host};
    if (header >= 0)
        *binding = (struct binding){MEANS_TS + header, .field = &filter_header[header]};
    else if (strncmp(name, prefix, strlen(prefix)) != 0 ||
             !bind_path(binding, type, name + strlen(prefix)))
        bind_path(binding, type, name);
}

static struct binding integer_constant(__int128 number)
{
    return (struct binding){MEANS_CONSTANT, {SCALAR_INTEGER, .integer = number}};
}

static bool bind_label(struct binding *binding, const struct field *field, const char *name)
{
    if (!field || (field->kind != KIND_ENUM && field->kind != KIND_FLAGS))
        return false;
    for (const struct label *label = field->labels; label != field->labels + field->count;
         label++) {
        if (strcmp(label->name, name) == 0) {
            *binding = integer_constant(field->kind == KIND_ENUM ? (__int128)(int64_t)label->value
                                                                 : (__int128)label->value);
            binding->label = field->kind == KIND_FLAGS ? label : NULL;
            return true;
        }
    }
    return false;
}

static void bind_word(struct binding *binding, const char *name)
{
    int code = call_error_find(name);
    if (code) {
        *binding = integer_constant(code);
        binding->is_error_name = true;
    } else if (!strcmp(name, "true") || !strcmp(name, "false")) {
        *binding = integer_constant(name[0] == 't');
    } else if (!strcmp(name, "NULL") || !strcmp(name, "null")) {
        *binding = (struct binding){MEANS_CONSTANT, {SCALAR_NULL}};
    }
}

/* A result holds an error as a negative number, which is what `ret == ENOENT` must mean. */
static void negate_error_name(struct binding *name, const struct binding *other)
{
    if (name->is_error_name && other->field && other->depth == 1 &&
        strcmp(other->field->name, "ret") == 0)
        name->constant.integer = -name->constant.integer;
}

/* Words and strings that are not fields may be labels of the fields in the same test. */
static void bind_constants(const struct filter *filter, uint32_t test, struct binding *bindings)
{
    const struct node *nodes = filter->nodes.items;
    for (uint32_t i = nodes[test].first; i < test; i++) {
        if (nodes[i].constant.kind != SCALAR_TEXT || bindings[i].field)
            continue;
        bool found = false;
        for (uint32_t j = nodes[test].first; nodes[test].kind != NODE_GLOB && !found && j < test;
             j++)
            found = bind_label(&bindings[i], bindings[j].field, nodes[i].constant.text);
        if (!found && nodes[i].kind == NODE_NAME)
            bind_word(&bindings[i], nodes[i].constant.text);
    }
    negate_error_name(&bindings[nodes[test].left], &bindings[nodes[test].right]);
    negate_error_name(&bindings[nodes[test].right], &bindings[nodes[test].left]);
}

static unsigned count_searches(const struct binding *bindings, uint32_t first, uint32_t end)
{
    unsigned count = 0;
    for (uint32_t i = first; i < end; i++) {
        bool searches = false;
        for (uint32_t step = 0; step < bindings[i].depth; step++)
            searches |= bindings[i].path[step] == ANY_ELEMENT;
        count += searches;
    }
    return count;
}

void filter_bind(const struct filter *filter, const struct event_type *type,
                 struct binding *bindings)
{
    for (uint32_t i = 0; i < filter->nodes.count; i++) {
        const struct node *node = &filter->nodes.items[i];
        bindings[i] = (struct binding){MEANS_NOTHING};
        if (node->kind == NODE_CONSTANT)
            bindings[i] = (struct binding){MEANS_CONSTANT, node->constant};
        else if (node->kind == NODE_NAME)
            bind_field(&bindings[i], type, node->constant.text);
        else if (node_is_test(node))
            bind_constants(filter, i, bindings);
        bindings[i].has_too_many_searches =
            node_is_test(node) && count_searches(bindings, node->first, i) > FILTER_SEARCHES_MAX;
    }
}
