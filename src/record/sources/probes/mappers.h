/* Which processes map a file, asked of the kernel so that no other process has to be read. */
#pragma once

#include "record/sources/session.h"

struct mappers_bpf;

/* Only in `create`. NULL where the kernel cannot tell: before Linux 5.17, or without CONFIG_MEMCG.
 */
struct mappers_bpf *mappers_create(struct session *session);
void mappers_destroy(struct mappers_bpf *mappers);

/* Whether it is known that no process but the targets maps the file now. `mappers` may be NULL. */
bool only_targets_map(struct mappers_bpf *mappers, const struct session *session, const char *path);
