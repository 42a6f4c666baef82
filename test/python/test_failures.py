"""Refreshes that fail: what is recorded and announced, backing off, and suspension."""

from itertools import pairwise

import pytest
from psycopg import errors

import client
from client import wait_until
from scheduling import (
    FAST,
    assert_follows,
    create_copy,
    create_gated_copy,
    history,
    listen,
    stall_refresh,
    status,
    wait_for_rows,
    wait_for_state,
    workers,
)


def create_failing_chain(db, consumers=("consumer",)):
    db.execute("CREATE TABLE divisors AS SELECT 1 AS n")
    db.execute(f"CREATE DYNAMIC TABLE quotients {FAST} AS SELECT 10 / n AS q FROM divisors")
    for table in consumers:
        db.execute(f"CREATE DYNAMIC TABLE {table} {FAST} AS TABLE quotients")
    db.execute("INSERT INTO divisors VALUES (0)")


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


def test_failure_stops_only_its_consumers(db):
    create_copy(db)
    db.execute("CREATE TABLE divisors AS SELECT 1 AS n")
    db.execute(f"CREATE DYNAMIC TABLE quotients {FAST} AS SELECT 10 / n AS q FROM divisors")
    db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS SELECT q FROM quotients")
    db.execute("INSERT INTO divisors VALUES (0)")

    failure = wait_for_state(db, "quotients", "FAILED", "state_code, state_message")
    assert failure == ("22012", "division by zero")
    wait_for_state(db, "consumer", "UPSTREAM_FAILED")
    assert_follows(db)
    assert db.rows("TABLE consumer") == [(10,)]

    db.execute("UPDATE divisors SET n = 2 WHERE n = 0")
    wait_for_rows(db, "SELECT q FROM consumer ORDER BY q", [(5,), (10,)])
    late = history(db, "quotients", "state_code, state_message", "rows_inserted = 1")[-1]
    assert late[0] == "01000" and "missed the target lag" in late[1]


