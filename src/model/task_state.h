/* Why a thread is not running, as events show it. For kernel programs and user space alike. */
#pragma once

/* The numbers are LTTng's, so an exported trace needs no translation. */
enum task_state {
    STATE_RUNNABLE = 0,
    STATE_SLEEPING = 1,
    STATE_UNINTERRUPTIBLE = 2,
    STATE_BLOCKED = 3, /* any but runnable, which is all that perf events tell */
    STATE_STOPPED = 4,
    STATE_TRACED = 8,
    STATE_DEAD = 64,
    STATE_IDLE = 128,
};

/* From the kernel's task_struct.__state. */
static inline enum task_state task_state_from_kernel(unsigned state)
{
    enum {
        TASK_PARKED = 0x40,
        TASK_DEAD = 0x80,
        TASK_WAKING = 0x200,
        TASK_NOLOAD = 0x400,
    };
    if (state == 0 || state == TASK_WAKING)
        return STATE_RUNNABLE;
    if (state & TASK_DEAD)
        return STATE_DEAD;
    if (state & STATE_TRACED)
        return STATE_TRACED;
    if (state & STATE_STOPPED)
        return STATE_STOPPED;
    if (state & (STATE_SLEEPING | TASK_PARKED))
        return STATE_SLEEPING;
    return state & TASK_NOLOAD ? STATE_IDLE : STATE_UNINTERRUPTIBLE;
}

#ifndef __bpf__
#include "model/type.h"

extern const struct label task_state_labels[8];

/* From the letter in /proc/PID/stat. */
enum task_state task_state_from_letter(char letter);
#endif
