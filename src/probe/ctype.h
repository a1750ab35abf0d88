/* The types of a traced program, whether DWARF or BTF told of them. No typedefs, no qualifiers. */
#pragma once

#include "base/arena.h"
#include "model/type.h"

enum ctype_kind {
    CTYPE_VOID,
    CTYPE_INTEGER,
    CTYPE_BOOL,
    CTYPE_ENUM,
    CTYPE_FLOAT,
    CTYPE_POINTER,
    CTYPE_REFERENCE,
    CTYPE_ARRAY,
    CTYPE_STRUCT, /* or a class */
    CTYPE_UNION,
    CTYPE_OPAQUE, /* a function, or whatever else has no value that we can show */
};

/* How C++ passes a class, before its size and members are considered. */
enum ctype_passing {
    PASSING_PLAIN,
    PASSING_BY_REFERENCE,
    PASSING_UNKNOWN,
};

/* When a variant of a Rust enum is the one that it holds. Zero is a member that is always there. */
struct variant_test {
    uint64_t value;
    uint32_t bit_offset; /* of the discriminant */
    uint8_t bit_size;
    bool is_default; /* it is there when no other is, and has no `value` */
};

struct ctype_member {
    const char *name; /* NULL for an anonymous struct or union */
    struct ctype *type;
    uint64_t bit_offset;
    uint32_t bit_size; /* 0 unless it is a bit field */
    bool is_base;      /* a base class, whose members are found as if they were our own */
    bool is_unplaced;  /* its offset is not a constant */
    struct variant_test variant;
};

struct ctype {
    enum ctype_kind kind;
    const char *name; /* to show: "struct cart", "size_t". NULL for a plain pointer or array */
    uint64_t size;
    bool is_signed;
    bool is_char;         /* plain char: pointers to it and arrays of it are strings */
    bool is_x87;          /* a float of 80 bits, whatever its size */
    bool is_vector;       /* an array that the ABI passes as one value */
    struct ctype *target; /* of a pointer, a reference or an array */
    uint64_t count;       /* of elements (0 if unknown), members or labels */
    const struct label *labels;

    /*
     * A struct's or union's size, count and members are valid after ctype_complete, which calls
     * `complete` once, if it is set. That leaves `is_declaration` where no definition is found.
     */
    const struct ctype_member *members;
    bool is_declaration;
    enum ctype_passing passing;
    uint64_t alignment; /* 0 unless it was asked for */
    void (*complete)(struct ctype *type);
    void *owner; /* these two are for `complete` */
    uint64_t key;
};

void ctype_complete(struct ctype *type);

/* Each returns NULL when there is no memory. */
struct ctype *ctype_integer(struct arena *arena, unsigned bytes, bool is_signed);
struct ctype *ctype_pointer(struct arena *arena, struct ctype *target);

/* A type that needs no debug information: "unsigned long", "u32", "char"... NULL if not one. */
struct ctype *ctype_builtin(struct arena *arena, const char *name, bool char_is_signed);

static inline bool ctype_has_members(const struct ctype *type)
{
    return type->kind == CTYPE_STRUCT || type->kind == CTYPE_UNION;
}

/* Whether its value is a whole number or an address, of at most 64 bits. */
static inline bool ctype_is_word(const struct ctype *type)
{
    return type->kind >= CTYPE_INTEGER && type->kind <= CTYPE_REFERENCE &&
           type->kind != CTYPE_FLOAT && type->size >= 1 && type->size <= 8;
}

/* As C writes it, such as "struct cart *". */
const char *ctype_name(const struct ctype *type, struct arena *arena);
