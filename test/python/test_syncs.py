"""The server's side of Iceberg: the statements, the registry, and what an export reads."""

import psycopg
import pytest
from psycopg import errors

from dumps import restored_copy
from waiting import Beside

TARGETS = "SELECT name, catalog, base_location FROM dynamic_table.tables ORDER BY 1"
SYNCS = "SELECT name, direction, catalog, identifier FROM dynamic_table.syncs ORDER BY 1"
PROBLEMS = "SELECT kind, name, affected::text FROM dynamic_table.problems ORDER BY 1, 2"
CAPTURED = "SELECT count(*) FROM dynamic_table.change_logs WHERE name = 'd'"
HIDDEN = "SELECT count(*) FROM pg_foreign_table"
EXPORTED = """
    CREATE TABLE t (id int);
    INSERT INTO t VALUES (1), (2);
    CREATE DYNAMIC ICEBERG TABLE d CATALOG = 'lake' SCHEDULER = DISABLE AS TABLE t"""
MIRROR = "CREATE TABLE m (id int); SELECT dynamic_table.register_mirror('m', 'lake', 'raw.m')"


def test_statements(db):
    db.execute("""
        CREATE TABLE t (id int);
        CREATE DYNAMIC ICEBERG TABLE a EXTERNAL_VOLUME = 'v' CATALOG = 'Lake'
            BASE_LOCATION = 'it''s' ICEBERG_VERSION = 2 AS TABLE t;
        SELECT dynamic_table.execute(
            'CREATE DYNAMIC ICEBERG TABLE b DIALECT = SNOWFLAKE CATALOG = lake AS SELECT * FROM t');
        CREATE TABLE c WITH (dynamic_table.catalog = 'lake') AS TABLE t;
        CREATE DYNAMIC TABLE plain_clone CLONE a;
        CREATE DYNAMIC ICEBERG TABLE published_clone CLONE a""")
    assert "option EXTERNAL_VOLUME has no effect in PostgreSQL" in db.notices
    declared = [
        ("a", "Lake", "it's"),
        ("b", "lake", None),
        ("c", "lake", None),
        ("plain_clone", None, None),
        ("published_clone", "Lake", None),
    ]
    assert db.rows(TARGETS) == declared
    assert db.column("SHOW DYNAMIC TABLES", "is_iceberg") == [True, True, True, False, True]
    for name in "ab":
        statement = db.value("SELECT dynamic_table.get_ddl(%s)", name)
        assert statement.startswith("CREATE OR REPLACE DYNAMIC ICEBERG TABLE")
        db.execute(statement)
    assert db.rows(TARGETS) == declared

    db.execute("""
        ALTER DYNAMIC ICEBERG TABLE a UNSET CATALOG;
        CREATE OR ALTER DYNAMIC TABLE b AS TABLE t;
        ALTER TABLE c RESET (dynamic_table.catalog);
        ALTER DYNAMIC TABLE plain_clone SET CATALOG = 'lake', BASE_LOCATION = 'x';
        DROP DYNAMIC ICEBERG TABLE published_clone""")
    assert db.rows(TARGETS) == [(n, None, None) for n in "abc"] + [("plain_clone", "lake", "x")]
    for statement, error in [
        ("ALTER DYNAMIC TABLE a SET BASE_LOCATION = 'x'", errors.InvalidObjectDefinition),
        ("ALTER DYNAMIC TABLE a SET CATALOG = ''", errors.InvalidParameterValue),
        ("ALTER DYNAMIC TABLE a SET ICEBERG_VERSION = 3", errors.InvalidParameterValue),
        ("CREATE DYNAMIC ICEBERG TABLE p PARTITION BY (id) AS TABLE t", errors.FeatureNotSupported),
    ]:
        with pytest.raises(error):
            db.execute(statement)


def changes(session):
    with session.transaction():
        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        session.execute("SELECT dynamic_table.consume_export('d')")
        query = "SELECT * FROM dynamic_table.export_changes(NULL::d, %s) ORDER BY 1"
        return session.rows(query, True), session.rows(query, False)


@pytest.mark.parametrize(
    "end",
    [
        "ALTER DYNAMIC TABLE d UNSET CATALOG",
        "CREATE OR ALTER DYNAMIC TABLE d SCHEDULER = DISABLE AS TABLE t",
        "CREATE OR REPLACE DYNAMIC TABLE d AS TABLE t",
        "DROP TABLE d",
    ],
)
def test_the_stream_is_hidden_and_goes_with_the_export(db, role, end):
    owner = role("owner")
    owner.execute(EXPORTED)
    assert db.value(CAPTURED) == 0
    assert owner.value("SELECT dynamic_table.prepare_export('d')")
    owner.execute("UPDATE t SET id = 3 WHERE id = 1; ALTER DYNAMIC TABLE d REFRESH")
    assert changes(owner) == ([(1,)], [(3,)])
    assert changes(owner) == ([], [])
    assert (db.value(CAPTURED), db.rows("SHOW STREAMS")) == (1, [])

    owner.execute(end)
    assert (db.value(CAPTURED), db.value(HIDDEN), db.rows(SYNCS)) == (0, 0, [])
    assert db.rows("TABLE dynamic_table_internal.syncs") == []


