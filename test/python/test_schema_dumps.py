"""Teams commit `pg_dump --schema-only`, so the same migration must always give the same file."""

import re
import subprocess
from contextlib import closing

import psycopg
import pytest

import client
from dumps import restored_copy
from freezing import create_events, refresh
from scheduling import status

MIGRATION = """
    CREATE TYPE state AS ENUM ('open', 'closed');
    CREATE TABLE s (id int NOT NULL, k varchar(9), v int, at timestamptz, state state);
    CREATE VIEW v AS TABLE s;
    CREATE DYNAMIC TABLE filled SCHEDULER = DISABLE AS SELECT id, k FROM v WHERE k IN ('a', 'b');
    CREATE DYNAMIC TABLE unfilled SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE CLUSTER BY (total)
        AS SELECT k, sum(v) AS total FROM s GROUP BY k;
    CREATE DYNAMIC TABLE consumer SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS TABLE unfilled;
    CREATE DYNAMIC TABLE parts SCHEDULER = DISABLE AS SELECT 'one' AS part, id FROM s
        UNION ALL SELECT 'two', v FROM s WHERE v > 0 AND v BETWEEN 1 AND 9;
    CREATE DYNAMIC TABLE frozen SCHEDULER = DISABLE IMMUTABLE WHERE (at < now())
        AS SELECT id, at, state FROM s;
    CREATE MATERIALIZED VIEW converted AS SELECT k, count(*) FROM s GROUP BY k WITH NO DATA;
    SELECT dynamic_table.convert('converted', NULL);
    ALTER DYNAMIC TABLE frozen ADD EXPECTATION open CHECK (state = 'open') ON VIOLATION DROP ROW;
    CREATE DYNAMIC TABLE copy CLONE filled;
    CREATE DYNAMIC TABLE retyped SCHEDULER = DISABLE AS SELECT v, count(*) FROM s GROUP BY v;
    CREATE DYNAMIC TABLE by_mode SCHEDULER = DISABLE REFRESH_MODE = FULL AS SELECT id FROM s;
    GRANT MONITOR ON DYNAMIC TABLE filled TO PUBLIC"""
LATER_MIGRATION = """
    ALTER TABLE s ADD PRIMARY KEY (id);
    DROP VIEW v CASCADE;
    ALTER TABLE s ALTER v TYPE numeric;
    CREATE VIEW v AS TABLE s;
    CREATE OR ALTER DYNAMIC TABLE by_mode SCHEDULER = DISABLE AS SELECT id FROM s;
    CREATE OR ALTER DYNAMIC TABLE consumer SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE
        AS SELECT DISTINCT ON (total) * FROM unfilled;
    ALTER DYNAMIC TABLE copy RENAME TO renamed;
    ALTER TABLE renamed RENAME TO copy;
    ALTER TABLE parts DISABLE TRIGGER ALL;
    ALTER TABLE parts ENABLE TRIGGER ALL;
    CREATE PUBLICATION results FOR TABLE parts"""
TABLES = "filled, unfilled, consumer, parts, frozen, copy, retyped, by_mode, converted"


def schema(server, db):
    command = ["pg_dump", "--schema-only", "--no-owner", db.info.dbname]
    dump = subprocess.check_output(command, env=server.environment(), text=True)
    return re.sub(r"\\(un)?restrict .*", "", dump).splitlines()


def work(db):
    """Ends with nothing frozen, and no row in the sources."""
    for statement in [
        "INSERT INTO s VALUES (1, 'a', 1, now() + interval '1 hour', 'open')",
        "UPDATE s SET at = now()",
        "DELETE FROM frozen f WHERE dynamic_table.is_frozen(f)",
        f"TRUNCATE s, {TABLES}",
    ]:
        db.execute(statement)
        db.execute(f"ALTER DYNAMIC TABLE {TABLES} REFRESH")
    db.execute(f"ALTER DYNAMIC TABLE {TABLES} REFRESH MODE FULL")
    db.execute("REFRESH MATERIALIZED VIEW by_mode WITH NO DATA")


