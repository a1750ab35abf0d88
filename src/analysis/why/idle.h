/* What waits by design, and so is never what a person would call slow. */
#pragma once

#include "model/request.h"
#include "replay/replay.h"

/* Redis's BLPOP, for one. */
bool request_waits_by_design(enum request_protocol protocol, const char *name);

/* Whether a call of this name takes in what another program chooses to send. */
bool call_takes_input(const char *name);

/* For the entry of such a call: whether it is on a socket, a pipe, a terminal or the like. */
bool call_awaits_others(const struct event *entry, const char *name);
