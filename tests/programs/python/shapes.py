"""Makes system calls from many kinds of stack, and prints what Python itself says each one was."""

import asyncio
import contextlib
import ctypes
import functools
import json
import os
import sys
import threading
import traceback

said = {}


def mark(name):
    def note():
        frames = traceback.walk_stack(sys._getframe(1))
        said[name] = [[frame.f_code.co_qualname, frame.f_code.co_filename, line]
                      for frame, line in frames]
    return os.access(f"/mark/{name}", os.F_OK), note()


class Shop:
    def __init__(self, name):
        mark(name)

    @property
    def price(self):
        def inner():
            return mark("nested")
        return inner()


def leaves():
    yield 1
    try:
        yield mark("generator")
    except KeyError:
        yield mark("thrown")


def branches():
    yield from leaves()


async def fetch():
    await asyncio.sleep(0)
    mark("coroutine")


async def serve():
    await fetch()


def descend(depth):
    return descend(depth - 1) if depth else mark("deep")


def größe_价格():
    mark("unicode")


@contextlib.contextmanager
def held():
    yield
    mark("library")


def compare(left, right):
    mark("callback")
    return 0


def forked():
    reader, writer = os.pipe()
    if not os.fork():
        mark("forked")
        os.write(writer, json.dumps(said["forked"]).encode())
        os._exit(0)
    said["forked"] = json.loads(os.read(reader, 1 << 16))
    os.wait()


def main():
    mark("first")
    for turn in range(40):  # Often enough for the call to be specialised.
        shop = Shop(f"init{turn}")
    shop.price
    generator = branches()
    next(generator), next(generator), generator.throw(KeyError())
    asyncio.run(serve())
    descend(300)
    größe_价格()
    with held():
        sorted([1], key=functools.partial(lambda name, _: mark(name), "key"))
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)
    thread = threading.Thread(target=mark, args=["thread"])
    thread.start()
    thread.join()
    forked()
    # Each of these functions takes the memory of the one before.
    for turn in range(10, 40):
        names = {"mark": mark}
        text = f"def made{turn}():" + "\n" * (turn % 7 + 1) + f" mark('made{turn}')\nmade{turn}()"
        exec(compile(text, f"file{turn}", "exec"), names)
        names.clear()
    exec(compile("x = len('')\n" * 600 + "mark('long')", "long", "exec"))
    print(json.dumps(said))


main()
