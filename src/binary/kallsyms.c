#include "binary/kallsyms.h"

#include "base/clock.h"
#include "binary/binary.h"
#include "binary/kernel_extents.h"

#define KALLSYMS_PATH "/proc/kallsyms"
#define IA32_ENTRY "__ia32_sys_"
#define CHECK_INTERVAL SECOND

enum owner {
    OWNER_CORE,
    OWNER_MODULE,
    OWNER_PROGRAM,
    OWNER_OTHER
};

/* "ffffffff81000000 T name\t[module]" */
struct symbol_line {
    uint64_t address;
    char type;
    const char *name;
    enum owner owner;
};

static bool parse_line(char *text, struct symbol_line *line)
{
    char *rest;
    line->address = strtoull(text, &rest, 16);
    if (rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return false;
    line->type = rest[1];
    line->name = rest + 3;
    rest += 3 + strcspn(line->name, "\t\n");
    if (*rest != '\t')
        line->owner = OWNER_CORE;
    else if (!strncmp(rest, "\t[bpf]", 6))
        line->owner = OWNER_PROGRAM;
    else
        line->owner = strncmp(rest, "\t[__builtin__", 13) ? OWNER_MODULE : OWNER_OTHER;
    *rest = 0;
    return true;
}

uint64_t kernel_text_address(void)
{
    AUTO_FCLOSE FILE *text = fopen(KALLSYMS_PATH, "re");
    AUTO_FREE char *buffer = NULL;
    size_t capacity = 0;
    struct symbol_line line;
    while (text && getline(&buffer, &capacity, text) > 0)
        if (parse_line(buffer, &line) && !strcmp(line.name, "_stext"))
            return line.address;
    return 0;
}

/* The linker's marks, such as __sched_text_start, share their address with a function. */
static bool is_mark(const char *name)
{
    return name[0] == '_' && (strstr(name, "text_start") || strstr(name, "text_end") ||
                              !strcmp(name, "_stext") || !strcmp(name, "_text"));
}

static uint8_t alias_rank(const struct symbol_line *line)
{
    if (is_mark(line->name))
        return 0;
    /* System calls have an alias for each ABI. */
    if (!strncmp(line->name, "__ia32_", 7))
        return 1;
    return (uint8_t)(8 - MIN(strspn(line->name, "_"), (size_t)3) * 2 + (line->type == 'T'));
}

static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct kernel_symbol *left = left_pointer, *right = right_pointer;
    return (left->address > right->address) - (left->address < right->address);
}

static bool add_symbol(struct kallsyms *kallsyms, const struct symbol_line *line)
{
    struct kernel_symbol symbol = {line->address, (uint32_t)kallsyms->names.size,
                                   (uint8_t)line->owner, alias_rank(line)};
    /* Any other kind of symbol only marks the end of the function before it. */
    bool is_code = strchr("tTwW", line->type) && line->owner != OWNER_OTHER;
    if (is_code)
        buffer_append(&kallsyms->names, line->name, strlen(line->name) + 1);
    else
        symbol = (struct kernel_symbol){line->address, .owner = OWNER_OTHER};
    return !kallsyms->names.failed && ARRAY_PUSH(&kallsyms->symbols, symbol);
}

void kallsyms_parse(struct kallsyms *kallsyms, FILE *text)
{
    kallsyms->symbols.count = kallsyms->names.size = 0;
    kallsyms->text_start = kallsyms->text_end = 0;
    AUTO_FREE char *buffer = NULL;
    size_t capacity = 0, core_count = 0;
    struct symbol_line line;
    while (getline(&buffer, &capacity, text) > 0) {
        if (!parse_line(buffer, &line))
            continue;
        bool is_core = line.owner == OWNER_CORE;
        if (is_core && !strcmp(line.name, "_stext") && !(kallsyms->text_start = line.address))
            break;
        if (is_core && !strcmp(line.name, "_etext"))
            kallsyms->text_end = line.address;
        /* After the text come data, and code that was freed at boot. */
        if ((is_core && kallsyms->text_end) || line.name[0] == '$')
            continue;
        if (!add_symbol(kallsyms, &line)) {
            kallsyms->symbols.count = 0;
            return;
        }
        core_count = is_core ? kallsyms->symbols.count : core_count;
    }
    /* The kernel lists its own symbols in order, so only the others need sorting. */
    kallsyms->core_count = core_count;
    if (kallsyms->symbols.count > core_count)
        qsort(kallsyms->symbols.items + core_count, kallsyms->symbols.count - core_count,
              sizeof *kallsyms->symbols.items, compare_symbols);
}

