"""Capture is added, changed and removed beside writers whose transactions overlap without a gap."""

from contextlib import closing

import pytest

import client
from refreshing import create_incremental, refresh
from scheduling import history, wait_for_match, wait_for_state
from waiting import Beside, Relay

SETUP = """
    CREATE TABLE s (k int, v int);
    CREATE TABLE p (k int, w int) PARTITION BY HASH (k);
    CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
WRITE = "INSERT INTO s VALUES ({0}, {0}); INSERT INTO p SELECT g, {0} FROM generate_series(1, 4) g"
QUERY = "SELECT k, v FROM s UNION ALL SELECT k, w FROM p"
CREATE = f"CREATE DYNAMIC TABLE d SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS {QUERY}"
TRIGGERS = "SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'dynamic\\_table\\_capture%%'"
CAPTURED = TRIGGERS.replace("*", "DISTINCT tgrelid")

# Shorter than a command's briefest attempt at a lock, but enough to wait for a log to be extended.
NEVER = "40ms"


@pytest.fixture
def db(db):
    db.execute(SETUP)
    return db


def assert_follows(db, writers, query=QUERY):
    writers.hand_over()
    writers.stop()
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows_that_differ("d", query) == 0


def run_beside(writers, session, statement):
    with Beside(session, statement) as command:
        writers.run_until(command.future.done, statement)


def test_creation_holds_no_writer_up(db, connect):
    writers = Relay(connect, WRITE, NEVER)
    run_beside(writers, connect(), CREATE)
    assert_follows(db, writers)


def test_the_scheduler_holds_no_writer_up(db, connect):
    writers = Relay(connect, WRITE, NEVER)
    db.execute(f"CREATE DYNAMIC TABLE d TARGET_LAG = '100 ms' INITIALIZE = ON_SCHEDULE AS {QUERY}")
    actions = "SELECT refresh_action FROM dynamic_table.refresh_history WHERE state = 'SUCCEEDED'"
    writers.run_until(lambda: ("INCREMENTAL",) in db.rows(actions))
    writers.stop()
    wait_for_match(db, "d", QUERY)
    assert db.rows(actions).count(("REINITIALIZE",)) <= 1


def test_a_scheduled_refresh_says_whom_it_waits_for(db, connect):
    idle = connect()
    idle.execute("BEGIN; INSERT INTO s VALUES (1, 1)")
    db.execute("CREATE DYNAMIC TABLE d TARGET_LAG = '100 ms' INITIALIZE = ON_SCHEDULE AS TABLE s")
    wait_for_state(db, "d", "SKIPPED")
    assert 'table "s" are not being captured yet' in history(db, "d", "state_message")[0][0]
    idle.execute("INSERT INTO s VALUES (2, 2); COMMIT")
    client.wait_until(lambda: db.value("SELECT data_timestamp FROM dynamic_table.tables"))
    wait_for_match(db, "d", "TABLE s")


def test_widening_leaves_the_other_consumers_incremental(db, connect):
    create_incremental(db, "narrow", "SELECT k FROM s")
    writers = Relay(connect, WRITE, NEVER)
    with Beside(connect(), CREATE) as creation:
        client.wait_until(lambda: db.value(CAPTURED) == 3, "the triggers to be committed")
        db.execute("INSERT INTO s VALUES (-1, -1)")
        assert refresh(db, "narrow") == "INCREMENTAL"
        writers.run_until(creation.future.done)
    assert_follows(db, writers)
    assert refresh(db, "narrow") == "INCREMENTAL"
    assert db.rows_that_differ("narrow", "SELECT k FROM s") == 0


def test_replacing_moves_capture_to_another_source(db, connect):
    create_incremental(db, "d", "TABLE s")
    writers = Relay(connect, WRITE, NEVER)
    run_beside(
        writers, connect(), "CREATE OR REPLACE DYNAMIC TABLE d SCHEDULER = DISABLE AS TABLE p"
    )
    on_former = f"{TRIGGERS} AND tgrelid = 's'::regclass"
    writers.run_until(lambda: refresh(db, "d") == "INCREMENTAL" and db.value(on_former) == 0)
    assert_follows(db, writers, "TABLE p")


@pytest.mark.parametrize("statement", [CREATE, f"BEGIN; {CREATE}; COMMIT"], ids=["alone", "block"])
def test_an_idle_writer_costs_rebuilds_but_no_row(db, connect, statement):
    idle = connect()
    idle.execute("BEGIN; INSERT INTO p VALUES (1, 1)")
    db.execute("SET lock_timeout = '50ms'")
    db.execute(statement)
    db.execute("INSERT INTO p VALUES (1, 2)")
    assert refresh(db, "d") == "REINITIALIZE"
    idle.execute("INSERT INTO p VALUES (1, 3); COMMIT")
    assert [refresh(db, "d"), refresh(db, "d")] == ["REINITIALIZE", "NO_DATA"]
    assert db.rows("SELECT v FROM d ORDER BY v") == [(1,), (2,), (3,)]


def test_a_statement_that_began_before_capture_is_waited_for(db, connect):
    """It has no transaction id yet, and will fire no trigger."""
    db.execute("SELECT pg_advisory_lock(1)")
    late = "INSERT INTO s SELECT 1, 1 FROM pg_advisory_xact_lock(1)"
    with Beside(connect(), late) as writer:
        writer.wait_until_blocked(db)
        with Beside(connect(), CREATE):
            client.wait_until(lambda: db.value(CAPTURED) == 3, "the triggers to be committed")
            db.execute("SELECT pg_advisory_unlock(1)")
    assert db.rows("TABLE d") == [(1, 1)]
    assert refresh(db, "d") == "NO_DATA"


def test_an_earlier_writer_that_is_prepared_is_remembered_across_a_restart(new_server):
    server = new_server()
    with closing(client.connect(server)) as db, closing(client.connect(server)) as writer:
        db.execute(f"{SETUP}; SET lock_timeout = '50ms'")
        writer.execute("BEGIN; INSERT INTO s VALUES (1, 1)")
        db.execute(CREATE)
        writer.execute("PREPARE TRANSACTION 'early'")
    server.restart()
    with closing(client.connect(server)) as db:
        db.execute("SET lock_timeout = '50ms'")
        assert refresh(db, "d") == "REINITIALIZE"
        db.execute("COMMIT PREPARED 'early'")
        assert [refresh(db, "d"), refresh(db, "d")] == ["REINITIALIZE", "NO_DATA"]
        assert db.rows("TABLE d") == [(1, 1)]


def test_a_snapshot_from_before_the_earlier_writers_ended_is_not_trusted(db, connect):
    writer = connect()
    writer.execute("BEGIN; INSERT INTO s VALUES (1, 1)")
    db.execute("SET lock_timeout = '50ms'")
    db.execute(CREATE)
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    writer.execute("COMMIT")
    refresh(db, "d")
    db.execute("COMMIT")
    refresh(db, "d")
    assert db.rows("TABLE d") == [(1, 1)]


def test_a_partition_that_comes_with_rows_and_writers(db, connect):
    db.execute("ALTER TABLE p DETACH PARTITION p1; INSERT INTO p1 VALUES (3, 3)")
    db.execute(CREATE)
    db.execute("ALTER TABLE p ATTACH PARTITION p1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
    writers = Relay(connect, WRITE, NEVER)
    db.execute("ALTER DYNAMIC TABLE d SET TARGET_LAG = '100 ms'")
    writers.run_until(lambda: db.value("SELECT count(*) FROM d") > 1)
    writers.stop()
    wait_for_match(db, "d", QUERY)


@pytest.mark.parametrize("comes_back", [False, True])
def test_dropping_leaves_the_rest_to_a_worker(db, connect, comes_back):
    db.execute(CREATE)
    writers = Relay(connect, WRITE, NEVER)
    db.execute("SET lock_timeout = '50ms'; DROP DYNAMIC TABLE d; RESET lock_timeout")
    assert db.value(f"{TRIGGERS} AND tgenabled <> 'D'") == 0
    if comes_back:
        run_beside(writers, connect(), CREATE)
        assert_follows(db, writers)
    else:
        writers.run_until(lambda: db.rows("TABLE dynamic_table_internal.logs") == [])
        assert db.value(TRIGGERS) == 0


def test_a_partition_that_came_while_capture_was_being_widened(db, connect):
    """Its trigger lacks a column that a consumer reads already, and a writer keeps that trigger."""
    db.execute("ALTER TABLE p DETACH PARTITION p1")
    create_incremental(db, "narrow", "SELECT k FROM p")
    writer = connect()
    with db.transaction():
        create_incremental(db, "d", "TABLE p")
        writer.execute("ALTER TABLE p ATTACH PARTITION p1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)")

    # With its caches filled, a prepared statement takes no new lock, and so hears of no change.
    writer.execute("PREPARE change AS UPDATE p1 SET w = 2")
    writer.execute("BEGIN; INSERT INTO p1 VALUES (3, 1); EXECUTE change; ROLLBACK")
    writer.execute("BEGIN; EXECUTE change")
    db.execute("SET lock_timeout = '50ms'")
    refresh(db, "d")
    db.execute("INSERT INTO p VALUES (3, 1)")
    writer.execute("EXECUTE change; COMMIT")
    refresh(db, "d")
    assert db.rows("TABLE d") == [(3, 2)]
