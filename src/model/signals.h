/* The names of signals, which x86-64 and arm64 number alike. */
#pragma once

#include "model/type.h"

extern const struct label signal_labels[64];
