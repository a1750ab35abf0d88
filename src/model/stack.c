#include "model/stack.h"

#include "base/escape.h"
#include "base/put.h"
#include "model/folding.h"
#include "model/unnamed.h"

const char *frame_language(const struct frame *frame)
{
    switch (frame->flags & FRAME_LANGUAGE_MASK) {
    case FRAME_PYTHON:
        return "python";
    case FRAME_JAVA:
        return "java";
    case FRAME_JAVASCRIPT:
        return "javascript";
    case FRAME_GO:
        return "go";
    default:
        return NULL;
    }
}

uint32_t frames_fold(struct frame *frames, uint32_t count, enum stack_folding folding)
{
    uint32_t innermost = 0;
    while (innermost < count && !(frames[innermost].flags & FRAME_LANGUAGE_MASK))
        innermost++;
    if (folding == FOLD_NONE || innermost == count)
        return count;
    uint32_t kept = folding == FOLD_CALLERS ? innermost : 0;
    for (uint32_t i = kept; i < count; i++)
        if (!(frames[i].flags & FRAME_MACHINERY))
            frames[kept++] = frames[i];
    return kept;
}

void frame_put_name(struct buffer *out, const struct frame *frame)
{
    if (frame->function) {
        escape_terminal_text(out, frame->function);
        return;
    }
    const char *path = frame->module->path;
    escape_terminal_text(out, path && *path ? basename(path) : "[unknown]");
    put_char(out, '+');
    put_hex(out, frame_group_address(frame));
}
