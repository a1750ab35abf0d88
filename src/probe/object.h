/* What an expression stands for at a site: a typed stretch of a variable's pieces. */
#pragma once

#include "probe/scope.h"

/* When, in a return probe, it must be read. */
enum moment {
    MOMENT_ANY,
    MOMENT_ENTRY,
    MOMENT_SITE,
};

struct evaluated_object {
    struct ctype *type;
    const struct piece *pieces;
    size_t piece_count;
    uint64_t bit_offset; /* into the pieces; wraps below zero for memory before an only piece */
    uint32_t bit_size;   /* 0 unless it is a bit field */
    enum moment moment;
    const char *hint;
};

/* The state of lowering one site. */
struct lowering {
    const struct probe_plan *plan;
    struct scope *scope;
    uint64_t address;
    struct arena scratch;
};

typedef ARRAY(struct slot_gap) gap_list;

extern const char reason_too_involved[];

/* ERROR_USAGE for an expression that makes no sense in the scope. */
struct error *object_evaluate(struct lowering *lowering, const struct expression *expression,
                              struct evaluated_object *object);
struct error *object_of_variable(struct lowering *lowering, const struct variable *variable,
                                 struct evaluated_object *object);

/* What a pointer points at. */
struct error *object_dereference(struct lowering *lowering, struct evaluated_object *object);

/* Each appends operations that push one number, or else returns why it cannot. */
const char *object_push_value(const struct evaluated_object *object, struct operation_list *list);
const char *object_push_address(const struct evaluated_object *object, struct operation_list *list);

/* Appends operations that fill a slot with its first `size` bytes. False without memory. */
bool object_store(const struct evaluated_object *object, uint32_t size, struct operation_list *list,
                  gap_list *gaps);
