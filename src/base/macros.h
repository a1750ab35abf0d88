/* Small macros that every layer uses. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define ALIGN_UP(value, alignment) (((value) + (alignment)-1) / (alignment) * (alignment))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)((char *)(pointer) - __builtin_offsetof(type, member)))

/*
 * Binary search: how many of the `count` places, from 0, satisfy `condition`, an expression of the
 * new variable `place`. Those that do must all come before those that do not.
 */
#define COUNT_WHILE(count, place, condition)                                                       \
    __extension__({                                                                                \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t place = low_ + (high_ - low_) / 2;                                              \
            if (condition)                                                                         \
                low_ = (place) + 1;                                                                \
            else                                                                                   \
                high_ = (place);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
