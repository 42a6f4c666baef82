"""Many writers, racing refreshes, large transactions, maintenance and faults in mid-refresh."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg import errors

import client
import full_disk
from client import wait_until
from refreshing import create_incremental, log_of, refresh
from scheduling import wait_for_refreshes

# A refresh that calls this stops for as long as a test holds advisory lock 1.
GATE = """
    CREATE FUNCTION gate(v anyelement) RETURNS anyelement IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);
        RETURN v;
    END $$"""


def wait_for_waiters(db, count):
    waiting = """
        SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND wait_event_type = 'Lock'"""
    wait_until(lambda: db.value(waiting) == count, f"{count} sessions to wait")


def test_late_commits_reach_a_role_that_cannot_see_other_backends(db, connect, role):
    owner, slow = role("blind"), connect()
    db.execute(f"CREATE TABLE t (v text); GRANT SELECT, TRIGGER ON t TO {owner.name}")
    owner.execute("SET statement_timeout = '10s'")
    create_incremental(owner, "d", "TABLE t")
    slow.execute("BEGIN; INSERT INTO t VALUES ('open')")
    db.execute("BEGIN; INSERT INTO t VALUES ('prepared'); PREPARE TRANSACTION 'late'")
    db.execute("INSERT INTO t VALUES ('committed')")

    assert refresh(owner, "d") == "INCREMENTAL"
    assert db.rows("TABLE d") == [("committed",)]
    slow.execute("COMMIT")
    db.execute("COMMIT PREPARED 'late'")
    assert [refresh(owner, "d"), refresh(owner, "d")] == ["INCREMENTAL", "NO_DATA"]
    assert db.rows("TABLE d ORDER BY v") == [("committed",), ("open",), ("prepared",)]


def test_sixteen_writers_of_one_hot_group_never_wait(db, connect):
    sources = ["a", "b", "c"]
    queries = [f"SELECT grp, count(*), sum(v), max(v) FROM {name} GROUP BY grp" for name in sources]
    queries += [f"SELECT DISTINCT grp, v % 5 AS v FROM {name}" for name in sources]
    queries += [
        "SELECT a.grp, sum(a.v + b.v) FROM a JOIN b USING (id) GROUP BY a.grp",
        "SELECT a.id, c.v FROM a LEFT JOIN c USING (id)",
        "SELECT count(*) FROM a JOIN b USING (id) JOIN c USING (id) WHERE a.v > c.v",
        "SELECT v FROM b UNION ALL SELECT v FROM c",
    ]
    for name in sources:
        db.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, grp int DEFAULT 1, v int DEFAULT 0)")
    for number, query in enumerate(queries):
        create_incremental(db, f"d{number}", query, "TARGET_LAG = '50 ms'")

    def write(session, writer):
        rng = random.Random(writer)
        for _ in range(25):
            with session.transaction():
                for name in rng.sample(sources, len(sources)):
                    session.execute(
                        f"INSERT INTO {name} (id) VALUES (%s)"
                        f" ON CONFLICT (id) DO UPDATE SET v = {name}.v + %s",
                        (writer * 10 + rng.randrange(4), rng.randrange(-9, 10)),
                    )

    writers = [connect() for _ in range(16)]
    for session in writers:
        session.execute("SET default_transaction_isolation = 'repeatable read'")
        session.execute("SET lock_timeout = '10s'")

    # A refresh that holds all its locks throughout would stop any writer that needs one.
    refresher = connect()
    refresher.execute(
        "INSERT INTO a VALUES (-1); INSERT INTO b VALUES (-1); INSERT INTO c VALUES (-1)"
    )
    refresher.execute("BEGIN; ALTER DYNAMIC TABLE d0, d8, d9 REFRESH")

    # Likewise a writer that stays open would stop any other that it shared a lock with.
    slow = connect()
    slow.execute("BEGIN")
    for name in sources:
        slow.execute(f"INSERT INTO {name} (id) SELECT generate_series(1000, 2000)")
    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, writers, range(len(writers))))
    slow.execute("COMMIT")
    refresher.execute("COMMIT")

    for number, query in enumerate(queries):
        assert refresh(db, f"d{number}") in ("INCREMENTAL", "NO_DATA")
        assert db.rows_that_differ(f"d{number}", query) == 0


def test_racing_refreshes_each_include_the_write_once(db, connect):
    db.execute("CREATE TABLE t (v int)")
    create_incremental(db, "d", "SELECT count(*) FROM t", "TARGET_LAG = '10 ms'")
    sessions, old = [connect(), connect()], connect()
    start = threading.Barrier(len(sessions))

    def refresh_and_read(session):
        start.wait()
        refresh(session, "d")
        return session.value("TABLE d")

    with ThreadPoolExecutor() as pool:
        for count in range(1, 31):
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            db.execute("INSERT INTO t VALUES (1)")
            assert list(pool.map(refresh_and_read, sessions)) == [count, count]
            with pytest.raises(errors.SerializationFailure):
                refresh(old, "d")
            old.execute("ROLLBACK")

    # The scheduler finds a table unchanged without locking it, so those rows fall in no order.
    timestamps = db.rows("""
        SELECT data_timestamp FROM dynamic_table.refresh_history WHERE rows_deleted > 0
        ORDER BY refresh_version""")
    assert len(timestamps) == 30
    assert timestamps == sorted(timestamps)


def test_slow_refresh_blocks_no_reader_and_keeps_to_its_snapshot(db, connect):
    db.execute(f"""
        {GATE};
        CREATE TABLE checking AS SELECT id, 100 AS balance FROM generate_series(1, 3) id;
        CREATE TABLE savings AS TABLE checking;
        CREATE TABLE tags AS SELECT id FROM checking, generate_series(1, 3)""")
    query = """
        SELECT id, c.balance, gate(c.balance) + s.balance AS total
        FROM checking c JOIN savings s USING (id) JOIN tags USING (id)"""
    create_incremental(db, "d", query)
    refresher = connect()
    db.execute("SET statement_timeout = '10s'")

    def transfer(account):
        db.execute(f"""
            UPDATE checking SET balance = balance - 10; UPDATE savings SET balance = balance + 10;
            DELETE FROM tags WHERE ctid = (SELECT min(ctid) FROM tags WHERE id = {account})""")

    summary = "SELECT balance, total, count(*) FROM d GROUP BY 1, 2"
    transfer(1)
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(refresh, refresher, "d")
        wait_for_waiters(db, 1)
        transfer(1)
        transfer(2)
        assert db.rows(summary) == [(100, 200, 9)]
        db.execute("SELECT pg_advisory_unlock(1)")
        assert slow.result() == "INCREMENTAL"
    assert db.rows(summary) == [(90, 200, 8)]
    assert refresh(db, "d") == "INCREMENTAL"
    assert db.rows(summary) == [(70, 200, 6)]


def test_slow_manual_refresh_does_not_set_an_idle_table_back(db, connect):
    db.execute(f"{GATE}; CREATE TABLE t AS SELECT 1 AS v")
    db.execute("CREATE DYNAMIC TABLE d TARGET_LAG = '100 ms' AS SELECT gate(v) FROM t")
    timestamp = "SELECT data_timestamp FROM dynamic_table.tables"
    skipped = "SELECT count(*) FROM dynamic_table.refresh_history WHERE state = 'SKIPPED'"
    wait_for_refreshes(db, "d")

    db.execute("SELECT pg_advisory_lock(1)")
    skipped_before = db.value(skipped)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(connect().execute, "ALTER DYNAMIC TABLE d REFRESH MODE FULL")
        try:
            wait_for_waiters(db, 1)
            wait_until(lambda: db.value(skipped) > skipped_before, "the scheduler to stand back")
            meanwhile = db.value(timestamp)
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        slow.result()
    assert db.value(timestamp) >= meanwhile


def test_repeated_changes_to_a_row_collapse(db):
    db.execute("""
        CREATE TABLE t AS SELECT 0 AS v;
        CREATE FUNCTION noisy(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN RAISE NOTICE 'saw %', v; RETURN v; END $$;
        SET work_mem = '64kB'""")
    create_incremental(db, "d", "SELECT noisy(v) FROM t")
    db.execute("""
        DO $$ DECLARE row tid := '(0,1)'; BEGIN
            FOR i IN 1..100000 LOOP
                UPDATE t SET v = i WHERE ctid = row RETURNING ctid INTO row;
            END LOOP;
        END $$""")
    db.notices.clear()
    assert refresh(db, "d") == "INCREMENTAL"
    assert sorted(db.notices) == ["saw 0", "saw 100000"]
    assert db.rows("TABLE d") == [(100000,)]


def test_pending_changes_survive_vacuum_full_freeze_and_reindex(db):
    query = "SELECT v % 3 AS k, count(*), max(v) FROM t GROUP BY 1"
    db.execute("CREATE TABLE t AS SELECT generate_series(1, 1000) AS v")
    create_incremental(db, "d", query)
    create_incremental(db, "copy", "TABLE t")
    for number, command in enumerate(
        [
            "VACUUM FULL",
            "VACUUM FREEZE",
            "REINDEX SCHEMA dynamic_table_internal",
            "REINDEX SCHEMA CONCURRENTLY dynamic_table_internal",
        ]
    ):
        db.execute(f"DELETE FROM t WHERE v % 7 = {number}; UPDATE t SET v = v + 7 WHERE v > 900")
        refresh(db, "copy")
        db.execute(f"INSERT INTO t VALUES ({number})")
        assert db.value(f"SELECT count(*) FROM {log_of(db, 't')}") > 1
        db.execute(command)
        for name, definition in [("d", query), ("copy", "TABLE t")]:
            assert [refresh(db, name), refresh(db, name)] == ["INCREMENTAL", "NO_DATA"], command
            assert db.rows_that_differ(name, definition) == 0, command


@pytest.mark.parametrize("fault", ["cancel", "full disk", "immediate shutdown"])
def test_fault_in_mid_refresh_undoes_rows_and_position_together(new_server, fault):
    server = new_server()
    if fault == "full disk":
        full_disk.prepare(server)
        server.restart()
    queries = {
        "first": "SELECT v % 500 AS k, count(*) AS n FROM t GROUP BY 1",
        "second": "SELECT k, gate(n), repeat('x', 500) FROM first UNION ALL SELECT v, 0, '' FROM u",
    }
    with closing(client.connect(server)) as db, closing(client.connect(server)) as refresher:
        db.execute(f"{GATE}; CREATE TABLE t AS SELECT 1 AS v; CREATE UNLOGGED TABLE u AS TABLE t")
        for name, query in queries.items():
            create_incremental(db, name, query)
        db.execute("INSERT INTO t SELECT generate_series(1, 2000); SELECT pg_advisory_lock(1)")

        with ThreadPoolExecutor() as pool:
            interrupted = pool.submit(refresh, refresher, "second")
            wait_for_waiters(db, 1)
            if fault == "cancel":
                refresher.cancel()
                assert isinstance(interrupted.exception(), errors.QueryCanceled)
            elif fault == "full disk":
                with full_disk.filled(server):
                    db.execute("SELECT pg_advisory_unlock(1)")
                    assert isinstance(interrupted.exception(), errors.DiskFull)
            else:
                db.execute("CHECKPOINT")
                server.crash_restart()

    with closing(client.connect(server)) as db:
        assert db.rows("TABLE first") == [(1, 1)]
        assert db.value("SELECT count(*) FROM second") == 2
        assert refresh(db, "first") == "INCREMENTAL"
        crashed = fault == "immediate shutdown"
        assert refresh(db, "second") == ("REINITIALIZE" if crashed else "INCREMENTAL")
        assert db.value("SELECT count(*) FROM second") == (500 if crashed else 501)
        for name, query in queries.items():
            assert db.rows_that_differ(name, query) == 0


def test_thousands_of_refreshes_leave_nothing_behind(db):
    queries = {
        "joined": "SELECT l.k, l.v, r.v AS w FROM l JOIN r USING (k)",
        "totals": "SELECT k, count(*), sum(v), min(w) FROM joined GROUP BY k",
    }
    db.execute("""
        CREATE TABLE l AS SELECT i % 10 AS k, i % 3 AS v FROM generate_series(1, 40) i;
        CREATE TABLE r AS TABLE l;
        SET dynamic_table.history_retention = 0; SET synchronous_commit = off""")
    for name, query in queries.items():
        create_incremental(db, name, query)
    rng = random.Random(0)
    relations = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm'"

    def cycle_and_measure():
        for _ in range(500):
            table, k, v = rng.choice("lr"), rng.randrange(10), rng.randrange(3)
            db.execute(f"""
                DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table});
                INSERT INTO {table} VALUES ({k}, {v});
                UPDATE {table} SET v = (v + 1) % 3 WHERE k = {k};
                ALTER DYNAMIC TABLE totals REFRESH""")
        db.execute("ALTER DYNAMIC TABLE totals REFRESH")  # Small refreshes leave some entries.
        for name, query in queries.items():
            assert db.rows_that_differ(name, query) == 0
        rows = {name: db.value(f"SELECT count(*) FROM {name}") for (name,) in db.rows(relations)}
        return rows, db.value("SELECT sum(used_bytes) FROM pg_backend_memory_contexts")

    (rows, memory), (later_rows, later_memory) = cycle_and_measure(), cycle_and_measure()
    assert later_rows.keys() == rows.keys()
    assert all(later_rows[name] <= rows[name] + 2 for name in rows)
    assert later_memory <= memory + 50_000
