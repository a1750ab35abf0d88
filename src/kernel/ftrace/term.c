#include "kernel/ftrace/term.h"

#include <ctype.h>

#include "kernel/ftrace/c_text.h"

#define DEPTH_MAX 200
#define LABELS_MAX 4096
#define NAME_SIZE 128
#define OTHER ((struct term){TERM_OTHER})

typedef ARRAY(struct label) label_list;

static struct term read_expression(struct term_reader *reader);
static struct term read_operand(struct term_reader *reader);

static char peek(struct term_reader *reader)
{
    while (isspace((unsigned char)*reader->next))
        reader->next++;
    return *reader->next;
}

static bool take(struct term_reader *reader, const char *token)
{
    if (peek(reader) != *token || strncmp(reader->next, token, strlen(token)) != 0)
        return false;
    reader->next += strlen(token);
    return true;
}

static void take_name(struct term_reader *reader, char name[NAME_SIZE])
{
    size_t length = 0;
    for (peek(reader); c_is_name_character(*reader->next); reader->next++)
        if (length + 1 < NAME_SIZE)
            name[length++] = *reader->next;
    name[length] = 0;
}

/* The closing quote of the literal that opens at `text`, or the end of the text. */
static const char *literal_end(const char *text)
{
    char quote = *text++;
    while (*text && *text != quote)
        text += text[0] == '\\' && text[1] ? 2 : 1;
    return text;
}

/* Moves to the next of `stops` or closing bracket at this level. True if it was there already. */
static bool skip_to(struct term_reader *reader, const char *stops)
{
    peek(reader);
    const char *start = reader->next, *at = start;
    for (unsigned level = 0; *at; at += *at != 0) {
        if (!level && (strchr(stops, *at) || strchr(")]}", *at)))
            break;
        if (*at == '"' || *at == '\'')
            at = literal_end(at);
        else if (strchr("([{", *at))
            level++;
        else if (strchr(")]}", *at))
            level--;
    }
    reader->next = at;
    return at == start;
}

/* False if anything came before the bracket. */
static bool close_bracket(struct term_reader *reader)
{
    bool was_next = skip_to(reader, "");
    reader->failed |= !*reader->next;
    reader->next += *reader->next != 0;
    return was_next;
}

struct term term_read(struct term_reader *reader)
{
    struct term term = read_expression(reader);
    if (!skip_to(reader, ","))
        term = OTHER;
    take(reader, ",");
    return term;
}

/* Literals that follow one another are one text. */
static struct term read_text(struct term_reader *reader)
{
    AUTO_BUFFER struct buffer joined = {0};
    while (peek(reader) == '"') {
        const char *start = reader->next + 1, *end = literal_end(reader->next);
        char *room = (char *)buffer_room(&joined, (size_t)(end - start));
        if (room)
            joined.size += (size_t)(c_unescape(room, start, (size_t)(end - start)) - room);
        reader->next = end + (*end != 0);
    }
    const char *text = arena_copy_text(reader->arena, buffer_text(&joined));
    reader->failed |= !text || joined.failed;
    return text ? (struct term){TERM_TEXT, .text = text} : OTHER;
}

static struct term read_number(struct term_reader *reader)
{
    char *end;
    uint64_t number = strtoull(reader->next, &end, 0);
    reader->next = end + strspn(end, "uUlL");
    return (struct term){TERM_NUMBER, .number = number};
}

static struct term read_field(struct term_reader *reader)
{
    char name[NAME_SIZE];
    take_name(reader, name);
    int field = event_type_field(&reader->format->type, name);
    return field < 0 ? OTHER : (struct term){TERM_FIELD, field, UINT64_MAX};
}

static bool is_whole_field(struct term term)
{
    return term.kind == TERM_FIELD && term.number == UINT64_MAX;
}

