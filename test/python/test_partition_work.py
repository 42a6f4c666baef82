"""What a partition that comes or goes costs, in rows read, and what many cost in locks."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psycopg
import pytest

from client import wait_until
from refreshing import create_incremental, refresh
from waiting import Beside

ROWS = 3000  # in each partition
FEW = 100
ROWS_READ = """SELECT rows_read FROM dynamic_table.refresh_history
               WHERE name = 'd' ORDER BY refresh_start_time DESC LIMIT 1"""
LOCKED = """SELECT count(DISTINCT relation) FROM pg_locks JOIN pg_inherits ON inhrelid = relation
            WHERE pid = pg_backend_pid()"""
DETACH = "ALTER TABLE e DETACH PARTITION e0"
REMOVALS = ["DROP TABLE e0", "TRUNCATE e0", DETACH]


def load(table, start, span):
    return f"""INSERT INTO {table}
        SELECT timestamptz '{start}' + i * interval '{span}' / {ROWS}, i % 5, i
        FROM generate_series(0, {ROWS - 1}) i"""


def create_events(db, starts, span="1 day"):
    db.execute("""
        SET TimeZone = 'Europe/Oslo';
        CREATE TABLE e (at timestamptz, kind int, v int) PARTITION BY RANGE (at);
        CREATE TABLE kinds AS SELECT i AS kind, 'kind ' || i AS name
            FROM generate_series(0, 4) i""")
    for i, (start, end) in enumerate(pairwise(starts)):
        db.execute(f"CREATE TABLE e{i} PARTITION OF e FOR VALUES FROM ('{start}') TO ('{end}')")
        db.execute(load("e", start, span))


@pytest.fixture
def days(db):
    """The first has 25 hours."""
    create_events(db, [f"2025-10-{day}" for day in range(26, 31)])


def work(db, query, *statements):
    create_incremental(db, "d", query)
    for statement in statements:
        db.execute(statement)
    assert refresh(db, "d") in ("INCREMENTAL", "NO_DATA")
    assert db.rows_that_differ("d", query) == 0
    return db.value(ROWS_READ)


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_removal_reads_only_that_partition(db, days, removal):
    assert ROWS <= work(db, "SELECT kind, sum(v) FROM e GROUP BY 1", removal) < ROWS + FEW


def test_an_attachment_reads_only_that_partition(db, days):
    db.execute(f"CREATE TABLE new (LIKE e); {load('new', '2025-11-01', '1 day')}")
    attach = "ALTER TABLE e ATTACH PARTITION new FOR VALUES FROM ('2025-11-01') TO ('2025-11-02')"
    assert ROWS <= work(db, "SELECT kind, sum(v) FROM e GROUP BY 1", attach) < ROWS + FEW


@pytest.mark.parametrize("removal", REMOVALS)
def test_the_ddl_reads_no_row(db, days, removal):
    create_incremental(db, "d", "TABLE e")
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM unnest(%s::oid[]) oid"""
    partition = [db.value("SELECT 'e0'::regclass::oid")]
    db.execute("BEGIN")
    before = db.value(read, partition)
    db.execute(removal)
    assert db.value(read, partition) <= before


@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT kind, sum(v) FROM e WHERE at >= '2025-10-28' GROUP BY 1",
        "SELECT kind, count(*) FROM e WHERE at > now() - interval '1 day' GROUP BY 1",
        "SELECT at::date, kind, count(*), max(v) FROM e GROUP BY 1, 2",
        "SELECT date_trunc('day', at), name, sum(v) FROM e JOIN kinds USING (kind) GROUP BY 1, 2",
        "SELECT at::date, count(DISTINCT kind) AS kinds, count(*) FROM e GROUP BY 1",
    ],
    ids=["excluded", "excluded by the clock", "days", "days of a join", "distinct"],
)
def test_a_removal_that_needs_no_rows(db, days, query, removal):
    write = "INSERT INTO e VALUES ('2025-10-26 12:00', 1, 1), ('2025-10-29', 1, 1)"
    assert work(db, query, write, removal) < FEW


