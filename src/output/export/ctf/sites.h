/*
 * An address for each of an application's events. LTTng records one, and babeltrace2 turns it into
 * a file and a line. Weft records the file and the line, so this goes the other way.
 */
#pragma once

#include "output/export/spaces.h"

/* Zero is empty. */
struct event_sites {
    struct map binaries; /* by path and build ID */
    struct map answers;  /* a cache, by type and version of a space */
};

/* An address in the event's process that its binary's DWARF gives the event's line, or 0. */
uint64_t ctf_sites_find(struct event_sites *sites, const struct address_spaces *spaces,
                        const struct event *event);

void ctf_sites_deinit(struct event_sites *sites);
