/* The facts about a recording that go into the trace's header. */
#pragma once

#include "sources/session.h"

struct error *facts_add(struct session *session);