@pytest.mark.parametrize(
    "query",
    [
        "SELECT at::date, kind, count(*), min(v) FROM e GROUP BY 1, 2",
        "SELECT at::date, count(DISTINCT kind), sum(v) FROM e GROUP BY 1",
    ],
    ids=["totals", "distinct"],
)
def test_a_day_is_loaded_again(db, days, query):
    again = "INSERT INTO e VALUES ('2025-10-26', 1, 7), ('2025-10-26', 9, 7)"
    assert work(db, query, "DELETE FROM e0 WHERE v = 1", "TRUNCATE e0", again) < FEW


def test_months(db):
    create_events(db, ["2025-02-01", "2025-03-01", "2025-04-01"], "28 days")
    query = "SELECT date_trunc('month', at), sum(v) FROM e GROUP BY 1"
    assert work(db, query, "DROP TABLE e0") < FEW


@pytest.mark.parametrize(
    "query",
    [
        "SELECT date_trunc('week', at), count(*) FROM e GROUP BY 1",
        "SELECT (at AT TIME ZONE 'UTC')::date, count(*) FROM e GROUP BY 1",
        "SELECT at::date, count(*) FROM e GROUP BY 1 UNION ALL SELECT NULL, count(*) FROM e",
        "SELECT count(*) FROM e WHERE at >= '2025-10-27 12:00'",
    ],
    ids=["weeks", "days of another zone", "read twice", "partly excluded"],
)
def test_keys_and_conditions_that_do_not_decide(db, days, query):
    assert work(db, query, "DROP TABLE e1") >= ROWS


def test_a_check_constraint_excludes_a_child(db):
    db.execute(f"""
        CREATE TABLE h (d int); CREATE TABLE chunk (CHECK (d < 10)) INHERITS (h);
        CREATE TABLE late (d int); INSERT INTO late VALUES (20), (1);
        INSERT INTO chunk SELECT i % 10 FROM generate_series(1, {ROWS}) i;
        ALTER TABLE late INHERIT h""")
    narrow = "DELETE FROM late WHERE d = 20; ALTER TABLE late ADD CHECK (d < 10)"
    assert work(db, "SELECT d FROM h WHERE d >= 10", narrow, "DROP TABLE chunk, late") < FEW


@pytest.fixture
def many(db):
    db.execute("""
        CREATE TABLE m (k int PRIMARY KEY, v int) PARTITION BY RANGE (k);
        CREATE TABLE o (id int PRIMARY KEY, k int); CREATE INDEX ON o (k);
        DO $$ BEGIN FOR i IN 0..59 LOOP
            EXECUTE format('CREATE TABLE m%s PARTITION OF m FOR VALUES FROM (%s) TO (%s)',
                           i, i * 10, i * 10 + 10);
        END LOOP; END $$;
        INSERT INTO m SELECT i, i FROM generate_series(0, 599) i;
        INSERT INTO o SELECT i, i FROM generate_series(0, 599, 7) i""")


def test_a_small_refresh_locks_few_of_many_partitions(db, connect, many):
    queries = {
        "totals": "SELECT k / 10 AS tens, sum(v), min(v) FROM m GROUP BY 1",
        "joined": "SELECT id, v FROM o JOIN m USING (k)",
        "padded": "SELECT id, v FROM o LEFT JOIN m USING (k)",
        "tested": "SELECT id FROM o WHERE EXISTS (SELECT FROM m WHERE m.k = o.k AND v > 3)",
    }
    for name, query in queries.items():
        create_incremental(db, name, query)
    for step, other in enumerate(["SELECT", "SELECT", "DROP TABLE m30", "TRUNCATE m31"]):
        db.execute(f"""INSERT INTO o VALUES (-1 - {step}, 15), (-10 - {step}, 555);
            UPDATE m SET v = v + 1000 WHERE k = 70 + {step}; {other}""")
        for name, query in queries.items():
            session = connect() if step == 0 else db
            session.execute("BEGIN")
            assert refresh(session, name) == "INCREMENTAL"
            assert session.value(LOCKED) <= 10, name
            session.execute("COMMIT")
            assert db.rows_that_differ(name, query) == 0


