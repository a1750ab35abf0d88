/*
 * A system call is two events but reads best as one line. So the text of an entry is held back. If
 * its exit comes next, they share the line; if anything else does, the entry is printed as
 * unfinished and its exit later as resumed, as strace does.
 */
#include "output/events/text.h"

#include "base/escape.h"
#include "model/call_errors.h"
#include "model/fields.h"
#include "output/events/text_types.h"
#include "output/events/text_values.h"

enum {
    TASK_COLUMN_WIDTH = 18,
    HOST_COLUMN_WIDTH = 12,
};

/*
 * An entry's values are gone by the time of its exit, so its text waits in the memo of its call:
 * this header, then the line up to the last argument, then the lines of its stack.
 */
struct entry_memo {
    bool wanted;
    uint32_t text;   /* where the line starts; like the rest, an offset into the memo */
    uint32_t stack;  /* where the line ends */
    uint32_t ends[]; /* where each parameter starts, and where the last ends; each has its comma */
};

struct text_lines {
    uint64_t start;
    bool colour;
    const struct text_palette *palette;
    struct arena arena;
    struct replay replay;
    struct buffer *out; /* this and the next are for the event in hand */
    bool wanted;
    const struct open_call *held; /* a wanted entry that has no line yet */
    struct task_cache tasks;
};

static inline void put_colour(const struct text_lines *lines, struct buffer *out, const char *code)
{
    if (UNLIKELY(lines->colour))
        buffer_append_text(out, code);
}

static void pad_task(struct buffer *out, size_t start, const struct host *host)
{
    int width = TASK_COLUMN_WIDTH + (host ? HOST_COLUMN_WIDTH : 0);
    buffer_printf(out, "%*s", MAX(width - (int)(out->size - start), 0) + 1, "");
}

static void write_task(struct buffer *out, const struct task *task)
{
    size_t start = out->size;
    text_put_task(out, task);
    pad_task(out, start, task->host);
}

static void write_machine(struct buffer *out, const struct host *host)
{
    size_t start = out->size;
    escape_terminal_text(out, host->name);
    PUT_LITERAL(out, ":-");
    pad_task(out, start, host);
}

static void put_line_start(struct text_lines *lines, struct buffer *out, const struct event *event)
{
    put_colour(lines, out, lines->palette->faint);
    if (LIKELY(event->ts >= lines->start)) {
        put_seconds(out, event->ts - lines->start);
    } else {
        put_char(out, '-');
        put_seconds(out, lines->start - event->ts);
    }
    if ((uint32_t)event->cpu < 10) {
        char text[] = {' ', '[', (char)('0' + event->cpu), ']', ' '};
        buffer_append(out, text, sizeof text);
    } else if (event->cpu < 0) {
        PUT_LITERAL(out, " [-] ");
    } else {
        PUT_LITERAL(out, " [");
        put_signed(out, event->cpu);
        PUT_LITERAL(out, "] ");
    }
    put_colour(lines, out, lines->palette->plain);
    if (event->task)
        put_task(out, &lines->tasks, event->task, write_task);
    else if (event->host)
        write_machine(out, event->host);
    else
        PUT_LITERAL(out, "-                  ");
}

static inline bool shows_field(const struct event *event, size_t index)
{
    return text_shows(&event->type->fields[index], &event->values[index]);
}

static inline void put_field(struct buffer *out, const struct text_type *type,
                             const struct event *event, size_t index)
{
    text_put_value(out, event, &event->type->fields[index], &type->keys[index],
                   &event->values[index]);
}

static inline void put_named_field(struct buffer *out, const struct text_type *type,
                                   const struct event *event, size_t index)
{
    put_char(out, ' ');
    put_piece(out, type->keys[index].text);
    put_field(out, type, event, index);
}

/* As a call is written: `request served http "GET /cart" = 200 <1.20 ms> queued=...`. */
static void put_request(struct text_lines *lines, struct buffer *out,
                        const struct replay_step *step)
{
    const struct text_type *type = step->type->data;
    const struct event *event = step->event;
    const struct value *failed = value_at(event, REQUEST_FAILED);
    const struct value *status = value_at(event, REQUEST_STATUS);
    const struct value *role = value_at(event, REQUEST_ROLE);
    bool has_failed = failed && failed->u;
    if (role)
        buffer_append_text(out, role->i == REQUEST_SERVED ? " served" : " made");
    for (uint32_t i = REQUEST_PROTOCOL; i <= REQUEST_NAME; i++) {
        if (i != REQUEST_ROLE && shows_field(event, i)) {
            put_char(out, ' ');
            put_field(out, type, event, i);
        }
    }
    if (has_failed)
        put_colour(lines, out, lines->palette->failure);
    if (status) {
        PUT_LITERAL(out, " = ");
        escape_terminal(out, status->data, status->length);
    }
    if (has_failed) {
        PUT_LITERAL(out, " (failed)");
        put_colour(lines, out, lines->palette->plain);
    }
    if (value_at(event, REQUEST_DURATION)) {
        PUT_LITERAL(out, " <");
        put_duration(out, event->values[REQUEST_DURATION].u);
        put_char(out, '>');
    }
    for (uint32_t i = REQUEST_QUEUED; i < event->type->field_count; i++)
        if (i != REQUEST_FAILED && shows_field(event, i))
            put_named_field(out, type, event, i);
}

