#include "input/perf_data/perf_data.h"

#include <linux/perf_event.h>
#include <sys/utsname.h>

#include "input/native/native.h"
#include "input/perf_data/reader.h"

static bool is_signature(const uint8_t *head)
{
    return !memcmp(head, "PERFILE2", 8) || !memcmp(head, "2ELIFREP", 8) ||
           !memcmp(head, "PERFFILE", 8);
}

static bool claims(const struct input_file *file)
{
    if (!file->is_folder)
        return is_signature(file->head);
    uint8_t head[8];
    const struct folder_member *data = input_folder_find(&file->folder, "data");
    return data && input_folder_read(&file->folder, data, head, sizeof head, 0) == sizeof head &&
           is_signature(head);
}

static void close_reader(void *state)
{
    struct perf_reader *reader = state;
    for (size_t i = 0; i < reader->members.count; i++)
        close(reader->members.items[i]->fd);
    free(reader->members.items);
    free(reader->survey.cpu_times.items);
    free(reader->ordering.floors.items);
    free(reader->types.items);
    free(reader->sample_values.elements.items);
    ftrace_values_deinit(&reader->tracepoint_values);
    map_deinit_and_free(&reader->readings);
    perf_queue_deinit(&reader->ordering.queue);
    unwinder_destroy_scoped(&reader->stacks.unwinder);
    perf_machine_deinit(&reader->machine);
    perf_counters_deinit(&reader->counters);
    perf_records_deinit(&reader->records);
    damage_deinit(&reader->damage);
    damage_deinit(&reader->repeated_damage);
    free(reader);
}
DEFINE_CLEANUP(struct perf_reader, close_reader)

static const char *fact(const struct perf_reader *reader, const char *key)
{
    return attribute_find(reader->facts, reader->fact_count, key);
}

/* A file that has lost its end names no host. Inodes and the kernel's address must still agree. */
static bool is_this_host(const struct perf_reader *reader)
{
    struct utsname here;
    const char *host = fact(reader, "host"), *release = fact(reader, "kernel");
    return uname(&here) == 0 && (!host || !strcmp(host, here.nodename)) &&
           (!release || !strcmp(release, here.release));
}

static struct error *damage(void *state)
{
    struct perf_reader *reader = state;
    uint64_t cut_at = reader->records.cut_at;
    return damage_report(&reader->damage, reader->file->name, !cut_at && !reader->is_unfinished,
                         cut_at ? cut_at : reader->bytes);
}

static struct error *check_contents(struct perf_reader *reader)
{
    const struct perf_survey *survey = &reader->survey;
    const char *name = reader->file->name;
    if (!reader->counters.all.count)
        return error_create(ERROR_DAMAGED, "%s is cut short or damaged: it describes no events",
                            name);
    if (survey->has_counts && !survey->samples)
        return error_failed("%s holds the counts of `perf stat record`, which are not supported\n"
                            "read it with: perf stat report",
                            name);
    if (survey->has_hardware_trace) {
        struct error *error =
            error_failed("%s holds a hardware trace (AUXTRACE, such as Intel PT or Arm SPE), which "
                         "is not supported\n"
                         "turn it into samples first: perf inject --itrace --strip",
                         name);
        if (!survey->samples)
            return error;
        input_file_warn(reader->file, "%s", error->message);
        error_destroy(error);
    }
    if (!survey->samples)
        input_file_warn(reader->file, "%s holds no samples", name);
    else if (!(reader->counters.all.items[0]->sample_type & PERF_SAMPLE_TIME))
        input_file_warn(reader->file,
                        "the samples in %s have no times, and are shown at 0\n"
                        "to have them, record with: perf record -T",
                        name);
    return NULL;
}

/* A pipe has yet to show which counters have samples, and a group's members have none of their own.
 */
