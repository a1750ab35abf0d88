#include "input/ctf/ctf.h"

#include "input/ctf/reader.h"
#include "input/native/native.h"

/* A trace's single files are claimed too, so as to say what to open instead. */
static bool claims(const struct input_file *file)
{
    static const char *const signatures[] = {
        "\xc1\x1f\xfc\xc1", "\xc1\xfc\x1f\xc1", "\x57\x1d\xd1\x75",
        "\x75\xd1\x1d\x57", "/* CTF ",          "\x1e{",
    };
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (memcmp(file->head, signatures[i], strlen(signatures[i])) == 0)
            return true;
    return file->is_folder;
}

static void close_reader(void *state)
{
    struct ctf_reader *reader = state;
    for (size_t i = 0; i < reader->streams.count; i++)
        ctf_stream_deinit(&reader->streams.items[i]);
    free(reader->streams.items);
    free(reader->heap.items);
    free(reader->types.items);
    free(reader->row);
    free(reader->common.losses.items);
    arena_deinit(&reader->common.values);
    damage_deinit(&reader->common.damage);
    ctf_folder_deinit(&reader->folder);
    free(reader);
}
DEFINE_CLEANUP(struct ctf_reader, close_reader)

static void set_fact(struct ctf_reader *reader, const char *key, const char *value)
{
    if (value && reader->fact_count < CTF_FACTS_MAX &&
        !attribute_find(reader->facts, reader->fact_count, key))
        reader->facts[reader->fact_count++] = (struct attribute){key, value};
}

static void take_facts(struct ctf_reader *reader, const struct ctf_schema *schema)
{
    const struct ctf_metadata *metadata = &schema->metadata;
    const char *sample_event = NULL;
    for (size_t i = 0; i < schema->events.count; i++)
        sample_event =
            native_choose_sample_event(sample_event, &schema->events.items[i]->known.type);
    set_fact(reader, "sample_event", sample_event);
    /* LTTng's names come first, and perf's after them. */
    static const char *const keys[][2] = {
        {"host", "hostname"},         {"host", "host"},
        {"kernel", "kernel_release"}, {"kernel", "release"},
        {"architecture", "machine"},  {"recorder", "tracer_name"},
        {"scope", "weft_scope"},      {ATTRIBUTE_MISSING_CPUS, "weft_missing_cpus"},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        set_fact(reader, keys[i][0], ctf_environment(metadata, keys[i][1]));
    const char *exporter = ctf_environment(metadata, "exporter");
    if (exporter && !strncmp(exporter, "weft ", 5))
        set_fact(reader, "scope", "listed threads");
    /* Times include their clock's offset, which makes them times of day. */
    for (size_t i = 0; i < metadata->clocks.count; i++)
        if (metadata->clocks.items[i].offset_seconds || metadata->clocks.items[i].offset_cycles)
            set_fact(reader, "realtime_offset", "0");
}

static struct error *damage(void *state)
{
    struct ctf_reader *reader = state;
    return damage_report(&reader->common.damage, reader->file->name, true, 0);
}

static struct error *open_reader(struct input_file *file, void **state)
{
    if (!file->is_folder)
        return error_failed("%s is one file of a CTF trace\nname the folder that holds it",
                            file->name);
    CLEANUP(close_reader_scoped) struct ctf_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory();
    reader->file = file;
    reader->common = (struct stream_common){&file->folder, file->name};
    reader->folder.common = &reader->common;
    TRY(ctf_folder_scan(&reader->folder));
    if (!reader->folder.schemas.count)
        return error_failed("%s is a folder that holds no trace\n"
                            "a CTF trace has a file named metadata, in that folder or below it",
                            file->name);
    set_fact(reader, "format", "ctf");
    for (size_t i = 0; i < reader->folder.schemas.count; i++)
        take_facts(reader, reader->folder.schemas.items[i]);
    TRY(ctf_prime(reader));
    if (!reader->folder.files.count && !reader->common.damage.count)
        damage_note(&reader->common.damage,
                    "it has metadata, but the files of its streams are missing or empty");
    if (!reader->heap.count && !reader->common.damage.count)
        input_file_warn(file, "%s holds no events", file->name);
    *state = TAKE(reader);
    return NULL;
}

static void summarise(const void *state, struct input_summary *summary)
{
    const struct ctf_reader *reader = state;
    *summary = (struct input_summary){
        .start = reader->start,
        .attributes = reader->facts,
        .attribute_count = reader->fact_count,
        .end = reader->now,
        .bytes = reader->folder.bytes,
        .complete = !reader->common.damage.count,
    };
}

static struct error *list_types(void *state, const struct event_type *const **types, size_t *count)
{
    struct ctf_reader *reader = state;
    reader->types.count = 0;
    bool is_listed = ARRAY_PUSH(&reader->types, &lost_type);
    for (size_t i = 0; i < reader->folder.schemas.count; i++) {
        const struct ctf_schema *schema = reader->folder.schemas.items[i];
        for (size_t j = 0; is_listed && j < schema->events.count; j++)
            is_listed = ARRAY_PUSH(&reader->types, &schema->events.items[j]->known.type);
    }
    *types = reader->types.items;
    *count = reader->types.count;
    return is_listed ? NULL : error_no_memory();
}

static struct error *run(void *state, const struct consumer *consumer)
{
    struct ctf_reader *reader = state;
    reader->consumer = consumer;
    return ctf_deliver_all(reader);
}

const struct input_format ctf_format = {
    .claims = claims,
    .open = open_reader,
    .close = close_reader,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = damage,
};
