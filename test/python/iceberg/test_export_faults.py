"""An export loses and doubles nothing, whatever stops, is restored or runs beside it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import psycopg
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import PyArrowFileIO

import client
from dumps import restored_copy
from dynamic_table_iceberg import export, registry
from dynamic_table_iceberg.connections import connect
from dynamic_table_iceberg.export import changes, target, upkeep
from exporting import assert_exported, change, create, files, multiset
from lake import Lake
from server import Server

STEP = "DELETE FROM t WHERE id = {0}; UPDATE t SET v = 'new' WHERE id = {0} + 1"


def interrupt(patch, action):
    """Calls `action` around each commit, to either system, and before each file is touched."""

    def wrap(owner, name, label, also_after=False):
        original = getattr(owner, name)

        def wrapped(*arguments):
            action(f"before {label}")
            result = original(*arguments)
            if also_after:
                action(f"after {label}")
            return result

        patch.setattr(owner, name, wrapped)

    wrap(psycopg.Transaction, "__exit__", "commit", also_after=True)
    wrap(target, "commit", "publishing", also_after=True)
    wrap(PyArrowFileIO, "new_output", "writing")
    wrap(PyArrowFileIO, "delete", "deleting")


def killer(point):
    """In a run of files that are written or deleted, only the second is a point."""
    labels, points = ["", ""], count(1)

    def action(label):
        is_second = labels[-2] != labels[-1] == label
        labels.append(label)
        if (is_second or not label.endswith(("writing", "deleting"))) and next(points) == point:
            signal.raise_signal(signal.SIGKILL)

    return action


def test_the_program_is_killed_at_each_point(db, lake, monkeypatch):
    # Every sync then compacts, expires snapshots and deletes files.
    for name, value in [("MERGED_FILES", 2), ("SNAPSHOTS", 2), ("EXPIRED_TOGETHER", 1)]:
        monkeypatch.setattr(upkeep, name, value)
    create(db, 300)
    lake.sync()
    for point in count(1):
        before = multiset(db.rows("TABLE d"))
        change(db, STEP.format(4 * point))
        if (child := os.fork()) == 0:
            try:
                interrupt(monkeypatch, killer(point))
                lake.sync()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert multiset(lake.rows("public.d")) in (before, multiset(db.rows("TABLE d")))
        if point % 2:
            change(db, STEP.format(4 * point + 2))
        assert "wrote all" not in lake.sync()
        assert multiset(lake.rows("public.d")) == multiset(db.rows("TABLE d"))
        if status != -signal.SIGKILL:
            break
    assert status == 0 and point > 15
    assert_exported(lake, db)
    assert len(files(lake, "*.parquet")) <= 4


def test_the_server_crashes_and_fails_over(installation, new_server, tmp_path, monkeypatch):
    server = new_server()
    with closing(Lake(server.environment(), tmp_path, monkeypatch)) as lake:
        with client.connect(server) as db:
            create(db)
        lake.sync()
        # The second commit is that of the transaction which consumes the stream.
        for step, moment in enumerate(
            [("before commit", 2), ("after commit", 2), ("after publishing", 1)]
        ):
            with client.connect(server) as db:
                change(db, STEP.format(2 * step + 1))
            seen = []

            def crash(label, seen=seen, moment=moment):
                seen.append(label)
                if (label, seen.count(label)) == moment:
                    server.crash_restart()

            with monkeypatch.context() as patch:
                interrupt(patch, crash)
                lake.sync(status=3)
            assert "wrote all" not in lake.sync()
            with client.connect(server) as db:
                assert len(assert_exported(lake, db).snapshots()) == step + 2

        with Server(installation, backup_of=server) as behind:
            with client.connect(server) as db:
                change(db, STEP.format(20))
            lake.sync()
            monkeypatch.setenv("PGHOST", str(behind.folder))
            with client.connect(behind) as db:
                change(db, STEP.format(30))
                assert "wrote all" in lake.sync()
                assert_exported(lake, db)


def test_two_copies(server, db, lake):
    create(db)
    steps = iter(range(1, 20, 2))

    def keep_syncing():
        catalog = load_catalog("lake")
        with connect(server.conninfo(db.info.dbname)) as connection:
            [sync] = registry.syncs(connection)
            outcomes = []
            for step in steps:
                change(connection, STEP.format(step).replace("'new'", "NULL"))
                outcomes.append(export.sync_table(connection, catalog, sync) or "")
            return outcomes

    with ThreadPoolExecutor(2) as pool:
        copies = [pool.submit(keep_syncing) for _ in range(2)]
    outcomes = [outcome for copy in copies for outcome in copy.result()]
    assert sum("wrote all" in outcome for outcome in outcomes) == 1
    assert_exported(lake, db)


@pytest.mark.parametrize("moment", ["before writing", "after commit", "before publishing"])
def test_another_engine_commits_meanwhile(db, lake, monkeypatch, moment):
    create(db)
    lake.sync()
    change(db, STEP.format(1))
    pending = [moment]

    def append(label):
        if label in pending:
            pending.clear()
            table = lake.catalog.load_table("public.d")
            table.append(table.scan(limit=1).to_arrow())

    interrupt(monkeypatch, append)
    assert "wrote all" in lake.sync()
    assert_exported(lake, db)


def test_a_refresh_during_the_first_copy(db, lake, monkeypatch):
    create(db)
    write_all = changes.Writer.write_all
    before = multiset(db.rows("TABLE d"))
    monkeypatch.setattr(
        changes.Writer, "write_all", lambda *given: change(db, STEP.format(1)) or write_all(*given)
    )
    lake.sync()
    assert multiset(lake.rows("public.d")) == before
    assert lake.sync() == "public.d: 1 rows inserted, 2 deleted\n"
    assert_exported(lake, db)


def test_a_lost_stream(db, lake):
    create(db)
    lake.sync()
    log = db.value(
        "SELECT log::regclass::text FROM dynamic_table_internal.logs WHERE source = 'd'::regclass"
    )
    change(db, STEP.format(1))
    db.execute(f"REFRESH MATERIALIZED VIEW {log} WITH NO DATA")
    assert "because the stream was lost" in lake.sync()
    change(db, STEP.format(3))
    assert lake.sync() == "public.d: 1 rows inserted, 2 deleted\n"
    assert_exported(lake, db)


def test_a_restored_dump_takes_over(server, db, lake, monkeypatch):
    create(db)
    lake.sync()
    with restored_copy(server, db) as copy, monkeypatch.context() as patch:
        patch.setenv("PGDATABASE", copy.info.dbname)
        change(copy, "SELECT")
        assert lake.sync() == ""
        change(copy, STEP.format(1))
        assert lake.sync() == "public.d: 1 rows inserted, 2 deleted\n"
        assert_exported(lake, copy)
    assert "is not an export of this database" in lake.sync(status=1)
