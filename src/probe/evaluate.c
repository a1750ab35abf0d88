/* From an expression to an object. */
#include <inttypes.h>

#include "probe/object.h"
#include "probe/suggest.h"

enum {
    NESTING_MAX = 16, /* of anonymous members and base classes */
    MEMBERS_SEARCHED_MAX = 1 << 16,
    NAMES_SHOWN_MAX = 12,
};

static const char *type_name(struct lowering *lowering, const struct evaluated_object *object)
{
    return ctype_name(object->type, &lowering->scratch);
}

/* Makes the object one piece: what the list pushes, unless there is a reason why it cannot. */
static struct error *become(struct lowering *lowering, struct evaluated_object *object,
                            struct ctype *type, enum piece_kind kind,
                            const struct operation_list *list, const char *reason)
{
    if (!reason && list->overflowed)
        reason = reason_too_involved;
    const struct variable *variable =
        reason ? variable_missing(&lowering->scratch, "", type, reason)
               : variable_create(&lowering->scratch, "", type, kind, operation_list_view(list));
    if (!variable)
        return error_no_memory();
    *object = (struct evaluated_object){type, variable->pieces, 1, .moment = object->moment,
                                        .hint = object->hint};
    ctype_complete(type);
    return NULL;
}

static struct error *become_word(struct lowering *lowering, struct evaluated_object *object,
                                 struct ctype *type, struct operation operation)
{
    const struct variable *variable = variable_create(&lowering->scratch, "", type, PIECE_VALUE,
                                                      (struct operations){&operation, 1});
    return variable ? object_of_variable(lowering, variable, object) : error_no_memory();
}

static struct error *follow_reference(struct lowering *lowering, struct evaluated_object *object)
{
    return object->type->kind == CTYPE_REFERENCE ? object_dereference(lowering, object) : NULL;
}

/* Offers the nearest of the names, or else the first `shown` of them. */
static struct error *offer(struct error *error, const char *wanted, const name_list *names,
                           size_t shown)
{
    struct suggestion suggestion = {wanted};
    for (size_t i = 0; i < names->count; i++)
        suggestion_consider(&suggestion, names->items[i]);
    if (suggestion.best || !shown)
        return suggestion_add_to(&suggestion, error);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < MIN(shown, (size_t)NAMES_SHOWN_MAX); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", names->items[i]);
    return error_hint(error, "there are: %s%s", buffer_text(&text),
                      shown > NAMES_SHOWN_MAX ? ", ..." : "");
}

struct member_search {
    const char *name;
    struct ctype_member found; /* with its offset from the outermost struct */
    size_t matches;
    name_list *passed; /* or NULL */
    size_t steps;
};

/* A struct's own member hides those of its bases, but two bases leave the name ambiguous. */
static void search_members(struct ctype *type, struct ctype_member within, unsigned depth,
                           struct member_search *search)
{
    ctype_complete(type);
    if (!ctype_has_members(type) || depth == NESTING_MAX)
        return;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < type->count && search->steps++ < MEMBERS_SEARCHED_MAX; i++) {
            struct ctype_member member = type->members[i];
            member.bit_offset += within.bit_offset;
            member.is_unplaced |= within.is_unplaced;
            if (pass == 0 && member.name && !strcmp(member.name, search->name)) {
                search->found = member;
                search->matches++;
                return;
            }
            if (pass == 0 && member.name && search->passed)
                (void)ARRAY_PUSH(search->passed, member.name);
            if (pass == 1 && (member.is_base || !member.name))
                search_members(member.type, member, depth + 1, search);
        }
    }
}

