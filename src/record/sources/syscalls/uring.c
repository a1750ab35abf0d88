/*
 * Joins each completion of io_uring to its submission.
 *
 * Most completions name the kernel's request. Those of a multishot operation, and those that found
 * the queue full, have only the program's `user_data`, which identifies the operation only if no
 * other pending one of the ring has the same. An operation that is told to skip its completion has
 * none when it succeeds; it is emitted, without a result, once the kernel reuses its request.
 */
#include "record/sources/syscalls/uring.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>

#include "base/buffer.h"
#include "model/call_errors.h"
#include "model/own_types.h"
#include "record/sources/syscalls/uring_wire.h"

_Static_assert(sizeof(struct uring_entry) == sizeof(struct io_uring_sqe), "it is a copy of one");

struct uring_operation {
    TAILQ_ENTRY(uring_operation) link;
    struct uring_operation *next_alike, *previous_alike; /* a circle of those with its user_data */
    struct uring_identity identity;
    struct uring_entry entry;
    bool has_entry;
    bool has_reported; /* a multishot one, or one that was left behind */
    bool is_left;      /* by its process; the kernel is about to cancel it */
    int32_t pid, tid;
    uint64_t since;     /* its submission, or its latest completion */
    struct buffer text; /* the file's name, then the path */
    size_t name_length;
    enum value_state path_state;
};

enum uring_field {
    FIELD_OPERATION,
    FIELD_FD,
    FIELD_SLOT,
    FIELD_FILE,
    FIELD_PATH,
    FIELD_OFFSET,
    FIELD_LENGTH,
    FIELD_BUFFERS,
    FIELD_RESULT,
    FIELD_ERROR,
    FIELD_MORE,
    FIELD_DURATION,
    FIELD_PENDING,
    FIELD_USER_DATA,
    FIELD_COUNT,
};

#define LABEL(name, number, traits) {#name, number},
#define TRAITS(name, number, traits) [number] = (traits),
static const struct label operation_labels[] = {EACH_URING_OPERATION(LABEL)};
static const uint8_t operation_traits[UINT8_MAX + 1] = {EACH_URING_OPERATION(TRAITS)};

static const struct field fields[FIELD_COUNT] = {
    {"operation", KIND_ENUM, LABELS(operation_labels)},
    {"fd", KIND_SIGNED},
    {"slot", KIND_UNSIGNED},
    {"file", KIND_STRING},
    {"path", KIND_STRING},
    {"offset", KIND_SIGNED},
    {"length", KIND_UNSIGNED},
    {"buffers", KIND_UNSIGNED},
    {"ret", KIND_SIGNED},
    {"error", KIND_STRING},
    {"more", KIND_BOOL},
    {"dur", KIND_UNSIGNED, DISPLAY_DURATION},
    {"pending", KIND_UNSIGNED, DISPLAY_DURATION},
    {"user_data", KIND_UNSIGNED, DISPLAY_HEX},
};
static const struct event_type uring_type = {EVENT_IO_URING, FIELDS(fields)};

static uint64_t user_data_key(const struct uring_identity *identity)
{
    return identity->ring * 0x9e3779b97f4a7c15ULL ^ identity->user_data;
}

static void begin_values(struct value *values, uint64_t user_data)
{
    for (size_t i = 0; i < FIELD_COUNT; i++)
        values[i] = value_missing(VALUE_ABSENT);
    values[FIELD_OPERATION] = value_missing(VALUE_UNKNOWN);
    values[FIELD_USER_DATA] = value_unsigned(user_data);
}

