#include "output/export/ctf/plan.h"

#include <ctype.h>

#include "output/export/ctf/lttng.h"
#include "output/export/ids.h"

struct ctf_planner {
    struct encoding_plan *plan;
    const struct event_type *type;
    struct arena *arena;
    struct map names; /* those of the struct in hand */
    struct buffer name;
    size_t sequences; /* that it is within */
    ARRAY(struct plan_node *) padded;
    bool failed;
};

/* Other characters than C allows become underscores, and a name that is taken gets a number. */
static const char *make_name(struct ctf_planner *planner, const char *prefix, const char *stem,
                             const char *suffix)
{
    struct buffer *name = &planner->name;
    name->size = 0;
    buffer_printf(name, "%s%s%s", prefix, *stem ? stem : "value", suffix);
    for (size_t i = 0; i < name->size; i++)
        name->data[i] = isascii(name->data[i]) && isalnum(name->data[i]) ? name->data[i] : '_';
    size_t size = name->size;
    if (map_get(&planner->names, hash_text(buffer_text(name), 0)))
        for (size_t number = planner->names.count + 1;
             !name->failed && map_get(&planner->names, hash_text(buffer_text(name), 0)); number++) {
            name->size = size;
            buffer_printf(name, "_%zu", number);
        }
    char *kept = arena_copy_text(planner->arena, buffer_text(name));
    planner->failed |= name->failed || !kept || !map_put(&planner->names, hash_text(kept, 0), kept);
    return kept ? kept : "";
}

/* NAME_length or _NAME_length, as LTTng has them just before a sequence, or nearly so. */
static const struct plan_node *find_length(const struct plan_node *parent,
                                           const struct plan_node *node)
{
    size_t size = strlen(node->name);
    const struct plan_node *first = node - MIN(node - parent->children, 4);
    for (const struct plan_node *earlier = first; earlier < node; earlier++) {
        const char *name = earlier->name + (earlier->name[0] == '_');
        if (earlier->kind == KIND_UNSIGNED && strncmp(name, node->name, size) == 0 &&
            strcmp(name + size, "_length") == 0)
            return earlier;
    }
    return NULL;
}

/* Fields come first, so that it is never one of them that has to take a number. */
static void name_children(struct ctf_planner *planner, struct plan_node *parent)
{
    struct plan_node *end = parent->children + parent->child_count;
    map_clear(&planner->names);
    for (struct plan_node *node = parent->children; node < end; node++)
        node->name = make_name(planner, "", node->name, "");
    for (struct plan_node *node = parent->children; node < end; node++) {
        node->note_name = make_name(planner, "", node->name, "_note");
        node->length_name = make_name(planner, "_", node->name, "_length");
        node->length =
            node->kind == KIND_SEQUENCE && !planner->sequences ? find_length(parent, node) : NULL;
    }
}

static void plan_children(struct ctf_planner *planner, struct plan_node *parent,
                          const struct field *fields, uint32_t count)
{
    parent->children =
        arena_allocate(planner->arena, (count + LTTNG_NODES_ADDED) * sizeof *parent->children);
    if (!parent->children) {
        planner->failed = true;
        return;
    }
    parent->child_count = count;
    for (uint32_t i = 0; i < count; i++) {
        const char *name = parent->kind == KIND_STRUCT && fields[i].name ? fields[i].name : "";
        parent->children[i] =
            (struct plan_node){&fields[i], name, .source = i, .kind = fields[i].kind};
    }
    lttng_reshape(planner->type, parent);
    planner->sequences += parent->kind == KIND_SEQUENCE;
    name_children(planner, parent);
    for (struct plan_node *node = parent->children; node < parent->children + parent->child_count;
         node++) {
        node->place = planner->plan->shape_size++;
        if (node->kind == KIND_STRUCT || node->kind == KIND_SEQUENCE)
            plan_children(planner, node, node->field->members, node->field->count);
        if (planner->sequences && node_has_length(node, SEEN_ALL))
            planner->failed |= !ARRAY_PUSH(&planner->padded, node);
    }
    planner->sequences -= parent->kind == KIND_SEQUENCE;
}

static void name_rooms(struct ctf_planner *planner)
{
    struct encoding_plan *plan = planner->plan;
    map_clear(&planner->names);
    for (uint32_t i = 0; i < plan->root.child_count; i++)
        make_name(planner, "", plan->root.children[i].name, "");
    for (size_t i = planner->padded.count; i--;) {
        struct plan_node *node = planner->padded.items[i];
        node->room_name = make_name(planner, "_", node->name, "_room");
        node->next_padded = plan->first_padded;
        plan->first_padded = node;
    }
}

bool ctf_plan_init(struct encoding_plan *plan, const struct event_type *type, struct arena *arena)
{
    *plan = (struct encoding_plan){.root.kind = KIND_STRUCT, .shape_size = 1};
    struct ctf_planner planner = {plan, type, arena};
    plan_children(&planner, &plan->root, type->fields, type->field_count);
    if (!planner.failed)
        name_rooms(&planner);
    plan->shape = arena_allocate(arena, plan->shape_size);
    plan->rooms = arena_allocate(arena, plan->shape_size * sizeof *plan->rooms);
    free(planner.padded.items);
    map_deinit(&planner.names);
    buffer_deinit(&planner.name);
    return !planner.failed && plan->shape && plan->rooms;
}
