/*
 * Files that a target controls. They are read and never mapped, since a mapping faults when its
 * file is truncated, and a read fails once the contents are no longer those that were opened.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* Counted references. Any thread may read, once file_keep is no longer called. */
struct file;

/*
 * An O_PATH descriptor, or -1. With a `root` other than -1, the path and its symbolic links are
 * resolved as a process with that root would.
 */
int path_find(int root, const char *path);

/* Opens for reading what an O_PATH descriptor names, if it is a regular file that holds data. */
int open_regular(int path_fd, struct stat *status);

/* All three return NULL on failure. The descriptor stays the caller's. */
struct file *file_open(int path_fd);
struct file *file_open_path(int root, const char *path);
struct file *file_from_memory(void *data, size_t size); /* takes `data`, which is from malloc */

struct file *file_retain(struct file *file);
void file_release(struct file *file); /* accepts NULL */
DEFINE_CLEANUP(struct file, file_release)
#define AUTO_RELEASE CLEANUP(file_release_scoped)

/* Root, for one in memory. Accepts NULL. */
uid_t file_owner(const struct file *file);

/* Whether a file that this user points to may be read on their behalf. */
bool file_is_open_to(const struct file *file, uid_t user);

uint64_t file_size(const struct file *file);

/* The descriptor, which stays the file's; -1 if all of it is in memory. */
int file_descriptor(const struct file *file);

/* Equal for two openings of the same unchanged file. */
uint64_t file_identity(const struct file *file);

/* Copies a part to memory, where it outlasts any change to the file. A few parts at most. */
void file_keep(struct file *file, uint64_t offset, uint64_t size);
size_t file_memory(const struct file *file);

/* All of the bytes, as they were when the file was opened, or false. */
bool file_read(const struct file *file, uint64_t offset, void *data, size_t size);

/* The CRC-32 that a debug link holds. */
bool file_crc(const struct file *file, uint32_t *crc);
