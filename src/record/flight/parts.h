/* The files of a recording that has several: NAME-001.weft, NAME-002.weft and so on. */
#pragma once

#include "record/output.h"
#include "store/sink.h"

/* Zero is safe to deinit. */
struct parts {
    const char *path;
    struct writer_options header; /* what each file's header is made from */
    uint64_t next_number;
    ARRAY(char *) written; /* by this recording, oldest first */
};

/* Numbers go on from the highest in the folder, so no earlier recording's file is replaced. */
struct error *parts_init(struct parts *parts, const char *path);
void parts_deinit(struct parts *parts);

/* The next file's name, which stays valid until it is trimmed; or NULL without memory. */
const char *parts_add(struct parts *parts);

/* Takes back the latest name, whose file could not be made. */
void parts_retract(struct parts *parts);

/* Deletes the oldest files of this recording until `count` are left. */
void parts_trim(struct parts *parts, size_t count);

/* One whole trace that is being written. */
struct part {
    struct output output;
    struct sink sink;
};

#define PART_NONE ((struct part){OUTPUT_NONE})

/* Writes the header, with one more attribute. The file is not yet published. */
struct error *part_open(struct part *part, const struct parts *parts, const char *path,
                        uint64_t start, struct attribute note);
void part_deinit(struct part *part);
