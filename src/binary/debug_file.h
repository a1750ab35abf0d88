/* Finds the separate files that hold a binary's debug information. */
#pragma once

#include "binary/elf_file.h"

struct debug_search {
    const struct module *module;
    int root;              /* the target's, searched before the recorder's own; or -1 */
    uint64_t crc_size_max; /* larger files are not worth the wait for their checksum */
    uid_t owner;           /* of the binary, who chooses its links and what lies beside it */
};

/* By build ID, then by debug link. `path` has PATH_MAX bytes, and gets where it was found. */
bool debug_file_find(const struct debug_search *search, struct elf_file *debug, char *path);

/* What .gnu_debugaltlink says of the file into which dwz moved what several files share. */
struct alt_link {
    char path[PATH_MAX];
    struct build_id id;
};

bool alt_link_read(const struct elf_file *debug, struct alt_link *link);
bool alt_file_find(const struct alt_link *link, const char *debug_path, int root, uid_t owner,
                   struct elf_file *alt);

/* Opens the file if it has this build ID. */
bool elf_file_open_matching(struct elf_file *elf, int root, const char *path,
                            const struct build_id *id);

/* Opens the file if it has this CRC. */
bool elf_file_open_linked(struct elf_file *elf, int root, const char *path, uint32_t crc,
                          uint64_t size_max);

struct build_id module_build_id(const struct module *module);

/* "DIRECTORY/.build-id/ab/cdef.debug", in PATH_MAX bytes. */
bool build_id_path(char *path, const char *directory, const struct build_id *id);
