/* The program in the manual of release 0.2.0. This file never changes. */
#include <inttypes.h>
#include <weft/weft.h>

static int add(const struct weft_event *event, void *total)
{
    uint64_t bytes;
    if (weft_value_unsigned(weft_event_field(event, "ret"), &bytes)) /* false for -errno */
        *(uint64_t *)total += bytes;
    return 0;
}

int main(int argc, char **argv)
{
    uint64_t total = 0;
    struct weft_hooks hooks = {
        .size = sizeof hooks, .event = add, .pattern = "syscall_exit_read", .context = &total};
    struct weft_input *input;
    struct weft_error *error = weft_input_open(argc > 1 ? argv[1] : "-", &input);
    if (!error)
        error = weft_input_set_hooks(input, &hooks);
    if (!error)
        error = weft_input_run(input);
    weft_input_close(input);

    int status = error ? (int)weft_error_get_kind(error) : 0;
    if (!error || status == WEFT_ERROR_DAMAGED)
        printf("%" PRIu64 " bytes\n", total);
    if (error)
        fprintf(stderr, "%s\n", weft_error_message(error));
    weft_error_destroy(error);
    return status;
}
