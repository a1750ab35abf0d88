#include "probe/abi_class.h"

enum {
    NESTING_MAX = 32,
    STEPS_MAX = 1 << 16,
    REGISTERS_BYTES_MAX = 64, /* four of arm64's vector registers */
};

/* What a walk over a type's scalars finds. */
struct abi_survey {
    uint64_t natural_alignment;
    uint64_t asked_alignment;
    uint8_t words[2];    /* enum abi_part, of x86-64's two eightbytes */
    uint64_t float_size; /* of the floats met so far */
    uint64_t float_mask; /* a bit for each byte that they cover */
    bool is_mixed;       /* not all of the scalars are floats of one size */
    bool has_x87;
    bool is_misaligned;
    bool in_doubt;
    size_t steps;
};

static void mark_words(struct abi_survey *survey, uint64_t bit_offset, uint64_t bits, bool is_float)
{
    for (uint64_t word = bit_offset / 64; word < 2 && word * 64 < bit_offset + bits; word++) {
        uint8_t part = !is_float ? PART_GENERAL : word * 64 > bit_offset ? PART_UPPER : PART_VECTOR;
        survey->words[word] = MAX(survey->words[word], part);
    }
}

static void survey_scalar(struct abi_survey *survey, const struct ctype *type, uint64_t bit_offset,
                          uint32_t bit_size)
{
    bool is_float = type->kind == CTYPE_FLOAT;
    if (!type->size || type->size > 16 || (!is_float && !ctype_is_word(type))) {
        survey->in_doubt = true;
        return;
    }
    survey->natural_alignment = MAX(survey->natural_alignment, type->size);
    survey->is_misaligned |= !bit_size && bit_offset % (type->size * 8);
    survey->has_x87 |= type->is_x87;
    survey->is_mixed |= !is_float || (survey->float_size && survey->float_size != type->size);
    if (is_float && bit_offset / 8 < REGISTERS_BYTES_MAX) {
        survey->float_size = type->size;
        survey->float_mask |= ((UINT64_C(1) << type->size) - 1) << bit_offset / 8;
    }
    mark_words(survey, bit_offset, bit_size ? bit_size : type->size * 8, is_float);
}

static void survey_type(struct abi_survey *survey, struct ctype *type, uint64_t bit_offset,
                        uint32_t bit_size, unsigned depth)
{
    ctype_complete(type);
    survey->asked_alignment = MAX(survey->asked_alignment, type->alignment);
    if (depth == NESTING_MAX || survey->steps++ > STEPS_MAX || type->is_declaration ||
        type->is_vector || type->passing != PASSING_PLAIN) {
        survey->in_doubt = true;
    } else if (type->kind == CTYPE_ARRAY) {
        survey->in_doubt |= !type->count;
        for (uint64_t i = 0; i < MIN(type->count, (uint64_t)16); i++)
            survey_type(survey, type->target, bit_offset + i * type->target->size * 8, 0,
                        depth + 1);
    } else if (ctype_has_members(type)) {
        for (size_t i = 0; i < type->count; i++) {
            const struct ctype_member *member = &type->members[i];
            survey->in_doubt |= member->is_unplaced;
            survey_type(survey, member->type, bit_offset + member->bit_offset, member->bit_size,
                        depth + 1);
        }
    } else {
        survey_scalar(survey, type, bit_offset, bit_size);
    }
}

/* A gap beside a float that alignment does not explain is a bit field without a name. DWARF omits
 * those, and gcc counts them as integers. */
static bool may_hide_bit_field(const struct ctype *type, const struct abi_survey *survey,
                               unsigned word)
{
    unsigned covered = survey->float_mask >> word * 8 & 0xff;
    bool may_be_half =
        type->size < word * 8 + 8 || MAX(survey->natural_alignment, survey->asked_alignment) >= 8;
    return survey->words[word] == PART_VECTOR && covered != 0xff &&
           !(covered == 0x0f && may_be_half);
}

static struct abi_class classify_x86_64(const struct ctype *type, const struct abi_survey *survey)
{
    struct abi_class class = {ABI_STACK, MAX(survey->natural_alignment, survey->asked_alignment),
                              64};
    if (survey->is_misaligned && class.alignment > 8)
        return (struct abi_class){ABI_DOUBT};
    /* A complex long double, alone among what is larger, is returned in registers. */
    if (survey->has_x87 && type->size <= 32)
        class.passing = !survey->is_mixed && type->size == 16 ? ABI_X87 : ABI_DOUBT;
    if (type->size > 16 || survey->is_misaligned || survey->has_x87)
        return class;
    /* Compilers disagree on where a 128-bit integer goes when registers run short. */
    class.must_fit = class.alignment > 8 && survey->is_mixed;
    class.passing = ABI_REGISTERS;
    for (; class.count * 8 < type->size; class.count++) {
        class.parts[class.count] = survey->words[class.count];
        if (survey->words[class.count] == PART_NONE ||
            may_hide_bit_field(type, survey, class.count))
            class.passing = ABI_DOUBT;
    }
    return class;
}

static struct abi_class classify_arm64(const struct ctype *type, const struct abi_survey *survey)
{
    struct abi_class class = {ABI_REGISTERS, survey->natural_alignment, 64};
    uint64_t size = type->size, each = survey->float_size;
    bool is_homogeneous = !survey->is_mixed && each && size <= 4 * each &&
                          survey->float_mask == UINT64_MAX >> (64 - size);
    if (!is_homogeneous && size > 16)
        return (struct abi_class){ABI_INDIRECT};
    if (survey->asked_alignment > MAX(class.alignment, UINT64_C(8)))
        return (struct abi_class){ABI_DOUBT};
    class.alignment = MAX(class.alignment, survey->asked_alignment);
    if (is_homogeneous)
        class.part_bits = (unsigned)MIN(each * 8, UINT64_C(64));
    for (; class.count * class.part_bits < size * 8; class.count++)
        class.parts[class.count] = !is_homogeneous                 ? PART_GENERAL
                                   : each == 16 && class.count % 2 ? PART_UPPER
                                                                   : PART_VECTOR;
    return class;
}

struct abi_class abi_classify(enum machine machine, struct ctype *type)
{
    ctype_complete(type);
    if (type->passing == PASSING_BY_REFERENCE)
        return (struct abi_class){ABI_INDIRECT};
    struct abi_survey survey = {0};
    survey_type(&survey, type, 0, 0, 0);
    /* C and C++ differ over empty structs. */
    if (survey.in_doubt || !survey.natural_alignment || !type->size || type->size > UINT32_MAX)
        return (struct abi_class){ABI_DOUBT};
    return machine == MACHINE_X86_64 ? classify_x86_64(type, &survey)
                                     : classify_arm64(type, &survey);
}
