"""Dynamic tables that are partitioned themselves."""

from contextlib import closing
from tempfile import NamedTemporaryFile

import psycopg
import pytest
from psycopg import errors

import client
from dumps import restored_copy, run
from policies import MASKED, REAL, add_row_access, masked_table, rows
from refreshing import create_incremental, refresh
from server import Server
from streaming import pending
from waiting import Beside

SOURCE = """
    CREATE TABLE t (id int PRIMARY KEY, k int, v text);
    INSERT INTO t SELECT i, i, 'v' || i FROM generate_series(0, 29) i"""
BY_TEN = "PARTITION BY RANGE (k) EVERY 10"
CHANGES = """
    UPDATE t SET k = k + 100 WHERE id = 11; UPDATE t SET v = 'new' WHERE id = 12;
    DELETE FROM t WHERE id = 23; INSERT INTO t SELECT max(id) + 1, NULL FROM t"""


def create(db, options=BY_TEN, query="TABLE t"):
    create_incremental(db, "d", query, f"SCHEDULER = DISABLE {options}")


def redefine(db, options, query="TABLE t", verb="ALTER"):
    db.execute(f"CREATE OR {verb} DYNAMIC TABLE d SCHEDULER = DISABLE {options} AS {query}")


def partitions(db, table="d"):
    return dict(
        db.rows(
            """SELECT relname, replace(pg_get_expr(relpartbound, oid), 'FOR VALUES ', '')
               FROM pg_class JOIN pg_inherits ON inhrelid = oid WHERE inhparent = %s::regclass""",
            table,
        )
    )


def assert_follows(db, changes=CHANGES, table="d", query="TABLE t"):
    db.execute(changes)
    refresh(db, table)
    assert db.rows_that_differ(table, query) == 0


@pytest.fixture
def table(db):
    db.execute(SOURCE)
    create(db)


RANGES = [
    ("int", "10", "-1", "-10", "0"),
    ("smallint", "1000", "-32768", "-32768", "-32000"),
    ("bigint", "10", "9223372036854775806", "9223372036854775800", "9223372036854775807"),
    ("int", "10", "2147483647", "2147483647", "MAXVALUE"),
    ("numeric", "0.25", "-0.3", "-0.5", "-0.25"),
    ("numeric(4,1)", "300", "999.8", "900.0", "999.9"),
    ("numeric(4,1)", "300", "NaN", "999.9", "MAXVALUE"),
    ("numeric", "1", "-Infinity", "-Infinity", "-1" + "0" * 100),
    ("float8", "0.1", "0.3", "0.3", "0.4"),
    ("float4", "1", "Infinity", "1e+06", "MAXVALUE"),
    ("date", "'1 week'", "2024-01-07", "2024-01-01", "2024-01-08"),
    ("date", "INTERVAL '3 months'", "1999-12-31", "1999-10-01", "2000-01-01"),
    ("date", "'10 years'", "2024-02-29", "2020-01-01", "2030-01-01"),
    ("date", "'1 day'", "infinity", "10000-01-01", "MAXVALUE"),
    ("date", "'1 day'", "0044-03-15 BC", "-infinity", "0001-01-01"),
    ("timestamp", "'6 hours'", "1969-12-31 23:59", "1969-12-31 18:00:00", "1970-01-01 00:00:00"),
    (
        "timestamptz",
        "'1 day'",
        "2024-03-31 12:00",
        "2024-03-31 00:00:00+01",
        "2024-04-01 00:00:00+02",
    ),
    (
        "timestamptz",
        "'1 hour'",
        "2024-10-27 02:30+02",
        "2024-10-27 02:00:00+02",
        "2024-10-27 02:00:00+01",
    ),
    (
        "timestamptz",
        "'1 month'",
        "2024-06-30 22:00+00",
        "2024-07-01 00:00:00+02",
        "2024-08-01 00:00:00+02",
    ),
]


def test_ranges(db, connect):
    """The refresh comes from a session in another time zone."""
    other = connect()
    db.execute("SET TimeZone = 'Europe/Oslo'")
    for kind, step, value, lower, upper in RANGES:
        db.execute(f"CREATE TABLE t (k {kind})")
        create(db, f"PARTITION BY RANGE (k) EVERY {step}")
        assert partitions(db) == {}
        assert_follows(other, f"INSERT INTO t VALUES ('{value}')")
        [bound] = partitions(db).values()
        assert bound.replace("'", "") == f"FROM ({lower}) TO ({upper})", (kind, step, value)
        db.execute("DROP TABLE d, t")


