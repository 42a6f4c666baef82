"""A sync writes the net difference between two snapshots, and no other row."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.snapshots import Operation
from pyiceberg.transforms import IdentityTransform

import other_engine
from client import wait_until
from dynamic_table_iceberg.imports import data_files, netting, snapshots
from mirrors import append, arrow, create, imported, mirror, mirrored, sync
from other_engine import commit, local, position_deletes, write_file
from refreshing import create_incremental, refresh

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def test_a_dynamic_table_over_a_mirror_is_incremental(lake, db):
    table = create(lake)
    mirror(lake)
    query = "SELECT item, count(*) FROM sales GROUP BY item"
    create_incremental(db, "result", query)
    for change, written in [
        (lambda: append(table, (1, "a"), (2, "a"), (2, "a"), (3, None), (None, "b")), (5, 0)),
        (lambda: table.delete("id = 3"), (0, 1)),
        (lambda: table.overwrite(arrow(table, (2, "a"), (4, "c")), "id = 2"), (1, 1)),
        (lambda: table.overwrite(arrow(table, (4, "c"), (4, "c"), (None, "b"))), (1, 2)),
        (lambda: table.delete(), (0, 3)),
    ]:
        change()
        assert sync(lake, db) == written
        assert lake.output == "public.sales: {} rows inserted, {} deleted\n".format(*written)
        assert refresh(db) == "INCREMENTAL"
        assert db.rows_that_differ("result", query) == 0
    assert lake.sync() == ""


def test_position_deletes_and_deletion_vectors(lake, db):
    table = imported(lake, *[(n // 2, "a") for n in range(10)])
    append(table, (7, "b"), (8, "b"))
    first, second = other_engine.data_files(table)
    commit(table, Operation.DELETE, position_deletes(table, {first: [0, 9], second: [1]}))
    assert sync(lake, db) == (1, 2)
    commit(table, Operation.DELETE, position_deletes(table, {first: [0, 1]}))
    assert sync(lake, db) == (0, 1)
    commit(table, Operation.DELETE, other_engine.deletion_vector(table, first, [0, 1, 4, 9]))
    assert sync(lake, db) == (0, 1)
    commit(table, Operation.OVERWRITE, first, first, keep=False)
    assert sync(lake, db) == (14, 1)
    assert "comparison" not in lake.output


def test_a_compaction_is_not_even_read(lake, db, monkeypatch):
    table = imported(lake, (1, "a"), (2, "b"))
    read, read_lines = [], data_files.read_lines

    def spy(table, rows, encoding):
        read.append(len(rows.positions))
        return read_lines(table, rows, encoding)

    monkeypatch.setattr(data_files, "read_lines", spy)
    other_engine.compact(table)
    assert (sync(lake, db), read) == ((0, 0), [])
    append(table, (3, "c"))
    other_engine.compact(table)
    append(table, (4, "d"))
    assert (sync(lake, db), read) == ((2, 0), [1, 1])


def test_full_comparisons_write_only_what_differs(lake, db):
    table = imported(lake, (1, "a"), (1, "a"), (2, None))
    first = table.current_snapshot().snapshot_id
    append(table, (1, "a"), (3, "c"))
    lake.sync()

    def check(written, reason):
        assert sync(lake, db) == written
        assert f"full comparison because {reason}" in lake.output
        assert lake.sync() == ""

    table.manage_snapshots().rollback_to_snapshot(first).commit()
    append(table, (4, "d"))
    check((1, 2), "the last snapshot was expired or rolled back")

    synced = table.current_snapshot().snapshot_id
    table.delete("id = 2")
    table.maintenance.expire_snapshots().by_id(synced).commit()
    check((0, 1), "the last snapshot was expired")

    gone = other_engine.data_files(table)[0]
    table.delete("id = 4")
    local(gone.file_path).unlink()
    check((0, 1), "a file was missing")

    lake.catalog.drop_table("raw.sales")
    assert 'table "raw.sales" does not exist in catalog "lake"' in lake.sync(status=1)
    append(create(lake), (1, "a"), (5, "e"))
    check((1, 1), "the Iceberg table was created anew")


def test_what_cannot_be_read_is_refused_by_name(lake, db):
    table = imported(lake, (1, "a"), (2, "b"))
    good = table.current_snapshot().snapshot_id
    rows = arrow(table, (1, "a"))
    equality = write_file(table, rows, DataFileContent.EQUALITY_DELETES, equality_ids=[1])
    for file, message in [
        (equality, "cannot read equality deletes"),
        (write_file(table, rows, file_format=FileFormat.ORC), "cannot read ORC files"),
        (write_file(table, rows, file_format=FileFormat.AVRO), "cannot read AVRO files"),
        (write_file(table, rows, key_metadata=b"key"), "cannot read encrypted files"),
        (write_file(table, pa.table({"id": [1]})), "no field ids"),
    ]:
        append(table, (3, "c"))
        commit(table, Operation.OVERWRITE, file)
        assert message in lake.sync(status=1)
        assert message in db.value("SELECT sync_error FROM dynamic_table.syncs")
        assert mirrored(db) == [(1, "a"), (2, "b")]
        table.manage_snapshots().rollback_to_snapshot(good).commit()

    # A compaction applies equality deletes, and may leave their file behind.
    commit(table, Operation.DELETE, equality)
    commit(
        table, Operation.REPLACE, write_file(table, arrow(table, (2, "b"))), equality, keep=False
    )
    lake.sync()
    assert mirrored(db) == [(2, "b")]
    assert db.value("SELECT sync_error FROM dynamic_table.syncs") is None


def test_partition_evolution_and_files_from_elsewhere(lake, db, tmp_path):
    table = imported(lake, (1, "a"), (2, "b"))
    with table.update_spec() as update:
        update.add_field("item", IdentityTransform(), "by_item")
    append(table, (3, "a"), (4, None), (5, "b"))
    assert sync(lake, db) == (3, 0)
    [file] = [f for f in other_engine.data_files(table) if f.spec_id and f.partition[0] == "a"]
    commit(table, Operation.DELETE, position_deletes(table, {file: [0]}))
    assert sync(lake, db) == (0, 1)

    # Hive leaves the partition's column out of its files.
    ids_only = arrow(table, (6, None)).select(["id"])
    commit(table, Operation.APPEND, write_file(table, ids_only, partition=file.partition))
    assert sync(lake, db) == (1, 0)
    assert (6, "a") in mirrored(db)

    pq.write_table(pa.table({"item": ["z"], "id": pa.array([7], pa.int32())}), tmp_path / "plain")
    table.add_files([(tmp_path / "plain").as_uri()])
    assert sync(lake, db) == (1, 0)


def test_files_that_ask_for_other_arrow_types(lake, db):
    table = imported(lake, (0, "a"))
    plain = arrow(table, (1, "b"), (2, "c"), (3, "b"))
    for item_type in (pa.string_view(), pa.dictionary(pa.int32(), pa.string())):
        schema = plain.schema.set(1, plain.schema[1].with_type(item_type))
        file = write_file(table, plain.cast(schema))
        commit(table, Operation.OVERWRITE, file, position_deletes(table, {file: [1]}), keep=False)
        lake.sync()
        assert mirrored(db) == [(1, "b"), (3, "b")]


def test_a_small_deletion_reads_few_rows(lake, db):
    table = imported(lake, *[(n % 10_000, "a") for n in range(20_000)], *[(0, "same")] * 5_000)
    [file] = other_engine.data_files(table)
    db.execute("ALTER TABLE sales RENAME TO renamed")
    commit(table, Operation.DELETE, position_deletes(table, {file: [5, 6, 10_005, 22_000]}))
    assert "0 rows inserted, 4 deleted" in lake.sync()
    table.delete("id = 77")
    assert "0 rows inserted, 2 deleted" in lake.sync()

    counts = """
        SELECT n_tup_del, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
        WHERE relname = 'renamed' AND n_tup_del = 6 AND n_tup_ins = 25000"""
    [(_, read)] = wait_until(lambda: db.rows(counts), "the sessions' statistics")
    assert read < 25_000 + 20  # Building the index has read each row once.
    assert mirrored(db, "renamed") == lake.rows("raw.sales")


def test_long_rows_come_in_small_batches_however_well_they_compress(lake, db):
    table = create(lake)
    commit(table, Operation.APPEND, write_file(table, arrow(table, *[(1, "x" * 100_000)] * 200)))
    [rows] = snapshots.difference(table, [(None, table.current_snapshot())]).added
    batches = list(data_files.read_lines(table, rows, "UTF8"))
    assert sum(map(len, batches)) == 200
    assert max(batch.nbytes for batch in batches) < 3 * data_files.BATCH_BYTES


def test_random_histories(lake, db, monkeypatch):
    monkeypatch.setattr(data_files, "BATCH_BYTES", 40)
    monkeypatch.setattr(netting, "WINDOW_BYTES", 100)
    pick = random.Random(1)
    table = imported(lake, (0, "a"))

    def rows():
        some = [
            (pick.randrange(6), pick.choice(["a", "", None])) for _ in range(pick.randint(1, 12))
        ]
        return write_file(table, arrow(table, *some), options={"row_group_size": 5})

    def delete_positions():
        file = pick.choice(other_engine.data_files(table))
        positions = {file: [pick.randrange(file.record_count) for _ in range(3)]}
        commit(table, Operation.OVERWRITE, position_deletes(table, positions), rows())

    changes = [
        lambda: commit(table, Operation.APPEND, rows()),
        lambda: commit(table, Operation.OVERWRITE, rows(), rows(), keep=False),
        lambda: other_engine.compact(table),
        delete_positions,
        delete_positions,
    ]
    for _ in range(10):
        before = mirrored(db)
        for change in pick.choices(changes, k=pick.randint(1, 4)):
            change()
        inserted, _ = sync(lake, db)
        after = mirrored(db)
        assert inserted == sum(max(0, after.count(row) - before.count(row)) for row in set(after))
        assert "comparison" not in lake.output
