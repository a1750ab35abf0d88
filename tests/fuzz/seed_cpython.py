"""The memory of a thread with one Python frame, in each version's layout for x86-64."""

import struct

BASE = 0x10000
RECORD, STATE, FRAME, CODE, TYPE, NAME, LINES, KEYS = range(0x100, 0x900, 0x100)


def memory(minor):
    image = bytearray(KEYS + 512)

    def put(offset, *words):
        struct.pack_into(f"<{len(words)}Q", image, offset, *words)

    thread_pointer, code_size = BASE + KEYS - 0x310, 184 + 8 * (minor - 11)
    put(0, 3 << 24 | minor << 16, thread_pointer)
    put(KEYS, 1, BASE + STATE)
    put(STATE + (136 if minor == 12 else 152), thread_pointer)
    if minor == 11:
        put(STATE + 32, 1000 << 32, 0, 0, BASE + RECORD)
        put(RECORD + 8, BASE + FRAME)
        put(FRAME + 32, BASE + CODE)
    else:
        put(STATE + 56, BASE + STATE + 72, 0, BASE + FRAME)
        put(FRAME, BASE + CODE, BASE + RECORD)
        image[RECORD + 70] = 3
    put(FRAME + 56, BASE + CODE + code_size + 4)
    put(CODE + 8, BASE + TYPE, 8)
    put(CODE + 112, BASE + NAME, 0, BASE + NAME, BASE + LINES)
    put(TYPE + 32, code_size, 2)
    put(NAME + 16, 4, 0, 0x64, 0x6e69616d, 0x6e69616d)
    put(LINES + 16, 6, 0, 0x04e9_0000d8_80)
    return bytes(image)


def seeds():
    for minor in range(11, 15):
        yield memory(minor)
