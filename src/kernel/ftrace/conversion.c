#include "kernel/ftrace/conversion.h"

#include <ctype.h>
#include <string.h>

#include "base/macros.h"

static int take_amount(const char **text, int otherwise)
{
    if (**text == '*') {
        ++*text;
        return CONVERSION_FROM_ARGUMENT;
    }
    if (!isdigit((unsigned char)**text))
        return otherwise;
    int amount = 0;
    for (; isdigit((unsigned char)**text); ++*text)
        amount = MIN(amount * 10 + (**text - '0'), CONVERSION_WIDTH_MAX);
    return amount;
}

static uint8_t take_size(const char **text, uint8_t long_size)
{
    char letter = **text;
    if (!letter || !strchr("hlLzZt", letter))
        return 4;
    bool doubled = *++*text == letter;
    *text += doubled;
    if (letter == 'h')
        return doubled ? 1 : 2;
    return doubled || letter == 'L' ? 8 : long_size;
}

bool conversion_find(const char *text, uint8_t long_size, struct conversion *conversion)
{
    text = strchr(text, '%');
    if (!text)
        return false;
    *conversion = (struct conversion){.start = text++, .precision = CONVERSION_UNSET};
    for (size_t count = 0; *text && strchr("-+ #0", *text); text++)
        if (!strchr(conversion->flags, *text))
            conversion->flags[count++] = *text;
    conversion->width = take_amount(&text, CONVERSION_UNSET);
    if (*text == '.') {
        text++;
        conversion->precision = take_amount(&text, 0);
    }
    conversion->size = take_size(&text, long_size);
    conversion->letter = *text;
    text += *text != 0;
    if (conversion->letter == 'p') {
        conversion->size = long_size;
        for (size_t count = 0; isalnum((unsigned char)*text); text++)
            if (count + 1 < sizeof conversion->extension)
                conversion->extension[count++] = *text;
    }
    conversion->end = text;
    return true;
}

bool conversion_is_symbol(const struct conversion *conversion)
{
    const char *extension = conversion->extension;
    /* %pf and %pF were symbols until Linux 5.5, which began to use %pfw for something else. */
    return extension[0] && strchr("sSfFB", extension[0]) && extension[1] != 'w';
}
