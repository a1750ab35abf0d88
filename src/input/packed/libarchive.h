/*
 * libarchive, loaded when a packed input is met. Linking with it would load libxml2, ICU and the
 * C++ library at every start of weft, and of every program that uses libweft.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

#define LIBARCHIVE_FUNCTIONS(EACH)                                                                 \
    EACH(entry_filetype)                                                                           \
    EACH(entry_hardlink)                                                                           \
    EACH(entry_is_encrypted)                                                                       \
    EACH(entry_mtime)                                                                              \
    EACH(entry_mtime_nsec)                                                                         \
    EACH(entry_pathname)                                                                           \
    EACH(entry_size)                                                                               \
    EACH(entry_symlink)                                                                            \
    EACH(error_string)                                                                             \
    EACH(filter_bytes)                                                                             \
    EACH(read_data)                                                                                \
    EACH(read_free)                                                                                \
    EACH(read_header_position)                                                                     \
    EACH(read_new)                                                                                 \
    EACH(read_next_header)                                                                         \
    EACH(read_open)                                                                                \
    EACH(read_set_seek_callback)                                                                   \
    EACH(read_support_filter_bzip2)                                                                \
    EACH(read_support_filter_xz)                                                                   \
    EACH(read_support_filter_zstd)                                                                 \
    EACH(read_support_format_raw)                                                                  \
    EACH(read_support_format_tar)                                                                  \
    EACH(read_support_format_zip)

/* Each member is the function of that name with "archive_" before it. */
struct libarchive {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* The static binary has its own, in packaging/static.c. */
struct error *libarchive_load(struct libarchive *library);
