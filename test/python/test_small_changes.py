"""Work follows the change: a refresh reaches the rows that it needs through indexes."""

import pytest

import client


def sequential_scans(db, table):
    """How often the current transaction has scanned a table."""
    return db.value("SELECT pg_stat_get_xact_numscans(%s::regclass)", table)


LARGE = """
    CREATE TABLE dims (id int PRIMARY KEY, label text);
    CREATE TABLE facts (id int PRIMARY KEY, dim int, v int);
    CREATE TABLE old_facts (LIKE facts INCLUDING ALL);
    INSERT INTO dims SELECT i, 'label ' || i FROM generate_series(1, 20000) i;
    INSERT INTO facts SELECT i, i % 20000 + 1, i FROM generate_series(1, 60000) i;
    INSERT INTO old_facts SELECT * FROM facts;
    CREATE INDEX ON facts (dim);
    CREATE INDEX ON old_facts (dim);
    ANALYZE;
"""


@pytest.fixture(scope="module")
def template(server):
    with client.create_database(server, "large") as db:
        db.execute(LARGE)
    return "large"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT f.id, d.label, f.v FROM facts f JOIN dims d ON d.id = f.dim",
        "SELECT d.label, sum(v), avg(v) FROM facts f JOIN dims d ON d.id = f.dim GROUP BY d.label",
        "SELECT dim, max(v), stddev(v) FROM facts GROUP BY dim",
        "SELECT label, s FROM (SELECT dim, sum(v) s FROM facts GROUP BY 1) f, dims WHERE id = dim",
        """SELECT label, v FROM dims JOIN (SELECT dim, v FROM facts WHERE v > 0
           UNION ALL SELECT dim, v FROM old_facts WHERE v > 1) f ON dim = id""",
        "SELECT d.id, f.v FROM dims d LEFT JOIN facts f ON f.dim = d.id AND f.v > 0",
        "SELECT d.label, f.v FROM dims d FULL JOIN facts f ON f.dim = d.id",
        "SELECT label FROM dims d WHERE NOT EXISTS (SELECT FROM facts WHERE dim = d.id AND v < 0)",
        "SELECT label FROM dims WHERE id NOT IN (SELECT dim FROM facts WHERE v < 5)",
        "SELECT id, v, (SELECT label FROM dims WHERE id = dim) FROM facts",
        """SELECT id, CASE WHEN id % 2 = 0 THEN (SELECT min(v) FROM facts WHERE dim = d.id) END
           FROM dims d""",
        """SELECT label, f.v FROM dims d
           LEFT JOIN LATERAL (SELECT v FROM facts WHERE dim = d.id ORDER BY v LIMIT 2) f ON true""",
        "SELECT dim, count(DISTINCT v), count(*) AS n FROM facts GROUP BY ROLLUP (dim)",
        "SELECT dim, v FROM facts EXCEPT ALL SELECT dim, v FROM old_facts",
        "SELECT id, sum(v) OVER (PARTITION BY dim ORDER BY id) FROM facts",
        "SELECT DISTINCT ON (dim) dim, v FROM facts ORDER BY dim, v",
        "SELECT id, v FROM facts ORDER BY id LIMIT 10",
    ],
)
def test_a_small_change_scans_no_table(db, query):
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {query}")
    db.execute("UPDATE facts SET v = -v WHERE id IN (7, 59999); DELETE FROM facts WHERE id = 9")
    db.execute("UPDATE dims SET label = 'new' WHERE id IN (8, 500)")
    tables = ["dims", "facts", "old_facts", "result"]
    stages = "SELECT storage::regclass::text FROM dynamic_table_internal.stages"
    tables += [name for (name,) in db.rows(stages)]
    tables = [table for table in tables if db.value(f"SELECT count(*) FROM {table}") > 100]

    with db.transaction():
        before = {table: sequential_scans(db, table) for table in tables}
        assert db.value("SELECT dynamic_table.refresh('result')") == "INCREMENTAL"
        assert {table: sequential_scans(db, table) for table in tables} == before
    assert db.rows_that_differ("result", query) == 0


def test_a_window_needs_no_index_on_its_source(db):
    query = "SELECT id, sum(v) OVER (PARTITION BY v % 1000 ORDER BY id) FROM facts"
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {query}")
    assert "CREATE INDEX" not in db.value("SELECT dynamic_table.explain('result')")
    db.execute("UPDATE facts SET v = v + 1 WHERE id IN (7, 59999); DELETE FROM facts WHERE id = 9")
    with db.transaction():
        before = sequential_scans(db, "facts")
        assert db.value("SELECT dynamic_table.refresh('result')") == "INCREMENTAL"
        assert sequential_scans(db, "facts") == before
    assert db.rows_that_differ("result", query) == 0


@pytest.mark.parametrize(
    ("options", "query", "expected"),
    [
        ("", "WITH t AS (SELECT dim, sum(v) FROM facts GROUP BY 1) TABLE t", ["fillfactor=90"]),
        ("", "SELECT sum(v) OVER (PARTITION BY dim) FROM facts", ["fillfactor=90"]),
        (", fillfactor = 100", "SELECT dim, sum(v) FROM facts GROUP BY 1", ["fillfactor=100"]),
        ("", "SELECT dim, v FROM facts", None),
    ],
)
def test_rows_that_are_updated_get_room_on_their_pages(db, options, query, expected):
    db.execute(f"""
        CREATE TABLE result WITH (dynamic_table.scheduler = 'disable' {options}) AS {query}""")
    assert db.value("SELECT reloptions FROM pg_class WHERE oid = 'result'::regclass") == expected


@pytest.mark.parametrize(
    ("changed", "action"),
    [("v <= 1000", "FULL"), ("v % 1000 < 300 AND v <= 3000", "INCREMENTAL")],
)
def test_auto_sees_early_how_far_a_window_reaches(db, changed, action):
    query = "SELECT id, sum(v) OVER (PARTITION BY id % 1000 ORDER BY id) FROM facts"
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {query}")
    stage = db.value("SELECT storage::oid FROM dynamic_table_internal.stages")
    db.execute(f"UPDATE facts SET v = v + 1 WHERE {changed}")
    with db.transaction():
        assert db.value("SELECT dynamic_table.refresh('result')") == action
        updated = db.value("SELECT pg_stat_get_xact_tuples_updated(%s)", stage)
    assert updated < 5000 if action == "FULL" else updated > 17000
    assert db.rows_that_differ("result", query) == 0


@pytest.mark.parametrize(
    ("query", "planned"),
    [
        ("SELECT dim, count(*), sum(v) FROM facts GROUP BY dim", False),
        ("SELECT id, v::text || '!' AS shout FROM facts WHERE dim < 50 AND v <> 7", False),
        ("SELECT id FROM facts WHERE v % 20 IN (0, 1, 2, 3, 5, 7, 11, 13, 17, 19)", False),
        # The cheaper condition must come first, as it does in the query.
        ("SELECT id FROM facts WHERE 100 / v + 1 > 2 AND v <> 0", True),
        ("SELECT id, generate_series(1, v) AS n FROM facts WHERE id < 9", True),
    ],
)
def test_a_select_over_one_input_is_not_planned(db, query, planned):
    db.execute(f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {query}")
    db.execute("UPDATE facts SET v = CASE WHEN id > 1 THEN id - 2 END WHERE id < 30")
    db.execute("""
        LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
        SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice
    """)
    assert db.value("SELECT dynamic_table.refresh('result')") == "INCREMENTAL"
    assert any("refresh of a dynamic table */" in plan for plan in db.notices) == planned
    assert db.rows_that_differ("result", query) == 0
