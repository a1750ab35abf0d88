/* Turns the kernel's or /proc's account of mappings into ranges with their binaries. */
#pragma once

#include "base/map.h"
#include "record/sources/common/kernel.h"
#include "record/sources/mappings/opener.h"
#include "record/sources/mappings/space.h"
#include "record/sources/mappings/vdso_32.h"

struct mapping_loader {
    struct binary_set *binaries;
    struct file_opener *opener; /* NULL without kernel programs */
    struct map known;           /* binaries, by a hash of identity and path */
    struct map listed;          /* the same for one reading of /proc, which gives only inodes */
    struct vdso_32_finder vdso_32;
    struct buffer maps;
    uint64_t page_size;
};

struct error *loader_init(struct mapping_loader *loader);
void loader_deinit(struct mapping_loader *loader);

/* Replaces the contents of `list` with a RECORD_CODE_RANGE's pieces. False without memory. */
bool loader_read_record(struct mapping_loader *loader, const struct kernel_record *record,
                        code_range_list *list);

enum scan_result {
    SCAN_READ,
    SCAN_UNCHANGED,
    SCAN_GONE,
    SCAN_NO_MEMORY
};

/* The same for all that the process has now. `*digest` is that of the last scan, or 0. */
enum scan_result loader_read_proc(struct mapping_loader *loader, int32_t pid, uint64_t *digest,
                                  code_range_list *list);
