/* Removes from a program the code that its constants switch off. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INSTRUCTION_REMOVED UINT32_MAX

/* The value of a frozen map. */
struct constant_map {
    int fd;
    const uint8_t *bytes;
    size_t size;
};

/*
 * Shortens relocated code in place, and returns its new length. `places` has room for `count`
 * numbers, and receives each instruction's new index, or INSTRUCTION_REMOVED.
 */
size_t prune_program(struct bpf_insn *code, size_t count, const struct constant_map *maps,
                     size_t map_count, uint32_t *places);
