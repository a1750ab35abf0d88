/*
 * Tracepoints and annotations for applications, in C11 and C++17. Link with `pkg-config
 * weft-trace`.
 *
 *     WEFT_EVENT(shop, order, WEFT_FIELD(id, id), WEFT_FIELD(item, name));
 *     WEFT_SCOPE(shop, checkout);
 *     WEFT_COUNTER(shop, queue_depth, n);
 *
 * Providers, names and field names are bare words. No argument is evaluated unless a recording
 * wants the event. Nothing here changes errno or is a cancellation point, and all is safe in a
 * signal handler, as far as the C library's vsnprintf is for the macros that take a format.
 * Define WEFT_DISABLE to compile it all away; the library is then not needed.
 *
 * Names that end with an underscore are not for direct use.
 */
#ifndef WEFT_TRACE_H
#define WEFT_TRACE_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* Fields. An event has at most 16. */

/* Any integer of up to 64 bits, bool, floating-point number, string (or NULL) or pointer. */
#define WEFT_FIELD(name, ...) (#name, WEFT_TYPE_OF_((__VA_ARGS__)), WEFT_VALUE_OF_((__VA_ARGS__)), )
/* Text of a given length, which needs no terminator. */
#define WEFT_FIELD_TEXT(name, data, size) WEFT_SIZED_(#name, WEFT_TRACE_STRING, data, size)
#define WEFT_FIELD_BYTES(name, data, size) WEFT_SIZED_(#name, WEFT_TRACE_BYTES, data, size)
/* `count` integers, bools, floats or doubles. */
#define WEFT_FIELD_ARRAY(name, data, count) WEFT_SIZED_(#name, WEFT_ARRAY_OF_(data), data, count)
/* `labels` is a static array of struct weft_trace_label: {WEFT_LABEL(PAID), {"sent", 7}}. */
#define WEFT_FIELD_ENUM(name, value, labels)                                                       \
    (#name, WEFT_TRACE_ENUM, weft_trace_signed_(WEFT_CAST_(int64_t, value)),                       \
     {labels, sizeof(labels) / sizeof((labels)[0])}, )
#define WEFT_LABEL(constant) {#constant, WEFT_CAST_(int64_t, constant)}

