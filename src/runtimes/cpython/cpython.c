/*
 * CPython 3.11 to 3.14. The walk (walk.h) has taken the thread's Python frames at the event, and
 * here they are named and woven into its native frames.
 *
 * One call of the interpreter's loop runs a whole group of Python frames, and keeps a record on the
 * C stack. The walk gives that record's address after each group. So the group belongs just inside
 * the native frame whose part of the stack holds the address, whatever the compiler has made of
 * the loop. A group whose address is in no frame of the interpreter's was caught half made, and is
 * left out with all beyond it.
 */
#include "runtimes/cpython/cpython.h"

#include "base/text.h"
#include "binary/data_names.h"
#include "binary/hash.h"
#include "runtimes/cpython/capture.h"
#include "runtimes/cpython/texts.h"

enum {
    MINOR_LEAST = 11,
    MINOR_MOST = 14,
    LOOP_SIZE_LEAST = 32 << 10, /* of _PyEval_EvalFrameDefault, unless it is made of tail calls */
    OWNER_GENERATOR = 1,
};

static const struct python_version {
    enum python_layout layout;
    uint8_t owner; /* its place in a frame */
} versions[MINOR_MOST - MINOR_LEAST + 1] = {
    {PYTHON_LAYOUT_3_11, 69},
    {PYTHON_LAYOUT_3_12, 70},
    {PYTHON_LAYOUT_3_13, 70},
    {PYTHON_LAYOUT_3_13, 74},
};

static const struct module python_module = {"[python]", MODULE_ANONYMOUS};

/* What all the Python processes of a recording share. */
struct python_shared {
    struct python_texts texts;
    /* Of the stack being made. */
    uint64_t stack_pointers[UNWIND_FRAMES_MAX]; /* of the native frames; 0 where unknown */
    size_t stack_pointer_count;
    struct frame native[UNWIND_FRAMES_MAX], group[UNWIND_FRAMES_MAX];
};

struct python_process {
    struct runtime_target *target;
    struct python_shared *shared;
    const struct python_version *version;
    struct binary *binary;
    uint64_t bias;
    uint64_t loop;       /* in the file */
    bool is_only_python; /* the file is not an application with Python linked in */
    bool was_captured;
};

/* A stack while the two kinds of frame are being merged. */
struct weave {
    struct python_process *process;
    struct runtime_stack *stack;
    size_t native_count, native_taken, group_count;
};

static bool recognises(struct binary *binary)
{
    uint64_t address;
    binary_find_symbols(binary, (const char *[]){"_PyEval_EvalFrameDefault"}, 1, &address);
    return address;
}

static void *share(void *kernel_table)
{
    struct python_shared *shared = calloc(1, sizeof *shared);
    if (shared)
        shared->texts.known = kernel_table;
    return shared;
}

static void unshare_texts(void *state)
{
    struct python_shared *shared = state;
    python_texts_deinit(&shared->texts);
    free(shared);
}

/* The process may be gone already, so its file is what is read. */
static bool read_image(void *context, uint64_t address, void *to, size_t size)
{
    const struct python_process *process = context;
    return process->binary ? binary_read(process->binary, address - process->bias, to, size)
                           : target_read(&process->target->memory, address, to, size);
}

static void *attach(struct runtime_target *target, const struct runtime_image *image)
{
    static const char *const names[] = {"_PyEval_EvalFrameDefault", "Py_Version",
                                        "_Py_MergeZeroLocalRefcount"};
    uint64_t addresses[COUNT_OF(names)], version = 0;
    image->find_symbols(image, names, COUNT_OF(names), addresses);
    const char *file = image->binary ? basename(image->binary->module.path) : "python";
    struct python_process process = {
        .target = target,
        .shared = image->shared,
        .binary = image->binary,
        .bias = image->bias,
        .loop = addresses[0] - image->bias,
        .is_only_python = starts_with(file, "python") || starts_with(file, "libpython"),
    };
    if (addresses[1])
        read_image(&process, addresses[1], &version, sizeof version);
    uint64_t minor = version >> 16 & 0xff;
    if (version >> 24 != 3 || minor < MINOR_LEAST || minor > MINOR_MOST || addresses[2]) {
        runtime_warn(target,
                     "stacks have no Python frames for %s\n"
                     "weft reads CPython 3.%d to 3.%d, but not the free-threaded builds",
                     file, MINOR_LEAST, MINOR_MOST);
        return NULL;
    }
    process.version = &versions[minor - MINOR_LEAST];
    struct python_process *state = process.shared ? malloc(sizeof *state) : NULL;
    if (state)
        *state = process;
    return state;
}

