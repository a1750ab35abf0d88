/*
 * A Parquet file is a sequence of row groups and a footer that says where they are. A row group
 * holds each column in turn, as compressed pages. So each column gathers a page of values, and
 * keeps its finished pages until the row group is written. Text goes into a dictionary, which is
 * the column's first page. Every column may be NULL, and none is nested.
 *
 * While one page of each column is filled, a thread encodes the one before. It also looks JSON up
 * in its dictionary, which has so many entries that this takes as long as making the rows does.
 *
 * The numbers of fields and of enumerators are those of parquet.thrift, the format's definition.
 */
#include "output/export/parquet/file.h"

#include <xxhash.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/thread.h"
#include "output/export/parquet/dictionary.h"
#include "output/export/parquet/encodings.h"
#include "output/export/parquet/thrift.h"

#define MAGIC "PAR1"

enum {
    PAGE_ROWS = 1 << 13,
    PAGE_TEXT_MAX = 1 << 20,
    GROUP_ROWS = 1 << 17,
    GROUP_TEXT_MAX = 4 << 20,
    COMPRESSION_LEVEL = 1,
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
    [TYPE_JSON] = {PHYSICAL_BYTE_ARRAY, ENCODING_DICTIONARY},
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

/* A column's values in one page. */
struct page_values {
    size_t count;
    uint64_t *numbers; /* for text, indexes into the dictionary; for JSON, lengths at first */
    struct buffer json;
    size_t known_texts; /* in the dictionary, once the page was full */
    uint8_t presence[PAGE_ROWS / 8];
};

struct parquet_column {
    enum column_type type;
    struct page_values filling, full;
    /* Of the row group. */
    struct dictionary dictionary;
    struct pages pages;
    size_t present;
    int64_t least, most;
};

struct parquet_file {
    const struct trace_table *table;
    int fd;
    const char *name;
    uint64_t size, hash, rows;
    size_t page_rows, full_rows, group_rows, group_count;
    size_t page_text; /* about how much the page in hand has added */
    pthread_t encoder;
    bool is_encoding;
    struct buffer groups; /* as the footer lists them */
    /* The encoder has these while it runs, and in each column the full page and the finished ones.
     */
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
        struct parquet_column *column = &file->columns[i];
        column->type = table->columns[i].type;
        if (!(column->filling.numbers = malloc(PAGE_ROWS * sizeof(uint64_t))) ||
            !(column->full.numbers = malloc(PAGE_ROWS * sizeof(uint64_t))))
            return NULL;
    }
    return (file->compressor = ZSTD_createCCtx()) ? TAKE(file) : NULL;
}

static void await_encoder(struct parquet_file *file)
{
    if (file->is_encoding)
        pthread_join(file->encoder, NULL);
    file->is_encoding = false;
}

