/*
 * What we know of one JVM. Methods and compiled code are copied when first met. The JVM may free
 * either and reuse the address, so a copy serves for an event only once it has been compared with
 * the original after that event. Events come in batches, so that is one look for many stacks.
 */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/map.h"
#include "runtimes/hotspot/layout.h"

enum {
    CODE_HEAPS_MAX = 8,
    CODELETS_MAX = 512,
};

/* When a copy is known to be of what was at its address. */
struct copy_times {
    uint64_t from; /* not 0 if something else may have been there before */
    uint64_t made;
    uint64_t checked; /* last */
};

/* Once the process is gone nothing can be compared, and a copy serves for only this long. */
#define UNCHECKED_LIFETIME SECOND

struct java_method {
    struct copy_times times;
    const char *name, *file; /* "java.lang.Thread.run"; "Thread.java" or NULL */
    uint32_t flags;          /* for its frames */
    uint64_t bytecode;       /* its address */
    uint32_t bytecode_size;  /* 0 for a native method */
    uint32_t line_count;
    const struct java_line *lines;
    uint64_t pool_cache;
    /* To compare: */
    uint64_t constant_part, class, constant_hash, class_hash;
};

enum blob_kind {
    BLOB_COMPILED,
    BLOB_NATIVE, /* the wrapper of a native method */
    BLOB_INTERPRETER,
    BLOB_FRAMELESS, /* it only picks a method and jumps to it */
    BLOB_ADAPTER,   /* it moves arguments between interpreted and compiled code */
    BLOB_DEOPTIMIZER,
    BLOB_UPCALL,      /* native code calls Java through it */
    BLOB_CACHE_FLUSH, /* the JVM calls it, and it makes no frame */
    BLOB_STUB,
};

struct byte_span {
    const uint8_t *data;
    size_t size;
};

/* One allocation in the code cache. */
struct code_blob {
    struct copy_times times;
    bool is_freed;
    enum blob_kind kind;
    const char *name;
    uint64_t start;
    struct byte_span bytes; /* from `start` */
    uint64_t identity;
    uint64_t frame_size; /* in bytes, with the return address; 0 if it has none or several */
    /* Of a method: */
    uint64_t method;
    uint64_t code, frame_complete, stubs;
    uint64_t deopt_handlers[2];
    uint64_t original_pc_offset; /* in a frame that is to be deoptimized */
    struct byte_span places, scopes, metadata;
};

enum codelet_kind {
    CODELET_BODY,  /* it runs within a whole frame, unless it has just left it */
    CODELET_ENTRY, /* it starts a method */
    CODELET_CALL,  /* it makes a call or is returned to, with the bytecode saved in the frame */
};

/* A piece of the interpreter. */
struct interpreter_codelet {
    uint64_t end;
    uint64_t frame_push; /* of an entry: its `push rbp`, or 0 if it makes no frame */
    enum codelet_kind kind;
};

struct jvm {
    struct runtime_target *target;
    struct target_memory *memory;
    struct hotspot_layout layout;

    size_t heap_count;
    struct code_heap {
        uint64_t start, end, segment_map;
        unsigned segment_shift;
    } heaps[CODE_HEAPS_MAX];
    uint64_t call_stub_return;
    size_t codelet_count;
    struct interpreter_codelet codelets[CODELETS_MAX];

    struct class_unloading {
        uint64_t counter; /* its address */
        uint32_t count;
        uint64_t looked_at, seen_at; /* last, and when the count last differed; or 0 */
    } unloading;
    uint64_t code_freed_at; /* when a blob was last found gone, as others then may be */

    struct arena copies;
    struct map methods;         /* by address */
    struct map blobs;           /* by start */
    struct map blob_of_segment; /* by the address of a segment within it */
};

static inline uint64_t jvm_get(const struct jvm *jvm, const void *object, enum hotspot_field field)
{
    return hotspot_get(&jvm->layout, object, field);
}

static inline uint64_t jvm_fetch(struct jvm *jvm, uint64_t object, enum hotspot_field field)
{
    return hotspot_fetch(&jvm->layout, jvm->memory, object, field);
}

static inline bool jvm_read_object(struct jvm *jvm, uint64_t address, enum hotspot_type type,
                                   struct hotspot_object *object)
{
    *object = (struct hotspot_object){0};
    return target_read(jvm->memory, address, object, jvm->layout.sizes[type]);
}

static inline bool jvm_is_gone(struct jvm *jvm)
{
    return jvm->memory->reads_left && !jvm_fetch(jvm, 0, VM_MAJOR_VERSION);
}

/* Zeroed. NULL once the copies are so large that they must wait to be dropped between stacks. */
static inline void *jvm_allocate(struct jvm *jvm, size_t size)
{
    return jvm->copies.total + size > 64 << 20 ? NULL : arena_allocate(&jvm->copies, size ?: 1);
}

/* unloading.c */
void jvm_watch_unloading(struct jvm *jvm);

/* Looks now. No class has been unloaded since the time that it returns. */
uint64_t jvm_last_unloading(struct jvm *jvm);

/* Whether a copy may serve though the process is gone. */
static inline bool jvm_trusts_unchecked(const struct jvm *jvm, struct copy_times times, uint64_t ts)
{
    return !jvm->unloading.seen_at && ts - times.checked < UNCHECKED_LIFETIME;
}

/* methods.c. The method that was at the address at that time, or NULL if that is not known. */
const struct java_method *jvm_find_method(struct jvm *jvm, uint64_t address, uint64_t ts);
uint32_t java_method_line(const struct java_method *method, uint32_t bytecode_index);

/* code_cache.c. False until the JVM has generated its interpreter. */
bool jvm_read_code_cache(struct jvm *jvm);
const struct code_heap *jvm_find_heap(const struct jvm *jvm, uint64_t address);
const struct interpreter_codelet *jvm_find_codelet(const struct jvm *jvm, uint64_t address);

/* The blob that held the address at the time of the stack in hand, or NULL if that is not known. */
const struct code_blob *jvm_find_blob(struct jvm *jvm, uint64_t address);

/* Whether its code at the address is these bytes. */
bool blob_has_bytes(const struct code_blob *blob, uint64_t address, const void *bytes, size_t size);
#define BLOB_HAS(blob, address, text) blob_has_bytes(blob, address, text, sizeof(text) - 1)

/* scopes.c. The first debug record at or after the address, or 0. */
uint32_t blob_find_scope(const struct jvm *jvm, const struct code_blob *blob, uint64_t address,
                         bool *is_exact);

/* Adds the methods of that record to the step; with 0, the blob's own method without a line. */
void blob_add_frames(struct jvm *jvm, const struct code_blob *blob, uint32_t scope, uint32_t flags,
                     struct foreign_step *step);

/* The frame of a method, or of an unknown one for NULL. */
struct frame java_frame(const struct foreign_step *step, const struct java_method *method,
                        uint32_t line);

/* frames_x86_64.c. For a frame in the code cache. */
enum foreign_result jvm_step(struct jvm *jvm, struct foreign_step *step);

/*
 * For a frame in the JVM's library. A few routines there copy arrays, and
 * have no unwind rules and make no frame. `first` and `last` are where two of them start.
 */
enum foreign_result jvm_step_copy_routine(struct jvm *jvm, struct foreign_step *step,
                                          uint64_t first, uint64_t last);
