"""A dynamic table's Iceberg table has its rows, for work that follows the change."""

import random
from datetime import datetime

import pyarrow as pa
import pytest
from psycopg import sql
from pyiceberg.catalog.sql import SqlCatalog

import policies
from dynamic_table_iceberg.export import draft, upkeep
from dynamic_table_iceberg.export.storage import Storage
from exporting import EXPORT, assert_exported, change, create, files, multiset, read_by_rust


def summary(table):
    found = table.current_snapshot().summary
    return {"operation": found.operation.value, **found.additional_properties}


def test_each_snapshot_is_the_table_at_a_data_timestamp(db, lake):
    create(db)
    history = []
    for statement, outcome, operation in [
        ("SELECT", "wrote all 100 rows", "append"),
        ("INSERT INTO t VALUES (0, NULL)", "1 rows inserted, 0 deleted", "append"),
        ("UPDATE t SET v = '' WHERE id < 10", "10 rows inserted, 10 deleted", "overwrite"),
        ("DELETE FROM t WHERE id % 7 = 0", "0 rows inserted, 15 deleted", "delete"),
        ("TRUNCATE t", "0 rows inserted, 86 deleted", "delete"),
    ]:
        change(db, statement)
        assert lake.sync() == f"public.d: {outcome}\n"
        table = assert_exported(lake, db)
        assert summary(table)["operation"] == operation
        recorded = datetime.fromisoformat(summary(table)["dynamic-table.data-timestamp"])
        assert recorded == db.value("SELECT data_timestamp FROM dynamic_table.tables")
        history.append(multiset(db.rows("TABLE d")))
    assert summary(table)["total-data-files"] == summary(table)["total-delete-files"] == "0"

    # Changes that no refresh has applied stay out, even if readers would see them.
    db.execute("ALTER DYNAMIC TABLE d SET MAX_STALENESS = 0; INSERT INTO t VALUES (1, 'a')")
    before = files(lake)
    assert (lake.sync(), files(lake)) == ("", before)
    scans = [table.scan(snapshot_id=snapshot.snapshot_id) for snapshot in table.snapshots()]
    assert [multiset(scan.to_arrow().to_pylist()) for scan in scans] == history
    assert db.rows("SELECT sync_lag IS NOT NULL, sync_error FROM dynamic_table.tables") == [
        (True, None)
    ]
    assert db.rows("TABLE dynamic_table.problems") == []


def test_an_append_keeps_its_order_past_work_mem(db, lake, monkeypatch):
    create(db, 0)
    lake.sync()
    change(db, "INSERT INTO t SELECT generate_series(1, 5000)")
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=64kB")
    lake.sync()
    exported = lake.catalog.load_table("public.d").scan().to_arrow()
    assert exported["id"].to_pylist() == list(range(1, 5001))


def test_a_small_change_reads_and_writes_little(db, lake, monkeypatch):
    monkeypatch.setattr(draft, "ROW_GROUP_ROWS", 10_000)
    monkeypatch.setattr(draft, "FILE_ROWS", 50_000)
    create(db, 100_000)
    lake.sync()
    before = files(lake)
    assert len(files(lake, "*.parquet")) == 2
    opened, read = [], []

    class Counted:
        def __init__(self, storage, path):
            opened.append(path.rsplit(".")[-1])
            self.file = storage.io.new_input(path).open()

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def read_at(self, size, offset):
            read.append(size)
            return self.file.read_at(size, offset)

    change(db, "UPDATE t SET v = 'new' WHERE id % 10000 = 1")
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "open", lambda storage, path: Counted(storage, path))
        lake.sync()
    assert opened == ["index", "index"]
    assert sum(read) < 70_000
    assert sum(path.stat().st_size for path in files(lake) - before) < 40_000
    table = lake.catalog.load_table("public.d")
    condition = "id % 10000 < 3"
    assert multiset(read_by_rust(table, condition)) == multiset(
        db.rows(f"SELECT * FROM d WHERE {condition}")
    )


