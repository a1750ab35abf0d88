/* The layout of a perf.data: a file with a header and sections, a pipe's stream, or a folder. */
#include <errno.h>
#include <inttypes.h>

#include "input/perf_data/reader.h"

enum {
    PIPE_HEADER_SIZE = 16,
    OLD_HEADER_SIZE = 72, /* without the bits of the features */
    HEADER_SIZE = 104,
    FEATURE_HOSTNAME = 3,
    FEATURE_FOLDER = 24,
    FEATURE_COUNT = 256,
    PARTS_MAX = 4096,
    PARTS_SOUGHT = 256, /* after the last that was found */
};

struct file_section {
    uint64_t offset, size;
};

static struct file_section take_section(struct perf_words *words)
{
    uint64_t offset = words_u64(words);
    return (struct file_section){offset, words_u64(words)};
}

/* `words` has failed if the section is not all in the file, or is beyond reason. */
static struct error *read_section(const struct perf_reader *reader, struct input_file *file,
                                  struct file_section section, struct buffer *room,
                                  struct perf_words *words)
{
    *words = words_over("", 0, reader->records.swapped);
    if (section.offset > file->size || section.size > file->size - section.offset ||
        section.size > SECTION_SIZE_MAX) {
        cursor_fail(&words->in);
        return NULL;
    }
    if (!buffer_room(room, section.size))
        return error_no_memory();
    file->offset = section.offset;
    words->in.next = room->data;
    return input_file_read(file, NULL, room->data, section.size, &words->in.left);
}

static struct error *unreadable(const struct perf_reader *reader, const char *what)
{
    return error_create(ERROR_DAMAGED,
                        "%s is cut short or damaged in its %s, without which nothing can be read",
                        reader->file->name, what);
}

static struct error *read_counters(struct perf_reader *reader, struct input_file *file,
                                   struct file_section section, uint64_t entry_size)
{
    AUTO_BUFFER struct buffer room = {0};
    AUTO_BUFFER struct buffer id_room = {0};
    struct perf_words entries;
    TRY(read_section(reader, file, section, &room, &entries));
    uint64_t id_budget = file->size; /* sections that overlap must not multiply the work */
    do {
        struct perf_words entry = words_take(&entries, entry_size, 1), ids;
        struct perf_words attr = words_take(&entry, entry_size - sizeof(struct file_section), 1);
        struct perf_counter *counter;
        TRY(perf_counters_add(&reader->counters, &attr, &counter));
        struct file_section id_section = take_section(&entry);
        if (!counter || id_section.size > id_budget)
            return unreadable(reader, "list of events");
        id_budget -= id_section.size;
        TRY(read_section(reader, file, id_section, &id_room, &ids));
        if (ids.in.failed)
            damage_note(&reader->damage, "the ids of event %zu are missing",
                        reader->counters.all.count);
        TRY(perf_counters_add_ids(&reader->counters, counter, ids));
    } while (entries.in.left);
    return NULL;
}

/* The bits are in words of the writer's size. Every file that has any has the host's name. */
static void take_feature_bits(struct perf_words *header, uint64_t bits[FEATURE_COUNT / 64])
{
    for (int i = 0; i < FEATURE_COUNT / 64; i++)
        bits[i] = words_u64(header);
    if (header->swapped && !(bits[0] >> FEATURE_HOSTNAME & 1) &&
        bits[0] >> (32 + FEATURE_HOSTNAME) & 1)
        for (int i = 0; i < FEATURE_COUNT / 64; i++)
            bits[i] = bits[i] << 32 | bits[i] >> 32;
}

static struct error *read_features(struct perf_reader *reader, struct input_file *file,
                                   const uint64_t *bits, uint64_t table_offset)
{
    AUTO_BUFFER struct buffer room = {0};
    unsigned missing = 0;
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!(bits[feature / 64] >> feature % 64 & 1))
            continue;
        struct perf_words entry, data;
        TRY(read_section(reader, file,
                         (struct file_section){table_offset, sizeof(struct file_section)}, &room,
                         &entry));
        table_offset += sizeof(struct file_section);
        TRY(read_section(reader, file, take_section(&entry), &room, &data));
        if (entry.in.failed || data.in.failed)
            missing++;
        else
            TRY(perf_take_feature(reader, feature, data));
    }
    if (missing)
        damage_note(&reader->damage,
                    "%u of the sections at its end are missing, which name events, tracepoints' "
                    "fields and binaries",
                    missing);
    return NULL;
}

