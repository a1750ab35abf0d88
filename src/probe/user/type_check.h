/* libbpf before 1.3, like btf_types.h, follows the numbers in BTF without a look at them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether each name and type that this raw BTF refers to is in it, and no alias leads to itself. */
bool btf_is_sound(const void *data, size_t size);
