/*
 * Steps from a frame in HotSpot's generated code to its caller.
 *
 * A frame that is in a call is simple. An interpreted one hangs from rbp. A compiled one has a
 * fixed size, and keeps its caller's rbp under the return address, since it uses rbp for anything.
 *
 * An interrupted frame may be half made or half gone, and then rbp is still, or again, some older
 * frame's: following it would skip callers with no sign of trouble. So the instructions at that
 * place decide, and no step is taken unless it leads to a place to which a call can return.
 */
#include "runtimes/hotspot/jvm.h"

enum { /* DWARF's numbers */
    RAX = 0,
    RBX = 3,
    RDI = 5,
    R11 = 11,
    R13 = 13, /* in the interpreter, the bytecode; on the way into a method, the caller's sp */
    R14 = 14, /* in the interpreter, the local variables */
};

enum { /* an interpreted frame, in bytes below rbp */
    CALLER_SP_SLOT = 8,
    CALL_SP_SLOT = 16,
    METHOD_SLOT = 24,
    POOL_CACHE_SLOT = 48,
    LOCALS_SLOT = 56,
    BYTECODE_SLOT = 64,
};

enum {
    PROLOGUE_SIZE_MAX = 256,
    COPY_ROUTINE_SIZE_MAX = 256,
    ARGUMENTS_SIZE_MAX = 4096,
};

/* Past this, code that is first seen may well have taken the place of what the event met. */
#define FIRST_SIGHT_DELAY_MAX (2 * SECOND)

struct caller {
    uint64_t ip, sp, fp;
};

/* The frame in hand. A register that is not known, and a word that was not copied, are 0. */
struct jvm_frame {
    struct jvm *jvm;
    struct foreign_step *step;
    const struct code_blob *blob;
    uint64_t ip, sp, fp;
};

static uint64_t register_value(const struct jvm_frame *frame, unsigned number)
{
    return state_has(frame->step->state, number) ? frame->step->state->values[number] : 0;
}

static uint64_t word_at(const struct jvm_frame *frame, uint64_t address)
{
    uint64_t word;
    if (state_read(frame->step->state, address, &word))
        return word;
    frame->step->end = STACK_NO_MEMORY;
    return 0;
}

static struct caller caller_without_frame(const struct jvm_frame *frame, uint64_t depth)
{
    return (struct caller){word_at(frame, frame->sp + depth), frame->sp + depth + 8, frame->fp};
}

/* `record` is where the caller's rbp and the return address lie. */
static struct caller caller_at_record(const struct jvm_frame *frame, uint64_t record)
{
    if (record < frame->sp || record % 8)
        return (struct caller){0};
    return (struct caller){word_at(frame, record + 8), record + 16, word_at(frame, record)};
}

static bool is_deoptimized(const struct code_blob *blob, uint64_t ip)
{
    return ip == blob->deopt_handlers[0] || ip == blob->deopt_handlers[1];
}

/* Whether a Java method can return there. */
static bool is_return_place(struct jvm *jvm, uint64_t ip)
{
    if (ip == jvm->call_stub_return)
        return true;
    const struct code_blob *blob = jvm_find_blob(jvm, ip);
    bool is_exact = false;
    if (!blob || blob->kind != BLOB_COMPILED)
        return blob && (blob->kind == BLOB_INTERPRETER || blob->kind == BLOB_NATIVE ||
                        blob->kind == BLOB_UPCALL);
    return is_deoptimized(blob, ip) || (blob_find_scope(jvm, blob, ip, &is_exact) && is_exact);
}

static enum foreign_result go_to(const struct jvm_frame *frame, struct caller caller)
{
    if (!caller.ip || caller.sp <= frame->sp)
        return FOREIGN_ENDED;
    state_return_to(frame->step->state, caller.ip, caller.sp, caller.fp);
    return FOREIGN_STEPPED;
}

static enum foreign_result go_to_java(const struct jvm_frame *frame, struct caller caller)
{
    return is_return_place(frame->jvm, caller.ip) ? go_to(frame, caller) : FOREIGN_ENDED;
}

static void add_frame(const struct jvm_frame *frame, struct frame added)
{
    frame->step->frames[frame->step->count++] = added;
}

static void add_machinery(const struct jvm_frame *frame, const char *name)
{
    struct frame added = frame->step->native;
    added.function = name;
    added.flags |= FRAME_MACHINERY;
    add_frame(frame, added);
}

