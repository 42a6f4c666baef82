"""No consumer can grow a change log far past dynamic_table.max_log_size."""

from contextlib import closing

import pytest
from psycopg import errors

import client
from client import wait_until
from refreshing import create_incremental, log_of, refresh
from scheduling import wait_for_match

LIMIT = 1024 * 1024
QUERY = "SELECT k, count(*), sum(length(v)) FROM t GROUP BY k"
EXCEEDED = 'the changes to table "t" exceeded dynamic_table.max_log_size'


def set_up(db):
    db.execute(f"SET dynamic_table.max_log_size = '{LIMIT}B'")
    db.execute("CREATE TABLE t (k int, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")


def write(db, size, width=500):
    db.execute(
        "INSERT INTO t SELECT i %% 7, repeat('x', %s) FROM generate_series(1, %s) i",
        (width, size // width),
    )


def wait_for_trimmers(db):
    """A trimmer that has yet to start is invisible, but comes no later than the next one."""
    running = "SELECT FROM pg_stat_activity WHERE backend_type = 'dynamic_table trimmer'"
    wait_until(lambda: not db.rows(running), "the trimmers")


def backlog(db):
    return db.value(f"SELECT coalesce(sum(length(batch)), 0) FROM {log_of(db, 't')}")


def file_size(db):
    return db.value("SELECT pg_table_size(%s)", log_of(db, "t"))


def write_past_the_limit(db, times, width=500, after_each=lambda: None):
    for _ in range(times * 4):
        write(db, LIMIT // 4, width)
        after_each()
        wait_for_trimmers(db)


def wait_for_bound(db, after_each=lambda: None):
    """The log is looked at by chance as it grows, so a trickle of writes goes on."""

    def is_bounded():
        write(db, LIMIT // 64)
        after_each()
        return backlog(db) <= LIMIT

    wait_until(is_bounded, "the log to be trimmed")


def last_reason(db, name):
    latest = """
        SELECT action_reason FROM dynamic_table.refresh_history
        WHERE name = %s AND refresh_action = 'REINITIALIZE' ORDER BY refresh_version DESC LIMIT 1"""
    return db.value(latest, name)


@pytest.mark.parametrize("width", [500, 50_000], ids=["inline", "toasted"])
def test_log_of_a_suspended_table_levels_off(db, width):
    set_up(db)
    create_incremental(db, "d", QUERY, "TARGET_LAG = '100 ms'")
    db.execute("ALTER DYNAMIC TABLE d SUSPEND")
    write_past_the_limit(db, 16, width)
    wait_for_bound(db)
    assert file_size(db) < 8 * LIMIT, "the space of dead entries should be used again"

    db.execute("ALTER DYNAMIC TABLE d RESUME")
    wait_for_match(db, "d", QUERY)
    assert last_reason(db, "d") == EXCEEDED
    db.execute("ALTER DYNAMIC TABLE d SUSPEND; DELETE FROM t WHERE ctid = '(0,1)'")
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows_that_differ("d", QUERY) == 0


def test_only_the_table_that_fell_behind_is_rebuilt(db):
    set_up(db)
    failing = "SELECT sum(length(v) / k) FROM t"
    create_incremental(db, "healthy", QUERY)
    create_incremental(db, "failing", failing, "TARGET_LAG = '1 second'")

    def keep_up():
        assert refresh(db, "healthy") == "INCREMENTAL"

    write_past_the_limit(db, 4, after_each=keep_up)
    wait_for_bound(db, after_each=keep_up)
    assert db.rows_that_differ("healthy", QUERY) == 0

    with db.transaction():
        db.execute("UPDATE t SET k = 1 WHERE k = 0")
        assert refresh(db, "failing") == "REINITIALIZE"
    assert db.rows_that_differ("failing", failing) == 0
    assert last_reason(db, "failing") == EXCEEDED


def test_limit_holds_without_preloading_or_a_scheduler(new_server):
    with closing(client.connect(new_server(preload=False))) as db:
        db.execute("LOAD 'dynamic_table'")
        set_up(db)
        create_incremental(db, "d", QUERY)
        write_past_the_limit(db, 4)
        wait_for_bound(db)
        assert refresh(db, "d") == "REINITIALIZE"
        assert db.rows_that_differ("d", QUERY) == 0


def test_lack_of_a_worker_process_is_logged_and_fails_no_write(new_server):
    server = new_server({"max_worker_processes": "0"}, preload=False)
    with closing(client.connect(server)) as db:
        db.execute("LOAD 'dynamic_table'")
        set_up(db)
        create_incremental(db, "d", QUERY)
        write_past_the_limit(db, 4)
        assert "could not start a process to trim the change log" in server.log()
        assert refresh(db, "d") == "INCREMENTAL"
        assert db.rows_that_differ("d", QUERY) == 0


def test_old_snapshot_cannot_take_the_place_of_an_abandoned_position(db, connect):
    set_up(db)
    create_incremental(db, "d", "TABLE t")
    old = connect()
    write(db, 500)
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    refresh(db, "d")
    write_past_the_limit(db, 2)
    wait_for_bound(db)
    with pytest.raises(errors.SerializationFailure):
        refresh(old, "d")
    assert refresh(db, "d") == "REINITIALIZE"
    assert db.rows_that_differ("d", "TABLE t") == 0


def test_transaction_stops_recording_at_the_limit(db):
    set_up(db)
    create_incremental(db, "d", QUERY)

    def check(action):
        assert refresh(db, "d") == action
        assert db.rows_that_differ("d", QUERY) == 0

    db.execute("BEGIN")
    write(db, 4 * LIMIT)
    assert LIMIT / 2 < backlog(db) < LIMIT * 1.1
    check("REINITIALIZE")
    assert last_reason(db, "d").startswith("a transaction's changes to table")
    write(db, 5000)
    check("INCREMENTAL")

    db.execute("SAVEPOINT outermost; SAVEPOINT innermost")
    write(db, 2 * LIMIT)
    db.execute("RELEASE innermost; ROLLBACK TO outermost")
    write(db, 5000)
    check("INCREMENTAL")

    db.execute("SAVEPOINT kept")
    write(db, 2 * LIMIT)
    db.execute("RELEASE kept; SAVEPOINT undone; ROLLBACK TO undone")
    write(db, 5000)
    db.execute("COMMIT")
    check("REINITIALIZE")


@pytest.mark.parametrize("ending", ["ALTER DYNAMIC TABLE slow REFRESH", "DROP DYNAMIC TABLE slow"])
def test_backlog_within_the_limit_is_kept_and_its_space_given_back(db, connect, ending):
    db.execute("CREATE TABLE t (k int, v text)")
    create_incremental(db, "fast", QUERY)
    create_incremental(db, "slow", QUERY, "TARGET_LAG = '1 hour'")
    db.execute("ALTER DYNAMIC TABLE slow SUSPEND")
    log = log_of(db, "t")
    db.execute(f"ALTER MATERIALIZED VIEW {log} SET (autovacuum_enabled = off)")
    old = connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    for _ in range(4):
        write(db, 4_000_000, width=16)
        assert refresh(db, "fast") == "INCREMENTAL"
    pending = "SELECT pending_rows, slowest_consumer::text FROM dynamic_table.change_logs"
    assert db.rows(pending) == [(1_000_000, "slow")]

    db.execute(ending)
    if "REFRESH" in ending:
        assert db.last_refresh_action("slow") == "INCREMENTAL"
        assert db.rows_that_differ("slow", QUERY) == 0
    assert backlog(db) == 0
    assert old.rows("TABLE fast") == []
    old.execute("COMMIT")
    wait_until(lambda: db.execute(f"VACUUM {log}") and file_size(db) < LIMIT, "VACUUM")

    # From now on VACUUM keeps no writer waiting.
    write(db, 5000)
    db.execute("ALTER DYNAMIC TABLE fast REFRESH; DROP DYNAMIC TABLE IF EXISTS slow")
    options = db.value("SELECT reloptions FROM pg_class WHERE oid = %s::regclass", log)
    assert "vacuum_truncate=off" in options
