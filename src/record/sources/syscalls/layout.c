#include "record/sources/syscalls/layout.h"

#include "base/buffer.h"
#include "record/sources/syscalls/rows.h"
#include "record/sources/syscalls/selection.h"

struct layout_builder {
    struct arena *arena; /* NULL if only the plan is wanted */
    struct call_layout *layout;
    unsigned narrowing;
    /* By register. The second of a pair, and one that is skipped to align a pair, have no name. */
    struct call_parameter parameters[ARGUMENTS_MAX + 1];
    size_t count;
    struct field (*fields)[CALL_FIELDS_MAX]; /* for each side */
    bool failed;
};

bool shape_to_field(struct arena *arena, const struct shape *shape, const char *name,
                    struct field *field)
{
    *field = (struct field){name, shape->kind, shape->display, shape->count, NULL, shape->labels};
    if (!shape->members)
        return true;
    struct field *members = arena_allocate(arena, shape->count * sizeof *members);
    field->members = members;
    for (uint32_t i = 0; members && i < shape->count; i++)
        if (!shape_to_field(arena, shape->members[i].shape, shape->members[i].name, &members[i]))
            return false;
    return members;
}

static unsigned operand_named(const struct layout_builder *builder, const char *name)
{
    for (unsigned i = 0; name && i < builder->count; i++)
        if (builder->parameters[i].name && strcmp(builder->parameters[i].name, name) == 0)
            return i;
    return name && strcmp(name, "ret") == 0 ? OPERAND_RESULT : OPERAND_FIXED;
}

static void add_field(struct layout_builder *builder, enum side side, const char *name,
                      const struct shape *shape, enum field_display display)
{
    if (!builder->arena)
        return;
    struct field *field = &builder->fields[side][builder->layout->sides[side].type.field_count++];
    builder->failed |= !shape_to_field(builder->arena, shape, name, field);
    field->display = display;
}

static void add_source(struct layout_builder *builder, enum side side, const char *name,
                       const struct shape *shape, enum field_origin origin, unsigned operand)
{
    struct side_layout *layout = &builder->layout->sides[side];
    unsigned size = shape->size >> shape_halving(shape, builder->narrowing);
    if (builder->narrowing)
        size = MIN(size, sizeof(uint32_t));
    layout->sources[layout->source_count++] =
        (struct field_source){shape, origin, operand, size, shape_is_signed(shape)};
    add_field(builder, side, name, shape, shape->display);
}

static struct step *add_step(struct layout_builder *builder, enum side side, enum action action,
                             unsigned operand)
{
    struct plan *plan = &builder->layout->plan;
    struct step *step = &plan->steps[side][plan->step_count[side]++];
    *step = (struct step){.action = action,
                          .operand = operand,
                          .tag = operand,
                          .word_size = builder->narrowing ? sizeof(uint32_t) : sizeof(uint64_t)};
    return step;
}

static struct step *add_copy(struct layout_builder *builder, enum side side,
                             const struct call_parameter *parameter, const struct shape *shape,
                             unsigned operand)
{
    struct step *step =
        add_step(builder, side, shape->action ? shape->action : ACTION_COPY, operand);
    step->counted_by = operand_named(builder, parameter->counted_by);
    step->condition = parameter->condition;
    step->unit = shape->size >> shape_halving(shape, builder->narrowing);
    step->most = MAX(shape->most, 1);
    if (step->counted_by < ARGUMENTS_MAX) {
        const struct call_parameter *count = &builder->parameters[step->counted_by];
        step->is_int = count->passing == PASS_VALUE && count->shape->size == sizeof(int);
        if (count->passing != PASS_VALUE)
            step->action = ACTION_FILLED;
    }
    return step;
}

static void add_input(struct layout_builder *builder, unsigned operand)
{
    const struct call_parameter *parameter = &builder->parameters[operand];
    add_source(builder, SIDE_ENTRY, parameter->name, parameter->shape, FROM_INPUT, operand);
    struct step *step = add_copy(builder, SIDE_ENTRY, parameter, parameter->shape, operand);
    step->may_retry = parameter->passing == PASS_IN;
    if (step->may_retry) {
        builder->layout->plan.flags |= PLAN_NOTED;
        add_source(builder, SIDE_EXIT, parameter->name, parameter->shape, FROM_INPUT, operand);
    }
}

