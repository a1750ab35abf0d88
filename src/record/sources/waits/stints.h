/* Turns the records of stints.bpf.h into the stints of a light recording. */
#pragma once

#include "record/sources/common/light.h"
#include "record/sources/waits/records.h"

struct stint_constants stint_constants(void);

/* `since` is when its process was first traced. False if all of it came before that. */
bool stint_from_record(struct stint *stint, const struct stint_record *record, uint64_t since,
                       uint64_t threshold);
