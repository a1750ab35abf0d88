/*
 * Some programs copy their code to other memory, for the sake of huge pages for instance. The copy
 * has our breakpoints, but the kernel knows them only in the file, and so sends SIGTRAP for them.
 * These functions find such copies by the bytes around a breakpoint, and put the file's own
 * instructions back. No probe can be set there again.
 */
#pragma once

#include "probe/code/instruction.h"
#include "record/sources/probes/builds.h"
#include "record/sources/probes/holder.h"

struct copied_breakpoint {
    const struct probed_build *build;
    uint64_t bias; /* how far the copy lies from its addresses in the file */
    uint8_t instruction[TRAP_SIZE];
};

/* Whether a thread's trap at `address` was a copy of one of the build's breakpoints. */
bool moved_code_find_breakpoint(int32_t pid, const struct probed_build *build, uint64_t address,
                                struct copied_breakpoint *found);

/* Mends the other breakpoints that were copied with that one. */
void moved_code_mend_around(struct thread_holder *holder, int32_t pid,
                            const struct copied_breakpoint *found);

/*
 * Mends the copies that have not been run into, which would kill the process once the recording is
 * over. True if there is a copy of probed code. One that has replaced the original is cheap to
 * find; the rest of the process's anonymous code is searched only until the time `search_until`.
 */
bool moved_code_mend(struct thread_holder *holder, int32_t pid, const struct probed_build *build,
                     uint64_t search_until);