def test_the_extension_can_be_dropped(db):
    db.execute(f"{EXPORTED}; {MIRROR}")
    db.execute("SELECT dynamic_table.prepare_export('d')")
    db.execute("DROP EXTENSION dynamic_table CASCADE")
    assert (db.value(HIDDEN), db.value("SELECT count(*) FROM d")) == (0, 2)


def test_privileges(role):
    owner, other = role("owner"), role("other")
    owner.execute(f"{EXPORTED}; {MIRROR}; GRANT ALL ON m TO PUBLIC")
    owner.execute("SELECT dynamic_table.report_sync('d', NULL, 'secret')")
    calls = [
        "prepare_export('d')",
        "lock_sync('d')",
        "sync_as_owner('d')",
        "store_sync_position('d', 'x')",
        "consume_export('d')",
        "export_changes(NULL::d, true)",
        "report_sync('d', now())",
        "lock_sync('m')",
        "unregister_mirror('m')",
        "register_mirror('t', 'lake', 'raw.t')",
    ]
    assert other.rows(SYNCS) == []
    owner.execute(f"GRANT OPERATE ON DYNAMIC TABLE d TO {other.name}")
    for call in calls:
        with pytest.raises(errors.InsufficientPrivilege):
            other.execute(f"SELECT dynamic_table.{call}")
    told = """SELECT concat(sync_error, (SELECT string_agg(cause, '') FROM dynamic_table.problems))
              FROM dynamic_table.tables"""
    assert "secret" not in other.value(told)

    owner.execute(f"GRANT SELECT ON d TO {other.name}")
    assert other.value(told).count("secret") == 2
    assert other.value("SELECT dynamic_table.prepare_export('d')")
    assert changes(other) == ([], [])
    owner.execute("ALTER TABLE d ENABLE ROW LEVEL SECURITY")
    assert "secret" not in other.value(told)
    with pytest.raises(errors.InsufficientPrivilege):
        other.execute("ALTER DYNAMIC TABLE d SET CATALOG = 'mine'")


def test_lag_and_errors(db):
    db.execute(f"{MIRROR}; CREATE DYNAMIC ICEBERG TABLE d CATALOG = 'lake' AS TABLE m")
    assert db.rows(SYNCS) == [("d", "EXPORT", "lake", "public.d"), ("m", "IMPORT", "lake", "raw.m")]
    assert db.rows(PROBLEMS) == [("SYNC_LATE", "d", "{d}"), ("SYNC_LATE", "m", "{d}")]
    state = "SELECT sync_lag > '5 min', sync_error FROM dynamic_table.tables"

    db.execute("SELECT dynamic_table.report_sync('d', now())")
    db.execute("SELECT dynamic_table.report_sync('m', now() - interval '5 min')")
    assert (db.rows(PROBLEMS), db.rows(state)) == ([("SYNC_LATE", "m", "{d}")], [(True, None)])
    db.execute("SELECT dynamic_table.report_sync('m', NULL, 'oops')")
    assert (db.rows(PROBLEMS), db.rows(state)) == ([("SYNC_FAILING", "m", "{d}")], [(True, "oops")])
    db.execute("SELECT dynamic_table.report_sync('m', now())")
    assert (db.rows(PROBLEMS), db.rows(state)) == ([], [(False, None)])


def test_positions_commit_and_wait(db, connect):
    db.execute(MIRROR)
    store = "SELECT dynamic_table.store_sync_position('m', %s)"
    lock = "SELECT dynamic_table.lock_sync('m')"
    with db.transaction():
        db.execute(store, ["undone"])
        raise psycopg.Rollback
    assert db.value(lock) is None

    first, second, old = connect(), connect(), connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    first.execute("BEGIN")
    first.execute(store, ["one"])
    with Beside(second, lock) as waiting:
        waiting.wait_until_blocked(db)
        first.execute("COMMIT")
    assert waiting.future.result().fetchone() == ("one",)
    with pytest.raises(errors.SerializationFailure):
        old.execute(lock)


def test_dumps_and_drops(server, db):
    db.execute(f"{EXPORTED}; {MIRROR}")
    db.execute("SELECT dynamic_table.prepare_export('d')")
    db.execute(
        "SELECT dynamic_table.store_sync_position(t, t::text) FROM unnest('{d,m}'::regclass[]) t"
    )
    db.execute("ALTER TABLE m RENAME TO renamed")
    with restored_copy(server, db) as copy:
        assert copy.rows(SYNCS) == db.rows(SYNCS)
        positions = "SELECT dynamic_table.lock_sync('d'), dynamic_table.lock_sync('renamed')"
        assert (copy.rows(positions), copy.value(HIDDEN)) == ([("d", "m")], 0)
        copy.execute("DROP TABLE d")
        copy.execute("DROP TABLE renamed")
        assert copy.rows("TABLE dynamic_table_internal.syncs") == []
    db.execute("SELECT dynamic_table.unregister_mirror('renamed')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.execute("SELECT dynamic_table.lock_sync('renamed')")
