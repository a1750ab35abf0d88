#include "probe/events.h"

static bool same_fields(const struct field *left, const struct field *right, size_t count)
{
    for (size_t i = 0; i < count; i++, left++, right++) {
        if (strcmp(left->name, right->name) != 0 || left->kind != right->kind ||
            left->display != right->display || left->count != right->count ||
            (left->members && !same_fields(left->members, right->members, left->count)))
            return false;
        for (size_t j = 0; left->labels && j < left->count; j++)
            if (left->labels[j].value != right->labels[j].value ||
                strcmp(left->labels[j].name, right->labels[j].name) != 0)
                return false;
    }
    return true;
}

static bool same_shapes(const struct shape *left, const struct shape *right, size_t count)
{
    for (size_t i = 0; i < count; i++, left++, right++)
        if (left->kind != right->kind || left->truncated != right->truncated ||
            left->slot != right->slot || left->bit_offset != right->bit_offset ||
            left->bit_size != right->bit_size || left->count != right->count ||
            left->variant.value != right->variant.value ||
            left->variant.bit_offset != right->variant.bit_offset ||
            left->variant.bit_size != right->variant.bit_size ||
            left->variant.is_default != right->variant.is_default ||
            !same_shapes(left->items, right->items, left->count))
            return false;
    return true;
}

static bool fits(const struct probe_event *event, const struct site_layout *layout, uint32_t shown)
{
    if (event->type.field_count != shown || event->all_field_count != layout->field_count ||
        event->slot_count != layout->slot_count)
        return false;
    for (size_t i = 0; i < event->slot_count; i++)
        if (event->slots[i].size != layout->slots[i].size ||
            event->slots[i].at_entry != layout->slots[i].at_entry)
            return false;
    return same_fields(event->type.fields, layout->fields, layout->field_count) &&
           same_shapes(event->shapes, layout->shapes, layout->field_count);
}

/* Copies into an arena, and remembers a failure, so that its user checks once. */
struct plan_copier {
    struct arena *arena;
    bool failed;
};

static void *copy(struct plan_copier *copier, const void *data, size_t size)
{
    void *result = data ? arena_copy(copier->arena, data, size) : NULL;
    copier->failed |= data && !result;
    return result;
}

static const char *copy_text(struct plan_copier *copier, const char *text)
{
    return copy(copier, text, text ? strlen(text) : 0);
}

static struct operations copy_operations(struct plan_copier *copier, struct operations operations)
{
    copier->failed |= !operations_copy(operations, copier->arena, &operations);
    return operations;
}

static const struct field *copy_fields(struct plan_copier *copier, const struct field *from,
                                       size_t count)
{
    struct field *fields = copy(copier, from, count * sizeof *from);
    for (size_t i = 0; fields && i < count; i++) {
        struct label *labels = copy(copier, from[i].labels, from[i].count * sizeof *labels);
        for (size_t j = 0; labels && j < from[i].count; j++)
            labels[j].name = copy_text(copier, labels[j].name);
        fields[i].labels = labels;
        fields[i].name = copy_text(copier, from[i].name);
        fields[i].members = copy_fields(copier, from[i].members, from[i].count);
    }
    return fields;
}

static const struct shape *copy_shapes(struct plan_copier *copier, const struct shape *from,
                                       size_t count)
{
    struct shape *shapes = copy(copier, from, count * sizeof *from);
    for (size_t i = 0; shapes && i < count; i++)
        shapes[i].items = copy_shapes(copier, from[i].items, from[i].count);
    return shapes;
}

static struct site copy_site(struct plan_copier *copier, struct site site,
                             const struct site_layout *layout)
{
    struct fetch *fetches = copy(copier, layout->fetches, layout->slot_count * sizeof *fetches);
    site.callers.addresses =
        copy(copier, site.callers.addresses, site.callers.count * sizeof(uint64_t));
    site.callers.return_address = copy_operations(copier, site.callers.return_address);
    site.needs_entry = operations_use(site.callers.return_address, OP_ENTRY_REGISTER);
    for (size_t i = 0; fetches && i < layout->slot_count; i++) {
        struct slot_gap *gaps = copy(copier, fetches[i].gaps, fetches[i].gap_count * sizeof *gaps);
        for (size_t j = 0; gaps && j < fetches[i].gap_count; j++)
            if (gaps[j].reason != reason_optimised_out)
                gaps[j].reason = copy_text(copier, gaps[j].reason);
        fetches[i].gaps = gaps;
        fetches[i].operations = copy_operations(copier, fetches[i].operations);
        site.needs_entry |= operations_use(fetches[i].operations, OP_ENTRY_REGISTER);
    }
    site.fetches = fetches;
    site.symbol = copy_text(copier, site.symbol);
    site.file = copy_text(copier, site.file);
    site.entry_stack = copy_operations(copier, site.entry_stack);
    return site;
}

static struct probe_event *add_event(struct probe_plan *plan, const char *name,
                                     const struct site_layout *layout, uint32_t shown)
{
    struct plan_copier copier = {&plan->arena};
    struct probe_event event = {
        .type = {copy_text(&copier, name), shown,
                 copy_fields(&copier, layout->fields, layout->field_count)},
        .all_field_count = layout->field_count,
        .shapes = copy_shapes(&copier, layout->shapes, layout->field_count),
        .slots = copy(&copier, layout->slots, layout->slot_count * sizeof *layout->slots),
        .slot_count = layout->slot_count,
    };
    struct probe_event *kept = copy(&copier, &event, sizeof event);
    return !copier.failed && ARRAY_PUSH(&plan->events, kept) ? kept : NULL;
}

struct error *plan_keep_site(struct probe_plan *plan, const char *event_name,
                             const struct site *site, const struct site_layout *layout,
                             uint32_t shown)
{
    struct probe_event *event = NULL;
    for (size_t i = 0; !event && i < plan->events.count; i++)
        if (!strcmp(plan->events.items[i]->type.name, event_name) &&
            fits(plan->events.items[i], layout, shown))
            event = plan->events.items[i];
    if (!event)
        event = add_event(plan, event_name, layout, shown);
    struct plan_copier copier = {&plan->arena};
    struct site kept = copy_site(&copier, *site, layout);
    if (!event || copier.failed || !ARRAY_PUSH(&event->sites, kept))
        return error_no_memory();
    plan->site_count++;
    return NULL;
}
