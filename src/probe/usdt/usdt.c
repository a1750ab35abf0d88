/*
 * A USDT probe is a nop in the code, and a note that gives its address, its semaphore and where its
 * arguments are. Each note that matches the spec becomes a site whose variables are those
 * arguments.
 */
#include "probe/usdt/usdt.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>

#include "base/cursor.h"
#include "probe/binary_path.h"
#include "probe/program/set.h"

#define NOTE_TYPE 3
#define NOTES_BYTES_MAX (16U << 20)
#define SYMBOLS_BYTES_MAX (256U << 20)
#define LISTED_MAX 40

DEFINE_CLEANUP(Elf, elf_end)

struct usdt_note {
    uint64_t address, base, semaphore;
    const char *provider, *name, *arguments;
};

struct usdt_scope {
    struct scope scope;
    size_t count;
    struct variable *arguments[USDT_ARGUMENTS_MAX];
};

static const char *const argument_names[USDT_ARGUMENTS_MAX] = {
    "$arg1", "$arg2", "$arg3", "$arg4",  "$arg5",  "$arg6",
    "$arg7", "$arg8", "$arg9", "$arg10", "$arg11", "$arg12",
};

static struct error *find(struct scope *scope, const char *name, const struct variable **found)
{
    const struct usdt_scope *usdt = CONTAINER_OF(scope, struct usdt_scope, scope);
    for (size_t i = 0; i < usdt->count; i++)
        if (strcmp(name, argument_names[i]) == 0)
            *found = usdt->arguments[i];
    return NULL;
}

static struct error *list(struct scope *scope, enum variable_class class, name_list *names)
{
    const struct usdt_scope *usdt = CONTAINER_OF(scope, struct usdt_scope, scope);
    for (size_t i = 0; class == VARIABLES_ARGUMENTS && i < usdt->count; i++)
        if (!ARRAY_PUSH(names, argument_names[i]))
            return error_no_memory();
    return NULL;
}

static Elf_Scn *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
    size_t names;
    for (Elf_Scn *section = NULL;
         !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, wanted) == 0)
            return section;
    }
    return NULL;
}

static bool find_symbol(void *elf, const char *wanted, uint64_t *address)
{
    GElf_Shdr header;
    Elf_Scn *section =
        find_section(elf, ".symtab", &header) ?: find_section(elf, ".dynsym", &header);
    Elf_Data *data =
        section && header.sh_size <= SYMBOLS_BYTES_MAX ? elf_getdata(section, NULL) : NULL;
    size_t count = 0;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, wanted) == 0) {
            *address = symbol.st_value;
            count++;
        }
    }
    return count == 1;
}

static bool offset_of(const struct elf_layout *layout, uint64_t address, uint64_t *offset)
{
    const struct segment *segment = elf_segment_at(layout, address);
    if (segment)
        *offset = address - segment->address + segment->offset;
    return segment;
}

static struct error *add_site(struct probe_plan *plan, const struct found_binary *binary, Elf *elf,
                              const struct usdt_note *note)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct usdt_scope usdt = {{find, list, .has_registers = true}};
    usdt.scope.hint = "a USDT probe has only its arguments, $arg1 and so on; a cast such as "
                      "(char *)$arg1 gives one a type";
    for (const char *next = note->arguments; *next && usdt.count < USDT_ARGUMENTS_MAX;
         usdt.count++) {
        struct variable *argument =
            usdt_argument(&next, plan, (struct symbol_finder){find_symbol, elf}, &arena);
        if (!argument)
            return error_no_memory();
        argument->name = argument_names[usdt.count];
        usdt.arguments[usdt.count] = argument;
    }
    /* A tool that moves a binary's addresses, as prelink does, leaves the notes as they were. */
    GElf_Shdr base;
    uint64_t shift = find_section(elf, ".stapsdt.base", &base) ? base.sh_addr - note->base : 0;
    struct site site = {.address = note->address + shift};
    if (!offset_of(&binary->elf.layout, site.address, &site.offset) ||
        (note->semaphore &&
         !offset_of(&binary->elf.layout, note->semaphore + shift, &site.semaphore)))
        return error_failed("the note of %s:%s in %s points outside the file", note->provider,
                            note->name, plan->path);
    AUTO_BUFFER struct buffer name = {0};
    buffer_printf(&name, "probe:%s:%s", note->provider, note->name);
    return probe_plan_add_site(plan, buffer_text(&name), &site, &usdt.scope);
}

/* False after the last. */
static bool next_note(Elf_Data *data, size_t *position, struct usdt_note *note)
{
    GElf_Nhdr header;
    size_t name, contents;
    while (data && (*position = gelf_getnote(data, *position, &header, &name, &contents))) {
        struct cursor cursor = cursor_over((const char *)data->d_buf + contents, header.n_descsz);
        note->address = cursor_unsigned(&cursor, 8);
        note->base = cursor_unsigned(&cursor, 8);
        note->semaphore = cursor_unsigned(&cursor, 8);
        note->provider = cursor_string(&cursor);
        note->name = cursor_string(&cursor);
        note->arguments = cursor_string(&cursor);
        /* The linker leaves the notes of code that it has dropped, with no address. */
        if (header.n_type == NOTE_TYPE && !cursor.failed && note->address)
            return true;
    }
    return false;
}

static struct error *describe_absence(const struct probe_plan *plan, Elf_Data *notes)
{
    AUTO_BUFFER struct buffer known = {0};
    struct usdt_note note;
    size_t count = 0;
    for (size_t position = 0; count < LISTED_MAX && next_note(notes, &position, &note);) {
        char entry[256];
        snprintf(entry, sizeof entry, " %s:%s ", note.provider, note.name);
        if (strstr(buffer_text(&known), entry))
            continue;
        buffer_printf(&known, "%s%s", count % 3 ? "" : "\n ", entry);
        count++;
    }
    if (!count)
        return error_usage("%s has no USDT probes\nthey come from <sys/sdt.h>, often under a build "
                           "option such as --enable-dtrace",
                           plan->path);
    return error_usage("%s has no USDT probe %s:%s\n%s:%s", plan->path, plan->spec->provider,
                       plan->spec->function, count < LISTED_MAX ? "it has" : "among those it has",
                       buffer_text(&known));
}

struct error *usdt_resolve(struct probe_plan *plan, const struct binary_search *search)
{
    const struct probe_spec *spec = plan->spec;
    CLEANUP(found_binary_deinit) struct found_binary binary;
    TRY(found_binary_init(&binary, spec->binary, search));
    TRY(probe_plan_set_binary(plan, &binary));
    elf_version(EV_CURRENT);
    AUTO_CLOSE int fd = open(plan->attach_path, O_RDONLY | O_CLOEXEC);
    CLEANUP(elf_end_scoped) Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    if (!elf)
        return error_failed("cannot read the notes of %s", plan->path);
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, ".note.stapsdt", &header);
    Elf_Data *notes =
        section && header.sh_size <= NOTES_BYTES_MAX ? elf_getdata(section, NULL) : NULL;
    struct usdt_note note;
    for (size_t position = 0; next_note(notes, &position, &note);)
        if (!fnmatch(spec->provider, note.provider, 0) && !fnmatch(spec->function, note.name, 0))
            TRY(add_site(plan, &binary, elf, &note));
    return plan->site_count ? probe_plan_finish(plan) : describe_absence(plan, notes);
}
