/* What the parts of the CTF reader share. */
#pragma once

#include "input/ctf/folder.h"
#include "input/format.h"
#include "input/import.h"

enum {
    CTF_FACTS_MAX = 12,
    CTF_FRAMES_MAX = 256,
};

struct ctf_reader {
    struct input_file *file;
    struct stream_common common;
    struct ctf_folder folder;
    ARRAY(struct ctf_stream) streams;
    ARRAY(struct ctf_stream *) heap; /* those that have an event left, the earliest first */
    struct attribute facts[CTF_FACTS_MAX];
    size_t fact_count;
    uint64_t start, now;
    ARRAY(const struct event_type *) types;

    /* Used by the run. */
    const struct consumer *consumer;
    struct known_type lost, lead_in;
    struct value *row; /* with as much room again after it, for the field `context` */
    size_t row_size;
    struct frame frames[CTF_FRAMES_MAX];
    uint64_t stack_count;
};

/* Reads the header of each stream's first event. */
struct error *ctf_prime(struct ctf_reader *reader);
struct error *ctf_deliver_all(struct ctf_reader *reader);
