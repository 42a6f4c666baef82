"""DDL and settings that meet pending changes, other sessions and the scheduler."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

import client
from client import wait_until
from dumps import restore_in_place
from refreshing import create, refresh, refreshed_rows
from scheduling import wait_for_match

SCHEDULED = "TARGET_LAG = '10 ms'"


def require_extension(db, name):
    if not db.rows("SELECT 1 FROM pg_available_extensions WHERE name = %s", name):
        pytest.skip(f"this installation has no {name}")


@pytest.mark.parametrize("trouble", ["failing", "suspended", "unbound"])
def test_a_writer_needs_nothing_but_its_table(db, role, trouble):
    require_extension(db, "hstore")
    writer = role("writer")
    query = "SELECT name, tags, 10 / half(n) AS share FROM t"
    db.execute(f"""
        CREATE SCHEMA private;
        CREATE EXTENSION citext SCHEMA private;
        CREATE EXTENSION hstore SCHEMA private;
        CREATE TABLE t (name private.citext, tags private.hstore, n int);
        CREATE FUNCTION half(int) RETURNS int IMMUTABLE RETURN $1 / 2;
        GRANT ALL ON t TO {writer.name};
        REVOKE USAGE ON SCHEMA dynamic_table FROM PUBLIC""")
    create(db, query=query, options=SCHEDULED)
    if trouble == "failing":
        db.execute("INSERT INTO t VALUES ('bad', '', 0)")
        failed = "SELECT count(*) FROM dynamic_table.refresh_history WHERE state = 'FAILED'"
        client.wait_until(lambda: db.value(failed), "a failure")
    elif trouble == "suspended":
        db.execute("ALTER DYNAMIC TABLE result SUSPEND")
    else:
        db.execute("DROP FUNCTION half CASCADE")

    writer.execute("""
        INSERT INTO t VALUES ('Ann', 'a=>1', 2), ('Bob', 'b=>2', 4);
        UPDATE t SET name = 'ANN' WHERE n = 2;
        MERGE INTO t USING (VALUES (4)) v (n) ON t.n = v.n WHEN MATCHED THEN UPDATE SET tags = '';
        DELETE FROM t WHERE n = 0""")
    with writer.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("Cy\tc=>3\t10\n")

    if trouble == "unbound":
        db.execute("CREATE FUNCTION half(int) RETURNS int IMMUTABLE RETURN $1 / 2")
    refresh(db)
    assert db.value("SELECT count(*) FROM result") == 3
    assert db.rows_that_differ("result", query) == 0


def test_columns_change_while_changes_are_pending(db):
    db.execute("CREATE SCHEMA other; CREATE TABLE t (gone text, k int, unused int, v int)")
    create(db, query="SELECT k, sum(v) FROM t GROUP BY k")
    create(db, "neighbour", "SELECT count(unused) FROM t")
    table, key = "t", "k"
    for change, action in [
        ("ADD extra text DEFAULT 'x'", "INCREMENTAL"),
        ("ADD rewriting float DEFAULT random()", "INCREMENTAL"),
        ("DROP gone", "INCREMENTAL"),
        ("RENAME unused TO idle", "INCREMENTAL"),
        ("ALTER idle TYPE int USING 1", "INCREMENTAL"),
        ("ALTER idle TYPE text", "INCREMENTAL"),
        ("ALTER v SET NOT NULL", "INCREMENTAL"),
        ("RENAME k TO key", "INCREMENTAL"),
        ("RENAME TO u", "INCREMENTAL"),
        ("SET SCHEMA other", "INCREMENTAL"),
        ("ALTER v TYPE numeric USING v / 4.0", "REINITIALIZE"),
        ("ALTER key TYPE text", "REINITIALIZE"),
    ]:
        write = "INSERT INTO {0} ({1}, v) VALUES (1, 5), (2, 7); UPDATE {0} SET v = v + 1"
        db.execute(write.format(table, key))
        db.execute(f"ALTER TABLE {table} {change}")
        table = {"RENAME TO u": "u", "SET SCHEMA other": "other.u"}.get(change, table)
        key = "key" if change == "RENAME k TO key" else key
        db.execute(write.format(table, key))
        assert refresh(db) == action, change
        assert db.rows_that_differ("result", f"SELECT {key}, sum(v) FROM {table} GROUP BY 1") == 0

    with pytest.raises(errors.DependentObjectsStillExist, match="on table result"):
        db.execute("ALTER TABLE other.u DROP v")
    db.execute("ALTER TABLE other.u DROP v CASCADE; INSERT INTO other.u (key) VALUES (3)")
    db.execute("ALTER TABLE other.u ADD v numeric DEFAULT 1")
    assert refresh(db) == "REINITIALIZE"
    assert db.rows_that_differ("result", "SELECT key, sum(v) FROM other.u GROUP BY 1") == 0


def test_partitions_come_and_go_under_load(db, connect):
    query = "SELECT k, count(*), sum(v) FROM p GROUP BY k"
    db.execute("CREATE TABLE p (k int, v int) PARTITION BY LIST (k)")
    db.execute(
        ";".join(f"CREATE TABLE p{k} PARTITION OF p FOR VALUES IN ({k})" for k in range(1000))
    )
    create(db, query=query, options="TARGET_LAG = '200 ms'")
    stop = threading.Event()

    def write(session):
        while not stop.wait(0.005):
            session.execute("INSERT INTO p SELECT random() * 900, 1")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write, connect())
        try:
            for change in [
                "CREATE TABLE fresh PARTITION OF p FOR VALUES IN (1000);"
                " INSERT INTO p VALUES (1000)",
                "CREATE TABLE loaded AS SELECT 1001 AS k, 1 AS v",
                "ALTER TABLE p ATTACH PARTITION loaded FOR VALUES IN (1001)",
                "INSERT INTO p SELECT generate_series(990, 1001), 2",
                "ALTER TABLE p DETACH PARTITION p990",
                "ALTER TABLE p DETACH PARTITION p991 CONCURRENTLY",
                "INSERT INTO p990 VALUES (990); DROP TABLE p992",
                "TRUNCATE p993",
            ]:
                db.execute(change)
                if "DETACH" in change:
                    triggers = "SELECT count(*) FROM pg_trigger WHERE tgrelid = %s::regclass"
                    detached = change.split()[5]
                    wait_until(lambda t=triggers, d=detached: db.value(t, d) == 0)
                rest = "(SELECT * FROM result WHERE k > 900)"
                wait_for_match(db, rest, query.replace("GROUP", "WHERE k > 900 GROUP"))
        finally:
            stop.set()
        writer.result()
    wait_for_match(db, "result", query)


def test_inner_names_mean_the_same_to_every_refresher(db, connect):
    db.execute("""
        CREATE SCHEMA app; CREATE SCHEMA decoy;
        SET search_path = "$user", app;
        CREATE TABLE t AS SELECT 1 AS n;
        CREATE TABLE rates AS SELECT 10 AS rate;
        CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN (TABLE rates); END $$;
        CREATE FUNCTION price(n int) RETURNS int STABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN n * rate(); END $$""")
    create(db, query="SELECT price(n) FROM t", options="TARGET_LAG = '1 day'")

    other = connect()
    other.execute("""
        CREATE SCHEMA postgres;
        CREATE FUNCTION postgres.rate() RETURNS int RETURN -1;
        CREATE FUNCTION decoy.rate() RETURNS int RETURN -2;
        CREATE TEMP TABLE rates AS SELECT -3 AS rate;
        CREATE TEMP TABLE t AS SELECT -4 AS n;
        SET search_path = pg_temp, decoy;
        INSERT INTO app.t VALUES (2)""")
    assert refreshed_rows(other, "app.result") == [(10,), (20,)]
    db.execute(f"INSERT INTO t VALUES (3); ALTER DYNAMIC TABLE result SET {SCHEDULED}")
    wait_for_match(db, "result", "VALUES (10), (20), (30)")


def test_creation_fails_if_an_inner_name_would_not_resolve_later(db):
    db.execute("""
        CREATE TABLE t AS SELECT 1 AS n;
        CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN (TABLE rates); END $$""")
    with pytest.raises(errors.UndefinedTable):
        create(db, query="SELECT n * rate() AS price FROM t")
    db.execute("CREATE TEMP TABLE rates AS SELECT 10 AS rate")
    with pytest.raises(errors.FeatureNotSupported, match="temporary"):
        create(db, query="SELECT n * rate() AS price FROM t")


def test_one_time_zone_and_date_style_apply(db, connect):
    query = """
        SELECT date_trunc('day', at) AS day, at::date::text AS shown, count(*)
        FROM t GROUP BY 1, 2"""
    db.execute(
        "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; CREATE TABLE t (at timestamptz)"
    )
    create(db, query=query, options="TARGET_LAG = '1 day' REFRESH_MODE = INCREMENTAL")
    write = "INSERT INTO t VALUES ('2024-01-01 16:00+00'), ('2024-01-02 14:00+00')"
    for zone, style in [("America/Lima", "SQL"), ("UTC", "Postgres")]:
        session = connect()
        session.execute(f"SET TimeZone = '{zone}'; SET DateStyle = {style}; {write}")
        assert refresh(session) == "INCREMENTAL"
        assert session.value("SHOW TimeZone") == zone
    db.execute(f"{write}; ALTER DYNAMIC TABLE result SET {SCHEDULED}")
    wait_for_match(db, "result", query)
    assert db.rows("SELECT shown, count FROM result") == [("02.01.2024", 6)]


def test_what_changes_by_itself_is_recomputed_on_schedule(server, db):
    require_extension(db, "file_fdw")
    file = server.folder / f"{db.info.dbname}.csv"
    file.write_text("1\n")
    file.chmod(0o644)
    db.execute(f"""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE remote (n int) SERVER files OPTIONS (filename '{file}');
        CREATE TABLE t AS SELECT 1 AS n""")
    queries = {
        "clock": "SELECT now() FROM t",
        "dice": "SELECT random() FROM t",
        "abroad": "SELECT count(*) FROM remote JOIN t USING (n)",
        "catalog": "SELECT count(*) FROM pg_namespace",
    }
    for name, query in queries.items():
        with pytest.raises(errors.FeatureNotSupported):
            create(db, name, query, "REFRESH_MODE = ADAPTIVE")
        create(db, name, query, SCHEDULED)

    for _ in range(2):
        before = {name: db.rows(f"TABLE {name}") for name in queries}
        with file.open("a") as appended:
            appended.write("1\n")
        db.execute(f"CREATE SCHEMA s{before['catalog'][0][0]}")
        for name, rows in before.items():
            client.wait_until(lambda: db.rows(f"TABLE {name}") != rows, name)  # noqa: B023


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ("CREATE OR REPLACE VIEW v AS SELECT n + 1 AS n, m FROM t", "4 sad"),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "2 blue"),
        ("CREATE OR REPLACE FUNCTION outermost(n int) RETURNS int IMMUTABLE RETURN 5", "5 sad"),
        ("CREATE OR REPLACE FUNCTION middle(n int) RETURNS int IMMUTABLE RETURN 6", "6 sad"),
        ('CREATE OR REPLACE FUNCTION lib."Inner"(n int) RETURNS int IMMUTABLE RETURN 7', "7 sad"),
        (
            "ALTER TABLE t DISABLE TRIGGER ALL; UPDATE t SET n = 4;"
            " ALTER TABLE t ENABLE TRIGGER ALL",
            "8 sad",
        ),
        ("TRUNCATE t; INSERT INTO t VALUES (5, 'sad')", "10 sad"),
    ],
    ids=["view", "label", "function", "callee", "callee's callee", "triggers", "truncate"],
)
def test_an_idle_table_notices_changes_that_write_no_row(db, change, result):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t AS SELECT 1 AS n, 'sad'::mood AS m;
        CREATE VIEW v AS TABLE t;
        CREATE SCHEMA lib;
        CREATE FUNCTION lib."Inner"(n int) RETURNS int IMMUTABLE RETURN 2 * n;
        CREATE FUNCTION middle(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN LIB."Inner" (n); END $$;
        CREATE FUNCTION outermost(n int) RETURNS int IMMUTABLE RETURN middle(n)""")
    create(db, query="SELECT outermost(n) || ' ' || m::text AS line FROM v", options=SCHEDULED)
    client.wait_until(lambda: db.last_refresh_action("result") == "NO_DATA", "an idle refresh")
    db.execute(change)
    client.wait_until(lambda: db.rows("TABLE result") == [(result,)], "the rebuild")


