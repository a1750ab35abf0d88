/*
 * A thread that opens each newly mapped file at once. By the time the recorder comes to the
 * mapping, a short-lived process may be gone, and its binary and its mount namespace with it.
 */
#pragma once

#include "base/error.h"
#include "record/sources/mappings/mapped_file.h"

struct file_opener;

/* `ring_fd` is the BPF ring buffer through which the kernel announces files. */
struct error *opener_create(int ring_fd, struct file_opener **result);

/* Accepts NULL. */
void opener_destroy(struct file_opener *opener);

/* A descriptor with the contents that the file had when mapped, which the caller closes; or -1. */
int opener_take(struct file_opener *opener, const struct mapped_file *file);
