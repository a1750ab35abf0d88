/*
 * All of V8's code keeps a chain of frame pointers. Below the saved pointer, a JavaScript
 * function's frame has its context, its function object, the count of its arguments and, unless it
 * is optimised, its bytecode and its offset in that. Other frames have a small number in the place
 * of the context.
 *
 * Only the innermost code can be without a frame: a builtin that needs none, or a function in its
 * first or last instructions. The frame pointer is then its caller's, and following it would skip
 * that caller, so the return address is taken from the top of the stack instead.
 */
#include "runtimes/v8/frames.h"

#include "base/text.h"

/* In words below the frame pointer. */
enum {
    SLOT_CONTEXT = 1,
    SLOT_CLOSURE = 2,
    SLOT_BYTECODE = 4,
    SLOT_OFFSET = 5, /* baseline code has its feedback vector here */
};

enum {
    PROLOGUE_SIZE_MAX = 128,
    EPILOGUE_SIZE_MAX = 40,
    REGISTER_RDI = 5,
    REGISTER_R10 = 10,
    NO_OFFSET = -2, /* -1 is the entry to a function */
};

struct frame_visit {
    struct v8_process *process;
    struct foreign_step *step;
    uint64_t ip, sp, fp;
    bool is_full;
};

/* 0 if it was not copied, or lies below the stack pointer and so is left over. */
static uint64_t stack_word(const struct frame_visit *visit, uint64_t address)
{
    uint64_t word;
    return address >= visit->sp && state_read(visit->step->state, address, &word) ? word : 0;
}

static uint64_t slot(const struct frame_visit *visit, unsigned index)
{
    return stack_word(visit, visit->fp - index * sizeof(uint64_t));
}

/* The function object of the frame, or 0 if it is not a function's. */
static uint64_t frame_closure(const struct frame_visit *visit)
{
    uint64_t closure = slot(visit, SLOT_CLOSURE);
    return v8_is_object(slot(visit, SLOT_CONTEXT)) && v8_is_object(closure) ? closure : 0;
}

static struct frame *add_frame(struct frame_visit *visit, const char *function, uint32_t flags)
{
    struct foreign_step *step = visit->step;
    visit->is_full |= step->count == step->capacity;
    if (visit->is_full)
        return NULL;
    struct frame *frame = &step->frames[step->count++];
    *frame = step->native;
    frame->function = function;
    frame->flags |= flags;
    return frame;
}

/* `function` is NULL, or has no name, if it could not be read. */
static void add_function(struct frame_visit *visit, const struct v8_function *function,
                         int32_t source_offset, uint32_t flags)
{
    bool is_known = function && function->name;
    struct frame *frame =
        add_frame(visit, is_known ? function->name : "[unknown]", flags | FRAME_JAVASCRIPT);
    visit->process->has_function = true;
    if (!frame || !is_known)
        return;
    frame->file = function->script->name;
    frame->line = v8_function_line(function, source_offset);
    frame->flags |= starts_with(frame->file, "node:") ? FRAME_STANDARD_LIBRARY : 0;
}

static struct v8_bytecode *frame_bytecode(struct frame_visit *visit)
{
    uint64_t closure = frame_closure(visit), bytecode = slot(visit, SLOT_BYTECODE);
    return closure && v8_is_object(bytecode)
               ? v8_find_bytecode(&visit->process->functions, bytecode, closure,
                                  slot(visit, SLOT_OFFSET))
               : NULL;
}

static void add_bytecode(struct frame_visit *visit, const struct v8_bytecode *bytecode,
                         int64_t offset)
{
    bool has_offset = bytecode && offset > NO_OFFSET && offset < bytecode->size;
    add_function(visit, bytecode ? &bytecode->function : NULL,
                 has_offset ? v8_position_at(&bytecode->positions, offset).source_offset : -1, 0);
}

static void add_interpreted(struct frame_visit *visit)
{
    /* It counts from the bytecode array's tagged address. */
    uint64_t word = slot(visit, SLOT_OFFSET);
    int64_t offset = (int64_t)v8_number(word) + 1 - visit->process->heap.layout->bytecode_header;
    add_bytecode(visit, frame_bytecode(visit),
                 v8_is_number(word) && !visit->process->offset_is_stale ? offset : NO_OFFSET);
    visit->process->offset_is_stale = false;
}

