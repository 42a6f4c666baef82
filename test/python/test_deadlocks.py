"""DDL and our own commands do not deadlock with a transaction that takes their locks in turn."""

from concurrent.futures import FIRST_COMPLETED, wait

import psycopg
import pytest

import client
from refreshing import refresh
from waiting import Beside, Relay

SETUP = """
    CREATE TYPE mood AS ENUM ('good', 'bad', 'unused');
    CREATE DOMAIN quantity AS int;
    CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
    CREATE TABLE s (k int, v int, m mood, q quantity);
    CREATE TABLE t (k int);
    CREATE VIEW of_t AS TABLE t;
    INSERT INTO s VALUES (1, 1, 'good', 1);
    INSERT INTO t VALUES (1);
    CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS
        SELECT twice(k) AS k, v, m, q FROM s JOIN of_t USING (k);
    CREATE DYNAMIC TABLE e SCHEDULER = DISABLE AS SELECT twice(k) AS k, v FROM d"""
RETYPE = "ALTER TABLE s ALTER v TYPE bigint"
TYPES = "SELECT pg_typeof(d.v)::text, pg_typeof(e.v)::text FROM d, e LIMIT 1"
WRITE = "INSERT INTO s VALUES (1, 2, 'bad', 2)"
REFRESH = "SELECT dynamic_table.refresh('e')"
SUSPEND = "ALTER DYNAMIC TABLE d SUSPEND"

# A name, a migration, and pairs of steps that an application takes in either order.
MIGRATIONS = [
    ("retype", RETYPE, [("TABLE d", WRITE), ("TABLE e", "TABLE d"), (WRITE, REFRESH)]),
    ("retype", RETYPE, [(WRITE, SUSPEND), ("TRUNCATE t", "TABLE s")]),
    (
        "replace enum",
        """ALTER TYPE mood RENAME TO former; CREATE TYPE mood AS ENUM ('good', 'bad');
        ALTER TABLE s ALTER m TYPE mood USING m::text::mood; DROP TYPE former""",
        [("TABLE d", WRITE)],
    ),
    ("drop table", "DROP TABLE s CASCADE", [("TABLE d", WRITE)]),
    ("drop view", "DROP VIEW of_t CASCADE", [("TABLE d", "TABLE of_t")]),
    ("drop column", "ALTER TABLE s DROP v CASCADE", [("TABLE d", WRITE)]),
    ("drop function", "DROP FUNCTION twice CASCADE", [("TABLE d", "TABLE e")]),
    ("drop both", "DROP DYNAMIC TABLE e, d", [("TABLE d", "TABLE e")]),
    ("drop chain", "DROP DYNAMIC TABLE d CASCADE", [("TABLE d", "TABLE e")]),
    ("drop tables", "DROP TABLE e, d", [("TABLE d", "TABLE e")]),
    ("rename", "ALTER TABLE s RENAME TO u", [(WRITE, SUSPEND)]),
    ("rename column", "ALTER TABLE s RENAME v TO w", [(WRITE, SUSPEND), ("TRUNCATE t", WRITE)]),
    ("domain", "ALTER DOMAIN quantity ADD CHECK (VALUE > 0)", [(WRITE, REFRESH)]),
]

DEFINITION = "DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT k, v, m, q"
COMMANDS = [
    "SELECT dynamic_table.verify('d')",
    "SELECT dynamic_table.explain('d')",
    "SELECT dynamic_table.get_ddl('d')",
    "SELECT dynamic_table.has_query('d', 'SELECT k FROM s JOIN of_t USING (k)')",
    "SELECT dynamic_table.dropped_rows('d')",
    "SELECT * FROM dynamic_table.tables, dynamic_table.change_logs",
    "SHOW DYNAMIC TABLES; DESCRIBE DYNAMIC TABLE d; TABLE dynamic_table.problems",
    "ALTER DYNAMIC TABLE d ADD EXPECTATION positive CHECK (v > 0) ON VIOLATION DROP ROW",
    "ALTER DYNAMIC TABLE e SET IMMUTABLE WHERE (v < 0)",
    "CREATE OR REPLACE DYNAMIC TABLE copy CLONE d",
    "CREATE DYNAMIC TABLE f SCHEDULER = DISABLE AS SELECT k FROM e JOIN t USING (k)",
    "CREATE OR REPLACE DYNAMIC TABLE e SCHEDULER = DISABLE AS SELECT k FROM d",
    f"CREATE OR REPLACE {DEFINITION} FROM s JOIN of_t USING (k)",
    f"CREATE OR ALTER {DEFINITION} FROM of_t JOIN s USING (k)",
]

# Transactions of DDL, cut where the command comes in.
DDL = [
    ("TRUNCATE s", "TRUNCATE t"),
    ("TRUNCATE t", "ALTER TABLE s RENAME TO u"),
    ("LOCK s", "DROP TABLE s CASCADE"),
    ("LOCK t", RETYPE),
]


