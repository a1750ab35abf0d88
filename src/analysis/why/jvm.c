#include "analysis/why/jvm.h"

#include <string.h>

#include "analysis/why/frames.h"
#include "base/macros.h"
#include "base/text.h"

static bool is_java(const struct frame *frame)
{
    return (frame->flags & FRAME_LANGUAGE_MASK) == FRAME_JAVA;
}

static bool is_in_jvm(const struct frame *frame)
{
    return frame->module->path && starts_with(basename(frame->module->path), "libjvm.so");
}

static bool matches(const struct frame *frame, const char *const *patterns)
{
    return matches_any(frame->function, patterns, 0);
}

/* The innermost frame that tells decides: a thread that leaves a sleep may meet a safepoint. */
static enum jvm_wait wait_in_jvm(const struct frame *frame)
{
    if (matches(frame, WORDS("SafepointSynchronize::block")))
        return JVM_WAIT_SAFEPOINT;
    if (matches(frame, WORDS("ObjectMonitor::[Ee]nter*", "ObjectMonitor::[Rr]eenter*")))
        return JVM_WAIT_MONITOR;
    if (matches(frame, WORDS("JavaThread::sleep*", "JVM_Sleep*")))
        return JVM_WAIT_SLEEP;
    return matches(frame, WORDS("JVM_GC", "MemAllocator::*", "*Heap::mem_allocate*",
                                "*Heap::attempt_allocation*", "*Heap::do_collection_pause"))
               ? JVM_WAIT_COLLECTION
               : JVM_WAIT_NONE;
}

enum jvm_wait stack_jvm_wait(const struct stack *stack)
{
    bool is_parked = false, is_on_futex = false;
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!is_java(frame)) {
            /* Anything else, such as a page fault, may happen within the same functions. */
            is_on_futex |= frame->function && (strstr(frame->function, "futex") ||
                                               strstr(frame->function, "pthread_cond_") ||
                                               !strcmp(frame->function, "syscall"));
            enum jvm_wait wait =
                is_on_futex && is_in_jvm(frame) ? wait_in_jvm(frame) : JVM_WAIT_NONE;
            if (wait != JVM_WAIT_NONE)
                return wait;
            continue;
        }
        is_parked |= matches(frame, WORDS("jdk.internal.misc.Unsafe.park"));
        /* A condition of such a lock is waited on through no method of the lock's. */
        if (!is_on_futex || !is_parked ||
            !matches(frame, WORDS("jdk.internal.misc.*", "java.util.concurrent.locks.*")))
            break;
        if (matches(frame, WORDS("*.Reentrant*Lock.lock*", "*.Reentrant*Lock.tryLock")))
            return JVM_WAIT_LOCK;
    }
    return JVM_WAIT_NONE;
}

const char *jvm_wait_words(enum jvm_wait wait)
{
    static const char *const words[] = {
        [JVM_WAIT_MONITOR] = "waiting on a Java monitor",
        [JVM_WAIT_LOCK] = "waiting on a Java lock",
        [JVM_WAIT_SLEEP] = "in Thread.sleep()",
        [JVM_WAIT_SAFEPOINT] = "stopped at a safepoint",
        [JVM_WAIT_COLLECTION] = "waiting for a garbage collection",
    };
    return words[wait];
}

bool stack_collects_java_garbage(const struct stack *stack)
{
    for (uint32_t i = 0; stack && i < stack->count; i++)
        if (is_in_jvm(&stack->frames[i]) &&
            matches(&stack->frames[i], WORDS("VM_*Collect*::doit", "VM_*GC*::doit",
                                             "VM_G1Pause*::doit", "VM_G1Concurrent::doit")))
            return true;
    return false;
}

const struct frame *stack_java_place(const struct stack *stack)
{
    const struct frame *innermost = NULL;
    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (is_java(frame) && !(frame->flags & FRAME_STANDARD_LIBRARY))
            return frame;
        innermost = innermost ?: is_java(frame) ? frame : NULL;
    }
    return innermost;
}