/* Events: (provider, name, fields...). The level is a constant, WEFT_LEVEL_INFO unless given. */
#define WEFT_EVENT(provider, ...)                                                                  \
    WEFT_NAMED_(WEFT_FIRE_, WEFT_TRACE_EVENT, WEFT_LEVEL_INFO, #provider, 0##__VA_ARGS__, ~)
#define WEFT_EVENT_AT(level, provider, ...)                                                        \
    WEFT_NAMED_(WEFT_FIRE_, WEFT_TRACE_EVENT, level, #provider, 0##__VA_ARGS__, ~)

/* A span to the end of the block: (provider, name, fields...). It is a declaration. */
#define WEFT_SCOPE(provider, ...)                                                                  \
    WEFT_NAMED_(WEFT_SCOPE_, __COUNTER__, WEFT_LEVEL_INFO, #provider, 0##__VA_ARGS__, ~)

/* A span within a thread: (provider, name, fields...). An end closes its name's latest begin. */
#define WEFT_BEGIN(provider, ...)                                                                  \
    WEFT_NAMED_(WEFT_FIRE_, WEFT_TRACE_BEGIN, WEFT_LEVEL_INFO, #provider, 0##__VA_ARGS__, ~)
#define WEFT_END(provider, ...)                                                                    \
    WEFT_NAMED_(WEFT_FIRE_, WEFT_TRACE_END, WEFT_LEVEL_INFO, #provider, 0##__VA_ARGS__, ~)

/* A span, or job, that any thread may end: (provider, name, id, fields...). */
#define WEFT_BEGIN_ID(provider, name, ...)                                                         \
    WEFT_WITH_ID_(WEFT_TRACE_BEGIN_ID, WEFT_NAME_(#provider, #name), __VA_ARGS__, ~)
#define WEFT_END_ID(provider, name, ...)                                                           \
    WEFT_WITH_ID_(WEFT_TRACE_END_ID, WEFT_NAME_(#provider, #name), __VA_ARGS__, ~)

/* The job with the id `to` depends on the job with the id `from`. */
#define WEFT_FLOW(provider, name, from, to)                                                        \
    WEFT_FIRE_(WEFT_TRACE_FLOW, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, #name),                     \
               WEFT_ID_("from", from), WEFT_ID_("to", to), ~)

/* A counter's present value, and an amount to add to one. Each is an integer or a float. */
#define WEFT_COUNTER(provider, name, number)                                                       \
    WEFT_FIRE_(WEFT_TRACE_COUNTER, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, #name),                  \
               WEFT_FIELD(value, number), ~)
#define WEFT_COUNTER_ADD(provider, name, number)                                                   \
    WEFT_FIRE_(WEFT_TRACE_DELTA, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, #name),                    \
               WEFT_FIELD(value, number), ~)

/* The contents of an image file, such as a PNG: (provider, name, data, size, fields...). */
#define WEFT_IMAGE(provider, name, data, ...)                                                      \
    WEFT_IMAGE_(WEFT_NAME_(#provider, #name), data, __VA_ARGS__, ~)

/* Text, from a printf format and its arguments. A colour is 0xRRGGBB. */
#define WEFT_MARK(provider, ...)                                                                   \
    WEFT_PRINT_(WEFT_TRACE_MARK, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, "mark"), (__VA_ARGS__),    \
                WEFT_TEXT_, ~)
#define WEFT_MARK_COLOUR(provider, colour, ...)                                                    \
    WEFT_PRINT_(WEFT_TRACE_MARK, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, "mark"), (__VA_ARGS__),    \
                WEFT_COLOUR_(colour), WEFT_TEXT_, ~)
#define WEFT_LOG(level, provider, ...)                                                             \
    WEFT_PRINT_(WEFT_TRACE_EVENT, level, WEFT_NAME_(#provider, "log"), (__VA_ARGS__), WEFT_TEXT_, ~)

/* A text span on a channel, which shows one at a time. `group` and `channel` are strings. */
#define WEFT_CHANNEL_BEGIN(provider, group, channel, colour, ...)                                  \
    WEFT_PRINT_(WEFT_TRACE_CHANNEL_BEGIN, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, "channel"),       \
                (__VA_ARGS__), WEFT_STRING_("group", group), WEFT_STRING_("channel", channel),     \
                WEFT_COLOUR_(colour), WEFT_TEXT_, ~)
#define WEFT_CHANNEL_END(provider, group, channel)                                                 \
    WEFT_FIRE_(WEFT_TRACE_CHANNEL_END, WEFT_LEVEL_INFO, WEFT_NAME_(#provider, "channel"),          \
               WEFT_STRING_("group", group), WEFT_STRING_("channel", channel), ~)

/* clang-format on */

/* The numbers and layouts below are compiled into programs, and so never change. */

enum weft_trace_level {
    WEFT_LEVEL_DEBUG = 10,
    WEFT_LEVEL_INFO = 20,
    WEFT_LEVEL_WARNING = 30,
    WEFT_LEVEL_ERROR = 40
};

/* What an event stands for. The comments give the fields that it must start with. */
enum weft_trace_kind {
    WEFT_TRACE_EVENT = 0,
    WEFT_TRACE_BEGIN = 1,
    WEFT_TRACE_END = 2,
    WEFT_TRACE_BEGIN_ID = 3,      /* span_id:u64 */
    WEFT_TRACE_END_ID = 4,        /* span_id:u64 */
    WEFT_TRACE_SCOPE_BEGIN = 5,   /* a u64 that pairs it with its end, and is not recorded */
    WEFT_TRACE_SCOPE_END = 6,     /* likewise */
    WEFT_TRACE_CHANNEL_BEGIN = 7, /* group:string channel:string */
    WEFT_TRACE_CHANNEL_END = 8,   /* likewise */
    WEFT_TRACE_COUNTER = 9,       /* value, a number */
    WEFT_TRACE_DELTA = 10,        /* likewise */
    WEFT_TRACE_MARK = 11,
    WEFT_TRACE_IMAGE = 12, /* data:bytes */
    WEFT_TRACE_FLOW = 13   /* from:u64 to:u64 */
};

enum weft_trace_type {
    WEFT_TRACE_U8 = 1,
    WEFT_TRACE_U16 = 2,
    WEFT_TRACE_U32 = 3,
    WEFT_TRACE_U64 = 4,
    WEFT_TRACE_I8 = 5,
    WEFT_TRACE_I16 = 6,
    WEFT_TRACE_I32 = 7,
    WEFT_TRACE_I64 = 8,
    WEFT_TRACE_BOOL = 9,
    WEFT_TRACE_F32 = 10,
    WEFT_TRACE_F64 = 11,
    WEFT_TRACE_POINTER = 12,
    WEFT_TRACE_ENUM = 13,
    WEFT_TRACE_COLOUR = 14,
    WEFT_TRACE_STRING = 32,
    WEFT_TRACE_BYTES = 33,
    WEFT_TRACE_ARRAY = 64 /* added to a type from U8 to F64 */
};

/* The count of a string that ends with a NUL byte. */
#define WEFT_TRACE_TERMINATED UINT64_MAX

struct weft_trace_value {
    uint64_t bits;  /* an integer widened to 64 bits, the bits of a double, or an address */
    uint64_t count; /* of bytes or elements at that address */
};

struct weft_trace_label {
    const char *name;
    int64_t value;
};

struct weft_trace_labels_ {
    const struct weft_trace_label *items;
    size_t count;
};

/* The types of the fields follow it, then a zero, then the text. See docs/app-ring.md. */
struct weft_trace_definition_ {
    uint32_t magic[2];
    uint32_t line;
    uint16_t text_size;
    uint8_t kind;
    uint8_t level;
};

#define WEFT_MAGIC_0_ 0x666577f7U
#define WEFT_MAGIC_1_ 0x01e59d74U

/* A place that fires an event. Only the library looks inside. */
struct weft_trace_site {
    const uint32_t *gate; /* changes whenever a recording comes or goes */
    uint32_t off_at;      /* values of *gate for which the answer is known */
    uint32_t on_at;
    uint64_t state[2];
    const struct weft_trace_definition_ *definition;
    const struct weft_trace_labels_ *labels; /* one for each enum field */
};

#ifdef __cplusplus
#define WEFT_CAST_(type, value) static_cast<type>(value)
#define WEFT_ADDRESS_(pointer) reinterpret_cast<uintptr_t>(pointer)
#define WEFT_NULL_ nullptr
extern "C" {
#else
#define WEFT_CAST_(type, value) ((type)(value))
#define WEFT_ADDRESS_(pointer) ((uintptr_t)(pointer))
#define WEFT_NULL_ NULL
#endif

#ifndef WEFT_DISABLE

/*
 * Plain functions, for other languages and for names that are made at run time. A `name` is
 * "PROVIDER:NAME", or is given the provider "app". Each distinct name is kept for ever.
 */
void weft_trace_mark(const char *text); /* the event app:mark */
void weft_trace_begin(const char *name);
void weft_trace_end(const char *name);
void weft_trace_counter(const char *name, double value);

/*
 * Makes a site of any kind, which lasts as long as the process; equal arguments give the same one.
 * `fields` is like "id:u64 item:string sizes:u32[]", and may be NULL, as may `file`. The types are
 * u8 to u64, i8 to i64, bool, f32, f64, arrays of those, pointer, colour, string and bytes.
 * Returns NULL for a malformed argument or for lack of memory.
 */
struct weft_trace_site *weft_trace_define(int kind, int level, const char *name, const char *fields,
                                          const char *file, int line);

/* Whether a recording wants the site's events. Like weft_trace_emit, it accepts a NULL site. */
int weft_trace_enabled(struct weft_trace_site *site);

/* Fires the site, with a value for each of its fields. */
void weft_trace_emit(struct weft_trace_site *site, const struct weft_trace_value *values);

/* Likewise, with the formatted text in place of the last value. */
__attribute__((__format__(__printf__, 3, 4))) void
weft_trace_print_(struct weft_trace_site *site, const struct weft_trace_value *values,
                  const char *format, ...);

#else

/* clang-format off */
static inline void weft_trace_mark(const char *text) { (void)text; }
static inline void weft_trace_begin(const char *name) { (void)name; }
static inline void weft_trace_end(const char *name) { (void)name; }
static inline void weft_trace_counter(const char *name, double value) { (void)name, (void)value; }
static inline struct weft_trace_site *weft_trace_define(int kind, int level, const char *name,
                                                        const char *fields, const char *file,
                                                        int line)
{
    (void)kind, (void)level, (void)name, (void)fields, (void)file, (void)line;
    return WEFT_NULL_;
}
static inline int weft_trace_enabled(struct weft_trace_site *site) { (void)site; return 0; }
static inline void weft_trace_emit(struct weft_trace_site *site,
                                   const struct weft_trace_value *values)
{
    (void)site, (void)values;
}
__attribute__((__format__(__printf__, 3, 4))) static inline void
weft_trace_print_(struct weft_trace_site *site, const struct weft_trace_value *values,
                  const char *format, ...)
{
    (void)site, (void)values, (void)format;
}
/* clang-format on */

#endif

#ifdef __cplusplus
}
#endif

/* The rest is how the macros work. */

#ifdef __cplusplus
#define WEFT_INLINE_ __attribute__((__always_inline__)) inline
#else
#define WEFT_INLINE_ __attribute__((__always_inline__, __unused__)) static inline
#endif

WEFT_INLINE_ struct weft_trace_value weft_trace_pair_(uint64_t bits, uint64_t count)
{
    struct weft_trace_value value = {bits, count};
    return value;
}

WEFT_INLINE_ struct weft_trace_value weft_trace_unsigned_(uint64_t number)
{
    return weft_trace_pair_(number, 0);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_signed_(int64_t number)
{
    return weft_trace_pair_(WEFT_CAST_(uint64_t, number), 0);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_double_(double number)
{
    uint64_t bits;
    __builtin_memcpy(&bits, &number, sizeof(bits));
    return weft_trace_pair_(bits, 0);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_sized_(const volatile void *data, uint64_t count)
{
    return weft_trace_pair_(WEFT_ADDRESS_(data), count);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_string_(const char *text)
{
    return weft_trace_sized_(text, WEFT_TRACE_TERMINATED);
}

/* clang-format off */

#ifdef __cplusplus

#include <type_traits>

namespace weft_trace_ {

template <typename T, typename = void> struct is_text : std::false_type {};
template <typename T> struct is_text<T, std::enable_if_t<
    std::is_same_v<typename T::traits_type::char_type, char> &&
    sizeof(std::declval<const T &>().size()) != 0>> : std::true_type {};

template <typename T> constexpr int type_of()
{
    if constexpr (std::is_enum_v<T>) {
        return type_of<std::underlying_type_t<T>>();
    } else if constexpr (std::is_same_v<T, bool>) {
        return WEFT_TRACE_BOOL;
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
        return (std::is_signed_v<T> ? WEFT_TRACE_I8 : WEFT_TRACE_U8) + __builtin_ctz(sizeof(T));
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? WEFT_TRACE_F32 : WEFT_TRACE_F64;
    } else if constexpr (std::is_same_v<T, char *> || std::is_same_v<T, const char *> ||
                         is_text<T>::value) {
        return WEFT_TRACE_STRING;
    } else {
        static_assert(std::is_pointer_v<T> || std::is_null_pointer_v<T>,
                      "WEFT_FIELD takes a number, a string or a pointer");
        return WEFT_TRACE_POINTER;
    }
}

template <typename T> constexpr int array_of()
{
    static_assert(type_of<T>() <= WEFT_TRACE_F64 && sizeof(T) <= 8,
                  "WEFT_FIELD_ARRAY takes integers, bools, floats or doubles");
    return WEFT_TRACE_ARRAY + type_of<T>();
}

/* By value, since a reference cannot be had to a packed member. */
template <typename T, std::enable_if_t<!is_text<T>::value, int> = 0>
WEFT_INLINE_ weft_trace_value value_of(T value)
{
    constexpr int type = type_of<T>();
    if constexpr (type == WEFT_TRACE_STRING)
        return weft_trace_string_(value);
    else if constexpr (type == WEFT_TRACE_POINTER)
        return weft_trace_unsigned_(reinterpret_cast<uintptr_t>(value));
    else if constexpr (std::is_floating_point_v<T>)
        return weft_trace_double_(static_cast<double>(value));
    else
        return weft_trace_unsigned_(static_cast<uint64_t>(value));
}

template <typename T, std::enable_if_t<is_text<T>::value, int> = 0>
WEFT_INLINE_ weft_trace_value value_of(const T &text)
{
    return weft_trace_sized_(text.size() ? text.data() : "", text.size());
}

/* The array, like any temporary string in it, lasts until the call that takes it has returned. */
template <size_t count>
WEFT_INLINE_ const weft_trace_value *first(const weft_trace_value (&values)[count])
{
    return values;
}

}

#define WEFT_TYPE_OF_(x) (::weft_trace_::type_of<std::decay_t<decltype(x)>>())
#define WEFT_ARRAY_OF_(data) (::weft_trace_::array_of<std::decay_t<decltype((data)[0])>>())
#define WEFT_VALUE_OF_(x) (::weft_trace_::value_of(x))
#define WEFT_STRING_OF_(x) WEFT_VALUE_OF_(x)
#define WEFT_VALUES_(...) ::weft_trace_::first({WEFT_EACH_(WEFT_VALUE_, __VA_ARGS__) weft_trace_unsigned_(0)})

#else

WEFT_INLINE_ struct weft_trace_value weft_trace_pointer_(const volatile void *pointer)
{
    return weft_trace_sized_(pointer, 0);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_float_(float number)
{
    return weft_trace_double_((double)number);
}

WEFT_INLINE_ struct weft_trace_value weft_trace_long_double_(long double number)
{
    return weft_trace_double_((double)number);
}

/* Takes no argument, so that choosing it is an error and not a silent truncation. */
void weft_trace_integer_is_wider_than_64_bits_(void);

#define WEFT_NUMBER_TYPES_                                                                         \
    _Bool: WEFT_TRACE_BOOL, char: (char)-1 > 0 ? WEFT_TRACE_U8 : WEFT_TRACE_I8,                    \
    unsigned char: WEFT_TRACE_U8, signed char: WEFT_TRACE_I8,                                      \
    unsigned short: WEFT_TRACE_U16, short: WEFT_TRACE_I16,                                         \
    unsigned: WEFT_TRACE_U32, int: WEFT_TRACE_I32,                                                 \
    unsigned long: sizeof(long) == 8 ? WEFT_TRACE_U64 : WEFT_TRACE_U32,                            \
    long: sizeof(long) == 8 ? WEFT_TRACE_I64 : WEFT_TRACE_I32,                                     \
    unsigned long long: WEFT_TRACE_U64, long long: WEFT_TRACE_I64,                                 \
    float: WEFT_TRACE_F32, double: WEFT_TRACE_F64

/* What matches no type by name is a pointer, or a bit-field as GCC sees it. */
#define WEFT_IF_POINTER_(x, then, otherwise)                                                       \
    __builtin_choose_expr(__builtin_classify_type(x) == __builtin_classify_type(""), then, otherwise)
#define WEFT_TYPE_OF_(x)                                                                           \
    (_Generic(x, WEFT_NUMBER_TYPES_, long double: WEFT_TRACE_F64,                                  \
              char *: WEFT_TRACE_STRING, const char *: WEFT_TRACE_STRING,                          \
              default: WEFT_IF_POINTER_(x, WEFT_TRACE_POINTER, WEFT_TRACE_I64)))
#define WEFT_ARRAY_OF_(data) (WEFT_TRACE_ARRAY + _Generic((data)[0], WEFT_NUMBER_TYPES_))
#define WEFT_VALUE_OF_(x)                                                                          \
    (_Generic(x, unsigned long: weft_trace_unsigned_, unsigned long long: weft_trace_unsigned_,    \
              float: weft_trace_float_, double: weft_trace_double_,                                \
              long double: weft_trace_long_double_,                                                \
              char *: weft_trace_string_, const char *: weft_trace_string_,                        \
              __int128_t: weft_trace_integer_is_wider_than_64_bits_,                               \
              __uint128_t: weft_trace_integer_is_wider_than_64_bits_,                              \
              default: WEFT_IF_POINTER_(x, weft_trace_pointer_, weft_trace_signed_))(x))
#define WEFT_STRING_OF_(x) weft_trace_string_(x)
#define WEFT_VALUES_(...) (const struct weft_trace_value[]){WEFT_EACH_(WEFT_VALUE_, __VA_ARGS__) {0, 0}}

#endif

/* A field is (name, type, value, labels). A list of fields ends with ~, so that none is empty. */
#define WEFT_SIZED_(name, type, data, count)                                                       \
    (name, type, weft_trace_sized_(data, WEFT_CAST_(uint64_t, count)), )
#define WEFT_ID_(name, id) (name, WEFT_TRACE_U64, WEFT_VALUE_OF_((id)), )
#define WEFT_STRING_(name, text) (name, WEFT_TRACE_STRING, WEFT_STRING_OF_((text)), )
#define WEFT_COLOUR_(colour) ("colour", WEFT_TRACE_COLOUR, WEFT_VALUE_OF_((colour)), )
#define WEFT_TEXT_ ("text", WEFT_TRACE_STRING, weft_trace_unsigned_(0), )

#define WEFT_FIELD_NAME_(name, ...) "\0" name
#define WEFT_TYPE_(name, type, ...) type,
#define WEFT_VALUE_(name, type, value, ...) value,
#define WEFT_LABELS_(name, type, value, ...) __VA_ARGS__

#define WEFT_JOIN_(a, b, c) a##b##c
#define WEFT_PASTE_(a, b, c) WEFT_JOIN_(a, b, c)
#define WEFT_UNWRAP_(...) __VA_ARGS__
#define WEFT_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, count, ...) count
#define WEFT_COUNT_(...)                                                                           \
    WEFT_PICK_(__VA_ARGS__, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define WEFT_EACH_(m, ...) WEFT_PASTE_(WEFT_EACH_, WEFT_COUNT_(__VA_ARGS__), _)(m, __VA_ARGS__)
#define WEFT_EACH_0_(m, end)
#define WEFT_EACH_1_(m, field, ...) m field WEFT_EACH_0_(m, __VA_ARGS__)
#define WEFT_EACH_2_(m, field, ...) m field WEFT_EACH_1_(m, __VA_ARGS__)
#define WEFT_EACH_3_(m, field, ...) m field WEFT_EACH_2_(m, __VA_ARGS__)
#define WEFT_EACH_4_(m, field, ...) m field WEFT_EACH_3_(m, __VA_ARGS__)
#define WEFT_EACH_5_(m, field, ...) m field WEFT_EACH_4_(m, __VA_ARGS__)
#define WEFT_EACH_6_(m, field, ...) m field WEFT_EACH_5_(m, __VA_ARGS__)
#define WEFT_EACH_7_(m, field, ...) m field WEFT_EACH_6_(m, __VA_ARGS__)
#define WEFT_EACH_8_(m, field, ...) m field WEFT_EACH_7_(m, __VA_ARGS__)
#define WEFT_EACH_9_(m, field, ...) m field WEFT_EACH_8_(m, __VA_ARGS__)
#define WEFT_EACH_10_(m, field, ...) m field WEFT_EACH_9_(m, __VA_ARGS__)
#define WEFT_EACH_11_(m, field, ...) m field WEFT_EACH_10_(m, __VA_ARGS__)
#define WEFT_EACH_12_(m, field, ...) m field WEFT_EACH_11_(m, __VA_ARGS__)
#define WEFT_EACH_13_(m, field, ...) m field WEFT_EACH_12_(m, __VA_ARGS__)
#define WEFT_EACH_14_(m, field, ...) m field WEFT_EACH_13_(m, __VA_ARGS__)
#define WEFT_EACH_15_(m, field, ...) m field WEFT_EACH_14_(m, __VA_ARGS__)
#define WEFT_EACH_16_(m, field, ...) m field WEFT_EACH_15_(m, __VA_ARGS__)
#define WEFT_EACH_17_(m, field, ...) m field WEFT_EACH_16_(m, __VA_ARGS__)

/* A name has a 0 pasted before it, which keeps one such as `errno` from expanding as a macro. */
#define WEFT_NAME_(provider, name) provider "\0" "0" name
#define WEFT_NAMED_(action, kind, level, provider, name, ...)                                      \
    action(kind, level, provider "\0" #name, __VA_ARGS__)
#define WEFT_WITH_ID_(kind, name, id, ...)                                                         \
    WEFT_FIRE_(kind, WEFT_LEVEL_INFO, name, WEFT_ID_("span_id", id), __VA_ARGS__)
#define WEFT_IMAGE_(name, data, size, ...)                                                         \
    WEFT_FIRE_(WEFT_TRACE_IMAGE, WEFT_LEVEL_INFO, name,                                            \
               WEFT_SIZED_("data", WEFT_TRACE_BYTES, data, size), __VA_ARGS__)

#ifdef __clang__
#define WEFT_QUIET_ _Pragma("clang diagnostic push")                                               \
                    _Pragma("clang diagnostic ignored \"-Wunevaluated-expression\"")
#define WEFT_LOUD_ _Pragma("clang diagnostic pop")
#else
#define WEFT_QUIET_
#define WEFT_LOUD_
#endif

#define WEFT_FIRE_(kind, level, name, ...)                                                         \
    WEFT_WHEN_(kind, level, name, (weft_trace_emit(WEFT_SITE_, WEFT_VALUES_(__VA_ARGS__))), __VA_ARGS__)
#define WEFT_PRINT_(kind, level, name, text, ...)                                                  \
    WEFT_WHEN_(kind, level, name,                                                                  \
               (weft_trace_print_(WEFT_SITE_, WEFT_VALUES_(__VA_ARGS__), WEFT_UNWRAP_ text)), __VA_ARGS__)

#ifdef WEFT_DISABLE

/* The arguments are still compiled, so they stay valid and their variables stay used. */
#define WEFT_SITE_ WEFT_NULL_
#define WEFT_WHEN_(kind, level, name, call, ...)                                                   \
    do {                                                                                           \
        WEFT_QUIET_                                                                                \
        if (0) {                                                                                   \
            const struct weft_trace_labels_ weft_labels_[] = {                                     \
                WEFT_EACH_(WEFT_LABELS_, __VA_ARGS__) {WEFT_NULL_, 0}};                            \
            (void)weft_labels_;                                                                    \
            call;                                                                                  \
        }                                                                                          \
        WEFT_LOUD_                                                                                 \
    } while (0)
#define WEFT_SCOPE_(serial, level, name, ...) WEFT_FIRE_(0, level, name, __VA_ARGS__)

#else

/*
 * The definition holds no address, so `weft list events` finds it in the file by its magic, and
 * needs no section of its own, which templates and inline functions cannot have. The gate starts
 * at that magic, which equals neither answer, so the first hit asks the library.
 */
#define WEFT_DECLARE_(site, kind, level, name, ...)                                                \
    static const struct {                                                                          \
        struct weft_trace_definition_ head;                                                        \
        uint8_t types[WEFT_COUNT_(__VA_ARGS__) + 1];                                               \
        char words[sizeof(WEFT_WORDS_(name, __VA_ARGS__))];                                        \
    } site##definition_ = {                                                                        \
        {{WEFT_MAGIC_0_, WEFT_MAGIC_1_}, __LINE__, sizeof(WEFT_WORDS_(name, __VA_ARGS__)), kind, level}, \
        {WEFT_EACH_(WEFT_TYPE_, __VA_ARGS__) 0}, WEFT_WORDS_(name, __VA_ARGS__)};                  \
    static const struct weft_trace_labels_ site##labels_[] = {                                     \
        WEFT_EACH_(WEFT_LABELS_, __VA_ARGS__) {WEFT_NULL_, 0}};                                    \
    static struct weft_trace_site site = {                                                         \
        &site##definition_.head.magic[0], 0, 0, {0, 0}, &site##definition_.head, site##labels_}
#define WEFT_WORDS_(name, ...) name "\0" __FILE__ WEFT_EACH_(WEFT_FIELD_NAME_, __VA_ARGS__)

#define WEFT_SITE_ (&weft_site_)
#define WEFT_WHEN_(kind, level, name, call, ...)                                                   \
    do {                                                                                           \
        WEFT_QUIET_                                                                                \
        WEFT_DECLARE_(weft_site_, kind, level, name, __VA_ARGS__);                                 \
        if (__builtin_expect(weft_trace_is_on_(&weft_site_), 0))                                   \
            call;                                                                                  \
        WEFT_LOUD_                                                                                 \
    } while (0)

/* The variable holds the site of the end, once there was a begin. Its address pairs the two. */
#define WEFT_SCOPE_(serial, level, name, ...)                                                      \
    WEFT_SCOPE_IN_(WEFT_PASTE_(weft_scope_, serial, _), level, name, __VA_ARGS__)
#define WEFT_SCOPE_IN_(scope, level, name, ...)                                                    \
    __attribute__((__cleanup__(weft_trace_leave_))) struct weft_trace_site *scope = WEFT_NULL_;    \
    WEFT_SCOPE_WITH_(scope, level, name,                                                           \
                     ("scope", WEFT_TRACE_U64, weft_trace_unsigned_(WEFT_ADDRESS_(&scope)), ), __VA_ARGS__)
#define WEFT_SCOPE_WITH_(scope, level, name, id, ...)                                              \
    do {                                                                                           \
        WEFT_DECLARE_(weft_end_, WEFT_TRACE_SCOPE_END, level, name, id, ~);                        \
        WEFT_WHEN_(WEFT_TRACE_SCOPE_BEGIN, level, name,                                            \
                   (weft_trace_emit(WEFT_SITE_, WEFT_VALUES_(id, __VA_ARGS__)), scope = &weft_end_), \
                   id, __VA_ARGS__);                                                               \
    } while (0)

/* clang-format on */

WEFT_INLINE_ int weft_trace_is_on_(struct weft_trace_site *site)
{
    const uint32_t *gate = __atomic_load_n(&site->gate, __ATOMIC_RELAXED);
    uint32_t now = __atomic_load_n(gate, __ATOMIC_RELAXED);
    if (__builtin_expect(now == __atomic_load_n(&site->off_at, __ATOMIC_RELAXED), 1))
        return 0;
    return now == __atomic_load_n(&site->on_at, __ATOMIC_RELAXED) || weft_trace_enabled(site);
}

WEFT_INLINE_ void weft_trace_leave_(struct weft_trace_site **scope)
{
    if (__builtin_expect(*scope != WEFT_NULL_, 0)) {
        struct weft_trace_value id = {WEFT_ADDRESS_(scope), 0};
        weft_trace_emit(*scope, &id);
    }
}

#endif

#endif
