/* The stored descriptions of types, modules and attributes. */
#pragma once

#include "base/arena.h"
#include "model/stack.h"
#include "model/type.h"
#include "store/bytes.h"

/* False for a type that the format cannot hold. */
bool put_type(struct buffer *out, const struct event_type *type);
void put_module(struct buffer *out, const struct module *module);
void put_attributes(struct buffer *out, const struct attribute *attributes, size_t count);

/* These fail the cursor rather than let the arena grow past this. */
#define SCHEMA_MEMORY_MAX ((size_t)32 << 20)

bool take_type(struct cursor *in, struct arena *arena, struct event_type *type);
bool take_module(struct cursor *in, struct arena *arena, struct module *module);
const struct attribute *take_attributes(struct cursor *in, struct arena *arena, uint32_t *count);
