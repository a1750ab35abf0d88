/* What a program does when one of its points is hit. */
#include "kernel/stack_wire.h"
#include "probe/code/exits.h"
#include "probe/program/emitter.h"

/* A signed return address has its signature above these bits. */
#define ADDRESS_BITS 48

enum slot_choice {
    SLOTS_AT_ENTRY,
    SLOTS_FOR_FILTER,
    SLOTS_FOR_FUNCTION,
    SLOTS_REMAINING,
};

static bool is_tracing(enum probe_hook hook)
{
    return hook == HOOK_FENTRY || hook == HOOK_FEXIT;
}

static void emit_slots(struct point_emitter *emitter, enum slot_choice choice)
{
    const struct payload_layout *layout = emitter->site->layout;
    for (uint32_t slot = 0; slot < layout->event->slot_count; slot++) {
        enum slot_choice own = layout->event->slots[slot].at_entry         ? SLOTS_AT_ENTRY
                               : layout->filter_needs[slot]                ? SLOTS_FOR_FILTER
                               : layout->call && layout->call->needs[slot] ? SLOTS_FOR_FUNCTION
                                                                           : SLOTS_REMAINING;
        if (own == choice)
            emit_fetch(emitter, slot);
    }
}

/* Calls a routine for the call that begins or ends here. It is known by what is the same at both.
 */
static void emit_call_routine(struct point_emitter *emitter, const struct probe_action *action,
                              const char *routine)
{
    if (is_tracing(emitter->hook))
        emit_move(emitter->code, R1, CONTEXT);
    else
        emit_register(emitter, R1, STACK_REGISTER);
    if (emitter->hook == HOOK_KRETPROBE && HOST_IS_X86)
        emit_compute(emitter->code, BPF_SUB, R1, 8);
    emit_set(emitter->code, R2, emitter->set->first_site_number + action->site);
    emit_call(emitter->code, routine);
}

/* To R0, at the entry or at a way out. */
static void emit_return_address(struct point_emitter *emitter, jump_label failed)
{
    static const struct operation on_stack[] = {{OP_REGISTER, .value = STACK_REGISTER},
                                                {OP_LOAD, 8}};
    static const struct operation in_register[] = {{OP_REGISTER, .value = LINK_REGISTER},
                                                   {OP_ZERO_EXTEND, ADDRESS_BITS}};
    emit_value(emitter, (struct operations){HOST_IS_X86 ? on_stack : in_register, 2}, failed);
}

static void emit_copy(struct assembler *code, int target, int32_t target_offset, int source,
                      int32_t source_offset, uint32_t size)
{
    if (size > 64) {
        emit_address(code, R1, target, target_offset);
        emit_set(code, R2, size);
        emit_address(code, R3, source, source_offset);
        emit_helper(code, BPF_FUNC_probe_read_kernel);
        return;
    }
    for (int32_t done = 0; done < (int32_t)size; done += 8) {
        emit_load(code, 8, R1, source, source_offset + done);
        emit_store(code, 8, target, target_offset + done, R1);
    }
}

static void emit_filter_of_site(struct point_emitter *emitter, jump_label rejected)
{
    struct payload_layout *layout = emitter->site->layout;
    if (!layout->probe->filter)
        return;
    CLEANUP(arena_deinit) struct arena arena = {0};
    const struct field_place *places = site_places(emitter->site, WORKSPACE, &arena);
    emit_store_value(emitter->code, 1, WORKSPACE, IN_WORKSPACE(unknown), VALUE_UNKNOWN);
    if (!places)
        emitter->code->failed = true;
    else if (!emit_filter(emitter->code, layout->probe->filter, &layout->filter_type, places,
                          rejected))
        layout->is_filter_partial = true;
}

