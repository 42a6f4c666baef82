"""Dynamic tables come back from pg_dump with no extra step."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg import errors

import client
from cases import CASES
from dumps import restore_in_place, run
from survivors import (
    OPTIONS,
    SEPARABLE_CASES,
    build_cases,
    build_pipeline,
    check_cases,
    check_pipeline,
)


@pytest.fixture
def target(new_server):
    """A session in another cluster, which does not have the extension yet."""
    server = new_server(create_extension=False)
    with closing(client.connect(server)) as session:
        yield server, session


@pytest.mark.parametrize(
    ("dump_options", "restore_options"),
    [
        pytest.param(["-Fp"], None, id="plain"),
        pytest.param(["-Fp", "--inserts"], None, id="inserts"),
        pytest.param(["-Fc"], ["--single-transaction"], id="custom"),
        pytest.param(["-Fd"], ["--jobs=3"], id="parallel"),
        pytest.param(["-Fc", "--schema-only"], [], id="schema-only"),
    ],
)
def test_restore_into_another_cluster(server, db, target, tmp_path, dump_options, restore_options):
    other, restored = target
    dump = tmp_path / "dump"
    build_pipeline(db)
    run(server, "pg_dump", *dump_options, "-f", dump, db.info.dbname)
    if restore_options is None:
        run(other, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump)
    else:
        run(other, "pg_restore", *restore_options, "-d", "postgres", dump)

    assert restored.rows(OPTIONS) == db.rows(OPTIONS)
    check_pipeline(restored)


def test_restore_over_the_original(server, db):
    build_pipeline(db)
    options = db.rows(OPTIONS)
    restore_in_place(server, db, "--if-exists")

    assert db.rows(OPTIONS) == options
    check_pipeline(db)


def test_an_order_by_a_column_that_an_output_hides_survives(server, db):
    query = "SELECT DISTINCT ON (s.a) s.b AS a FROM s ORDER BY s.a"
    db.execute("CREATE TABLE s (a, b) AS VALUES (1, 7), (2, 7)")
    db.execute(f"CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS {query}")
    restore_in_place(server, db)
    db.execute("ALTER DYNAMIC TABLE t REFRESH")
    assert db.rows("TABLE t") == [(7,), (7,)]


def test_restored_tables_are_guarded_and_scheduled(server, db, target, tmp_path):
    other, restored = target
    dump = tmp_path / "dump"
    db.execute("CREATE TABLE source AS SELECT 1 AS id")
    db.execute("CREATE DYNAMIC TABLE manual SCHEDULER = DISABLE AS TABLE source")
    db.execute("CREATE DYNAMIC TABLE scheduled TARGET_LAG = '100 ms' AS TABLE source")
    db.execute("""
        CREATE DYNAMIC TABLE unfilled SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE
        AS TABLE source""")
    run(server, "pg_dump", "-Fc", "-f", dump, db.info.dbname)
    run(other, "pg_restore", "-d", "postgres", dump)

    restored.execute("INSERT INTO source VALUES (2)")
    client.wait_until(lambda: restored.value("SELECT count(*) FROM scheduled") == 2)
    assert restored.rows("TABLE manual") == [(1,)]
    restored.execute("DROP TABLE scheduled")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        restored.execute("TABLE unfilled")
    with pytest.raises(errors.WrongObjectType):
        restored.execute("TRUNCATE manual")
    with pytest.raises(errors.DependentObjectsStillExist, match="on table manual"):
        restored.execute("DROP TABLE source")


def test_ordinary_owners_pipeline_resumes_after_its_grants_are_restored(
    server, db, target, tmp_path
):
    """Grants and policies come last in a dump, long after the guard triggers."""
    other, restored = target
    owner = f"owner_{db.info.dbname}"
    for session in (db, restored):
        session.execute(f"CREATE ROLE {owner}")
    db.execute(f"""
        CREATE TABLE source AS SELECT generate_series(1, 4) AS id;
        ALTER TABLE source ENABLE ROW LEVEL SECURITY;
        CREATE POLICY even ON source USING (id % 2 = 0);
        GRANT SELECT, TRIGGER ON source TO {owner};
        GRANT CREATE ON SCHEMA public TO {owner};
        SET ROLE {owner};
        CREATE DYNAMIC TABLE copy TARGET_LAG = '10 ms' AS TABLE source;
        CREATE DYNAMIC TABLE total TARGET_LAG = '10 ms' AS SELECT sum(id) FROM copy;
        RESET ROLE""")
    dump = tmp_path / "dump"
    run(server, "pg_dump", "-f", dump, db.info.dbname)
    before, after = dump.read_text().split("CREATE POLICY")
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text(before)
    second.write_text(re.sub(r"\\unrestrict.*", "", "CREATE POLICY" + after))

    restored.execute("ALTER DATABASE postgres SET dynamic_table.max_consecutive_failures = 1")
    run(other, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", first)
    failures = "SELECT max(consecutive_failures) FROM dynamic_table.tables"
    client.wait_until(lambda: restored.value(failures) > 1, "more failures than the limit")
    assert restored.rows("TABLE total") == [(6,)]
    run(other, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", second)

    restored.execute("INSERT INTO source VALUES (5), (6)")
    client.wait_until(lambda: restored.rows("TABLE total") == [(12,)], "scheduling to resume")


def test_scheduler_leaves_restored_tables_alone_while_pg_restore_runs(server, db, target, tmp_path):
    """A parallel restore may reach a guard before the table's indexes, or its source's rows."""
    other, restored = target
    db.execute("CREATE TABLE source AS SELECT generate_series(1, 3) AS id")
    db.execute("CREATE DYNAMIC TABLE copy TARGET_LAG = '100 ms' AS TABLE source")
    dump, order = tmp_path / "dump", tmp_path / "order"
    run(server, "pg_dump", "-Fc", "-f", dump, db.info.dbname)
    run(server, "pg_restore", "--list", "-f", order, dump)
    entries = order.read_text().splitlines(keepends=True)
    late = [entry for entry in entries if re.search("INDEX|DATA public source", entry)]

    restored.execute("SET application_name = pg_restore")
    order.write_text("".join(entry for entry in entries if entry not in late))
    run(other, "pg_restore", "-L", order, "-d", "postgres", dump)
    waiting = "SELECT FROM dynamic_table.refresh_history WHERE state_message ~ 'being restored'"
    client.wait_until(lambda: restored.rows(waiting), "the scheduler to look at the table")
    order.write_text("".join(late))
    run(other, "pg_restore", "-L", order, "-d", "postgres", dump)
    restored.execute("INSERT INTO source VALUES (4)")
    assert restored.value("SELECT count(*) FROM copy") == 3

    restored.execute("RESET application_name")
    client.wait_until(lambda: restored.value("SELECT count(*) FROM copy") == 4, "a refresh")


def test_data_only_restore_with_triggers_disabled(server, db, target, tmp_path):
    other, restored = target
    dump = tmp_path / "dump"
    build_pipeline(db)
    run(server, "pg_dump", "-Fc", "-f", dump, db.info.dbname)
    run(other, "pg_restore", "--schema-only", "-d", "postgres", dump)
    restored.execute("ALTER DYNAMIC TABLE totals REFRESH")
    run(other, "pg_restore", "--data-only", "--disable-triggers", "-d", "postgres", dump)
    check_pipeline(restored)


def test_dumps_while_stages_come_and_go(server, db, connect, tmp_path):
    build_pipeline(db)
    done = threading.Event()

    def rebuild(session):
        while not done.is_set():
            session.execute("UPDATE sales.orders SET amount = amount + 1")
            session.execute("ALTER DYNAMIC TABLE totals REFRESH MODE FULL")

    with ThreadPoolExecutor() as pool:
        rebuilding = pool.submit(rebuild, connect())
        try:
            for _ in range(15):
                run(server, "pg_dump", "-f", tmp_path / "dump", db.info.dbname)
        finally:
            done.set()
        rebuilding.result()
    assert "dynamic_table_internal" not in (tmp_path / "dump").read_text()


def test_every_kind_of_query_is_restored(server, db, target, tmp_path):
    other, restored = target
    build_cases(db, SEPARABLE_CASES)
    run(server, "pg_dump", "-Fd", "-f", tmp_path / "dump", db.info.dbname)
    run(other, "pg_restore", "--jobs=3", "-d", "postgres", tmp_path / "dump")
    check_cases(restored, SEPARABLE_CASES)


def test_stored_text_means_the_same_as_the_query(db):
    """Dropping the anchor leaves only the text, as a restore does."""
    db.execute("CREATE SCHEMA trial; SET search_path = trial")
    for case in CASES:
        with db.transaction(force_rollback=True):
            db.execute(case.setup)
            db.execute(f"CREATE DYNAMIC TABLE maintained REFRESH_MODE = FULL AS {case.query}")
            db.execute("DROP TRIGGER dynamic_table_query ON maintained")
            db.execute("ALTER DYNAMIC TABLE maintained REFRESH MODE FULL")
            assert db.rows_that_differ("maintained", case.query) == 0, case.name