static struct term add_labels(struct term_reader *reader, struct term term,
                              const struct label *labels, size_t count)
{
    size_t total = term.label_count + count;
    struct label *all = total ? arena_allocate(reader->arena, total * sizeof *all) : NULL;
    if (!all || total > LABELS_MAX)
        return OTHER;
    for (size_t i = 0; i < total; i++)
        all[i] = i < term.label_count ? term.labels[i] : labels[i - term.label_count];
    term.labels = all;
    term.label_count = (uint32_t)total;
    return term;
}

/* A pair whose value the kernel left as a name is passed over. */
static struct term read_labels(struct term_reader *reader, struct term term)
{
    label_list labels = {0};
    while (take(reader, "{")) {
        struct term value = term_read(reader);
        struct term name = term_read(reader);
        close_bracket(reader);
        take(reader, ",");
        if (value.kind == TERM_NUMBER && name.kind == TERM_TEXT && *name.text &&
            (term.kind == TERM_SYMBOLIC || !(value.number & ~term.number)))
            reader->failed |= !ARRAY_PUSH(&labels, (struct label){name.text, value.number});
    }
    term = add_labels(reader, term, labels.items, labels.count);
    free(labels.items);
    return term;
}

static struct term read_array(struct term_reader *reader, struct term subject, unsigned passed_over)
{
    while (passed_over--)
        term_read(reader);
    struct term size = term_read(reader);
    return size.kind == TERM_NUMBER ? (struct term){TERM_ARRAY, subject.field, size.number} : OTHER;
}

static struct term read_call(struct term_reader *reader, const char *name)
{
    if (!strcmp(name, "__get_str") || !strcmp(name, "__get_rel_str") ||
        !strcmp(name, "__get_dynamic_array") || !strcmp(name, "__get_rel_dynamic_array"))
        return read_field(reader);
    if (!strcmp(name, "__print_dynamic_array")) {
        struct term subject = read_field(reader);
        return subject.kind == TERM_FIELD && take(reader, ",") ? read_array(reader, subject, 0)
                                                               : OTHER;
    }
    struct term subject = term_read(reader);
    if (subject.kind != TERM_FIELD)
        return OTHER;
    if (!strcmp(name, "__print_flags") || !strcmp(name, "__print_flags_u64")) {
        term_read(reader);
        return read_labels(reader, (struct term){TERM_FLAGS, subject.field, subject.number});
    }
    if (!is_whole_field(subject))
        return OTHER;
    if (!strcmp(name, "__print_symbolic") || !strcmp(name, "__print_symbolic_u64"))
        return read_labels(reader, (struct term){TERM_SYMBOLIC, subject.field});
    if (!strcmp(name, "__print_hex") || !strcmp(name, "__print_hex_str"))
        return (struct term){TERM_HEX, subject.field};
    return !strcmp(name, "__print_array") ? read_array(reader, subject, 1) : OTHER;
}

static struct term read_named(struct term_reader *reader)
{
    char name[NAME_SIZE];
    take_name(reader, name);
    if (!strcmp(name, "REC") && take(reader, "->"))
        return read_field(reader);
    if (!take(reader, "("))
        return OTHER;
    uint8_t long_size = reader->format->machine.long_size;
    struct term term = OTHER;
    if (strcmp(name, "sizeof") != 0)
        term = read_call(reader, name);
    else if ((term.number =
                  c_integer_type(reader->next, strcspn(reader->next, ")["), long_size).size))
        term.kind = TERM_NUMBER;
    close_bracket(reader);
    return term;
}

static struct term convert(const struct term_reader *reader, struct term term,
                           struct integer_type type)
{
    if (type.size && term.kind == TERM_NUMBER) {
        term.number &= ftrace_mask(type.size);
        if (type.is_signed)
            term.number = ftrace_sign_extend(term.number, type.size);
    }
    bool narrows = type.size && term.kind == TERM_FIELD &&
                   type.size < reader->format->places[term.field].element_size;
    return narrows ? OTHER : term;
}

