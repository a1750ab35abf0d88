"""The stored sample's chunks, with their sections uncompressed so that mutations reach them."""

import struct

import weft_format
from harness import ROOT


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def plain(chunk):
    payload = b"".join(
        number(tag) + number(len(section.data)) * 2 + section.data
        for tag, found in weft_format.sections(chunk).items()
        for section in found
    )
    return min(payload, chunk.payload, key=lambda choice: len(choice) > 20000)


def framed(kind, payload):
    return struct.pack("<BH", min(kind, 255), len(payload)) + payload


def seeds():
    chunks = list(weft_format.chunks((ROOT / "tests/traces/format-1.weft").read_bytes()))
    yield b"".join(framed(chunk.kind, chunk.payload) for chunk in chunks)
    for chunk in (chunk for chunk in chunks if chunk.kind <= weft_format.END):
        yield b"".join(framed(part.kind, plain(part)) for part in (chunks[0], chunk, chunks[-1]))
