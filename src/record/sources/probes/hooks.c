#include "record/sources/probes/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "binary/file.h"

#define KERNEL_NOT_SUPPORTED 524
#define PERF_RETURN_PROBE 1
#define PERF_SEMAPHORE_SHIFT 32

void descriptor_list_close(descriptor_list *list)
{
    while (list->count)
        close(list->items[--list->count]);
    free(list->items);
    *list = (descriptor_list){0};
}

static const struct probe_site *first_site(const struct probe_set *set,
                                           const struct probe_program *program)
{
    return &set->sites.items[program->points.items->actions->site];
}

/* The number of the perf event type, or -1. */
static int probe_event_type(const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(&text, "/sys/bus/event_source/devices/%s/type", name) != 0)
        return -1;
    return (int)strtol(buffer_text(&text), NULL, 10);
}

static struct error *check_hook(const struct probe *probe)
{
    if (probe->hook == HOOK_UPROBE && probe_event_type("uprobe") < 0)
        return error_failed(
            "this kernel has no uprobes\nit must be built with CONFIG_UPROBE_EVENTS");
    if (probe->hook != HOOK_KPROBE || probe_event_type("kprobe") >= 0)
        return NULL;
    return error_failed("cannot probe the kernel's '%s': this kernel has no kprobes "
                        "(CONFIG_KPROBE_EVENTS), and fentry is refused or does not serve here\n"
                        "a tracepoint nearby may do (see: weft list tracepoints); probes in "
                        "programs need neither",
                        probe->spec.place);
}

struct error *probe_program_load(const struct probe_set *set, const struct routines *routines,
                                 struct loaded_program *loaded)
{
    const struct probe_site *site = first_site(set, loaded->program);
    enum probe_hook hook = loaded->program->hook;
    struct program_kind kind = {"weft_probe", BPF_PROG_TYPE_KPROBE};
    TRY(check_hook(site->layout->probe));
    if (hook == HOOK_UPROBE) {
        kind.attach_type = loaded->shares_link ? ATTACH_UPROBE_MULTI : 0;
        kind.flags = set->can_sleep ? BPF_F_SLEEPABLE : 0;
    } else if (hook == HOOK_FENTRY || hook == HOOK_FEXIT) {
        kind.type = BPF_PROG_TYPE_TRACING;
        kind.attach_type = hook == HOOK_FENTRY ? BPF_TRACE_FENTRY : BPF_TRACE_FEXIT;
        kind.attach_btf_id = (uint32_t)site->site->offset;
    }
    struct error *error =
        routines_load_program(routines, &loaded->program->code, &kind, &loaded->fd);
    /* The refusal of a user's function names its own place. */
    if (!error || error->kind == ERROR_USAGE)
        return error;
    return error_wrap(error, "'%s'", site->layout->probe->spec.text);
}

/* These two return 0 or an errno value. */
static int keep(descriptor_list *links, int fd)
{
    if (fd < 0)
        return errno;
    if (ARRAY_PUSH(links, fd))
        return 0;
    close(fd);
    return ENOMEM;
}

static int attach_event(struct perf_event_attr *event, int32_t tid, int program, uint64_t cookie,
                        descriptor_list *links)
{
    event->size = sizeof *event;
    /* A program runs on every CPU, whichever the event is for. */
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, event, tid ? tid : -1, tid ? -1 : 0, -1,
                                     PERF_FLAG_FD_CLOEXEC);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    return fd < 0 ? errno : keep(links, bpf_link_create(program, fd, BPF_PERF_EVENT, &options));
}

static uint64_t semaphore_of(const struct probe_point *point)
{
    uint64_t semaphore = 0;
    for (size_t i = 0; i < point->count; i++)
        semaphore = MAX(semaphore, point->actions[i].semaphore);
    return semaphore;
}