static void add_submission(struct value *values, const struct uring_operation *operation)
{
    const struct uring_entry *entry = &operation->entry;
    unsigned traits = operation->has_entry ? operation_traits[entry->operation] : 0;
    const char *text = (const char *)operation->text.data;
    values[FIELD_OPERATION] = value_signed(entry->operation);
    if (entry->operation == URING_CLOSE && entry->slot)
        values[FIELD_SLOT] = value_unsigned(entry->slot - 1);
    else if (traits & URING_FILE && entry->flags & URING_FIXED_FILE)
        values[FIELD_SLOT] = value_unsigned((uint32_t)entry->fd);
    else if (traits & URING_FILE && !(traits & URING_PATH && entry->fd == AT_FDCWD))
        values[FIELD_FD] = value_signed(entry->fd);
    if (operation->identity.file && operation->name_length)
        values[FIELD_FILE] = value_bytes(text, operation->name_length);
    if (traits & URING_PATH) {
        values[FIELD_PATH] = value_bytes(text ? text + operation->name_length : "",
                                         operation->text.size - operation->name_length);
        values[FIELD_PATH].state = operation->path_state;
    }
    if (traits & URING_OFFSET)
        values[FIELD_OFFSET] = value_unsigned(entry->offset);
    if (traits & (URING_LENGTH | URING_VECTOR))
        values[traits & URING_LENGTH ? FIELD_LENGTH : FIELD_BUFFERS] =
            value_unsigned(entry->length);
}

static void emit(struct uring_work *work, uint64_t ts, int32_t cpu, int32_t pid, int32_t tid,
                 const struct value *values)
{
    session_emit(work->session, &(struct event){.ts = ts,
                                                .type = &uring_type,
                                                .values = values,
                                                .task = session_task(work->session, pid, tid),
                                                .cpu = cpu});
}

static void forget(struct uring_work *work, struct uring_operation *operation)
{
    uint64_t key = user_data_key(&operation->identity);
    map_remove(&work->by_request, operation->identity.request);
    map_remove(&work->by_user_data, key);
    operation->next_alike->previous_alike = operation->previous_alike;
    operation->previous_alike->next_alike = operation->next_alike;
    if (operation->next_alike != operation &&
        !map_put(&work->by_user_data, key, operation->next_alike))
        session_fail(work->session, error_no_memory());
    TAILQ_REMOVE(&work->pending, operation, link);
    TAILQ_INSERT_HEAD(&work->spare, operation, link);
}

/* One that may have completed unseen is not said to be pending. */
static void emit_unfinished(struct uring_work *work, struct uring_operation *operation, uint64_t ts,
                            bool is_pending)
{
    struct value values[FIELD_COUNT];
    begin_values(values, operation->identity.user_data);
    add_submission(values, operation);
    bool is_doubted = operation->since <= work->doubted_until;
    if (is_pending && !is_doubted && !(operation->entry.flags & IOSQE_CQE_SKIP_SUCCESS))
        values[FIELD_PENDING] = value_unsigned(ts - MIN(ts, operation->since));
    if (!is_doubted && !operation->has_reported)
        emit(work, ts, CPU_UNKNOWN, operation->pid, operation->tid, values);
    operation->has_reported = true;
}

static void give_up(struct uring_work *work, struct uring_operation *operation, uint64_t ts)
{
    emit_unfinished(work, operation, ts, false);
    forget(work, operation);
}

void uring_give_up(struct uring_work *work, int32_t pid, uint64_t ts)
{
    for (struct uring_operation *operation = TAILQ_FIRST(&work->pending); operation;
         operation = TAILQ_NEXT(operation, link)) {
        if (!pid || operation->pid == pid) {
            emit_unfinished(work, operation, ts, true);
            operation->is_left = true;
        }
    }
}

static bool take_pieces(struct uring_work *work, const struct kernel_record *record,
                        struct uring_operation *operation)
{
    const struct piece_header *path = NULL;
    file_names_begin(work->names);
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        if (piece->kind == PIECE_MEMORY)
            path = piece;
        else
            file_names_add(work->names, piece);
    }
    operation->text.size = 0;
    if (work->names->count)
        buffer_append(&operation->text, work->names->files[0].name, work->names->files[0].length);
    operation->name_length = operation->text.size;
    operation->path_state = VALUE_UNREADABLE;
    if (path && !(path->detail & MEMORY_FAULT)) {
        buffer_append(&operation->text, path + 1, path->size - sizeof *path);
        operation->path_state = path->detail & MEMORY_CUT ? VALUE_TRUNCATED : VALUE_PRESENT;
    }
    return !operation->text.failed;
}

