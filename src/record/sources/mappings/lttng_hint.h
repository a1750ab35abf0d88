/* Tells the user, once, when a target loads LTTng-UST and its events will not be recorded. */
#pragma once

#include "record/sources/mappings/space.h"
#include "record/sources/session.h"

/* `news` have just been put in `space`. Returns whether it told. */
bool lttng_hint(struct session *session, int32_t pid, const struct space *space,
                const code_range_list *news);
