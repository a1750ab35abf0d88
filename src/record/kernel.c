#include "record/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/proc.h"
#include "base/thread.h"
#include "base/time_namespace.h"
#include "base/units.h"
#include "record/libbpf_log.h"
#include "record/sections.h"
#include "record/session.h"

#include "record/namespace.bpf.skel.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define INITIAL_USER_NAMESPACE 0xeffffffdU
#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define MEBIBYTE (UINT64_C(1) << 20)

static bool is_in_namespace(const char *path, ino_t initial)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino != initial;
}

static bool may_load_programs(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) != 0 ||
        is_in_namespace("/proc/self/ns/user", INITIAL_USER_NAMESPACE))
        return false;
    uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    return (held >> CAP_SYS_ADMIN & 1) || (held >> CAP_BPF & held >> CAP_PERFMON & 1);
}

/*
 * Loads a program that does nothing, with the newest helper that every recording needs, and with
 * the atomic exchange that the rings need, which arm64 gained late. Returns 0 or an errno value.
 */
static int try_program(void)
{
    static const struct bpf_insn code[] = {
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task_btf},
        {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_task_pt_regs},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, -8},
        {BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_10, BPF_REG_0, -8, BPF_XCHG},
        {BPF_JMP | BPF_EXIT},
    };
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    request.insns = (uintptr_t)code;
    request.insn_cnt = COUNT_OF(code);
    request.license = (uintptr_t) "GPL";
    /* Not through libbpf, which before Linux 5.11 raises a limit that a command would inherit. */
    AUTO_CLOSE int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
    return fd < 0 ? errno : 0;
}

/* A want of descriptors or memory says nothing of what the kernel takes. */
static bool is_verdict(int code)
{
    return code != EMFILE && code != ENFILE && code != ENOMEM;
}

static struct error *check_programs(void)
{
    int code = try_program();
    if (!code || !is_verdict(code))
        return NULL;
    libbpf_log_begin();
    if (code == EPERM || code == ENOSYS)
        return libbpf_log_error(EPERM, "the kernel refused a program");
    struct utsname system = {0};
    uname(&system);
    return error_failed("Linux %s refuses weft's programs\n" KERNEL_NEEDED, system.release);
}

struct error *kernel_check(void)
{
    if (!may_load_programs())
        return error_failed("that takes root, or CAP_BPF and CAP_PERFMON\nrun it with sudo");
    if (access(KERNEL_TYPES, R_OK) != 0)
        return error_failed("this kernel does not describe its types in " KERNEL_TYPES
                            "\nweft needs Linux 5.15 or later, built with CONFIG_DEBUG_INFO_BTF");
    if (time_namespace_offset())
        return error_failed("weft is in a time namespace, so its clock is not the kernel's\n"
                            "run it outside the namespace; the target may stay inside");
    return check_programs();
}

static struct error *create_map(struct shared_map *map, const char *name, uint32_t value_size,
                                uint64_t count)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    map->name = name;
    map->size = value_size * count;
    map->fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size,
                             (uint32_t)count, &options);
    void *memory = map->fd < 0
                       ? MAP_FAILED
                       : mmap(NULL, map->size, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);
    if (memory == MAP_FAILED)
        return error_system(errno, "cannot set aside %s in the kernel",
                            format_size(map->size).text);
    map->memory = memory;
    /* A launched command has no business with it, not even before its exec. */
    madvise(memory, map->size, MADV_DONTFORK);
    return NULL;
}

uint64_t kernel_ring_size(const struct session *session)
{
    const struct settings *settings = session->settings;
    /* Under the heaviest load, this holds some 40 ms of one CPU's requests. */
    if (settings->light && !settings->buffer_size)
        return MAX(MIN(4 * MEBIBYTE, 16 * MEBIBYTE / (unsigned)libbpf_num_possible_cpus()),
                   MEBIBYTE);
    bool is_slow = settings->probes.count && !settings->stacks.count && !settings->goroutines &&
                   !settings->bpf_objects.count;
    for (size_t i = 0; i < session->sources.count; i++) {
        const struct source_class *class = session->sources.items[i].class;
        is_slow &= class->always || strcmp(class->name, "probes") == 0;
    }
    for (size_t i = 0; i < settings->probes.count; i++)
        is_slow &= strncmp(settings->probes.items[i], "kernel:", strlen("kernel:")) != 0;
    /* A uprobe's hit takes microseconds, so this holds about 100 ms of them. */
    return settings->buffer_size ? settings->buffer_size : is_slow ? 2 * MEBIBYTE : 0;
}

