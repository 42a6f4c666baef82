"""Values computed once are kept while their inputs are the same, whatever else happens."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import client
from dumps import restore_in_place, restored_copy

SCORE = """
    CREATE OR REPLACE FUNCTION score(body text) RETURNS bigint VOLATILE
        RETURN length(body) * 1000000 + nextval('public.calls')"""
SCORED = "SELECT id, score(body), random() AS r, now() AS at FROM docs"
EDIT = "UPDATE docs SET body = 'edited' WHERE id = 2"


@pytest.fixture
def docs(db):
    db.execute(f"""
        CREATE TABLE docs (id int PRIMARY KEY, body text, kind varchar(9) DEFAULT 'old');
        INSERT INTO docs SELECT i, 'private ' || repeat('x', i) FROM generate_series(1, 4) i;
        CREATE SEQUENCE calls;
        {SCORE}""")
    return db


def create(db, query, name="t", options=""):
    db.execute(f"""
        CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL {options}
        AS {query}""")
    db.execute(f"CREATE TABLE earlier AS SELECT t::text AS printed FROM {name} t")


def computed_again(db, table="t"):
    """Refreshes, and gives the ids of the rows that are not as they first were."""
    db.execute(f"ALTER DYNAMIC TABLE {table} REFRESH")
    assert db.value(f"SELECT dynamic_table.verify('{table}')") == 0
    query = f"SELECT id FROM {table} t WHERE t::text NOT IN (TABLE earlier) ORDER BY 1"
    return [id_ for (id_,) in db.rows(query)]


def dump(server, db, *options):
    command = ["pg_dump", *options, db.info.dbname]
    return subprocess.check_output(command, env=server.environment(), text=True)


def saved_rows(db):
    return db.value("SELECT count(*) FROM dynamic_table_internal.private WHERE key ~ '^once'")


SWAP = "ALTER TABLE docs RENAME TO docs_old; ALTER TABLE docs_new RENAME TO docs"
CHANGES = {
    "the same function": "  " + SCORE,
    "a function made again": f"DROP FUNCTION score CASCADE; {SCORE}",
    "a renamed function": "ALTER FUNCTION score RENAME TO grade",
    "a swapped source": f"CREATE TABLE docs_new AS TABLE docs; {SWAP}",
    "another order of columns": f"CREATE TABLE docs_new AS SELECT kind, body, id FROM docs; {SWAP}",
    "a retyped input": "ALTER TABLE docs ALTER body TYPE varchar(30)",
    "a retyped output": "ALTER TABLE docs ALTER id TYPE bigint",
    "a deployment after a cascade": f"""DROP FUNCTION score CASCADE; {SCORE};
        CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS
            {SCORED}""",
}


@pytest.mark.parametrize("change", CHANGES)
def test_ddl_keeps_values(docs, change):
    create(docs, SCORED)
    docs.execute(EDIT)
    docs.execute(CHANGES[change])
    assert computed_again(docs) == [2]
    assert docs.value("SELECT last_value FROM calls") == 5


def test_a_cast_that_comes_with_a_new_type_is_no_new_expression(docs):
    create(docs, "SELECT id, id + random() AS r, score(kind) FROM docs")
    docs.execute("ALTER TABLE docs ALTER id TYPE smallint, ALTER kind TYPE text")
    docs.execute("UPDATE docs SET kind = 'new' WHERE id = 2")
    assert computed_again(docs) == [2]


@pytest.mark.parametrize(
    ("view", "again"),
    [
        ("SELECT id, body FROM docs WHERE id > 1", []),
        ("SELECT id, max(body) AS body FROM docs GROUP BY id", []),
        ("SELECT id, kind::text AS body FROM docs", [1, 2, 3, 4]),
        ("SELECT id, body || '!' AS body FROM docs", [1, 2, 3, 4]),
    ],
)
def test_a_replaced_view(docs, view, again):
    docs.execute("CREATE VIEW v AS SELECT id, body FROM docs")
    create(docs, "SELECT id, score(body) FROM v")
    docs.execute(f"CREATE OR REPLACE VIEW v AS {view}")
    assert computed_again(docs) == again


def test_a_new_owner_and_a_new_policy(docs, role):
    owner = role("owner")
    create(docs, SCORED)
    docs.execute(f"GRANT ALL ON docs, calls TO {owner.name}; ALTER TABLE t OWNER TO {owner.name}")
    assert computed_again(docs) == []
    docs.execute("""
        ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON docs USING (id IN (SELECT generate_series(2, 9)))""")
    assert computed_again(docs) == []
    assert docs.value("SELECT count(*) FROM t") == 3


@pytest.mark.parametrize(
    "change",
    [
        SCORE.replace("1000000", "2000000"),
        "ALTER DYNAMIC TABLE t REFRESH MODE FULL",
        "CREATE OR REPLACE DYNAMIC TABLE t SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL"
        f" AS {SCORED}",
        "CREATE OR REPLACE DYNAMIC TABLE t SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL"
        f" INITIALIZE = ON_SCHEDULE AS {SCORED}",
        "CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL"
        f" AS {SCORED} WHERE id > 0",
    ],
)
def test_what_computes_them_again(docs, change):
    create(docs, SCORED)
    docs.execute(change)
    assert computed_again(docs) == [1, 2, 3, 4]
    assert saved_rows(docs) == 0


def test_a_body_that_is_stored_parsed(server, docs):
    """It holds the OIDs of what it calls, and a restore spells out its casts."""
    noisy = (
        "CREATE OR REPLACE FUNCTION noisy(body text) RETURNS float RETURN score(body) + random()"
    )
    docs.execute(noisy)
    create(docs, "SELECT id, noisy(body) FROM docs")
    with restored_copy(server, docs) as db:
        for change in [
            "SELECT",
            noisy,
            f"DROP FUNCTION score CASCADE; {SCORE}; {noisy}",
            "ALTER FUNCTION score RENAME TO grade; ALTER TABLE t DISABLE TRIGGER ALL",
        ]:
            db.execute(change)
            assert computed_again(db) == []


def test_a_changed_callee_computes_them_again(docs):
    docs.execute("""
        CREATE FUNCTION outer_score(body text) RETURNS bigint LANGUAGE plpgsql AS
            'BEGIN RETURN score(body); END'""")
    create(docs, "SELECT id, outer_score(body) FROM docs")
    docs.execute(SCORE.replace("1000000", "2000000"))
    assert computed_again(docs) == [1, 2, 3, 4]


@pytest.mark.parametrize("shown", ["", ", mood"])
def test_a_replaced_enum_type(docs, shown):
    """The stage goes with the former type, and a table that shows it is emptied."""
    docs.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'glad', 'unused');
        ALTER TABLE docs ADD mood mood DEFAULT 'sad'""")
    create(docs, f"SELECT id, score(mood::text){shown} FROM docs")
    docs.execute("""
        ALTER TYPE mood RENAME TO former_mood;
        CREATE TYPE mood AS ENUM ('glad', 'sad');
        ALTER TABLE docs ALTER mood DROP DEFAULT, ALTER mood TYPE mood USING mood::text::mood;
        DROP TYPE former_mood;
        UPDATE docs SET mood = 'glad' WHERE id = 2""")
    assert computed_again(docs) == [2]
    assert saved_rows(docs) == 0


