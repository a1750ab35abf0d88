/* Turns a thread's registers and a copy of its stack into frames without names. */
#pragma once

#include "binary/binary.h"

/* Registers have their DWARF numbers. */
#if defined(__x86_64__)
enum {
    UNWIND_RAX,
    UNWIND_RDX,
    UNWIND_RCX,
    UNWIND_RBX,
    UNWIND_RSI,
    UNWIND_RDI,
    UNWIND_FP,
    UNWIND_SP,
    UNWIND_R8, /* to r15, in order */
    UNWIND_REGISTER_COUNT = 16,
};
#elif defined(__aarch64__)
enum {
    UNWIND_FP = 29, /* after x0 to x28 */
    UNWIND_LR,
    UNWIND_SP,
    UNWIND_REGISTER_COUNT,
};
#else
#error "Weft unwinds x86-64 and arm64 only"
#endif

#define UNWIND_ALL_REGISTERS ((uint32_t)((UINT64_C(1) << UNWIND_REGISTER_COUNT) - 1))
#define UNWIND_FRAMES_MAX 1024

struct unwind_registers {
    uint64_t ip;
    uint64_t values[UNWIND_REGISTER_COUNT];
    uint32_t valid;        /* a bit for each of `values`; UNWIND_SP is needed */
    bool ip_is_after_call; /* `ip` is a return address, as from __builtin_return_address */
};

/* A stretch of the thread's memory. Rules may read the 128 bytes below the stack pointer too. */
struct stack_piece {
    uint64_t address;
    size_t size;
    const void *data; /* need not be aligned */
};

/* What Go's runtime knew of the thread when its stack was copied. */
struct go_thread {
    uint64_t goroutine;          /* the address of the current one, or 0 */
    uint64_t low, high;          /* of its stack */
    uint64_t saved_sp, saved_ip; /* where it last left that stack */
    uint64_t system_sp;          /* where the system stack is next entered; 0 if nothing is known */
};

/* An executable mapping. */
struct code_range {
    uint64_t start;
    uint64_t end;
    uint64_t bias;               /* a frame's address is the process's minus this */
    struct binary *binary;       /* NULL for code in no file */
    const struct module *module; /* read only where `binary` is NULL; NULL means unknown_module */
};

/* A frame that is offered to a language runtime, which may know code that has no unwind rules. */
struct foreign_step {
    struct thread_state *state; /* the frame's registers, and the copy of the stack */
    const struct code_range *range;
    bool is_return;      /* the instruction pointer is a return address; else it was interrupted */
    struct frame native; /* what the unwinder would write: start each frame as a copy of it */
    const struct unwind_request *request;
    /* For the runtime to fill, innermost first; all but the last have FRAME_INLINED. */
    struct frame *frames;
    size_t capacity; /* at least 1; the frames so far lie just before `frames` */
    size_t depth;    /* how many those are */
    size_t count;
    enum stack_end end;
};

enum foreign_result {
    FOREIGN_DECLINED, /* nothing was changed */
    FOREIGN_NAMED,    /* `frames` are filled, and the unwinder finds the caller by its own rules */
    FOREIGN_STEPPED,  /* `frames` are filled, and `state` is the caller's: see state_return_to */
    FOREIGN_ENDED,    /* `frames` are filled, and the stack ends here for the reason in `end` */
};

struct unwind_request {
    struct unwind_registers registers;
    const struct stack_piece *pieces; /* in any order; no word is split between two */
    size_t piece_count;
    /* False if no executable mapping holds the address. Not asked again within the last range. */
    bool (*find_code)(void *context, uint64_t address, struct code_range *range);
    void *context;
    /* Optional. */
    enum foreign_result (*step)(void *step_context, struct foreign_step *step);
    void *step_context;
    struct go_thread go;
};

struct unwinder;

struct error *unwinder_create(struct unwinder **unwinder);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_CLEANUP(struct unwinder, unwinder_destroy)

/*
 * Fills `frames`, leaf first, and returns how many: at least 1 if `capacity` is. A leaf in no
 * mapping is in unknown_module; a caller in no mapping is left out. Both give STACK_NO_MAPPING.
 */
size_t unwind(struct unwinder *unwinder, const struct unwind_request *request, struct frame *frames,
              size_t capacity, enum stack_end *end);
