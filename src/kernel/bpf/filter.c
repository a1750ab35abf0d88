/* The logic of a filter, and the way to its fields. model/filter.c defines what it all means. */
#include "kernel/bpf/filter_private.h"

/* A test of "any element" is emitted once for each choice of elements. */
#define CHOICES_MAX 256

static struct binding *bind_all(const struct filter *filter, const struct event_type *type)
{
    struct binding *bindings = calloc(filter->nodes.count, sizeof *bindings);
    if (bindings)
        filter_bind(filter, type, bindings);
    return bindings;
}

bool filter_uses_field(const struct filter *filter, const struct event_type *type, uint32_t index)
{
    AUTO_FREE struct binding *bindings = bind_all(filter, type);
    for (size_t i = 0; bindings && i < filter->nodes.count; i++)
        if (bindings[i].meaning == MEANS_FIELD && bindings[i].path[0] == index)
            return true;
    return !bindings;
}

bool operand_is_constant(const struct filter_compiler *compiler, uint32_t node,
                         struct scalar *value)
{
    for (uint32_t i = compiler->nodes[node].first; i <= node; i++) {
        enum meaning meaning = compiler->bindings[i].meaning;
        if (meaning != MEANS_NOTHING && meaning != MEANS_CONSTANT && meaning != MEANS_EVENT &&
            meaning != MEANS_HOST)
            return false;
    }
    *value = filter_evaluate(compiler->nodes, compiler->bindings, compiler->type, node);
    return true;
}

static void check_state(struct filter_compiler *compiler, const struct field_place *place,
                        jump_label null)
{
    if (!place->has_state)
        return;
    emit_load(compiler->code, 1, R0, place->base, place->state_offset);
    if (null != compiler->exits.fails)
        emit_jump_if(compiler->code, BPF_JEQ, R0, VALUE_NULL, null);
    emit_jump_if(compiler->code, BPF_JGE, R0, VALUE_ABSENT, compiler->exits.fails);
}

static struct field_place place_within(const struct field_place *parent,
                                       const struct field_place *member, uint32_t element)
{
    struct field_place place = *member;
    int32_t origin = parent->offset + (int32_t)(element * parent->size);
    place.base = parent->base;
    place.offset += origin;
    place.state_offset += origin;
    return place;
}

static struct field_place reach_comm(struct filter_compiler *compiler)
{
    struct assembler *code = compiler->code;
    emit_address(code, R1, FRAME, FRAME_COMM);
    emit_set(code, R2, COMM_SIZE);
    emit_helper(code, BPF_FUNC_get_current_comm);
    emit_load(code, 1, R0, FRAME, FRAME_COMM);
    emit_jump_if(code, BPF_JEQ, R0, 0, compiler->exits.fails);
    return (struct field_place){true, FRAME, FRAME_COMM, COMM_SIZE};
}

struct field_place reach_name(struct filter_compiler *compiler, uint32_t node, jump_label null)
{
    const struct binding *binding = &compiler->bindings[node];
    jump_label missing = compiler->exits.fails;
    if (binding->meaning == MEANS_COMM)
        return reach_comm(compiler);
    const struct field *field = &compiler->type->fields[binding->path[0]];
    struct field_place place = compiler->places[binding->path[0]];
    for (uint32_t step = 1; place.is_known && step < binding->depth; step++) {
        uint32_t index = binding->path[step];
        bool is_sequence = field->kind == KIND_SEQUENCE;
        bool is_any = is_sequence && index == ANY_ELEMENT;
        check_state(compiler, &place, is_any && field->members == binding->field ? null : missing);
        if (is_any && place.count) {
            index = compiler->choice % place.count;
            compiler->choice /= place.count;
        }
        if (is_sequence && index >= place.count) {
            emit_jump(compiler->code, missing);
            return (struct field_place){0};
        }
        field = &field->members[is_sequence ? 0 : index];
        place = is_sequence && place.size ? place_within(&place, place.members, index)
                                          : place_within(&place, &place.members[index], 0);
    }
    if (place.is_known)
        check_state(compiler, &place, null);
    else
        leave_undecided(compiler);
    return place;
}

static uint32_t count_choices(const struct filter_compiler *compiler, uint32_t test)
{
    uint64_t count = 1;
    for (uint32_t i = compiler->nodes[test].first; i < test; i++) {
        const struct binding *binding = &compiler->bindings[i];
        if (binding->meaning != MEANS_FIELD)
            continue;
        const struct field *field = &compiler->type->fields[binding->path[0]];
        const struct field_place *place = &compiler->places[binding->path[0]];
        for (uint32_t step = 1; place->is_known && step < binding->depth; step++) {
            if (binding->path[step] == ANY_ELEMENT)
                count = MIN(count * MAX(place->count, 1), CHOICES_MAX + 1);
            if (field->kind == KIND_SEQUENCE && !place->count)
                break;
            uint32_t index = field->kind == KIND_SEQUENCE ? 0 : binding->path[step];
            field = &field->members[index];
            place = &place->members[index];
        }
    }
    return (uint32_t)count;
}

/* Of an operand that is not constant. */
static enum scalar_kind kind_of(const struct filter_compiler *compiler, uint32_t node)
{
    const struct field *field = compiler->bindings[node].field;
    return !field                                                    ? SCALAR_INTEGER
           : field->kind == KIND_STRING || field->kind == KIND_BYTES ? SCALAR_TEXT
           : field->kind == KIND_STRUCT                              ? SCALAR_STRUCT
                                                                     : SCALAR_INTEGER;
}

