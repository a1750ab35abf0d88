/* Where one build of HotSpot keeps what we read. It says so itself, in tables meant for debuggers.
 */
#pragma once

#include "runtimes/runtime.h"

enum hotspot_field {
    /* Static: the place is an address. */
    VM_MAJOR_VERSION,
    VM_CODE_HEAPS,
    VM_INTERPRETER,
    VM_CALL_STUB_RETURN,
    VM_COUNTERS,
    VM_OBJECT_HEAP,
    /* The place is an offset. */
    VM_ARRAY_LENGTH,
    VM_ARRAY_DATA,
    VM_COLLECTIONS,
    VM_HEAP_MEMORY,
    VM_HEAP_SEGMENT_MAP,
    VM_HEAP_SEGMENT_SHIFT,
    VM_SPACE_START,
    VM_SPACE_END,
    VM_BLOCK_USED,
    VM_QUEUE_BUFFER,
    VM_QUEUE_END,
    VM_CODELET_SIZE,
    VM_CODELET_DESCRIPTION,
    VM_BLOB_NAME,
    VM_BLOB_SIZE,
    VM_BLOB_FRAME_WORDS,
    VM_BLOB_FRAME_COMPLETE,
    VM_BLOB_CODE, /* this and the next three are addresses up to Java 21, and then offsets */
    VM_COMPILED_DEOPT,
    VM_COMPILED_DEOPT_HANDLE,
    VM_COMPILED_SCOPES,
    VM_COMPILED_METHOD,
    VM_COMPILED_ID,
    VM_COMPILED_ORIGINAL_PC,
    VM_COMPILED_PLACES,
    VM_COMPILED_STUBS,
    VM_PLACE_PC,
    VM_PLACE_SCOPE,
    VM_METHOD_CONSTANT_PART,
    VM_CONSTANT_POOL,
    VM_CONSTANT_WORDS,
    VM_CONSTANT_FLAGS,
    VM_CONSTANT_CODE_SIZE,
    VM_CONSTANT_NAME,
    VM_POOL_CLASS,
    VM_POOL_CACHE,
    VM_POOL_LENGTH,
    VM_POOL_FILE,
    VM_CLASS_NAME,
    VM_SYMBOL_LENGTH,
    VM_SYMBOL_BODY,
    /* Of some versions only. */
    VM_METHOD_FLAGS,
    VM_COMPILED_METADATA,
    VM_COMPILED_DEPENDENCIES,
    VM_COMPILED_FIXED_DATA,
    VM_COMPILED_FIXED_SIZE,
    VM_BLOB_CHANGING_DATA,
    VM_BLOB_CHANGING_SIZE,
    VM_BLOB_RELOCATION_SIZE,
    VM_FIELD_COUNT,
};

enum hotspot_type {
    VM_TYPE_BLOCK,
    VM_TYPE_BLOB,
    VM_TYPE_COMPILED,
    VM_TYPE_PLACE,
    VM_TYPE_METHOD,
    VM_TYPE_CONSTANT,
    VM_TYPE_POOL,
    VM_TYPE_COUNT,
};

enum {
    VM_SYMBOL_COUNT = 12,
    VM_OBJECT_SIZE_MAX = 512, /* every type, and every field that is not static, ends within this */
};

extern const char *const hotspot_symbols[VM_SYMBOL_COUNT];

struct hotspot_layout {
    int version; /* 17, or 0 if not even that could be read */
    struct {
        uint64_t place;
        uint8_t size; /* 0 if it is absent */
    } fields[VM_FIELD_COUNT];
    uint32_t sizes[VM_TYPE_COUNT];
};

enum hotspot_layout_result {
    LAYOUT_READ,
    LAYOUT_UNREADABLE, /* the process is gone, or has not filled its tables yet */
    LAYOUT_UNKNOWN,
};

/* `symbols` are the addresses of hotspot_symbols. */
enum hotspot_layout_result hotspot_layout_read(struct hotspot_layout *layout,
                                               struct target_memory *memory,
                                               const uint64_t *symbols);

/* The start of an object of the target's. What was not read is zero. */
struct hotspot_object {
    uint8_t bytes[VM_OBJECT_SIZE_MAX];
};

static inline uint64_t hotspot_get(const struct hotspot_layout *layout, const void *object,
                                   enum hotspot_field field)
{
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)object + layout->fields[field].place,
           layout->fields[field].size);
    return value;
}

/* One field of the object at that address, which is 0 for a static field. 0 if it is unreadable. */
static inline uint64_t hotspot_fetch(const struct hotspot_layout *layout,
                                     struct target_memory *memory, uint64_t object,
                                     enum hotspot_field field)
{
    uint64_t value = 0;
    return target_read(memory, object + layout->fields[field].place, &value,
                       layout->fields[field].size)
               ? value
               : 0;
}

/* A number in the form that debug records and line tables use. */
uint32_t hotspot_take_number(const struct hotspot_layout *layout, struct cursor *cursor);
