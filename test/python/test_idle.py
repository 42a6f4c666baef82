"""An idle table is not refreshed at all, and yet no change gets past it."""

import pytest

import client
from client import wait_until
from scheduling import (
    FAST,
    assert_follows,
    create_copy,
    history,
    status,
    wait_for_refreshes,
    wait_for_rows,
    wait_for_state,
    workers,
)

SCHEMA = """
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TYPE pair AS (a int, b int);
    CREATE TABLE shape (side int);
    CREATE TABLE plain (n int, m mood, p pair[], s shape);
    INSERT INTO plain VALUES (1, 'calm', ARRAY[(1, 2)::pair], ROW(3));
    CREATE TABLE parent (n int);
    CREATE TABLE child () INHERITS (parent);
    CREATE TABLE tree (n int) PARTITION BY RANGE (n);
    CREATE TABLE branch PARTITION OF tree FOR VALUES FROM (0) TO (100) PARTITION BY RANGE (n);
    CREATE TABLE leaf PARTITION OF branch FOR VALUES FROM (0) TO (10);
    CREATE TABLE loose AS SELECT 15 AS n;
    INSERT INTO leaf VALUES (1);
    INSERT INTO child VALUES (1);
    CREATE VIEW inner_view AS SELECT n FROM plain;
    CREATE VIEW outer_view AS SELECT n FROM inner_view;
    CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1"""

FLOOD = "DO $$ BEGIN FOR i IN 1..200 LOOP EXECUTE format('CREATE TABLE t%s (t text)', i); END LOOP"

# Each change alters the result of its query, and of no query before it.
CHANGES = [
    ("SELECT f(n) FROM plain", "CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN 7"),
    ("TABLE outer_view", "CREATE OR REPLACE VIEW inner_view AS SELECT n FROM loose"),
    ("SELECT m::text FROM plain", "ALTER TYPE mood RENAME VALUE 'calm' TO 'wild'"),
    ("SELECT to_jsonb(p) FROM plain", "ALTER TYPE pair RENAME ATTRIBUTE a TO z"),
    ("SELECT to_jsonb(s) FROM plain", "ALTER TABLE shape RENAME side TO edge"),
    ("TABLE tree", "ALTER TABLE branch ATTACH PARTITION loose FOR VALUES FROM (10) TO (20)"),
    ("TABLE tree", "ALTER TABLE branch DETACH PARTITION loose CONCURRENTLY"),
    ("TABLE tree", "INSERT INTO leaf VALUES (2)"),
    ("TABLE tree", "DROP TABLE leaf"),
    ("TABLE tree", "CREATE TABLE twig PARTITION OF branch DEFAULT; INSERT INTO tree VALUES (5)"),
    ("TABLE parent", "ALTER TABLE child NO INHERIT parent"),
    ("TABLE parent", "CREATE TABLE heir () INHERITS (parent); INSERT INTO heir VALUES (3)"),
    ("TABLE parent", "TRUNCATE heir"),
    ("TABLE child", "ALTER TABLE child ALTER n TYPE int USING n + 1"),
    ("TABLE child", "ALTER TABLE child DISABLE TRIGGER ALL; INSERT INTO child VALUES (9)"),
    (
        "TABLE outer_view",
        f"{FLOOD}; CREATE OR REPLACE VIEW inner_view AS SELECT 4 AS n FROM loose; END $$",
    ),
]


def wait_until_idle(db, table):
    """Waits until its data timestamp moves on without any worker looking at a table."""
    count = "SELECT sum(refreshes) FROM dynamic_table.warehouses"

    def is_idle():
        before = db.value(count)
        wait_for_refreshes(db, table, 2)
        return db.value(count) == before

    wait_until(is_idle, f"{table} to be left alone")


