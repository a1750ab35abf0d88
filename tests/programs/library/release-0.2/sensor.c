/* The writer and the event loop in the manual of release 0.2.0. This file never changes. */
#include <poll.h>
#include <weft/weft.h>

static void handle(const struct weft_event *event)
{
    double celsius;
    if (weft_value_float(weft_event_field(event, "celsius"), &celsius))
        printf("%s %d %.1f\n", weft_event_name(event), (int)weft_event_time(event), celsius);
}

int main(void)
{
    struct weft_field_definition fields[] = {{"celsius", WEFT_KIND_FLOAT}};
    union weft_datum values[] = {{.as_float = 41.5}};
    struct weft_new_event reading = {
        .size = sizeof reading, .values = values, .time = 7, .cpu = -1};
    struct weft_writer *writer;
    struct weft_input *input;
    if (weft_writer_open("sensor.weft", NULL, &writer) ||
        weft_writer_define(writer, "sensor:reading", fields, 1, &reading.type) ||
        weft_writer_add(writer, &reading) || weft_writer_close(writer) ||
        weft_input_open("sensor.weft", &input))
        return 1;

    const struct weft_event *event;
    struct pollfd watched = {.events = POLLIN};
    struct weft_error *error = weft_input_descriptor(input, &watched.fd);
    while (!error && !weft_input_has_ended(input) && poll(&watched, 1, -1) >= 0)
        while (!(error = weft_input_next(input, 0, &event)) && event)
            handle(event);
    weft_input_close(input);
    return error != NULL;
}
