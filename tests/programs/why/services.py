"""Small services with a planted stall each. The argument names the story.

Every process names itself, so a test can say whom an answer must blame. The clients run in the
same process tree, and a bystander asks for /fast all through every story.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import http.client
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

STALL = 0.4
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
children = []


def spawn(name, function, *arguments):
    pid = os.fork()
    if not pid:
        Path("/proc/self/comm").write_text(name)
        function(*arguments)
        os._exit(0)
    children.append(pid)
    return pid


def start(name, function, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        spawn(name, function, listener, *arguments)
        return listener.getsockname()[1]


def request_for(path):
    return f"GET {path} HTTP/1.1\r\nHost: here\r\n\r\n".encode()


def path_of(request):
    return request.split()[1].decode()


def compute():
    until = time.thread_time() + STALL
    while time.thread_time() < until:
        pass


def serve_in_threads(listener, handle):
    def serve(connection):
        while request := connection.recv(4096):
            handle(path_of(request))
            connection.sendall(REPLY)

    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()


def serve_in_loop(listener, handle):
    async def serve(reader, writer):
        while request := await reader.read(4096):
            await handle(path_of(request))
            writer.write(REPLY)

    async def main():
        await (await asyncio.start_server(serve, sock=listener)).serve_forever()

    asyncio.run(main())


def ask(port, *paths, pause=0.0):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for path in paths:
        connection.request("GET", path)
        connection.getresponse().read()
        time.sleep(pause)


def ask_among_others(port, *groups):
    """Each group of paths is one client's. They start together, once the server has warmed up."""
    def stand_by():
        ask(port, "/fast")
        os.write(telling, b"x")
        ask(port, *["/fast"] * 400, pause=0.01)

    ask(port, *["/fast"] * 10)
    waiting, telling = os.pipe()
    spawn("bystander", stand_by)
    os.read(waiting, 1)
    for pid in [spawn("client", ask, port, *paths) for paths in groups]:
        os.waitpid(pid, 0)
        children.remove(pid)
    # By the end of these, whatever was held up has had its reply.
    ask(port, *["/fast"] * 3)


def sleep_if_slow(path):
    if path.startswith("/slow"):
        time.sleep(STALL)


async def pass_on(port, path):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request_for(path))
    await reader.read(4096)
    writer.close()


def story_proxy():
    backend = start("backend", serve_in_threads, sleep_if_slow)
    ask_among_others(start("front", serve_in_loop, lambda path: pass_on(backend, path)), ["/slow"])


def story_two_upstreams():
    """Two slow requests overlap, and each has a backend of its own."""
    sleeper = start("sleeper", serve_in_threads, lambda _: time.sleep(STALL))
    worker = start("worker", serve_in_threads, lambda _: compute())

    async def handle(path):
        if path != "/fast":
            await pass_on(sleeper if path == "/slow" else worker, "/inner")

    ask_among_others(start("front", serve_in_loop, handle), ["/slow"], ["/fast"] * 20 + ["/heavy"])


def story_batch():
    """The front reads two requests, asks two backends, and answers both when both are back."""
    def front(listener, ports):
        clients = [listener.accept()[0] for _ in ports]
        upstreams = [socket.create_connection(("127.0.0.1", port)) for port in ports]
        for client in clients:
            select.select([client], [], [])
        for client in clients:
            client.recv(4096)
        for upstream, path in zip(upstreams, ["/left", "/right"], strict=True):
            upstream.sendall(request_for(path))
        for upstream in upstreams:
            upstream.recv(4096)
        for client in clients:
            client.sendall(REPLY)

    ports = [start(name, serve_in_threads, lambda _: time.sleep(STALL)) for name in ("one", "two")]
    port = start("front", front, ports)
    connections = [socket.create_connection(("127.0.0.1", port)) for _ in ports]
    for connection in connections:
        connection.sendall(request_for("/slow"))
    for connection in connections:
        connection.recv(4096)


def in_loop(stall, is_saturated=False):
    async def keep_busy():
        while True:
            await asyncio.sleep(0)

    async def handle(path):
        if is_saturated and not tasks:
            tasks.append(asyncio.create_task(keep_busy()))
            await asyncio.sleep(STALL / 4)
        if path == "/slow":
            await stall()

    tasks = []
    ask_among_others(start("front", serve_in_loop, handle), ["/slow"])


def story_saturated():
    in_loop(lambda: asyncio.sleep(STALL), is_saturated=True)


async def await_child():
    await (await asyncio.create_subprocess_exec("sleep", str(STALL))).wait()


def story_child():
    in_loop(await_child)


def story_upstream_child():
    async def handle(path):
        if path == "/slow":
            await await_child()

    backend = start("backend", serve_in_loop, handle)
    ask_among_others(start("front", serve_in_loop, lambda path: pass_on(backend, path)), ["/slow"])


def story_signalled_parent():
    """The child's exit ends the wait, and raises a signal that has a handler as well."""
    def front(listener):
        signal.signal(signal.SIGCHLD, lambda *_: None)
        serve_in_threads(listener, lambda _: os.waitpid(
            os.posix_spawnp("sleep", ["sleep", str(STALL)], os.environ), 0))

    ask(start("front", front), "/slow")


def serve_with_one_poll(listener):
    """It sleeps in the same call in which it then waits for the next request. It holds a lock
    from the one request to the next."""
    connection, poller = listener.accept()[0], select.epoll()
    poller.register(connection, select.EPOLLIN)
    with open("table", "w") as table:
        while poller.poll() and (request := connection.recv(4096)):
            is_slow = path_of(request) == "/slow"
            fcntl.flock(table, fcntl.LOCK_EX if is_slow else fcntl.LOCK_UN)
            if is_slow:
                Path("locked").touch()
                poller.poll(STALL)
            connection.sendall(REPLY)


