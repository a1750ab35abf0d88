#include "kernel/ftrace/catalog.h"

#include "base/map.h"

/* A file may hold thousands of formats and use three, so each is parsed when it is first needed. */
struct entry {
    const char *system;
    const char *unparsed;
    const struct ftrace_format *format;
    const struct ftrace_format *with_flags;
};

struct ftrace_catalog {
    struct arena arena;
    struct ftrace_machine machine;
    enum ftrace_naming naming;
    struct ftrace_names names;
    struct map entries; /* by id */
    struct listing listings[LISTING_KINDS];
};

static const char *const part_names[FTRACE_PARTS] = {
    "description of the ring buffer", "list of ftrace's own events", "list of event formats",
    "list of kernel symbols",         "list of printk formats",      "list of task names",
};

static const char *find_symbol(void *context, uint64_t address)
{
    return listing_find(ftrace_catalog_listing(context, LISTING_SYMBOLS), address);
}

static const char *find_constant(void *context, uint64_t address)
{
    return listing_find(ftrace_catalog_listing(context, LISTING_CONSTANTS), address);
}

struct ftrace_catalog *ftrace_catalog_create(struct ftrace_machine machine,
                                             enum ftrace_naming naming)
{
    struct ftrace_catalog *catalog = calloc(1, sizeof *catalog);
    if (!catalog)
        return NULL;
    catalog->machine = machine;
    catalog->naming = naming;
    catalog->names = (struct ftrace_names){catalog, .constant = find_constant};
    for (enum listing_kind kind = 0; kind < LISTING_KINDS; kind++)
        catalog->listings[kind].kind = kind;
    return catalog;
}

void ftrace_catalog_destroy(struct ftrace_catalog *catalog)
{
    if (!catalog)
        return;
    for (enum listing_kind kind = 0; kind < LISTING_KINDS; kind++)
        listing_deinit(&catalog->listings[kind]);
    map_deinit(&catalog->entries);
    arena_deinit(&catalog->arena);
    free(catalog);
}

struct error *ftrace_read_preamble(struct ftrace_stream *stream, struct ftrace_preamble *preamble)
{
    char magic[sizeof FTRACE_MAGIC - 1];
    if (!stream_read(stream, magic, sizeof magic) || memcmp(magic, FTRACE_MAGIC, sizeof magic) != 0)
        return error_failed("its tracing data lacks the signature");
    stream_name(stream, preamble->version);
    uint64_t order = stream_number(stream, 1), long_size = stream_number(stream, 1);
    stream->machine = (struct ftrace_machine){order, (uint8_t)long_size};
    preamble->page_size = (uint32_t)stream_number(stream, 4);
    if (stream->failed || order > 1 || (long_size != 4 && long_size != 8))
        return error_failed("its first bytes are cut short or damaged");
    return NULL;
}

/* A length of `length_size` bytes, and then that much text. NULL fails the stream. */
static char *read_text(struct ftrace_catalog *catalog, struct ftrace_stream *stream,
                       size_t length_size)
{
    uint64_t length = stream_number(stream, length_size);
    bool fits =
        stream_has(stream, length) && catalog->arena.total + length < FTRACE_CATALOG_SIZE_MAX;
    char *text = fits ? arena_allocate(&catalog->arena, length + 1) : NULL;
    stream->failed |= !text;
    return stream_read(stream, text, length) ? text : NULL;
}

static void read_headers(struct ftrace_catalog *catalog, struct ftrace_stream *stream)
{
    char name[STREAM_NAME_SIZE];
    stream_name(stream, name);
    stream->failed |= strcmp(name, "header_page") != 0;
    const char *page = read_text(catalog, stream, 8);
    const char *commit = page ? strstr(page, " commit;") : NULL;
    const char *size = commit ? strstr(commit, "size:") : NULL;
    long long_size = size ? strtol(size + strlen("size:"), NULL, 10) : 0;
    if (long_size == 4 || long_size == 8)
        catalog->machine.long_size = (uint8_t)long_size;
    stream_name(stream, name);
    stream->failed |= strcmp(name, "header_event") != 0;
    stream_part(stream, stream_number(stream, 8));
}

static void read_formats(struct ftrace_catalog *catalog, struct ftrace_stream *stream,
                         const char *system)
{
    for (uint64_t count = stream_number(stream, 4); count && !stream->failed; count--) {
        const char *text = read_text(catalog, stream, 8);
        const char *line = text ? strstr(text, "\nID:") : NULL;
        uint64_t id = line ? strtoull(line + strlen("\nID:"), NULL, 10) : UINT64_MAX;
        if (id > UINT16_MAX || ftrace_catalog_has(catalog, id))
            continue;
        struct entry *entry =
            arena_copy(&catalog->arena, &(struct entry){system, text}, sizeof *entry);
        stream->failed |= !entry || !map_put(&catalog->entries, id, entry);
    }
}

