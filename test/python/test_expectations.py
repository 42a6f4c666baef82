"""Expectations count, drop or refuse the rows that violate them."""

import pytest
from psycopg import errors

from client import wait_until
from dumps import restored_copy
from freezing import define, refresh
from scheduling import FAST, listen, wait_for_rows, wait_for_state

POSITIVE = "EXPECTATION positive CHECK (n > 0) ON VIOLATION"
TABLE = "DYNAMIC TABLE t SCHEDULER = DISABLE"
IDS = "SELECT coalesce(array_agg(id ORDER BY id), '{}') FROM t"
COUNTS = "SELECT expectation, violating_rows, total_violations FROM dynamic_table.violations"
DROPPED = "SELECT expectation, dropped_row FROM dynamic_table.dropped_rows('t')"


def create(db, action, options=""):
    db.execute("CREATE TABLE s (id int PRIMARY KEY, n int); INSERT INTO s VALUES (1, 1), (2, NULL)")
    define(db, "TABLE s", options)
    db.execute(f"ALTER DYNAMIC TABLE t ADD {POSITIVE} {action}")


def violations_heard(db, heard):
    db.execute("SELECT")
    return [(n["expectation"], n["rows"]) for n in heard if n["event"] == "violation"]


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
@pytest.mark.parametrize("action", ["WARN", "DROP ROW"])
def test_violations_are_counted_and_announced_once(db, action, mode):
    heard = listen(db)
    create(db, action, f"REFRESH_MODE = {mode}")
    assert refresh(db, "INSERT INTO s VALUES (3, 0), (4, -1)") == mode
    refresh(db, "INSERT INTO s VALUES (5, 5)")
    assert db.value(IDS) == ([1, 2, 3, 4, 5] if action == "WARN" else [1, 2, 5])
    assert db.rows(COUNTS) == [("positive", 2, 2)]
    assert db.value("SELECT dynamic_table.verify('t')") == 0

    refresh(db, "UPDATE s SET n = 3 WHERE id = 3")
    assert db.rows(COUNTS) == [("positive", 1, 2)]
    assert db.rows(DROPPED) == [("positive", {"id": 4, "n": -1})] * (action != "WARN")
    assert refresh(db, "DELETE FROM s WHERE id = 4") == mode
    assert (db.value(IDS), db.rows(COUNTS)) == ([1, 2, 3, 5], [("positive", 0, 2)])
    assert violations_heard(db, heard) == [("positive", 2)]


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
def test_only_changed_rows_are_evaluated(db, mode):
    create(db, "WARN", f"REFRESH_MODE = {mode}")
    db.execute("""
        CREATE FUNCTION seen(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN RAISE NOTICE '%', $1; RETURN true; END$$;
        ALTER DYNAMIC TABLE t ADD EXPECTATION traced CHECK (seen(id))""")
    db.notices.clear()
    refresh(db, "INSERT INTO s VALUES (7, 7)")
    assert db.notices == ["7"]


@pytest.mark.parametrize("how", ["REFRESH", "REFRESH MODE FULL"])
@pytest.mark.parametrize(
    ("rule", "error", "rows"),
    [
        (f"ALTER DYNAMIC TABLE t ADD {POSITIVE} FAIL", errors.CheckViolation, 2),
        ("ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)", errors.CheckViolation, 1),
        ("CREATE UNIQUE INDEX positive ON t (n)", errors.UniqueViolation, 1),
    ],
)
def test_a_failure_keeps_the_last_good_rows(db, rule, error, rows, how):
    create(db, "WARN")
    db.execute(f"ALTER DYNAMIC TABLE t DROP EXPECTATION positive; {rule}")
    db.execute("INSERT INTO s VALUES (3, -77), (4, -77), (5, 5)")
    with pytest.raises(error, match=r"(?s)positive.*-77"):
        db.execute(f"ALTER DYNAMIC TABLE t {how}")
    assert db.value(IDS) == [1, 2]
    assert db.rows(COUNTS) == [("positive", rows, rows)]

    assert refresh(db, "UPDATE s SET n = id WHERE n < 0") == "INCREMENTAL"
    assert db.value(IDS) == [1, 2, 3, 4, 5]
    assert db.rows(f"{COUNTS} WHERE violating_rows > 0") == []