def story_unheard_reply():
    """The backend's reply wakes nobody, since its client is not waiting on the socket."""
    def handle(_):
        with open("table") as table:
            fcntl.flock(table, fcntl.LOCK_SH)

    front = socket.create_connection(("127.0.0.1", start("front", serve_in_threads, handle)))
    holder = socket.create_connection(("127.0.0.1", start("backend", serve_with_one_poll)))
    holder.sendall(request_for("/slow"))
    while not Path("locked").exists():
        time.sleep(0.002)
    front.sendall(request_for("/page"))
    while not select.select([holder], [], [], 0)[0]:
        time.sleep(0.002)
    holder.sendall(request_for("/commit"))
    front.recv(4096)


def story_one_poll():
    port = start("backend", serve_with_one_poll)

    def handle(_):
        for path in ("/slow", "/fast"):
            connection.request("GET", path)
            connection.getresponse().read()

    connection = http.client.HTTPConnection("127.0.0.1", port)
    ask(start("front", serve_in_threads, handle), "/page")


def story_blocked_loop():
    async def stall():
        time.sleep(STALL)

    in_loop(stall)


def two_at_once(*steps):
    """The front takes those steps with two requests that have both arrived, and answers them."""
    def front(listener):
        clients = [listener.accept()[0] for _ in range(2)]
        unread, poller = list(clients), select.epoll()
        select.select(clients[1:], [], [])
        actions = {"read": lambda: unread.pop(0).recv(4096), "poll": lambda: poller.poll(0),
                   "sleep": lambda: time.sleep(STALL)}
        for step in steps:
            actions[step]()
        for client in clients:
            client.sendall(REPLY)

    port = start("front", front)
    connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(2)]
    for connection, path in zip(connections, ["/slow", "/other"], strict=True):
        connection.sendall(request_for(path))
    for connection in connections:
        connection.recv(4096)


def story_callback():
    two_at_once("read", "sleep", "poll", "read")


def story_read_together():
    two_at_once("read", "read", "poll", "sleep")


def story_timer():
    in_loop(lambda: asyncio.sleep(STALL))


def story_worker():
    def name_thread():
        Path("/proc/thread-self/comm").write_text("worker")

    pool = ThreadPoolExecutor(1, initializer=name_thread)
    in_loop(lambda: asyncio.get_running_loop().run_in_executor(pool, time.sleep, STALL))


def story_untold():
    """The request waits for a datagram, which is no request of any protocol."""
    near, far = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    near.bind(("127.0.0.1", 0))
    near.setblocking(False)
    waiting, telling = os.pipe()

    def answer_late():
        os.read(waiting, 1)
        time.sleep(STALL)
        far.sendto(b"x", near.getsockname())

    async def stall():
        os.write(telling, b"x")
        await asyncio.get_running_loop().sock_recv(near, 1)

    spawn("resolver", answer_late)
    in_loop(stall)


def story_decoys():
    """A kind that is always slower, and a client that thinks for longer still."""
    def handle(path):
        if path in ("/report", "/item/7"):
            time.sleep(STALL * (1.25 if path == "/report" else 1))

    port = start("front", serve_in_threads, handle)
    spawn("thinker", lambda: ask(port, "/fast", "/fast", pause=STALL * 2))
    ask_among_others(port, ["/report"] * 3, [f"/item/{i}" for i in range(20)])


def story_tail():
    """Of 200 requests, six sleep and four wait for a backend, for half as long. All do a little."""
    backend = start("backend", serve_in_threads, lambda _: time.sleep(STALL / 4))

    def handle(path):
        number = int(path.rpartition("/")[2])
        time.sleep(0.002)
        if number % 35 == 1:
            select.select([], [], [], STALL / 2)
        elif number % 50 == 2:
            ask(backend, "/stock")

    ask(start("front", serve_in_threads, handle), *[f"/item/{i}" for i in range(200)])


def story_lost_packet():
    """For a while, a socket filter of the backend's drops all that arrives."""
    attach_filter, detach_filter, return_zero = 26, 27, struct.pack("HBBI", 6, 0, 0, 0)

    def backend(listener):
        connection = listener.accept()[0]
        code = ctypes.create_string_buffer(return_zero)
        program = struct.pack("HP", 1, ctypes.addressof(code))
        connection.setsockopt(socket.SOL_SOCKET, attach_filter, program)
        os.write(telling, b"x")
        os.read(sent, 1)
        time.sleep(STALL / 2)
        connection.setsockopt(socket.SOL_SOCKET, detach_filter, 0)
        connection.recv(4096)
        connection.sendall(REPLY)

    def handle(path):
        if path == "/slow":
            upstream = socket.create_connection(("127.0.0.1", port))
            os.read(waiting, 1)
            upstream.sendall(request_for("/stock"))
            os.write(sending, b"x")
            upstream.recv(4096)

    (waiting, telling), (sent, sending) = os.pipe(), os.pipe()
    port = start("backend", backend)
    ask_among_others(start("front", serve_in_threads, handle), ["/slow"])


def story_file_lock():
    def hold(seconds):
        with open("ledger", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.write(telling, b"x")
            time.sleep(seconds)

    waiting, telling = os.pipe()
    port = start("front", serve_in_threads, lambda path: path == "/slow" and hold(0))
    spawn("holder", hold, STALL * 2)
    os.read(waiting, 1)
    ask_among_others(port, ["/slow"])


try:
    globals()[f"story_{sys.argv[1]}"]()
finally:
    for child in children:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
