/*
 * Names a statement by its text without its literals. Only words, quoted names and punctuation are
 * ever copied, so a literal that is cut off or malformed is hidden like any other.
 *
 * Whether a backslash escapes a quote depends on the session's settings and character set, which we
 * may not have seen. A wrong guess would turn the following strings inside out, so the name stops
 * at such a quote.
 */
#include "record/protocols/names.h"

#include <string.h>

#include "base/macros.h"

enum sql_token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED_NAME,
    TOKEN_LITERAL,
    TOKEN_PARAMETER,
    TOKEN_SIGN, /* one character of punctuation */
};

struct sql_token {
    enum sql_token_kind kind;
    const uint8_t *text;
    size_t size;
    bool follows_space;
};

struct sql_reader {
    const uint8_t *next, *end;
    bool is_mysql;
    bool is_cut;
};

static uint8_t peek(const struct sql_reader *reader, size_t offset)
{
    return offset < (size_t)(reader->end - reader->next) ? reader->next[offset] : 0;
}

static bool is_in_word(uint8_t byte)
{
    return is_ascii_letter(byte) || is_ascii_digit(byte) || byte == '_' || byte == '$' ||
           byte >= 0x80;
}

static void give_up(struct sql_reader *reader)
{
    reader->next = reader->end;
    reader->is_cut = true;
}

/* Steps over quoted text, and says whether it holds only what a name usually does. */
static bool skip_quoted(struct sql_reader *reader, bool is_string, bool has_escapes)
{
    uint8_t quote = *reader->next++;
    bool is_plain = true;
    while (reader->next < reader->end) {
        uint8_t byte = *reader->next++;
        if (byte == quote && peek(reader, 0) != quote)
            return is_plain;
        if (byte == '\\' && is_string && !has_escapes && peek(reader, 0) == quote)
            break;
        if (byte == quote || (byte == '\\' && is_string && peek(reader, 0)))
            reader->next++;
        is_plain &= is_in_word(byte) || byte == ' ';
    }
    give_up(reader);
    return false;
}

static void skip_block_comment(struct sql_reader *reader)
{
    /* MySQL runs what is in some comments, and a string there may hold the comment's end. */
    bool is_code = reader->is_mysql && (peek(reader, 2) == '!' || peek(reader, 3) == '!');
    size_t depth = 0;
    while (reader->next < reader->end) {
        if (peek(reader, 0) == '/' && peek(reader, 1) == '*' && !(reader->is_mysql && depth)) {
            depth++;
            reader->next += 2;
        } else if (peek(reader, 0) == '*' && peek(reader, 1) == '/') {
            reader->next += 2;
            if (!--depth)
                return;
        } else if (is_code && (peek(reader, 0) == '\'' || peek(reader, 0) == '"')) {
            skip_quoted(reader, true, false);
        } else {
            reader->next++;
        }
    }
}

static void skip_spaces_and_comments(struct sql_reader *reader)
{
    while (reader->next < reader->end) {
        uint8_t byte = *reader->next;
        if (byte <= ' ' || byte == 0x7f) {
            reader->next++;
        } else if (byte == '/' && peek(reader, 1) == '*') {
            skip_block_comment(reader);
        } else if ((byte == '#' && reader->is_mysql) ||
                   (byte == '-' && peek(reader, 1) == '-' &&
                    (!reader->is_mysql || peek(reader, 2) <= ' '))) {
            while (reader->next < reader->end && *reader->next != '\n' &&
                   (reader->is_mysql || *reader->next != '\r'))
                reader->next++;
        } else {
            return;
        }
    }
}

/* $1, or $tag$text$tag$. */
static enum sql_token_kind skip_dollar(struct sql_reader *reader)
{
    size_t size = 1;
    while (is_ascii_digit(peek(reader, size)))
        size++;
    if (size > 1 || reader->next + 1 == reader->end) {
        reader->next += size;
        return TOKEN_PARAMETER;
    }
    while (peek(reader, size) != '$' && is_in_word(peek(reader, size)))
        size++;
    const uint8_t *close = NULL;
    if (peek(reader, size++) == '$')
        close = memmem(reader->next + size, (size_t)(reader->end - reader->next) - size,
                       reader->next, size);
    if (close)
        reader->next = close + size;
    else
        give_up(reader);
    return TOKEN_LITERAL;
}

