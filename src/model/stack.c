#include "model/stack.h"

#include "base/escape.h"
#include "base/put.h"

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

void frame_put_name(struct buffer *out, const struct frame *frame)
{
    if (frame->function) {
        escape_terminal_text(out, frame->function);
        return;
    }
    const char *path = frame->module->path;
    escape_terminal_text(out, path && *path ? basename(path) : "[unknown]");
    put_char(out, '+');
    put_hex(out, frame->address);
}
