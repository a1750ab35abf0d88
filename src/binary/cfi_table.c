#include "binary/cfi_table.h"

#include <dwarf.h>

#include "binary/compression.h"

enum {
    TABLE_BYTES_MAX = 24 << 20,
    RECORD_BYTES_MAX = 256 << 10,
    USUAL_RECORD_BYTES = 256,
};

/* Reads records, remembering the last CIE. */
struct cfi_reader {
    const struct cfi_table *table;
    const struct file *file;
    uint64_t cie_offset;
    bool has_cie;
    struct cie cie;
    struct buffer cie_bytes;
    struct buffer fde_bytes;
};

struct cfi_table_entry {
    struct cfi_record record;
    bool is_cie;
    uint64_t cie_offset;
    uint64_t next_offset;
};

static void reader_deinit(struct cfi_reader *reader)
{
    buffer_deinit(&reader->cie_bytes);
    buffer_deinit(&reader->fde_bytes);
}

static bool read_bytes(const struct cfi_reader *reader, uint64_t offset, size_t size,
                       struct buffer *bytes)
{
    const struct cfi_table *table = reader->table;
    uint8_t *room = buffer_room(bytes, size);
    if (table->contents)
        return room && file_read(table->contents, offset, room, size);
    return room && file_read(reader->file, table->section.offset + offset, room, size);
}

static bool read_entry(const struct cfi_reader *reader, uint64_t offset, struct buffer *bytes,
                       struct cfi_table_entry *entry)
{
    const struct cfi_table *table = reader->table;
    if (offset >= table->section.size)
        return false;
    uint64_t left = table->section.size - offset;
    size_t first_size = MIN(left, (uint64_t)USUAL_RECORD_BYTES), offset_size;
    if (!read_bytes(reader, offset, first_size, bytes))
        return false;
    struct cursor head = cursor_over(bytes->data, first_size);
    uint64_t length = cursor_unit_length(&head, &offset_size);
    size_t head_size = first_size - head.left;
    if (head.failed || length > RECORD_BYTES_MAX || length > left - head_size ||
        (head_size + length > first_size && !read_bytes(reader, offset, head_size + length, bytes)))
        return false;
    entry->next_offset = offset + head_size + length;
    entry->record =
        (struct cfi_record){cursor_over(bytes->data + head_size, length),
                            table->section.address + entry->next_offset, table->is_32_bit};
    uint64_t id = cursor_unsigned(&entry->record.body, table->is_debug_frame ? offset_size : 4);
    entry->is_cie = table->is_debug_frame ? sign_extend(id, 8 * offset_size) == -1 : id == 0;
    entry->cie_offset = table->is_debug_frame ? id : offset + head_size - id;
    return true;
}

static bool parse_fde(struct cfi_reader *reader, const struct cfi_table_entry *entry,
                      struct fde *fde)
{
    if (entry->is_cie || entry->record.body.failed)
        return false;
    if (!reader->has_cie || reader->cie_offset != entry->cie_offset) {
        struct cfi_table_entry cie;
        reader->cie_offset = entry->cie_offset;
        reader->has_cie = read_entry(reader, entry->cie_offset, &reader->cie_bytes, &cie) &&
                          cie.is_cie && cie_parse(cie.record, &reader->cie);
    }
    return reader->has_cie && fde_parse(entry->record, &reader->cie, fde);
}

static void index_section(struct cfi_table *table, const struct elf_file *elf,
                          enum section_name name)
{
    uint64_t size = section_expanded_size(elf, name);
    AUTO_FREE void *data = size && size <= TABLE_BYTES_MAX ? malloc(size) : NULL;
    if (!data || !section_read(elf, name, data, size))
        return;
    table->contents = file_from_memory(TAKE(data), size);
    if (!table->contents)
        return;
    table->section = (struct section){.address = elf->layout.sections[name].address, .size = size};
    CLEANUP(reader_deinit) struct cfi_reader reader = {table};
    struct cfi_table_entry entry;
    struct fde fde;
    /* Damaged records could otherwise have a long CIE copied for every few bytes of the section. */
    uint64_t copied = 0;
    for (uint64_t offset = 0;
         copied < 16 * size && read_entry(&reader, offset, &reader.fde_bytes, &entry);
         offset = entry.next_offset) {
        if (!entry.is_cie && (!reader.has_cie || entry.cie_offset != reader.cie_offset))
            copied += reader.cie_bytes.capacity / 64;
        /* The linker leaves the records of discarded functions at address 0. */
        if (parse_fde(&reader, &entry, &fde) && fde.start &&
            !ranges_add(&table->index, fde.start, fde.size, offset))
            break;
    }
    ranges_sort(&table->index);
}

