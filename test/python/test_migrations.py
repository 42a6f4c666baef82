"""What migration tools do to sources. Afterwards a table must equal its query as typed."""

import re

import pytest
from psycopg import errors

from dumps import restore_in_place
from refreshing import create, refresh, refreshed_rows


def migrate(db, script, at_once=True):
    for statements in [script] if at_once else script.split(";"):
        db.execute(statements)


def create_all(db, queries):
    for number, query in enumerate(queries):
        create(db, f"d{number}", query, "SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL")


def check_all(db, queries, write):
    """Once after the migration, and once more after a change that must be incremental."""
    for actions in (None, ("INCREMENTAL", "NO_DATA")):
        for number, query in enumerate(queries):
            action = refresh(db, f"d{number}")
            assert actions is None or action in actions, query
            assert db.rows_that_differ(f"d{number}", query) == 0, query
        db.execute(write)


def stages(db):
    existing = """
        SELECT oid::regclass FROM dynamic_table_internal.stages JOIN pg_class ON oid = storage"""
    return [name for (name,) in db.rows(existing)]


ENUM = """
    CREATE TYPE st AS ENUM ('new', 'done', 'unused');
    CREATE TABLE t (id int, s st DEFAULT 'new', tags st[]);
    CREATE TABLE u (s st, label text);
    INSERT INTO t VALUES (1, 'new', '{new}'), (2, 'done', '{new,done}');
    INSERT INTO u VALUES ('new', 'N'), ('done', 'D')"""

RETYPE = """
    ALTER TABLE t ALTER s DROP DEFAULT;
    ALTER TABLE t ALTER s TYPE {0} USING s::text::{0};
    ALTER TABLE t ALTER tags TYPE {0}[] USING tags::text::{0}[];
    ALTER TABLE u ALTER s TYPE {0} USING s::text::{0}""".format

LABELS = "AS ENUM ('done', 'new', 'late')"

REPLACEMENTS = {
    "alembic": f"""
        ALTER TYPE st RENAME TO st_old; CREATE TYPE st {LABELS}; {RETYPE("st")};
        DROP TYPE st_old""",
    "prisma": f"""
        CREATE TYPE st_new {LABELS}; {RETYPE("st_new")};
        ALTER TYPE st RENAME TO st_old; ALTER TYPE st_new RENAME TO st; DROP TYPE st_old""",
    "rails": f"""
        CREATE TYPE st_new {LABELS}; {RETYPE("st_new")};
        DROP TYPE st; ALTER TYPE st_new RENAME TO st""",
    "by way of text": f"""
        {RETYPE("text")}; DROP TYPE st; CREATE TYPE st {LABELS}; {RETYPE("st")}""",
}


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("tool", REPLACEMENTS)
def test_an_enum_type_is_replaced(db, tool, at_once):
    queries = [
        "SELECT s, count(*) FROM t GROUP BY s",
        "SELECT id FROM t WHERE s = 'done' OR s > 'done'",
        "SELECT * FROM t WHERE s IN ('done', 'new') AND 'new' = ANY (tags) AND tags <> '{}'",
        "SELECT id, s, label FROM t JOIN u USING (s)",
        "SELECT id, CASE s WHEN 'new' THEN 'done' ELSE s END AS next, coalesce(s, 'new') FROM t",
        "SELECT sum(n) FROM (SELECT tags, max(s), count(*) AS n FROM t GROUP BY tags) g",
        "SELECT s, count FROM d0 WHERE s <> 'new'",
    ]
    if tool in ("alembic", "prisma"):  # The others drop a type that this one names.
        queries.append("SELECT id, s FROM t WHERE s = 'done'::st")
    db.execute(ENUM)
    create_all(db, queries)
    db.execute("INSERT INTO t VALUES (3, 'unused', '{unused}'); DELETE FROM t WHERE id = 3")
    migrate(db, REPLACEMENTS[tool], at_once)
    if tool != "by way of text":
        assert db.rows("SELECT s::text, count FROM d0 ORDER BY 1") == [("done", 1), ("new", 1)]
    check_all(db, queries, "INSERT INTO t VALUES (4, 'late', '{new}'), (5, 'done', '{new}')")


