/* Turns what the kernel programs say of descriptors into an event's files. */
#pragma once

#include "model/event.h"
#include "record/sources/common/call_pieces.h"

#define FILES_MAX (3 * SELECT_MAX)
#define FILE_TEXT_SIZE (1U << 20)
#define PATH_LENGTH_MAX 8192U
#define SOCKET_NAME_SLOTS 1024U
#define ADDRESS_TEXT_MAX 46U

struct remembered_path {
    uint64_t fingerprint;
    uint32_t length;
    char text[PATH_SLOT_LENGTH];
};

struct remembered_socket {
    struct inet_piece piece;
    struct descriptor descriptor;
    uint32_t length;
    char text[2 * ADDRESS_TEXT_MAX + 32];
};

/* Zero, then file_names_init. Its size is fixed, and most of it is never touched. */
struct file_names {
    uint32_t count;
    uint32_t text_size;
    uint32_t path_length; /* of the components so far, which end at the end of `path` */
    uint32_t slot_count;
    struct remembered_path *paths; /* mirrors each ring's known_paths */
    struct event_file files[FILES_MAX];
    struct descriptor descriptors[FILES_MAX + 1];
    struct remembered_socket sockets[SOCKET_NAME_SLOTS];
    char path[PATH_LENGTH_MAX];
    char text[FILE_TEXT_SIZE];
};

/* False when there is no memory. */
bool file_names_init(struct file_names *names, uint32_t ring_count);
void file_names_deinit(struct file_names *names);

static inline void file_names_begin(struct file_names *names)
{
    names->count = names->text_size = names->path_length = 0;
}

/* For zeroed names on another thread. The two must not read the same ring at the same time. */
static inline void file_names_share(struct file_names *names, const struct file_names *owner)
{
    names->slot_count = owner->slot_count;
    names->paths = owner->paths;
}

/* Every piece from PIECE_COMPONENT on must come here, in the order of its ring. */
void file_names_add(struct file_names *names, const struct piece_header *piece);

/* Writes up to ADDRESS_TEXT_MAX bytes, and returns the end. */
char *put_ip_address(char *out, const void *address, bool is_v6);

/* Writes up to `length` bytes: the path, or an abstract name with @ for each NUL. */
char *put_unix_name(char *out, const char *name, size_t length);
