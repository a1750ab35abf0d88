/* What the programs that exercise libweft share. */
#pragma once

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) check_error(call, NULL, __LINE__)
#define FAILS(call, text) check_error(call, text, __LINE__)

static inline void check(bool holds, const char *text, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, text);
        exit(99);
    }
}

static inline void check_error(struct weft_error *error, const char *text, int line)
{
    const char *message = error ? weft_error_message(error) : "no error";
    check(text ? error && strstr(message, text) : !error, message, line);
    weft_error_destroy(error);
}

static inline void show(const struct weft_event *event)
{
    printf("%" PRIu64 " %s\n", weft_event_time(event), weft_event_name(event));
}

struct scenario {
    const char *name;
    void (*run)(char **arguments);
};

/* The scenarios end with an empty one. */
static inline int run_scenario(const struct scenario *scenarios, char **argv)
{
    while (scenarios->name && strcmp(scenarios->name, argv[1]) != 0)
        scenarios++;
    if (scenarios->name)
        scenarios->run(argv + 2);
    return !scenarios->name;
}