static struct error *select_member(struct lowering *lowering, const char *name,
                                   struct evaluated_object *object)
{
    name_list names = {0};
    struct member_search search = {name, .passed = &names};
    search_members(object->type, (struct ctype_member){0}, 0, &search);
    AUTO_FREE const char **passed = names.items;
    if (object->type->is_declaration)
        return error_usage("the debug information declares %s but does not define it",
                           type_name(lowering, object));
    if (!search.matches)
        return offer(error_usage("%s has no member '%s'", type_name(lowering, object), name), name,
                     &names, names.count);
    if (search.matches > 1)
        return error_usage("several bases of %s have a member '%s'\nname one, as in x.Base.%s",
                           type_name(lowering, object), name, name);
    if (search.found.variant.bit_size)
        return error_usage("'%s' is a variant of %s, which may hold another\n"
                           "record the whole enum, which shows the variant that it holds",
                           name, type_name(lowering, object));
    if (search.found.is_unplaced)
        return become(lowering, object, search.found.type, PIECE_MISSING, NULL,
                      "it is in a virtual base class, or its offset is not given");
    object->type = search.found.type;
    object->bit_offset += search.found.bit_offset;
    object->bit_size = search.found.bit_size;
    ctype_complete(object->type);
    return follow_reference(lowering, object);
}

/* In a C++ method, a bare name may be a member of *this. */
static struct error *find_in_this(struct lowering *lowering, const char *name,
                                  struct evaluated_object *object, bool *found)
{
    const struct variable *self;
    TRY(lowering->scope->find(lowering->scope, "this", &self));
    struct member_search search = {name};
    if (self && self->type->kind == CTYPE_POINTER)
        search_members(self->type->target, (struct ctype_member){0}, 0, &search);
    *found = self && search.matches;
    if (!*found)
        return NULL;
    TRY(object_of_variable(lowering, self, object));
    TRY(object_dereference(lowering, object));
    return select_member(lowering, name, object);
}

static struct error *unknown_variable(struct lowering *lowering, const char *name)
{
    struct scope *scope = lowering->scope;
    if (!strcmp(name, "$retval") || !strcmp(name, "$duration"))
        return error_usage("only a return probe has %s\nadd %%return to the function's name", name);
    if (scope->is_untyped && scope->hint)
        return error_usage("%s", scope->hint);
    name_list names = {0};
    struct error *error = scope->list(scope, VARIABLES_ARGUMENTS, &names);
    error = error ? error : scope->list(scope, VARIABLES_LOCALS, &names);
    size_t near = names.count;
    error = error ? error : scope->list(scope, VARIABLES_GLOBALS, &names);
    if (!error)
        error = offer(error_usage("there is no variable '%s' there", name), name, &names, near);
    free(names.items);
    return scope->hint ? error_hint(error, "%s", scope->hint) : error;
}

static struct error *evaluate_name(struct lowering *lowering, const char *name,
                                   struct evaluated_object *object)
{
    struct scope *scope = lowering->scope;
    if (!strcmp(name, "$duration") && lowering->plan->spec->is_return)
        return become_word(lowering, object, ctype_integer(&lowering->scratch, 8, false),
                           (struct operation){OP_DURATION});
    if (!scope->is_untyped && (!strcmp(name, "$args") || !strcmp(name, "$locals")))
        return error_usage("%s stands for several variables, so it must stand alone", name);
    const struct variable *variable = NULL;
    bool is_member = false;
    TRY(scope->find(scope, name, &variable));
    if (*name != '$' && (!variable || variable->is_global))
        TRY(find_in_this(lowering, name, object, &is_member));
    if (is_member)
        return NULL;
    if (!variable)
        return unknown_variable(lowering, name);
    TRY(object_of_variable(lowering, variable, object));
    return follow_reference(lowering, object);
}

static struct error *evaluate_register(struct lowering *lowering, const char *name,
                                       struct evaluated_object *object)
{
    enum machine machine = lowering->plan->machine;
    unsigned bytes = 8;
    struct operation operation = {OP_REGISTER, .value = register_find(machine, name, &bytes)};
    if (!lowering->scope->has_registers)
        return error_usage("this kind of probe is not given the registers\nuse $arg1, $arg2...");
    if (!strcmp(name, machine == MACHINE_X86_64 ? "rip" : "pc") && !lowering->plan->spec->is_return)
        operation = (struct operation){OP_ADDRESS, .value = (int64_t)lowering->address};
    else if (operation.value < 0)
        return error_usage("there is no general register '%s'\nthey are %s", name,
                           machine == MACHINE_X86_64 ? "%rax, %eax, %rdi, %r8, %rsp and so on"
                                                     : "%x0 to %x30, %w0 to %w30 and %sp");
    return become_word(lowering, object, ctype_integer(&lowering->scratch, bytes, false),
                       operation);
}

