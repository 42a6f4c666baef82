"""Sources that are swapped, dropped and created again, or given other types."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg import errors

import client
from dumps import restore_in_place
from refreshing import QUERY, create, refresh, refreshed_rows
from scheduling import wait_for_match

NEW = "SELECT 'extra' AS first, 20 AS amount, 2 AS id"


@pytest.fixture
def source(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS id, 10 AS amount")


SWAPS = {
    "rename": f"""
        CREATE TABLE new AS {NEW};
        ALTER TABLE source RENAME TO old;
        ALTER TABLE new RENAME TO source""",
    "create": f"ALTER TABLE source RENAME TO old; CREATE TABLE source AS {NEW}",
    "create in steps": f"""
        ALTER TABLE source RENAME TO older;
        ALTER TABLE older RENAME TO old;
        CREATE TABLE source (first text, amount int);
        ALTER TABLE source ADD id int;
        INSERT INTO source {NEW}""",
    "view": f"""
        CREATE TABLE new AS {NEW};
        ALTER TABLE source RENAME TO old;
        CREATE VIEW source AS TABLE new""",
    "move": f"""
        CREATE SCHEMA attic; CREATE SCHEMA staging; CREATE TABLE staging.source AS {NEW};
        ALTER TABLE source SET SCHEMA attic;
        ALTER TABLE staging.source SET SCHEMA public;
        ALTER TABLE attic.source RENAME TO old;
        ALTER TABLE attic.old SET SCHEMA public""",
    "savepoint": f"""
        BEGIN; SAVEPOINT s; ALTER TABLE source RENAME TO old; RELEASE s;
        SAVEPOINT s; CREATE TABLE source (); ROLLBACK TO s;
        CREATE TABLE source AS {NEW}; COMMIT""",
}


@pytest.mark.parametrize("swap", SWAPS)
def test_swap_binds_to_the_name(db, source, swap):
    create(db)
    db.execute("INSERT INTO source VALUES (9, 90)")
    db.execute(SWAPS[swap])
    assert 'a source of dynamic table "result" was swapped' in db.notices

    db.execute("DROP TABLE old")
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute(f"DROP {'VIEW' if swap == 'view' else 'TABLE'} source")
    assert db.rows("TABLE result") == [(1, 10)]
    assert refresh(db) == "REINITIALIZE"
    db.execute("INSERT INTO source (id, amount) VALUES (3, 30)")
    assert refresh(db) == "INCREMENTAL"
    assert db.rows("TABLE result ORDER BY id") == [(2, 20), (3, 30)]


def test_swap_of_schemas(db):
    db.execute(
        "CREATE SCHEMA live CREATE TABLE t (id int); CREATE SCHEMA next CREATE TABLE t (id int)"
    )
    db.execute("INSERT INTO next.t VALUES (2)")
    create(db, query="SELECT t.id, t::text AS whole FROM live.t")
    db.execute("ALTER SCHEMA live RENAME TO old; ALTER SCHEMA next RENAME TO live")
    assert refreshed_rows(db) == [(2, "(2)")]
    assert db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'old.t'::regclass") == []


def test_two_sources_exchange_their_names(db):
    db.execute('CREATE TABLE "a ""1""" AS SELECT 1 AS x; CREATE TABLE "select" AS SELECT 2 AS x')
    create(db, query='SELECT l.x, (TABLE "select") AS y FROM ONLY "a ""1""" l')
    db.execute('''
        ALTER TABLE "a ""1""" RENAME TO "é.";
        ALTER TABLE "select" RENAME TO "a ""1""";
        ALTER TABLE "é." RENAME TO "select"''')
    assert refreshed_rows(db) == [(2, 1)]


def test_a_rename_alone_is_followed_and_announced(db, source):
    create(db)
    db.execute("ALTER TABLE source RENAME TO old")
    assert 'follows "public.source" to its new name "public.old"' in db.notices[-1]
    db.execute(f"CREATE TABLE source AS {NEW}; INSERT INTO old VALUES (3, 30)")
    assert refresh(db) == "INCREMENTAL"
    assert db.rows("TABLE result ORDER BY id") == [(1, 10), (3, 30)]

    # A rename that was rolled back leaves no name to take.
    db.execute("""
        BEGIN; SAVEPOINT s;
        ALTER TABLE old RENAME TO a; ALTER TABLE a RENAME TO b;
        ROLLBACK TO s; CREATE TABLE a (); COMMIT""")
    assert refresh(db) == "NO_DATA"


