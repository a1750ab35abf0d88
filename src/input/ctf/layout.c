#include "input/ctf/layout.h"

enum {
    SLOTS_MAX = 4096,
    RANGE_LABELS_MAX = 1024, /* the model names single values; those of a wider range get no name */
    CHOICES_WORK_MAX = 1 << 22,
};

static bool fail(struct layout_maker *maker, const char *what, const char *name)
{
    tokens_fail(maker->faults, "in %.40s, %s '%.40s'", maker->owner, what, name);
    return false;
}

/* One leading underscore only keeps a name apart from TSDL's keywords. */
static const char *plain_name(const char *name)
{
    return name + (name[0] == '_');
}

static struct ctf_node *find_member(const struct ctf_node *node, const char *name, size_t length)
{
    for (uint32_t i = 0; node && node->operation == READ_STRUCT && i < node->count; i++) {
        const char *own = node->members[i].field->name;
        if (strncmp(own, name, length) == 0 && !own[length])
            return &node->members[i];
    }
    return NULL;
}

struct ctf_node *ctf_layout_member(const struct ctf_node *node, const char *name)
{
    return find_member(node, name, strlen(name));
}

const struct ctf_node *ctf_layout_find_role(const struct ctf_node *node, enum ctf_role role)
{
    const struct ctf_node *found = node->type->roles >> role & 1 ? node : NULL;
    for (uint32_t i = 0; !found && node->operation == READ_STRUCT && i < node->count; i++)
        found = ctf_layout_find_role(&node->members[i], role);
    return found;
}

static struct ctf_node *follow(struct ctf_node *node, const char *path)
{
    while (node && *path) {
        path = plain_name(path);
        size_t length = strcspn(path, ".");
        node = find_member(node, path, length);
        path += length + (path[length] != 0);
    }
    return node;
}

/* A relative path is sought in the structs around it, and then in the scopes before. */
static struct ctf_node *find_target(const struct layout_maker *maker, const char *path)
{
    static const char *const prefixes[SCOPE_COUNT] = {
        "trace.packet.header.",  "stream.packet.context.", "stream.event.header.",
        "stream.event.context.", "event.context.",         "event.fields.",
    };
    for (unsigned scope = 0; scope <= maker->scope; scope++)
        if (strncmp(path, prefixes[scope], strlen(prefixes[scope])) == 0)
            return follow(maker->scopes[scope], path + strlen(prefixes[scope]));
    struct ctf_node *found = NULL;
    for (unsigned depth = maker->depth; depth-- && !found;)
        found = follow(maker->open[depth], path);
    for (unsigned scope = maker->scope; scope-- && !found;)
        found = follow(maker->scopes[scope], path);
    return found;
}

static bool give_slot(struct layout_maker *maker, struct ctf_node *node)
{
    if (node->slot == NO_SLOT && maker->slot_count == SLOTS_MAX)
        return fail(maker, "too many fields are referred to, up to", node->field->name);
    if (node->slot == NO_SLOT)
        node->slot = ++maker->slot_count;
    return true;
}

static const struct ctf_node *resolve(struct layout_maker *maker, struct ctf_node *node)
{
    const char *path = node->type->reference ? node->type->reference : "";
    struct ctf_node *target = find_target(maker, path);
    if (!node_is_integer(target)) {
        fail(maker, "no earlier integer is called", path);
        return NULL;
    }
    if (!give_slot(maker, target))
        return NULL;
    node->source = target->slot;
    return target;
}

static bool is_open(const struct layout_maker *maker, const struct ctf_node *node)
{
    for (unsigned depth = 0; depth < maker->depth; depth++)
        if (maker->open[depth] == node)
            return true;
    return false;
}

/*
 * A path of CTF 2 may lead into every option of a variant. Only one of those is read, so they all
 * get the same slot. Within what is still open, the path leads to where the reader is.
 */
static bool bind_targets(struct layout_maker *maker, struct ctf_node *from,
                         const char *const *names, uint32_t count, uint32_t *slot)
{
    if (!from)
        return false;
    if (from->operation == READ_STRUCT)
        return count &&
               bind_targets(maker, ctf_layout_member(from, *names), names + 1, count - 1, slot);
    if (node_is_integer(from)) {
        from->slot = from->slot ?: *slot;
        if (count || !give_slot(maker, from) || (*slot && *slot != from->slot))
            return false;
        *slot = from->slot;
        return true;
    }
    if (is_open(maker, from))
        return from->count &&
               bind_targets(maker, &from->members[from->count - 1], names, count, slot);
    bool is_bound = from->count && from->operation != READ_ARRAY;
    for (uint32_t i = 0; is_bound && i < from->count; i++)
        is_bound = bind_targets(maker, &from->members[i], names, count, slot);
    return is_bound;
}