static void skip_number(struct sql_reader *reader)
{
    for (uint8_t previous = 0, byte; (byte = peek(reader, 0)); previous = byte, reader->next++) {
        bool is_exponent_sign = (byte == '-' || byte == '+') && ascii_lower(previous) == 'e' &&
                                is_ascii_digit(peek(reader, 1));
        if ((!is_in_word(byte) || byte == '$') && byte != '.' && !is_exponent_sign)
            return;
    }
}

/* A word, or a string with a prefix: E'', x'', N'', _utf8'', U&''. */
static enum sql_token_kind skip_word(struct sql_reader *reader)
{
    const uint8_t *word = reader->next;
    while (is_in_word(peek(reader, 0)))
        reader->next++;
    size_t size = (size_t)(reader->next - word);
    if (is_word(word, size, "u") && peek(reader, 0) == '&' && peek(reader, 1) == '\'')
        reader->next++;
    if (peek(reader, 0) != '\'' || (size > 1 && word[0] != '_'))
        return TOKEN_WORD;
    skip_quoted(reader, true, !reader->is_mysql && is_word(word, size, "e"));
    return TOKEN_LITERAL;
}

static enum sql_token_kind skip_token(struct sql_reader *reader)
{
    uint8_t byte = *reader->next;
    if (byte == '\'' || (byte == '"' && reader->is_mysql)) {
        skip_quoted(reader, true, false);
        return TOKEN_LITERAL;
    }
    if (byte == (reader->is_mysql ? '`' : '"'))
        return skip_quoted(reader, false, false) ? TOKEN_QUOTED_NAME : TOKEN_LITERAL;
    if (byte == '$' && (!reader->is_mysql || peek(reader, 1) == '$'))
        return skip_dollar(reader);
    if (is_ascii_digit(byte) || (byte == '.' && is_ascii_digit(peek(reader, 1)))) {
        skip_number(reader);
        return TOKEN_LITERAL;
    }
    if (is_in_word(byte))
        return skip_word(reader);
    reader->next++;
    return byte == '?' && reader->is_mysql ? TOKEN_PARAMETER : TOKEN_SIGN;
}

static struct sql_token next_token(struct sql_reader *reader)
{
    const uint8_t *start = reader->next;
    skip_spaces_and_comments(reader);
    struct sql_token token = {TOKEN_END, reader->next, 0, reader->next != start};
    if (reader->next < reader->end)
        token.kind = skip_token(reader);
    token.size = (size_t)(reader->next - token.text);
    return token;
}

static bool is_keyword(struct sql_token token, const char *word)
{
    return token.kind == TOKEN_WORD && is_word(token.text, token.size, word);
}

static bool is_sign(struct sql_token token, char sign)
{
    return token.kind == TOKEN_SIGN && token.text[0] == (uint8_t)sign;
}

/* Steps over ", 2, -3" after the first item of a list. */
static void skip_further_items(struct sql_reader *reader)
{
    for (struct sql_reader ahead = *reader; is_sign(next_token(&ahead), ','); *reader = ahead) {
        struct sql_token item = next_token(&ahead);
        if (is_sign(item, '-'))
            item = next_token(&ahead);
        if (item.kind != TOKEN_LITERAL && item.kind != TOKEN_PARAMETER && item.kind != TOKEN_END)
            return;
    }
}

/* Steps over ", (3, 4), (5, 6)" after the first row of a list. */
static void skip_further_rows(struct sql_reader *reader)
{
    for (struct sql_reader ahead = *reader;
         is_sign(next_token(&ahead), ',') && is_sign(next_token(&ahead), '('); *reader = ahead) {
        for (size_t depth = 1; depth && ahead.next < ahead.end;) {
            struct sql_token token = next_token(&ahead);
            depth = depth + is_sign(token, '(') - is_sign(token, ')');
        }
    }
}