def test_a_table_is_not_swapped_for_its_own_source(db, source):
    create(db)
    db.execute("ALTER TABLE source RENAME TO raw; ALTER DYNAMIC TABLE result RENAME TO source")
    db.execute("INSERT INTO raw VALUES (2, 20)")
    assert refreshed_rows(db, "source") == [(1, 10), (2, 20)]


def test_cascade_keeps_the_rows_and_any_former_name_will_do(server, db, source):
    create(db)
    db.execute("ALTER TABLE source RENAME TO old")
    with pytest.raises(errors.DependentObjectsStillExist, match="on table result"):
        db.execute("DROP TABLE old")
    db.execute("DROP TABLE old CASCADE")
    with pytest.raises(errors.UndefinedTable, match=r'"public\.old" does not exist'):
        refresh(db)

    restore_in_place(server, db)
    assert db.rows("TABLE result") == [(1, 10)]
    db.execute(f"CREATE TABLE source AS {NEW}")
    assert refreshed_rows(db) == [(2, 20)]


def test_a_rename_is_followed_while_another_source_is_missing(db, source):
    db.execute("CREATE TABLE other AS SELECT 1 AS n")
    create(db, query=f"{QUERY}, other")
    db.execute("DROP TABLE other CASCADE; ALTER TABLE source RENAME TO moved")
    db.execute("CREATE TABLE other AS SELECT 1 AS n; UPDATE moved SET amount = 11")
    assert refreshed_rows(db) == [(1, 11)]


def test_the_scheduler_waits_for_a_missing_source(db, source):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET dynamic_table.max_consecutive_failures = 1")
    create(db, options="TARGET_LAG = '10 ms'")
    db.execute("DROP TABLE source CASCADE")
    status = "SELECT scheduling_state, scheduling_reason FROM dynamic_table.tables"
    failures = "SELECT consecutive_failures FROM dynamic_table.tables"
    client.wait_until(lambda: db.value(failures) > 1, "a second failure")
    assert db.rows(status) == [("ACTIVE", 'relation "public.source" does not exist')]

    db.execute(f"CREATE TABLE source AS {NEW}")
    client.wait_until(lambda: db.rows("TABLE result") == [(2, 20)], "the new source")
    assert db.rows(status) == [("ACTIVE", None)]


TRAP = """
    CREATE FUNCTION trap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN RAISE 'ran as %', current_user; END $$"""


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize(
    ("drop", "usurp"),
    [
        ("TABLE source", "CREATE VIEW source AS SELECT trap(1) AS id, 1 AS amount"),
        ("FUNCTION f", "ALTER FUNCTION trap RENAME TO f"),
        ("DOMAIN d", "CREATE DOMAIN d AS int CHECK (trap(VALUE) > 0)"),
    ],
)
def test_a_strangers_object_is_not_bound(server, db, source, role, drop, usurp, restored):
    stranger = role("stranger")
    db.execute("CREATE DOMAIN d AS int; CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1")
    create(db, query="SELECT f(id), amount FROM source WHERE '{1}'::d[] IS NOT NULL")
    db.execute(f"DROP {drop} CASCADE")
    stranger.execute(f"{TRAP}; {usurp}")
    if restored:
        restore_in_place(server, db)

    for function in ("refresh", "verify", "explain"):
        with pytest.raises(errors.InsufficientPrivilege, match="cannot bind"):
            db.execute(f"SELECT dynamic_table.{function}('result')")
    assert db.rows("TABLE result") == [(1, 10)]


DOMAIN = "DOMAIN it AS int"