def test_ranges_fit_between_those_of_another_time_zone(db):
    db.execute("""
        SET TimeZone = 'UTC'; CREATE TABLE t (k timestamptz);
        INSERT INTO t VALUES ('2024-01-02')""")
    redefine(db, "PARTITION BY RANGE (k) EVERY '1 day'", verb="REPLACE")
    db.execute("INSERT INTO t VALUES ('2024-01-01 23:00'), ('2024-01-03 01:00')")
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    redefine(db, "PARTITION BY RANGE (k) EVERY '1 day'", verb="REPLACE")
    assert (db.rows_that_differ("d", "TABLE t"), len(partitions(db))) == (0, 3)


@pytest.mark.parametrize(
    ("clause", "count"),
    [(BY_TEN, 5), ("PARTITION BY LIST (v)", 32), ("PARTITION BY HASH (k) PARTITIONS 3", 3)],
)
def test_rows_move_and_partitions_come(db, clause, count):
    db.execute(SOURCE)
    create(db, f"{clause} CLUSTER BY (v)")
    db.execute("CREATE INDEX mine ON d (lower(v))")
    assert_follows(db)
    assert db.last_refresh_action("d") == "INCREMENTAL"
    assert len(partitions(db)) == count
    assert db.value("SELECT count(*) FROM pg_partition_tree('mine') WHERE isleaf") == count
    assert_follows(db, "UPDATE t SET k = 500 - id, v = 'it''s \\'")
    assert db.value("SELECT dynamic_table.verify('d')") == 0

    db.execute("UPDATE t SET k = id; ALTER DYNAMIC TABLE d REFRESH MODE FULL")
    assert db.rows_that_differ("d", "TABLE t") == 0
    assert "30 rows" in str(db.rows("SELECT dynamic_table.explain('d')"))