@pytest.mark.parametrize("tool", REPLACEMENTS)
@pytest.mark.parametrize("cast", ["", "::st"])
def test_frozen_rows_and_expectations_follow_to_the_new_enum_type(db, tool, cast):
    db.execute(f"{ENUM}; ALTER TABLE t ADD PRIMARY KEY (id)")
    create(
        db,
        query="SELECT id, s, tags FROM t",
        options=f"SCHEDULER = DISABLE IMMUTABLE WHERE (s = 'done'{cast})",
    )
    db.execute(f"""
        ALTER DYNAMIC TABLE result
            ADD EXPECTATION known CHECK (s IN ('new'{cast}, 'done')) ON VIOLATION DROP ROW;
        DELETE FROM t WHERE id = 2""")
    migrate(db, REPLACEMENTS[tool])
    db.execute("INSERT INTO t VALUES (3, 'new'), (4, 'late'), (5, 'done')")
    refresh(db)
    assert db.rows("SELECT id, s::text, tags::text FROM result ORDER BY id") == [
        (1, "new", "{new}"),
        (2, "done", "{new,done}"),
        (3, "new", None),
    ]


def test_a_frozen_row_keeps_a_label_that_is_being_removed(db):
    db.execute(f"{ENUM}; INSERT INTO t VALUES (0, 'unused')")
    create(db, query="SELECT id, s FROM t", options="SCHEDULER = DISABLE IMMUTABLE WHERE (id < 1)")
    db.execute("DELETE FROM t WHERE id = 0")
    with pytest.raises(errors.DependentObjectsStillExist, match="column s of table result"):
        migrate(db, REPLACEMENTS["alembic"])
    assert db.rows("SELECT s FROM result WHERE id = 0") == [("unused",)]


WAYS_TO_RETYPE = {
    "alter": "ALTER TABLE t ALTER s TYPE {0}",
    "new table": """
        CREATE TABLE n AS SELECT id, s::{0}, other FROM t;
        ALTER TABLE t RENAME TO old; ALTER TABLE n RENAME TO t; DROP TABLE old""",
    "new column": """
        ALTER TABLE t ADD n {0}; UPDATE t SET n = s;
        ALTER TABLE t RENAME s TO old; ALTER TABLE t RENAME n TO s; ALTER TABLE t DROP old""",
    "cascade": """
        CREATE TABLE n AS SELECT id, s::{0}, other FROM t;
        DROP TABLE t CASCADE; ALTER TABLE n RENAME TO t""",
}

COMPARISONS = [
    "SELECT id FROM t WHERE s = 'ann'",
    "SELECT id FROM t WHERE s IN ('ann', 'bob') AND s NOT IN ('BOB', 'x')",
    "SELECT id, s LIKE 'a%' AS a, replace(s, 'a', '-'), s BETWEEN 'ann' AND 'ann' AS b FROM t",
    "SELECT id, CASE s WHEN 'ann' THEN 1 END AS c, s IS DISTINCT FROM 'bob' AS d FROM t",
    "SELECT count(DISTINCT s) AS n, count(nullif(s, 'ann')) FROM t",
    "SELECT id FROM t WHERE s::text = 'ann' AND other > -1",
    "SELECT id FROM t WHERE s = ANY (ARRAY['ann']) OR s = 'bob'::text",
]


@pytest.fixture
def people(db):
    db.execute("""
        CREATE SCHEMA app; SET search_path = app; CREATE EXTENSION citext;
        CREATE TABLE t (id int, s varchar(20), other int);
        INSERT INTO t VALUES (1, 'ann', 0), (2, 'Ann', 0), (3, 'bob', 0), (4, 'Bob', 0)""")


@pytest.mark.parametrize("way", WAYS_TO_RETYPE)
def test_a_column_becomes_citext_and_varchar_again(server, db, people, way):
    queries = [*COMPARISONS, "SELECT id, s::text AS shown FROM t WHERE s = 'ann'"]
    create_all(db, queries)
    for new_type in ("citext", "varchar", "citext"):
        migrate(db, WAYS_TO_RETYPE[way].format(new_type))
        check_all(db, queries, "INSERT INTO t (id, s, other) VALUES (5, 'ANN', 0)")
        if way == "alter":
            restore_in_place(server, db)
    migrate(db, WAYS_TO_RETYPE[way].format("text"))
    check_all(db, queries, "DROP EXTENSION IF EXISTS citext")


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("column", ["s", "nick"])
def test_a_column_is_retyped_after_renames(server, db, people, column, restored):
    queries = [*COMPARISONS, "SELECT id FROM t WHERE s = 'ann' AND id > length('ann'::varchar) - 9"]
    if column == "s":
        queries.append("SELECT id, s::text = 'ann'::text AS exact FROM t WHERE s = 'ann'")
    create_all(db, queries)
    db.execute("ALTER TABLE t RENAME TO people")
    db.execute("CREATE TABLE t (LIKE people)")
    if column != "s":
        db.execute(f"ALTER TABLE people RENAME s TO {column}")
    if restored:
        restore_in_place(server, db)
    queries = [re.sub(r"\bs\b", column, q.replace("FROM t", "FROM people")) for q in queries]
    for new_type in ("citext", "varchar"):
        db.execute(f"ALTER TABLE people ALTER {column} TYPE {new_type}")
        check_all(db, queries, "INSERT INTO people VALUES (5, 'ANN', 0)")


