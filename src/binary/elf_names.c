/*
 * A binary's names may lie in four symbol tables and in DWARF, in up to three files, and all of
 * that can be far larger than the recorder may become. So a binary is loaded only when a frame
 * needs it, the least used ones are dropped when the budget is spent, and each answer is kept,
 * since the same few addresses come again in every chunk.
 */
#include "binary/elf_names.h"

#include "binary/cfi_table.h"
#include "binary/compression.h"
#include "binary/debug_info.h"
#include "binary/demangle.h"
#include "binary/folding.h"
#include "binary/go_table.h"
#include "binary/hash.h"
#include "binary/plt.h"
#include "binary/sharers.h"
#include "binary/symbol_table.h"
#include "model/unnamed.h"

enum {
    BINARIES_MAX = 96, /* each holds up to three descriptors */
    ANSWER_BYTES_MAX = 8 << 20,
    TABLE_COUNT = 4,
    CROWDED_OUT_MAX = 2,
};

struct loaded_binary {
    struct elf_sources sources;
    struct elf_file mini;
    struct symbol_table tables[TABLE_COUNT]; /* best first */
    struct debug_info *info;
    struct go_table go;
    struct sharer_index sharers;
    struct cfi_table cfi; /* loaded for the first frame that has no name */
    bool has_sought_cfi;
    size_t bytes;
    uint64_t last_use;
};

struct source_place {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t flags;
};

struct named_address {
    uint64_t key;
    uint64_t address;
    size_t count;
    struct source_place places[];
};

static void unload(struct loaded_binary *binary)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_deinit(&binary->tables[i]);
    sharer_index_deinit(&binary->sharers);
    debug_info_close(binary->info);
    cfi_table_deinit(&binary->cfi);
    split_finder_deinit(&binary->sources.split);
    elf_file_deinit(&binary->sources.code);
    elf_file_deinit(&binary->sources.debug);
    elf_file_deinit(&binary->sources.alt);
    elf_file_deinit(&binary->mini);
    free(binary);
}

void elf_names_deinit(struct elf_names *names)
{
    MAP_FOR_EACH (entry, &names->binaries)
        unload(entry->value);
    map_deinit(&names->binaries);
    map_deinit_and_free(&names->crowded_out);
    map_deinit(&names->answers);
    map_deinit(&names->strings);
    arena_deinit(&names->answer_arena);
    arena_deinit(&names->scratch);
}

static void load(struct elf_names *names, uint64_t key, const struct module *module,
                 struct loaded_binary *binary)
{
    struct elf_sources *sources = &binary->sources;
    names->find_sources(names->context, module, sources);
    go_table_find(&sources->code, &binary->go);
    bool has_own = elf_has(&sources->code, SECTION_SYMTAB);
    if (!has_own && !elf_has(&sources->debug, SECTION_SYMTAB))
        elf_file_init(&binary->mini, mini_debug_info_open(&sources->code));
    binary->tables[0] = (struct symbol_table){&sources->debug, SECTION_SYMTAB};
    binary->tables[1] = (struct symbol_table){&sources->code, SECTION_SYMTAB};
    binary->tables[2] = (struct symbol_table){&sources->code, SECTION_DYNSYM};
    binary->tables[3] = (struct symbol_table){&binary->mini, SECTION_SYMTAB};
    binary->sharers = (struct sharer_index){
        &sources->code,
        .linker_may_fold =
            folding_linker_may_fold(&sources->code) || folding_linker_may_fold(&sources->debug),
        .has_gold_linker = elf_has(&sources->code, SECTION_GOLD_VERSION) ||
                           elf_has(&sources->debug, SECTION_GOLD_VERSION),
    };
    if (names->skips_separate_dwarf && elf_sources_dwarf(sources) != &sources->code)
        return;
    /* Large binaries that keep evicting each other would stall the recording. */
    const unsigned *crowded_out = map_get(&names->crowded_out, key);
    if (crowded_out && *crowded_out >= CROWDED_OUT_MAX)
        return;
    binary->sharers.info = binary->info = debug_info_open(elf_sources_dwarf(sources), &sources->alt,
                                                          &sources->split, names->budget / 2);
}

static size_t file_bytes(const struct elf_file *elf)
{
    return elf->file ? file_memory(elf->file) : 0;
}

