/* A 32-bit x86 program without a C library: it works, sleeps and exits. */
static __attribute__((noipa)) void work(void)
{
    static const long length[2] = {0, 20000000};
    long number = 162;
    for (int turn = 0; turn < 60000000; turn++)
        __asm__ volatile("");
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(length), "c"(0) : "memory");
}

void _start(void)
{
    work();
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