def test_retyping_keeps_the_meaning_of_constants(db, connect):
    db.execute("""
        SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'ISO, DMY';
        CREATE TABLE t (id int, at timestamptz);
        INSERT INTO t VALUES (1, '2024-02-01 23:00'), (2, '2024-02-02 01:00')""")
    create_all(db, [f"SELECT {list_} FROM t WHERE at >= '02/02/2024'" for list_ in ("id", "*")])
    create(db, "moment", "SELECT id, timestamptz 'now' AS created FROM t WHERE id = 1")
    before = db.rows("TABLE moment")
    connect().execute("""
        ALTER TABLE t ADD extra int;
        ALTER TABLE t ALTER id TYPE bigint,
            ALTER at TYPE timestamp USING at AT TIME ZONE 'Asia/Tokyo'""")
    assert [row[0] for table in ("d0", "d1") for row in refreshed_rows(db, table)] == [2, 2]
    assert refreshed_rows(db, "moment") == before


def test_a_constant_runs_no_strangers_check(db, role):
    db.execute("""
        CREATE TABLE t AS SELECT 1 AS id;
        CREATE FUNCTION f(int, text) RETURNS int IMMUTABLE RETURN $1""")
    create(db, query="SELECT f(id, '{1}') FROM t")
    db.execute("DROP FUNCTION f CASCADE")
    role("stranger").execute("""
        CREATE SEQUENCE calls;
        CREATE DOMAIN d AS int CHECK (nextval('calls') > 0);
        CREATE FUNCTION f(int, d[]) RETURNS int IMMUTABLE RETURN $1""")
    with pytest.raises(errors.InsufficientPrivilege, match="cannot bind"):
        refresh(db)
    assert not db.value("SELECT is_called FROM calls")


SWAPPED = """
    CREATE TYPE st AS ENUM ('a', 'b');
    CREATE TYPE pair AS (x int, y int);
    CREATE TABLE s (id int, amount int, count int, st st, p pair, word text) PARTITION BY LIST (st);
    CREATE TABLE part PARTITION OF s DEFAULT;
    CREATE TABLE names AS SELECT i AS id, 'n' || i AS name FROM generate_series(1, 30) i;
    CREATE VIEW v AS SELECT 1 AS one, 2 AS two FROM names;
    CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 + 1;
    CREATE FUNCTION f(numeric) RETURNS int IMMUTABLE RETURN -1;
    CREATE DOMAIN short AS varchar(2);
    CREATE COLLATION sorting FROM "C";
    CREATE TEXT SEARCH CONFIGURATION site (COPY = simple);
    CREATE SCHEMA lib; CREATE FUNCTION lib.g(int) RETURNS int IMMUTABLE RETURN 1;
    INSERT INTO s VALUES (1, 10, 7, 'a', (1, 2), 'dogs'), (2, 20, 8, 'b', (3, 4), 'cats')"""

