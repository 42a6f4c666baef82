"""What a released version stored opens whole with this one, by an update and from a dump.

The released version is built from the repository's history. Without that, these tests skip, or
fail if NEED_HISTORY is set.
"""

import os
import shutil
import tempfile
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import pytest
from psycopg import errors

import client
import new_in_0_2
from build import CHECKOUT, MissingCommit, PastBuild
from dumps import restored_copy, run
from refreshing import refresh
from scheduling import create_cron_server, has_cron, status, wait_for_match, wait_for_rows
from server import SUPERUSER, Installation

RELEASE_0_1 = "64c1e24e5eb812ea47761afb5dbb5181722b74da"
FILLING = CHECKOUT / "test/python/support/stored_by_0_1.sql"
ROLES = "CREATE ROLE maker LOGIN; CREATE ROLE reader LOGIN"
VERIFY = "SELECT dynamic_table.verify(%s)"

PENDING = """
    INSERT INTO sales VALUES (7, '2999-01-04 20:00Z', 'eve', 70), (8, '2020-07-01Z', 'joe', 8);
    UPDATE sales SET amount = amount + 1 WHERE id IN (2, 4);
    DELETE FROM calls WHERE day = 11;
    UPDATE reviews SET body = 'not bad' WHERE id = 2"""

# These tables are refreshed only on request, so their rows stay as the old version left them.
AT_REST = ["visitors", "nightly", "suspended", "waiting", "printed", "checked"]
AT_REST += ["frozen", "frozen_keyless", "yearly", "scored", "scored_blindly"]
DEFINITIONS = [
    """SELECT name, owner, target_lag, scheduler, schedule, configured_refresh_mode, initialize,
        warehouse, initialization_warehouse, cluster_by, created_on, immutable_where, definition,
        scheduling_state, obj_description(relid), col_description(relid, 1)
    FROM dynamic_table.tables""",
    """SELECT name, state, owner, max_concurrency_level, priority, work_mem, parallel_workers,
        statement_timeout, comment
    FROM dynamic_table.warehouses""",
    "SELECT srvname, srvacl::text FROM pg_foreign_server WHERE srvname <> 'dynamic_table_stream'",
    "SELECT name, expectation, predicate, on_violation FROM dynamic_table.violations",
    """SELECT name, privilege
    FROM dynamic_table.tables, unnest('{MONITOR, OPERATE}'::text[]) privilege
    WHERE dynamic_table.has_privilege(relid, privilege, 'reader')""",
    "SELECT jobid, jobname, schedule, command, username, active FROM cron.job",
    *(f"TABLE {name}" for name in AT_REST),
]
# A dump has none of this.
HISTORY = [
    """SELECT name, refresh_version, state, refresh_action, refresh_trigger, data_timestamp,
        rows_inserted, rows_deleted, rows_ignored
    FROM dynamic_table.refresh_history WHERE name IN ('checked', 'frozen', 'visitors')""",
    "SELECT name, schedule, valid_from FROM dynamic_table.graph_history WHERE name = 'nightly'",
    "SELECT name, expectation, violating_rows, total_violations FROM dynamic_table.violations",
]


@pytest.fixture(scope="module")
def released():
    try:
        return PastBuild(RELEASE_0_1)
    except MissingCommit as missing:
        if os.environ.get("NEED_HISTORY"):
            raise
        pytest.skip(str(missing))


@contextmanager
def cluster(installation):
    if not has_cron(installation):
        pytest.skip("pg_cron is not installed")
    with create_cron_server(installation, {"wal_level": "logical"}) as server:
        with client.connect(server) as db:
            db.execute(ROLES)
        try:
            yield server
        finally:
            print(server.log())
        assert server.take_log_problems() == []


def connect(server, user=SUPERUSER, dbname="postgres"):
    session = client.connect(server, dbname, user)
    session.execute("SET search_path = shop")
    return closing(session)


@pytest.fixture
def empty_old_server(installation, released):
    """Runs 0.1, from an installation of its own."""
    root = Path(tempfile.mkdtemp(dir=installation.root))
    with cluster(Installation(released, root)) as server:
        yield server
    shutil.rmtree(root)


