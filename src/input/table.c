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
    &weft_format,
};

const struct input_format *input_format_claiming(const struct input_file *file)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->claims(file))
            return formats[i];
    return NULL;
}
