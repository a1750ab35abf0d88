"""Clients that each keep one connection open. They run in this process, which is not traced."""

import http.client
import select
import socket
import time
from typing import Protocol

from harness import Invalid

TIMEOUT = 20


class Client(Protocol):
    def ask(self, request: str) -> object:
        """Sends a request, and waits for its reply, which must not be an error."""

    def close(self) -> None: ...


class HttpClient:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
        self.sent = 0.0

    def send(self, path: str) -> None:
        self.sent = time.monotonic()
        self.connection.request("GET", path)

    def unanswered_for(self) -> float:
        """The seconds since send(), or 0 if a reply has come."""
        has_reply = select.select([self.connection.sock], [], [], 0)[0]
        return 0 if has_reply else time.monotonic() - self.sent

    def ask(self, request: str) -> bytes:
        self.send(request)
        reply = self.connection.getresponse()
        if reply.status != 200:
            raise Invalid(f"GET {request} gave status {reply.status}")
        return reply.read()

    def close(self) -> None:
        self.connection.close()


class RedisClient:
    """The words of a request are parted by '|'."""

    def __init__(self, port: int) -> None:
        self.connection = socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT)
        self.replies = self.connection.makefile("rb")

    def ask(self, request: str) -> object:
        words = request.split("|")
        body = "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
        self.connection.sendall(f"*{len(words)}\r\n{body}".encode())
        return self.read_reply()

    def read_reply(self) -> object:
        line = self.replies.readline()
        kind, rest = line[:1], line[1:].strip()
        if kind in (b"-", b""):
            raise Invalid(f"Redis answered {line!r}")
        if kind == b"*":
            return [self.read_reply() for _ in range(int(rest))]
        if kind == b"$" and int(rest) >= 0:
            return self.replies.read(int(rest) + 2)[:-2]
        return rest

    def close(self) -> None:
        self.replies.close()
        self.connection.close()
