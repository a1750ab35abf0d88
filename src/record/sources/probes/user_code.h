/* Adds the functions of users' objects to the routines that a probe's program may call. */
#pragma once

#include "record/sources/common/routines.h"
#include "record/sources/probes/user_object.h"

/* Before an object is opened. */
void user_code_prepare(void);

/*
 * Creates the objects' maps and takes their code. With any object, `routines->types` becomes a new
 * descriptor, which is also left in `*types` for the caller to close.
 */
struct error *user_code_load(struct user_objects *all, struct routines *routines, int *types);
