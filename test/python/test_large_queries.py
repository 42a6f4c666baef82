"""Short queries that expand to huge ones take bounded time and memory to compile."""

import psycopg
import pytest

from refreshing import create_incremental, refresh
from work import peak_megabytes

SELF_JOIN = "SELECT a.id, b.v FROM {0} a JOIN {0} b USING (id)"
DOUBLING = "SELECT id, v + v AS v FROM {0}"
GROUPED_UNION = """SELECT id, min(v) AS v
    FROM (TABLE {0} UNION ALL TABLE {0} UNION ALL TABLE {0}) u GROUP BY id"""
WINDOWED_JOIN = "SELECT id, min(b.v) OVER (PARTITION BY id) AS v FROM {0} a JOIN {0} b USING (id)"


def chain(length, step):
    steps = "".join(f", c{n + 1} AS ({step.format(f'c{n}')})" for n in range(length))
    return f"WITH c0 AS (TABLE s){steps} TABLE c{length}"


@pytest.fixture
def db(db):
    db.execute("CREATE TABLE s (id int PRIMARY KEY, v int); INSERT INTO s VALUES (1, 1), (2, 2)")
    return db


def test_a_table_joined_to_itself_128_times(db):
    create_incremental(db, "d", chain(7, SELF_JOIN))
    assert peak_megabytes(db) < 200
    db.execute("UPDATE s SET v = 3 WHERE id = 2")
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows("TABLE d ORDER BY id") == [(1, 1), (2, 3)]


def test_an_expression_that_doubles_at_each_step_is_refused(db):
    with pytest.raises(psycopg.errors.StatementTooComplex, match="over 256 MB of memory"):
        create_incremental(db, "d", chain(40, DOUBLING))
    assert peak_megabytes(db) < 500

    create_incremental(db, "d", chain(4, DOUBLING))
    assert db.rows("TABLE d ORDER BY id") == [(1, 16), (2, 32)]


@pytest.mark.parametrize("query", [chain(11, SELF_JOIN), chain(40, DOUBLING)], ids=["join", "sum"])
def test_compiling_is_cancelled_long_before_it_reaches_a_limit(db, query):
    db.execute("SET statement_timeout = '20ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        create_incremental(db, "d", query)
    assert peak_megabytes(db) < 200


@pytest.mark.parametrize(
    ("step", "reader"),
    [
        (GROUPED_UNION, "SELECT id, (SELECT min(v) FROM shared WHERE id = t.id) FROM t"),
        (GROUPED_UNION, "SELECT id, v FROM t JOIN shared USING (id) WHERE t.id < 5"),
        (WINDOWED_JOIN, "TABLE shared"),
    ],
    ids=["subquery", "implied condition", "key"],
)
def test_a_stage_is_examined_once_however_many_paths_lead_to_it(db, step, reader):
    db.execute("CREATE TABLE t AS SELECT id FROM s; SET statement_timeout = '60s'")
    create_incremental(db, "d", f"WITH shared AS ({chain(30, step)}) {reader}")
    db.execute("UPDATE s SET v = 3 WHERE id = 2")
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows("TABLE d ORDER BY id") == [(1, 1), (2, 3)]