static const struct java_method *method_at(const struct jvm_frame *frame, uint64_t address)
{
    return jvm_find_method(frame->jvm, address, frame->jvm->target->ts);
}

/* The frame itself says which bytecode it is at, and so whether the method is the one we read. */
static void add_interpreted(const struct jvm_frame *frame, bool has_saved_bytecode)
{
    const struct java_method *method = method_at(frame, word_at(frame, frame->fp - METHOD_SLOT));
    uint32_t line = 0;
    if (method && method->bytecode_size) {
        /* The register is saved in the frame only before a call. */
        uint64_t index = register_value(frame, R13) - method->bytecode;
        uint64_t saved = word_at(frame, frame->fp - BYTECODE_SLOT) - method->bytecode;
        if (index < method->bytecode_size || has_saved_bytecode)
            line =
                java_method_line(method, (uint32_t)(index < method->bytecode_size ? index : saved));
        if (saved >= method->bytecode_size)
            method = NULL;
    } else if (method && method->pool_cache != word_at(frame, frame->fp - POOL_CACHE_SLOT)) {
        method = NULL;
    }
    add_frame(frame, java_frame(frame->step, method, line));
}

/* The return address is at the top of the stack, or for a while in a register. */
static enum foreign_result leave_without_frame(const struct jvm_frame *frame, unsigned ip_register,
                                               unsigned sp_register)
{
    struct caller caller = {word_at(frame, frame->sp), register_value(frame, sp_register),
                            frame->fp};
    if (!jvm_find_heap(frame->jvm, caller.ip))
        caller.ip = register_value(frame, ip_register);
    if (caller.sp - frame->sp > ARGUMENTS_SIZE_MAX || !is_return_place(frame->jvm, caller.ip))
        return FOREIGN_ENDED;
    state_return_to(frame->step->state, caller.ip, caller.sp, caller.fp);
    return FOREIGN_STEPPED;
}

/* The locals are pushed first, then rbp, and then the rest of the frame, a word at a time. */
static enum foreign_result step_entering(const struct jvm_frame *frame, uint64_t frame_push)
{
    add_machinery(frame, frame->blob->name);
    if (!frame_push || frame->ip <= frame_push)
        return leave_without_frame(frame, RAX, R13);
    struct caller caller =
        caller_at_record(frame, frame->ip == frame_push + 1 ? frame->sp : frame->fp);
    bool has_saved_sp = frame->ip > frame_push + 1 && frame->sp < frame->fp;
    caller.sp =
        has_saved_sp ? word_at(frame, frame->fp - CALLER_SP_SLOT) : register_value(frame, R13);
    return go_to_java(frame, caller);
}

/* Later versions keep some addresses in a frame as a number of words from rbp. */
static bool slot_holds(const struct jvm_frame *frame, uint64_t slot, unsigned register_number)
{
    uint64_t kept = word_at(frame, frame->fp - slot),
             wanted = register_value(frame, register_number);
    return kept && (kept == wanted || frame->fp + kept * 8 == wanted);
}

/* Whether rbp is the frame of the method that the interpreter's registers are of. */
static bool has_own_frame(const struct jvm_frame *frame)
{
    return slot_holds(frame, LOCALS_SLOT, R14);
}

static enum foreign_result step_interpreted(const struct jvm_frame *frame)
{
    const struct interpreter_codelet *codelet =
        jvm_find_codelet(frame->jvm, frame->ip - frame->step->is_return);
    if (!codelet) {
        add_machinery(frame, frame->blob->name);
        return FOREIGN_ENDED;
    }
    bool is_entry = codelet->kind == CODELET_ENTRY;
    bool is_whole = frame->fp > frame->sp && frame->fp - frame->sp >= BYTECODE_SLOT;
    if (is_entry && (!codelet->frame_push || frame->ip <= codelet->frame_push + 1 ||
                     (!is_whole && frame->ip < codelet->frame_push + PROLOGUE_SIZE_MAX)))
        return step_entering(frame, codelet->frame_push);
    if (!is_whole ||
        (!frame->step->is_return && codelet->kind != CODELET_CALL && !has_own_frame(frame))) {
        add_machinery(frame, frame->blob->name);
        return is_entry ? leave_without_frame(frame, RDI, R11)
                        : leave_without_frame(frame, R13, RBX);
    }
    add_interpreted(frame, frame->step->is_return || codelet->kind != CODELET_BODY);
    struct caller caller = caller_at_record(frame, frame->fp);
    caller.sp = word_at(frame, frame->fp - CALLER_SP_SLOT);
    return go_to_java(frame, caller);
}

