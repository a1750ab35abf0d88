/* Sizes the points, and gathers them into programs. */
#include "probe/program/emitter.h"

/* More points go into another program. The verifier's work grows faster than a program does. */
#define PROGRAM_SIZE_WANTED 4096
/* It also checks a user's function anew for each call, so a program has at most 8 such points. */
#define CALL_WEIGHT (PROGRAM_SIZE_WANTED / 8)
/* Beside its points: the start, and for each point its part of the search. */
#define PROGRAM_START_SIZE 12
#define POINT_SEARCH_SIZE 2

/* R0 has the number of one of these points. */
static void emit_search(struct point_emitter *emitter, const struct probe_point *points,
                        size_t first, size_t count)
{
    if (count == 1) {
        emit_point(emitter, &points[first]);
        return;
    }
    jump_label upper = label_create(emitter->code);
    size_t half = count / 2;
    emit_jump_if(emitter->code, BPF_JSGE, R0, (int32_t)(first + half), upper);
    emit_search(emitter, points, first, half);
    label_place(emitter->code, upper);
    emit_search(emitter, points, first + half, count - half);
}

/*
 * From Linux 6.13 a function whose frame has over 48 bytes gets one frame for each CPU, in place of
 * the thread's stack. But a uprobe's program can be preempted by another run of itself, and the two
 * would then overwrite each other's pointers. The kernel gives no function of a program such a
 * frame if the code has a tail call anywhere. This one can never run, so the verifier does not look
 * at its arguments, and removes it once it has decided on the stacks. That covers a user's
 * function too, however large its frame.
 */
static void emit_unused_tail_call(struct assembler *code)
{
    jump_label always = label_create(code);
    emit_note(code, "never made: it keeps every frame on the thread's own stack");
    emit_set(code, R0, 0);
    emit_jump_if(code, BPF_JEQ, R0, 0, always);
    emit_helper(code, BPF_FUNC_tail_call);
    label_place(code, always);
}

static struct error *emit_program(const struct probe_set *set, struct probe_program *program)
{
    struct assembler *code = &program->code;
    struct point_emitter emitter = {code, set, program->hook};
    jump_label ignored = label_create(code);
    bool is_user = program->hook == HOOK_UPROBE;
    emit_move(code, CONTEXT, R1);
    emit_call(code, is_user ? "weft_user_point" : "weft_traced");
    emit_jump_if(code, BPF_JSLT, R0, is_user ? 0 : 1, ignored);
    emit_search(&emitter, program->points.items, 0, program->points.count);
    label_place(code, ignored);
    if (is_user)
        emit_unused_tail_call(code);
    emit_return(code, 0);
    return assembler_finish(code);
}

static int compare_actions(const void *left_pointer, const void *right_pointer)
{
    const struct probe_action *left = left_pointer;
    const struct probe_action *right = right_pointer;
    if (left->offset != right->offset)
        return left->offset < right->offset ? -1 : 1;
    if (left->kind != right->kind)
        return (int)left->kind - (int)right->kind;
    return (left->site > right->site) - (left->site < right->site);
}

static enum probe_hook hook_of(const struct probe_set *set, const struct probe_action *action)
{
    enum probe_hook hook = set->sites.items[action->site].layout->probe->hook;
    if (hook == HOOK_UPROBE || action->kind != ACTION_RETURN)
        return hook;
    return hook == HOOK_KPROBE ? HOOK_KRETPROBE : HOOK_FEXIT;
}

static struct error *size_point(const struct probe_set *set, const struct probe_point *point,
                                size_t *size)
{
    struct assembler counter = {.is_sizing = true};
    emit_point(&(struct point_emitter){&counter, set, hook_of(set, point->actions)}, point);
    *size = counter.size + POINT_SEARCH_SIZE;
    if (*size + PROGRAM_START_SIZE <= ASSEMBLER_SIZE_MAX)
        return NULL;
    return error_usage("'%s' is too large: it takes up to %zu BPF instructions at one place, and "
                       "the limit is %d\nask for fewer values, or use a simpler filter",
                       set->sites.items[point->actions->site].layout->probe->spec.text, *size,
                       ASSEMBLER_SIZE_MAX - PROGRAM_START_SIZE);
}

static struct error *gather_points(struct probe_set *set, struct binary_actions *binary)
{
    struct probe_action *actions = binary->actions.items;
    bool is_user = hook_of(set, actions) == HOOK_UPROBE;
    if (is_user)
        qsort(actions, binary->actions.count, sizeof *actions, compare_actions);
    size_t room = 0;
    for (size_t next = 0; next < binary->actions.count;) {
        struct probe_point point = {&actions[next++], 1};
        for (; is_user && next < binary->actions.count &&
               actions[next].offset == point.actions->offset;
             next++)
            point.count++;
        size_t size;
        TRY(size_point(set, &point, &size));
        for (size_t i = 0; i < point.count; i++)
            if (set->sites.items[point.actions[i].site].layout->call)
                size = MAX(size, CALL_WEIGHT);
        if (size > room || !is_user) {
            struct probe_program program = {hook_of(set, point.actions), binary->plan};
            if (!ARRAY_PUSH(&set->programs, program))
                return error_no_memory();
            room = MAX(size, PROGRAM_SIZE_WANTED);
        }
        room -= size;
        if (!ARRAY_PUSH(&set->programs.items[set->programs.count - 1].points, point))
            return error_no_memory();
    }
    return NULL;
}

struct error *probe_set_emit(struct probe_set *set)
{
    for (size_t i = 0; i < set->binaries.count; i++)
        if (set->binaries.items[i].actions.count)
            TRY(gather_points(set, &set->binaries.items[i]));
    for (size_t i = 0; i < set->programs.count; i++)
        TRY(emit_program(set, &set->programs.items[i]));
    return NULL;
}