static void begin_stack(void *state)
{
    struct python_shared *shared = ((struct python_process *)state)->shared;
    shared->stack_pointer_count = 0;
    python_texts_begin(&shared->texts);
}

static enum foreign_result note_frame(void *state, struct foreign_step *step)
{
    struct python_shared *shared = ((struct python_process *)state)->shared;
    if (step->depth >= UNWIND_FRAMES_MAX)
        return FOREIGN_DECLINED;
    while (shared->stack_pointer_count < step->depth)
        shared->stack_pointers[shared->stack_pointer_count++] = 0;
    shared->stack_pointers[step->depth] =
        state_has(step->state, UNWIND_SP) ? step->state->values[UNWIND_SP] : 0;
    shared->stack_pointer_count = step->depth + 1;
    return FOREIGN_DECLINED;
}

static bool keep_text(void *context, const void *item, size_t size)
{
    python_texts_take(&((struct python_process *)context)->shared->texts, item, size);
    return true;
}

/*
 * The kernel cannot read a page that the process has never touched. Such a text is one of those
 * that are built into the interpreter, which never change.
 */
static const struct python_text *find_text(struct python_process *process, uint64_t reference,
                                           enum python_text_role role, uint64_t *key)
{
    struct python_texts *texts = &process->shared->texts;
    uint64_t place[] = {reference - process->bias, (uintptr_t)process->binary};
    *key = reference & 1 ? reference : hash_bytes(place, sizeof place, 0) & ~UINT64_C(1);
    const struct python_text *text = python_texts_find(texts, *key);
    if (!text && !(reference & 1)) {
        struct python_capture capture = {read_image, keep_text, process};
        uint64_t hash = python_capture_text(&capture, process->version->layout, reference, role);
        if (hash & 1 && (text = python_texts_find(texts, hash)))
            python_texts_alias(texts, *key, text);
    }
    return text && text->is_string == (role != PYTHON_LINES) ? text : NULL;
}

static void add_to_group(struct weave *weave, const struct python_frame_item *item)
{
    struct python_process *process = weave->process;
    /* Python's own tools do not show a frame that has yet to reach its first statement. */
    if ((item->instruction < item->first_instruction &&
         item->tail[process->version->owner - PYTHON_FRAME_TAIL] != OWNER_GENERATOR) ||
        weave->group_count == UNWIND_FRAMES_MAX)
        return;
    const struct python_text *texts[PYTHON_ROLES];
    uint64_t keys[PYTHON_ROLES];
    for (enum python_text_role role = 0; role < PYTHON_ROLES; role++)
        texts[role] = find_text(process, item->texts[role], role, &keys[role]);
    const struct python_text *file = texts[PYTHON_FILE], *lines = texts[PYTHON_LINES];
    uint32_t line =
        lines ? python_texts_line(&process->shared->texts, keys[PYTHON_LINES], lines, item) : 0;
    /* Readers take equal addresses for the same place, so it is made from the names and line. */
    uint64_t place = hash_bytes(keys, PYTHON_LINES * sizeof *keys, line) >> 16;
    process->shared->group[weave->group_count++] = (struct frame){
        .module = &python_module,
        .address = place,
        .function = texts[PYTHON_FUNCTION] ? texts[PYTHON_FUNCTION]->bytes : "[unknown]",
        .file = file ? file->bytes : NULL,
        .line = line,
        .flags = FRAME_PYTHON | (file && file->is_in_standard_library ? FRAME_STANDARD_LIBRARY : 0),
    };
}

static bool is_interpreter(const struct python_process *process, const struct frame *frame)
{
    return !process->binary || frame->module == &process->binary->module;
}

static bool is_in_loop(const struct python_process *process, const struct frame *frame)
{
    return is_interpreter(process, frame) && frame->address - process->loop < LOOP_SIZE_LEAST;
}

static void put_frames(struct runtime_stack *stack, const struct frame *frames, size_t count)
{
    if (count > stack->capacity - stack->count) {
        count = stack->capacity - stack->count;
        stack->end = STACK_TOO_DEEP;
    }
    memcpy(stack->frames + stack->count, frames, count * sizeof *frames);
    stack->count += count;
}

/* Puts the native frames before the one with that index, and then the group. */
static void put_group(struct weave *weave, size_t index)
{
    struct python_shared *shared = weave->process->shared;
    put_frames(weave->stack, shared->native + weave->native_taken, index - weave->native_taken);
    put_frames(weave->stack, shared->group, weave->group_count);
    weave->native_taken = index;
    weave->group_count = 0;
}

