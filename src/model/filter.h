/* Filter expressions: the one language of --where and of every `if`. See docs/filters.md. */
#pragma once

#include "base/error.h"
#include "model/event.h"

struct filter;

/* A syntax error is ERROR_USAGE and points at its place. */
struct error *filter_create(const char *text, struct filter **filter);
void filter_destroy(struct filter *filter);
DEFINE_CLEANUP(struct filter, filter_destroy)

/* The names in it, but for those of the header, and then NULL. `*position` starts as 0. */
const char *filter_next_name(const struct filter *filter, size_t *position);

/* Whether it names this field, or a part of it. */
bool filter_names(const struct filter *filter, const char *field);

/* Allocates only when it first meets a type. A comparison with a field that is not there fails. */
bool filter_matches(struct filter *filter, const struct event *event);

/*
 * ERROR_USAGE, with a list of the known fields, if the filter names one that none of the types
 * has, or compares one with a value of a kind that it can never have.
 */
struct error *filter_check(const struct filter *filter, const struct event_type *const *types,
                           size_t count);
