/* Finds the units that -gsplit-dwarf has left in .dwo files, or in a .dwp package of them. */
#pragma once

#include "binary/debug_image.h"
#include "binary/ranges.h"

/* Zero is a finder that finds nothing. */
struct split_finder {
    char *path; /* of the binary */
    int root;
    uid_t owner;
    struct ranges bases[2]; /* where the units' parts of .debug_addr and .debug_ranges start */
    bool is_ready;
    struct elf_file package;
};

/* The descriptor of the target's root, or -1, stays the caller's. See debug_search. */
void split_finder_init(struct split_finder *finder, const char *path, int root, uid_t owner);
void split_finder_deinit(struct split_finder *finder);

/* The name of the .dwo file if this first entry of a unit is a skeleton; otherwise NULL. */
const char *skeleton_file_name(struct debug_image *image, Dwarf_Die *root);

/* Every skeleton of the image must be added before the first is opened. */
void split_finder_add(struct split_finder *finder, Dwarf_Die *skeleton);

/*
 * A whole image of the skeleton's unit, with its first entry in `root`. Lines and the unit's own
 * ranges stay with the skeleton. NULL if it is missing, from another build, or over the budget.
 */
struct debug_image *split_unit_open(struct split_finder *finder, struct debug_image *image,
                                    Dwarf_Die *skeleton, size_t budget, Dwarf_Die *root);
