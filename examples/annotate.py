#!/usr/bin/python3
"""Fires events from Python, through ctypes.

    LD_LIBRARY_PATH=build/src/libweft-trace weft record -- python3 examples/annotate.py
    weft print --where 'event ~ "script:*"'
"""

import contextlib
import ctypes
from collections.abc import Iterator

EVENT = 0  # enum weft_trace_kind
INFO = 20  # enum weft_trace_level


class Value(ctypes.Structure):
    _fields_ = [("bits", ctypes.c_uint64), ("count", ctypes.c_uint64)]


weft = ctypes.CDLL("libweft-trace.so.1")
weft.weft_trace_counter.argtypes = [ctypes.c_char_p, ctypes.c_double]
weft.weft_trace_define.restype = ctypes.c_void_p
weft.weft_trace_enabled.argtypes = [ctypes.c_void_p]
weft.weft_trace_emit.argtypes = [ctypes.c_void_p, ctypes.POINTER(Value)]

# An event with fields is defined once.
WORD = weft.weft_trace_define(EVENT, INFO, b"script:word", b"index:u32 word:string", None, 0)


def fire_word(index: int, word: str) -> None:
    if weft.weft_trace_enabled(WORD):
        text = ctypes.create_string_buffer(word.encode())
        values = (Value * 2)(Value(index), Value(ctypes.addressof(text), len(text.value)))
        weft.weft_trace_emit(WORD, values)


@contextlib.contextmanager
def span(name: str) -> Iterator[None]:
    weft.weft_trace_begin(name.encode())
    try:
        yield
    finally:
        weft.weft_trace_end(name.encode())


def main() -> None:
    weft.weft_trace_mark(b"hello from Python")
    with span("script:count"):
        for index, word in enumerate("warp and weft".split()):
            fire_word(index, word)
            weft.weft_trace_counter(b"script:letters", len(word))


if __name__ == "__main__":
    main()