def test_a_table_is_scheduled_when_its_transaction_commits(db, connect):
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    create(db, "pacer", "TABLE t", SCHEDULED)
    late = connect()
    late.execute("BEGIN")
    create(late, "result", "TABLE t", SCHEDULED)
    db.execute("INSERT INTO t VALUES (2)")
    wait_for_match(db, "pacer", "TABLE t")

    for n in (3, 4):
        late.execute(f"INSERT INTO t VALUES ({n})")
        assert refreshed_rows(late) == [(i,) for i in range(1, n + 1)]
    late.execute("INSERT INTO t VALUES (5); COMMIT")
    wait_for_match(db, "result", "TABLE t")


def test_a_renamed_table_is_refreshed_dumped_and_restored(server, db):
    db.execute("CREATE SCHEMA other; CREATE TABLE t AS SELECT 'a' AS k")
    create(db, query="SELECT k, count(*) FROM t GROUP BY k", options=f"{SCHEDULED} CLUSTER BY (k)")
    create(db, "consumer", "SELECT k, count FROM result", SCHEDULED)
    db.execute("""
        ALTER DYNAMIC TABLE result RENAME TO counts;
        ALTER TABLE counts RENAME k TO key;
        ALTER TABLE counts SET SCHEMA other;
        INSERT INTO t VALUES ('a')""")
    wait_for_match(db, "consumer", "VALUES ('a', 2)")

    restore_in_place(server, db)
    db.execute("INSERT INTO t VALUES ('a')")
    wait_for_match(db, "consumer", "VALUES ('a', 3)")
    db.execute(db.value("SELECT dynamic_table.get_ddl('other.counts')"))
    assert db.rows("SELECT key, count FROM other.counts") == [("a", 3)]
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'counts'") == 2


