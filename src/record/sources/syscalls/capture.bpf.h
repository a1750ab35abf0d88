/*
 * The state of the record being written, and copying the program's memory into it.
 *
 * Functions that are not static are verified once, whoever calls them and however often. That keeps
 * loading quick and loops cheap, but each must check its pointer for NULL, and kernels allow only 8
 * frames and 512 bytes of stack in all. Where returns are guarded against speculation, a call also
 * costs as much as reading the clock, so the paths that every request of a server takes are inline.
 */
#pragma once

#include "record/sources/common/kernel_memory.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/syscalls/wire.h"

const volatile struct syscall_constants settings SEC(".rodata.calls");

#define TREE_DEPTH_MAX 64

/* What an entry leaves for its exit. */
struct entry_memo {
    __u64 fault_tags;    /* a bit for the hash of each tag that faulted */
    __u64 capacities;    /* a byte for each address to be written: its room plus one */
    __u16 faults;        /* a bit for each operand to copy again */
    __u16 is_plain_path; /* the last string is not one that is looked up from a descriptor */
    __u32 string_count;  /* of argv, if it was read to its end */
};

struct capture {
    __u64 operands[OPERANDS];
    struct entry_memo memo;
    __u64 task;
    __u64 budget_end; /* past this cursor, what is optional is left out */
    __u64 entered_at;
    __u64 copied_at; /* the ring position of the bytes of the last copy */
    __u32 copied;
    __u32 ring;
    __u32 pid;
    __u32 operand;
    __u8 is_exit;
    __u8 is_retry; /* copying again at exit */
    __u8 is_full;
    __u8 is_relative;
    __u8 has_scanned;
    __u8 word_size;
    __u32 contents_left;
    /* The list being worked through, and the messages that it belongs to. */
    struct {
        __u64 at;
        __u64 unread; /* of a vector's total */
        __u32 action;
        __u32 unit;
        __u32 next;
        __u32 count;
    } list;
    struct {
        __u64 at;
        __u32 unit;
        __u32 next;
        __u32 count;
        __u32 is_half_done;
    } messages;
    struct {
        __u64 dentry;
        __u64 mount;
        __u64 mount_root;
        __u64 root_dentry;
        __u64 root_mount;
        __u64 fingerprint;
        __u32 length;
        __u32 is_deleted;
    } walk;
    struct {
        __u64 set;
        __u64 trusts_edges; /* edge-triggered and one-shot registrations: see epoll.bpf.h */
        __u64 depth;
        __u64 nodes[TREE_DEPTH_MAX];
    } epoll;
    __u64 known_paths[PATH_SLOTS];
};

/* One for each ring, and guarded by its lock. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct capture));
} captures SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 256);
    __uint(key_size, sizeof(struct late_key));
    __uint(value_size, sizeof(struct memory_piece));
} late_memory SEC(".maps");

#define HASH_FACTOR 0x9e3779b97f4a7c15ULL

static __always_inline __u64 hash_add(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * HASH_FACTOR;
    return hash ^ hash >> 32;
}

static __always_inline __u64 at_most(__u64 value, __u64 most)
{
    return value < most ? value : most;
}

static __always_inline void *reserve(struct capture *capture, struct ring *ring, const __u32 most)
{
    void *room = ring_reserve(ring, most);
    if (RARELY(!room))
        capture->is_full = true;
    return room;
}

static __always_inline void add_piece(struct ring *ring, struct piece_header *piece, __u32 kind,
                                      __u32 detail, __u32 size)
{
    piece->detail = detail;
    ring_add_piece(ring, piece, PART_PIECE, kind, size);
}

/* A piece that is all header. */
static __always_inline int write_mark(struct capture *capture, __u32 kind, __u32 detail)
{
    struct ring *ring = ring_at(capture->ring);
    if (!ring)
        return 0;
    struct piece_header *piece = reserve(capture, ring, sizeof *piece);
    if (piece)
        add_piece(ring, piece, kind, detail, sizeof *piece);
    return 0;
}

__noinline int add_mark(struct capture *capture, __u32 kind, __u32 detail)
{
    return capture ? write_mark(capture, kind, detail) : 0;
}

static __always_inline bool is_over_budget(const struct capture *capture)
{
    const struct ring *ring = ring_at(capture->ring);
    return !ring || ring->cursor > capture->budget_end;
}