def test_deferred_constraint_fails_only_its_table(db):
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE checked {FAST} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS SELECT n FROM checked")
    db.execute("ALTER TABLE checked ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    db.execute("INSERT INTO source VALUES (7), (7)")

    wait_for_state(db, "checked", "FAILED")
    wait_for_state(db, "consumer", "UPSTREAM_FAILED")
    assert_follows(db)
    assert history(db, "copy", "state", "state = 'FAILED'") == []
    assert db.rows("TABLE checked") == []


def test_deferred_trigger_is_not_left_to_run_at_commit(db):
    create_copy(db)
    db.execute("""
        CREATE TABLE known AS SELECT 7 AS n;
        ALTER TABLE known ADD PRIMARY KEY (n);
        ALTER TABLE copy ADD FOREIGN KEY (n) REFERENCES known INITIALLY DEFERRED NOT VALID;
        INSERT INTO source VALUES (7)""")
    assert wait_for_state(db, "copy", "FAILED", "state_code") == ("42501",)


def test_error_at_commit_is_laid_to_the_right_table(server, db):
    """A constraint of a foreign table, which is in this same database, is checked at commit."""
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'postgres_fdw'"):
        pytest.skip("postgres_fdw is not installed")
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE checked {FAST} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS SELECT n FROM checked JOIN copy USING (n)")
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.folder}', port '{db.info.port}', dbname '{db.info.dbname}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER itself;
        CREATE TABLE seen (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
        CREATE FOREIGN TABLE remote (n int) SERVER itself OPTIONS (table_name 'seen');
        CREATE FUNCTION forward() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO public.remote VALUES (NEW.n); RETURN NULL; END $$;
        CREATE TRIGGER forward AFTER INSERT ON checked FOR EACH ROW EXECUTE FUNCTION forward()""")
    db.execute("INSERT INTO source VALUES (7), (7)")

    assert wait_for_state(db, "checked", "FAILED", "state_code") == ("23505",)
    wait_for_state(db, "consumer", "UPSTREAM_FAILED")
    assert_follows(db)
    assert history(db, "copy", "state", "state IN ('FAILED', 'UPSTREAM_FAILED')") == []
    assert history(db, "consumer", "state", "state = 'FAILED'") == []

    db.execute("DELETE FROM source WHERE n = 7")
    wait_for_rows(db, "TABLE consumer", [(3,)])


@pytest.mark.parametrize(
    ("signal", "role"),
    [
        ("pg_cancel_backend", "worker"),
        ("pg_terminate_backend", "worker"),
        ("pg_terminate_backend", "scheduler"),
    ],
)
def test_interrupted_refresh_is_cancelled_and_done_again(db, signal, role):
    create_gated_copy(db)
    pid = stall_refresh(db)
    assert pid in workers(db, "worker")
    assert history(db, "copy", "refresh_trigger, duration", "state = 'EXECUTING'") == [
        ("SCHEDULED", None)
    ]
    assert "copy" in db.value("SELECT query FROM pg_stat_activity WHERE pid = %s", pid)

    db.execute(f"SELECT {signal}({pid if role == 'worker' else workers(db)[0]})")
    wait_for_state(db, "copy", "CANCELLED")
    db.execute("DELETE FROM gate")
    wait_for_rows(db, "TABLE copy", [(0,)])
    assert len(history(db, "copy", "state", "state = 'CANCELLED'")) == 1


def test_failed_manual_refresh_is_stored_without_preloading(new_server):
    with client.connect(new_server(preload=False)) as db:
        db.execute("CREATE TABLE source (n int)")
        create = "CREATE DYNAMIC TABLE q SCHEDULER = DISABLE AS SELECT 1 / n AS q FROM source"
        db.execute("SELECT dynamic_table.execute(%s)", [create])
        db.execute("INSERT INTO source VALUES (0)")
        with pytest.raises(errors.DivisionByZero):
            db.execute("SELECT dynamic_table.refresh('q')")
        stored = "SELECT state FROM dynamic_table_internal.history ORDER BY refresh_version"
        wait_for_rows(db, stored, [("SUCCEEDED",), ("FAILED",)])
        wait_until(lambda: not workers(db, "recorder"), "the recorder to exit")
        assert history(db, "q", "state") == [("SUCCEEDED",), ("FAILED",)]


def test_failure_of_a_table_that_never_existed_is_dropped(db):
    db.execute("CREATE TABLE source (n int)")
    with pytest.raises(errors.DivisionByZero), db.transaction():
        db.execute("CREATE DYNAMIC TABLE q SCHEDULER = DISABLE AS SELECT 1 / n AS q FROM source")
        db.execute("INSERT INTO source VALUES (0)")
        db.execute("ALTER DYNAMIC TABLE q REFRESH")
    wait_for_rows(db, "SELECT state FROM dynamic_table_internal.recent_history()", [])
    assert db.rows("TABLE dynamic_table_internal.history") == []


def test_versions_have_no_gaps_after_refreshes_that_were_undone(db, connect):
    """The last version is kept in shared memory, which no rollback restores."""
    other = connect()
    refresh = "ALTER DYNAMIC TABLE t REFRESH"
    db.execute("CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT 1 AS n")
    scripts = [
        ["BEGIN", refresh, "ROLLBACK"],
        ["BEGIN", refresh, "SAVEPOINT s", refresh, "ROLLBACK TO s", "COMMIT"],
        ["BEGIN", refresh, "PREPARE TRANSACTION 'undone'", "ROLLBACK PREPARED 'undone'"],
        ["BEGIN", refresh, "PREPARE TRANSACTION 'kept'", "COMMIT PREPARED 'kept'"],
        ["BEGIN", "DROP DYNAMIC TABLE t", "ROLLBACK"],
    ]
    for script in scripts:
        for statement in script:
            db.execute(statement)
        other.execute(refresh)
    versions = db.rows("SELECT refresh_version FROM dynamic_table.refresh_history ORDER BY 1")
    assert versions == [(version,) for version in range(1, 9)]


def test_deadline_of_a_manual_refresh_follows_the_effective_lag(db, connect):
    """A session caches the lag, which another can change by way of a consumer."""
    other = connect()
    db.execute("CREATE DYNAMIC TABLE t TARGET_LAG = '9 hours' AS SELECT 1 AS n")

    def hours_allowed():
        db.execute("ALTER DYNAMIC TABLE t REFRESH")
        return db.value("""
            SELECT round(extract(epoch FROM completion_target - data_timestamp) / 3600)
            FROM dynamic_table.refresh_history WHERE name = 't'
            ORDER BY refresh_version DESC LIMIT 1""")

    assert hours_allowed() == 9
    other.execute("CREATE DYNAMIC TABLE consumer TARGET_LAG = '5 hours' AS TABLE t")
    assert hours_allowed() == 5
    db.execute("BEGIN")
    db.execute("ALTER DYNAMIC TABLE consumer SET TARGET_LAG = '2 hours'")
    assert hours_allowed() == 2
    db.execute("ROLLBACK")
    assert hours_allowed() == 5
    other.execute("DROP DYNAMIC TABLE consumer")
    assert hours_allowed() == 9
