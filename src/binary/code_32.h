/* What unwinding 32-bit code takes besides CFI. Here an address in Thumb code has bit 0 set. */
#pragma once

#include "binary/code.h"
#include "binary/elf_file.h"
#include "binary/thread_state.h"
#include "binary/unwind_32.h"

#define CODE_HAS(code, distance, bytes) code_has(code, distance, bytes, sizeof(bytes) - 1)

bool state_read_32(const struct thread_state *state, uint64_t address, uint64_t *word);
bool expression_evaluate_32(const struct thread_state *state, struct cursor code,
                            const uint64_t *first, uint64_t *result, enum stack_end *failure);

/* Signal returns and the PLT. */
bool i386_special_rule(const struct elf_layout *layout, uint64_t address,
                       const struct code_window *code, bool is_return, struct rule_draft *rule);

/* For an interrupted instruction without CFI that is among the last of its function. */
bool i386_edge_rule(const struct code_window *code, struct rule_draft *rule);
bool i386_is_process_start(const struct code_window *code);

/* As code_follows_call. The two forms of x86 have the same calls. */
bool x86_follows_call(const struct code_window *code, int64_t *distance);

/* Signal returns and the starts of threads. */
bool arm_special_rule(const struct code_window *code, bool is_return, struct rule_draft *rule);
/* Whether clone has just returned, so that its result tells which thread this is. */
bool arm_is_after_clone(const struct code_window *code);
bool arm_follows_call(const struct code_window *code, bool is_thumb);
enum arm_state arm_guess_state(const struct elf_file *elf, uint32_t address);

/* Where .ARM.exidx lies. The size is 0 without one. */
struct section arm_index_find(const struct elf_file *elf);

/* From the instructions that follow the address, and from the index at the calls among them. */
bool arm_flow_rule(const struct elf_file *elf, const struct section *index, uint32_t address,
                   bool is_return, struct rule_draft *rule);

/* Whether the address is in the code at the entry point, which has no caller. */
bool arm_is_process_start(const struct elf_file *elf, uint32_t address, bool is_return);
