/*
 * Reports each submission and each completion of io_uring; uring.c joins them. The programs keep no
 * state, and run only where some process uses io_uring.
 *
 * The tracepoint of a submission gives the kernel's request, whose layout changes with each release
 * and each operation. The entry that it was made from has a fixed layout, and is still in the ring,
 * so that is what is copied.
 */
#pragma once

#include "record/sources/common/target.bpf.h"
#include "record/sources/syscalls/describe.bpf.h"
#include "record/sources/syscalls/uring_wire.h"

#define URING_BIT(number, traits, trait)                                                           \
    | ((traits) & (trait) && (number) < 64 ? 1ULL << (number) % 64 : 0)
#define HAS_FILE_BIT(name, number, traits) URING_BIT(number, traits, URING_FILE)
#define HAS_PATH_BIT(name, number, traits) URING_BIT(number, traits, URING_PATH)
#define OPERATION_IN(bit, operation)                                                               \
    ((operation) < 64 && (0 EACH_URING_OPERATION(bit)) >> (operation)&1)

#define SETUP_SQE128 (1U << 10)
#define FILE_POINTER_FLAGS 7ULL

/* The kernel has just taken the entry before its head. */
static __always_inline __u64 entry_address(__u64 uring)
{
    __u64 index = (READ_AS(__u32, io_ring_ctx, uring, cached_sq_head) - 1) &
                  (READ_AS(__u32, io_ring_ctx, uring, sq_entries) - 1);
    __u64 indexes = READ(io_ring_ctx, uring, sq_array);
    if (indexes)
        index = READ_AT(__u32, indexes + index * sizeof(__u32));
    if (READ_AS(__u32, io_ring_ctx, uring, flags) & SETUP_SQE128)
        index *= 2;
    return READ(io_ring_ctx, uring, sq_sqes) + index * sizeof(struct uring_entry);
}

/* From Linux 6.13, the table points to a node for each file. */
static __always_inline __u64 registered_file(__u64 uring, __u32 slot)
{
    bool has_nodes = OFFSET(io_ring_ctx, nodes);
    __u64 count = has_nodes ? OFFSET(io_ring_ctx, node_count) : OFFSET(io_ring_ctx, nr_user_files);
    if (!count || slot >= READ_AT(__u32, uring + count))
        return 0;
    __u64 table = has_nodes ? READ(io_ring_ctx, uring, nodes) : READ(io_ring_ctx, uring, files);
    __u64 file = READ_AT(__u64, table + slot * sizeof file);
    return (has_nodes && file ? READ(io_rsrc_node, file, file_ptr) : file) & ~FILE_POINTER_FLAGS;
}

/* Sends the whole name each time: what a ring remembers of paths is for the records of calls. */
static __always_inline void name_file(struct capture *capture, struct ring *ring, __u64 file)
{
    union description *out = reserve(capture, ring, sizeof *out);
    int size = out ? describe_file(out, file) : 0;
    if (size > 0)
        add_piece(ring, &out->piece, out->piece.kind, 0, size);
    if (size != HAS_PATH)
        return;
    __u64 root = READ(task_struct, capture->task, fs) + OFFSET(fs_struct, root);
    __u64 path = file + OFFSET(file, f_path), start = ring->cursor;
    capture->walk.root_dentry = READ(path, root, dentry);
    capture->walk.root_mount = READ(path, root, mnt);
    bool is_whole = walk_path(capture, path, true);
    /* A rename meanwhile could have mixed two names. */
    __u64 fingerprint = capture->walk.fingerprint;
    struct path_piece *piece =
        is_whole && walk_path(capture, path, false) && capture->walk.fingerprint == fingerprint
            ? reserve(capture, ring, sizeof *piece)
            : NULL;
    if (!piece) {
        ring->cursor = start;
        return;
    }
    *piece = (struct path_piece){.flags = capture->walk.is_deleted * PATH_DELETED};
    add_piece(ring, &piece->piece, PIECE_PATH, 0, sizeof *piece);
}