def test_same_migrations_give_the_same_dump(server, db, new_server):
    db.execute(MIGRATION)
    first = schema(server, db)
    db.execute(LATER_MIGRATION)
    second = schema(server, db)

    # Another cluster and another role, with refreshes between the migrations.
    other = new_server()
    with closing(client.connect(other)) as admin:
        admin.execute("CREATE ROLE developer LOGIN SUPERUSER; CREATE TABLE t (); DROP TABLE t")
    with closing(client.connect(other, user="developer")) as used:
        for migration, expected in (MIGRATION, first), (LATER_MIGRATION, second):
            used.execute(migration)
            work(used)
            assert schema(other, used) == expected

    # As a colleague does who loads the committed file, and then runs the next migration.
    with closing(client.connect(other)) as admin:
        admin.execute("CREATE DATABASE loaded")
    psql = ["psql", "-X", "-v", "ON_ERROR_STOP=1", "loaded"]
    subprocess.run(psql, env=other.environment(), input="\n".join(first), text=True, check=True)
    with closing(client.connect(other, dbname="loaded")) as loaded:
        loaded.execute(LATER_MIGRATION)
        assert schema(other, loaded) == second


@pytest.mark.parametrize("options", [["--schema-only"], []], ids=["schema", "all"])
def test_restore_gives_the_same_dump(server, db, options):
    db.execute(MIGRATION)
    db.execute(
        "ALTER TABLE s ADD PRIMARY KEY (id); ALTER TABLE s RENAME TO t; ALTER TABLE t RENAME TO s"
    )
    work(db)
    expected = schema(server, db)
    with restored_copy(server, db, [options]) as copy:
        assert schema(server, copy) == expected
        assert copy.value("SELECT bool_and(created_on IS NOT NULL) FROM dynamic_table.tables")
        work(copy)
        assert schema(server, copy) == expected


def test_suspension_for_errors_is_dumped_as_data(server, db):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET dynamic_table.max_consecutive_failures = 1")
    db.execute("CREATE TABLE s AS SELECT 1 AS n")
    db.execute("CREATE DYNAMIC TABLE d TARGET_LAG = '10 ms' AS SELECT 1 / n AS x FROM s")
    expected = schema(server, db)
    db.execute("UPDATE s SET n = 0")
    client.wait_until(lambda: status(db, "d", "scheduling_state") == "SUSPENDED")
    assert schema(server, db) == expected
    with restored_copy(server, db) as copy:
        assert "due to errors" in status(copy, "d", "scheduling_reason")
        copy.execute("UPDATE s SET n = 1; ALTER DYNAMIC TABLE d RESUME")
        assert status(copy, "d", "scheduling_state") == "ACTIVE"


@pytest.mark.parametrize("options", [[], ["--no-unlogged-table-data"]], ids=["whole", "standby's"])
def test_restore_keeps_frozen_rows_and_pending_ones(server, db, options):
    create_events(db)
    refresh(db, "INSERT INTO e VALUES (now(), 1)")
    db.execute("DELETE FROM e; INSERT INTO e VALUES (now(), 2)")
    with restored_copy(server, db, [options]) as copy:
        refresh(copy, "INSERT INTO e VALUES (now(), 3), (now() - interval '1 hour', 0)")
        assert copy.value("SELECT array_agg(n ORDER BY n) FROM t") == [1, 2, 3]


def test_first_fill_builds_the_indexes_that_it_finds(db):
    db.execute("""
        CREATE EXTENSION amcheck;
        CREATE TABLE s (id int PRIMARY KEY, n int);
        INSERT INTO s SELECT i, i - 2000 FROM generate_series(1, 2000) i;
        CREATE DYNAMIC TABLE t SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE CLUSTER BY (x)
            AS SELECT id, 1000 / n AS x FROM s""")
    indexes = """
        SELECT indexrelid, indisvalid AND indisready, bt_index_check(indexrelid, true)
        FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1"""
    before = db.rows(indexes)
    assert [valid for _, valid, _ in before] == [True, True]
    with pytest.raises(psycopg.errors.DivisionByZero):
        refresh(db)
    assert db.rows(indexes) == before
    refresh(db, "DELETE FROM s WHERE n = 0")
    assert db.rows(indexes) == before
    assert refresh(db, "DELETE FROM s WHERE id = 7") == "INCREMENTAL"