static void emit_truth(struct filter_compiler *compiler, uint32_t node)
{
    compiler->accepted = ORDER_GREATER;
    switch (kind_of(compiler, node)) {
    case SCALAR_TEXT:
        compare_text(compiler, node, &(struct scalar){SCALAR_TEXT});
        break;
    case SCALAR_STRUCT:
        reach_name(compiler, node, compiler->exits.fails);
        emit_jump(compiler->code, compiler->exits.holds);
        break;
    default:
        test_number(compiler, node);
    }
}

static void emit_glob(struct filter_compiler *compiler, const struct node *test)
{
    const struct field *field = compiler->bindings[test->left].field;
    struct scalar pattern;
    if (!operand_is_constant(compiler, test->right, &pattern))
        leave_undecided(compiler);
    else if (pattern.kind == SCALAR_TEXT && kind_of(compiler, test->left) == SCALAR_TEXT)
        match_text(compiler, test->left, &pattern);
    else if (pattern.kind == SCALAR_TEXT && field && field->kind == KIND_ENUM)
        match_enum(compiler, test->left, &pattern);
    else
        emit_jump(compiler->code, compiler->exits.fails);
}

static void compare_with_constant(struct filter_compiler *compiler, uint32_t node,
                                  const struct scalar *constant)
{
    enum scalar_kind kind = kind_of(compiler, node);
    if (kind == SCALAR_INTEGER) {
        compare_number(compiler, node, constant);
    } else if (kind == SCALAR_TEXT && constant->kind == SCALAR_TEXT) {
        compare_text(compiler, node, constant);
    } else {
        reach_name(compiler, node, exit_for_null(compiler, constant));
        emit_jump(compiler->code,
                  exit_for(compiler, filter_compare(&(struct scalar){kind}, constant)));
    }
}

static void emit_comparison(struct filter_compiler *compiler, const struct node *test)
{
    struct scalar constant;
    if (operand_is_constant(compiler, test->right, &constant)) {
        compare_with_constant(compiler, test->left, &constant);
    } else if (operand_is_constant(compiler, test->left, &constant)) {
        if (!(test->accepted & ORDER_LESS) != !(test->accepted & ORDER_GREATER))
            compiler->accepted ^= ORDER_LESS | ORDER_GREATER;
        compare_with_constant(compiler, test->right, &constant);
    } else if (kind_of(compiler, test->left) == SCALAR_INTEGER &&
               kind_of(compiler, test->right) == SCALAR_INTEGER) {
        compare_numbers(compiler, test->left, test->right);
    } else {
        leave_undecided(compiler);
    }
}

static void emit_test(struct filter_compiler *compiler, uint32_t index, struct filter_exits exits)
{
    const struct node *test = &compiler->nodes[index];
    struct scalar constant;
    uint32_t choices = count_choices(compiler, index);
    compiler->exits = exits;
    if (operand_is_constant(compiler, index, &constant)) {
        emit_jump(compiler->code, constant.integer ? exits.holds : exits.fails);
        return;
    }
    if (choices > CHOICES_MAX || compiler->bindings[index].has_too_many_searches) {
        leave_undecided(compiler);
        return;
    }
    for (uint32_t choice = 0; choice < choices; choice++) {
        bool is_last = choice + 1 == choices;
        jump_label next = is_last ? exits.fails : label_create(compiler->code);
        compiler->exits.fails = next;
        compiler->exits.undecided = exits.undecided == exits.fails ? next : exits.holds;
        compiler->accepted = test->accepted;
        compiler->choice = choice;
        if (test->kind == NODE_TRUTH)
            emit_truth(compiler, test->left);
        else if (test->kind == NODE_GLOB)
            emit_glob(compiler, test);
        else
            emit_comparison(compiler, test);
        if (!is_last)
            label_place(compiler->code, next);
    }
}

static void emit_condition(struct filter_compiler *compiler, uint32_t index,
                           struct filter_exits exits)
{
    const struct node *node = &compiler->nodes[index];
    if (node_is_test(node)) {
        emit_test(compiler, index, exits);
        return;
    }
    if (node->kind == NODE_NOT) {
        emit_condition(compiler, node->left,
                       (struct filter_exits){exits.fails, exits.holds, exits.undecided});
        return;
    }
    jump_label second = label_create(compiler->code);
    struct filter_exits first = exits;
    *(node->kind == NODE_AND ? &first.holds : &first.fails) = second;
    first.undecided = exits.undecided == exits.holds ? first.holds : first.fails;
    emit_condition(compiler, node->left, first);
    label_place(compiler->code, second);
    emit_condition(compiler, node->right, exits);
}

bool emit_filter(struct assembler *code, const struct filter *filter, const struct event_type *type,
                 const struct field_place *places, jump_label rejected)
{
    AUTO_FREE struct binding *bindings = bind_all(filter, type);
    if (!bindings) {
        code->failed = true;
        return false;
    }
    struct filter_compiler compiler = {code, type, places, filter->nodes.items, bindings, true};
    jump_label passed = label_create(code);
    emit_note(code, "if %s", filter->text);
    emit_condition(&compiler, (uint32_t)filter->nodes.count - 1,
                   (struct filter_exits){passed, rejected, passed});
    label_place(code, passed);
    return compiler.is_exact;
}
