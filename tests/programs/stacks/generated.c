/*
 * generated MODE: runs x86-64 code that has no unwind rules.
 *
 * reuse: "first" and then "second" at one address, in turn, each called by a function of its name.
 * frameless, framed: a generated function without or with a frame, called by `caller`.
 * pointer, middle: a function of this file with no frame, called through a pointer or calling on.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone, optimize("no-optimize-sibling-calls")))
#define LOOP "\x48\xff\xcf\x75\xfb" /* dec %rdi; jnz back */

typedef void spinner(long rounds);

static char *code;
static FILE *map;

__asm__(".text\n"
        ".type has_frame, @function\n"
        "has_frame: push %rbp; mov %rsp, %rbp; pop %rbp; ret\n"
        ".size has_frame, .-has_frame\n"
        ".type bare_leaf, @function\n"
        "bare_leaf: dec %rdi; jnz bare_leaf; ret\n"
        ".size bare_leaf, .-bare_leaf\n"
        ".type bare_middle, @function\n"
        "bare_middle: sub $24, %rsp; call spin; add $24, %rsp; ret\n"
        ".size bare_middle, .-bare_middle\n");
spinner bare_leaf, bare_middle;

FRAME void spin(long rounds)
{
    while (rounds--)
        __asm__ volatile("");
}

static spinner *generate(const char *name, const char *bytes)
{
    fprintf(map, "%lx 40 %s\n", (unsigned long)code, name);
    fflush(map);
    return memcpy(code, bytes, strlen(bytes));
}

FRAME void caller(spinner *function)
{
    function(100000000);
}

FRAME void direct_caller(void)
{
    bare_middle(100000000);
}

FRAME void runs_first(spinner *function)
{
    function(400000000);
}

FRAME void runs_second(spinner *function)
{
    function(400000001);
}

int main(int argc, char **argv)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    map = fopen(path, "w");
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const char *mode = argv[argc - 1], *framed = "\x55\x48\x89\xe5" LOOP "\x5d\xc3";
    if (!strcmp(mode, "reuse")) {
        runs_first(generate("first", framed));
        runs_second(generate("second", framed));
    } else if (!strcmp(mode, "middle")) {
        direct_caller();
    } else if (!strcmp(mode, "pointer")) {
        caller(bare_leaf);
    } else {
        caller(generate(mode, strcmp(mode, "framed") ? LOOP "\xc3" : framed));
    }
    return 0;
}