static const struct kernel_symbol *find_preceding(const struct kernel_symbol *symbols, size_t count,
                                                  uint64_t address)
{
    size_t low = COUNT_WHILE(count, i, symbols[i].address <= address);
    const struct kernel_symbol *best = NULL;
    for (; low && (!best || symbols[low - 1].address == best->address); low--)
        if (!best || symbols[low - 1].rank >= best->rank)
            best = &symbols[low - 1];
    return best;
}

static bool is_core_text(const struct kallsyms *kallsyms, uint64_t address)
{
    return address >= kallsyms->text_start && address < kallsyms->text_end;
}

static const struct kernel_symbol *find_loaded(const struct kallsyms *kallsyms, uint64_t address)
{
    const struct range *extent = ranges_find(&kallsyms->extents, address);
    const struct kernel_symbol *symbol =
        find_preceding(kallsyms->symbols.items + kallsyms->core_count,
                       kallsyms->symbols.count - kallsyms->core_count, address);
    if (!extent || !symbol)
        return NULL;
    if (extent->value & EXTENT_IS_PROGRAM)
        return symbol->owner == OWNER_PROGRAM && symbol->address == extent->start ? symbol : NULL;
    return symbol->owner == OWNER_MODULE && symbol->address >= extent->start ? symbol : NULL;
}

const char *kallsyms_find(const struct kallsyms *kallsyms, uint64_t address)
{
    if (!kallsyms->text_start || !kallsyms->symbols.count)
        return NULL;
    const struct kernel_symbol *symbol =
        is_core_text(kallsyms, address)
            ? find_preceding(kallsyms->symbols.items, kallsyms->core_count, address)
            : find_loaded(kallsyms, address);
    return symbol && symbol->rank ? (const char *)kallsyms->names.data + symbol->name : NULL;
}

static void load(struct kallsyms *kallsyms)
{
    kernel_extents_read(&kallsyms->extents);
    char block[16 << 10]; /* stdio would ask /proc for a kilobyte at a time */
    AUTO_FCLOSE FILE *text = fopen(KALLSYMS_PATH, "re");
    if (text && !setvbuf(text, block, _IOFBF, sizeof block))
        kallsyms_parse(kallsyms, text);
    kallsyms->current_extents.count = 0;
    kallsyms->checked_at = clock_now();
}

/* Whether code has been loaded at the address since the symbols were read. */
static bool is_newer(struct kallsyms *kallsyms, uint64_t address)
{
    if (clock_now() - kallsyms->checked_at >= CHECK_INTERVAL) {
        kernel_extents_read(&kallsyms->current_extents);
        kallsyms->checked_at = clock_now();
    }
    const struct range *current = ranges_find(&kallsyms->current_extents, address);
    const struct range *known = ranges_find(&kallsyms->extents, address);
    return current && (!known || known->start != current->start || known->value != current->value);
}

/* A system call without arguments has one entry for both ABIs, and the kernel calls it ia32's. */
static bool is_entry_of_both(const char *name)
{
    static const char *const calls[] = {
        "fork",    "getegid",     "geteuid", "getgid", "getpgrp",         "getpid",
        "getppid", "gettid",      "getuid",  "pause",  "restart_syscall", "rt_sigreturn",
        "setsid",  "sched_yield", "sync",    "vfork",
    };
    for (size_t i = 0; !strncmp(name, IA32_ENTRY, strlen(IA32_ENTRY)) && i < COUNT_OF(calls); i++)
        if (!strcmp(name + strlen(IA32_ENTRY), calls[i]))
            return true;
    return false;
}

const char *kallsyms_name(struct kallsyms *kallsyms, uint64_t offset)
{
    char *told =
        kallsyms->oracle.ask ? kallsyms->oracle.ask(kallsyms->oracle.context, offset) : NULL;
    if (told && is_entry_of_both(told))
        return memcpy(told + 1, "__x64", strlen("__x64"));
    /* Of several names for one address, the kernel may give a poor one. */
    if (told && alias_rank(&(struct symbol_line){.name = told}) > 1) {
        told[strcspn(told, " ")] = 0; /* before "[module]" */
        return strncmp(told, "0x", 2) ? told : NULL;
    }
    if (!kallsyms->checked_at)
        load(kallsyms);
    uint64_t address = kallsyms->text_start + offset;
    if (kallsyms->text_start && !is_core_text(kallsyms, address) && is_newer(kallsyms, address))
        load(kallsyms);
    return kallsyms_find(kallsyms, address);
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
    free(kallsyms->symbols.items);
    buffer_deinit(&kallsyms->names);
    ranges_deinit(&kallsyms->extents);
    ranges_deinit(&kallsyms->current_extents);
}
