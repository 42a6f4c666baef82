"""Frozen rows are the only copy: nothing but the owner's explicit word loses or alters one."""

from contextlib import closing

import pytest
from psycopg import errors

import client
from dumps import restored_copy
from freezing import (
    FROZEN,
    MONTHLY,
    OLD,
    ROWS,
    check_history,
    create_events,
    create_history,
    create_sales,
    define,
    refresh,
)
from scheduling import FAST, wait_for_rows

TABLE = "DYNAMIC TABLE t SCHEDULER = DISABLE"


@pytest.mark.parametrize(
    "ordeal",
    [
        "DROP TABLE old_sales",
        "TRUNCATE sales; INSERT INTO sales VALUES (3, 30)",
        "ALTER DYNAMIC TABLE t REFRESH MODE FULL",
        "ALTER TABLE sales ALTER amount TYPE bigint",
        "ALTER TABLE t RENAME month TO m; ALTER DYNAMIC TABLE t REFRESH MODE FULL;"
        " ALTER TABLE t RENAME m TO month",
        "ALTER TABLE t DISABLE TRIGGER ALL",
        "DROP TABLE sales CASCADE; CREATE TABLE sales AS SELECT 3 AS month, 30 AS amount",
        f"CREATE OR REPLACE {TABLE} {OLD} AS {MONTHLY} HAVING true",
        f"CREATE OR REPLACE {TABLE} INITIALIZE = ON_SCHEDULE AS {MONTHLY}",
        f"CREATE OR ALTER {TABLE} AS {MONTHLY}",
        f"CREATE OR ALTER {TABLE} {OLD} AS SELECT 0 AS extra, * FROM ({MONTHLY}) m",
        "SELECT dynamic_table.execute(dynamic_table.get_ddl('t'))",
        "ALTER TABLE t RENAME TO original; CREATE DYNAMIC TABLE t CLONE original",
        "CREATE DYNAMIC TABLE other AS SELECT 1; ALTER DYNAMIC TABLE t SWAP WITH other;"
        " ALTER DYNAMIC TABLE t RENAME TO third; ALTER DYNAMIC TABLE other RENAME TO t",
        "BEGIN; ALTER DYNAMIC TABLE t UNSET IMMUTABLE; ALTER DYNAMIC TABLE t REFRESH; ROLLBACK",
        f"ALTER DYNAMIC TABLE t UNSET FROZEN WHERE; ALTER DYNAMIC TABLE t SET {OLD}",
    ],
)
def test_frozen_rows_outlast(db, ordeal):
    create_history(db)
    db.execute(ordeal)
    check_history(db)


def test_frozen_rows_outlast_a_failed_consistency_check(server, db):
    create_history(db)
    db.execute("""
        CREATE SEQUENCE factor;
        SELECT nextval('factor');
        CREATE FUNCTION lie(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN RETURN $1 * currval('public.factor'); END$$""")
    define(db, MONTHLY.replace("sum(amount)", "lie(sum(amount))"), verb="CREATE OR ALTER")
    db.execute("SELECT nextval('factor')")
    assert refresh(db, "UPDATE sales SET amount = 31") == "REINITIALIZE"
    assert db.rows(ROWS) == [*FROZEN, (3, 62)]
    assert server.take_log_problems()


def test_new_columns_keep_the_values_or_are_refused(db):
    create_history(db)

    def replace(columns):
        define(db, f"SELECT month, {columns} FROM sales GROUP BY 1", verb="CREATE OR ALTER")

    replace("sum(amount)::numeric(9, 2) AS total, 'x' AS note")
    assert db.rows("TABLE t ORDER BY 1") == [(1, 10, None), (2, 20, None), (3, 30, "x")]

    # A value that is stored out of line.
    long = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 999) i)"
    db.execute(f"UPDATE t SET total = 10.5, note = {long} WHERE month = 1")
    with pytest.raises(errors.DatatypeMismatch, match='cannot convert column "total"'):
        replace("sum(amount) AS total, 'x' AS note")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r'"total" .* with "revenue"'):
        replace("sum(amount) AS revenue, 'x' AS note")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="with a clone"):
        db.execute("CREATE DYNAMIC TABLE c AS SELECT 1; CREATE OR REPLACE DYNAMIC TABLE t CLONE c")
    replace("'x' AS note")
    assert db.rows(f"SELECT month FROM t WHERE note = {long}") == [(1,)]


