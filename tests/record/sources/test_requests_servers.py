"""Requests on real servers: their counts against the load's, their times against the logs."""

import re
import signal
import subprocess
import sys
from collections import Counter

import pytest
from harness import events, info, named, wait_until, weft
from real_servers import SECRET, Recording, free_port, is_at_rest, serving, shell
from users import nobody_fixture  # noqa: F401

NGINX = """
daemon off;
master_process off;
pid {folder}/pid;
error_log stderr;
events {{}}
http {{
    log_format times '$uri $request_time $request_length $bytes_sent';
    access_log {folder}/access.log times;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    sendfile on;
    keepalive_requests 100;
    server {{
        listen 127.0.0.1:{port};
        listen 127.0.0.1:{secure_port} ssl;
        ssl_certificate {folder}/certificate; ssl_certificate_key {folder}/key;
        root {folder};
        location /slow {{ limit_rate 100k; sendfile_max_chunk 8k; }}
    }}
}}
"""

NODE = """
const fs = require('fs'), [folder, port] = process.argv.slice(1);
const read = name => fs.readFileSync(`${folder}/${name}`);
const options = {key: read('key'), cert: read('certificate')};
require('https').createServer(options, (request, reply) =>
    setTimeout(() => reply.end('x'.repeat(600)), 2)).listen(port, '127.0.0.1');
"""

# Four connections at once, in one thread, where OpenSSL is never given a socket.
ASYNCIO = """
import asyncio, os, ssl, sys
async def ask(path):
    context = ssl._create_unverified_context()
    reader, writer = await asyncio.open_connection("127.0.0.1", sys.argv[1], ssl=context)
    for _ in range(10):
        query = os.environ['SECRET']
        writer.write(f"GET /{path}?{query} HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n".encode())
        await reader.readuntil(b"\\r\\n\\r\\n")
        await reader.readexactly(600)
    writer.close()
async def main():
    await asyncio.gather(*map(ask, ["small", "small", "other", "other"]))
asyncio.run(main())
"""

BLOCKING = """
import http.client, os, ssl, sys
for path in ["small", "small", "other", "other"]:
    context = ssl._create_unverified_context()
    connection = http.client.HTTPSConnection("127.0.0.1", sys.argv[1], context=context)
    for _ in range(10):
        connection.request("GET", f"/{path}?{os.environ['SECRET']}")
        connection.getresponse().read()
    connection.close()
"""


@pytest.fixture
def site(tmp_path):
    for name, size in ("small", 600), ("other", 600), ("slow", 30000):
        (tmp_path / name).write_bytes(b"x" * size)
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=localhost", "-keyout",
                    "key", "-out", "certificate"], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


@pytest.fixture
def nginx(site):
    port, secure_port = free_port(), free_port()
    (site / "nginx.conf").write_text(NGINX.format(folder=site, port=port, secure_port=secure_port))
    with serving(port, "/usr/sbin/nginx", "-e", "stderr", "-c", site / "nginx.conf") as server:
        server.secure_port = secure_port
        yield server


@pytest.fixture
def node(site):
    port = free_port()
    with serving(port, "node", "-e", NODE, site, port) as server:
        server.secure_port = port
        yield server


def finish(recorder, server):
    wait_until(lambda: is_at_rest(server.pid), "the server's last reply to return")
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0


def logged(site):
    return [line.split() for line in (site / "access.log").read_text().splitlines()]


def test_nginx_under_load_agrees_with_its_log(nginx, site, start_recording, trace):
    recorder = start_recording("--only", "requests", "-p", nginx.pid)
    url = f"http://127.0.0.1:{nginx.port}"
    subprocess.run(["curl", "-sS", "--noproxy", "*", "--parallel", "--parallel-max", "16",
                    f"{url}/slow?[1-3]", f"{url}/small?[1-1500]"], stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL, check=True)
    finish(recorder, nginx)
    recording = Recording(trace)
    assert recording.count("server", "http") == {
        ("GET /small", "200"): 1500, ("GET /slow", "200"): 3}
    assert not recording.missed and not recording.unanswered
    # One process logs each request as it ends, so the two are in the same order.
    for request, (path, seconds, size, reply_size) in zip(recording.requests, logged(site)):
        assert (request["name"], request["request_bytes"], request["reply_bytes"]) == (
            f"GET {path}", int(size), int(reply_size))
        # nginx reads its clock once a round, and a whole round may be stalled on a busy machine.
        if path == "/slow":
            assert float(seconds) > 0.1
            since_read = (request["dur"] - request["queued"]) / 1e9
            assert since_read == pytest.approx(float(seconds), abs=0.1)


@pytest.mark.parametrize("client", [ASYNCIO, BLOCKING], ids=["asyncio", "blocking"])
@pytest.mark.parametrize("server", ["nginx", "node"])
def test_tls_names_requests_at_both_ends(server, client, request, spawn, start_recording, trace,
                                         site):
    server = request.getfixturevalue(server)
    (site / "client.py").write_text(client)
    starter = shell(spawn)
    recorder = start_recording("--only", "requests", "--tls", "-p", f"{server.pid},{starter.pid}")
    starter.finish(f"exec {sys.executable} {site}/client.py {server.secure_port}\n")
    finish(recorder, server)
    recording = Recording(trace)
    recording.expect("http", {("GET /small", "200"): 20, ("GET /other", "200"): 20})
    assert not [name for name in info(trace)["counts"] if name.startswith("probe")]
    served = [each for each in recording.requests if each["role"] == "server"]
    assert all(0 < each["queued"] < each["dur"] for each in served)
    # A connection asks for one path only, so a stream that was joined wrongly would show.
    assert sorted(Counter((each["peer"], each["name"]) for each in served).values()) == [10] * 4
    made = [each for each in named(events(trace), "request") if each["fields"]["role"] == "client"]
    own_ends = {(re.search("tcp:(.*)->", str(each["files"]))[1], each["fields"]["name"])
                for each in made}
    assert own_ends == {(each["peer"], each["name"]) for each in served}
    assert SECRET not in str(recording.requests)


def test_tls_needs_its_source_and_root(nobody, trace):
    result = weft("record", "-o", trace, "--tls", "--only", "sched", "--", "true", status=None)
    assert result.returncode and "--tls is for the source 'requests'" in result.stderr
    assert "sudo" in nobody.run("record", "--tls", "--", "true", status=125).stderr
