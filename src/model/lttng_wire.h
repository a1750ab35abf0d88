/*
 * What libweft-lttng and the recorder share, on top of app_wire.h. An LTTng event may have any
 * number of fields, and kinds of field that <weft/trace.h> lacks. So it travels as its probe wrote
 * it, packed without padding, and its definition says how to take it apart. See docs/app-ring.md.
 */
#pragma once

#include "model/app_wire.h"

#define LTTNG_LIBRARY "libweft-lttng.so"

/* Before `on` and `off` in an invitation, for the rules that select LTTng's events. */
#define LTTNG_KEY_PREFIX "lttng-"

/* The first word after a definition's field names: a layout follows, or a reason for refusing. */
#define LTTNG_LAYOUT "lttng"
#define LTTNG_REFUSAL "lttng-refused"

/* A field is the word "SHAPE KIND SIZE BASE SWAPPED LENGTH NAME", with the first two as letters. */
enum lttng_shape {
    SHAPE_SINGLE = '1',
    SHAPE_ARRAY = 'a',    /* LENGTH elements */
    SHAPE_SEQUENCE = 's', /* as many elements as the field before says */
    SHAPE_LABEL = '=',    /* no field, but "= LOW HIGH NAME" for the enum before it */
};

enum lttng_kind {
    PACKED_UNSIGNED = 'u',
    PACKED_SIGNED = 'i',
    PACKED_FLOAT = 'f',
    PACKED_TEXT = 't', /* a single one is terminated; the others are padded with zeros */
};

/* LTTng's levels run from 0 to 14, most severe first. Each has a number of its own in Weft. */
static const struct {
    char name[16];
    uint8_t number;
} lttng_levels[] = {
    {"emerg", WEFT_LEVEL_ERROR + 3},
    {"alert", WEFT_LEVEL_ERROR + 2},
    {"crit", WEFT_LEVEL_ERROR + 1},
    {"err", WEFT_LEVEL_ERROR},
    {"warning", WEFT_LEVEL_WARNING},
    {"notice", WEFT_LEVEL_INFO + 1},
    {"info", WEFT_LEVEL_INFO},
    {"debug_system", WEFT_LEVEL_DEBUG + 7},
    {"debug_program", WEFT_LEVEL_DEBUG + 6},
    {"debug_process", WEFT_LEVEL_DEBUG + 5},
    {"debug_module", WEFT_LEVEL_DEBUG + 4},
    {"debug_unit", WEFT_LEVEL_DEBUG + 3},
    {"debug_function", WEFT_LEVEL_DEBUG + 2},
    {"debug_line", WEFT_LEVEL_DEBUG + 1},
    {"debug", WEFT_LEVEL_DEBUG},
};

#define LTTNG_LEVEL_COUNT (sizeof(lttng_levels) / sizeof(*lttng_levels))
#define LTTNG_LEVEL_DEFAULT 13
