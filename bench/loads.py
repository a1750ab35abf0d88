"""Servers under a steady load, and the share of its throughput that one keeps while traced."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import WEFT, Command, Invalid, Share, background, free_port, lossless, run, wait_until

# No load outlasts this, even if its suite is killed.
LOAD_SECONDS = 1800
NGINX_CONNECTIONS = 32
NGINX = """
daemon off;
master_process off;
pid {folder}/pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port};
        root {folder};
        location = /status {{ stub_status; }}
    }}
}}
"""
PGBENCH_CLIENTS = 4


@dataclass
class Service:
    """A server's processes, and a way to ask how many requests it has answered."""

    pids: list[int]
    answered: Callable[[], int]

    def rate(self, seconds: float) -> float:
        """Requests a second, over that long."""
        first, start = self.answered(), time.perf_counter()
        time.sleep(seconds)
        count = self.answered() - first
        if count <= 1:
            raise Invalid("the load has stopped")
        return count / (time.perf_counter() - start)


def cpu_nanoseconds(pid: int) -> int:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)


def on_cpu(place: int) -> Command:
    """Keeps a command on the first or the second of the CPUs that we may use."""
    cpus = sorted(os.sched_getaffinity(0))
    return ["taskset", "-c", cpus[place % len(cpus)]]


def ask(connection: socket.socket, question: bytes, ending: bytes) -> str:
    connection.sendall(question)
    reply = b""
    while not reply.endswith(ending):
        if not (more := connection.recv(1 << 16)):
            raise Invalid("the server closed its connection")
        reply += more
    return reply.decode()


@contextmanager
def idle_nginx(folder: Path) -> Iterator[tuple[int, int]]:
    """One process on the first CPU, with 600 bytes at /file. Gives its pid and its port."""
    port = free_port()
    (folder / "file").write_bytes(b"x" * 600)
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port))
    with background(*on_cpu(0), "nginx", "-e", "stderr", "-c", folder / "nginx.conf") as nginx:
        wait_until((folder / "pid").exists, "nginx")
        yield nginx.pid, port


def wrk(port: int, seconds: int) -> Command:
    return [*on_cpu(1), "wrk", "-t1", f"-c{NGINX_CONNECTIONS}", f"-d{seconds}s",
            f"http://127.0.0.1:{port}/file"]


@contextmanager
def loaded_nginx(folder: Path) -> Iterator[Service]:
    with idle_nginx(folder) as (pid, port), background(*wrk(port, LOAD_SECONDS)):
        def answered() -> int:
            with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                status = ask(connection, b"GET /status HTTP/1.0\r\n\r\n", b" \n")
            return int(status.split("requests\n")[1].split()[2])

        time.sleep(1)
        yield Service([pid], answered)


@contextmanager
def loaded_redis(tracer: Command = ()) -> Iterator[Service]:
    """A redis-server, launched by `tracer`, while redis-benchmark's 50 clients send it SETs."""
    port = free_port()
    address = ["-h", "127.0.0.1", "-p", str(port)]

    def answers() -> bool:
        ping = subprocess.run(["redis-cli", *address, "ping"], capture_output=True, text=True)
        return ping.stdout.strip() == "PONG"

    def fact(name: str) -> int:
        facts = ask(connection, b"INFO server stats\r\n", b"\r\n\r\n")
        return int(facts.split(f"\n{name}:")[1].split()[0])

    server: Command = ["redis-server", "--port", port, "--bind", "127.0.0.1", "--save", ""]
    with background(*tracer, *server) as process:
        wait_until(answers, "redis-server")
        try:
            # A suite ends long before this many.
            with (background("redis-benchmark", *address, "-t", "set", "-n", 100_000_000, "-q"),
                  socket.create_connection(("127.0.0.1", port), timeout=60) as connection):
                time.sleep(0.5)
                yield Service([fact("process_id")], lambda: fact("total_commands_processed"))
        finally:
            run("redis-cli", *address, "shutdown", "nosave")
        process.wait(120)


@contextmanager
def loaded_postgres(folder: Path) -> Iterator[Service]:
    """PostgreSQL under pgbench's usual transaction. Commits do not wait for the disk."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda at: int(at.parent.name))
    data, port = folder / "postgres", free_port()
    address: Command = ["-h", "127.0.0.1", "-p", port, "-U", "postgres"]
    folder.chmod(0o711)
    data.mkdir()
    shutil.chown(data, "postgres")
    run(programs / "initdb", "-N", "-A", "trust", "--no-locale", data, cwd=data, user="postgres")

    def is_ready() -> bool:
        return not subprocess.call([programs / "pg_isready", "-q", *map(str, address)])

    def number(query: str) -> int:
        assert psql.stdin and psql.stdout
        psql.stdin.write(f"{query};\n".encode())
        return int(psql.stdout.readline())

    with background(programs / "postgres", "-D", data, "-p", port, "-h", "127.0.0.1", "-k", "",
                    "-F", "-c", "autovacuum=off", cwd=data, user="postgres") as server:
        wait_until(is_ready, "PostgreSQL")
        run(programs / "pgbench", *address, "-i", "-s", PGBENCH_CLIENTS, "postgres")
        with (background(programs / "pgbench", *address, "-n", "-c", PGBENCH_CLIENTS,
                         "-T", LOAD_SECONDS, "postgres"),
              background(programs / "psql", *address, "-AtX", "-v", "ON_ERROR_STOP=1", bufsize=0,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql):
            clients = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
            wait_until(lambda: number(clients) == PGBENCH_CLIENTS, "pgbench")
            time.sleep(1)
            children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            # Each of pgbench's transactions writes, and so takes the next id.
            yield Service([server.pid, *map(int, children)],
                          lambda: number("SELECT pg_snapshot_xmax(pg_current_snapshot())"))


@dataclass
class Cost:
    """For each turn of one tracer."""

    kept: list[float] = field(default_factory=list)
    core_shares: list[float] = field(default_factory=list)


def tracing_costs(service: Service, tracers: Mapping[str, tuple[Command, int]], output: Path,
                  seconds: float) -> dict[str, Cost]:
    """
    Attaches each tracer for so many turns, of `seconds` each. A shared machine's speed drifts by
    more than a tracer costs, so each turn is set against the untraced time just before and after.
    """
    costs = {name: Cost() for name in tracers}
    pids = ",".join(map(str, service.pids))
    before = service.rate(seconds)
    for turn in range(max(turns for _, turns in tracers.values())):
        for name, (command, turns) in tracers.items():
            if turn >= turns:
                continue
            output.unlink(missing_ok=True)
            with background(*command, "-o", output, "-p", pids) as tracer:
                # Until the first events are written, which is after symbols are loaded.
                wait_until(lambda: output.exists() and output.stat().st_size > 4096, name)
                used, start = cpu_nanoseconds(tracer.pid), time.perf_counter_ns()
                traced = service.rate(seconds)
                share = (cpu_nanoseconds(tracer.pid) - used) / (time.perf_counter_ns() - start)
            if command[0] == WEFT:
                lossless(output)
            # Dropping perf's hundreds of megabytes takes time, as would writing them out.
            output.unlink()
            after = service.rate(seconds)
            costs[name].kept.append(2 * traced / (before + after))
            costs[name].core_shares.append(share)
            before = after
    return costs


def redis_kept(tracers: Mapping[str, Command], output: Path, turns: int) -> dict[str, Share]:
    with loaded_redis() as redis:
        plan = {name: (command, turns) for name, command in tracers.items()}
        costs = tracing_costs(redis, plan, output, 0.4)
    return {name: Share.of(cost.kept) for name, cost in costs.items()}
