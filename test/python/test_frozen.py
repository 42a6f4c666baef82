"""Frozen rows are the only copy: nothing but the owner's explicit word loses or alters one."""

from contextlib import closing, contextmanager

import pytest
from psycopg import errors

import client
from scheduling import FAST, history, status, wait_for_refreshes, wait_for_rows
from test_restore import run

MONTHLY = "SELECT month, sum(amount) AS total FROM sales GROUP BY month"
OLD = "IMMUTABLE WHERE (month < 3)"
FROZEN = [(1, 10), (2, 20)]
ROWS = "SELECT month, total FROM t ORDER BY month"


def create_sales(db):
    db.execute("""
        CREATE TABLE sales (month int, amount int) PARTITION BY RANGE (month);
        CREATE TABLE old_sales PARTITION OF sales FOR VALUES FROM (0) TO (3);
        CREATE TABLE new_sales PARTITION OF sales DEFAULT;
        INSERT INTO sales VALUES (1, 4), (1, 6), (2, 20), (3, 30)""")


def define(db, query=MONTHLY, options=OLD, verb="CREATE"):
    db.execute(f"{verb} DYNAMIC TABLE t SCHEDULER = DISABLE {options} AS {query}")


def refresh(db, sql="SELECT"):
    db.execute(sql)
    return db.value("SELECT dynamic_table.refresh('t')")


def create_history(db, options=OLD):
    """Months 1 and 2 are frozen, and their source rows are gone."""
    create_sales(db)
    define(db, options=options)
    refresh(db, "DELETE FROM sales WHERE month < 3")


def check_history(db):
    """The frozen rows are there, and refreshes still tell them from the rest."""
    refresh(db)
    assert refresh(db, "INSERT INTO sales VALUES (1, 99), (4, 40)") == "INCREMENTAL"
    assert db.rows(ROWS) == [*FROZEN, (3, 30), (4, 40)]
    assert db.value("SELECT dynamic_table.verify('t')") == 0
    assert db.rows("DELETE FROM t WHERE month = 1 RETURNING month") == [(1,)]


def ignored(db):
    return history(db, "t", "rows_ignored")[-1][0]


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
        f"CREATE OR REPLACE DYNAMIC TABLE t {OLD} AS {MONTHLY} HAVING true",
        f"CREATE OR REPLACE DYNAMIC TABLE t INITIALIZE = ON_SCHEDULE AS {MONTHLY}",
        f"CREATE OR ALTER DYNAMIC TABLE t AS {MONTHLY}",
        f"CREATE OR ALTER DYNAMIC TABLE t {OLD} AS SELECT 0 AS extra, * FROM ({MONTHLY}) m",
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
        CREATE TABLE factor AS SELECT 1 AS n;
        CREATE FUNCTION lie(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN $1 * (SELECT n FROM public.factor); END'""")
    define(db, MONTHLY.replace("sum(amount)", "lie(sum(amount))"), verb="CREATE OR ALTER")
    assert refresh(db, "UPDATE factor SET n = 2; UPDATE sales SET amount = 31") == "REINITIALIZE"
    assert db.rows(ROWS) == [*FROZEN, (3, 62)]
    assert server.take_log_problems()


def test_changes_to_frozen_rows_are_ignored_and_counted(db):
    create_history(db)
    assert ignored(db) == 3
    db.execute("CREATE DYNAMIC TABLE overall SCHEDULER = DISABLE AS SELECT sum(total) FROM t")
    refresh(db, "INSERT INTO sales VALUES (0, 1), (2, 1), (3, 1), (NULL, 7)")
    assert ignored(db) == 2
    assert db.rows("SELECT month, dynamic_table.is_frozen(t) FROM t ORDER BY 1") == [
        (1, True),
        (2, True),
        (3, False),
        (None, False),
    ]
    db.execute(
        "UPDATE sales SET amount = 8 WHERE month IS NULL; ALTER DYNAMIC TABLE overall REFRESH"
    )
    assert ignored(db) == 0
    assert db.value("TABLE overall") == 10 + 20 + 31 + 8


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT month, sum(100 / amount) AS total FROM sales GROUP BY 1",
        "SELECT month, 100 / amount AS total FROM sales",
        "SELECT month, max(100 / amount) OVER (PARTITION BY month) AS total FROM sales",
        "SELECT * FROM (SELECT month, sum(100 / amount) AS total FROM sales GROUP BY 1) s"
        " LEFT JOIN (SELECT DISTINCT month FROM new_sales) n USING (month)",
    ],
)
def test_recomputing_skips_frozen_data(db, query, mode):
    create_sales(db)
    db.execute("DELETE FROM sales WHERE amount = 6")
    define(db, query, f"{OLD} REFRESH_MODE = {mode}")
    db.execute(
        "UPDATE sales SET amount = 0 WHERE month < 3; ALTER DYNAMIC TABLE t REFRESH MODE FULL"
    )
    assert history(db, "t", "action_reason")[-1] == ("a full refresh was requested",)
    refresh(db, "UPDATE sales SET amount = 50 WHERE month = 3")
    assert db.rows(ROWS) == [(1, 25), (2, 5), (3, 2)]


