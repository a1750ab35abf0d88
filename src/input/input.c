/*
 * Joins a format to the hooks of its consumers. A format asks once for each type of event who
 * wants it, and then calls that receiver directly, so that an event costs one call however the
 * hooks were chosen, and a type that nobody wants is not decoded. For another tool's trace, the
 * adapter of native/ may stand in between.
 */
#include "input/input.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "input/format.h"
#include "input/import.h"
#include "input/merge.h"
#include "input/native/native.h"
#include "input/packed/packed.h"
#include "input/warnings.h"

enum {
    /* Long enough that a pipe which is merely being refilled does not count as idle. */
    IDLE_MILLISECONDS = 10,
};

struct input {
    struct input_file file;
    struct damage packing_damage;
    const struct input_format *format;
    void *state;
    struct native *native; /* or NULL */
    struct arena arena;
    struct arena receivers;
    ARRAY(struct hooks) sets;
    ARRAY(const struct event_type *) types_listed, types_seen;
    struct consumer consumer;
    struct input_summary summary;
    struct input_listener listener;
    struct warnings warnings;
    struct input_waiter waiter;
    int stop_signal;
    atomic_bool is_stopped;
    bool has_run;
};

const char *input_name_of(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

struct error *input_open_path(const char *path, int *fd)
{
    *fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                                 : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (*fd >= 0)
        return NULL;
    int code = errno;
    struct error *error = error_system(code, "cannot open %s", input_name_of(path));
    if (code == EACCES)
        return error_hint(error, "a trace is private to the user who recorded it");
    return code == ENOENT ? error_hint(error, "name a trace, or make one with: weft record")
                          : error;
}

/* For a zeroed input. Takes the descriptor. */
static struct error *init(struct input *input, int fd, const char *name)
{
    input->file = (struct input_file){fd, arena_copy_text(&input->arena, name), .input = input};
    input->consumer.to = UINT64_MAX;
    input->stop_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (input->stop_signal < 0)
        return error_system(errno, "cannot open %s", name);
    return input->file.name ? NULL : error_no_memory();
}

static void summarise(struct input *input)
{
    input->format->summarise(input->state, &input->summary);
    if (input->format != &merged_format)
        input->summary.can_rewind = !input->file.is_pipe;
    input->summary.complete &= !input->packing_damage.count;
}

static struct error *open_format(struct input *input)
{
    struct input_file *file = &input->file;
    TRY(input_file_examine(file));
    if (file->is_folder) {
        file->folder = (struct input_folder){file->fd, .name = file->name};
        TRY(input_folder_list(&file->folder));
    }
    TRY(input_file_unpack(file, &input->packing_damage));
    /* A .weft file whose first bytes are damaged has no signature, and can still be read. */
    input->format = input_format_claiming(file) ?: &weft_format;
    if (file->is_pipe && input->format->needs_seeking)
        TRY(input_file_spool(file));
    return input->format->open(file, &input->state);
}

/* Damage to the packing comes first, as the likely cause of what the format has found. */
static struct error *with_packing_damage(struct input *input, struct error *found)
{
    if (!input->packing_damage.count)
        return found;
    AUTO_ERROR struct error *effect = found;
    struct error *cause = damage_report(&input->packing_damage, input->file.name, true, 0);
    return effect ? error_hint(cause, "%s", effect->message) : cause;
}

struct error *input_open_fd(int fd, const char *name, struct input **result)
{
    AUTO_CLOSE int owned = fd;
    CLEANUP(input_destroy_scoped) struct input *input = calloc(1, sizeof *input);
    if (!input)
        return error_no_memory();
    TRY(init(input, take_fd(&owned), name));
    struct error *error = open_format(input);
    if (error)
        return with_packing_damage(input, error);
    summarise(input);
    *result = TAKE(input);
    return NULL;
}

struct error *input_open(const char *path, struct input **input)
{
    int fd;
    TRY(input_open_path(path, &fd));
    return input_open_fd(fd, input_name_of(path), input);
}

struct error *input_open_merged(struct error *(*open)(void *context, size_t index,
                                                      struct input **input),
                                void *context, size_t count, struct input **result)
{
    if (!count || count > HOSTS_MAX)
        return error_usage("cannot merge %zu traces: give from 1 to %d", count, HOSTS_MAX);
    CLEANUP(input_destroy_scoped) struct input *input = calloc(1, sizeof *input);
    if (!input)
        return error_no_memory();
    TRY(init(input, -1, "the merged traces"));
    struct input *inputs[HOSTS_MAX];
    for (size_t i = 0; i < count; i++) {
        struct error *error = open(context, i, &inputs[i]);
        while (error && i)
            input_destroy(inputs[--i]);
        TRY(error);
    }
    struct merged *merged;
    TRY(merged_create(&input->file, inputs, count, &merged));
    input->format = &merged_format;
    input->state = merged;
    summarise(input);
    *result = TAKE(input);
    return NULL;
}

struct error *input_use_native_shapes(struct input *input)
{
    if (input->format == &merged_format)
        return merged_use_native_shapes(input->state);
    /* A trace that was converted says so, and holds the other tool's events as they were. */
    bool is_foreign =
        input->format != &weft_format ||
        attribute_find(input->summary.attributes, input->summary.attribute_count, "format");
    if (input->native || !is_foreign)
        return NULL;
    if (attribute_find(input->summary.attributes, input->summary.attribute_count,
                       ATTRIBUTE_MISSING_CPUS))
        input_file_warn(&input->file,
                        "%s lacks the switches of some CPUs, so what a thread did "
                        "while it was off the others is unknown\nto see waits, record all CPUs, "
                        "with their wake-ups",
                        input->file.name);
    return native_create(&input->summary, &input->native);
}

void input_want_side_band(struct input *input)
{
    input->consumer.wants_side_band = true;
}

struct error *input_rewind(struct input *input)
{
    eventfd_t count;
    input->is_stopped = false;
    eventfd_read(input->stop_signal, &count);
    if (input->format == &merged_format) {
        TRY(merged_rewind(input->state));
    } else {
        bool was_adapted = input->native;
        native_destroy(TAKE(input->native));
        input->format->close(TAKE(input->state));
        input->summary = (struct input_summary){0};
        input->file.offset = 0;
        TRY(input->format->open(&input->file, &input->state));
        summarise(input);
        if (was_adapted)
            TRY(input_use_native_shapes(input));
    }
    arena_reset(&input->receivers);
    input->types_seen.count = 0;
    input->has_run = false;
    return NULL;
}

void input_stop(struct input *input)
{
    int saved = errno;
    input->is_stopped = true;
    eventfd_write(input->stop_signal, 1);
    errno = saved;
}

bool input_is_stopped(const struct input *input)
{
    return atomic_load_explicit(&input->is_stopped, memory_order_relaxed);
}

void input_hang_up(struct input *input)
{
    close_scoped(&input->file.fd);
    input->file.fd = -1;
}

int input_stop_signal(const struct input *input)
{
    return input->stop_signal;
}

struct error *input_stop_error(void)
{
    return error_system(ECANCELED, "reading was stopped");
}

void input_set_waiter(struct input *input, struct input_waiter waiter)
{
    input->waiter = waiter;
}

static bool await(const struct input *input, int fd, int milliseconds)
{
    struct pollfd watched[] = {{fd, POLLIN}, {input->stop_signal, POLLIN}};
    int count;
    do
        count = poll(watched, COUNT_OF(watched), milliseconds);
    while (count < 0 && errno == EINTR);
    return count != 0;
}

struct error *input_file_wait(const struct input_file *file, const struct consumer *consumer,
                              int fd)
{
    const struct input *input = file->input;
    const struct input_waiter *waiter = &input->waiter;
    if (fd >= 0 && !await(input, fd, waiter->wait ? 0 : IDLE_MILLISECONDS)) {
        if (consumer && consumer->idle)
            TRY(consumer->idle(consumer->context));
        if (waiter->wait)
            TRY(waiter->wait(waiter->context, fd));
        else
            await(input, fd, -1);
    }
    return input->is_stopped ? input_stop_error() : NULL;
}

void input_set_listener(struct input *input, struct input_listener listener)
{
    input->listener = listener;
    const char *text;
    for (size_t i = 0; listener.warn && (text = warnings_get(&input->warnings, i)); i++)
        listener.warn(listener.context, text);
}

void input_file_warn(const struct input_file *file, const char *format, ...)
{
    struct input *input = file->input;
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    if (warnings_add(&input->warnings, text) && input->listener.warn)
        input->listener.warn(input->listener.context, text);
    free(text);
}

void input_file_progress(const struct input_file *file, uint64_t done, uint64_t total)
{
    const struct input_listener *listener = &file->input->listener;
    if (listener->progress)
        listener->progress(listener->context, done, total);
}

void input_destroy(struct input *input)
{
    if (!input)
        return;
    native_destroy(input->native);
    if (input->state)
        input->format->close(input->state);
    close_scoped(&input->file.fd);
    close_scoped(&input->stop_signal);
    input_folder_deinit(&input->file.folder);
    damage_deinit(&input->packing_damage);
    warnings_deinit(&input->warnings);
    arena_deinit(&input->receivers);
    arena_deinit(&input->arena);
    free(input->sets.items);
    free(input->types_listed.items);
    free(input->types_seen.items);
    free(input);
}

struct error *input_add_hooks(struct input *input, const struct hooks *hooks)
{
    if (input->has_run)
        return error_usage("hooks must be added before the input is run");
    struct hooks copy = *hooks;
    if (hooks->pattern)
        copy.pattern = arena_copy_text(&input->arena, hooks->pattern);
    if ((hooks->pattern && !copy.pattern) || !ARRAY_PUSH(&input->sets, copy))
        return error_no_memory();
    return NULL;
}

void *input_allocate(struct input *input, size_t size)
{
    return arena_allocate(&input->arena, size);
}

void input_set_range(struct input *input, uint64_t from, uint64_t to)
{
    input->consumer.from = from;
    input->consumer.to = to;
}

void input_set_namer(struct input *input, struct frame_namer namer)
{
    input->consumer.namer = namer;
}

void input_fold_stacks(struct input *input, enum stack_folding folding)
{
    input->consumer.folding = folding;
}

static bool is_hidden(const struct input *input, const struct event_type *type)
{
    return !input->consumer.wants_side_band &&
           attribute_find(type->attributes, type->attribute_count, "side_band");
}

struct error *input_list_types(struct input *input, const struct event_type *const **types,
                               size_t *count)
{
    if (input->has_run)
        return error_usage("types must be listed before the input is run");
    TRY(input->format->list_types(input->state, types, count));
    if (input->native)
        TRY(native_list_types(input->native, types, count));
    input->types_listed.count = 0;
    for (size_t i = 0; i < *count; i++)
        if (!is_hidden(input, (*types)[i]) && !ARRAY_PUSH(&input->types_listed, (*types)[i]))
            return error_no_memory();
    *types = input->types_listed.items;
    *count = input->types_listed.count;
    return NULL;
}

const struct event_type *const *input_types_seen(const struct input *input, size_t *count)
{
    *count = input->types_seen.count;
    return input->types_seen.items;
}

/* The context is an array of receivers that ends with an empty one. */
static struct error *give_to_each(void *context, const struct event *event)
{
    for (const struct receiver *receiver = context; receiver->event; receiver++)
        TRY(receiver->event(receiver->context, event));
    return NULL;
}

static struct error *choose(void *context, const struct event_type *type, struct receiver *chosen)
{
    struct input *input = context;
    *chosen = (struct receiver){0};
    if (is_hidden(input, type))
        return NULL;
    struct receiver *receivers =
        arena_allocate(&input->receivers, (input->sets.count + 1) * sizeof *receivers);
    if (!receivers || !ARRAY_PUSH(&input->types_seen, type))
        return error_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < input->sets.count; i++) {
        const struct hooks *hooks = &input->sets.items[i];
        if (hooks->event && (!hooks->pattern || fnmatch(hooks->pattern, type->name, 0) == 0))
            receivers[count] = (struct receiver){hooks->event, hooks->context};
        if (hooks->choose)
            TRY(hooks->choose(hooks->context, type, &receivers[count]));
        count += receivers[count].event != NULL;
    }
    *chosen = count > 1 ? (struct receiver){give_to_each, receivers} : receivers[0];
    return NULL;
}

