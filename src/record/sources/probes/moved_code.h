/*
 * Some programs copy their code to other memory, for the sake of huge pages for instance. The copy
 * has our breakpoints, but the kernel knows them only in the file, and so sends SIGTRAP for them.
 * These functions find such copies by the bytes around a breakpoint, and put the file's own
 * instructions back. No probe can be set there again.
 */
#pragma once

#include "record/sources/probes/builds.h"

/* Whether a thread's trap at `address` was a copied breakpoint, and the code is now mended. */
bool moved_code_mend_trap(int32_t pid, const struct probed_build *build, uint64_t address);

/*
 * Mends the copies that have not been run into, which would kill the process once the recording is
 * over. True if there is a copy of probed code. One that has replaced the original is cheap to
 * find; the rest of the process's anonymous code is searched only until the time `search_until`.
 */
bool moved_code_mend(int32_t pid, const struct probed_build *build, uint64_t search_until);