/* The program headers lead here, so this works without section headers. */
static bool load_header(struct cfi_table *table, const struct elf_file *elf)
{
    const struct section *header = &elf->layout.eh_frame_header;
    uint8_t bytes[20];
    size_t size = MIN(header->size, sizeof bytes);
    if (size < 4 || !file_read(elf->file, header->offset, bytes, size) || bytes[0] != 1 ||
        bytes[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    struct cfi_record fields = {cursor_over(bytes + 4, size - 4), header->address + size,
                                table->is_32_bit};
    uint64_t address = cfi_read_pointer(&fields, bytes[1]);
    uint64_t count = cfi_read_pointer(&fields, bytes[2]);
    size_t skip = size - fields.body.left;
    const struct segment *segment = elf_segment_at(&elf->layout, address);
    if (fields.body.failed || !segment || !count ||
        count > MIN(header->size - skip, (uint64_t)TABLE_BYTES_MAX) / sizeof *table->entries)
        return false;
    AUTO_FREE struct cfi_header_entry *entries = malloc(count * sizeof *entries);
    if (!entries || !file_read(elf->file, header->offset + skip, entries, count * sizeof *entries))
        return false;
    uint64_t into = address - segment->address;
    table->section = (struct section){address, segment->offset + into, segment->size - into};
    /* The exact size keeps reads within the part of the file that may have been kept. */
    const struct section *exact = &elf->layout.sections[SECTION_EH_FRAME];
    if (exact->address == address && exact->offset == table->section.offset && exact->size)
        table->section.size = exact->size;
    table->header_address = header->address;
    table->entry_count = count;
    table->entries = TAKE(entries);
    return true;
}

void cfi_table_load_eh_frame(struct cfi_table *table, const struct elf_file *elf)
{
    table->is_32_bit = !elf->layout.is_64_bit;
    if (!load_header(table, elf))
        index_section(table, elf, SECTION_EH_FRAME);
}

void cfi_table_load_debug_frame(struct cfi_table *table, const struct elf_file *elf)
{
    table->is_debug_frame = true;
    table->is_32_bit = !elf->layout.is_64_bit;
    index_section(table, elf, SECTION_DEBUG_FRAME);
}

void cfi_table_deinit(struct cfi_table *table)
{
    file_release(table->contents);
    ranges_deinit(&table->index);
    free(table->entries);
    *table = (struct cfi_table){0};
}

size_t cfi_table_memory(const struct cfi_table *table)
{
    return (table->contents ? file_memory(table->contents) : 0) + ranges_memory(&table->index) +
           table->entry_count * sizeof *table->entries;
}

/* The last record that starts at or before the address. */
static bool find_offset(const struct cfi_table *table, uint64_t address, uint64_t *offset)
{
    if (!table->entries) {
        size_t rank = ranges_rank(&table->index, address);
        *offset = rank ? table->index.items[rank - 1].value : 0;
        return rank;
    }
    int64_t relative = (int64_t)(address - table->header_address);
    size_t low = COUNT_WHILE(table->entry_count, i, table->entries[i].start <= relative);
    if (low)
        *offset = table->header_address + (uint64_t)(int64_t)table->entries[low - 1].record -
                  table->section.address;
    return low;
}

bool cfi_table_find(const struct cfi_table *table, const struct file *file, uint64_t address,
                    struct rule_draft *rule, uint64_t *gap_start)
{
    CLEANUP(reader_deinit) struct cfi_reader reader = {table, file};
    uint64_t offset;
    struct cfi_table_entry entry;
    struct fde fde;
    if (!find_offset(table, address, &offset))
        return false;
    if (!read_entry(&reader, offset, &reader.fde_bytes, &entry) ||
        !parse_fde(&reader, &entry, &fde) || fde.start > address) {
        /* The code has CFI that cannot be read, so there is no reason to trust a frame pointer. */
        rule->head = (struct rule_head){RULE_NONE};
        return true;
    }
    if (address - fde.start >= fde.size) {
        *gap_start = MAX(*gap_start, fde.start + fde.size);
        return false;
    }
    cfi_compile(&reader.cie, &fde, address, rule);
    return true;
}

static bool read_covering(struct cfi_reader *reader, uint64_t address, struct fde *fde)
{
    uint64_t offset;
    struct cfi_table_entry entry;
    return find_offset(reader->table, address, &offset) &&
           read_entry(reader, offset, &reader->fde_bytes, &entry) &&
           parse_fde(reader, &entry, fde) && address - fde->start < fde->size;
}

bool cfi_table_extent(const struct cfi_table *table, const struct file *file, uint64_t address,
                      uint64_t *start, uint64_t *size)
{
    CLEANUP(reader_deinit) struct cfi_reader reader = {table, file};
    struct fde fde;
    if (!read_covering(&reader, address, &fde))
        return false;
    *start = fde.start;
    *size = fde.size;
    return true;
}

bool cfi_table_find_cfa(const struct cfi_table *table, const struct file *file, uint64_t address,
                        struct cfa *cfa)
{
    CLEANUP(reader_deinit) struct cfi_reader reader = {table, file};
    struct fde fde;
    return read_covering(&reader, address, &fde) &&
           cfi_compile_cfa(&reader.cie, &fde, address, cfa);
}
