/* Call stacks. The enumerators' numbers are stored in traces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BUILD_ID_MAX 32

enum module_kind {
    MODULE_ELF = 0,    /* addresses are the file's own virtual addresses, as addr2line takes them */
    MODULE_KERNEL = 1, /* addresses are offsets from the kernel's text, which hides its location */
    MODULE_ANONYMOUS = 2, /* JIT and unknown code; addresses are the process's */
};

struct module {
    const char *path;
    uint8_t kind; /* enum module_kind */
    uint8_t build_id_size;
    uint8_t build_id[BUILD_ID_MAX];
    const char *debug_link; /* the file name in .gnu_debuglink, or NULL */
    uint32_t debug_link_crc;
};

enum frame_flags {
    FRAME_RETURN_ADDRESS = 1, /* the call itself is at address - 1 */
    FRAME_INLINED = 2,        /* inlined into the next frame, which has the same address */
    FRAME_SHARED = 4,         /* several functions have this code, and its name is "a|b" */
    /*
     * A native frame that is a runtime's own works, such as an interpreter's loop or a JIT's stub.
     * A runtime sets this only in a stack where it also gave the program's frames. Summaries fold
     * such frames away. It lasts when the frame is named later, and passes to its inlined frames.
     */
    FRAME_MACHINERY = 8,
    /* With a language: of that language's standard library, so `why` looks on for a caller. */
    FRAME_STANDARD_LIBRARY = 16,
    /*
     * A JIT compiler kept no record of this very instruction. The line, and the frames inlined
     * here, are those of the next one that has a record. The function that is not inlined is
     * certain.
     */
    FRAME_APPROXIMATE = 32,
    /*
     * The language of a frame that a runtime gave, one of these or none; see frame_language(). Its
     * function, file and line are as the language's own tools give them. One that has a function
     * is never named again. One that has none, in an ELF module, is named as a native frame is.
     */
    FRAME_PYTHON = 1 << 8,
    FRAME_JAVA = 2 << 8,
    FRAME_JAVASCRIPT = 3 << 8,
    FRAME_GO = 4 << 8,
    FRAME_LANGUAGE_MASK = 0xff << 8,
};

struct frame {
    const struct module *module; /* never NULL */
    uint64_t address;
    const char *function; /* or NULL */
    const char *file;     /* or NULL */
    uint32_t line;        /* or 0 */
    uint32_t flags;       /* enum frame_flags */
};

/* An address within the instruction that the frame is at. */
static inline uint64_t frame_code_address(const struct frame *frame)
{
    return frame->address - (frame->flags & FRAME_RETURN_ADDRESS ? 1 : 0);
}

/* Whether it may not have been running at all. Summaries put a "~" before such a name. */
static inline bool frame_is_doubtful(const struct frame *frame)
{
    return frame->flags & FRAME_APPROXIMATE && frame->flags & FRAME_INLINED;
}

/* "python", "java", "javascript" or "go". NULL for a native frame. */
const char *frame_language(const struct frame *frame);

/* Why a stack ends where it does. */
enum stack_end {
    STACK_ROOT = 0, /* it is complete */
    STACK_NO_RULE = 1,
    STACK_NO_MEMORY = 2, /* the next frame lies outside the memory that could be copied */
    STACK_NO_MAPPING = 3,
    STACK_TOO_DEEP = 4,
    STACK_CALLER_UNSURE =
        5, /* it reaches its root, but a frame pointer may have skipped a caller */
};

struct stack {
    const struct frame *frames; /* leaf first, so kernel frames come before user frames */
    uint32_t count;
    uint32_t end; /* enum stack_end */
    /* Set by an input: within it, equal serials mean equal stacks. The reverse need not hold. */
    uint64_t serial;
};

/* Whether its leaf is. It must have a frame. */
static inline bool stack_is_in_kernel(const struct stack *stack)
{
    return stack->frames->module->kind == MODULE_KERNEL;
}

/* For people: the function's name, or else "module+0x1234" with the last part of its path. */
struct buffer;
void frame_put_name(struct buffer *out, const struct frame *frame);

#define INLINE_DEPTH_MAX 32

/*
 * Names a frame that has only a module, an address and flags. Fills `named` with the frames
 * inlined at that address, innermost first, and then the function itself, and returns how many:
 * at least 1 and at most INLINE_DEPTH_MAX. The strings stay valid until the next call.
 */
struct frame_namer {
    size_t (*name)(void *context, const struct frame *frame, struct frame *named);
    void *context;
    /* Optional. For a frame that `name` gave FRAME_SHARED: the one that this caller calls, or NULL.
     */
    const char *(*choose)(void *context, const struct frame *frame, const struct frame *caller);
};