static bool place_group(struct weave *weave, uint64_t record)
{
    struct python_shared *shared = weave->process->shared;
    const uint64_t *pointers = shared->stack_pointers;
    size_t count = MIN(shared->stack_pointer_count, weave->native_count);
    for (size_t i = weave->native_taken; i + 1 < count; i++) {
        if (!pointers[i] || record < pointers[i] || record >= pointers[i + 1])
            continue;
        if (!is_interpreter(weave->process, &shared->native[i]))
            return false;
        shared->native[i].flags |= FRAME_MACHINERY;
        put_group(weave, i);
        return true;
    }
    /* It may lie beyond the point at which the native frames could not be followed. */
    if (weave->stack->end == STACK_ROOT || !count || record < pointers[count - 1])
        return false;
    put_group(weave, weave->native_count);
    return true;
}

/* The walk stopped early. If that was for want of room, the frames that it did take are sound. */
static void end_early(struct weave *weave, bool is_too_deep)
{
    const struct frame *native = weave->process->shared->native;
    size_t index = weave->native_taken + (weave->stack->count != 0);
    while (index < weave->native_count && !is_in_loop(weave->process, &native[index]))
        index++;
    if (!is_too_deep)
        weave->group_count = 0;
    put_group(weave, MIN(index, weave->native_count));
    weave->stack->end = is_too_deep ? STACK_TOO_DEEP : STACK_NO_MEMORY;
}

static void mark_machinery(const struct python_process *process, struct runtime_stack *stack)
{
    size_t outermost = stack->count;
    while (outermost && !frame_language(&stack->frames[outermost - 1]))
        outermost--;
    for (size_t i = 0; outermost && i < stack->count; i++) {
        struct frame *frame = &stack->frames[i];
        const char *path = frame->module->path ?: "";
        /* The C library's frames at the root only start the interpreter or its thread. */
        if (frame->module->kind == MODULE_ELF &&
            ((process->is_only_python && is_interpreter(process, frame)) ||
             strstr(path, "/lib-dynload/") ||
             (i >= outermost &&
              (starts_with(basename(path), "libc.so") || starts_with(basename(path), "ld-musl-") ||
               starts_with(basename(path), "python")))))
            frame->flags |= FRAME_MACHINERY;
    }
}

static void explain_absence(const struct python_process *process, const struct runtime_stack *stack)
{
    for (size_t i = 0; !process->was_captured && i < stack->count; i++)
        if (is_in_loop(process, &stack->frames[i]))
            return runtime_warn(
                process->target,
                "some stacks have no Python frames\n"
                "without root, samples have them only if system calls are recorded too");
}

static void finish_stack(void *state, struct runtime_stack *stack)
{
    struct python_process *process = state;
    struct python_shared *shared = process->shared;
    if (!stack->item_count)
        return stack->is_captured ? explain_absence(process, stack) : (void)0;
    process->was_captured = true;
    struct weave weave = {process, stack, MIN(stack->count, (size_t)UNWIND_FRAMES_MAX)};
    memcpy(shared->native, stack->frames, weave.native_count * sizeof *stack->frames);
    stack->count = 0;
    bool is_whole = false, is_sound = true;
    size_t steps = 0;
    for (size_t i = 0; i < stack->item_count && is_sound && !is_whole; i++) {
        const struct python_item_head *item = stack->items[i].data;
        size_t size = stack->items[i].size;
        if (size < sizeof *item || item->layout != process->version->layout) {
            is_sound = false;
        } else if (item->kind == PYTHON_ITEM_FRAME && size >= sizeof(struct python_frame_item)) {
            add_to_group(&weave, (const void *)item);
            steps++;
        } else if (item->kind == PYTHON_ITEM_ENTRY) {
            is_sound = place_group(&weave, item->value);
            steps++;
        } else if (item->kind == PYTHON_ITEM_ROOT) {
            is_whole = true;
        } else {
            python_texts_take(&shared->texts, item, size);
        }
    }
    if (is_whole && !weave.group_count)
        put_group(&weave, weave.native_count);
    else
        end_early(&weave, is_sound && steps >= PYTHON_STEPS_MAX);
    mark_machinery(process, stack);
}

const struct runtime_class cpython_runtime = {
    .name = "Python",
    .recognises = recognises,
    .share = share,
    .unshare = unshare_texts,
    .attach = attach,
    .detach = free,
    .begin_stack = begin_stack,
    .step = note_frame,
    .finish_stack = finish_stack,
};
