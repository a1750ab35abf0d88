/*
 * A Parquet file is a sequence of row groups and a footer that says where they are. A row group
 * holds each column in turn, as compressed pages. So each column gathers a page of values, and
 * keeps its finished pages until the row group is written. Text goes into a dictionary, which is
 * the column's first page. Every column may be NULL, and none is nested.
 *
 * The numbers of fields and of enumerators are those of parquet.thrift, the format's definition.
 */
#include "output/export/parquet/file.h"

#include <xxhash.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/io.h"
#include "output/export/parquet/encodings.h"
#include "output/export/parquet/thrift.h"
#include "store/interner.h"

#define MAGIC "PAR1"

enum {
    PAGE_ROWS = 1 << 13,
    GROUP_ROWS = 1 << 17,
    GROUP_TEXT_MAX = 4 << 20,
    COMPRESSION_LEVEL = 1,
    RECENT_BITS = 9,
};

enum physical_type {
    PHYSICAL_BOOLEAN = 0,
    PHYSICAL_INT64 = 2,
    PHYSICAL_DOUBLE = 5,
    PHYSICAL_BYTE_ARRAY = 6,
};

enum encoding {
    ENCODING_PLAIN = 0,
    ENCODING_RLE = 3,
    ENCODING_DELTA = 5,
    ENCODING_DICTIONARY = 8,
};

enum {
    PAGE_OF_DATA = 0,
    PAGE_OF_DICTIONARY = 2,
    CODEC_ZSTD = 6,
    REPETITION_OPTIONAL = 1,
    CONVERTED_UTF8 = 0,
    CONVERTED_TIMESTAMP_MICROS = 10,
};

static const struct {
    enum physical_type physical;
    enum encoding encoding;
} storage[] = {
    [TYPE_INTEGER] = {PHYSICAL_INT64, ENCODING_DELTA},
    [TYPE_REAL] = {PHYSICAL_DOUBLE, ENCODING_PLAIN},
    [TYPE_TEXT] = {PHYSICAL_BYTE_ARRAY, ENCODING_DICTIONARY},
    [TYPE_BOOLEAN] = {PHYSICAL_BOOLEAN, ENCODING_PLAIN},
    [TYPE_INSTANT] = {PHYSICAL_INT64, ENCODING_DELTA},
    [TYPE_WALL_TIME] = {PHYSICAL_INT64, ENCODING_DELTA},
    [TYPE_STACK] = {PHYSICAL_INT64, ENCODING_PLAIN},
};

/* Compressed, each with its header. */
struct pages {
    struct buffer data;
    size_t plain_size;
};

struct text_ends {
    uint64_t first, last, length;
};

struct recent_text {
    struct text_ends ends;
    uint32_t number, offset; /* in the dictionary; a number of 0 is none */
};

struct parquet_column {
    enum column_type type;
    /* Of the page in hand. */
    size_t count;
    uint64_t *numbers; /* for text, indexes into the dictionary */
    uint8_t presence[PAGE_ROWS / 8];
    /* Of the row group. */
    struct interner dictionary;
    struct recent_text recent[1 << RECENT_BITS];
    struct pages pages;
    size_t present;
    int64_t least, most;
};

struct parquet_file {
    const struct trace_table *table;
    int fd;
    const char *name;
    uint64_t size, hash, rows;
    size_t page_rows, group_rows, group_text, group_count;
    struct buffer groups; /* as the footer lists them */
    struct buffer plain, packed;
    struct pages dictionary;
    ZSTD_CCtx *compressor;
    struct parquet_column columns[];
};

