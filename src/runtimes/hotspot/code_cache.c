/*
 * All that HotSpot generates lies in a few heaps, as blobs that take whole segments. Each heap has
 * a map with a byte for each segment, which says how far to go back towards the blob's first one.
 */
#include "base/text.h"
#include "binary/hash.h"
#include "runtimes/hotspot/jvm.h"

enum {
    FREE_SEGMENT = 0xff,
    SEGMENT_MAP_WINDOW = 1024,
    SEGMENT_HOPS_MAX = 1 << 14,
    FRAME_WORDS_MAX = 1 << 16,
    BLOB_NAME_SIZE = 128,
};

static bool read_heaps(struct jvm *jvm)
{
    uint64_t list = jvm_fetch(jvm, 0, VM_CODE_HEAPS), addresses[CODE_HEAPS_MAX] = {0};
    uint64_t count = jvm_fetch(jvm, list, VM_ARRAY_LENGTH);
    if (!count || count > CODE_HEAPS_MAX ||
        !target_read(jvm->memory, jvm_fetch(jvm, list, VM_ARRAY_DATA), addresses,
                     count * sizeof *addresses))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t memory = addresses[i] + jvm->layout.fields[VM_HEAP_MEMORY].place;
        uint64_t map = addresses[i] + jvm->layout.fields[VM_HEAP_SEGMENT_MAP].place;
        uint64_t shift = jvm_fetch(jvm, addresses[i], VM_HEAP_SEGMENT_SHIFT);
        if (!shift || shift > 16)
            return false;
        jvm->heaps[i] = (struct code_heap){jvm_fetch(jvm, memory, VM_SPACE_START),
                                           jvm_fetch(jvm, memory, VM_SPACE_END),
                                           jvm_fetch(jvm, map, VM_SPACE_START), (unsigned)shift};
    }
    jvm->heap_count = count;
    return true;
}

/* Finds "push rax; push rbp; mov rbp, rsp; push r13", with which every interpreted frame begins. */
static uint64_t find_frame_push(const struct code_blob *blob, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address++)
        if (BLOB_HAS(blob, address, "\x50\x55\x48\x8b\xec\x41\x55") ||
            BLOB_HAS(blob, address, "\x50\x55\x48\x89\xe5\x41\x55"))
            return address + 1;
    return 0;
}

static bool read_codelets(struct jvm *jvm)
{
    uint64_t queue = jvm_fetch(jvm, 0, VM_INTERPRETER);
    uint64_t address = jvm_fetch(jvm, queue, VM_QUEUE_BUFFER);
    uint64_t end = address + jvm_fetch(jvm, queue, VM_QUEUE_END);
    const struct code_blob *blob = jvm_find_blob(jvm, address);
    if (!blob || blob->kind != BLOB_INTERPRETER || end - blob->start > blob->bytes.size)
        return false;
    char description[BLOB_NAME_SIZE] = "";
    for (jvm->codelet_count = 0; address < end && jvm->codelet_count < CODELETS_MAX;) {
        uint64_t size = jvm_fetch(jvm, address, VM_CODELET_SIZE);
        if (!size || size > end - address ||
            !target_read_text(jvm->memory, jvm_fetch(jvm, address, VM_CODELET_DESCRIPTION),
                              description, sizeof description))
            return false;
        struct interpreter_codelet codelet = {address + size};
        if (strstr(description, "method entry point")) {
            codelet.kind = CODELET_ENTRY;
            codelet.frame_push = find_frame_push(blob, address, codelet.end);
        } else if ((strstr(description, "return entry points") && !strstr(description, "early")) ||
                   starts_with(description, "invoke") || starts_with(description, "fast_invoke")) {
            codelet.kind = CODELET_CALL;
        }
        jvm->codelets[jvm->codelet_count++] = codelet;
        address = codelet.end;
    }
    /* This one is generated last. */
    return !strcmp(description, "deoptimization entry points");
}

bool jvm_read_code_cache(struct jvm *jvm)
{
    jvm->call_stub_return = jvm_fetch(jvm, 0, VM_CALL_STUB_RETURN);
    return jvm->call_stub_return && read_heaps(jvm) && read_codelets(jvm);
}

const struct code_heap *jvm_find_heap(const struct jvm *jvm, uint64_t address)
{
    for (size_t i = 0; i < jvm->heap_count; i++)
        if (address >= jvm->heaps[i].start && address < jvm->heaps[i].end)
            return &jvm->heaps[i];
    return NULL;
}

