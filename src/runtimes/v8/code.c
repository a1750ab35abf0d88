/*
 * A frame does not point to its code, and a function that was optimised again or deoptimised no
 * longer does either. But the instructions directly follow a header in the heap, so the header is
 * sought backwards from the instruction pointer. It leads to the tables that give, for each
 * instruction, the place in the source and the calls that were inlined there.
 */
#include "runtimes/v8/code.h"

#include "binary/hash.h"

/* The words of V8's objects, and elements of its arrays. */
enum {
    PAGE_AREA_START = 3,
    PAGE_AREA_END = 4,
    BLOCK_CODE = 1,
    CODE_DATA = 2,
    CODE_POSITIONS = 3,
    CODE_BLOCK = 4,
    CODE_FLAGS = 6,
    CODE_WORDS = 8,
    DATA_LITERALS = 2,
    DATA_SHARED = 6,
    DATA_INLINED_CALLS = 7,
};

enum {
    HEAP_PAGE_SIZE = 256 << 10,
    CODE_ALIGNMENT = 32,
    CODE_KIND_MASK = 15,
    SEARCH_PIECE = 8 << 10,
    CODE_SIZE_MAX = 2 << 20,
    INLINED_CALL_SIZE = 16,
    INLINED_CALLS_MAX = 1024,
    WIDEST_PREFIX = 1,
};

struct code_header {
    uint64_t words[CODE_WORDS];
    uint32_t size, metadata_size;
    uint64_t digest;
};

/* From Node 20 on, most of the header is in a second object, and the two point to each other. */
static bool read_header(struct v8_heap *heap, uint64_t start, struct code_header *header)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t block = start - layout->code_block_header + 1, *words = header->words;
    if (V8_READ(heap, block, header->words) != layout->types.code_block)
        return false;
    if (layout->types.code != layout->types.code_block &&
        (V8_READ(heap, words[BLOCK_CODE], header->words) != layout->types.code ||
         words[CODE_BLOCK] != block))
        return false;
    uint64_t sizes = words[layout->code_size_offset / sizeof *words];
    header->size = (uint32_t)sizes;
    header->metadata_size = sizes >> 32;
    uint64_t identity[] = {words[CODE_DATA], words[CODE_POSITIONS], sizes};
    header->digest = hash_bytes(identity, sizeof identity, 0);
    return header->size <= CODE_SIZE_MAX && header->metadata_size <= CODE_SIZE_MAX;
}

/* The first instruction of the nearest code at or below the address, or 0. */
static uint64_t find_start(struct v8_heap *heap, const struct code_range *range, uint64_t address,
                           struct code_header *header)
{
    struct target_memory *memory = &heap->target->memory;
    /* Code in no page of the heap, such as WebAssembly, has no such header. */
    uint64_t page = range->start / HEAP_PAGE_SIZE * HEAP_PAGE_SIZE, head[PAGE_AREA_END + 1];
    if (!target_read(memory, page, head, sizeof head) ||
        head[PAGE_AREA_START] - page >= HEAP_PAGE_SIZE || address >= head[PAGE_AREA_END])
        return 0;
    uint64_t floor = head[PAGE_AREA_START], words[SEARCH_PIECE / sizeof(uint64_t)];
    uint64_t distance = heap->layout->code_block_header;
    /* A larger page holds one object. */
    uint64_t top = MIN(address, page + HEAP_PAGE_SIZE) / CODE_ALIGNMENT * CODE_ALIGNMENT;
    for (uint64_t place = top - distance, low = UINT64_MAX; place >= floor && place < top;
         place -= CODE_ALIGNMENT) {
        if (place < low) {
            low = place - MIN((place - floor) / 8 * 8, sizeof words - 8);
            if (!target_read(memory, low, words, place - low + 8))
                return 0;
        }
        if (v8_map_type(heap, words[(place - low) / 8]) == heap->layout->types.code_block)
            return read_header(heap, place + distance, header) ? place + distance : 0;
    }
    return 0;
}

