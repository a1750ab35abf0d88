#include "record/sources/mappings/statedump.h"

/* The facts about an object. Every event carries some of them, and lib:load all. */
enum fact {
    FACT_BASE,
    FACT_SIZE,
    FACT_PATH,
    FACT_IS_PIC,
    FACT_HAS_BUILD_ID,
    FACT_HAS_DEBUG_LINK,
    FACT_BUILD_ID,
    FACT_CRC,
    FACT_FILENAME,
    FACT_COUNT,
};

#define BASE_FIELD "baddr", KIND_UNSIGNED, DISPLAY_HEX
#define PATH_FIELD "path", KIND_STRING
#define BUILD_ID_FIELD "build_id", KIND_BYTES, DISPLAY_HEX
#define CRC_FIELD "crc", KIND_UNSIGNED, DISPLAY_HEX
#define FILENAME_FIELD "filename", KIND_STRING

static const struct field object_fields[FACT_COUNT] = {
    [FACT_BASE] = {BASE_FIELD},
    [FACT_SIZE] = {"memsz", KIND_UNSIGNED},
    [FACT_PATH] = {PATH_FIELD},
    [FACT_IS_PIC] = {"is_pic", KIND_UNSIGNED},
    [FACT_HAS_BUILD_ID] = {"has_build_id", KIND_UNSIGNED},
    [FACT_HAS_DEBUG_LINK] = {"has_debug_link", KIND_UNSIGNED},
    [FACT_BUILD_ID] = {BUILD_ID_FIELD},
    [FACT_CRC] = {CRC_FIELD},
    [FACT_FILENAME] = {FILENAME_FIELD},
};
static const struct field build_id_fields[] = {{BASE_FIELD}, {BUILD_ID_FIELD}};
static const struct field debug_link_fields[] = {{BASE_FIELD}, {CRC_FIELD}, {FILENAME_FIELD}};
static const struct field unload_fields[] = {{BASE_FIELD}, {PATH_FIELD}};

static const struct event_type start_type = {"statedump:start"};
static const struct event_type end_type = {"statedump:end"};
static const struct event_type info_type = {"statedump:bin_info", FACT_BUILD_ID, object_fields};
static const struct event_type build_id_type = {"statedump:build_id", FIELDS(build_id_fields)};
static const struct event_type debug_link_type = {"statedump:debug_link",
                                                  FIELDS(debug_link_fields)};
static const struct event_type load_type = {"lib:load", FIELDS(object_fields)};
static const struct event_type unload_type = {"lib:unload", FIELDS(unload_fields)};

static void describe(const struct code_range *range, struct value facts[FACT_COUNT])
{
    const struct binary *binary = range->binary;
    const struct module *module = &binary->module;
    for (size_t fact = 0; fact < FACT_COUNT; fact++)
        facts[fact] = value_missing(fact < FACT_BUILD_ID ? VALUE_UNREADABLE : VALUE_ABSENT);
    facts[FACT_PATH] = value_text(module->path);
    if (!binary->is_elf)
        return;
    facts[FACT_BASE] = value_unsigned(binary->first_address + range->bias);
    facts[FACT_SIZE] = value_unsigned(binary->memsz);
    facts[FACT_IS_PIC] = value_unsigned(binary->is_pic);
    facts[FACT_HAS_BUILD_ID] = value_unsigned(module->build_id_size != 0);
    facts[FACT_HAS_DEBUG_LINK] = value_unsigned(module->debug_link != NULL);
    if (module->build_id_size)
        facts[FACT_BUILD_ID] = value_bytes(module->build_id, module->build_id_size);
    if (module->debug_link) {
        facts[FACT_CRC] = value_unsigned(module->debug_link_crc);
        facts[FACT_FILENAME] = value_text(module->debug_link);
    }
}

static void emit(const struct statedump_occasion *occasion, const struct event_type *type,
                 const struct value *values)
{
    session_emit(occasion->session, &(struct event){.ts = occasion->ts,
                                                    .type = type,
                                                    .values = values,
                                                    .task = occasion->task,
                                                    .cpu = occasion->cpu});
}

static void emit_object(void *occasion, const struct code_range *range)
{
    struct value facts[FACT_COUNT];
    describe(range, facts);
    emit(occasion, &info_type, facts);
    if (value_exists(&facts[FACT_BUILD_ID]))
        emit(occasion, &build_id_type, (struct value[]){facts[FACT_BASE], facts[FACT_BUILD_ID]});
    if (value_exists(&facts[FACT_FILENAME]))
        emit(occasion, &debug_link_type,
             (struct value[]){facts[FACT_BASE], facts[FACT_CRC], facts[FACT_FILENAME]});
}

void statedump_emit(const struct statedump_occasion *occasion, const struct space *space)
{
    emit(occasion, &start_type, NULL);
    space_visit_objects(space, emit_object, (void *)occasion);
    emit(occasion, &end_type, NULL);
}

static void emit_load(void *occasion, const struct code_range *range)
{
    struct value facts[FACT_COUNT];
    describe(range, facts);
    emit(occasion, &load_type, facts);
}

static void emit_unload(void *occasion, const struct code_range *range)
{
    struct value facts[FACT_COUNT];
    describe(range, facts);
    emit(occasion, &unload_type, (struct value[]){facts[FACT_BASE], facts[FACT_PATH]});
}

struct space_observer statedump_observer(struct statedump_occasion *occasion)
{
    return (struct space_observer){emit_unload, emit_load, occasion};
}