static uint64_t choose_ring_size(uint64_t wanted, unsigned cpus)
{
    /* 16 MiB holds 150 ms of a CPU that does nothing but system calls. */
    if (!wanted)
        wanted = MAX(MIN(16 * MEBIBYTE, 128 * MEBIBYTE / cpus), 2 * MEBIBYTE);
    uint64_t size = RING_BLOCK_SIZE;
    while (size < wanted)
        size *= 2;
    return size;
}

static uint64_t size_of_all_rings(uint64_t size, unsigned cpus)
{
    uint64_t total = 0;
    for (unsigned lane = 0; lane < RING_LANES; lane++)
        total += ring_lane_size(size, lane) * cpus;
    return total;
}

static struct error *create_rings(struct kernel *kernel, uint64_t wanted_size, bool is_demanded,
                                  const struct memory_plan *memory)
{
    int cpus = libbpf_num_possible_cpus();
    if (cpus <= 0)
        return error_system(-cpus, "cannot count the CPUs in /sys/devices/system/cpu/possible");
    uint64_t size = choose_ring_size(wanted_size, (unsigned)cpus);
    while (!is_demanded && size > RING_BLOCK_SIZE &&
           size_of_all_rings(size, (unsigned)cpus) > memory->spare / 2)
        size /= 2;
    uint64_t total = size_of_all_rings(size, (unsigned)cpus);
    /* The kernel would rather kill the target than refuse us this memory. */
    if (size > proc_memory_size() || total > proc_memory_size() / 4)
        return error_usage("rings of %s on %d CPUs would take over a quarter of the memory\n"
                           "give a smaller --buffer",
                           format_size(size).text, cpus);
    if (total > memory->spare)
        return error_create(is_demanded ? ERROR_USAGE : ERROR_FAILED,
                            "rings of %s on %d CPUs would take %s, and %s\n%s",
                            format_size(size).text, cpus, format_size(total).text,
                            memory_describe(memory->room).text,
                            is_demanded ? "give a smaller --buffer" : "run weft where it has more");

    size_t count = (size_t)cpus * RING_LANES;
    TRY(create_map(&kernel->maps[MAP_RINGS], "weft_rings", sizeof(struct ring), count));
    TRY(create_map(&kernel->maps[MAP_BLOCKS], "weft_blocks", RING_BLOCK_SIZE,
                   total / RING_BLOCK_SIZE));
    kernel->readers = calloc(count, sizeof *kernel->readers);
    if (!kernel->readers)
        return error_no_memory();
    kernel->reader_count = count;
    struct ring *rings = kernel->maps[MAP_RINGS].memory;
    for (uint32_t index = 0, block = 0; index < count; index++) {
        uint64_t lane_size = ring_lane_size(size, index % RING_LANES);
        ring_reader_init(&kernel->readers[index], &rings[index], index,
                         kernel->maps[MAP_BLOCKS].memory, block, lane_size, &kernel->consumer);
        block += (uint32_t)(lane_size / RING_BLOCK_SIZE);
    }
    return NULL;
}

DEFINE_CLEANUP(struct namespace_bpf, namespace_bpf__destroy)

static struct error *learn_pid_namespace(struct kernel_constants *constants)
{
    if (!is_in_namespace("/proc/self/ns/pid", INITIAL_PID_NAMESPACE))
        return NULL;
    CLEANUP(namespace_bpf__destroy_scoped)
    struct namespace_bpf *program = namespace_bpf__open_and_load();
    LIBBPF_OPTS(bpf_test_run_opts, options);
    if (!program ||
        bpf_prog_test_run_opts(bpf_program__fd(program->progs.weft_namespace), &options))
        return libbpf_log_error(errno, "cannot identify this PID namespace");
    constants->pid_namespace = program->bss->pid_namespace;
    constants->pid_level = program->bss->pid_level;
    return NULL;
}

/* A failure shows again when the types are asked for. */
static void *read_types(void *types)
{
    type_index_read(types, KERNEL_TYPES);
    return NULL;
}

