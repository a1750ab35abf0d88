/* Reports where a tracee has code, after each call that may have changed that. */
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/maps.h"
#include "model/call_errors.h"
#include "record/ptrace/tracee.h"
#include "record/sources/common/stack_mappings_wire.h"

static void report_empty(struct tracer *tracer, const struct tracee *tracee, uint64_t start,
                         uint64_t size)
{
    draft_code_range(tracer->draft, moment_of(tracer, tracee), start, start + size, 0);
    user_ring_put(tracer->ring, true, 0);
}

static void report(struct tracer *tracer, const struct tracee *tracee, uint64_t start, uint64_t end,
                   uint32_t flags)
{
    maps_read(&tracer->text, tracee->tid, NULL);
    draft_code_range(tracer->draft, moment_of(tracer, tracee), start, end, flags);
    maps_keep_executable(&tracer->text);
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(&tracer->text, &at, &mapping);) {
        if (mapping.start < end && mapping.end > start) {
            draft_add_mapping(tracer->draft, tracee->tid, &mapping);
            timed_note_code(tracer, tracee->pid, mapping.path);
        }
    }
    user_ring_put(tracer->ring, true, 0);
}

/* From the call's arguments, since /proc would list all the mappings again for each new one. */
static bool report_mapped(struct tracer *tracer, const struct tracee *tracee)
{
    const uint64_t *operands = tracee->call.operands;
    uint64_t start = operands[OPERAND_RESULT];
    char link[64], name[PATH_MAX] = "";
    struct stat status = {0};
    snprintf(link, sizeof link, "/proc/%d/fd/%d", tracee->tid, (int)operands[4]);
    if (tracee->call.plan == PLAN_COMPAT || operands[3] & MAP_HUGETLB ||
        (!(operands[3] & MAP_ANONYMOUS) && (readlink(link, name, sizeof name - 1) <= 0 ||
                                            stat(link, &status) || !S_ISREG(status.st_mode))))
        return false;
    maps_restore_path(name);
    struct listed_mapping mapping = {start, start + ALIGN_UP(operands[1], (uint64_t)getpagesize()),
                                     operands[5], status.st_ino, name};
    draft_code_range(tracer->draft, moment_of(tracer, tracee), mapping.start, mapping.end, 0);
    draft_add_mapping(tracer->draft, tracee->tid, &mapping);
    user_ring_put(tracer->ring, true, 0);
    timed_note_code(tracer, tracee->pid, name);
    return true;
}

void code_after_exec(struct tracer *tracer, struct tracee *tracee)
{
    timed_note_end(tracer, tracee->pid);
    report(tracer, tracee, 0, UINT64_MAX, RANGE_NEW_PROGRAM);
}

/* The 32-bit numbers are the same on both architectures. */
static long number_of(const struct tracee_call *call)
{
    if (call->plan != PLAN_COMPAT)
        return native_number(call);
    return call->number == 192   ? SYS_mmap
           : call->number == 125 ? SYS_mprotect
           : call->number == 91  ? SYS_munmap
                                 : -1;
}

void code_after_call(struct tracer *tracer, struct tracee *tracee)
{
    const uint64_t *operands = tracee->call.operands;
    uint64_t result = operands[OPERAND_RESULT], address = operands[0], size = operands[1];
    long number = call_failed((int64_t)result) ? -1 : number_of(&tracee->call);
    /* arm64 extends the sign of a 32-bit result, even of an address. */
    if (tracee->call.plan == PLAN_COMPAT)
        result = (uint32_t)result;
    switch (number) {
    case SYS_mmap:
        if (operands[2] & PROT_EXEC && !report_mapped(tracer, tracee))
            report(tracer, tracee, result, result + size, 0);
        else if (!(operands[2] & PROT_EXEC) && operands[3] & MAP_FIXED)
            report_empty(tracer, tracee, result, size);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        if (operands[2] & PROT_EXEC)
            report(tracer, tracee, address, address + size, 0);
        break;
    case SYS_mremap:
        /* Allocators do this often, and code almost never. A stack in it finds its new place. */
        if (result != address)
            report_empty(tracer, tracee, address, size);
        break;
    case SYS_munmap:
        report_empty(tracer, tracee, address, size);
        break;
    default:
        break;
    }
}