def test_a_scheduled_pipeline(db):
    heard = listen(db)
    db.execute(f"""
        CREATE TABLE s (id int, n int);
        CREATE DYNAMIC TABLE t TARGET_LAG = DOWNSTREAM {POSITIVE} DROP ROW AS TABLE s;
        CREATE DYNAMIC TABLE total {FAST} EXPECTATION small CHECK (n < 10) ON VIOLATION FAIL
            AS SELECT sum(n) AS n FROM t""")
    db.execute("INSERT INTO s VALUES (1, 1), (2, -20)")
    wait_for_rows(db, "TABLE total", [(1,)])
    db.execute("UPDATE s SET n = 20 WHERE id = 2")
    assert "Failing row contains (21)" in wait_for_state(db, "total", "FAILED", "state_message")[0]
    assert db.value("TABLE total") == 1
    wait_until(lambda: set(violations_heard(db, heard)) == {("positive", 1), ("small", 1)})


def test_adding_judges_the_stored_rows_and_dropping_brings_them_back(db):
    create(db, "WARN")
    refresh(db, "INSERT INTO s VALUES (3, 0), (4, 40)")
    with pytest.raises(errors.CheckViolation, match=r"\(4, 40\)"):
        db.execute("ALTER DYNAMIC TABLE t ADD EXPECTATION small CHECK (n < 9) ON VIOLATION FAIL")
    db.execute("""ALTER TABLE t SET (dynamic_table.add_expectation =
        'even CHECK (id % 2 = 0) ON VIOLATION DROP ROW')""")
    assert db.value(IDS) == [2, 4]
    assert refresh(db, "DELETE FROM s WHERE id = 1") == "INCREMENTAL"
    assert db.rows(f"{COUNTS} ORDER BY 1") == [("even", 1, 2), ("positive", 1, 1)]

    db.execute("ALTER TABLE t SET (dynamic_table.drop_expectation = even)")
    refresh(db)
    assert (db.value(IDS), db.rows(COUNTS)) == ([2, 3, 4], [("positive", 1, 1)])


def test_frozen_rows_are_only_counted(db):
    create(db, "WARN", "IMMUTABLE WHERE (id = 1)")
    db.execute("""
        ALTER DYNAMIC TABLE t ADD EXPECTATION a CHECK (id > 2) ON VIOLATION DROP ROW;
        ALTER DYNAMIC TABLE t ADD EXPECTATION b CHECK (id > 1) ON VIOLATION FAIL""")
    refresh(db, "TRUNCATE s")
    assert db.value(IDS) == [1]
    assert db.rows(f"{COUNTS} ORDER BY 1")[:2] == [("a", 1, 2), ("b", 1, 0)]
    db.execute("DELETE FROM t; ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    assert db.rows(f"{COUNTS} WHERE violating_rows > 0") == []


def test_show_lists_them(db):
    create(db, "DROP ROW", 'EXPECTATION "Is small" CHECK (n < 9)')
    db.execute("CREATE DYNAMIC TABLE unchecked AS SELECT 1")
    assert db.column("SHOW DYNAMIC TABLES", "expectations") == [
        '"Is small" CHECK (n < 9) ON VIOLATION WARN, positive CHECK (n > 0) ON VIOLATION DROP ROW',
        None,
    ]


def check_dropping(db):
    refresh(db)
    assert refresh(db, "INSERT INTO s VALUES (4, -4), (5, 5)") == "INCREMENTAL"
    assert db.value(IDS) == [1, 2, 5]
    assert db.value("SELECT violating_rows FROM dynamic_table.violations WHERE name = 't'") == 2
    assert len(db.rows(DROPPED)) == 2


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t RENAME n TO m",
        "ALTER TABLE s ALTER n TYPE numeric",
        f"CREATE OR REPLACE {TABLE} AS SELECT 'x' AS extra, n, id FROM s",
        f"CREATE OR ALTER {TABLE} AS TABLE s",
        f"CREATE OR ALTER {TABLE} {POSITIVE.replace('> 0', '>= 1')} DROP ROW AS TABLE s",
        "SELECT dynamic_table.execute(dynamic_table.get_ddl('t'))",
        "CREATE TABLE ddl AS SELECT dynamic_table.get_ddl('t'); DROP TABLE t;"
        " SELECT dynamic_table.execute(get_ddl) FROM ddl",
        "ALTER TABLE t RENAME TO original; CREATE DYNAMIC TABLE t CLONE original",
    ],
)
def test_expectations_outlast(db, change):
    create(db, "DROP ROW")
    refresh(db, "INSERT INTO s VALUES (3, 0)")
    db.execute(change)
    check_dropping(db)