/* Eight bytes of an earlier copy, whose reservation had that much to spare after its end. */
static __always_inline __u64 copied_word(const struct capture *capture, __u64 position)
{
    const struct ring *ring = ring_at(capture->ring);
    const __u8 *block = ring ? ring_block(ring, position) : NULL;
    __u64 offset = position & (RING_BLOCK_SIZE - 1);
    OPAQUE(offset);
    return block && offset <= RING_BLOCK_SIZE - 8 ? *(const __u64 *)(block + offset) : 0;
}

static __always_inline __u64 tag_bit(__u64 tag)
{
    return 1ULL << (tag * HASH_FACTOR >> 58);
}

/* `size` is negative for a fault. Returns whether there was none. */
static __always_inline bool finish_copy(struct capture *capture, struct ring *ring,
                                        struct memory_piece *memory, __u32 kind, long size,
                                        __u32 flags, __u64 tag)
{
    if (RARELY(size < 0)) {
        *(__u64 *)memory->bytes = tag;
        if (!capture->is_exit) {
            capture->memo.faults |= 1U << capture->operand;
            capture->memo.fault_tags |= tag_bit(tag);
        }
        add_piece(ring, &memory->piece, kind, capture->operand | MEMORY_FAULT,
                  sizeof memory->piece + sizeof tag);
        return false;
    }
    capture->copied_at = ring->cursor + sizeof memory->piece;
    capture->copied = size;
    add_piece(ring, &memory->piece, kind, capture->operand | flags, sizeof memory->piece + size);
    if (RARELY(capture->is_retry) && capture->memo.fault_tags & tag_bit(tag)) {
        struct late_key key = {capture->entered_at, tag, capture->pid, capture->operand};
        bpf_map_update_elem(&late_memory, &key, memory, BPF_ANY);
    }
    return true;
}

/* One piece with the first `size` bytes of an object of `whole`. Returns whether it was read. */
__noinline int copy_memory(struct capture *capture, __u32 kind, __u64 address, __u64 size,
                           __u64 whole)
{
    struct ring *ring = capture ? ring_at(capture->ring) : NULL;
    struct memory_piece *memory = ring ? reserve(capture, ring, sizeof *memory) : NULL;
    if (!memory)
        return false;
    CLAMP(size, CHUNK_SIZE);
    bool failed = size && bpf_probe_read_user(memory->bytes, size, (const void *)address);
    return finish_copy(capture, ring, memory, kind, failed ? -1 : size,
                       size < whole ? MEMORY_CUT : 0, address ^ size << 48);
}

/* `position` is the string's place in its list, which unlike its address outlasts an exec. */
__noinline int copy_string(struct capture *capture, __u64 address, __u64 position)
{
    struct ring *ring = capture ? ring_at(capture->ring) : NULL;
    struct memory_piece *memory = ring ? reserve(capture, ring, sizeof *memory) : NULL;
    if (!memory)
        return false;
    /* One byte more than is kept tells a string that just fits from one that does not. */
    long size = bpf_probe_read_user_str(memory->bytes, CHUNK_SIZE + 2, (const void *)address);
    /* The size includes the terminator, except that older kernels give 0 for an empty string. */
    if (size > 0)
        size--;
    capture->is_relative = size <= 0 || memory->bytes[0] != '/';
    bool is_cut = size > (long)CHUNK_SIZE;
    return finish_copy(capture, ring, memory, PIECE_MEMORY, is_cut ? CHUNK_SIZE : size,
                       is_cut ? MEMORY_CUT : 0, position);
}

/* The start of a buffer of `length` bytes, as far as --data and the record's budget allow. */
__noinline int copy_contents(struct capture *capture, __u64 address, __u64 length)
{
    if (!capture || !settings.data_bytes)
        return 0;
    __u64 left = at_most(at_most(length, settings.data_bytes), capture->contents_left);
    capture->contents_left -= left;
    for (__u32 chunk = 0; chunk * CHUNK_SIZE < settings.data_bytes; chunk++) {
        if (!copy_memory(capture, chunk ? PIECE_MORE : PIECE_CONTENTS, address, left, length) ||
            left <= CHUNK_SIZE)
            break;
        address += CHUNK_SIZE;
        left -= CHUNK_SIZE;
        length -= CHUNK_SIZE;
    }
    return 0;
}
