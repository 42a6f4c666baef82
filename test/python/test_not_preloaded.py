"""What keeps rows right rests on triggers, so it holds in a backend that has no hooks yet."""

from contextlib import closing

import pytest
from psycopg import errors

import client

QUERY = "SELECT id, id * 2 AS double FROM source"


@pytest.fixture
def fresh(new_server):
    """Runs each statement in a new backend, which has not loaded the library."""
    server = new_server(preload=False)

    def execute(sql):
        with closing(client.connect(server)) as session:
            cursor = session.execute(sql)
            return cursor.fetchall() if cursor.description else None

    execute("CREATE TABLE source AS SELECT generate_series(1, 3) AS id")
    execute(f"SELECT dynamic_table.execute('CREATE DYNAMIC TABLE result AS {QUERY}')")
    return execute


def test_writes_are_refused(fresh):
    for statement in [
        "INSERT INTO result VALUES (4, 8)",
        "UPDATE result SET id = 0",
        "DELETE FROM result",
        "MERGE INTO result USING source ON false WHEN NOT MATCHED THEN INSERT VALUES (4, 8)",
        "WITH gone AS (DELETE FROM result) SELECT 1",
        "COPY result FROM '/dev/null'",
        "TRUNCATE result",
        "SET session_replication_role = replica; DELETE FROM result",
        "ALTER TABLE result ADD COLUMN extra int",
    ]:
        with pytest.raises(errors.WrongObjectType, match='dynamic table "result"'):
            fresh(statement)
    assert fresh("TABLE result ORDER BY id") == [(1, 2), (2, 4), (3, 6)]


def test_changes_are_captured_and_refreshed_by_hand(fresh):
    fresh("UPDATE source SET id = 4 WHERE id = 1")
    assert fresh("SELECT dynamic_table.refresh('result')") == [("INCREMENTAL",)]
    assert fresh("TABLE result ORDER BY id") == [(2, 4), (3, 6), (4, 8)]


def test_schema_changes_are_noticed(fresh):
    fresh("ALTER TABLE source RENAME id TO number")
    fresh("ALTER TABLE source ALTER number TYPE int USING number + 10")
    assert fresh("SELECT dynamic_table.refresh('result')") == [("REINITIALIZE",)]
    assert fresh("TABLE result ORDER BY id") == [(11, 22), (12, 24), (13, 26)]

    fresh("DROP TABLE result")
    assert fresh("SELECT tgname FROM pg_trigger WHERE tgrelid = 'source'::regclass") == []
    assert fresh("TABLE dynamic_table_internal.states") == []


def test_writers_need_no_shared_memory(new_server):
    server = new_server(preload=False)
    with client.connect(server) as db:
        db.execute("CREATE TABLE t (v int)")
        db.execute("SELECT dynamic_table.execute('CREATE DYNAMIC TABLE d AS TABLE t')")
    server.restart()
    with client.connect(server) as db:
        # The lock table grows into whatever is spare, and never gives it back.
        with pytest.raises(errors.OutOfMemory):
            db.execute("SELECT count(pg_advisory_xact_lock(i)) FROM generate_series(1, 1000000) i")
        db.execute("INSERT INTO t VALUES (1)")
    server.restart()
    with client.connect(server) as db:
        assert db.value("SELECT dynamic_table.refresh('d')") == "INCREMENTAL"
        assert db.rows("TABLE d") == [(1,)]