def test_stages_that_skipped_data_take_changes_to_it(db):
    create_sales(db)
    define(db)
    db.execute("ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    assert "Stage 1 skips frozen data" in db.value("SELECT dynamic_table.explain('t')")
    assert refresh(db, "DELETE FROM sales WHERE amount = 4") == "INCREMENTAL"
    db.execute("ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
    assert db.notices[-1].endswith("will discard 1 of its 2 frozen rows")
    refresh(db)
    assert refresh(db, "DELETE FROM sales WHERE amount = 20") == "INCREMENTAL"
    assert db.rows(ROWS) == [(1, 6), (3, 30)]


def test_pushed_predicate_may_fail_where_the_query_does_not(db):
    db.execute("""
        CREATE TABLE raw AS VALUES (1, '1'), (1, '5'), (2, 'junk');
        CREATE TABLE kinds AS VALUES (1)""")
    define(db, "SELECT column2::int AS month FROM raw JOIN kinds USING (column1)")
    db.execute(
        "UPDATE raw SET column2 = '6' WHERE column1 = 1; ALTER DYNAMIC TABLE t REFRESH MODE FULL"
    )
    assert db.rows("TABLE t ORDER BY 1") == [(1,), (6,), (6,)]


def test_a_region_widens_but_does_not_narrow(db):
    create_history(db)
    db.execute("ALTER TABLE t SET (dynamic_table.frozen_where = 'month <= 3')")
    assert status(db, "t", "immutable_where") == "month <= 3"
    assert refresh(db, "DELETE FROM sales") == "INCREMENTAL"
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="cannot narrow"):
        db.execute(f"ALTER DYNAMIC TABLE t SET {OLD}")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="cannot narrow"):
        define(db, f"{MONTHLY} HAVING true", verb="CREATE OR REPLACE")
    assert db.rows(ROWS) == [*FROZEN, (3, 30)]

    db.execute("ALTER TABLE t RESET (dynamic_table.immutable_where)")
    assert db.notices[-1].endswith("will discard 3 of its 3 frozen rows")
    with pytest.raises(errors.WrongObjectType):
        db.execute("DELETE FROM t")
    refresh(db)
    assert db.rows(ROWS) == []


