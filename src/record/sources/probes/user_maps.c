#include "record/sources/probes/user_maps.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/units.h"
#include "model/bpf_maps.h"
#include "probe/user/stored_type.h"

#define LOST_UPDATES "weft_lost_updates" /* of <weft/bpf.h> */

enum {
    BATCH_BYTES = 1 << 20,
    BATCH_LEAST = 256,         /* a batch must hold any one bucket of a hash table */
    ENTRY_OVERHEAD = 64,       /* of a hash table, in the kernel */
    ENTRY_BYTES_MAX = 1 << 20, /* with the copies of all CPUs */
};

/* A map, or one variable in the map of a data section. */
struct user_table {
    const struct bpf_map *map;
    const char *name;
    bool is_global, is_array, told_of_room;
    uint32_t key_size, copies, stride;
    struct stored_type key, value;
    struct field fields[3];
    struct attribute object;
    struct event_type type, announcement;
};

static const struct field announcement_fields[MAP_FIELD_COUNT] = {
    {"name", KIND_STRING},
    {"kind", KIND_STRING},
    {"entries", KIND_UNSIGNED},
    {"max_entries", KIND_UNSIGNED},
};

static bool is_per_cpu(enum bpf_map_type type)
{
    return type == BPF_MAP_TYPE_PERCPU_HASH || type == BPF_MAP_TYPE_LRU_PERCPU_HASH ||
           type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

static bool is_array(enum bpf_map_type type)
{
    return type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

static bool can_be_listed(enum bpf_map_type type)
{
    return is_per_cpu(type) || is_array(type) || type == BPF_MAP_TYPE_HASH ||
           type == BPF_MAP_TYPE_LRU_HASH || type == BPF_MAP_TYPE_LPM_TRIE;
}

static uint32_t copies_of(const struct bpf_map *map)
{
    return is_per_cpu(bpf_map__type(map)) ? (uint32_t)MAX(libbpf_num_possible_cpus(), 1) : 1;
}

struct error *user_maps_check_room(const struct user_maps *maps, const struct user_objects *all)
{
    double total = 0;
    for (size_t i = 0; i < all->objects.count; i++) {
        const struct bpf_map *map;
        bpf_object__for_each_map(map, all->objects.items[i]->object)
        {
            enum bpf_map_type type = bpf_map__type(map);
            double entry = (double)bpf_map__value_size(map) * copies_of(map) +
                           (is_array(type) ? 0 : (double)bpf_map__key_size(map) + ENTRY_OVERHEAD);
            total += bpf_map__max_entries(map) * (type == BPF_MAP_TYPE_RINGBUF ? 1 : entry);
            /* As much again is needed to read a map, and the targets must keep some. */
            if (total > (double)session_target_memory(maps->session) / 4)
                return error_usage("%s: with '%s', the maps would take %s, which is over a quarter "
                                   "of the memory that is left\ngive it fewer entries",
                                   all->objects.items[i]->path, bpf_map__name(map),
                                   format_size((uint64_t)MIN(total, 1e18)).text);
        }
    }
    return NULL;
}

static struct user_table *add_table(struct user_maps *maps, const struct user_object *object,
                                    const struct bpf_map *map, const char *name)
{
    struct user_table *table = arena_allocate(&maps->arena, sizeof *table);
    if (!table || !ARRAY_PUSH(&maps->tables, table))
        return NULL;
    uint32_t size = bpf_map__value_size(map);
    *table = (struct user_table){
        map,
        name,
        bpf_map__is_internal(map),
        is_array(bpf_map__type(map)),
        .key_size = bpf_map__key_size(map),
        .copies = copies_of(map),
        .stride = is_per_cpu(bpf_map__type(map)) ? ALIGN_UP(size, 8U) : size,
        .fields = {{"key"}, {"value"}},
        .object = {ATTRIBUTE_BPF_OBJECT, basename(object->path)},
    };
    char text[256];
    snprintf(text, sizeof text, "%s%s", table->is_global ? GLOBAL_PREFIX : MAP_ENTRY_PREFIX, name);
    table->type = (struct event_type){arena_copy_text(&maps->arena, text), table->is_global ? 1 : 2,
                                      table->fields + table->is_global, 1, &table->object};
    table->announcement =
        (struct event_type){EVENT_MAP, FIELDS(announcement_fields), 1, &table->object};
    return table->type.name ? table : NULL;
}

/* A map that gives only sizes has no types. Its words are then shown as numbers. */
static struct ctype *type_of(struct user_maps *maps, struct user_object *object, uint32_t id,
                             uint32_t size)
{
    if (id && object->types.btf)
        return btf_types_get(&object->types, id);
    return size == 4 || size == 8 ? ctype_integer(&maps->arena, size, false) : NULL;
}

static bool fits_an_event(const struct user_maps *maps, const char *name, uint64_t size)
{
    if (size > ENTRY_BYTES_MAX)
        session_warn(maps->session, "'%s' is not written to the trace: a value of it has over %s",
                     name, format_size(ENTRY_BYTES_MAX).text);
    return size <= ENTRY_BYTES_MAX;
}

static bool add_map(struct user_maps *maps, struct user_object *object, const struct bpf_map *map)
{
    uint32_t size = bpf_map__value_size(map);
    if (!fits_an_event(maps, bpf_map__name(map), (uint64_t)size * copies_of(map)))
        return true;
    struct user_table *table = add_table(maps, object, map, bpf_map__name(map));
    if (!table ||
        !stored_type_init(&table->key, &table->fields[0],
                          type_of(maps, object, bpf_map__btf_key_type_id(map), table->key_size),
                          table->key_size, &maps->arena) ||
        !stored_type_init(&table->value, &table->fields[1],
                          type_of(maps, object, bpf_map__btf_value_type_id(map), size), size,
                          &maps->arena))
        return false;
    if (is_per_cpu(bpf_map__type(map))) {
        table->fields[2] =
            (struct field){"per_cpu", KIND_SEQUENCE, DISPLAY_HIDDEN, ELEMENT(table->fields[1])};
        table->type.field_count++;
    }
    return true;
}

static bool add_globals(struct user_maps *maps, struct user_object *object,
                        const struct bpf_map *map)
{
    const struct btf *types = object->types.btf;
    const struct btf_type *section =
        types ? btf__type_by_id(types, bpf_map__btf_value_type_id(map)) : NULL;
    if (!section || !btf_is_datasec(section)) {
        session_warn(maps->session,
                     "the variables of %s are not written to the trace: compile it "
                     "with -g, which describes them",
                     object->path);
        return true;
    }
    for (size_t i = 0; i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(section)[i];
        const struct btf_type *variable = btf__type_by_id(types, place->type);
        if (!variable || !btf_is_var(variable) || !place->size ||
            (uint64_t)place->offset + place->size > bpf_map__value_size(map))
            continue;
        const char *name = btf__name_by_offset(types, variable->name_off);
        if (!fits_an_event(maps, name, place->size))
            continue;
        struct user_table *table = add_table(maps, object, map, name);
        if (!table || !stored_type_init(&table->value, &table->fields[1],
                                        btf_types_get(&object->types, variable->type), place->size,
                                        &maps->arena))
            return false;
        table->value.bit_offset = place->offset * UINT64_C(8);
    }
    return true;
}

struct error *user_maps_init(struct user_maps *maps, struct user_objects *all)
{
    for (size_t i = 0; i < all->objects.count; i++) {
        struct user_object *object = all->objects.items[i];
        const struct bpf_map *map;
        bpf_object__for_each_map(map, object->object)
        {
            bool is_global = bpf_map__is_internal(map);
            if (is_global && bpf_map__map_flags(map) & BPF_F_RDONLY_PROG)
                continue;
            if (!can_be_listed(bpf_map__type(map)))
                session_warn(
                    maps->session, "the map '%s' is not written to the trace: it is of the kind %s",
                    bpf_map__name(map), libbpf_bpf_map_type_str(bpf_map__type(map)) ?: "?");
            else if (!(is_global ? add_globals : add_map)(maps, object, map))
                return error_no_memory();
        }
    }
    return NULL;
}

void user_maps_deinit(struct user_maps *maps)
{
    free(maps->tables.items);
    arena_deinit(&maps->arena);
}

struct map_contents {
    const struct bpf_map *map;
    struct buffer keys, values;
    size_t count;
};

static void contents_deinit(struct map_contents *contents)
{
    buffer_deinit(&contents->keys);
    buffer_deinit(&contents->values);
}

/* An array has all its entries from the start. Those that are still zero are left out. */
static void keep_entries(const struct user_table *table, struct map_contents *contents,
                         const uint8_t *keys, const uint8_t *values, size_t count)
{
    size_t size = (size_t)table->stride * table->copies;
    for (size_t i = 0; i < count; i++) {
        if (table->is_array && !table->is_global && bytes_are_zero(values + i * size, size))
            continue;
        buffer_append(&contents->keys, keys + i * table->key_size, table->key_size);
        buffer_append(&contents->values, values + i * size, size);
        contents->count++;
    }
}

/*
 * In batches, since a walk from key to key starts again if its key is deleted meanwhile.
 * Returns 0 or an errno value.
 */
static int read_contents(const struct user_table *table, struct map_contents *contents)
{
    size_t size = (size_t)table->stride * table->copies;
    size_t most = MIN(MAX(BATCH_BYTES / (size + table->key_size), (size_t)BATCH_LEAST),
                      2 * (size_t)bpf_map__max_entries(table->map));
    AUTO_FREE uint8_t *keys = calloc(most, table->key_size), *values = calloc(most, size);
    AUTO_FREE void *position = calloc(1, table->key_size + sizeof(uint64_t));
    contents->keys.size = contents->values.size = contents->count = 0;
    int code = keys && values && position ? 0 : ENOMEM;
    for (void *from = NULL; !code; from = position) {
        uint32_t count = (uint32_t)most;
        code = -bpf_map_lookup_batch(bpf_map__fd(table->map), from, position, keys, values, &count,
                                     NULL);
        if (!code || code == ENOENT)
            keep_entries(table, contents, keys, values, count);
    }
    code = contents->keys.failed || contents->values.failed ? ENOMEM : code;
    contents->map = code == ENOENT ? table->map : NULL;
    return code == ENOENT ? 0 : code;
}

static void emit(struct user_maps *maps, uint64_t ts, const struct event_type *type,
                 const struct value *values)
{
    session_emit(maps->session, &(struct event){ts, type, values, .cpu = CPU_UNKNOWN});
}

static void emit_entry(struct user_maps *maps, const struct user_table *table, uint64_t ts,
                       const uint8_t *key, const uint8_t *value, struct arena *scratch)
{
    const struct field *field = &table->fields[1];
    arena_reset(scratch);
    struct value *each = arena_allocate(scratch, table->copies * sizeof *each);
    for (size_t i = 0; each && table->type.field_count > 2 && i < table->copies; i++)
        each[i] = stored_type_decode(&table->value, field,
                                     (struct stored_bytes){value + i * table->stride, 1}, scratch);
    struct value values[] = {
        stored_type_decode(&table->key, table->fields, (struct stored_bytes){key, 1}, scratch),
        stored_type_decode(&table->value, field,
                           (struct stored_bytes){value, table->copies, table->stride}, scratch),
        each ? value_items(each, table->copies) : value_missing(VALUE_UNKNOWN),
    };
    emit(maps, ts, &table->type, values);
}

static void emit_map(struct user_maps *maps, struct user_table *table,
                     const struct map_contents *contents, uint64_t ts, struct arena *scratch)
{
    uint32_t most = bpf_map__max_entries(table->map);
    struct value values[] = {value_text(table->name),
                             value_text(libbpf_bpf_map_type_str(bpf_map__type(table->map))),
                             value_unsigned(contents->count), value_unsigned(most)};
    emit(maps, ts, &table->announcement, values);
    for (size_t i = 0; i < contents->count; i++)
        emit_entry(maps, table, ts, contents->keys.data + i * table->key_size,
                   contents->values.data + i * table->stride * table->copies, scratch);
    if (!table->is_array && contents->count >= most && !table->told_of_room) {
        table->told_of_room = true;
        session_warn(maps->session,
                     "the map '%s' is full, so it may lack keys\n"
                     "give it more than %u entries",
                     table->name, most);
    }
}

static void emit_global(struct user_maps *maps, const struct user_table *table,
                        const struct map_contents *contents, uint64_t ts, bool is_end,
                        struct arena *scratch)
{
    arena_reset(scratch);
    struct value value = stored_type_decode(
        &table->value, &table->fields[1], (struct stored_bytes){contents->values.data, 1}, scratch);
    bool counts_losses =
        !strcmp(table->name, LOST_UPDATES) && table->fields[1].kind == KIND_UNSIGNED;
    if (counts_losses && is_end)
        session_emit_lost(maps->session, ts, CPU_UNKNOWN, NULL, LOSS_OF_PROBES, value.u,
                          "updates of a BPF map that had no room");
    else if (!counts_losses || value.u)
        emit(maps, ts, &table->type, &value);
}

void user_maps_emit(struct user_maps *maps, uint64_t ts, bool is_end)
{
    CLEANUP(contents_deinit) struct map_contents contents = {0};
    CLEANUP(arena_deinit) struct arena scratch = {0};
    for (size_t i = 0; i < maps->tables.count; i++) {
        struct user_table *table = maps->tables.items[i];
        int code = contents.map == table->map ? 0 : read_contents(table, &contents);
        if (code) {
            session_warn(maps->session, "cannot read '%s': %s", table->name, strerror(code));
            session_emit_uncounted(maps->session, ts, NULL, LOSS_OF_PROBES,
                                   "a BPF map could not be read");
        } else if (table->is_global) {
            emit_global(maps, table, &contents, ts, is_end, &scratch);
        } else {
            emit_map(maps, table, &contents, ts, &scratch);
        }
    }
}
