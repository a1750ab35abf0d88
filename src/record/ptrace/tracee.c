#include "record/ptrace/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#if defined(__x86_64__)
#include <sys/reg.h>
#endif

#include "base/proc.h"
#include "runtimes/cpython/capture.h"

struct tracee *tracee_add(struct tracer *tracer, int32_t pid, int32_t tid)
{
    struct tracee *tracee = map_get_or_allocate(&tracer->tracees, (uint32_t)tid, sizeof *tracee);
    /* The recorder reports it, and the tracees run on. */
    if (!tracee)
        _exit(1);
    *tracee = (struct tracee){pid, tid, .descriptors = -1, .pidfd = -1};
    return tracee;
}

void tracee_forget_program(struct tracee *tracee)
{
    close_scoped(&tracee->descriptors);
    close_scoped(&tracee->pidfd);
    tracee->descriptors = tracee->pidfd = -1;
    tracee->descriptor_room = 0;
    tracee->stack_start = 0;
}

void tracee_remove(struct tracer *tracer, struct tracee *tracee)
{
    tracer->held_count -= !tracee->pid;
    if (tracee->tid == tracee->pid)
        timed_note_end(tracer, tracee->pid);
    tracee_forget_program(tracee);
    free(map_remove(&tracer->tracees, (uint32_t)tracee->tid));
}

size_t tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {(void *)(uintptr_t)address, size};
    ssize_t count = size ? process_vm_readv(tracee->tid, &here, 1, &there, 1, 0) : 0;
    return count < 0 ? 0 : (size_t)count;
}

ssize_t tracee_read_string(const struct tracee *tracee, uint64_t address, char *text, size_t most)
{
    /* A page at a time, so as to touch none that the call itself would not. */
    for (size_t done = 0; done < most;) {
        size_t part = MIN(CHUNK_SIZE - (address + done) % CHUNK_SIZE, most - done);
        if (tracee_read(tracee, address + done, text + done, part) != part)
            return -1;
        const char *end = memchr(text + done, '\0', part);
        if (end)
            return end - text;
        done += part;
    }
    return (ssize_t)most;
}

/* A 32-bit thread has a shorter set, with another layout. */
static bool read_set(const struct tracee *tracee, long kind, void *set, size_t size)
{
    struct iovec room = {set, size};
    return ptrace(PTRACE_GETREGSET, tracee->tid, kind, &room) == 0 && room.iov_len == size;
}

bool tracee_read_registers(const struct tracee *tracee, __u64 saved[SAVED_COUNT])
{
    return read_set(tracee, NT_PRSTATUS, saved, SAVED_COUNT * sizeof *saved);
}

#if defined(__x86_64__)
bool tracee_set_result(const struct tracee *tracee, int64_t result)
{
    return ptrace(PTRACE_POKEUSER, tracee->tid, offsetof(struct user, regs.rax), result) == 0;
}

void tracee_set_operand(const struct tracee *tracee, unsigned index, uint64_t value)
{
    static const uint8_t places[ARGUMENTS_MAX] = {RDI, RSI, RDX, R10, R8, R9};
    ptrace(PTRACE_POKEUSER, tracee->tid, places[index] * sizeof value, value);
}

bool tracee_step_back(const struct tracee *tracee)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tracee->tid, 0, &registers) != 0)
        return false;
    /* As the kernel restarts a call: every way into one has two bytes. */
    registers.rip -= 2;
    registers.rax = registers.orig_rax;
    registers.orig_rax = UINT64_MAX;
    return ptrace(PTRACE_SETREGS, tracee->tid, 0, &registers) == 0;
}

/* Where each word of a 32-bit thread's set belongs. Segments other than cs go to a spare place. */
static const uint8_t places_32[] = {RBX, RCX, RDX,      RSI, RDI, RBP,    RAX, R15, R15,
                                    R15, R15, ORIG_RAX, RIP, CS,  EFLAGS, RSP, R15};

static uint64_t read_thread_pointer_32(const struct tracee *tracee)
{
    enum {
        FIRST_TLS_ENTRY = 12
    };
    uint32_t descriptor[4] = {0}; /* its number, its base, its limit and flags */
    ptrace(PTRACE_GET_THREAD_AREA, tracee->tid, FIRST_TLS_ENTRY, descriptor);
    return descriptor[1];
}

static uint64_t read_thread_pointer(const struct tracee *tracee)
{
    return (uint64_t)ptrace(PTRACE_PEEKUSER, tracee->tid, offsetof(struct user, regs.fs_base), 0);
}
#else
bool tracee_set_result(const struct tracee *tracee, int64_t result)
{
    struct iovec first = {&result, sizeof result};
    return ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &first) == 0;
}

void tracee_set_operand(const struct tracee *tracee, unsigned index, uint64_t value)
{
    __u64 saved[SAVED_COUNT];
    if (!tracee_read_registers(tracee, saved))
        return;
    saved[index] = value;
    ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &(struct iovec){saved, sizeof saved});
}

/* The call's number is in a set of its own. */
bool tracee_step_back(const struct tracee *tracee)
{
    (void)tracee;
    return false;
}

