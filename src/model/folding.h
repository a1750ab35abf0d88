/* Leaves out of a stack the native frames that are a language runtime's own machinery. */
#pragma once

#include "model/stack.h"

enum stack_folding {
    FOLD_NONE,
    FOLD_ALL,
    FOLD_CALLERS, /* all but those inside the innermost frame of a language: they tell its state */
};

/* Returns how many frames are left. A stack with no frame of a language stays as it is. */
uint32_t frames_fold(struct frame *frames, uint32_t count, enum stack_folding folding);
