"""The background workers: lags, failures, restarts, and making way for database DDL."""

import shutil
import threading
from contextlib import ExitStack, closing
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
from server import Server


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


@pytest.mark.parametrize("attached", [True, False], ids=["attached", "detached"])
def test_writers_of_a_child_do_not_wait_for_the_rebuild(db, attached):
    create_gated_copy(db)
    db.execute("CREATE TABLE part (n int)")
    capturing = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'part'::regclass"
    if not attached:
        db.execute("ALTER TABLE part INHERIT source")
        wait_for_rows(db, capturing, [(2,)])

    db.execute(f"BEGIN; ALTER TABLE part {'' if attached else 'NO'} INHERIT source")
    db.execute("INSERT INTO gate DEFAULT VALUES; INSERT INTO source VALUES (0); COMMIT")
    stall_refresh(db)
    db.execute("SET lock_timeout = '2s'; INSERT INTO part VALUES (9); DELETE FROM gate")

    wait_for_match(db, "copy", "TABLE source")
    wait_for_rows(db, capturing, [(2 if attached else 0,)])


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


def test_diamond_shows_one_instant_under_a_writer(db, connect):
    db.execute("CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(1, 10) id")
    for table, parity in [("even", 0), ("odd", 1)]:
        db.execute(f"""
            CREATE DYNAMIC TABLE {table} TARGET_LAG = '{10 + 7 * parity} ms'
            AS SELECT sum(balance) AS total FROM accounts WHERE id % 2 = {parity}""")
    db.execute("""
        CREATE DYNAMIC TABLE books TARGET_LAG = '25 ms' AS
        SELECT even.total AS moved, even.total + odd.total AS imbalance,
               even.total - account.balance AS drift
        FROM even, odd, accounts account WHERE account.id = 2""")

    writer, done = connect(), threading.Event()

    def transfer():
        while not done.is_set():
            writer.execute("UPDATE accounts SET balance = balance + 2 * id - 3 WHERE id <= 2")

    seen = set()
    thread = threading.Thread(target=transfer)
    thread.start()
    try:
        wait_until(lambda: seen.update(db.rows("TABLE books")) or len(seen) > 50, "50 refreshes")
    finally:
        done.set()
        thread.join()
    assert {row[1:] for row in seen} == {(0, 0)}


def test_idle_refreshes_write_nothing(new_server):
    # At this level the background writer logs no snapshots of its own accord.
    server = new_server({"autovacuum": "off", "wal_level": "minimal", "max_wal_senders": "0"})
    with client.connect(server) as db:
        create_copy(db)
        db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS SELECT count(*) FROM copy")
        assert_follows(db)
        positions = "SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())"

        # Reading may prune pages that the last change left behind.
        wait_for_refreshes(db, "consumer", 5)
        versions = history(db, "consumer", "refresh_version")
        before = db.rows(positions)
        wait_for_refreshes(db, "consumer", 10)
        assert db.rows(positions) == before
        assert history(db, "consumer", "refresh_version") == versions


def test_run_without_changes_is_stored_once(db, connect):
    create_copy(db)
    wait_for_refreshes(db, "copy")
    db.execute("ALTER DYNAMIC TABLE copy SUSPEND")
    wait_until(lambda: not workers(db), "the scheduler to exit")
    columns = "refresh_version, state, refresh_action, action_reason, data_timestamp"
    before = history(db, "copy", columns)
    assert any("in a row found no change" in (row[3] or "") for row in before)

    other = connect()
    with db.transaction(force_rollback=True):
        db.execute("ALTER DYNAMIC TABLE copy REFRESH; ALTER DYNAMIC TABLE copy REFRESH")
        assert history(db, "copy", columns)[:-2] == before
        assert history(other, "copy", columns) == before
    assert history(db, "copy", columns) == before

    db.execute("ALTER DYNAMIC TABLE copy REFRESH; ALTER DYNAMIC TABLE copy REFRESH")
    assert history(db, "copy", columns)[:-2] == before
    assert db.value("SELECT count(*) FROM dynamic_table_internal.history") == len(before) + 2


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


