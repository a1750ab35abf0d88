/* What the fuzzers share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "input/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A new descriptor of a file in memory that holds the bytes. */
int fuzz_file(const void *data, size_t size);

/* Opens the descriptor, which it takes, as any trace, and formats its events as text and JSON. */
void fuzz_read(int fd);

/* Runs an open input in the same way. */
void fuzz_run(struct input *input);
