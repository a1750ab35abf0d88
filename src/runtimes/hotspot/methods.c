/* A method's name, file and lines, from the JVM's own description of its class. */
#include "base/text.h"
#include "binary/hash.h"
#include "runtimes/hotspot/jvm.h"

enum {
    SYMBOL_SIZE = 1024,
    LINE_TABLE_SIZE_MAX = 256 << 10,
    HAS_LINE_TABLE = 1,
    HIDDEN_IN_17 = 1 << 3,     /* of the method's flags */
    HIDDEN_AFTER_17 = 1 << 12, /* of those of its constant part */
    LONG_LINE_STEP = 0xff,
};

struct java_line {
    uint16_t bytecode_index, line;
};

static bool read_symbol(struct jvm *jvm, uint64_t symbol, char text[SYMBOL_SIZE])
{
    uint64_t length = symbol ? jvm_fetch(jvm, symbol, VM_SYMBOL_LENGTH) : 0;
    if (!length || length >= SYMBOL_SIZE ||
        !target_read(jvm->memory, symbol + jvm->layout.fields[VM_SYMBOL_BODY].place, text, length))
        return false;
    text[length] = '\0';
    return strlen(text) == length;
}

static bool read_pool_symbol(struct jvm *jvm, uint64_t pool, const struct hotspot_object *head,
                             uint64_t index, char text[SYMBOL_SIZE])
{
    uint64_t symbol;
    return index && index < jvm_get(jvm, head, VM_POOL_LENGTH) &&
           target_read(jvm->memory, pool + jvm->layout.sizes[VM_TYPE_POOL] + index * sizeof symbol,
                       &symbol, sizeof symbol) &&
           read_symbol(jvm, symbol, text);
}

static bool read_class_name(struct jvm *jvm, uint64_t class, char text[SYMBOL_SIZE])
{
    return read_symbol(jvm, jvm_fetch(jvm, class, VM_CLASS_NAME), text);
}

static uint32_t take_signed(const struct jvm *jvm, struct cursor *cursor)
{
    uint32_t number = hotspot_take_number(&jvm->layout, cursor);
    return (number >> 1) ^ -(number & 1);
}

/* Most steps are one byte: five bits for the bytecode, and three for the line. */
static uint32_t decode_lines(const struct jvm *jvm, struct cursor table, struct java_line *lines)
{
    uint32_t count = 0, index = 0, line = 0;
    for (uint8_t byte; (byte = cursor_byte(&table)); count++) {
        index += byte == LONG_LINE_STEP ? take_signed(jvm, &table) : byte >> 3U;
        line += byte == LONG_LINE_STEP ? take_signed(jvm, &table) : byte & 7U;
        if (lines)
            lines[count] = (struct java_line){(uint16_t)index, (uint16_t)line};
    }
    return table.failed ? 0 : count;
}

static void read_lines(struct jvm *jvm, struct java_method *method, uint64_t words)
{
    uint64_t start = method->bytecode + method->bytecode_size;
    size_t size = MIN(method->constant_part + words * 8 - start, (uint64_t)LINE_TABLE_SIZE_MAX);
    AUTO_FREE uint8_t *table = malloc(size ?: 1);
    if (!table || !target_read(jvm->memory, start, table, size))
        return;
    uint32_t count = decode_lines(jvm, cursor_over(table, size), NULL);
    struct java_line *lines = count ? jvm_allocate(jvm, count * sizeof *lines) : NULL;
    if (lines)
        method->line_count = decode_lines(jvm, cursor_over(table, size), lines);
    method->lines = lines;
}

uint32_t java_method_line(const struct java_method *method, uint32_t bytecode_index)
{
    struct java_line best = {0};
    for (uint32_t i = 0; bytecode_index < method->bytecode_size && i < method->line_count; i++) {
        struct java_line entry = method->lines[i];
        if (entry.bytecode_index == bytecode_index)
            return entry.line;
        if (entry.bytecode_index < bytecode_index && entry.bytecode_index >= best.bytecode_index)
            best = entry;
    }
    return best.line;
}

static uint64_t hash_constant_part(const struct jvm *jvm, const struct hotspot_object *part)
{
    uint64_t facts[] = {jvm_get(jvm, part, VM_CONSTANT_POOL), jvm_get(jvm, part, VM_CONSTANT_WORDS),
                        jvm_get(jvm, part, VM_CONSTANT_CODE_SIZE),
                        jvm_get(jvm, part, VM_CONSTANT_NAME)};
    return hash_bytes(facts, sizeof facts, 0);
}

static bool is_standard(const char *class)
{
    return starts_with(class, "java/") || starts_with(class, "jdk/") ||
           starts_with(class, "sun/") || starts_with(class, "com/sun/net/");
}

/* As Java prints it. A class that is generated at run time has "+0x..." where Java prints "/0x". */
static const char *keep_name(struct jvm *jvm, const char *class, const char *method, bool is_hidden)
{
    char *name = jvm_allocate(jvm, strlen(class) + strlen(method) + 2), *next = name;
    if (!name)
        return NULL;
    for (; *class; class ++) {
        *next = *class;
        if (*class == '/')
            *next = '.';
        else if (is_hidden && starts_with(class, "+0x"))
            *next = '/';
        next++;
    }
    *next++ = '.';
    memcpy(next, method, strlen(method) + 1);
    return name;
}

