/* Chooses the kernel programs of a light recording: see light.bpf.h. */
#pragma once

#include "record/sources/common/kernel.h"

const void *light_programs_image(bool is_direct, size_t *size);

/* Turns off those that sit on the system call tracepoints, and those that this kernel lacks. */
void light_programs_choose(struct session *session, struct bpf_object *object);

/* Has them report the requests that they hold. */
void light_programs_end(struct session *session, const struct bpf_object *object);

/* Says what a failure to load or attach them comes down to, where that is known. */
struct error *light_programs_explain(struct session *session, struct error *error);
