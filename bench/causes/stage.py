"""
Runs the services and the traffic of one case, and records its stall.

A case is only fair if the planted stall is the one thing that was slow. The clients therefore time
every request, and a recording is refused if the stall was too short or the machine added another.
"""

import os
import pty
import random
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness import WEFT, Invalid, Word, background, wait_until

from causes.clients import Client

SHORTEST_STALL = 0.15
# Seconds of ordinary traffic on each side of the stall.
BEFORE, AFTER = 0.9, 0.4

AnyClient = TypeVar("AnyClient", bound=Client)


class Unavailable(Exception):
    """This machine cannot run the case."""


class Disturbed(Invalid):
    """The clients did not see the planted stall alone."""


@dataclass
class Service:
    pid: int
    port: int


@dataclass
class Timing:
    kind: str
    start: float
    seconds: float


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def children(pid: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(word) for word in found.stdout.split()]


class Stage(ExitStack):
    """`shared` is a folder that outlasts the case, for what is slow to prepare."""

    def __init__(self, shared: Path, trace: Path, options: list[str]) -> None:
        super().__init__()
        self.shared, self.trace = shared, trace
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=shared)))
        self.folder.chmod(0o755)
        self.traced: list[int] = []
        self.options = options  # of weft record
        self.stall_seconds = 0.0
        self.timings: list[Timing] = []
        self.window = 0.0, 0.0
        self.loops: list[Future[None]] = []
        self.threads = self.enter_context(ThreadPoolExecutor(32))
        self.over = threading.Event()

    def serve(self, port: int, *command: Word, traced: bool = True, **options: Any) -> Service:
        """Starts a server, which runs until the case ends, and waits until it listens."""
        log = self.folder / f"{port}.log"
        with log.open("w") as errors:
            process = self.enter_context(
                background(*command, cwd=self.folder, stderr=errors, **options))
        wait_until(lambda: process.poll() is not None or listens(port), str(command[0]))
        if process.poll() is not None:
            raise Invalid(f"{command[0]} ended with {process.returncode}: {log.read_text()}")
        if traced:
            self.traced.append(process.pid)
        return Service(process.pid, port)

    def keep(self, client: AnyClient) -> AnyClient:
        return self.enter_context(closing(client))

    def timed(self, client: Client, request: str, kind: str = "planted") -> None:
        start = time.monotonic()
        client.ask(request)
        self.timings.append(Timing(kind, start, time.monotonic() - start))

    def traffic(self, connect: Callable[[], Client], request: str, clients: int = 2,
                think: float = 0.04) -> None:
        """Has clients repeat a request, with a random number in place of its {}."""
        def repeat(client: Client) -> None:
            while not self.over.wait(think * random.uniform(0.5, 1.5)):
                self.timed(client, request.format(random.randrange(100, 1000)), request)

        for _ in range(clients):
            client = self.keep(connect())
            client.ask(request.format(100))
            self.loops.append(self.threads.submit(repeat, client))
        self.callback(self.stop_traffic)

    def stop_traffic(self) -> None:
        self.over.set()
        while self.loops:
            self.loops.pop().result()

    def record_arguments(self) -> list[Word]:
        return ["record", "-o", self.trace, *self.options, "--tree",
                "-p", ",".join(map(str, self.traced))]

    @contextmanager
    def recorder(self) -> Iterator[None]:
        """Records for the length of the block. Only a terminal is told when that has begun."""
        self.trace.unlink(missing_ok=True)
        ours, theirs = pty.openpty()
        with (open(ours, "rb", buffering=0) as terminal,
              background(WEFT, *self.record_arguments(), stderr=theirs) as process):
            os.close(theirs)
            said = b""
            try:
                while b"weft: recording " not in said:
                    said += terminal.read(4096)
            except OSError:
                raise Invalid(f"weft record did not begin: {said.decode()}") from None
            yield
            process.send_signal(signal.SIGINT)
            with suppress(OSError):
                while more := terminal.read(4096):
                    said += more
            if process.wait() != 0:
                raise Invalid(f"weft record ended with {process.returncode}: {said.decode()}")

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Records ordinary traffic, then the block, which plants the stall, then more traffic."""
        time.sleep(0.3)
        with self.recorder():
            began = time.monotonic()
            time.sleep(BEFORE)
            planted = time.monotonic()
            yield
            lifted = time.monotonic()
            time.sleep(AFTER)
        self.stop_traffic()
        self.timings = [timing for timing in self.timings if timing.start >= began]
        self.window = planted, lifted

    def check_stall(self) -> None:
        """Finds from the clients' timings how long the stall was, and that it had no rival."""
        stall, rival = self.stall_seconds, 0.0
        for timing in self.timings:
            kind = [other.seconds for other in self.timings if other.kind == timing.kind]
            excess = timing.seconds - (0 if timing.kind == "planted" else statistics.median(kind))
            if timing.start <= self.window[1] and timing.start + timing.seconds >= self.window[0]:
                stall = max(stall, excess)
            else:
                rival = max(rival, excess)
        if stall < SHORTEST_STALL:
            raise Disturbed(f"the stall took only {stall * 1000:.0f} ms")
        if rival > stall / 2:
            raise Disturbed(f"the machine stalled another request for {rival * 1000:.0f} ms")
        self.stall_seconds = stall
