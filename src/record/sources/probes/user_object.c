#include "record/sources/probes/user_object.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/io.h"
#include "probe/user/type_check.h"
#include "record/libbpf_log.h"
#include "record/sources/probes/user_code.h"

#define HOW_TO_COMPILE "make one with: clang -target bpf -O2 -g -c FILE.bpf.c"
#define OBJECT_SIZE_MAX (64 << 20)

DEFINE_CLEANUP(Elf, elf_end)

static struct error *read_image(struct user_object *object)
{
    struct stat status;
    if (stat(object->path, &status) != 0)
        return error_usage("cannot read it: %s", strerror(errno));
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return error_usage("it is not a file");
    if (status.st_size > OBJECT_SIZE_MAX)
        return error_usage("it has over %d MiB, so it is no BPF object", OBJECT_SIZE_MAX >> 20);
    int code = read_file(&object->image, "%s", object->path);
    return code ? error_usage("cannot read it: %s", strerror(code)) : NULL;
}

static struct error *check_header(const struct buffer *image)
{
    Elf64_Ehdr header;
    if (!image->size || memcmp(image->data, ELFMAG, MIN(image->size, (size_t)SELFMAG)) != 0)
        return error_usage("it is %s\n" HOW_TO_COMPILE, image->size ? "no object file" : "empty");
    if (image->size < sizeof header)
        return error_usage("it is cut short, within its header");
    memcpy(&header, image->data, sizeof header);
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_usage("it is for a big-endian machine\n" HOW_TO_COMPILE);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_BPF)
        return error_usage("it was not compiled for BPF\n" HOW_TO_COMPILE);
    if (header.e_shoff > image->size ||
        header.e_shnum * sizeof(Elf64_Shdr) > image->size - header.e_shoff)
        return error_usage("it is cut short: its table of sections ends past its %zu bytes",
                           image->size);
    return NULL;
}

static struct error *read_sections(struct user_object *object, struct arena *arena)
{
    elf_version(EV_CURRENT);
    libbpf_log_begin();
    CLEANUP(elf_end_scoped) Elf *elf = elf_memory((char *)object->image.data, object->image.size);
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return error_usage("it is damaged: %s", elf_errmsg(-1));
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        const Elf_Data *data = name ? elf_getdata(section, NULL) : NULL;
        if (!data)
            return error_usage("it is damaged: section %zu cannot be read", elf_ndxscn(section));
        if (!strcmp(name, ".BTF") && !btf_is_sound(data->d_buf, data->d_size))
            return error_usage("it is damaged: the description of its types cannot be read");
        if (!strcmp(name, "maps"))
            return error_usage("its maps are defined in the old way, as struct bpf_map_def\n"
                               "define them with __uint and __type, in SEC(\".maps\")");
        if (!strcmp(name, "license") && data->d_buf &&
            !(object->license = arena_copy(arena, data->d_buf, data->d_size)))
            return error_no_memory();
    }
    return NULL;
}

/* These are the kinds that every kernel allows. */
static bool allows_sleep(enum bpf_map_type type)
{
    return type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_LRU_HASH ||
           type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
           type == BPF_MAP_TYPE_LRU_PERCPU_HASH || type == BPF_MAP_TYPE_PERCPU_ARRAY ||
           type == BPF_MAP_TYPE_ARRAY_OF_MAPS || type == BPF_MAP_TYPE_HASH_OF_MAPS ||
           type == BPF_MAP_TYPE_RINGBUF || type == BPF_MAP_TYPE_TASK_STORAGE;
}

static struct error *add_function(struct user_objects *all, struct user_object *object,
                                  struct bpf_program *program)
{
    struct user_function function = {bpf_program__name(program)};
    char routine[256];
    snprintf(routine, sizeof routine, "%.200s#%zu", function.name, all->functions.count + 1);
    function.routine = arena_copy_text(&all->arena, routine);
    TRY(user_function_place(&function, bpf_program__section_name(program), &all->arena));
    TRY(user_function_read_signature(&function, &object->types));
    return function.routine && ARRAY_PUSH(&all->functions, function) ? NULL : error_no_memory();
}

struct error *user_object_failure(const struct user_object *object, int code, const char *what)
{
    struct error *error = error_wrap(libbpf_log_error(code, what), "%s", object->path);
    if (code != EPERM && code != ENOMEM && code != EMFILE && code != ENFILE)
        *error = (struct error){ERROR_USAGE, 0, error->message};
    return error;
}

static struct error *add_functions(struct user_objects *all, struct user_object *object)
{
    struct bpf_program *program;
    size_t before = all->functions.count;
    object->types.btf = bpf_object__btf(object->object);
    bpf_object__for_each_program(program, object->object)
    {
        struct error *error = add_function(all, object, program);
        if (error)
            return error_wrap(error, "%s()", bpf_program__name(program));
    }
    if (all->functions.count == before)
        return error_usage("it has no function to call\nput one in SEC(\"probe/BINARY:PLACE\")");
    const struct bpf_map *map;
    bpf_object__for_each_map(map, object->object) all->forbids_sleep |=
        !allows_sleep(bpf_map__type(map));
    return NULL;
}

static struct error *open_object(struct user_objects *all, struct user_object *object)
{
    struct error *error =
        read_image(object) ?: check_header(&object->image) ?: read_sections(object, &all->arena);
    if (!error) {
        LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "user");
        user_code_prepare();
        libbpf_log_begin();
        object->object = bpf_object__open_mem(object->image.data, object->image.size, &options);
        if (!object->object)
            return user_object_failure(object, errno == ENOMEM ? ENOMEM : ENOEXEC,
                                       "libbpf cannot open it");
        error = add_functions(all, object);
    }
    return error ? error_wrap(error, "%s", object->path) : NULL;
}

struct error *user_objects_open(struct user_objects *all, const struct text_list *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct user_object *object = arena_allocate(&all->arena, sizeof *object);
        if (!object || !ARRAY_PUSH(&all->objects, object))
            return error_no_memory();
        object->path = paths->items[i];
        TRY(open_object(all, object));
    }
    return NULL;
}

void user_objects_deinit(struct user_objects *all)
{
    for (size_t i = 0; i < all->objects.count; i++) {
        struct user_object *object = all->objects.items[i];
        btf_types_deinit(&object->types);
        bpf_object__close(object->object);
        buffer_deinit(&object->image);
    }
    free(all->objects.items);
    free(all->functions.items);
    arena_deinit(&all->arena);
}
