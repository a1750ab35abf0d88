/*
 * CFI gives the rule for most addresses, but it is missing or wrong in some well-known places:
 * signal trampolines, PLTs, the starts of threads, Go. Those are recognised by their instructions
 * first. Where there is no CFI at all, the instructions give the rule, or else tell whether a frame
 * pointer can be used.
 */
#include "binary/rules.h"

#include "base/memory.h"
#include "base/stop.h"
#include "binary/cfi_table.h"
#include "binary/code_32.h"
#include "binary/code_flow.h"
#include "binary/debug_file.h"
#include "binary/go_rules.h"

enum {
    RULE_BYTES_MAX = 4 << 20,
    TABLE_BYTES_MAX = 16 << 20, /* but one binary's tables are held whatever their size */
    CRC_SIZE_MAX = 32 << 20,
    PROCESS_START_SIZE = 96, /* of the code at an entry point that may lack CFI */
};

struct cfi_tables {
    struct cfi_table eh_frame;
    struct cfi_table debug_frame;
    struct go_table go;
    struct section arm_index;
    bool sought_debug_frame;
    uint64_t last_use;
};

/* The question being answered. */
struct rule_query {
    struct binary_record *record;
    struct elf_file elf;
    uint64_t address;
    bool is_return;
    uint64_t gap_start; /* no CFI lies between here and the address */
    uint8_t bytes[2 * CODE_MARGIN];
    struct code_window code;
};

static size_t tables_memory(const struct cfi_tables *tables)
{
    return sizeof *tables + cfi_table_memory(&tables->eh_frame) +
           cfi_table_memory(&tables->debug_frame);
}

static void tables_destroy(struct cfi_tables *tables)
{
    cfi_table_deinit(&tables->eh_frame);
    cfi_table_deinit(&tables->debug_frame);
    free(tables);
}

void rules_deinit(struct rule_cache *rules)
{
    MAP_FOR_EACH (entry, &rules->tables)
        tables_destroy(entry->value);
    map_deinit(&rules->tables);
    map_deinit(&rules->by_address);
    arena_deinit(&rules->arena);
}

static void evict_tables(struct rule_cache *rules)
{
    while (rules->table_bytes > memory_fit(TABLE_BYTES_MAX) && rules->tables.count > 1) {
        uint64_t oldest = 0, oldest_use = UINT64_MAX;
        MAP_FOR_EACH (entry, &rules->tables) {
            const struct cfi_tables *tables = entry->value;
            if (tables->last_use < oldest_use) {
                oldest = entry->key;
                oldest_use = tables->last_use;
            }
        }
        struct cfi_tables *tables = map_remove(&rules->tables, oldest);
        rules->table_bytes -= tables->last_use ? tables_memory(tables) : 0;
        tables_destroy(tables);
    }
}

static struct cfi_tables *get_tables(struct rule_cache *rules, const struct rule_query *query)
{
    struct cfi_tables *tables =
        map_get_or_allocate(&rules->tables, query->record->serial, sizeof *tables);
    if (!tables || (!tables->last_use && stop_is_overdue()))
        return NULL;
    if (!tables->last_use) {
        cfi_table_load_eh_frame(&tables->eh_frame, &query->elf);
        if (query->elf.layout.is_64_bit)
            go_table_find(&query->elf, &tables->go);
        else
            tables->arm_index = arm_index_find(&query->elf);
        rules->table_bytes += tables_memory(tables);
    }
    tables->last_use = ++rules->clock;
    return tables;
}

static void load_debug_frame(struct cfi_table *table, const struct rule_query *query)
{
    if (elf_has(&query->elf, SECTION_DEBUG_FRAME)) {
        cfi_table_load_debug_frame(table, &query->elf);
        return;
    }
    AUTO_CLOSE int root = binary_set_open_directory(query->record->set, query->record->root);
    struct debug_search search = {&query->record->binary.module, root, CRC_SIZE_MAX,
                                  file_owner(query->elf.file)};
    CLEANUP(elf_file_deinit) struct elf_file debug = {0};
    char path[PATH_MAX];
    if (debug_file_find(&search, &debug, path))
        cfi_table_load_debug_frame(table, &debug);
}

