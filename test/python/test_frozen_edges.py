"""A row that crosses the edge of a frozen region is neither lost nor doubled."""

import pytest
from psycopg import errors

from dumps import restored_copy
from freezing import define, refresh
from scheduling import history

CLOSED = "IMMUTABLE WHERE (state = 'closed')"
PAST = "IMMUTABLE WHERE (day < '2021-01-01')"
ORDERS = "SELECT id, state FROM t ORDER BY id, state"
SALES = "SELECT extract(year FROM day)::int, n FROM t ORDER BY 2, 1"


@pytest.fixture(params=["incremental", "requested", "full", "rebuilt", "replaced"])
def way(request):
    return request.param


def create(db, way, query, region):
    """Returns a function that writes, refreshes in the given way, and gives `t`'s rows."""
    options = region + " REFRESH_MODE = FULL" * (way == "full")
    define(db, query, options)
    statement = {
        "requested": "ALTER DYNAMIC TABLE t REFRESH MODE FULL",
        "rebuilt": "ALTER TABLE t DISABLE TRIGGER dynamic_table_guard;"
        " ALTER DYNAMIC TABLE t REFRESH",
        "replaced": "SELECT dynamic_table.execute(dynamic_table.get_ddl('t'))",
    }.get(way, "ALTER DYNAMIC TABLE t REFRESH")

    def change(rows, *transactions):
        for sql in transactions:
            db.execute(sql)
        db.execute("SET dynamic_table.max_staleness = 0")
        fresh = db.rows(rows)
        db.execute(f"RESET dynamic_table.max_staleness; {statement}")
        assert db.rows(rows) == fresh
        assert db.value("SELECT dynamic_table.verify('t')") == 0
        return fresh

    return change


def create_orders(db, key="int"):
    db.execute(f"""
        CREATE TABLE orders (id {key} PRIMARY KEY, state text, n int DEFAULT 0);
        INSERT INTO orders VALUES ('1', 'open'), ('2', 'closed');
        CREATE DYNAMIC TABLE upstream SCHEDULER = DISABLE REFRESH_MODE = FULL AS TABLE orders""")


@pytest.mark.parametrize(
    "query",
    [
        "TABLE orders",
        "SELECT id, lower(state) AS state FROM orders JOIN (SELECT 0 AS n) z USING (n)",
        "SELECT id, state, rank() OVER (PARTITION BY state ORDER BY id) FROM orders",
        "SELECT * FROM (SELECT id, max(state) AS state FROM orders GROUP BY id) o",
        "TABLE upstream",
    ],
)
def test_an_order_closes_and_is_opened_again(db, way, query):
    create_orders(db)
    db.execute("ALTER DYNAMIC TABLE upstream SET TARGET_LAG = DOWNSTREAM")
    change = create(db, way, query, CLOSED)
    closed = [(1, "closed"), (2, "closed"), (3, "closed")]
    new = "INSERT INTO orders VALUES (3, 'open')"
    assert change(ORDERS, new, "UPDATE orders SET state = 'closed'") == closed
    for state in ("open", "reopened", "closed"):
        assert change(ORDERS, f"UPDATE orders SET state = '{state}'") == closed
    assert change(ORDERS, "DELETE FROM orders") == closed


@pytest.mark.parametrize(("kind", "respelled"), [("text", "2"), ("numeric", "2.0")])
def test_a_key_is_found_by_its_equality(db, kind, respelled):
    create_orders(db, kind)
    define(db, "TABLE orders", CLOSED)
    refresh(db, f"UPDATE orders SET id = '{respelled}', state = 'open' WHERE id = '2'")
    assert db.rows("SELECT state FROM t WHERE id = '2'") == [("closed",)]
    assert history(db, "t", "rows_ignored")[-1] == (2,)


def test_a_row_that_closes_by_getting_a_partner(db, way):
    db.execute("CREATE TABLE bills (id int PRIMARY KEY); CREATE TABLE paid (id int PRIMARY KEY)")
    query = "SELECT b.id, p.id IS NOT NULL AS settled FROM bills b LEFT JOIN paid p ON p.id = b.id"
    change = create(db, way, query, "IMMUTABLE WHERE (settled)")
    writes = "INSERT INTO bills VALUES (1)", "INSERT INTO paid VALUES (1)"
    assert change("TABLE t", *writes) == [(1, True)]
    assert change("TABLE t", "DELETE FROM paid") == [(1, True)]


def test_a_row_closes_where_the_log_is_lost(server, db):
    create_orders(db)
    define(db, "TABLE orders", CLOSED)
    db.execute("TRUNCATE orders; INSERT INTO orders VALUES (3, 'open')")
    refresh(db, "UPDATE orders SET state = 'closed'")
    db.execute("INSERT INTO orders VALUES (4, 'open'); UPDATE orders SET state = 'closed'")
    with restored_copy(server, db) as restored:
        refresh(restored)
        assert restored.rows(ORDERS) == [(2, "closed"), (3, "closed"), (4, "closed")]


@pytest.mark.parametrize("query", ["TABLE orders", "TABLE upstream"])
@pytest.mark.parametrize("backfill", [False, True])
def test_erased_and_unadopted_rows_stay_away(db, way, query, backfill):
    create_orders(db)
    db.execute("""
        ALTER DYNAMIC TABLE upstream SET TARGET_LAG = DOWNSTREAM;
        INSERT INTO orders VALUES (9, 'closed');
        CREATE TABLE archive AS SELECT * FROM orders WHERE id = 9""")
    change = create(db, way, query, CLOSED + " BACKFILL FROM archive" * backfill)
    db.execute("DELETE FROM t WHERE id = 2")
    assert change(ORDERS, "UPDATE orders SET n = 1") == [(1, "open"), (9, "closed")]
    reload = "CREATE TABLE saved AS TABLE orders; TRUNCATE orders; INSERT INTO orders TABLE saved"
    assert change(ORDERS, reload) == [(1, "open"), (9, "closed")]