static bool locate(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_location *location = node->type->location;
    struct ctf_node *start = location->origin <= (int)maker->scope && !location->steps_out
                                 ? maker->scopes[location->origin]
                                 : NULL;
    uint32_t steps = location->steps_out;
    for (unsigned depth = maker->depth; location->origin == SCOPE_COUNT && !start && depth--;)
        if (maker->open[depth]->operation == READ_STRUCT && !steps--)
            start = maker->open[depth];
    return bind_targets(maker, start, location->names, location->count, &node->source) ||
           fail(maker, "no earlier integer is called", location->names[location->count - 1]);
}

static uint64_t label_count(const struct ctf_range *range)
{
    return range->high - range->low < RANGE_LABELS_MAX ? range->high - range->low + 1 : 0;
}

/* The ranges of a bit map are those of its bits' places. */
static bool make_labels(struct layout_maker *maker, const struct ctf_type *type,
                        struct field *field)
{
    size_t count = 0;
    for (uint32_t i = 0; i < type->range_count; i++)
        count += label_count(&type->ranges[i]);
    struct label *labels = tokens_allocate(maker->faults, (count + 1) * sizeof *labels);
    field->kind = type->kind == CTF_ENUM ? KIND_ENUM : KIND_FLAGS;
    field->labels = labels;
    for (uint32_t i = 0; labels && i < type->range_count; i++) {
        const struct ctf_range *range = &type->ranges[i];
        for (uint64_t value = range->low; value - range->low < label_count(range); value++)
            if (type->kind == CTF_ENUM || value < 64)
                labels[field->count++] = (struct label){
                    range->name, type->kind == CTF_ENUM ? value : UINT64_C(1) << value};
    }
    return labels;
}

static enum header_role role_in_header(const struct layout_maker *maker,
                                       const struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    const char *name = node->field->name;
    if (maker->metadata->is_version_2)
        return type->roles >> CTF_ROLE_TIME & 1       ? ROLE_CLOCK
               : type->roles >> CTF_ROLE_EVENT_ID & 1 ? ROLE_ID
                                                      : ROLE_NONE;
    return type->clock || !strcmp(name, "timestamp") ? ROLE_CLOCK
           : !strcmp(name, "id")                     ? ROLE_ID
                                                     : ROLE_NONE;
}

/* A location binds the numbers in a variant's options itself, so that they can share a slot. */
static bool is_in_option(const struct layout_maker *maker)
{
    for (unsigned depth = 0; maker->metadata->is_version_2 && depth < maker->depth; depth++)
        if (maker->open[depth]->operation == READ_VARIANT)
            return true;
    return false;
}

static bool make_integer(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    bool is_odd = type->kind == CTF_BOOL || type->is_reversed || type->is_variable;
    node->operation = is_odd ? READ_ODD_INTEGER : type->is_signed ? READ_SIGNED : READ_UNSIGNED;
    node->field->kind = type->kind == CTF_BOOL ? KIND_BOOL
                        : type->is_signed      ? KIND_SIGNED
                                               : KIND_UNSIGNED;
    node->field->display = type->display;
    if (maker->scope <= SCOPE_STREAM_CONTEXT && !is_in_option(maker) && !give_slot(maker, node))
        return false;
    if (maker->scope > SCOPE_EVENT_HEADER)
        return (type->kind != CTF_ENUM && type->kind != CTF_BIT_MAP) ||
               make_labels(maker, type, node->field);
    maker->clock = type->clock ? type->clock : maker->clock;
    if (maker->scope == SCOPE_EVENT_HEADER)
        node->role = role_in_header(maker, node);
    return true;
}

static bool make_node(struct layout_maker *maker, struct ctf_node *node);

/* `count` grows as they are made, so that a reference finds only those before it. */
static bool make_members(struct layout_maker *maker, struct ctf_node *node,
                         const struct ctf_member *members, uint32_t count)
{
    if (maker->depth >= maker->depth_limit) {
        maker->faults->is_unsupported |= !maker->faults->fault[0];
        return fail(maker, "fields nested as deeply as", node->field->name);
    }
    struct field *fields = tokens_allocate(maker->faults, (count + 1) * sizeof *fields);
    node->members = tokens_allocate(maker->faults, (count + 1) * sizeof *node->members);
    node->field->members = fields;
    node->field->count = count;
    bool is_sound = fields && node->members;
    maker->open[maker->depth++] = node;
    for (uint32_t i = 0; is_sound && i < count; i++) {
        fields[i].name =
            maker->metadata->is_version_2 ? members[i].name : plain_name(members[i].name);
        node->members[i] =
            (struct ctf_node){READ_STRUCT, .type = members[i].type, .field = &fields[i]};
        /* A path may lead through a struct that is still open, and in CTF 2 through the like. */
        node->count = i + (members[i].type->kind == CTF_STRUCT || maker->metadata->is_version_2);
        is_sound = make_node(maker, &node->members[i]);
    }
    node->count = is_sound ? count : 0;
    maker->depth--;
    return is_sound;
}

