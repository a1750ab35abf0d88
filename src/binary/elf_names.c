#include "binary/elf_names.h"

#include "binary/compression.h"
#include "binary/debug_info.h"
#include "binary/demangle.h"
#include "binary/hash.h"
#include "binary/plt.h"
#include "binary/symbol_table.h"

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
    size_t bytes;
    uint64_t last_use;
};

struct place {
    const char *function;
    const char *file;
    uint32_t line;
};

struct answer {
    uint64_t key;
    uint64_t address;
    size_t count;
    struct place places[];
};

static void unload(struct loaded_binary *binary)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_deinit(&binary->tables[i]);
    debug_info_close(binary->info);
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
    bool has_own = elf_has(&sources->code, SECTION_SYMTAB);
    if (!has_own && !elf_has(&sources->debug, SECTION_SYMTAB))
        elf_file_init(&binary->mini, mini_debug_info_open(&sources->code));
    binary->tables[0] = (struct symbol_table){&sources->debug, SECTION_SYMTAB};
    binary->tables[1] = (struct symbol_table){&sources->code, SECTION_SYMTAB};
    binary->tables[2] = (struct symbol_table){&sources->code, SECTION_DYNSYM};
    binary->tables[3] = (struct symbol_table){&binary->mini, SECTION_SYMTAB};
    if (names->skips_separate_dwarf && elf_sources_dwarf(sources) != &sources->code)
        return;
    /* Large binaries that keep evicting each other would stall the recording. */
    const unsigned *crowded_out = map_get(&names->crowded_out, key);
    if (crowded_out && *crowded_out >= CROWDED_OUT_MAX)
        return;
    binary->info = debug_info_open(elf_sources_dwarf(sources), &sources->alt, names->budget / 2);
}

static size_t file_bytes(const struct elf_file *elf)
{
    return elf->file ? file_memory(elf->file) : 0;
}

static void account(struct elf_names *names, struct loaded_binary *binary)
{
    names->binary_bytes -= binary->bytes;
    binary->bytes = sizeof *binary + debug_info_memory(binary->info) + file_bytes(&binary->mini) +
                    file_bytes(&binary->sources.code);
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

static size_t look_up(struct elf_names *names, uint64_t key, const struct module *module,
                      uint64_t address, struct frame *frames)
{
    struct loaded_binary *binary = map_get_or_allocate(&names->binaries, key, sizeof *binary);
    if (!binary)
        return 1;
    if (!binary->last_use)
        load(names, key, module, binary);
    binary->last_use = ++names->clock;
    /* A kernel's .text starts at _stext. */
    if (module->kind == MODULE_KERNEL)
        address += elf_sources_dwarf(&binary->sources)->layout.sections[SECTION_TEXT].address;

    struct arena *arena = &names->scratch;
    size_t count = binary->info ? debug_info_find(binary->info, address, frames, arena) : 1;
    /* The symbol comes first, so that a function has one name with and without DWARF. */
    const char *function = find_symbol(binary, address, arena);
    function = function ? function : find_stub(binary, address, arena);
    if (function)
        frames[count - 1].function = function;
    account(names, binary);
    evict(names);
    return count;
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

static struct answer *make_answer(struct elf_names *names, uint64_t key,
                                  const struct module *module, uint64_t address)
{
    if (names->answer_arena.total > ANSWER_BYTES_MAX) {
        map_clear(&names->answers);
        map_clear(&names->strings);
        arena_reset(&names->answer_arena);
    }
    arena_reset(&names->scratch);
    struct frame frames[INLINE_DEPTH_MAX] = {0};
    size_t count = look_up(names, key, module, address, frames);
    struct answer *answer =
        arena_allocate(&names->answer_arena, sizeof *answer + count * sizeof *answer->places);
    if (!answer)
        return NULL;
    *answer = (struct answer){key, address, count};
    for (size_t i = 0; i < count; i++)
        answer->places[i] = (struct place){intern(names, frames[i].function),
                                           intern(names, frames[i].file), frames[i].line};
    return answer;
}

size_t elf_names_find(struct elf_names *names, uint64_t key, const struct frame *frame,
                      struct frame *named)
{
    uint64_t address = frame->address - (frame->flags & FRAME_RETURN_ADDRESS ? 1 : 0);
    uint64_t hash = hash_bytes(&address, sizeof address, key);
    struct answer *answer = map_get(&names->answers, hash);
    if (!answer || answer->key != key || answer->address != address) {
        answer = make_answer(names, key, frame->module, address);
        if (!answer) {
            *named = *frame;
            return 1;
        }
        map_put(&names->answers, hash, answer);
    }
    struct frame bare = *frame;
    for (size_t i = 0; i < answer->count; i++) {
        const struct place *place = &answer->places[i];
        named[i] = (struct frame){
            bare.module, bare.address, place->function,
            place->file, place->line,  bare.flags | (i + 1 < answer->count ? FRAME_INLINED : 0)};
    }
    return answer->count;
}
