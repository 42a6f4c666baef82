"""What goes to the shards, and what must not."""

import pytest
from psycopg import errors

from sharded_copies import copy_rows, create_over_copies, fragments, shard, shard_database
from test_queries import CASELESS

TYPES = """
    CREATE TYPE state AS ENUM ('open', 'paid');
    CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)"""
TABLES = """
    CREATE TABLE orders (
        id int, customer int, region int, state state, kind text, note text, quantity smallint,
        price numeric, weight float8, wait interval, at timestamptz, doc jsonb);
    CREATE TABLE customers (id int, name text, rank positive);
    CREATE TABLE visits (page text, customer int);
    CREATE TABLE regions (id int, name text, divisor int);
    CREATE FUNCTION is_number(text) RETURNS boolean IMMUTABLE RETURN $1 ~ '^\\d+$';
    INSERT INTO orders
    SELECT i, nullif(i % 9, 0), i % 4, (enum_range(NULL::state))[i % 3], 'k' || i % 2,
           CASE i % 2 WHEN 0 THEN i::text ELSE 'N' || i END, nullif(i % 5, 4),
           round(i * 13 % 41 / 3.0, i % 3) + 20 * i, i / 10.0,
           make_interval(months => i % 2, secs => i),
           '2024-03-09 00:00Z'::timestamptz + i * interval '47 minutes', to_jsonb(chr(64 + i % 60))
    FROM generate_series(1, 90) i;
    INSERT INTO customers SELECT i, 'c' || i % 3, i FROM generate_series(1, 6) i;
    INSERT INTO visits SELECT 'p' || i % 4, i % 7 FROM generate_series(1, 20) i;
    INSERT INTO regions VALUES (1, 'north', 1), (1, 'twice', 2), (2, 'south', 3)"""
KEYS = {"orders": "customer", "customers": "id", "visits": "page"}
STEPS = [
    """UPDATE orders SET customer = customer + 1, price = price * 1.25 WHERE id % 3 = 0;
       UPDATE orders SET price = 1e25 * id WHERE region = 3;
       UPDATE orders SET price = CASE id WHEN 2 THEN 'Infinity' ELSE 'NaN' END::numeric
       WHERE id IN (2, 4);
       DELETE FROM customers WHERE id = 2""",
    "DELETE FROM orders WHERE id > 1",
    "DELETE FROM orders",
]

ORDERS = "sharded.orders"
BOTH = "sharded.orders joined to sharded.customers"
AGGREGATED = [f"partial aggregates of {ORDERS}"]
ROWS = [f"rows of {ORDERS}"]
SPREADS = ("var_pop", "var_samp", "stddev_pop", "stddev")
STATISTICS = ", ".join(
    f"{function}({column}) AS {function}_{column}"
    for function in ("count", "sum", "avg", "min", "max", *SPREADS)
    for column in ("quantity", "price")
)

