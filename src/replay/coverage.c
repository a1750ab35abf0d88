#include "replay/coverage.h"

#include "model/light.h"

static const char *fact(const struct input_summary *summary, const char *key, const char *otherwise)
{
    return attribute_find(summary->attributes, summary->attribute_count, key) ?: otherwise;
}

struct coverage coverage_of(const struct input_summary *summary)
{
    struct coverage coverage = {fact(summary, "sources", NULL)};
    bool is_filtered = fact(summary, "filter", NULL);
    /* Weft's own recordings leave out its threads, even those of the whole system. */
    bool is_whole = !coverage.sources && !summary->host_count &&
                    strcmp(fact(summary, "scope", "system"), "system") == 0;
    coverage.slow = strtoull(fact(summary, ATTRIBUTE_SLOW, "0"), NULL, 10);
    if (coverage_may_have(&coverage, "sched") && !is_filtered && !coverage.slow)
        coverage.switches = is_whole ? SWITCHES_OF_ALL : SWITCHES_OF_TARGET;
    coverage.is_whole_system =
        coverage.switches == SWITCHES_OF_ALL || strcmp(fact(summary, "target", ""), "-a") == 0;
    coverage.has_all_calls = strcmp(fact(summary, "syscalls", ""), "all") == 0 && !is_filtered;
    coverage.is_rootless = fact(summary, "rootless", NULL);
    return coverage;
}

bool coverage_lists(const struct coverage *coverage, const char *source)
{
    for (const char *list = coverage->sources; list && *list;) {
        size_t length = strcspn(list, ", ");
        if (length == strlen(source) && strncmp(list, source, length) == 0)
            return true;
        list += length + (list[length] != 0);
    }
    return false;
}
