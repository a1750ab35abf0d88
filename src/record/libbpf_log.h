/* Keeps libbpf's warnings off the terminal, and puts the last of them into our errors. */
#pragma once

#include "base/error.h"

void libbpf_log_begin(void);
RETURNS_ERROR struct error *libbpf_log_error(int code, const char *what);

/* Adds lines to what libbpf has said. */
__attribute__((format(printf, 1, 2))) void libbpf_log_add(const char *format, ...);
