/* Debug files from the servers in DEBUGINFOD_URLS. Without that, the library is not even loaded. */
#pragma once

#include "base/map.h"
#include "binary/elf_file.h"

struct debuginfod_client;

struct debuginfod_library {
    struct debuginfod_client *client;
    int (*find)(struct debuginfod_client *client, const unsigned char *id, int size, char **path);
    void (*end)(struct debuginfod_client *client);
};

/* Zero is ready for use. */
struct debuginfod {
    bool tried;
    struct debuginfod_library library;
    uint64_t time_spent;
    struct map refused; /* hashes of build IDs */
};

void debuginfod_deinit(struct debuginfod *debuginfod);

/* Waits for the download, but only so long in all. */
bool debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id,
                      struct elf_file *elf);