struct parquet_file *parquet_file_create(const struct trace_table *table, int fd, const char *name)
{
    CLEANUP(parquet_file_destroy_scoped)
    struct parquet_file *file =
        calloc(1, sizeof *file + table->column_count * sizeof *file->columns);
    if (!file)
        return NULL;
    file->table = table;
    file->fd = fd;
    file->name = name;
    for (size_t i = 0; i < table->column_count; i++) {
        file->columns[i].type = table->columns[i].type;
        if (!(file->columns[i].numbers = malloc(PAGE_ROWS * sizeof(uint64_t))))
            return NULL;
    }
    return (file->compressor = ZSTD_createCCtx()) ? TAKE(file) : NULL;
}

void parquet_file_destroy(struct parquet_file *file)
{
    for (size_t i = 0; i < file->table->column_count; i++) {
        free(file->columns[i].numbers);
        interner_deinit(&file->columns[i].dictionary);
        buffer_deinit(&file->columns[i].pages.data);
    }
    buffer_deinit(&file->groups);
    buffer_deinit(&file->plain);
    buffer_deinit(&file->packed);
    buffer_deinit(&file->dictionary.data);
    ZSTD_freeCCtx(file->compressor);
    free(file);
}

/* Writes the buffer, and empties it. */
static struct error *write_out(struct parquet_file *file, struct buffer *data)
{
    if (data->failed)
        return error_no_memory();
    if (!data->size)
        return NULL;
    int code = write_all(file->fd, data->data, data->size);
    file->size += data->size;
    data->size = 0;
    return code ? error_system(code, "cannot write to '%s'", file->name) : NULL;
}

static struct error *begin_file(struct parquet_file *file)
{
    if (!file->size)
        PUT_LITERAL(&file->plain, MAGIC);
    return write_out(file, &file->plain);
}

/* Makes a page of what `plain` holds, and empties that. */
static void add_page(struct parquet_file *file, struct pages *pages, int kind, size_t count,
                     enum encoding encoding)
{
    struct buffer *plain = &file->plain;
    size_t bound = ZSTD_compressBound(plain->size), start = pages->data.size;
    uint8_t *packed = buffer_room(&file->packed, bound);
    size_t size = packed ? ZSTD_compressCCtx(file->compressor, packed, bound, plain->data,
                                             plain->size, COMPRESSION_LEVEL)
                         : 0;
    if (!packed || plain->failed || ZSTD_isError(size)) {
        pages->data.failed = true;
        return;
    }
    struct thrift header = {&pages->data};
    thrift_open(&header, THRIFT_ELEMENT); /* PageHeader */
    thrift_i32(&header, 1, kind);
    thrift_i32(&header, 2, (int64_t)plain->size);
    thrift_i32(&header, 3, (int64_t)size);
    thrift_open(&header, kind == PAGE_OF_DATA ? 5 : 7);
    thrift_i32(&header, 1, (int64_t)count);
    thrift_i32(&header, 2, encoding);
    if (kind == PAGE_OF_DATA) { /* the encodings of its two kinds of levels */
        thrift_i32(&header, 3, ENCODING_RLE);
        thrift_i32(&header, 4, ENCODING_RLE);
    }
    thrift_close(&header);
    thrift_close(&header);
    pages->plain_size += pages->data.size - start + plain->size;
    buffer_append(&pages->data, packed, size);
    plain->size = 0;
}

static void note_bounds(struct parquet_column *column)
{
    int64_t least = column->present ? column->least : INT64_MAX;
    int64_t most = column->present ? column->most : INT64_MIN;
    for (size_t i = 0; i < column->count; i++) {
        least = MIN(least, (int64_t)column->numbers[i]);
        most = MAX(most, (int64_t)column->numbers[i]);
    }
    column->least = least;
    column->most = most;
}

