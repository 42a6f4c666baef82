"""Commands and schema changes that meet a refresh in another session."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import client

QUERY = "SELECT id, amount > 10 AS large FROM source"


@pytest.fixture
def refresher(db, connect):
    """A session that has refreshed table "result" and not committed."""
    db.execute("CREATE TABLE source AS SELECT 1 AS id, 5 AS amount")
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {QUERY}")
    session = connect()
    db.execute("INSERT INTO source VALUES (2, 20)")
    session.execute("BEGIN")
    session.execute("ALTER DYNAMIC TABLE result REFRESH")
    return session


def run_after_commit(refresher, session, statement):
    """Lets the refresh commit once `statement` is waiting for it."""
    waiting = "SELECT pg_backend_pid() = ANY (pg_blocking_pids(%s))"
    pid = session.info.backend_pid
    with ThreadPoolExecutor() as pool:
        done = pool.submit(session.execute, statement)
        try:
            client.wait_until(lambda: refresher.value(waiting, pid), "the statement to wait")
        finally:
            refresher.execute("COMMIT")
        done.result()


def test_options_change_without_waiting(db, refresher):
    db.execute("SET lock_timeout = '1 s'")
    db.execute("ALTER DYNAMIC TABLE result SUSPEND")
    db.execute("BEGIN")
    db.execute("ALTER DYNAMIC TABLE result SET TARGET_LAG = '1 hour', COMMENT = 'hourly'")

    # Nor does the open ALTER hold up the next refresh or a reader.
    refresher.execute("SET lock_timeout = '1 s'")
    refresher.execute("COMMIT")
    refresher.execute("ALTER DYNAMIC TABLE result REFRESH")
    assert refresher.rows_that_differ("result", QUERY) == 0
    db.execute("COMMIT")
    options = refresher.rows("SELECT target_lag, scheduling_state FROM dynamic_table.tables")
    assert options == [("1 hour", "SUSPENDED")]


def test_concurrent_changes_of_the_definition_are_both_kept(db, refresher):
    refresher.execute("ALTER DYNAMIC TABLE result SUSPEND")
    run_after_commit(refresher, db, "ALTER DYNAMIC TABLE result SET TARGET_LAG = '1 hour'")
    options = db.rows("SELECT target_lag, scheduling_state FROM dynamic_table.tables")
    assert options == [("1 hour", "SUSPENDED")]


def test_retyping_waits_for_the_refresh(db, refresher):
    run_after_commit(refresher, db, "ALTER TABLE source ALTER amount TYPE numeric USING amount * 3")
    assert db.value("SELECT dynamic_table.refresh('result')") == "REINITIALIZE"
    assert db.rows("TABLE result ORDER BY id") == [(1, True), (2, True)]


def test_replacing_waits_for_the_refresh(db, refresher):
    query = "SELECT amount FROM source"
    run_after_commit(refresher, db, f"CREATE OR REPLACE DYNAMIC TABLE result AS {query}")
    assert db.rows_that_differ("result", query) == 0


def test_dropping_removes_what_the_refresh_stored(db, refresher):
    run_after_commit(refresher, db, "DROP DYNAMIC TABLE result")
    for table in ("states", "bindings", "history", "logs"):
        assert db.rows(f"TABLE dynamic_table_internal.{table}") == []
