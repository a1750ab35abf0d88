#include "probe/dwarf/types.h"

#include "base/cursor.h"
#include "probe/dwarf/die.h"
#include "probe/dwarf/names.h"

enum {
    NESTING_MAX = 64,
    DIMENSIONS_MAX = 16,
    MEMBERS_MAX = 1 << 16, /* or labels */
};

#define TYPE_BYTES_MAX (UINT64_C(1) << 48)

static struct ctype void_type = {CTYPE_VOID, "void"};
static struct ctype opaque_type = {CTYPE_OPAQUE, "?"};

/* What `owner` points at in a struct or a union. */
struct pending_type {
    struct probed_program *program;
    Dwarf_Die die;
};

static struct ctype *convert(struct probed_program *program, Dwarf_Die die, unsigned depth);

static struct ctype *keep(struct probed_program *program, struct ctype type)
{
    struct ctype *kept = type.size < TYPE_BYTES_MAX ? program_allocate(program, sizeof type) : NULL;
    return kept ? memcpy(kept, &type, sizeof type) : &opaque_type;
}

static struct ctype *target_of(struct probed_program *program, Dwarf_Die *die, unsigned depth)
{
    Dwarf_Die target;
    if (die_reference(die, DW_AT_type, &target))
        return convert(program, target, depth + 1);
    return dwarf_hasattr_integrate(die, DW_AT_type) ? &opaque_type : &void_type;
}

/* A complex number, or an integer too wide for a field. */
static struct ctype *make_pair(struct probed_program *program, const char *name,
                               struct ctype_member first, struct ctype_member second)
{
    struct ctype_member *members = program_allocate(program, 2 * sizeof *members);
    if (!members)
        return &opaque_type;
    uint64_t half = first.type->size;
    members[0] = first;
    members[1] = second;
    members[1].bit_offset = half * 8;
    return keep(program,
                (struct ctype){CTYPE_STRUCT, name, 2 * half, .count = 2, .members = members,
                               .alignment = first.type->kind == CTYPE_FLOAT ? 0 : 2 * half});
}

static struct ctype *make_float(struct probed_program *program, const char *name, uint64_t size)
{
    bool is_x87 = program->binary.machine == MACHINE_X86_64 && size == 16 && !strstr(name, "128");
    return keep(program, (struct ctype){CTYPE_FLOAT, name, size, .is_x87 = is_x87});
}

static struct ctype *convert_base(struct probed_program *program, Dwarf_Die *die, struct ctype type)
{
    uint64_t encoding = die_number_or_zero(die, DW_AT_encoding);
    type.name = type.name ? type.name : "?";
    type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (encoding == DW_ATE_float)
        return make_float(program, type.name, type.size);
    if (encoding == DW_ATE_complex_float) {
        struct ctype *part = make_float(program, type.name, type.size / 2);
        return make_pair(program, type.name, (struct ctype_member){"real", part},
                         (struct ctype_member){"imag", part});
    }
    if (encoding == DW_ATE_boolean)
        type.kind = CTYPE_BOOL;
    else if (type.is_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
             encoding == DW_ATE_UTF)
        type.kind = CTYPE_INTEGER;
    if (type.kind == CTYPE_INTEGER && type.size == 16) {
        struct ctype *low = keep(program, (struct ctype){CTYPE_INTEGER, "u64", 8});
        struct ctype *high =
            keep(program,
                 (struct ctype){CTYPE_INTEGER, type.is_signed ? "s64" : "u64", 8, type.is_signed});
        return make_pair(program, type.name, (struct ctype_member){"low", low},
                         (struct ctype_member){"high", high});
    }
    type.is_char = type.size == 1 && !strcmp(type.name, "char");
    return keep(program, type);
}

static size_t count_children(Dwarf_Die *die)
{
    size_t count = 0;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, die)
    count++;
    return count;
}

