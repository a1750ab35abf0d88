/*
 * A command line has no grammar that all programs share, so secrets are found by their looks:
 *
 *   - by a name:     --password=x   --token x   PGPASSWORD=x   ?api_key=x   Authorization: x
 *   - by a place:    postgres://user:x@host
 *   - by a program:  mysql -px   curl -u user:x
 *   - by a prefix:   ghp_x
 *
 * One word may hold a whole command, as after `sh -c` or in a process's own title. So each word is
 * also split and unquoted as a shell would do it, and searched again. Every letter remembers its
 * place in the stored word, where it is marked; at the end each marked stretch becomes MASKED.
 *
 * To mask too much only costs some detail, so a doubtful case is masked.
 */
#include "model/secrets.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/macros.h"

enum {
    NESTING_MAX = 8,
    NAME_LENGTH_MAX = 96,
    TOKEN_LENGTH_LEAST = 20, /* of one that is known only by its prefix, or by its place in a URL */
};

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define QUOTES "'\""
#define COMMAND_ENDS ";&|\n"

/* A stored word, or an unquoted part of one. */
struct phrase {
    char *text;
    uint32_t *places; /* of each letter, in the stored word */
    size_t length;
    bool *is_secret; /* by place */
    bool is_cut;
    bool is_script; /* so a value ends where the shell would end it */
};

/* Programs that take a secret after a one-letter option. */
static const struct short_option {
    const char *program; /* an extended glob */
    char letter;
    bool is_attached; /* always: a word after the bare option is something else */
    char after;       /* the secret follows this character, as in user:x */
    bool comes_once;  /* a later one belongs to the command that this program runs */
} short_options[] = {
    {"@(mysql*|mariadb*|7z?([arz])|?(un)rar)", 'p', .is_attached = true},
    {"@(mongo*|cqlsh|login|useradd|usermod|influx)", 'p'},
    {"sshpass", 'p', .comes_once = true},
    {"@(redis|valkey|keydb)-@(cli|benchmark)", 'a'},
    {"@(?(un)zip|sqlcmd|bcp|ipmitool|mosquitto_*|ssh-keygen)", 'P'},
    {"ssh-keygen", 'N'},
    {"ldap*", 'w'},
    {"openssl", 'k'},
    {"openssl", 'K'},
    {"curl", 'b'},
    {"curl", 'u', .after = ':'},
    {"curl", 'U', .after = ':'},
    {"@(smbclient|rpcclient)", 'U', .after = '%'},
};

/* What the words so far say of those to come. */
struct command_context {
    uint32_t options; /* a bit for each of short_options whose program has been named */
    bool expects_secret;
    char secret_after;
    bool expects_script;
};

static bool is_one_of(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool is_name_letter(char letter)
{
    return isalnum((unsigned char)letter) || is_one_of(letter, "_-.");
}

static char letter_at(const struct phrase *phrase, size_t at)
{
    return at < phrase->length ? phrase->text[at] : '\0';
}

static size_t find_any(const struct phrase *phrase, size_t at, const char *letters)
{
    while (at < phrase->length && !is_one_of(phrase->text[at], letters))
        at++;
    return at;
}

static size_t skip_any(const struct phrase *phrase, size_t at, const char *letters)
{
    while (is_one_of(letter_at(phrase, at), letters))
        at++;
    return at;
}

static size_t skip_name(const struct phrase *phrase, size_t at)
{
    while (is_name_letter(letter_at(phrase, at)))
        at++;
    return at;
}

static bool has_at(const struct phrase *phrase, size_t at, const char *text)
{
    return at + strlen(text) <= phrase->length &&
           !strncasecmp(phrase->text + at, text, strlen(text));
}

static bool is_exactly(const struct phrase *phrase, const char *text)
{
    return phrase->length == strlen(text) && has_at(phrase, 0, text);
}

static void mark(const struct phrase *phrase, size_t from, size_t to)
{
    if (from < to)
        memset(phrase->is_secret + phrase->places[from], true,
               phrase->places[to - 1] - phrase->places[from] + 1);
}

/* Whether one of the list's words, each of which has a space after it, ends the name. */
static bool ends_with_any(const char *name, size_t length, const char *list)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        size_t size = (size_t)(end - list);
        if (size <= length && name[length - 1] == end[-1] &&
            !memcmp(name + length - size, list, size))
            return true;
    }
    return false;
}

