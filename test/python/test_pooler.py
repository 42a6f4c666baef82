"""Behind PgBouncer in transaction mode, each transaction may get another, freshly reset backend."""

import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import psycopg
import pytest

import client
from server import PORT, SUPERUSER

POOLER_PORT = "6432"  # Only names the socket.
BACKENDS = 3
QUERY = "SELECT to_char(at, 'HH24') AS hour, count(*), sum(v) FROM events GROUP BY 1"
CONFIGURATION = """
[databases]
* = host={folder} port={port} user={user}

[pgbouncer]
unix_socket_dir = {folder}
listen_port = {pooler_port}
auth_type = any
pool_mode = transaction
default_pool_size = {backends}
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""


@pytest.fixture
def pooled(server, db):
    """A session through a pooler whose backends are all open, and take turns."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    configuration = server.folder / "pgbouncer.ini"
    configuration.write_text(
        CONFIGURATION.format(
            folder=server.folder,
            port=PORT,
            pooler_port=POOLER_PORT,
            user=SUPERUSER,
            backends=BACKENDS,
        )
    )
    user = ["-u", server.folder.owner()] if os.geteuid() == 0 else []

    def connect():
        try:
            return client.connect(server, db.info.dbname, port=POOLER_PORT)
        except psycopg.OperationalError:
            return None

    with ExitStack() as stack:
        pooler = stack.enter_context(subprocess.Popen([program, "-q", *user, configuration]))
        stack.callback(pooler.terminate)
        sessions = [
            stack.enter_context(closing(client.wait_until(connect, "the pooler")))
            for _ in range(BACKENDS)
        ]
        for statement in ("BEGIN", "COMMIT"):
            for session in sessions:
                session.execute(statement)
        yield sessions[0]


def test_every_statement_works_through_a_transaction_pooler(db, pooled):
    backends = set()

    def execute(sql):
        pooled.execute(sql)
        backends.add(pooled.value("SELECT pg_backend_pid()"))

    execute("CREATE TABLE events (at timestamptz, v int)")
    execute(f"CREATE DYNAMIC TABLE hourly SCHEDULER = DISABLE AS {QUERY}")
    execute("CREATE TABLE copy WITH (dynamic_table.scheduler = 'disable') AS TABLE hourly")
    for v in range(2 * BACKENDS):
        execute(f"INSERT INTO events VALUES ('2024-01-01 {v % 3}:00+00', {v})")
        execute(f"""
            BEGIN; SET LOCAL TimeZone = 'Asia/Tokyo';
            INSERT INTO events VALUES ('2024-01-01 9:00+00', {v});
            ALTER DYNAMIC TABLE copy REFRESH;
            DELETE FROM events WHERE v = {v - 2};
            COMMIT""")
        assert pooled.value("SELECT dynamic_table.refresh('copy')") in ("INCREMENTAL", "NO_DATA")
        assert pooled.rows_that_differ("copy", QUERY) == 0
    assert len(backends) > 1

    execute(f"CREATE OR REPLACE DYNAMIC TABLE hourly LAG = '100 ms' AS {QUERY} HAVING sum(v) > 4")
    execute("INSERT INTO events VALUES ('2024-01-01 23:00+00', 100)")
    client.wait_until(lambda: pooled.rows("SELECT FROM hourly WHERE hour = '23'"), "the scheduler")
    assert len(pooled.rows("SHOW DYNAMIC TABLES")) == 2
    execute("DROP DYNAMIC TABLE hourly CASCADE")

    held = """
        SELECT locktype FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND backend_type = 'client backend' AND state = 'idle'"""
    client.wait_until(lambda: not db.rows(held), "idle backends to hold no lock")
    assert db.rows("TABLE dynamic_table_internal.logs") == []