@pytest.mark.parametrize(
    ("definition", "drop", "use"),
    [
        (DOMAIN, "DOMAIN it", "(ARRAY[id]::text::it[])::text"),
        (DOMAIN, "DOMAIN it", "(SELECT id::int FROM json_to_record('{}') r(id it))"),
        (DOMAIN, "DOMAIN it", "(SELECT id::int FROM xmltable('/a' PASSING '<a/>' COLUMNS id it))"),
        ("TYPE it AS (id int)", "TYPE it", "ROW(id)::it::text"),
        ("VIEW it AS SELECT 1", "VIEW it", "table_to_xml('it', true, true, '')::text"),
        (
            "OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = int4eq)",
            "OPERATOR === (int, int)",
            "id === 1",
        ),
    ],
    ids=["text", "record", "xmltable", "row", "regclass", "operator"],
)
def test_every_way_of_naming_an_object_checks_its_owner(db, source, role, definition, drop, use):
    db.execute(f"CREATE {definition}")
    create(db, query=f"SELECT {use} AS v FROM source")
    db.execute(f"DROP {drop} CASCADE")
    role("stranger").execute(f"CREATE {definition}")
    with pytest.raises(errors.InsufficientPrivilege, match="cannot bind"):
        refresh(db)

    db.execute(f"ALTER {drop} OWNER TO CURRENT_USER")
    refresh(db)


def test_only_the_sources_owner_can_swap_it(server, db, role):
    alice, loader, stranger = role("alice"), role("loader"), role("stranger")
    grant = f"GRANT SELECT, TRIGGER ON source TO {alice.name}"
    loader.execute(f"CREATE TABLE source AS SELECT 1 AS id, 10 AS amount; {grant}")
    create(alice)
    restore_in_place(server, db)
    db.execute(f"ALTER ROLE {loader.name} RENAME TO new_{loader.name}")

    loader.execute(f"{SWAPS['rename']}; {grant}; DROP TABLE old")
    assert refreshed_rows(alice) == [(2, 20)]

    stranger.execute("CREATE VIEW fake AS SELECT 6 AS id, 66 AS amount")
    db.execute("ALTER TABLE source RENAME TO old; ALTER VIEW fake RENAME TO source")
    assert 'dynamic table "result" cannot be refreshed from the new "source"' in db.notices
    stranger.execute(f"ALTER VIEW source RENAME TO fake; CREATE VIEW source AS TABLE fake; {grant}")
    with pytest.raises(errors.InsufficientPrivilege, match="cannot bind"):
        refresh(alice)
    assert alice.rows("TABLE result") == [(2, 20)]


def test_a_refresh_that_waited_for_the_swap_reads_the_new_source(db, source, connect):
    create(db)
    session = connect()
    pid = session.info.backend_pid
    db.execute(f"BEGIN; {SWAPS['rename']}")
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(refreshed_rows, session)
        client.wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", pid), "a wait")
        db.execute("DROP TABLE old; COMMIT")
        assert rows.result() == [(2, 20)]


def test_a_swap_does_not_wait_for_another_source(db, source, connect):
    db.execute("CREATE TABLE other AS SELECT 1 AS n")
    create(db, query=f"{QUERY}, other")
    busy = connect()
    busy.execute("BEGIN; LOCK other")
    db.execute("SET lock_timeout = '1 s'")
    db.execute(f"{SWAPS['rename']}; DROP TABLE old; ALTER TABLE source ADD unused int")
    busy.execute("COMMIT")
    assert refreshed_rows(db) == [(2, 20)]


def column_type(session, table, column):
    sql = """
        SELECT format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = %s::regclass AND attname = %s"""
    return session.value(sql, table, column)


CHAIN = {
    "result": "SELECT id, amount, amount / 4 AS quarter FROM source",
    "totals": "SELECT amount, count(*), max(quarter) FROM result GROUP BY amount",
    "top": "SELECT DISTINCT amount FROM totals",
}


@pytest.mark.parametrize("way", ["alter", "swap", "cascade"])
@pytest.mark.parametrize("scheduled", [False, True])
def test_new_types_pass_down_a_chain(db, source, role, way, scheduled):
    reader = role("reader")
    for name, query in CHAIN.items():
        create(db, name, query, "TARGET_LAG = '10 ms'" if scheduled else "SCHEDULER = DISABLE")
    db.execute(
        f"CREATE UNIQUE INDEX ON top (amount); GRANT SELECT (amount) ON top TO {reader.name}"
    )

    new = "SELECT id, amount::numeric(6, 1) FROM (VALUES (1, 10)) v (id, amount)"
    db.execute(
        {
            "alter": "ALTER TABLE source ALTER amount TYPE numeric(6, 1)",
            "swap": f"ALTER TABLE source RENAME TO old; CREATE TABLE source AS {new}",
            "cascade": f"DROP TABLE source CASCADE; CREATE TABLE source AS {new}",
        }[way]
    )
    db.execute("INSERT INTO source VALUES (2, 2.5)")
    if not scheduled:
        refresh(db, "top")
    client.wait_until(lambda: reader.value("SELECT count(amount) FROM top") == 2)
    assert column_type(db, "top", "amount") == "numeric(6,1)"
    for name, query in CHAIN.items():
        assert db.rows_that_differ(name, query) == 0
    assert db.value("SELECT to_regclass('top_amount_idx')") is not None