struct error *kernel_create(uint64_t ring_size, bool is_demanded, const struct memory_plan *memory,
                            struct kernel **result)
{
    CLEANUP(kernel_destroy_scoped) struct kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return error_no_memory();
    for (size_t i = 0; i < SHARED_MAPS; i++)
        kernel->maps[i].fd = -1;
    kernel->wanted_types = memfd_create("weft-types", MFD_CLOEXEC);
    snprintf(kernel->wanted_types_path, sizeof kernel->wanted_types_path, "/proc/self/fd/%d",
             kernel->wanted_types);
    kernel->open_options.sz = sizeof kernel->open_options;
    kernel->open_options.btf_custom_path =
        kernel->wanted_types < 0 ? NULL : kernel->wanted_types_path;
    libbpf_log_begin();
    sections_prepare();
    kernel->constants.recorder_pid = (uint32_t)getpid();
    /* The kernel takes about as long to clear the rings' memory. */
    pthread_t reader;
    bool is_reading = thread_start_quietly(&reader, read_types, &kernel->types) == 0;
    struct error *error =
        create_map(&kernel->maps[MAP_TARGETS], "weft_targets", TARGET_PAGE_SIZE, TARGET_PAGES)
            ?: create_rings(kernel, ring_size, is_demanded, memory);
    if (is_reading)
        pthread_join(reader, NULL);
    TRY(error);
    TRY(learn_pid_namespace(&kernel->constants));
    *result = TAKE(kernel);
    return NULL;
}

void kernel_forget_types(struct kernel *kernel)
{
    type_index_deinit(&kernel->types);
}

void kernel_map_ahead(struct kernel *kernel)
{
    const struct shared_map *blocks = &kernel->maps[MAP_BLOCKS];
    size_t size = MIN(blocks->size - kernel->mapped_ahead, 4 * MEBIBYTE);
    if (size)
        madvise((char *)blocks->memory + kernel->mapped_ahead, size, MADV_POPULATE_READ);
    kernel->mapped_ahead += size;
}

void kernel_detach(struct kernel *kernel)
{
    while (kernel->links.count)
        bpf_link__destroy(kernel->links.items[--kernel->links.count]);
}

void kernel_destroy(struct kernel *kernel)
{
    kernel_detach(kernel);
    for (size_t i = 0; i < SHARED_MAPS; i++) {
        if (kernel->maps[i].memory)
            munmap(kernel->maps[i].memory, kernel->maps[i].size);
        close_scoped(&kernel->maps[i].fd);
    }
    type_index_deinit(&kernel->types);
    close_scoped(&kernel->wanted_types);
    free(kernel->readers);
    free(kernel->source_maps.items);
    free(kernel->links.items);
    free(kernel->programs.items);
    free(kernel);
}

void kernel_mark_target(struct kernel *kernel, int32_t pid, enum target_state state)
{
    const struct shared_map *targets = &kernel->maps[MAP_TARGETS];
    if (pid > 0 && (size_t)pid < targets->size && (uint32_t)pid != kernel->constants.recorder_pid)
        __atomic_store_n((uint8_t *)targets->memory + pid, state, __ATOMIC_SEQ_CST);
}

void kernel_mark_everything(struct kernel *kernel)
{
    const struct shared_map *targets = &kernel->maps[MAP_TARGETS];
    uint8_t *states = targets->memory;
    size_t self = kernel->constants.recorder_pid;
    memset(states + 1, TARGET_TRACED, self - 1);
    memset(states + self + 1, TARGET_TRACED, targets->size - self - 1);
}

bool kernel_is_traced(const struct kernel *kernel, int32_t pid)
{
    const struct shared_map *targets = &kernel->maps[MAP_TARGETS];
    return pid > 0 && (size_t)pid < targets->size &&
           ((const volatile uint8_t *)targets->memory)[pid] == TARGET_TRACED;
}

uint64_t kernel_take_skipped(struct kernel *kernel)
{
    uint64_t total = 0;
    for (size_t i = 0; i < kernel->programs.count; i++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        if (bpf_obj_get_info_by_fd(kernel->programs.items[i], &info, &size) == 0)
            total += info.recursion_misses;
    }
    uint64_t fresh = total > kernel->skipped ? total - kernel->skipped : 0;
    kernel->skipped += fresh;
    return fresh;
}

void kernel_on_record(struct session *session, unsigned kind, kernel_handler *handler, void *state)
{
    session->kernel->consumer.handlers[kind].handle = handler;
    session->kernel->consumer.handlers[kind].state = state;
}

static int find_shared_map(const struct kernel *kernel, const char *name)
{
    for (size_t i = 0; i < SHARED_MAPS; i++)
        if (strcmp(kernel->maps[i].name, name) == 0)
            return kernel->maps[i].fd;
    for (size_t i = 0; i < kernel->source_maps.count; i++)
        if (strcmp(bpf_map__name(kernel->source_maps.items[i]), name) == 0)
            return bpf_map__fd(kernel->source_maps.items[i]);
    return -1;
}