/* The table has the length of the prologue, and then that of the code for each bytecode in turn. */
static bool read_baseline(struct v8_codes *codes, const struct code_header *header,
                          struct v8_code *code)
{
    struct v8_heap *heap = codes->functions->heap;
    code->owner = header->words[CODE_DATA];
    struct cursor lengths = v8_read_bytes(heap, header->words[CODE_POSITIONS]);
    struct v8_position *items =
        lengths.failed ? NULL : arena_allocate(&heap->arena, (lengths.left + 1) * sizeof *items);
    if (!items)
        return false;
    size_t count = 0;
    for (uint64_t offset = 0; lengths.left; offset += cursor_uleb(&lengths))
        items[count++] = (struct v8_position){(int32_t)offset, -1, -1};
    struct cursor bytecode = v8_read_bytes(heap, code->owner);
    size_t size = bytecode.left;
    for (size_t i = 1; i < count && !bytecode.failed; i++) {
        items[i].source_offset = (int32_t)(size - bytecode.left);
        unsigned operation = cursor_byte(&bytecode), scale = 0;
        if (operation <= WIDEST_PREFIX) {
            scale = operation + 1;
            operation = cursor_byte(&bytecode);
        }
        if (operation >= V8_BYTECODE_COUNT)
            return false;
        cursor_take(&bytecode, codes->sizes.by_prefix[scale][operation] - 1U);
    }
    code->positions = (struct v8_positions){items, count};
    return !lengths.failed && !bytecode.failed && !bytecode.left;
}

static bool read_inlined_calls(struct v8_codes *codes, uint64_t data, struct v8_code *code)
{
    struct v8_heap *heap = codes->functions->heap;
    uint64_t table, literals, shared;
    if (!v8_read_element(heap, data, DATA_INLINED_CALLS, &table) ||
        !v8_read_element(heap, data, DATA_LITERALS, &literals))
        return false;
    struct cursor bytes = v8_read_bytes(heap, table);
    size_t count = bytes.left / INLINED_CALL_SIZE;
    struct v8_inlined_call *calls = bytes.failed || count > INLINED_CALLS_MAX
                                        ? NULL
                                        : arena_allocate(&heap->arena, (count + 1) * sizeof *calls);
    for (size_t i = 0; calls && i < count; i++) {
        calls[i].position = v8_unpack_position(cursor_unsigned(&bytes, 8));
        int32_t literal = (int32_t)cursor_unsigned(&bytes, 8);
        if (literal < 0) /* it calls itself */
            calls[i].callee = code->function;
        else if (!v8_read_element(heap, literals, (uint64_t)literal, &shared) ||
                 !v8_read_function(codes->functions, shared, &calls[i].callee))
            calls[i].callee = (struct v8_function){0};
    }
    code->calls = calls;
    code->call_count = count;
    return calls;
}

/* The table of safepoints, which follows the instructions, has an entry for each call. */
static bool read_returns(struct v8_heap *heap, struct cursor table, struct v8_code *code)
{
    uint64_t count = cursor_unsigned(&table, 4), shape = cursor_unsigned(&table, 4);
    size_t offset_size = shape >> 4 & 7;
    size_t rest = (shape >> 1 & 7) + (shape & 1 ? offset_size + (shape >> 7 & 7) : 0);
    uint32_t *returns =
        count <= table.left ? arena_allocate(&heap->arena, (count + 1) * sizeof *returns) : NULL;
    for (size_t i = 0; returns && i < count; i++) {
        returns[i] = (uint32_t)cursor_unsigned(&table, offset_size);
        cursor_take(&table, rest);
    }
    code->returns = returns;
    code->return_count = count;
    return returns && !table.failed;
}

static bool read_optimised(struct v8_codes *codes, const struct code_header *header,
                           struct v8_code *code)
{
    struct v8_heap *heap = codes->functions->heap;
    uint64_t data = header->words[CODE_DATA];
    return v8_read_element(heap, data, DATA_SHARED, &code->owner) &&
           v8_read_function(codes->functions, code->owner, &code->function) &&
           read_inlined_calls(codes, data, code) &&
           v8_read_positions(heap, header->words[CODE_POSITIONS], &code->positions) &&
           read_returns(heap, cursor_over(code->instructions + code->size, header->metadata_size),
                        code);
}