/*
 * For a function's frame whose code is not known. An optimised frame may hold some other function's
 * bytecode by chance, so the function object has to agree.
 */
static void add_without_code(struct frame_visit *visit)
{
    struct v8_bytecode *bytecode = frame_bytecode(visit);
    bool is_sure = v8_closure_has(&visit->process->heap, frame_closure(visit), bytecode);
    add_bytecode(visit, is_sure ? bytecode : NULL, NO_OFFSET);
}

static void add_optimised(struct frame_visit *visit, const struct v8_code *code, int64_t offset)
{
    struct v8_position position = v8_position_at(&code->positions, offset);
    /* A call is listed after the one that it was inlined into. */
    for (size_t limit = code->call_count; position.inlining >= 0;) {
        if ((size_t)position.inlining >= limit) {
            add_function(visit, NULL, -1, FRAME_INLINED);
            position.source_offset = -1;
            break;
        }
        limit = (size_t)position.inlining;
        add_function(visit, &code->calls[limit].callee, position.source_offset, FRAME_INLINED);
        position = code->calls[limit].position;
    }
    add_function(visit, &code->function, position.source_offset, 0);
}

static enum foreign_result end_stack(struct frame_visit *visit, enum stack_end end)
{
    visit->step->end = end;
    return FOREIGN_ENDED;
}

static enum foreign_result return_to(struct frame_visit *visit, uint64_t ip, uint64_t sp,
                                     uint64_t fp)
{
    if (visit->is_full)
        return end_stack(visit, STACK_TOO_DEEP);
    state_return_to(visit->step->state, ip, sp, fp);
    return FOREIGN_STEPPED;
}

/* For code without a frame, whose return address is that many words up the stack. */
static enum foreign_result pop_return(struct frame_visit *visit, unsigned words)
{
    uint64_t place = visit->sp + words * sizeof place, ip = stack_word(visit, place);
    return ip ? return_to(visit, ip, place + sizeof place, visit->fp)
              : end_stack(visit, STACK_NO_MEMORY);
}

static bool find_range(const struct frame_visit *visit, uint64_t address, struct code_range *range)
{
    const struct unwind_request *request = visit->step->request;
    *range = (struct code_range){0};
    return address >> 16 && request->find_code(request->context, address - 1, range);
}

static enum foreign_result leave_frame(struct frame_visit *visit)
{
    uint64_t fp, ip;
    struct code_range range;
    for (bool is_first = true;; is_first = false) {
        if (visit->fp < visit->sp || visit->fp % sizeof fp)
            return end_stack(visit, STACK_NO_RULE);
        if (!state_read(visit->step->state, visit->fp, &fp) ||
            !state_read(visit->step->state, visit->fp + sizeof fp, &ip))
            return end_stack(visit, STACK_NO_MEMORY);
        if (!is_first || find_range(visit, ip, &range))
            return return_to(visit, ip, visit->fp + 2 * sizeof fp, fp);
        /* Baseline code ends with a jump to a builtin, whose frame so has no return address. */
        visit->sp = visit->fp + sizeof fp;
        visit->fp = fp;
        if (!frame_closure(visit))
            return end_stack(visit, STACK_NO_RULE);
        add_without_code(visit);
    }
}

enum return_place {
    RETURN_IN_FRAME = -2,
    RETURN_IN_R10 = -1, /* or else, that many words up the stack */
};

static bool has_bytes(const struct v8_code *code, size_t offset, const char *bytes)
{
    return offset + strlen(bytes) <= code->size &&
           !memcmp(code->instructions + offset, bytes, strlen(bytes));
}