/* Spark reads no timestamp that is finer than a microsecond; `ts` has the nanoseconds. */
static void end_page(struct parquet_file *file, struct parquet_column *column)
{
    struct buffer *plain = &file->plain;
    enum encoding encoding = storage[column->type].encoding;
    for (size_t i = 0; column->type == TYPE_WALL_TIME && i < column->count; i++)
        column->numbers[i] /= MICROSECOND;
    if (storage[column->type].physical == PHYSICAL_INT64)
        note_bounds(column);
    encode_presence(plain, column->presence, file->page_rows, column->count);
    if (!column->count)
        encoding = ENCODING_PLAIN;
    else if (encoding == ENCODING_DELTA)
        encode_deltas(plain, column->numbers, column->count);
    else if (encoding == ENCODING_DICTIONARY)
        encode_indexes(plain, column->numbers, column->count, interner_count(&column->dictionary));
    else if (column->type == TYPE_BOOLEAN)
        encode_bits(plain, column->numbers, column->count);
    else
        buffer_append(plain, column->numbers, column->count * sizeof *column->numbers);
    add_page(file, &column->pages, PAGE_OF_DATA, file->page_rows, encoding);
    column->present += column->count;
    column->count = 0;
    memset(column->presence, 0, sizeof column->presence);
}

static void end_pages(struct parquet_file *file)
{
    for (size_t i = 0; file->page_rows && i < file->table->column_count; i++)
        end_page(file, &file->columns[i]);
    file->group_rows += file->page_rows;
    file->page_rows = 0;
}

/* Readers refuse text that is not UTF-8, so stray bytes are replaced as they are in JSON. */
static void make_dictionary_page(struct parquet_file *file, const struct interner *dictionary)
{
    struct buffer *plain = &file->plain;
    for (size_t number = 1; number <= interner_count(dictionary) && !plain->failed; number++) {
        size_t size, start = plain->size;
        const void *text = interner_key(dictionary, number, &size);
        uint32_t length = 0;
        buffer_append(plain, &length, sizeof length);
        escape_stray_bytes(plain, text, size);
        length = (uint32_t)(plain->size - start - sizeof length);
        if (!plain->failed)
            memcpy(plain->data + start, &length, sizeof length);
    }
    add_page(file, &file->dictionary, PAGE_OF_DICTIONARY, interner_count(dictionary),
             ENCODING_PLAIN);
}

static void describe_chunk(struct parquet_file *file, struct thrift *footer, size_t index)
{
    const struct parquet_column *column = &file->columns[index];
    size_t dictionary_size = file->dictionary.data.size;
    enum encoding encoding = column->present ? storage[column->type].encoding : ENCODING_PLAIN;
    thrift_open(footer, THRIFT_ELEMENT); /* ColumnChunk */
    thrift_i64(footer, 2, 0);
    thrift_open(footer, 3); /* ColumnMetaData */
    thrift_i32(footer, 1, storage[column->type].physical);
    thrift_list(footer, 2, THRIFT_I32, encoding == ENCODING_PLAIN ? 2 : 3);
    thrift_i32(footer, THRIFT_ELEMENT, ENCODING_PLAIN);
    thrift_i32(footer, THRIFT_ELEMENT, ENCODING_RLE);
    if (encoding != ENCODING_PLAIN)
        thrift_i32(footer, THRIFT_ELEMENT, encoding);
    thrift_list(footer, 3, THRIFT_BINARY, 1);
    thrift_text(footer, THRIFT_ELEMENT, file->table->columns[index].name);
    thrift_i32(footer, 4, CODEC_ZSTD);
    thrift_i64(footer, 5, (int64_t)file->group_rows);
    thrift_i64(footer, 6, (int64_t)(file->dictionary.plain_size + column->pages.plain_size));
    thrift_i64(footer, 7, (int64_t)(dictionary_size + column->pages.data.size));
    thrift_i64(footer, 9, (int64_t)(file->size + dictionary_size));
    if (dictionary_size)
        thrift_i64(footer, 11, (int64_t)file->size);
    thrift_open(footer, 12); /* Statistics, by which a reader skips the row group */
    thrift_i64(footer, 3, (int64_t)(file->group_rows - column->present));
    if (column->present && storage[column->type].physical == PHYSICAL_INT64) {
        thrift_binary(footer, 5, &column->most, sizeof column->most);
        thrift_binary(footer, 6, &column->least, sizeof column->least);
    }
    thrift_close(footer);
    thrift_close(footer);
    thrift_close(footer);
}

