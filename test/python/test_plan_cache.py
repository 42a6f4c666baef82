"""A session keeps a table's plan, but never past a change that could alter it."""

import pytest
from psycopg import errors

from refreshing import create, create_incremental, refresh, refreshed_rows
from scheduling import wait_for_match

COMPILED = "SELECT pg_stat_get_xact_numscans('dynamic_table_internal.bindings_pkey'::regclass)"
CACHED = """SELECT count(*), sum(total_bytes) FROM pg_backend_memory_contexts
    WHERE name = 'dynamic table plan' """


def warm(db, name="result"):
    """Refreshes until a refresh has not read the stored query."""
    for _ in range(3):
        with db.transaction():
            before = db.value(COMPILED)
            refresh(db, name)
            if db.value(COMPILED) == before:
                return
    pytest.fail("every refresh compiled the query")


SETUP = """
    CREATE TYPE shade AS ENUM ('red');
    CREATE TABLE t (id int, shade shade) PARTITION BY LIST (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 3);
    CREATE TABLE t2 AS SELECT 2 AS id, 'red'::shade AS shade;
    INSERT INTO t VALUES (1, 'red');
    CREATE VIEW v AS SELECT * FROM t;
    CREATE SCHEMA early; CREATE SCHEMA late; SET search_path = public, early, late;
    CREATE FUNCTION late.g(int) RETURNS int IMMUTABLE RETURN $1;
    CREATE DOMAIN late.short AS varchar(3);
    CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT g($1)';
    CREATE FUNCTION cut(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
        AS $$DECLARE r text; BEGIN SELECT $1::short INTO r; RETURN r; END$$"""
QUERY = "SELECT f(id), shade::text FROM v"

CHANGES = {
    "view": ("CREATE OR REPLACE VIEW v AS SELECT * FROM t WHERE id > 1", []),
    "function": (
        "CREATE OR REPLACE FUNCTION late.g(int) RETURNS int IMMUTABLE RETURN 7",
        [(7, "red")],
    ),
    "label": ("ALTER TYPE shade RENAME VALUE 'red' TO 'pink'", [(1, "pink")]),
    "partition": ("ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)", [(1, "red"), (2, "red")]),
    "swap": (
        "ALTER VIEW v RENAME TO old; ALTER TABLE t2 RENAME TO v",
        [(2, "red")],
    ),
    "query": (
        "CREATE OR ALTER DYNAMIC TABLE result SCHEDULER = DISABLE AS SELECT 5 AS f, 'x' AS shade",
        [(5, "x")],
    ),
    "trigger": (
        "ALTER TABLE t1 DISABLE TRIGGER ALL; INSERT INTO t VALUES (3, 'red')",
        [(1, "red"), (3, "red")],
    ),
}


