#include "record/sources/syscalls/layout.h"

#include "base/buffer.h"
#include "record/sources/syscalls/rows.h"
#include "record/sources/syscalls/selection.h"

struct layout_builder {
    struct arena *arena;
    struct call_layout *layout;
    struct call_parameter parameters[ARGUMENTS_MAX];
    size_t count;
    struct field fields[SIDES][CALL_FIELDS_MAX];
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
        if (strcmp(builder->parameters[i].name, name) == 0)
            return i;
    return name && strcmp(name, "ret") == 0 ? OPERAND_RESULT : OPERAND_FIXED;
}

static struct field *add_field(struct layout_builder *builder, enum side side, const char *name,
                               const struct shape *shape)
{
    struct field *field = &builder->fields[side][builder->layout->sides[side].type.field_count++];
    builder->failed |= !shape_to_field(builder->arena, shape, name, field);
    return field;
}

static void add_source(struct layout_builder *builder, enum side side, const char *name,
                       const struct shape *shape, enum field_origin origin, unsigned operand)
{
    struct side_layout *layout = &builder->layout->sides[side];
    layout->sources[layout->source_count++] =
        (struct field_source){shape, origin, operand, shape->size, shape_is_signed(shape)};
    add_field(builder, side, name, shape);
}

static struct step *add_step(struct layout_builder *builder, enum side side, enum action action,
                             unsigned operand)
{
    struct plan *plan = &builder->layout->plan;
    struct step *step = &plan->steps[side][plan->step_count[side]++];
    *step = (struct step){.action = action, .operand = operand};
    return step;
}

static struct step *add_copy(struct layout_builder *builder, enum side side,
                             const struct shape *shape, unsigned operand)
{
    struct step *step =
        add_step(builder, side, shape->action ? shape->action : ACTION_COPY, operand);
    step->counted_by = operand_named(builder, builder->parameters[operand].counted_by);
    step->condition = builder->parameters[operand].condition;
    step->unit = shape->size;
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
    struct step *step = add_copy(builder, SIDE_ENTRY, parameter->shape, operand);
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
        add_field(builder, SIDE_EXIT, "fds_length", &shape_uint)->display = DISPLAY_HIDDEN;
        add_field(builder, SIDE_EXIT, "overflow", &shape_uint)->display = DISPLAY_HIDDEN;
    }
    add_source(builder, SIDE_EXIT, parameter->exit_name ? parameter->exit_name : parameter->name,
               shape, shape->action == ACTION_EPOLL ? FROM_READY : FROM_OUTPUT, operand);
    const struct step *step = add_copy(builder, SIDE_EXIT, shape, operand);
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
        layout->is_plain = !builder->layout->plan.step_count[side];
        for (uint32_t i = 0; i < layout->source_count; i++)
            layout->is_plain &=
                layout->sources[i].origin == FROM_REGISTER && !layout->sources[i].shape->decode;
    }
    add_attributes(builder, returns);
    return builder->failed ? NULL : builder->layout;
}

static void apply_variant(struct layout_builder *builder, const struct call_row *variant)
{
    builder->layout->plan.selector = operand_named(builder, variant->selector);
    builder->layout->plan.mask = variant->mask;
    for (size_t i = 0; i < call_parameter_count(variant); i++) {
        unsigned operand = operand_named(builder, variant->parameters[i].name);
        if (operand < builder->count)
            builder->parameters[operand] = variant->parameters[i];
    }
}

struct call_layout *call_layout_create(struct arena *arena, const struct call_row *row,
                                       const struct call_row *variant, bool has_contents)
{
    struct layout_builder builder = {arena, arena_allocate(arena, sizeof *builder.layout)};
    if (!builder.layout)
        return NULL;
    builder.count = call_parameter_count(row);
    memcpy(builder.parameters, row->parameters, sizeof builder.parameters);
    if (variant)
        apply_variant(&builder, variant);

    const struct shape *result = (variant ? variant : row)->result;
    add_field(&builder, SIDE_EXIT, "ret", &shape_long)->display = result ? result->display : 0;
    if (result && result->action == ACTION_DESCRIBE)
        add_step(&builder, SIDE_EXIT, ACTION_DESCRIBE, OPERAND_RESULT);
    for (unsigned i = 0; i < builder.count; i++) {
        struct call_parameter *parameter = &builder.parameters[i];
        if (parameter->shape == &shape_contents && !has_contents)
            *parameter = (struct call_parameter){parameter->name, &shape_pointer, PASS_VALUE};
        add_parameter(&builder, i);
    }
    struct plan *plan = &builder.layout->plan;
    plan->flags |= row->traits;
    const struct step *first = plan->steps[SIDE_ENTRY];
    if (plan->step_count[SIDE_ENTRY] == 1 && first->action == ACTION_DESCRIBE && !first->operand)
        plan->flags |= PLAN_ONLY_DESCRIBES;
    plan->words[SIDE_ENTRY] = builder.count;
    plan->words[SIDE_EXIT] =
        1 + (builder.layout->sides[SIDE_EXIT].source_count ? builder.count : 0);
    return finish(&builder, row->name, result);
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
    struct layout_builder builder = {arena, arena_allocate(arena, sizeof *builder.layout)};
    if (!builder.layout)
        return NULL;
    add_field(&builder, SIDE_EXIT, "ret", &shape_long);
    for (enum side side = SIDE_ENTRY; side < SIDES; side++) {
        add_source(&builder, side, "id", &shape_int, FROM_UNKNOWN_CALL, 0);
        add_field(&builder, side, "abi", &shape_abi);
        builder.layout->plan.words[side] = side + ARGUMENTS_MAX + 1;
    }
    add_field(&builder, SIDE_ENTRY, "args", &shape_words);
    builder.layout->plan.flags = PLAN_RENUMBERED;
    return finish(&builder, UNKNOWN_CALL, true);
}
