/* Matches the parameters of a user's function with an event's values. */
#include "probe/program/set.h"

struct argument_binder {
    const struct user_function *function;
    const struct probe_event *event;
    struct user_call *call;
};

/* An event has one field for an expression that is given twice, and several for $args. */
static int field_of_value(const struct probe_spec *spec, const struct probe_event *event,
                          size_t number)
{
    for (size_t i = 0; i <= number && i < spec->expression_count; i++) {
        const char *text = spec->expressions[i]->text;
        if (!strcmp(text, "$args") || !strcmp(text, "$locals"))
            return number < event->type.field_count ? (int)number : -1;
        if (i == number)
            return event_type_field(&event->type, text);
    }
    return -1;
}

static bool is_text(const struct shape *shape)
{
    return shape->kind == SHAPE_STRING || shape->kind == SHAPE_TEXT;
}

static bool is_whole_of_parts(const struct shape *shape)
{
    return shape->kind == SHAPE_STRUCT || shape->kind == SHAPE_ARRAY;
}

/* These three set how it is passed. Each returns NULL, or what the parameter would have to be. */
static const char *pass_text(bool is_member, const struct ctype *type,
                             struct user_argument *argument)
{
    argument->passing = PASS_TEXT;
    if (!is_member)
        argument->size = MAX(STRING_BYTES, argument->shape->bit_size / 8 + 1);
    if (type->kind == (is_member ? CTYPE_ARRAY : CTYPE_POINTER) && type->target->is_char &&
        argument->size)
        return NULL;
    return is_member ? "is a string, so declare an array of char"
                     : "is an array of char, so declare a const char *";
}

static const char *pass_bytes(bool is_member, const struct ctype *type, uint32_t available,
                              struct user_argument *argument)
{
    argument->passing = PASS_BYTES;
    if (is_member && ctype_is_word(type))
        return "is a struct or an array, so declare the same";
    if (!is_member && type->kind != CTYPE_POINTER)
        return "is a struct or an array, so declare a pointer to it";
    argument->size = is_member ? argument->size : available;
    return (is_member ? type : type->target)->size > available
               ? "has fewer bytes than the type that is declared"
               : NULL;
}

static const char *choose_passing(const struct argument_binder *binder,
                                  const struct user_parameter *parameter,
                                  struct user_argument *argument)
{
    const struct shape *shape = argument->shape;
    const struct ctype *type = parameter->type;
    bool is_member = binder->function->struct_size;
    argument->size = (uint32_t)type->size;
    argument->is_signed = type->is_signed;
    if (is_text(shape))
        return pass_text(is_member, type, argument);
    if (is_whole_of_parts(shape))
        return pass_bytes(is_member, type, binder->event->slots[shape->slot].size, argument);
    argument->passing = type->kind == CTYPE_BOOL ? PASS_TRUTH : PASS_NUMBER;
    if (shape->kind == SHAPE_NOTHING)
        return NULL;
    if (type->kind == CTYPE_FLOAT)
        return shape->kind == SHAPE_FLOAT && shape->bit_size == type->size * 8
                   ? NULL
                   : "is no float of that size";
    return shape->bit_size > 64  ? "has more than 64 bits"
           : ctype_is_word(type) ? NULL
                                 : "is a number or an address, so declare one";
}

static struct error *bind(struct argument_binder *binder, size_t number, int field)
{
    const struct user_function *function = binder->function;
    const struct user_parameter *parameter = &function->parameters[number];
    const struct probe_event *event = binder->event;
    struct user_argument *argument = &binder->call->arguments[number];
    const char *name = event->type.fields[field].name;
    if (argument->shape->kind == SHAPE_STRING && user_parameter_takes_address(function, parameter))
        argument->shape = probe_event_string_address(event, name);
    const char *objection =
        argument->shape ? choose_passing(binder, parameter, argument) : "has no address";
    if (objection)
        return error_usage("'%s' cannot take the value '%s': that %s", parameter->name, name,
                           objection);
    if (function->struct_size) {
        argument->offset = CALL_COPIES + parameter->offset;
    } else if (argument->passing == PASS_TEXT || argument->passing == PASS_BYTES) {
        argument->offset = binder->call->size;
        binder->call->size += ALIGN_UP(argument->size, 8U);
    } else {
        argument->offset = CALL_NUMBERS + 8 * (uint32_t)number;
    }
    return NULL;
}

struct error *user_call_create(struct probe_set *set, struct payload_layout *layout)
{
    const struct user_function *function = layout->probe->function;
    struct user_call *call = arena_allocate(&set->arena, sizeof *call);
    if (!call)
        return error_no_memory();
    struct argument_binder binder = {function, layout->event, call};
    call->size = CALL_COPIES + ALIGN_UP(function->struct_size, 8U);
    for (size_t i = 0; i < USER_VALUES_MAX; i++) {
        int field = field_of_value(&layout->probe->spec, layout->event, i);
        bool is_taken = i < function->parameter_count;
        if (field < 0 && is_taken && function->struct_size)
            return error_usage("the probe has no value for the member '%s'",
                               function->parameters[i].name);
        if (field < 0)
            break;
        call->arguments[i].shape = &layout->event->shapes[field];
        if (is_taken)
            TRY(bind(&binder, i, field));
        call->needs[call->arguments[call->count++].shape->slot] = true;
    }
    layout->call = call;
    set->payload_size = MAX(set->payload_size, layout->size + call->size);
    return NULL;
}