@pytest.fixture
def old_server(empty_old_server):
    run(empty_old_server, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", FILLING)
    with connect(empty_old_server) as db:
        db.execute(PENDING)
        assert db.value("SELECT extversion FROM pg_extension WHERE extname ~ 'dyn'") == "0.1"
    return empty_old_server


def look(server, queries, dbname="postgres"):
    with connect(server, dbname=dbname) as db:
        return {query: sorted(db.rows(query), key=repr) for query in queries}


def check_frozen_rows(db):
    for name in ("frozen", "frozen_keyless", "yearly", "erased"):
        refresh(db, name)
    frozen = [(1, 10), (2, 0), (4, 41), (5, 50), (6, -60), (7, 70), (9, 90)]
    assert db.rows("SELECT id, amount FROM frozen ORDER BY id") == frozen
    amounts = db.value("SELECT array_agg(amount ORDER BY amount) FROM frozen_keyless")
    assert amounts == [-60, 10, 20, 30, 41, 50, 70, 90]
    assert db.rows("TABLE yearly ORDER BY year") == [(2001, 700), (2999, 191)]
    assert db.rows("TABLE erased") == []
    db.execute("DELETE FROM frozen WHERE id = 1")
    with pytest.raises(errors.WrongObjectType):
        db.execute("DELETE FROM frozen WHERE id = 4")


def kept_by_refresh(db, name):
    """The rows whose values computed once are the same afterwards."""
    before = set(db.rows(f"SELECT id, score, seen FROM {name}"))
    refresh(db, name)
    after = set(db.rows(f"SELECT id, score, seen FROM {name}"))
    assert len(after) == 3
    return sorted(row[0] for row in before & after)


def check_expectations(db):
    refresh(db, "checked")
    assert db.value("SELECT array_agg(id ORDER BY id) FROM checked") == [2, 3, 4, 5, 7, 8, 9]
    counts = "SELECT expectation, violating_rows FROM dynamic_table.violations ORDER BY 1"
    assert db.rows(counts) == [("named", 1), ("plausible", 0), ("positive", 1)]
    with pytest.raises(errors.CheckViolation, match="plausible"), db.transaction():
        db.execute("UPDATE sales SET amount = 5000 WHERE id = 4")
        refresh(db, "checked")


def check_schedules(db):
    wait_for_rows(db, "TABLE best ORDER BY total", [("joe", 98), ("eve", 100)])
    assert status(db, "comma", "effective_lag") == timedelta(days=1, hours=5)
    assert status(db, "unitless", "effective_lag") == timedelta(hours=1, seconds=30)
    db.execute("ALTER DYNAMIC TABLE comma SUSPEND; ALTER DYNAMIC TABLE comma, unitless REFRESH")

    for name in ("suspended", "waiting"):
        assert db.value(f"SELECT max(id) FROM {name}") == 6
    db.execute("ALTER DYNAMIC TABLE suspended RESUME; ALTER WAREHOUSE paused RESUME")
    for name in ("suspended", "waiting"):
        wait_for_match(db, name, "SELECT id FROM sales")

    # The table still knows its job, and the job still refreshes the table.
    db.execute("ALTER DYNAMIC TABLE nightly SET SCHEDULE = '0 5 1 1 *'")
    jobs = db.rows("SELECT schedule, active, command FROM cron.job ORDER BY 1")
    assert [job[:2] for job in jobs] == [("0 5 1 1 *", True), ("5 4 1 2 *", True)]
    db.execute(jobs[0][2])
    assert db.rows("TABLE nightly") == [(8,)]


def check_works(server):
    """Expects the sale that `sell` adds."""
    with connect(server) as db:
        check_frozen_rows(db)
        guard = db.value("""
            SELECT tgargs FROM pg_trigger
            WHERE tgrelid = 'frozen'::regclass AND tgname = 'dynamic_table_guard'""")
        assert b"immutable_where" in guard and b"created_on" not in guard and b"as_of" not in guard
        check_expectations(db)
        check_schedules(db)
        assert kept_by_refresh(db, "scored") == [1, 3]

        db.execute("RESET search_path")
        refresh(db, "shop.printed")
        assert db.rows("TABLE shop.printed ORDER BY id DESC LIMIT 1") == [(9, "06.01.2999", "JOE")]

        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            db.execute("TABLE shop.unfilled")
        refresh(db, "shop.unfilled")
        assert db.value("SELECT count(*) FROM shop.unfilled") == 8

    with connect(server, "reader") as reader, connect(server, "maker") as maker:
        assert reader.rows("SELECT id FROM checked") == [(4,)]
        with pytest.raises(errors.InsufficientPrivilege):
            refresh(reader, "checked")
        refresh(reader, "visitors")
        maker.execute("INSERT INTO calls VALUES (13, 'eve')")
        assert refresh(reader, "visitors") == "INCREMENTAL"
        assert maker.rows("TABLE visitors ORDER BY 1") == [
            ("ada", 1, 41),
            ("bob", 1, 21),
            ("eve", 1, 70),
        ]
        maker.execute("DROP SCHEMA shop CASCADE")
        assert maker.rows("TABLE cron.job") == maker.rows("TABLE dynamic_table.change_logs") == []


def sell(db):
    db.execute("INSERT INTO sales VALUES (9, '2999-01-05 20:00Z', 'joe', 90)")


def use_while_mismatched(db):
    sell(db)
    assert db.rows("TABLE nightly") == [(6,)]
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.execute("TABLE unfilled")


def test_the_released_script_is_unchanged(released):
    script = "sql/dynamic_table--0.1.sql"
    assert (CHECKOUT / script).read_bytes() == (released.sources / script).read_bytes()


@pytest.mark.parametrize("restart_first", [True, False], ids=["restart first", "update first"])
def test_update_from_0_1(installation, old_server, restart_first):
    server = old_server
    stored = look(server, DEFINITIONS + HISTORY)
    installation.build.run("install", f"DESTDIR={server.installation.root}")

    if restart_first:
        server.restart()
    with connect(server) as db:
        if restart_first:
            use_while_mismatched(db)
        db.execute("ALTER EXTENSION dynamic_table UPDATE")
        if not restart_first:
            use_while_mismatched(db)
    if not restart_first:
        server.restart()

    assert look(server, DEFINITIONS + HISTORY) == stored
    with connect(server) as db:
        unknown = "SELECT bool_and(rows_read IS NULL) FROM dynamic_table.refresh_history"
        assert db.value(f"{unknown} WHERE name = 'checked'")

        # Only 0.1's stages hold these inputs, so its dump cannot keep the values.
        db.execute("CREATE DYNAMIC TABLE copied CLONE scored_blindly")
        assert kept_by_refresh(db, "copied") == kept_by_refresh(db, "scored_blindly") == [1, 3]
    check_works(server)


def test_the_update_sends_subscribers_none_of_our_rows(installation, old_server):
    """They would stop at a relation that they lack."""
    installation.build.run("install", f"DESTDIR={old_server.installation.root}")
    old_server.restart()
    with connect(old_server) as db:
        db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        db.execute("SELECT pg_create_logical_replication_slot('slot', 'pgoutput')")
        db.execute("ALTER EXTENSION dynamic_table UPDATE")
        sell(db)
        sent = db.value("""
            SELECT string_agg(data, '') FROM pg_logical_slot_peek_binary_changes(
                'slot', NULL, NULL, 'proto_version', '1', 'publication_names', 'everything')""")
    assert b"sales" in sent and b"dynamic_table_internal" not in sent


def test_restore_a_dump_of_0_1(installation, old_server, tmp_path):
    stored = look(old_server, DEFINITIONS)
    run(old_server, "pg_dump", "-Fc", "-f", tmp_path / "dump")
    with cluster(installation) as server:
        run(server, "pg_restore", "--jobs=2", "-d", "postgres", tmp_path / "dump")
        assert look(server, DEFINITIONS) == stored
        with connect(server) as db:
            sell(db)
        check_works(server)


def check_another_restore(server, dbname):
    with connect(server, dbname=dbname) as db:
        by_hand = db.column(
            """SELECT name FROM dynamic_table.tables
            WHERE scheduler = 'DISABLE' AND name <> 'unfilled'""",
            "name",
        )
        refresh_all = f"ALTER DYNAMIC TABLE {', '.join(by_hand)} REFRESH"
        queries = [
            "SELECT name, dynamic_table.get_ddl(relid), watermark FROM dynamic_table.tables",
            "SELECT name, table_name FROM dynamic_table.streams",
            "SELECT name, catalog FROM dynamic_table.syncs",
            *(f"TABLE {name}" for name in by_hand),
        ]
        db.execute(refresh_all)
        stored = look(server, queries, dbname)

        with restored_copy(server, db) as copy:
            copy.execute(f"SET search_path = shop; {refresh_all}")
            assert look(server, queries, copy.info.dbname) == stored
            copy.execute("UPDATE sales SET amount = amount + 2; UPDATE links SET cost = source")
            copy.execute(refresh_all)
            assert [name for name in by_hand if copy.value(VERIFY, name) != 0] == []
            amounts = copy.value("SELECT array_agg(amount ORDER BY id) FROM frozen")
            assert amounts == [10, 0, 41, 50, -60, 72, 94]
            with connect(server, "reader", copy.info.dbname) as reader:
                assert reader.rows("TABLE checked") == [(4, "ada", 40)]


def test_new_features_on_what_0_1_stored(installation, old_server, tmp_path):
    """One database is updated, another is restored from its dump, and a third is their shard."""
    server = old_server
    with client.create_database(server, "shard") as shard, connect(server) as db:
        shard.execute(new_in_0_2.SHARD)
        db.execute(new_in_0_2.PREPARATION.format(host=server.folder, port=db.info.port))
        db.execute("CREATE DATABASE restored")
    run(server, "pg_dump", "-Fc", "-f", tmp_path / "dump")

    installation.build.run("install", f"DESTDIR={server.installation.root}")
    server.restart()
    run(server, "pg_restore", "-d", "restored", tmp_path / "dump")
    with connect(server) as db, client.connect(server, "shard") as shard:
        db.execute("ALTER EXTENSION dynamic_table UPDATE")
        refresh(db, "stocked")
        assert status(db, "stocked", "refresh_mode") == "FULL"
        shard.execute("ALTER EXTENSION dynamic_table UPDATE")

    for dbname in ("postgres", "restored"):
        with connect(server, "maker", dbname) as maker:
            for use in new_in_0_2.FEATURES:
                use(maker)
        check_another_restore(server, dbname)


def test_update_after_0_1_let_its_relations_be_emptied(installation, empty_old_server):
    """One database for each relation, and one for all of them."""
    server = empty_old_server
    query = "SELECT k, count(*) FROM source GROUP BY k"
    own = "SELECT format('%I.%I', schemaname, matviewname) FROM pg_matviews"
    with client.create_database(server, "whole") as db:
        db.execute(f"""
            CREATE TABLE source AS SELECT 1 AS k;
            CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {query};
            INSERT INTO source VALUES (2)""")
        relations = [name for (name,) in db.rows(own)]
    emptied = {name.split(".")[1]: [name] for name in relations} | {"everything": relations}
    for dbname, names in emptied.items():
        with client.connect(server) as admin:
            admin.execute(f"CREATE DATABASE {dbname} TEMPLATE whole STRATEGY file_copy")
        with client.connect(server, dbname) as db:
            for name in names:
                db.execute(f"REFRESH MATERIALIZED VIEW {name} WITH NO DATA")

    installation.build.run("install", f"DESTDIR={server.installation.root}")
    server.restart()
    for dbname in emptied:
        with client.connect(server, dbname) as db:
            db.execute("ALTER EXTENSION dynamic_table UPDATE")
            assert db.rows("SELECT name FROM dynamic_table.tables") == [("result",)]
            for _ in range(2):
                refresh(db)
                assert db.rows_that_differ("result", query) == 0, dbname
            db.execute("INSERT INTO source VALUES (2)")
            assert refresh(db) == "INCREMENTAL", dbname
            db.execute(f"""
                CREATE OR ALTER DYNAMIC TABLE result SCHEDULER = DISABLE
                AS SELECT *, 7 AS x FROM ({query}) q""")
            assert db.rows("TABLE result ORDER BY k") == [(1, 1, 7), (2, 2, 7)]
            db.execute("DROP TABLE result; INSERT INTO source VALUES (3); DROP TABLE source")
            assert db.rows(f"{own} WHERE matviewname ~ '^dt_'") == [], dbname


def test_changes_that_0_1_logged_are_applied_if_they_commit_late(installation, empty_old_server):
    server = empty_old_server
    with client.create_database(server, "late") as db:
        db.execute("""
            CREATE TABLE source AS
                SELECT id, nullif(id, 1)::bigint AS n, repeat(md5(id::text), 1000) AS doc
                FROM generate_series(1, 4) id;
            CREATE DYNAMIC TABLE result SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
                AS TABLE source""")
        db.execute("""
            BEGIN;
            UPDATE source SET id = -id WHERE id < 3;
            DELETE FROM source WHERE id = 3;
            PREPARE TRANSACTION 'late'""")

    installation.build.run("install", f"DESTDIR={server.installation.root}")
    server.restart()
    with client.connect(server, "late") as db:
        db.execute("SET lock_timeout = '10s'; ALTER EXTENSION dynamic_table UPDATE")
        assert refresh(db) == "REINITIALIZE"
        db.execute("COMMIT PREPARED 'late'")
        db.execute("UPDATE source SET n = 0 WHERE id <> -1")
        assert refresh(db) == "INCREMENTAL"
        assert db.rows_that_differ("result", "TABLE source") == 0
