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

static uint64_t label_count(const struct ctf_range *range)
{
    return range->high - range->low < RANGE_LABELS_MAX ? range->high - range->low + 1 : 0;
}

static bool make_labels(struct layout_maker *maker, const struct ctf_type *type,
                        struct field *field)
{
    size_t count = 0;
    for (uint32_t i = 0; i < type->count; i++)
        count += label_count(&type->ranges[i]);
    struct label *labels = tokens_allocate(maker->faults, (count + 1) * sizeof *labels);
    field->kind = KIND_ENUM;
    field->labels = labels;
    for (uint32_t i = 0; labels && i < type->count; i++)
        for (uint64_t step = 0; step < label_count(&type->ranges[i]); step++)
            labels[field->count++] =
                (struct label){type->ranges[i].name, type->ranges[i].low + step};
    return labels;
}

static bool make_integer(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    const char *name = node->field->name;
    node->operation = type->is_signed ? READ_SIGNED : READ_UNSIGNED;
    node->field->kind = type->is_signed ? KIND_SIGNED : KIND_UNSIGNED;
    node->field->display = type->display;
    if (maker->scope <= SCOPE_STREAM_CONTEXT && !give_slot(maker, node))
        return false;
    if (maker->scope > SCOPE_EVENT_HEADER)
        return type->kind != CTF_ENUM || make_labels(maker, type, node->field);
    maker->clock = type->clock ? type->clock : maker->clock;
    if (maker->scope == SCOPE_EVENT_HEADER)
        node->role = type->clock || !strcmp(name, "timestamp") ? ROLE_CLOCK
                     : !strcmp(name, "id")                     ? ROLE_ID
                                                               : ROLE_NONE;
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
        fields[i].name = plain_name(members[i].name);
        node->members[i] =
            (struct ctf_node){READ_STRUCT, .type = members[i].type, .field = &fields[i]};
        /* A path may lead through a struct that is still open. */
        node->count = i + (members[i].type->kind == CTF_STRUCT);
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
    if (type->reference && !constant && !resolve(maker, node))
        return false;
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
        (uint64_t)tag->type->count * type->count > CHOICES_WORK_MAX)
        return fail(maker, "there is no enum of a usable size for the variant", node->field->name);
    struct variant_choice *choices =
        tokens_allocate(maker->faults, (tag->type->count + 1) * sizeof *choices);
    node->operation = READ_VARIANT;
    node->field->kind = KIND_STRUCT;
    node->choices = choices;
    for (uint32_t i = 0; choices && i < tag->type->count; i++) {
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

static bool make_node(struct layout_maker *maker, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    node->alignment = type->alignment;
    node->size = (uint8_t)type->size;
    node->is_big_endian = (type->order ? type->order : maker->metadata->order) == ORDER_BIG;
    switch (type->kind) {
    case CTF_INTEGER:
    case CTF_ENUM:
        return make_integer(maker, node);
    case CTF_FLOAT:
        node->operation = READ_FLOAT;
        node->field->kind = KIND_FLOAT;
        node->field->display = type->size == 32 ? DISPLAY_SINGLE : DISPLAY_PLAIN;
        return true;
    case CTF_STRING:
        node->operation = READ_STRING;
        node->field->kind = KIND_STRING;
        return true;
    case CTF_ARRAY:
        return make_array(maker, node);
    case CTF_VARIANT:
        return make_variant(maker, node);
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
