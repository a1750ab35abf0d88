/*
 * Runs a command, and shows each of its system calls that takes a millisecond or more, as it ends.
 *
 *     cc -o slow_calls slow_calls.c $(pkg-config --cflags --libs weft)
 *     sudo ./slow_calls sleep 0.1
 */
#include <string.h>
#include <weft/weft.h>

enum {
    THREADS = 4096,
    SLOW = 1000000
};

/* The latest entry of each thread. Threads that share a slot may hide each other's calls. */
static struct entry {
    int32_t tid;
    uint64_t time;
} entries[THREADS];

static void handle(const struct weft_event *event, struct weft_field *ret)
{
    const char *name = weft_event_name(event);
    struct entry now = {weft_event_tid(event), weft_event_time(event)};
    struct entry *entry = &entries[(uint32_t)now.tid % THREADS];
    int64_t result;
    if (strcmp(name, "lost") == 0)
        memset(entries, 0, sizeof entries);
    else if (strncmp(name, "syscall_entry_", strlen("syscall_entry_")) == 0)
        *entry = now;
    else if (weft_value_signed(weft_event_value(event, ret), &result) && entry->tid == now.tid &&
             now.time - entry->time >= SLOW)
        printf("%d: %s returned %lld after %.1f ms\n", now.tid, name + strlen("syscall_exit_"),
               (long long)result, (double)(now.time - entry->time) / 1e6);
}

int main(int argc, char **argv)
{
    struct weft_record_options options = {
        .size = sizeof options,
        .command = argc > 1 ? (const char *const *)argv + 1 : NULL,
        .only = "syscalls",
    };
    struct weft_input *input;
    struct weft_error *error = weft_input_record(&options, &input);
    struct weft_field *ret = error ? NULL : weft_input_field(input, "ret");
    const struct weft_event *event;
    while (!error && !(error = weft_input_next(input, -1, &event)) && event)
        handle(event, ret);

    int status = error ? 1 : weft_input_wait(input, -1, NULL);
    if (error)
        fprintf(stderr, "%s\n", weft_error_message(error));
    weft_error_destroy(error);
    weft_input_close(input);
    return status;
}
