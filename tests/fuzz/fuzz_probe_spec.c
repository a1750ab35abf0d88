/* A spec, which is parsed and then lowered in a scope whose variables have every kind of type. */
#include "fuzz.h"

#include "probe/scope.h"

static struct ctype character = {CTYPE_INTEGER, "char", 1, true, .is_char = true};
static struct ctype number = {CTYPE_INTEGER, "int", 4, true};
static struct ctype real = {CTYPE_FLOAT, "long double", 16, .is_x87 = true};
static struct ctype text = {CTYPE_POINTER, .size = 8, .target = &character};
static struct ctype numbers = {CTYPE_ARRAY, .size = 1200, .target = &number, .count = 300};
static struct ctype node;
static struct ctype next = {CTYPE_POINTER, .size = 8, .target = &node};
static const struct ctype_member members[] = {
    {"next", &next},      {"text", &text, 64},        {"bits", &number, 131, 7},
    {"real", &real, 256}, {"numbers", &numbers, 384}, {"last", &number, 9984},
};
static struct ctype node = {CTYPE_STRUCT, "struct node", 1264, MEMBERS(members)};

static const struct operation from_register = {OP_REGISTER, .value = 5};
static const struct piece in_memory = {PIECE_MEMORY, 0, {&from_register, 1}};
static const struct piece scattered[] = {
    {PIECE_VALUE, 64, {&from_register, 1}},
    {PIECE_MISSING, 67},
    {PIECE_MEMORY, 500, {&from_register, 1}},
};
static const struct variable variables[] = {
    {"whole", &node, &in_memory, 1},
    {"parts", &node, scattered, COUNT_OF(scattered)},
    {"index", &number, scattered, 1, .at_entry = true},
};

static struct error *find(struct scope *scope, const char *name, const struct variable **found)
{
    (void)scope;
    *found = NULL;
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!strcmp(name, variables[i].name))
            *found = &variables[i];
    return NULL;
}

static struct error *list(struct scope *scope, enum variable_class class, name_list *names)
{
    (void)scope;
    return ARRAY_PUSH(names, variables[class].name) ? NULL : error_no_memory();
}

static struct ctype *find_type(struct scope *scope, const char *name)
{
    (void)scope;
    return strcmp(name, node.name) ? NULL : &node;
}

/* The emitter relies on every list keeping within its stack and its slot. */
static void check_and_decode(const struct probe_event *event)
{
    struct slot_data slots[EVENT_SLOTS_MAX];
    for (size_t i = 0; i < event->slot_count; i++) {
        struct operations operations = event->sites.items->fetches[i].operations;
        int depth = 0;
        for (const struct operation *step = operations.items; operations.count--; step++) {
            depth += operation_effect(step);
            if (depth < 0 || depth > OPERATION_DEPTH_MAX ||
                (step->code >= OP_STORE && step->offset + step->size > event->slots[i].size))
                abort();
        }
        slots[i] = (struct slot_data){calloc(1, event->slots[i].size)};
        if (depth || !slots[i].bytes)
            abort();
    }
    AUTO_FREE struct value *values = calloc(probe_event_value_count(event) + 1, sizeof *values);
    probe_event_decode(event, event->sites.items, slots, values);
    for (size_t i = 0; i < event->slot_count; i++)
        free((void *)slots[i].bytes);
}

static struct error *lower(const char *source, struct probe_plan *plan, struct probe_spec *spec)
{
    struct scope scope = {find, list, find_type, .has_registers = true};
    TRY(probe_spec_parse(source, &plan->arena, spec));
    TRY(probe_plan_add_site(plan, "probe:f", &(struct site){0}, &scope));
    check_and_decode(plan->events.items[0]);
    return probe_plan_finish(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *source = strndup((const char *)data, size);
    struct probe_spec spec = {0};
    CLEANUP(probe_plan_deinit) struct probe_plan plan = {&spec};
    error_destroy(lower(source, &plan, &spec));
    return 0;
}
