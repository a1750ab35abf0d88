/* Preloaded, it gives $RELEASE as the kernel's. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

int uname(struct utsname *name)
{
    *name = (struct utsname){0};
    snprintf(name->release, sizeof name->release, "%s", getenv("RELEASE"));
    return 0;
}
