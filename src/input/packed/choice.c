/* Finds the trace among an archive's members, which may also be notes, logs and binaries. */
#include <errno.h>
#include <sys/stat.h>

#include "input/ctf/ctf.h"
#include "input/packed/layer.h"
#include "input/perf_data/perf_data.h"

enum {
    NAMES_SHOWN = 4,
};

/* How likely a member is to be the trace, from least to most. */
enum likelihood {
    UNLIKELY_FILE,
    LIKELY_DAMAGED_CTF,
    LIKELY_PACKED,
    LIKELY_TRACE,
    LIKELY_CTF, /* above the others, since a plain folder that has both is read as CTF */
    LIKELIHOOD_COUNT,
};

struct candidates {
    const struct folder_member *first[NAMES_SHOWN];
    size_t count;
};

static struct error *judge(const struct input_folder *folder, const struct folder_member *member,
                           enum likelihood *likelihood)
{
    struct input_file probe = {0};
    if (input_folder_read(folder, member, probe.head, sizeof probe.head, 0) < 0)
        return error_system(errno, "cannot read %s in %s", member->path, folder->name);
    const struct input_format *format = input_format_claiming(&probe);
    if (format && format != &ctf_format)
        *likelihood = LIKELY_TRACE;
    else if (strcmp(basename(member->path), "metadata") == 0)
        *likelihood = format ? LIKELY_CTF : LIKELY_DAMAGED_CTF;
    else
        *likelihood = packing_of(&probe) != PACKING_NONE ? LIKELY_PACKED : UNLIKELY_FILE;
    return NULL;
}

/* A link and its target count once. */
static void add_candidate(struct candidates *candidates, const struct folder_member *member)
{
    for (size_t i = 0; i < MIN(candidates->count, NAMES_SHOWN); i++)
        if (candidates->first[i]->origin == member->origin &&
            candidates->first[i]->size == member->size)
            return;
    if (candidates->count < NAMES_SHOWN)
        candidates->first[candidates->count] = member;
    candidates->count++;
}

static const char *list_names(const struct candidates *candidates, struct buffer *out)
{
    for (size_t i = 0; i < MIN(candidates->count, NAMES_SHOWN); i++)
        buffer_printf(out, "%s%s", i ? ", " : "", candidates->first[i]->path);
    buffer_append_text(out, candidates->count > NAMES_SHOWN ? ", ..." : "");
    return buffer_text(out);
}

/* `perf record --threads` makes a folder, in which the file with the signature is named data. */
static void narrow_to_folder_of(struct input_folder *folder, const char *path)
{
    size_t length = (size_t)path_folder_length(path), count = 0;
    for (size_t i = 0; i < folder->members.count; i++) {
        struct folder_member member = folder->members.items[i];
        if (strncmp(member.path, path, length) != 0)
            continue;
        member.path += length;
        folder->members.items[count++] = member;
    }
    folder->members.count = count;
    input_folder_sort(folder);
}

static struct error *become_member(struct input_file *file, struct folder_member member)
{
    file->origin = member.origin;
    file->size = member.size;
    file->is_member = true;
    TRY(input_file_read_head(file));
    if (input_format_claiming(file) == &perf_data_format &&
        !strcmp(basename(member.path), "data")) {
        narrow_to_folder_of(&file->folder, member.path);
        file->is_folder = true;
    } else {
        input_folder_deinit(&file->folder);
        /* The reader of .weft files goes on to the end of the descriptor. */
        if (ftruncate(file->fd, (off_t)(member.origin + member.size)) != 0)
            return temporary_file_error(file->name, errno);
    }
    futimens(file->fd, (struct timespec[]){member.modified, member.modified});
    return NULL;
}

struct error *choose_trace(struct input_file *file)
{
    struct candidates found[LIKELIHOOD_COUNT] = {0};
    enum likelihood best = UNLIKELY_FILE;
    for (size_t i = 0; i < file->folder.members.count; i++) {
        enum likelihood likelihood = UNLIKELY_FILE;
        TRY(judge(&file->folder, &file->folder.members.items[i], &likelihood));
        add_candidate(&found[likelihood], &file->folder.members.items[i]);
        best = MAX(best, likelihood);
    }
    AUTO_BUFFER struct buffer names = {0};
    if (best == LIKELY_CTF && found[LIKELY_TRACE].count)
        input_file_warn(file, "only the CTF trace in %s is read, and not %s", file->name,
                        list_names(&found[LIKELY_TRACE], &names));
    file->is_folder = best == LIKELY_CTF || best == LIKELY_DAMAGED_CTF;
    if (file->is_folder)
        return NULL;
    if (found[best].count == 1)
        return become_member(file, *found[best].first[0]);
    if (best == UNLIKELY_FILE)
        return error_failed("%s is an archive that holds no trace", file->name);
    return error_failed("%s holds several %s: %s\nunpack it, and name the ones that you want",
                        file->name, best == LIKELY_TRACE ? "traces" : "packed files",
                        list_names(&found[best], &names));
}
