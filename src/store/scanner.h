/* Finds the intact chunks in a file or a pipe, whatever lies between them. */
#pragma once

#include "base/error.h"
#include "store/bytes.h"
#include "store/format.h"

/* The caller sets the members up to `window`, and zeroes the rest. */
struct scanner {
    int fd;
    const char *name;
    int64_t origin;                       /* the file position of offset 0, or -1 for a pipe */
    uint64_t offset;                      /* of the first byte not yet scanned */
    struct error *(*wait)(void *context); /* if set, called before each read */
    void *context;
    struct buffer window;
    size_t consumed; /* bytes of the window before `offset` */
    bool ended;
};

struct chunk {
    bool found;
    uint64_t offset;  /* if none was found, where the search ended */
    uint64_t skipped; /* bytes just before `offset` that belong to no intact chunk */
    struct chunk_header header;
    struct cursor payload; /* valid until the scanner is next used */
};

/*
 * Gives up after skipping more than `patience` bytes. A chunk of a newer format is returned as
 * soon as its header is intact, without its payload.
 */
struct error *scanner_next(struct scanner *scanner, uint64_t patience, struct chunk *chunk);

/* Up to `size` of the next bytes; fewer only at the end. */
struct error *scanner_peek(struct scanner *scanner, size_t size, struct cursor *bytes);

/* Whether bytes, or the end, arrive within the time. */
bool scanner_is_ready(const struct scanner *scanner, int milliseconds);

/* Not for a pipe. */
void scanner_seek(struct scanner *scanner, uint64_t offset);

void scanner_deinit(struct scanner *scanner);
