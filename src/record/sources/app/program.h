/* A process that has joined the recording: its region, read as one stream for each ring. */
#pragma once

#include "record/sources/app/payload.h"
#include "record/sources/app/region.h"
#include "record/sources/app/spans.h"
#include "record/sources/app/threads.h"
#include "record/sources/app/timebase.h"

/* What all programs share. */
struct app_collector {
    struct session *session;
    struct timebase timebase;
    uint64_t now;         /* after every noted record was written */
    uint64_t generation;  /* changes whenever the session's tasks may have moved */
    int64_t clock_offset; /* of the recorder's time namespace */
    uint32_t control;     /* what each region's control word should be */
    uint64_t region_size_max;
    uint64_t stock_budget; /* see stock.h */
    bool told_of_stacks;
    struct type_table types;
    struct thread_ids threads;
    struct payload_decoder payload;
};

struct joined_program;

/* Takes `fd`. `pid` is the sender's, by the kernel's word. */
struct error *program_create(struct app_collector *collector, int32_t pid,
                             const struct app_hello *hello, int fd,
                             struct joined_program **program);
void program_destroy(struct joined_program *program);

/* Notes what has been published, before the collector's time is taken. False once it is all read
 * and no more can come. */
bool program_note(struct joined_program *program, uint64_t now);

/* Tells the program of a change to the collector's control word. */
void program_update_control(struct joined_program *program);

/* Emits what is left of all that was noted, at the time `end`. */
void program_drain(struct joined_program *program, uint64_t end);