@pytest.mark.parametrize(
    "definition",
    [
        "(id serial, day date, n int)",
        "(id serial PRIMARY KEY, day date, n int)",
        "(id serial, day date, n int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);"
        " CREATE TABLE old PARTITION OF sales FOR VALUES FROM (MINVALUE) TO ('2021-01-01');"
        " CREATE TABLE new PARTITION OF sales DEFAULT",
    ],
)
def test_a_date_is_moved_back_and_a_late_row_is_still_ignored(db, way, definition):
    db.execute(f"CREATE TABLE sales {definition}")
    insert = "INSERT INTO sales (day, n) VALUES ('{}-01-01', {})".format
    db.execute(f"{insert(2020, 1)}; {insert(2030, 2)}")
    change = create(db, way, "TABLE sales", PAST)
    frozen = [(2020, 1), (2019, 12), (2019, 23)]
    assert frozen == change(
        SALES,
        insert(2030, 3),
        "UPDATE sales SET day = '2019-01-01', n = n + 10 WHERE n > 1",
        "UPDATE sales SET n = 23 WHERE n = 13",
        insert(2018, 4),
        "UPDATE sales SET n = 5 WHERE n = 4",
    )

    away = "UPDATE sales SET day = '2030-01-01' WHERE n = 1"
    change(SALES, away)
    assert change(SALES, "UPDATE sales SET day = '2020-01-01' WHERE n = 1") == frozen
    assert change(SALES, away, "UPDATE sales SET day = '2017-01-01' WHERE n = 1") == frozen


def test_a_row_without_a_key_may_be_like_a_frozen_one(db, way):
    db.execute("""
        CREATE TABLE sales (day date, n int, extra json);
        INSERT INTO sales VALUES ('2020-01-01', 1), ('2030-01-01', 1)""")
    change = create(db, way, "TABLE sales", PAST)
    assert change(SALES, "UPDATE sales SET day = '2020-01-01'") == [(2020, 1), (2020, 1)]


def test_many_rows_without_a_key_are_moved_back(db):
    db.execute("""
        CREATE TABLE sales AS SELECT date '2030-01-01' AS day, n FROM generate_series(1, 9000) n;
        SET work_mem = '64kB'""")
    define(db, "TABLE sales", PAST)
    refresh(db, "UPDATE sales SET day = '2020-01-01', n = -n")
    assert db.rows_that_differ("t", "TABLE sales") == 0


def test_a_date_is_moved_back_in_a_union(db, way):
    db.execute("CREATE TABLE a AS SELECT date '2030-01-01' AS day, 1 AS n; CREATE TABLE b (LIKE a)")
    change = create(db, way, "TABLE a UNION ALL TABLE b", PAST)
    writes = "UPDATE a SET day = '2020-01-01'", "INSERT INTO b VALUES ('2020-01-01', 2)"
    assert change(SALES, *writes) == [(2020, 1)]


def test_an_expression_that_fails_on_a_passing_version_fails_no_refresh(db):
    db.execute("CREATE TABLE raw (id int PRIMARY KEY, v text); INSERT INTO raw VALUES (1, '5')")
    define(db, "SELECT id, v::int FROM raw", "IMMUTABLE WHERE (v < 3)")
    assert refresh(db, "UPDATE raw SET v = 'junk'; UPDATE raw SET v = '1'") == "INCREMENTAL"
    assert db.rows("TABLE t") == [(1, 1)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT state FROM orders",
        "TABLE orders UNION ALL TABLE orders",
        "TABLE parent",
        "TABLE keyless",
    ],
)
def test_a_region_of_state_needs_a_certain_key(db, query):
    create_orders(db)
    db.execute("""
        CREATE TABLE parent (id int PRIMARY KEY, state text);
        CREATE TABLE child () INHERITS (parent);
        CREATE DYNAMIC TABLE keyless SCHEDULER = DISABLE AS TABLE parent""")
    with pytest.raises(errors.InvalidObjectDefinition, match="needs a key"):
        define(db, query, CLOSED)
    define(db, query, "")
    for predicate in ("state = 'closed'", "state < 'd' OR state IS NULL"):
        with pytest.raises(errors.InvalidObjectDefinition, match="needs a key"):
            db.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({predicate})")
    db.execute("ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (NOT (state >= 'd' OR state = 'a'))")


def test_the_one_row_of_a_query_hides_no_later_one(db):
    db.execute("CREATE TABLE sales AS SELECT date '2020-01-01' AS day, 1 AS n")
    define(db, "SELECT * FROM sales ORDER BY day DESC LIMIT 1", PAST)
    refresh(db, "INSERT INTO sales VALUES ('2030-01-01', 2)")
    assert db.rows(SALES) == [(2020, 1), (2030, 2)]


def test_a_table_that_has_lost_its_key_goes_on(db):
    create_orders(db)
    define(db, "TABLE orders", CLOSED)
    refresh(db, "ALTER TABLE orders DROP CONSTRAINT orders_pkey")
    define(db, "TABLE orders", CLOSED, "CREATE OR REPLACE")
    db.execute("INSERT INTO orders VALUES (2, 'open'), (3, 'open')")
    refresh(db, "UPDATE orders SET state = 'closed' WHERE id <> 2")
    assert db.rows(ORDERS) == [(1, "closed"), (2, "closed"), (2, "open"), (3, "closed")]