static int attach_together(const struct loaded_program *loaded, int32_t pid, uint64_t cookie,
                           descriptor_list *links)
{
    const struct probe_program *program = loaded->program;
    size_t count = program->points.count;
    AUTO_FREE uint64_t *table = calloc(3 * count, sizeof *table);
    if (!table)
        return ENOMEM;
    for (size_t i = 0; i < count; i++) {
        table[i] = program->points.items[i].actions->offset;
        table[count + i] = semaphore_of(&program->points.items[i]);
        table[2 * count + i] = cookie + i;
    }
    return keep(links,
                uprobe_link_create((struct uprobe_link_request){
                    (uint32_t)loaded->fd, .path = program->plan->attach_path, table, table + count,
                    table + 2 * count, (uint32_t)count, .pid = (uint32_t)pid}));
}

static int attach_singly(const struct loaded_program *loaded, int32_t tid, uint64_t cookie,
                         descriptor_list *links)
{
    const struct probe_program *program = loaded->program;
    int type = probe_event_type("uprobe");
    int code = 0;
    for (size_t i = 0; !code && i < program->points.count; i++) {
        struct perf_event_attr event = {
            .type = (uint32_t)type,
            .config = semaphore_of(&program->points.items[i]) << PERF_SEMAPHORE_SHIFT,
            .uprobe_path = (uintptr_t)program->plan->attach_path,
            .probe_offset = program->points.items[i].actions->offset,
        };
        code = attach_event(&event, tid, loaded->fd, cookie + i, links);
    }
    return code;
}

struct error *attach_user_program(const struct loaded_program *loaded, int32_t tid, uint64_t cookie,
                                  descriptor_list *links)
{
    const struct probe_plan *plan = loaded->program->plan;
    const char *path = plan->path;
    /* The kernel judges an instruction only where it is mapped, and later refuses it in silence. */
    AUTO_CLOSE int fd = tid && tid != getpid() ? -1 : open(plan->attach_path, O_RDONLY | O_CLOEXEC);
    size_t size = file_size(plan->file);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    int code = loaded->shares_link ? attach_together(loaded, tid, cookie, links)
                                   : attach_singly(loaded, tid, cookie, links);
    if (mapping != MAP_FAILED)
        munmap(mapping, size);
    if (code == KERNEL_NOT_SUPPORTED || code == ENOEXEC)
        return error_failed("the kernel cannot probe one of the instructions in %s\n"
                            "--explain shows their addresses; probe a line near it instead",
                            path);
    if (code == EACCES || code == EPERM)
        return error_hint(error_system(code, "cannot set probes in %s", path),
                          "that takes root, or CAP_SYS_ADMIN");
    return code ? error_system(code, "cannot set probes in %s", path) : NULL;
}

struct error *attach_kernel_program(const struct probe_set *set,
                                    const struct loaded_program *loaded, descriptor_list *links)
{
    const struct site *site = first_site(set, loaded->program)->site;
    enum probe_hook hook = loaded->program->hook;
    struct perf_event_attr event = {
        .type = (uint32_t)probe_event_type("kprobe"),
        .config = hook == HOOK_KRETPROBE ? PERF_RETURN_PROBE : 0,
        .kprobe_func = (uintptr_t)site->symbol,
        .probe_offset = site->symbol_offset,
    };
    int code = hook == HOOK_FENTRY || hook == HOOK_FEXIT
                   ? keep(links, bpf_raw_tracepoint_open(NULL, loaded->fd))
                   : attach_event(&event, 0, loaded->fd, 0, links);
    if (!code)
        return NULL;
    const char *cause = code == ENOENT ? "the kernel has only inlined or altered copies of it"
                        : code == EADDRNOTAVAIL            ? "several functions have that name"
                        : code == EINVAL || code == EILSEQ ? "the kernel allows no probe there"
                                                           : strerror(code);
    return error_failed("cannot probe %s+%" PRIu64 " in the kernel: %s", site->symbol,
                        site->symbol_offset, cause);
}