@pytest.fixture
def db(db):
    db.execute(SETUP)
    return db


def interleave(db, application, other, first, statement, second):
    """Neither side may fail. The statement is left in an open transaction."""
    application.execute(f"BEGIN; {first}")
    with Beside(other, f"BEGIN; {statement}") as command:
        command.wait_until_blocked(db)
        if command.future.done():
            other.execute("ROLLBACK")
        with Beside(application, f"{second}; ROLLBACK") as step:
            # A statement that was seen waiting may have given up on that lock, and ended.
            wait([step.future, command.future], return_when=FIRST_COMPLETED)
            if not step.future.done():
                other.execute("ROLLBACK")


@pytest.mark.parametrize(
    ("migration", "pairs"), [m[1:] for m in MIGRATIONS], ids=[m[0] for m in MIGRATIONS]
)
def test_a_migration_and_an_application(db, connect, migration, pairs):
    application, other = connect(), connect()
    for pair in pairs:
        for first, second in (pair, pair[::-1]):
            if migration == RETYPE and first.startswith("TABLE") and first != "TABLE s":
                other.execute("SET lock_timeout = '1ms'")
            interleave(db, application, other, first, migration, second)
            other.execute("ROLLBACK; RESET lock_timeout")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_and_ddl_on_its_sources(db, connect, command):
    migration, other = connect(), connect()
    for first, second in DDL:
        interleave(db, migration, other, first, command, second)
        other.execute("ROLLBACK")


@pytest.mark.parametrize("table", ["d", "e"])
def test_a_fresh_read_and_ddl_on_its_sources(db, connect, table):
    migration, reader = connect(), connect()
    reader.execute("SET dynamic_table.max_staleness = 0")
    db.execute(WRITE)
    for first, second in [
        ("TRUNCATE s", "TRUNCATE t"),
        ("TRUNCATE t", "TRUNCATE s"),
        ("LOCK t", "CREATE OR REPLACE VIEW of_t AS SELECT k FROM t WHERE k > 0"),
        ("LOCK t", RETYPE),
        ("LOCK s", RETYPE),
    ]:
        interleave(db, migration, reader, first, f"TABLE {table}", second)
        assert reader.rows(f"SELECT v FROM {table} ORDER BY v") == [(1,), (2,)]
        reader.execute("ROLLBACK")


def test_replacing_waits_for_a_refresh_without_holding_the_sources(db, connect):
    interleave(db, connect(), connect(), REFRESH, COMMANDS[-1], "TRUNCATE s")


def test_a_retype_that_holds_the_source_already_leaves_the_columns_to_a_refresh(db, connect):
    application = connect()
    application.execute("BEGIN; TABLE d")
    db.execute("BEGIN; ALTER TABLE s ADD note text")
    with Beside(application, f"{WRITE}; COMMIT") as write:
        write.wait_until_blocked(connect())
        db.execute(f"{RETYPE}; COMMIT")
    assert db.rows(TYPES) == [("integer", "integer")]

    # That refresh does not hold one table while it waits for the other.
    application.execute("BEGIN; TABLE e")
    with Beside(connect(), REFRESH) as refreshing:
        refreshing.wait_until_blocked(db)
        application.execute("TABLE d; COMMIT")
    assert db.rows(TYPES) == [("bigint", "bigint")]
    assert db.rows("SELECT v FROM e ORDER BY v") == [(1,), (2,)]
    assert refresh(db, "e") == "NO_DATA"


def test_the_scheduler_retypes_a_table_that_is_read_without_a_gap(db, connect):
    readers = Relay(connect, "TABLE d")
    db.execute(f"SET lock_timeout = '1ms'; {RETYPE}; RESET lock_timeout")
    db.execute("ALTER DYNAMIC TABLE d SET TARGET_LAG = '100 ms'")
    queued = "SELECT count(*) FROM pg_locks WHERE relation = 'd'::regclass AND NOT granted"

    def hand_over_or_stop():
        with Beside(readers.sessions[1], "BEGIN; TABLE d") as reader:
            reader.wait_until_blocked(db)
            readers.stop()
        readers.sessions.reverse()
        return db.value(queued) == 0 and db.rows(TYPES)[0][0] == "bigint"

    client.wait_until(hand_over_or_stop, "the new type")


def test_a_migration_that_cannot_let_go_fails_in_place_of_the_application(db, connect):
    application, migration = connect(), connect()
    application.execute("BEGIN; TABLE d")
    migration.execute("BEGIN; ALTER TABLE s ADD note text; SET LOCAL deadlock_timeout = '1h'")
    with (
        pytest.raises(psycopg.errors.DeadlockDetected),
        Beside(migration, "DROP TABLE s CASCADE") as drop,
    ):
        drop.wait_until_blocked(db)
        application.execute(f"{WRITE}; COMMIT")
    assert db.value("SELECT count(*) FROM s") == 2
