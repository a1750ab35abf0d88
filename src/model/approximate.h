/* One more of a frame's flags, for code that a JIT compiler made. */
#pragma once

/*
 * The compiler kept no record of this very instruction. The line, and the frames inlined here, are
 * those of the next one that has a record. The function that is not inlined is certain.
 */
enum {
    FRAME_APPROXIMATE = 32,
};
