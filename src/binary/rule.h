/* How to get from a frame at one address to its caller. */
#pragma once

#include "binary/unwind.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#define RESULT_REGISTER UNWIND_RAX
#else
#define HOST_MACHINE EM_AARCH64
#define RESULT_REGISTER 0
#endif

enum {
    COLUMN_IP = UNWIND_REGISTER_COUNT, /* on x86-64, also DWARF's return address column */
    COLUMN_COUNT,
    EXPRESSION_BYTES_MAX = 512,
};

enum rule_kind {
    RULE_NONE,
    RULE_ROOT,
    RULE_STEPS,
    RULE_AFTER_CLONE,   /* the root in the new thread, and the steps in its parent */
    RULE_FRAME_POINTER, /* the code has no CFI, and may be assumed to keep a frame pointer */
    RULE_GO,            /* the same, and a null frame pointer marks the root */
    RULE_FRAMELESS,     /* the code has no CFI, and has certainly set up no frame pointer */
};

/* What a function of Go's runtime does about the thread's two stacks. See go_rules.c. */
enum go_role {
    GO_PLAIN,
    GO_SCHEDULES,
    GO_CALLS_ON_SYSTEM_STACK,
    GO_GROWS_STACK,
    GO_LEAVES_GOROUTINE,
    GO_CALLS_C,
    GO_CALLS_C_OLD,
    GO_CALLED_FROM_C,
};

enum step_kind {
    STEP_SAME,
    STEP_UNDEFINED,
    STEP_SAVED,    /* in memory at CFA + offset */
    STEP_VALUE,    /* CFA + offset */
    STEP_REGISTER, /* register `source` + offset */
    STEP_SAVED_EXPRESSION,
    STEP_VALUE_EXPRESSION,
};

/* Where the caller's value of a register is. An expression is `source` bytes from `offset`. */
struct unwind_step {
    uint8_t column;
    uint8_t kind; /* enum step_kind */
    uint16_t source;
    int32_t offset;
};

struct rule_head {
    uint8_t kind; /* enum rule_kind */
    bool is_signal_frame;
    bool has_frame;   /* of RULE_GO: its CFI shows that it has made one */
    bool is_inferred; /* from instructions, so that the return address has to be checked */
    bool is_injected; /* a signal handler made it look called, by an instruction that is no call */
    bool is_hidden;   /* the language's own tools show no frame for it */
    uint8_t go_role;  /* enum go_role */
    uint8_t return_column;
    uint8_t step_count;
    uint16_t expression_size;
    struct unwind_step cfa;
};

/* A rule while it is made. */
struct rule_draft {
    struct rule_head head;
    struct unwind_step steps[COLUMN_COUNT];
    uint8_t expressions[EXPRESSION_BYTES_MAX];
};

static inline void rule_add_saved(struct rule_draft *rule, unsigned column, int32_t offset)
{
    rule->steps[rule->head.step_count++] =
        (struct unwind_step){(uint8_t)column, STEP_SAVED, 0, offset};
}

/* Starts a rule whose CFA is the stack pointer plus `offset`. */
static inline void rule_start(struct rule_draft *rule, unsigned return_column, int32_t offset)
{
    rule->head = (struct rule_head){
        .kind = RULE_STEPS,
        .return_column = (uint8_t)return_column,
        .cfa = {.kind = STEP_REGISTER, .source = UNWIND_SP, .offset = offset},
    };
}
