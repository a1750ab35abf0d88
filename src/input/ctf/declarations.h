/* TSDL's types, and the names that it gives them. */
#pragma once

#include "input/ctf/metadata.h"

struct tsdl_declarations {
    struct tsdl_tokens *tokens;
    ARRAY(struct ctf_member) names; /* those in scope, the innermost last */
    unsigned depth;
};

/* NULL after a fault. */
const struct ctf_type *declarations_take_type(struct tsdl_declarations *declarations);

/* Takes a typealias or a typedef, if one comes next, without its semicolon. */
bool declarations_take_alias(struct tsdl_declarations *declarations);

enum ctf_order declarations_take_order(struct tsdl_tokens *tokens);