/* *result is NULL if there is no such file. */
static struct error *open_member(struct perf_reader *reader, const char *name,
                                 struct input_file **result)
{
    *result = NULL;
    const struct folder_member *member = input_folder_find(&reader->file->folder, "%s", name);
    if (!member)
        return NULL;
    AUTO_CLOSE int fd = input_folder_open(&reader->file->folder, member);
    if (fd < 0)
        return error_system(errno, "cannot open %s/%s", reader->file->name, name);
    struct input_file *file = arena_allocate(&reader->counters.arena, sizeof *file);
    if (!file || !ARRAY_PUSH(&reader->members, file))
        return error_no_memory();
    *file = (struct input_file){take_fd(&fd),         reader->file->name,
                                .is_member = true,    .origin = member->origin,
                                .size = member->size, .input = reader->file->input};
    *result = file;
    TRY(input_file_read_head(file));
    reader->bytes += file->size;
    return NULL;
}

static struct error *add_part(struct perf_reader *reader, struct input_file *file, uint64_t begin,
                              uint64_t end)
{
    return ARRAY_PUSH(&reader->records.parts, (struct record_part){file, begin, end})
               ? NULL
               : error_no_memory();
}

static struct error *add_numbered_parts(struct perf_reader *reader)
{
    if (!reader->file->is_folder)
        return error_failed("%s is one part of a recording made with --threads\nname its folder",
                            reader->file->name);
    int expected = 0;
    for (int number = 0; number < MIN(expected + PARTS_SOUGHT, PARTS_MAX); number++) {
        char name[32];
        snprintf(name, sizeof name, "data.%d", number);
        struct input_file *file;
        TRY(open_member(reader, name, &file));
        if (!file)
            continue;
        for (; expected < number; expected++)
            damage_note(&reader->damage, "data.%d is missing", expected);
        expected = number + 1;
        TRY(add_part(reader, file, 0, UINT64_MAX));
    }
    if (!expected)
        damage_note(&reader->damage, "data.0 is missing");
    return NULL;
}

static struct error *read_sections(struct perf_reader *reader, struct input_file *file,
                                   uint64_t size)
{
    AUTO_BUFFER struct buffer room = {0};
    struct perf_words header;
    TRY(read_section(reader, file, (struct file_section){0, MIN(size, HEADER_SIZE)}, &room,
                     &header));
    words_skip(&header, PIPE_HEADER_SIZE);
    uint64_t entry_size = words_u64(&header), end, bits[FEATURE_COUNT / 64];
    struct file_section attrs = take_section(&header);
    struct file_section data = take_section(&header);
    take_section(&header);
    if (header.in.failed || size < OLD_HEADER_SIZE || data.offset < OLD_HEADER_SIZE ||
        __builtin_add_overflow(data.offset, data.size, &end))
        return unreadable(reader, "header");
    take_feature_bits(&header, bits);
    TRY(read_counters(reader, file, attrs, entry_size));
    reader->is_unfinished = !data.size;
    TRY(add_part(reader, file, data.offset, data.size ? end : UINT64_MAX));
    if (data.size)
        TRY(read_features(reader, file, bits, end));
    return bits[0] >> FEATURE_FOLDER & 1 ? add_numbered_parts(reader) : NULL;
}

struct error *perf_read_header(struct perf_reader *reader)
{
    struct input_file *file = reader->file;
    if (file->is_folder)
        TRY(open_member(reader, "data", &file));
    if (file && memcmp(file->head, "PERFFILE", 8) == 0)
        return error_failed("%s is in version 1 of perf's format, which is not supported\n"
                            "perf wrote that until Linux 3.3",
                            file->name);
    if (!file || file->head_size < PIPE_HEADER_SIZE)
        return unreadable(reader, "header");
    reader->records.swapped = (file->head[0] == '2') != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    struct perf_words head = words_over(file->head + 8, 8, reader->records.swapped);
    uint64_t size = words_u64(&head);
    if (size != PIPE_HEADER_SIZE && file->is_pipe)
        TRY(input_file_spool(file));
    reader->bytes = file->size;
    reader->is_streamed = file->is_pipe;
    return size == PIPE_HEADER_SIZE ? add_part(reader, file, PIPE_HEADER_SIZE, UINT64_MAX)
                                    : read_sections(reader, file, size);
}
