#include "model/filter_tree.h"

/* Where the set that opens at `open` closes, or NULL if the bracket is just a bracket. */
static const uint8_t *set_end(const uint8_t *open, const uint8_t *end)
{
    const uint8_t *first = open + 1;
    first += first < end && (*first == '!' || *first == '^');
    return end - first > 1 ? memchr(first + 1, ']', (size_t)(end - first - 1)) : NULL;
}

static bool set_holds(const uint8_t *next, const uint8_t *close, uint8_t byte)
{
    bool inverted = *next == '!' || *next == '^';
    for (next += inverted; next < close; next++) {
        uint8_t low = *next;
        if (close - next > 2 && next[1] == '-')
            next += 2;
        if (byte >= low && byte <= *next)
            return !inverted;
    }
    return inverted;
}

const uint8_t *filter_glob_element(const uint8_t *pattern, const uint8_t *end, uint8_t byte)
{
    const uint8_t *close = *pattern == '[' ? set_end(pattern, end) : NULL;
    if (close)
        return set_holds(pattern + 1, close, byte) ? close + 1 : NULL;
    if (*pattern == '?')
        return pattern + 1;
    pattern += *pattern == '\\' && pattern + 1 < end;
    return *pattern == byte ? pattern + 1 : NULL;
}

/* Only the latest star is ever tried again, so the work is at most the product of the lengths. */
bool filter_glob(const struct scalar *pattern, const struct scalar *text)
{
    const uint8_t *next = (const uint8_t *)(pattern->length ? pattern->text : "");
    const uint8_t *end = next + pattern->length;
    const uint8_t *after_star = NULL;
    uint32_t star_reach = 0;
    for (uint32_t at = 0; next < end || at < text->length;) {
        if (next < end && *next == '*') {
            after_star = ++next;
            star_reach = at;
            continue;
        }
        next = next < end && at < text->length
                   ? filter_glob_element(next, end, (uint8_t)text->text[at++])
                   : NULL;
        if (next)
            continue;
        if (!after_star || star_reach == text->length)
            return false;
        next = after_star;
        at = ++star_reach;
    }
    return true;
}