@pytest.mark.parametrize(
    ("before", "value", "after", "kept"),
    [("text", "7", "int", 7), ("text", "07", "int", None), ("numeric", "1.5", "int", None)],
)
def test_a_source_that_changes_type_alters_no_frozen_value(db, before, value, after, kept):
    db.execute(f"CREATE TABLE sales AS SELECT 1 AS month, '{value}'::{before} AS total")
    define(db, "TABLE sales")
    db.execute(f"ALTER TABLE sales ALTER total TYPE {after} USING 0")
    if kept is None:
        with pytest.raises(errors.DatatypeMismatch):
            refresh(db)
        assert db.value("SELECT total::text FROM t") == value
    else:
        refresh(db)
        assert db.rows(ROWS) == [(1, kept)]


def test_another_time_zone_thaws_no_row(db):
    db.execute(
        "SET TimeZone = 'UTC'; CREATE TABLE e AS SELECT timestamptz '2024-01-01 23:00' AS at"
    )
    region = "IMMUTABLE WHERE (at::date < '2024-01-02')"
    define(db, "TABLE e", region)
    db.execute("DELETE FROM e; SET TimeZone = 'Asia/Tokyo'")
    assert db.value("SELECT dynamic_table.is_frozen(t) FROM t")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="would thaw"):
        define(db, "TABLE e", region, "CREATE OR REPLACE")


@pytest.mark.parametrize(
    ("printing", "plain", "rename"),
    [
        ("state::text = 'closed'", "state = 'closed'", "state RENAME VALUE 'closed' TO 'done'"),
        ("to_jsonb(pair) ->> 'a' = '1'", "(pair).a = 1", "pair RENAME ATTRIBUTE a TO z"),
    ],
)
def test_a_rename_within_a_type_thaws_no_row(db, printing, plain, rename):
    db.execute("""
        CREATE TYPE state AS ENUM ('open', 'closed');
        CREATE TYPE pair AS (a int, b int);
        CREATE TYPE other AS ENUM ('x');
        CREATE TABLE s AS SELECT 1 AS id, 'closed'::state, (1, 2)::pair AS pair;
        ALTER TABLE s ADD PRIMARY KEY (id)""")
    define(db, "TABLE s", f"IMMUTABLE WHERE ({printing})")
    db.execute("DELETE FROM s; ALTER TYPE other RENAME VALUE 'x' TO 'y'")
    db.execute("ALTER TYPE state ADD VALUE 'lost'")
    with pytest.raises(errors.DependentObjectsStillExist, match="could thaw"):
        db.execute(f"ALTER TYPE {rename}")
    db.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({plain}); ALTER TYPE {rename}")
    refresh(db)
    assert db.rows("SELECT dynamic_table.is_frozen(t) FROM t") == [(True,)]


def test_rows_that_froze_while_idle_outlast_a_crash(new_server):
    server = new_server()
    with closing(client.connect(server)) as db:
        create_events(db, FAST)
        db.execute("INSERT INTO e VALUES (now() + interval '0.5 s', 1)")
        wait_for_rows(db, "SELECT dynamic_table.is_frozen(t) FROM t", [(True,)])
        db.execute("ALTER DYNAMIC TABLE t SUSPEND; DELETE FROM e")
    server.crash_restart()
    with closing(client.connect(server)) as db:
        refresh(db)
        assert db.value("SELECT n FROM t") == 1


@pytest.mark.parametrize(
    "steps", [[[]], [["--schema-only"], ["--data-only", "--disable-triggers"]]]
)
def test_frozen_rows_outlast_a_restore(server, db, steps):
    create_history(db)
    with restored_copy(server, db, steps) as restored:
        check_history(restored)


