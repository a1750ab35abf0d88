"""Row locks and scans in PostgreSQL and MariaDB."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg2
import pymysql
from harness import free_port, run, wait_until

from causes.stage import Stage
from causes.truth import UNTRACED_PEER, Answer

READ = "SELECT balance FROM accounts WHERE id = {}"
UPDATE = "UPDATE accounts SET balance = balance + 1 WHERE id = {}"
UPDATE_NAME = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
# With a small bound this reads a few rows by the index, and with a large one the whole table.
SEARCH = "SELECT max(md5(md5(note))) FROM orders WHERE id < {}"
ORDERS = 300_000


class SqlClient:
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def ask(self, request: str) -> Any:
        """Returns the first value of the result, if there is one."""
        with self.connection.cursor() as cursor:
            cursor.execute(request)
            return cursor.fetchone()[0] if cursor.description else None

    def close(self) -> None:
        self.connection.close()


Connect = Callable[[], SqlClient]


def create_tables(client: SqlClient, numbers: str) -> None:
    """`numbers` is a table whose column `seq` counts from 1 to ORDERS."""
    client.ask("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
    client.ask(f"INSERT INTO accounts SELECT seq, 0 FROM {numbers} WHERE seq < 1000")
    client.ask("CREATE TABLE orders (id int PRIMARY KEY, note text)")
    client.ask(f"INSERT INTO orders SELECT seq, concat('order ', seq) FROM {numbers}")


def postgres(stage: Stage) -> Connect:
    """Commits do not wait for the disk, which would add stalls that nobody planted."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data, port = stage.shared / "postgres", free_port()
    is_new = not data.exists()
    if is_new:
        data.mkdir()
        shutil.chown(data, "postgres")
        run(programs / "initdb", "-N", "-A", "trust", "--no-locale", data, cwd=data,
            user="postgres")
    stage.serve(port, programs / "postgres", "-D", data, "-p", port, "-h", "127.0.0.1", "-k", "",
                "-F", "-c", "max_parallel_workers_per_gather=0", "-c", "jit=off", user="postgres")

    def connect() -> SqlClient:
        connection = psycopg2.connect(host="127.0.0.1", port=port, user="postgres",
                                      sslmode="disable")
        connection.autocommit = True
        return SqlClient(connection)

    def is_ready() -> bool:
        try:
            connect().close()
        except psycopg2.OperationalError:
            return False
        return True

    wait_until(is_ready, "PostgreSQL")
    if is_new:
        client = stage.keep(connect())
        create_tables(client, f"generate_series(1, {ORDERS}) seq")
        client.ask("ANALYZE")
    return connect


def mariadb(stage: Stage) -> tuple[int, Connect]:
    """Returns its pid too. Commits do not wait for the disk."""
    data, port = stage.shared / "mariadb", free_port()
    is_new = not data.exists()
    if is_new:
        data.mkdir()
        shutil.chown(data, "mysql")
    # Without grant tables, it needs no system tables, which are slow to install.
    server = stage.serve(
        port, "/usr/sbin/mariadbd", "--no-defaults", f"--datadir={data}", f"--port={port}",
        "--bind-address=127.0.0.1", f"--socket={data}/socket", "--skip-grant-tables",
        "--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=64M", user="mysql")

    def connect(database: str | None = "shop") -> SqlClient:
        return SqlClient(pymysql.connect(host="127.0.0.1", port=port, user="root",
                                         database=database, autocommit=True))

    if is_new:
        stage.keep(connect(None)).ask("CREATE DATABASE shop")
        create_tables(stage.keep(connect()), f"seq_1_to_{ORDERS}")
    return server.pid, connect


def sessions(stage: Stage, connect: Connect) -> tuple[SqlClient, SqlClient]:
    """Starts the ordinary traffic, and returns two more sessions."""
    for request in (READ, UPDATE, SEARCH):
        stage.traffic(connect, request, think=0.06)
    stage.traffic(connect, READ, clients=1, think=0.7)
    return stage.keep(connect()), stage.keep(connect())


def hold_row(stage: Stage, holder: SqlClient, victim: SqlClient,
             meanwhile: Callable[[], object]) -> None:
    with stage.recording():
        holder.ask("BEGIN")
        holder.ask(UPDATE.format(1))
        waiting = stage.threads.submit(stage.timed, victim, UPDATE.format(1))
        meanwhile()
        holder.ask("COMMIT")
        waiting.result()


def postgres_pid(session: SqlClient) -> int:
    return int(session.ask("SELECT pg_backend_pid()"))


def mariadb_tid(session: SqlClient) -> int:
    return int(session.ask(
        "SELECT tid FROM information_schema.processlist WHERE id = connection_id()"))


def case_postgres_row_lock(stage: Stage) -> list[Answer]:
    """An UPDATE waits, past its deadlock timer, for a session that is idle in its transaction."""
    holder, victim = sessions(stage, postgres(stage))
    hold_row(stage, holder, victim, lambda: time.sleep(1.3))
    return [Answer([UPDATE_NAME], postgres_pid(holder), UNTRACED_PEER)]


def case_postgres_busy_holder(stage: Stage) -> list[Answer]:
    """An UPDATE waits for a transaction that is in pg_sleep()."""
    holder, victim = sessions(stage, postgres(stage))
    hold_row(stage, holder, victim, lambda: holder.ask("SELECT pg_sleep(0.3)"))
    return [Answer([UPDATE_NAME, "SELECT pg_sleep(?)"], postgres_pid(holder), ["timer"])]


def case_postgres_scan(stage: Stage) -> list[Answer]:
    """A query that mostly uses an index is once a sequential scan."""
    session, _ = sessions(stage, postgres(stage))
    with stage.recording():
        stage.timed(session, SEARCH.format(ORDERS))
    return [Answer([SEARCH.format("?")], postgres_pid(session), ["running"])]


def case_mariadb_row_lock(stage: Stage) -> list[Answer]:
    """An UPDATE waits for a session that is idle in its transaction."""
    pid, connect = mariadb(stage)
    holder, victim = sessions(stage, connect)
    hold_row(stage, holder, victim, lambda: time.sleep(0.4))
    return [Answer([UPDATE_NAME], pid, UNTRACED_PEER, mariadb_tid(holder))]


def case_mariadb_scan(stage: Stage) -> list[Answer]:
    """A query that mostly reads a few rows once reads the whole table."""
    pid, connect = mariadb(stage)
    session, _ = sessions(stage, connect)
    session.ask("SELECT max(note) FROM orders")  # So that the scan does not wait for the disk.
    with stage.recording():
        stage.timed(session, SEARCH.format(ORDERS))
    return [Answer([SEARCH.format("?")], pid, ["running"], mariadb_tid(session))]
