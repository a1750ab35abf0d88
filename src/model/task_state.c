#include "model/task_state.h"

const struct label task_state_labels[] = {
    {"runnable", STATE_RUNNABLE},
    {"sleeping", STATE_SLEEPING},
    {"uninterruptible", STATE_UNINTERRUPTIBLE},
    {"blocked", STATE_BLOCKED},
    {"stopped", STATE_STOPPED},
    {"traced", STATE_TRACED},
    {"dead", STATE_DEAD},
    {"idle", STATE_IDLE},
};

enum task_state task_state_from_letter(char letter)
{
    switch (letter) {
    case 'R':
        return STATE_RUNNABLE;
    case 'D':
        return STATE_UNINTERRUPTIBLE;
    case 'T':
        return STATE_STOPPED;
    case 't':
        return STATE_TRACED;
    case 'Z':
    case 'X':
        return STATE_DEAD;
    case 'I':
        return STATE_IDLE;
    default:
        return STATE_SLEEPING;
    }
}