def test_scheduled_refreshes_leave_the_dump_alone(server, db):
    db.execute("""
        CREATE TABLE s AS SELECT now() AS at, 1 AS n;
        CREATE DYNAMIC TABLE d TARGET_LAG = '10 ms' INITIALIZE = ON_SCHEDULE
            IMMUTABLE WHERE (at < now() - interval '1 hour') AS TABLE s;
        ALTER DYNAMIC TABLE d SUSPEND""")
    expected = schema(server, db)
    db.execute("ALTER DYNAMIC TABLE d RESUME")
    client.wait_until(lambda: status(db, "d", "data_timestamp") is not None)
    db.execute("INSERT INTO s VALUES (now(), 2)")
    client.wait_until(lambda: db.value("SELECT count(*) FROM d") == 2)
    db.execute("ALTER DYNAMIC TABLE d SUSPEND")
    assert schema(server, db) == expected


@pytest.mark.parametrize(("rows", "at_once"), [(10, 1), (50000, 0)])
def test_retyping_leaves_a_large_index_to_the_refresh(db, rows, at_once):
    db.execute(f"""
        CREATE TABLE s AS SELECT i::varchar(9) AS k FROM generate_series(1, {rows}) i;
        CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT k, count(*) FROM s GROUP BY k;
        ALTER TABLE s ALTER k TYPE varchar(20)""")
    indexes = "SELECT indexname FROM pg_indexes WHERE tablename = 't'"
    assert len(db.rows(indexes)) == at_once
    assert refresh(db, "DELETE FROM s WHERE k = '7'") == "INCREMENTAL"
    assert db.rows(indexes) == [("t_locator",)]
    assert db.value("SELECT dynamic_table.verify('t')") == 0


@pytest.mark.parametrize("index", ["INDEX", "UNIQUE INDEX", "UNIQUE INDEX id_locator"])
def test_a_users_index_is_not_taken_for_ours_by_its_name(db, index):
    define = "CREATE OR ALTER DYNAMIC TABLE store_locator SCHEDULER = DISABLE AS "
    db.execute("CREATE TABLE s (id int PRIMARY KEY, k int)")
    db.execute(define + "TABLE s")
    db.execute(f"DROP INDEX store_locator_locator; CREATE {index} ON store_locator (id)")
    indexes = "SELECT indexdef FROM pg_indexes WHERE tablename = 'store_locator'"
    [mine] = db.rows(indexes)
    db.execute("INSERT INTO s VALUES (1, 1); ALTER DYNAMIC TABLE store_locator REFRESH")
    db.execute(define + "SELECT min(id) AS id, k FROM s GROUP BY k")
    assert mine in db.rows(indexes)


def test_new_query_gives_the_same_dump_whether_or_not_the_table_was_filled(server, db):
    define = "CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS "
    db.execute("CREATE TABLE s (a int, b int)")
    dumps = []
    for between in "SELECT", "ALTER DYNAMIC TABLE t REFRESH":
        db.execute(define + "SELECT a, max(b) AS b FROM s GROUP BY a")
        db.execute(between)
        db.execute(define + "SELECT max(a) AS a, b FROM s GROUP BY b")
        dumps.append(schema(server, db))
        db.execute("DROP DYNAMIC TABLE t")
    assert dumps[0] == dumps[1]
    assert "CREATE INDEX t_locator ON public.t USING btree (b);" in dumps[0]


def test_published_tables_have_an_identity_at_once(db):
    options = "SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE"
    db.execute(f"""
        CREATE DYNAMIC TABLE earlier {options} AS SELECT 1 AS n;
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE DYNAMIC TABLE later {options} AS SELECT 1 AS n""")
    identities = "SELECT relreplident FROM pg_class JOIN dynamic_table.tables ON relid = oid"
    assert db.rows(identities) == [("f",), ("f",)]


def test_former_owner_of_a_table_may_replace_its_source(db, role):
    alice, bob = role("alice"), role("bob")
    alice.execute("CREATE TABLE s (n int); CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS TABLE s")
    db.execute(f"ALTER TABLE t OWNER TO {bob.name}")
    alice.execute("DROP TABLE s CASCADE; CREATE TABLE s AS SELECT 1 AS n; GRANT ALL ON s TO PUBLIC")
    refresh(bob)
    assert bob.rows("TABLE t") == [(1,)]
