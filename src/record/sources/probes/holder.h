/*
 * Holds a thread for a moment, at the points where probes must change before it runs on.
 *
 * BPF cannot make a thread wait. A stop signal would be seen by the thread's parent, and would
 * outlast a recorder that is killed. To be its tracer all along would lock debuggers out. So a
 * kernel program wakes a real-time thread on the CPU where the wanted thread is about to enter user
 * space. That one runs first, and takes hold with ptrace until the recorder answers. Nobody else
 * sees such a stop, and it ends if the tracer dies.
 *
 * The real-time threads are in a process of their own, so that a hold also ends on time while the
 * recorder is stopped. That process ends with the recorder.
 */
#pragma once

#include "record/sources/probes/holder_wire.h"
#include "record/sources/session.h"

struct thread_holder;

struct thread_hold {
    struct hold_request request; /* for HOLD_TRAP, `ip` is the address of the trap instruction */
    uint64_t until; /* the thread runs nothing before this time; 0 if it was not caught */
    uint32_t ticket;
};

/* Only in `create`. Destroy it even after a failure. */
struct error *holder_create(struct session *session, struct thread_holder **result);
void holder_destroy(struct thread_holder *holder);

/* From here on, only threads that trap and debuggers are held. */
void holder_stop(struct thread_holder *holder);

/* Readable when there is a hold to take. */
int holder_descriptor(const struct thread_holder *holder);
bool holder_take(struct thread_holder *holder, struct thread_hold *hold);
/* A thread that trapped and is given an `instruction` runs that in the trap's place, and gets no
 * SIGTRAP. Otherwise pass NULL. An instruction has TRAP_SIZE bytes. */
void holder_release(struct thread_holder *holder, const struct thread_hold *hold,
                    const uint8_t *instruction);

/* Tries to write to a thread's code as its tracer, which some kernels insist on. It does not stop.
 */
void holder_write_code(struct thread_holder *holder, int32_t tid, uint64_t address,
                       const uint8_t *instruction);

/* A process's debugger is reported once. After this, the next one is reported again. */
void holder_forget_debugger(struct thread_holder *holder, int32_t pid);
