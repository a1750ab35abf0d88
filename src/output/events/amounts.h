/* Counters as people read them. */
#pragma once

#include "base/buffer.h"

/* "3.4 MiB", "1.25 ms" or "41.5 celsius". The unit may be NULL. */
void text_put_amount(struct buffer *out, double amount, const char *unit);

/* Lower is more telling: what the user added, then the target, then the machine. */
uint32_t text_counter_rank(const char *name);