def test_expectations_outlast_a_restore(server, db):
    create(db, "DROP ROW")
    refresh(db, "INSERT INTO s VALUES (3, 0)")
    with restored_copy(server, db) as restored:
        check_dropping(restored)


@pytest.mark.parametrize("action", ["DROP ROW", "FAIL"])
def test_a_new_query_does_not_drop_an_expectation_that_keeps_rows_out(db, action):
    create(db, action)
    renamed = "SELECT id, n AS m FROM s"
    with pytest.raises(errors.DependentObjectsStillExist, match='"positive" does not fit'):
        define(db, renamed, "", "CREATE OR REPLACE")
    define(db, renamed, "EXPECTATION positive CHECK (m > 0)", "CREATE OR REPLACE")
    assert db.rows(COUNTS) == [("positive", 0, 0)]


def test_a_warning_that_no_longer_fits_is_dropped(db):
    create(db, "WARN")
    define(db, "SELECT id FROM s", "", "CREATE OR REPLACE")
    assert any(notice.startswith('expectation "positive" does not fit') for notice in db.notices)
    assert db.rows(COUNTS) == []


def test_a_replaced_function_judges_every_row_again(db):
    create(db, "WARN")
    db.execute(f"""
        CREATE FUNCTION fine(int) RETURNS bool IMMUTABLE RETURN $1 = 1;
        ALTER DYNAMIC TABLE t ADD EXPECTATION e CHECK (fine(id)) ON VIOLATION DROP ROW;
        ALTER DYNAMIC TABLE t SET {FAST}""")
    wait_for_state(db, "t", "SUCCEEDED' AND refresh_action = 'NO_DATA")
    db.execute("CREATE OR REPLACE FUNCTION fine(int) RETURNS bool IMMUTABLE RETURN $1 = 2")
    wait_for_rows(db, IDS, [([2],)])


def test_the_clock_can_warn_or_fail_but_not_drop(db):
    db.execute("CREATE TABLE s (at timestamptz)")
    past = "EXPECTATION past CHECK (at <= now()) ON VIOLATION"
    with pytest.raises(errors.InvalidObjectDefinition):
        define(db, "TABLE s", f"{past} DROP ROW")
    define(db, "TABLE s", f"{past} WARN")
    refresh(db, "INSERT INTO s VALUES (now()), ('infinity')")
    assert db.rows(COUNTS) == [("past", None, 1)]
    with pytest.raises(errors.CheckViolation, match="infinity"):
        define(db, "TABLE s", f"{past} FAIL", "CREATE OR ALTER")


def test_bad_statements(db):
    create(db, "WARN")
    for action, error in [
        (f"ADD {POSITIVE} FAIL", errors.DuplicateObject),
        (f"ADD {POSITIVE} DROP", errors.SyntaxError),
        ("ADD EXPECTATION CHECK (true)", errors.SyntaxError),
        ("ADD EXPECTATION e CHECK (missing)", errors.UndefinedColumn),
        ("ADD EXPECTATION e CHECK (n IN (SELECT 1))", errors.FeatureNotSupported),
        ("DROP EXPECTATION missing", errors.UndefinedObject),
    ]:
        with pytest.raises(error):
            db.execute(f"ALTER DYNAMIC TABLE t {action}")
    with pytest.raises(errors.SyntaxError):
        db.execute("ALTER TABLE t SET (dynamic_table.add_expectation = 'e CHECK (true); SELECT')")
    db.execute("ALTER DYNAMIC TABLE t DROP EXPECTATION IF EXISTS missing")
    assert db.rows(COUNTS) == [("positive", 0, 0)]