/* `bytes` has room for `before` and `after`. The code is empty if it cannot be read. */
static struct code_window read_code(const struct elf_file *elf, uint64_t address, size_t before,
                                    size_t after, uint8_t *bytes)
{
    /* A call that does not return may be the last instruction of its segment. */
    const struct segment *segment = elf_segment_at(&elf->layout, address);
    if (!segment)
        segment = elf_segment_at(&elf->layout, address - 1);
    if (!segment)
        return (struct code_window){bytes};
    uint64_t into = address - segment->address;
    before = MIN(before, into);
    after = MIN(after, segment->size - into);
    if (!file_read(elf->file, segment->offset + into - before, bytes, before + after))
        return (struct code_window){bytes};
    return (struct code_window){bytes + before, before, after};
}

static bool plt_rule(const struct rule_query *query, struct rule_draft *rule)
{
    for (int name = SECTION_PLT; name <= SECTION_IPLT && !query->is_return; name++) {
        const struct section *section = &query->elf.layout.sections[name];
        if (query->address - section->address < section->size) {
            code_plt_rule(&query->code, query->address - section->address, rule);
            return true;
        }
    }
    return false;
}

static bool init_rule(const struct rule_query *query, struct rule_draft *rule)
{
    for (int name = SECTION_INIT; name <= SECTION_FINI; name++) {
        const struct section *section = &query->elf.layout.sections[name];
        if (query->address - section->address < MIN(section->size, (uint64_t)CODE_MARGIN))
            return code_init_rule(&query->code, query->address - section->address, rule);
    }
    return false;
}

static bool is_process_start(const struct rule_query *query)
{
    uint64_t entry = query->elf.layout.entry;
    /* A call that does not return may be the last instruction before the entry point. */
    if (entry < query->gap_start || query->address - query->is_return - entry >= PROCESS_START_SIZE)
        return false;
    /* A function that follows within that size shows itself by its frame pointer. */
    uint8_t bytes[PROCESS_START_SIZE];
    struct code_window start = read_code(&query->elf, entry, 0, sizeof bytes, bytes);
    size_t into = MIN(query->address - entry, start.after);
    /* musl's aligns the stack and calls the function that follows it. */
    const uint8_t *call = memmem(start.at, into, "\x48\x83\xe4\xf0\xe8", 5);
    int32_t distance = -1;
    if (call && call + 9 <= start.at + into)
        memcpy(&distance, call + 5, sizeof distance);
    if (distance >= 0 &&
        (size_t)(call + 9 - start.at) + (size_t)distance + query->is_return <= into)
        return false;
    return code_is_process_start(&start) &&
           !code_sets_frame_pointer(&(struct code_window){start.at + into, into, 0});
}

static bool sets_frame_pointer_since(const struct elf_file *elf, uint64_t start, uint64_t address)
{
    uint8_t bytes[RULES_SCAN_MAX];
    if (address - start > sizeof bytes)
        return true;
    struct code_window code = read_code(elf, address, address - start, 0, bytes);
    return code.before != address - start || code_sets_frame_pointer(&code);
}

/* Go's CFI is silent on the frame pointer, which is saved just below the return address. */
static void adapt_to_go(const struct rule_query *query, bool has_cfi, struct rule_draft *rule)
{
    bool at_edge = !query->is_return && code_edge_rule(&query->code, &(struct rule_draft){0});
    bool is_frameless = has_cfi && !query->is_return && rule->head.kind == RULE_STEPS &&
                        rule->head.cfa.offset <= (int32_t)sizeof(uint64_t);
    if (at_edge && !has_cfi)
        code_edge_rule(&query->code, rule);
    else if (!at_edge && !is_frameless)
        rule->head = (struct rule_head){RULE_GO, .has_frame = has_cfi || query->is_return};
}

/*
 * A return address lies below the CFA. The CFI of glibc's lazy binding on arm64 has it above,
 * having left out the two words that the PLT pushed.
 */
