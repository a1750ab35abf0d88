"""An HTTP server on an event loop. The query names a fault. Usage: PORT UPSTREAM_PORT_OR_0"""

import asyncio
import hashlib
import sys
import time
from contextlib import closing, suppress

PORT, UPSTREAM = map(int, sys.argv[1:])


def compute() -> None:
    stop = time.monotonic() + 0.3
    while time.monotonic() < stop:
        hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 20000)


async def ask_upstream(fault: str) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", UPSTREAM)
    with closing(writer):
        writer.write(f"GET /stock/100?{fault} HTTP/1.1\r\nHost: stock\r\n\r\n".encode())
        await reader.readuntil(b"ok\n")


async def handle(path: str, fault: str) -> None:
    if UPSTREAM:
        await ask_upstream(fault)
    elif path == "/report":
        await asyncio.sleep(0.3)
    elif fault == "sleep":
        await asyncio.sleep(0.25)
    elif fault == "block":
        time.sleep(0.25)
    elif fault == "block-later":
        asyncio.get_running_loop().call_later(0.02, compute)
    elif fault == "hand-off":
        await asyncio.get_running_loop().run_in_executor(None, compute)


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            path, _, fault = head.split()[1].decode().partition("?")
            await handle(path, fault)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", PORT)
    await server.serve_forever()


asyncio.run(main())
