/* The tokens of TSDL, the language of CTF 1.8's metadata. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum token_kind {
    TOKEN_END, /* also after a fault */
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK,
};

/* The first fault is kept and ends the text, so that a parser checks only once. */
struct tsdl_tokens {
    const char *next, *end;
    unsigned line; /* 0 once faults are no longer of one line */
    struct arena *arena;
    char fault[128];
    bool is_unsupported; /* the fault is no damage, but a part of CTF that is not read */

    enum token_kind kind;
    const char *text; /* of a string, what is between the quotes */
    size_t length;
    uint64_t number;
};

/* The text ends with a NUL byte, which `size` leaves out. */
void tokens_init(struct tsdl_tokens *tokens, struct arena *arena, const char *text, size_t size);
void tokens_advance(struct tsdl_tokens *tokens);

/* Always NULL, for use in a return statement. */
void *tokens_fail(struct tsdl_tokens *tokens, const char *format, ...) PRINTF_LIKE(2);

/* These are for words and marks. */
bool tokens_at(const struct tsdl_tokens *tokens, const char *text);
bool tokens_accept(struct tsdl_tokens *tokens, const char *text);
void tokens_expect(struct tsdl_tokens *tokens, const char *text);

/* With its sign, as two's complement. */
uint64_t tokens_take_number(struct tsdl_tokens *tokens);

/* A string, or words joined by dots; it is in the arena. "" after a fault. */
const char *tokens_take_text(struct tsdl_tokens *tokens);

/* Zeroed, or NULL after a fault: the arena has a limit. */
void *tokens_allocate(struct tsdl_tokens *tokens, size_t size);
