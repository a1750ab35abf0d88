/*
 * A recording that is not one file: --ring, with its snapshots, and --rotate. It takes the chunks
 * that the writer makes. Every call is on the recorder's thread.
 */
#pragma once

#include "record/recorder.h"
#include "record/session.h"

struct flight;

/* Checks the settings. The result is NULL for a recording into one file. */
struct error *flight_create(const struct recorder_options *options, struct flight **result);

/* After the writer is gone. Accepts NULL. */
void flight_destroy(struct flight *flight);

/* Makes the session's writer, from the options of a plain one. */
struct error *flight_create_writer(struct flight *flight, struct session *session,
                                   struct writer_options options);

/* The targets are being recorded. */
struct error *flight_start(struct flight *flight);

/* After each round of draining. */
void flight_poll(struct flight *flight, uint64_t now);

/* The user asks for a snapshot, of all that has happened up to now. */
void flight_request_snapshot(struct flight *flight);

/* What the sources emit as they finish, such as whole BPF maps, takes no room from the events. */
void flight_stop_dropping(struct flight *flight);

/* In place of writer_finish, and after flight_stop_dropping. */
struct error *flight_finish(struct flight *flight, uint64_t end);

/* The file written last, and the bytes in it. */
const char *flight_last_file(const struct flight *flight, uint64_t *size);
