"""Which rows a predicate freezes, how its region may change, and what refreshes then skip."""

import pytest
from psycopg import errors

from freezing import (
    FROZEN,
    MONTHLY,
    OLD,
    ROWS,
    create_events,
    create_history,
    create_sales,
    define,
    refresh,
)
from scheduling import FAST, history, status, wait_for_refreshes


def ignored(db):
    return history(db, "t", "rows_ignored")[-1][0]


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
    assert change(closing_one) == [closed, other]
    assert change("UPDATE orders SET state = 'reopened' WHERE id = 1") == [closed, other]
    assert db.value("SELECT dynamic_table.verify('t')") == 0
    assert change("DELETE FROM t WHERE state = 'closed'; DELETE FROM orders WHERE id = 1") == [
        other
    ]


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
def test_a_row_that_is_inserted_in_the_region_is_late(db, mode):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY, state text)")
    define(db, "TABLE orders", f"IMMUTABLE WHERE (state = 'closed') REFRESH_MODE = {mode}")
    refresh(db, "INSERT INTO orders VALUES (1, 'open'), (2, 'closed')")
    assert db.rows("TABLE t") == [(1, "open")]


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


@pytest.mark.parametrize("before", ["", "IMMUTABLE WHERE (month < 2)"])
@pytest.mark.parametrize(
    "statement",
    [f"ALTER DYNAMIC TABLE t SET {OLD}", f"CREATE OR ALTER DYNAMIC TABLE t {OLD} AS {MONTHLY}"],
)
def test_pending_changes_are_applied_before_their_rows_freeze(db, before, statement):
    create_sales(db)
    define(db, options=before)
    db.execute("INSERT INTO sales VALUES (2, 1)")
    refresh(db, statement)
    assert db.rows(ROWS) == [(1, 10), (2, 21), (3, 30)]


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


def test_a_region_that_stands_still_costs_an_idle_table_nothing(db):
    db.execute("CREATE TABLE e (year int)")
    region = "IMMUTABLE WHERE (year < extract(century FROM now()))"
    db.execute(f"CREATE DYNAMIC TABLE t {FAST} {region} AS TABLE e")
    wait_for_refreshes(db, "t")
    recorded = "SELECT count(*) FROM dynamic_table_internal.history"
    before = db.value(recorded)
    wait_for_refreshes(db, "t")
    assert db.value(recorded) == before