/* From a pointer to its target, or from an array to its first element. */
static struct error *step_in(struct lowering *lowering, const struct expression *operand,
                             struct evaluated_object *object)
{
    if (object->type->kind == CTYPE_ARRAY) {
        object->type = object->type->target;
        ctype_complete(object->type);
        return NULL;
    }
    if (object->type->kind != CTYPE_POINTER || object->type->target->kind == CTYPE_VOID)
        return error_usage("'%s' is of type %s, which points at nothing that can be read\n"
                           "cast it, as in *(int *)%s",
                           operand->text, type_name(lowering, object), operand->text);
    return object_dereference(lowering, object);
}

static struct error *evaluate_member(struct lowering *lowering, const struct expression *node,
                                     struct evaluated_object *object)
{
    /* As in gdb, either operator serves for both. */
    if (object->type->kind == CTYPE_POINTER || object->type->kind == CTYPE_ARRAY)
        TRY(step_in(lowering, node->operand, object));
    if (!ctype_has_members(object->type))
        return error_usage("'%s' leads to %s, which has no members", node->operand->text,
                           type_name(lowering, object));
    return select_member(lowering, node->name, object);
}

static struct error *index_by_value(struct lowering *lowering, const struct expression *node,
                                    const struct evaluated_object *whole,
                                    struct evaluated_object *object)
{
    struct evaluated_object index;
    TRY(object_evaluate(lowering, node->index, &index));
    if (!ctype_is_word(index.type) || index.type->kind == CTYPE_POINTER)
        return error_usage("the index '%s' is not an integer", node->index->text);
    if (index.moment && object->moment && index.moment != object->moment)
        return error_usage("it mixes a value from the function's entry with one from its return");
    struct operation_list list = {0};
    const char *reason = object_push_address(whole, &list);
    if (!reason && (reason = object_push_value(&index, &list)))
        object->hint = index.hint;
    EMIT(&list, OP_CONSTANT, .value = (int64_t)object->type->size);
    EMIT(&list, OP_MULTIPLY);
    EMIT(&list, OP_ADD);
    object->moment = MAX(object->moment, index.moment);
    return become(lowering, object, object->type, PIECE_MEMORY, &list, reason);
}

static struct error *evaluate_index(struct lowering *lowering, const struct expression *node,
                                    struct evaluated_object *object)
{
    struct evaluated_object array = *object;
    bool is_array = array.type->kind == CTYPE_ARRAY;
    TRY(step_in(lowering, node->operand, object));
    if (!object->type->size)
        return error_usage("the size of %s is not known", type_name(lowering, object));
    if (node->index->kind != EXPRESSION_NUMBER)
        return index_by_value(lowering, node, is_array ? &array : object, object);
    int64_t index = node->index->number, bits;
    /* An array of one element is the old way to write one of any length. */
    if ((is_array && array.type->count > 1 && (uint64_t)index >= array.type->count) ||
        __builtin_mul_overflow(index, object->type->size * 8, &bits))
        return error_usage("the index %" PRId64 " is outside '%s', of type %s", index,
                           node->operand->text, type_name(lowering, &array));
    object->bit_offset += (uint64_t)bits;
    return NULL;
}

static struct error *take_address(struct lowering *lowering, struct ctype *target,
                                  struct evaluated_object *object)
{
    if (object->bit_size)
        return error_usage("a bit field has no address");
    struct operation_list list = {0};
    const char *reason = object_push_address(object, &list);
    return become(lowering, object, ctype_pointer(&lowering->scratch, target), PIECE_VALUE, &list,
                  reason);
}

