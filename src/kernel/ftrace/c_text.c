#include "kernel/ftrace/c_text.h"

#include <string.h>

#include "base/macros.h"

#define LONG 0xff

static const struct {
    const char *name;
    struct integer_type type;
} types[] = {
    {"char", {1, false}},      {"short", {2, true}},     {"long", {LONG, true}},
    {"bool", {1, false}},      {"u8", {1, false}},       {"s8", {1, true}},
    {"u16", {2, false}},       {"s16", {2, true}},       {"u32", {4, false}},
    {"s32", {4, true}},        {"u64", {8, false}},      {"s64", {8, true}},
    {"uint8_t", {1, false}},   {"int8_t", {1, true}},    {"uint16_t", {2, false}},
    {"int16_t", {2, true}},    {"uint32_t", {4, false}}, {"int32_t", {4, true}},
    {"uint64_t", {8, false}},  {"int64_t", {8, true}},   {"size_t", {LONG, false}},
    {"ssize_t", {LONG, true}}, {"pid_t", {4, true}},     {"cpumask_t", {LONG, false}},
};

static bool is_word(const char *word, size_t length, const char *wanted)
{
    return strlen(wanted) == length && memcmp(word, wanted, length) == 0;
}

static struct integer_type add_word(struct integer_type type, const char *word, size_t length)
{
    if (is_word(word, length, "long") && type.size == LONG)
        return (struct integer_type){8, true};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (is_word(word, length, types[i].name))
            return types[i].type;
    if (!type.size && (is_word(word, length, "int") || is_word(word, length, "unsigned")))
        return (struct integer_type){4, true};
    return type;
}

struct integer_type c_integer_type(const char *name, size_t length, uint8_t long_size)
{
    if (memchr(name, '*', length))
        return (struct integer_type){long_size, false};
    struct integer_type type = {0};
    bool is_unsigned = false;
    for (size_t at = 0; at < length; at++) {
        while (at < length && name[at] == '_')
            at++;
        size_t start = at;
        while (at < length && c_is_name_character(name[at]))
            at++;
        is_unsigned |= is_word(name + start, at - start, "unsigned");
        type = add_word(type, name + start, at - start);
    }
    return (struct integer_type){type.size == LONG ? long_size : type.size,
                                 type.is_signed && !is_unsigned};
}

char *c_unescape(char *to, const char *from, size_t length)
{
    static const char escaped[] = "ntr\"\\", meant[] = "\n\t\r\"\\";
    for (const char *end = from + length; from < end; from++) {
        const char *escape =
            *from == '\\' && from + 1 < end && from[1] ? strchr(escaped, from[1]) : NULL;
        *to++ = escape ? meant[escape - escaped] : *from;
        from += escape != NULL;
    }
    return to;
}