static struct ctype *convert_enum(struct probed_program *program, Dwarf_Die *die, struct ctype type,
                                  unsigned depth)
{
    struct ctype *underlying = target_of(program, die, depth);
    size_t count = count_children(die);
    struct label *labels =
        count <= MEMBERS_MAX ? program_allocate(program, count * sizeof *labels) : NULL;
    type.size = type.size ? type.size : underlying->size;
    if (!labels || !type.size || type.size > 8)
        return &opaque_type;
    type.kind = CTYPE_ENUM;
    type.labels = labels;
    type.is_signed = underlying->is_signed;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, die)
    {
        struct label label = {dwarf_diename(&child)};
        if (label.name && die_number(&child, DW_AT_const_value, &label.value))
            labels[type.count++] = label;
        type.is_signed |= underlying->kind == CTYPE_VOID && (int64_t)label.value < 0;
    }
    unsigned bits = (unsigned)type.size * 8;
    for (size_t i = 0; i < type.count; i++)
        labels[i].value = type.is_signed ? (uint64_t)sign_extend(labels[i].value, bits)
                                         : labels[i].value & UINT64_MAX >> (64 - bits);
    return keep(program, type);
}

/* 0 if it is not a constant. */
static uint64_t count_of(Dwarf_Die *subrange)
{
    uint64_t bound;
    if (die_number(subrange, DW_AT_count, &bound))
        return bound;
    if (die_number(subrange, DW_AT_upper_bound, &bound))
        return bound + 1 - die_number_or_zero(subrange, DW_AT_lower_bound);
    return 0;
}

static struct ctype *convert_array(struct probed_program *program, Dwarf_Die *die, unsigned depth)
{
    uint64_t counts[DIMENSIONS_MAX];
    size_t dimensions = 0;
    Dwarf_Die child;
    FOR_EACH_CHILD(&child, die)
    {
        if (dimensions == DIMENSIONS_MAX || dwarf_tag(&child) != DW_TAG_subrange_type ||
            dwarf_hasattr(&child, DW_AT_byte_stride))
            return &opaque_type;
        counts[dimensions++] = count_of(&child);
    }
    struct ctype *type = target_of(program, die, depth);
    if (!dimensions || dwarf_hasattr(die, DW_AT_data_location))
        return &opaque_type;
    if (type->is_declaration)
        ctype_complete(type);
    while (dimensions--) {
        struct ctype array = {CTYPE_ARRAY, .is_vector = die_flag(die, DW_AT_GNU_vector),
                              .target = type, .count = counts[dimensions]};
        if (__builtin_mul_overflow(array.count, type->size, &array.size))
            return &opaque_type;
        type = keep(program, array);
    }
    return type;
}

static void place_member(Dwarf_Die *die, struct ctype_member *member)
{
    uint64_t offset = 0, from_top, unit_size;
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_attr(die, DW_AT_data_member_location, &attribute) &&
        dwarf_formudata(&attribute, &offset)) {
        member->is_unplaced = dwarf_getlocation(&attribute, &operations, &count) || count != 1 ||
                              operations->atom != DW_OP_plus_uconst;
        offset = member->is_unplaced ? 0 : operations->number;
    }
    member->bit_size = (uint32_t)die_number_or_zero(die, DW_AT_bit_size);
    member->bit_offset = offset * 8 + die_number_or_zero(die, DW_AT_data_bit_offset);
    /* The older form counts from the highest bit of a storage unit. */
    if (die_number(die, DW_AT_bit_offset, &from_top)) {
        if (!die_number(die, DW_AT_byte_size, &unit_size))
            unit_size = member->type->size;
        member->bit_offset += unit_size * 8 - from_top - member->bit_size;
    }
    member->is_unplaced |= member->bit_size > member->type->size * 8;
}

/* clang gives a bit field that is as wide as its type no bit offset, even in a packed struct. */
static bool overlaps_bit_field(const struct ctype_member *member, const struct ctype_member *before)
{
    uint64_t width = before->is_unplaced ? before->type->size * 8 + 1 : before->bit_size;
    return !member->bit_size && ctype_is_word(member->type) && !before->is_base && width &&
           member->bit_offset < before->bit_offset + width;
}

