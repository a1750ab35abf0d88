/* Leaves invitations in the memory of running programs, and takes them back. */
#pragma once

#include "base/error.h"
#include "model/app_wire.h"

/* In each copy of the library that the process has; `*found` says whether it has any.
 * Recorders that start at once must differ in `first_slot`. */
struct error *door_invite(int32_t pid, const char *invitation, unsigned first_slot, bool *found);

bool door_exists(int32_t pid);

/* Removes the invitations that have this key, and makes the program look at its recordings. */
void door_withdraw(int32_t pid, const char *key);