static void read_systems(struct ftrace_catalog *catalog, struct ftrace_stream *stream)
{
    uint64_t count = stream_number(stream, 4);
    for (stream->failed |= count > UINT16_MAX; count && !stream->failed; count--) {
        char name[STREAM_NAME_SIZE];
        stream_name(stream, name);
        const char *system = arena_copy_text(&catalog->arena, name);
        stream->failed |= !system;
        read_formats(catalog, stream, system);
    }
}

struct error *ftrace_catalog_read_part(struct ftrace_catalog *catalog, enum ftrace_part part,
                                       struct ftrace_stream *stream)
{
    struct listing *symbols = &catalog->listings[LISTING_SYMBOLS];
    if (part == FTRACE_PART_HEADERS)
        read_headers(catalog, stream);
    else if (part == FTRACE_PART_OWN_FORMATS)
        read_formats(catalog, stream, "ftrace");
    else if (part == FTRACE_PART_FORMATS)
        read_systems(catalog, stream);
    else if (part == FTRACE_PART_SYMBOLS)
        symbols->unparsed = read_text(catalog, stream, 4);
    else if (part == FTRACE_PART_CONSTANTS)
        catalog->listings[LISTING_CONSTANTS].unparsed = read_text(catalog, stream, 4);
    else
        catalog->listings[LISTING_TASKS].unparsed = read_text(catalog, stream, 8);
    if (symbols->unparsed && *symbols->unparsed)
        catalog->names.symbol = find_symbol;
    return stream->failed ? error_failed("its %s is cut short or damaged", part_names[part]) : NULL;
}

struct error *ftrace_catalog_read(const void *data, size_t size, enum ftrace_naming naming,
                                  struct ftrace_catalog **result)
{
    struct ftrace_stream stream = stream_over(FTRACE_THIS_MACHINE, data, size);
    struct ftrace_preamble preamble;
    TRY(ftrace_read_preamble(&stream, &preamble));
    CLEANUP(ftrace_catalog_destroy_scoped)
    struct ftrace_catalog *catalog = ftrace_catalog_create(stream.machine, naming);
    if (!catalog)
        return error_no_memory();
    /* perf's version 0.5 ends before the task names. */
    enum ftrace_part end = strcmp(preamble.version, "0.5") == 0 ? FTRACE_PART_TASKS : FTRACE_PARTS;
    for (enum ftrace_part part = 0; part < end; part++)
        TRY(ftrace_catalog_read_part(catalog, part, &stream));
    *result = TAKE(catalog);
    return NULL;
}

bool ftrace_catalog_has(const struct ftrace_catalog *catalog, uint64_t id)
{
    return map_get(&catalog->entries, id) != NULL;
}

const struct ftrace_format *ftrace_catalog_find(struct ftrace_catalog *catalog, uint64_t id)
{
    struct entry *entry = map_get(&catalog->entries, id);
    if (!entry || !entry->unparsed)
        return entry ? entry->format : NULL;
    struct ftrace_format *format;
    AUTO_ERROR struct error *error =
        ftrace_format_parse(&catalog->arena, catalog->machine, &catalog->names, entry->system,
                            TAKE(entry->unparsed), &format);
    if (error)
        return NULL;
    if (catalog->naming == FTRACE_BARE_NAMES)
        format->type.name = format->name;
    return entry->format = format;
}

static const struct ftrace_format *add_flags(struct arena *arena, const struct ftrace_format *plain)
{
    uint32_t count = plain->type.field_count;
    struct ftrace_format *format = arena_copy(arena, plain, sizeof *plain);
    struct field *fields = arena_allocate(arena, (count + 1) * sizeof *fields);
    struct ftrace_place *places = arena_allocate(arena, (count + 1) * sizeof *places);
    if (!format || !fields || !places || count == FTRACE_FIELDS_MAX)
        return plain;
    format->type.fields = memcpy(fields, plain->type.fields, count * sizeof *fields);
    format->places = memcpy(places, plain->places, count * sizeof *places);
    fields[count] = (struct field){"common_flags", KIND_UNSIGNED, DISPLAY_HEX};
    places[count] = (struct ftrace_place){.offset = 2, .size = 1, .element_size = 1};
    format->type.field_count++;
    return format;
}

const struct ftrace_format *ftrace_catalog_find_with_flags(struct ftrace_catalog *catalog,
                                                           uint64_t id)
{
    const struct ftrace_format *format = ftrace_catalog_find(catalog, id);
    struct entry *entry = map_get(&catalog->entries, id);
    if (format && !entry->with_flags)
        entry->with_flags = strncmp(format->name, "sched_wak", strlen("sched_wak")) == 0
                                ? add_flags(&catalog->arena, format)
                                : format;
    return format ? entry->with_flags : NULL;
}

struct listing *ftrace_catalog_listing(struct ftrace_catalog *catalog, enum listing_kind kind)
{
    return &catalog->listings[kind];
}

struct ftrace_machine ftrace_catalog_machine(const struct ftrace_catalog *catalog)
{
    return catalog->machine;
}
