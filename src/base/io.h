/* Whole reads and writes. Each returns 0 or an errno value, for the caller to put in context. */
#pragma once

#include "base/buffer.h"

int write_all(int fd, const void *data, size_t size);

/* Replaces the buffer's contents with those of the file at the formatted path. */
int read_file(struct buffer *contents, const char *path_format, ...) PRINTF_LIKE(2);
