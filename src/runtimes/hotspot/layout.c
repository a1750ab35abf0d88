#include "runtimes/hotspot/layout.h"

enum {
    ENTRIES_MAX = 4096,
    ENTRY_SIZE_MAX = 128,
    NAME_SIZE = 96,
};

enum table_symbol {
    FIELDS,
    FIELD_STRIDE,
    FIELD_OWNER,
    FIELD_NAME,
    FIELD_TYPE,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    FIELD_IS_STATIC,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
};

const char *const hotspot_symbols[VM_SYMBOL_COUNT] = {
    [FIELDS] = "gHotSpotVMStructs",
    [FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [FIELD_OWNER] = "gHotSpotVMStructEntryTypeNameOffset",
    [FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [FIELD_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
    [FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
    [TYPES] = "gHotSpotVMTypes",
    [TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

/* A field that was moved or renamed has a line for each name. */
static const struct {
    enum hotspot_field field;
    const char *owner, *name;
} field_names[] = {
    {VM_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version"},
    {VM_CODE_HEAPS, "CodeCache", "_heaps"},
    {VM_INTERPRETER, "AbstractInterpreter", "_code"},
    {VM_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address"},
    {VM_COUNTERS, "PerfMemory", "_start"},
    {VM_OBJECT_HEAP, "Universe", "_collectedHeap"},
    {VM_COLLECTIONS, "CollectedHeap", "_total_collections"},
    {VM_ARRAY_LENGTH, "GrowableArrayBase", "_len"},
    {VM_ARRAY_DATA, "GrowableArray<int>", "_data"},
    {VM_HEAP_MEMORY, "CodeHeap", "_memory"},
    {VM_HEAP_SEGMENT_MAP, "CodeHeap", "_segmap"},
    {VM_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size"},
    {VM_SPACE_START, "VirtualSpace", "_low_boundary"},
    {VM_SPACE_END, "VirtualSpace", "_high_boundary"},
    {VM_BLOCK_USED, "HeapBlock::Header", "_used"},
    {VM_QUEUE_BUFFER, "StubQueue", "_stub_buffer"},
    {VM_QUEUE_END, "StubQueue", "_queue_end"},
    {VM_CODELET_SIZE, "InterpreterCodelet", "_size"},
    {VM_CODELET_DESCRIPTION, "InterpreterCodelet", "_description"},
    {VM_BLOB_NAME, "CodeBlob", "_name"},
    {VM_BLOB_SIZE, "CodeBlob", "_size"},
    {VM_BLOB_FRAME_WORDS, "CodeBlob", "_frame_size"},
    {VM_BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset"},
    {VM_BLOB_CODE, "CodeBlob", "_code_begin"},
    {VM_BLOB_CODE, "CodeBlob", "_code_offset"},
    {VM_COMPILED_DEOPT, "CompiledMethod", "_deopt_handler_begin"},
    {VM_COMPILED_DEOPT, "nmethod", "_deopt_handler_offset"},
    {VM_COMPILED_DEOPT_HANDLE, "CompiledMethod", "_deopt_mh_handler_begin"},
    {VM_COMPILED_DEOPT_HANDLE, "nmethod", "_deopt_mh_handler_offset"},
    {VM_COMPILED_SCOPES, "CompiledMethod", "_scopes_data_begin"},
    {VM_COMPILED_SCOPES, "nmethod", "_scopes_data_offset"},
    {VM_COMPILED_METHOD, "CompiledMethod", "_method"},
    {VM_COMPILED_METHOD, "nmethod", "_method"},
    {VM_COMPILED_ID, "nmethod", "_compile_id"},
    {VM_COMPILED_ORIGINAL_PC, "nmethod", "_orig_pc_offset"},
    {VM_COMPILED_PLACES, "nmethod", "_scopes_pcs_offset"},
    {VM_COMPILED_STUBS, "nmethod", "_stub_offset"},
    {VM_PLACE_PC, "PcDesc", "_pc_offset"},
    {VM_PLACE_SCOPE, "PcDesc", "_scope_decode_offset"},
    {VM_METHOD_CONSTANT_PART, "Method", "_constMethod"},
    {VM_CONSTANT_POOL, "ConstMethod", "_constants"},
    {VM_CONSTANT_WORDS, "ConstMethod", "_constMethod_size"},
    {VM_CONSTANT_FLAGS, "ConstMethod", "_flags"},
    {VM_CONSTANT_FLAGS, "ConstMethod", "_flags._flags"},
    {VM_CONSTANT_CODE_SIZE, "ConstMethod", "_code_size"},
    {VM_CONSTANT_NAME, "ConstMethod", "_name_index"},
    {VM_POOL_CLASS, "ConstantPool", "_pool_holder"},
    {VM_POOL_CACHE, "ConstantPool", "_cache"},
    {VM_POOL_LENGTH, "ConstantPool", "_length"},
    {VM_POOL_FILE, "ConstantPool", "_source_file_name_index"},
    {VM_CLASS_NAME, "Klass", "_name"},
    {VM_SYMBOL_LENGTH, "Symbol", "_length"},
    {VM_SYMBOL_BODY, "Symbol", "_body"},
    {VM_METHOD_FLAGS, "Method", "_flags"},
    {VM_COMPILED_METADATA, "nmethod", "_metadata_offset"},
    {VM_COMPILED_DEPENDENCIES, "nmethod", "_dependencies_offset"},
    {VM_COMPILED_FIXED_DATA, "nmethod", "_immutable_data"},
    {VM_COMPILED_FIXED_SIZE, "nmethod", "_immutable_data_size"},
    {VM_BLOB_CHANGING_DATA, "CodeBlob", "_mutable_data"},
    {VM_BLOB_CHANGING_SIZE, "CodeBlob", "_mutable_data_size"},
    {VM_BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size"},
};

static const char *const type_names[VM_TYPE_COUNT] = {
    [VM_TYPE_BLOCK] = "HeapBlock",   [VM_TYPE_BLOB] = "CodeBlob",
    [VM_TYPE_COMPILED] = "nmethod",  [VM_TYPE_PLACE] = "PcDesc",
    [VM_TYPE_METHOD] = "Method",     [VM_TYPE_CONSTANT] = "ConstMethod",
    [VM_TYPE_POOL] = "ConstantPool",
};

static uint8_t size_of_type(const char *type)
{
    if (!strcmp(type, "bool"))
        return 1;
    if (!strcmp(type, "u2") || !strcmp(type, "int16_t"))
        return 2;
    return !strcmp(type, "int") || !strcmp(type, "u4") ? 4 : 8;
}

struct table_reader {
    struct target_memory *memory;
    uint64_t values[VM_SYMBOL_COUNT]; /* of hotspot_symbols */
    uint8_t entry[ENTRY_SIZE_MAX];
};

static uint64_t entry_word(const struct table_reader *reader, enum table_symbol column)
{
    uint64_t word;
    memcpy(&word, reader->entry + reader->values[column], sizeof word);
    return word;
}

/* "" where there is none, or it is too long to be one of ours. */
static void entry_text(const struct table_reader *reader, enum table_symbol column, char *text)
{
    if (!target_read_text(reader->memory, entry_word(reader, column), text, NAME_SIZE))
        *text = '\0';
}

/* False at the table's end. */
static bool read_entry(struct table_reader *reader, enum table_symbol table, size_t index)
{
    uint64_t stride = reader->values[table + 1];
    return index < ENTRIES_MAX &&
           target_read(reader->memory, reader->values[table] + index * stride, reader->entry,
                       stride) &&
           entry_word(reader, table + 2);
}

static void read_fields(struct hotspot_layout *layout, struct table_reader *reader)
{
    char owner[NAME_SIZE], name[NAME_SIZE], type[NAME_SIZE];
    for (size_t index = 0; read_entry(reader, FIELDS, index); index++) {
        entry_text(reader, FIELD_OWNER, owner);
        *name = '\0';
        for (size_t i = 0; i < COUNT_OF(field_names); i++) {
            if (strcmp(owner, field_names[i].owner) != 0)
                continue;
            if (!*name)
                entry_text(reader, FIELD_NAME, name);
            enum hotspot_field field = field_names[i].field;
            bool is_static = (uint32_t)entry_word(reader, FIELD_IS_STATIC);
            uint64_t place = entry_word(reader, is_static ? FIELD_ADDRESS : FIELD_OFFSET);
            if (strcmp(name, field_names[i].name) != 0 || is_static != (field < VM_ARRAY_LENGTH) ||
                (!is_static && place > VM_OBJECT_SIZE_MAX - sizeof(uint64_t)))
                continue;
            entry_text(reader, FIELD_TYPE, type);
            layout->fields[field].place = place;
            layout->fields[field].size = size_of_type(type);
        }
    }
}

static void read_types(struct hotspot_layout *layout, struct table_reader *reader)
{
    char name[NAME_SIZE];
    for (size_t index = 0; read_entry(reader, TYPES, index); index++) {
        entry_text(reader, TYPE_NAME, name);
        uint64_t size = entry_word(reader, TYPE_SIZE);
        for (size_t type = 0; type < VM_TYPE_COUNT; type++)
            if (!strcmp(name, type_names[type]) && size <= VM_OBJECT_SIZE_MAX)
                layout->sizes[type] = (uint32_t)size;
    }
}

static bool has_fields(const struct hotspot_layout *layout, enum hotspot_field first,
                       enum hotspot_field last)
{
    for (size_t field = first; field <= last; field++)
        if (!layout->fields[field].size)
            return false;
    return true;
}

/* The tables leave out the shapes of frames and of packed data, so the version must be known. */
static bool is_known(const struct hotspot_layout *layout)
{
    for (size_t type = 0; type < VM_TYPE_COUNT; type++)
        if (!layout->sizes[type])
            return false;
    if (!has_fields(layout, 0, VM_SYMBOL_BODY))
        return false;
    switch (layout->version) {
    case 17:
        return has_fields(layout, VM_METHOD_FLAGS, VM_COMPILED_DEPENDENCIES);
    case 21:
        return has_fields(layout, VM_COMPILED_METADATA, VM_COMPILED_DEPENDENCIES);
    case 25:
        return has_fields(layout, VM_COMPILED_FIXED_DATA, VM_BLOB_RELOCATION_SIZE);
    default:
        return false;
    }
}

enum hotspot_layout_result hotspot_layout_read(struct hotspot_layout *layout,
                                               struct target_memory *memory,
                                               const uint64_t *symbols)
{
    *layout = (struct hotspot_layout){0};
    struct table_reader reader = {memory};
    for (size_t i = 0; i < VM_SYMBOL_COUNT; i++) {
        if (!symbols[i])
            return LAYOUT_UNKNOWN;
        if (!target_read(memory, symbols[i], &reader.values[i], sizeof reader.values[i]))
            return LAYOUT_UNREADABLE;
        if (i != FIELDS && i != TYPES && reader.values[i] > ENTRY_SIZE_MAX - sizeof(uint64_t))
            return LAYOUT_UNKNOWN;
    }
    if (!read_entry(&reader, FIELDS, 0) || !read_entry(&reader, TYPES, 0))
        return LAYOUT_UNREADABLE;
    read_fields(layout, &reader);
    read_types(layout, &reader);
    layout->version = (int)hotspot_fetch(layout, memory, 0, VM_MAJOR_VERSION);
    if (is_known(layout))
        return LAYOUT_READ;
    /* The process may have ended part of the way through. */
    return read_entry(&reader, FIELDS, 0) ? LAYOUT_UNKNOWN : LAYOUT_UNREADABLE;
}

/* Up to five bytes, of which all but the last are 192 or more. After Java 17 none is ever 0. */
uint32_t hotspot_take_number(const struct hotspot_layout *layout, struct cursor *cursor)
{
    uint32_t sum = 0, excluded = layout->version > 17;
    for (unsigned index = 0;; index++) {
        uint32_t byte = cursor_byte(cursor);
        sum += (byte - excluded) << (6 * index);
        if (byte < 192 || index == 4)
            return sum;
    }
}
