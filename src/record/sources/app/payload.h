/* Turns the fields of a record into values. */
#pragma once

#include "record/sources/app/types.h"

/* What is reused from one event to the next. */
struct payload_decoder {
    struct buffer bytes; /* a private copy of the record after its header */
    ARRAY(struct value) elements;
    struct app_stack stack;
    const uint8_t *stack_memory;
};

/* Fills one value for each field that was sent. False if the bytes do not fit the type. */
bool payload_decode(struct payload_decoder *payload, const struct app_type *type, bool has_stack,
                    struct value *values);

/* The values of an LTTng event, from those that payload_decode gave. NULL if they do not fit. */
struct value *payload_unpack(struct payload_decoder *payload, const struct app_type *type,
                             const struct value *sent);
void payload_deinit(struct payload_decoder *payload);
