#include "kernel/ftrace/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define USUAL_PLACE "/sys/kernel/tracing"
#define SUGGESTIONS_MAX 8

/* Such a mount is in no namespace's tree, so nobody else sees it, and it ends with its descriptor.
 */
static int mount_detached(void)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -errno;
    int root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return root < 0 ? -errno : root;
}

static struct error *open_root(int *root)
{
    AUTO_CLOSE int usual = open(USUAL_PLACE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs status;
    if (usual >= 0 && fstatfs(usual, &status) == 0 && status.f_type == TRACEFS_MAGIC) {
        *root = take_fd(&usual);
        return NULL;
    }
    int result = mount_detached();
    if (result >= 0) {
        *root = result;
        return NULL;
    }
    return error_hint(error_system(-result, "tracefs is not mounted, and cannot be opened"),
                      result == -ENODEV ? "this kernel was built without CONFIG_EVENT_TRACING"
                                        : "run it with sudo, or mount tracefs on " USUAL_PLACE);
}

static DIR *open_folder(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        take_fd(&fd);
    return folder;
}

static const char *next_folder(DIR *parent)
{
    for (const struct dirent *entry; parent && (entry = readdir(parent));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            return entry->d_name;
    return NULL;
}

static int compare_events(const void *left, const void *right)
{
    const struct tracefs_event *a = left, *b = right;
    return strcmp(a->system, b->system) ?: strcmp(a->name, b->name);
}

static struct error *list_events(struct tracefs *tracefs)
{
    AUTO_CLOSEDIR DIR *systems = open_folder(tracefs->root, "events");
    if (!systems)
        return error_hint(error_system(errno, "cannot list the tracepoints in tracefs"),
                          "run it with sudo");
    for (const char *system; (system = next_folder(systems));) {
        /* These are the records of ftrace's own tracers, and no tracepoints. */
        if (strcmp(system, "ftrace") == 0)
            continue;
        AUTO_CLOSEDIR DIR *names = open_folder(dirfd(systems), system);
        system = arena_copy_text(&tracefs->arena, system);
        for (const char *name; (name = next_folder(names));) {
            struct tracefs_event event = {system, arena_copy_text(&tracefs->arena, name)};
            if (!event.system || !event.name || !ARRAY_PUSH(&tracefs->events, event))
                return error_no_memory();
        }
    }
    if (tracefs->events.count)
        qsort(tracefs->events.items, tracefs->events.count, sizeof(struct tracefs_event),
              compare_events);
    return NULL;
}

static const char *find_symbol(void *context, uint64_t address)
{
    struct kallsyms *symbols = &((struct tracefs *)context)->symbols;
    if (!symbols->checked_at)
        kallsyms_name(symbols, 0);
    return kallsyms_name(symbols, address - symbols->text_start);
}

static const char *find_constant(void *context, uint64_t address)
{
    return listing_find(&((struct tracefs *)context)->constants, address);
}

struct error *tracefs_init(struct tracefs *tracefs)
{
    *tracefs = (struct tracefs){.root = -1,
                                .names = {tracefs, find_symbol, find_constant},
                                .constants = {LISTING_CONSTANTS}};
    TRY(open_root(&tracefs->root));
    return list_events(tracefs);
}

void tracefs_deinit(struct tracefs *tracefs)
{
    close_scoped(&tracefs->root);
    free(tracefs->events.items);
    listing_deinit(&tracefs->constants);
    kallsyms_deinit(&tracefs->symbols);
    arena_deinit(&tracefs->arena);
}

bool tracefs_event_matches(struct tracefs_event event, const char *pattern)
{
    size_t length = strcspn(pattern, ":/");
    if (!pattern[length])
        return !fnmatch(pattern, event.system, 0) || !fnmatch(pattern, event.name, 0);
    char system[NAME_MAX + 1];
    snprintf(system, sizeof system, "%.*s", (int)length, pattern);
    const char *name = pattern + length + 1;
    return (!*system || !fnmatch(system, event.system, 0)) &&
           (!*name || !fnmatch(name, event.name, 0));
}

struct error *tracefs_check_pattern(const struct tracefs *tracefs, const char *pattern)
{
    const char *name = strpbrk(pattern, ":/");
    name = name ? name + 1 : pattern;
    AUTO_BUFFER struct buffer alike = {0};
    for (size_t i = 0, count = 0; i < tracefs->events.count; i++) {
        struct tracefs_event event = tracefs->events.items[i];
        if (tracefs_event_matches(event, pattern))
            return NULL;
        if (*name && (strstr(event.name, name) || strstr(name, event.name)) &&
            count++ < SUGGESTIONS_MAX)
            buffer_printf(&alike, "%s%s:%s", alike.size ? ", " : "\nsimilar ones: ", event.system,
                          event.name);
    }
    return error_usage(
        "this kernel has no tracepoint '%s'%s\nsee them all with: weft list tracepoints", pattern,
        buffer_text(&alike));
}

/* Returns 0 or an errno value. The files of tracefs do not know their own size. */
static int read_whole(const struct tracefs *tracefs, const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = openat(tracefs->root, path, O_RDONLY | O_CLOEXEC);
    for (ssize_t count = 1; count > 0; text->size += (size_t)count) {
        uint8_t *room = buffer_room(text, BUFSIZ);
        if (!room)
            return ENOMEM;
        if (fd < 0 || (count = read(fd, room, BUFSIZ)) < 0)
            return errno;
    }
    return 0;
}

/*
 * Newer kernels add the strings that a system call's arguments point to, but only after they have
 * run BPF programs.
 */
static void drop_late_fields(struct ftrace_format *format)
{
    format->fixed_size = 0;
    uint32_t count = 0;
    for (; count < format->type.field_count && format->places[count].storage == FTRACE_INLINE;
         count++)
        format->fixed_size =
            MAX(format->fixed_size, format->places[count].offset + format->places[count].size);
    format->type.field_count = count;
}

struct error *tracefs_read_format(struct tracefs *tracefs, struct tracefs_event event,
                                  struct ftrace_format **format)
{
    AUTO_BUFFER struct buffer text = {0};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "events/%s/%s/format", event.system, event.name);
    int code = read_whole(tracefs, path, &text);
    if (code)
        return error_hint(
            error_system(code, "cannot read the format of %s:%s", event.system, event.name),
            "run it with sudo");
    struct error *error = ftrace_format_parse(&tracefs->arena, FTRACE_THIS_MACHINE, &tracefs->names,
                                              event.system, buffer_text(&text), format);
    if (error)
        return error_wrap(error, "the format of %s:%s", event.system, event.name);
    if (strcmp(event.system, "syscalls") == 0)
        drop_late_fields(*format);
    return NULL;
}

void tracefs_prepare_names(struct tracefs *tracefs, const struct ftrace_format *format)
{
    struct listing *constants = &tracefs->constants;
    for (uint32_t i = 0; i < format->type.field_count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (format->places[i].rendering == FTRACE_SYMBOL && !tracefs->symbols.checked_at)
            find_symbol(tracefs, 0);
        if (format->places[i].rendering == FTRACE_CONSTANT && !constants->unparsed &&
            !constants->entries.count && read_whole(tracefs, "printk_formats", &text) == 0)
            constants->unparsed = arena_copy_text(&tracefs->arena, buffer_text(&text));
    }
}