static void add_to_hash(struct parquet_file *file, const struct buffer *data)
{
    if (data->size)
        file->hash = XXH3_64bits_withSeed(data->data, data->size, file->hash);
}

static struct error *write_group(struct parquet_file *file)
{
    end_pages(file);
    TRY(begin_file(file));
    if (!file->group_rows)
        return NULL;
    size_t plain_size = 0;
    struct thrift footer = {&file->groups};
    thrift_open(&footer, THRIFT_ELEMENT); /* RowGroup */
    thrift_list(&footer, 1, THRIFT_STRUCT, file->table->column_count);
    for (size_t i = 0; i < file->table->column_count; i++) {
        struct parquet_column *column = &file->columns[i];
        if (interner_count(&column->dictionary))
            make_dictionary_page(file, &column->dictionary);
        describe_chunk(file, &footer, i);
        plain_size += file->dictionary.plain_size + column->pages.plain_size;
        if (strcmp(file->table->columns[i].name, "trace") != 0)
            add_to_hash(file, &file->dictionary.data);
        add_to_hash(file, &column->pages.data);
        TRY(write_out(file, &file->dictionary.data));
        TRY(write_out(file, &column->pages.data));
        file->dictionary.plain_size = column->pages.plain_size = column->present = 0;
        if (column->type == TYPE_TEXT)
            memset(column->recent, 0, sizeof column->recent);
        interner_clear(&column->dictionary);
    }
    thrift_i64(&footer, 2, (int64_t)plain_size);
    thrift_i64(&footer, 3, (int64_t)file->group_rows);
    thrift_close(&footer);
    file->rows += file->group_rows;
    file->group_count++;
    file->group_rows = file->group_text = 0;
    return NULL;
}

/* The first and the last bytes of a text. With its length, they tell all of one up to 16 long. */
static inline struct text_ends ends_of(const struct value *text)
{
    struct text_ends ends = {.length = text->length};
    size_t length = text->length;
    if (length >= sizeof ends.first) {
        memcpy(&ends.first, text->data, sizeof ends.first);
        memcpy(&ends.last, text->data + length - sizeof ends.last, sizeof ends.last);
    } else {
        for (size_t i = 0; i < length; i++)
            ends.first = ends.first << 8 | (uint8_t)text->data[i];
    }
    return ends;
}

static inline bool has_same_middle(const uint8_t *known, const struct value *text)
{
    uint64_t difference = 0;
    for (size_t i = sizeof difference; i + sizeof difference < text->length;
         i += sizeof difference) {
        uint64_t left, right;
        memcpy(&left, known + i, sizeof left);
        memcpy(&right, text->data + i, sizeof right);
        difference |= left ^ right;
    }
    return !difference;
}

/*
 * Its number in the dictionary, from 1; or 0 without memory. Most columns have a few short texts,
 * and a small cache finds those in a fraction of the time that hashing all their bytes takes.
 */
static inline uint32_t find_text(struct parquet_file *file, struct parquet_column *column,
                                 const struct value *text)
{
    struct text_ends ends = ends_of(text);
    uint64_t hash = (ends.first + ends.length + (ends.last ^ ends.last >> 29)) * 0x9e3779b97f4a7c15;
    struct recent_text *recent = &column->recent[hash >> (64 - RECENT_BITS)];
    struct interner *dictionary = &column->dictionary;
    if (LIKELY(recent->number && recent->ends.first == ends.first &&
               recent->ends.last == ends.last && recent->ends.length == ends.length &&
               has_same_middle(dictionary->keys.data + recent->offset, text)))
        return recent->number;
    size_t known = interner_count(dictionary);
    uint32_t number = intern(dictionary, text->data, text->length);
    if (number && text->length)
        *recent =
            (struct recent_text){ends, number, number > 1 ? dictionary->ends.items[number - 2] : 0};
    file->group_text += number > known ? text->length : 0;
    return number;
}

