/* TSDL's types, and the names that it gives them. */
#pragma once

#include "input/ctf/metadata.h"

struct declarations {
    struct tokens *tokens;
    ARRAY(struct ctf_member) names; /* those in scope, the innermost last */
    unsigned depth;
};

/* NULL after a fault. */
const struct ctf_type *declarations_take_type(struct declarations *declarations);

/* Takes a typealias or a typedef, if one comes next, without its semicolon. */
bool declarations_take_alias(struct declarations *declarations);

enum ctf_order declarations_take_order(struct tokens *tokens);