static struct java_method *copy_method(struct jvm *jvm, uint64_t address)
{
    struct hotspot_object head, part, pool_head;
    char class_name[SYMBOL_SIZE], name[SYMBOL_SIZE];
    if (address % 8 || !jvm_read_object(jvm, address, VM_TYPE_METHOD, &head))
        return NULL;
    uint64_t constant_part = jvm_get(jvm, &head, VM_METHOD_CONSTANT_PART);
    if (!jvm_read_object(jvm, constant_part, VM_TYPE_CONSTANT, &part))
        return NULL;
    uint64_t pool = jvm_get(jvm, &part, VM_CONSTANT_POOL);
    if (!jvm_read_object(jvm, pool, VM_TYPE_POOL, &pool_head))
        return NULL;
    uint64_t class = jvm_get(jvm, &pool_head, VM_POOL_CLASS);
    if (!read_class_name(jvm, class, class_name) ||
        !read_pool_symbol(jvm, pool, &pool_head, jvm_get(jvm, &part, VM_CONSTANT_NAME), name))
        return NULL;

    uint64_t flags = jvm_get(jvm, &part, VM_CONSTANT_FLAGS);
    /* Java's own stack traces leave these out: the glue of lambdas and of method handles. */
    bool is_hidden = jvm->layout.version == 17 ? jvm_get(jvm, &head, VM_METHOD_FLAGS) & HIDDEN_IN_17
                                               : flags & HIDDEN_AFTER_17;
    struct java_method *method = jvm_allocate(jvm, sizeof *method);
    if (!method)
        return NULL;
    *method = (struct java_method){
        .name = keep_name(jvm, class_name, name, is_hidden),
        .flags = is_hidden                 ? FRAME_MACHINERY
                 : is_standard(class_name) ? FRAME_JAVA | FRAME_STANDARD_LIBRARY
                                           : FRAME_JAVA,
        .bytecode = constant_part + jvm->layout.sizes[VM_TYPE_CONSTANT],
        .bytecode_size = (uint16_t)jvm_get(jvm, &part, VM_CONSTANT_CODE_SIZE),
        .pool_cache = jvm_get(jvm, &pool_head, VM_POOL_CACHE),
        .constant_part = constant_part,
        .class = class,
        .constant_hash = hash_constant_part(jvm, &part),
        .class_hash = hash_bytes(class_name, strlen(class_name), 0),
    };
    if (read_pool_symbol(jvm, pool, &pool_head, jvm_get(jvm, &pool_head, VM_POOL_FILE), name))
        method->file = arena_copy_text(&jvm->copies, name);
    if (flags & HAS_LINE_TABLE)
        read_lines(jvm, method, jvm_get(jvm, &part, VM_CONSTANT_WORDS));
    return method->name ? method : NULL;
}

/* A class that is loaded after another was unloaded may well have the very same addresses. */
static bool is_unchanged(struct jvm *jvm, uint64_t address, const struct java_method *method,
                         const struct hotspot_object *part)
{
    char name[SYMBOL_SIZE];
    if (hash_constant_part(jvm, part) != method->constant_hash)
        return false;
    return method->flags & FRAME_STANDARD_LIBRARY ||
           (jvm_fetch(jvm, address, VM_METHOD_CONSTANT_PART) == method->constant_part &&
            jvm_fetch(jvm, jvm_get(jvm, part, VM_CONSTANT_POOL), VM_POOL_CLASS) == method->class &&
            read_class_name(jvm, method->class, name) &&
            hash_bytes(name, strlen(name), 0) == method->class_hash);
}

/* The JDK's own classes are never unloaded. */
static uint64_t loaded_since(struct jvm *jvm, const struct java_method *method)
{
    return method->flags & FRAME_STANDARD_LIBRARY ? 0 : jvm_last_unloading(jvm);
}

const struct java_method *jvm_find_method(struct jvm *jvm, uint64_t address, uint64_t ts)
{
    struct java_method *known = map_get(&jvm->methods, address);
    if (known && known->times.checked >= ts)
        return ts >= known->times.from ? known : NULL;
    uint64_t now = clock_now();
    struct hotspot_object part;
    if (known && jvm_read_object(jvm, known->constant_part, VM_TYPE_CONSTANT, &part) &&
        is_unchanged(jvm, address, known, &part)) {
        uint64_t since = loaded_since(jvm, known);
        if (since > known->times.checked)
            known->times.from = since;
        known->times.checked = MAX(now, since);
        return ts >= known->times.from ? known : NULL;
    }
    if (known && jvm_is_gone(jvm))
        return jvm_trusts_unchecked(jvm, known->times, ts) ? known : NULL;
    struct java_method *method = copy_method(jvm, address);
    if (!method || !map_put(&jvm->methods, address, method))
        return NULL;
    uint64_t since = loaded_since(jvm, method);
    /* An agent that redefines a class frees its methods too, and nothing counts that. */
    if (known && since <= known->times.checked)
        since = now;
    method->times = (struct copy_times){since, now, now};
    return ts >= since ? method : NULL;
}
