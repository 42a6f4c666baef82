"""What the tests of exports share."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
from datafusion import SessionContext

EXPORT = "CREATE DYNAMIC ICEBERG TABLE d CATALOG = 'lake' SCHEDULER = DISABLE AS"


def create(db, rows=100, query="TABLE t"):
    db.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, {rows}) i;
        {EXPORT} {query}""")


def change(db, statements):
    db.execute(f"{statements}; ALTER DYNAMIC TABLE d REFRESH")


def multiset(rows):
    """By their printed forms, in which NaN equals itself and -0 differs from 0."""
    return Counter(repr(tuple(row.values() if isinstance(row, dict) else row)) for row in rows)


def read_by_rust(table, condition="true"):
    """iceberg-rust plans the scan, reads the files and applies the deletes."""
    session = SessionContext()
    session.register_table("exported", table)
    batches = session.sql(f"SELECT * FROM exported WHERE {condition}").collect()
    return [row for batch in batches for row in pa.record_batch(batch).to_pylist()]


def assert_exported(lake, session, name="d"):
    table = lake.catalog.load_table(("public", name))
    expected = multiset(session.rows(f'TABLE "{name}"'))
    assert multiset(table.scan().to_arrow().to_pylist()) == expected
    assert multiset(read_by_rust(table)) == expected
    return table


def files(lake, pattern="*"):
    return {path for path in Path(lake.folder, "warehouse").rglob(pattern) if path.is_file()}
