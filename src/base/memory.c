#include "base/memory.h"

#include <limits.h>

#include "base/io.h"
#include "base/proc.h"

#define WHOLE 1024U

static _Atomic unsigned fitting_part = WHOLE;

size_t memory_fit(size_t usual)
{
    return usual / WHOLE * fitting_part;
}

void memory_fit_set(uint64_t available, uint64_t usual_total)
{
    fitting_part = (unsigned)MAX(MIN(available, usual_total) * WHOLE / usual_total, 1U);
}

static bool is_known(const struct memory_limits *limits, const char *folder)
{
    for (size_t i = 0; i < limits->cgroups.count; i++)
        if (strcmp(limits->cgroups.items[i].folder, folder) == 0)
            return true;
    return false;
}

void memory_limits_add_cgroup(struct memory_limits *limits, const char *folder, bool is_unified)
{
    AUTO_BUFFER struct buffer marker = {0};
    AUTO_FREE char *path = realpath(folder, NULL);
    for (char *slash; path && (slash = strrchr(path, '/')) && !is_known(limits, path); *slash = 0) {
        marker.size = 0;
        buffer_printf(&marker, "%s/cgroup.procs", path);
        char *copy = access(buffer_text(&marker), F_OK) == 0 ? strdup(path) : NULL;
        if (!copy || !ARRAY_PUSH(&limits->cgroups, (struct memory_cgroup){copy, is_unified}))
            return free(copy);
    }
}

static bool lists_memory(const char *list)
{
    for (const char *word = list; (word = strstr(word, "memory")); word++)
        if ((word == list || word[-1] == ',') && strchr(",", word[strlen("memory")]))
            return true;
    return false;
}

/* A container without a cgroup namespace has just its own part of the hierarchy mounted. */
static void add_mounted(struct memory_limits *limits, const char *path, bool is_unified)
{
    AUTO_BUFFER struct buffer mounts = {0};
    if (read_file(&mounts, "/proc/self/mountinfo"))
        return;
    for (char *rest = (char *)buffer_text(&mounts), *line; (line = strsep(&rest, "\n"));) {
        /* "ID PARENT DEVICE ROOT PLACE OPTIONS... - TYPE SOURCE OPTIONS" */
        const char *type = strstr(line, is_unified ? " - cgroup2 " : " - cgroup ");
        if (!type || !(is_unified || lists_memory(strrchr(type, ' ') + 1)))
            continue;
        const char *words[5];
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = strsep(&line, " ") ?: "";
        size_t shared = strcmp(words[3], "/") ? strlen(words[3]) : 0;
        if (strncmp(path, words[3], shared) != 0 || !strchr("/", path[shared]))
            continue;
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s", words[4], path + shared);
        memory_limits_add_cgroup(limits, folder, is_unified);
    }
}

void memory_limits_add_process(struct memory_limits *limits, int32_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(&text, "/proc/%d/cgroup", pid))
        return;
    /* "NUMBER:CONTROLLERS:PATH", where v2 has no controllers. */
    for (char *rest = (char *)buffer_text(&text), *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && (!*controllers || lists_memory(controllers)))
            add_mounted(limits, path, !*controllers);
    }
}

void memory_limits_deinit(struct memory_limits *limits)
{
    while (limits->cgroups.count)
        free(limits->cgroups.items[--limits->cgroups.count].folder);
    free(limits->cgroups.items);
    *limits = (struct memory_limits){0};
}

/* UINT64_MAX for "max", and for a file that is not there. */
static uint64_t read_bytes(const struct memory_cgroup *cgroup, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    char *end;
    read_file(&text, "%s/memory.%s", cgroup->folder, name);
    uint64_t bytes = strtoull(buffer_text(&text), &end, 10);
    return end == buffer_text(&text) ? UINT64_MAX : bytes;
}

static uint64_t number_after(struct buffer *text, const char *label, uint64_t otherwise)
{
    const char *found = strstr(buffer_text(text), label);
    return found ? strtoull(found + strlen(label), NULL, 10) : otherwise;
}

static uint64_t less(uint64_t amount, uint64_t part)
{
    return amount - MIN(amount, part);
}

/* What the kernel can take back without harm. Mapped files are programs' code and data. */
static uint64_t spare_cache(struct buffer *stat, bool is_unified)
{
    static const char *const labels[][4] = {
        {"\ntotal_inactive_file ", "\ntotal_active_file ", "\ntotal_mapped_file ",
         "\ntotal_shmem "},
        {"\ninactive_file ", "\nactive_file ", "\nfile_mapped ", "\nshmem "},
    };
    const char *const *label = labels[is_unified];
    uint64_t mapped = less(number_after(stat, label[2], 0), number_after(stat, label[3], 0));
    return number_after(stat, label[0], 0) + less(number_after(stat, label[1], 0), mapped) +
           number_after(stat, "\nslab_reclaimable ", 0) / 2;
}

static uint64_t room_in_cgroup(const struct memory_cgroup *cgroup)
{
    AUTO_BUFFER struct buffer stat = {0};
    bool is_unified = cgroup->is_unified;
    uint64_t limit = read_bytes(cgroup, "max"), high = read_bytes(cgroup, "high");
    limit = MIN(limit, high);
    if (!is_unified || limit != UINT64_MAX)
        read_file(&stat, "%s/memory.stat", cgroup->folder);
    /* This one takes in the limits of ancestors that are not mounted here. */
    limit = number_after(&stat, "\nhierarchical_memory_limit ", limit);
    uint64_t used = limit < proc_memory_size()
                        ? read_bytes(cgroup, is_unified ? "current" : "usage_in_bytes")
                        : UINT64_MAX;
    return used == UINT64_MAX ? UINT64_MAX
                              : less(limit, less(used, spare_cache(&stat, is_unified)));
}

static uint64_t room_in_machine(void)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t total = proc_memory_size();
    read_file(&text, "/proc/meminfo");
    /* Some containers have a file of their own in its place, which is not about the machine. */
    if (number_after(&text, "MemTotal:", 0) * 1024 != total)
        return total;
    return number_after(&text, "MemAvailable:", total / 1024) * 1024;
}

struct memory_room memory_limits_room(const struct memory_limits *limits)
{
    struct memory_room room = {room_in_machine()};
    for (size_t i = 0; i < limits->cgroups.count; i++) {
        uint64_t bytes = room_in_cgroup(&limits->cgroups.items[i]);
        if (bytes < room.bytes)
            room = (struct memory_room){bytes, limits->cgroups.items[i].folder};
    }
    return room;
}
