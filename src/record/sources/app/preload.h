/* Has a launched command load libweft-lttng, for --lttng. */
#pragma once

#include "record/sources/session.h"

struct error *preload_lttng(struct session *session);
