#include "record/sources/mappings/lttng_hint.h"

#include "base/text.h"
#include "binary/binary.h"
#include "model/lttng_wire.h"

#define UST_LIBRARY "liblttng-ust.so."

static const char *name_of(const struct code_range *range)
{
    return range->binary ? basename(range->binary->module.path) : "";
}

static void look_for_ours(void *is_found, const struct code_range *range)
{
    *(bool *)is_found |= strcmp(name_of(range), LTTNG_LIBRARY) == 0;
}

bool lttng_hint(struct session *session, int32_t pid, const struct space *space,
                const code_range_list *news)
{
    const struct settings *settings = session_settings(session);
    const char *name = "";
    for (size_t i = 0; i < news->count && !starts_with(name, UST_LIBRARY); i++)
        name = name_of(&news->items[i]);
    if (!starts_with(name, UST_LIBRARY) || settings->target == TARGET_SYSTEM)
        return false;
    bool is_old = name[strlen(UST_LIBRARY)] == '0', has_ours = false;
    space_visit_objects(space, look_for_ours, &has_ours);
    if (!settings->lttng.count && !is_old)
        session_warn(session, "process %d uses LTTng-UST; to record its events too, %s --lttng '*'",
                     pid, settings->target == TARGET_COMMAND ? "add" : "start it under weft with");
    else if (settings->lttng.count && is_old)
        session_warn(
            session,
            "--lttng: process %d uses LTTng-UST 2.12 or older, so its events are left out\n"
            "build it with 2.13 or later",
            pid);
    else if (settings->lttng.count && !has_ours)
        session_warn(
            session,
            "--lttng: process %d did not load " LTTNG_LIBRARY ", so its events are left out\n"
            "it is setuid or 32-bit, cannot read the library, or was started without LD_PRELOAD",
            pid);
    else
        return false;
    return true;
}
