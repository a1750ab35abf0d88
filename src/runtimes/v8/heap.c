/*
 * An object's first word points to its map, which gives its type. When the collector moves an
 * object it overwrites that word, so a stale address fails the check of its type until the memory
 * is reused. Callers guard against reuse by checking that objects agree with each other.
 */
#include "runtimes/v8/heap.h"

enum {
    FIRST_OTHER_TYPE = 128, /* lower types are strings, with the bits below */
    STRING_SHAPE = 7,
    STRING_FLAT = 0,
    STRING_JOINED = 1,
    STRING_EXTERNAL = 2,
    STRING_SLICE = 3,
    STRING_ALIAS = 5,
    STRING_IS_NARROW = 8,
    STRING_HIDES_DATA = 16,
    ODDBALL_TYPE = 131,
    FIRST_MOVING_TYPE = 1000, /* the maps of lower types that matter here are never moved */
    ARRAY_HEADER = 16,
    STRING_DEPTH_MAX = 64,
    STRING_PIECE = 16 << 10,
    NAME_LENGTH_MAX = 1024,
};

const struct v8_layout *v8_layout_find(int32_t major, int32_t minor)
{
    static const struct v8_layout layouts[] = {
        {
            .major = 10, /* Node 18 */
            .minor = 2,
            .types = {.byte_array = 194,
                      .bytecode = 195,
                      .code = 240,
                      .code_block = 240,
                      .debug_info = 156,
                      .fixed_array = 179,
                      .feedback_vector = 245,
                      .interpreter_data = 162,
                      .first_function = 2065,
                      .last_function = 2080,
                      .scope = 256,
                      .script = 170,
                      .shared = 257,
                      .weak_array = 237},
            .bytecode_header = 56,
            .code_block_header = 128,
            .code_size_offset = 40,
            .script_url_word = 13,
            .builtin_entry_size = 28,
        },
        {
            .major = 11, /* Node 20 */
            .minor = 3,
            .types = {.byte_array = 190,
                      .bytecode = 191,
                      .code = 245,
                      .code_block = 252,
                      .debug_info = 153,
                      .fixed_array = 175,
                      .feedback_vector = 249,
                      .interpreter_data = 159,
                      .first_function = 2066,
                      .last_function = 2081,
                      .scope = 261,
                      .script = 167,
                      .shared = 262,
                      .weak_array = 240},
            .bytecode_header = 54,
            .code_block_header = 16,
            .code_size_offset = 56,
            .script_url_word = 14,
            .builtin_entry_size = 32,
        },
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}

static bool read_words(struct v8_heap *heap, uint64_t object, uint64_t *words, size_t count)
{
    return v8_is_object(object) &&
           target_read(&heap->target->memory, object - 1, words, count * sizeof *words);
}

int v8_map_type(struct v8_heap *heap, uint64_t map)
{
    __auto_type kept = &heap->maps[map / 8 % V8_MAPS_KEPT];
    if (map && kept->map == map)
        return kept->type;
    /* The map of a map is its own map. */
    uint64_t words[2], root;
    if (!read_words(heap, map, words, 2) || !read_words(heap, words[0], &root, 1) ||
        root != words[0])
        return V8_TYPE_NONE;
    int type = (uint16_t)(words[1] >> 32);
    if (type < FIRST_MOVING_TYPE) {
        kept->map = map;
        kept->type = type;
    }
    return type;
}

int v8_read_object(struct v8_heap *heap, uint64_t object, uint64_t *words, size_t count)
{
    /* The caller may ask for more than a small object has, and the page may end there. */
    size_t in_page = MIN(count, (4096 - (object - 1) % 4096) / sizeof *words);
    if (!read_words(heap, object, words, count)) {
        bool has_part = in_page < count && read_words(heap, object, words, in_page);
        size_t kept = has_part ? in_page : 0;
        memset(words + kept, 0, (count - kept) * sizeof *words);
    }
    return v8_map_type(heap, words[0]);
}

bool v8_read_element(struct v8_heap *heap, uint64_t array, uint64_t index, uint64_t *element)
{
    uint64_t head[2];
    int type = V8_READ(heap, array, head);
    if ((type != heap->layout->types.fixed_array && type != heap->layout->types.weak_array) ||
        index >= (uint32_t)v8_number(head[1]) ||
        !read_words(heap, array + ARRAY_HEADER + index * sizeof *element, element, 1))
        return false;
    *element &= ~UINT64_C(2); /* the mark of a weak reference */
    return true;
}

static bool read_bulk(struct v8_heap *heap, uint64_t address, void *to, size_t size)
{
    if (size > heap->bytes_left)
        return false;
    heap->bytes_left -= size;
    return target_read(&heap->target->memory, address, to, size);
}

struct cursor v8_read_bytes(struct v8_heap *heap, uint64_t array)
{
    const struct cursor failure = {(const uint8_t *)"", 0, true};
    uint64_t head[2], again[2];
    int type = V8_READ(heap, array, head);
    bool is_bytecode = type == heap->layout->types.bytecode;
    if (!is_bytecode && type != heap->layout->types.byte_array)
        return failure;
    size_t size = (uint32_t)v8_number(head[1]);
    uint64_t start = array - 1 + (is_bytecode ? heap->layout->bytecode_header : ARRAY_HEADER);
    uint8_t *room = size <= TARGET_READ_SIZE_MAX ? buffer_room(&heap->scratch, size) : NULL;
    if (!room || !read_bulk(heap, start, room, size) || !read_words(heap, array, again, 2) ||
        memcmp(head, again, sizeof head) != 0)
        return failure;
    return cursor_over(room, size);
}

struct string_visit {
    struct v8_heap *heap;
    v8_text_visitor *visit;
    void *context;
};

/* Its buffer must not become part of each level of the recursion. */
__attribute__((noinline)) static bool visit_characters(const struct string_visit *visit,
                                                       uint64_t address, size_t count, size_t width)
{
    uint8_t piece[STRING_PIECE];
    for (size_t left = count * width, size; left; left -= size, address += size) {
        size = MIN(left, sizeof piece);
        if (!read_bulk(visit->heap, address, piece, size))
            return false;
        visit->visit(visit->context, piece, size / width, width);
    }
    return true;
}

/* Visits up to `*left` characters from `start`, and takes those that it finds from `*left`. */
static bool visit_part(const struct string_visit *visit, uint64_t string, size_t start,
                       size_t *left, unsigned depth)
{
    uint64_t words[4], first[2], map;
    int type = V8_READ(visit->heap, string, words);
    /* In the middle of a collection, a string that has moved holds its new address. */
    if (type == V8_TYPE_NONE)
        type = V8_READ(visit->heap, string = words[0] + 1, words);
    if (type < 0 || type >= FIRST_OTHER_TYPE || depth > STRING_DEPTH_MAX)
        return false;
    size_t length = words[1] >> 32, width = type & STRING_IS_NARROW ? 1 : 2;
    size_t count = start < length ? MIN(*left, length - start) : 0;
    *left -= count;
    if (!count)
        return true;
    switch (type & STRING_SHAPE) {
    case STRING_FLAT:
        return visit_characters(visit, string - 1 + ARRAY_HEADER + start * width, count, width) &&
               read_words(visit->heap, string, &map, 1) && map == words[0];
    case STRING_EXTERNAL:
        return !(type & STRING_HIDES_DATA) &&
               visit_characters(visit, words[3] + start * width, count, width);
    case STRING_JOINED:
        return read_words(visit->heap, words[2], first, 2) &&
               visit_part(visit, words[2], start, &count, depth + 1) &&
               visit_part(visit, words[3], start - MIN(start, first[1] >> 32), &count, depth + 1) &&
               !count;
    case STRING_SLICE:
        return visit_part(visit, words[2], start + (words[3] >> 32), &count, depth + 1) && !count;
    case STRING_ALIAS:
        return visit_part(visit, words[2], start, &count, depth + 1) && !count;
    default:
        return false;
    }
}

bool v8_visit_string(struct v8_heap *heap, uint64_t string, v8_text_visitor *visit, void *context)
{
    size_t left = SIZE_MAX;
    return visit_part(&(struct string_visit){heap, visit, context}, string, 0, &left, 0);
}

struct wide_name {
    size_t count;
    uint16_t units[NAME_LENGTH_MAX];
};

static void add_to_name(void *context, const uint8_t *characters, size_t count, size_t width)
{
    struct wide_name *name = context;
    struct cursor cursor = cursor_over(characters, count * width);
    while (cursor.left && name->count < NAME_LENGTH_MAX)
        name->units[name->count++] = (uint16_t)cursor_unsigned(&cursor, width);
}

static size_t put_utf8(char *out, uint32_t point)
{
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(size == 1 ? point : 0xf00U >> size | point);
    return size;
}

const char *v8_read_name(struct v8_heap *heap, uint64_t string)
{
    uint64_t map;
    if (v8_is_number(string) || v8_read_object(heap, string, &map, 1) == ODDBALL_TYPE)
        return "";
    struct wide_name name;
    name.count = 0;
    size_t left = NAME_LENGTH_MAX, size = 0;
    if (!visit_part(&(struct string_visit){heap, add_to_name, &name}, string, 0, &left, 0))
        return NULL;
    char text[3 * NAME_LENGTH_MAX];
    for (size_t i = 0; i < name.count; i++) {
        uint32_t point = name.units[i];
        if (point >> 10 == 0x36 && i + 1 < name.count && name.units[i + 1] >> 10 == 0x37)
            point = 0x10000 + ((point & 0x3ff) << 10 | (name.units[++i] & 0x3ff));
        else if (!point || point >> 11 == 0x1b)
            point = 0xfffd;
        size += put_utf8(text + size, point);
    }
    return arena_copy(&heap->arena, text, size);
}