def test_a_wider_region_that_stages_cannot_skip(db):
    create_sales(db)
    define(db, f"SELECT * FROM ({MONTHLY}) m")
    db.execute("ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    wider = "(month < 3 OR total > 50) AND (month < 4 OR total < 60)"
    db.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({wider})")
    refresh(db, "DELETE FROM sales WHERE month < 3")
    assert db.rows(ROWS) == [*FROZEN, (3, 30)]


def test_ignored_rows_come_when_the_region_gives_way(db):
    create_history(db)
    refresh(db, "INSERT INTO sales VALUES (0, 1)")
    db.execute("ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (month IN (1, 2))")
    refresh(db)
    assert db.rows(ROWS) == [(0, 1), *FROZEN, (3, 30)]


def test_a_new_query_computes_what_was_not_frozen_before_it(db):
    create_history(db)
    doubled = MONTHLY.replace("sum(amount)", "2 * sum(amount)")
    define(db, doubled, "IMMUTABLE WHERE (month < 4)", "CREATE OR REPLACE")
    refresh(db, "DELETE FROM sales")
    assert db.rows(ROWS) == [*FROZEN, (3, 60)]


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
    ("predicate", "error"),
    [
        ("at > now() - interval '1 day'", errors.InvalidObjectDefinition),
        ("NOT at < now()", errors.InvalidObjectDefinition),
        ("at::date = CURRENT_DATE", errors.InvalidObjectDefinition),
        ("at::date <> CURRENT_DATE", errors.InvalidObjectDefinition),
        ("month < extract(month FROM now())", errors.InvalidObjectDefinition),
        ("at::time < LOCALTIME", errors.InvalidObjectDefinition),
        ("now() - at < interval '1 day'", errors.InvalidObjectDefinition),
        ("at < clock_timestamp()", errors.InvalidObjectDefinition),
        ("at < 'now'::text::timestamptz", errors.InvalidObjectDefinition),
        ("random() < 0.5", errors.InvalidObjectDefinition),
        ("month::text = CURRENT_USER", errors.InvalidObjectDefinition),
        ("mine(month)", errors.FeatureNotSupported),
        ("month < (SELECT 3)", errors.FeatureNotSupported),
        ("max(month) < 3", errors.GroupingError),
        ("ctid IS NULL", errors.InvalidColumnReference),
        ("missing < 3", errors.UndefinedColumn),
        ("month", errors.DatatypeMismatch),
        ("true, false", errors.SyntaxError),
        ("true FROM e", errors.SyntaxError),
        ("at < now() - interval '1 month' AND month > 0", None),
        ("NOT (at::date >= CURRENT_DATE - 7)", None),
        ("now() - at > interval '1 day' OR at + interval '1 hour' <= LOCALTIMESTAMP", None),
        ("to_char(at, 'YYYY-MM') < to_char(now(), 'YYYY-MM')", None),
        ("at BETWEEN '2020-01-01' AND date_trunc('month', now())", None),
    ],
)
def test_a_region_may_only_grow(db, predicate, error):
    db.execute("""
        CREATE TABLE e AS SELECT 1 AS month, timestamptz '2021-01-01' AS at;
        CREATE FUNCTION mine(int) RETURNS bool IMMUTABLE RETURN true""")
    if error:
        with pytest.raises(error):
            define(db, "TABLE e", f"IMMUTABLE WHERE ({predicate})")
    else:
        define(db, "TABLE e", f"IMMUTABLE WHERE ({predicate})")
        refresh(db, "DELETE FROM e")
        assert db.value("SELECT count(*) FROM t") == 1