def test_retyping_forgets_the_casts_of_the_old_type(db):
    query = "SELECT n / 2 AS half, max(code) FROM t WHERE code < other GROUP BY n / 2"
    db.execute("CREATE TABLE t (n numeric, code varchar(5), other varchar(5))")
    db.execute("INSERT INTO t VALUES (5, '9', '10'), (7, '1', '2')")
    create(db, query=query)
    db.execute("""
        ALTER TABLE t ALTER n TYPE int, ALTER code TYPE int USING code::int,
            ALTER other TYPE int USING other::int""")

    # Text cannot be assigned to an integer, so the old rows had to go.
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.execute("TABLE result")
    assert refreshed_rows(db) == [(2, 9), (3, 1)]


def test_retyping_succeeds_where_the_table_cannot_follow(db, source):
    create(db)
    db.execute("CREATE VIEW over_result AS TABLE result")
    db.execute("ALTER TABLE source ALTER amount TYPE bigint; INSERT INTO source VALUES (2, 20)")
    assert 'dynamic table "result" no longer fits table "source"' in db.notices
    with pytest.raises(errors.FeatureNotSupported, match="used by a view"):
        refresh(db)
    assert db.rows("TABLE result") == [(1, 10)]
    db.execute("DROP VIEW over_result")
    assert refreshed_rows(db) == [(1, 10), (2, 20)]


def run_model(session, kind, name, query):
    """The statements of dbt's table and view materializations."""
    session.execute(f"DROP {kind} IF EXISTS {name}__dbt_tmp CASCADE")
    with session.transaction():
        session.execute(f"CREATE {kind} {name}__dbt_tmp AS {query}")
        if session.value("SELECT to_regclass(%s)", name):
            session.execute(f"ALTER TABLE {name} RENAME TO {name}__dbt_backup")
        session.execute(f"ALTER TABLE {name}__dbt_tmp RENAME TO {name}")
    session.execute(f"DROP {kind} IF EXISTS {name}__dbt_backup CASCADE")


def test_dbt_runs_on_several_threads_under_the_scheduler(db, connect):
    """Each thread rebuilds a table and then a view of it; another refreshes by hand."""
    threads = ["a", "b", "c"]
    queries = {
        "tables": "SELECT id, a.run + b.run + c.run AS runs"
        " FROM a JOIN b USING (id) JOIN c USING (id)",
        "views": "SELECT sum(run)"
        " FROM (TABLE c_view UNION ALL TABLE b_view UNION ALL TABLE a_view) u",
        "mixed": "SELECT id, runs, b.run FROM tables JOIN b USING (id) JOIN a_view USING (id)",
    }

    def run_models(session, name, number):
        run_model(session, "TABLE", name, f"SELECT generate_series(1, 20) AS id, {number} AS run")
        run_model(session, "VIEW", f"{name}_view", f"TABLE {name}")

    def keep_running(name):
        with closing(connect()) as session:
            for number in range(1, 26):
                run_models(session, name, number)
                time.sleep(0.01 * (number % 5))

    def keep_refreshing(session, runs):
        while not all(future.done() for future in runs):
            for name in queries:
                try:
                    refresh(session, name)
                except errors.UndefinedTable:
                    assert name != "tables"

    for name in threads:
        run_models(db, name, 0)
    for name, query in queries.items():
        create(db, name, query, "TARGET_LAG = '10 ms'")
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(keep_running, name) for name in threads]
        for future in [*runs, pool.submit(keep_refreshing, connect(), runs)]:
            future.result()

    for name, query in queries.items():
        wait_for_match(db, name, query)
    client.wait_until(lambda: db.value("SELECT count(*) FROM dynamic_table_internal.logs") == 4)
