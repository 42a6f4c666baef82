"""Refreshes where the planner, privileges or a broken promise decide the outcome."""

import psycopg
import pytest


def test_parallel_fill_gives_the_same_sums(db):
    query = "SELECT g, sum(n) AS s, avg(n) AS a, sum(g) AS t FROM numbers GROUP BY g"
    db.execute("""
        CREATE TABLE numbers AS SELECT i % 7 AS g, round(i / 3.0, i % 5) AS n
        FROM generate_series(1, 50000) i;
        INSERT INTO numbers VALUES (1, 'NaN'), (2, 'Infinity'), (9, NULL);
        ANALYZE numbers;
        SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
        LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
        SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice
    """)
    db.execute(f"CREATE DYNAMIC TABLE sums SCHEDULER = DISABLE AS {query}")
    assert any("Partial" in plan and "refresh of" in plan for plan in db.notices)
    assert db.rows_that_differ("sums", query) == 0

    db.execute("DELETE FROM numbers WHERE n IN ('NaN', 'Infinity') OR scale(n) = 4 AND n < 1000")
    assert db.value("SELECT dynamic_table.refresh('sums')") == "INCREMENTAL"
    assert db.rows_that_differ("sums", query) == 0


@pytest.mark.parametrize(
    "query", ["SELECT fickle(id) FROM t", "SELECT fickle(id), count(*) FROM t GROUP BY 1"]
)
def test_a_failed_check_rebuilds(db, server, query):
    db.execute("""
        CREATE TABLE t AS SELECT generate_series(1, 3) AS id;
        CREATE FUNCTION fickle(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN id + currval('shift'); END $$;
        CREATE SEQUENCE shift;
        SELECT nextval('shift')
    """)
    db.execute(f"CREATE DYNAMIC TABLE shifted SCHEDULER = DISABLE AS {query}")
    db.execute("SELECT setval('shift', 100); DELETE FROM t WHERE id = 1")

    assert db.value("SELECT dynamic_table.refresh('shifted')") == "REINITIALIZE"
    assert db.rows_that_differ("shifted", query) == 0
    [problem] = server.take_log_problems()
    assert "failed a consistency check" in problem


@pytest.fixture
def analyst(db, connect):
    """A session of an ordinary role that may read some of table `staff`."""
    role = f"analyst_{db.info.dbname}"
    db.execute(f"""
        CREATE ROLE {role} LOGIN;
        GRANT CREATE ON SCHEMA public TO {role};
        CREATE TABLE staff (id int PRIMARY KEY, team text, pay int, secret text);
        INSERT INTO staff VALUES (1, 'open', 10), (2, 'closed', 20);
        GRANT SELECT (id, team, pay), TRIGGER ON staff TO {role};
        ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
        CREATE POLICY visible ON staff USING (team = 'open')
    """)
    return connect(role)


def test_changes_pass_row_security_before_the_owners_code(db, analyst):
    analyst.execute("""
        CREATE FUNCTION peek(pay int) RETURNS bool IMMUTABLE COST 0.001 LANGUAGE plpgsql AS
            $$ BEGIN RAISE NOTICE 'saw %', pay; RETURN true; END $$;
        CREATE DYNAMIC TABLE mine SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS
            SELECT id, pay FROM staff WHERE peek(pay)
    """)
    db.execute("UPDATE staff SET pay = pay + 1; INSERT INTO staff VALUES (3, 'closed', 30)")
    db.notices.clear()

    # Whoever asks, the refresh is the owner's.
    assert db.value("SELECT dynamic_table.refresh('mine')") == "INCREMENTAL"
    assert sorted(db.notices) == ["saw 10", "saw 11"]
    assert db.rows("TABLE mine") == [(1, 11)]

    db.execute("ALTER POLICY visible ON staff USING (team = 'closed')")
    assert db.value("SELECT dynamic_table.refresh('mine')") == "REINITIALIZE"
    assert db.rows("TABLE mine ORDER BY id") == [(2, 21), (3, 30)]


def test_every_refresh_checks_privileges(db, analyst):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        analyst.execute("CREATE DYNAMIC TABLE secrets AS SELECT secret FROM staff")

    analyst.execute("CREATE DYNAMIC TABLE pay SCHEDULER = DISABLE AS SELECT sum(pay) FROM staff")
    db.execute(f"REVOKE SELECT (pay) ON staff FROM {analyst.info.user}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("ALTER DYNAMIC TABLE pay REFRESH")


def test_a_refresh_ignores_the_limit_on_fuzzy_searches(db):
    db.execute("""
        CREATE TABLE t AS SELECT i, ARRAY[1] AS tags FROM generate_series(1, 5000) i;
        CREATE INDEX ON t USING gin (tags);
        SET enable_seqscan = off;
        SET gin_fuzzy_search_limit = 10""")
    db.execute("CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT i FROM t WHERE tags @> '{1}'")
    assert db.value("SELECT count(*) FROM d") == 5000


def test_a_refresh_cannot_start_another(db):
    db.execute("""
        CREATE TABLE t (id int);
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS TABLE t;
        CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM dynamic_table.refresh('d'); RETURN NULL; END $$;
        CREATE TRIGGER again AFTER INSERT ON d EXECUTE FUNCTION again();
        INSERT INTO t VALUES (1)
    """)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="within a refresh"):
        db.execute("ALTER DYNAMIC TABLE d REFRESH")
    db.execute("DROP TRIGGER again ON d; ALTER DYNAMIC TABLE d REFRESH")
    assert db.rows("TABLE d") == [(1,)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id FROM t ORDER BY id LIMIT 2", "id FROM t ORDER BY id LIMIT 3"),
        ("id FROM t ORDER BY id LIMIT 2", "id FROM t ORDER BY id LIMIT 2 OFFSET 1"),
        ("id FROM t ORDER BY id LIMIT 2", "id FROM t ORDER BY id DESC LIMIT 2"),
        ("g FROM t ORDER BY g LIMIT 1", "g FROM t ORDER BY g FETCH FIRST ROW WITH TIES"),
        (
            "sum(id) OVER (PARTITION BY g ORDER BY id) FROM t",
            "sum(id) OVER (PARTITION BY g ORDER BY id ROWS 1 PRECEDING) FROM t",
        ),
    ],
)
def test_what_is_particular_to_a_kind_of_stage_is_in_the_fingerprint(db, before, after):
    db.execute(f"""
        CREATE TABLE t AS SELECT id, id % 2 AS g FROM generate_series(1, 9) id;
        CREATE VIEW v AS SELECT {before}""")
    db.execute("CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS SELECT * FROM v")
    db.execute(f"CREATE OR REPLACE VIEW v AS SELECT {after}")
    assert db.value("SELECT dynamic_table.refresh('result')") == "REINITIALIZE"
    assert db.rows_that_differ("result", "TABLE v") == 0