static bool make_array(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type, *element = type->element;
    const char *constant = type->reference && !strncmp(type->reference, "env.", 4)
                               ? ctf_environment(maker->metadata, type->reference + 4)
                               : NULL;
    node->length = constant ? strtoull(constant, NULL, 10) : type->length;
    if (type->location ? !locate(maker, node)
                       : type->reference && !constant && !resolve(maker, node))
        return false;
    if (type->kind != CTF_ARRAY) {
        node->operation = type->kind == CTF_BLOB ? READ_BYTES
                          : type->size > 8       ? READ_WIDE_TEXT
                                                 : READ_TEXT;
        node->field->kind = type->kind == CTF_BLOB ? KIND_BYTES : KIND_STRING;
        return true;
    }
    if (element->kind == CTF_INTEGER && element->is_text && element->size == 8 &&
        element->alignment == 8) {
        node->operation = READ_TEXT;
        node->field->kind = KIND_STRING;
        return true;
    }
    node->operation = READ_ARRAY;
    node->field->kind = KIND_SEQUENCE;
    return make_members(maker, node, &(struct ctf_member){"element", element}, 1);
}

static bool names_option(const char *label, const char *option)
{
    return !strcmp(label, option) || !strcmp(label, plain_name(option)) ||
           !strcmp(plain_name(label), option);
}

/* In the model it is a struct of which one member is present. */
static bool make_variant(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    const struct ctf_node *tag = resolve(maker, node);
    if (!tag || tag->type->kind != CTF_ENUM ||
        (uint64_t)tag->type->range_count * type->count > CHOICES_WORK_MAX)
        return fail(maker, "there is no enum of a usable size for the variant", node->field->name);
    struct variant_choice *choices =
        tokens_allocate(maker->faults, (tag->type->range_count + 1) * sizeof *choices);
    node->operation = READ_VARIANT;
    node->field->kind = KIND_STRUCT;
    node->choices = choices;
    for (uint32_t i = 0; choices && i < tag->type->range_count; i++) {
        const struct ctf_range *range = &tag->type->ranges[i];
        uint32_t option = 0;
        while (option < type->count && !names_option(range->name, type->members[option].name))
            option++;
        if (option < type->count)
            choices[node->choice_count++] =
                (struct variant_choice){range->low, range->high - range->low, option};
    }
    return choices && make_members(maker, node, type->members, type->count);
}

/* A variant or an optional of CTF 2, which has its selector's ranges itself. */
static bool make_selected(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    struct variant_choice *choices =
        tokens_allocate(maker->faults, (type->range_count + 1) * sizeof *choices);
    if (!choices || !locate(maker, node))
        return false;
    for (const struct ctf_range *range = type->ranges; node->choice_count < type->range_count;
         range++)
        choices[node->choice_count++] =
            (struct variant_choice){range->low, range->high - range->low, range->option};
    node->choices = choices;
    node->operation = type->kind == CTF_VARIANT ? READ_VARIANT : READ_OPTIONAL;
    node->field->kind = KIND_STRUCT;
    if (type->kind == CTF_VARIANT)
        return make_members(maker, node, type->members, type->count);
    if (!make_members(maker, node, &(struct ctf_member){node->field->name, type->element}, 1))
        return false;
    *node->field = *node->members->field;
    return true;
}

static bool make_node(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    node->alignment = type->alignment;
    node->size = (uint8_t)type->size;
    node->is_big_endian = (type->order ? type->order : maker->metadata->order) == ORDER_BIG;
    switch (type->kind) {
    case CTF_INTEGER:
    case CTF_ENUM:
    case CTF_BOOL:
    case CTF_BIT_MAP:
        return make_integer(maker, node);
    case CTF_FLOAT:
        node->operation = READ_FLOAT;
        node->field->kind = KIND_FLOAT;
        node->field->display = type->size == 32 ? DISPLAY_SINGLE : DISPLAY_PLAIN;
        return true;
    case CTF_STRING:
        node->operation = type->size > 8 ? READ_WIDE_STRING : READ_STRING;
        node->field->kind = KIND_STRING;
        return true;
    case CTF_ARRAY:
    case CTF_TEXT:
    case CTF_BLOB:
        return make_array(maker, node);
    case CTF_VARIANT:
        return type->location ? make_selected(maker, node) : make_variant(maker, node);
    case CTF_OPTIONAL:
        return make_selected(maker, node);
    default:
        node->operation = READ_STRUCT;
        node->field->kind = KIND_STRUCT;
        return make_members(maker, node, type->members, type->count);
    }
}

bool ctf_layout_make(struct layout_maker *maker, enum ctf_scope scope, const struct ctf_type *type)
{
    static const struct ctf_type empty = {CTF_STRUCT, 1};
    struct ctf_node *node = maker->scopes[scope] = tokens_allocate(maker->faults, sizeof *node);
    struct field *field = tokens_allocate(maker->faults, sizeof *field);
    if (!node || !field)
        return false;
    field->name = "";
    *node = (struct ctf_node){.type = type ? type : &empty, .field = field};
    maker->scope = scope;
    /* Contexts end up inside a field. */
    maker->depth_limit = FIELD_DEPTH_MAX - (scope != SCOPE_FIELDS);
    return make_node(maker, node);
}
