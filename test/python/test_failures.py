"""Backing off, suspension after errors, and the notifications of both."""

import json
from itertools import pairwise

import pytest
from psycopg import errors

from client import wait_until
from scheduling import (
    FAST,
    assert_follows,
    create_copy,
    create_gated_copy,
    history,
    stall_refresh,
    status,
    wait_for_rows,
    wait_for_state,
)


def create_failing_chain(db, consumers=("consumer",)):
    db.execute("CREATE TABLE divisors AS SELECT 1 AS n")
    db.execute(f"CREATE DYNAMIC TABLE quotients {FAST} AS SELECT 10 / n AS q FROM divisors")
    for table in consumers:
        db.execute(f"CREATE DYNAMIC TABLE {table} {FAST} AS TABLE quotients")
    db.execute("INSERT INTO divisors VALUES (0)")


def listen(db):
    heard = []
    db.add_notify_handler(lambda notification: heard.append(json.loads(notification.payload)))
    db.execute("LISTEN dynamic_table")
    return heard


def is_suspended(db, table):
    return status(db, table, "scheduling_state") == "SUSPENDED"


def test_a_failure_shows_to_a_reader_that_began_before_it_was_stored(db, connect):
    db.execute("""
        CREATE TABLE divisors AS SELECT 1 AS n;
        CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT 10 / n AS q FROM divisors;
        INSERT INTO divisors VALUES (0)""")
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    with pytest.raises(errors.DivisionByZero):
        db.execute("ALTER DYNAMIC TABLE t REFRESH")
    stored = """
        SELECT 1 FROM dynamic_table_internal.history WHERE state = 'FAILED'
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type ~ 'recorder')"""
    wait_until(lambda: db.rows(stored), "the recorder")
    for session in (db, reader):
        assert history(session, "t", "state") == [("SUCCEEDED",), ("FAILED",)]


def test_five_failures_suspend_a_table_and_its_consumers(db):
    heard = listen(db)
    create_copy(db)
    create_failing_chain(db, ["consumer", "second", "third"])
    wait_until(lambda: is_suspended(db, "quotients"), "the suspension")

    # Its consumers do not use up its attempts, nor shorten the delays.
    starts = [
        start for (start,) in history(db, "quotients", "refresh_start_time", "state = 'FAILED'")
    ]
    delays = [(later - earlier).total_seconds() for earlier, later in pairwise(starts)]
    assert len(delays) == 4 and all(delay >= 0.5 * 2**i for i, delay in enumerate(delays))

    reason = "scheduling_reason_code || ': ' || scheduling_reason"
    assert status(db, "quotients", reason) == (
        "SUSPENDED_DUE_TO_ERRORS: suspended due to errors:"
        " 5 refreshes in a row failed, the last with SQLSTATE 22012"
    )
    assert status(db, "consumer", reason).startswith("UPSTREAM_SUSPENDED_DUE_TO_ERRORS")
    assert history(db, "consumer", "state", "state = 'UPSTREAM_FAILED'")
    assert db.rows("TABLE consumer") == [(10,)]
    assert_follows(db)

    table = {"schema_name": "public", "name": "quotients", "qualified_name": "public.quotients"}
    assert [event for event in heard if event["event"] != "missed_lag"] == [
        {"event": event, "state_code": "22012"} | table
        for event in ["failure"] * 5 + ["suspension"]
    ]

    db.execute("UPDATE divisors SET n = 2 WHERE n = 0; ALTER DYNAMIC TABLE quotients RESUME")
    wait_for_rows(db, "TABLE third ORDER BY q", [(5,), (10,)])
    assert status(db, "quotients", "scheduling_reason") is None
    changes = "SELECT alter_trigger FROM dynamic_table.graph_history WHERE name = 'quotients'"
    assert db.rows(f"{changes} ORDER BY valid_from")[1:] == [(["SUSPEND"],), (["RESUME"],)]


def test_limit_is_a_setting_and_lock_timeouts_do_not_count(db, connect):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET dynamic_table.max_consecutive_failures = 1")
    create_copy(db)
    holder = connect()
    with holder.transaction():
        holder.execute("LOCK source; INSERT INTO source VALUES (0)")
        holder.execute("PREPARE TRANSACTION 'holder'")
    db.execute("CREATE FUNCTION doubt() RETURNS int RETURN 1")
    wait_until(lambda: history(db, "copy", "1", "state_code = '55P03'"), "a lock timeout")
    db.execute("COMMIT PREPARED 'holder'")
    assert_follows(db)

    create_failing_chain(db)
    wait_until(lambda: is_suspended(db, "quotients"), "the suspension")
    assert len(history(db, "quotients", "1", "state = 'FAILED'")) == 1


def test_conflicts_are_retried_uncounted(db):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET dynamic_table.max_consecutive_failures = 1")
    create_copy(db)
    db.execute("""
        CREATE SEQUENCE attempts;
        CREATE FUNCTION conflict() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            CASE nextval('public.attempts')
                WHEN 1 THEN RAISE deadlock_detected;
                WHEN 2 THEN RAISE serialization_failure;
                ELSE RETURN NEW;
            END CASE;
        END $$;
        CREATE TRIGGER conflict BEFORE INSERT ON copy FOR EACH ROW EXECUTE FUNCTION conflict()""")
    assert_follows(db)
    assert history(db, "copy", "state", "state_code LIKE '40%'") == [("SKIPPED",)] * 2


def test_manual_success_ends_the_run_and_the_delay(db):
    db.execute("CREATE TABLE divisors AS SELECT 0 AS n")
    db.execute("""
        CREATE DYNAMIC TABLE quotients TARGET_LAG = '100 ms' INITIALIZE = ON_SCHEDULE
        AS SELECT 10 / n AS q FROM divisors""")
    wait_until(lambda: status(db, "quotients", "consecutive_failures"), "a failure")
    assert "FAILED" in db.value("SELECT dynamic_table.diagram()")
    with db.transaction():
        db.execute("UPDATE divisors SET n = 2; ALTER DYNAMIC TABLE quotients REFRESH")
    wait_until(lambda: status(db, "quotients", "consecutive_failures") == 0, "the count to clear")
    db.execute("UPDATE divisors SET n = 5")
    wait_for_rows(db, "TABLE quotients", [(2,)])


def test_missed_lag_is_announced(db):
    heard = listen(db)
    create_gated_copy(db)
    stall_refresh(db)
    wait_for_state(db, "copy", "SKIPPED")
    db.execute("DELETE FROM gate")
    wait_until(lambda: db.rows("SELECT") and heard, "a notification")
    assert (heard[0]["event"], heard[0]["name"]) == ("missed_lag", "copy")