# Each query, its fragments, and what their SQL has (+) and lacks (-).
CASES = {
    "statistics": (f"SELECT region, {STATISTICS} FROM orders GROUP BY 1", AGGREGATED),
    "no_groups": (f"SELECT count(*), {STATISTICS} FROM orders", AGGREGATED),
    "other_aggregates": (
        """SELECT state, sum(wait), avg(wait), bool_or(id > 80), every(id > 5), bit_or(id),
                  sum(price * quantity) FILTER (WHERE kind = 'k1') AS filtered
           FROM orders GROUP BY 1""",
        AGGREGATED,
        "+FILTER",
    ),
    "distinct_count": (
        "SELECT kind, count(DISTINCT price % 2), sum(id) FROM orders GROUP BY 1",
        AGGREGATED,
    ),
    "distinct": ("SELECT DISTINCT kind, region FROM orders", AGGREGATED),
    "rollup": ("SELECT kind, region, count(*) FROM orders GROUP BY ROLLUP (1, 2)", AGGREGATED),
    "through_views": (
        """WITH paid AS (SELECT *, price * 2 AS twice FROM orders WHERE id > 3)
           SELECT region, sum(twice) FROM (TABLE paid) p GROUP BY 1""",
        AGGREGATED,
        "-note",
    ),
    "local_dimension": (
        "SELECT r.name, count(*), avg(price) FROM orders LEFT JOIN regions r ON r.id = region"
        " GROUP BY 1",
        AGGREGATED,
    ),
    "empty_shard_makes_no_group": (
        "SELECT r.name, count(*) FROM orders, regions r GROUP BY 1",
        AGGREGATED,
    ),
    "time_zone": (
        "SELECT date_trunc('day', at), at::date, count(*) FROM orders GROUP BY 1, 2",
        AGGREGATED,
        "+date_trunc",
    ),
    "abbreviated_zone": (
        """SELECT at AT TIME ZONE 'IST' AS short, at AT TIME ZONE 'Asia/Tokyo' AS long, count(*)
           FROM orders GROUP BY 1, 2""",
        AGGREGATED,
        "-IST",
        "+Tokyo",
    ),
    "collation": (
        "SELECT upper(kind), min(note) FROM orders WHERE note > 'M' AND kind = 'k1' GROUP BY 1",
        AGGREGATED,
        "-upper",
        "-min",
        "-'M'",
        "+'k1'",
    ),
    "pattern": ("SELECT substring(note FROM '[[:alpha:]]') FROM orders", ROWS, "-alpha"),
    "jsonb_order": (
        """SELECT id, greatest(doc, '"b"') FROM orders
            WHERE doc < '"z"' AND doc <> '"y"' AND NOT doc @? '$ ? (@ like_regex "x")'""",
        ROWS,
        '+"y"',
        '-"z"',
        '-"b"',
        "-like_regex",
    ),
    "floats": ("SELECT region, sum(weight)::numeric(9, 3) FROM orders GROUP BY 1", ROWS),
    "scales_stay_apart": (
        "SELECT scale(price + divisor), count(*) FROM orders, regions GROUP BY 1",
        ROWS,
    ),
    "padded_side": (
        "SELECT r.name, count(*) FROM regions r LEFT JOIN orders ON r.id = region GROUP BY 1",
        ROWS,
    ),
    "guarded_condition": (
        "SELECT id FROM orders WHERE CASE WHEN is_number(note) THEN note::int > 9 END AND id > 2",
        ROWS,
        "+> 2",
        "-> 9",
    ),
    "guarded_by_join": (
        "SELECT sum(100 / region) FROM orders JOIN regions r ON r.id = region",
        ROWS,
        "-100",
    ),
    "guarded_from_above": (
        "SELECT * FROM (SELECT kind, sum(note::int) FROM orders GROUP BY 1) s WHERE kind = 'k0'",
        ROWS,
    ),
    "guarded_on_the_shard": ("SELECT sum(note::int) FROM orders WHERE kind = 'k0'", AGGREGATED),
    "colocated": (
        "SELECT c.name, sum(price) FROM orders o JOIN customers c ON c.id = o.customer GROUP BY 1",
        [f"partial aggregates of {BOTH}"],
    ),
    "colocated_outer": (
        "SELECT o.id, c.rank FROM orders o LEFT JOIN customers c ON c.id = customer AND c.id > 1",
        [f"rows of {BOTH}"],
    ),
    "colocated_full": (
        "SELECT o.id, c.name FROM orders o FULL JOIN customers c ON c.id = customer",
        [f"rows of {BOTH}"],
    ),
    "other_column": (
        "SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.region",
        [*ROWS, "rows of sharded.customers"],
    ),
    "other_key": (
        "SELECT page, sum(price) FROM orders JOIN visits USING (customer) GROUP BY 1",
        [*AGGREGATED, "rows of sharded.visits"],
    ),
    "same_fragment_twice": ("SELECT id FROM orders UNION ALL SELECT id FROM orders", ROWS),
    "whole_row": (
        "SELECT r.id, to_jsonb(c) FROM regions r LEFT JOIN customers c ON c.id = r.divisor",
        ["rows of sharded.customers"],
    ),
}


@pytest.fixture
def remote(server, db):
    db.execute(f"{TYPES}; {TABLES}; SET TimeZone = 'America/New_York'")
    with shard_database(server, db) as remote:
        remote.execute(TYPES)
        yield remote


def explain(db, table):
    return db.value("SELECT dynamic_table.explain(%s)", table)


def shipped_sql(db, table):
    return "\n".join(
        line for line in explain(db, table).splitlines() if " AS c1" in line and ") t1" in line
    )


