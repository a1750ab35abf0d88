"""PostgreSQL, with psql and pgbench."""

import signal
import subprocess
from pathlib import Path

import pytest
from harness import wait_until
from real_servers import SECRET, Client, folder_of, free_port, record_client, serving, shell

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())


@pytest.fixture(scope="module")
def postgres():
    port = free_port()
    with folder_of("postgres") as folder:
        as_postgres = {"user": "postgres", "cwd": folder}
        subprocess.run([PROGRAMS / "initdb", "-N", "-A", "trust", "--no-locale", "-E", "UTF8", "."],
                       check=True, stdout=subprocess.DEVNULL, **as_postgres)
        with serving(port, PROGRAMS / "postgres", "-D", ".", "-p", port, "-h", "127.0.0.1", "-F",
                     "-k", folder, stop=signal.SIGQUIT, **as_postgres) as server:
            server.tcp = f"host=127.0.0.1 port={port} user=postgres"
            server.unix = f"host={folder} port={port} user=postgres"
            wait_until(lambda: not subprocess.call([PROGRAMS / "pg_isready", "-qd", server.tcp]),
                       "PostgreSQL")
            yield server


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_a_connection_that_was_open(postgres, spawn, trace, family):
    client = Client(spawn, PROGRAMS / "psql", "-XAtq", getattr(postgres, family))
    assert client.ask("CREATE TEMP TABLE t (a text); LISTEN c; SELECT 1;") == "1"
    # All of it must fit in a quarter of a ring, beyond which less of each transfer is read.
    recording = record_client(trace, postgres, client, f"""
        INSERT INTO t VALUES ('{SECRET}'), (E'{SECRET}'), ($x${SECRET}$x$) /* {SECRET} */;
        SELECT '{SECRET}'::int;
        SELECT a, generate_series(1, 5000) FROM t;
        SELECT 1 / (5000 - generate_series(1, 5000));
        SELECT length('{SECRET * 9000}');
        NOTIFY c, '{SECRET}';
        DO $$ BEGIN RAISE NOTICE '{SECRET}'; END $$;
        CREATE ROLE {family} PASSWORD '{SECRET}';
        COPY t TO STDOUT;
        COPY t FROM STDIN;\n{SECRET}\n\\.\n""")
    recording.expect("postgres", {
        ("SELECT ?::int", "22P02"): 1, ("SELECT ? / (? - generate_series(?, ?))", "22012"): 1,
        **{(name, "OK"): 1 for name in (
            "INSERT INTO t VALUES (?)", "SELECT a, generate_series(?, ?) FROM t",
            "SELECT length(?...", "NOTIFY c, ?", "DO ?", f"CREATE ROLE {family} PASSWORD ?",
            "COPY t TO STDOUT", "COPY t FROM STDIN")},
    })


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared", "pipeline"])
def test_pgbench(postgres, spawn, trace, tmp_path, mode):
    script = "BEGIN;\nSELECT abs(:n);\nEND;\n"
    if mode == "pipeline":
        mode, script = "extended", f"\\startpipeline\n{script}\\endpipeline\n"
    (tmp_path / "script").write_text("\\set n random(-99, 99)\n" + script)
    recording = record_client(trace, postgres, shell(spawn), f"""
        {PROGRAMS}/pgbench -n -c 3 -t 100 -M {mode} -f {tmp_path}/script '{postgres.tcp}'
    """)
    assert "processed: 300/300" in recording.output
    names = ["BEGIN", "SELECT abs(?)" if mode == "simple" else "SELECT abs($1)", "END"]
    wanted = {(name, "OK"): 300 for name in names}
    if mode == "prepared":
        wanted |= {(f"PREPARE {name}", "OK"): 3 for name in names}
    recording.expect("postgres", wanted)
