/* Keeps a site's layout in a plan, under an event that it shares with sites like it. */
#pragma once

#include "probe/layout.h"

/* The first `shown` of the layout's fields are the event's. Copies all that it keeps. */
struct error *plan_keep_site(struct probe_plan *plan, const char *event_name,
                             const struct site *site, const struct site_layout *layout,
                             uint32_t shown);