static void add_output(struct layout_builder *builder, unsigned operand)
{
    const struct call_parameter *parameter = &builder->parameters[operand];
    const struct shape *shape = parameter->exit_shape ? parameter->exit_shape : parameter->shape;
    if (shape->action == ACTION_EPOLL) {
        add_field(builder, SIDE_EXIT, "fds_length", &shape_uint, DISPLAY_HIDDEN);
        add_field(builder, SIDE_EXIT, "overflow", &shape_uint, DISPLAY_HIDDEN);
    }
    add_source(builder, SIDE_EXIT, parameter->exit_name ? parameter->exit_name : parameter->name,
               shape, shape->action == ACTION_EPOLL ? FROM_READY : FROM_OUTPUT, operand);
    const struct step *step = add_copy(builder, SIDE_EXIT, parameter, shape, operand);
    builder->layout->plan.flags |= PLAN_WRITES;
    if (step->action != ACTION_FILLED && step->action != ACTION_MESSAGES)
        return;
    builder->layout->plan.flags |= PLAN_NOTED;
    struct step *capacity = add_step(builder, SIDE_ENTRY, ACTION_NONE, operand);
    *capacity = *step;
    capacity->action = step->action == ACTION_FILLED ? ACTION_CAPACITY : ACTION_MESSAGE_CAPACITY;
    /* Before there is a result, the length of an array is the argument after it. */
    if (step->counted_by == OPERAND_RESULT) {
        capacity->counted_by = operand + 1;
        capacity->is_int = true;
    }
}

static void add_parameter(struct layout_builder *builder, unsigned operand)
{
    const struct call_parameter *parameter = &builder->parameters[operand];
    switch (parameter->passing) {
    case PASS_VALUE:
        add_source(builder, SIDE_ENTRY, parameter->name, parameter->shape, FROM_REGISTER, operand);
        if (parameter->shape->action == ACTION_DESCRIBE)
            add_step(builder, SIDE_ENTRY, ACTION_DESCRIBE, operand);
        break;
    case PASS_IN:
        add_input(builder, operand);
        break;
    case PASS_OUT:
        if (!parameter->is_exit_only)
            add_source(builder, SIDE_ENTRY, parameter->name, &shape_pointer, FROM_REGISTER,
                       operand);
        add_output(builder, operand);
        break;
    case PASS_BOTH:
        add_input(builder, operand);
        add_output(builder, operand);
        break;
    }
    /* A directory's step comes after that of its path, which shows whether it matters. */
    const struct shape *before = operand ? builder->parameters[operand - 1].shape : NULL;
    if (before && before->action == ACTION_DIRECTORY)
        add_step(builder, SIDE_ENTRY, ACTION_DIRECTORY, operand - 1);
}

static enum side side_of(const struct call_parameter *extra)
{
    return extra->passing == PASS_IN ? SIDE_ENTRY : SIDE_EXIT;
}

static void add_extra(struct layout_builder *builder, const struct call_parameter *extra)
{
    unsigned operand = operand_named(builder, extra->made_from);
    add_source(builder, side_of(extra), extra->name, extra->shape,
               operand == OPERAND_RESULT ? FROM_RESULT : FROM_EXTRA, 0);
    if (operand != OPERAND_RESULT)
        add_copy(builder, side_of(extra), extra, extra->shape, operand)->tag = TAG_EXTRA;
}

static const char *keep_text(struct layout_builder *builder, struct buffer *text)
{
    const char *kept = arena_copy_text(builder->arena, buffer_text(text));
    builder->failed |= !kept || text->failed;
    text->size = 0;
    return kept;
}

