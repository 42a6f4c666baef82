"""A result that shows an enum's labels follows their renaming, however they get there."""

import pytest

QUERIES = [
    "SELECT state::text FROM t",
    "SELECT jsonb_agg(row(state)) FROM t",
    "SELECT jsonb_agg(s) FROM (SELECT state FROM t) s",
    "SELECT to_jsonb(s) FROM (SELECT DISTINCT state FROM t) s",
    "SELECT (SELECT to_jsonb(s)) FROM (SELECT state FROM t) s",
    "WITH c AS (SELECT state FROM t) SELECT c::text FROM c",
    "SELECT to_jsonb(r) FROM (SELECT row(state) AS r FROM t OFFSET 0) s",
    "SELECT to_jsonb(pair(id)) FROM t",
    "SELECT to_jsonb(p) FROM t, pair(id) p",
]


@pytest.mark.parametrize("mode", ["AUTO", "FULL"])
def test_labels_within_anonymous_rows(db, mode):
    db.execute("""
        CREATE TYPE state AS ENUM ('open');
        CREATE TABLE t AS SELECT 1 AS id, 'open'::state;
        CREATE FUNCTION pair(INOUT id int, OUT state state) IMMUTABLE
            BEGIN ATOMIC SELECT id, 'open'::state; END""")
    tables = {f"d{number}": query for number, query in enumerate(QUERIES)}
    for table, query in tables.items():
        db.execute(
            f"CREATE DYNAMIC TABLE {table} SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}"
        )
    db.execute("ALTER TYPE state RENAME VALUE 'open' TO 'pending'")
    db.execute(f"ALTER DYNAMIC TABLE {', '.join(tables)} REFRESH")
    assert [query for table, query in tables.items() if db.rows_that_differ(table, query)] == []
