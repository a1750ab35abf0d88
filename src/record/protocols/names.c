/*
 * A path mixes the names of routes with ids, tokens and addresses, and nothing marks which is
 * which. So a segment is kept only if it reads as words, such as "order-items", "SayHello" or
 * "v2". Every other segment becomes a star.
 */
#include "record/protocols/names.h"

#include <string.h>

#include "base/macros.h"

#define SEGMENT_LIMIT 80
#define WORD_LIMIT 20
/* After a segment such as "token", one this long is hidden even if it reads as words. */
#define SECRET_SIZE 10

#define LETTER(letter) (1u << ((letter) - 'a'))
#define VOWELS (LETTER('a') | LETTER('e') | LETTER('i') | LETTER('o') | LETTER('u') | LETTER('y'))
#define RARE_LETTERS (LETTER('j') | LETTER('q') | LETTER('x') | LETTER('z'))

static const char *const words_with_digits[] = {
    "2fa", "base64", "e2e", "ec2",    "h2", "http2", "i18n",   "ipv4", "ipv6",  "k8s",  "m3u8",
    "md5", "mp3",    "mp4", "oauth2", "s3", "saml2", "sha256", "utf8", "woff2", "x509",
};
static const char *const words_before_secrets[] = {
    "apikey", "confirm", "invite",  "key",      "keys",  "password", "reset",
    "secret", "secrets", "session", "sessions", "token", "tokens",   "verify",
};

void name_end_with_dots(char name[REQUEST_NAME_SIZE], size_t size)
{
    if (size > REQUEST_NAME_SIZE - sizeof "...") {
        size = REQUEST_NAME_SIZE - sizeof "...";
        while (size && (name[size] & 0xc0) == 0x80)
            size--;
    }
    memcpy(name + size, "...", sizeof "...");
}

void name_prepend(char name[REQUEST_NAME_SIZE], const char *word)
{
    size_t shift = strlen(word) + (name[0] != '\0'), size = strlen(name);
    size_t kept = MIN(size, REQUEST_NAME_SIZE - 1 - shift);
    memmove(name + shift, name, kept);
    memset(name, ' ', shift);
    memcpy(name, word, strlen(word));
    name[shift + kept] = '\0';
    if (kept < size)
        name_end_with_dots(name, shift + kept);
}

static bool is_among(const uint8_t *bytes, size_t size, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_word(bytes, size, words[i]))
            return true;
    return false;
}

/* v1, v12, v1beta2 */
static bool is_version(const uint8_t *bytes, size_t size)
{
    size_t end = 1;
    while (end < size && end < 3 && is_ascii_digit(bytes[end]))
        end++;
    if (ascii_lower(bytes[0]) != 'v' || end == 1)
        return false;
    size_t rest = size - end - (size > end && is_ascii_digit(bytes[size - 1]));
    return end == size || is_word(bytes + end, rest, "alpha") || is_word(bytes + end, rest, "beta");
}

/* For a consonant: the consonants that often follow it in a word. */
static const char *const usual_followers[] = {
    ['b'] = "blrs",    ['c'] = "chklrst",        ['d'] = "dglmrs",     ['f'] = "flrst",
    ['g'] = "ghlmnrs", ['h'] = "lmnrt",          ['j'] = "s",          ['k'] = "lns",
    ['l'] = "dflpst",  ['m'] = "blmps",          ['n'] = "cdfgklnstv", ['p'] = "dhlprst",
    ['q'] = "l",       ['r'] = "bcdfgklmnprstv", ['s'] = "chklmnpstw", ['t'] = "chlmprstw",
    ['v'] = "",        ['w'] = "hlnrs",          ['x'] = "cpt",        ['z'] = "z",
};

/* How unlike English a letter is after the one before it, which is 0 at the start of a word. */
static unsigned oddness_of(uint8_t before, uint8_t letter)
{
    uint8_t lower = letter | 0x20, lower_before = before | 0x20;
    unsigned oddness = (LETTER(lower) & RARE_LETTERS) != 0;
    if (!before || (is_ascii_upper(letter) && !is_ascii_upper(before)))
        return oddness;
    return oddness + !((LETTER(lower) | LETTER(lower_before)) & VOWELS ||
                       strchr(usual_followers[lower_before], lower));
}