def check_follows(db, queries, tables, steps):
    for step in ["SELECT", *steps]:
        db.execute(step)
        copy_rows(db, tables)
        for name, query in queries.items():
            db.execute(f"ALTER DYNAMIC TABLE {name} REFRESH")
            assert db.rows_that_differ(name, query) == 0, (name, step)
            assert db.last_refresh_action(name) in ("INCREMENTAL", "NO_DATA"), (name, step)


def create(db, table, query):
    create_over_copies(db, table, query, "REFRESH_MODE = INCREMENTAL")


@pytest.mark.parametrize("local", [[], [1]], ids=["all_foreign", "one_local"])
def test_each_query_is_split_and_stays_exact(db, remote, local):
    for table, key in KEYS.items():
        shard(db, remote, table, key, local)
    copy_rows(db, KEYS)
    queries = {f'"{name}"': query for name, (query, *_) in CASES.items()}
    for name, (_, expected, *words) in zip(queries, CASES.values(), strict=True):
        create(db, name, queries[name])
        assert [line.split(", from ")[0] for line in fragments(db, name)] == expected, name
        for word in words:
            assert (word[1:] in shipped_sql(db, name)) == (word[0] == "+"), (name, word)
    check_follows(db, queries, KEYS, STEPS)


def test_tables_of_one_server_are_joined_there(db, remote):
    for table in ("orders", "customers"):
        shard(db, remote, table)
    query = "SELECT c.name, count(*) FROM orders o JOIN customers c ON c.id = o.region GROUP BY 1"
    create(db, "result", query)
    assert fragments(db, "result") == [f"partial aggregates of {BOTH}, from shard_0"]
    check_follows(db, {"result": query}, ["orders", "customers"], STEPS)


def test_equal_bounds_on_other_servers_are_not_colocated(db, remote):
    shard(db, remote, "orders", "customer")
    shard(db, remote, "customers", "id", local=[0])
    create(db, "result", CASES["colocated"][0])
    assert len(fragments(db, "result")) == 2


def test_excluded_shards_are_not_asked(db, remote):
    shard(db, remote, "orders", "customer")
    copy_rows(db, ["orders"])
    home = db.value(
        "SELECT DISTINCT right(tableoid::regclass::text, 1) FROM sharded.orders WHERE customer = 3"
    )
    for number in set("012") - {home}:
        remote.execute(f"DROP TABLE orders_{number}")
    query = "SELECT count(*) FROM orders WHERE customer = 3"
    create(db, "result", query)
    assert fragments(db, "result") == [f"partial aggregates of {ORDERS}, from shard_{home}"]
    assert db.rows_that_differ("result", query) == 0


def test_ranges_options_and_other_column_orders(db, remote):
    remote.execute("""
        CREATE SCHEMA "Odd schema";
        CREATE TABLE "Odd schema"."it's" ("the ""key" bigint, amount numeric(6, 2));
        INSERT INTO "Odd schema"."it's" VALUES (1, 1), (2, 2.5)""")
    db.execute("""
        CREATE TABLE events (gone int, key int, amount numeric) PARTITION BY RANGE (key);
        ALTER TABLE events DROP gone;
        CREATE FOREIGN TABLE early (amount numeric, key int OPTIONS (column_name 'the "key'))
            SERVER shard_0 OPTIONS (schema_name 'Odd schema', table_name 'it''s');
        ALTER TABLE events ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
        CREATE TABLE middle (amount numeric, key int);
        ALTER TABLE events ATTACH PARTITION middle FOR VALUES FROM (10) TO (20);
        CREATE FOREIGN TABLE missing PARTITION OF events FOR VALUES FROM (20) TO (30)
            SERVER shard_1;
        INSERT INTO middle VALUES (7, 11)""")
    query = "SELECT key % 2 AS odd, avg(amount) FROM events WHERE key < 20 GROUP BY 1"
    create(db, "result", query)
    assert fragments(db, "result") == ["partial aggregates of public.events, from shard_0"]
    check_follows(db, {"result": query}, [], ["INSERT INTO events VALUES (3, 4), (12, 0.125)"])


def test_functions_of_listed_extensions_are_shipped(db, remote):
    shard(db, remote, "orders")
    for session in (db, remote):
        session.execute("CREATE EXTENSION intarray")
    query = "SELECT id FROM orders WHERE icount(ARRAY[id]) = 1"
    create(db, "result", query)
    assert "icount" not in shipped_sql(db, "result")
    db.execute("ALTER SERVER shard_0 OPTIONS (extensions 'intarray')")
    create(db, "total", "SELECT count(*) FROM orders WHERE icount(ARRAY[id]) = 1")
    assert "icount" in shipped_sql(db, "total")