static void emit_record(struct point_emitter *emitter, const struct probe_action *action,
                        jump_label done)
{
    struct assembler *code = emitter->code;
    const struct payload_layout *layout = emitter->site->layout;
    if (layout->probe->plain_text_use) {
        emit_move(code, R1, WORKSPACE);
        emit_set(code, R2, layout->probe->plain_text_use);
        emit_call(code, "weft_plain_text");
        return;
    }
    uint32_t size = sizeof(struct record_header) + layout->size;
    int32_t record = frame_record_place(emitter->set);
    jump_label full = label_create(code);
    emit_note(code, "write the record");
    emit_call(code, "weft_begin");
    emit_jump_if(code, BPF_JEQ, R0, 0, done);
    emit_move(code, HELD, R0);
    emit_move(code, R1, HELD);
    emit_set(code, R2, size);
    emit_call(code, "weft_reserve");
    emit_jump_if(code, BPF_JEQ, R0, 0, full);
    emit_store(code, 8, FRAME, record, R0);
    emit_copy(code, R0, sizeof(struct record_header), WORKSPACE, IN_WORKSPACE(payload),
              layout->size);
    emit_move(code, R1, HELD);
    emit_load(code, 8, R2, FRAME, record);
    emit_set(code, R3, RECORD_PROBE);
    emit_set(code, R4, size);
    emit_set(code, R5, emitter->set->first_site_number + action->site);
    emit_call(code, "weft_head");
    if (layout->wants_stack) {
        emit_move(code, R1, HELD);
        emit_move(code, R2, CONTEXT);
        /* On x86 a kprobe's own address is one past the instruction, as a return address is. */
        bool is_linked = emitter->hook == HOOK_KPROBE && !HOST_IS_X86;
        emit_set(code, R3, is_linked && !emitter->site->site->symbol_offset);
        emit_call(code, is_tracing(emitter->hook) ? "weft_stack_of_function"
                        : is_linked               ? "weft_stack_linked"
                                                  : "weft_stack");
    }
    emit_move(code, R1, HELD);
    emit_call(code, "weft_commit");
    emit_jump(code, done);
    label_place(code, full);
    emit_move(code, R1, HELD);
    emit_call(code, "weft_abandon");
}

/* Goes on only for the callers that the site is for. */
static void emit_caller_test(struct point_emitter *emitter, jump_label rejected)
{
    struct assembler *code = emitter->code;
    const struct caller_test *test = &emitter->site->site->callers;
    if (!test->count)
        return;
    jump_label accepted = label_create(code);
    jump_label listed = test->is_exclusion ? rejected : accepted;
    jump_label unlisted = test->is_exclusion ? accepted : rejected;
    emit_note(code, "the code is shared, so look at the caller");
    emit_value(emitter, test->return_address, unlisted);
    emit_combine(code, BPF_SUB, R0, BIAS);
    for (size_t i = 0; i < test->count; i++) {
        emit_set(code, R1, test->addresses[i]);
        emit_jump_if_registers(code, BPF_JEQ, R0, R1, listed);
    }
    emit_jump(code, unlisted);
    label_place(code, accepted);
}

static void emit_event(struct point_emitter *emitter, const struct probe_action *action,
                       jump_label done)
{
    emit_slots(emitter, SLOTS_FOR_FILTER);
    emit_filter_of_site(emitter, done);
    emit_slots(emitter, SLOTS_FOR_FUNCTION);
    emit_user_call(emitter, done);
    emit_slots(emitter, SLOTS_REMAINING);
    emit_record(emitter, action, done);
}

static void emit_keep_registers(struct point_emitter *emitter, const struct probe_action *action)
{
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
        emit_register(emitter, R0, number);
        emit_store(emitter->code, 8, WORKSPACE, IN_WORKSPACE(payload) + 8 * (int32_t)number, R0);
    }
    emit_move(emitter->code, R3, WORKSPACE);
    emit_call_routine(emitter, action, "weft_begin_call");
}

static void emit_find_registers(struct point_emitter *emitter, const struct probe_action *action)
{
    struct assembler *code = emitter->code;
    if (!emitter->site->site->needs_entry)
        return;
    jump_label done = label_create(code);
    emit_set(code, HELD, 0);
    if (!emitter->site->is_entry_ambiguous) {
        emit_value(emitter, emitter->site->site->entry_stack, done);
        emit_move(code, R1, R0);
        emit_set(code, R2, emitter->set->first_site_number + action->site);
        emit_call(code, "weft_find_call");
        emit_move(code, HELD, R0);
    }
    label_place(code, done);
}