/* Whether a minus after this token belongs to a number, rather than subtracting it. */
static bool expects_value(struct sql_token token)
{
    static const char *const words[] = {"and",    "between", "else", "limit", "or",
                                        "select", "then",    "when", "where"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (is_keyword(token, words[i]))
            return true;
    return token.kind == TOKEN_SIGN && !is_sign(token, ')') && !is_sign(token, ']');
}

/* What the tokens so far say about the next. */
struct sql_context {
    struct sql_token previous, before_previous;
    bool is_about_users;
    size_t depth;
    size_t row_depth; /* one more than the depth at which a list's first row ends, or 0 */
};

/* A password is hidden even where its quotes were forgotten, or were those of a name. */
static bool is_password(const struct sql_context *context, struct sql_token token)
{
    return context->is_about_users && token.kind != TOKEN_SIGN &&
           (is_keyword(context->previous, "password") ||
            (is_keyword(context->previous, "by") && !is_keyword(token, "password")));
}

static bool is_truth_value(const struct sql_context *context, struct sql_token token)
{
    return (is_keyword(token, "true") || is_keyword(token, "false")) &&
           !is_keyword(context->previous, "is") && !is_keyword(context->previous, "not");
}

/* The next token to show. Lists lose all but their first item here. */
static struct sql_token next_shown(struct sql_reader *reader, struct sql_context *context)
{
    struct sql_token token = next_token(reader), previous = context->previous;
    if (is_sign(token, '-') && (is_ascii_digit(peek(reader, 0)) || peek(reader, 0) == '.') &&
        expects_value(previous)) {
        skip_number(reader);
        token.kind = TOKEN_LITERAL;
    } else if (token.kind && (is_password(context, token) || is_truth_value(context, token))) {
        token.kind = TOKEN_LITERAL;
    }
    bool opens_list = (is_sign(previous, '(') && is_keyword(context->before_previous, "in")) ||
                      (is_sign(previous, '[') && is_keyword(context->before_previous, "array"));
    if (opens_list && (token.kind == TOKEN_LITERAL || token.kind == TOKEN_PARAMETER)) {
        skip_further_items(reader);
    } else if (is_sign(token, '(')) {
        context->depth++;
        if (!context->row_depth && (opens_list || is_keyword(previous, "values")))
            context->row_depth = context->depth;
    } else if (is_sign(token, ')') && context->depth && context->depth-- == context->row_depth) {
        context->row_depth = 0;
        skip_further_rows(reader);
    }
    context->is_about_users |=
        is_keyword(token, "identified") ||
        ((is_keyword(previous, "create") || is_keyword(previous, "alter")) &&
         (is_keyword(token, "user") || is_keyword(token, "role") || is_keyword(token, "group")));
    context->before_previous = previous;
    return context->previous = token;
}

void name_sql_statement(char name[REQUEST_NAME_SIZE], struct wire_text statement,
                        enum sql_dialect dialect)
{
    struct sql_reader reader = {statement.bytes, statement.bytes + statement.size,
                                dialect == SQL_MYSQL, statement.is_cut};
    struct sql_context context = {0};
    size_t size = 0;
    for (struct sql_token token; (token = next_shown(&reader, &context)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_LITERAL) {
            token.text = (const uint8_t *)"?";
            token.size = 1;
        }
        if (size + 1 + token.size >= REQUEST_NAME_SIZE) {
            reader.is_cut = true;
            break;
        }
        if (token.follows_space && size)
            name[size++] = ' ';
        memcpy(name + size, token.text, token.size);
        size += token.size;
    }
    while (size && (name[size - 1] == ';' || name[size - 1] == ' '))
        size--;
    name[size] = '\0';
    if (reader.is_cut && size)
        name_end_with_dots(name, size);
}