def test_no_change_is_missed(db):
    db.execute(SCHEMA)
    for query, change in CHANGES:
        db.execute(f"CREATE DYNAMIC TABLE result TARGET_LAG = '20 ms' AS {query}")
        db.execute("CREATE DYNAMIC TABLE consumer TARGET_LAG = '20 ms' AS TABLE result")
        wait_until_idle(db, "consumer")
        before = db.rows("TABLE consumer")
        db.execute(change)

        # A data timestamp after the change vouches for it.
        wait_for_refreshes(db, "consumer", 1)
        assert db.rows_that_differ("consumer", query) == 0, change
        assert db.rows("TABLE consumer") != before, change
        db.execute("DROP DYNAMIC TABLE result CASCADE")


def test_privileges_and_policies_are_noticed(db):
    role = f"{db.info.dbname}_owner"
    db.execute(f"""
        CREATE ROLE {role}; CREATE ROLE {role}_readers ROLE {role};
        CREATE TABLE source AS SELECT generate_series(1, 2) AS n;
        GRANT SELECT, TRIGGER ON source TO {role}_readers;
        GRANT CREATE ON SCHEMA public TO {role};
        SET ROLE {role}""")
    db.execute(f"CREATE DYNAMIC TABLE copy {FAST} AS TABLE source; RESET ROLE")
    wait_until_idle(db, "copy")
    db.execute(
        "CREATE POLICY odd ON source USING (n = 1); ALTER TABLE source ENABLE ROW LEVEL SECURITY"
    )
    wait_for_rows(db, "TABLE copy", [(1,)])
    wait_until_idle(db, "copy")
    db.execute(f"REVOKE {role}_readers FROM {role}")
    assert wait_for_state(db, "copy", "FAILED", "state_code") == ("42501",)


def test_unrelated_work_leaves_a_table_idle(db):
    create_copy(db)
    db.execute("CREATE TABLE other (n int)")
    db.execute("CREATE DYNAMIC TABLE manual SCHEDULER = DISABLE AS TABLE other")
    count = "SELECT refreshes FROM dynamic_table.warehouses"

    # Once in a great while two relations share a slot, so this has more than one try.
    def stays_idle():
        wait_until_idle(db, "copy")
        before = db.value(count)
        db.execute("INSERT INTO other VALUES (1); CREATE TEMP TABLE t (t text); DROP TABLE t")
        wait_for_refreshes(db, "copy")
        return db.value(count) == before

    wait_until(stays_idle, "unrelated work to cost no refresh")


@pytest.mark.parametrize("prepared", [False, True], ids=["open", "prepared"])
def test_late_commit_is_noticed(db, connect, prepared):
    """The writer's transaction id is older than refreshes that cannot see its rows."""
    create_copy(db)
    writer = connect()
    writer.execute("BEGIN; INSERT INTO source SELECT generate_series(-5000, -1)")
    if prepared:
        writer.execute("PREPARE TRANSACTION 'late'")
    assert_follows(db)
    wait_for_refreshes(db, "copy")
    writer.execute("COMMIT PREPARED 'late'" if prepared else "COMMIT")
    wait_for_rows(db, "SELECT count(*) FROM copy", [(5001,)])
    wait_until_idle(db, "copy")


@pytest.mark.parametrize("preload", [True, False], ids=["preloaded", "on demand"])
def test_transaction_prepared_before_a_restart_is_noticed(new_server, preload):
    server = new_server(preload=preload)
    with client.connect(server) as db:
        db.execute("LOAD 'dynamic_table'")
        create_copy(db)
        db.execute("BEGIN; INSERT INTO source VALUES (7); PREPARE TRANSACTION 'late'")
    server.restart()
    with client.connect(server) as db, client.connect(server) as unaware:
        db.execute("SELECT dynamic_table.start_scheduler()")
        wait_for_refreshes(db, "copy")
        unaware.execute("COMMIT PREPARED 'late'")
        wait_for_rows(db, "TABLE copy", [(7,)])
        wait_until_idle(db, "copy")
        assert_follows(unaware)


def test_table_stays_fresh_after_a_manual_refresh(db):
    create_copy(db)
    wait_until_idle(db, "copy")
    db.execute("ALTER DYNAMIC TABLE copy REFRESH")
    wait_until_idle(db, "copy")
    assert status(db, "copy", "last_refresh_state") == "SUCCEEDED"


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
