/* What stands behind a public input, and how the files of this folder work on it. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "input/puller.h"
#include "input/warnings.h"
#include "libweft/handles.h"
#include "output/events/lines.h"
#include "replay/chooser.h"

struct event_display {
    FILE *stream; /* NULL until it is set or first used */
    bool is_json, has_colour;
    bool is_default; /* it shows every event, unless a hook replaces it */
    bool is_active;  /* `lines` is ready, and must see every event to pair calls */
    bool has_shown;  /* the event in hand */
    struct lines lines;
    struct buffer out;
};

struct weft_input {
    /* What each event needs comes first. */
    struct weft_hooks hooks; /* its context is the state */
    atomic_bool is_stopped;
    bool is_plain; /* there is a hook, and nothing else to do for an event */

    struct input *input;
    struct library_recording *recording; /* or NULL */
    bool is_plugin;                      /* the command owns `input`, and runs it */
    const char *const *arguments;
    size_t argument_count;

    bool is_attached; /* our hooks have been added to `input` */
    bool has_begun;   /* `init` has succeeded, and `finish` is due */
    bool has_ended;
    bool is_busy; /* a run or a pull is under way */
    void *first_context;
    struct error *failure; /* that a hook has given the reason for */

    char *expression;
    struct event_chooser chooser; /* its filter is ours */
    bool is_filter_checked;
    struct event_chooser command_chooser; /* --where */
    uint64_t to;
    uint64_t skip_until; /* after a seek in a pipe */
    uint64_t passed;     /* the earliest time that a pipe can still seek to */
    uint64_t epoch;      /* with a type's or a module's address, tells it from all others */

    struct puller puller;
    int poller, ready, polled; /* an epoll descriptor; an eventfd, and the pipe, that are in it */
    bool is_ready;

    struct event_display display;
    ARRAY(struct weft_field *) fields;
    struct arena arena;
    struct warnings warnings;
};

/* inputs.c */
struct weft_input *api_input_create(void); /* NULL without memory */
void api_input_destroy(struct weft_input *input);
DEFINE_CLEANUP(struct weft_input, api_input_destroy)
void api_input_warn(void *context, const char *message);
struct error *api_filter_renew(struct weft_input *input);
struct error *api_filter_check_late(struct weft_input *input);
bool api_filter_matches(struct weft_input *input, const struct event *event);

/* hooks.c. Beginning does nothing if the input has begun. Finishing returns the error to tell of.
 */
struct error *api_take_hooks(struct weft_hooks *ours, const struct weft_hooks *theirs);
struct error *api_begin(struct weft_input *input);
struct error *api_finish(struct weft_input *input, struct error *error);
void api_choose_path(struct weft_input *input);

/* display.c */
struct error *display_observe(struct weft_input *input, const struct event *event);
struct error *display_gap(struct event_display *display);
struct error *display_flush(struct event_display *display);
void display_reset(struct event_display *display);

/* fields.c */
void fields_forget_types(struct weft_input *input);
void fields_destroy(struct weft_input *input);

/* recording.c. Ending takes the reader's error, and returns the one to tell of. */
void recording_stop(struct library_recording *recording);
struct error *recording_end(struct weft_input *input, struct error *error);
void recording_destroy(struct library_recording *recording);
