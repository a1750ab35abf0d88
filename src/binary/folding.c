#include "binary/folding.h"

#include "base/cursor.h"
#include "base/text.h"
#include "binary/demangle.h"

bool folding_linker_may_fold(const struct elf_file *elf)
{
    const struct section *comment = &elf->layout.sections[SECTION_COMMENT];
    char text[4096];
    size_t size = MIN(comment->size, sizeof text);
    return elf_has(elf, SECTION_GOLD_VERSION) || elf_has(elf, SECTION_BOLT_INFO) ||
           (elf_has(elf, SECTION_COMMENT) && file_read(elf->file, comment->offset, text, size) &&
            (memmem(text, size, "LLD", strlen("LLD")) ||
             memmem(text, size, "mold ", strlen("mold "))));
}

uint64_t folding_jump_target(const struct elf_file *code, uint64_t address, uint64_t size)
{
    uint8_t bytes[9];
    const struct segment *segment =
        size >= 2 && size <= sizeof bytes ? elf_segment_at(&code->layout, address) : NULL;
    if (!code->file || !segment || code->layout.machine == EM_ARM ||
        !file_read(code->file, segment->offset + (address - segment->address), bytes, size))
        return 0;
    struct cursor rest = cursor_over(bytes, size);
    bool is_arm64 = code->layout.machine == EM_AARCH64;
    /* bti c, or endbr64 */
    if (size > 4 && !memcmp(bytes, is_arm64 ? "\x5f\x24\x03\xd5" : "\xf3\x0f\x1e\xfa", 4))
        cursor_take(&rest, 4);
    if (is_arm64) {
        uint64_t word = rest.left == 4 ? cursor_unsigned(&rest, 4) : 0;
        return word >> 26 == 0x05 ? address + size - 4 + 4 * (uint64_t)sign_extend(word, 26) : 0;
    }
    uint8_t opcode = cursor_byte(&rest);
    if ((opcode != 0xeb || rest.left != 1) && (opcode != 0xe9 || rest.left != 4))
        return 0;
    return address + size + (uint64_t)cursor_signed(&rest, rest.left);
}

static const char *without_prefixes(const char *name)
{
    static const char *const prefixes[] = {"_", "GI_", "libc_", "IO_"};
    for (size_t i = 0; *name == '_' && i < COUNT_OF(prefixes); i++)
        if (starts_with(name + 1, prefixes[i]))
            return without_prefixes(name + strlen(prefixes[i]));
    return name + (*name == '_');
}

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    return length > 2 && !strcmp(name + length - 2, "64") ? length - 2 : length;
}

bool folding_names_are_aliases(const char *left, const char *right)
{
    const char *one = without_prefixes(left), *other = without_prefixes(right);
    return !strcmp(one, other) ||
           ((one != left || other != right) && stem_length(one) == stem_length(other) &&
            !memcmp(one, other, stem_length(one)));
}

bool folding_symbol_is_own(const char *symbol, bool is_exported, bool linker_may_fold)
{
    /* gcc never gives two exported C functions one address, since a program may compare them. */
    return symbol_is_mangled(symbol) || linker_may_fold || (!is_exported && *symbol != '_');
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char *folding_join_names(const char **names, size_t count, struct arena *arena)
{
    qsort((void *)names, count, sizeof *names, compare_names);
    AUTO_BUFFER struct buffer text = {0};
    size_t i = 0;
    for (; i < count && (i < 2 || text.size + strlen(names[i]) < SYMBOL_LENGTH_MAX); i++)
        if (!i || strcmp(names[i], names[i - 1]) != 0)
            buffer_printf(&text, "%s%s", i ? "|" : "", names[i]);
    if (i < count)
        buffer_printf(&text, "|+%zu", count - i);
    return text.failed ? NULL : arena_copy_text(arena, buffer_text(&text));
}