/* After `mov %rbp,%rsp; pop %rbp`, a function drops its arguments and returns. */
static int place_in_epilogue(const struct v8_code *code, size_t start, size_t offset)
{
    static const struct {
        const char *bytes;
        uint8_t size;
        int8_t place; /* after it */
    } instructions[] = {
        {"\x48\x83\xf9", 4, 0},
        {"\x7f\x03\xc2", 2, 0},
        {"\x0f\x8f\x03", 6, 0},
        {"\x41\x5a", 2, RETURN_IN_R10},
        {"\x48\x8d\x24\xcc", 4, RETURN_IN_R10},
        {"\x48\x8d\x64\xcc", 5, RETURN_IN_R10},
        {"\x41\x52", 2, 0},
    };
    int place = 0;
    while (start < offset) {
        if (has_bytes(code, start, "\xc2") && has_bytes(code, start + 3, "\x41\x5a")) {
            start += 3;
            continue;
        }
        size_t i = 0;
        while (i < COUNT_OF(instructions) && !has_bytes(code, start, instructions[i].bytes))
            i++;
        if (i == COUNT_OF(instructions))
            return RETURN_IN_FRAME;
        start += instructions[i].size;
        place = (int)instructions[i].place;
    }
    return start == offset ? place : RETURN_IN_FRAME;
}

/* Says what kind of V8's code, if any, a word on the stack would return to. */
static bool is_return_address(struct frame_visit *visit, uint64_t word,
                              const struct v8_builtin **builtin)
{
    struct code_range range;
    *builtin = NULL;
    if (!find_range(visit, word, &range))
        return false;
    *builtin = v8_find_builtin(&visit->process->builtins, &visit->process->heap, &range, word - 1);
    return *builtin || !range.binary;
}

/* Where the return address is when the code is interrupted at the offset. */
static int find_return(struct frame_visit *visit, const struct v8_code *code, size_t offset)
{
    /* Baseline code calls a builtin to make its frame, part of the way through its prologue. */
    const struct v8_builtin *caller;
    if (code->kind == V8_CODE_BASELINE)
        return v8_position_at(&code->positions, (int64_t)offset).source_offset < 0 &&
                       is_return_address(visit, stack_word(visit, visit->sp), &caller)
                   ? 0
                   : RETURN_IN_FRAME;
    /* A regular expression begins with a jump to its prologue. */
    size_t size = code->kind == V8_CODE_REGEXP ? code->size : MIN(code->size, PROLOGUE_SIZE_MAX);
    const uint8_t *push = memmem(code->instructions, size, "\x55\x48\x89\xe5", 4);
    if (push) {
        size_t at = (size_t)(push - code->instructions);
        if (offset == at + 1)
            return 1;
        if (offset == at || !offset || (offset < at && code->kind != V8_CODE_REGEXP))
            return 0;
    }
    if (code->kind == V8_CODE_REGEXP)
        return has_bytes(code, offset, "\xc3") ? 0 : RETURN_IN_FRAME;
    for (size_t back = 4; back <= MIN(offset, EPILOGUE_SIZE_MAX); back++)
        if (has_bytes(code, offset - back, "\x48\x8b\xe5\x5d"))
            return place_in_epilogue(code, offset - back + 4, offset);
    return RETURN_IN_FRAME;
}

static enum foreign_result step_compiled(struct frame_visit *visit)
{
    struct v8_codes *codes = &visit->process->codes;
    struct foreign_step *step = visit->step;
    uint64_t closure = frame_closure(visit), address = visit->ip - step->is_return;
    struct v8_code *code = v8_find_code(codes, step->range, address, closure);
    if (!code) {
        /* The unwinder knows how to doubt a frame pointer where the code may have no frame. */
        if (!closure || !step->is_return)
            return FOREIGN_DECLINED;
        add_without_code(visit);
        return leave_frame(visit);
    }
    struct v8_heap *heap = &visit->process->heap;
    bool was_there = heap->target->ts >= code->known_from;
    size_t offset = address - code->start;
    int place = step->is_return ? RETURN_IN_FRAME : find_return(visit, code, offset);
    if (code->kind == V8_CODE_REGEXP) {
        add_frame(visit, was_there || !closure ? "[regexp]" : "[unknown]", FRAME_MACHINERY);
    } else if (code->kind == V8_CODE_OPTIMISED) {
        /* The function object is in this register until the prologue has saved it. */
        if (place != RETURN_IN_FRAME || !closure)
            closure = step->state->values[REGISTER_RDI];
        if (v8_code_confirm(codes, code, visit->ip, step->is_return, closure))
            add_optimised(visit, code, (int64_t)offset);
        else
            add_function(visit, NULL, -1, 0);
    } else if (place == RETURN_IN_FRAME) {
        /* The frame itself says which function it is. The code only gives the line. */
        int32_t at = v8_position_at(&code->positions, (int64_t)offset).source_offset;
        code->closure = closure;
        if (slot(visit, SLOT_BYTECODE) == code->owner)
            add_bytecode(visit, frame_bytecode(visit), at);
        else
            add_without_code(visit);
    } else {
        closure = step->state->values[REGISTER_RDI];
        struct v8_bytecode *bytecode = v8_find_bytecode(codes->functions, code->owner, closure, 0);
        bool is_sure = was_there || v8_closure_has(heap, closure, bytecode);
        add_bytecode(visit, is_sure ? bytecode : NULL, NO_OFFSET);
    }
    if (place == RETURN_IN_R10)
        return return_to(visit, step->state->values[REGISTER_R10], visit->sp, visit->fp);
    if (place == RETURN_IN_FRAME)
        return leave_frame(visit);
    struct code_range range;
    return find_range(visit, stack_word(visit, visit->sp + (unsigned)place * 8UL), &range)
               ? pop_return(visit, (unsigned)place)
               : end_stack(visit, STACK_NO_RULE);
}