static void put_plain_event(struct text_lines *lines, struct buffer *out,
                            const struct replay_step *step)
{
    const struct text_type *type = step->type->data;
    const struct event *event = step->event;
    put_line_start(lines, out, event);
    if (step->type->meaning.role == ROLE_CALL_ENTRY) /* without a thread it cannot be paired */
        escape_terminal_text(out, event->type->name);
    else
        put_piece(out, type->name);
    if (step->type->meaning.role == ROLE_REQUEST)
        put_request(lines, out, step);
    else
        for (uint32_t i = 0; i < event->type->field_count; i++)
            if (shows_field(event, i))
                put_named_field(out, type, event, i);
    put_piece(out, type->source);
    put_char(out, '\n');
    if (event->stack)
        text_put_stack(out, event->stack);
}

static inline struct entry_memo *memo_of(const struct open_call *call)
{
    return (struct entry_memo *)call->memo.text.data;
}

static inline void put_memo(struct buffer *out, const struct open_call *call, size_t from,
                            size_t to)
{
    if (to > from)
        buffer_append(out, call->memo.text.data + from, to - from);
}

static void put_parameter(struct buffer *out, const struct text_type *type,
                          const struct event *event, uint32_t index)
{
    int field = type->parameters[index].field;
    if (field >= 0 && !shows_field(event, (size_t)field))
        return;
    if (index >= type->positional_count)
        put_piece(out, type->keys[field].text);
    if (field >= 0)
        put_field(out, type, event, (size_t)field);
    else
        PUT_LITERAL(out, "...");
    PUT_LITERAL(out, ", ");
}

static bool write_memo(struct text_lines *lines, struct open_call *call,
                       const struct text_type *type, const struct event *event, bool wanted)
{
    struct buffer *memo = &call->memo.text;
    size_t header_size = sizeof(struct entry_memo) + (type->parameter_count + 1) * sizeof(uint32_t);
    memo->size = 0;
    if (!buffer_room(memo, header_size))
        return false;
    memo->size = header_size;
    *memo_of(call) = (struct entry_memo){wanted, (uint32_t)header_size};
    put_line_start(lines, memo, event);
    put_piece(memo, type->name);
    memo_of(call)->ends[0] = (uint32_t)memo->size;
    for (uint32_t i = 0; i < type->parameter_count; i++) {
        put_parameter(memo, type, event, i);
        memo_of(call)->ends[i + 1] = (uint32_t)memo->size;
    }
    memo_of(call)->stack = (uint32_t)memo->size;
    if (event->stack)
        text_put_stack(memo, event->stack);
    return !memo->failed;
}

/* The entry's line up to its last argument. */
static inline void put_entry(struct buffer *out, const struct open_call *call)
{
    const struct entry_memo *memo = memo_of(call);
    put_memo(out, call, memo->text, memo->stack - (memo->stack > memo->ends[0] ? 2 : 0));
}

static inline void put_entry_stack(struct buffer *out, const struct open_call *call)
{
    put_memo(out, call, memo_of(call)->stack, call->memo.text.size);
}

void text_lines_release(struct text_lines *lines, struct buffer *out)
{
    const struct open_call *call = TAKE(lines->held);
    if (!call)
        return;
    put_entry(out, call);
    if (((const struct text_type *)call->type->data)->never_returns) {
        PUT_LITERAL(out, ") = ?\n");
    } else {
        put_colour(lines, out, lines->palette->faint);
        PUT_LITERAL(out, " <unfinished ...>");
        put_colour(lines, out, lines->palette->plain);
        put_char(out, '\n');
    }
    put_entry_stack(out, call);
}

static void add_entry(void *context, const struct replay_step *entry, struct open_call *call)
{
    struct text_lines *lines = context;
    const struct text_type *type = entry->type->data;
    if (lines->held && lines->wanted)
        text_lines_release(lines, lines->out);
    if (!write_memo(lines, call, type, entry->event, lines->wanted)) {
        lines->out->failed = true;
        call->type = NULL;
        return;
    }
    if (lines->wanted)
        lines->held = call;
    if (lines->wanted && type->never_returns)
        text_lines_release(lines, lines->out);
}

/* The entry's line up to its last argument, with the exit's values in their parameters' places. */
static void put_merged_entry(struct buffer *out, const struct open_call *call,
                             const struct text_type *type, const struct event *event)
{
    const struct entry_memo *memo = memo_of(call);
    put_memo(out, call, memo->text, memo->ends[0]);
    size_t start = out->size;
    for (uint32_t place = 0; place < type->matched_entry->parameter_count; place++) {
        uint32_t field = 0;
        while (field < event->type->field_count && type->places[field] != (int)place)
            field++;
        if (field < event->type->field_count && shows_field(event, field)) {
            put_field(out, type, event, field);
            PUT_LITERAL(out, ", ");
        } else {
            put_memo(out, call, memo->ends[place], memo->ends[place + 1]);
        }
    }
    if (out->size >= start + 2)
        out->size -= 2;
}

