#include "input/ctf/tokens.h"

#include <stdarg.h>

enum {
    DECLARATIONS_SIZE_MAX = 256 << 20,
    SHOWN_LENGTH_MAX = 32,
};

void tokens_init(struct tsdl_tokens *tokens, struct arena *arena, const char *text, size_t size)
{
    *tokens = (struct tsdl_tokens){text, text + size, 1, arena};
    tokens_advance(tokens);
}

void *tokens_fail(struct tsdl_tokens *tokens, const char *format, ...)
{
    if (!tokens->fault[0]) {
        int length = tokens->line
                         ? snprintf(tokens->fault, sizeof tokens->fault, "line %u: ", tokens->line)
                         : 0;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(tokens->fault + length, sizeof tokens->fault - (size_t)length, format, arguments);
        va_end(arguments);
    }
    tokens->next = tokens->end;
    tokens->kind = TOKEN_END;
    tokens->length = 0;
    return NULL;
}

void *tokens_allocate(struct tsdl_tokens *tokens, size_t size)
{
    void *memory = tokens->arena->total + size < DECLARATIONS_SIZE_MAX
                       ? arena_allocate(tokens->arena, size)
                       : NULL;
    return memory ? memory : tokens_fail(tokens, "the declarations take too much memory");
}

static void skip_space(struct tsdl_tokens *tokens)
{
    const char *until = NULL; /* what ends the comment that is open */
    for (; tokens->next < tokens->end; tokens->next++) {
        const char *at = tokens->next;
        tokens->line += *at == '\n';
        if (until && strncmp(at, until, strlen(until)) == 0) {
            tokens->next += strlen(until) - 1;
            until = NULL;
        } else if (!until && at[0] == '/' && (at[1] == '*' || at[1] == '/')) {
            until = at[1] == '*' ? "*/" : "\n";
            tokens->next++;
        } else if (!until && *at && !strchr(" \t\r\n\f\v", *at)) {
            break;
        }
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word_part(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static void scan_string(struct tsdl_tokens *tokens)
{
    const char *at = tokens->text = tokens->next + 1;
    while (at < tokens->end && *at != *tokens->next)
        at += *at == '\\' && at + 1 < tokens->end ? 2 : 1;
    tokens->kind = TOKEN_STRING;
    tokens->length = (size_t)(at - tokens->text);
    if (at == tokens->end)
        tokens_fail(tokens, "a string does not end");
    else
        tokens->next = at + 1;
}

void tokens_advance(struct tsdl_tokens *tokens)
{
    skip_space(tokens);
    const char *at = tokens->text = tokens->next;
    if (at == tokens->end) {
        tokens->kind = TOKEN_END;
    } else if (*at == '"' || *at == '\'') {
        scan_string(tokens);
        return;
    } else if (is_word_part(*at)) {
        tokens->kind = is_digit(*at) ? TOKEN_NUMBER : TOKEN_WORD;
        tokens->number = is_digit(*at) ? strtoull(at, NULL, 0) : 0;
        while (is_word_part(*at))
            at++;
    } else {
        tokens->kind = TOKEN_MARK;
        at += !strncmp(at, "...", 3) ? 3 : !strncmp(at, ":=", 2) ? 2 : 1;
    }
    tokens->length = (size_t)(at - tokens->text);
    tokens->next = at;
}

bool tokens_at(const struct tsdl_tokens *tokens, const char *text)
{
    return (tokens->kind == TOKEN_WORD || tokens->kind == TOKEN_MARK) &&
           strncmp(tokens->text, text, tokens->length) == 0 && !text[tokens->length];
}

bool tokens_accept(struct tsdl_tokens *tokens, const char *text)
{
    bool is_there = tokens_at(tokens, text);
    if (is_there)
        tokens_advance(tokens);
    return is_there;
}

static void fail_for_want_of(struct tsdl_tokens *tokens, const char *what)
{
    if (tokens->kind == TOKEN_END)
        tokens_fail(tokens, "the text ends where %s should be", what);
    else
        tokens_fail(tokens, "%s should be where '%.*s' is", what,
                    (int)MIN(tokens->length, (size_t)SHOWN_LENGTH_MAX), tokens->text);
}

void tokens_expect(struct tsdl_tokens *tokens, const char *text)
{
    if (!tokens_accept(tokens, text))
        fail_for_want_of(tokens, text);
}

uint64_t tokens_take_number(struct tsdl_tokens *tokens)
{
    bool is_negative = tokens_accept(tokens, "-");
    tokens_accept(tokens, "+");
    if (tokens->kind != TOKEN_NUMBER)
        fail_for_want_of(tokens, "a number");
    uint64_t number = tokens->number;
    tokens_advance(tokens);
    return is_negative ? -number : number;
}

/* Takes what follows a backslash. */
static char unescape(const char **at, const char *end)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    char first = *(*at)++;
    const char *letter = first ? strchr(letters, first) : NULL;
    if (letter)
        return meanings[letter - letters];
    bool is_hex = first == 'x';
    if (!is_hex && !is_digit(first))
        return first;
    *at -= !is_hex;
    char digits[4] = "", *rest;
    memcpy(digits, *at, MIN((size_t)(end - *at), is_hex ? 2U : 3U));
    unsigned long code = strtoul(digits, &rest, is_hex ? 16 : 8);
    *at += rest - digits;
    return (char)code;
}

static const char *take_quoted(struct tsdl_tokens *tokens)
{
    const char *at = tokens->text, *end = at + tokens->length;
    char *text = tokens_allocate(tokens, tokens->length + 1);
    for (char *out = text; out && at < end; out++) {
        *out = *at++;
        if (*out == '\\' && at < end)
            *out = unescape(&at, end);
    }
    tokens_advance(tokens);
    return text ? text : "";
}

const char *tokens_take_text(struct tsdl_tokens *tokens)
{
    if (tokens->kind == TOKEN_STRING)
        return take_quoted(tokens);
    char path[1024];
    size_t length = 0;
    do {
        if (tokens->kind != TOKEN_WORD || length + tokens->length + 1 > sizeof path) {
            fail_for_want_of(tokens, "a name");
            return "";
        }
        memcpy(path + length, tokens->text, tokens->length);
        length += tokens->length;
        path[length++] = '.';
        tokens_advance(tokens);
    } while (tokens_accept(tokens, "."));
    char *text = tokens_allocate(tokens, length);
    return text ? memcpy(text, path, length - 1) : "";
}