def test_mistakes(db):
    db.execute(f"{SOURCE}; ALTER TABLE t ADD day date, ADD j json")
    for clause, message in {
        "RANGE (nope) EVERY 1": "does not exist",
        "RANGE (k)": "syntax error",
        "RANGE (k + 1) EVERY 1": "one column",
        "HASH (k, v) PARTITIONS 2": "one column",
        "RANGE (k) EVERY 0": "more than zero",
        "RANGE (k) EVERY 0.5": "finer than the type",
        "RANGE (k) EVERY '1 day'": "must be a number",
        "RANGE (v) EVERY 1": "needs a date",
        "RANGE (day) EVERY 7": "with a unit",
        "RANGE (day) EVERY '-1 day'": "more than zero",
        "RANGE (day) EVERY '1 hour'": "whole days",
        "RANGE (day) EVERY '1 month 1 day'": "both months",
        "HASH (k) PARTITIONS 0": "number of partitions",
        "HASH (k) PARTITIONS 99999999999": "more than 1500 partitions",
        "LIST (j)": "no default operator class",
        "LIST (k) PARTITION BY LIST (v)": "more than once",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            create(db, f"PARTITION BY {clause}")
    create(db)
    with pytest.raises(errors.FeatureNotSupported, match="OR ALTER"):
        db.execute("ALTER DYNAMIC TABLE d SET PARTITION BY LIST (k)")


def test_limit(db, table):
    db.execute("INSERT INTO t SELECT i, i * 10 FROM generate_series(30, 1527) i")
    before = db.value("SELECT lo_create(0)")
    with pytest.raises(errors.ConfigurationLimitExceeded, match="more than 1500 partitions"):
        refresh(db, "d")
    assert db.value("SELECT lo_create(0)") - before < 10, "partitions were made first"
    assert len(db.rows("TABLE d")) == 30

    db.execute("SET dynamic_table.max_partitions = 4")
    assert_follows(db, "DELETE FROM t WHERE id > 30")
    assert_follows(db, "DELETE FROM t WHERE id = 30")
    assert_follows(db, "DROP TABLE d_p300; INSERT INTO t VALUES (30, 2000000000)")


@pytest.mark.parametrize("with_trigger", [False, True])
def test_a_small_change_opens_only_its_partitions(db, with_trigger):
    db.execute(f"{SOURCE}; CREATE DYNAMIC TABLE d SCHEDULER = DISABLE {BY_TEN} AS TABLE t")
    if with_trigger:
        db.execute("""
            CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER pass AFTER UPDATE ON d EXECUTE FUNCTION pass()""")
    assert_follows(db, "UPDATE t SET v = 'first' WHERE id = 1")
    db.execute("UPDATE t SET v = 'new' WHERE id = 12; UPDATE t SET k = 25 WHERE id = 13")
    db.execute("BEGIN; ALTER DYNAMIC TABLE d REFRESH")
    locked = """
        SELECT DISTINCT relation::regclass::text FROM pg_locks
        WHERE pid = pg_backend_pid() AND relation::regclass::text ~ '^d_p[0-9]+$' ORDER BY 1"""
    assert db.rows(locked) == [("d_p10",), ("d_p20",)]
    db.execute("COMMIT")
    assert db.rows_that_differ("d", "TABLE t") == 0


def test_readers_neither_wait_nor_miss_a_new_partition(db, table, connect):
    assert_follows(db, "UPDATE t SET k = NULL WHERE id = 0")
    reader = connect()
    reader.execute("""
        SET lock_timeout = '5s'; PREPARE total AS SELECT count(*), max(k) FROM d;
        BEGIN; EXECUTE total""")
    db.execute("SET lock_timeout = '5s'; UPDATE t SET k = 100 WHERE id = 1")
    db.execute("BEGIN; ALTER DYNAMIC TABLE d REFRESH")
    assert connect().rows("SET lock_timeout = '5s'; SELECT count(*) FROM d") == [(30,)]

    # By the protocol, so that no parsing makes the reader look for invalidations.
    reader.pgconn.prepare(b"total2", b"SELECT count(*) || ' ' || max(k) FROM d")
    assert reader.pgconn.exec_prepared(b"total2", []).get_value(0, 0) == b"30 29"
    db.execute("COMMIT")
    assert reader.pgconn.exec_prepared(b"total2", []).get_value(0, 0) == b"30 100"
    assert partitions(db)["d_p_null"] == "DEFAULT"
    assert reader.rows("SELECT id FROM d WHERE k IS NULL") == [(0,)]


def test_an_old_snapshot_does_not_plan_each_execution(db, table, connect):
    reader = connect()
    reader.execute("""
        CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RAISE NOTICE 'planned'; RETURN 0; END $$""")
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
    assert_follows(db)
    reader.execute("PREPARE total AS SELECT count(*) + planned() FROM d")
    assert [reader.value("EXECUTE total") for _ in range(3)] == [30] * 3
    assert reader.notices == ["planned"]


def test_readers_on_a_standby(installation, new_server):
    primary = new_server()
    with closing(client.connect(primary)) as db:
        db.execute(f"{SOURCE}; UPDATE t SET k = NULL WHERE id = 0")
        create(db)
        standby = Server(installation, {"primary_conninfo": primary.conninfo()}, backup_of=primary)
        (standby.data / "standby.signal").touch()
        with standby, closing(client.connect(standby)) as replica:
            replica.execute("BEGIN")
            replica.pgconn.prepare(b"total", b"SELECT count(*) || ' ' || max(k) FROM d")

            def total():
                result = replica.pgconn.exec_prepared(b"total", []).get_value(0, 0)
                assert result.startswith(b"30 ")
                return result

            assert total() == b"30 29"
            assert_follows(db, "UPDATE t SET k = 100 WHERE id = 1")
            client.wait_until(lambda: total() == b"30 100")


def test_guard(db, table):
    db.execute("CREATE TABLE other (LIKE d); CREATE SCHEMA elsewhere")
    db.execute("CREATE UNIQUE INDEX ON d_p0 (id)")
    for statement in [
        "INSERT INTO d VALUES (50, 1)",
        "UPDATE d SET v = ''",
        "DELETE FROM d",
        "TRUNCATE d",
        "INSERT INTO d_p0 VALUES (50, 1)",
        "UPDATE d_p0 SET v = ''",
        "DELETE FROM d_p0",
        "MERGE INTO d_p0 USING t ON false WHEN NOT MATCHED THEN INSERT VALUES (50, 1)",
        "COPY d_p0 FROM '/dev/null'",
        "TRUNCATE d_p0",
        "TRUNCATE d_p0, t",
        "SET session_replication_role = replica; DELETE FROM d_p0",
        "DROP TABLE d_p0",
        "DROP TRIGGER dynamic_table_guard ON d_p0",
        "ALTER TABLE d DETACH PARTITION d_p0",
        "ALTER TABLE d DETACH PARTITION d_p0 CONCURRENTLY",
        "ALTER TABLE d ATTACH PARTITION other FOR VALUES FROM (50) TO (60)",
        "CREATE TABLE more PARTITION OF d DEFAULT",
        "CREATE TABLE child (id int REFERENCES d_p0 (id))",
        "CREATE SCHEMA s CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES d_p0 (id))",
        "ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES d_p0 (id)",
        "ALTER TABLE other ADD more int REFERENCES d_p0 (id)",
        "ALTER TABLE d_p0 SET UNLOGGED",
        "ALTER TABLE d_p0 SET SCHEMA elsewhere",
        "ALTER TABLE d_p0 OWNER TO pg_monitor",
    ]:
        with pytest.raises(errors.WrongObjectType, match='dynamic table "d"'):
            db.execute(statement)
    assert db.rows_that_differ("d", "TABLE t") == 0

    assert_follows(db, "ALTER TABLE d_p0 DISABLE TRIGGER ALL; DELETE FROM d_p0")
    with pytest.raises(errors.WrongObjectType):
        db.execute("DELETE FROM d_p0")
    assert_follows(db, "TRUNCATE t, d; INSERT INTO t VALUES (1, 1)")
    db.execute("DROP EXTENSION dynamic_table CASCADE; DELETE FROM d_p0")


@pytest.mark.parametrize(
    "removal",
    [
        "DROP TABLE d_p0",
        "ALTER TABLE d DETACH PARTITION d_p0",
        "ALTER TABLE d DETACH PARTITION d_p0 CONCURRENTLY",
    ],
)
def test_retention(db, role, removal):
    owner = role("owner")
    owner.execute(SOURCE)
    create(owner, f"{BY_TEN} IMMUTABLE WHERE (k < 15)")
    create_incremental(owner, "c", "SELECT count(*) FROM d")
    with pytest.raises(errors.WrongObjectType, match="not frozen"):
        owner.execute(removal.replace("d_p0", "d_p10"))
    owner.execute(removal)
    if "DETACH" in removal:
        assert len(owner.rows("DELETE FROM d_p0 RETURNING id")) == 10

    rest = "SELECT * FROM t WHERE k >= 10"
    assert_follows(owner, "INSERT INTO t VALUES (50, 5), (51, 16)", query=rest)
    owner.execute("ALTER DYNAMIC TABLE d REFRESH MODE FULL; ALTER DYNAMIC TABLE c REFRESH")
    assert (owner.value("TABLE c"), sorted(partitions(db))) == (21, ["d_p10", "d_p20"])


def test_retention_by_time_scans_nothing(db):
    db.execute("""
        CREATE TABLE t AS SELECT date_trunc('day', now()) - interval '9 days' AS at
        FROM generate_series(1, 500)""")
    create(
        db, "PARTITION BY RANGE (at) EVERY '1 day' IMMUTABLE WHERE (at < now() - interval '1 week')"
    )
    [name] = partitions(db)
    read = f"SELECT pg_stat_get_xact_tuples_returned('{name}'::regclass)"
    db.execute("BEGIN")
    before = db.value(read)
    db.execute(f"ALTER TABLE d DETACH PARTITION {name}")
    assert db.value(read) - before <= 1
    db.execute("COMMIT; ALTER DYNAMIC TABLE d REFRESH MODE FULL")
    assert db.rows("TABLE d") == []


def test_retention_waits_for_a_refresh(db, table, connect):
    assert_follows(db, "DELETE FROM t WHERE k < 10")
    refresher = connect()
    refresher.execute("INSERT INTO t VALUES (1, 1); BEGIN; ALTER DYNAMIC TABLE d REFRESH")
    with (
        pytest.raises(errors.WrongObjectType, match="not frozen"),
        Beside(connect(), "ALTER TABLE d DETACH PARTITION d_p0 CONCURRENTLY") as detach,
    ):
        detach.wait_until_blocked(db)
        refresher.execute("COMMIT")


def test_no_row_leaves_with_a_partition_that_is_being_detached(db, table, connect):
    assert_follows(db, "DELETE FROM t WHERE k < 10")
    old = connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE d")
    with Beside(connect(), "ALTER TABLE d DETACH PARTITION d_p0 CONCURRENTLY") as detach:
        detach.wait_until_blocked(db)
        with pytest.raises(errors.SerializationFailure):
            old.execute("INSERT INTO t VALUES (1, 1); ALTER DYNAMIC TABLE d REFRESH")
        old.execute("ROLLBACK")
    assert_follows(db, "INSERT INTO t VALUES (1, 1)")


def test_frozen_rows_and_expectations(db):
    db.execute(f"{SOURCE}; CREATE TABLE archive AS SELECT -5 AS id, -5 AS k, 'old'::text AS v")
    check = "EXPECTATION e CHECK (id <> 22) ON VIOLATION DROP ROW"
    create(db, f"{BY_TEN} IMMUTABLE WHERE (k < 15) BACKFILL FROM archive {check}")
    expected = "SELECT * FROM t WHERE k >= 15 AND id NOT IN (22, 24) UNION ALL TABLE archive"
    db.execute("ALTER DYNAMIC TABLE d ADD EXPECTATION f CHECK (id <> 24) ON VIOLATION DROP ROW")
    assert_follows(db, "UPDATE t SET k = k * 2 WHERE k > 20", query=expected)

    db.execute("UPDATE d SET k = 12 WHERE k < 0; UPDATE archive SET k = 12")
    for statement in ["UPDATE d SET k = 45 WHERE k = 12", "DELETE FROM d_p10"]:
        with pytest.raises(errors.WrongObjectType, match="frozen"):
            db.execute(statement)
    for clause in ["PARTITION BY HASH (id) PARTITIONS 2", "", BY_TEN]:
        redefine(db, clause)
        assert db.rows_that_differ("d", expected) == 0


def test_triggers_and_foreign_keys(db, table):
    db.execute("""
        CREATE TABLE fired (what text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO fired VALUES (TG_LEVEL || ' ' || TG_OP); RETURN NULL; END $$;
        CREATE TRIGGER each AFTER INSERT OR UPDATE OR DELETE ON d
            FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER once AFTER INSERT ON d EXECUTE FUNCTION note()""")
    assert_follows(db)
    fired = dict(db.rows("SELECT what, count(*) FROM fired GROUP BY 1"))
    assert fired == {"ROW INSERT": 2, "ROW UPDATE": 1, "ROW DELETE": 2, "STATEMENT INSERT": 1}

    db.execute("""
        CREATE UNIQUE INDEX ON d (id, k); CREATE UNIQUE INDEX ON d (v, k);
        CREATE TABLE child (id int, k int, FOREIGN KEY (id, k) REFERENCES d (id, k)
            ON UPDATE CASCADE ON DELETE CASCADE);
        INSERT INTO child VALUES (1, 1), (3, 3), (4, 4)""")
    assert_follows(db, "UPDATE t SET k = 1 WHERE id = 2; UPDATE t SET k = 200 WHERE id = 3")
    assert_follows(db, "UPDATE t SET v = 'v' || 3 - id WHERE k = 1; DELETE FROM t WHERE id = 4")
    assert db.rows("TABLE child ORDER BY 1") == [(1, 1), (3, 200)]
    assert db.rows("SET enable_seqscan = off; SELECT id FROM d WHERE v = 'v2' AND k = 1") == [(1,)]


@pytest.mark.parametrize("constraint", ["UNIQUE (v)", "EXCLUDE (v WITH =)"])
def test_rows_exchange_values_under_a_partitions_own_constraint(db, table, constraint):
    db.execute(f"ALTER TABLE d_p0 ADD {constraint}")
    assert_follows(db, "UPDATE t SET v = 'v' || 3 - id WHERE id IN (1, 2, 12)")
    assert db.rows("SET enable_seqscan = off; SELECT id FROM d_p0 WHERE v = 'v2'") == [(1,)]
    with pytest.raises(psycopg.IntegrityError):
        assert_follows(db, "UPDATE t SET v = 'v4' WHERE id = 3")


def test_a_partitions_own_trigger_cannot_change_rows(db, table):
    db.execute("""
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.v = 'spoilt'; RETURN NEW; END $$;
        CREATE TRIGGER spoil BEFORE UPDATE ON d_p10 FOR EACH ROW EXECUTE FUNCTION spoil()""")
    with pytest.raises(errors.TriggeredDataChangeViolation):
        assert_follows(db)


def test_consumers_and_streams(db, table):
    totals = "SELECT k / 10 AS ten, count(*) FROM {} GROUP BY 1"
    create_incremental(db, "c", totals.format("d"), "SCHEDULER = DISABLE PARTITION BY LIST (ten)")
    db.execute("CREATE STREAM s ON DYNAMIC TABLE d")
    assert_follows(db, "UPDATE t SET k = 111 WHERE id = 11", "c", totals.format("t"))
    assert db.last_refresh_action("c") == "INCREMENTAL"
    moved = [("<", 11, 11), (">", 11, 111)]
    assert pending(db, "id, k") == moved

    db.execute("ALTER DYNAMIC TABLE d REFRESH MODE FULL")
    assert pending(db, "id, k") == moved
    for clause in [f"{BY_TEN} INITIALIZE = ON_SCHEDULE", "PARTITION BY LIST (k)", "", BY_TEN]:
        redefine(db, clause, verb="REPLACE")
        assert_follows(db, "SELECT dynamic_table.refresh('d')", "c", totals.format("t"))
        assert pending(db, "id, k") == moved, clause

    redefine(db, BY_TEN, "SELECT *, 1 AS one FROM t")
    assert len(pending(db, "id, one")) == 60
    db.execute("CREATE TABLE sink AS TABLE s")
    db.execute("ALTER DYNAMIC TABLE d SET IMMUTABLE WHERE (k < 10); DROP TABLE d_p0")
    assert pending(db, "id") == [("-", id) for id in range(10)]


def test_fresh_reads(db, table, connect):
    create_incremental(db, "c", "SELECT k / 10 AS ten, count(*) FROM d GROUP BY 1")
    create_incremental(db, "e", "SELECT * FROM t WHERE k > 99", f"SCHEDULER = DISABLE {BY_TEN}")
    db.execute(f"CREATE INDEX ON d (k); {CHANGES}; SET dynamic_table.max_staleness = 0")
    for settings in [
        "",
        "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_sort = off",
    ]:
        db.execute(f"{settings}; SET enable_partitionwise_aggregate = on")
        for query in [
            "TABLE {0}",
            "SELECT count(*) FROM {0}",
            "SELECT k FROM {0} ORDER BY k DESC LIMIT 3",
            "SELECT k, count(*) FROM {0} GROUP BY k",
            "SELECT * FROM {0} WHERE k = 111",
            "SELECT * FROM {0} WHERE k = 12 AND now() IS NOT NULL",
            "SELECT * FROM {0} WHERE k IS NULL",
            "SELECT * FROM {0} WHERE k = 111 AND false",
            "SELECT x FROM t JOIN {0} x USING (k)",
            "SELECT * FROM (SELECT k FROM {0} UNION ALL SELECT k FROM {0}) u WHERE k > 99",
            "SELECT * FROM (SELECT k, 1 n FROM {0} UNION ALL SELECT k, 2 FROM {0}) u WHERE n = 1",
        ]:
            assert db.rows_that_differ(f"({query.format('d')})", query.format("t")) == 0, query
    assert db.rows_that_differ("c", "SELECT k / 10, count(*) FROM t GROUP BY 1") == 0
    assert db.rows("SELECT k FROM e") == [(111,)]
    assert db.rows("SELECT FROM ONLY d") == []
    assert "pending changes" in str(db.rows("EXPLAIN (ANALYZE, VERBOSE) TABLE d"))

    # A writer that must look at its rows again finds the one that is not stored.
    db.execute("CREATE TABLE w AS SELECT 111 AS k, 0 AS n")
    other = connect()
    other.execute("BEGIN; UPDATE w SET n = 1")
    with Beside(db, "UPDATE w SET n = n + d.id FROM d WHERE d.k = w.k") as update:
        update.wait_until_blocked(other)
        other.execute("COMMIT")
    assert db.value("SELECT n FROM w") == 12


def test_no_way_around_grants_and_row_security(db, role):
    owner, reader = role("owner"), role("reader")
    owner.execute(f"{SOURCE}; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    create(owner)
    assert not db.value("SELECT has_table_privilege(%s, 'd_p0', 'SELECT')", reader.name)
    owner.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC")
    assert len(reader.rows("TABLE d_p0")) == 10
    owner.execute("REVOKE SELECT ON d FROM PUBLIC")
    for statement in ["TABLE d_p0", "COPY d_p0 TO STDOUT"]:
        with pytest.raises(errors.InsufficientPrivilege):
            reader.execute(statement)

    db.execute(f"GRANT pg_read_all_data TO {reader.name}")
    owner.execute("ALTER TABLE d ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON d USING (id = 1)")
    assert_follows(owner)
    assert len(reader.rows("TABLE d")) == 1
    assert reader.rows("TABLE d_p0 UNION ALL TABLE d_p110") == []


def assert_masked(db, reader):
    db.execute("ANALYZE d")
    assert rows(reader) == MASKED
    for name in partitions(db):
        with pytest.raises(errors.InsufficientPrivilege):
            reader.execute(f"TABLE {name}")
    assert reader.rows("SELECT tablename FROM pg_stats s WHERE s::text ~ 'secret'") == []


def test_masks(server, db, role):
    team = masked_table(role, "PARTITION BY RANGE (id) EVERY 2")
    db.execute(f"GRANT pg_read_all_data TO {team.reader.name}; REVOKE ALL ON people FROM PUBLIC")
    team.owner.execute("CREATE INDEX ON d (lower(email))")
    team.owner.execute("ALTER TABLE people ENABLE ROW LEVEL SECURITY")
    team.owner.execute("UPDATE people SET id = id + 10; ALTER DYNAMIC TABLE d REFRESH")
    team.owner.execute("UPDATE people SET id = id - 10; ALTER DYNAMIC TABLE d REFRESH")
    assert rows(team.hr) == REAL
    assert_masked(db, team.reader)
    assert db.rows("SELECT name FROM dynamic_table.policy_references") == [("d",)]
    with (
        restored_copy(server, db) as copy,
        closing(client.connect(server, copy.info.dbname, team.reader.name)) as reader,
    ):
        assert_masked(copy, reader)
        assert copy.value("SELECT relforcerowsecurity FROM pg_class WHERE relname = 'd_p0'")
        assert copy.rows("SELECT relname FROM pg_class WHERE relname ~ 'restore_guard'") == []
        assert_follows(copy, "UPDATE people SET id = 50 WHERE id = 1", query="TABLE people")

    add_row_access(team)
    assert rows(team.reader) == [MASKED[0], MASKED[2]]
    with pytest.raises(errors.FeatureNotSupported, match="cannot mask"):
        redefine(team.owner, "PARTITION BY LIST (email)", "TABLE people")
    redefine(team.owner, "PARTITION BY LIST (region)", "TABLE people")
    team.owner.execute("ALTER TABLE d DROP ALL ROW ACCESS POLICIES")
    assert_masked(db, team.reader)
    team.owner.execute("ALTER TABLE d MODIFY email UNSET MASKING POLICY")
    assert rows(team.reader, "d_p_us") == [REAL[1]]


@pytest.mark.parametrize("options", [(), ("--load-via-partition-root",)])
def test_dump_and_restore(server, db, options):
    db.execute(SOURCE)
    create(db, f"{BY_TEN} IMMUTABLE WHERE (k < 10)")
    create_incremental(db, "e", "TABLE t", f"SCHEDULER = DISABLE {BY_TEN} INITIALIZE = ON_SCHEDULE")
    assert_follows(db)
    db.execute("UPDATE t SET v = 'late' WHERE id = 1")
    expected = "SELECT id, k, replace(v, 'late', 'v1') FROM t"

    def check(copy):
        assert copy.rows_that_differ("d", expected) == 0
        with pytest.raises(errors.WrongObjectType):
            copy.execute("DELETE FROM d_p20")
        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            copy.execute("TABLE e")
        assert_follows(copy, query=expected)
        assert len(copy.rows("SELECT FROM pg_index WHERE indrelid = 'd'::regclass")) == 1

    with restored_copy(server, db, [options]) as copy:
        check(copy)

    # The order that a parallel restore can take.
    with NamedTemporaryFile() as dump, restored_copy(server, db, [["--schema-only"]]) as copy:
        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            copy.execute("TABLE d")
        run(server, "pg_dump", "--data-only", "-T", "t", *options, "-f", dump.name, db.info.dbname)
        run(server, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump.name, copy.info.dbname)
        assert copy.rows("TABLE d ORDER BY id") == db.rows("TABLE d ORDER BY id")

    with NamedTemporaryFile() as dump, restored_copy(server, db, []) as copy:
        run(server, "pg_dump", "-Fc", *options, "-f", dump.name, db.info.dbname)
        run(server, "pg_restore", "-j", "4", "-d", copy.info.dbname, dump.name)
        check(copy)


def test_ways_in_and_copies(db):
    db.execute(SOURCE)
    db.execute("""
        CREATE TABLE d WITH (dynamic_table.partition_by = 'range (k) every 10') AS TABLE t;
        ALTER TABLE d RENAME k TO "Key";
        SELECT dynamic_table.execute('CREATE DYNAMIC TABLE c CLONE d');
        CREATE DYNAMIC TABLE s DIALECT = SNOWFLAKE PARTITION BY HASH ("ID") PARTITIONS 2
            AS SELECT id FROM t QUALIFY row_number() OVER (ORDER BY id) < 9""")
    shown = "SELECT name, partition_by FROM dynamic_table.tables ORDER BY 1"
    by_key = 'RANGE ("Key") EVERY 10'
    assert db.rows(shown) == [("c", by_key), ("d", by_key), ("s", "HASH (id) PARTITIONS 2")]
    assert_follows(db, table="c")
    for name in "ds":
        statement = db.value("SELECT dynamic_table.get_ddl(%s)", name)
        db.execute(f"DROP DYNAMIC TABLE {name}")
        db.execute(statement)
        assert db.value("SELECT dynamic_table.get_ddl(%s)", name) == statement

    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 'd' AND inherited") == 3
    db.execute("ANALYZE d")
    assert db.column("SHOW DYNAMIC TABLES LIKE 'd'", "bytes") == [5 * 8192]
    assert db.column("DESCRIBE DYNAMIC TABLE d", "name") == ["id", "Key", "v"]


def test_partitions_follow_their_table(db, table, role):
    owner = role("owner")
    db.execute(f"CREATE SCHEMA s AUTHORIZATION {owner.name}; GRANT ALL ON t TO {owner.name}")
    create_incremental(db, "s.d", "TABLE t", "SCHEDULER = DISABLE PARTITION BY RANGE (k) EVERY 20")
    db.execute("ALTER DYNAMIC TABLE d SWAP WITH s.d")
    assert sorted(partitions(db)) == ["d_p0", "d_p20"]
    db.execute("DROP DYNAMIC TABLE s.d")
    db.execute(f"ALTER DYNAMIC TABLE d RENAME TO s.e; ALTER TABLE s.e OWNER TO {owner.name}")
    assert_follows(owner, table="s.e")
    owned = "SELECT schemaname, tablename FROM pg_tables WHERE tableowner = %s ORDER BY 2"
    names = ["e", "e_p0", "e_p100", "e_p20", "e_p_null"]
    assert db.rows(owned, owner.name) == [("s", name) for name in names]


def test_redefining(db, table):
    oid = db.value("SELECT 'd_p0'::regclass::oid")
    db.execute("CREATE VIEW w AS SELECT id FROM d; CREATE UNIQUE INDEX mine ON d (id, k)")
    redefine(db, f"{BY_TEN} MAX_STALENESS = '1 day'")
    redefine(db, BY_TEN, "SELECT * FROM t WHERE id <> 3")
    assert db.value("SELECT 'd_p0'::regclass::oid") == oid
    with pytest.raises(errors.FeatureNotSupported, match="mine"):
        redefine(db, "PARTITION BY LIST (v)")

    db.execute("BEGIN")
    for clause, query in [
        ("PARTITION BY HASH (id) PARTITIONS 2", "TABLE t"),
        ("", "SELECT id, k, repeat(md5(v), 9999) AS v FROM t"),
        (BY_TEN, "SELECT id, 1 AS one, k::bigint FROM t"),
        ("PARTITION BY LIST (k)", "SELECT id, v, k FROM t"),
    ]:
        redefine(db, clause, query)
        assert_follows(db, query=query)
        assert db.rows_that_differ("w", "SELECT id FROM t") == 0
    db.execute("COMMIT")

    # The partitions lack the columns that the table has dropped.
    create_incremental(db, "c", "SELECT k, v FROM d")
    db.execute("UPDATE t SET k = -k; SET dynamic_table.max_staleness = 0")
    assert db.rows_that_differ("c", "SELECT k, v FROM t") == 0
    db.execute("RESET dynamic_table.max_staleness")
    for column in ["v TYPE varchar(9)", "k TYPE bigint"]:
        assert_follows(db, f"ALTER TABLE t ALTER {column}", "c", "SELECT k, v FROM t")
    db.execute("REFRESH MATERIALIZED VIEW d WITH NO DATA")
    assert partitions(db) == {}
    assert_follows(db, query="SELECT id, v, k FROM t")
    assert db.value("SELECT pg_get_partkeydef('d'::regclass)") == "LIST (k)"


def test_a_new_type_of_key_leaves_the_table_readable(server, db, table):
    totals = "SELECT k, count(*) FROM {} GROUP BY 1"
    create_incremental(db, "c", totals.format("d"), "SCHEDULER = DISABLE PARTITION BY LIST (k)")
    db.execute("CREATE VIEW w AS SELECT id FROM d; ALTER TABLE t ALTER k TYPE bigint")
    assert db.rows_that_differ("d", "TABLE t") == 0
    key_type = "SELECT pg_typeof(k)::text FROM d LIMIT 1"
    assert db.value(key_type) == "bigint"

    # Many partitions are left to the next refresh, also by a restore.
    assert_follows(db, "INSERT INTO t SELECT i, i * 10 FROM generate_series(30, 80) i")
    db.execute("ALTER TABLE t ALTER k TYPE numeric")
    assert db.value(key_type) == "bigint"
    with restored_copy(server, db) as copy:
        assert copy.value(key_type) == "bigint"
        assert copy.rows_that_differ("d", "TABLE t") == 0
        assert_follows(copy)
    assert_follows(db, "UPDATE t SET k = 1e10 WHERE id = 1", "c", totals.format("t"))
    assert db.value(key_type) == "numeric"

    db.execute("ALTER TABLE t ALTER k TYPE text")
    assert 'dynamic table "d" no longer fits table "t"' in db.notices
    assert db.rows_that_differ("d", "TABLE t") == 0


@pytest.mark.parametrize("with_stream", [False, True])
def test_widening_the_key(db, with_stream):
    db.execute(f"{SOURCE}; ALTER TABLE t ALTER v TYPE varchar(3)")
    create(db, "PARTITION BY LIST (v)")
    totals = "SELECT k / 10 AS ten, max(v) FROM {} GROUP BY 1"
    create_incremental(db, "c", totals.format("d"))
    if with_stream:
        db.execute("CREATE STREAM s ON DYNAMIC TABLE d")
    db.execute("ALTER TABLE t ALTER v TYPE text")
    assert db.rows_that_differ("d", "TABLE t") == 0
    assert_follows(db, "UPDATE t SET v = 'wider' WHERE id = 1", "c", totals.format("t"))
    assert db.rows_that_differ("d", "TABLE t") == 0
    if with_stream:
        assert pending(db, "id, v") == [("<", 1, "v1"), (">", 1, "wider")]


def test_replacing_the_enum_of_the_key(db):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'ok', 'unused');
        CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad'), (2, 'ok')""")
    create(db, "PARTITION BY LIST (m)")
    db.execute("""
        ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('ok', 'sad', 'glad');
        ALTER TABLE t ALTER m TYPE mood USING m::text::mood; DROP TYPE old""")
    assert db.rows("SELECT id FROM d WHERE m = 'sad'") == [(1,)]
    assert_follows(db, "UPDATE t SET m = 'glad' WHERE id = 1")


def test_the_scheduler_makes_partitions(db):
    db.execute(f"{SOURCE}; CREATE DYNAMIC TABLE d TARGET_LAG = '100 ms' {BY_TEN} AS TABLE t")
    db.execute(CHANGES)
    client.wait_until(lambda: db.rows_that_differ("d", "TABLE t") == 0, "a scheduled refresh")
    assert db.rows("SELECT FROM dynamic_table.dynamic_table_refresh_history(name => 'd')") != []
