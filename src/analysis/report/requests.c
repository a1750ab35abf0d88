#include "analysis/report/requests.h"

#include <stdio.h>
#include <xxhash.h>

enum {
    NAME_SIZE_MAX = 1024,
};

static const struct recent_program *find_program(struct request_totals *table,
                                                 const struct replay_thread *thread)
{
    const struct replay_process *process = thread ? thread->process : NULL;
    struct value command = process && process->command.size
                               ? value_bytes(process->command.data, process->command.size)
                               : value_text(thread ? thread->task.comm : "");
    uint64_t hash = XXH3_64bits(command.data, command.length);
    struct recent_program *recent = &table->recent[hash % RECENT_PROGRAMS];
    if (recent->command_hash == hash)
        return recent;
    *recent = (struct recent_program){hash, .name = process_name_of(process)};
    if (!*recent->name.program && thread)
        snprintf(recent->name.program, sizeof recent->name.program, "%s", thread->task.comm);
    recent->name_hash = XXH3_64bits(recent->name.program, strlen(recent->name.program));
    return recent;
}

static struct request_row *add_row(struct request_totals *table, uint64_t key,
                                   struct request_row initial)
{
    struct arena *arena = &table->arena;
    initial.name.length = MIN(initial.name.length, (uint32_t)NAME_SIZE_MAX);
    initial.name.data = arena_copy(arena, initial.name.data, initial.name.length);
    initial.program = arena_copy_text(arena, initial.program);
    struct request_row *row = arena_copy(arena, &initial, sizeof initial);
    return row && row->name.data && row->program && ARRAY_PUSH(&table->rows, row) &&
                   map_put(&table->by_key, key, row)
               ? row
               : NULL;
}

static struct request_row *find_row(struct request_totals *table,
                                    const struct replay_request *request)
{
    const struct recent_program *program = find_program(table, request->thread);
    const struct host *host = request->event->host;
    uint64_t parts[] = {program->name_hash, (uintptr_t)host, request->role, request->protocol};
    uint64_t key = XXH3_64bits_withSeed(request->name.data, request->name.length,
                                        XXH3_64bits(parts, sizeof parts));
    struct request_row *row = map_get(&table->by_key, key);
    if (LIKELY(row))
        return row;
    if (table->rows.count >= REQUEST_NAMES_MAX)
        return map_get(&table->by_key, request->role)
                   ?: add_row(
                          table, request->role,
                          (struct request_row){value_text("(others)"), "", NULL, request->role});
    const char *protocol = field_label(&request_type.fields[REQUEST_PROTOCOL], request->protocol);
    return add_row(
        table, key,
        (struct request_row){request->name, program->name.program, host, request->role, protocol});
}

bool request_totals_add(struct request_totals *table, const struct replay_request *request)
{
    struct request_row *row = find_row(table, request);
    if (!row)
        return false;
    if (request->extent != EXTENT_WHOLE) {
        row->unanswered++;
        row->longest_unanswered = MAX(row->longest_unanswered, request->end - request->start);
        return true;
    }
    row->errors += request->has_failed;
    row->has_queued |= value_exists(&request->event->values[REQUEST_QUEUED]);
    row->queued = add_saturating(row->queued, request->queued);
    return distribution_add(&row->durations, request->end - request->start);
}

bool request_totals_add_summary(struct request_totals *table, const struct request_summary *summary)
{
    struct request_row *row = find_row(table, &summary->kind);
    if (!row)
        return false;
    row->has_queued |= summary->kind.has_queued;
    row->queued = add_saturating(row->queued, summary->kind.queued);
    return distribution_add_summary(&row->durations, summary);
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct request_row *left = *(struct request_row *const *)left_pointer;
    const struct request_row *right = *(struct request_row *const *)right_pointer;
    if (left->role != right->role)
        return left->role == REQUEST_SERVED ? -1 : 1;
    if (left->durations.total != right->durations.total)
        return left->durations.total > right->durations.total ? -1 : 1;
    return strcmp(left->name.data, right->name.data) ?: strcmp(left->program, right->program);
}

void request_totals_sort(struct request_totals *table)
{
    if (table->rows.count)
        qsort(table->rows.items, table->rows.count, sizeof(void *), compare_rows);
}

void request_totals_deinit(struct request_totals *table)
{
    for (size_t i = 0; i < table->rows.count; i++)
        free(table->rows.items[i]->durations.buckets.items);
    free(table->rows.items);
    map_deinit(&table->by_key);
    arena_deinit(&table->arena);
    *table = (struct request_totals){0};
}
