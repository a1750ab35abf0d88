/*
 * The code that targets have loaded. One thread, the recorder's, calls everything here and the
 * unwinder; a symbolizer may use the same set from one other thread.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "model/stack.h"

struct binary_set;

/* These facts never change, and last as long as the set. */
struct binary {
    struct module module;
    uint64_t first_address; /* of the first loaded page; the base address is this plus the bias */
    uint64_t memsz;         /* from the start of the first PT_LOAD to the end of the last */
    bool is_pic;
    bool is_elf; /* false if unreadable or damaged: then addresses are file offsets */
};

struct error *binary_set_create(struct binary_set **result);

/* After its unwinder and symbolizer, and after the writer that was given its modules. */
void binary_set_destroy(struct binary_set *set);
DEFINE_CLEANUP(struct binary_set, binary_set_destroy)

/*
 * The binary in the file; the same one for the same unchanged file and path. `fd` stays the
 * caller's, and should be O_PATH: only a regular file is then opened. With -1, or a file that is no
 * ELF file, the result has a path and nothing else. `path` is the one to show, as the process
 * sees it. `pid`, or 0, is a process under whose root debug files are also sought.
 * NULL only when there is no memory, here and below.
 */
struct binary *binary_set_open(struct binary_set *set, int fd, const char *path, int32_t pid);

/* The same for an image in memory, such as the vDSO. It is copied. */
struct binary *binary_set_open_memory(struct binary_set *set, const void *image, size_t size,
                                      const char *path);

/* The recorder's own "[vdso]", which is that of every 64-bit process. */
struct binary *binary_set_vdso(struct binary_set *set);

/*
 * The virtual address in the file at which a mapping from this page-aligned file offset starts, so
 * that bias = the mapping's start - *address. Segments may share a page of the file, hence
 * `executable`. False if no segment is there; *address is then the offset itself.
 */
bool binary_address_of_offset(const struct binary *binary, uint64_t offset, bool executable,
                              uint64_t *address);

/*
 * A new MODULE_ANONYMOUS for the code of one process that lies in no file, named from its
 * perf-PID.map. Ask once for each exec, while the process lives, and only when there is such code.
 */
const struct module *binary_set_add_jit(struct binary_set *set, int32_t pid);

/* "[kernel]", with its build ID. A frame's address is its address minus that of _stext, mod 2^64.
 */
const struct module *binary_set_kernel(struct binary_set *set);

/* The address of _stext from /proc/kallsyms, or 0 where that is hidden. Cheap. */
uint64_t kernel_text_address(void);

/* "[unknown]", for an address in no known mapping. */
extern const struct module unknown_module;
