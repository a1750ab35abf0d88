/* CTF 2's metadata: a sequence of JSON texts, its fragments, each after a record separator. */
#pragma once

#include "input/ctf/metadata.h"

bool ctf_text_is_of_fragments(const char *text, size_t size);

/* A fragment that is unsound is left out. `faults` keeps the first fault, and has the arena. */
void ctf_fragments_parse(struct ctf_metadata *metadata, struct tsdl_tokens *faults,
                         const char *text, size_t size);
