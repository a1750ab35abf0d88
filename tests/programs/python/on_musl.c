/*
 * Python on musl. Debian's static libpython was compiled for glibc, so this gives it the functions
 * of glibc's that it calls as it runs the tests. The others are left unresolved.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int Py_BytesMain(int argc, char **argv);

/* NOLINTBEGIN: the names are glibc's, and the sizes that follow the usual arguments are ignored. */
#define FORWARD(type, name, parameters, call)                                                      \
    type name parameters;                                                                          \
    type name parameters                                                                           \
    {                                                                                              \
        return call;                                                                               \
    }

FORWARD(void *, __memcpy_chk, (void *to, void *from, size_t size), memcpy(to, from, size))
FORWARD(void *, __memmove_chk, (void *to, void *from, size_t size), memmove(to, from, size))
FORWARD(void *, __memset_chk, (void *to, int byte, size_t size), memset(to, byte, size))
FORWARD(char *, __strcpy_chk, (char *to, char *from), strcpy(to, from))
FORWARD(char *, __realpath_chk, (char *path, char *to), realpath(path, to))
FORWARD(int, __open64_2, (char *path, int flags), open(path, flags))
FORWARD(long, __sysconf, (int name), sysconf(name))
FORWARD(int, control_file, (int fd, int command, long argument), fcntl(fd, command, argument))
FORWARD(int, __vsnprintf_chk,
        (char *to, size_t size, int flag, size_t room, char *form, va_list list),
        vsnprintf(to, size, form, list))

int __sprintf_chk(char *to, int flag, size_t room, const char *form, ...);
int __sprintf_chk(char *to, int flag, size_t room, const char *form, ...)
{
    va_list list;
    va_start(list, form);
    int length = vsprintf(to, form, list);
    va_end(list);
    return length;
}
/* NOLINTEND */

int main(int argc, char **argv)
{
    return Py_BytesMain(argc, argv);
}