@pytest.mark.parametrize(
    "query", [MONTHLY, "SELECT month, 1 + rank() OVER (ORDER BY amount) AS total FROM sales"]
)
def test_a_region_reads_no_aggregate(db, query):
    create_sales(db)
    with pytest.raises(errors.InvalidObjectDefinition, match='column "total"'):
        define(db, query, "IMMUTABLE WHERE (month < 3 AND total > 1)")
    define(db, query)
    with pytest.raises(errors.InvalidObjectDefinition, match='column "total"'):
        db.execute("ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (month < 3 OR total > 1)")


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
        CREATE TABLE s AS SELECT 'closed'::state, (1, 2)::pair AS pair""")
    define(db, "TABLE s", f"IMMUTABLE WHERE ({printing})")
    db.execute("DELETE FROM s; ALTER TYPE other RENAME VALUE 'x' TO 'y'")
    db.execute("ALTER TYPE state ADD VALUE 'lost'")
    with pytest.raises(errors.DependentObjectsStillExist, match="could thaw"):
        db.execute(f"ALTER TYPE {rename}")
    db.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({plain}); ALTER TYPE {rename}")
    refresh(db)
    assert db.rows("SELECT dynamic_table.is_frozen(t) FROM t") == [(True,)]


def test_is_frozen_follows_the_table_within_a_transaction(db):
    create_history(db)
    db.execute("""
        CREATE FUNCTION frozen(r t) RETURNS bool LANGUAGE plpgsql
            AS 'BEGIN RETURN dynamic_table.is_frozen(r); END'""")
    months = "SELECT month FROM t WHERE frozen(t) ORDER BY 1"
    with db.transaction():
        assert db.rows(months) == [(1,), (2,)]
        db.execute("SAVEPOINT p; ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (month < 4)")
        assert db.rows(months) == [(1,), (2,), (3,)]
        define(db, f"SELECT 'x' AS extra, * FROM ({MONTHLY}) m", "", "CREATE OR ALTER")
        assert db.rows(months) == [(1,), (2,), (3,)]
        db.execute("ROLLBACK TO p")
        assert db.rows(months) == [(1,), (2,)]


def create_events(db, options="SCHEDULER = DISABLE"):
    db.execute("CREATE TABLE e (at timestamptz, n int)")
    db.execute(f"CREATE DYNAMIC TABLE t {options} IMMUTABLE WHERE (at < now()) AS TABLE e")


def test_a_change_counts_if_its_row_was_not_frozen_at_the_previous_refresh(db):
    create_events(db)
    refresh(db, "INSERT INTO e VALUES (now(), 1), (now() - interval '1 hour', 2)")
    assert db.rows("SELECT n, dynamic_table.is_frozen(t) FROM t") == [(1, True)]
    refresh(db, "DELETE FROM e")
    assert (db.value("SELECT n FROM t"), ignored(db)) == (1, 2)


def test_a_bound_that_falls_back_thaws_no_row(db):
    """This one goes back an hour at a chosen moment, as one in local time does every autumn."""
    db.execute("CREATE TABLE e AS SELECT now() - interval '1 minute' AS at")
    moment = db.value("SELECT clock_timestamp() + interval '0.5 s'")
    bound = f"CASE WHEN now() < '{moment}' THEN now() ELSE now() - interval '1 hour' END"
    define(db, "TABLE e", f"IMMUTABLE WHERE (at < {bound})")
    if status(db, "t", "data_timestamp") >= moment:
        pytest.skip("the table was created too late")
    db.execute("SELECT pg_sleep_until(%s)", [moment])
    refresh(db)
    refresh(db, "DELETE FROM e")
    assert db.value("SELECT count(*) FROM t") == 1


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


def test_a_region_that_stands_still_costs_an_idle_table_nothing(db):
    db.execute("CREATE TABLE e (year int)")
    region = "IMMUTABLE WHERE (year < extract(century FROM now()))"
    db.execute(f"CREATE DYNAMIC TABLE t {FAST} {region} AS TABLE e")
    wait_for_refreshes(db, "t")
    recorded = "SELECT count(*) FROM dynamic_table_internal.history"
    before = db.value(recorded)
    wait_for_refreshes(db, "t")
    assert db.value(recorded) == before


@pytest.mark.parametrize(
    "steps", [[[]], [["--schema-only"], ["--data-only", "--disable-triggers"]]]
)
def test_frozen_rows_outlast_a_restore(server, db, tmp_path, steps):
    create_history(db)
    with restore(server, db, tmp_path, steps) as restored:
        check_history(restored)


@contextmanager
def restore(server, db, tmp_path, steps=((),)):
    """A session in a restored copy of the database."""
    name = f"{db.info.dbname}_restored"
    db.execute(f"CREATE DATABASE {name}")
    for options in steps:
        run(server, "pg_dump", *options, "-f", tmp_path / "dump", db.info.dbname)
        run(server, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump", name)
    with closing(client.connect(server, name)) as restored:
        yield restored
    db.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_erased_rows_stay_away_when_none_is_left(server, db, connect, tmp_path):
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
    with restore(server, db, tmp_path) as restored:
        refresh(restored, "INSERT INTO sales VALUES (4, 40)")
        assert restored.rows(ROWS) == [(4, 40)]
        refresh(restored, "ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
        assert restored.rows(ROWS) == [*FROZEN, (4, 40)]


def test_a_restored_schema_computes_its_region(server, db, tmp_path):
    create_history(db)
    db.execute("DELETE FROM t WHERE month = 1")
    with restore(server, db, tmp_path, [["--schema-only"]]) as restored:
        refresh(restored, "INSERT INTO sales VALUES (1, 7)")
        assert restored.rows(ROWS) == [(1, 7)]


def test_a_restore_knows_how_far_the_region_had_grown(server, db, tmp_path):
    create_events(db)
    refresh(db, "INSERT INTO e VALUES (now(), 1)")
    db.execute("DELETE FROM e; INSERT INTO e VALUES (now(), 2)")
    with restore(server, db, tmp_path) as restored:
        refresh(restored)
        assert restored.rows("SELECT n FROM t ORDER BY n") == [(1,), (2,)]


@pytest.mark.parametrize("action", ["REFRESH", "REFRESH MODE FULL"])
@pytest.mark.parametrize("primary_key", [True, False])
@pytest.mark.parametrize(
    "query",
    ["TABLE orders", "SELECT * FROM (SELECT id, max(state) AS state FROM orders GROUP BY id) o"],
)
def test_an_update_across_the_edge(db, query, primary_key, action):
    def change(sql):
        db.execute(f"{sql}; ALTER DYNAMIC TABLE t {action}")
        return db.rows("TABLE t ORDER BY id, state")

    db.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, state text);
        INSERT INTO orders VALUES (1, 'open'), (2, 'open')""")
    define(db, query, "IMMUTABLE WHERE (state = 'closed')")
    if primary_key:
        db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")

    closed, other = (1, "closed"), (2, "open")
    closing_one = "UPDATE orders SET state = 'closed' WHERE id = 1"
    assert change(f"{closing_one}; INSERT INTO orders VALUES (3, 'closed')") == [closed, other]
    reopened = change("UPDATE orders SET state = 'reopened' WHERE id = 1")
    assert reopened == ([closed, other] if primary_key else [closed, (1, "reopened"), other])
    assert db.value("SELECT dynamic_table.verify('t')") == 0
    assert change("DELETE FROM t WHERE state = 'closed'; DELETE FROM orders WHERE id = 1") == [
        other
    ]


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