def test_row_security_comes_before_the_query(db, remote, role):
    reader = role("reader")
    shard(db, remote, "orders", "customer", local=[0])
    copy_rows(db, ["orders"])
    db.execute("""
        ALTER TABLE sharded.orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY numbers ON sharded.orders USING (is_number(note));
        CREATE POLICY regional ON sharded.orders AS RESTRICTIVE
            USING (region IN (SELECT id FROM public.regions));
        GRANT USAGE ON SCHEMA sharded TO PUBLIC;
        GRANT SELECT, TRIGGER ON ALL TABLES IN SCHEMA sharded, public TO PUBLIC""")
    for number in (1, 2):
        db.execute(f"""
            CREATE USER MAPPING FOR {reader.name} SERVER shard_{number}
            OPTIONS (user 'postgres', password_required 'false')""")
    query = "SELECT region, sum(note::int) FROM sharded.orders WHERE note::int > 9 GROUP BY 1"
    create(reader, "result", query)
    assert [line.split(",")[0] for line in fragments(reader, "result")] == ROWS
    for step in (
        "UPDATE sharded.orders SET note = '77' WHERE id < 9",
        "DELETE FROM regions WHERE id = 1",
    ):
        db.execute(step)
        reader.execute("ALTER DYNAMIC TABLE result REFRESH")
        assert reader.rows_that_differ("result", query) == 0
        assert reader.value("SELECT count(*) FROM result") > 0


def test_dropped_rows_are_seen_by_the_coordinator(db, remote):
    shard(db, remote, "orders", "customer")
    copy_rows(db, ["orders"])
    query = "SELECT region, sum(note::int) FROM orders GROUP BY 1"
    create_over_copies(db, "result", query, "ON_ERROR = DROP_ROW")
    assert [line.split(",")[0] for line in fragments(db, "result")] == ROWS
    assert db.rows_that_differ("result", query.replace("GROUP", "WHERE is_number(note) GROUP")) == 0


def test_floats_are_added_as_on_one_server(db, remote):
    shard(db, remote, "orders")
    db.execute("INSERT INTO sharded.orders (weight) VALUES (1e100), (1), (-1e100)")
    create_over_copies(db, "result", "SELECT sum(weight) FROM orders")
    assert db.rows("TABLE result") == [(1,)]
    assert db.value("SELECT dynamic_table.verify('result')") == 0


def test_spreads_are_exact_to_the_last_digit(db, remote):
    """The first group's stddev_pop is just short of halfway between two integers."""
    remote.execute("""
        CREATE TABLE samples (g int, x numeric);
        INSERT INTO samples VALUES (1, 0), (1, 2e150 + 1), (2, 0), (2, 2 + 1e-300), (3, 1)""")
    db.execute("CREATE FOREIGN TABLE samples (g int, x numeric) SERVER shard_0")
    spreads = ", ".join(f"{function}(x)::text AS {function}" for function in SPREADS)
    query = f"SELECT g, {spreads} FROM samples GROUP BY 1"
    create(db, "result", query)
    assert fragments(db, "result") == ["partial aggregates of public.samples, from shard_0"]
    assert db.rows_that_differ("result", query) == 0

    remote.execute("INSERT INTO samples VALUES (4, 0), (4, 1e-8192)")
    with pytest.raises(errors.NumericValueOutOfRange, match="squared exactly"):
        db.execute("ALTER DYNAMIC TABLE result REFRESH")
    remote.execute("UPDATE samples SET x = 1e-8191 WHERE g = 4 AND x > 0")
    db.execute("ALTER DYNAMIC TABLE result REFRESH")
    assert db.rows_that_differ("result", query) == 0


