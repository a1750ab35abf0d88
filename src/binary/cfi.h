/* The records of .eh_frame and .debug_frame. */
#pragma once

#include "base/cursor.h"
#include "binary/rule.h"

/* A record's bytes after its length and its identifier. */
struct cfi_record {
    struct cursor body;
    uint64_t end_address; /* where `body` ends when loaded, for pointers relative to a place */
    bool is_32_bit;
};

struct cie {
    uint64_t code_alignment;
    uint64_t data_alignment;
    uint64_t return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cfi_record program;
};

struct fde {
    uint64_t start;
    uint64_t size;
    struct cfi_record program;
};

/* A DW_EH_PE pointer that is absolute or relative to its place. Others fail the cursor. */
uint64_t cfi_read_pointer(struct cfi_record *record, uint8_t encoding);

bool cie_parse(struct cfi_record record, struct cie *cie);
bool fde_parse(struct cfi_record record, const struct cie *cie, struct fde *fde);

/* Runs both programs up to the address. A damaged one gives RULE_NONE. */
void cfi_compile(const struct cie *cie, const struct fde *fde, uint64_t address,
                 struct rule_draft *rule);

/* The canonical frame address: a register plus an offset, or what is saved there. */
struct cfa {
    uint64_t base;
    int64_t offset;
    bool is_saved; /* as in a function that realigns its stack */
};

/* For any machine's code. False for damage, or a rule of another form. */
bool cfi_compile_cfa(const struct cie *cie, const struct fde *fde, uint64_t address,
                     struct cfa *cfa);
