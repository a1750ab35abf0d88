/*
 * Requests summed by name, for `weft report` and `weft top`.
 *
 * One request that passes through a proxy is seen up to three times under one name: served by the
 * proxy, made by it, and served by the application. So a row is also of one role and one program,
 * and its count is what the clients of that program would count.
 */
#pragma once

#include "analysis/profile/distribution.h"
#include "base/map.h"
#include "replay/names.h"

enum {
    REQUEST_NAMES_MAX = 4096, /* later names share one row for each role */
    RECENT_PROGRAMS = 32,
};

/* Neither text is safe for a terminal yet. */
struct request_row {
    struct value name;
    const char *program; /* empty in a row of the names that had no room */
    const struct host *host;
    enum request_role role;
    const char *protocol;          /* or NULL */
    struct distribution durations; /* of those that were answered, like the next two */
    uint64_t errors, queued;
    bool has_queued; /* any of them says how long it was queued */
    uint64_t unanswered, longest_unanswered;
};

/* Zero is empty. */
struct request_totals {
    ARRAY(struct request_row *) rows;
    struct map by_key;
    struct arena arena;
    /* Naming a process takes far longer than counting a request. */
    struct recent_program {
        uint64_t command_hash, name_hash;
        struct process_name name;
    } recent[RECENT_PROGRAMS];
};

/* False without memory. */
bool request_totals_add(struct request_totals *table, const struct replay_request *request);
bool request_totals_add_summary(struct request_totals *table,
                                const struct request_summary *summary);

/* The served ones first, and within a role those that took the most time in all. */
void request_totals_sort(struct request_totals *table);

/* Leaves it empty. */
void request_totals_deinit(struct request_totals *table);

static inline const char *request_role_verb(enum request_role role)
{
    return role == REQUEST_SERVED ? "served" : "made";
}
