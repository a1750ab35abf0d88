"""System calls of real servers on loopback, launched and attached to."""

import signal
import socket

import pytest
from harness import events, named, wait_until
from syscall_checks import ENTRY, EXIT
from users import each_back_end  # noqa: F401

NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid {folder}/pid;
error_log stderr;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:{port}; return 200 "fine"; }}
}}
"""


def redis(folder, port):
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", folder / "log"]
    return ["redis-server", *options], b"ECHO %d\r\n"


def nginx(folder, port):
    path = folder / "nginx.conf"
    path.write_text(NGINX_CONFIGURATION.format(folder=folder, port=port))
    return ["/usr/sbin/nginx", "-e", "stderr", "-c", path], b"GET /%d HTTP/1.1\r\nHost: x\r\n\r\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def connect(port):
    try:
        return socket.create_connection(("127.0.0.1", port), timeout=30)
    except ConnectionRefusedError:
        return None


def ask(client, request):
    """Each request carries the port that it comes from."""
    text = request % client.getsockname()[1]
    client.sendall(text)
    assert client.recv(4096)
    return text.decode()


@pytest.mark.parametrize("is_attached", [False, True], ids=["launched", "attached"])
@pytest.mark.parametrize("server", [redis, nginx])
def test_requests_and_connections(server, is_attached, user):
    port = free_port()
    command, request = server(user.folder, port)
    options = ["--only", "syscalls", "--data", 64]
    launcher = [] if is_attached else [user.weft, "record", *options, "--"]
    process = user.spawn(*launcher, *command)
    early = wait_until(lambda: connect(port), "the server")
    ask(early, request)
    recorder = user.start_recording(*options, "-p", process.pid) if is_attached else process
    asked = {}
    for _ in range(20):
        # These are closed and their descriptors reused, while the early one stays.
        with connect(port) as first, connect(port) as second:
            for client in (first, early, second):
                peer = client.getsockname()[1]
                asked[ask(client, request)] = f"tcp:127.0.0.1:{port}->127.0.0.1:{peer}"
    early.close()
    recorder.send_signal(signal.SIGTERM)
    recorder.wait(30)

    all_events = events(user.trace)
    assert not named(all_events, "lost")
    ready, seen, has_pointers = {}, set(), False
    for event in all_events:
        fields = event["fields"]
        if event["event"] in (EXIT + "epoll_wait", EXIT + "epoll_pwait"):
            for item in fields["fds"]:
                ready[item["registered_fd"]] = event["files"][str(item["registered_fd"])]
                has_pointers |= item["data_union"]["fd"] != item["registered_fd"]
        elif event["event"] in (ENTRY + "read", ENTRY + "recvfrom"):
            fd, name = fields["fd"], event.get("files", {}).get(str(fields["fd"]))
        elif event["event"] in (EXIT + "read", EXIT + "recvfrom"):
            text = fields.get("buf", fields.get("ubuf"))
            if text in asked:
                assert name == asked[text] == ready[fd]
                seen.add(text)
    assert seen == set(asked)
    assert has_pointers == (server is nginx)
