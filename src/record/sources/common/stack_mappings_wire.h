/* The records that say where a process has code. */
#pragma once

#include "kernel/ring_wire.h"

enum {
    RECORD_CODE_RANGE = RECORD_BASE_MAPPINGS
};

enum code_range_flags {
    RANGE_NEW_PROGRAM = 1, /* an exec */
    RANGE_UNSURE = 2,      /* the pieces may not be all: ask /proc */
    RANGE_UNFINISHED = 4,  /* of an exec: its mappings follow, up to that of the vDSO */
};

/* From now on, the executable mappings in this range are the record's pieces and no others. */
struct code_range_record {
    struct record_header header; /* `detail` holds enum code_range_flags */
    __u64 start;
    __u64 end;
};

/* Enough to tell a file from another that took its name, its inode number or its place on disk. */
struct file_identity {
    __u64 inode;
    __u64 size;
    __u64 modified; /* nanoseconds */
    __u32 device;
    __u32 generation;
};

#define GENERATION_UNKNOWN 0xffffffffU

enum code_piece_kind {
    CODE_ANONYMOUS,
    CODE_VDSO,
    CODE_FILE,
    /* As /proc lists it: `names` is one path, and `page_offset` is in bytes. An identity with no
     * size has only the inode. */
    CODE_LISTED,
};

#define CODE_NAMES_MAX 4096U
#define CODE_NAME_MAX 256U
#define CODE_ROOT_NOT_MET 0xffffU

/* Only CODE_FILE and CODE_LISTED have the members from `page_offset` on. */
struct code_piece {
    struct piece_header piece;
    __u64 start;
    __u64 end;
    __u64 page_offset;
    struct file_identity identity;
    __u32 tid;
    __u16 names_size;
    __u16 inner_size; /* how much of `names` lies below the process's root, or CODE_ROOT_NOT_MET */
    __u64 path_is_whole;
    /* The path's components up to the mount namespace's root, last first, each ending in NUL. */
    char names[CODE_NAMES_MAX + CODE_NAME_MAX];
};