def test_erased_rows_stay_away_when_none_is_left(server, db, connect):
    create_sales(db)
    define(db)
    other = connect()
    other.execute("BEGIN; DELETE FROM t WHERE month = 1")
    db.execute("DELETE FROM t WHERE month = 2")
    other.execute("COMMIT")
    define(db, options=f"{OLD} COMMENT = 'altered'", verb="CREATE OR ALTER")
    wider = "IMMUTABLE WHERE (month <= 2) BACKFILL FROM archive"
    db.execute(f"CREATE VIEW archive AS {MONTHLY}")
    define(db, options=wider, verb="CREATE OR REPLACE")
    refresh(db, "DELETE FROM sales WHERE month = 3")
    assert db.rows(ROWS) == []
    with restored_copy(server, db) as restored:
        refresh(restored, "INSERT INTO sales VALUES (4, 40)")
        assert restored.rows(ROWS) == [(4, 40)]
        refresh(restored, "ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
        assert restored.rows(ROWS) == [*FROZEN, (4, 40)]


def test_a_restored_schema_computes_its_region(server, db):
    create_history(db)
    db.execute("DELETE FROM t WHERE month = 1")
    with restored_copy(server, db, [["--schema-only"]]) as restored:
        refresh(restored)
        refresh(restored, "INSERT INTO sales VALUES (1, 7)")
        refresh(restored, "DELETE FROM sales")
        assert restored.rows(ROWS) == [(1, 7)]


def test_a_restored_schema_freezes_no_row_before_its_sources_have_some(server, db):
    create_sales(db)
    define(db, f"SELECT * FROM generate_series(1, 2) month LEFT JOIN ({MONTHLY}) m USING (month)")
    with restored_copy(server, db, [["--schema-only"]]) as restored:
        refresh(restored)
        refresh(restored, "INSERT INTO sales VALUES (1, 7)")
        refresh(restored, "DELETE FROM sales")
        assert restored.rows(ROWS) == [(1, 7), (2, None)]


def test_a_restore_ignores_no_change_to_a_row_that_was_about_to_freeze(server, db):
    create_events(db, FAST)
    db.execute("INSERT INTO e VALUES (now() + interval '1 hour', 0)")
    wait_for_rows(db, "SELECT n FROM t", [(0,)])
    with db.transaction():
        db.execute("ALTER DYNAMIC TABLE t SUSPEND; ALTER DYNAMIC TABLE t REFRESH")
    db.execute("INSERT INTO e VALUES (now(), 1)")
    with restored_copy(server, db) as restored:
        refresh(restored)
        assert restored.rows("SELECT n FROM t ORDER BY n") == [(0,), (1,)]


def test_a_restore_knows_how_far_the_region_had_grown(server, db):
    create_events(db)
    refresh(db, "INSERT INTO e VALUES (now(), 1)")
    db.execute("DELETE FROM e; INSERT INTO e VALUES (now(), 2)")
    with restored_copy(server, db) as restored:
        refresh(restored)
        assert restored.rows("SELECT n FROM t ORDER BY n") == [(1,), (2,)]


def test_only_the_owner_erases_and_only_frozen_rows(db, role):
    owner, writer = role("owner"), role("writer")
    create_history(owner)
    owner.execute(f"""
        CREATE DYNAMIC TABLE overall SCHEDULER = DISABLE AS SELECT sum(total) FROM t;
        GRANT ALL ON t TO {writer.name}""")
    for session, sql in [
        (writer, "DELETE FROM t WHERE month = 1"),
        (owner, "DELETE FROM t"),
        (owner, "UPDATE t SET month = 0 WHERE month = 3"),
        (owner, "UPDATE t SET month = 5 WHERE month = 1"),
        (owner, "INSERT INTO t VALUES (0, 0)"),
        (owner, "TRUNCATE t"),
        (owner, "MERGE INTO t USING (SELECT 1) s ON month = 3 WHEN MATCHED THEN DELETE"),
    ]:
        with pytest.raises(errors.WrongObjectType):
            session.execute(sql)

    owner.execute("INSERT INTO sales VALUES (1, 1), (2, 2)")
    owner.execute("DELETE FROM t WHERE month = 1; UPDATE t SET total = 0 WHERE month = 2")
    assert refresh(owner, "UPDATE sales SET amount = amount + 1") == "INCREMENTAL"
    owner.execute("ALTER DYNAMIC TABLE t, overall REFRESH MODE FULL")
    assert owner.rows(ROWS) == [(2, 0), (3, 31)]
    assert owner.value("TABLE overall") == 31


def test_an_erasure_holds_up_no_refresh_but_does_a_change_of_region(db, connect):
    create_history(db)
    eraser = connect()
    eraser.execute("BEGIN; DELETE FROM t WHERE month = 1")
    db.execute("SET lock_timeout = '100 ms'; UPDATE sales SET amount = 31")
    db.execute("ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    with pytest.raises(errors.LockNotAvailable):
        db.execute("ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
    eraser.execute("COMMIT")
    assert db.rows(ROWS) == [(2, 20), (3, 31)]


def test_row_security_hides_no_frozen_row_from_a_replacement(role):
    owner, reader = role("owner"), role("reader")
    create_history(owner)
    owner.execute(f"""
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY some_months ON t USING (month > 1);
        GRANT SELECT ON t, sales TO {reader.name}""")
    assert reader.rows("SELECT month FROM t WHERE dynamic_table.is_frozen(t)") == [(2,)]
    with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
        reader.execute(f"CREATE DYNAMIC TABLE mine {OLD} BACKFILL FROM t AS {MONTHLY}")

    define(owner, f"SELECT *, 1 AS extra FROM ({MONTHLY}) m", verb="CREATE OR ALTER")
    owner.execute("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
    assert owner.rows(ROWS) == [*FROZEN, (3, 30)]