#define DEFINE_CALL_ALL(member)                                                                    \
    static struct error *call_##member##_hooks(void *context)                                      \
    {                                                                                              \
        const struct input *input = context;                                                       \
        for (size_t i = 0; i < input->sets.count; i++)                                             \
            if (input->sets.items[i].member)                                                       \
                TRY(input->sets.items[i].member(input->sets.items[i].context));                    \
        return NULL;                                                                               \
    }

DEFINE_CALL_ALL(idle)
DEFINE_CALL_ALL(gap)
DEFINE_CALL_ALL(end)

static struct error *run_format(struct input *input)
{
    if (!input->native)
        return input->format->run(input->state, &input->consumer);
    TRY(input->format->run(input->state, native_consumer(input->native, &input->consumer)));
    return native_finish(input->native);
}

struct error *input_run(struct input *input)
{
    if (input->has_run)
        return error_usage("an input can be run only once; open the trace again");
    input->has_run = true;
    input->consumer.context = input;
    input->consumer.choose = choose;
    input->consumer.idle = call_idle_hooks;
    input->consumer.gap = call_gap_hooks;
    AUTO_ERROR struct error *error = run_format(input);
    summarise(input);
    if (error && !(input->is_stopped && error->system_code == ECANCELED))
        return TAKE(error);
    TRY(call_end_hooks(input));
    return error ? NULL : with_packing_damage(input, input->format->damage(input->state));
}

const char *input_name(const struct input *input)
{
    return input->file.name;
}

const struct input_summary *input_summary(const struct input *input)
{
    return &input->summary;
}
