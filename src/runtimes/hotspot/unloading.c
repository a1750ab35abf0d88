/*
 * When a class is unloaded, the next one may get the very same addresses for its methods and code.
 * Nothing in a copy made after an event then shows that the event met something else. So we watch
 * a count that grows with each unloading, and trust such a copy back only to its last change.
 */
#include "runtimes/hotspot/jvm.h"

enum {
    COUNTERS_SIZE_MAX = 1 << 20,
    COUNTERS_USED = 8,    /* where the JVM's page of counters, which jstat reads, has its size */
    ENTRY_HEAD_SIZE = 20, /* before a counter's name; it ends with the offset of the value */
};

static uint64_t find_counter(struct jvm *jvm)
{
    static const char name[] = "java.cls.unloadedClasses";
    uint64_t start = jvm_fetch(jvm, 0, VM_COUNTERS);
    uint32_t size, offset;
    if (!start || !target_read(jvm->memory, start + COUNTERS_USED, &size, sizeof size) ||
        size > COUNTERS_SIZE_MAX)
        return 0;
    AUTO_FREE char *page = malloc(size ?: 1);
    const char *found = page && target_read(jvm->memory, start, page, size)
                            ? memmem(page, size, name, sizeof name)
                            : NULL;
    if (!found || found - page < ENTRY_HEAD_SIZE)
        return 0;
    memcpy(&offset, found - sizeof offset, sizeof offset);
    return start + (uint64_t)(found - page) - ENTRY_HEAD_SIZE + offset;
}

void jvm_watch_unloading(struct jvm *jvm)
{
    struct class_unloading *unloading = &jvm->unloading;
    *unloading = (struct class_unloading){.counter = find_counter(jvm)};
    /* With -XX:-UsePerfData, any collection has to count as an unloading. */
    if (!unloading->counter)
        unloading->counter =
            jvm_fetch(jvm, 0, VM_OBJECT_HEAP) + jvm->layout.fields[VM_COLLECTIONS].place;
    jvm_last_unloading(jvm);
}

uint64_t jvm_last_unloading(struct jvm *jvm)
{
    struct class_unloading *unloading = &jvm->unloading;
    uint32_t count;
    unloading->looked_at = clock_now();
    if (target_read(jvm->memory, unloading->counter, &count, sizeof count) &&
        count != unloading->count) {
        unloading->count = count;
        unloading->seen_at = clock_now();
    }
    return unloading->seen_at;
}