def test_equal_rows_and_many_changes_stay_bounded(db, lake, monkeypatch):
    monkeypatch.setattr(draft, "ROW_GROUP_ROWS", 50)
    monkeypatch.setattr(upkeep, "NEGLIGIBLE_DELETED_ROWS", 10)
    monkeypatch.setattr(upkeep, "SNAPSHOTS", 3)
    monkeypatch.setattr(upkeep, "EXPIRED_TOGETHER", 2)
    monkeypatch.setattr(upkeep, "MERGED_FILES", 4)
    create(
        db,
        300,
        "SELECT id % 5 AS n, (ARRAY['NaN', '0', '-0', NULL]::float8[])[id % 4 + 1] f FROM t",
    )
    lake.sync()
    choose = random.Random(1).randrange
    for _ in range(15):
        change(
            db,
            f"""
            DELETE FROM t WHERE id % 23 = {choose(23)};
            INSERT INTO t
            SELECT max(id) + generate_series(1, {choose(20)}) * {choose(1, 9)} FROM t""",
        )
        assert "wrote all" not in lake.sync()
        table = assert_exported(lake, db)
        assert (
            int(summary(table)["total-delete-files"]) <= int(summary(table)["total-data-files"]) < 4
        )
        assert len(table.snapshots()) < 5
    assert len(files(lake, "*.json")) == 11
    assert len(files(lake, "*.avro")) <= 12 and len(files(lake, "*.index")) <= 8
    for snapshot in table.snapshots():
        assert len(table.scan(snapshot_id=snapshot.snapshot_id).to_arrow())


def test_rows_with_one_hash_are_told_apart(db, lake, monkeypatch):
    monkeypatch.setattr(
        "dynamic_table_iceberg.export.source._row_hash", lambda _: sql.SQL("1::int8")
    )
    create(db)
    lake.sync()
    change(db, "DELETE FROM t WHERE id = 50")
    assert "two different rows have the same hash" in lake.sync()
    assert_exported(lake, db)


def test_bounds_skip_no_matching_row(db, lake, monkeypatch):
    monkeypatch.setattr(draft, "ROW_GROUP_ROWS", 2)
    db.execute(f"""
        CREATE TABLE t (
            a int[], n numeric(30, 2), small numeric(5, 1), s text, long text, day date, b bool);
        INSERT INTO t VALUES ('{{1}}', -1.28, -12.8, 'é', 'a', '0001-01-01', true),
            (NULL, NULL, NULL, NULL, NULL, NULL, NULL),
            ('{{}}', 1.28, 12.8, 'a', repeat('z', 9000), '9999-12-31', true);
        {EXPORT} TABLE t""")
    lake.sync()
    table = assert_exported(lake, db)
    for condition in [
        "n < -1.27",
        "n > 1.27",
        "small > 12.7",
        "s > 'z'",
        "s = 'a'",
        "long > 'y'",
        "day > '9000-01-01'",
    ]:
        assert len(table.scan(condition).to_arrow()) == 1, condition
    for condition in ["n < -1.28", "small > 12.8", "s < 'a'", "day < '0001-01-01'", "b = false"]:
        assert list(table.scan(condition).plan_files()) == [], condition


def test_every_kind_of_column_is_merged_and_deleted(db, lake, monkeypatch):
    monkeypatch.setattr(upkeep, "MERGED_FILES", 2)
    db.execute("CREATE TYPE pair AS (n int, words text[])")
    create(
        db,
        3,
        f"""
        SELECT md5(v)::uuid AS "a b.c", ARRAY[ROW(1, ARRAY[v])::pair] AS pairs, v::bytea AS bytes,
               time '12:00' AS at, timestamptz '2020-01-01 00:00+00' AS since,
               1.5 AS n, 1.5::float4 AS f,
               (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) || v AS large,
               {", ".join(f"{n} AS c{n}" for n in range(110))}
        FROM t""",
    )
    lake.sync()
    first = lake.rows("public.d")
    change(db, "INSERT INTO t SELECT -id, v FROM t")
    lake.sync()
    change(db, "DELETE FROM t WHERE id < 0")
    assert lake.sync() == "public.d: 0 rows inserted, 3 deleted\n"
    assert lake.rows("public.d") == first
    table = lake.catalog.load_table("public.d")
    assert [s.summary.operation.value for s in table.snapshots()] == [
        "append",
        "append",
        "replace",
        "delete",
    ]
    assert len(read_by_rust(table)) == 3


