"""Which tables the scheduler refreshes, and when."""

import threading
from datetime import timedelta

import psycopg
import pytest

import client
from client import wait_until
from scheduling import (
    FAST,
    assert_follows,
    create_copy,
    create_cron_server,
    create_gated_copy,
    has_cron,
    history,
    stall_refresh,
    status,
    wait_for_match,
    wait_for_refreshes,
    wait_for_rows,
    wait_for_state,
    workers,
)


@pytest.fixture(scope="module", autouse=True)
def chain(server):
    """A chain with a lag of one minute, which passes while the other tests run."""
    db = client.create_database(server, "chain")
    for statement in [
        "CREATE TABLE people (id int, name text, created_at timestamp)",
        """CREATE OR REPLACE DYNAMIC TABLE a AS
           SELECT id, name, to_char(created_at, 'YYYY-MM-DD HH24:MI:SS') AS day FROM people""",
        "CREATE OR REPLACE DYNAMIC TABLE b AS SELECT id, upper(name) AS loud, day FROM a",
        """CREATE OR REPLACE DYNAMIC TABLE c TARGET_LAG = '1 minute' WAREHOUSE = compute_wh AS
           SELECT id, concat('Processed-', loud) AS label, day FROM b""",
        "SHOW DYNAMIC TABLES",
        "ALTER DYNAMIC TABLE a REFRESH",
        "ALTER DYNAMIC TABLE a REFRESH MODE FULL",
        "INSERT INTO people VALUES (1, 'ada', '2024-01-02 03:04:05')",
    ]:
        db.execute(statement)
    yield db
    db.close()
    with client.connect(server) as admin:
        admin.execute("DROP DATABASE chain WITH (FORCE)")


@pytest.fixture(scope="module", autouse=True)
def restarted_with_cron(installation):
    """Likewise for pg_cron's next minute, on a server that does not preload us. May be None."""
    if not has_cron(installation):
        yield None
        return
    with create_cron_server(installation, {"shared_preload_libraries": "pg_cron"}) as server:
        with client.connect(server) as db:
            db.execute("CREATE EXTENSION pg_cron; CREATE EXTENSION dynamic_table")
            create_copy(db)
            db.execute("CREATE DYNAMIC TABLE minutely SCHEDULE = '* * * * *' AS TABLE source")
            db.execute(
                "SELECT cron.schedule('* * * * *', 'SELECT dynamic_table.start_scheduler()')"
            )
        server.restart()
        with client.connect(server) as db:
            db.execute("INSERT INTO source VALUES (1)")
            yield db
        assert server.take_log_problems() == []


def test_consumer_pulls_its_upstream_along(db):
    create_copy(db, "TARGET_LAG = '1 day'")
    db.execute("CREATE DYNAMIC TABLE middle TARGET_LAG = DOWNSTREAM AS SELECT n FROM copy")
    db.execute(f"CREATE DYNAMIC TABLE last {FAST} AS SELECT n FROM middle")
    db.execute("INSERT INTO source VALUES (1)")
    wait_for_rows(db, "TABLE last", [(1,)])
    assert status(db, "copy", "effective_lag") == timedelta(milliseconds=50)


def test_tables_that_are_not_due_are_left_alone(db):
    create_copy(db)
    idle = {
        "hourly": "TARGET_LAG = '1 hour'",
        "unread": "TARGET_LAG = DOWNSTREAM",
        "manual": "SCHEDULER = DISABLE",
    }
    for table, options in idle.items():
        db.execute(f"CREATE DYNAMIC TABLE {table} {options} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE reader {FAST} AS SELECT n FROM manual")

    assert_follows(db)
    wait_for_refreshes(db, "reader")
    for table in idle:
        assert history(db, table, "1", "refresh_trigger <> 'CREATION'") == []

    db.execute("ALTER DYNAMIC TABLE manual REFRESH")
    wait_for_rows(db, "TABLE reader", [(1,)])
    db.execute(f"ALTER DYNAMIC TABLE hourly SET {FAST}")
    wait_for_rows(db, "TABLE hourly", [(1,)])


