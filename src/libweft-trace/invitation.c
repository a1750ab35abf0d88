/* Reads the KEY=VALUE words of an invitation. */
#include "libweft-trace/internal.h"

/* The first value of the key, or NULL. The end of a value is a valid place to search on from. */
const char *weft_app_invitation_find(const char *invitation, const char *key, size_t *length)
{
    size_t key_length = strlen(key);
    for (const char *word = invitation; *word; word += strcspn(word, " ")) {
        word += strspn(word, " ");
        if (strncmp(word, key, key_length) == 0 && word[key_length] == '=') {
            *length = strcspn(word + key_length + 1, " ");
            return word + key_length + 1;
        }
    }
    return NULL;
}

static uint64_t read_number(const char *text)
{
    uint64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint64_t)(*text - '0');
    return number;
}

uint64_t weft_app_invitation_number(const char *invitation, const char *key)
{
    size_t length;
    const char *value = weft_app_invitation_find(invitation, key, &length);
    return value ? read_number(value) : 0;
}

/* Whether any value of the key, each a GLOB or a GLOB@LEAST_LEVEL, covers the event. */
bool weft_app_invitation_selects(const char *invitation, const char *key, const char *name,
                                 unsigned level)
{
    size_t length = 0;
    for (const char *rule = invitation;
         (rule = weft_app_invitation_find(rule + length, key, &length));) {
        size_t glob = strcspn(rule, "@ ");
        if (app_glob_matches(rule, glob, name) &&
            (glob == length || level >= read_number(rule + glob + 1)))
            return true;
    }
    return false;
}