static void mend_cfa(struct rule_draft *rule)
{
    enum {
        PUSHED = 16
    };
    bool is_above = false;
    for (size_t i = 0; i < rule->head.step_count; i++)
        is_above |= rule->steps[i].column == rule->head.return_column &&
                    rule->steps[i].kind == STEP_SAVED && rule->steps[i].offset == PUSHED - 8;
    if (HOST_MACHINE != EM_AARCH64 || !is_above || rule->head.is_signal_frame ||
        rule->head.cfa.kind != STEP_REGISTER)
        return;
    rule->head.cfa.offset = (int32_t)((int64_t)rule->head.cfa.offset + PUSHED);
    for (size_t i = 0; i < rule->head.step_count; i++)
        if (rule->steps[i].kind == STEP_SAVED)
            rule->steps[i].offset = (int32_t)((int64_t)rule->steps[i].offset - PUSHED);
}

static void guess_rule(const struct rule_query *query, struct rule_draft *rule)
{
    if (is_process_start(query))
        rule->head = (struct rule_head){RULE_ROOT};
    else if (code_flow_rule(&query->elf, query->address, query->is_return, rule) ||
             (!query->is_return && code_edge_rule(&query->code, rule)))
        return;
    else if (sets_frame_pointer_since(&query->elf, query->gap_start, query->address))
        rule->head = (struct rule_head){RULE_FRAME_POINTER};
    else
        rule->head = (struct rule_head){RULE_FRAMELESS};
}

static void seek_debug_frame(struct rule_cache *rules, struct cfi_tables *tables,
                             const struct rule_query *query)
{
    tables->sought_debug_frame = true;
    load_debug_frame(&tables->debug_frame, query);
    rules->table_bytes += cfi_table_memory(&tables->debug_frame);
}

static void draft_rule(struct rule_cache *rules, struct rule_query *query, struct rule_draft *rule)
{
    if (code_special_rule(&query->code, query->is_return, rule))
        return;
    /* The linker's CFI for a PLT is missing (lld) or takes every entry for a lazy one (bfd). */
    if (query->code.after && (plt_rule(query, rule) || init_rule(query, rule)))
        return;
    /* On arm64, CFI marks the root only from the second instruction on. */
    if (query->address == query->elf.layout.entry && is_process_start(query)) {
        rule->head = (struct rule_head){RULE_ROOT};
        return;
    }
    uint64_t address = query->address - query->is_return;
    const struct segment *segment = elf_segment_at(&query->elf.layout, address);
    struct cfi_tables *tables = get_tables(rules, query);
    if (!segment || !tables)
        return;
    if (go_draft_rule(&tables->go, &query->elf, query->address, query->is_return, rule))
        return;
    query->gap_start = segment->address;
    if (cfi_table_find(&tables->eh_frame, query->elf.file, address, rule, &query->gap_start)) {
        mend_cfa(rule);
        return;
    }
    if (!tables->sought_debug_frame && !is_process_start(query))
        seek_debug_frame(rules, tables, query);
    bool has_cfi = cfi_table_find(&tables->debug_frame, NULL, address, rule, &query->gap_start);
    if (elf_has(&query->elf, SECTION_GO_BUILD_INFO))
        adapt_to_go(query, has_cfi, rule);
    else if (!has_cfi && query->code.before + query->code.after)
        guess_rule(query, rule);
}

static bool find_cfi_32(struct rule_cache *rules, struct cfi_tables *tables,
                        struct rule_query *query, struct rule_draft *rule)
{
    uint64_t address = query->address - query->is_return;
    if (cfi_table_find(&tables->eh_frame, query->elf.file, address, rule, &query->gap_start))
        return true;
    if (!tables->sought_debug_frame)
        seek_debug_frame(rules, tables, query);
    return cfi_table_find(&tables->debug_frame, NULL, address, rule, &query->gap_start);
}

static void draft_i386_rule(struct rule_cache *rules, struct rule_query *query,
                            struct rule_draft *rule)
{
    const struct elf_layout *layout = &query->elf.layout;
    struct cfi_tables *tables = get_tables(rules, query);
    if (!tables ||
        i386_special_rule(layout, query->address, &query->code, query->is_return, rule) ||
        find_cfi_32(rules, tables, query, rule))
        return;
    uint8_t bytes[PROCESS_START_SIZE];
    struct code_window start = read_code(&query->elf, layout->entry, 0, sizeof bytes, bytes);
    uint64_t into = query->address - query->is_return - layout->entry;
    /* A function that follows within that size shows itself by its frame pointer. */
    if (layout->entry >= query->gap_start && into < start.after && i386_is_process_start(&start) &&
        !memmem(start.at, into, "\x55\x89\xe5", 3))
        rule->head = (struct rule_head){RULE_ROOT};
    else if (query->is_return || !i386_edge_rule(&query->code, rule))
        rule->head = (struct rule_head){RULE_FRAME_POINTER};
}