@pytest.mark.parametrize("statement", ["DROP TABLE copy", "DROP EXTENSION dynamic_table CASCADE"])
def test_scheduler_exits_quietly_when_nothing_is_left(server, db, statement):
    create_copy(db)
    assert_follows(db)
    [pid] = workers(db)
    db.execute(statement)
    wait_until(lambda: not workers(db), "the scheduler to exit")
    assert f"[{pid}]" not in server.log()


def test_failed_manual_refresh_is_stored_without_preloading(new_server):
    with client.connect(new_server(preload=False)) as db:
        db.execute("CREATE TABLE source (n int)")
        create = "CREATE DYNAMIC TABLE q SCHEDULER = DISABLE AS SELECT 1 / n AS q FROM source"
        db.execute("SELECT dynamic_table.execute(%s)", [create])
        db.execute("INSERT INTO source VALUES (0)")
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.execute("SELECT dynamic_table.refresh('q')")
        stored = "SELECT state FROM dynamic_table_internal.history ORDER BY refresh_version"
        wait_for_rows(db, stored, [("SUCCEEDED",), ("FAILED",)])
        wait_until(lambda: not workers(db, "recorder"), "the recorder to exit")
        assert history(db, "q", "state") == [("SUCCEEDED",), ("FAILED",)]


def test_failure_of_a_table_that_never_existed_is_dropped(db):
    db.execute("CREATE TABLE source (n int)")
    with pytest.raises(psycopg.errors.DivisionByZero), db.transaction():
        db.execute("CREATE DYNAMIC TABLE q SCHEDULER = DISABLE AS SELECT 1 / n AS q FROM source")
        db.execute("INSERT INTO source VALUES (0)")
        db.execute("ALTER DYNAMIC TABLE q REFRESH")
    wait_for_rows(db, "SELECT state FROM dynamic_table_internal.recent_history()", [])
    assert db.rows("TABLE dynamic_table_internal.history") == []


@pytest.mark.parametrize("restart", [Server.restart, Server.crash_restart])
def test_scheduling_resumes_after_a_restart(new_server, restart):
    """Six databases share one worker process: the launchers of two subsystems have the others."""
    server = new_server({"max_worker_processes": "3"})
    with client.connect(server) as admin:
        for number in range(4):
            admin.execute(f"CREATE DATABASE empty_{number}")
    with closing(client.create_database(server, "busy")) as db:
        create_copy(db)
        assert_follows(db)
    restart(server)
    with client.connect(server, "busy") as db:
        assert_follows(db)


def test_killed_launcher_returns(new_server):
    with client.connect(new_server()) as db:
        [pid] = wait_until(lambda: workers(db, "launcher"), "the launcher")
        db.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
        create_copy(db)
        assert_follows(db)


def test_database_says_that_it_waits_for_a_process(new_server):
    server = new_server({"max_worker_processes": "3"})
    with client.connect(server) as first, closing(client.create_database(server, "next")) as second:
        create_gated_copy(first)
        stall_refresh(first)
        create_copy(second)
        reason = wait_until(lambda: status(second, "copy", "scheduling_reason"), "a reason")
        assert "max_worker_processes" in reason

        first.execute("DELETE FROM gate")
        first.execute("DROP TABLE copy")
        assert_follows(second)
        wait_until(lambda: status(second, "copy", "scheduling_reason") is None, "no reason")


