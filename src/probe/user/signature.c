/* Reads how a user's function takes its values from its prototype. */
#include "probe/user/function.h"

#define SHAPE "int NAME(void *context, int missing, long a, long b, long c)"
#define STRUCT_MARK "weft_values" /* the member that WEFT_VALUES of <weft/bpf.h> declares */

static bool points_at_values(const struct ctype *type)
{
    if (type->kind != CTYPE_POINTER || type->target->kind != CTYPE_STRUCT)
        return false;
    ctype_complete(type->target);
    const struct ctype_member *first = type->target->members;
    return type->target->count && first->name && !strcmp(first->name, STRUCT_MARK);
}

static struct error *take_members(struct user_function *function, const struct ctype *values)
{
    if (values->count - 1 > USER_VALUES_MAX || values->size > USER_BYTES_MAX)
        return error_usage("%s is too large: the limits are %d members and %d bytes", values->name,
                           USER_VALUES_MAX, USER_BYTES_MAX);
    function->struct_size = (uint32_t)MAX(values->size, UINT64_C(1));
    for (size_t i = 1; i < values->count; i++) {
        const struct ctype_member *member = &values->members[i];
        if (member->bit_size || !member->name ||
            member->bit_offset / 8 + member->type->size > values->size)
            return error_usage("%s may have no bit field and no member without a name",
                               values->name);
        function->parameters[function->parameter_count++] =
            (struct user_parameter){member->name, member->type, (uint32_t)member->bit_offset / 8};
    }
    return NULL;
}

static struct error *take_parameters(struct user_function *function, struct btf_types *types,
                                     const struct btf_type *prototype)
{
    size_t count = btf_vlen(prototype);
    if (count > 2 + USER_PARAMETERS_MAX)
        return error_usage("it has more than five parameters\n"
                           "for more values, take a struct that begins with WEFT_VALUES");
    for (size_t i = 0; i < count; i++) {
        const struct btf_param *parameter = &btf_params(prototype)[i];
        const char *name = btf__name_by_offset(types->btf, parameter->name_off) ?: "";
        const struct ctype *type = btf_types_get(types, parameter->type);
        if (!ctype_is_word(type) || (i == 1 && type->kind == CTYPE_POINTER))
            return error_usage("its parameter '%s' has the wrong type\nwrite " SHAPE, name);
        if (i == 0)
            function->needs_registers |=
                type->kind == CTYPE_POINTER && ctype_has_members(type->target);
        if (i >= 2 && points_at_values(type))
            return count == 3 ? take_members(function, type->target)
                              : error_usage("'%s' must be its third parameter, and its last", name);
        if (i >= 2)
            function->parameters[function->parameter_count++] = (struct user_parameter){name, type};
    }
    return NULL;
}

struct error *user_function_read_signature(struct user_function *function, struct btf_types *types)
{
    static const struct ctype word = {CTYPE_INTEGER, "long", 8, true};
    static const struct user_parameter untyped[] = {{"a", &word}, {"b", &word}, {"c", &word}};
    function->needs_registers = function->is_perf_form;
    int id = types->btf ? btf__find_by_name_kind(types->btf, function->name, BTF_KIND_FUNC) : -1;
    if (id < 0) {
        function->result_size = sizeof(int);
        function->parameter_count = COUNT_OF(untyped);
        memcpy(function->parameters, untyped, sizeof untyped);
        return NULL;
    }
    const struct btf_type *prototype =
        btf__type_by_id(types->btf, btf__type_by_id(types->btf, (uint32_t)id)->type);
    if (!prototype || !btf_is_func_proto(prototype))
        return error_usage("the description of its type is damaged");
    const struct ctype *result = btf_types_get(types, prototype->type);
    if (!ctype_is_word(result) || result->kind == CTYPE_POINTER)
        return error_usage("it must return a number, which says whether to record the hit\n"
                           "write " SHAPE);
    function->result_size = (unsigned)result->size;
    return take_parameters(function, types, prototype);
}

bool user_parameter_takes_address(const struct user_function *function,
                                  const struct user_parameter *parameter)
{
    const struct ctype *type = parameter->type;
    if (function->is_perf_form || function->struct_size)
        return ctype_is_word(type);
    return type->kind != CTYPE_POINTER || !type->target->is_char;
}
