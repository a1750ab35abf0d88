/* The file, pipe or folder that a format reads, and the format's ways to tell the user things. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "input/folder.h"

#define INPUT_HEAD_SIZE 512
/* A live pipe may have nothing more for a long time, so at first its head is only this long. */
#define INPUT_SIGNATURE_SIZE 16

struct consumer;

struct input_file {
    int fd;
    const char *name; /* for messages */
    bool is_folder;
    bool is_pipe;    /* it cannot seek, and the head has been taken out of it */
    bool is_member;  /* of a folder or an archive, so it ends at `size` */
    uint64_t origin; /* of a regular file: where in it the trace begins, nearly always 0 */
    uint64_t size;   /* of a regular file, from there on */
    uint8_t head[INPUT_HEAD_SIZE]; /* the first bytes, padded with zeroes; none for a folder */
    size_t head_size;
    uint64_t offset;     /* how far input_file_read has come; except in a pipe, it may be set */
    struct input *input; /* NULL for one that is only being spooled */
    struct input_folder folder;
};

/* Fills in what follows from `fd`. Waits for a pipe's head. */
struct error *input_file_examine(struct input_file *file);

/* Makes the head as long as it can be, before anything else is read. */
struct error *input_file_read_head(struct input_file *file);

/*
 * Reads on from `offset`, so a pipe's head comes first. `count` is less than `size` only at the
 * end. Before it waits for a pipe it calls the idle hook of `consumer`, which may be NULL.
 */
struct error *input_file_read(struct input_file *file, const struct consumer *consumer, void *data,
                              size_t size, size_t *count);

/*
 * Returns when `fd` is readable, or with an error if the input is stopped. For a regular file, pass
 * -1 to check only that.
 */
struct error *input_file_wait(const struct input_file *file, const struct consumer *consumer,
                              int fd);

/* A file that has no name, in TMPDIR or else /var/tmp. `purpose` is for messages. */
struct error *temporary_file_create(const char *purpose, int *fd);
const char *temporary_folder(void);
RETURNS_ERROR struct error *temporary_file_error(const char *purpose, int code);

/* Copies all of a pipe to a temporary file that has no name, and puts that file in its place. */
struct error *input_file_spool(struct input_file *file);

/* Tells the user of something that is neither a failure nor damage. Repeats are dropped. */
void input_file_warn(const struct input_file *file, const char *format, ...) PRINTF_LIKE(2);

/* How far the run is, in any unit; `total` is 0 if unknown. Call it every page or chunk or so. */
void input_file_progress(const struct input_file *file, uint64_t done, uint64_t total);
