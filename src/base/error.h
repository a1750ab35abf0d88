/* Errors are returned objects that carry a message. NULL means success. */
#pragma once

#include "base/cleanup.h"
#include "base/macros.h"

/* The values are the exit statuses of the commands. */
enum error_kind {
    ERROR_FAILED = 1,
    ERROR_USAGE = 2,
    ERROR_DAMAGED = 3, /* the input was cut short or damaged; all that was readable was delivered */
};

struct error {
    enum error_kind kind;
    int system_code; /* an errno value, or 0 */
    char *message;   /* the thing and the cause; further lines give the next step */
};

#define RETURNS_ERROR __attribute__((returns_nonnull, warn_unused_result))

RETURNS_ERROR struct error *error_create(enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(2);
#define error_failed(...) error_create(ERROR_FAILED, __VA_ARGS__)
#define error_usage(...) error_create(ERROR_USAGE, __VA_ARGS__)

/* "MESSAGE: strerror(code)" */
RETURNS_ERROR struct error *error_system(int code, const char *format, ...) PRINTF_LIKE(2);
RETURNS_ERROR struct error *error_no_memory(void);

/* Both take ownership of the error: "CONTEXT: MESSAGE", and "MESSAGE\nHINT". */
RETURNS_ERROR struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
RETURNS_ERROR struct error *error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Accepts NULL. */
void error_destroy(struct error *error);
DEFINE_CLEANUP(struct error, error_destroy)
#define AUTO_ERROR CLEANUP(error_destroy_scoped)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *tried_ = (call);                                                             \
        if (UNLIKELY(tried_))                                                                      \
            return tried_;                                                                         \
    } while (0)