def test_temporary_objects_and_cycles_are_refused_by_name(db):
    db.execute("""
        CREATE TEMP TABLE scratch (n int);
        CREATE TEMP VIEW glimpse AS SELECT 1 AS n;
        CREATE FUNCTION pg_temp.brief() RETURNS int IMMUTABLE RETURN 1""")
    for name, query in [
        ("scratch", "SELECT (SELECT max(n) FROM scratch)"),
        ("glimpse", "TABLE glimpse"),
        ("brief", "SELECT pg_temp.brief()"),
    ]:
        with pytest.raises(errors.FeatureNotSupported, match=f"temporary .*{name}"):
            create(db, query=query)

    db.execute("CREATE VIEW v AS SELECT 1 AS n")
    create(db, "first", "TABLE v")
    create(db, "second", "TABLE first")
    db.execute("CREATE VIEW w AS TABLE second")
    for verb in ("ALTER", "REPLACE"):
        with pytest.raises(errors.InvalidObjectDefinition, match='"first" would depend on itself'):
            db.execute(f"CREATE OR {verb} DYNAMIC TABLE first AS TABLE w")
    with pytest.raises(errors.InvalidObjectDefinition, match="on itself"):
        db.execute("CREATE OR REPLACE VIEW v AS TABLE w; ALTER DYNAMIC TABLE second REFRESH")
    assert refreshed_rows(db, "second") == [(1,)]


