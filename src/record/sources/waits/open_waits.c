#include "record/sources/waits/open_waits.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stddef.h>
#include <sys/uio.h>

#include "base/map.h"
#include "base/memory.h"
#include "record/sources/common/stack_mappings_wire.h"
#include "record/sources/waits/locks.h"
#include "runtimes/cpython/capture.h"

/* Beyond this, stacks get their first user frame only. */
#define MEMORY_MAX ((size_t)64 << 20)

struct error *read_thread_reports(const struct bpf_link *iterator, struct buffer *reports)
{
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(iterator));
    for (ssize_t size = -1; size;) {
        size_t most = 16 * sizeof(struct thread_report);
        uint8_t *room = buffer_room(reports, most);
        if (!room)
            return error_no_memory();
        size = fd < 0 ? -1 : read(fd, room, most);
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return error_system(errno, "cannot list the threads that are waiting");
        reports->size += (size_t)MAX(size, 0);
    }
    return NULL;
}

struct error *open_waits_note(const struct bpf_link *iterator, struct buffer *lock_waits)
{
    /* The first pass learns the ids of all the processes that may hold a file lock. */
    AUTO_BUFFER struct buffer reports = {0};
    TRY(read_thread_reports(iterator, &reports));
    bool names_files = false;
    for (size_t at = 0; at < reports.size; at += sizeof(struct thread_report))
        names_files |=
            is_file_lock(&((struct thread_report *)(reports.data + at))->record.wait.lock);
    if (names_files) {
        reports.size = 0;
        TRY(read_thread_reports(iterator, &reports));
    }
    for (size_t at = 0; at < reports.size; at += sizeof(struct thread_report)) {
        struct wait_record *record = &((struct thread_report *)(reports.data + at))->record;
        lock_read_memory(&record->wait.lock, (int32_t)record->header.tid);
        buffer_append(lock_waits, record, sizeof *record);
    }
    return lock_waits->failed ? error_no_memory() : NULL;
}

/* Each piece starts at a multiple of 8, as in a ring. */
static void add_piece(struct buffer *records, struct piece_header header, const void *data,
                      size_t size)
{
    header.size = (__u16)(sizeof header + size);
    buffer_append(records, &header, sizeof header);
    buffer_append(records, data, size);
    buffer_append(records, &(uint64_t){0}, -size % 8);
}

static void add_memory(struct buffer *records, const struct thread_report *report)
{
    uint64_t sp = SAVED_STACK_POINTER(report->saved) & ~UINT64_C(7);
    uint64_t end = ALIGN_UP(report->stack_top ? report->stack_top : sp + STACK_COPY_BLIND, 8);
    end = MIN(end, sp + STACK_COPY_MAX);
    struct stack_memory_piece memory = {.address = sp - STACK_RED_ZONE};
    while (memory.address < end && records->size < memory_fit(MEMORY_MAX)) {
        size_t size = MIN(STACK_PAGE_SIZE - memory.address % STACK_PAGE_SIZE, end - memory.address);
        struct iovec here = {memory.bytes, size};
        struct iovec there = {(void *)(uintptr_t)memory.address, size};
        if (process_vm_readv((pid_t)report->record.header.tid, &here, 1, &there, 1, 0) ==
            (ssize_t)size)
            add_piece(records,
                      (struct piece_header){.kind = STACK_PIECE_MEMORY, .part = PART_STACK},
                      &memory.address, sizeof memory.address + size);
        else if (memory.address >= sp)
            return;
        memory.address += size;
    }
}

struct waiting_python {
    struct buffer *records;
    pid_t tid;
};

static bool read_python(void *context, uint64_t address, void *to, size_t size)
{
    struct iovec here = {to, size}, there = {(void *)(uintptr_t)address, size};
    return process_vm_readv(((struct waiting_python *)context)->tid, &here, 1, &there, 1, 0) ==
           (ssize_t)size;
}

static bool keep_python(void *context, const void *item, size_t size)
{
    struct buffer *records = ((struct waiting_python *)context)->records;
    if (records->size >= memory_fit(MEMORY_MAX))
        return false;
    add_piece(records, (struct piece_header){.kind = STACK_PIECE_RUNTIME, .part = PART_STACK}, item,
              size);
    return true;
}

