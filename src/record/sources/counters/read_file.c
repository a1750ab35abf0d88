/* A number in any file. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <regex.h>

#include "record/sources/counters/readers.h"
#include "record/sources/counters/scan.h"

#define FILE_SIZE_MAX (1 << 20)
#define ABSOLUTE_PREFIX "file:"
#define DELTA_PREFIX "file-delta:"

struct file_reader {
    struct counter_reader reader;
    struct counter *counter;
    bool has_pattern;
    regex_t pattern;
    locale_t plain_locale;
    struct buffer text;
    bool has_value;
};

/* It is opened anew each time: it may have been replaced, or be a FIFO with a new writer. */
static int load(const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return errno;
    for (text->size = 0; text->size <= FILE_SIZE_MAX;) {
        uint8_t *room = buffer_room(text, 4096);
        if (!room)
            return ENOMEM;
        ssize_t count = read(fd, room, text->capacity - text->size - 1);
        if (count < 0)
            return errno;
        room[count] = 0;
        if (count == 0)
            return 0;
        text->size += (size_t)count;
    }
    return EFBIG;
}

static bool starts_number(const char *text)
{
    text += *text == '-';
    text += *text == '.';
    return isdigit((unsigned char)*text);
}

/* The first that is not the tail of a word: in "cpu0 12" that is 12. */
static bool find_number(const struct file_reader *self, const char *text, double *number)
{
    for (bool in_word = false; *text; text++) {
        if (!in_word && starts_number(text)) {
            *number = strtod_l(text, NULL, self->plain_locale);
            return isfinite(*number);
        }
        in_word = isalnum((unsigned char)*text) || *text == '_';
    }
    return false;
}

/* Narrows the text to the pattern's first group, or to the rest of the matching line. */
static const char *apply_pattern(const struct file_reader *self, char *text)
{
    regmatch_t matches[2];
    if (regexec(&self->pattern, text, COUNT_OF(matches), matches, 0) != 0)
        return NULL;
    if (!self->pattern.re_nsub) {
        *strchrnul(text + matches[0].rm_eo, '\n') = 0;
        return text + matches[0].rm_eo;
    }
    if (matches[1].rm_so < 0)
        return NULL;
    text[matches[1].rm_eo] = 0;
    return text + matches[1].rm_so;
}

/* Returns why there is no value, or NULL. */
static const char *take_value(struct file_reader *self, double *value)
{
    int code = load(self->reader.subject, &self->text);
    if (code)
        return code == EFBIG ? "the file is larger than 1 MiB" : strerrordesc_np(code);
    char *whole = (char *)self->text.data;
    const char *text = self->has_pattern ? apply_pattern(self, whole) : whole;
    if (!text)
        return "the pattern matches nothing";
    if (find_number(self, text, value))
        return NULL;
    return self->has_pattern ? "there is no number where the pattern matches"
                             : "the file holds no number";
}

static void read_number(struct counter_reader *reader, struct reading_sink *sink)
{
    struct file_reader *self = (struct file_reader *)reader;
    double value = 0;
    const char *failure = take_value(self, &value);
    if (!failure) {
        self->has_value = true;
        sink_add(sink, self->counter, value);
    } else if (!self->has_value) {
        /* The traced program may be the one that writes it. */
        sink_warn(sink, "counter %s has no value so far: %s", self->counter->name, failure);
    }
}

static void deinit_file(struct counter_reader *reader)
{
    struct file_reader *self = (struct file_reader *)reader;
    if (self->has_pattern)
        regfree(&self->pattern);
    if (self->plain_locale)
        freelocale(self->plain_locale);
    buffer_deinit(&self->text);
}

/* The path ends at the first colon that has no backslash before it. */
static const char *scan_path(struct counter_catalog *catalog, const char **text)
{
    AUTO_BUFFER struct buffer path = {0};
    for (; **text && **text != ':'; ++*text) {
        *text += strncmp(*text, "\\:", 2) == 0;
        buffer_append(&path, *text, 1);
    }
    catalog->failed |= path.failed;
    return catalog_text(catalog, "%s", buffer_text(&path));
}

static struct error *compile_pattern(struct file_reader *self, const char *pattern)
{
    int code = regcomp(&self->pattern, pattern, REG_EXTENDED | REG_NEWLINE);
    self->has_pattern = code == 0;
    if (self->has_pattern)
        return NULL;
    char reason[128];
    regerror(code, &self->pattern, reason, sizeof reason);
    return error_usage("bad pattern '%s' for %s: %s\nit is an extended regular expression, as for "
                       "grep -E",
                       pattern, self->reader.subject, reason);
}

bool names_file_counter(const char *name)
{
    return scan_prefix(&name, ABSOLUTE_PREFIX) || scan_prefix(&name, DELTA_PREFIX);
}

struct error *add_file_counter(struct counter_catalog *catalog, const char *name)
{
    static const struct reader_class class = {
        .may_block = true, .read = read_number, .deinit = deinit_file};
    if (catalog_find(catalog, name))
        return NULL;
    struct counter model = {catalog_text(catalog, "%s", name), "a number in a file"};
    model.chosen = model.is_named = true;
    model.kind =
        strncmp(name, DELTA_PREFIX, strlen(DELTA_PREFIX)) ? COUNTER_ABSOLUTE : COUNTER_DELTA;
    const char *rest = strchr(name, ':') + 1;
    const char *path = scan_path(catalog, &rest);
    if (!*path)
        return error_usage("counter '%s' names no file\nwrite file:PATH or file:PATH:PATTERN",
                           name);
    struct file_reader *self = catalog_add_reader(catalog, &class, sizeof *self, path);
    if (!self || !(self->plain_locale = newlocale(LC_ALL_MASK, "C", NULL)))
        return error_no_memory();
    self->counter = catalog_add_counter(catalog, &self->reader, model);
    return scan_prefix(&rest, ":") ? compile_pattern(self, rest) : NULL;
}
