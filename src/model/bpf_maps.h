/*
 * How the maps of a user's BPF object lie in a trace. Each time that a map is written, one event of
 * the type EVENT_MAP announces it, and an event for each entry follows. A global variable is a
 * single event. Each is the whole contents at that time, and so replaces what came before.
 */
#pragma once

#define EVENT_MAP "bpf_map"
#define MAP_ENTRY_PREFIX "map:" /* its fields are `key`, `value`, and for some `per_cpu` */
#define GLOBAL_PREFIX "global:" /* its field is `value` */

/* All three kinds of type have this attribute, which is the name of the object's file. */
#define ATTRIBUTE_BPF_OBJECT "bpf_object"

/* The fields of EVENT_MAP. */
enum {
    MAP_NAME,
    MAP_KIND,
    MAP_ENTRIES,
    MAP_MAX_ENTRIES,
    MAP_FIELD_COUNT,
};