static const char *base_name(Dwarf_Die *inheritance, struct probed_program *program)
{
    Dwarf_Die base;
    const char *name = die_reference(inheritance, DW_AT_type, &base) ? dwarf_diename(&base) : NULL;
    return name ? program_format(program, "%.*s", (int)strcspn(name, "<"), name) : "base";
}

/* A Rust enum becomes a struct with a member for each variant. False for what is more involved. */
static bool add_variants(struct probed_program *program, Dwarf_Die *part, struct ctype *type)
{
    struct ctype_member tag = {0};
    Dwarf_Die variant, entry;
    if (die_reference(part, DW_AT_discr, &entry)) {
        tag.type = type_of(program, &entry);
        place_member(&entry, &tag);
        if (!ctype_is_word(tag.type) || tag.is_unplaced || tag.bit_size ||
            tag.bit_offset > INT32_MAX)
            return false;
    }
    size_t count = count_children(part);
    struct ctype_member *members =
        count <= MEMBERS_MAX ? program_allocate(program, count * sizeof *members) : NULL;
    if (!members)
        return false;
    type->members = members;
    FOR_EACH_CHILD(&variant, part)
    {
        if (dwarf_tag(&variant) != DW_TAG_variant)
            continue;
        if (count_children(&variant) != 1 || dwarf_child(&variant, &entry) ||
            !dwarf_diename(&entry) || dwarf_hasattr(&variant, DW_AT_discr_list) ||
            (!tag.type && type->count))
            return false;
        struct ctype_member *member = &members[type->count++];
        *member = (struct ctype_member){dwarf_diename(&entry), type_of(program, &entry)};
        place_member(&entry, member);
        if (!tag.type)
            continue;
        struct variant_test *test = &member->variant;
        *test = (struct variant_test){0, (uint32_t)tag.bit_offset, (uint8_t)(tag.type->size * 8),
                                      !dwarf_hasattr(&variant, DW_AT_discr_value)};
        if (!test->is_default && !die_number(&variant, DW_AT_discr_value, &test->value))
            return false;
        test->value &= UINT64_MAX >> (64 - test->bit_size);
    }
    return true;
}

static void complete_members(struct ctype *type)
{
    struct pending_type pending = *(struct pending_type *)type->owner;
    struct probed_program *program = pending.program;
    Dwarf_Die die = pending.die, child;
    if (type->is_declaration && !find_type_entry(program, NULL, dwarf_tag(&die),
                                                 qualified_name(program, &pending.die), &die))
        return;
    size_t count = count_children(&die);
    struct ctype_member *members =
        count <= MEMBERS_MAX ? program_allocate(program, count * sizeof *members) : NULL;
    type->size = die_number_or_zero(&die, DW_AT_byte_size) % TYPE_BYTES_MAX;
    type->is_declaration = !members;
    type->alignment = MAX(type->alignment, die_number_or_zero(&die, DW_AT_alignment));
    type->passing = class_passing(&die);
    type->members = members;
    for (bool more = members && !dwarf_child(&die, &child); more; more = die_step(&child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variant_part) {
            if (type->count || !add_variants(program, &child, type))
                type->kind = CTYPE_OPAQUE;
            return;
        }
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            die_flag(&child, DW_AT_declaration))
            continue;
        struct ctype_member *member = &members[type->count++];
        member->is_base = tag == DW_TAG_inheritance;
        member->name = member->is_base ? base_name(&child, program) : dwarf_diename(&child);
        member->type = type_of(program, &child);
        place_member(&child, member);
        member->is_unplaced |= type->kind == CTYPE_STRUCT && member > members &&
                               overlaps_bit_field(member, member - 1);
        type->alignment = MAX(type->alignment, die_number_or_zero(&child, DW_AT_alignment));
    }
}

