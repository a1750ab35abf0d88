/* What a Java thread waits for. To the kernel, all of its waits are on a futex of its own. */
#pragma once

#include <stdbool.h>

#include "model/stack.h"

enum jvm_wait {
    JVM_WAIT_NONE,
    JVM_WAIT_MONITOR, /* to enter a synchronized block */
    JVM_WAIT_LOCK,    /* of java.util.concurrent, which has one holder */
    JVM_WAIT_SLEEP,
    JVM_WAIT_SAFEPOINT,
    JVM_WAIT_COLLECTION, /* which this thread asked for, or needs */
};

/* The stack may be NULL, here and below. */
enum jvm_wait stack_jvm_wait(const struct stack *stack);

static inline bool stack_awaits_java_lock(const struct stack *stack)
{
    enum jvm_wait wait = stack_jvm_wait(stack);
    return wait == JVM_WAIT_MONITOR || wait == JVM_WAIT_LOCK;
}

/* "waiting on a Java monitor", or NULL for JVM_WAIT_NONE. */
const char *jvm_wait_words(enum jvm_wait wait);

/* Whether one of the JVM's own threads is collecting garbage there. */
bool stack_collects_java_garbage(const struct stack *stack);

/* The innermost Java frame outside the standard library, or else the innermost; or NULL. */
const struct frame *stack_java_place(const struct stack *stack);
