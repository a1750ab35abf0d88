/* A program or a library whose work is in a function called NAME. It lives a few milliseconds. */
#include "work.h"

FRAME void NAME(void)
{
    burn(3000);
    doze(2000);
}

FRAME void enter(void)
{
    NAME();
}

FRAME int main(void)
{
    enter();
    return 0;
}
