/* Chooses, in the first pass, the requests whose critical paths go on the page. */
#pragma once

#include "analysis/why/spans.h"
#include "replay/replay.h"

/* Zero is safe to deinit. */
struct request_choice {
    ARRAY(struct span_instance) chosen; /* after request_choice_finish */

    struct replay replay;
    uint64_t from, to;
    ARRAY(struct span_instance) longest;
    uint64_t too_short; /* to be among those any more */
    uint64_t events;
    ARRAY(uint64_t) blocks; /* when each block of so many events began */
    struct stack_table names;
};

/* It must then not move. Of the query it takes the filter and the times. */
struct error *request_choice_attach(struct request_choice *choice, struct input *input,
                                    const struct span_query *query);

/*
 * After the run. `chosen` gets the first `listed` of the finder's results as they are, and then
 * other requests, those that matter most first.
 */
struct error *request_choice_finish(struct request_choice *choice,
                                    const struct span_instance *results, size_t count,
                                    size_t listed);

void request_choice_deinit(struct request_choice *choice);
