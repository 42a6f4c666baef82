"""Dynamic tables come back from pg_dump with no extra step."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg import errors

import client
from test_cases import CASES

ORDERS = "SELECT id, customer, amount, to_char(placed, 'DD HH24') AS hour FROM sales.orders"
TOTALS = "SELECT customer, sum(amount) AS total FROM recent GROUP BY customer"
OPTIONS = """
    SELECT name, owner, target_lag, scheduler, configured_refresh_mode, warehouse, definition,
        created_on, obj_description(relid)
    FROM dynamic_table.tables ORDER BY name"""

# These can share a database of any build, and have a step for before a restore and one for after.
SEPARABLE_CASES = [
    case for case in CASES if len(case.steps) > 1 and not re.search("SCHEMA|= icu", case.setup)
]


def run(server, program, *arguments):
    done = subprocess.run(
        [program, *arguments], env=server.environment(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def build_pipeline(db):
    """Leaves a rename behind it, and changes pending."""
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.execute("""
        CREATE SCHEMA sales;
        CREATE TABLE sales.draft
            (id int PRIMARY KEY, customer text, amount int, placed timestamptz);
        INSERT INTO sales.draft
            SELECT i, 'c' || i % 3, i, '2024-01-01 20:00+00' FROM generate_series(1, 30) i""")
    db.execute(f"""
        CREATE DYNAMIC TABLE recent TARGET_LAG = DOWNSTREAM COMMENT = 'it''s recent'
        AS {ORDERS.replace("orders", "draft")} -- with a \\ and a ' in a comment
        WHERE id > 0""")
    db.execute(f"""
        CREATE DYNAMIC TABLE totals (customer, total numeric(12, 0)) TARGET_LAG = '1 hour'
        WAREHOUSE = reports REFRESH_MODE = INCREMENTAL AS {TOTALS}""")
    db.execute("ALTER TABLE sales.draft RENAME TO orders")
    db.execute("CREATE UNIQUE INDEX ON totals (customer)")
    db.execute("DELETE FROM sales.orders WHERE id <= 5")


def check_pipeline(db):
    """The tables catch up, under the recorded time zone, and then stay incremental."""

    def refresh_and_compare():
        db.execute("SET TimeZone = 'UTC'")
        db.execute("ALTER DYNAMIC TABLE totals REFRESH")
        db.execute("SET TimeZone = 'Asia/Tokyo'")
        assert db.rows_that_differ("recent", ORDERS) == 0
        assert db.rows_that_differ("totals", TOTALS) == 0

    db.execute("ALTER DYNAMIC TABLE totals SUSPEND")
    refresh_and_compare()
    db.execute("INSERT INTO sales.orders VALUES (100, 'new', 7, '2024-02-01 20:00+00')")
    refresh_and_compare()
    assert db.last_refresh_action("totals") == "INCREMENTAL"

    db.execute("ALTER DYNAMIC TABLE totals SET TARGET_LAG = '100 ms'")
    db.execute("ALTER DYNAMIC TABLE totals RESUME")
    db.execute("UPDATE sales.orders SET amount = 8 WHERE id = 100")
    client.wait_until(lambda: db.value("SELECT total FROM totals WHERE customer = 'new'") == 8)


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


def test_restore_over_the_original(server, db, tmp_path):
    dump = tmp_path / "dump"
    build_pipeline(db)
    options = db.rows(OPTIONS)
    run(server, "pg_dump", "-Fc", "-f", dump, db.info.dbname)
    run(server, "pg_restore", "--clean", "--if-exists", "-d", db.info.dbname, dump)

    assert db.rows(OPTIONS) == options
    check_pipeline(db)


def test_an_order_by_a_column_that_an_output_hides_survives(server, db, tmp_path):
    query = "SELECT DISTINCT ON (s.a) s.b AS a FROM s ORDER BY s.a"
    db.execute("CREATE TABLE s (a, b) AS VALUES (1, 7), (2, 7)")
    db.execute(f"CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS {query}")
    run(server, "pg_dump", "-Fc", "-f", tmp_path / "dump", db.info.dbname)
    run(server, "pg_restore", "--clean", "-d", db.info.dbname, tmp_path / "dump")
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

    run(other, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", first)
    failures = "SELECT count(*) FROM dynamic_table.refresh_history WHERE state = 'FAILED'"
    client.wait_until(lambda: restored.value(failures) > 5, "a run of failures")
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


def build_cases(db, cases):
    """Each trap case in a schema of its own, with its first step pending."""
    for number, case in enumerate(cases):
        db.execute(f"CREATE SCHEMA case_{number}; SET search_path = case_{number}")
        db.execute(case.setup)
        db.execute(f"CREATE DYNAMIC TABLE maintained SCHEDULER = DISABLE AS {case.query}")
        db.execute(case.steps[0])
    db.execute("RESET ALL")


def check_cases(db, cases):
    for number, case in enumerate(cases):
        db.execute(f"SET search_path = case_{number}")
        db.execute("ALTER DYNAMIC TABLE maintained REFRESH")
        assert db.rows_that_differ("maintained", case.query) == 0, case.name
        db.execute(case.steps[1])
        db.execute("ALTER DYNAMIC TABLE maintained REFRESH")
        assert db.rows_that_differ("maintained", case.query) == 0, case.name
    db.execute("RESET ALL")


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