/* The size of an instruction at the address that adds (0xc4) or subtracts (0xec) so much of rsp. */
static size_t sp_change_size(const struct code_blob *blob, uint64_t address, uint8_t operation,
                             uint64_t amount)
{
    uint8_t brief[] = {0x48, 0x83, operation, (uint8_t)amount};
    uint8_t full[] = {
        0x48, 0x81, operation, (uint8_t)amount, (uint8_t)(amount >> 8), (uint8_t)(amount >> 16), 0};
    if (amount < 128 && blob_has_bytes(blob, address, brief, sizeof brief))
        return sizeof brief;
    return blob_has_bytes(blob, address, full, sizeof full) ? sizeof full : 0;
}

static bool follows_sp_change(const struct code_blob *blob, uint64_t address, uint8_t operation,
                              uint64_t amount)
{
    return sp_change_size(blob, address - 4, operation, amount) == 4 ||
           sp_change_size(blob, address - 7, operation, amount) == 7;
}

static bool sets_frame_pointer(const struct code_blob *blob, uint64_t address)
{
    return BLOB_HAS(blob, address, "\x48\x8b\xec") || BLOB_HAS(blob, address, "\x48\x89\xe5");
}

/* Whether all that is on the stack is the return address and rbp. */
static bool has_only_record(const struct code_blob *blob, uint64_t ip)
{
    uint64_t next = ip + (sets_frame_pointer(blob, ip) ? 3 : 0), body = blob->frame_size - 16;
    bool is_pushed = BLOB_HAS(blob, ip - 1, "\x55") ||
                     (BLOB_HAS(blob, ip - 4, "\x55") && sets_frame_pointer(blob, ip - 3));
    return (is_pushed && (next != ip || sp_change_size(blob, next, 0xec, body))) ||
           (BLOB_HAS(blob, ip, "\x5d") && follows_sp_change(blob, ip, 0xc4, body));
}

/* The branch for a safepoint leads to "lea r10, place; mov [r15 + offset], r10; jmp". */
static bool is_leaving_for_safepoint(const struct code_blob *blob, uint64_t ip)
{
    uint64_t store = BLOB_HAS(blob, ip, "\x4c\x8d\x15") ? ip + 7
                     : BLOB_HAS(blob, ip, "\x49\xba")   ? ip + 10
                     : BLOB_HAS(blob, ip, "\xe9")       ? ip - 7
                                                        : ip;
    return BLOB_HAS(blob, store, "\x4d\x89\x97") && BLOB_HAS(blob, store + 7, "\xe9");
}

/* After "pop rbp" or "leave" come a test for a safepoint or an exception, a branch and "ret". */
static bool has_left_frame(const struct code_blob *blob, uint64_t ip)
{
    bool is_popped = BLOB_HAS(blob, ip - 1, "\x5d") &&
                     follows_sp_change(blob, ip - 1, 0xc4, blob->frame_size - 16);
    return is_popped || is_leaving_for_safepoint(blob, ip) || BLOB_HAS(blob, ip, "\xc3") ||
           ((BLOB_HAS(blob, ip, "\x0f\x87") || BLOB_HAS(blob, ip, "\x0f\x85")) &&
            BLOB_HAS(blob, ip + 6, "\xc3")) ||
           (blob->kind == BLOB_NATIVE && BLOB_HAS(blob, ip - 1, "\xc9\x49"));
}

/* A prologue touches the stack below it, and makes the frame with "push; sub" or "sub; mov". */
static bool is_before_frame(const struct code_blob *blob, uint64_t ip)
{
    bool touches_stack = BLOB_HAS(blob, ip, "\x89\x84\x24") && BLOB_HAS(blob, ip + 6, "\xff");
    if (touches_stack || (BLOB_HAS(blob, ip, "\x55") && has_only_record(blob, ip + 1)) ||
        sp_change_size(blob, ip, 0xec, blob->frame_size - 8))
        return true;
    if (ip >= blob->frame_complete)
        return false;
    for (uint64_t back = 0; back < PROLOGUE_SIZE_MAX && ip - back > blob->code; back++)
        if (follows_sp_change(blob, ip - back, 0xec, blob->frame_size - 16) ||
            follows_sp_change(blob, ip - back, 0xec, blob->frame_size - 8))
            return false;
    return true;
}

