"""Every way of dropping leaves nothing behind, and other tables as they were."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import client
from refreshing import create, refresh

QUERY = "SELECT k, count(DISTINCT v) FROM own JOIN shared USING (k) GROUP BY k"
CATALOGS = ["pg_class", "pg_trigger", "pg_policy", "pg_type", "pg_rewrite", "pg_depend"]


def census(db):
    """Counts the rows of every catalog that a dynamic table adds to."""
    ours = db.rows("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = to_regnamespace('dynamic_table_internal') AND relkind = 'r'
            AND EXISTS (SELECT FROM pg_attribute
                        WHERE attrelid = pg_class.oid AND attname IN ('relid', 'source'))
            AND relname NOT LIKE '%history'""")
    counts = {name: db.value(f"SELECT count(*) FROM {name}") for (name,) in ours}
    counts |= {name: db.value(f"SELECT count(*) FROM {name}") for name in CATALOGS}
    counts["columns"] = db.rows("SELECT columns FROM dynamic_table_internal.logs ORDER BY 1")
    counts["history"] = db.rows("SELECT DISTINCT relid FROM dynamic_table_internal.history")
    return counts


@pytest.fixture
def alice(db, role):
    alice = role("alice")
    db.execute(f"""
        CREATE TABLE own (k int) PARTITION BY LIST (k);
        CREATE TABLE rest PARTITION OF own DEFAULT;
        CREATE TABLE shared AS SELECT 1 AS k, 'one' AS v;
        GRANT SELECT, TRIGGER ON own, shared TO {alice.name};
        GRANT CREATE ON DATABASE {db.info.dbname} TO {alice.name}""")
    create(db, "bystander", "SELECT k FROM shared")
    return alice


def create_victim(db, alice):
    alice.execute("CREATE SCHEMA doomed")
    create(alice, "doomed.victim", QUERY, "TARGET_LAG = '10 ms' CLUSTER BY (count)")
    create(alice, "doomed.consumer", "TABLE doomed.victim", "TARGET_LAG = DOWNSTREAM")
    alice.execute("GRANT ALL ON DYNAMIC TABLE doomed.victim TO PUBLIC, postgres")
    db.execute("INSERT INTO own VALUES (1); INSERT INTO shared VALUES (1, 'uno')")


def check_bystander(db):
    db.execute("INSERT INTO own VALUES (2); INSERT INTO shared VALUES (2, 'two')")
    assert refresh(db, "bystander") == "INCREMENTAL"
    assert db.rows_that_differ("bystander", "SELECT k FROM shared") == 0


@pytest.mark.parametrize(
    "drop",
    [
        "DROP DYNAMIC TABLE doomed.victim CASCADE",
        "DROP DYNAMIC TABLE doomed.victim, doomed.consumer",
        "DROP TABLE doomed.victim, doomed.consumer",
        "DROP TABLE doomed.victim CASCADE; DROP TABLE doomed.consumer",
        "DROP SCHEMA doomed CASCADE",
        "DROP OWNED BY {alice}",
        "SET session_replication_role = replica; DROP SCHEMA doomed CASCADE",
        "DO $$ BEGIN DROP SCHEMA doomed CASCADE; END $$",
        "DROP TRIGGER dynamic_table_guard ON doomed.victim; DROP SCHEMA doomed CASCADE",
    ],
)
def test_nothing_is_left(db, alice, drop):
    before = census(db)
    create_victim(db, alice)
    db.execute(drop.format(alice=alice.name))
    db.execute("DROP SCHEMA IF EXISTS doomed")
    assert census(db) == before
    check_bystander(db)


def test_a_rolled_back_creation_leaves_nothing(db, alice):
    before = census(db)
    with alice.transaction(force_rollback=True):
        alice.execute("CREATE SCHEMA doomed")
        create(alice, "doomed.victim", QUERY, "TARGET_LAG = '10 ms'")
    assert census(db) == before
    check_bystander(db)


def test_dropping_the_sources_with_their_tables_leaves_nothing(db):
    before = census(db)
    db.execute("""
        CREATE SCHEMA s; SET search_path = s;
        CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t AS SELECT 'sad'::mood AS m""")
    create(db, query="SELECT count(*) FROM (SELECT DISTINCT m FROM t) d")
    db.execute("DROP TYPE mood CASCADE; INSERT INTO t DEFAULT VALUES; DROP SCHEMA s CASCADE")
    assert census(db) == before


def test_dropping_in_the_middle_of_a_scheduled_refresh(db, alice, connect):
    db.execute("""
        CREATE FUNCTION gate(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN k; END $$""")
    before = census(db)
    create(db, query="SELECT gate(k), count(*) FROM own GROUP BY 1", options="TARGET_LAG = '10 ms'")
    db.execute("SELECT pg_advisory_lock(1); INSERT INTO own VALUES (1)")
    at_gate = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    client.wait_until(lambda: db.value(at_gate), "the refresh")
    with ThreadPoolExecutor() as pool:
        dropper = connect()
        pid = dropper.info.backend_pid
        dropped = pool.submit(dropper.execute, "DROP TABLE result")
        client.wait_until(lambda: dropped.done() or db.value("SELECT pg_blocking_pids(%s)", pid))
        db.execute("SELECT pg_advisory_unlock(1)")
        dropped.result()
    assert census(db) == before
    check_bystander(db)


def test_the_extension_goes_and_comes_back(db, alice):
    create_victim(db, alice)
    client.wait_until(lambda: db.rows("TABLE doomed.victim") == [(1, 2)])
    db.execute("DROP EXTENSION dynamic_table CASCADE")
    assert db.rows("SELECT tgname FROM pg_trigger UNION SELECT polname FROM pg_policy") == []
    assert db.rows("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'dynamic%'") == []
    db.execute("INSERT INTO own VALUES (1); INSERT INTO doomed.victim VALUES (7, 7)")

    db.execute("CREATE EXTENSION dynamic_table")
    assert db.rows("TABLE dynamic_table.tables") == []
    create(db, query=QUERY, options="TARGET_LAG = '10 ms'")
    db.execute("INSERT INTO shared VALUES (1, 'eins')")
    client.wait_until(lambda: db.rows("TABLE result") == [(1, 3)])
