"""Each query in test/queries must stay right, and incremental, through the same writes.

A query starts at "-- name: NAME", or "-- name: NAME since: VERSION" if it needs a later release.
Those in recomputed.sql have a part that is recomputed, and run under AUTO.
A query may use the collation "caseless".
"""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "queries"
SCHEMA, *STEPS = re.split(r"^-- step.*\n", (FOLDER / "shop.sql").read_text(), flags=re.M)
CASELESS = """
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"""
QUERY = re.compile(r"^-- name: (\w+)(?: since: (\d+))?\n(.*?)\s*(?=^-- name:|\Z)", re.M | re.S)
QUERIES = [
    pytest.param(file.stem == "recomputed", int(since or 0), query, id=f"{file.stem}/{name}")
    for file in sorted(FOLDER.glob("*.sql"))
    for name, since, query in QUERY.findall(file.read_text())
]


@pytest.mark.parametrize(("has_recomputed_part", "since", "query"), QUERIES)
def test_query(db, has_recomputed_part, since, query):
    if db.info.server_version < since * 10000:
        pytest.skip(f"needs PostgreSQL {since}")
    if "caseless" in query:
        if not db.has_icu():
            pytest.skip("needs a server built with ICU")
        db.execute(CASELESS)
    mode = "AUTO" if has_recomputed_part else "INCREMENTAL"
    db.execute("SET jit = off; SET statement_timeout = '20s'")
    db.execute(SCHEMA)
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}")
    assert db.rows_that_differ("result", query) == 0
    assert "Result" in db.value("SELECT dynamic_table.explain('result')")

    for step in STEPS:
        db.execute(f"{step}; ALTER DYNAMIC TABLE result REFRESH")
        assert db.rows_that_differ("result", query) == 0, step

    history = db.rows("""
        SELECT refresh_action, action_reason, rows_inserted + rows_deleted
        FROM dynamic_table.refresh_history WHERE refresh_trigger = 'MANUAL'""")
    assert {action for action, _, _ in history} <= {"INCREMENTAL", "NO_DATA"}, history
    assert any(written > 0 for _, _, written in history), "the writes never changed the result"
    if has_recomputed_part:
        assert any("was recomputed" in (reason or "") for _, reason, _ in history)
