/* Spends 60%, 30% and 10% of its processor time in three functions. */
#include "work.h"

static FRAME void sixty(void)
{
    burn(60000);
}

static FRAME void thirty(void)
{
    burn(30000);
}

static FRAME void ten(void)
{
    burn(10000);
}

int main(void)
{
    for (int round = 0; round < 10; round++) {
        sixty();
        thirty();
        ten();
    }
    return 0;
}