def test_a_retyped_column_of_a_row_that_the_stage_holds(docs):
    create(
        docs,
        "SELECT id, score(other::text) FROM docs"
        " LEFT JOIN (SELECT id, d AS other FROM docs d) s USING (id)",
    )
    docs.execute(f"ALTER TABLE docs ALTER id TYPE bigint; {EDIT}")
    assert computed_again(docs) == [2]


def test_the_extension_can_be_dropped_with_such_a_stage(docs):
    docs.execute("CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE docs ADD mood mood")
    create(docs, "SELECT id, score(mood::text) FROM docs")
    docs.execute("DROP EXTENSION dynamic_table CASCADE")
    assert docs.value("SELECT count(*) FROM t") == 4


def test_a_restore(server, docs):
    create(docs, SCORED)
    docs.execute(f"{EDIT}; DELETE FROM docs WHERE id = 3; INSERT INTO docs VALUES (5, 'new')")
    with restored_copy(server, docs) as db:
        assert computed_again(db) == [2, 5]
        assert db.value("SELECT last_value FROM calls") == 6
        assert saved_rows(db) == 0
        db.execute("DELETE FROM docs WHERE id < 3")
        assert computed_again(db) == [5]
        assert db.last_refresh_action("t") == "INCREMENTAL"


def test_two_restores_under_other_settings(server, docs):
    docs.execute("ALTER TABLE docs ADD written timestamptz DEFAULT now()")
    create(docs, "SELECT id, score(written::text), random() AS r FROM docs")
    docs.execute(f"ALTER DATABASE {docs.info.dbname} SET TimeZone = 'Asia/Tokyo'")
    for _ in range(2):
        restore_in_place(server, docs)
    assert computed_again(docs) == []