struct error *parquet_file_add(struct parquet_file *file, const struct value *row)
{
    size_t place = file->page_rows++;
    for (size_t i = 0, count = file->table->column_count; i < count; i++) {
        struct parquet_column *column = &file->columns[i];
        if (!value_exists(&row[i]))
            continue;
        uint64_t number = row[i].u;
        if (column->type == TYPE_TEXT) {
            number = find_text(file, column, &row[i]);
            if (UNLIKELY(!number--))
                return error_no_memory();
        }
        column->numbers[column->count++] = number;
        column->presence[place / 8] |= (uint8_t)(1 << place % 8);
    }
    if (UNLIKELY(file->page_rows == PAGE_ROWS))
        end_pages(file);
    return UNLIKELY(file->group_rows >= GROUP_ROWS || file->group_text > GROUP_TEXT_MAX)
               ? write_group(file)
               : NULL;
}

static void describe_column(struct thrift *footer, const struct table_column *column)
{
    thrift_open(footer, THRIFT_ELEMENT); /* SchemaElement */
    thrift_i32(footer, 1, storage[column->type].physical);
    thrift_i32(footer, 3, REPETITION_OPTIONAL);
    thrift_text(footer, 4, column->name);
    if (column->type == TYPE_TEXT) {
        thrift_i32(footer, 6, CONVERTED_UTF8);
        thrift_open(footer, 10); /* LogicalType */
        thrift_empty(footer, 1); /* STRING */
        thrift_close(footer);
    } else if (column->type == TYPE_WALL_TIME) {
        thrift_i32(footer, 6, CONVERTED_TIMESTAMP_MICROS);
        thrift_open(footer, 10);
        thrift_open(footer, 8);               /* TIMESTAMP */
        thrift_field(footer, 1, THRIFT_TRUE); /* in UTC */
        thrift_open(footer, 2);
        thrift_empty(footer, 2); /* MICROS */
        thrift_close(footer);
        thrift_close(footer);
        thrift_close(footer);
    }
    thrift_close(footer);
}

struct error *parquet_file_finish(struct parquet_file *file, uint64_t *hash)
{
    TRY(write_group(file));
    const struct trace_table *table = file->table;
    struct buffer *out = &file->plain;
    struct thrift footer = {out};
    thrift_open(&footer, THRIFT_ELEMENT); /* FileMetaData */
    thrift_i32(&footer, 1, 1);
    thrift_list(&footer, 2, THRIFT_STRUCT, table->column_count + 1);
    thrift_open(&footer, THRIFT_ELEMENT); /* the root of the schema */
    thrift_text(&footer, 4, table->name);
    thrift_i32(&footer, 5, (int64_t)table->column_count);
    thrift_close(&footer);
    for (size_t i = 0; i < table->column_count; i++)
        describe_column(&footer, &table->columns[i]);
    thrift_i64(&footer, 3, (int64_t)file->rows);
    thrift_list(&footer, 4, THRIFT_STRUCT, file->group_count);
    buffer_append(out, file->groups.data, file->groups.size);
    out->failed |= file->groups.failed;
    thrift_text(&footer, 6, "weft version " WEFT_VERSION);
    thrift_list(&footer, 7, THRIFT_STRUCT, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        thrift_open(&footer, THRIFT_ELEMENT); /* ColumnOrder, without which bounds do not count */
        thrift_empty(&footer, 1);
        thrift_close(&footer);
    }
    thrift_close(&footer);
    buffer_append(out, &(uint32_t){(uint32_t)out->size}, sizeof(uint32_t));
    PUT_LITERAL(out, MAGIC);
    TRY(write_out(file, out));
    *hash = XXH3_64bits_withSeed(&file->hash, sizeof file->hash, *hash);
    return NULL;
}
