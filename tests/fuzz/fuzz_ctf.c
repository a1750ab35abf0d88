/*
 * The CTF reader, and the adapter to Weft's shapes behind it. The input is the metadata and two
 * streams, with a separator between each and the next.
 */
#include <fcntl.h>

#include "base/io.h"
#include "fuzz.h"

#define SEPARATOR "=FILE="

static const char *const names[] = {"metadata", "first", "second"};
static char path[] = "/tmp/weft-fuzz-ctf-XXXXXX";
static int folder = -1;

static void remove_folder(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlinkat(folder, names[i], 0);
    rmdir(path);
}

static void write_files(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const uint8_t *end = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
        size_t length = end ? (size_t)(end - data) : size;
        unlinkat(folder, names[i], 0);
        AUTO_CLOSE int fd = openat(folder, names[i], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (write_all(fd, data, length) != 0)
            abort();
        length += end ? strlen(SEPARATOR) : 0;
        data += length;
        size -= length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (folder < 0 && mkdtemp(path) && atexit(remove_folder) == 0)
        folder = open(path, O_RDONLY | O_CLOEXEC);
    write_files(data, size);
    fuzz_read(open(path, O_RDONLY | O_CLOEXEC));
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    AUTO_ERROR struct error *error = input_open(path, &input);
    if (!error && !(error = input_use_native_shapes(input)))
        fuzz_run(input);
    return 0;
}