SWAPS = {
    "rename and rename": (
        """ALTER TABLE s ADD wider bigint; UPDATE s SET wider = amount + 1;
        ALTER TABLE s RENAME amount TO former; ALTER TABLE s RENAME wider TO amount;
        ALTER TABLE s DROP former""",
        "SELECT sum(amount) FROM s",
        "SELECT id, amount FROM (SELECT id, amount FROM part) q",
    ),
    "rename and add": (
        """ALTER TABLE s RENAME count TO former; ALTER TABLE s ADD count int DEFAULT 3;
        ALTER TABLE s DROP former""",
        "SELECT s.count FROM s",
    ),
    "exchange": (
        """ALTER TABLE s RENAME amount TO tmp; ALTER TABLE s RENAME count TO amount;
        ALTER TABLE s RENAME tmp TO count""",
        "SELECT amount - count AS difference FROM s",
        "SELECT amount FROM s",
        "SELECT count FROM s",
    ),
    "joined key": (
        """ALTER TABLE s ADD id_new bigint; UPDATE s SET id_new = id + 10;
        ALTER TABLE s RENAME id TO id_old; ALTER TABLE s RENAME id_new TO id;
        ALTER TABLE s DROP id_old""",
        "SELECT id, name FROM s JOIN names USING (id)",
        "SELECT id, name FROM names NATURAL JOIN s",
    ),
    "savepoints": (
        """BEGIN; ALTER TABLE s RENAME amount TO former;
        SAVEPOINT a; ALTER TABLE s ADD amount int; ROLLBACK TO a;
        ALTER TABLE s ADD amount int DEFAULT 4; ALTER TABLE s DROP former; COMMIT""",
        "SELECT amount FROM s",
    ),
    "view": (
        "ALTER VIEW v RENAME one TO three; ALTER VIEW v RENAME two TO one",
        "SELECT sum(one) FROM v",
    ),
    "attribute": (
        "ALTER TYPE pair RENAME ATTRIBUTE x TO z; ALTER TYPE pair RENAME ATTRIBUTE y TO x",
        "SELECT (p).x FROM s",
    ),
    "function": (
        """ALTER FUNCTION f(int) RENAME TO f_old; CREATE TABLE unrelated ();
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 + 2; DROP FUNCTION f_old""",
        "SELECT f(amount) FROM s",
    ),
    "schema": (
        """CREATE SCHEMA next; CREATE FUNCTION next.g(int) RETURNS int IMMUTABLE RETURN 2;
        ALTER SCHEMA lib RENAME TO old; ALTER SCHEMA next RENAME TO lib;
        DROP FUNCTION old.g""",
        "SELECT lib.g(amount) FROM s",
    ),
    "type": (
        """ALTER DOMAIN short RENAME TO old; CREATE DOMAIN short AS varchar(3);
        DROP DOMAIN old""",
        "SELECT word::short FROM s",
    ),
    "label": (
        "ALTER TYPE st RENAME VALUE 'a' TO 'c'; ALTER TYPE st RENAME VALUE 'b' TO 'a'",
        "SELECT id FROM s WHERE st = 'a'",
    ),
    "collation": (
        """ALTER COLLATION sorting RENAME TO old; CREATE COLLATION sorting FROM "POSIX";
        DROP COLLATION old""",
        "SELECT count(*) FROM (SELECT DISTINCT word COLLATE sorting FROM s) q",
    ),
    "text search": (
        """ALTER TEXT SEARCH CONFIGURATION site RENAME TO old;
        CREATE TEXT SEARCH CONFIGURATION site (COPY = english);
        DROP TEXT SEARCH CONFIGURATION old""",
        "SELECT to_tsvector('site', word) FROM s",
    ),
}


@pytest.mark.parametrize("swap", SWAPS)
def test_a_name_that_is_taken_again_is_bound(db, swap):
    script, *queries = SWAPS[swap]
    db.execute(SWAPPED)
    create_all(db, queries)
    migrate(db, script)
    assert 'a name in the query of dynamic table "d0" was taken over' in db.notices
    check_all(db, queries, "INSERT INTO s TABLE s")


def test_lone_renames_are_followed_beside_a_swap(db):
    db.execute(SWAPPED)
    create(db, query="SELECT id, f(amount), word FROM s WHERE st = 'a'")
    db.execute("""
        ALTER TABLE s RENAME word TO noun; ALTER TABLE s RENAME amount TO former;
        ALTER TABLE s RENAME id TO key; ALTER FUNCTION f(int) RENAME TO h;
        ALTER TYPE st RENAME VALUE 'a' TO 'c'; ALTER TABLE s RENAME TO source;
        ALTER TABLE source ADD amount int DEFAULT 4; ALTER TABLE source DROP former""")
    assert refreshed_rows(db) == [(1, 5, "dogs")]
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute("ALTER TABLE source DROP amount")


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; ALTER TABLE s RENAME amount TO former; COMMIT; ALTER TABLE s ADD amount int",
        "ALTER TABLE s RENAME amount TO former; ALTER TABLE s RENAME former TO amount",
        "ALTER FUNCTION f(int) RENAME TO h; CREATE TABLE unrelated ()",
        """BEGIN; SAVEPOINT a; ALTER TABLE s RENAME amount TO x; ALTER TABLE s RENAME x TO y;
        ROLLBACK TO a; ALTER TABLE s ADD x int; COMMIT""",
    ],
    ids=["later transaction", "own name again", "overload", "rolled back"],
)
def test_what_is_not_a_swap(db, script):
    db.execute(SWAPPED)
    create(db, query="SELECT f(amount) FROM s")
    db.execute(script)
    assert not [notice for notice in db.notices if "taken over" in notice]
    assert refreshed_rows(db) == [(11,), (21,)]


