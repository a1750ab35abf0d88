/*
 * stepper [--all] COMMAND: runs the command one instruction at a time, from its entry point or with
 * --all from the loader's, and unwinds at each. The truth is a shadow stack of the calls it saw.
 * Prints a line for each step at which the stack is "short" or "wrong", and then the totals.
 */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "binary/symbolizer.h"
#include "binary/unwind.h"

enum {
    DEPTH_MAX = 512,
    RANGES_MAX = 64,
    THREADS_MAX = 8,
    STACK_COPY = 160 << 10,
    RED_ZONE = 128
};

struct thread {
    pid_t tid;
    uint64_t ip; /* before the step */
    uint32_t instruction;
    uint64_t loaded; /* by the last exclusive load */
    bool entering_handler;
    size_t depth;
    uint64_t callers[DEPTH_MAX];
    bool interrupted[DEPTH_MAX];
};

static pid_t child;
static struct binary_set *set;
static struct unwinder *unwinder;
static struct symbolizer *symbolizer;
static struct code_range ranges[RANGES_MAX];
static size_t range_count;
static struct thread threads[THREADS_MAX];
static unsigned long steps, short_steps, wrong_steps;

static void read_maps(void)
{
    char line[512], path[256], rights[8];
    snprintf(path, sizeof path, "/proc/%d/maps", child);
    AUTO_FCLOSE FILE *maps = fopen(path, "re");
    for (range_count = 0; fgets(line, sizeof line, maps) && range_count < RANGES_MAX;) {
        uint64_t start, end, offset, address;
        if (sscanf(line, "%lx-%lx %s %lx %*s %*s %255s", &start, &end, rights, &offset, path) !=
                5 ||
            rights[2] != 'x')
            continue;
        AUTO_CLOSE int fd = open(path, O_PATH);
        struct binary *binary =
            strcmp(path, "[vdso]") ? binary_set_open(set, fd, path, child) : binary_set_vdso(set);
        binary_address_of_offset(binary, offset, true, &address);
        ranges[range_count++] = (struct code_range){start, end, start - address, binary};
    }
}

static bool find_code(void *context, uint64_t address, struct code_range *range)
{
    (void)context;
    for (int attempt = 0; attempt < 2; attempt++, read_maps()) {
        for (size_t i = 0; i < range_count; i++) {
            if (address >= ranges[i].start && address < ranges[i].end) {
                *range = ranges[i];
                return true;
            }
        }
    }
    return false;
}

static uint64_t peek(pid_t tid, uint64_t address)
{
    return (uint64_t)ptrace(PTRACE_PEEKDATA, tid, address, 0);
}

#if defined(__x86_64__)
static struct unwind_registers convert(const struct user_regs_struct *r)
{
    return (struct unwind_registers){r->rip,
                                     {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp,
                                      r->rsp, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14,
                                      r->r15},
                                     UNWIND_ALL_REGISTERS};
}

static uint32_t without_prefixes(uint32_t bytes)
{
    while ((bytes & 0xf0) == 0x40 || (bytes & 0xfe) == 0xf2 || (bytes & 0xfe) == 0x66 ||
           (bytes & 0xff) == 0x3e)
        bytes >>= 8;
    return bytes;
}

static bool is_call(uint32_t bytes)
{
    bytes = without_prefixes(bytes);
    return (bytes & 0xff) == 0xe8 || (bytes & 0x38ff) == 0x10ff;
}

static bool is_return(uint32_t bytes)
{
    return (without_prefixes(bytes) & 0xff) == 0xc3;
}

static uint64_t return_address(pid_t tid, const struct unwind_registers *registers)
{
    return peek(tid, registers->values[UNWIND_SP]);
}

#define BREAKPOINT 0xccU
#define SET_IP(registers, value) ((registers).rip = (value))
#else
static struct unwind_registers convert(const struct user_regs_struct *r)
{
    struct unwind_registers registers = {r->pc, .valid = UNWIND_ALL_REGISTERS};
    memcpy(registers.values, r->regs, sizeof r->regs);
    registers.values[UNWIND_SP] = r->sp;
    return registers;
}

static bool is_call(uint32_t word)
{
    return word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000;
}

static bool is_return(uint32_t word)
{
    return (word & 0xfffff000) == 0xd65f0000;
}

static uint64_t return_address(pid_t tid, const struct unwind_registers *registers)
{
    (void)tid;
    return registers->values[UNWIND_LR];
}

#define BREAKPOINT 0xd4200000U
#define SET_IP(registers, value) ((registers).pc = (value))
#endif

static struct user_regs_struct read_registers(pid_t tid)
{
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
    return registers;
}

static void push_caller(struct thread *thread, uint64_t address, bool interrupted)
{
    thread->interrupted[thread->depth] = interrupted;
    thread->callers[thread->depth++] = address;
}

static void update_shadow(struct thread *thread, const struct unwind_registers *registers)
{
    size_t top = thread->depth - 1;
    if (thread->entering_handler) {
        push_caller(thread, thread->ip, true);
        push_caller(thread, return_address(thread->tid, registers), false);
    } else if (registers->ip != thread->ip && is_call(thread->instruction)) {
        push_caller(thread, return_address(thread->tid, registers), false);
    } else if (thread->depth && thread->callers[top] == registers->ip &&
               (thread->interrupted[top] || is_return(thread->instruction))) {
        thread->depth--;
    }
    thread->entering_handler = false;
    thread->ip = registers->ip;
    thread->instruction = (uint32_t)peek(thread->tid, registers->ip);
}

