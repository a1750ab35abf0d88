/* The trace.dat reader, and with it the parser of tracepoint formats. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_read(fuzz_file(data, size));
    return 0;
}
