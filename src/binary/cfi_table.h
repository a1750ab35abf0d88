/* Finds the CFI for an address. Only the index is held; records are read as they are needed. */
#pragma once

#include "binary/cfi.h"
#include "binary/elf_file.h"
#include "binary/ranges.h"

struct cfi_header_entry {
    int32_t start; /* both are relative to .eh_frame_hdr */
    int32_t record;
};

/* Zero is an empty table. */
struct cfi_table {
    bool is_debug_frame;
    bool is_32_bit;
    struct section section;
    struct file *contents; /* a copy of the section, if it had to be indexed here */
    struct ranges index;
    uint64_t header_address;
    size_t entry_count; /* of the linker's index */
    struct cfi_header_entry *entries;
};

/* Both leave the table empty if there is no usable section. */
void cfi_table_load_eh_frame(struct cfi_table *table, const struct elf_file *elf);
void cfi_table_load_debug_frame(struct cfi_table *table, const struct elf_file *elf);
void cfi_table_deinit(struct cfi_table *table);
size_t cfi_table_memory(const struct cfi_table *table);

/*
 * False if no record covers the address; *gap_start is then raised to the end of the record before.
 * `file` is the one from which the table was loaded.
 */
bool cfi_table_find(const struct cfi_table *table, const struct file *file, uint64_t address,
                    struct rule_draft *rule, uint64_t *gap_start);

/* The code that the address's record covers. False if there is none, here and below. */
bool cfi_table_extent(const struct cfi_table *table, const struct file *file, uint64_t address,
                      uint64_t *start, uint64_t *size);

bool cfi_table_find_cfa(const struct cfi_table *table, const struct file *file, uint64_t address,
                        struct cfa *cfa);