/* False where the method's frame is whole. */
static bool find_caller_at_edge(const struct jvm_frame *frame, struct caller *caller)
{
    const struct code_blob *blob = frame->blob;
    if (blob->frame_size && has_only_record(blob, frame->ip))
        *caller = caller_at_record(frame, frame->sp);
    else if (!blob->frame_size || has_left_frame(blob, frame->ip) ||
             is_before_frame(blob, frame->ip))
        *caller = caller_without_frame(frame, 0);
    else if (follows_sp_change(blob, frame->ip, 0xec, blob->frame_size - 8))
        *caller = caller_without_frame(frame, blob->frame_size - 8);
    else
        return false;
    return true;
}

static enum foreign_result step_compiled(const struct jvm_frame *frame)
{
    struct jvm *jvm = frame->jvm;
    struct foreign_step *step = frame->step;
    const struct code_blob *blob = frame->blob;
    /* After the method's body lie the jumps through which it calls the interpreter. */
    if (!step->is_return && blob->kind == BLOB_COMPILED && frame->ip >= blob->stubs) {
        add_machinery(frame, "call stub");
        struct caller caller = caller_without_frame(frame, 0);
        bool is_own =
            caller.ip - blob->start < blob->bytes.size && frame->ip < blob->deopt_handlers[0] &&
            (BLOB_HAS(blob, frame->ip, "\x48\xbb") || BLOB_HAS(blob, frame->ip - 10, "\x48\xbb"));
        return is_own ? go_to_java(frame, caller) : FOREIGN_ENDED;
    }
    struct caller caller;
    uint32_t scope = 0;
    bool is_exact = false;
    if (step->is_return || !find_caller_at_edge(frame, &caller)) {
        caller = caller_at_record(frame, frame->sp + blob->frame_size - 16);
        /* The inlined code that compares strings keeps one word pushed below the frame. */
        if (!step->is_return && !is_return_place(jvm, caller.ip))
            caller = caller_at_record(frame, frame->sp + 8 + blob->frame_size - 16);
        uint64_t ip = is_deoptimized(blob, frame->ip)
                          ? word_at(frame, frame->sp + blob->original_pc_offset)
                          : frame->ip;
        scope = blob_find_scope(jvm, blob, ip, &is_exact);
    }
    /* With no record at this very place, only its caller vouches for the code being what it was. */
    bool has_caller = is_return_place(jvm, caller.ip);
    if (is_exact || (has_caller && blob->times.made < jvm->target->ts + FIRST_SIGHT_DELAY_MAX))
        blob_add_frames(jvm, blob, scope, is_exact ? 0 : FRAME_APPROXIMATE, step);
    else
        add_frame(frame, java_frame(step, NULL, 0));
    return has_caller ? go_to(frame, caller) : FOREIGN_ENDED;
}

/* What the instruction before the address calls, or 0. */
static uint64_t call_target(struct jvm *jvm, uint64_t ip)
{
    const struct code_blob *caller = jvm_find_blob(jvm, ip);
    uint64_t target = 0;
    if (caller && BLOB_HAS(caller, ip - 13, "\x49\xba") &&
        BLOB_HAS(caller, ip - 3, "\x41\xff\xd2")) {
        memcpy(&target, caller->bytes.data + (ip - 11 - caller->start), sizeof target);
    } else if (caller && BLOB_HAS(caller, ip - 5, "\xe8")) {
        int32_t distance;
        memcpy(&distance, caller->bytes.data + (ip - 4 - caller->start), sizeof distance);
        target = ip + (uint64_t)(int64_t)distance;
    }
    return target;
}

static bool returns_from_blob(const struct jvm_frame *frame, uint64_t ip)
{
    return call_target(frame->jvm, ip) - frame->blob->start < frame->blob->bytes.size;
}