/* Where each word of a 32-bit thread's set belongs. The last is the first argument of its call. */
static const uint8_t places_32[] = {0, 1,  2,  3,  4,  5,  6,        7,          8,
                                    9, 10, 11, 12, 13, 14, SAVED_IP, SAVED_MODE, 15};

static uint64_t read_thread_pointer_32(const struct tracee *tracee)
{
    uint32_t pointer = 0;
    read_set(tracee, NT_ARM_TLS, &pointer, sizeof pointer);
    return pointer;
}

static uint64_t read_thread_pointer(const struct tracee *tracee)
{
    uint64_t pointer = 0;
    read_set(tracee, NT_ARM_TLS, &pointer, sizeof pointer);
    return pointer;
}
#endif

bool tracee_restart_call(const struct tracee *tracee, int64_t result)
{
    /* The kernel acts on that result only on its way through signals, so send it that way. */
    ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
    return tracee_set_result(tracee, result);
}

static int descriptor_folder(struct tracee *tracee)
{
    if (tracee->descriptors < 0) {
        char name[48];
        snprintf(name, sizeof name, "/proc/%d/fd", tracee->tid);
        tracee->descriptors = open(name, O_PATH | O_DIRECTORY);
    }
    return tracee->descriptors;
}

/* It asks no file server, which may be a thread that is stopped. */
bool tracee_stat(struct tracee *tracee, int32_t fd, struct statx *status)
{
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return statx(descriptor_folder(tracee), name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO,
                 status) == 0;
}

size_t tracee_read_link(struct tracee *tracee, int32_t fd, char *text, size_t most)
{
    char name[16];
    if (fd == AT_FDCWD)
        strcpy(name, "../cwd");
    else
        snprintf(name, sizeof name, "%d", fd);
    ssize_t length = readlinkat(descriptor_folder(tracee), name, text, most);
    return length < 0 || (size_t)length == most ? 0 : (size_t)length;
}

/* As in the kernel programs: a thread's frames end at its arguments, or at its control block. */
static uint64_t stack_size(struct tracee *tracee, uint64_t sp, uint64_t thread_pointer)
{
    struct proc_stat stat;
    if (!tracee->stack_start && proc_read_stat(tracee->pid, tracee->tid, &stat))
        tracee->stack_start = stat.stack_start;
    if (tracee->stack_start - sp <= STACK_COPY_MAX)
        return tracee->stack_start - sp;
    uint64_t size = thread_pointer - sp;
    return size <= STACK_COPY_MAX ? size : STACK_COPY_BLIND;
}

struct stopped_python {
    struct draft *draft;
    const struct tracee *tracee;
};

static bool read_python(void *context, uint64_t address, void *to, size_t size)
{
    return tracee_read(((struct stopped_python *)context)->tracee, address, to, size) == size;
}

static bool keep_python(void *context, const void *item, size_t size)
{
    struct draft *draft = ((struct stopped_python *)context)->draft;
    if (draft_is_over_budget(draft) || draft->size + DRAFT_PIECE_MAX > DRAFT_SIZE)
        return false;
    memcpy((struct piece_header *)draft_room(draft) + 1, item, size);
    draft_keep(draft, PART_STACK, STACK_PIECE_RUNTIME, 0, sizeof(struct piece_header) + size);
    return true;
}

static bool read_registers_32(const struct tracee *tracee, __u64 saved[SAVED_COUNT])
{
    uint32_t words[COUNT_OF(places_32)];
    if (!read_set(tracee, NT_PRSTATUS, words, sizeof words))
        return false;
    memset(saved, 0, SAVED_COUNT * sizeof *saved);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        saved[places_32[i]] = words[i];
    return true;
}

void tracee_add_stack(struct tracer *tracer, struct tracee *tracee)
{
    __u64 saved[SAVED_COUNT];
    bool is_native = tracee_read_registers(tracee, saved);
    if (!is_native && !read_registers_32(tracee, saved)) {
        draft_keep(tracer->draft, PART_STACK, STACK_PIECE_KERNEL, STACK_USER_MISSING,
                   sizeof(struct piece_header));
        return;
    }
    draft_add_registers(tracer->draft, saved);
    uint64_t thread_pointer =
        is_native ? read_thread_pointer(tracee) : read_thread_pointer_32(tracee);
    uint64_t sp = SAVED_STACK_POINTER(saved), size = stack_size(tracee, sp, thread_pointer);
    uint64_t start = sp - STACK_RED_ZONE;
    size_t count = tracee_read(tracee, start, tracer->stack, size + STACK_RED_ZONE);
    /* The red zone may lie in a page that the stack has yet to grow into. */
    if (!count)
        count = tracee_read(tracee, start = sp, tracer->stack, size);
    draft_add_stack_memory(tracer->draft, start, tracer->stack, count);
    if (!is_native)
        return;
    struct stopped_python thread = {tracer->draft, tracee};
    python_capture_frames(&(struct python_capture){read_python, keep_python, &thread},
                          thread_pointer);
}

void tracee_publish(struct tracer *tracer, struct tracee *tracee, bool is_vital)
{
    const struct piece_header *head = (const void *)tracer->draft->bytes;
    if (tracer->wishes->stack_on[head->kind])
        tracee_add_stack(tracer, tracee);
    user_ring_put(tracer->ring, is_vital, 1);
}