/* Compilers' CFI for Arm often leaves out epilogues, so it comes first only at calls. */
static void draft_arm_rule(struct rule_cache *rules, struct rule_query *query, bool is_thumb,
                           struct rule_draft *rule)
{
    uint32_t address = (uint32_t)query->address | is_thumb;
    struct cfi_tables *tables = get_tables(rules, query);
    if (!tables || arm_special_rule(&query->code, query->is_return, rule))
        return;
    if (arm_is_process_start(&query->elf, address, query->is_return)) {
        rule->head = (struct rule_head){RULE_ROOT};
    } else if (query->is_return) {
        if (!find_cfi_32(rules, tables, query, rule))
            arm_flow_rule(&query->elf, &tables->arm_index, address, true, rule);
    } else if (!arm_flow_rule(&query->elf, &tables->arm_index, address, false, rule)) {
        find_cfi_32(rules, tables, query, rule);
    } else if (arm_is_after_clone(&query->code)) {
        rule->head.kind = RULE_AFTER_CLONE;
    }
}

static struct unwind_rule *store_rule(struct rule_cache *rules, const struct rule_draft *draft)
{
    if (rules->arena.total > RULE_BYTES_MAX) {
        map_clear(&rules->by_address);
        arena_reset(&rules->arena);
    }
    size_t steps_size = draft->head.step_count * sizeof(struct unwind_step);
    struct unwind_rule *rule =
        arena_allocate(&rules->arena, sizeof *rule + steps_size + draft->head.expression_size);
    if (!rule)
        return NULL;
    rule->head = draft->head;
    memcpy(rule->steps, draft->steps, steps_size);
    memcpy(rule->steps + draft->head.step_count, draft->expressions, draft->head.expression_size);
    return rule;
}

const struct unwind_rule *rules_make(struct rule_cache *rules, struct binary_record *record,
                                     uint64_t address, bool is_return)
{
    static const struct unwind_rule no_rule = {.head.kind = RULE_NONE};
    struct rule_query query = {.record = record, .address = address, .is_return = is_return};
    unsigned machine = record->layout->machine;
    bool is_known = record->layout->is_64_bit ? machine == HOST_MACHINE
                                              : machine == EM_386 || machine == EM_ARM;
    /* Not remembered: an evicted file may come back. */
    if (!is_known || !binary_open_elf(record, &query.elf))
        return &no_rule;
    bool is_thumb = machine == EM_ARM && address & 1;
    query.address -= is_thumb;
    query.code = read_code(&query.elf, query.address, CODE_MARGIN, CODE_MARGIN, query.bytes);
    struct rule_draft draft = {.head.kind = RULE_NONE};
    if (machine == EM_386)
        draft_i386_rule(rules, &query, &draft);
    else if (machine == EM_ARM)
        draft_arm_rule(rules, &query, is_thumb, &draft);
    else
        draft_rule(rules, &query, &draft);
    elf_file_deinit(&query.elf);
    evict_tables(rules);

    struct unwind_rule *rule = store_rule(rules, &draft);
    if (!rule)
        return &no_rule;
    int64_t distance = 0;
    rule->address = address;
    rule->serial = record->serial;
    rule->follows_call = machine == EM_ARM   ? arm_follows_call(&query.code, is_thumb)
                         : machine == EM_386 ? x86_follows_call(&query.code, &distance)
                                             : code_follows_call(&query.code, &distance);
    rule->call_distance = (int32_t)distance;
    map_put(&rules->by_address, rule_key(record->serial, address, is_return), rule);
    return rule;
}

bool rules_is_frameless_call(struct binary_record *record, uint64_t return_address,
                             uint64_t address)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {0};
    if (!binary_open_elf(record, &elf))
        return false;
    uint8_t bytes[CODE_MARGIN];
    struct code_window code = read_code(&elf, return_address, sizeof bytes, 0, bytes);
    int64_t distance;
    return code_follows_call(&code, &distance) && distance &&
           !sets_frame_pointer_since(&elf, return_address + (uint64_t)distance, address);
}
