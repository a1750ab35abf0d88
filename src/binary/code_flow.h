/* Works out a frame's rule from its function's instructions, for code that has no CFI. */
#pragma once

#include "binary/elf_file.h"
#include "binary/rule.h"

/* False if the instructions do not show it, and on every machine but x86-64. */
bool code_flow_rule(const struct elf_file *elf, uint64_t address, bool is_return,
                    struct rule_draft *rule);
