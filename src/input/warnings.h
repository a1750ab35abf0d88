/* Warnings that are kept for later. Any thread may use them. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"

/* Zero is an empty list. */
struct warnings {
    pthread_mutex_t lock;
    ARRAY(char *) texts;
};

/* Copies the text. False if it is a repeat, or there are too many. */
bool warnings_add(struct warnings *warnings, const char *text);

/* From 0; NULL past the last. A text lasts as long as the list. */
const char *warnings_get(struct warnings *warnings, size_t index);

void warnings_deinit(struct warnings *warnings);