static void account(struct elf_names *names, struct loaded_binary *binary)
{
    names->binary_bytes -= binary->bytes;
    binary->bytes = sizeof *binary + debug_info_memory(binary->info) + file_bytes(&binary->mini) +
                    file_bytes(&binary->sources.code) + cfi_table_memory(&binary->cfi) +
                    binary->sharers.arena.total +
                    binary->sharers.by_start.capacity * sizeof(struct map_entry);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        binary->bytes += ranges_memory(&binary->tables[i].functions);
    names->binary_bytes += binary->bytes;
}

/* The last one stays, or each of its frames would have it loaded again. */
static void evict(struct elf_names *names)
{
    while (names->binaries.count > 1 &&
           (names->binaries.count > BINARIES_MAX || names->binary_bytes > names->budget)) {
        uint64_t oldest = 0, oldest_use = UINT64_MAX;
        MAP_FOR_EACH (entry, &names->binaries) {
            const struct loaded_binary *binary = entry->value;
            if (binary->last_use < oldest_use) {
                oldest = entry->key;
                oldest_use = binary->last_use;
            }
        }
        struct loaded_binary *binary = map_remove(&names->binaries, oldest);
        if (names->binary_bytes > names->budget && binary->bytes > names->budget / 6) {
            unsigned *count = map_get_or_allocate(&names->crowded_out, oldest, sizeof *count);
            if (count)
                ++*count;
        }
        names->binary_bytes -= binary->bytes;
        unload(binary);
    }
}

static const char *find_symbol(struct loaded_binary *binary, uint64_t address, struct arena *arena)
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        const char *symbol = symbol_table_find(&binary->tables[i], address, arena);
        if (symbol)
            return demangle(symbol, arena);
    }
    return NULL;
}

static const struct sharers *find_sharers(struct loaded_binary *binary, uint64_t address,
                                          struct arena *arena)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (symbol_table_find(&binary->tables[i], address, arena))
            return sharers_find(&binary->sharers, &binary->tables[i], address, arena);
    return NULL;
}

static const char *find_stub(struct loaded_binary *binary, uint64_t address, struct arena *arena)
{
    struct plt_target target;
    if (!plt_find(&binary->sources.code, address, &target))
        return NULL;
    const char *name = target.symbol
                           ? dynamic_symbol_name(&binary->sources.code, target.symbol, arena)
                           : find_symbol(binary, target.resolver, arena);
    if (name && target.symbol)
        name = demangle(name, arena);
    char *stub = name ? arena_allocate(arena, strlen(name) + sizeof "@plt") : NULL;
    if (stub)
        memcpy(stpcpy(stub, name), "@plt", sizeof "@plt");
    return stub;
}

/* It lasts until the next eviction. */
static struct loaded_binary *use_binary(struct elf_names *names, uint64_t key,
                                        const struct module *module)
{
    struct loaded_binary *binary = map_get_or_allocate(&names->binaries, key, sizeof *binary);
    if (!binary)
        return NULL;
    if (!binary->last_use)
        load(names, key, module, binary);
    binary->last_use = ++names->clock;
    return binary;
}

/* A kernel's .text starts at _stext. */
static uint64_t address_in_file(const struct loaded_binary *binary, const struct frame *frame)
{
    const struct elf_layout *layout = &elf_sources_dwarf(&binary->sources)->layout;
    return frame_code_address(frame) +
           (frame->module->kind == MODULE_KERNEL ? layout->sections[SECTION_TEXT].address : 0);
}

/* For a frame without a name. */
static uint32_t find_start_flags(struct loaded_binary *binary, uint64_t address)
{
    const struct elf_file *code = &binary->sources.code;
    if (!code->file)
        return 0;
    if (!binary->has_sought_cfi)
        cfi_table_load_eh_frame(&binary->cfi, code);
    binary->has_sought_cfi = true;
    uint64_t start, size;
    return cfi_table_extent(&binary->cfi, code->file, address, &start, &size)
               ? frame_start_flags(address, start)
               : 0;
}