/* Most stubs that compute or copy something make a frame record, and the others leave rbp alone. */
static enum foreign_result step_stub(const struct jvm_frame *frame)
{
    const struct code_blob *blob = frame->blob;
    if (frame->step->is_return && blob->frame_size) {
        struct caller caller = caller_at_record(frame, frame->sp + blob->frame_size - 16);
        const struct code_blob *code = jvm_find_blob(frame->jvm, caller.ip);
        /* The interpreted frames that are to replace a compiled one are not filled in yet. */
        if (blob->kind == BLOB_DEOPTIMIZER && (!code || code->kind != BLOB_COMPILED))
            return FOREIGN_ENDED;
        if (is_return_place(frame->jvm, caller.ip) || returns_from_blob(frame, caller.ip))
            return go_to(frame, caller);
    }
    struct caller callers[] = {
        caller_at_record(frame, sets_frame_pointer(blob, frame->ip) ? frame->sp : frame->fp),
        caller_without_frame(frame, 0),
    };
    frame->step->end = STACK_NO_RULE;
    for (size_t i = 0; blob->kind == BLOB_STUB && i < COUNT_OF(callers); i++)
        if (returns_from_blob(frame, callers[i].ip))
            return go_to(frame, callers[i]);
    return FOREIGN_ENDED;
}

/* An adapter moves the stack pointer, which matters only to a compiled caller. */
static enum foreign_result step_adapter(const struct jvm_frame *frame)
{
    struct caller caller = caller_without_frame(frame, 0);
    const struct code_blob *code = jvm_find_blob(frame->jvm, caller.ip);
    if (frame->step->is_return || !code)
        return FOREIGN_ENDED;
    /* It keeps the first value in r13, so if that is no address just above, it has not moved. */
    uint64_t kept = register_value(frame, R13);
    bool may_have_moved = kept != caller.sp && kept - frame->sp < ARGUMENTS_SIZE_MAX;
    if (code->kind == BLOB_INTERPRETER ? !slot_holds(frame, CALL_SP_SLOT, R13) : may_have_moved)
        return FOREIGN_ENDED;
    return go_to_java(frame, caller);
}

enum foreign_result jvm_step(struct jvm *jvm, struct foreign_step *step)
{
    struct jvm_frame frame = {jvm, step, .ip = step->state->values[COLUMN_IP]};
    frame.sp = register_value(&frame, UNWIND_SP);
    frame.fp = register_value(&frame, UNWIND_FP);
    frame.blob = jvm_find_blob(jvm, frame.ip - step->is_return);
    if (frame.ip == jvm->call_stub_return || (frame.blob && frame.blob->kind == BLOB_UPCALL)) {
        add_machinery(&frame, "call from native code");
        return step->is_return || frame.ip == jvm->call_stub_return
                   ? go_to(&frame, caller_at_record(&frame, frame.fp))
                   : FOREIGN_ENDED;
    }
    if (!frame.blob || !frame.sp) {
        add_frame(&frame, java_frame(step, NULL, 0));
        return FOREIGN_ENDED;
    }
    if (frame.blob->kind == BLOB_INTERPRETER)
        return step_interpreted(&frame);
    if (frame.blob->kind == BLOB_COMPILED || frame.blob->kind == BLOB_NATIVE)
        return step_compiled(&frame);
    add_machinery(&frame, frame.blob->name);
    if (frame.blob->kind == BLOB_CACHE_FLUSH)
        return go_to(&frame, caller_without_frame(&frame, 0));
    if (frame.blob->kind == BLOB_FRAMELESS)
        return go_to_java(&frame, caller_without_frame(&frame, 0));
    return frame.blob->kind == BLOB_ADAPTER ? step_adapter(&frame) : step_stub(&frame);
}

enum foreign_result jvm_step_copy_routine(struct jvm *jvm, struct foreign_step *step,
                                          uint64_t first, uint64_t last)
{
    struct jvm_frame frame = {jvm, step, .ip = step->state->values[COLUMN_IP]};
    if (step->is_return || !first || frame.ip < first || frame.ip > last + COPY_ROUTINE_SIZE_MAX)
        return FOREIGN_DECLINED;
    frame.sp = register_value(&frame, UNWIND_SP);
    frame.fp = register_value(&frame, UNWIND_FP);
    struct caller caller = caller_without_frame(&frame, 0);
    bool is_from_jvm = caller.ip >= step->range->start && caller.ip < step->range->end;
    if (!is_from_jvm && !call_target(jvm, caller.ip))
        return FOREIGN_DECLINED;
    add_frame(&frame, step->native);
    return go_to(&frame, caller);
}
