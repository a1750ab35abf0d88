"""Does what its argument names."""

import os
import sys
import threading
import time


def spin(seconds):
    stop = time.thread_time() + seconds
    while time.thread_time() < stop:
        sum(number * number for number in range(2000))


def large():
    spin(0.06)


def medium():
    spin(0.03)


def small():
    spin(0.01)


def split():
    for _ in range(10):
        large(), medium(), small()


def reserve_stock():
    threading.Event().wait(0.3)


def hash_catalog():
    return sum(range(12_000_000))  # One call, which never lets the GIL go.


def gil():
    threading.Timer(0.01, hash_catalog).start()
    time.sleep(0.03)
    os._exit(0)


def poll_orders():
    while True:
        time.sleep(0.001)


def gil_queue():
    """Only one of those that wait gets the GIL from the thread that kept it from them all."""
    for _ in range(3):
        threading.Thread(target=poll_orders).start()
    hash_catalog()
    time.sleep(0.05)
    os._exit(0)


def await_order():
    print("ready", flush=True)
    sys.stdin.readline()


def descend(depth):
    return descend(depth - 1) if depth else os.access("/mark/bottom", os.F_OK)


def too_deep():
    sys.setrecursionlimit(5000)
    descend(3000)


globals()[sys.argv[1]]()