@pytest.mark.parametrize("where", ["here", "elsewhere"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_ends_the_plan(db, connect, change, where):
    sql, expected = CHANGES[change]
    db.execute(SETUP)
    create(db, query=QUERY)
    warm(db)
    (db if where == "here" else connect()).execute(sql)
    assert refreshed_rows(db) == expected
    warm(db)
    assert refreshed_rows(db) == expected


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO s; COMMIT"])
@pytest.mark.parametrize("change", CHANGES)
def test_so_does_its_rollback(db, change, undo):
    sql, expected = CHANGES[change]
    db.execute(SETUP)
    create(db, query=QUERY)
    db.execute(f"BEGIN; SAVEPOINT s; {sql}")
    warm(db)
    assert refreshed_rows(db) == expected
    db.execute(f"{undo}; INSERT INTO t VALUES (3, 'red')")
    assert refresh(db) == "INCREMENTAL"
    assert db.rows("TABLE result ORDER BY 1") == [(1, "red"), (3, "red")]


def test_so_does_a_type_that_hides_another_from_a_function(db, connect):
    db.execute(SETUP)
    create(db, query="SELECT cut(id || 'abcd') FROM t")
    warm(db)
    connect().execute("CREATE DOMAIN early.short AS varchar(2)")
    db.execute("DISCARD PLANS")
    assert refreshed_rows(db) == [("1a",)]


def test_so_does_a_new_default_for_a_setting(db, connect):
    default = f"ALTER DATABASE {db.info.dbname} SET app.level = "
    db.execute(f"{default} 1; SET app.level = 1")
    db.execute("""CREATE FUNCTION level() RETURNS text IMMUTABLE LANGUAGE plpgsql
        AS $$BEGIN RETURN current_setting('app.level'); END$$""")
    create(db, query="SELECT level()")
    for level in "123":
        connect().execute(default + level)
        assert refreshed_rows(db) == [(level,)]


@pytest.mark.parametrize("revoke", ["SELECT ON t FROM {group}", "{group} FROM {owner}"])
def test_so_does_a_lost_privilege(db, connect, role, revoke):
    owner, group = role("owner").name, role("readers").name
    db.execute(f"CREATE TABLE t (id int); GRANT ALL ON t TO {group}; GRANT {group} TO {owner}")
    create(db, query="TABLE t")
    db.execute(f"ALTER TABLE result OWNER TO {owner}")
    warm(db)
    connect().execute(f"REVOKE {revoke.format(owner=owner, group=group)}")
    with pytest.raises(errors.InsufficientPrivilege):
        refresh(db)


@pytest.mark.parametrize("scheduled", [False, True], ids=["manual", "scheduled"])
def test_a_limit_that_a_function_reads_from_a_table(db, scheduled):
    """Compiling replaces the call by its result, and nothing captures the table."""
    db.execute("""
        CREATE TABLE t AS SELECT generate_series(1, 5) AS id; CREATE TABLE size AS SELECT 1 AS n;
        CREATE FUNCTION how_many() RETURNS int IMMUTABLE LANGUAGE sql AS 'TABLE size'""")
    options = "TARGET_LAG = '100 ms'" if scheduled else "SCHEDULER = DISABLE"
    create(db, query="SELECT id FROM t ORDER BY id LIMIT how_many()", options=options)
    for n in (2, 3):
        db.execute(f"UPDATE size SET n = {n}")
        if scheduled:
            wait_for_match(db, "result", f"SELECT generate_series(1, {n})")
        else:
            assert len(refreshed_rows(db)) == len(refreshed_rows(db)) == n


@pytest.mark.parametrize(
    "body",
    [
        "RETURN $1 % 'table'",
        "LANGUAGE sql AS $$SELECT $1 % 'table'$$",
        "LANGUAGE plpgsql AS $$BEGIN RETURN $1 % 'table'; END$$",
    ],
    ids=["standard", "sql", "plpgsql"],
)
@pytest.mark.parametrize("cached", [False, True], ids=["compiled", "cached"])
def test_a_library_does_not_bring_in_the_sessions_setting(db, connect, body, cached):
    db.execute(f"""
        CREATE EXTENSION pg_trgm; CREATE TABLE words AS SELECT 'table' AS word;
        CREATE FUNCTION alike(text) RETURNS bool IMMUTABLE {body}""")
    create_incremental(db, "result", "SELECT word FROM words WHERE alike(word)")
    without_library = connect()
    if cached:
        warm(without_library)
    without_library.execute("SET pg_trgm.similarity_threshold = 0.01")
    db.execute("INSERT INTO words VALUES ('tablets'), ('stab')")
    assert refreshed_rows(without_library) == [("table",), ("tablets",)]


def test_the_action_of_a_foreign_key_does_not_lift_forced_row_security(connect, role):
    owner = role("owner")
    owner.execute("""
        CREATE TABLE t AS SELECT generate_series(1, 2) AS id; CREATE POLICY p ON t USING (id = 1);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
        INSERT INTO child VALUES (1); CREATE TABLE seen (id int);
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN INSERT INTO seen TABLE result; RETURN OLD; END$$;
        CREATE TRIGGER look BEFORE DELETE ON child FOR EACH ROW EXECUTE FUNCTION look()""")
    create(owner, query="TABLE t")
    reader = connect(owner.name)
    reader.execute("SET dynamic_table.max_staleness = 0; DELETE FROM parent")
    assert reader.rows("TABLE seen") == reader.rows("TABLE result") == [(1,)]


def test_the_cache_is_bounded(db):
    columns = ", ".join(f"sum(id + {i}) AS c{i}" for i in range(60))
    db.execute("CREATE TABLE t (id int)")
    names = [f"d{i}" for i in range(40)]
    for name in names:
        create_incremental(db, name, f"SELECT {columns} FROM t")
    for name in names:
        warm(db, name)
    [(count, size)] = db.rows(CACHED)
    assert 1 < count < len(names)
    assert size <= 16 * 1024 * 1024
