/* The probes that --tls stands for. They make no events: the requests source gets their records. */
#pragma once

#include "probe/program/set.h"
#include "record/sources/settings.h"

/* Appends specs for each copy of OpenSSL that the targets have. They live in the arena. */
struct error *tls_add_specs(const struct binary_search *search, struct arena *arena,
                            struct text_list *specs);

/* A set's `plain_text_use`. */
unsigned tls_use_of_spec(const char *spec);
