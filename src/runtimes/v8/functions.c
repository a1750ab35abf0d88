/*
 * A frame holds a function object and, unless it is optimised, the function's bytecode. Only the
 * function object leads to the name, but it is often young, and young objects move every few
 * milliseconds. Bytecode moves only in a full collection. So functions are kept by the address of
 * their bytecode, and a function object is believed only if it leads back to that bytecode.
 *
 * An object that was there for an earlier event, and still is when it is checked, was there for
 * every event in between. The recorder takes events in batches, so one check serves a whole batch.
 */
#include "runtimes/v8/functions.h"

#include <stdlib.h>

/* The words of V8's objects. */
enum {
    CLOSURE_SHARED = 3,
    FEEDBACK_SHARED = 3,
    SHARED_DATA = 1,
    SHARED_SCOPE = 2,
    SHARED_SCRIPT = 4,
    DEBUG_SCRIPT = 3,
    BASELINE_BYTECODE = 2,
    INTERPRETER_BYTECODE = 1,
    BYTECODE_SIZE = 1,
    BYTECODE_POSITIONS = 4,
    SCOPE_FLAGS = 1,
    SCOPE_LOCAL_COUNT = 3,
    SCRIPT_SOURCE = 1,
    SCRIPT_NAME = 2,
    SCRIPT_FIRST_LINE = 3,
    SCRIPT_ID = 8,
    SCRIPT_WORDS = 15,
};

enum {
    SCOPE_HAS_CLASS = 1 << 10,
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
    SCOPE_LISTED_NAMES_MAX = 74,
    SCRIPT_IS_EVAL = 1,
    LINES_MAX = 2 << 20,
    FORWARDINGS_MAX = 2,
    READINGS_MAX = 2, /* of a function that changes while it is read */
};

void v8_functions_deinit(struct v8_functions *functions)
{
    map_deinit(&functions->scripts);
    map_deinit(&functions->bytecodes);
}

struct line_search {
    ARRAY(uint32_t) ends;
    uint32_t offset;
    bool follows_return;
    bool failed;
};

static void find_line_ends(void *context, const uint8_t *characters, size_t count, size_t width)
{
    struct line_search *search = context;
    for (size_t i = 0; i < count && !search->failed; i++, search->offset++) {
        unsigned unit = width == 1 ? characters[i] : characters[2 * i] | characters[2 * i + 1] << 8;
        if (unit == '\n' && search->follows_return)
            search->ends.items[search->ends.count - 1]++;
        else if (unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029)
            search->failed =
                search->ends.count == LINES_MAX || !ARRAY_PUSH(&search->ends, search->offset);
        search->follows_return = unit == '\r';
    }
}

static bool is_unchanged(struct v8_heap *heap, uint64_t object, const uint64_t *words, size_t count)
{
    uint64_t again[SCRIPT_WORDS];
    return v8_read_object(heap, object, again, count) != V8_TYPE_NONE &&
           !memcmp(words, again, count * sizeof *words);
}

static void read_lines(struct v8_heap *heap, uint64_t address, const uint64_t *words,
                       struct v8_script *script)
{
    struct line_search search = {0};
    /* The source may be on the move just now. One that is never readable is tried ever less. */
    script->pause = 2 * script->pause + MILLISECOND;
    script->tried_at = clock_now();
    if (v8_visit_string(heap, words[SCRIPT_SOURCE], find_line_ends, &search) && !search.failed &&
        ARRAY_PUSH(&search.ends, search.offset) &&
        is_unchanged(heap, address, words, SCRIPT_SOURCE + 1)) {
        script->count = search.ends.count;
        script->ends =
            arena_copy(&heap->arena, search.ends.items, script->count * sizeof(uint32_t));
    }
    free(search.ends.items);
}

/* Returns the script's address, or 0. */
static uint64_t read_script_words(struct v8_heap *heap, uint64_t address, uint64_t *words)
{
    int type = v8_read_object(heap, address, words, SCRIPT_WORDS);
    if (type == heap->layout->types.debug_info)
        type = v8_read_object(heap, address = words[DEBUG_SCRIPT], words, SCRIPT_WORDS);
    return type == heap->layout->types.script ? address : 0;
}

static const struct v8_script *find_script(struct v8_functions *functions, uint64_t address)
{
    struct v8_heap *heap = functions->heap;
    uint64_t words[SCRIPT_WORDS];
    if (!(address = read_script_words(heap, address, words)))
        return NULL;
    struct v8_script *script = map_get(&functions->scripts, address);
    if (!script || script->id != v8_number(words[SCRIPT_ID])) {
        const char *name = v8_read_name(heap, words[heap->layout->script_url_word]);
        if (name && !*name)
            name = v8_read_name(heap, words[SCRIPT_NAME]);
        if (!name || !is_unchanged(heap, address, words, SCRIPT_NAME + 1) ||
            !(script = arena_allocate(&heap->arena, sizeof *script)))
            return NULL;
        *script = (struct v8_script){
            .id = v8_number(words[SCRIPT_ID]),
            .name = *name ? name : NULL,
            .first_line = v8_number(words[SCRIPT_FIRST_LINE]),
            .is_eval = v8_number(words[heap->layout->script_url_word - 1]) & SCRIPT_IS_EVAL,
        };
        map_put(&functions->scripts, address, script);
    }
    if (!script->ends && clock_now() - script->tried_at >= script->pause)
        read_lines(heap, address, words, script);
    return script;
}