def test_a_partition_that_was_not_locked_is_truncated_during_a_refresh(db, connect, many):
    query = "SELECT id, v FROM o JOIN m USING (k)"
    create_incremental(db, "d", query)
    db.execute("INSERT INTO o VALUES (-1, 15)")
    truncator, refresher = connect(), connect()
    truncator.execute("BEGIN; TRUNCATE m1")
    with (
        pytest.raises(psycopg.errors.SerializationFailure),
        Beside(refresher, "SELECT dynamic_table.refresh('d')") as refreshing,
    ):
        refreshing.wait_until_blocked(db)
        truncator.execute("COMMIT")
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows_that_differ("d", query) == 0


@pytest.mark.parametrize("query", ["SELECT count(*) FROM m", "SELECT count_all()"])
@pytest.mark.parametrize("may_capture", [False, True], ids=["not captured", "captured"])
def test_a_full_refresh_waits_for_a_partition_to_be_reloaded(
    db, connect, role, many, query, may_capture
):
    owner = role("owner")
    db.execute(f"""GRANT {"ALL" if may_capture else "SELECT"} ON m TO {owner.name};
        CREATE FUNCTION count_all() RETURNS int8 STABLE RETURN (SELECT count(*) FROM m)""")
    owner.execute(f"CREATE DYNAMIC TABLE d SCHEDULER = DISABLE REFRESH_MODE = FULL AS {query}")
    db.execute("DELETE FROM m WHERE k = 0")
    loader = connect()
    loader.execute("BEGIN; TRUNCATE m1; INSERT INTO m SELECT generate_series(10, 19)")
    with Beside(owner, "SELECT dynamic_table.refresh('d')") as refreshing:
        refreshing.wait_until_blocked(db)
        loader.execute("COMMIT")
    assert db.rows("TABLE d") == [(599,)]


@pytest.mark.parametrize("keeps_tables", [False, True], ids=["drops", "detaches"])
def test_pg_partman_under_load(db, connect, keeps_tables):
    if not db.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_partman'"):
        pytest.skip("pg_partman is not installed")
    db.execute("""
        CREATE EXTENSION pg_partman;
        CREATE TABLE feed (id bigserial, kind int) PARTITION BY RANGE (id)""")
    is_old = db.value("SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'")
    arguments = "'native', '100'" if is_old else "'100'"
    db.execute(f"""
        SELECT create_parent('public.feed', 'id', {arguments}, p_premake => 4);
        UPDATE part_config SET retention = '200', retention_keep_table = {keeps_tables}""")
    queries = {
        "kinds": "SELECT kind, count(*), sum(id) FROM feed GROUP BY 1",
        "hundreds": "SELECT id / 100 AS hundred, count(*) FROM feed GROUP BY 1",
    }
    create_incremental(db, "kinds", queries["kinds"], "TARGET_LAG = '1 second'")
    create_incremental(db, "hundreds", queries["hundreds"])
    written = threading.Semaphore(0)
    allowed = threading.Semaphore(30)
    is_done = threading.Event()
    actions = set()

    def write(session):
        while allowed.acquire() and not is_done.is_set():
            session.execute("INSERT INTO feed (kind) SELECT i % 3 FROM generate_series(1, 10) i")
            written.release()

    def keep_refreshing(session):
        while not is_done.wait(0.005):
            with contextlib.suppress(psycopg.errors.SerializationFailure):
                actions.add(refresh(session, "hundreds"))

    with ThreadPoolExecutor() as pool:
        others = [pool.submit(write, connect()), pool.submit(keep_refreshing, connect())]
        try:
            # The writer stays within the partitions that are made ahead.
            for _ in range(15):
                assert all(written.acquire(timeout=30) for _ in range(10))
                allowed.release(5)
                db.execute("CALL run_maintenance_proc(p_analyze => false)")
                allowed.release(5)
        finally:
            is_done.set()
            allowed.release()
        for other in others:
            other.result()

    assert db.value("SELECT min(id) FROM feed") > 1000
    actions.add(refresh(db, "hundreds"))
    assert actions <= {"INCREMENTAL", "NO_DATA"}
    assert db.rows_that_differ("hundreds", queries["hundreds"]) == 0
    wait_until(lambda: db.rows_that_differ("kinds", queries["kinds"]) == 0)
    assert (
        db.value("""SELECT count(*) FROM dynamic_table.refresh_history
                       WHERE name = 'kinds' AND refresh_action IN ('REINITIALIZE', 'FULL')""")
        == 1
    )
