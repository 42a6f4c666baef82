"""Dynamic tables come back from pg_dump and pg_upgrade with no extra step."""

import subprocess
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


def test_pg_upgrade(new_server):
    old, new = new_server(), new_server(create_extension=False)
    with closing(client.connect(old)) as db:
        build_pipeline(db)
        options = db.rows(OPTIONS)
    old.stop()
    new.stop()
    bindir = str(new.installation.bindir)
    new.run_as_owner(
        "pg_upgrade", "-N", "-b", bindir, "-B", bindir, "-d", str(old.data), "-D", str(new.data)
    )
    new.start()

    with closing(client.connect(new)) as db:
        assert db.rows(OPTIONS) == options
        check_pipeline(db)