def test_equal_rows_keep_each_its_own_value_in_little_memory(server, docs):
    """Some rows show the same and have other inputs, and some have the same inputs."""
    docs.execute("INSERT INTO docs SELECT i, repeat('x', i % 7) FROM generate_series(5, 5000) i")
    create(docs, "SELECT 0 AS id, length(body) + floor(random() * 50) AS noisy FROM docs")
    rows = "SELECT noisy, count(*) FROM t GROUP BY 1 ORDER BY 1"
    with restored_copy(server, docs) as db:
        db.execute("SET work_mem = '64kB'; ALTER DYNAMIC TABLE t REFRESH")
        assert db.rows(rows) == docs.rows(rows)
        for session in db, docs:
            session.execute("DELETE FROM docs WHERE body = 'xx'; ALTER DYNAMIC TABLE t REFRESH")
        assert db.rows(rows) == docs.rows(rows)


def test_a_dump_has_digests_only_and_only_for_those_who_see_the_inputs(server, docs, role):
    owner = role("owner")
    docs.execute(f"""
        CREATE VIEW lengths AS SELECT id, length(body) FROM docs;
        GRANT SELECT ON lengths TO {owner.name};
        GRANT TRIGGER ON docs TO {owner.name}""")
    create(owner, "SELECT id, length + random() AS noisy FROM lengths")
    pairs = "SELECT value FROM dynamic_table.dump_private_data() WHERE key ~ '^once'"
    assert [len(value) for (value,) in docs.rows(pairs)] == [129] * 4
    assert "private x" not in dump(server, docs, "--exclude-table-data=docs")
    assert owner.rows(pairs) == role("stranger").rows(pairs) == []
    docs.execute(f"GRANT SELECT ON docs TO {owner.name}")
    assert owner.rows(pairs) == docs.rows(pairs)


def test_a_rebuild_after_the_snapshot_of_a_dump(docs, connect):
    create(docs, SCORED)
    pairs = "SELECT value FROM dynamic_table.dump_private_data() ORDER BY 1"
    before = docs.rows(pairs)
    dumper = connect()
    dumper.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; TABLE t")
    for _ in range(2):
        docs.execute("ALTER TABLE t DISABLE TRIGGER ALL; ALTER DYNAMIC TABLE t REFRESH")
        assert docs.last_refresh_action("t") == "REINITIALIZE"
        assert dumper.rows(pairs) == before


