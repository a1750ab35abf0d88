"""Starts Redis and the HTTP servers, and gives them their ordinary traffic."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from harness import ROOT, Word, free_port, run, wait_until

from causes.clients import HttpClient
from causes.stage import Service, Stage, children

PROGRAMS = Path(__file__).parent / "programs"
ITEM, CHECKOUT = "GET /item/*", "GET /checkout/*"
ANY_PAGE = (ITEM, CHECKOUT)


def redis(stage: Stage) -> Service:
    port = free_port()
    return stage.serve(port, "redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "",
                       "--enable-debug-command", "local")


def nginx(stage: Stage, upstreams: Mapping[str, Service]) -> Service:
    """A proxy for each location's upstream. The pid is that of its one worker."""
    port = free_port()
    pools = "".join(f"upstream pool{each} {{ server 127.0.0.1:{each}; keepalive 16; }}\n"
                    for each in {upstream.port for upstream in upstreams.values()})
    locations = "".join(f"location {location} {{ proxy_pass http://pool{upstream.port}; }}\n"
                        for location, upstream in upstreams.items())
    folders = "".join(f"{kind}_temp_path {kind};\n"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (stage.folder / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; events {{}}
        http {{
            access_log off; proxy_http_version 1.1; proxy_set_header Connection "";
            {folders} {pools}
            server {{ listen 127.0.0.1:{port}; {locations} }}
        }}""")
    master = stage.serve(port, "/usr/sbin/nginx", "-p", stage.folder, "-c", "nginx.conf",
                         "-e", "stderr")
    wait_until(lambda: children(master.pid), "nginx's worker")
    return Service(children(master.pid)[0], port)


def shop(stage: Stage) -> tuple[Service, Service, Service]:
    """nginx, examples/app.py behind it, and Redis behind that."""
    store, port = redis(stage), free_port()
    app = stage.serve(port, sys.executable, ROOT / "examples" / "app.py", port, store.port)
    return nginx(stage, {"/": app}), app, store


def application(stage: Stage, runtime: str, upstream: Service | None = None,
                traced: bool = True) -> Service:
    """
    One of the servers in programs/. Each answers /item/N and /checkout/N at once, and /report
    always after 300 ms. A checkout with ?FAULT stalls in the way that FAULT names.
    """
    built = stage.shared / f"{runtime}-server"
    if runtime == "go" and not built.exists():
        run("go", "build", "-o", built, PROGRAMS / "server.go")
    if runtime == "java" and not built.exists():
        run("javac", "-d", built, PROGRAMS / "Server.java")
    commands: dict[str, list[Word]] = {
        "python": [sys.executable, PROGRAMS / "threaded_server.py"],
        "asyncio": [sys.executable, PROGRAMS / "asyncio_server.py"],
        "node": ["node", PROGRAMS / "server.js"],
        "java": ["java", "-Dsun.net.httpserver.nodelay=true", "-cp", built, "Server"],
        "go": [built],
    }
    port = free_port()
    return stage.serve(port, *commands[runtime], port, upstream.port if upstream else 0,
                       traced=traced)


def browse(stage: Stage, front: Service, report: bool = False) -> HttpClient:
    """
    Starts the shoppers, one of whom leaves a connection idle for most of a second at a time.
    Returns one more connection, on which to plant the stall.
    """
    connect = partial(HttpClient, front.port)
    stage.traffic(connect, "/item/{}")
    stage.traffic(connect, "/checkout/{}")
    stage.traffic(connect, "/item/{}", clients=1, think=0.7)
    if report:
        stage.traffic(connect, "/report", clients=1)
    client = stage.keep(connect())
    client.ask("/checkout/100")
    return client