static bool is_secret_name(const struct phrase *phrase, size_t from, size_t to)
{
    /* In lower case, with _ before each part: "--dbPassword2" is "_db_password". */
    char name[2 * NAME_LENGTH_MAX + 2] = "_";
    size_t length = 1;
    for (size_t at = MAX(from, to - MIN(to, (size_t)NAME_LENGTH_MAX)); at < to; at++) {
        unsigned char letter = (unsigned char)phrase->text[at];
        bool is_hump = at > from && isupper(letter) && islower((unsigned char)phrase->text[at - 1]);
        if ((is_hump || !isalpha(letter)) && name[length - 1] != '_')
            name[length++] = '_';
        if (isalpha(letter))
            name[length++] = (char)tolower(letter);
    }
    length -= name[length - 1] == '_';
    name[length] = '\0';
    /* These say where a secret is kept, or whether to ask for one. */
    if (!strncmp(name, "_no_", 4) || !strncmp(name, "_ask_", 5) || !strncmp(name, "_skip_", 6) ||
        ends_with_any(name, length,
                      "file _path _dir _stdin _fd _env _name _type _mode _url _ttl _jar bypass "))
        return false;
    if (ends_with_any(name, length,
                      "pass pwd _pw _key apikey accesskey secretkey privatekey authkey auth _pin "
                      "_sig _signature _psk _jwt _bearer _passin _passout _creds "))
        return true;
    for (size_t end = 1; end <= length; end++)
        if ((end == length || name[end] == '_') &&
            ends_with_any(name, end,
                          "password passwd passphrase secret token credential credentials "
                          "authorization cookie "))
            return true;
    return false;
}

/* `at` is an opening quote. Returns the place of the closing one, or the end. */
static size_t find_closing(const struct phrase *phrase, size_t at)
{
    char quote = phrase->text[at++];
    while (at < phrase->length && phrase->text[at] != quote)
        at += 1 + (phrase->text[at] == '\\');
    return MIN(at, phrase->length);
}

/* Marks the value that follows a secret's name. Returns where to search on. */
static size_t mark_value(const struct phrase *phrase, size_t name, size_t name_end)
{
    size_t sign = skip_any(phrase, skip_any(phrase, name_end, QUOTES), " ");
    size_t value = skip_any(phrase, sign + 1, " "), end;
    char before = name ? phrase->text[name - 1] : '\0';
    bool is_assigned = letter_at(phrase, sign) == '=';
    bool is_labelled = letter_at(phrase, sign) == ':' && !has_at(phrase, sign, "://");
    if (!is_assigned && !is_labelled) {
        /* SQL has PASSWORD 'x'. */
        value = skip_any(phrase, name_end, " ");
        if (value == name_end || !is_one_of(letter_at(phrase, value), QUOTES))
            return name_end;
    }
    /* A host and its port, and the shell's own variable for its folder. */
    if (is_labelled ? value == sign + 1 && phrase->length - value <= strlen("65535") &&
                          skip_any(phrase, value, DIGITS) == phrase->length
                    : has_at(phrase, name, "PWD=/") || has_at(phrase, name, "OLDPWD=/"))
        return name_end;
    if (!name && !phrase->is_script && sign == name_end) {
        end = phrase->length;
    } else if (is_one_of(letter_at(phrase, value), QUOTES)) {
        end = find_closing(phrase, value++);
    } else if (is_labelled && is_one_of(before, "=\n")) {
        end = find_any(phrase, value, "\r\n");
    } else if (is_labelled || (sign == name_end && value > sign + 1)) {
        return name_end;
    } else {
        end = find_any(phrase, value,
                       is_one_of(before, "?&") ? "&" SPACES QUOTES
                       : phrase->is_script     ? COMMAND_ENDS SPACES QUOTES
                       : before == ';'         ? ";"
                                               : SPACES);
    }
    mark(phrase, value, end);
    return MAX(end, name_end);
}

