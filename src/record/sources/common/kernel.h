/* For sources with kernel programs: loading them, and receiving their records. */
#pragma once

#include <bpf/libbpf.h>

#include "kernel/ring_wire.h"
#include "record/sources/session.h"

/* A record in its ring. It is valid while it is being handled. */
struct kernel_record {
    const struct record_header *header;
    int32_t cpu;
    /* For kernel_next_piece. */
    const uint8_t *ring_data;
    uint64_t ring_mask;
    uint64_t pieces_start;
    uint64_t pieces_end;
    bool has_stack;
    uint32_t thread; /* that handles it, up to THREADS_MAX; 0 is the recorder's own */
};

typedef void kernel_handler(void *state, const struct kernel_record *record);

/* Records of this kind go to `handler`, in time order. */
void kernel_on_record(struct session *session, unsigned kind, kernel_handler *handler, void *state);

/* For a skeleton's __open_opts, to make kernel_load faster. Not for one that uses the kernel's own
 * ids of types, as bpf_core_type_id_kernel gives them. */
const struct bpf_object_open_opts *kernel_open_options(struct session *session);

/*
 * Gives an opened skeleton's object the session's rings, targets and constants, and loads it.
 * A map whose name begins with weft_ is shared by all the objects that declare it.
 * Set its own constants and turn off unwanted programs before; fill its own maps after.
 */
struct error *kernel_load(struct session *session, struct bpf_object *object);

/* The descriptor of a weft_ map that an earlier source has loaded, or -1. */
int kernel_shared_map(struct session *session, const char *name);

/* Attaches every loaded program whose section names a hook. The session owns the links. */
struct error *kernel_attach(struct session *session, struct bpf_object *object);

/* For one program, as bpf_program__attach, which does not know weft's own sections. */
struct bpf_link *kernel_attach_program(const struct bpf_program *program);

/* Hands over a link made in another way, to be destroyed with the others when recording stops. */
struct error *kernel_keep_link(struct session *session, struct bpf_link *link);

/* Has the runs of a program that the kernel skips counted as lost. kernel_attach does so itself. */
struct error *kernel_count_skips(struct session *session, int program);

/* The running kernel's types, or NULL. Only in `create`. */
const struct btf *kernel_types(struct session *session);

/* The first id there, above `after`, of a type that type_index.h covers; or 0. Only in `create`. */
uint32_t kernel_find_type(struct session *session, unsigned kind, const char *name, uint32_t after);

/* How many arguments the running kernel's tracepoint has; -1 if there is no such tracepoint. */
int kernel_tracepoint_arguments(struct session *session, const char *name);

static inline bool kernel_has_tracepoint(struct session *session, const char *name)
{
    return kernel_tracepoint_arguments(session, name) >= 0;
}

/* From Linux 5.18, sched_switch has the state that its thread leaves in as a fourth argument. */
static inline bool kernel_switch_gives_state(struct session *session)
{
    return kernel_tracepoint_arguments(session, "sched_switch") > 3;
}

/* The next piece, or NULL after the last. `*position` starts as record->pieces_start. */
static inline const struct piece_header *kernel_next_piece(const struct kernel_record *record,
                                                           uint64_t *position)
{
    while (*position < record->pieces_end) {
        const struct piece_header *piece =
            (const void *)(record->ring_data + (*position & record->ring_mask));
        if (piece->size) {
            *position += ALIGN_UP(piece->size, 8U);
            return piece;
        }
        *position = (*position | (RING_BLOCK_SIZE - 1)) + 1;
    }
    return NULL;
}

/* The record's thread, for a record that carries the kernel's 16 bytes of name. */
static inline struct task task_from_record(const struct record_header *header, const char *comm)
{
    struct task task = {(int32_t)header->pid, (int32_t)header->tid};
    memcpy(task.comm, comm, strnlen(comm, COMM_SIZE - 1));
    return task;
}

/* An event with the record's time, CPU and stack. */
static inline struct event kernel_event_of(struct session *session,
                                           const struct kernel_record *record,
                                           const struct task *task, const struct event_type *type,
                                           const struct value *values)
{
    const struct stack_service *stacks = record->has_stack ? session_stack_service(session) : NULL;
    return (struct event){
        .ts = record->header->ts,
        .type = type,
        .values = values,
        .task = task,
        .stack = stacks ? stacks->from_record(stacks->context, record) : NULL,
        .cpu = record->cpu,
    };
}

/* The same, for a record of a traced thread. */
static inline struct event kernel_event(struct session *session, const struct kernel_record *record,
                                        const struct event_type *type, const struct value *values)
{
    const struct task *task =
        session_task(session, (int32_t)record->header->pid, (int32_t)record->header->tid);
    return kernel_event_of(session, record, task, type, values);
}