/* A call that is still on record at this depth is one whose return the kretprobe has missed. */
static void emit_count_missed_return(struct point_emitter *emitter,
                                     const struct probe_action *action)
{
    jump_label none = label_create(emitter->code);
    emit_call_routine(emitter, action, "weft_end_call");
    emit_jump_if(emitter->code, BPF_JNE, R0, 0, none);
    emit_call(emitter->code, "weft_lose");
    label_place(emitter->code, none);
}

static void emit_begin_call(struct point_emitter *emitter, const struct probe_action *action,
                            jump_label done)
{
    struct assembler *code = emitter->code;
    jump_label lost = label_create(code);
    if (emitter->hook == HOOK_KPROBE)
        emit_count_missed_return(emitter, action);
    emit_slots(emitter, SLOTS_AT_ENTRY);
    emit_note(code, "keep them until the return");
    if (emitter->hook == HOOK_UPROBE)
        emit_return_address(emitter, lost);
    /* The kernel's return hooks do not tell where they are, so the word keeps the bias for them. */
    emit_store(code, 8, WORKSPACE, IN_WORKSPACE(return_address),
               emitter->hook == HOOK_UPROBE ? R0 : BIAS);
    emit_move(emitter->code, R3, WORKSPACE);
    emit_call_routine(emitter, action, "weft_begin_call");
    emit_jump_if(code, BPF_JEQ, R0, 0, done);
    label_place(code, lost);
    emit_call(code, "weft_lose");
}

/* Goes on only if the jump leaves the code whose ways out are probed. */
static void emit_jump_check(struct point_emitter *emitter, const struct probe_action *action,
                            jump_label stays)
{
    struct assembler *code = emitter->code;
    if (!action->target.count)
        return;
    emit_value(emitter, action->target, stays);
    emit_combine(code, BPF_SUB, R0, BIAS);
    for (size_t i = 0; i < emitter->site->extent_count; i++) {
        const struct code_extent *extent = &emitter->site->extents[i];
        emit_set(code, R1, -extent->start);
        emit_combine(code, BPF_ADD, R1, R0);
        emit_jump_if(code, BPF_JLT, R1, (int32_t)extent->size, stays);
    }
}

/* Brings back the call that ends here, and fills in its duration. */
static void emit_end_call(struct point_emitter *emitter, const struct probe_action *action,
                          jump_label unseen)
{
    struct assembler *code = emitter->code;
    const struct payload_layout *layout = emitter->site->layout;
    uint32_t duration = layout->event->slot_count;
    emit_call_routine(emitter, action, "weft_find_call");
    emit_jump_if(code, BPF_JEQ, R0, 0, unseen);
    emit_move(code, HELD, R0);
    emit_copy(code, WORKSPACE, IN_WORKSPACE(entry_time), HELD, 0, IN_CALL(payload) + layout->size);
    emit_helper(code, BPF_FUNC_ktime_get_ns);
    emit_load(code, 8, R1, WORKSPACE, IN_WORKSPACE(entry_time));
    emit_combine(code, BPF_SUB, R0, R1);
    emit_store(code, 8, WORKSPACE, IN_WORKSPACE(payload) + (int32_t)layout->offsets[duration], R0);
    emit_store_value(code, 1, WORKSPACE, IN_WORKSPACE(payload) + (int32_t)duration, VALUE_PRESENT);
    emit_call_routine(emitter, action, "weft_end_call");
    if (emitter->hook != HOOK_UPROBE) {
        emit_load(code, 8, BIAS, WORKSPACE, IN_WORKSPACE(return_address));
        return;
    }
    emit_note(code, "a call that longjmp or an exception ended had another caller");
    emit_return_address(emitter, unseen);
    emit_load(code, 8, R1, WORKSPACE, IN_WORKSPACE(return_address));
    emit_jump_if_registers(code, BPF_JNE, R0, R1, unseen);
}

