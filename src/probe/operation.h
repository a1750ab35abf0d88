/*
 * How a value is fetched at a site: a list of operations on a stack of 64-bit numbers. There are no
 * branches, so the depth at each step is known beforehand. It never exceeds OPERATION_DEPTH_MAX.
 * A step that fails ends the list, and sets the state of that one slot.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"

enum {
    OPERATION_DEPTH_MAX = 8,
    OPERATIONS_MAX = 512, /* in one list */
};

enum machine {
    MACHINE_X86_64,
    MACHINE_ARM64,
};

/*
 * Registers have their DWARF numbers. x86-64: rax rdx rcx rbx rsi rdi rbp rsp r8..r15 are 0..15.
 * arm64: x0..x30 are 0..30, and sp is 31. The program counter never appears: it is an OP_ADDRESS.
 */
enum operation_code {
    /* These push. */
    OP_CONSTANT,       /* `value` */
    OP_ADDRESS,        /* the link-time address `value`, plus the binary's load bias */
    OP_REGISTER,       /* general register `value` */
    OP_ENTRY_REGISTER, /* the same as it was at the site's entry; VALUE_UNKNOWN if not seen */
    OP_VECTOR,         /* 8 bytes at `offset` (0 or 8) in xmm`value` or v`value` */
    OP_THREAD_POINTER, /* fs_base or tpidr_el0 */
    OP_CONTEXT,        /* word `value` of an fentry or fexit program's context */
    OP_DURATION,       /* nanoseconds since the entry, in a return probe */
    OP_PICK,           /* a copy of the item `value` below the top; 0 is the top */

    /* These replace the top. */
    OP_OFFSET,      /* adds `value` */
    OP_LOAD,        /* the `size` (1 to 8) bytes there, zero-extended; else VALUE_UNREADABLE */
    OP_NOT_NULL,    /* leaves it; VALUE_NULL if it is 0 */
    OP_ZERO_EXTEND, /* from its low `size` bits (1 to 63) */
    OP_SIGN_EXTEND,
    OP_NEGATE,
    OP_NOT,
    OP_ABSOLUTE,

    /* These pop b, then a, and push `a OP b`. Shift counts are taken modulo 64. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE, /* signed; VALUE_UNKNOWN if b is 0 */
    OP_MODULO, /* unsigned; the same */
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_SHIFT_RIGHT_SIGNED,
    OP_EQUAL, /* comparisons are signed, and give 0 or 1 */
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,

    OP_SWAP, /* the top two */
    OP_DROP,

    /* These pop, and fill the slot. */
    OP_STORE,  /* its low `size` (1 to 8) bytes go to `offset`, which need not be aligned */
    OP_COPY,   /* the `size` bytes at that address go to `offset`; else VALUE_UNREADABLE */
    OP_STRING, /* the C string at that address is the whole slot; else VALUE_UNREADABLE */
};

struct operation {
    uint8_t code; /* enum operation_code */
    uint16_t size;
    uint32_t offset;
    int64_t value;
};

struct operations {
    const struct operation *items;
    size_t count;
};

/* What the operation adds to the depth of the stack: 1, 0 or -1. */
int operation_effect(const struct operation *operation);

/* Appends one line's worth, such as "rdi, not null, +8, load 4, store 4". */
void operations_describe(struct operations operations, enum machine machine, struct buffer *text);

/* The DWARF number of a general register ("rdi", "edi", "x0", "sp") and its width, or -1. */
int register_find(enum machine machine, const char *name, unsigned *bytes);
const char *register_name(enum machine machine, unsigned number);

/* The DWARF number of the stack pointer. */
static inline unsigned stack_register(enum machine machine)
{
    return machine == MACHINE_X86_64 ? 7 : 31;
}

bool operations_use(struct operations operations, enum operation_code code);

/* A list in the making. Zero is an empty one. Once past a limit, it only sets `overflowed`. */
struct operation_list {
    size_t count;
    int depth;
    bool overflowed;
    struct operation items[OPERATIONS_MAX];
};

/* Folds constant offsets into what comes before them. */
void operation_list_add(struct operation_list *list, struct operation operation);
void operation_list_append(struct operation_list *list, struct operations operations);
#define EMIT(list, ...) operation_list_add(list, (struct operation){__VA_ARGS__})

static inline struct operations operation_list_view(const struct operation_list *list)
{
    return (struct operations){list->items, list->count};
}

/* False when there is no memory. */
bool operations_copy(struct operations from, struct arena *arena, struct operations *to);
