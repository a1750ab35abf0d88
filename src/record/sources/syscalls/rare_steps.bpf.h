/* The steps that few calls have, and the reading of 32-bit calls. */
#pragma once

#include "record/sources/syscalls/describe.bpf.h"
#include "record/sources/syscalls/narrow.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000

static inline int read_narrow_words(const void *reader, __u64 address, __u32 *words, __u32 count)
{
    __u64 size = count * sizeof *words;
    CLAMP(size, ARGUMENTS_MAX * sizeof *words);
    return !bpf_probe_read_user(words, size, (const void *)address);
}

/* Returns the plan. */
__noinline int settle_narrow_call(__u64 (*operands)[OPERANDS], __u32 number)
{
    return operands ? settle_narrow_operands(NULL, number, *operands) : PLAN_COMPAT;
}

/* A pointer or a length, in the program's memory or in an earlier copy. 0 if it cannot be read. */
static __always_inline bool read_pointer(__u64 *word, __u64 address, __u64 size)
{
    *word = 0;
    CLAMP(size, sizeof *word);
    return !bpf_probe_read_user(word, size, (const void *)address);
}

static __always_inline __u64 copied_pointer(const struct capture *capture, __u64 position)
{
    return copied_word(capture, position) & ~0ULL >> (-8 * capture->word_size & 63);
}

/* One turn of a list whose place is the length of the next entry. A mark gives the count. */
static __always_inline void count_entry(struct capture *capture, __u32 index)
{
    __u16 length = 0;
    __u64 left = capture->list.unread;
    if (left && index < DIRECTORY_ENTRIES_MAX)
        bpf_probe_read_user(&length, sizeof length, (const void *)capture->list.at);
    if (length && length <= left) {
        capture->list.at += length;
        capture->list.unread -= length;
        return;
    }
    capture->list.count = 0;
    add_mark(capture, PIECE_MORE,
             capture->operand | (left ? MEMORY_UNKNOWN : 0) | index << MEMORY_COUNT_SHIFT);
}

/* A mark with the protocol, then the contents. Of a struct msghdr, those of its first buffer. */
__noinline int copy_netlink(struct capture *capture, int is_message)
{
    if (!capture)
        return 0;
    __u64 file = descriptor_file(capture->task, capture->operands[0]);
    if (!file || (READ_AS(__u16, inode, READ(file, file, f_inode), i_mode) & S_IFMT) != S_IFSOCK)
        return 0;
    __u64 sock = READ(socket, READ(file, file, private_data), sk);
    if (READ_AS(__u16, sock_common, sock, skc_family) != AF_NETLINK)
        return 0;
    __u64 address = capture->operands[1], length = capture->operands[2];
    if (is_message) {
        __u64 word = capture->word_size, vector;
        read_pointer(&length, address + 3 * word, word);
        if (!length)
            return 0;
        read_pointer(&vector, address + 2 * word, word);
        read_pointer(&address, vector, word);
        read_pointer(&length, vector + word, word);
    }
    if (capture->is_exit)
        length = at_most(length, capture->operands[OPERAND_RESULT]);
    if (!length)
        return 0;
    __u32 protocol = READ_AS(__u16, sock, sock, sk_protocol);
    add_mark(capture, PIECE_MORE, capture->operand | protocol << MEMORY_COUNT_SHIFT);
    for (__u32 done = 0; done < NETLINK_MAX; done += CHUNK_SIZE)
        if (!copy_memory(capture, done ? PIECE_MORE : PIECE_CONTENTS, address + done, length - done,
                         length - done) ||
            length - done <= CHUNK_SIZE || is_over_budget(capture))
            break;
    return 0;
}
