/* Reading and parsing the small text files of /proc and /sys, again and again. */
#pragma once

#include <glob.h>

#include "record/sources/counters/counter.h"

/* A file that stays open between readings. Zero is a closed one. */
struct kept_file {
    bool is_open;
    int fd;
};

/* Replaces `text` with the file's contents and a NUL. Returns 0 or an errno value. */
int kept_file_read(struct kept_file *file, const char *path, struct buffer *text);
void kept_file_close(struct kept_file *file);

/* A reader of the one file that is its subject. */
struct text_reader {
    struct counter_reader reader;
    struct kept_file file;
    struct buffer text;
};

/* The contents; after a warning, "". */
const char *text_reader_read(struct text_reader *reader, struct reading_sink *sink);
void text_reader_deinit(struct counter_reader *reader);

/* The start of the next line, or the end of the text. */
static inline const char *next_line(const char *text)
{
    text = strchrnul(text, '\n');
    return text + (*text != 0);
}

/* Moves past the prefix, if the text has it. */
static inline bool scan_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

/* Moves past spaces and a decimal number, if there is one. */
bool scan_number(const char **text, uint64_t *number);

/* False unless there are as many. */
bool scan_numbers(const char **text, uint64_t *numbers, size_t count);

/* Moves past spaces and the word that ends at one of `ends`. Returns the word's start. */
const char *scan_word(const char **text, const char *ends);

/* The first line of a file in a folder, valid until `text` changes; NULL if there is none. */
const char *read_line(struct buffer *text, const char *folder, const char *name);
bool read_integer(const char *folder, const char *name, int64_t *number);

/* Finds paths, with the numbers in them in rising order. The caller calls globfree. */
void find_paths(glob_t *paths, const char *pattern_format, ...) PRINTF_LIKE(2);

/* The most CPUs that Linux can be built for. */
#define CPUS_MAX 8192

struct cpu_set {
    uint64_t words[CPUS_MAX / 64];
    int32_t end; /* one past the highest */
};

static inline bool cpu_set_has(const struct cpu_set *set, int32_t cpu)
{
    return set->words[cpu / 64] >> (cpu % 64) & 1;
}

static inline void cpu_set_add(struct cpu_set *set, uint64_t cpu)
{
    if (cpu < CPUS_MAX) {
        set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
        set->end = MAX(set->end, (int32_t)cpu + 1);
    }
}

/* From a list such as "0-3,8" or "0 1 2". False, and an empty set, if there is no such file. */
bool read_cpu_set(const char *folder, const char *name, struct cpu_set *set);