@pytest.mark.parametrize(
    "statement",
    [
        f"CREATE DYNAMIC TABLE t {OLD} BACKFILL FROM public.archive AS {MONTHLY}",
        f"CREATE DYNAMIC TABLE t INITIALIZE = ON_SCHEDULE BACKFILL FROM archive {OLD} AS {MONTHLY}",
        "CREATE TABLE t WITH (dynamic_table.immutable_where = 'month < 3',"
        f" dynamic_table.backfill_from = archive) AS {MONTHLY}",
        "CREATE DYNAMIC TABLE t AS TABLE archive;"
        f" CREATE OR REPLACE DYNAMIC TABLE t {OLD} BACKFILL FROM t AS {MONTHLY}",
    ],
)
def test_backfill_adopts_the_region_and_computes_the_rest(db, statement):
    create_sales(db)
    db.execute("""
        CREATE TABLE archive (total int, month smallint);
        INSERT INTO archive VALUES (10, 1), (20, 2), (1, 3), (1, NULL);
        UPDATE sales SET amount = 0 WHERE month < 3; INSERT INTO sales VALUES (0, 5)""")
    db.execute(statement)
    db.execute("DROP TABLE archive")
    check_history(db)


def test_backfill_overwrites_no_frozen_row(db):
    create_history(db)
    db.execute("CREATE TABLE archive AS SELECT 1 AS month, 0 AS total")
    define(db, options=f"{OLD} BACKFILL FROM archive", verb="CREATE OR REPLACE")
    assert any("skipping BACKFILL FROM" in notice for notice in db.notices)
    check_history(db)


def test_backfill_refuses_what_does_not_match(db, role):
    create_sales(db)
    db.execute("CREATE TABLE archive (month date, sum bigint)")
    with pytest.raises(errors.DatatypeMismatch) as error:
        define(db, options=f"{OLD} BACKFILL FROM archive")
    assert str(error.value).endswith(
        '"month" is of type date instead of integer, "total" is missing, "sum" is not in the query'
    )
    with pytest.raises(errors.InvalidObjectDefinition, match="needs IMMUTABLE WHERE"):
        define(db, options="BACKFILL FROM archive")
    db.execute("CREATE TABLE secret AS SELECT 1 AS month")
    with pytest.raises(errors.InsufficientPrivilege):
        define(role("stranger"), "SELECT 3 AS month", f"{OLD} BACKFILL FROM secret")


def test_backfill_alters_no_value(db):
    create_sales(db)
    db.execute("CREATE TABLE archive AS SELECT 1 AS month, 10.5 AS total")
    with pytest.raises(errors.DatatypeMismatch, match='column "total" of "archive" to type bigint'):
        define(db, options=f"{OLD} BACKFILL FROM archive")
    db.execute("UPDATE archive SET total = 10.0")
    define(db, options=f"{OLD} BACKFILL FROM archive")
    assert db.rows(ROWS) == [(1, 10), (3, 30)]


def test_backfill_computes_no_value_once_for_a_frozen_row(db):
    create_sales(db)
    db.execute("CREATE SEQUENCE calls; CREATE TABLE archive AS SELECT 1 AS month, 0 AS total")
    options = f"REFRESH_MODE = INCREMENTAL {OLD} BACKFILL FROM archive"
    define(db, "SELECT month, nextval('calls') AS total FROM sales", options)
    assert refresh(db, "DELETE FROM sales WHERE month = 1") == "INCREMENTAL"
    assert db.rows(ROWS) == [(1, 0), (3, 1)]
    assert db.value("SELECT last_value FROM calls") == 1
