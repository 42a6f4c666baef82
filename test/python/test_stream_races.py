"""No change reaches a stream's consumers twice, or not at all, however transactions overlap."""

import pytest
from psycopg import errors

from streaming import CONSUME, SETUP, consume, pending, sunk
from waiting import Beside, Relay

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
MERGE = """
    MERGE INTO sink USING (SELECT * FROM s WHERE metadata$action = 'INSERT') s ON s.id = sink.id
    WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)"""


@pytest.fixture(autouse=True)
def stream(db):
    db.execute(SETUP)


def test_a_late_commit_is_delivered_once(db, connect):
    slow = connect()
    slow.execute("BEGIN; INSERT INTO t SELECT g, 'slow' FROM generate_series(2, 2001) g")
    db.execute("CREATE STREAM later ON TABLE t")
    db.execute("INSERT INTO t VALUES (1, 'quick')")
    assert consume(db) == consume(db, stream="later") == [("+", 1, "quick")]
    slow.execute("COMMIT")
    assert len(consume(db)) == len(consume(db, stream="later")) == 2000
    assert consume(db) == []


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("first", ["TABLE s", CONSUME])
def test_all_statements_see_the_same_changes(db, connect, level, first):
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute(f"BEGIN ISOLATION LEVEL {level}; {first}")
    connect().execute("UPDATE t SET v = 'b'")
    assert consume(db) == pending(db) == consume(db) == [("+", 1, "a")]
    assert db.value("SELECT dynamic_table.stream_has_data('s')")
    db.execute("COMMIT")
    assert pending(db) == [("<", 1, "a"), (">", 1, "b")]


def test_asking_for_data_fixes_nothing(db, connect):
    db.execute("BEGIN")
    assert not db.value("SELECT dynamic_table.stream_has_data('s')")
    connect().execute("INSERT INTO t VALUES (1, 'a')")
    assert db.value("SELECT dynamic_table.stream_has_data('s')")
    db.execute("COMMIT")


