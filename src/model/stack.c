#include "model/stack.h"

#include "base/escape.h"
#include "base/put.h"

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
