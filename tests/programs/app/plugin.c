#include <weft/trace.h>

/* Builds differ in its type, so that one address holds different events in turn. */
#ifndef VARIANT
#define VARIANT 0
#endif

__attribute__((constructor)) static void loaded(void)
{
    WEFT_EVENT(plugin, loaded);
}

void plugin_fire(int number)
{
    WEFT_EVENT(plugin, call, WEFT_FIELD(number, number));
    WEFT_EVENT(plugin, variant, WEFT_FIELD(variant, VARIANT));
}