@pytest.mark.parametrize(
    "statement", [MERGE, "EXECUTE merging", f"DO $$ BEGIN {MERGE}; END $$", "SELECT merging()"]
)
def test_a_second_consumer_waits_and_then_sees_the_work_of_the_first(db, connect, statement):
    first, second = connect(), connect()
    second.execute(f"""
        PREPARE merging AS {MERGE}; EXECUTE merging;
        CREATE FUNCTION merging() RETURNS void LANGUAGE sql AS $${MERGE}$$""")
    db.execute("INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    first.execute(f"BEGIN; {MERGE}")
    with Beside(second, statement) as waiting:
        waiting.wait_until_blocked(db)
        db.execute("UPDATE t SET v = 'b' WHERE id = 1")
        assert len(pending(db)) == 2
        first.execute("COMMIT")
    assert db.rows("SELECT id, v FROM sink ORDER BY id") == [(1, "b"), (2, "a")]
    assert pending(db) == []


@pytest.mark.parametrize(
    "statement", [MERGE.replace("FROM s", "FROM changes()"), "CREATE TABLE c AS EXECUTE reading"]
)
def test_a_second_consumer_that_has_already_begun_fails(db, connect, statement):
    first, second = connect(), connect()
    db.execute("CREATE FUNCTION changes() RETURNS SETOF s LANGUAGE sql AS 'TABLE s'")
    db.execute("INSERT INTO t VALUES (1, 'a')")
    second.execute("PREPARE reading AS TABLE s")
    first.execute(f"BEGIN; {MERGE}")
    with pytest.raises(errors.SerializationFailure), Beside(second, statement) as waiting:
        waiting.wait_until_blocked(db)
        db.execute("UPDATE t SET v = 'b'")
        first.execute("COMMIT")
    assert pending(db) == [("<", 1, "a"), (">", 1, "b")]


@pytest.mark.parametrize("level", LEVELS)
def test_a_second_consumer_gets_what_the_first_gives_up(db, connect, level):
    first = connect()
    db.execute("INSERT INTO t VALUES (1, 'a')")
    first.execute(f"BEGIN; SAVEPOINT a; {CONSUME}")
    with Beside(connect(), f"BEGIN ISOLATION LEVEL {level}; {CONSUME}; COMMIT") as waiting:
        waiting.wait_until_blocked(db)
        first.execute("ROLLBACK TO a")
    first.execute("COMMIT")
    assert (sunk(db), pending(db)) == ([("+", 1, "a")], [])


@pytest.mark.parametrize(
    ("level", "before"), [(LEVELS[0], "TABLE s"), *((level, "SELECT") for level in LEVELS[1:])]
)
def test_changes_that_another_has_consumed_can_be_read_but_not_consumed(db, connect, level, before):
    late = connect()
    db.execute("INSERT INTO t VALUES (1, 'a')")
    late.execute(f"BEGIN ISOLATION LEVEL {level}; {before}")
    db.execute(CONSUME)
    db.execute("VACUUM")
    assert pending(late) == [("+", 1, "a")]
    with pytest.raises(errors.SerializationFailure):
        late.execute(CONSUME)
    assert sunk(db) == [("+", 1, "a")]


def test_an_old_snapshot_cannot_take_a_new_stream_back(db, connect):
    old = connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute("INSERT INTO t VALUES (1, 'before')")
    old.execute("CREATE STREAM own ON TABLE t")
    assert consume(old, stream="own") == []
    db.execute("CREATE OR REPLACE STREAM s ON TABLE t")
    old.execute("SAVEPOINT a")
    with pytest.raises(errors.SerializationFailure):
        old.execute(CONSUME)
    old.execute("ROLLBACK TO a; COMMIT")
    assert pending(db) == pending(db, stream="own") == []


@pytest.mark.parametrize(("end", "left"), [("COMMIT", []), ("ROLLBACK", [("+", 1, "a")])])
def test_a_prepared_consumer(db, connect, end, left):
    name = db.info.dbname
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute(f"BEGIN; {CONSUME}; PREPARE TRANSACTION '{name}'")
    assert pending(db) == [("+", 1, "a")]
    with Beside(connect(), "CREATE TABLE got AS SELECT * FROM s") as waiting:
        waiting.wait_until_blocked(db)
        db.execute(f"{end} PREPARED '{name}'")
    assert pending(db, stream="got") == left


@pytest.mark.parametrize("first", ["TABLE s", CONSUME])
def test_a_read_that_is_rolled_back_still_fixes_the_changes(db, connect, first):
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute(f"BEGIN; SAVEPOINT a; {first}; ROLLBACK TO a")
    connect().execute("INSERT INTO t VALUES (2, 'b')")
    db.execute(f"{CONSUME}; COMMIT")
    assert (sunk(db), pending(db)) == ([("+", 1, "a")], [("+", 2, "b")])


def test_columns_that_change_after_such_a_read(db, connect):
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute("BEGIN; SAVEPOINT a; ALTER TABLE t ADD n int; TABLE s; ROLLBACK TO a")
    connect().execute("ALTER TABLE t ADD n text DEFAULT 'x'")
    with pytest.raises(errors.SerializationFailure, match="columns of stream"):
        db.execute("TABLE s")
    db.execute("ROLLBACK")
    assert pending(db, "id, n") == [("+", 1, "x")]


def test_replacing_a_stream_in_the_transaction_that_consumes_it(db, connect):
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute(f"BEGIN; {CONSUME}")
    connect().execute("INSERT INTO t VALUES (2, 'b')")
    db.execute("SAVEPOINT a; CREATE OR REPLACE STREAM s ON TABLE t")
    assert pending(db) == []
    db.execute("ROLLBACK TO a")
    assert pending(db) == [("+", 1, "a")]
    db.execute("COMMIT")
    assert pending(db) == [("+", 2, "b")]

    db.execute(
        f"BEGIN; {CONSUME}; CREATE OR REPLACE STREAM s ON TABLE t AT (STREAM => 's'); COMMIT"
    )
    assert pending(db) == []


def test_creation_needs_no_pause_in_the_writes(db, connect):
    db.execute("CREATE TABLE busy (id int)")
    relay = Relay(connect, "INSERT INTO busy VALUES ({})")
    db.execute("BEGIN; SET LOCAL lock_timeout = '20ms'")
    with pytest.raises(errors.LockNotAvailable):
        db.execute("CREATE STREAM b ON TABLE busy")
    db.execute("ROLLBACK")

    with Beside(connect(), "CREATE STREAM b ON TABLE busy SHOW_INITIAL_ROWS = TRUE") as creating:
        relay.run_until(creating.future.done)
    relay.hand_over()
    relay.stop()
    rows = consume(db, "id", "b") + consume(db, "id", "b")
    assert sorted(row[1:] for row in rows) == db.rows("TABLE busy ORDER BY id")


def test_prepared_capture_lets_writers_go_on(db, connect):
    create = "CREATE STREAM b ON TABLE sink"
    db.execute("SELECT dynamic_table.prepare_capture(%s)", [create])
    db.execute(f"BEGIN; {create}")
    connect().execute("SET lock_timeout = '5s'; INSERT INTO sink VALUES (1, 'a')")
    db.execute("COMMIT")
    assert pending(db, stream="b") == [("+", 1, "a")]


def test_a_migration_and_a_consumer_that_both_wait(db, connect):
    holder = connect()
    db.execute("INSERT INTO t VALUES (1, 'a')")
    holder.execute("BEGIN; TABLE t")
    with Beside(connect(), "ALTER TABLE t ADD n int DEFAULT 7") as migration:
        migration.wait_until_blocked(db)
        with Beside(connect(), CONSUME) as consumer:
            consumer.wait_until_blocked(db)
            holder.execute("COMMIT")
    assert (sunk(db), pending(db, "n")) == ([("+", 1, "a")], [])


def test_a_consumer_that_comes_in_the_middle_of_a_migration(db, connect):
    migration = connect()
    migration.execute("BEGIN; ALTER TABLE t ALTER v SET NOT NULL")
    with Beside(connect(), CONSUME) as consumer:
        consumer.wait_until_blocked(db)
        migration.execute("ALTER TABLE t ADD n int; INSERT INTO t VALUES (1, 'a'); COMMIT")
    assert sunk(db) == [("+", 1, "a")]


def test_a_migration_that_holds_the_table_does_not_lose_a_deadlock(db, connect):
    migration = connect()
    migration.execute("BEGIN; LOCK t")
    assert db.rows("SELECT name, stale FROM dynamic_table.streams") == [("s", None)]
    assert db.rows("TABLE dynamic_table.problems") == []
    with pytest.raises(errors.DeadlockDetected), Beside(connect(), CONSUME) as consumer:
        consumer.wait_until_blocked(db)
        migration.execute("ALTER TABLE t ADD n int; COMMIT")
    assert pending(db, "n") == []


def test_a_partition_that_comes_after_the_snapshot(db, connect):
    db.execute("CREATE TABLE p (id int, v text) PARTITION BY LIST (id)")
    db.execute("CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE STREAM ps ON TABLE p")
    db.execute("INSERT INTO p VALUES (1, 'a'); CREATE TABLE p2 (LIKE p)")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    connect().execute(
        "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2); INSERT INTO p VALUES (2)"
    )
    db.execute("CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3); INSERT INTO p VALUES (3)")
    assert consume(db, "id", "ps") == [("+", 1)]
    db.execute("COMMIT")
    assert consume(db, "id", "ps") == [("+", 2), ("+", 3)]
    assert consume(db, "id", "ps") == []


def test_a_consumer_rechecks_a_row_that_another_has_updated(db, connect):
    other = connect()
    db.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO sink VALUES (1), (2)")
    other.execute("BEGIN; UPDATE sink SET action = 'theirs'")
    update = "UPDATE sink SET v = s.v FROM s WHERE s.id = sink.id AND s.id IN (SELECT id FROM s)"
    with Beside(connect(), update) as waiting:
        waiting.wait_until_blocked(db)
        other.execute("COMMIT")
    assert db.rows("SELECT v, action FROM sink ORDER BY id") == [("a", "theirs"), ("b", "theirs")]


def test_one_session_writes_and_consumes_by_turns(db):
    """Its small transactions share rows of the log, which it prunes as it adds to them."""
    for number in range(60):
        db.execute(f"INSERT INTO t VALUES ({number}, 'a'); {CONSUME * (number % 7 == 0)}")
    db.execute(CONSUME)
    assert db.rows("SELECT id FROM sink ORDER BY id") == [(number,) for number in range(60)]