void parquet_file_destroy(struct parquet_file *file)
{
    await_encoder(file);
    for (size_t i = 0; i < file->table->column_count; i++) {
        struct parquet_column *column = &file->columns[i];
        free(column->filling.numbers);
        free(column->full.numbers);
        buffer_deinit(&column->filling.json);
        buffer_deinit(&column->full.json);
        interner_deinit(&column->dictionary.texts);
        buffer_deinit(&column->pages.data);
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

static void look_up_json(struct parquet_column *column)
{
    struct page_values *page = &column->full;
    struct interner *texts = &column->dictionary.texts;
    for (size_t i = 0, place = 0; i < page->count && !page->json.failed; i++) {
        size_t length = page->numbers[i];
        page->numbers[i] = intern(texts, page->json.data + place, length) - 1;
        place += length;
    }
    column->pages.data.failed |= page->json.failed || texts->failed;
    page->known_texts = interner_count(texts);
    page->json.size = 0;
}

static void note_bounds(struct parquet_column *column)
{
    struct page_values *page = &column->full;
    int64_t least = column->present ? column->least : INT64_MAX;
    int64_t most = column->present ? column->most : INT64_MIN;
    for (size_t i = 0; i < page->count; i++) {
        least = MIN(least, (int64_t)page->numbers[i]);
        most = MAX(most, (int64_t)page->numbers[i]);
    }
    column->least = least;
    column->most = most;
}

/* Spark reads no timestamp that is finer than a microsecond; `ts` has the nanoseconds. */
static void encode_page(struct parquet_file *file, struct parquet_column *column)
{
    struct page_values *page = &column->full;
    struct buffer *plain = &file->plain;
    enum encoding encoding = storage[column->type].encoding;
    for (size_t i = 0; column->type == TYPE_WALL_TIME && i < page->count; i++)
        page->numbers[i] /= MICROSECOND;
    if (column->type == TYPE_JSON)
        look_up_json(column);
    if (storage[column->type].physical == PHYSICAL_INT64)
        note_bounds(column);
    encode_presence(plain, page->presence, file->full_rows, page->count);
    if (!page->count)
        encoding = ENCODING_PLAIN;
    else if (encoding == ENCODING_DELTA)
        encode_deltas(plain, page->numbers, page->count);
    else if (encoding == ENCODING_DICTIONARY)
        encode_indexes(plain, page->numbers, page->count, page->known_texts);
    else if (column->type == TYPE_BOOLEAN)
        encode_bits(plain, page->numbers, page->count);
    else
        buffer_append(plain, page->numbers, page->count * sizeof *page->numbers);
    add_page(file, &column->pages, PAGE_OF_DATA, file->full_rows, encoding);
    column->present += page->count;
    page->count = 0;
    memset(page->presence, 0, sizeof page->presence);
}

static void *encode_pages(void *context)
{
    struct parquet_file *file = context;
    for (size_t i = 0; file->full_rows && i < file->table->column_count; i++)
        encode_page(file, &file->columns[i]);
    return NULL;
}

/* Makes the pages in hand the full ones. Returns how much text the row group holds. */
static size_t turn_pages(struct parquet_file *file)
{
    size_t text_size = 0;
    await_encoder(file);
    for (size_t i = 0; i < file->table->column_count; i++) {
        struct parquet_column *column = &file->columns[i];
        struct page_values empty = column->full;
        column->full = column->filling;
        column->full.known_texts = interner_count(&column->dictionary.texts);
        column->filling = empty;
        text_size += column->dictionary.texts.keys.size;
    }
    file->group_rows += file->full_rows = file->page_rows;
    file->page_rows = file->page_text = 0;
    return text_size;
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

/* After turn_pages. */
static struct error *write_group(struct parquet_file *file)
{
    encode_pages(file);
    TRY(begin_file(file));
    if (!file->group_rows)
        return NULL;
    size_t plain_size = 0;
    struct thrift footer = {&file->groups};
    thrift_open(&footer, THRIFT_ELEMENT); /* RowGroup */
    thrift_list(&footer, 1, THRIFT_STRUCT, file->table->column_count);
    for (size_t i = 0; i < file->table->column_count; i++) {
        struct parquet_column *column = &file->columns[i];
        if (interner_count(&column->dictionary.texts))
            make_dictionary_page(file, &column->dictionary.texts);
        describe_chunk(file, &footer, i);
        plain_size += file->dictionary.plain_size + column->pages.plain_size;
        if (strcmp(file->table->columns[i].name, "trace") != 0)
            add_to_hash(file, &file->dictionary.data);
        add_to_hash(file, &column->pages.data);
        TRY(write_out(file, &file->dictionary.data));
        TRY(write_out(file, &column->pages.data));
        file->dictionary.plain_size = column->pages.plain_size = column->present = 0;
        dictionary_clear(&column->dictionary);
    }
    thrift_i64(&footer, 2, (int64_t)plain_size);
    thrift_i64(&footer, 3, (int64_t)file->group_rows);
    thrift_close(&footer);
    file->rows += file->group_rows;
    file->group_count++;
    file->group_rows = 0;
    return NULL;
}

static struct error *end_pages(struct parquet_file *file)
{
    if (turn_pages(file) > GROUP_TEXT_MAX || file->group_rows >= GROUP_ROWS)
        return write_group(file);
    int code = thread_start_quietly(&file->encoder, encode_pages, file);
    file->is_encoding = !code;
    return code ? error_system(code, "cannot start a thread") : NULL;
}

struct error *parquet_file_add(struct parquet_file *file, const struct value *row)
{
    size_t place = file->page_rows++, text_size = file->page_text;
    for (size_t i = 0, count = file->table->column_count; i < count; i++) {
        struct parquet_column *column = &file->columns[i];
        struct page_values *page = &column->filling;
        if (!value_exists(&row[i]))
            continue;
        uint64_t number = row[i].u;
        if (column->type == TYPE_TEXT) {
            size_t known = interner_count(&column->dictionary.texts);
            number = dictionary_find(&column->dictionary, &row[i]);
            text_size += number > known ? row[i].length : 0;
            if (UNLIKELY(!number--))
                return error_no_memory();
        } else if (column->type == TYPE_JSON) {
            buffer_append(&page->json, row[i].data, row[i].length);
            text_size += number = row[i].length;
        }
        page->numbers[page->count++] = number;
        page->presence[place / 8] |= (uint8_t)(1 << place % 8);
    }
    file->page_text = text_size;
    return UNLIKELY(file->page_rows == PAGE_ROWS || text_size > PAGE_TEXT_MAX) ? end_pages(file)
                                                                               : NULL;
}

static void describe_column(struct thrift *footer, const struct table_column *column)
{
    thrift_open(footer, THRIFT_ELEMENT); /* SchemaElement */
    thrift_i32(footer, 1, storage[column->type].physical);
    thrift_i32(footer, 3, REPETITION_OPTIONAL);
    thrift_text(footer, 4, column->name);
    if (storage[column->type].physical == PHYSICAL_BYTE_ARRAY) {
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
    turn_pages(file);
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
