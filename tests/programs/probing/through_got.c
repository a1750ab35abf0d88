/* A tail call as Rust makes it. The linker must be told not to relax it. */
__attribute__((noipa)) int triple(int n)
{
    return n * 3;
}

int forwards(int n);
__asm__(".text\n.type forwards, @function\nforwards: jmp *triple@GOTPCREL(%rip)\n"
        ".size forwards, .-forwards");

int main(void)
{
    return forwards(4) - 12;
}