const struct interpreter_codelet *jvm_find_codelet(const struct jvm *jvm, uint64_t address)
{
    size_t low = 0, high = jvm->codelet_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (jvm->codelets[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < jvm->codelet_count ? &jvm->codelets[low] : NULL;
}

bool blob_has_bytes(const struct code_blob *blob, uint64_t address, const void *bytes, size_t size)
{
    uint64_t offset = address - blob->start;
    return offset < blob->bytes.size && size <= blob->bytes.size - offset &&
           !memcmp(blob->bytes.data + offset, bytes, size);
}

/* 0 if the address is in no blob. */
static uint64_t find_start(struct jvm *jvm, const struct code_heap *heap, uint64_t address)
{
    uint8_t window[SEGMENT_MAP_WINDOW] = {0};
    uint64_t segment = (address - heap->start) >> heap->segment_shift, first = UINT64_MAX;
    for (size_t hops = 0; hops < SEGMENT_HOPS_MAX; hops++) {
        if (segment < first) {
            first = segment - MIN(segment, sizeof window - 1);
            if (!target_read(jvm->memory, heap->segment_map + first, window, segment - first + 1))
                return 0;
        }
        uint8_t back = window[segment - first];
        if (!back)
            return heap->start + (segment << heap->segment_shift) +
                   jvm->layout.sizes[VM_TYPE_BLOCK];
        if (back == FREE_SEGMENT || back > segment)
            return 0;
        segment -= back;
    }
    return 0;
}

static bool is_method(enum blob_kind kind)
{
    return kind == BLOB_COMPILED || kind == BLOB_NATIVE;
}

/* False if the block is free or unreadable. */
static bool read_head(struct jvm *jvm, uint64_t start, bool of_method, struct hotspot_object *head)
{
    uint8_t bytes[2 * VM_OBJECT_SIZE_MAX] = {0};
    size_t before = jvm->layout.sizes[VM_TYPE_BLOCK];
    size_t size = jvm->layout.sizes[of_method ? VM_TYPE_COMPILED : VM_TYPE_BLOB];
    if (!target_read(jvm->memory, start - before, bytes, before + size))
        return false;
    memcpy(head, bytes + before, sizeof *head);
    return jvm_get(jvm, bytes, VM_BLOCK_USED);
}

/* No two compilations have the same number. */
static uint64_t identify(const struct jvm *jvm, const struct hotspot_object *head, bool of_method)
{
    uint64_t facts[] = {jvm_get(jvm, head, VM_BLOB_NAME), jvm_get(jvm, head, VM_BLOB_SIZE),
                        of_method ? jvm_get(jvm, head, VM_COMPILED_ID) : 0};
    return hash_bytes(facts, sizeof facts, 0);
}

static bool is_still_there(struct jvm *jvm, const struct code_blob *blob)
{
    struct hotspot_object head;
    return read_head(jvm, blob->start, is_method(blob->kind), &head) &&
           identify(jvm, &head, is_method(blob->kind)) == blob->identity;
}

static enum blob_kind kind_of_name(const char *name)
{
    static const struct {
        const char *prefix;
        enum blob_kind kind;
    } kinds[] = {
        {"nmethod", BLOB_COMPILED},
        {"native nmethod", BLOB_NATIVE},
        {"Interpreter", BLOB_INTERPRETER},
        {"vtable chunks", BLOB_FRAMELESS},
        {"InlineCacheBuffer", BLOB_FRAMELESS},
        {"native signature handlers", BLOB_FRAMELESS},
        {"flush_icache_stub", BLOB_CACHE_FLUSH},
        {"I2C/C2I adapters", BLOB_ADAPTER},
        {"MethodHandles adapters", BLOB_ADAPTER},
        {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
        {"UncommonTrapBlob", BLOB_DEOPTIMIZER},
        {"upcall_stub", BLOB_UPCALL},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (starts_with(name, kinds[i].prefix))
            return kinds[i].kind;
    return BLOB_STUB;
}

static bool copy_span(struct jvm *jvm, uint64_t address, uint64_t size, struct byte_span *span)
{
    uint8_t *data = size <= TARGET_READ_SIZE_MAX ? jvm_allocate(jvm, size) : NULL;
    *span = (struct byte_span){data, size};
    return data && (!size || target_read(jvm->memory, address, data, size));
}

/* Empty if it is out of bounds. */
static struct byte_span part_of(struct byte_span whole, uint64_t from, uint64_t to)
{
    return from <= to && to <= whole.size ? (struct byte_span){whole.data + from, to - from}
                                          : (struct byte_span){whole.data, 0};
}

/* Up to Java 21 the debug records lie within the blob. Later they have memory of their own. */
static bool find_debug_records(struct jvm *jvm, struct code_blob *blob,
                               const struct hotspot_object *head)
{
    uint64_t places = jvm_get(jvm, head, VM_COMPILED_PLACES);
    uint64_t scopes = jvm_get(jvm, head, VM_COMPILED_SCOPES);
    if (jvm->layout.version <= 21) {
        scopes -= blob->start;
        blob->metadata = part_of(blob->bytes, jvm_get(jvm, head, VM_COMPILED_METADATA), scopes);
        blob->scopes = part_of(blob->bytes, scopes, places);
        blob->places = part_of(blob->bytes, places, jvm_get(jvm, head, VM_COMPILED_DEPENDENCIES));
        return true;
    }
    struct byte_span fixed;
    uint64_t skipped = jvm_get(jvm, head, VM_BLOB_RELOCATION_SIZE);
    if (!copy_span(jvm, jvm_get(jvm, head, VM_COMPILED_FIXED_DATA),
                   jvm_get(jvm, head, VM_COMPILED_FIXED_SIZE), &fixed))
        return false;
    blob->places = part_of(fixed, places, scopes);
    blob->scopes = part_of(fixed, scopes, fixed.size);
    return copy_span(jvm, jvm_get(jvm, head, VM_BLOB_CHANGING_DATA) + skipped,
                     jvm_get(jvm, head, VM_BLOB_CHANGING_SIZE) - skipped, &blob->metadata);
}

static bool describe_method(struct jvm *jvm, struct code_blob *blob,
                            const struct hotspot_object *head)
{
    uint64_t base = jvm->layout.version <= 21 ? 0 : blob->start;
    blob->method = jvm_get(jvm, head, VM_COMPILED_METHOD);
    blob->code = base + jvm_get(jvm, head, VM_BLOB_CODE);
    int64_t complete = sign_extend(jvm_get(jvm, head, VM_BLOB_FRAME_COMPLETE),
                                   jvm->layout.fields[VM_BLOB_FRAME_COMPLETE].size * 8U);
    blob->frame_complete = blob->code + (uint64_t)MAX(complete, (int64_t)0);
    blob->stubs = blob->start + jvm_get(jvm, head, VM_COMPILED_STUBS);
    if (blob->code - blob->start > blob->bytes.size)
        return false;
    if (blob->kind == BLOB_NATIVE)
        return true;
    blob->deopt_handlers[0] = base + jvm_get(jvm, head, VM_COMPILED_DEOPT);
    blob->deopt_handlers[1] = base + jvm_get(jvm, head, VM_COMPILED_DEOPT_HANDLE);
    blob->original_pc_offset = jvm_get(jvm, head, VM_COMPILED_ORIGINAL_PC);
    return find_debug_records(jvm, blob, head);
}

static struct code_blob *copy_blob(struct jvm *jvm, uint64_t start)
{
    struct hotspot_object head;
    char name[BLOB_NAME_SIZE];
    uint64_t now = clock_now();
    if (!read_head(jvm, start, false, &head) ||
        !target_read_text(jvm->memory, jvm_get(jvm, &head, VM_BLOB_NAME), name, sizeof name))
        return NULL;
    enum blob_kind kind = kind_of_name(name);
    struct code_blob *blob = jvm_allocate(jvm, sizeof *blob);
    if (!blob || (is_method(kind) && !read_head(jvm, start, true, &head)))
        return NULL;
    uint64_t words = jvm_get(jvm, &head, VM_BLOB_FRAME_WORDS);
    *blob = (struct code_blob){
        .times = {.made = now, .checked = now},
        .kind = kind,
        .name = arena_copy_text(&jvm->copies, name),
        .start = start,
        .identity = identify(jvm, &head, is_method(kind)),
        .frame_size = words >= 2 && words <= FRAME_WORDS_MAX ? words * 8 : 0,
    };
    bool is_copied = copy_span(jvm, start, jvm_get(jvm, &head, VM_BLOB_SIZE), &blob->bytes) &&
                     (!is_method(kind) || describe_method(jvm, blob, &head));
    /* It may have been freed while it was read. */
    if (!is_copied || !is_still_there(jvm, blob))
        return NULL;
    blob->times.from = is_method(kind) ? MAX(jvm_last_unloading(jvm), jvm->code_freed_at) : 0;
    return blob;
}

/* Whether the copy may serve for the stack in hand. */
static bool check(struct jvm *jvm, struct code_blob *blob)
{
    uint64_t ts = jvm->target->ts;
    if (blob->times.checked >= ts || blob->kind == BLOB_INTERPRETER)
        return true;
    if (blob->is_freed)
        return false;
    uint64_t now = clock_now();
    if (is_still_there(jvm, blob))
        blob->times.checked = now;
    else if (jvm_is_gone(jvm))
        return !is_method(blob->kind) || jvm_trusts_unchecked(jvm, blob->times, ts);
    else
        blob->is_freed = true;
    if (blob->is_freed)
        jvm->code_freed_at = now;
    return !blob->is_freed;
}

const struct code_blob *jvm_find_blob(struct jvm *jvm, uint64_t address)
{
    const struct code_heap *heap = jvm_find_heap(jvm, address);
    if (!heap)
        return NULL;
    uint64_t segment = address >> heap->segment_shift << heap->segment_shift;
    struct code_blob *blob = map_get(&jvm->blob_of_segment, segment);
    if (!blob || !check(jvm, blob)) {
        uint64_t start = find_start(jvm, heap, address);
        struct code_blob *before = blob, *same_start = map_get(&jvm->blobs, start);
        if (!start)
            return NULL;
        blob = same_start && check(jvm, same_start) ? same_start : copy_blob(jvm, start);
        if (!blob || !map_put(&jvm->blobs, start, blob) ||
            !map_put(&jvm->blob_of_segment, segment, blob))
            return NULL;
        /* Of two that were there in turn, nothing says which one an event in between met. */
        if (before || (same_start && same_start != blob))
            blob->times.from = MAX(blob->times.from, blob->times.made);
    }
    return jvm->target->ts >= blob->times.from && address - blob->start < blob->bytes.size ? blob
                                                                                           : NULL;
}