static bool add_pending(struct uring_work *work, const struct kernel_record *record)
{
    const struct submission_record *submission = (const void *)record->header;
    struct uring_operation *operation = TAILQ_FIRST(&work->spare);
    if (operation)
        TAILQ_REMOVE(&work->spare, operation, link);
    else if (!(operation = calloc(1, sizeof *operation)))
        return false;
    *operation = (struct uring_operation){
        .next_alike = operation,
        .previous_alike = operation,
        .identity = submission->identity,
        .entry.operation = (uint8_t)submission->header.piece.detail,
        .has_entry = submission->header.piece.size == sizeof *submission,
        .pid = (int32_t)submission->header.pid,
        .tid = (int32_t)submission->header.tid,
        .since = submission->header.ts,
        .text = operation->text,
    };
    if (operation->has_entry)
        operation->entry = submission->entry;
    TAILQ_INSERT_TAIL(&work->pending, operation, link);
    uint64_t key = user_data_key(&operation->identity);
    struct uring_operation *alike = map_get(&work->by_user_data, key);
    if (alike) {
        operation->next_alike = alike;
        operation->previous_alike = alike->previous_alike;
        operation->previous_alike->next_alike = operation;
        alike->previous_alike = operation;
    }
    return map_put(&work->by_user_data, key, operation) &&
           map_put(&work->by_request, operation->identity.request, operation) &&
           take_pieces(work, record, operation);
}

static void on_submission(void *state, const struct kernel_record *record)
{
    struct uring_work *work = state;
    const struct submission_record *submission = (const void *)record->header;
    struct uring_operation *earlier = map_get(&work->by_request, submission->identity.request);
    if (earlier)
        give_up(work, earlier, record->header->ts);
    bool has_names = work->names || ((work->names = calloc(1, sizeof *work->names)) &&
                                     file_names_init(work->names, 1));
    if (!has_names || !add_pending(work, record))
        session_fail(work->session, error_no_memory());
}

/* NULL if its submission was not seen, or is not certain. */
static struct uring_operation *find_submission(struct uring_work *work,
                                               const struct completion_record *completion)
{
    const struct uring_identity *identity = &completion->identity;
    struct uring_operation *operation = identity->request
                                            ? map_get(&work->by_request, identity->request)
                                            : map_get(&work->by_user_data, user_data_key(identity));
    if (!operation)
        return NULL;
    bool is_same = operation->identity.ring == identity->ring &&
                   operation->identity.user_data == identity->user_data;
    if (!identity->request)
        return is_same && operation->next_alike == operation ? operation : NULL;
    /* After a loss, the request may since have served another operation that looks the same. */
    if (is_same && operation->entry.operation == completion->header.piece.detail &&
        operation->since > work->doubted_until)
        return operation;
    give_up(work, operation, completion->header.ts);
    return NULL;
}

