/* cmocka, and what every unit test needs beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (error_) {                                                                              \
            fail_msg("%s", error_->message);                                                       \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The call fails with this kind of error, and its message contains `text`. */
#define assert_error(call, wanted_kind, text)                                                      \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (!error_ || error_->kind != (wanted_kind) || !strstr(error_->message, text))            \
            fail_msg("wanted an error with '%s', got: %s", text,                                   \
                     error_ ? error_->message : "none");                                           \
        error_destroy(error_);                                                                     \
    } while (0)

/* SplitMix64: the same seed gives the same test on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9ULL;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebULL;
    return mixed ^ (mixed >> 31);
}
