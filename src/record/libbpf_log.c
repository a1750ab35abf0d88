#include "record/libbpf_log.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

/* The end of the log is where the verifier gives its reason. */
static char last_words[2048];

__attribute__((format(printf, 2, 0))) static int keep(enum libbpf_print_level level,
                                                      const char *format, va_list arguments)
{
    AUTO_FREE char *text = NULL;
    int length = level == LIBBPF_WARN ? vasprintf(&text, format, arguments) : 0;
    if (length <= 0) {
        text = length ? NULL : text;
        return 0;
    }
    size_t adding = MIN((size_t)length, sizeof last_words - 1);
    size_t held = strlen(last_words);
    size_t kept = MIN(held, sizeof last_words - 1 - adding);
    memmove(last_words, last_words + held - kept, kept);
    memcpy(last_words + kept, text + length - adding, adding + 1);
    return 0;
}

void libbpf_log_add(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep(LIBBPF_WARN, format, arguments);
    va_end(arguments);
}

void libbpf_log_begin(void)
{
    last_words[0] = 0;
    libbpf_set_print(keep);
}

struct error *libbpf_log_error(int code, const char *what)
{
    struct error *error = error_system(code, "%s", what);
    if (code == EPERM)
        return error_hint(error, "kernel lockdown, a security module or a container's seccomp "
                                 "profile may forbid BPF even to root");
    size_t length = strlen(last_words);
    return length ? error_hint(error, "%.*s", (int)length - 1, last_words) : error;
}