@pytest.mark.parametrize("suffix", ["", "2"], ids=["and back", "and on"])
@pytest.mark.parametrize(
    ("rename", "used", "other"),
    [
        ("ALTER TABLE {} RENAME TO {}", "s", "twin"),
        ("ALTER TABLE s RENAME {} TO {}", "amount", "count"),
        ("ALTER FUNCTION {}(int) RENAME TO {}", "f", "g"),
        ("ALTER TYPE st RENAME VALUE '{}' TO '{}'", "a", "b"),
    ],
    ids=["table", "column", "function", "label"],
)
def test_two_objects_pass_through_one_temporary_name(db, rename, used, other, suffix):
    db.execute(SWAPPED)
    db.execute("CREATE TABLE twin (LIKE s); CREATE FUNCTION g(int) RETURNS int IMMUTABLE RETURN 0")
    create(db, query="SELECT f(amount) FROM s WHERE st = 'a'")
    steps = [pair for name in (used, other) for pair in [(name, "tmp"), ("tmp", name + suffix)]]
    db.execute("; ".join(rename.format(*pair) for pair in steps))
    assert refreshed_rows(db) == [(11,)]


@pytest.mark.parametrize(
    ("rename", "used", "other", "expected"),
    [
        ("ALTER TABLE {} RENAME TO {}", "s", "twin", [(5,)]),
        ("ALTER TABLE s RENAME {} TO {}", "amount", "count", [(7,), (8,)]),
    ],
    ids=["table", "column"],
)
def test_a_swap_after_a_round_trip(db, rename, used, other, expected):
    db.execute(SWAPPED)
    db.execute("CREATE TABLE twin AS SELECT 5 AS amount")
    create(db, query="SELECT amount FROM s")
    steps = [(used, "tmp"), ("tmp", used), (used, "tmp"), (other, used)]
    db.execute("; ".join(rename.format(*pair) for pair in steps))
    assert refreshed_rows(db) == expected


LATEST = "(SELECT DISTINCT ON (k) k, {} AS last FROM t ORDER BY k, id DESC) s".format


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD w int DEFAULT 7",
        "ALTER TABLE t ADD w serial",
        "ALTER TABLE t ALTER v TYPE text",
        "ALTER TABLE t DROP v",
        "ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED",
        "DELETE FROM t WHERE q < 0; ALTER DOMAIN qty ADD CHECK (VALUE > 0)",
    ],
)
def test_rows_in_a_stage_do_not_hold_their_table(db, change):
    queries = [
        f"SELECT k, to_jsonb(last) AS doc FROM {LATEST('t')}",
        f"SELECT k, to_jsonb(last) AS doc FROM {LATEST('ARRAY[t]')}",
        "SELECT to_jsonb(jsonb_populate_record(NULL::t, jsonb_build_object('id', id))) FROM t",
    ]
    db.execute("""
        CREATE DOMAIN qty AS int; CREATE TABLE t (id int, k int, v int, q qty);
        INSERT INTO t VALUES (1, 1, 2000000000, 1), (2, 2, 5, -1)""")
    create_all(db, queries)
    db.execute("UPDATE t SET id = id + 2")
    db.execute(change)
    for stage in stages(db):
        db.execute(f"SELECT s::text FROM {stage} s")  # None may be left that would be misread.
    check_all(db, queries, "INSERT INTO t (id, k) SELECT max(id) + 1, 1 FROM t")


