/* An i386 program that sends on its standard output, by write or else by socketcall. */
static long call(long number, long first, long second, long third)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
}

void _start(void)
{
    long words[] = {1, (long)"x", 1, 0};
    for (int i = 0; i < 2; i++)
#ifdef SOCKETCALL
        call(102, 9, (long)words, 0);
#else
        call(4, words[0], words[1], words[2]);
#endif
    call(1, 0, 0, 0);
}
