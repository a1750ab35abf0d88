"""An HTTP server with a thread for each connection. The query names a fault. Usage: PORT"""

import ctypes
import fcntl
import hashlib
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

prices_lock = threading.Lock()
# Mutexes as a C extension would have them.
libc = ctypes.CDLL(None)
accounts_mutex, audit_mutex = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)


def compute(seconds: float) -> None:
    """Uses that much CPU time, nearly all of it without the interpreter's lock."""
    stop = time.thread_time() + seconds
    while time.thread_time() < stop:
        hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 2000)


def reload_prices() -> None:
    with prices_lock:
        time.sleep(0.3)


def compact_ledger() -> None:
    with open("ledger", "a") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        time.sleep(0.3)


def sync_journal() -> None:
    with open("journal", "a") as journal:
        os.fsync(journal)


def lock_both(first: object, second: object) -> None:
    libc.pthread_mutex_lock(first)
    time.sleep(0.05)
    libc.pthread_mutex_lock(second)


def check_out() -> None:
    with prices_lock, open("ledger", "a") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_SH)


def meet(fault: str) -> None:
    match fault.split("="):
        case ["sleep"]:
            time.sleep(0.25)
        case ["compute"]:
            compute(0.25)
        case ["work", milliseconds]:
            compute(int(milliseconds) / 1000)
        case ["fsync"]:
            sync_journal()
        case ["hold-lock"]:
            threading.Timer(0.02, reload_prices).start()
        case ["hold-file"]:
            threading.Timer(0.02, compact_ledger).start()
        case ["transfer"]:
            lock_both(accounts_mutex, audit_mutex)
        case ["audit"]:
            lock_both(audit_mutex, accounts_mutex)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        path, _, fault = self.path.partition("?")
        if path == "/report":
            time.sleep(0.3)
        if path.startswith("/checkout/"):
            check_out()
        meet(fault)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
