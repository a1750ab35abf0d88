/* Writes the maps and global variables of users' objects into the trace: see model/bpf_maps.h. */
#pragma once

#include "record/sources/probes/user_object.h"
#include "record/sources/session.h"

/* The caller sets `session`, and zeroes the rest. */
struct user_maps {
    struct session *session;
    ARRAY(struct user_table *) tables;
    struct arena arena;
};

/* Before the objects are loaded: refuses maps whose memory the targets could not spare. */
struct error *user_maps_check_room(const struct user_maps *maps, const struct user_objects *all);

/* After they are loaded. They must outlive `maps`. */
struct error *user_maps_init(struct user_maps *maps, struct user_objects *all);
void user_maps_deinit(struct user_maps *maps);

/* Emits all that they hold now. `is_end` is false for a snapshot. */
void user_maps_emit(struct user_maps *maps, uint64_t ts, bool is_end);
