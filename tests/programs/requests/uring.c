/* Sends on a socket through io_uring. Ends with 77 where there is none. */
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    struct io_uring_params layout = {0};
    int ends[2], ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 77;
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *entry = (struct io_uring_sqe){IORING_OP_SEND, .fd = ends[0], .addr = (long)"x", .len = 1};
    *(volatile unsigned *)(queue + layout.sq_off.tail) = 1;
    return syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1;
}