static void on_completion(void *state, const struct kernel_record *record)
{
    struct uring_work *work = state;
    const struct completion_record *completion = (const void *)record->header;
    const struct record_header *header = record->header;
    /* This one only says that the buffer of a send without a copy is free again. */
    if (completion->flags & IORING_CQE_F_NOTIF)
        return;
    struct value values[FIELD_COUNT];
    begin_values(values, completion->identity.user_data);
    values[FIELD_RESULT] = value_signed(completion->result);
    const char *error =
        call_failed(completion->result) ? call_error_describe(-completion->result).name : NULL;
    if (error)
        values[FIELD_ERROR] = value_text(error);
    /* A request that comes with its completion is over, unless a notification is still to come. */
    bool has_more = completion->flags & IORING_CQE_F_MORE && !completion->identity.request;
    if (has_more)
        values[FIELD_MORE] = value_unsigned(true);
    struct uring_operation *operation = find_submission(work, completion);
    if (!operation) {
        if (completion->identity.request)
            values[FIELD_OPERATION] = value_signed(header->piece.detail);
        return emit(work, header->ts, record->cpu, (int32_t)header->pid, (int32_t)header->tid,
                    values);
    }
    if (operation->is_left)
        return forget(work, operation);
    /* In a chain, an earlier operation may have put another file in the place that was named. */
    if (completion->identity.file && completion->identity.file != operation->identity.file)
        operation->identity.file = 0;
    add_submission(values, operation);
    if (operation->since > work->doubted_until)
        values[FIELD_DURATION] = value_unsigned(header->ts - MIN(header->ts, operation->since));
    emit(work, header->ts, record->cpu, operation->pid, operation->tid, values);
    operation->since = header->ts;
    operation->has_reported = true;
    if (!has_more)
        forget(work, operation);
}

void uring_init(struct uring_work *work, struct session *session)
{
    work->session = session;
    TAILQ_INIT(&work->pending);
    TAILQ_INIT(&work->spare);
}

void uring_deinit(struct uring_work *work)
{
    TAILQ_CONCAT(&work->spare, &work->pending, link);
    for (struct uring_operation *next, *operation = TAILQ_FIRST(&work->spare); operation;
         operation = next) {
        next = TAILQ_NEXT(operation, link);
        buffer_deinit(&operation->text);
        free(operation);
    }
    map_deinit(&work->by_request);
    map_deinit(&work->by_user_data);
    if (work->names)
        file_names_deinit(work->names);
    free(work->names);
}

/* A line applies if the kernel has its tracepoint, with that many arguments. */
static const struct uring_hook {
    const char *program, *tracepoint;
    int arguments;
} hooks[] = {
    /* Completions come first, so that no submission is seen whose completion is then missed. */
    {"on_completion", "io_uring_complete", 3},   {"on_old_completion", "io_uring_complete", 7},
    {"on_overflow", "io_uring_cqe_overflow", 5}, {"on_submission", "io_uring_submit_req", 1},
    {"on_submission", "io_uring_submit_sqe", 2},
};

static bool applies(const struct uring_work *work, const struct uring_hook *hook)
{
    return kernel_tracepoint_arguments(work->session, hook->tracepoint) == hook->arguments;
}

void uring_choose_programs(const struct uring_work *work, struct bpf_object *object,
                           const struct kernel_layout *kernel, bool is_wanted)
{
    is_wanted = is_wanted && kernel->offsets.io_kiocb_cqe && kernel->offsets.io_ring_ctx_sq_sqes;
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(object, hooks[i].program);
        bpf_program__set_autoload(program, false);
        bpf_program__set_autoattach(program, false);
    }
    for (size_t i = 0; is_wanted && i < COUNT_OF(hooks); i++)
        if (applies(work, &hooks[i]))
            bpf_program__set_autoload(bpf_object__find_program_by_name(object, hooks[i].program),
                                      true);
}

struct error *uring_attach(struct uring_work *work, struct bpf_object *object)
{
    kernel_on_record(work->session, RECORD_SUBMISSION, on_submission, work);
    kernel_on_record(work->session, RECORD_COMPLETION, on_completion, work);
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(object, hooks[i].program);
        if (!bpf_program__autoload(program) || !applies(work, &hooks[i]))
            continue;
        struct bpf_link *link = bpf_program__attach_raw_tracepoint(program, hooks[i].tracepoint);
        if (!link)
            return error_system(errno, "cannot attach to the tracepoint %s", hooks[i].tracepoint);
        TRY(kernel_keep_link(work->session, link));
        TRY(kernel_count_skips(work->session, bpf_program__fd(program)));
    }
    return NULL;
}