static struct error *find_cast_type(struct lowering *lowering, const struct expression *node,
                                    struct ctype **type)
{
    struct scope *scope = lowering->scope;
    *type =
        ctype_builtin(&lowering->scratch, node->name, lowering->plan->machine == MACHINE_X86_64);
    if (!*type && scope->find_type)
        *type = scope->find_type(scope, node->name);
    if (!*type) {
        struct error *error = error_usage("there is no type '%s'", node->name);
        return scope->hint ? error_hint(error, "%s", scope->hint) : error;
    }
    for (int64_t i = 0; i < node->number; i++)
        *type = ctype_pointer(&lowering->scratch, *type);
    return *type ? NULL : error_no_memory();
}

/* C++ moves a pointer that is cast between a class and a base that is not its first. */
static bool has_later_base(struct ctype *type, unsigned depth)
{
    ctype_complete(type);
    for (size_t i = 0; ctype_has_members(type) && depth < NESTING_MAX && i < type->count; i++) {
        const struct ctype_member *member = &type->members[i];
        if (member->is_base &&
            (member->bit_offset || member->is_unplaced || has_later_base(member->type, depth + 4)))
            return true;
    }
    return false;
}

static bool may_move_pointer(const struct ctype *from, const struct ctype *to)
{
    return from->kind == CTYPE_POINTER && to->kind == CTYPE_POINTER && from->target != to->target &&
           ctype_has_members(from->target) && ctype_has_members(to->target) &&
           (has_later_base(from->target, 0) || has_later_base(to->target, 0));
}

static struct error *evaluate_cast(struct lowering *lowering, const struct expression *node,
                                   struct evaluated_object *object)
{
    struct ctype *type;
    TRY(find_cast_type(lowering, node, &type));
    if (object->type->kind == CTYPE_ARRAY)
        TRY(take_address(lowering, object->type->target, object));
    if (type->kind == CTYPE_FLOAT && object->type->kind == CTYPE_FLOAT &&
        type->size == object->type->size)
        return NULL;
    if (!ctype_is_word(type) || !ctype_is_word(object->type))
        return error_usage("%s cannot be cast to %s: casts are between integers and pointers\n"
                           "to read memory as another type, write *(TYPE *)&x",
                           type_name(lowering, object), ctype_name(type, &lowering->scratch));
    if (may_move_pointer(object->type, type))
        return error_usage("a cast between these classes may move the pointer\n"
                           "name the base, as in x->Base, or cast through (void *) to keep it");
    struct operation_list list = {0};
    const char *reason = object_push_value(object, &list);
    if (type->kind == CTYPE_BOOL) {
        EMIT(&list, OP_CONSTANT);
        EMIT(&list, OP_NOT_EQUAL);
    }
    return become(lowering, object, type, PIECE_VALUE, &list, reason);
}

static struct error *evaluate_leaf(struct lowering *lowering, const struct expression *expression,
                                   struct evaluated_object *object)
{
    if (expression->kind == EXPRESSION_NAME)
        return evaluate_name(lowering, expression->name, object);
    if (expression->kind == EXPRESSION_REGISTER)
        return evaluate_register(lowering, expression->name, object);
    TRY(become_word(lowering, object, ctype_integer(&lowering->scratch, 8, true),
                    (struct operation){OP_CONSTANT, .value = expression->number}));
    object->moment = MOMENT_ANY;
    return NULL;
}

struct error *object_evaluate(struct lowering *lowering, const struct expression *expression,
                              struct evaluated_object *object)
{
    if (!expression->operand)
        return evaluate_leaf(lowering, expression, object);
    TRY(object_evaluate(lowering, expression->operand, object));
    switch (expression->kind) {
    case EXPRESSION_MEMBER:
    case EXPRESSION_ARROW:
        return evaluate_member(lowering, expression, object);
    case EXPRESSION_INDEX:
        return evaluate_index(lowering, expression, object);
    case EXPRESSION_DEREFERENCE:
        return step_in(lowering, expression->operand, object);
    case EXPRESSION_ADDRESS:
        /* An address is what was asked for, so that of a char is no string. */
        return take_address(lowering,
                            object->type->is_char
                                ? ctype_integer(&lowering->scratch, 1, object->type->is_signed)
                                : object->type,
                            object);
    default:
        return evaluate_cast(lowering, expression, object);
    }
}
