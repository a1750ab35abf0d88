/* Makes the rule for an address in a binary, and keeps a bounded number of them. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "binary/binary_private.h"
#include "binary/rule.h"

enum {
    RULES_SCAN_MAX = 2048 /* how far back the start of a function is sought */
};

struct unwind_rule {
    uint64_t address;
    uint32_t serial; /* of the binary */
    bool follows_call;
    int32_t call_distance; /* from here to that call's target, or 0 if it is indirect */
    struct rule_head head;
    struct unwind_step steps[]; /* the expressions follow */
};

/* Zero is an empty cache. */
struct rule_cache {
    struct map by_address;
    struct arena arena;
    struct map tables; /* by the serial of their binary */
    size_t table_bytes;
    uint64_t clock;
};

void rules_deinit(struct rule_cache *rules);
struct rule_cache *unwinder_rules(struct unwinder *unwinder);

const struct unwind_rule *rules_make(struct rule_cache *rules, struct binary_record *record,
                                     uint64_t address, bool is_return);

static inline uint64_t rule_key(uint32_t serial, uint64_t address, bool is_return)
{
    return ((uint64_t)serial << 40 ^ address) << 1 | is_return;
}

/* Never NULL. Valid until the next call. The rule is for the machine that the file is for. */
static inline const struct unwind_rule *
rules_get(struct rule_cache *rules, struct binary_record *record, uint64_t address, bool is_return)
{
    const struct unwind_rule *rule =
        map_get(&rules->by_address, rule_key(record->serial, address, is_return));
    if (LIKELY(rule && rule->address == address && rule->serial == record->serial))
        return rule;
    return rules_make(rules, record, address, is_return);
}

/*
 * Whether the instruction before `return_address` calls a function that reaches `address` without
 * setting up a frame. Only a direct call can show that.
 */
bool rules_is_frameless_call(struct binary_record *record, uint64_t return_address,
                             uint64_t address);
