/* For any code that seizes a thread with ptrace. */
#pragma once

#include <stdint.h>

/* At the stop that seizing brought about: a wait that this made fail with EINTR starts again. */
void restart_after_attach(int32_t tid);