static bool has_token_prefix(const struct phrase *phrase, size_t from, size_t to)
{
    static const char *const prefixes[] = {
        "ghp_", "gho_",     "ghs_",  "ghu_",  "github_pat_", "glpat-",
        "sk-",  "sk_live_", "xoxb-", "xoxp-", "hvs.",        "eyJ",
    };
    for (size_t i = 0; to - from >= TOKEN_LENGTH_LEAST && i < COUNT_OF(prefixes); i++)
        if (!memcmp(phrase->text + from, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

static void mark_named(const struct phrase *phrase)
{
    for (size_t at = 0, end; at < phrase->length; at = MAX(end, at + 1)) {
        end = skip_name(phrase, at);
        if (has_token_prefix(phrase, at, end))
            mark(phrase, at, end);
        else if (has_at(phrase, at, "identified by "))
            end = mark_value(phrase, at, at + strlen("identified by"));
        else if (end > at && is_one_of(letter_at(phrase, end), "=: " QUOTES) &&
                 is_secret_name(phrase, at, end))
            end = mark_value(phrase, at, end);
    }
}

/* `from` is where a URL may have "user:x@". People put any character in x, so the last @ counts. */
static size_t mark_user_information(const struct phrase *phrase, size_t from)
{
    size_t colon = find_any(phrase, from, ":/?#[" SPACES), port_end = colon + 1;
    if (letter_at(phrase, colon) != ':') {
        const char *sign = memrchr(phrase->text + from, '@', colon - from);
        if (sign && sign - (phrase->text + from) >= TOKEN_LENGTH_LEAST)
            mark(phrase, from, (size_t)(sign - phrase->text));
        return colon;
    }
    port_end = skip_any(phrase, port_end, DIGITS);
    if (port_end > colon + 1 && is_one_of(letter_at(phrase, port_end), "/,"))
        return port_end;
    size_t end = find_any(phrase, colon, SPACES);
    const char *sign = memrchr(phrase->text + colon, '@', end - colon);
    if (sign)
        mark(phrase, colon + 1, (size_t)(sign - phrase->text));
    else if (phrase->is_cut && end == phrase->length)
        mark(phrase, colon + 1, end);
    return sign ? (size_t)(sign - phrase->text) : end;
}

static void mark_urls(const struct phrase *phrase)
{
    size_t start = 0, colon = 0;
    for (size_t at = 0; at < phrase->length; at++) {
        char letter = phrase->text[at];
        if (letter == ':' && has_at(phrase, at, "://"))
            at = mark_user_information(phrase, at + strlen("://")) - 1;
        else if (letter == ':' && colon <= start)
            colon = at + 1;
        else if (is_one_of(letter, SPACES))
            start = at;
        /* Go's drivers have no scheme: user:x@tcp(host)/database. */
        else if (letter == '@' && colon > start &&
                 (has_at(phrase, at, "@tcp(") || has_at(phrase, at, "@unix(")))
            mark(phrase, colon, at);
    }
}

static void mark_after(const struct phrase *word, size_t from, char after)
{
    mark(word, after ? find_any(word, from, (char[]){after, '\0'}) + 1 : from, word->length);
}

static void follow_short_options(struct command_context *context, const struct phrase *word)
{
    for (size_t i = 0; i < COUNT_OF(short_options); i++) {
        const struct short_option *option = &short_options[i];
        if (!(context->options >> i & 1))
            continue;
        bool is_first = letter_at(word, 1) == option->letter;
        /* As in "curl -su", and in "curl --user". */
        bool is_last = word->length <= 5 && word->text[word->length - 1] == option->letter &&
                       letter_at(word, 1) != '-';
        bool is_long = option->after &&
                       (has_at(word, 0, "--user") || has_at(word, 0, "--proxy-user")) &&
                       !has_at(word, 0, "--user-");
        if (!is_first && !is_last && !is_long)
            continue;
        if (is_long ? find_any(word, 0, "=") < word->length : is_first && word->length > 2) {
            mark_after(word, 2, option->after);
        } else if (!option->is_attached) {
            context->expects_secret = true;
            context->secret_after = option->after;
        }
        if (option->comes_once)
            context->options &= ~(1U << i);
    }
}

/* Any word may name the program, as after sudo or "docker exec". */
static void note_program(struct command_context *context, const struct phrase *word)
{
    char name[24] = "";
    size_t start = word->length;
    while (start && is_name_letter(word->text[start - 1]))
        start--;
    if (word->length - start >= sizeof name || (start && !is_one_of(word->text[start - 1], "/(`")))
        return;
    memcpy(name, word->text + start, word->length - start);
    for (size_t i = 0; i < COUNT_OF(short_options); i++)
        if (fnmatch(short_options[i].program, name, FNM_EXTMATCH) == 0)
            context->options |= 1U << i;
}

/* "--token" and "Authorization:" do, and "aws_secret_access_key". A plain "token" is a command. */
static bool announces_secret(const struct phrase *word)
{
    size_t end = skip_name(word, 0);
    if (is_exactly(word, "bearer") || is_exactly(word, "requirepass") ||
        is_exactly(word, "masterauth") || (word->length == 4 && !memcmp(word->text, "AUTH", 4)))
        return true;
    bool is_name = end == word->length ? word->text[0] == '-' || (memchr(word->text, '_', end) &&
                                                                  !memchr(word->text, '.', end))
                                       : end + 1 == word->length && word->text[end] == ':';
    return is_name && is_secret_name(word, 0, end);
}

static void search_word(struct command_context *context, struct phrase word, unsigned depth);

/* Takes the shell's next word, and removes its quoting in place. */
static struct phrase take_shell_word(const struct phrase *script, size_t *at)
{
    struct phrase word = {script->text + *at, script->places + *at, 0, script->is_secret};
    for (char quote = '\0'; *at < script->length; ++*at) {
        char letter = script->text[*at];
        if (!quote && is_one_of(letter, SPACES COMMAND_ENDS))
            break;
        if (quote ? letter == quote : is_one_of(letter, QUOTES)) {
            quote = quote ? '\0' : letter;
            continue;
        }
        if (letter == '\\' && quote != '\'' && *at + 1 < script->length &&
            script->text[++*at] == '\n')
            continue;
        word.text[word.length] = script->text[*at];
        word.places[word.length++] = script->places[*at];
    }
    word.is_cut = script->is_cut && *at == script->length;
    return word;
}

static void search_as_script(const struct phrase *script, unsigned depth)
{
    struct command_context context = {0};
    for (size_t at = 0; at < script->length; at++) {
        search_word(&context, take_shell_word(script, &at), depth);
        if (is_one_of(letter_at(script, at), COMMAND_ENDS))
            context = (struct command_context){0};
    }
}

/* It leaves the word's text in disorder. */
static void search_word(struct command_context *context, struct phrase word, unsigned depth)
{
    if (!word.length)
        return;
    struct command_context before = *context;
    *context = (struct command_context){before.options};
    if (before.expects_secret && !has_at(&word, 0, "--")) {
        context->expects_secret = is_exactly(&word, "bearer") || is_exactly(&word, "basic");
        if (!context->expects_secret)
            mark_after(&word, 0, before.secret_after);
    }
    bool is_option = word.text[0] == '-';
    word.is_script = before.expects_script && !is_option;
    context->expects_script = is_option && word.length <= 5 && word.text[word.length - 1] == 'c';
    context->expects_secret |= announces_secret(&word);
    if (is_option)
        follow_short_options(context, &word);
    else
        note_program(context, &word);
    mark_named(&word);
    mark_urls(&word);
    if (depth < NESTING_MAX && find_any(&word, 0, SPACES QUOTES COMMAND_ENDS) < word.length)
        search_as_script(&word, depth + 1);
}

static struct value replace_marked(struct value word, const bool *is_secret, struct arena *arena)
{
    if (!memchr(is_secret, true, word.length))
        return word;
    char *text = arena_allocate(arena, word.length + (word.length / 2 + 1) * strlen(MASKED));
    if (!text)
        return value_text(MASKED);
    char *out = text;
    for (size_t at = 0; at < word.length; at++) {
        if (!is_secret[at])
            *out++ = word.data[at];
        else if (!at || !is_secret[at - 1])
            out = mempcpy(out, MASKED, strlen(MASKED));
    }
    return (struct value){.data = text, .length = (uint32_t)(out - text), .state = word.state};
}

void mask_secrets(struct value *words, size_t count, struct arena *arena)
{
    struct command_context context = {0};
    for (struct value *word = words; word < words + count; word++) {
        /* A word that could not be read may have been any program, or any option. */
        if (!value_exists(word))
            context = (struct command_context){UINT32_MAX, .expects_secret = word > words};
        if (!value_exists(word) || !word->length) {
            context.expects_secret &= !value_exists(word);
            continue;
        }
        struct phrase phrase = {
            arena_copy(arena, word->data, word->length),
            arena_allocate(arena, word->length * sizeof *phrase.places),
            word->length,
            arena_allocate(arena, word->length),
            word->state == VALUE_TRUNCATED,
        };
        if (!phrase.text || !phrase.places || !phrase.is_secret) {
            *word = value_text(MASKED);
            context.expects_secret = true;
            continue;
        }
        for (uint32_t at = 0; at < word->length; at++)
            phrase.places[at] = at;
        search_word(&context, phrase, 0);
        *word = replace_marked(*word, phrase.is_secret, arena);
    }
}

struct value command_line(struct value words, bool keeps_secrets, struct arena *arena)
{
    /* A process that has given itself a title pads it with NUL bytes. */
    while (words.length && !words.data[words.length - 1])
        words.length--;
    size_t count = 1, size = 0;
    for (size_t at = 0; at < words.length; at++)
        count += !words.data[at];
    struct value *list = words.length ? arena_allocate(arena, count * sizeof *list) : NULL;
    if (!list)
        return value_missing(VALUE_UNKNOWN);
    for (size_t i = 0, at = 0; i < count; at += list[i++].length + 1)
        list[i] = value_bytes(words.data + at, strnlen(words.data + at, words.length - at));
    list[count - 1].state = words.state;
    if (!keeps_secrets)
        mask_secrets(list, count, arena);
    for (size_t i = 0; i < count; i++)
        size += list[i].length + 1;
    char *line = arena_allocate(arena, size), *out = line;
    if (!line)
        return value_missing(VALUE_UNKNOWN);
    for (size_t i = 0; i < count; i++) {
        out = mempcpy(out, list[i].data, list[i].length);
        *out++ = i + 1 < count ? ' ' : '\0';
    }
    return (struct value){.data = line, .length = (uint32_t)size - 1, .state = words.state};
}