uint32_t v8_function_line(const struct v8_function *function, int32_t source_offset)
{
    const struct v8_script *script = function->script;
    if (source_offset < 0 || !script->ends)
        return function->only_line;
    size_t before = COUNT_WHILE(script->count, i, script->ends[i] < (uint32_t)source_offset);
    int64_t line = (int64_t)before + script->first_line + 1;
    return before < script->count && line > 0 ? (uint32_t)line : 0;
}

/* The names and the extent of a compiled function follow the variables of its scope. */
static bool read_scope(struct v8_heap *heap, uint64_t scope, struct v8_function *function)
{
    uint64_t head[SCOPE_LOCAL_COUNT + 1], tail[5];
    if (V8_READ(heap, scope, head) != heap->layout->types.scope)
        return false;
    uint64_t flags = head[SCOPE_FLAGS] >> 32, locals = head[SCOPE_LOCAL_COUNT] >> 32;
    uint64_t skipped = COUNT_OF(head) + (locals > SCOPE_LISTED_NAMES_MAX ? 1 : locals) + locals +
                       !!(flags & SCOPE_HAS_CLASS);
    size_t inferred = flags & SCOPE_HAS_NAME ? 2 : 0;
    size_t extent = inferred + !!(flags & SCOPE_HAS_INFERRED_NAME);
    if (!target_read(&heap->target->memory, scope - 1 + skipped * sizeof *tail, tail,
                     (extent + 2) * sizeof *tail))
        return false;
    const char *name = inferred ? v8_read_name(heap, tail[0]) : "";
    if (name && !*name && extent > inferred)
        name = v8_read_name(heap, tail[inferred]);
    if (!name || !is_unchanged(heap, scope, head, COUNT_OF(head)))
        return false;
    function->name = *name ? name : function->script->is_eval ? "eval" : "<anonymous>";
    uint32_t first = v8_function_line(function, v8_number(tail[extent]));
    if (first == v8_function_line(function, v8_number(tail[extent + 1])))
        function->only_line = first;
    return true;
}

bool v8_read_function(struct v8_functions *functions, uint64_t shared, struct v8_function *function)
{
    struct v8_heap *heap = functions->heap;
    uint64_t words[SHARED_SCRIPT + 1];
    *function = (struct v8_function){0};
    return V8_READ(heap, shared, words) == heap->layout->types.shared &&
           (function->script = find_script(functions, words[SHARED_SCRIPT])) &&
           read_scope(heap, words[SHARED_SCOPE], function) &&
           is_unchanged(heap, shared, words, COUNT_OF(words));
}

uint64_t v8_closure_shared(struct v8_heap *heap, uint64_t closure)
{
    /* Where an object has moved away, its new address stands in the place of its map. */
    uint64_t words[CLOSURE_SHARED + 1];
    for (int step = 0; step <= FORWARDINGS_MAX; step++, closure = words[0] + 1) {
        int type = V8_READ(heap, closure, words);
        if (type >= heap->layout->types.first_function && type <= heap->layout->types.last_function)
            return words[CLOSURE_SHARED];
    }
    return 0;
}

bool v8_closure_is_builtin(struct v8_heap *heap, uint64_t closure)
{
    uint64_t words[SHARED_DATA + 1];
    /* They are long-lived, so the last answer serves once the process has ended. */
    uint64_t *kept = &heap->builtin_closures[closure / 8 % COUNT_OF(heap->builtin_closures)];
    if (V8_READ(heap, v8_closure_shared(heap, closure), words) != heap->layout->types.shared)
        return *kept == closure;
    if (!v8_is_number(words[SHARED_DATA]))
        return false;
    *kept = closure;
    return true;
}

struct v8_position v8_unpack_position(uint64_t packed)
{
    /* The lowest bit marks a place in V8's own source. */
    return (struct v8_position){
        .source_offset = packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
        .inlining = (int32_t)(packed >> 31 & 0xffff) - 1,
    };
}

static uint64_t read_zigzag(struct cursor *cursor)
{
    uint64_t value = cursor_uleb(cursor);
    return value >> 1 ^ -(value & 1);
}

