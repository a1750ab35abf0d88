/* Sites that are made at run time. */
#include <errno.h>

#include "libweft-trace/internal.h"

#define BUCKETS 1024
#define SLAB_SIZE 65536U
#define TEXT_SIZE_MAX 4096U

struct defined_site {
    struct defined_site *next;
    uint64_t hash;
    struct weft_trace_site site;
    struct weft_trace_definition_ definition; /* its types and text follow */
};

struct definition_draft {
    uint8_t types[APP_FIELDS_MAX + 1];
    size_t type_count;
    char text[TEXT_SIZE_MAX];
    size_t text_size;
};

static struct defined_site *buckets[BUCKETS];

static bool add_word(struct definition_draft *draft, const char *prefix, const char *word,
                     size_t length)
{
    if (strlen(prefix) + length >= sizeof(draft->text) - draft->text_size)
        return false;
    char *out = stpcpy(draft->text + draft->text_size, prefix);
    memcpy(out, word, length);
    out[length] = '\0';
    draft->text_size += strlen(prefix) + length + 1;
    return true;
}

/* 0 for a type that is unknown, or that cannot be described in this way. */
static uint8_t parse_type(const char *text, size_t length)
{
    bool array = length > 2 && memcmp(text + length - 2, "[]", 2) == 0;
    length -= array ? 2 : 0;
    for (unsigned type = 1; type <= (array ? WEFT_TRACE_F64 : WEFT_TRACE_BYTES); type++) {
        const char *name = app_type_name(type);
        if (name && strlen(name) == length && memcmp(name, text, length) == 0)
            return type == WEFT_TRACE_ENUM ? 0 : (uint8_t)(type + (array ? WEFT_TRACE_ARRAY : 0));
    }
    return 0;
}

static bool add_fields(struct definition_draft *draft, const char *fields)
{
    while (*(fields += strspn(fields, " ,"))) {
        size_t name = strcspn(fields, ": ,"), length = strcspn(fields, " ,");
        if (!name || name == length || draft->type_count == APP_FIELDS_MAX)
            return false;
        uint8_t type = parse_type(fields + name + 1, length - name - 1);
        if (!type || !add_word(draft, "", fields, name))
            return false;
        draft->types[draft->type_count++] = type;
        fields += length;
    }
    draft->types[draft->type_count] = 0;
    return true;
}

static bool make_draft(struct definition_draft *draft, const char *name, const char *fields,
                       const char *file)
{
    draft->type_count = draft->text_size = 0;
    const char *colon = strchr(name, ':');
    const char *provider = colon ? name : "app";
    size_t provider_length = colon ? (size_t)(colon - name) : strlen(provider);
    name = colon ? colon + 1 : name;
    return provider_length && *name && add_word(draft, "", provider, provider_length) &&
           add_word(draft, "0", name, strlen(name)) && add_word(draft, "", file, strlen(file)) &&
           add_fields(draft, fields);
}

static struct defined_site *allocate(size_t size)
{
    static uint8_t *slab;
    static size_t used;
    if (!slab || used + size > SLAB_SIZE) {
        slab = weft_app_map(SLAB_SIZE, -1);
        used = 0;
    }
    if (!slab)
        return NULL;
    used += app_padded(size);
    return (struct defined_site *)(slab + used - app_padded(size));
}

static struct weft_trace_site *find(uint64_t hash)
{
    for (struct defined_site *known = LOAD(buckets[hash % BUCKETS]); known; known = known->next)
        if (known->hash == hash)
            return &known->site;
    return NULL;
}

static struct weft_trace_site *create(uint64_t hash, const struct weft_trace_definition_ *head,
                                      const struct definition_draft *draft)
{
    struct defined_site *made = allocate(sizeof(*made) + draft->type_count + 1 + draft->text_size);
    if (!made)
        return NULL;
    made->definition = *head;
    made->definition.text_size = (uint16_t)draft->text_size;
    memcpy(mempcpy(made + 1, draft->types, draft->type_count + 1), draft->text, draft->text_size);
    made->site.gate = made->definition.magic;
    made->site.definition = &made->definition;
    made->hash = hash;
    made->next = buckets[hash % BUCKETS];
    STORE(buckets[hash % BUCKETS], made);
    return &made->site;
}

struct weft_trace_site *weft_app_define(int kind, int level, const char *name, const char *fields,
                                        const char *file, int line)
{
    static struct definition_draft draft;
    if (!name || kind < 0 || kind > UINT8_MAX || level < 0 || level > UINT8_MAX || line < 0)
        return NULL;
    fields = fields ? fields : "";
    file = file ? file : "";
    struct weft_trace_definition_ head = {
        {WEFT_MAGIC_0_, WEFT_MAGIC_1_}, (uint32_t)line, 0, (uint8_t)kind, (uint8_t)level};
    uint64_t hash =
        weft_app_hash((uint64_t)line << 16 | (uint64_t)kind << 8 | (uint64_t)level, "", 1);
    hash = weft_app_hash(hash, name, strlen(name) + 1);
    hash = weft_app_hash(hash, fields, strlen(fields) + 1);
    hash = weft_app_hash(hash, file, strlen(file));
    struct weft_trace_site *site = find(hash);
    if (site)
        return site;

    int saved_errno = errno;
    sigset_t signals;
    weft_app_lock(&signals);
    site = find(hash);
    if (!site && make_draft(&draft, name, fields, file))
        site = create(hash, &head, &draft);
    weft_app_unlock(&signals);
    errno = saved_errno;
    return site;
}
