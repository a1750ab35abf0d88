/* Preloaded, it gives $RELEASE as the kernel's. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

int uname(struct utsname *system)
{
    *system = (struct utsname){0};
    snprintf(system->release, sizeof system->release, "%s", getenv("RELEASE"));
    return 0;
}