def test_schema_evolution(db, lake):
    def fields():
        lake.sync()
        table = assert_exported(lake, db)
        return [(f.field_id, f.name, str(f.field_type)) for f in table.schema().fields]

    replace = EXPORT.replace("CREATE", "CREATE OR ALTER")
    create(db)
    assert fields() == [(1, "id", "int"), (2, "v", "string")]
    db.execute(f"{replace} SELECT id, v, ARRAY[id] AS ids FROM t")
    assert fields() == [(1, "id", "int"), (2, "v", "string"), (3, "ids", "list<int>")]
    db.execute(f"{replace} SELECT length(v) AS v, id::bigint, 1 AS one FROM t")
    assert fields() == [(5, "v", "int"), (1, "id", "long"), (6, "one", "int")]

    before = files(lake, "*.parquet")
    db.execute("ALTER TABLE d RENAME one TO two")
    assert fields() == [(5, "v", "int"), (1, "id", "long"), (6, "two", "int")]
    assert files(lake, "*.parquet") == before
    change(db, "DELETE FROM t WHERE id = 1")
    assert lake.sync() == "public.d: 0 rows inserted, 1 deleted\n"
    table = assert_exported(lake, db)
    assert table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_arrow().column_names == [
        "id",
        "v",
    ]
    db.execute(f"{replace} SELECT length(v) AS v, id::bigint FROM t")
    assert fields() == [(5, "v", "int"), (1, "id", "long")]


def test_a_partitioned_table(db, lake):
    create(db)
    db.execute("""
        CREATE DYNAMIC ICEBERG TABLE p CATALOG = 'lake' PARTITION BY RANGE (id) EVERY '50'
            AS TABLE t""")
    lake.sync()
    db.execute("UPDATE t SET id = -id WHERE id > 98; ALTER DYNAMIC TABLE p REFRESH")
    assert lake.sync() == "public.p: 2 rows inserted, 2 deleted\n"
    assert_exported(lake, db, "p")


