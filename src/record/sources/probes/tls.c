#include "record/sources/probes/tls.h"

#include "base/maps.h"
#include "base/text.h"
#include "record/sources/common/socket_records.h"
#include "record/sources/probes/specs.h"

/* The values that weft_plain_text expects. The casts keep a user's own spec from matching. */
#define VALUES " (u64)(u64)$arg1 (u64)$arg2 (u64)$arg4 (u64)$retval"

/* Every library has those before READ_EX. From OpenSSL 3.3, WRITE_EX jumps to WRITE_EX2. */
enum function {
    READ,
    WRITE,
    FREE,
    READ_EX,
    WRITE_EX,
    WRITE_EX2,
};

static const struct {
    const char *place;
    unsigned use;
} functions[] = {
    {":SSL_read%return" VALUES, PLAIN_TEXT_READS},
    {":SSL_write%return" VALUES, PLAIN_TEXT_SENDS},
    {":SSL_free (u64)(u64)$arg1 (u64)$arg2 (u64)$arg3 (u64)$arg4", PLAIN_TEXT_ENDS},
    {":SSL_read_ex%return" VALUES, PLAIN_TEXT_READS | PLAIN_TEXT_COUNTS_APART},
    {":SSL_write_ex%return" VALUES, PLAIN_TEXT_SENDS | PLAIN_TEXT_COUNTS_APART},
    {":SSL_write_ex2%return (u64)(u64)$arg1 (u64)$arg2 (u64)$arg5 (u64)$retval",
     PLAIN_TEXT_SENDS | PLAIN_TEXT_COUNTS_APART},
};

struct trial {
    uint64_t device, inode;
    bool hides_results; /* it leaves by a jump that a probe does not follow */
};

struct openssl_search {
    const struct binary_search *search;
    struct arena *arena;
    struct text_list *specs;
    struct text_list tried;
    ARRAY(struct trial) found;
};

unsigned tls_use_of_spec(const char *spec)
{
    const char *place = strrchr(spec, ':');
    for (size_t i = 0; place && i < COUNT_OF(functions); i++)
        if (strcmp(place, functions[i].place) == 0)
            return functions[i].use;
    return 0;
}

static const char *spec_for(struct openssl_search *finding, const char *binary,
                            enum function function)
{
    size_t size = strlen(binary) + strlen(functions[function].place) + 1;
    char *spec = arena_allocate(finding->arena, size);
    if (spec)
        snprintf(spec, size, "%s%s", binary, functions[function].place);
    return spec;
}

/* Whether the binary has the function. If so, `trial` is filled in. */
static bool can_probe(struct openssl_search *finding, const char *binary, enum function function,
                      struct trial *trial)
{
    const char *spec = spec_for(finding, binary, function);
    CLEANUP(probe_set_deinit)
    struct probe_set set = {&spec, 1, *finding->search, .context = &(struct settings){0},
                            .wants_stack = settings_want_stack};
    AUTO_ERROR struct error *error = spec ? probe_set_build(&set) : NULL;
    if (error || !set.binaries.count)
        return false;
    const struct binary_actions *file = set.binaries.items;
    *trial = (struct trial){file->device, file->inode};
    for (size_t i = 0; i < file->actions.count; i++)
        trial->hides_results |= file->actions.items[i].kind == ACTION_LEAVE;
    return true;
}

static struct error *add_spec(struct openssl_search *finding, const char *binary,
                              enum function function)
{
    const char *spec = spec_for(finding, binary, function);
    return spec && ARRAY_PUSH(finding->specs, spec) ? NULL : error_no_memory();
}

static struct error *add_specs(struct openssl_search *finding, const char *binary)
{
    for (enum function function = READ; function < READ_EX; function++)
        TRY(add_spec(finding, binary, function));
    struct trial trial;
    if (!can_probe(finding, binary, WRITE_EX, &trial))
        return NULL;
    TRY(add_spec(finding, binary, READ_EX));
    /* Never both, since a write that passes through both would count twice. */
    bool takes_second = trial.hides_results && can_probe(finding, binary, WRITE_EX2, &trial);
    return add_spec(finding, binary, takes_second ? WRITE_EX2 : WRITE_EX);
}

static struct error *try_binary(struct openssl_search *finding, const char *binary)
{
    for (size_t i = 0; i < finding->tried.count; i++)
        if (strcmp(finding->tried.items[i], binary) == 0)
            return NULL;
    const char *copy = arena_copy_text(finding->arena, binary);
    if (!copy || !ARRAY_PUSH(&finding->tried, copy))
        return error_no_memory();
    struct trial file;
    if (!can_probe(finding, binary, READ, &file))
        return NULL;
    for (size_t i = 0; i < finding->found.count; i++)
        if (finding->found.items[i].device == file.device &&
            finding->found.items[i].inode == file.inode)
            return NULL;
    return ARRAY_PUSH(&finding->found, file) ? add_specs(finding, binary) : error_no_memory();
}

/* The program itself, which is mapped first, may have a copy linked in. */
static struct error *try_process(struct openssl_search *finding, int32_t pid)
{
    AUTO_BUFFER struct buffer maps = {0};
    maps_read(&maps, pid, NULL);
    maps_keep_executable(&maps);
    struct listed_mapping mapping;
    bool is_first = true;
    for (size_t at = 0; maps_next(&maps, &at, &mapping);) {
        if (*mapping.path != '/')
            continue;
        if (is_first || starts_with(strrchr(mapping.path, '/'), "/libssl"))
            TRY(try_binary(finding, mapping.path));
        is_first = false;
    }
    return NULL;
}

static struct error *try_all(struct openssl_search *finding)
{
    const struct binary_search *search = finding->search;
    for (size_t i = 0; i < search->pid_count; i++)
        TRY(try_process(finding, search->pids[i]));
    if (search->command)
        TRY(try_binary(finding, search->command));
    /* Any target may load the system's library later. */
    TRY(try_binary(finding, "libssl"));
    return finding->found.count
               ? NULL
               : error_failed("--tls found no OpenSSL, neither as libssl nor in the program\n"
                              "without --tls, encrypted requests are recorded without their names");
}

struct error *tls_add_specs(const struct binary_search *search, struct arena *arena,
                            struct text_list *specs)
{
    struct openssl_search finding = {search, arena, specs};
    struct error *error = try_all(&finding);
    free(finding.tried.items);
    free(finding.found.items);
    return error;
}