def test_a_dump_outlives_a_migration_that_waits_for_it(docs, connect):
    create(docs, SCORED)
    dumper, migration = connect(), connect()
    dumper.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET deadlock_timeout = 10; TABLE t")
    migration.execute("BEGIN; SET deadlock_timeout = '1h'; ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(migration.execute, "LOCK t; COMMIT")
        client.wait_until(lambda: docs.rows("SELECT FROM pg_locks WHERE NOT granted"), "a wait")
        try:
            keys = dumper.rows("SELECT key FROM dynamic_table.dump_private_data()")
            assert keys == [("table.created_on",)]
        finally:
            dumper.execute("COMMIT")
        waiting.result()
    assert "could not dump the inputs" in dumper.notices[-1]


def test_a_clone_and_its_clone(docs):
    create(docs, SCORED)
    docs.execute(f"{EDIT}; CREATE DYNAMIC TABLE a CLONE t; CREATE DYNAMIC TABLE b CLONE a")
    docs.execute("CREATE DYNAMIC TABLE c CLONE t")
    assert computed_again(docs, "b") == computed_again(docs, "a") == [2]
    docs.execute(SCORE.replace("1000000", "2000000"))
    assert computed_again(docs, "c") == [1, 2, 3, 4]
    docs.execute(f"{SCORE}; CREATE OR REPLACE DYNAMIC TABLE c CLONE t")
    assert computed_again(docs, "c") == [2]


@pytest.mark.parametrize("layout", ["PARTITION BY LIST (id)", "(id bigint, score, r, at)"])
def test_a_new_layout_before_the_first_refresh(docs, layout):
    create(docs, SCORED)
    docs.execute(f"""
        {EDIT}; CREATE DYNAMIC TABLE a CLONE t;
        CREATE OR ALTER DYNAMIC TABLE a {layout} SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
        AS {SCORED}""")
    assert computed_again(docs, "a") == [2]


# Its stage divides by zero for a document that the query leaves out.
FRAGILE = """
    SELECT id, body, (SELECT count(*) FROM known k WHERE k.id > 9 / d.id) AS larger
    FROM docs d WHERE EXISTS (SELECT FROM known k WHERE k.id = d.id)"""


@pytest.mark.parametrize(
    ("query", "options"),
    [
        (f"SELECT id, larger, score(body), now() FROM ({FRAGILE}) f", ""),
        (f"SELECT id, larger, score(body) FROM ({FRAGILE}) f", "IMMUTABLE WHERE (id = 1)"),
        (
            "SELECT id, larger, score(body) FROM (SELECT id, body::varchar FROM docs) v"
            f" JOIN ({FRAGILE}) f USING (id, body)",
            "",
        ),
        (f"SELECT id, max(larger), score(max(body)) FROM ({FRAGILE}) f GROUP BY id", ""),
        (
            f"WITH f AS ({FRAGILE}), g AS (SELECT id, larger, lower(body) AS b FROM f),"
            " final AS (SELECT id, larger, score(b) FROM g) SELECT * FROM final",
            "",
        ),
    ],
)
def test_a_query_that_is_run_as_written(docs, query, options):
    docs.execute("CREATE TABLE known AS SELECT id FROM docs")
    create(docs, query, options=options)
    docs.execute(f"INSERT INTO docs VALUES (0, 'unknown'); {EDIT}")
    assert computed_again(docs) == [2]
    reasons = docs.rows("SELECT action_reason FROM dynamic_table.refresh_history")
    assert "the query was run as written" in str(reasons)
    docs.execute("DELETE FROM docs WHERE id = 0")
    assert computed_again(docs) == [2]
    assert docs.value("SELECT last_value FROM calls") == 5


@pytest.mark.parametrize("query", [SCORED, "SELECT id, body, score(body) FROM docs"])
@pytest.mark.parametrize("event", ["rebuild", "retype", "restore"])
def test_rows_that_thaw_have_their_values(server, docs, query, event):
    create(docs, query)
    docs.execute(
        "ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (id < 3); ALTER DYNAMIC TABLE t REFRESH"
    )
    if event == "restore":
        restore_in_place(server, docs)
    elif event == "retype":
        docs.execute("ALTER TABLE docs ALTER body TYPE varchar(30)")
    else:
        docs.execute("CREATE TABLE kept AS TABLE docs; TRUNCATE docs; INSERT INTO docs TABLE kept")
    assert computed_again(docs) == []
    docs.execute(f"{EDIT}; ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
    assert computed_again(docs) == [2]