static void put_failure(const struct text_lines *lines, struct buffer *out, int code)
{
    struct call_error error = call_error_describe(code);
    put_colour(lines, out, lines->palette->failure);
    buffer_append_text(out, error.restarts ? "? " : "-1 ");
    if (error.name) {
        buffer_append_text(out, error.name);
        PUT_LITERAL(out, " (");
        buffer_append_text(out, error.text);
    } else {
        PUT_LITERAL(out, "(errno ");
        put_signed(out, code);
    }
    put_char(out, ')');
    put_colour(lines, out, lines->palette->plain);
}

/* From the closing parenthesis on. `merged` says that the fields with places are already shown. */
static void put_result(const struct text_lines *lines, struct buffer *out,
                       const struct text_type *type, const struct event *event, bool merged)
{
    int result = type->result;
    PUT_LITERAL(out, ") = ");
    if (result < 0 || !value_exists(&event->values[result]))
        put_char(out, '?');
    else if (call_failed(event->values[result].i))
        put_failure(lines, out, (int)-event->values[result].i);
    else
        put_field(out, type, event, (size_t)result);
    for (uint32_t i = 0; i < event->type->field_count; i++)
        if ((int)i != result && !(merged && type->places[i] >= 0) && shows_field(event, i))
            put_named_field(out, type, event, i);
}

static void add_exit(struct text_lines *lines, struct buffer *out, const struct system_call *ended)
{
    struct text_type *type = ended->exit_type->data;
    const struct event *event = ended->exit;
    const struct open_call *call = ended->entry;
    if (!lines->wanted && !(call && memo_of(call)->wanted))
        return;
    bool is_whole = call && (call == lines->held || !memo_of(call)->wanted);
    if (call == lines->held)
        lines->held = NULL;
    else
        text_lines_release(lines, out);
    if (is_whole && type->matched_entry != call->type->data)
        text_type_match(type, event->type, call->type->data);
    if (!is_whole) {
        put_line_start(lines, out, event);
        put_piece(out, type->resumed);
    } else if (type->has_places) {
        put_merged_entry(out, call, type, event);
    } else {
        put_entry(out, call);
    }
    put_result(lines, out, type, event, is_whole);
    if (call) {
        put_colour(lines, out, lines->palette->faint);
        PUT_LITERAL(out, " <");
        put_duration(out, event->ts - call->start);
        put_char(out, '>');
        put_colour(lines, out, lines->palette->plain);
    }
    put_char(out, '\n');
    if (is_whole && call->memo.text.size > memo_of(call)->stack)
        put_entry_stack(out, call);
    else if (event->stack)
        text_put_stack(out, event->stack);
}

static void add_call(void *context, const struct system_call *call)
{
    struct text_lines *lines = context;
    if (LIKELY(call->exit && call->thread))
        add_exit(lines, lines->out, call);
    else if (lines->held && lines->held == call->entry)
        text_lines_release(lines, lines->out);
}

static void study(void *context, struct replay_type *type)
{
    struct text_lines *lines = context;
    replay_require(&lines->replay, text_type_init(type->data, &lines->arena, lines->palette, type));
}

struct text_lines *text_lines_create(uint64_t start, bool colour)
{
    static const struct text_palette palettes[] = {
        {"", "", "", "", ""},
        {"\033[2m", "\033[1m", "\033[36m", "\033[31m", "\033[m"},
    };
    struct text_lines *lines = calloc(1, sizeof *lines);
    if (!lines)
        return NULL;
    lines->start = start;
    lines->colour = colour;
    lines->palette = &palettes[colour];
    lines->replay = (struct replay){{.type = study, .call_begin = add_entry, .call = add_call},
                                    lines,
                                    .type_size = sizeof(struct text_type)};
    replay_start(&lines->replay, NULL);
    return lines;
}

void text_lines_destroy(struct text_lines *lines)
{
    replay_deinit(&lines->replay);
    arena_deinit(&lines->arena);
    free(lines);
}

void text_lines_add(struct text_lines *lines, struct buffer *out, const struct event *event,
                    bool wanted)
{
    lines->out = out;
    lines->wanted = wanted;
    struct error *error = replay_add(&lines->replay, event);
    if (UNLIKELY(error)) {
        error_destroy(error);
        out->failed = true;
    } else if (wanted && !(role_is_call(lines->replay.step.type->meaning.role) && event->task)) {
        text_lines_release(lines, out);
        put_plain_event(lines, out, &lines->replay.step);
    }
}

void text_lines_gap(struct text_lines *lines, struct buffer *out)
{
    text_lines_release(lines, out);
    replay_add_damage(&lines->replay);
    buffer_printf(out, "%s--- a damaged part of the trace is missing here ---%s\n",
                  lines->palette->failure, lines->palette->plain);
}
