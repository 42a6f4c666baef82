"""ON_ERROR = DROP_ROW sets aside the rows for which the query raises a data error."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from client import wait_until
from dumps import restored_copy
from freezing import define, refresh
from refreshing import create
from scheduling import FAST, listen, wait_for_rows
from work import counted_refresh, peak_megabytes

DROP = "ON_ERROR = DROP_ROW"
CAST = "SELECT id, v::int AS n FROM s"
ROWS = "TABLE t ORDER BY 1"
COUNTS = "SELECT expectation, violating_rows, total_violations FROM dynamic_table.violations"
SCHEMA = """
    CREATE TABLE s (id int PRIMARY KEY, k int, v text, j jsonb);
    CREATE TABLE d (id int PRIMARY KEY, name text);
    INSERT INTO d VALUES (1, 'one'), (2, 'two'), (5, 'five');
    CREATE VIEW parsed AS SELECT id, k, v::int AS n FROM s;
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE FUNCTION parse(v text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
        IF v !~ '^\\d+$' THEN RAISE 'bad value %', v; END IF;
        RETURN (SELECT v::int); END$$;
    CREATE FUNCTION spelled(n int) RETURNS text IMMUTABLE LANGUAGE plpgsql
        AS $$BEGIN CASE n WHEN 1 THEN RETURN 'one'; END CASE; END$$;
    CREATE FUNCTION twice(n int) RETURNS SETOF int IMMUTABLE LANGUAGE sql
        AS 'SELECT n UNION ALL SELECT n - 1'"""
FILL = """INSERT INTO s VALUES
    (1, 1, '1', '[1]'), (2, 1, 'n/a', '7'), (3, 2, '2', '[2, "x"]'),
    (4, 3, '0', '[]'), (5, 4, '?', '[]')"""
GOOD = [(1, 1), (3, 2), (4, 0)]
PER_KEY = [(1, 1), (2, 2), (3, 0)]
TWO_SUMS = "SELECT k, sum(v::int) AS n FROM s GROUP BY k"
ANY_OF_D = "SELECT FROM d WHERE d.id = s.v::int"
SOME_NULLS = """(SELECT id, v, NULL::int AS n FROM s WHERE id < 3
    UNION ALL SELECT id, v, 1 FROM s WHERE id >= 3) x"""

# The query, its rows, and what is listed: the id of a row, or else its key.
CASES = {
    "output": (CAST, GOOD, [2, 5]),
    "guarded by CASE": (
        "SELECT id, CASE WHEN k = 1 THEN v::int END FROM s WHERE k IN (1, 4)",
        [(1, 1), (5, None)],
        [2],
    ),
    "WHERE": ("SELECT id FROM s WHERE v::int > 0", [(1,), (3,)], [2, 5]),
    "rejected first": (f"{CAST} WHERE k <> 4", GOOD, [2]),
    "rejected later": ("SELECT id FROM s WHERE v::int > 0 AND 4 / k > 1", [(1,), (3,)], [2]),
    "rejected by a join": ("SELECT s.id, v::int FROM s JOIN d ON d.id = k", [(1, 1), (3, 2)], [2]),
    "join key": (
        "SELECT s.id, name FROM s JOIN d ON d.id = v::int",
        [(1, "one"), (3, "two")],
        [2, 5],
    ),
    "preserved side": (
        "SELECT s.id, name FROM s LEFT JOIN d ON k < 4 AND d.id = v::int",
        [(1, "one"), (3, "two"), (4, None), (5, None)],
        [2],
    ),
    "nullable side": (
        "SELECT d.id, s.id AS s FROM d LEFT JOIN s ON d.id = v::int",
        [(1, 1), (2, 3), (5, None)],
        [2, 5],
    ),
    "full join": (
        "SELECT d.id, s.id AS s FROM d FULL JOIN s ON d.id = v::int",
        [(1, 1), (2, 3), (5, None), (None, 4)],
        [2, 5],
    ),
    "group key": ("SELECT v::int % 2, count(*) FROM s GROUP BY 1", [(0, 2), (1, 1)], [2, 5]),
    "aggregate": ("SELECT count(*), min(id), max(v::int) FROM s", [(3, 1, 2)], [2, 5]),
    "FILTER": ("SELECT count(*), sum(v::int) FILTER (WHERE k < 4) FROM s", [(4, 3)], [2]),
    "above an aggregate": (
        "SELECT k, 4 / sum(v::int) FROM s GROUP BY k",
        [(1, 4), (2, 2)],
        [2, 5, "k=3"],
    ),
    "HAVING": (
        "SELECT k FROM s GROUP BY k HAVING k < 4 AND 4 / sum(v::int) > 2",
        [(1,)],
        [2, "k=3"],
    ),
    "beside a window": (
        "SELECT v::int, row_number() OVER (ORDER BY id) FROM s",
        [(1, 1), (2, 2), (0, 3)],
        [2, 5],
    ),
    "above a window": (
        "SELECT id, 6 / (k - lag(k) OVER (ORDER BY id)) FROM s WHERE id < 4",
        [(1, None), (3, 6)],
        [2],
    ),
    "LIMIT": (f"{CAST} ORDER BY id LIMIT 2", GOOD[:2], [2, 5]),
    "DISTINCT ON": ("SELECT DISTINCT ON (k) k, v::int FROM s ORDER BY k, id DESC", PER_KEY, [2, 5]),
    "ranked": (
        "SELECT k, n FROM (SELECT k, v::int AS n, rank() OVER (PARTITION BY k ORDER BY id)"
        " AS r FROM s) q WHERE r = 1",
        PER_KEY,
        [2, 5],
    ),
    "extreme": ("SELECT min(id) FROM s WHERE v::int > 0", [(1,)], [2, 5]),
    "view": ("SELECT id, n FROM parsed WHERE k < 4", GOOD, [2]),
    "unread column": ("SELECT count(*), max(k) FROM parsed", [(5, 4)], []),
    "padded view": (
        "SELECT d.id, n FROM d LEFT JOIN parsed p ON p.k = d.id",
        [(1, 1), (2, 2), (5, None)],
        [1],
    ),
    "CTE": (
        f"WITH p AS ({CAST}) SELECT p.* FROM p JOIN d USING (id) WHERE d.id < 5",
        [(1, 1)],
        [2],
    ),
    "shared CTE": (f"WITH p AS ({CAST}) SELECT id, b.n FROM p a JOIN p b USING (id)", GOOD, [2, 5]),
    "groups of a subquery": (f"SELECT * FROM ({TWO_SUMS}) g WHERE k < 4", PER_KEY, [2]),
    "UNION ALL": (
        f"SELECT * FROM ({CAST} UNION ALL SELECT 0, 0) u WHERE id < 3",
        [(0, 0), (1, 1)],
        [2],
    ),
    "subquery's row": (
        "SELECT id, (SELECT sum(v::int) FROM s WHERE k = d.id) FROM d",
        [(1, 1), (2, 2), (5, None)],
        [2],
    ),
    "reader's row": (f"SELECT id FROM s WHERE NOT EXISTS ({ANY_OF_D})", [(4,)], [2, 5]),
    "NOT IN": ("SELECT id FROM s WHERE v::int NOT IN (SELECT id FROM d)", [(4,)], [2, 5]),
    "function": (
        "SELECT id, count(*) FROM s, jsonb_array_elements(j) GROUP BY id",
        [(1, 1), (3, 2)],
        [2],
    ),
    "padded function": (
        "SELECT id, e::int FROM s LEFT JOIN jsonb_array_elements_text(j) e ON true WHERE id < 5",
        [(1, 1), (3, 2), (4, None)],
        [2, 3],
    ),
    "function of records": (
        "SELECT id, x FROM s, jsonb_to_record(jsonb_build_object('x', v)) r (x int)",
        GOOD,
        [2, 5],
    ),
    "function in a subquery": (
        "SELECT id, (SELECT count(*) FROM jsonb_array_elements(j)) FROM s WHERE id < 4",
        [(1, 1), (3, 2)],
        [2],
    ),
    "set": ("SELECT id, jsonb_array_elements_text(j)::int FROM s", [(1, 1), (3, 2)], [2, 3]),
    "set in SQL": (
        "SELECT id, 2 / twice(k) FROM s WHERE id IN (1, 3)",
        [(1, 2), (3, 1), (3, 2)],
        [1],
    ),
    "recursion": (
        "WITH RECURSIVE r (id, n) AS (SELECT id, k FROM s WHERE id = 3 UNION ALL"
        " SELECT id, n - n / n FROM r) TABLE r",
        [(3, 0), (3, 1), (3, 2)],
        [3],
    ),
    "domain": ("SELECT id, v::positive FROM s", GOOD[:2], [2, 4, 5]),
    "CASE statement": ("SELECT id, spelled(k) FROM s WHERE id < 4", [(1, "one"), (2, "one")], [3]),
    "subquery under CASE": (
        "SELECT id, CASE WHEN v::int > 0 THEN (SELECT max(name) FROM d WHERE d.id = k) END FROM s",
        [(1, "one"), (3, "two"), (4, None)],
        [2, 5],
    ),
    "PL/pgSQL": ("SELECT id, parse(v) FROM s", GOOD, [2, 5]),
    "VALUES": (
        "SELECT id, n FROM s, LATERAL (VALUES (v::int), (-k)) x (n) WHERE id < 3",
        [(1, 1), (1, -1), (2, -1)],
        [2],
    ),
    "one row of VALUES": ("SELECT id, n FROM s, LATERAL (VALUES (v::int)) x (n)", GOOD, [2, 5]),
    "VALUES in a subquery": (
        "SELECT id FROM s WHERE k IN (VALUES (v::int), (4))",
        [(1,), (3,), (5,)],
        [2, 5],
    ),
    "CAST in FROM": ("SELECT id, n FROM s, CAST(v AS int) n", GOOD, [2, 5]),
    "subquery of a function": (
        "SELECT d.id, n FROM d, generate_series(1, (SELECT max(v::int) FROM s WHERE k = d.id)) n",
        [(1, 1), (2, 1), (2, 2)],
        [2],
    ),
    "recursion in one of the same name": (
        """WITH RECURSIVE r (id, n) AS (
            SELECT id, v::int FROM s WHERE id IN (
                WITH RECURSIVE r (i) AS (SELECT 1 UNION SELECT i + 1 FROM r WHERE i < 2) TABLE r)
            UNION SELECT id, 0 FROM r) TABLE r""",
        [(1, 1), (1, 0)],
        [2],
    ),
    "NULL from a subquery": (
        "SELECT * FROM (SELECT DISTINCT id, v::int - n FROM (SELECT *, NULL::int n FROM s) x) y",
        [(id, None) for id in range(1, 6)],
        [],
    ),
    "NULL from a union": (
        f"SELECT id, v::int - n FROM {SOME_NULLS}",
        [(1, None), (3, 1), (4, -1)],
        [2, 5],
    ),
    "compared with that": (f"SELECT id FROM {SOME_NULLS} WHERE v::int > n", [(3,)], [2, 5]),
    "passed to a function": (
        f"SELECT id, g FROM {SOME_NULLS}, generate_series(1, v::int - n) g",
        [(3, 1)],
        [2, 5],
    ),
    "FALSE from a union": (
        f"SELECT id, v::int > 0 AND n IS NOT NULL FROM {SOME_NULLS}",
        [(1, False), (3, True), (4, False)],
        [2, 5],
    ),
    "NULL from an outer join": (
        "SELECT s.id, v::int - d.id AS n FROM s LEFT JOIN d ON d.id = s.id - 2 AND d.id < 3",
        [(1, None), (3, 1), (4, -2)],
        [2, 5],
    ),
}


def listed(db, name="t"):
    return [
        row for (row,) in db.rows(f"SELECT dropped_row FROM dynamic_table.dropped_rows('{name}')")
    ]


def counted(db, name="t"):
    return db.value("SELECT violating_rows FROM dynamic_table.violations WHERE name = %s", name)


def create_source(db):
    db.execute(f"{SCHEMA}; {FILL}")


def test_which_rows_are_dropped(db):
    """By each way to compute a table: its first fill, changes, a recompute and a fresh read."""
    db.execute(SCHEMA)
    tables = {}

    def create_all(mode):
        for number, (label, (query, *_)) in enumerate(CASES.items()):
            name = f"t{len(tables)}_{number}"
            create(db, name, query, f"SCHEDULER = DISABLE {DROP} REFRESH_MODE = {mode}")
            tables[name] = label, mode

    def check_rows(how):
        for name, (label, mode) in tables.items():
            assert Counter(db.rows(f"TABLE {name}")) == Counter(CASES[label][1]), (label, mode, how)

    def refresh_all():
        db.execute(f"ALTER DYNAMIC TABLE {', '.join(tables)} REFRESH")
        for name, (label, mode) in tables.items():
            assert counted(db, name) == len(listed(db, name)), (label, mode)
            assert db.value("SELECT dynamic_table.verify(%s)", name) == 0, (label, mode)

    create_all("INCREMENTAL")
    db.execute(f"{FILL}; SET dynamic_table.max_staleness = 0")
    check_rows("fresh")
    db.execute("RESET dynamic_table.max_staleness")
    create_all("FULL")
    refresh_all()
    check_rows("refreshed")
    for name, (label, _) in tables.items():
        found = [row.get("id") or f"k={row['k']}" for row in listed(db, name)]
        assert Counter(found) == Counter(CASES[label][2]), label

    db.execute("UPDATE s SET v = '5', j = '[5]' WHERE id > 1; DELETE FROM s WHERE id = 1")
    refresh_all()
    for name, (label, _) in tables.items():
        if label not in ("recursion", "set in SQL", "CASE statement"):
            assert db.rows_that_differ(name, CASES[label][0]) == 0, label
            assert counted(db, name) == 0, label
    recomputed = """SELECT name, action_reason FROM dynamic_table.refresh_history
        JOIN dynamic_table.tables USING (name)
        WHERE refresh_action = 'FULL' AND configured_refresh_mode <> 'FULL'"""
    assert db.rows(recomputed) == []


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
def test_a_row_is_listed_counted_and_announced_until_it_is_corrected(db, mode):
    heard = listen(db)
    db.execute("CREATE TABLE s (id int, v text); INSERT INTO s VALUES (1, '1'), (2, 'x'), (2, 'x')")
    define(db, CAST, f"{DROP} REFRESH_MODE = {mode}")
    error = {
        "metadata$error": 'invalid input syntax for type integer: "x"',
        "metadata$sqlstate": "22P02",
    }
    shown = ("ON_ERROR", {"id": 2, "v": "x"} | error)
    assert db.rows("SELECT * FROM dynamic_table.dropped_rows('t')") == [shown] * 2
    assert (db.rows(ROWS), db.rows(COUNTS)) == ([(1, 1)], [("ON_ERROR", 2, 2)])

    assert refresh(db, "INSERT INTO s VALUES (3, '3'), (4, 'y')") == mode
    assert refresh(db, "INSERT INTO s VALUES (5, '5')") == mode
    assert db.rows(COUNTS) == [("ON_ERROR", 3, 3)]
    assert refresh(db, "UPDATE s SET v = '4' WHERE id = 4; DELETE FROM s WHERE id = 2") == mode
    assert db.rows(ROWS) == [(1, 1), (3, 3), (4, 4), (5, 5)]
    assert (listed(db), db.rows(COUNTS)) == ([], [("ON_ERROR", 0, 3)])
    assert [(n["expectation"], n["rows"]) for n in heard] == [("ON_ERROR", 2), ("ON_ERROR", 1)]


def test_ways_to_set_the_option(db):
    create_source(db)
    db.execute(f"""
        CREATE DYNAMIC TABLE typed (id int, v int) SCHEDULER = DISABLE on_error = 'drop_row'
            AS SELECT id, length(v) * 2e9 FROM s;
        CREATE TABLE w WITH (dynamic_table.lag = '1 hour', dynamic_table.on_error = 'drop_row')
            AS {CAST};
        SELECT dynamic_table.execute($$CREATE DYNAMIC TABLE snow TARGET_LAG = '1 hour' {DROP}
            DIALECT = SNOWFLAKE AS SELECT id, v::number AS n FROM s
            QUALIFY row_number() OVER (PARTITION BY k ORDER BY id DESC) = 1$$);
        CREATE DYNAMIC TABLE twin CLONE w; ALTER DYNAMIC TABLE twin REFRESH""")
    assert [row["id"] for row in listed(db, "typed")] == [2]
    for name in ("w", "snow", "twin"):
        assert (db.rows(f"TABLE {name} ORDER BY 1"), counted(db, name)) == (GOOD, 2)
    assert DROP in db.value("SELECT dynamic_table.get_ddl('w')")
    assert db.rows("SELECT DISTINCT on_error FROM dynamic_table.tables") == [("DROP_ROW",)]
    with pytest.raises(errors.InvalidParameterValue, match="Valid values are FAIL and DROP_ROW"):
        define(db, CAST, "ON_ERROR = CONTINUE")
    with pytest.raises(errors.ReservedName):
        db.execute('ALTER DYNAMIC TABLE w ADD EXPECTATION "ON_ERROR" CHECK (true)')


@pytest.mark.parametrize(
    ("on", "off"),
    [
        (f"ALTER DYNAMIC TABLE t SET {DROP}", "ALTER DYNAMIC TABLE t UNSET ON_ERROR"),
        (
            f"CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE {DROP}"
            f" REFRESH_MODE = INCREMENTAL AS {{}}",
            "CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS {}",
        ),
    ],
    ids=["ALTER", "OR ALTER"],
)
def test_changing_the_option_keeps_values_computed_once(db, on, off):
    query = "SELECT id, v::int AS n, random() + j::int AS r FROM s"
    db.execute(f"{SCHEMA}; INSERT INTO s VALUES (1, 1, '1', '1')")
    define(db, query, "REFRESH_MODE = INCREMENTAL")
    before = db.rows(ROWS)
    with pytest.raises(errors.InvalidTextRepresentation, match=f"HINT: .* use {DROP}"):
        refresh(db, "INSERT INTO s VALUES (2, 1, 'x', '1'), (3, 1, '1', '[]')")
    refresh(db, on.format(query))
    assert (db.rows(ROWS), counted(db)) == (before, 2)
    with pytest.raises(errors.DataError):
        refresh(db, off.format(query))
    refresh(db, "DELETE FROM s WHERE id > 1")
    assert (db.rows(ROWS), db.rows(COUNTS)) == (before, [])


@pytest.mark.parametrize(
    "code", ["42501", "53200", "57014", "40001", "55P03", "54001", "XX000", "P0004"]
)
def test_other_errors_still_fail(db, code):
    db.execute(f"""{SCHEMA};
        CREATE FUNCTION f(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
            IF id = 5 THEN RAISE SQLSTATE '{code}'; END IF; RETURN 1 / (id - 2); END$$""")
    define(db, "SELECT f(id) FROM s", DROP)
    with pytest.raises(errors.lookup(code)):
        refresh(db, FILL)
    assert refresh(db, "DELETE FROM s WHERE id = 5") == "INCREMENTAL"
    assert counted(db) == 1


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("SELECT sum(k * 4e307::float8) FROM s", errors.NumericValueOutOfRange),
        ("SELECT id, 1 / (length(current_user) * 0) FROM s", errors.DivisionByZero),
    ],
)
def test_an_error_that_no_row_causes_fails(db, query, error):
    create_source(db)
    with pytest.raises(error, match="does not cover this error"):
        define(db, query, DROP)


ZERO_OR_KEY = "(SELECT id, 0 AS g FROM s WHERE id > 4 UNION ALL SELECT id, k FROM s WHERE id < 3) x"


@pytest.mark.parametrize(
    ("query", "rows", "dropped"),
    [
        ("SELECT 2 / g FROM (SELECT GROUPING(k) AS g FROM s GROUP BY ROLLUP (k)) x", [(2,)], 5),
        (f"SELECT 2 / g FROM {ZERO_OR_KEY}", [(2,), (2,)], 2),
        (f"SELECT id FROM {ZERO_OR_KEY} WHERE id >= 2 / g", [(2,)], 2),
        ("SELECT w::int FROM (SELECT id, 'n/a' AS w FROM s) x", [], 6),
        ("SELECT id FROM s WHERE id > 4 / (SELECT min(k) FROM s)", [], 1),
    ],
    ids=["GROUPING", "output", "condition", "subquery", "threshold"],
)
def test_a_column_that_is_a_constant_drops_rows_incrementally(db, query, rows, dropped):
    create_source(db)
    define(db, query, f"{DROP} REFRESH_MODE = INCREMENTAL")
    assert refresh(db, "INSERT INTO s VALUES (6, 0)") == "INCREMENTAL"
    assert db.rows(ROWS) == rows
    assert counted(db) == len(listed(db)) == dropped


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("CASE WHEN v::int = 2 THEN {} END", [None, 3, None]),
        ("CASE v::int WHEN 1 THEN 0 WHEN 0 THEN 0 ELSE {} END", [0, 3, 0]),
        ("COALESCE(NULLIF(v::int, 2), {0}, {0})", [1, 3, 0]),
        ("(v::int < 2 OR {} = 4)::int", [1, 0, 1]),
        ("(v::int = 2 AND {} = 3)::int", [0, 1, 0]),
    ],
)
def test_a_subquery_that_the_expression_skips_is_not_run(db, mode, value, expected):
    create_source(db)
    value = value.format("(SELECT id FROM s AS other WHERE other.k = s.k)")
    define(db, f"SELECT id, {value} AS n FROM s", f"{DROP} REFRESH_MODE = {mode}")
    assert [n for _, n in db.rows(ROWS)] == expected
    assert sorted(row["id"] for row in listed(db)) == [2, 5]


@pytest.mark.parametrize(
    "value",
    [
        "date '2020-01-01' + n",
        "timestamp '2020-01-01' - span",
    ],
)
def test_a_row_that_leaves_the_calendar_is_dropped(db, value):
    db.execute("""CREATE TABLE s (id int, n int, span interval);
        INSERT INTO s VALUES (1, 1, '-1 day'), (2, 2147483647, '9000 years')""")
    define(db, f"SELECT id, {value} AS at FROM s", DROP)
    assert (db.rows("SELECT id FROM t"), counted(db)) == ([(1,)], 1)


def test_what_an_unguarded_function_wrote_is_kept(db):
    create_source(db)
    db.execute("""CREATE TABLE seen (id serial);
        CREATE FUNCTION noted() RETURNS int LANGUAGE sql
            AS 'INSERT INTO seen DEFAULT VALUES RETURNING id'""")
    define(db, "SELECT v::int, noted() FROM s", DROP)
    assert db.value("SELECT count(*) FROM t JOIN seen ON id = noted") == 3


def test_what_a_function_wrote_is_kept(db):
    create_source(db)
    db.execute("""CREATE TABLE seen (id int);
        CREATE FUNCTION noted(id int, v text) RETURNS int LANGUAGE plpgsql
            AS $$BEGIN INSERT INTO seen VALUES (id); RETURN v::int; END$$""")
    define(db, "SELECT id, noted(id, v) FROM s", DROP)
    assert (db.rows(ROWS), counted(db)) == (GOOD, 2)
    assert db.rows("SELECT DISTINCT id FROM seen ORDER BY 1") == [(1,), (3,), (4,)]


def test_with_expectations_a_frozen_region_and_a_restore(server, db):
    create_source(db)
    define(
        db,
        CAST,
        f"{DROP} IMMUTABLE WHERE (id < 3) EXPECTATION e CHECK (n > 0) ON VIOLATION DROP ROW",
    )
    assert db.rows(f"{COUNTS} ORDER BY violating_rows") == [("e", 1, 1), ("ON_ERROR", 2, 2)]
    assert sorted(row["id"] for row in listed(db)) == [2, 4, 5]
    refresh(db, "DELETE FROM s WHERE id = 1; UPDATE s SET v = '2' WHERE id = 2")
    with restored_copy(server, db) as copy:
        refresh(copy, "INSERT INTO s VALUES (6, 6, '6'), (7, 7, '')")
        assert copy.rows(ROWS) == [(1, 1), (3, 2), (6, 6)]
        assert copy.rows(f"{COUNTS} ORDER BY violating_rows") == [("e", 1, 1), ("ON_ERROR", 2, 2)]


def test_a_scheduled_pipeline_goes_on(db):
    db.execute(SCHEMA)
    create(db, "t", CAST, f"{FAST} {DROP}")
    create(db, "total", "SELECT sum(n) FROM t", FAST)
    db.execute(FILL)
    wait_for_rows(db, "TABLE total", [(3,)])
    db.execute("UPDATE s SET v = '10' WHERE id = 2")
    wait_for_rows(db, "TABLE total", [(13,)])
    assert counted(db) == 1


def test_alter_waits_for_a_refresh(db, connect):
    create_source(db)
    define(db, CAST, DROP)
    other = connect()
    with ThreadPoolExecutor() as pool, db.transaction():
        refresh(db, "INSERT INTO s VALUES (6, 6, 'x')")
        altered = pool.submit(other.execute, "ALTER DYNAMIC TABLE t SET ON_ERROR = FAIL")
        blocked = "SELECT pg_blocking_pids(%s) <> '{}'"
        wait_until(lambda: db.value(blocked, other.info.backend_pid))
    altered.result()
    with pytest.raises(errors.InvalidTextRepresentation):
        refresh(db)


def test_only_the_owner_lists_rows_and_only_what_it_may_read(db, role):
    owner, operator = role("owner"), role("operator")
    create_source(db)
    db.execute(f"""
        CREATE VIEW screened WITH (security_barrier) AS SELECT id FROM s WHERE v::int > 0;
        CREATE VIEW wider AS SELECT id, k, v::int AS n FROM s;
        CREATE TABLE own AS TABLE s; ALTER TABLE own ENABLE ROW LEVEL SECURITY;
        CREATE POLICY low ON own USING (k < 4);
        GRANT SELECT (id, n) ON wider TO {owner.name}; GRANT SELECT ON screened TO {owner.name};
        GRANT SELECT (id, v), TRIGGER ON own TO {owner.name}; GRANT TRIGGER ON s TO {owner.name}""")
    for name, query in [
        ("a", "TABLE screened"),
        ("b", "SELECT id, n FROM wider"),
        ("t", "SELECT id, v::int FROM own"),
    ]:
        create(owner, name, query, f"SCHEDULER = DISABLE {DROP}")

    def columns(name):
        return [sorted(key for key in row if "$" not in key) for row in listed(owner, name)]

    assert (columns("a"), columns("b"), columns("t")) == ([[]] * 2, [["id"]] * 2, [["id", "v"]])
    assert "n/a" not in str(listed(owner, "a"))
    db.execute("INSERT INTO own VALUES (6, 9, 'hidden'), (7, 1, 'secret')")
    owner.execute(f"GRANT SELECT, OPERATE ON DYNAMIC TABLE t TO {operator.name}")
    assert refresh(operator) == "INCREMENTAL"
    assert counted(operator) == 2
    assert "secret" not in str(operator.rows("TABLE dynamic_table.refresh_history"))
    for sql in ("SELECT dynamic_table.dropped_rows('t')", "ALTER DYNAMIC TABLE t UNSET ON_ERROR"):
        with pytest.raises(errors.InsufficientPrivilege):
            operator.execute(sql)


def test_a_masked_value_is_not_listed(db, role):
    owner = role("owner")
    create_source(db)
    db.execute(f"""
        CREATE MASKING POLICY stars AS (v text) RETURNS text -> repeat('*', length(v) * 2);
        CREATE DYNAMIC TABLE m (id, v WITH MASKING POLICY stars) SCHEDULER = DISABLE
            AS SELECT id, v FROM s WHERE id = 2;
        GRANT SELECT, TRIGGER, OPERATE ON DYNAMIC TABLE m TO {owner.name}""")
    define(owner, "SELECT id, v::int FROM m", DROP)
    assert [row["v"] for row in listed(owner)] == ["******"]
    assert "n/a" not in str(listed(owner))


def subtransactions(server, db, sql):
    """How many a statement begins. PostgreSQL logs each at DEBUG5."""
    start = len(server.log())
    db.execute(f"SET log_min_messages = debug5; {sql}; RESET log_min_messages")
    return len(re.findall(rf"\[{db.info.backend_pid}\].*StartSubTransaction", server.log()[start:]))


@pytest.mark.parametrize("value", ["v::int", "parse(v)"])
def test_one_bad_row_does_not_mean_a_subtransaction_for_each(server, db, value):
    rows = (
        "INSERT INTO s SELECT {0} + i, i % 9, CASE i WHEN 700 THEN 'x' ELSE '1' END"
        " FROM generate_series(1, 5000) i"
    )
    db.execute(f"{SCHEMA}; {rows.format(0)}")
    query = f"SELECT k, sum({value}) FROM s GROUP BY k"
    assert (
        0
        < subtransactions(
            server, db, f"CREATE DYNAMIC TABLE t SCHEDULER = DISABLE {DROP} AS {query}"
        )
        < 30
    )
    db.execute(rows.format(5000))
    assert 0 < subtransactions(server, db, "ALTER DYNAMIC TABLE t REFRESH") < 30
    assert counted(db) == 2


@pytest.mark.parametrize(
    "body",
    [
        "sql AS 'SELECT generate_series(n, n + 2)'",
        "plpgsql AS 'BEGIN RETURN QUERY SELECT generate_series(n, n + 2); END'",
    ],
)
def test_a_function_keeps_its_place_in_a_set_across_an_error(server, db, body):
    db.execute(f"""{SCHEMA}; INSERT INTO s SELECT i, i FROM generate_series(1, 200) i;
        CREATE FUNCTION three(n int) RETURNS SETOF int IMMUTABLE LANGUAGE {body}""")
    query = "SELECT id, 1000 / (three(k) - 100) AS n FROM s"
    statement = f"CREATE DYNAMIC TABLE t SCHEDULER = DISABLE {DROP} AS {query}"
    assert 0 < subtransactions(server, db, statement) < 50
    expected = "SELECT id, 1000 / (n - 100) FROM s, three(k) n WHERE n <> 100"
    assert (db.rows_that_differ("t", expected), counted(db)) == (0, 3)


def test_a_cancellation_among_errors_fails_the_refresh(db):
    db.execute(f"""{SCHEMA};
        CREATE FUNCTION f(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
            IF id = 4 THEN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); END IF;
            RETURN 1 / (id - 2); END$$""")
    define(db, "SELECT f(id) FROM s", f"{DROP} REFRESH_MODE = FULL")
    with pytest.raises(errors.QueryCanceled):
        refresh(db, FILL)
    refresh(db, "DELETE FROM s WHERE id = 4")
    assert (db.value("SELECT count(*) FROM t"), counted(db)) == (3, 1)


def test_many_bad_rows_take_no_more_memory(db):
    rows = "INSERT INTO s SELECT i, 1, 'bad' || i, '1' FROM generate_series({}) i"
    db.execute(f"{SCHEMA}; SET work_mem = '1MB'")
    define(db, "SELECT id, v::int FROM s", f"{DROP} REFRESH_MODE = INCREMENTAL")
    refresh(db, rows.format("1, 5000"))
    db.execute(rows.format("5001, 45000"))
    before = peak_megabytes(db)
    refresh(db)
    assert peak_megabytes(db) - before < 16
    assert counted(db) == 45_000


@pytest.mark.parametrize(
    "query",
    [
        "SELECT s.id, name FROM s JOIN d ON d.id = v::int",
        "SELECT k, 100 / sum(v::int) FROM s GROUP BY k",
        "SELECT DISTINCT ON (k) k, v::int FROM s ORDER BY k, id",
    ],
)
def test_work_follows_the_change(db, query):
    db.execute(f"""{SCHEMA}; CREATE INDEX ON s (k, id);
        INSERT INTO s SELECT i, i / 2, '1' FROM generate_series(2, 5000) i;
        INSERT INTO s VALUES (0, 0, '0'), (1, 0, 'x'); ANALYZE s, d""")
    create(db, "t", query, f"SCHEDULER = DISABLE {DROP}")
    for change in ["'x' WHERE id = 10", "'0' WHERE k = 7", "'2' WHERE id = 99", "'1' WHERE k < 9"]:
        db.execute(f"UPDATE s SET v = {change}")
        work = counted_refresh(db, "t")
        assert (work.action, counted(db)) == ("INCREMENTAL", len(listed(db)))
        assert work.read < 300