@pytest.mark.parametrize(
    "constraint", ["ADD CHECK (VALUE > 0)", "SET NOT NULL"], ids=["check", "not null"]
)
def test_values_in_a_stage_do_not_hold_their_domain(db, constraint):
    queries = [
        "SELECT sum(n) FROM (SELECT q, count(*) AS n FROM t GROUP BY q) s",
        f"SELECT k, last::text FROM {LATEST('ARRAY[q]')}",
    ]
    db.execute("""
        CREATE DOMAIN qty AS int; CREATE TABLE t (id int, k int, q qty);
        INSERT INTO t VALUES (1, 1, -1), (2, 2, NULL), (3, 3, 5)""")
    create_all(db, queries)
    db.execute(f"DELETE FROM t WHERE id < 3; ALTER DOMAIN qty {constraint}")
    check_all(db, queries, "INSERT INTO t VALUES (4, 4, 4)")


@pytest.mark.parametrize(
    "constraint",
    [
        "ADD CHECK (VALUE > 0)",
        "SET NOT NULL",
        "ADD CONSTRAINT c CHECK (VALUE > 0) NOT VALID; ALTER DOMAIN qty VALIDATE CONSTRAINT c",
    ],
    ids=["check", "not null", "validate"],
)
def test_a_domain_constraint_refreshes_only_the_tables_in_its_way(db, constraint):
    queries = ["SELECT q, count(*) FROM t GROUP BY q", "TABLE d0", "SELECT q FROM t WHERE q > 0"]
    db.execute("""
        CREATE DOMAIN qty AS int; CREATE TABLE t (q qty); INSERT INTO t VALUES (-1), (NULL), (5)""")
    create_all(db, queries)
    db.execute("DELETE FROM t WHERE (q > 0) IS NOT TRUE; INSERT INTO t VALUES (6)")
    db.execute("ALTER DYNAMIC TABLE d1 SUSPEND")
    with pytest.raises(errors.IntegrityError, match='"d1"'):
        db.execute(f"ALTER DOMAIN qty {constraint}")
    db.execute(f"ALTER DYNAMIC TABLE d1 RESUME; ALTER DOMAIN qty {constraint}")
    assert db.rows("TABLE d2") == [(5,)]
    check_all(db, queries, "INSERT INTO t VALUES (4)")


def test_a_stage_goes_with_a_type_that_it_holds(db):
    db.execute("""
        CREATE TYPE st AS ENUM ('a'); CREATE TABLE t AS SELECT 'a'::st AS s;
        CREATE VIEW v AS SELECT count(*) FROM (SELECT DISTINCT s FROM t) q""")
    create(db, query="TABLE v")
    before = len(stages(db))
    db.execute("CREATE OR REPLACE VIEW v AS SELECT 5::bigint AS count; DROP TABLE t; DROP TYPE st")
    assert len(stages(db)) == before - 1
    assert refreshed_rows(db) == [(5,)]


def test_a_grouped_primary_key_is_dropped_and_added(db):
    query = "SELECT id, name, count(*) FROM p GROUP BY id"
    db.execute("""
        CREATE TABLE p (id int PRIMARY KEY, tenant int, name text);
        INSERT INTO p VALUES (1, 1, 'a')""")
    create(db, query=query)
    db.execute("ALTER TABLE p DROP CONSTRAINT p_pkey; ALTER TABLE p ADD PRIMARY KEY (id)")
    db.execute("INSERT INTO p VALUES (2, 1, 'b')")
    assert refreshed_rows(db) == [(1, "a", 1), (2, "b", 1)]

    db.execute("ALTER TABLE p DROP CONSTRAINT p_pkey, ADD PRIMARY KEY (id, tenant)")
    db.execute("INSERT INTO p VALUES (2, 2, 'c'); ALTER TABLE p RENAME name TO title")
    with pytest.raises(errors.GroupingError):
        refresh(db)
    db.execute("DELETE FROM p WHERE title = 'b'")
    db.execute("ALTER TABLE p DROP CONSTRAINT p_pkey, ADD PRIMARY KEY (id)")
    assert refreshed_rows(db) == [(1, "a", 1), (2, "c", 1)]


def test_an_attribute_is_retyped_in_typed_tables(db):
    db.execute("""
        CREATE TYPE shape AS (n int); CREATE TABLE t OF shape; INSERT INTO t VALUES (5)""")
    queries = ["SELECT n / 2 AS half FROM t", "SELECT (ROW(1)::shape).n / 2 AS half FROM t"]
    create_all(db, queries)
    db.execute("ALTER TYPE shape ALTER ATTRIBUTE n TYPE numeric CASCADE")
    check_all(db, queries, "INSERT INTO t VALUES (0.5)")