/* After an opening bracket. Only names and stars, with an operand after them, are a cast. */
static struct term read_bracketed(struct term_reader *reader)
{
    const char *start = reader->next, *end = start;
    while (c_is_name_character(*end) || *end == ' ' || *end == '*')
        end++;
    if (*end == ')' && !isdigit((unsigned char)peek(reader))) {
        struct integer_type type =
            c_integer_type(start, (size_t)(end - start), reader->format->machine.long_size);
        reader->next = end + 1;
        char next = peek(reader);
        bool is_cast =
            c_is_name_character(next) || next == '(' || next == '~' || (next == '-' && type.size);
        return is_cast ? convert(reader, read_operand(reader), type) : OTHER;
    }
    struct term term = read_expression(reader);
    return close_bracket(reader) ? term : OTHER;
}

static struct term read_unary(struct term_reader *reader)
{
    char symbol = *reader->next++;
    struct term term = read_operand(reader);
    if (term.kind != TERM_NUMBER)
        return OTHER;
    term.number = symbol == '-' ? -term.number : symbol == '~' ? ~term.number : !term.number;
    return term;
}

static struct term read_operand(struct term_reader *reader)
{
    char first = peek(reader);
    struct term term = OTHER;
    if (++reader->depth > DEPTH_MAX)
        reader->failed = true;
    else if (first == '"')
        term = read_text(reader);
    else if (isdigit((unsigned char)first))
        term = read_number(reader);
    else if (c_is_name_character(first))
        term = read_named(reader);
    else if (take(reader, "("))
        term = read_bracketed(reader);
    else if (first && strchr("-~!", first))
        term = read_unary(reader);
    reader->depth--;
    return term;
}

/* Any other operator ends the expression, which makes it TERM_OTHER. */
static int precedence(const char *text)
{
    switch (text[0]) {
    case '|':
        return text[1] != '|';
    case '&':
        return text[1] != '&' ? 2 : 0;
    case '<':
        return text[1] == '<' ? 3 : 0;
    case '+':
    case '-':
        return 4;
    default:
        return text[0] == '*' ? 5 : 0;
    }
}

static struct term combine(char symbol, struct term left, struct term right)
{
    if (right.kind != TERM_NUMBER || (symbol == '<' && right.number > 63) ||
        !(left.kind == TERM_NUMBER || (left.kind == TERM_FIELD && symbol == '&')))
        return OTHER;
    uint64_t a = left.number, b = right.number;
    left.number = symbol == '|'   ? a | b
                  : symbol == '&' ? a & b
                  : symbol == '<' ? a << b
                  : symbol == '+' ? a + b
                  : symbol == '-' ? a - b
                                  : a * b;
    return left;
}

static struct term read_binary(struct term_reader *reader, int weakest)
{
    struct term left = read_operand(reader);
    for (int level; peek(reader) && (level = precedence(reader->next)) >= weakest;) {
        char symbol = *reader->next;
        reader->next += symbol == '<' ? 2 : 1;
        left = combine(symbol, left, read_binary(reader, level + 1));
    }
    return left;
}

/* `f ? __print_flags(f, ...) : "none"` names the absence of flags, and `f & 8 ? "+" : ""` one. */
static struct term choose(struct term_reader *reader, struct term test, struct term yes,
                          struct term no)
{
    if (test.kind != TERM_FIELD || no.kind != TERM_TEXT)
        return OTHER;
    if (yes.kind == TERM_FLAGS && yes.field == test.field && yes.number == test.number)
        return add_labels(reader, yes, &(struct label){no.text, 0, test.number}, *no.text != 0);
    if (yes.kind == TERM_TEXT && *yes.text && !*no.text && __builtin_popcountll(test.number) == 1)
        return add_labels(reader, (struct term){TERM_FLAGS, test.field, test.number},
                          &(struct label){yes.text, test.number}, 1);
    return OTHER;
}

static struct term read_expression(struct term_reader *reader)
{
    struct term term = read_binary(reader, 1);
    if (reader->failed || !take(reader, "?"))
        return term;
    reader->depth++;
    struct term yes = read_expression(reader);
    term = take(reader, ":") ? choose(reader, term, yes, read_expression(reader)) : OTHER;
    reader->depth--;
    return term;
}
