/*
 * Gives the events of an older format the facts that today's have, as they are read, so that
 * nothing above the store needs to know a trace's version. `struct decoder` has that version.
 */
#pragma once

#include "model/descriptor.h"
#include "store/catalog.h"

/* Format 1 has only a name for a descriptor. This works out what that name tells. */
void upgrade_descriptor(const char *name, size_t length, struct descriptor *descriptor);

/*
 * Who is to get the type's events as they are stored, so that its receiver gets them whole. Format
 * 1 has only a reason for a loss, from which this works out the event's `deduced_scope`.
 */
struct receiver upgrade_receiver(struct known_type *known);
