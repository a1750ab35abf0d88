#include "record/spread/load.h"

#include "base/clock.h"
#include "base/macros.h"

/* Shares of a CPU. Work spreads above the first, and comes back to one thread below the second. */
#define HEAVY 0.6
#define LIGHT 0.3
/* What a thread is given. The rest is for bursts, and for waiting on others and for a CPU. */
#define SHARE_OF_THREAD (1.0 / 3)
#define RATE_PERIOD_LEAST (2 * MILLISECOND)
#define RATE_MEMORY SECOND
#define COST_MEMORY_BYTES 64e6
/* A guess at a cost counts as a measurement of so many bytes. */
#define GUESS_BYTES 4e6
/* Decoding and encoding, to the time of one thread, which leaves compression to the writer. */
#define SPREAD_TO_ALONE 1.5

void load_init(struct load *load)
{
    /* Until it is measured, it is that of a web server on a usual machine. */
    *load = (struct load){.alone = {2 * GUESS_BYTES, GUESS_BYTES}};
    load_is_heavy(load, false);
}

void load_note_arrivals(struct load *load, uint64_t now, uint64_t published)
{
    if (now < load->since + RATE_PERIOD_LEAST)
        return;
    double period = (double)(now - load->since);
    double rate = load->since ? (double)(published - load->published) / period : 0;
    double kept = (double)RATE_MEMORY / ((double)RATE_MEMORY + period);
    load->rate = MAX(rate, load->rate * kept);
    load->since = now;
    load->published = published;
}

void load_note_cost(struct byte_cost *cost, uint64_t nanoseconds, uint64_t bytes)
{
    double kept = COST_MEMORY_BYTES / (COST_MEMORY_BYTES + (double)bytes);
    cost->nanoseconds = cost->nanoseconds * kept + (double)nanoseconds;
    cost->bytes = cost->bytes * kept + (double)bytes;
}

static double time_of_byte(const struct byte_cost *cost)
{
    return cost->nanoseconds / cost->bytes;
}

static struct byte_cost guess(double time)
{
    return (struct byte_cost){time * GUESS_BYTES, GUESS_BYTES};
}

static double cpus_needed(const struct load *load, const struct byte_cost *cost)
{
    return load->rate * time_of_byte(cost);
}

/* Only the way in use is measured, so the cost of the other is worked out from that. */
bool load_is_heavy(struct load *load, bool was_heavy)
{
    if (was_heavy) {
        double spread = time_of_byte(&load->decoding) + time_of_byte(&load->encoding);
        load->alone = guess(time_of_byte(&load->ordering) + spread / SPREAD_TO_ALONE);
    } else {
        load->ordering = guess(0);
        load->decoding = load->encoding = guess(time_of_byte(&load->alone) * SPREAD_TO_ALONE / 2);
    }
    return cpus_needed(load, &load->alone) > (was_heavy ? LIGHT : HEAVY);
}

unsigned load_threads(const struct load *load, const struct byte_cost *cost)
{
    return 1 + (unsigned)MIN(cpus_needed(load, cost) / SHARE_OF_THREAD, (double)UINT16_MAX);
}