static bool check_code(struct v8_heap *heap, struct v8_code *code)
{
    struct code_header header;
    uint64_t now = clock_now();
    if (!read_header(heap, code->start, &header) || header.digest != code->digest)
        return false;
    code->checked_at = now;
    return true;
}

static struct v8_code *read_code(struct v8_codes *codes, const struct code_range *range,
                                 uint64_t address)
{
    struct v8_heap *heap = codes->functions->heap;
    struct code_header header;
    uint64_t start = find_start(heap, range, address, &header);
    if (!start || address - start >= header.size)
        return NULL;
    struct v8_code code = {
        .start = start,
        .size = header.size,
        .kind = header.words[CODE_FLAGS] & CODE_KIND_MASK,
        .digest = header.digest,
        .known_from = clock_now(),
    };
    if (code.kind != V8_CODE_REGEXP && code.kind != V8_CODE_BASELINE &&
        code.kind != V8_CODE_OPTIMISED)
        return NULL;
    size_t size = (size_t)header.size + header.metadata_size;
    uint8_t *instructions = size <= heap->bytes_left ? arena_allocate(&heap->arena, size) : NULL;
    if (!instructions || !target_read(&heap->target->memory, start, instructions, size))
        return NULL;
    heap->bytes_left -= size;
    code.instructions = instructions;
    if ((code.kind == V8_CODE_BASELINE && !read_baseline(codes, &header, &code)) ||
        (code.kind == V8_CODE_OPTIMISED && !read_optimised(codes, &header, &code)) ||
        !check_code(heap, &code))
        return NULL;
    return arena_copy(&heap->arena, &code, sizeof code);
}

/* It takes the place of all that it overlaps. */
static bool keep_code(struct v8_codes *codes, struct v8_code *code)
{
    if (!ARRAY_RESERVE(&codes->sorted, codes->sorted.count + 1))
        return false;
    struct v8_code **items = codes->sorted.items;
    size_t count = codes->sorted.count;
    size_t first = COUNT_WHILE(count, i, items[i]->start + items[i]->size <= code->start);
    size_t after = COUNT_WHILE(count, i, items[i]->start < code->start + code->size);
    memmove(items + first + 1, items + after, (count - after) * sizeof(void *));
    items[first] = code;
    codes->sorted.count = first + 1 + count - after;
    return true;
}

struct v8_code *v8_find_code(struct v8_codes *codes, const struct code_range *range,
                             uint64_t address, uint64_t closure)
{
    struct v8_heap *heap = codes->functions->heap;
    struct v8_code **items = codes->sorted.items;
    size_t below = COUNT_WHILE(codes->sorted.count, i, items[i]->start <= address);
    struct v8_code *known = below && address - items[below - 1]->start < items[below - 1]->size
                                ? items[below - 1]
                                : NULL;
    uint64_t ts = heap->target->ts;
    if (known && (ts <= known->checked_at || check_code(heap, known)))
        return known;
    struct v8_code *code = read_code(codes, range, address);
    if (code)
        return keep_code(codes, code) ? code : NULL;
    return known && closure && known->closure == closure &&
                   ts - known->checked_at < V8_UNCHECKED_LIFETIME
               ? known
               : NULL;
}

static bool follows_call(const struct v8_code *code, uint64_t offset)
{
    size_t before = COUNT_WHILE(code->return_count, i, code->returns[i] < offset);
    return before < code->return_count && code->returns[before] == offset;
}

bool v8_code_confirm(struct v8_codes *codes, struct v8_code *code, uint64_t ip, bool is_return,
                     uint64_t closure)
{
    struct v8_heap *heap = codes->functions->heap;
    if (heap->target->ts < code->known_from) {
        /* A young function object may be gone, but other code would hardly have a call just there.
         */
        if (!(is_return && follows_call(code, ip - code->start)) &&
            v8_closure_shared(heap, closure) != code->owner)
            return false;
        code->known_from = heap->target->ts;
    }
    code->closure = closure;
    return true;
}
