/*
 * Traces that are compressed, or in an archive.
 *
 * The formats need to seek, and some need a whole folder, so a packed input is unpacked before its
 * format is chosen. That goes one layer at a time: a .tgz becomes a .tar, and that becomes the
 * trace in it. Each layer is written to one temporary file that has no name, an archive's members
 * one after another. Their paths are only keys in a table (input/folder.h) and never reach the file
 * system, so no archive can write anywhere else, and nothing stays behind even after SIGKILL.
 */
#pragma once

#include "input/file.h"
#include "store/damage.h"

/*
 * If the file is packed, puts the trace in its place. Where the packing is cut short or damaged,
 * that is as much as could be unpacked, and `damage` says why.
 */
struct error *input_file_unpack(struct input_file *file, struct damage *damage);
