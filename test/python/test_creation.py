"""A top-level CREATE commits its capture first, and takes it back if it fails."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest
from psycopg import errors

import client

# Filling waits at the gate, and fails on a negative id.
SETUP = """
    CREATE TABLE source (id int, extra int);
    INSERT INTO source VALUES (1);
    CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(1);
        IF id < 0 THEN RAISE division_by_zero; END IF;
        RETURN id;
    END $$"""
QUERY = "SELECT gate(id) AS id, extra FROM source"
CREATE = f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {QUERY}"
CAPTURE = """
    SELECT (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'source'::regclass),
        (SELECT array_agg(columns) FROM dynamic_table_internal.logs
         WHERE source = 'source'::regclass)"""
NO_CAPTURE = [(0, None)]


@pytest.fixture
def db(db):
    db.execute(f"{SETUP}; SET lock_timeout = '5 s'")
    return db


@contextmanager
def filling(db, session, statement, **options):
    """Runs the block while the statement is filling its table, and gives its future."""
    waiting = (
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND pid = %s"
    )
    pid = session.info.backend_pid
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        future = pool.submit(psycopg.Cursor(session).execute, statement, **options)
        try:
            client.wait_until(lambda: db.value(waiting, pid), "the fill")
            yield future
        finally:
            if not db.closed:
                db.execute("SELECT pg_advisory_unlock(1)")


def check_write_arrives(db):
    assert db.value("SELECT dynamic_table.refresh('result')") == "INCREMENTAL"
    assert db.rows("SELECT id FROM result ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_writers_go_on_while_the_table_is_filled(db, connect, isolation):
    creator = connect()
    creator.execute(f"SET default_transaction_isolation = '{isolation}'")
    with filling(db, creator, CREATE) as created:
        db.execute("INSERT INTO source VALUES (2)")
        assert db.value("SELECT to_regclass('result')") is None
    created.result()
    check_write_arrives(db)
    assert db.rows("SELECT mode FROM pg_locks WHERE pid = %s", creator.info.backend_pid) == []


def test_also_through_the_extended_protocol(db, connect):
    statement = f"CREATE TABLE result WITH (dynamic_table.scheduler = disable) AS {QUERY}"
    with filling(db, connect(), statement, binary=True) as created:
        db.execute("INSERT INTO source VALUES (2)")
    created.result()
    check_write_arrives(db)


def test_also_for_an_upstream_table_that_was_never_filled(db, connect):
    db.execute(CREATE.replace("result", "upstream INITIALIZE = ON_SCHEDULE"))
    statement = "CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS TABLE upstream"
    with filling(db, connect(), statement) as created:
        db.execute("INSERT INTO source VALUES (2)")
    created.result()
    check_write_arrives(db)


def test_replacing_holds_up_the_writers_of_neither_source(db, connect):
    db.execute("CREATE TABLE former (LIKE source)")
    db.execute("CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS TABLE former")
    with filling(db, connect(), CREATE.replace("CREATE", "CREATE OR ALTER")) as created:
        db.execute("INSERT INTO source VALUES (2); INSERT INTO former VALUES (3)")
    created.result()
    assert db.rows(CAPTURE.replace("'source'", "'former'")) == NO_CAPTURE
    check_write_arrives(db)


@pytest.mark.parametrize(
    "statement",
    [
        f"BEGIN; {CREATE}; ROLLBACK",
        f"{CREATE}; SELECT 1 / 0",
        f"INSERT INTO source VALUES (2); {CREATE}; SELECT 1 / 0",
        f"SELECT 1 / length(dynamic_table.execute($${CREATE}$$)) / 0",
    ],
)
def test_nothing_is_committed_within_a_transaction(db, statement):
    with suppress(errors.DivisionByZero):
        db.execute(statement)
    assert db.rows(CAPTURE) == NO_CAPTURE
    assert db.rows("SELECT to_regclass('result'), count(*) FROM source") == [(None, 1)]


def test_an_error_takes_the_capture_back(db):
    db.execute("INSERT INTO source VALUES (-1)")
    with pytest.raises(errors.DivisionByZero):
        db.execute(CREATE)
    assert db.rows(CAPTURE) == NO_CAPTURE

    db.execute("CREATE DYNAMIC TABLE other SCHEDULER = DISABLE AS SELECT id FROM source")
    before = db.rows(CAPTURE)
    with pytest.raises(errors.DivisionByZero):
        db.execute(CREATE)
    assert db.rows(CAPTURE) == before
    db.execute("DELETE FROM source")
    assert db.value("SELECT dynamic_table.refresh('other')") == "INCREMENTAL"


def test_a_cancel_takes_it_back(db, connect):
    creator = connect()
    with filling(db, creator, CREATE) as created:
        db.execute("INSERT INTO source VALUES (2)")
        creator.cancel()
        assert isinstance(created.exception(), errors.QueryCanceled)
    assert db.rows(CAPTURE) == NO_CAPTURE
    creator.execute(CREATE)


def test_a_worker_takes_it_back_after_a_kill(db, connect):
    creator = connect()
    with filling(db, creator, CREATE) as created:
        db.execute("SELECT pg_terminate_backend(%s)", (creator.info.backend_pid,))
        assert isinstance(created.exception(), psycopg.OperationalError)
    client.wait_until(lambda: db.rows(CAPTURE) == NO_CAPTURE, "the capture to go")


def test_a_worker_takes_it_back_once_a_long_writer_has_ended(db, connect):
    creator, writer = connect(), connect()
    with filling(db, creator, CREATE) as created:
        writer.execute("BEGIN; INSERT INTO source VALUES (2)")
        creator.cancel()
        assert isinstance(created.exception(), errors.QueryCanceled)
    writer.execute("COMMIT")
    client.wait_until(lambda: db.rows(CAPTURE) == NO_CAPTURE, "the capture to go")


def test_a_worker_takes_it_back_after_a_crash(new_server):
    server = new_server()
    with closing(client.connect(server)) as db, closing(client.connect(server)) as creator:
        db.execute(SETUP)
        with filling(db, creator, CREATE):
            assert db.rows(CAPTURE) != NO_CAPTURE
            server.crash_restart()
            db.close()
    with closing(client.connect(server)) as db:
        client.wait_until(lambda: db.rows(CAPTURE) == NO_CAPTURE, "the capture to go")


def test_a_failure_leaves_the_capture_to_a_table_that_shares_it(db, connect):
    creator = connect()
    with filling(db, creator, CREATE.replace("result", "failing")):
        db.execute("CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS TABLE source")
        db.execute("INSERT INTO source VALUES (2)")
        creator.cancel()
    check_write_arrives(db)


def test_creation_on_schedule_checks_the_trigger_privilege(db, role):
    alice = role("alice")
    db.execute(f"GRANT SELECT ON source TO {alice.name}")
    with pytest.raises(errors.InsufficientPrivilege, match="table source"):
        alice.execute(f"CREATE DYNAMIC TABLE result INITIALIZE = ON_SCHEDULE AS {QUERY}")
    alice.execute(f"CREATE DYNAMIC TABLE result REFRESH_MODE = FULL AS {QUERY}")
