/*
 * The image is read from the process. A brief one is gone by then, and gets the image last read,
 * since all have the same. Before there is one, an x86 kernel can be asked to map it, but only into
 * a process that has no vDSO. So a child gives up its own, and copies the new one to shared memory.
 */
#include "record/sources/mappings/vdso_32.h"

#include <elf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/maps.h"
#include "base/text.h"

enum {
    IMAGE_SIZE_MAX = 64 << 10
};

static bool is_image(const uint8_t *image)
{
    return !memcmp(image, ELFMAG, SELFMAG) && image[EI_CLASS] == ELFCLASS32;
}

static bool read_image(pid_t pid, uint64_t address, struct iovec room)
{
    struct iovec there = {(void *)(uintptr_t)address, room.iov_len};
    return process_vm_readv(pid, &room, 1, &there, 1, 0) == (ssize_t)room.iov_len &&
           is_image(room.iov_base);
}

#if defined(__x86_64__)
#include <asm/prctl.h>

/* The image comes after a few pages of the kernel's data, which cannot be read in this way. */
static void copy_in_child(struct buffer *maps, struct iovec room)
{
    enum {
        PLACE = 0x70000000,
        PAGE = 4096,
        DATA_PAGES_MAX = 32
    };
    struct listed_mapping mapping;
    for (size_t at = 0; maps_next(maps, &at, &mapping);)
        if (starts_with(mapping.path, "[vvar") || !strcmp(mapping.path, "[vdso]"))
            munmap((void *)(uintptr_t)mapping.start, mapping.end - mapping.start);
    if (syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, PLACE) != (long)room.iov_len)
        return;
    for (uint64_t page = 0; page <= DATA_PAGES_MAX; page++)
        if (read_image(getpid(), PLACE + page * PAGE, room))
            return;
}

static bool ask_kernel(struct iovec room)
{
    AUTO_BUFFER struct buffer maps = {0};
    int32_t tid;
    if (maps_read(&maps, getpid(), &tid))
        return false;
    /* The child sends no signal when it ends, and this thread sleeps until then. */
    long child = syscall(SYS_clone, CLONE_VFORK | CLONE_FILES, 0, 0, 0, 0);
    if (!child) {
        copy_in_child(&maps, room);
        _exit(0);
    }
    if (child > 0)
        waitpid((pid_t)child, NULL, __WALL);
    return is_image(room.iov_base);
}
#else
static bool ask_kernel(struct iovec room)
{
    (void)room;
    return false;
}
#endif

struct binary *vdso_32_find(struct vdso_32_finder *finder, struct binary_set *binaries,
                            const struct code_range *range, int32_t pid)
{
    size_t size = MIN(range->end - range->start, (uint64_t)IMAGE_SIZE_MAX);
    void *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED)
        return finder->last;
    struct iovec room = {image, size};
    bool is_read = read_image(pid, range->start, room);
    if (!is_read && !finder->last && !finder->asked_kernel) {
        finder->asked_kernel = true;
        is_read = ask_kernel(room);
    }
    if (is_read)
        finder->last = binary_set_open_memory(binaries, image, size, "[vdso]");
    munmap(image, size);
    return finder->last;
}
