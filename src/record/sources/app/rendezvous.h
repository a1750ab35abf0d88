/*
 * Brings the traced programs, and no others, into the recording. Only they are given its key: in
 * the environment, through their door, or in answer to asking.
 */
#pragma once

#include "model/app_wire.h"
#include "record/sources/source.h"

struct rendezvous;

struct rendezvous_hooks {
    void *context;
    /* Takes `fd`. */
    struct error *(*joined)(void *context, int32_t pid, const struct app_hello *hello, int fd);
};

/* The most that an invitation's terms may take. */
#define TERMS_SIZE_MAX (APP_INVITATION_SIZE - 176)

/* `terms` are the words of an invitation that say what to record. */
struct error *rendezvous_create(struct session *session, const char *terms,
                                struct rendezvous_hooks hooks, struct rendezvous **rendezvous);
/* Takes back the invitations, and makes each program look whether its region is closed. */
void rendezvous_destroy(struct rendezvous *rendezvous);

struct error *rendezvous_start(struct rendezvous *rendezvous);
void rendezvous_poll(struct rendezvous *rendezvous, uint64_t now);
void rendezvous_follow(struct rendezvous *rendezvous, const struct process_change *change);
/* The kernel saw the library start. In time order with the process changes. */
void rendezvous_see_door(struct rendezvous *rendezvous, int32_t pid, uint64_t ts);
void rendezvous_finish(struct rendezvous *rendezvous, uint64_t end);

/* Refuses newcomers. Those who have already called are still let in by rendezvous_poll. */
void rendezvous_stop(struct rendezvous *rendezvous);

/* Whether a caller is a target right now. The tick is that of the recording's start. */
uint64_t boot_tick_now(void);
bool process_is_traced(struct session *session, int32_t pid, uint64_t started_at_boot_tick);
