#include "input/warnings.h"

#define WARNINGS_MAX 256

bool warnings_add(struct warnings *warnings, const char *text)
{
    char *copy = strdup(text);
    pthread_mutex_lock(&warnings->lock);
    bool is_new = copy && warnings->texts.count < WARNINGS_MAX;
    for (size_t i = 0; is_new && i < warnings->texts.count; i++)
        is_new = strcmp(warnings->texts.items[i], text) != 0;
    is_new = is_new && ARRAY_PUSH(&warnings->texts, copy);
    pthread_mutex_unlock(&warnings->lock);
    if (!is_new)
        free(copy);
    return is_new;
}

const char *warnings_get(struct warnings *warnings, size_t index)
{
    pthread_mutex_lock(&warnings->lock);
    const char *text = index < warnings->texts.count ? warnings->texts.items[index] : NULL;
    pthread_mutex_unlock(&warnings->lock);
    return text;
}

void warnings_deinit(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->texts.count; i++)
        free(warnings->texts.items[i]);
    free(warnings->texts.items);
}