def test_a_renamed_label(db, lake):
    db.execute(f"""
        CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t AS SELECT 'sad'::mood;
        {EXPORT} TABLE t""")
    lake.sync()
    db.execute("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    lake.sync()
    assert lake.rows("public.d") == [("blue",)]


def test_a_misfit_is_reported_and_loses_nothing(db, lake):
    create(db, 2, "SELECT id, CASE WHEN v = 'bad' THEN 'NaN' ELSE 1.0 END AS amount FROM t")
    lake.sync()
    before = files(lake)
    change(db, "UPDATE t SET v = 'bad' WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert 'column "amount"' in lake.sync(status=1)
    assert 'column "amount"' in db.value("SELECT sync_error FROM dynamic_table.tables")
    assert db.value("SELECT kind FROM dynamic_table.problems") == "SYNC_FAILING"
    assert files(lake) == before
    change(db, "UPDATE t SET v = 'good'")
    lake.sync()
    assert lake.rows("public.d") == [(1, 1)]
    assert db.rows("TABLE dynamic_table.problems") == []


def test_a_plain_numeric_gets_a_scale_that_holds_its_values(db, lake):
    def types():
        return [str(field.field_type) for field in assert_numerics_exported().schema().fields]

    def assert_numerics_exported():
        assert lake.rows("public.d") == db.rows("TABLE d")
        return lake.catalog.load_table("public.d")

    db.execute(f"""
        CREATE TABLE t AS SELECT 1::bigint AS n UNION ALL VALUES (0), (0);
        {EXPORT} SELECT sum(n), avg(sign(n)::int) FROM t""")
    lake.sync()
    assert types() == ["decimal(38, 20)"] * 2
    change(db, "INSERT INTO t SELECT 0 FROM generate_series(4, 30000)")
    lake.sync()
    assert types() == ["decimal(38, 20)", "decimal(38, 30)"]
    change(db, "UPDATE t SET n = 9e18 WHERE n = 1")
    lake.sync()
    assert types() == ["decimal(38, 9)", "decimal(38, 30)"]
    change(db, "INSERT INTO t VALUES (1)")
    assert lake.sync() == "public.d: 1 rows inserted, 1 deleted\n"
    assert_numerics_exported()

    db.execute(f"{EXPORT.replace('CREATE', 'CREATE OR ALTER')} SELECT 1e20 + 1e-20 AS sum")
    assert 'cannot export column "sum"' in lake.sync(status=1)


def test_out_and_in_again(db, lake):
    create(db, 50, "SELECT id % 7 AS n, sum(id * 1.5), avg(id), max(v) FROM t GROUP BY 1")
    lake.sync()
    lake.run("import", "--catalog", "lake", "public.d", "back")
    wider = "SELECT id % 7 AS n, sum(id * 1.5), avg(id), max(v), count(*) FROM t GROUP BY 1"
    for statement in [
        "DELETE FROM t WHERE id % 7 = 0 OR id = 1",
        f"{EXPORT.replace('CREATE', 'CREATE OR ALTER')} {wider}",
        "INSERT INTO t VALUES (70, 'a')",
    ]:
        change(db, statement)
        assert "full comparison" not in lake.sync() + lake.sync()
        assert db.rows("TABLE back ORDER BY n") == db.rows("TABLE d ORDER BY n")


def test_names_and_locations(db, lake):
    db.execute(f"""
        CREATE SCHEMA "a's %s";
        CREATE DYNAMIC ICEBERG TABLE "a's %s"."b%""c" CATALOG = 'lake' BASE_LOCATION = 'some/where'
            AS SELECT 1 AS "%s";
        CREATE DYNAMIC ICEBERG TABLE uri CATALOG = 'lake'
            BASE_LOCATION = '{lake.folder.as_uri()}/uri' AS SELECT 1 AS n WHERE false;
        CREATE DYNAMIC ICEBERG TABLE later CATALOG = 'lake' SCHEDULER = DISABLE
            INITIALIZE = ON_SCHEDULE AS SELECT 1 AS n""")
    assert "public.later: waiting for a refresh" in lake.sync()
    assert lake.rows(("a's %s", 'b%"c')) == [(1,)]
    assert len(files(lake, "some/where/data/*.parquet")) == 1
    assert assert_exported(lake, db, "uri").location() == f"{lake.folder.as_uri()}/uri"
    assert lake.catalog.list_tables("public") == [("public", "uri")]


def test_rename_swap_replace_and_stop(db, lake):
    create(db)
    lake.sync()
    db.execute("ALTER DYNAMIC TABLE d RENAME TO e")
    assert lake.sync() == ""
    assert lake.catalog.list_tables("public") == [("public", "e")]

    db.execute(f"{EXPORT} SELECT * FROM t WHERE id < 5")
    for statement in [
        "SELECT",
        "ALTER DYNAMIC TABLE d SWAP WITH e",
        f"DROP TABLE e; ALTER TABLE d RENAME TO e; {EXPORT} SELECT * FROM t WHERE id < 9",
        f"ALTER TABLE d RENAME TO a; {EXPORT} SELECT * FROM t WHERE id < 7",
    ]:
        db.execute(statement)
        lake.sync()
        for (name,) in db.rows("SELECT name FROM dynamic_table.tables"):
            assert_exported(lake, db, name)

    db.execute(f"{EXPORT.replace('CREATE', 'CREATE OR REPLACE')} SELECT * FROM t WHERE id < 8")
    assert lake.sync() == "public.d: 1 rows inserted, 0 deleted\n"
    change(db, "ALTER DYNAMIC TABLE d UNSET CATALOG; DELETE FROM t WHERE id = 1")
    assert (lake.sync(), len(lake.rows("public.d"))) == ("", 7)
    db.execute("ALTER DYNAMIC TABLE d SET CATALOG = 'lake'")
    lake.sync()
    assert_exported(lake, db)


def test_anothers_table_is_left_alone(db, lake):
    create(db)
    lake.catalog.create_namespace("public")
    theirs = pa.table({"theirs": [1]})
    table = lake.catalog.create_table("public.d", theirs.schema)
    table.append(theirs)
    error = lake.sync(status=1)
    assert "is not an export of this database" in error
    assert lake.rows("public.d") == [(1,)]

    with table.transaction() as transaction:
        transaction.set_properties({"dynamic-table.database": error.split()[-1].rstrip(".")})
    lake.sync()
    assert_exported(lake, db)


@pytest.mark.parametrize("ignores_case", [False, True])
def test_names_that_differ_in_case(db, lake, monkeypatch, ignores_case):
    if ignores_case:  # As Glue and Hive do.
        load = SqlCatalog.load_table

        def load_folded(catalog, identifier):
            return load(catalog, tuple(map(str.lower, catalog.identifier_to_tuple(identifier))))

        monkeypatch.setattr(SqlCatalog, "load_table", load_folded)
    create(db)
    lake.sync()
    db.execute("""CREATE DYNAMIC ICEBERG TABLE "D" CATALOG = 'lake' AS SELECT 1 AS n""")
    if ignores_case:
        assert 'does not tell "public.D" from "public.d"' in lake.sync(status=1)
    else:
        lake.sync()
        assert_exported(lake, db, "D")
    assert len(assert_exported(lake, db).snapshots()) == 1


def test_nothing_is_deleted_where_that_is_forbidden(db, lake, monkeypatch):
    monkeypatch.setattr(upkeep, "SNAPSHOTS", 1)
    monkeypatch.setattr(upkeep, "EXPIRED_TOGETHER", 1)
    create(db)
    lake.sync()
    for is_enabled, snapshots, data_files in [("false", 2, 2), ("true", 1, 1)]:
        with lake.catalog.load_table("public.d").transaction() as transaction:
            transaction.set_properties({"gc.enabled": is_enabled})
        change(db, "UPDATE t SET v = md5(v)")
        lake.sync()
        assert len(assert_exported(lake, db).snapshots()) == snapshots
        assert len(files(lake, "*.parquet")) == data_files


@pytest.mark.parametrize("meddling", ["append", "rollback", "column", "drop", "index"])
def test_changes_made_elsewhere_are_undone(db, lake, meddling):
    create(db)
    lake.sync()
    change(db, "INSERT INTO t VALUES (0, 'a')")
    lake.sync()
    table = lake.catalog.load_table("public.d")
    if meddling == "append":
        table.append(table.scan(limit=1).to_arrow())
    elif meddling == "rollback":
        table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    elif meddling == "column":
        table.update_schema().delete_column("v").commit()
    elif meddling == "drop":
        lake.catalog.drop_table("public.d")
    else:
        for path in files(lake, "*.index"):
            path.unlink()
    change(db, "DELETE FROM t WHERE id = 1")
    assert ("wrote all 100 rows" in lake.sync()) == (meddling != "column")
    assert_exported(lake, db)


def test_policies(db, role, lake, monkeypatch):
    team = policies.masked_table(role, "CATALOG = 'lake'")
    owner, reader = team.owner, team.reader
    owner.execute(f"GRANT OPERATE ON DYNAMIC TABLE d TO {reader.name}")
    owner.execute("ALTER TABLE d ALTER email UNSET MASKING POLICY")
    monkeypatch.setenv("PGUSER", reader.name)
    lake.sync()
    assert lake.rows("public.d") == policies.REAL

    owner.execute("ALTER TABLE d ALTER email SET MASKING POLICY hide")
    lake.sync()
    assert lake.rows("public.d") == policies.MASKED
    assert len(lake.catalog.load_table("public.d").snapshots()) == 1
    assert len(files(lake, "*.parquet")) == 1 and len(files(lake, "*.avro")) == 2

    change(owner, "UPDATE people SET region = 'uk' WHERE id = 2")
    assert lake.sync() == "public.d: 1 rows inserted, 1 deleted\n"
    assert_exported(lake, reader)
    policies.add_row_access(team)
    seen = []
    for session, statement in [
        (owner, "SELECT"),
        (owner, f"INSERT INTO regions VALUES ('{reader.name}', 'uk')"),
        (db, f"GRANT {team.hr.name} TO {reader.name}"),
        (owner, "ALTER MASKING POLICY hide SET BODY -> current_setting('my.mask', true)"),
        (db, f"ALTER ROLE {reader.name} SET my.mask = 'x'"),
    ]:
        session.execute(statement)
        lake.sync()
        seen.append([email for _, email, _ in lake.rows("public.d")])
    assert seen == [
        ["***"] * 2,
        ["***"] * 3,
        ["ann@secret", "bob@secret", None],
        [None] * 3,
        ["x"] * 3,
    ]
    assert lake.sync() == ""