@pytest.mark.parametrize(
    "drop",
    [
        "DROP SCHEMA other CASCADE",
        "DROP OWNED BY {} CASCADE",
        "DROP EXTENSION citext CASCADE",
        "DROP TYPE other.st, other.pair CASCADE",
        "DROP TABLE other.u CASCADE",
        "DROP EXTENSION dynamic_table CASCADE",
    ],
)
@pytest.mark.parametrize("read", [False, True])
def test_objects_are_dropped_in_any_order(db, role, drop, read):
    owner = role("owner")
    db.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE SCHEMA other AUTHORIZATION {owner.name}""")
    create(db, query="TABLE t")
    owner.execute("CREATE TABLE other.u (id int); CREATE TYPE other.pair AS (id int)")
    db.execute("CREATE EXTENSION citext SCHEMA other")
    owner.execute("""
        CREATE TYPE other.st AS ENUM ('x');
        ALTER TABLE other.u ADD s other.st, ADD c other.citext;
        ALTER TYPE other.pair ADD ATTRIBUTE s other.st;
        ALTER TABLE other.u ADD p other.pair;
        INSERT INTO other.u VALUES (1, 'x', 'c', (1, 'x'))""")
    if read:
        grouped = "SELECT s, c, p, u AS whole, count(*) FROM other.u GROUP BY s, c, p, u"
        create(db, "outside", f"SELECT count(*) FROM ({grouped}) g JOIN other.u USING (c)")
        create(owner, "other.inside", grouped)
        create(
            db,
            "declared (id, s other.st)",
            "SELECT id, NULL::other.st FROM t",
            "SCHEDULER = DISABLE IMMUTABLE WHERE (s IS NOT NULL)",
        )
    db.execute(drop.format(owner.name))
    if "dynamic_table" not in drop:
        db.execute("ANALYZE; INSERT INTO t VALUES (2)")
        assert refreshed_rows(db) == [(1,), (2,)]
        orphans = """
            SELECT count(*) FROM pg_attribute
            WHERE NOT attisdropped AND atttypid NOT IN (SELECT oid FROM pg_type)"""
        assert db.value(orphans) == 0


def test_binding_is_left_to_the_refresh_while_another_source_is_busy(db, people, connect):
    query = "SELECT id FROM t, busy WHERE s = 'ann'"
    db.execute("CREATE TABLE busy AS SELECT 1 AS n")
    create(db, query=query)
    other = connect()
    other.execute("BEGIN; LOCK app.busy")
    db.execute("SET lock_timeout = '1 s'")
    db.execute(WAYS_TO_RETYPE["new table"].format("citext"))
    other.execute("COMMIT")
    assert refreshed_rows(other, "app.result") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("SELECT a.k, c.v FROM a FULL JOIN b USING (k) JOIN c ON c.w = 5", "k"),
        ("SELECT k, (SELECT v FROM c WHERE c.k = a.k) FROM a FULL JOIN b USING (k)", "k"),
        ("SELECT k, (SELECT v * u.k FROM c, abs(7) k) FROM a FULL JOIN b USING (k) AS u", "k"),
        ("SELECT j.k, j.v FROM (a JOIN c USING (k)) j", "key"),
        ("SELECT k, v FROM a JOIN c USING (k)", "key"),
    ],
    ids=["full join", "subquery", "captured", "named join", "renamed key"],
)
def test_a_swap_binds_columns_by_name_beside_using(db, query, key):
    """PostgreSQL would print these with lists of aliases, which go by position."""
    db.execute("""
        CREATE TABLE a AS SELECT 1 AS k; CREATE TABLE b AS SELECT 1 AS k;
        CREATE TABLE c AS SELECT 1 AS k, 2 AS v, 5 AS w""")
    create(db, query=query)
    if key != "k":
        db.execute(f"ALTER TABLE c RENAME k TO {key}")
    db.execute(f"""
        CREATE TABLE next AS SELECT 5 AS w, 1 AS {key}, 3 AS v;
        ALTER TABLE c RENAME TO old; ALTER TABLE next RENAME TO c; DROP TABLE old""")
    assert refreshed_rows(db) == [(1, 3)]
