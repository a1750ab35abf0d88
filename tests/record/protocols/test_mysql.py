"""MariaDB, with its own clients."""

import signal
import subprocess

import pytest
from harness import wait_until
from real_servers import SECRET, Client, folder_of, free_port, record_client, serving, shell


@pytest.fixture(scope="module")
def mariadb():
    port = free_port()
    with folder_of("mysql") as folder, serving(
        port, "/usr/sbin/mariadbd", "--no-defaults", f"--datadir={folder}", f"--port={port}",
        "--bind-address=127.0.0.1", f"--socket={folder}/socket", "--skip-grant-tables",
        "--skip-innodb", "--default-storage-engine=MyISAM", user="mysql", stop=signal.SIGKILL,
    ) as server:
        server.client = ["mariadb", "--no-defaults", "--skip-ssl", "-h127.0.0.1", f"-P{port}",
                         "-Nn"]
        wait_until(lambda: not subprocess.call([*server.client, "-e", "CREATE DATABASE shop"]),
                   "MariaDB")
        yield server


def test_a_connection_that_was_open(mariadb, spawn, trace, tmp_path):
    (tmp_path / "rows").write_text(f"{SECRET}\n" * 100)
    client = Client(spawn, *mariadb.client, "--force", "--local-infile", "shop")
    assert client.ask("CREATE TEMPORARY TABLE t (a text); SELECT 1;") == "1"
    recording = record_client(trace, mariadb, client, f"""
        INSERT INTO t VALUES ('{SECRET}'), ("{SECRET}");
        SELECT a FROM missing;
        SELECT a FROM t WHERE a IN (1, 2, 3);
        SELECT seq, a FROM seq_1_to_20000, t;
        LOAD DATA LOCAL INFILE '{tmp_path}/rows' INTO TABLE t;
        DELIMITER //
        SELECT 1; SELECT 2//
    """)
    recording.expect("mysql", {
        ("SELECT a FROM missing", "1146"): 1,
        **{(name, "OK"): 1 for name in (
            "INSERT INTO t VALUES (?)", "SELECT a FROM t WHERE a IN (?)",
            "SELECT seq, a FROM seq_1_to_20000, t", "LOAD DATA LOCAL INFILE ? INTO TABLE t",
            "SELECT ?; SELECT ?")},
    })


def test_prepared_statements(mariadb, spawn, trace, program):
    client = program("protocols/mysql_prepared.c", "-l:libmariadb.so.3")
    recording = record_client(trace, mariadb, shell(spawn), f"{client} {mariadb.port} 50")
    names = ["SELECT seq FROM seq_1_to_9", "DO ?"]
    recording.expect("mysql", {
        **{(f"PREPARE {name}", "OK"): 1 for name in names}, **{(name, "OK"): 50 for name in names},
    })
