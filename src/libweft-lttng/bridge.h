/* The parts of libweft-lttng. providers.c explains the whole. */
#pragma once

#include "libweft-lttng/abi.h"
#include "model/lttng_wire.h"

/* One of a provider's events, as LTTng's probe sees it and as Weft's library does. */
struct bridged_event {
    struct ust_recorder recorder; /* first, so that its address is that of the whole */
    struct ust_event_state state;
    struct weft_trace_site site;
    size_t word_count; /* if it is short and of one size, it travels as so many words; else 0 */
    bool is_connected;
};

/* channel.c */
extern const struct ust_channel bridge_channel;

/* describe.c. Each gives the site a definition, which the caller frees, or NULL without memory. */
bool describe_event(struct bridged_event *bridged, const struct ust_event *event); /* or refusal */
void describe_refusal(struct weft_trace_site *site, const char *provider, const char *name,
                      const char *reason);