static size_t look_up(struct elf_names *names, uint64_t key, const struct frame *frame,
                      struct frame *frames)
{
    struct loaded_binary *binary = use_binary(names, key, frame->module);
    if (!binary)
        return 1;
    uint64_t address = address_in_file(binary, frame);
    struct arena *arena = &names->scratch;
    size_t count = go_table_frames(&binary->go, &binary->sources.code, address, frames, arena);
    const struct sharers *sharers = count ? NULL : find_sharers(binary, address, arena);
    if (sharers) {
        count = 1;
        /* Its lines and inlined calls would be those of whichever function DWARF has first. */
        *frames = (struct frame){
            .function = sharers->joined ? arena_copy_text(arena, sharers->joined) : NULL,
            .flags = FRAME_SHARED};
    } else if (!count) {
        count = binary->info ? debug_info_find(binary->info, address, frames, arena) : 1;
        /* The symbol comes first, so that a function has one name with and without DWARF. */
        frames[count - 1].function = find_symbol(binary, address, arena) ?: find_stub(binary, address, arena) ?: frames[count - 1].function;
        if (!frames[count - 1].function && frame->module->kind == MODULE_ELF)
            frames[count - 1].flags = find_start_flags(binary, address);
    }
    account(names, binary);
    evict(names);
    return count;
}

const char *elf_names_choose(struct elf_names *names, uint64_t key, const struct frame *frame,
                             uint64_t caller_key, const struct frame *caller)
{
    struct arena *arena = &names->scratch;
    arena_reset(arena);
    struct loaded_binary *binary = use_binary(names, caller_key, caller->module);
    if (!binary)
        return NULL;
    /* A caller that is folded itself describes the calls of just one of its functions. */
    uint64_t address = address_in_file(binary, caller);
    struct callee callee;
    bool is_known = binary->info && caller->flags & FRAME_RETURN_ADDRESS &&
                    !find_sharers(binary, address, arena) &&
                    debug_info_find_callee(binary->info, address + 1, &callee, arena);
    account(names, binary);
    binary = is_known ? use_binary(names, key, frame->module) : NULL;
    const struct sharers *sharers =
        binary ? find_sharers(binary, address_in_file(binary, frame), arena) : NULL;
    const char *name = sharers ? sharers_choose(sharers, &callee) : NULL;
    name = name ? arena_copy_text(arena, name) : NULL;
    if (binary)
        account(names, binary);
    evict(names);
    return name;
}

static const char *intern(struct elf_names *names, const char *text)
{
    if (!text)
        return NULL;
    uint64_t hash = hash_text(text, 0);
    char *copy = map_get(&names->strings, hash);
    if (copy && !strcmp(copy, text))
        return copy;
    copy = arena_copy_text(&names->answer_arena, text);
    if (copy)
        map_put(&names->strings, hash, copy);
    return copy;
}

static struct named_address *make_answer(struct elf_names *names, uint64_t key,
                                         const struct frame *frame)
{
    if (names->answer_arena.total > ANSWER_BYTES_MAX) {
        map_clear(&names->answers);
        map_clear(&names->strings);
        arena_reset(&names->answer_arena);
    }
    arena_reset(&names->scratch);
    struct frame frames[INLINE_DEPTH_MAX] = {0};
    size_t count = look_up(names, key, frame, frames);
    struct named_address *answer =
        arena_allocate(&names->answer_arena, sizeof *answer + count * sizeof *answer->places);
    if (!answer)
        return NULL;
    *answer = (struct named_address){key, frame_code_address(frame), count};
    for (size_t i = 0; i < count; i++)
        answer->places[i] =
            (struct source_place){intern(names, frames[i].function), intern(names, frames[i].file),
                                  frames[i].line, frames[i].flags};
    return answer;
}

size_t elf_names_find(struct elf_names *names, uint64_t key, const struct frame *frame,
                      struct frame *named)
{
    uint64_t address = frame_code_address(frame);
    uint64_t hash = hash_bytes(&address, sizeof address, key);
    struct named_address *answer = map_get(&names->answers, hash);
    if (!answer || answer->key != key || answer->address != address) {
        answer = make_answer(names, key, frame);
        if (!answer) {
            *named = *frame;
            return 1;
        }
        map_put(&names->answers, hash, answer);
    }
    struct frame bare = *frame;
    const struct source_place *outermost = &answer->places[answer->count - 1];
    if (outermost->flags || outermost->function)
        bare.flags &= ~FRAME_START_MASK;
    for (size_t i = 0; i < answer->count; i++) {
        const struct source_place *place = &answer->places[i];
        named[i] =
            (struct frame){bare.module,
                           bare.address,
                           place->function,
                           place->file,
                           place->line,
                           bare.flags | place->flags | (i + 1 < answer->count ? FRAME_INLINED : 0)};
    }
    return answer->count;
}
