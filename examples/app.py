"""A shop with its stock in Redis, and nothing in it for Weft. Usage: app.py PORT REDIS_PORT"""

import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SOLD_OUT = 4242


def reserve_stock(item: int) -> None:
    if item == SOLD_OUT:
        time.sleep(0.25)  # The fault to find: it waits in the hope of a delivery.


class Shop(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as self.redis:
            super().handle()

    def count(self, key: str) -> bytes:
        self.redis.sendall(f"*2\r\n$4\r\nINCR\r\n${len(key)}\r\n{key}\r\n".encode())
        return self.redis.recv(64)[1:]

    def do_GET(self) -> None:
        _, page, item = self.path.split("/")
        if page == "checkout":
            reserve_stock(int(item))
        body = self.count(f"{page}:{item}")
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop).serve_forever()