static void add_lock_file(struct buffer *records, const struct wait_record *record)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%u/fd/%u", record->header.tid, record->wait.lock.fd);
    struct code_piece path = {0};
    ssize_t length = readlink(link, path.names, CODE_NAMES_MAX);
    if (length <= 0 || path.names[0] != '/')
        return;
    /* It counts as one component, without its first slash. */
    memmove(path.names, path.names + 1, (size_t)length);
    path.names_size = (__u16)length;
    path.path_is_whole = true;
    add_piece(records, (struct piece_header){.kind = CODE_FILE, .part = PART_PIECE}, &path.start,
              offsetof(struct code_piece, names) - sizeof path.piece +
                  ALIGN_UP((size_t)length, 8U));
}

static void add_record(struct buffer *records, const struct thread_report *report, uint64_t ts)
{
    struct wait_record record = report->record;
    record.header.piece = (struct piece_header){sizeof record, RECORD_WAIT, PART_HEAD};
    record.header.ts = ts;
    lock_read_memory(&record.wait.lock, (int32_t)record.header.tid);
    buffer_append(records, &record, sizeof record);
    struct piece_header piece = {.kind = STACK_PIECE_KERNEL, .part = PART_STACK};
    add_piece(records, piece, report->kernel, report->kernel_size);
    if (is_file_lock(&record.wait.lock))
        add_lock_file(records, &record);
    if (!report->saved[SAVED_IP])
        return;
    piece.kind = STACK_PIECE_REGISTERS;
    add_piece(records, piece, report->saved, sizeof report->saved);
    add_memory(records, report);
    if (!SAVED_MODE_IS_NATIVE(report->saved[SAVED_MODE]))
        return;
    struct waiting_python thread = {records, (pid_t)record.header.tid};
    python_capture_frames(&(struct python_capture){read_python, keep_python, &thread},
                          report->thread_pointer);
}

static struct wait_record *record_of(const struct open_waits *open, const struct open_wait *wait)
{
    return (void *)(open->records.data + wait->start);
}

static void drop_stack(struct open_waits *open, struct open_wait *wait)
{
    struct piece_header *kernel = (void *)(record_of(open, wait) + 1);
    record_of(open, wait)->wait.lock.kind = LOCK_NONE;
    kernel->size = sizeof *kernel;
    kernel->detail = STACK_USER_MISSING;
    wait->end = wait->start + sizeof(struct wait_record) + sizeof *kernel;
}

/* A copy is of the wait only if the thread has still not run after it was made. */
static struct error *drop_stale_stacks(struct open_waits *open, const struct bpf_link *iterator)
{
    AUTO_BUFFER struct buffer reports = {0};
    TRY(read_thread_reports(iterator, &reports));
    CLEANUP(map_deinit) struct map waiting = {0};
    for (size_t index = 0; index < reports.size / sizeof(struct thread_report); index++) {
        struct thread_report *report = (struct thread_report *)reports.data + index;
        if (report->is_still_waiting && !map_put(&waiting, report->record.header.tid, report))
            return error_no_memory();
    }
    for (size_t index = 0; index < open->waits.count; index++) {
        struct open_wait *wait = &open->waits.items[index];
        if (!map_get(&waiting, record_of(open, wait)->header.tid))
            drop_stack(open, wait);
    }
    return NULL;
}

struct error *open_waits_collect(struct open_waits *open, const struct bpf_link *iterator,
                                 uint64_t ts)
{
    AUTO_BUFFER struct buffer reports = {0};
    TRY(read_thread_reports(iterator, &reports));
    for (size_t index = 0; index < reports.size / sizeof(struct thread_report); index++) {
        size_t start = open->records.size;
        add_record(&open->records, (const struct thread_report *)reports.data + index, ts);
        if (open->records.failed ||
            !ARRAY_PUSH(&open->waits, (struct open_wait){start, open->records.size}))
            return error_no_memory();
    }
    return open->waits.count ? drop_stale_stacks(open, iterator) : NULL;
}

struct kernel_record open_waits_record(const struct open_waits *open, size_t index)
{
    const struct open_wait *wait = &open->waits.items[index];
    return (struct kernel_record){
        .header = &record_of(open, wait)->header,
        .cpu = CPU_UNKNOWN,
        .ring_data = open->records.data,
        .ring_mask = UINT64_MAX,
        .pieces_start = wait->start + sizeof(struct wait_record),
        .pieces_end = wait->end,
        .has_stack = true,
    };
}

void open_waits_deinit(struct open_waits *open)
{
    buffer_deinit(&open->records);
    free(open->waits.items);
    *open = (struct open_waits){0};
}
