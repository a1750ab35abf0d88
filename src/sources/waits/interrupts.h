/* Finds out how the running kernel shows that it is serving an interrupt. */
#pragma once

#include <bpf/btf.h>

#include "sources/waits/records.h"

/* `types` are the kernel's, or NULL. */
struct interrupt_layout interrupt_layout_find(const struct btf *types);