static void report(const char *verdict, const struct frame *frames, size_t count)
{
    printf("%s", verdict);
    struct frame_namer namer = symbolizer_namer(symbolizer);
    for (size_t i = 0; i < count; i++) {
        struct frame named[INLINE_DEPTH_MAX];
        const char *function = named[namer.name(namer.context, &frames[i], named) - 1].function;
        printf(" %s:%s:%" PRIx64, function ? function : "?", basename(frames[i].module->path),
               frames[i].address);
    }
    printf("\n");
}

static bool is_at(const struct frame *frame, uint64_t address)
{
    struct code_range range;
    return find_code(NULL, address, &range) && frame->module == &range.binary->module &&
           frame->address == address - range.bias;
}

static void check(const struct thread *thread, const struct unwind_registers *registers)
{
    static uint8_t memory[STACK_COPY];
    struct stack_piece piece = {registers->values[UNWIND_SP] - RED_ZONE, 0, memory};
    ssize_t size = process_vm_readv(thread->tid, &(struct iovec){memory, sizeof memory}, 1,
                                    &(struct iovec){(void *)piece.address, sizeof memory}, 1, 0);
    piece.size = size > 0 ? (size_t)size : 0;
    struct unwind_request request = {*registers, &piece, 1, find_code};
    struct frame frames[DEPTH_MAX];
    enum stack_end end;
    size_t count = unwind(unwinder, &request, frames, DEPTH_MAX, &end);
    bool right = count <= thread->depth + 1 && (end != STACK_ROOT || count == thread->depth + 1);
    for (size_t i = 1; right && i < count; i++)
        right = is_at(&frames[i], thread->callers[thread->depth - i]);
    steps++;
    wrong_steps += !right;
    short_steps += right && end != STACK_ROOT;
    if (!right || end != STACK_ROOT)
        report(right ? "short" : "wrong", frames, count);
}

static void run_to_entry(void)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/auxv", child);
    AUTO_FCLOSE FILE *auxv = fopen(path, "re");
    uint64_t pair[2] = {0};
    while (pair[0] != AT_ENTRY && fread(pair, sizeof pair, 1, auxv))
        continue;
    uint64_t original = peek(child, pair[1]);
    ptrace(PTRACE_POKEDATA, child, pair[1], BREAKPOINT);
    ptrace(PTRACE_CONT, child, 0, 0);
    waitpid(child, NULL, 0);
    ptrace(PTRACE_POKEDATA, child, pair[1], original);
    struct user_regs_struct registers = read_registers(child);
    SET_IP(registers, pair[1]);
    ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
}

/* A trap between arm64's exclusive load and store fails the store, so it is done here instead. */
static bool emulate_exclusive(struct thread *thread, struct user_regs_struct *registers)
{
#if defined(__aarch64__)
    uint32_t word = thread->instruction, base = word >> 5 & 31, source = word & 31;
    if ((word & 0x3fa00000) != 0x08000000)
        return false;
    uint64_t address = base == 31 ? registers->sp : registers->regs[base];
    uint64_t value = peek(thread->tid, address), result = value;
    if (word & 1 << 22) {
        thread->loaded = value;
        return false;
    }
    memcpy(&result, source == 31 ? &(uint64_t){0} : (void *)&registers->regs[source],
           1U << (word >> 30));
    if (value == thread->loaded)
        ptrace(PTRACE_POKEDATA, thread->tid, address, result);
    registers->regs[word >> 16 & 31] = value != thread->loaded;
    registers->pc += 4;
    ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS,
           &(struct iovec){registers, sizeof *registers});
    return true;
#else
    (void)thread, (void)registers;
    return false;
#endif
}

static void step(pid_t tid, int status)
{
    struct thread *thread = threads;
    while (thread->tid && thread->tid != tid)
        thread++;
    thread->tid = tid;
    struct user_regs_struct raw = read_registers(tid);
    do {
        struct unwind_registers registers = convert(&raw);
        update_shadow(thread, &registers);
        check(thread, &registers);
    } while (emulate_exclusive(thread, &raw));
    thread->entering_handler = WSTOPSIG(status) == SIGUSR1;
    ptrace(PTRACE_SINGLESTEP, tid, 0, thread->entering_handler ? SIGUSR1 : 0);
}

int main(int argc, char **argv)
{
    bool all = argc > 2 && !strcmp(argv[1], "--all");
    if (binary_set_create(&set) || unwinder_create(&unwinder) ||
        symbolizer_create(set, &symbolizer))
        return 1;
    child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[1 + all], argv + 1 + all);
        _exit(127);
    }
    int status;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);
    if (!all)
        run_to_entry();
    for (pid_t tid = child; tid > 0; tid = waitpid(-1, &status, __WALL)) {
        if (WIFSTOPPED(status))
            step(tid, status);
        else if (tid == child)
            break;
    }
    printf("total %lu %lu %lu\n", steps, short_steps, wrong_steps);
    symbolizer_destroy(symbolizer);
    unwinder_destroy(unwinder);
    binary_set_destroy(set);
    return status != 0;
}