def test_first_fill_is_due_at_once(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS n")
    db.execute("""
        CREATE DYNAMIC TABLE copy TARGET_LAG = '1 day' INITIALIZE = ON_SCHEDULE
        AS SELECT n FROM source""")
    assert wait_for_state(db, "copy", "SUCCEEDED", "refresh_trigger") == ("SCHEDULED",)
    assert db.rows("TABLE copy") == [(1,)]


def test_suspend_and_resume(db):
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE upstream {FAST} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS SELECT n FROM upstream")
    db.execute("ALTER DYNAMIC TABLE upstream SUSPEND")

    assert_follows(db)
    wait_for_refreshes(db, "copy")
    assert db.rows("TABLE upstream UNION ALL TABLE consumer") == []
    assert status(db, "consumer", "scheduling_state") == "SUSPENDED"

    db.execute("ALTER DYNAMIC TABLE upstream RESUME")
    wait_for_rows(db, "TABLE consumer", [(1,)])


@pytest.mark.parametrize("attached", [True, False], ids=["attached", "detached"])
def test_writers_of_a_child_do_not_wait_for_the_rebuild(db, attached):
    create_gated_copy(db)
    db.execute("CREATE TABLE part (n int)")
    capturing = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'part'::regclass"
    if not attached:
        db.execute("ALTER TABLE part INHERIT source")
        wait_for_rows(db, capturing, [(3,)])

    db.execute(f"BEGIN; ALTER TABLE part {'' if attached else 'NO'} INHERIT source")
    db.execute("INSERT INTO gate DEFAULT VALUES; INSERT INTO source VALUES (0); COMMIT")
    stall_refresh(db)
    db.execute("SET lock_timeout = '2s'; INSERT INTO part VALUES (9); DELETE FROM gate")

    wait_for_match(db, "copy", "TABLE source")
    wait_for_rows(db, capturing, [(3 if attached else 0,)])


def test_locked_table_is_skipped(db, connect):
    create_copy(db)
    db.execute("CREATE TABLE other (n int)")
    db.execute(f"CREATE DYNAMIC TABLE held {FAST} AS SELECT n FROM other")
    holder = connect()
    with holder.transaction():
        holder.execute("ALTER DYNAMIC TABLE held REFRESH")
        db.execute("INSERT INTO other VALUES (1)")
        wait_until(lambda: history(db, "held", "state", "state_code = '55P03'"), "a skip")
        assert_follows(db)
    wait_for_rows(db, "TABLE held", [(1,)])
    assert db.value("SELECT count(*) FROM dynamic_table_internal.history WHERE state = 'SKIPPED'")


def test_suspension_rolls_back_a_running_refresh(db):
    create_gated_copy(db)
    stall_refresh(db)
    db.execute("ALTER DYNAMIC TABLE copy SUSPEND")
    db.execute("DELETE FROM gate")
    wait_until(lambda: not workers(db), "the scheduler to exit")
    assert db.rows("TABLE copy") == []
    assert history(db, "copy", "state")[-1] == ("CANCELLED",)

    db.execute("ALTER DYNAMIC TABLE copy RESUME")
    wait_for_rows(db, "TABLE copy", [(0,)])


def test_database_defaults_do_not_reach_refreshes(db):
    for setting in [
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
        "statement_timeout = 1",
    ]:
        db.execute(f"ALTER DATABASE {db.info.dbname} SET {setting}")
    create_copy(db)
    assert_follows(db)


def test_statistics_and_notifications_get_out(db):
    create_copy(db)
    db.execute("""
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_notify('news', NEW.n::text); RETURN NULL; END $$;
        CREATE TRIGGER announce AFTER INSERT ON copy FOR EACH ROW EXECUTE FUNCTION announce();
        LISTEN news""")
    heard = []
    db.add_notify_handler(lambda notification: heard.append(notification.payload))
    assert_follows(db)
    wait_for_rows(db, "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'copy'", [(1,)])
    assert heard == ["1"]


def test_prepared_creation_is_scheduled(db):
    db.execute("BEGIN")
    create_copy(db)
    db.execute("PREPARE TRANSACTION 'creation'")
    db.execute("COMMIT PREPARED 'creation'")
    assert_follows(db)


def test_views_work_while_tables_come_and_go(db, connect):
    create_copy(db)
    reader, done, errors = connect(), threading.Event(), []

    def read():
        try:
            while not done.is_set():
                reader.execute("TABLE dynamic_table.tables; TABLE dynamic_table.refresh_history")
        except psycopg.Error as error:
            errors.append(error)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        for _ in range(30):
            db.execute("CREATE DYNAMIC TABLE brief TARGET_LAG = '10 ms' AS SELECT n FROM copy")
            wait_for_refreshes(db, "brief", 1)
            db.execute("DROP DYNAMIC TABLE brief")
    finally:
        done.set()
        thread.join()
    assert errors == []
    assert history(db, "copy", "state", "state = 'FAILED'") == []


# Keep these last: see their fixtures.
def test_cron_refreshes_a_table_and_brings_the_scheduler_back(restarted_with_cron):
    db = restarted_with_cron or pytest.skip("pg_cron is not installed")
    both = "TABLE copy UNION ALL TABLE minutely"
    wait_until(lambda: db.rows(both) == [(1,), (1,)], "pg_cron's jobs", timeout=120)
    assert history(db, "minutely", "refresh_trigger", "rows_inserted = 1") == [("MANUAL",)]


def test_insert_reaches_the_end_of_a_chain(chain):
    rows = wait_until(lambda: chain.rows("TABLE c"), "the row to reach c", timeout=120)
    assert rows == [(1, "Processed-ADA", "2024-01-02 03:04:05")]
    for table in "abc":
        scheduled = history(chain, table, "refresh_action", "refresh_trigger = 'SCHEDULED'")
        assert ("INCREMENTAL",) in scheduled
