#include "runtimes/cpython/capture.h"

#include "base/macros.h"

#define WALK_FUNCTION static
#define WALK_INLINE static inline
#define WALK_CLAMP(variable, most) ((variable) = MIN(variable, (__u64)(most)))
#include "runtimes/cpython/walk.h"

struct recorder_walk {
    const struct python_capture *capture;
    struct python_walk walk;
    union python_item item;
    bool is_full;
};

static struct recorder_walk *walk_of(__u64 handle)
{
    return (struct recorder_walk *)(uintptr_t)handle; /* NOLINT(performance-no-int-to-ptr) */
}

WALK_INLINE struct python_walk *walk_state(__u64 handle)
{
    return &walk_of(handle)->walk;
}

WALK_INLINE bool walk_read(__u64 handle, void *to, __u64 size, __u64 address)
{
    const struct python_capture *capture = walk_of(handle)->capture;
    return capture->read(capture->context, address, to, size);
}

WALK_INLINE union python_item *walk_room(__u64 handle)
{
    return walk_of(handle)->is_full ? NULL : &walk_of(handle)->item;
}

WALK_INLINE void walk_keep(__u64 handle, union python_item *item, __u64 size)
{
    struct recorder_walk *walk = walk_of(handle);
    walk->is_full |= !walk->capture->keep(walk->capture->context, item, size);
}

WALK_INLINE __u64 walk_position(__u64 handle)
{
    (void)handle;
    return 0;
}

/* What was kept cannot be taken back. A text's end that has no reference makes it void. */
WALK_INLINE void walk_rewind(__u64 handle, __u64 position)
{
    (void)position;
    weft_python_mark(handle, PYTHON_ITEM_TEXT_END, 0, 0);
}

WALK_INLINE bool walk_is_known(__u64 hash)
{
    (void)hash;
    return false;
}

void python_capture_frames(const struct python_capture *capture, uint64_t thread_pointer)
{
    struct recorder_walk walk = {capture};
    python_walk((uintptr_t)&walk, thread_pointer);
}

uint64_t python_capture_text(const struct python_capture *capture, enum python_layout layout,
                             uint64_t address, enum python_text_role role)
{
    struct recorder_walk walk = {capture, {layout}};
    return weft_python_text((uintptr_t)&walk, address, role);
}