static void add_attributes(struct layout_builder *builder, bool returns)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < builder->count; i++) {
        if (builder->parameters[i].passing == PASS_UNUSED)
            continue;
        buffer_append_text(&names, names.size ? "," : "");
        buffer_append_text(&names, builder->parameters[i].name);
    }
    const struct attribute attributes[] = {{"arguments", keep_text(builder, &names)},
                                           {"returns", "never"}};
    struct event_type *type = &builder->layout->sides[SIDE_ENTRY].type;
    type->attributes = arena_copy(builder->arena, attributes, sizeof attributes);
    type->attribute_count = returns ? 1 : 2;
    builder->failed |= !type->attributes;
}

static struct call_layout *finish(struct layout_builder *builder, const char *name, bool returns)
{
    AUTO_BUFFER struct buffer text = {0};
    for (enum side side = SIDE_ENTRY; side < SIDES; side++) {
        struct side_layout *layout = &builder->layout->sides[side];
        buffer_append_text(&text, side == SIDE_ENTRY ? SYSCALL_ENTRY_PREFIX : SYSCALL_EXIT_PREFIX);
        buffer_append_text(&text, name);
        layout->type.name = keep_text(builder, &text);
        layout->type.fields = arena_copy(builder->arena, builder->fields[side],
                                         layout->type.field_count * sizeof(struct field));
        builder->failed |= !layout->type.fields;
        layout->narrowing = builder->narrowing;
        layout->is_plain = !builder->layout->plan.step_count[side];
        for (uint32_t i = 0; i < layout->source_count; i++)
            layout->is_plain &=
                layout->sources[i].origin == FROM_REGISTER && !layout->sources[i].shape->decode;
    }
    add_attributes(builder, returns);
    const struct call_parameter *extra = &builder->parameters[EXTRA_FIELD];
    if (extra->name && shape_is_netlink(extra->shape)) {
        struct side_layout *layout = &builder->layout->sides[side_of(extra)];
        layout->short_type = layout->type;
        layout->short_type.field_count--;
    }
    return builder->failed ? NULL : builder->layout;
}

static void apply_changes(struct layout_builder *builder, const struct call_row *changes)
{
    for (size_t i = 0; i < call_parameter_count(changes); i++) {
        unsigned operand = operand_named(builder, changes->parameters[i].name);
        if (operand < builder->count)
            builder->parameters[operand] = changes->parameters[i];
    }
    if (changes->parameters[EXTRA_FIELD].name)
        builder->parameters[EXTRA_FIELD] = changes->parameters[EXTRA_FIELD];
}

#if defined(__x86_64__)
#define PAIR_ALIGNMENT 1U
#else
#define PAIR_ALIGNMENT 2U
#endif

static const struct shape *twin_of(const struct shape *shape)
{
    return shape && shape->narrow ? shape->narrow : shape;
}

/* Moves the parameters to the registers that a 32-bit program has them in, and gives them twins. */
static void narrow_parameters(struct layout_builder *builder)
{
    struct call_parameter listed[ARGUMENTS_MAX];
    memcpy(listed, builder->parameters, sizeof listed);
    for (size_t i = 0; i < ARGUMENTS_MAX; i++)
        builder->parameters[i] = (struct call_parameter){.passing = PASS_UNUSED};
    size_t next = 0;
    for (size_t i = 0; i < builder->count; i++) {
        bool is_pair = listed[i].passing == PASS_VALUE && listed[i].shape->is_pair;
        next = is_pair ? ALIGN_UP(next, PAIR_ALIGNMENT) : next;
        listed[i].shape = twin_of(listed[i].shape);
        listed[i].exit_shape = twin_of(listed[i].exit_shape);
        builder->parameters[next] = listed[i];
        next += 1 + is_pair;
    }
    builder->count = next;
}

static void gather_parameters(struct layout_builder *builder, const struct call_entry *entry,
                              const struct call_row *variant)
{
    builder->narrowing = entry->narrowing;
    builder->count = call_parameter_count(entry->row);
    memcpy(builder->parameters, entry->row->parameters, sizeof builder->parameters);
    if (entry->named_by != entry->row)
        apply_changes(builder, entry->named_by);
    if (variant)
        apply_changes(builder, variant);
    if (builder->narrowing)
        narrow_parameters(builder);
}

