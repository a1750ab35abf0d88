#include "binary/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares it again */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* as in Fedora's binutils-devel */
#endif

#include "base/macros.h"

struct demangler_output {
    jmp_buf full;
    size_t size;
    char text[SYMBOL_LENGTH_MAX];
};

/* A short symbol can stand for a name of exponential length, and only a jump stops the printer. */
static void collect(const char *text, size_t size, void *context)
{
    struct demangler_output *output = context;
    if (size > sizeof output->text - output->size)
        longjmp(output->full, 1);
    memcpy(output->text + output->size, text, size);
    output->size += size;
}

static bool run_demanglers(const char *symbol, int options, struct demangler_output *output)
{
    if (setjmp(output->full))
        return false;
    /* Rust's legacy names are valid C++ names too, so they are tried first. */
    output->size = 0;
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, collect, output))
        return true;
    output->size = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_ANSI | options, collect, output);
}

static bool is_copy_suffix(const char *text)
{
    static const char *const numbered[] = {
        ".cold.", ".part.",   ".isra.",       ".constprop.", ".lto_priv.",
        ".llvm.", ".__uniq.", ".localalias.", ".__part.",
    };
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        size_t length = strlen(numbered[i]);
        if (!strncmp(text, numbered[i], length) && isxdigit((unsigned char)text[length]) &&
            !islower((unsigned char)text[length]))
            return true;
    }
    return !strcmp(text, ".cold") || !strcmp(text, ".localalias");
}

const char *demangle(const char *symbol, struct arena *arena)
{
    char *bare = arena_copy(arena, symbol, strnlen(symbol, SYMBOL_LENGTH_MAX));
    for (char *next = bare; next && *next; next++) {
        if (next != bare && (*next == '@' || (*next == '.' && is_copy_suffix(next)))) {
            *next = 0;
            break;
        }
    }
    struct demangler_output output;
    if (bare && bare[0] == '_' && run_demanglers(bare, 0, &output) && output.size)
        return arena_copy(arena, output.text, output.size);
    return bare;
}

bool demangle_with_parameters(const char *symbol, char *text)
{
    snprintf(text, SYMBOL_LENGTH_MAX, "%.*s", (int)strcspn(symbol, ".@"), symbol);
    struct demangler_output output;
    if (!run_demanglers(text, DMGL_PARAMS, &output))
        return false;
    memcpy(text, output.text, output.size);
    text[output.size] = 0;
    return true;
}

bool name_ends_with(const char *full, const char *end)
{
    size_t full_length = strlen(full), length = strlen(end);
    if (length > full_length || strcmp(full + full_length - length, end) != 0)
        return false;
    return length == full_length || full[full_length - length - 1] == ':';
}
