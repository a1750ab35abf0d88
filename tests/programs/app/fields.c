/* Every macro and kind of field. It is built as C11 and as C++17, with every warning on. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>

#include <weft/trace.h>

#ifdef __cplusplus
#include <string>
#include <string_view>
#endif

enum fruit {
    APPLE = 1,
    PEAR = -2
};
static const struct weft_trace_label fruits[] = {WEFT_LABEL(APPLE), WEFT_LABEL(PEAR), {"other", 7}};
static const struct weft_trace_label errors[] = {WEFT_LABEL(ENOENT)};

static int evaluations;

static int evaluate(void)
{
    return ++evaluations;
}

static void numbers(void)
{
    uint8_t u8 = UINT8_MAX;
    uint16_t u16 = UINT16_MAX;
    uint32_t u32 = UINT32_MAX;
    const uint64_t u64 = UINT64_MAX;
    int8_t i8 = INT8_MIN;
    int16_t i16 = INT16_MIN;
    volatile int32_t i32 = INT32_MIN;
    long long i64 = INT64_MIN;
    bool yes = true;
    long double wide = 2.5L;
    struct {
        unsigned low : 3;
        int high : 5;
    } bits = {5, -7};
    WEFT_EVENT(test, numbers, WEFT_FIELD(u8, u8), WEFT_FIELD(u16, u16), WEFT_FIELD(u32, u32),
               WEFT_FIELD(u64, u64), WEFT_FIELD(i8, i8), WEFT_FIELD(i16, i16), WEFT_FIELD(i32, i32),
               WEFT_FIELD(i64, i64), WEFT_FIELD(yes, yes), WEFT_FIELD(single, 0.1F),
               WEFT_FIELD(twice, 0.1), WEFT_FIELD(wide, wide), WEFT_FIELD(low, bits.low),
               WEFT_FIELD(high, bits.high), WEFT_FIELD(fruit, PEAR), WEFT_FIELD(sum, u8 + i8));
}

static void others(void)
{
    char array[8] = "array";
    const char *none = NULL;
    const void *pointer = &evaluations;
    const short shorts[] = {-1, 2, -3};
    const float floats[] = {0.5F, -1.25F};
    const bool bools[] = {true, false};
    const uint64_t *no_array = NULL;
    printf("%llu\n", 0ULL + WEFT_ADDRESS_(pointer));
    WEFT_EVENT(test, others, WEFT_FIELD(literal, "caf\xc3\xa9"), WEFT_FIELD(array, array),
               WEFT_FIELD(none, none), WEFT_FIELD(empty, ""), WEFT_FIELD(pointer, pointer),
               WEFT_FIELD_TEXT(part, "partial", 4), WEFT_FIELD_BYTES(bytes, "a\0b", 3),
               WEFT_FIELD_ARRAY(shorts, shorts, 3), WEFT_FIELD_ARRAY(floats, floats, 2),
               WEFT_FIELD_ARRAY(bools, bools, 2), WEFT_FIELD_ARRAY(no_array, no_array, 9),
               WEFT_FIELD_ARRAY(no_items, shorts, 0), WEFT_FIELD_ENUM(fruit, PEAR, fruits),
               WEFT_FIELD_ENUM(error, ENOENT, errors), WEFT_FIELD_ENUM(unnamed, 5, fruits));
    WEFT_EVENT(errno, EINVAL, WEFT_FIELD(errno, evaluations++));
    WEFT_EVENT_AT(WEFT_LEVEL_DEBUG, test, detail, WEFT_FIELD(number, evaluate()));
}

static void annotations(void)
{
    WEFT_SCOPE(test, outer);
    WEFT_SCOPE(test, inner, WEFT_FIELD(number, evaluate()));
    WEFT_BEGIN(test, step);
    WEFT_BEGIN(test, step, WEFT_FIELD(depth, 2));
    WEFT_END(test, step, WEFT_FIELD(result, "fine"));
    WEFT_END(test, step);
    WEFT_END(test, stray);
    WEFT_BEGIN_ID(test, job, 7);
    WEFT_BEGIN_ID(test, job, 8, WEFT_FIELD(size, 3));
    WEFT_FLOW(test, needs, 7, 8);
    WEFT_END_ID(test, job, 7);
    WEFT_END_ID(test, job, 8, WEFT_FIELD(ok, 1));
    WEFT_COUNTER(test, depth, -3);
    WEFT_COUNTER_ADD(test, load, 0.25);
    WEFT_MARK(test, "plain");
    WEFT_MARK_COLOUR(test, 0xff0000, "%s %d", "red", 1);
    WEFT_LOG(WEFT_LEVEL_ERROR, test, "%600d", 5);
    WEFT_CHANNEL_BEGIN(test, "disk", "queue", 0x00ff00, "read %d", 1);
    WEFT_CHANNEL_BEGIN(test, "disk", "queue", 0x0000ff, "write");
    WEFT_CHANNEL_END(test, "disk", "queue");
    WEFT_IMAGE(test, frame, "GIF89a", 6);
    WEFT_IMAGE(test, frame, "GIF87a", 6, WEFT_FIELD(caption, "old"));
    weft_trace_mark("plain function");
}

#ifdef __cplusplus
enum class shade : uint8_t {
    dark = 200
};

template <typename T> inline void generic(const T &value)
{
    WEFT_EVENT(cxx, generic, WEFT_FIELD(value, value));
}

static void only_in_cxx()
{
    generic(shade::dark);
    generic(std::string_view("view of", 4));
    [] { WEFT_EVENT(cxx, temporary, WEFT_FIELD(value, std::string(40, 'x').c_str())); }();
    try {
        WEFT_SCOPE(cxx, thrown, WEFT_FIELD(value, std::string("a") + "b"));
        throw 1;
    } catch (int) {
    }
}
#endif

int main(void)
{
    numbers();
    others();
    annotations();
#ifdef __cplusplus
    only_in_cxx();
#endif
    printf("%d\n", evaluations);
    return 0;
}
