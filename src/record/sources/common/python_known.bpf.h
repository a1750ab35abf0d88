/* The mappings source fills this map, and every program that takes stacks reads it. */
#pragma once

#include "record/sources/common/kernel_types.bpf.h"
#include "runtimes/cpython/items.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_known_texts));
} weft_py_known SEC(".maps");