@pytest.mark.parametrize("processes", [1, 3])
def test_databases_take_turns(new_server, processes):
    """Every table is always due, so no scheduler runs out of work. Two launchers take a slot."""
    server = new_server({"max_worker_processes": str(processes + 2)})
    with ExitStack() as stack:
        databases = [
            stack.enter_context(closing(client.create_database(server, f"db{number}")))
            for number in range(5)
        ]
        for db in databases:
            create_copy(db)
            db.execute("CREATE DYNAMIC TABLE restless TARGET_LAG = '10 ms' AS SELECT random()")
        for _ in range(2):
            for db in databases:
                assert_follows(db)
            databases[0].execute("""
                SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE backend_type IN ('dynamic_table scheduler', 'dynamic_table worker')""")
    assert server.log().count("could not start the dynamic table scheduler") == 1


def test_scheduler_starts_on_demand_without_preloading(new_server):
    server = new_server(preload=False)
    with closing(client.create_database(server, "busy")) as db:
        db.execute("LOAD 'dynamic_table'")
        create_copy(db)
        assert_follows(db)
    server.restart()
    with client.connect(server, "busy") as db:
        assert "no scheduler is running" in status(db, "copy", "scheduling_reason")
        db.execute("SELECT dynamic_table.start_scheduler()")
        assert_follows(db)
        assert status(db, "copy", "scheduling_reason") is None
    with client.connect(server) as admin:
        admin.execute("DROP DATABASE busy")


def test_extension_says_how_to_get_the_statements_without_preloading(new_server):
    server = new_server(preload=False, create_extension=False)
    with client.connect(server) as db:
        db.execute("CREATE EXTENSION dynamic_table")
        [notice] = db.notices
        db.execute(notice.partition("run: ")[2])
    with client.connect(server) as db:
        create_copy(db)
        assert_follows(db)
        db.execute("SET client_min_messages = warning; DROP EXTENSION dynamic_table CASCADE")
        db.execute("CREATE EXTENSION dynamic_table")
        assert db.notices == []


def test_scheduler_makes_way_for_database_ddl(new_server):
    server = new_server({"allow_in_place_tablespaces": "on"})
    with closing(client.create_database(server, "original")) as db:
        create_copy(db)
        assert_follows(db)

    with client.connect(server) as admin:
        admin.execute("CREATE TABLESPACE elsewhere LOCATION ''")
        admin.execute("CREATE ROLE keeper LOGIN")
        for statement, scheduled in [
            ("CREATE DATABASE twin TEMPLATE original", ["original", "twin"]),
            ("ALTER DATABASE original RENAME TO renamed", ["renamed"]),
            ("ALTER DATABASE renamed SET TABLESPACE elsewhere", ["renamed"]),
            ("DROP DATABASE renamed", ["twin"]),
        ]:
            admin.execute(statement)
            for name in scheduled:
                with client.connect(server, name) as db:
                    assert_follows(db)

        with client.connect(server, user="keeper") as keeper:
            before = workers(admin, dbname="twin")
            for statement in [
                "DROP DATABASE twin",
                "ALTER DATABASE twin RENAME TO mine",
                "CREATE DATABASE mine TEMPLATE twin",
            ]:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    keeper.execute(statement)
            assert workers(admin, dbname="twin") == before != []

            admin.execute("ALTER DATABASE twin OWNER TO keeper")
            keeper.execute("DROP DATABASE twin WITH (FORCE)")


def test_standby_shows_the_views_and_schedules_once_promoted(installation, new_server):
    primary = new_server()
    with client.connect(primary) as db:
        create_copy(db)
        assert_follows(db)

    standby = Server(installation)
    shutil.rmtree(standby.data)
    standby.run_as_owner("pg_basebackup", "-RD", "data", "-c", "fast", "-d", primary.conninfo())
    standby.configure({"unix_socket_directories": str(standby.folder)})
    with standby, client.connect(standby) as db:
        assert status(db, "copy", "scheduling_reason") == "this server is a standby"
        assert (1,) in history(db, "copy", "rows_inserted")
        assert workers(db, "launcher") == []
        db.execute("SELECT pg_promote()")
        assert_follows(db)
    assert standby.take_log_problems() == []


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
