#include "analysis/profile/coverage.h"

#include "model/fields.h"

static bool attribute_is(const struct input_summary *summary, const char *key, const char *value)
{
    const char *found = attribute_find(summary->attributes, summary->attribute_count, key);
    return found && (!value || strcmp(found, value) == 0);
}

/* Another tool's trace does not list its sources. Ours leave out Weft's threads even with -a. */
enum switch_coverage switch_coverage_of(const struct input_summary *summary)
{
    const char *sources = attribute_find(summary->attributes, summary->attribute_count, "sources");
    if ((sources && !strstr(sources, "sched")) || attribute_is(summary, "filter", NULL))
        return SWITCHES_NONE;
    bool is_whole =
        !sources &&
        (!attribute_is(summary, "scope", NULL) || attribute_is(summary, "scope", "system")) &&
        !summary->host_count;
    return is_whole ? SWITCHES_OF_ALL : SWITCHES_OF_TARGET;
}