static void build(struct layout_builder *builder, const struct call_entry *entry,
                  const struct call_row *variant, bool has_contents)
{
    gather_parameters(builder, entry, variant);
    const struct shape *result = (variant ? variant : entry->row)->result;
    add_field(builder, SIDE_EXIT, "ret", &shape_long, result ? result->display : DISPLAY_PLAIN);
    if (result && result->action == ACTION_DESCRIBE)
        add_step(builder, SIDE_EXIT, ACTION_DESCRIBE, OPERAND_RESULT);
    for (unsigned i = 0; i < builder->count; i++) {
        struct call_parameter *parameter = &builder->parameters[i];
        if (parameter->shape == &shape_contents && !has_contents)
            *parameter = (struct call_parameter){parameter->name, &shape_pointer, PASS_VALUE};
        add_parameter(builder, i);
    }
    struct call_parameter *extra = &builder->parameters[EXTRA_FIELD];
    if (extra->name && shape_is_netlink(extra->shape) && !has_contents)
        extra->name = NULL;
    if (extra->name)
        add_extra(builder, extra);

    struct plan *plan = &builder->layout->plan;
    if (variant) {
        plan->selector = operand_named(builder, variant->selector);
        plan->mask = variant->mask;
    }
    plan->flags |= entry->row->traits;
    const struct step *first = plan->steps[SIDE_ENTRY];
    if (plan->step_count[SIDE_ENTRY] == 1 && first->action == ACTION_DESCRIBE && !first->operand)
        plan->flags |= PLAN_ONLY_DESCRIBES;
    plan->words[SIDE_ENTRY] = builder->count;
    plan->words[SIDE_EXIT] =
        1 + (builder->layout->sides[SIDE_EXIT].source_count ? builder->count : 0);
}

struct call_layout *call_layout_create(struct arena *arena, const struct call_entry *entry,
                                       const struct call_row *variant, bool has_contents)
{
    struct field fields[SIDES][CALL_FIELDS_MAX];
    struct layout_builder builder = {arena, arena_allocate(arena, sizeof *builder.layout),
                                     .fields = fields};
    if (!builder.layout)
        return NULL;
    build(&builder, entry, variant, has_contents);
    return finish(&builder, entry->named_by->name, entry->row->result);
}

void call_plan_init(struct plan *plan, const struct call_entry *entry,
                    const struct call_row *variant, bool has_contents)
{
    struct call_layout layout = {0};
    build(&(struct layout_builder){.layout = &layout}, entry, variant, has_contents);
    *plan = layout.plan;
}

#if defined(__x86_64__)
#define COMPAT_ABI "i386"
#else
#define COMPAT_ABI "arm"
#endif

static const struct shape shape_abi =
    ENUM({"native", 0}, {COMPAT_ABI, PLAN_COMPAT - PLAN_UNKNOWN}, {"x32", PLAN_X32 - PLAN_UNKNOWN});
static const struct shape shape_words = SEQUENCE(hex, sizeof(uint64_t), ARGUMENTS_MAX);

struct call_layout *unknown_layout_create(struct arena *arena)
{
    struct field fields[SIDES][CALL_FIELDS_MAX];
    struct layout_builder builder = {arena, arena_allocate(arena, sizeof *builder.layout),
                                     .fields = fields};
    if (!builder.layout)
        return NULL;
    add_field(&builder, SIDE_EXIT, "ret", &shape_long, DISPLAY_PLAIN);
    for (enum side side = SIDE_ENTRY; side < SIDES; side++) {
        add_source(&builder, side, "id", &shape_int, FROM_UNKNOWN_CALL, 0);
        add_field(&builder, side, "abi", &shape_abi, DISPLAY_PLAIN);
        builder.layout->plan.words[side] = side + ARGUMENTS_MAX + 1;
    }
    add_field(&builder, SIDE_ENTRY, "args", &shape_words, DISPLAY_PLAIN);
    builder.layout->plan.flags = PLAN_RENUMBERED;
    return finish(&builder, UNKNOWN_CALL, true);
}
