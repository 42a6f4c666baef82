"""Changes whose keys lie close together are joined through one scan of their range."""

import re

import pytest

from refreshing import create, create_incremental, refresh

TABLES = """
    CREATE TABLE heads (id {key} PRIMARY KEY, v int);
    CREATE TABLE lines (head int, n int, v int, PRIMARY KEY (head, n)) {partitioning};
    {partitions}
    INSERT INTO heads SELECT i, i % 7 FROM generate_series(-4000, 4000) i WHERE i % 5 <> 0;
    INSERT INTO lines SELECT i, n, i % 11
        FROM generate_series(-4000, 4000) i, generate_series(1, 2) n WHERE i % 3 <> 0;
    ANALYZE"""
PLAIN = {"key": "int", "partitioning": "", "partitions": ""}
PARTITIONED = PLAIN | {
    "partitioning": "PARTITION BY RANGE (head)",
    "partitions": """
        CREATE TABLE low PARTITION OF lines FOR VALUES FROM (MINVALUE) TO (0);
        CREATE TABLE high PARTITION OF lines DEFAULT;""",
}
JOIN = "SELECT id, n, h.v + l.v AS v FROM heads h JOIN lines l ON head = id"
QUERIES = [
    JOIN,
    "SELECT id, n, h.v FROM heads h LEFT JOIN lines l ON head = id",
    "SELECT id, head, n, h.v FROM heads h FULL JOIN lines l ON head = id",
    "SELECT id, v FROM heads WHERE NOT EXISTS (SELECT FROM lines WHERE head = id)",
    "SELECT head, n FROM lines WHERE head IN (SELECT id FROM heads WHERE v > 3)",
    "SELECT id, n, h.v FROM heads h JOIN lines l ON head = id + 1000",
    "SELECT head, array_agg(v ORDER BY n) FROM lines GROUP BY head",
]
NEIGHBOURS = """
    UPDATE heads SET v = v + 1 WHERE id BETWEEN -101 AND 101;
    DELETE FROM lines WHERE head BETWEEN -50 AND 50 AND head % 4 = 0;
    UPDATE lines SET v = v + 1 WHERE head BETWEEN -70 AND 70"""
SHOW_PLANS = """
    LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
    SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice"""


def scanned_ranges(db):
    pattern = r"Index Cond: \(\((\w+) >= '(-?\d+)'::bigint\) AND \(\w+ <= '(-?\d+)'::bigint\)\)"
    return set(re.findall(pattern, "".join(db.notices)))


@pytest.mark.parametrize("shape", [PLAIN, PLAIN | {"key": "smallint"}, PARTITIONED])
def test_the_ends_of_the_range_find_their_matches(db, shape):
    db.execute(TABLES.format(**shape))
    for number, query in enumerate(QUERIES):
        create_incremental(db, f"t{number}", query)
    db.execute(f"{NEIGHBOURS}; {SHOW_PLANS}")
    for number, query in enumerate(QUERIES):
        assert refresh(db, f"t{number}") == "INCREMENTAL"
        assert db.rows_that_differ(f"t{number}", query) == 0, query
    assert {("head", "-101", "101"), ("id", "-70", "70")} <= scanned_ranges(db)


def test_keys_far_apart_are_looked_up(db):
    db.execute(TABLES.format(**PLAIN | {"key": "bigint"}))
    create_incremental(db, "result", JOIN)
    db.execute(f"""
        UPDATE heads SET v = v + 1 WHERE id BETWEEN -101 AND 101;
        INSERT INTO heads VALUES (-9223372036854775808, 0), (9223372036854775807, 0);
        {SHOW_PLANS}""")
    assert refresh(db) == "INCREMENTAL"
    assert db.notices and not scanned_ranges(db)
    assert db.rows_that_differ("result", JOIN) == 0


def test_a_fresh_read_finds_pending_rows_in_the_range(db):
    db.execute(TABLES.format(**PLAIN))
    create_incremental(db, "copied", "TABLE lines")
    create_incremental(db, "result", JOIN.replace("lines", "copied"))
    db.execute(f"ANALYZE; {NEIGHBOURS}; {SHOW_PLANS}; SET dynamic_table.max_staleness = 0")
    assert db.rows_that_differ("result", JOIN) == 0
    assert ("head", "-101", "101") in scanned_ranges(db)


def test_a_sampled_table_is_not_read_by_range(db):
    """A refresh looks up the keys of rows that may have been frozen in the query as written."""
    db.execute("""
        CREATE TABLE orders AS SELECT i AS id, false AS closed FROM generate_series(1, 20000) i;
        ALTER TABLE orders ADD PRIMARY KEY (id);
        ANALYZE""")
    query = "SELECT id, closed FROM orders TABLESAMPLE BERNOULLI (50) REPEATABLE (1)"
    create(db, "result", query, "SCHEDULER = DISABLE")
    db.execute("""
        ALTER TABLE result ADD PRIMARY KEY (id);
        ALTER DYNAMIC TABLE result SET IMMUTABLE WHERE (closed);
        UPDATE orders SET closed = true WHERE id <= 200""")
    refresh(db)
    assert db.rows(f"SELECT * FROM result WHERE closed EXCEPT {query}") == []
    assert db.value("SELECT count(*) FROM result WHERE closed") > 0