static void emit_leave(struct point_emitter *emitter, const struct probe_action *action,
                       jump_label done)
{
    const struct probe_event *event = emitter->site->layout->event;
    emit_jump_check(emitter, action, done);
    emit_end_call(emitter, action, done);
    for (uint32_t slot = 0; slot <= event->slot_count; slot++)
        if (slot == event->slot_count || !event->slots[slot].at_entry)
            emit_store_value(emitter->code, 1, WORKSPACE, IN_WORKSPACE(payload) + (int32_t)slot,
                             VALUE_UNKNOWN);
    emit_filter_of_site(emitter, done);
    emit_user_call(emitter, done);
    emit_record(emitter, action, done);
}

static void emit_action(struct point_emitter *emitter, const struct probe_action *action)
{
    static const char *const names[] = {"the entry's registers", "a hit", "the entry", "a return",
                                        "a jump to another function"};
    jump_label done = label_create(emitter->code);
    emitter->site = &emitter->set->sites.items[action->site];
    emitter->has_vectors = false;
    emit_note(emitter->code, "%s: %s", emitter->site->layout->type.name, names[action->kind]);
    switch (action->kind) {
    case ACTION_KEEP_REGISTERS:
        emit_keep_registers(emitter, action);
        break;
    case ACTION_REPORT:
        emit_find_registers(emitter, action);
        emit_caller_test(emitter, done);
        emit_event(emitter, action, done);
        break;
    case ACTION_BEGIN_CALL:
        emit_caller_test(emitter, done);
        emit_begin_call(emitter, action, done);
        break;
    case ACTION_RETURN:
        emit_end_call(emitter, action, done);
        emit_event(emitter, action, done);
        break;
    case ACTION_LEAVE:
        emit_leave(emitter, action, done);
    }
    label_place(emitter->code, done);
}

/* Binaries move by whole pages, and a kprobe may report a few bytes past its place. */
static void emit_bias(struct point_emitter *emitter, uint64_t address)
{
    if (emitter->hook != HOOK_UPROBE && emitter->hook != HOOK_KPROBE) {
        emit_set(emitter->code, BIAS, 0);
        return;
    }
    emit_load(emitter->code, 8, BIAS, CONTEXT, SAVED_IP * 8);
    emit_set(emitter->code, R0, address);
    emit_combine(emitter->code, BPF_SUB, BIAS, R0);
    emit_compute(emitter->code, BPF_AND, BIAS, -4096);
}

/* Counts the event that is lost, and leaves no call behind that a later hit could mistake. */
static void emit_skipped_action(struct point_emitter *emitter, const struct probe_action *action)
{
    jump_label done = label_create(emitter->code);
    if (action->kind != ACTION_REPORT)
        emit_call_routine(emitter, action, "weft_end_call");
    if (action->kind == ACTION_RETURN || action->kind == ACTION_LEAVE)
        emit_jump_if(emitter->code, BPF_JNE, R0, 0, done);
    if (action->kind != ACTION_KEEP_REGISTERS)
        emit_call(emitter->code, "weft_lose");
    label_place(emitter->code, done);
}

void emit_point(struct point_emitter *emitter, const struct probe_point *point)
{
    struct assembler *code = emitter->code;
    jump_label crowded = label_create(code);
    emit_note(code, "at %#llx", (unsigned long long)point->actions->address);
    emit_call(code, "weft_take");
    emit_jump_if(code, BPF_JEQ, R0, 0, crowded);
    emit_move(code, WORKSPACE, R0);
    emit_bias(emitter, point->actions->address);
    for (size_t i = 0; i < point->count; i++)
        emit_action(emitter, &point->actions[i]);
    /* On x86-64 any store is a release. */
    if (HOST_IS_X86) {
        emit_store_value(code, 8, WORKSPACE, IN_WORKSPACE(busy), 0);
    } else {
        emit_move(code, R1, WORKSPACE);
        emit_call(code, "weft_release");
    }
    emit_return(code, 0);
    label_place(code, crowded);
    emit_note(code, "no workspace is free");
    for (size_t i = 0; i < point->count; i++)
        emit_skipped_action(emitter, &point->actions[i]);
    emit_return(code, 0);
}