bool v8_read_positions(struct v8_heap *heap, uint64_t table, struct v8_positions *positions)
{
    struct cursor bytes = v8_read_bytes(heap, table);
    size_t numbers = 0;
    for (size_t i = 0; i < bytes.left; i++)
        numbers += bytes.next[i] < 0x80;
    struct v8_position *items =
        bytes.failed ? NULL : arena_allocate(&heap->arena, (numbers / 2 + 1) * sizeof *items);
    if (!items)
        return false;
    /* Each entry is two differences from the last. The first is inverted within a statement. */
    uint64_t code_offset = UINT64_MAX, packed = 0;
    for (size_t i = 0; i < numbers / 2; i++) {
        uint64_t step = read_zigzag(&bytes);
        code_offset += step >> 63 ? ~step : step;
        items[i] = v8_unpack_position(packed += read_zigzag(&bytes));
        items[i].code_offset = (int32_t)code_offset;
    }
    if (bytes.failed || bytes.left)
        return false;
    *positions = (struct v8_positions){items, numbers / 2};
    return true;
}

struct v8_position v8_position_at(const struct v8_positions *positions, int64_t code_offset)
{
    size_t count = COUNT_WHILE(positions->count, i, positions->items[i].code_offset <= code_offset);
    return count ? positions->items[count - 1] : (struct v8_position){0, -1, -1};
}

/* Whether the function has that bytecode now. If so, gives the address of its script. */
static bool has_bytecode(struct v8_heap *heap, uint64_t shared, uint64_t bytecode, uint64_t *script)
{
    uint64_t words[SHARED_SCRIPT + 1], holder[BASELINE_BYTECODE + 1];
    if (V8_READ(heap, shared, words) != heap->layout->types.shared)
        return false;
    *script = words[SHARED_SCRIPT];
    uint64_t data = words[SHARED_DATA];
    for (int step = 0; step < 2 && data != bytecode; step++) {
        int type = V8_READ(heap, data, holder);
        if (type != heap->layout->types.code && type != heap->layout->types.interpreter_data)
            return false;
        data = holder[type == heap->layout->types.code ? BASELINE_BYTECODE : INTERPRETER_BYTECODE];
    }
    return data == bytecode;
}

static bool check_bytecode(struct v8_functions *functions, uint64_t address,
                           struct v8_bytecode *bytecode)
{
    struct v8_heap *heap = functions->heap;
    uint64_t now = clock_now(), script, words[BYTECODE_POSITIONS + 1];
    if (!has_bytecode(heap, bytecode->shared, address, &script) ||
        find_script(functions, script) != bytecode->function.script)
        return false;
    if (!bytecode->positions.items) {
        if (V8_READ(heap, address, words) != heap->layout->types.bytecode)
            return false;
        bytecode->size = words[BYTECODE_SIZE] >> 32;
        v8_read_positions(heap, words[BYTECODE_POSITIONS], &bytecode->positions);
    }
    bytecode->checked_at = now;
    return true;
}

static struct v8_bytecode *read_bytecode(struct v8_functions *functions, uint64_t address,
                                         uint64_t shared)
{
    struct v8_bytecode bytecode = {.shared = shared};
    uint64_t script;
    /* A script's first reading is slow, and V8 may compile the function further meanwhile. */
    for (int tries = 1;; tries++) {
        if (!has_bytecode(functions->heap, shared, address, &script))
            return NULL;
        if (v8_read_function(functions, shared, &bytecode.function) &&
            check_bytecode(functions, address, &bytecode))
            break;
        if (tries == READINGS_MAX)
            return NULL;
    }
    struct v8_bytecode *kept = arena_copy(&functions->heap->arena, &bytecode, sizeof bytecode);
    return kept && map_put(&functions->bytecodes, address, kept) ? kept : NULL;
}

struct v8_bytecode *v8_find_bytecode(struct v8_functions *functions, uint64_t address,
                                     uint64_t closure, uint64_t feedback)
{
    struct v8_heap *heap = functions->heap;
    uint64_t ts = heap->target->ts, words[FEEDBACK_SHARED + 1];
    struct v8_bytecode *known = map_get(&functions->bytecodes, address), *found = known;
    if (!known || (ts > known->checked_at && !check_bytecode(functions, address, known))) {
        bool has_feedback = V8_READ(heap, feedback, words) == heap->layout->types.feedback_vector;
        found = has_feedback ? read_bytecode(functions, address, words[FEEDBACK_SHARED]) : NULL;
        if (!found)
            found = read_bytecode(functions, address, v8_closure_shared(heap, closure));
    }
    if (!found && known && known->closure == closure &&
        ts - known->checked_at < V8_UNCHECKED_LIFETIME)
        found = known;
    if (found)
        found->closure = closure;
    return found;
}

bool v8_closure_has(struct v8_heap *heap, uint64_t closure, struct v8_bytecode *bytecode)
{
    uint64_t shared = bytecode && closure ? v8_closure_shared(heap, closure) : 0;
    if (!shared)
        return bytecode && closure && bytecode->proven_closure == closure;
    if (shared == bytecode->shared)
        bytecode->proven_closure = closure;
    return shared == bytecode->shared;
}