static struct ctype *convert_struct(struct probed_program *program, Dwarf_Die *die,
                                    struct ctype type)
{
    struct pending_type *pending = program_allocate(program, sizeof *pending);
    if (!pending)
        return &opaque_type;
    *pending = (struct pending_type){program, *die};
    type.kind = dwarf_tag(die) == DW_TAG_union_type ? CTYPE_UNION : CTYPE_STRUCT;
    type.is_declaration = dwarf_hasattr(die, DW_AT_declaration);
    type.complete = complete_members;
    type.owner = pending;
    return keep(program, type);
}

/* A struct may be half read when one of its members leads here, so the copy reads it afresh. */
static struct ctype *rename_type(struct probed_program *program, struct ctype type,
                                 const char *name)
{
    struct pending_type *pending = type.owner;
    type.name = name;
    if (!pending)
        return keep(program, type);
    return convert_struct(program, &pending->die, (struct ctype){.name = name, .size = type.size});
}

static const char *tagged_name(struct probed_program *program, Dwarf_Die *die, const char *keyword)
{
    const char *name = dwarf_diename(die);
    return name && die_is_cpp(die)
               ? name
               : program_format(program, "%s %s", keyword, name ? name : "{...}");
}

static struct ctype *convert_anew(struct probed_program *program, Dwarf_Die *die, unsigned depth)
{
    struct ctype type = {CTYPE_OPAQUE, dwarf_diename(die),
                         die_number_or_zero(die, DW_AT_byte_size)};
    int tag = dwarf_tag(die);
    switch (tag) {
    case DW_TAG_base_type:
        return convert_base(program, die, type);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        type.kind = tag == DW_TAG_pointer_type ? CTYPE_POINTER : CTYPE_REFERENCE;
        type.size = 8;
        type.target = target_of(program, die, depth);
        return keep(program, type);
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return target_of(program, die, depth);
    case DW_TAG_typedef:
        return rename_type(program, *target_of(program, die, depth), type.name);
    case DW_TAG_enumeration_type:
        type.name = tagged_name(program, die, "enum");
        return convert_enum(program, die, type, depth);
    case DW_TAG_array_type:
        return convert_array(program, die, depth);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        type.name = tagged_name(program, die, tag == DW_TAG_union_type ? "union" : "struct");
        return convert_struct(program, die, type);
    default:
        type.name = tag == DW_TAG_subroutine_type ? "function" : type.name ? type.name : "?";
        return keep(program, type);
    }
}

static struct ctype *convert(struct probed_program *program, Dwarf_Die die, unsigned depth)
{
    Dwarf_Die definition;
    if (die_reference(&die, DW_AT_signature, &definition))
        die = definition;
    else if (dwarf_hasattr(&die, DW_AT_signature)) /* else it would pass for an empty struct */
        return &opaque_type;
    struct ctype *type = map_get(&program->types, (uintptr_t)die.addr);
    if (type || depth == NESTING_MAX)
        return type ? type : &opaque_type;
    type = convert_anew(program, &die, depth);
    program_remember(program, &program->types, &die, type);
    return type;
}

struct ctype *type_of(struct probed_program *program, Dwarf_Die *die)
{
    return target_of(program, die, 0);
}

struct ctype *type_named(struct probed_program *program, Dwarf_Die *unit, const char *name)
{
    static const struct {
        const char *keyword;
        int tag;
    } kinds[] = {{"struct ", DW_TAG_structure_type},
                 {"class ", DW_TAG_class_type},
                 {"union ", DW_TAG_union_type},
                 {"enum ", DW_TAG_enumeration_type},
                 {"", DW_TAG_typedef},
                 {"", 0}};
    Dwarf_Die found;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].keyword);
        if (!strncmp(name, kinds[i].keyword, length) &&
            find_type_entry(program, unit, kinds[i].tag, name + length, &found))
            return convert(program, found, 0);
    }
    return NULL;
}
