/* Shows events through the public interface alone. It is both a program and a plugin. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weft/weft.h>

/* A JSON string in which each character stands for one byte. */
static void show_bytes(const char *data, size_t length)
{
    fputs(data ? "\"" : "null", stdout);
    for (size_t i = 0; data && i < length; i++)
        printf("\\u%04x", (unsigned char)data[i]);
    fputs(data ? "\"" : "", stdout);
}

static void show_text(const char *text)
{
    show_bytes(text, text ? strlen(text) : 0);
}

static void show_value(struct weft_value value);

static void show_member(struct weft_value value, int *shown)
{
    if (weft_value_state(value) == WEFT_STATE_ABSENT)
        return;
    printf("%s\"%s\": ", (*shown)++ ? ", " : "", weft_value_name(value));
    show_value(value);
}

static void show_items(struct weft_value value)
{
    bool is_struct = weft_value_kind(value) == WEFT_KIND_STRUCT;
    int shown = 0;
    putchar(is_struct ? '{' : '[');
    for (size_t i = 0; i < weft_value_count(value); i++) {
        struct weft_value item = weft_value_at(value, i);
        if (is_struct) {
            show_member(weft_value_member(value, weft_value_name(item)), &shown);
        } else {
            fputs(i ? ", " : "", stdout);
            show_value(item);
        }
    }
    putchar(is_struct ? '}' : ']');
}

static void show_value(struct weft_value value)
{
    int64_t integer;
    uint64_t natural;
    double real;
    size_t length;
    const char *bytes = weft_value_bytes(value, &length);
    if (weft_value_label(value))
        show_text(weft_value_label(value));
    else if (weft_value_signed(value, &integer))
        printf("%" PRId64, integer);
    else if (weft_value_unsigned(value, &natural))
        printf("%" PRIu64, natural);
    else if (weft_value_float(value, &real))
        printf("\"%a\"", real);
    else if (weft_value_kind(value) >= WEFT_KIND_STRUCT &&
             weft_value_state(value) < WEFT_STATE_ABSENT)
        show_items(value);
    else
        show_bytes(bytes, length);
}

static void show_stack(const struct weft_event *event)
{
    printf("\"complete\": %d, \"stack\": [", weft_event_stack_is_complete(event));
    for (size_t i = 0; weft_event_frame(event, i); i++) {
        const struct weft_frame *frame = weft_event_frame(event, i);
        printf("%s[\"%s\", %" PRIu64 ", ", i ? ", " : "", weft_frame_module(frame),
               weft_frame_address(frame));
        show_text(weft_frame_function(frame));
        putchar(',');
        show_text(weft_frame_file(frame));
        printf(", %" PRIu32 "]", weft_frame_line(frame));
    }
    putchar(']');
}

static int show_event(const struct weft_event *event, void *input)
{
    const char *fail_at = getenv("FAIL_AT");
    if (fail_at && strcmp(fail_at, weft_event_name(event)) == 0)
        return weft_input_fail(input, "met %s", weft_event_name(event));
    struct weft_value nothing = weft_value_at(weft_event_field(event, "no such field"), 0);
    if (weft_value_kind(weft_value_member(nothing, "x")) != WEFT_KIND_NONE)
        return weft_input_fail(input, "a missing field has a kind");
    printf("{\"ts\": %" PRIu64 ", \"cpu\": %d, \"pid\": %d, \"tid\": %d, \"event\": \"%s\", ",
           weft_event_time(event), weft_event_cpu(event), weft_event_pid(event),
           weft_event_tid(event), weft_event_name(event));
    fputs("\"comm\": ", stdout);
    show_text(weft_event_comm(event));
    fputs(", \"unit\": ", stdout);
    show_text(weft_event_attribute(event, "unit"));
    fputs(", \"file_3\": ", stdout);
    size_t length;
    const char *file = weft_event_file(event, 3, &length);
    show_bytes(file, length);
    fputs(", \"fields\": {", stdout);
    int shown = 0;
    for (size_t i = 0; i < weft_event_field_count(event); i++)
        show_member(weft_event_field(event, weft_value_name(weft_event_field_at(event, i))),
                    &shown);
    fputs("}, ", stdout);
    show_stack(event);
    puts("}");
    return 0;
}

static struct weft_error *show_gap(void *context)
{
    (void)context;
    puts("\"gap\"");
    return NULL;
}

static struct weft_error *show_end(void *context)
{
    (void)context;
    puts("\"end\"");
    return NULL;
}

static int begin(struct weft_input *input, void **state)
{
    *state = input;
    return 0;
}

const struct weft_hooks weft_plugin = {.size = sizeof weft_plugin,
                                       .init = begin,
                                       .event = show_event,
                                       .gap = show_gap,
                                       .end = show_end};

/* The environment can make it pose as a program built for another release. */
static struct weft_error *set_hooks(struct weft_input *input)
{
    struct {
        struct weft_hooks hooks;
        const char *later_member;
    } grown = {weft_plugin, getenv("LATER_MEMBER")};
    grown.hooks.size = getenv("NO_SIZE") ? 0 : sizeof grown;
    grown.hooks.pattern = getenv("PATTERN");
    return weft_input_set_hooks(input, &grown.hooks);
}

/* Usage: dump TRACE [FROM TO], with times from the trace's start. */
int main(int argc, char **argv)
{
    struct weft_input *input;
    struct weft_error *error = weft_input_open(argv[1], &input);
    if (!error) {
        uint64_t start = weft_input_start(input);
        show_text(weft_input_attribute(input, "host"));
        putchar('\n');
        if (argc == 4)
            weft_input_set_range(input, start + strtoull(argv[2], NULL, 10),
                                 start + strtoull(argv[3], NULL, 10));
        error = set_hooks(input);
    }
    if (!error)
        error = weft_input_run(input);
    weft_input_close(input);
    int status = error ? (int)weft_error_get_kind(error) : 0;
    if (error)
        fprintf(stderr, "%s\n", weft_error_message(error));
    weft_error_destroy(error);
    return status;
}