static __always_inline __u64 file_of(__u64 task, __u64 uring, const struct uring_entry *entry)
{
    if (!OPERATION_IN(HAS_FILE_BIT, entry->operation) ||
        (entry->operation == URING_CLOSE && entry->slot))
        return 0;
    return entry->flags & URING_FIXED_FILE ? registered_file(uring, entry->fd)
                                           : descriptor_file(task, entry->fd);
}

SEC("raw_tp/io_uring_submit_req")
int on_submission(__u64 *context)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    struct ring *ring = is_traced(pid) ? ring_begin(RING_BULK, 1) : NULL;
    if (!ring)
        return 0;
    __u32 index = ring->index;
    struct capture *capture = bpf_map_lookup_elem(&captures, &index);
    struct submission_record *record = ring_reserve(ring, sizeof *record);
    if (!capture || !record)
        return ring_abandon(ring, 1);
    capture->task = bpf_get_current_task();
    capture->ring = index;
    capture->operand = capture->is_full = capture->is_retry = 0;

    __u64 request = context[0], uring = READ(io_kiocb, request, ctx);
    __u8 operation = READ_AS(__u8, io_kiocb, request, opcode);
    const struct uring_entry *entry = &record->entry;
    record->identity = (struct uring_identity){uring, request, 0, READ(io_kiocb, request, cqe)};
    record->header.piece.detail = operation;
    bool has_entry =
        !bpf_probe_read_kernel(&record->entry, sizeof *entry, (const void *)entry_address(uring)) &&
        entry->operation == operation && entry->user_data == record->identity.user_data;
    ring_add_head(ring, &record->header, RECORD_SUBMISSION,
                  sizeof *record - (has_entry ? 0 : sizeof *entry), pid, task_tid(task));
    if (!has_entry)
        return ring_commit(ring);
    __u64 file = record->identity.file = file_of(capture->task, uring, entry);
    if (file)
        name_file(capture, ring, file);
    /* We hold no reference, so another thread may have closed the file as it was being read. */
    if (file && file != file_of(capture->task, uring, entry))
        record->identity.file = 0;
    if (OPERATION_IN(HAS_PATH_BIT, operation))
        copy_string(capture, entry->address, 0);
    return capture->is_full ? ring_abandon(ring, 1) : ring_commit(ring);
}

static __always_inline int report_completion(__u64 uring, __u64 request, __u64 user_data,
                                             __u32 result, __u32 flags)
{
    struct task_struct *task = current_task();
    __u32 pid = task_pid(task);
    struct ring *ring = is_traced(pid) ? ring_begin(RING_BULK, 1) : NULL;
    if (!ring)
        return 0;
    struct completion_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 1);
    /* A request begins with its file. */
    record->identity =
        (struct uring_identity){uring, request, request ? READ_AT(__u64, request) : 0, user_data};
    record->header.piece.detail = request ? READ_AS(__u8, io_kiocb, request, opcode) : 0;
    record->result = result;
    record->flags = flags;
    ring_add_head(ring, &record->header, RECORD_COMPLETION, sizeof *record, pid, task_tid(task));
    return ring_commit(ring);
}

/* Until Linux 6.12, the members of the completion are arguments. */
SEC("raw_tp/io_uring_complete")
int on_old_completion(__u64 *context)
{
    return report_completion(context[0], context[1], context[2], context[3], context[4]);
}

SEC("raw_tp/io_uring_complete")
int on_completion(__u64 *context)
{
    __u64 entry = context[2], outcome = READ_AT(__u64, entry + sizeof(__u64));
    return report_completion(context[0], context[1], READ_AT(__u64, entry), outcome, outcome >> 32);
}

/* A completion that finds the program's queue full passes only this tracepoint. */
SEC("raw_tp/io_uring_cqe_overflow")
int on_overflow(__u64 *context)
{
    return report_completion(context[0], 0, context[1], context[2], context[3]);
}