@pytest.mark.parametrize("clause", ["ADD EXPECTATION e CHECK (*)", "SET IMMUTABLE WHERE (*)"])
def test_a_star_is_no_condition(db, clause):
    create(db, "WARN")
    with pytest.raises(errors.SyntaxError, match="one expression"):
        db.execute(f"ALTER DYNAMIC TABLE t {clause}")


def test_rows_are_shown_only_to_the_owner(db, role):
    owner, operator = role("owner"), role("operator")
    db.execute(f"""
        CREATE TABLE s AS VALUES (1, -1), (2, -2);
        ALTER TABLE s ENABLE ROW LEVEL SECURITY;
        CREATE POLICY first ON s USING (column1 <> 2);
        GRANT SELECT, TRIGGER ON s TO {owner.name}""")
    define(owner, "SELECT column1 AS id, column2 AS n FROM s", f"{POSITIVE} DROP ROW")
    assert db.rows(DROPPED) == [("positive", {"id": 1, "n": -1})]
    assert operator.rows(COUNTS) == []

    owner.execute(f"""
        GRANT OPERATE ON DYNAMIC TABLE t TO {operator.name};
        ALTER DYNAMIC TABLE t ADD EXPECTATION small CHECK (n < 9) ON VIOLATION FAIL""")
    for sql in (DROPPED, "ALTER DYNAMIC TABLE t DROP EXPECTATION small"):
        with pytest.raises(errors.InsufficientPrivilege):
            operator.execute(sql)
    db.execute("INSERT INTO s VALUES (3, 12345)")
    with pytest.raises(errors.CheckViolation) as error:
        refresh(operator)
    assert "12345" not in str(error.value)
    assert operator.rows(f"{COUNTS} ORDER BY 1") == [("positive", 1, 1), ("small", 1, 1)]


def test_a_transaction_announces_only_what_it_commits(db):
    heard = listen(db)
    create(db, "WARN")
    db.execute("""
        BEGIN; INSERT INTO s VALUES (3, 0); ALTER DYNAMIC TABLE t REFRESH;
        SAVEPOINT p; INSERT INTO s VALUES (4, 0), (5, 0); ALTER DYNAMIC TABLE t REFRESH;
        ROLLBACK TO p; COMMIT""")
    db.execute("""
        BEGIN; INSERT INTO s VALUES (4, 0), (5, 0); ALTER DYNAMIC TABLE t REFRESH;
        PREPARE TRANSACTION 'violating'""")
    db.execute("ROLLBACK PREPARED 'violating'")
    assert violations_heard(db, heard) == [("positive", 1)]


def test_predicates_follow_and_protect_what_they_name(db):
    db.execute("""
        CREATE SCHEMA lib;
        CREATE TYPE lib.state AS ENUM ('open', 'closed');
        CREATE FUNCTION lib.fine(int) RETURNS bool IMMUTABLE RETURN $1 > 0;
        CREATE TABLE s AS SELECT 1 AS id, 'closed'::lib.state;
        ALTER TABLE s ADD PRIMARY KEY (id)""")
    options = "IMMUTABLE WHERE (state = 'closed') EXPECTATION e CHECK (lib.fine(id))"
    define(db, "TABLE s", f"{options} ON VIOLATION DROP ROW")
    db.execute("""
        ALTER FUNCTION lib.fine RENAME TO good;
        ALTER TYPE lib.state RENAME VALUE 'closed' TO 'done';
        ALTER TYPE lib.state RENAME VALUE 'open' TO 'closed';
        ALTER SCHEMA lib RENAME TO library""")
    refresh(db, "TRUNCATE s; INSERT INTO s VALUES (0, 'closed'), (2, 'closed')")
    assert db.value(IDS) == [1, 2]
    assert "CHECK (library.good(id))" in db.value("SELECT dynamic_table.get_ddl('t')")

    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute("DROP FUNCTION library.good")
    db.execute("ALTER DYNAMIC TABLE t DROP EXPECTATION e; DROP FUNCTION library.good")
