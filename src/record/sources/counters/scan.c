#include "record/sources/counters/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/io.h"

enum {
    /* The kernel fills a page, 4 KiB at least, with whole lines; none of ours is 1 KiB long. */
    LEAST_PARTIAL_READ = 3072,
    READ_SIZE = 16384,
};

int kept_file_read(struct kept_file *file, const char *path, struct buffer *text)
{
    if (!file->is_open) {
        file->fd = open(path, O_RDONLY | O_CLOEXEC);
        if (file->fd < 0)
            return errno;
        file->is_open = true;
    }
    text->size = 0;
    for (;;) {
        uint8_t *room = buffer_room(text, READ_SIZE);
        if (!room)
            return ENOMEM;
        ssize_t count = pread(file->fd, room, text->capacity - text->size - 1, (off_t)text->size);
        if (count < 0) {
            int code = errno;
            kept_file_close(file);
            return code;
        }
        room[count] = 0;
        text->size += (size_t)count;
        /* This saves the read that would find the end. In a large file, lines may be longer. */
        if (count == 0 || text->size < LEAST_PARTIAL_READ)
            return 0;
    }
}

void kept_file_close(struct kept_file *file)
{
    if (file->is_open)
        close(file->fd);
    file->is_open = false;
}

const char *text_reader_read(struct text_reader *reader, struct reading_sink *sink)
{
    int code = kept_file_read(&reader->file, reader->reader.subject, &reader->text);
    if (!code)
        return (const char *)reader->text.data;
    sink_warn(sink, "cannot read %s: %s", reader->reader.subject, strerror(code));
    return "";
}

void text_reader_deinit(struct counter_reader *reader)
{
    struct text_reader *self = (struct text_reader *)reader;
    kept_file_close(&self->file);
    buffer_deinit(&self->text);
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

bool scan_number(const char **text, uint64_t *number)
{
    const char *start = skip_spaces(*text);
    const char *next = start;
    for (*number = 0; *next >= '0' && *next <= '9'; next++)
        *number = *number * 10 + (uint64_t)(*next - '0');
    if (next == start)
        return false;
    *text = next;
    return true;
}

bool scan_numbers(const char **text, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!scan_number(text, &numbers[i]))
            return false;
    return true;
}

const char *scan_word(const char **text, const char *ends)
{
    const char *start = skip_spaces(*text);
    *text = start + strcspn(start, ends);
    return start;
}

const char *read_line(struct buffer *text, const char *folder, const char *name)
{
    if (read_file(text, "%s/%s", folder, name) != 0 || !text->size)
        return NULL;
    const uint8_t *end = memchr(text->data, '\n', text->size);
    if (end)
        text->size = (size_t)(end - text->data);
    return buffer_text(text);
}

bool read_integer(const char *folder, const char *name, int64_t *number)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *line = read_line(&text, folder, name);
    char *end = NULL;
    *number = line ? strtoll(line, &end, 10) : 0;
    return line && end != line;
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void find_paths(glob_t *paths, const char *pattern_format, ...)
{
    char pattern[PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern_format);
    vsnprintf(pattern, sizeof pattern, pattern_format, arguments);
    va_end(arguments);
    *paths = (glob_t){0};
    if (glob(pattern, GLOB_NOSORT, NULL, paths) == 0)
        qsort(paths->gl_pathv, paths->gl_pathc, sizeof(char *), compare_paths);
}

bool read_cpu_set(const char *folder, const char *name, struct cpu_set *set)
{
    *set = (struct cpu_set){0};
    AUTO_BUFFER struct buffer text = {0};
    const char *next = read_line(&text, folder, name);
    if (!next)
        return false;
    for (uint64_t first; scan_number(&next, &first); scan_prefix(&next, ",")) {
        uint64_t last = first;
        if (scan_prefix(&next, "-"))
            scan_number(&next, &last);
        for (uint64_t cpu = first; cpu <= last && cpu < CPUS_MAX; cpu++)
            cpu_set_add(set, cpu);
    }
    return true;
}
