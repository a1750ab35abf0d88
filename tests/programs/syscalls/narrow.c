/* A 32-bit program without a C library: it asks for its id, and becomes the 64-bit /bin/true. */
void _start(void);

static long call(long number, const void *first, const void *second)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(0) : "memory");
    return number;
}

void _start(void) // NOLINT(bugprone-reserved-identifier): the linker's name for the entry point
{
    const char *arguments[] = {"true", 0};
    call(20, 0, 0);
    call(11, "/bin/true", arguments);
    call(1, (void *)1, 0);
}
