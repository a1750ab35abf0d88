/* The formats that can be read. */
#include "input/ctf/ctf.h"
#include "input/format.h"
#include "input/perf_data/perf_data.h"
#include "input/trace_dat/trace_dat.h"

/* The first that claims an input reads it. */
static const struct input_format *const formats[] = {
    &trace_dat_format,
    &perf_data_format,
    &ctf_format, /* claims any other folder */
    /* Last, and claims everything: a trace whose first bytes are damaged has no signature. */
    &weft_format,
};

const struct input_format *input_format_of(const struct input_file *file)
{
    size_t chosen = 0;
    while (chosen + 1 < COUNT_OF(formats) && !formats[chosen]->claims(file))
        chosen++;
    return formats[chosen];
}
