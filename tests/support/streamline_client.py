"""A client of Streamline's annotation protocol. As a program, it plays the scene named."""

import os
import signal
import socket
import struct
import sys
import threading
import time

RED, AUTOMATIC = b"\xff\x00\x00\x1b", bytes(4)
STEP = 100_000
DELTA, ABSOLUTE, ACTIVITY = 1, 2, 3


def packed(number):
    out = bytearray()
    while not -64 <= number < 64:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(out) + bytes([number & 0x7F])


def message(kind, *parts):
    body = b"".join(packed(part) if isinstance(part, int) else part for part in parts)
    return struct.pack("<BI", kind, len(body)) + body


def handshake(version=5, tid=None):
    ids = struct.pack("<IIB", tid or threading.get_native_id(), os.getpid(), 0)
    return b"ANNOTATE %d\n" % version + ids


def counter(number, kind, names, scale=1, per_core=0, activities=()):
    """`names` is the title, the name and the unit, each terminated."""
    head = number, per_core, kind, 1, scale, 1, 1, 0, 0, 0, len(activities), 1, AUTOMATIC
    return message(8, *head, *(name + b"\0" + RED for name in activities), names, b"about it")


def every_kind(at, version=5):
    """`at(n)` is the time of the scene's nth step."""
    yield message(4, at(0), 2, b"Kitchen")
    yield message(3, at(0), 1, 2, b"Oven")
    yield message(2, at(1), 1, RED, b"heating")
    yield message(1, at(3), 1, b"baking")
    yield message(1, at(7), 1)
    yield message(1, at(8), 9, b"unnamed")
    yield message(6, at(9), b"plain")
    yield message(7, at(10), RED, b"red")
    yield message(5, at(11), b"photo\0", b"BM\0x")
    yield counter(1, ABSOLUTE, b"Oven\0heat\0C\0", scale=10)
    yield counter(2, DELTA, b"Shop\0sold\0\0", per_core=1)
    yield counter(3, ACTIVITY, b"Staff\0baker\0\0", activities=[b"mixing", b"kneading"])
    yield message(9, at(12), 0, 1, 1805)
    yield message(9, at(13), 1, 2, -(2**40) if version == 5 else -1)
    yield message(10, at(14), 0, 3, 2, 77)
    yield message(10, at(19), 0, 3, 0, 0)
    yield message(13, 1, b"Orders")
    yield message(11, 1, 1, -1, b"Bread")
    yield message(11, 1, 2, 1, b"Rye")
    yield message(12, 1, 5, 2, at(20), at(30) - at(20), RED, -1, 0, b"loaf")
    if version > 3:
        yield message(14, 1, 6, 1, at(21), AUTOMATIC, b"roll")
        yield message(15, 1, 6, at(22), 5, 2, 5, 4)
        yield message(16, 1, 6, at(24))


def now():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def connect(name=""):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("\0streamline-annotate" + name)
    return connection


def send(*pieces):
    with connect() as connection:
        for piece in pieces:
            connection.sendall(piece)


def play_kinds(version):
    with connect("-parent") as parent:
        assert parent.recv(1) == b"\0"
        before, start, after = time.monotonic_ns(), now(), time.monotonic_ns()
        print(before, after)
        stream = b"".join(every_kind(lambda step: start + STEP * step, int(version)))
        send(handshake(int(version)), *(stream[at:at + 7] for at in range(0, len(stream), 7)))


def play_family():
    """A child uses its parent's counter, and is gone before a stopped recorder can look at it."""
    def annotate():
        send(handshake(), message(1, now(), 1, b"mine"), message(9, now(), 0, 1, 4))

    send(handshake(), counter(1, ABSOLUTE, b"Shop\0queue\0\0"))
    thread = threading.Thread(target=annotate)
    thread.start()
    thread.join()
    os.kill(os.getppid(), signal.SIGSTOP)
    if not os.fork():
        annotate()
        os._exit(0)
    os.wait()
    os.kill(os.getppid(), signal.SIGCONT)


def play_faults():
    send(b"ANNOTATE 9\n" + bytes(9))
    oversized = message(5, now(), b"\0", bytes(33 << 20))
    send(handshake(), message(9, now()), message(99), oversized,
         message(6, 1000, b"ancient"), message(6, now(), b"fine"), message(6, now(), b"cut")[:-1])


def play_flood(count):
    send(handshake(), message(6, now(), b"x" * 1000) * int(count))
    open("sent", "x").close()


def play_stranger():
    with connect() as connection:
        try:
            connection.sendall(handshake() + message(6, now(), b"stranger"))
            assert connection.recv(1) == b""
        except ConnectionError:
            pass


if __name__ == "__main__":
    globals()["play_" + sys.argv[1]](*sys.argv[2:])