def test_collations_that_conflict_only_on_the_shard(db, remote):
    remote.execute("""
        CREATE TABLE pairs (a text COLLATE "C", b text COLLATE "POSIX");
        INSERT INTO pairs VALUES ('x', 'x'), ('x', 'y'), (NULL, 'x')""")
    db.execute("""
        CREATE FOREIGN TABLE pairs (a text COLLATE "C", b text) SERVER shard_0;
        CREATE TABLE copied (LIKE pairs)""")
    queries = {
        "equal": "SELECT a, a || b AS ab, replace(a, b, '') FROM {0} WHERE a = b OR a || b = 'xy'",
        "joined": "SELECT p.a, count(*) FROM {0} p JOIN {0} q ON p.a = q.b GROUP BY 1",
        "padded": "SELECT coalesce(p.a, q.b) FROM {0} p FULL JOIN {0} q ON p.a = q.b",
        "matched": "SELECT count(*) FILTER (WHERE a LIKE b), count(nullif(a, b)) AS n FROM {0}",
    }
    for name, query in queries.items():
        create(db, name, query.format("pairs"))
    remote.execute("INSERT INTO pairs VALUES ('y', 'y'), ('z', 'x')")
    db.execute("INSERT INTO copied TABLE pairs")
    check_follows(db, {name: query.format("copied") for name, query in queries.items()}, [], [])

    db.execute(
        """ALTER FOREIGN TABLE pairs ADD c text OPTIONS (column_name 'b') COLLATE "POSIX" """
    )
    with pytest.raises(errors.IndeterminateCollation):
        create(db, "conflicting", "SELECT a FROM pairs WHERE a < c")


def test_a_value_too_long_for_its_declared_column_is_not_cut(db, remote):
    remote.execute("CREATE TABLE notes AS SELECT 'too long' AS note")
    db.execute("CREATE FOREIGN TABLE notes (note varchar(4)) SERVER shard_0")
    with pytest.raises(errors.StringDataRightTruncation):
        create(db, "result", "TABLE notes")


def test_a_column_of_another_type_is_read_from_its_text(db, remote):
    remote.execute("""
        CREATE TABLE mixed (a bool, b char(3), c real, d float8, e int, f numeric, g date, h state,
                            i int[], j timestamp, k inet);
        INSERT INTO mixed VALUES (true, 'x', 0.1, 0.1::float8 + 0.2, 1, 1.25, '2024-01-01', 'paid',
                                  '{1}', '2024-01-01 01:00', '10.0.0.1')""")
    db.execute("""
        CREATE FOREIGN TABLE mixed (a text, b text, c float8, d numeric(20, 17), e bigint,
                                    f numeric(3, 1), g timestamp, h text, i text[], j date, k text)
        SERVER shard_0""")
    create(db, "result", "TABLE mixed")
    assert db.rows("SELECT a, b, c, k FROM result") == [("t", "x  ", 0.1, "10.0.0.1")]
    remote.execute("INSERT INTO mixed TABLE mixed")
    check_follows(db, {"result": "TABLE mixed"}, [], [])


@pytest.mark.parametrize(
    ("there", "here", "query", "reason"),
    [
        ("SELECT at::timestamp", "at timestamptz", "TABLE seen", "is declared as"),
        ("SELECT at", "at timestamp", "TABLE seen", "is declared as"),
        (
            "SELECT at, at::date AS day",
            "at timestamptz, day date",
            "SELECT day, date_trunc('month', at) FROM seen",
            "depend on the time zone",
        ),
        (
            "SELECT name COLLATE caseless",
            "name text",
            "SELECT seen.name, count(*) FROM seen, regions r WHERE r.id = 2 GROUP BY 1",
            "nondeterministic",
        ),
        (
            'SELECT name COLLATE "C" AS a, name COLLATE "POSIX" AS b',
            "a text, b text",
            "SELECT r.name, a || b AS ab, count(*) FROM seen, regions r GROUP BY 1, 2",
            "collation mismatch",
        ),
    ],
    ids=["zone_here", "zone_there", "zone_in_a_view", "collation", "two_collations"],
)
def test_a_shard_refuses_what_it_would_compute_otherwise(db, remote, there, here, query, reason):
    if "caseless" in there:
        if not db.has_icu():
            pytest.skip("needs a server built with ICU")
        remote.execute(CASELESS)
    remote.execute(f"""
        CREATE TABLE base (at timestamptz, name text);
        INSERT INTO base VALUES ('2024-01-01 01:00Z', 'a'), (NULL, 'A');
        CREATE VIEW seen AS {there} FROM base""")
    db.execute(f"CREATE FOREIGN TABLE seen ({here}) SERVER shard_0")
    create_over_copies(db, "result", query)
    assert db.rows_that_differ("result", query) == 0
    assert reason in explain(db, "result")
