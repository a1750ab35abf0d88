/*
 * swapcontext makes a system call each time, which would cost more than decoding an event. So it
 * only enters the stack, and _longjmp switches from then on. Its fortified form refuses to do that.
 */
#undef _FORTIFY_SOURCE

#include "input/fiber.h"

#include <errno.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __has_feature
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#elif defined __SANITIZE_ADDRESS__
#define HAS_ADDRESS_SANITIZER 1
#else
#define HAS_ADDRESS_SANITIZER 0
#endif

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define LEAVE_STACK __sanitizer_start_switch_fiber
#define ENTER_STACK __sanitizer_finish_switch_fiber
#define FORGET_STACK __asan_unpoison_memory_region
#else
#define LEAVE_STACK(saved, bottom, size) ((void)(saved))
#define ENTER_STACK(saved, bottom, size) ((void)(saved))
#define FORGET_STACK(bottom, size) ((void)0)
#endif

#define STACK_SIZE ((size_t)8 << 20) /* as a thread's; only the pages in use take memory */
#define GUARD_SIZE ((size_t)64 << 10)

struct fiber {
    void (*function)(void *context);
    void *context;
    void *stack;
    bool has_begun;
    jmp_buf inside, outside;
    const void *outer_stack; /* for the sanitizer */
    size_t outer_size;
};

struct error *fiber_create(void (*function)(void *context), void *context, struct fiber **result)
{
    AUTO_FREE struct fiber *fiber = calloc(1, sizeof *fiber);
    if (!fiber)
        return error_no_memory();
    fiber->function = function;
    fiber->context = context;
    fiber->stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (fiber->stack == MAP_FAILED)
        return error_system(errno, "cannot map a stack");
    mprotect(fiber->stack, GUARD_SIZE, PROT_NONE);
    *result = TAKE(fiber);
    return NULL;
}

void fiber_destroy(struct fiber *fiber)
{
    FORGET_STACK(fiber->stack, STACK_SIZE);
    munmap(fiber->stack, STACK_SIZE);
    free(fiber);
}

/* makecontext passes only ints. */
static void enter(unsigned high, unsigned low)
{
    struct fiber *fiber = (struct fiber *)(uintptr_t)((uint64_t)high << 32 | low);
    ENTER_STACK(NULL, &fiber->outer_stack, &fiber->outer_size);
    fiber->function(fiber->context);
    LEAVE_STACK(NULL, fiber->outer_stack, fiber->outer_size);
    _longjmp(fiber->outside, 1);
}

/* It never returns, so the sanitizer would not clear its marks around `context`. */
static __attribute__((noinline, no_sanitize_address)) void begin(struct fiber *fiber)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    context.uc_link = NULL;
    uint64_t address = (uintptr_t)fiber;
    makecontext(&context, (void (*)(void))enter, 2, (unsigned)(address >> 32), (unsigned)address);
    fiber->has_begun = true;
    setcontext(&context);
}

void fiber_resume(struct fiber *fiber)
{
    void *saved = NULL;
    if (!_setjmp(fiber->outside)) {
        LEAVE_STACK(&saved, fiber->stack, STACK_SIZE);
        if (!fiber->has_begun)
            begin(fiber);
        _longjmp(fiber->inside, 1);
    }
    ENTER_STACK(saved, NULL, NULL);
}

void fiber_pause(struct fiber *fiber)
{
    void *saved = NULL;
    if (!_setjmp(fiber->inside)) {
        LEAVE_STACK(&saved, fiber->outer_stack, fiber->outer_size);
        _longjmp(fiber->outside, 1);
    }
    ENTER_STACK(saved, &fiber->outer_stack, &fiber->outer_size);
}
