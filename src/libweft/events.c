/* The public functions of events and their stacks. */
#include "libweft/handles.h"

const char *weft_event_name(const struct weft_event *event)
{
    return event_from_handle(event)->type->name;
}

uint64_t weft_event_time(const struct weft_event *event)
{
    return event_from_handle(event)->ts;
}

const char *weft_event_host(const struct weft_event *event)
{
    const struct host *host = event_from_handle(event)->host;
    return host ? host->name : NULL;
}

int32_t weft_event_cpu(const struct weft_event *event)
{
    return event_from_handle(event)->cpu;
}

int32_t weft_event_pid(const struct weft_event *event)
{
    const struct task *task = event_from_handle(event)->task;
    return task ? task->pid : -1;
}

int32_t weft_event_tid(const struct weft_event *event)
{
    const struct task *task = event_from_handle(event)->task;
    return task ? task->tid : -1;
}

const char *weft_event_comm(const struct weft_event *event)
{
    const struct task *task = event_from_handle(event)->task;
    return task ? task->comm : NULL;
}

const char *weft_event_attribute(const struct weft_event *event, const char *key)
{
    const struct event_type *type = event_from_handle(event)->type;
    return attribute_find(type->attributes, type->attribute_count, key);
}

const char *weft_event_file(const struct weft_event *event, int32_t fd, size_t *length)
{
    const struct event *inner = event_from_handle(event);
    for (size_t i = 0; i < inner->file_count; i++) {
        if (inner->files[i].fd == fd) {
            *length = inner->files[i].length;
            return inner->files[i].name;
        }
    }
    *length = 0;
    return NULL;
}

const struct weft_frame *weft_event_frame(const struct weft_event *event, size_t index)
{
    const struct stack *stack = event_from_handle(event)->stack;
    return stack && index < stack->count ? frame_to_handle(&stack->frames[index]) : NULL;
}

bool weft_event_stack_is_complete(const struct weft_event *event)
{
    const struct stack *stack = event_from_handle(event)->stack;
    return stack && stack->end == STACK_ROOT;
}

const char *weft_frame_module(const struct weft_frame *frame)
{
    return frame_from_handle(frame)->module->path;
}

uint64_t weft_frame_address(const struct weft_frame *frame)
{
    return frame_from_handle(frame)->address;
}

const char *weft_frame_function(const struct weft_frame *frame)
{
    return frame_from_handle(frame)->function;
}

const char *weft_frame_file(const struct weft_frame *frame)
{
    return frame_from_handle(frame)->file;
}

uint32_t weft_frame_line(const struct weft_frame *frame)
{
    return frame_from_handle(frame)->line;
}
