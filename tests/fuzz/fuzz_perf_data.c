/* The perf.data reader, and the adapter to Weft's shapes behind it. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_read(fuzz_file(data, size));
    CLEANUP(input_destroy_scoped) struct input *input = NULL;
    AUTO_ERROR struct error *error = input_open_fd(fuzz_file(data, size), "fuzzed", &input);
    if (!error && !(error = input_use_native_shapes(input)))
        fuzz_run(input);
    return 0;
}
