/* The page, with the data that web/view/load.js reads. */
#pragma once

#include "output/view/chart.h"
#include "output/view/stack_tree.h"

/* The chart must be sorted. `facts` is JSON. */
void encode_page(struct buffer *page, const struct chart *chart, const struct stack_tree *stacks,
                 const char *facts);
