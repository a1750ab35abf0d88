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


def framed(chunk, payload):
    """The top bit of the kind stands for format 1."""
    kind = min(chunk.kind, 127) | (chunk.version == 1) << 7
    return struct.pack("<BH", kind, len(payload)) + payload


def seeds():
    for path in sorted((ROOT / "tests/traces").glob("*.weft")):
        yield from seeds_of(list(weft_format.chunks(path.read_bytes())))


def seeds_of(chunks):
    yield b"".join(framed(chunk, chunk.payload) for chunk in chunks)
    for chunk in (chunk for chunk in chunks if chunk.kind <= weft_format.END):
        yield b"".join(framed(part, plain(part)) for part in (chunks[0], chunk, chunks[-1]))