def test_readers_see_the_old_query_or_the_new(db, connect):
    db.execute("CREATE TABLE t AS SELECT generate_series(1, 100) AS n")
    versions = ["SELECT n FROM t", "SELECT n, 0 AS z FROM t", "SELECT -n AS n FROM t"]
    create(db, query=versions[0], options=SCHEDULED)

    def deploy(session, verb):
        for query in versions * 5:
            session.execute(f"CREATE OR {verb} DYNAMIC TABLE result {SCHEDULED} AS {query}")

    with ThreadPoolExecutor() as pool:
        deployments = [
            pool.submit(deploy, connect(), verb) for verb in ("ALTER", "ALTER", "REPLACE")
        ]
        while not all(deployment.done() for deployment in deployments):
            assert db.rows("SELECT count(*), abs(sum(n)) FROM result") == [(100, 5050)]
        for deployment in deployments:
            deployment.result()


def test_policies_follow_replaced_columns(role):
    owner, reader = role("owner"), role("reader")
    owner.execute(f"""
        CREATE TABLE s AS SELECT i AS id, 10 * i AS n FROM generate_series(1, 4) i;
        CREATE TABLE allowed AS SELECT 10 * i AS n FROM generate_series(1, 3) i;
        CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS TABLE s;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY "Is allowed" ON t USING (EXISTS (SELECT FROM allowed WHERE n = t.n));
        CREATE POLICY large ON t AS RESTRICTIVE TO {reader.name} USING (n > 10) WITH CHECK (n > 0);
        GRANT SELECT ON t, allowed TO {reader.name}""")
    replace = "CREATE OR REPLACE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT {} FROM s".format
    for columns in ("id, 0 AS extra, n::bigint", "n, id"):
        owner.execute(replace(columns))
        assert reader.rows("SELECT id FROM t ORDER BY 1") == [(2,), (3,)]
    for columns in ("id", "id, n::text"):
        with pytest.raises(errors.DependentObjectsStillExist, match="does not fit"):
            owner.execute(replace(columns))
    assert reader.rows("SELECT id FROM t ORDER BY 1") == [(2,), (3,)]