static struct error *choose_sample_event(struct perf_reader *reader)
{
    const char *best = NULL;
    for (size_t i = 0; i < reader->counters.all.count; i++) {
        struct perf_counter *counter = reader->counters.all.items[i];
        TRY(perf_counters_describe(&reader->counters, counter));
        if (counter->has_samples || reader->is_streamed || counter->sample_type & PERF_SAMPLE_READ)
            best = native_choose_sample_event(best, &counter->known.type);
    }
    return best ? perf_set_fact(reader, "sample_event", best) : NULL;
}

/*
 * With `perf record -C`, the counters that tell of switches are open on fewer CPUs than were
 * online. The file's own list of CPUs will not do, since a newer perf follows mappings on all of
 * them.
 */
static struct error *note_missing_cpus(struct perf_reader *reader)
{
    size_t recorded = 0, online = strtoul(fact(reader, "cpus") ?: "0", NULL, 10);
    for (size_t i = 0; i < reader->counters.all.count; i++) {
        const struct perf_counter *counter = reader->counters.all.items[i];
        if (counter_has(counter, COUNTER_CONTEXT_SWITCH) ||
            (counter->format && strcmp(counter->format->name, "sched_switch") == 0))
            recorded = MAX(recorded, counter->id_count);
    }
    if (!recorded || recorded >= online || strcmp(fact(reader, "scope") ?: "", "threads") == 0)
        return NULL;
    char text[48];
    snprintf(text, sizeof text, "%zu of %zu", online - recorded, online);
    return perf_set_fact(reader, ATTRIBUTE_MISSING_CPUS, text);
}

static struct error *open_reader(struct input_file *file, void **state)
{
    CLEANUP(close_reader_scoped) struct perf_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory();
    reader->file = file;
    reader->stacks.machine = &reader->machine;
    TRY(images_init(&reader->machine.images, file));
    TRY(unwinder_create(&reader->stacks.unwinder));
    TRY(perf_set_fact(reader, "format", "perf.data"));
    TRY(perf_read_header(reader));
    TRY(perf_survey(reader));
    TRY(check_contents(reader));
    TRY(choose_sample_event(reader));
    /* Older files have no list of threads, but only a command's counters wait for its exec. */
    if (counter_has(reader->counters.all.items[0], COUNTER_ENABLE_ON_EXEC))
        TRY(perf_set_fact(reader, "scope", "threads"));
    TRY(note_missing_cpus(reader));
    reader->machine.images.is_this_host = is_this_host(reader);
    reader->stacks.architecture = fact(reader, "architecture");
    *state = TAKE(reader);
    return NULL;
}

static void summarise(const void *state, struct input_summary *summary)
{
    const struct perf_reader *reader = state;
    *summary = (struct input_summary){
        .start = reader->start,
        .attributes = reader->facts,
        .attribute_count = reader->fact_count,
        .end = reader->end,
        .bytes = reader->is_streamed ? reader->file->offset : reader->bytes,
        .complete = !reader->damage.count && !reader->records.cut_at && !reader->is_unfinished,
    };
}

static struct error *list_types(void *state, const struct event_type *const **types, size_t *count)
{
    struct perf_reader *reader = state;
    if (!ARRAY_RESERVE(&reader->types, reader->counters.all.count + 1))
        return error_no_memory();
    for (*count = 0; *count < reader->counters.all.count; ++*count) {
        struct perf_counter *counter = reader->counters.all.items[*count];
        TRY(perf_counters_describe(&reader->counters, counter));
        /* A copy, since a run may add a field for the side band. */
        reader->types.items[*count] =
            arena_copy(&reader->counters.arena, &counter->known.type, sizeof counter->known.type);
        if (!reader->types.items[*count])
            return error_no_memory();
    }
    reader->types.items[(*count)++] = &lost_type;
    *types = reader->types.items;
    return NULL;
}

static struct error *run(void *state, const struct consumer *consumer)
{
    struct perf_reader *reader = state;
    reader->consumer = reader->records.consumer = consumer;
    reader->machine.images.namer = consumer->namer;
    return perf_deliver_all(reader);
}

const struct input_format perf_data_format = {
    .claims = claims,
    .open = open_reader,
    .close = close_reader,
    .summarise = summarise,
    .list_types = list_types,
    .run = run,
    .damage = damage,
};