int kernel_shared_map(struct session *session, const char *name)
{
    return find_shared_map(session->kernel, name);
}

static int share_maps(const struct kernel *kernel, struct bpf_object *object)
{
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
        int fd = find_shared_map(kernel, bpf_map__name(map));
        int result = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);
        if (result)
            return result;
    }
    struct bpf_map *map = bpf_object__find_map_by_name(object, ".rodata.shared");
    return map ? bpf_map__set_initial_value(map, &kernel->constants, sizeof kernel->constants) : 0;
}

/* Puts a program's variables where its skeleton points, which until now was their first value. */
static struct error *map_variables(struct bpf_map *map)
{
    uint32_t flags = bpf_map__map_flags(map);
    if (!bpf_map__is_internal(map) || !(flags & BPF_F_MMAPABLE) || flags & BPF_F_RDONLY_PROG)
        return NULL;
    size_t size;
    void *place = (void *)bpf_map__initial_value(map, &size);
    if (place && mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, bpf_map__fd(map),
                      0) == MAP_FAILED)
        return error_system(errno, "cannot map a kernel program's variables");
    return NULL;
}

const struct bpf_object_open_opts *kernel_open_options(struct session *session)
{
    return &session->kernel->open_options;
}

static struct error *offer_types(struct session *session, const struct bpf_object *object)
{
    int fd = session->kernel->wanted_types;
    int code = kernel_types(session) ? 0 : errno;
    if (!code && fd >= 0)
        code = type_index_write_wanted(&session->kernel->types, bpf_object__btf(object), fd);
    return code ? error_system(code, "cannot read the kernel's types in " KERNEL_TYPES) : NULL;
}

struct error *kernel_load(struct session *session, struct bpf_object *object)
{
    struct kernel *kernel = session->kernel;
    TRY(offer_types(session, object));
    libbpf_log_begin();
    int result = share_maps(kernel, object) ?: sections_load(object, &kernel->types);
    kernel->has_refused |= result && is_verdict(-result);
    if (result)
        return libbpf_log_error(-result, "the kernel refused a program");
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
        TRY(map_variables(map));
        const char *name = bpf_map__name(map);
        if (strncmp(name, "weft_", strlen("weft_")) == 0 && find_shared_map(kernel, name) < 0 &&
            !ARRAY_PUSH(&kernel->source_maps, map))
            return error_no_memory();
    }
    return NULL;
}

struct error *kernel_keep_link(struct session *session, struct bpf_link *link)
{
    if (ARRAY_PUSH(&session->kernel->links, link))
        return NULL;
    bpf_link__destroy(link);
    return error_no_memory();
}

struct error *kernel_count_skips(struct session *session, int program)
{
    return ARRAY_PUSH(&session->kernel->programs, program) ? NULL : error_no_memory();
}

struct bpf_link *kernel_attach_program(const struct bpf_program *program)
{
    return sections_attach(program);
}

struct error *kernel_attach(struct session *session, struct bpf_object *object)
{
    libbpf_log_begin();
    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(object, program));) {
        const char *section = sections_name(program);
        if (!bpf_program__autoload(program) || !bpf_program__autoattach(program) ||
            !strchr(section, '/') || strncmp(section, "iter", 4) == 0)
            continue;
        struct bpf_link *link = sections_attach(program);
        session->kernel->has_refused |= !link && is_verdict(errno);
        if (!link)
            return libbpf_log_error(errno, section);
        TRY(kernel_keep_link(session, link));
        TRY(kernel_count_skips(session, bpf_program__fd(program)));
    }
    return NULL;
}

const struct btf *kernel_types(struct session *session)
{
    struct kernel *kernel = session->kernel;
    if (!kernel->types.types)
        errno = type_index_read(&kernel->types, KERNEL_TYPES);
    return kernel->types.types;
}

uint32_t kernel_find_type(struct session *session, unsigned kind, const char *name, uint32_t after)
{
    kernel_types(session);
    return type_index_find(&session->kernel->types, kind, "", name, after);
}

int kernel_tracepoint_arguments(struct session *session, const char *name)
{
    const struct btf *types = kernel_types(session);
    uint32_t id = type_index_find(&session->kernel->types, BTF_KIND_TYPEDEF, "btf_trace_", name, 0);
    if (!id)
        return -1;
    /* A pointer to a function, whose first parameter is the kernel's own. */
    const struct btf_type *type = btf__type_by_id(types, id);
    while (!btf_is_func_proto(type) && type->type)
        type = btf__type_by_id(types, type->type);
    return btf_vlen(type) - 1;
}