static enum foreign_result step_interrupted_builtin(struct frame_visit *visit,
                                                    const struct v8_builtin *builtin)
{
    uint64_t closure = frame_closure(visit);
    bool interprets =
        builtin->role == V8_BUILTIN_HANDLER || builtin->role == V8_BUILTIN_INTERPRETER;
    visit->process->offset_is_stale = builtin->role == V8_BUILTIN_HANDLER;
    const struct v8_builtin *caller;
    uint64_t top = stack_word(visit, visit->sp), next = stack_word(visit, visit->sp + sizeof top);
    bool has_return = is_return_address(visit, top, &caller);
    if ((top == visit->fp || (has_return && builtin->role == V8_BUILTIN_BASELINE_PROLOGUE)) &&
        visit->sp != visit->fp && is_return_address(visit, next, &caller))
        return pop_return(visit, 1);
    /*
     * The frame is half made, or is some builtin's. If that is the caller's, the caller is left
     * out: a word at the top of the stack that looks like a return address may be left over.
     */
    if (!closure || (!interprets && v8_closure_is_builtin(&visit->process->heap, closure)))
        return leave_frame(visit);
    if (has_return)
        return pop_return(visit, 0);
    if (builtin->role == V8_BUILTIN_HANDLER)
        add_interpreted(visit);
    else if (interprets ? slot(visit, SLOT_OFFSET) != 0 : builtin->role != V8_BUILTIN_FUNCTION)
        add_without_code(visit);
    return leave_frame(visit);
}

static enum foreign_result step_builtin(struct frame_visit *visit, const struct v8_builtin *builtin,
                                        const struct v8_builtin *callee)
{
    if (visit->step->is_return && builtin->role == V8_BUILTIN_INTERPRETER && frame_closure(visit)) {
        add_interpreted(visit);
        return leave_frame(visit);
    }
    add_frame(visit, builtin->name, FRAME_MACHINERY);
    if (!visit->step->is_return)
        return step_interrupted_builtin(visit, builtin);
    if (builtin->role == V8_BUILTIN_HANDLER)
        visit->process->offset_is_stale = !callee || callee->role == V8_BUILTIN_BARRIER;
    /* The deoptimiser's entry runs in the frame of the function that it replaces. */
    if (builtin->role != V8_BUILTIN_FUNCTION && frame_closure(visit) &&
        !v8_closure_is_builtin(&visit->process->heap, frame_closure(visit)))
        add_without_code(visit);
    return leave_frame(visit);
}

enum foreign_result v8_step(struct v8_process *process, struct foreign_step *step)
{
    const struct thread_state *state = step->state;
    struct frame_visit visit = {
        process, step, state->values[COLUMN_IP], state->values[UNWIND_SP], state->values[UNWIND_FP],
        false};
    const struct v8_builtin *callee = process->callee;
    process->callee = v8_find_builtin(&process->builtins, &process->heap, step->range,
                                      visit.ip - step->is_return);
    if (!state_has(state, UNWIND_SP) || !state_has(state, UNWIND_FP))
        return FOREIGN_DECLINED;
    if (process->callee)
        return step_builtin(&visit, process->callee, callee);
    process->offset_is_stale = false;
    return step->range->binary ? FOREIGN_DECLINED : step_compiled(&visit);
}
