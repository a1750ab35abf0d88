/* The frame around a chunk: its checksums, and the mask over its payload. */
#pragma once

#include <stdbool.h>

#include "store/format.h"

/* Completes a header that has its version, kind, size, trace id and sequence; masks the payload. */
void chunk_seal(struct chunk_header *header, uint8_t *payload);

bool chunk_header_is_intact(const struct chunk_header *header);

/* Unmasks the payload if it is intact, and otherwise leaves it as it is. */
bool chunk_unseal(const struct chunk_header *header, uint8_t *payload);