/* Tells random letters from words. Short ones are often abbreviations, and get the benefit. */
static bool looks_random(const uint8_t *bytes, size_t size)
{
    size_t oddness = 0, capitals = 0, stray_capitals = 0, letters = 0, run = 0, longest_run = 0;
    for (size_t i = 0; i < size; i++) {
        run = is_ascii_letter(bytes[i]) ? run + 1 : 0;
        if (!run)
            continue;
        longest_run = MAX(longest_run, run);
        letters++;
        oddness += oddness_of(run > 1 ? bytes[i - 1] : 0, bytes[i]);
        if (is_ascii_upper(bytes[i])) {
            capitals++;
            stray_capitals +=
                i + 1 == size || !is_ascii_letter(bytes[i + 1]) || is_ascii_upper(bytes[i + 1]);
        }
    }
    bool is_mixed = capitals > 1 && capitals < letters;
    if (is_mixed)
        oddness += stray_capitals / 2 + capitals / 3;
    if (!is_mixed && longest_run > WORD_LIMIT + 4)
        return true;
    return (is_mixed ? letters >= 6 : longest_run >= 8) && oddness >= 3 && oddness * 5 > letters;
}

static bool is_hex(const uint8_t *letters, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (ascii_lower(letters[i]) > 'f')
            return false;
    return size >= 6;
}

static bool reads_as_words(const uint8_t *bytes, size_t size)
{
    size_t start = 0;
    bool has_digit = false;
    for (size_t i = 0; i <= size; i++) {
        uint8_t byte = i < size ? bytes[i] : '.';
        has_digit |= is_ascii_digit(byte);
        if (is_ascii_letter(byte) || is_ascii_digit(byte))
            continue;
        if (byte != '.' && byte != '-' && byte != '_')
            return false;
        const uint8_t *word = bytes + start;
        if (has_digit
                ? !is_version(word, i - start) &&
                      !is_among(word, i - start, words_with_digits, COUNT_OF(words_with_digits))
                : is_hex(word, i - start))
            return false;
        start = i + 1;
        has_digit = false;
    }
    return size < 6 || !looks_random(bytes, size);
}

/* The path alone. A target that is a whole URL begins with a host, and perhaps a password. */
static struct wire_text path_of(struct wire_text target)
{
    for (size_t i = 0; i < target.size; i++)
        if (target.bytes[i] == '?' || target.bytes[i] == '#')
            target = (struct wire_text){target.bytes, i};
    if (target.size && target.bytes[0] == '/')
        return target;
    const uint8_t *end = target.bytes + target.size;
    const uint8_t *host = memmem(target.bytes, target.size, "://", 3);
    if (!host)
        return (struct wire_text){end, 0};
    host += 3;
    const uint8_t *path = memchr(host, '/', (size_t)(end - host));
    /* What looks like the path may be the rest of a password that has a slash in it. */
    if (path && memchr(host, ':', (size_t)(path - host)) && memchr(path, '@', (size_t)(end - path)))
        return (struct wire_text){end, 0};
    return path ? (struct wire_text){path, (size_t)(end - path), target.is_cut}
                : (struct wire_text){(const uint8_t *)"/", 1};
}

void name_http_request(char name[REQUEST_NAME_SIZE], struct wire_text method,
                       struct wire_text target)
{
    size_t size = MIN(method.size, WORD_LIMIT);
    memcpy(name, method.bytes, size);
    if (size)
        name[size++] = ' ';
    struct wire_text path = path_of(target), previous = {path.bytes, 0};
    if (!path.size)
        name[size++] = '*';
    for (size_t slash = 0, end; slash < path.size; slash = end) {
        const uint8_t *segment = path.bytes + slash + 1;
        size_t length = SIZE_MAX; /* without matrix parameters */
        for (end = slash + 1; end < path.size && path.bytes[end] != '/'; end++)
            if (path.bytes[end] == ';')
                length = MIN(length, end - slash - 1);
        length = MIN(length, end - slash - 1);
        length = path.is_cut && end == path.size ? 0 : length;
        bool is_kept =
            length <= SEGMENT_LIMIT && reads_as_words(segment, length) &&
            !(length >= SECRET_SIZE && is_among(previous.bytes, previous.size, words_before_secrets,
                                                COUNT_OF(words_before_secrets)));
        previous = (struct wire_text){segment, length};
        if (size + 1 + (is_kept ? length : 1) >= REQUEST_NAME_SIZE) {
            name_end_with_dots(name, size);
            return;
        }
        name[size++] = '/';
        memcpy(name + size, is_kept ? (const char *)segment : "*", is_kept ? length : 1);
        size += is_kept ? length : 1;
    }
    name[size] = '\0';
    if (path.is_cut)
        name_end_with_dots(name, size);
}
