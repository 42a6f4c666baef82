"""pg_upgrade needs no extra step.

NEWER_PG_CONFIG names the installation to upgrade to. Without it, that is the same one.
"""

import os
import re
from contextlib import closing

import pytest
from psycopg import errors

import client
from freezing import check_history, create_history
from policies import MASKED, REAL, create_people, mask_for, rows
from server import Server, private_installation
from streaming import assert_stale, pending
from survivors import (
    OPTIONS,
    SEPARABLE_CASES,
    build_cases,
    build_pipeline,
    check_cases,
    check_pipeline,
)


@pytest.fixture(scope="module")
def newer_installation(installation):
    if pg_config := os.environ.get("NEWER_PG_CONFIG"):
        with private_installation(pg_config) as newer:
            yield newer
    else:
        yield installation


@pytest.fixture
def upgrade(newer_installation):
    """Upgrades a running server, and returns a session in the new one."""
    new = Server(newer_installation)

    def run(old, *options):
        old.stop()
        # They must agree, and initdb's default changed in PostgreSQL 18.
        for server in (old, new):
            if not re.search(
                r"checksum version: +0", server.run_as_owner("pg_controldata", "data")
            ):
                server.run_as_owner("pg_checksums", "--disable", "--no-sync", "data")
        new.run_as_owner(
            "pg_upgrade",
            "--no-sync",
            *options,
            f"--old-bindir={old.installation.bindir}",
            f"--new-bindir={new.installation.bindir}",
            f"--old-datadir={old.data}",
            f"--new-datadir={new.data}",
        )
        new.start()
        return closing(client.connect(new))

    yield run
    new.kill()
    for log in new.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
        print(*log.read_text().splitlines()[-60:], sep="\n")
    assert not new.log() or new.take_log_problems() == []


def test_pipeline_carries_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        build_pipeline(db)
        db.execute("""
            CREATE TABLE source AS SELECT 1 AS id;
            CREATE DYNAMIC TABLE scheduled TARGET_LAG = '100 ms' AS SELECT sum(id) FROM source;
            CREATE TABLE stored AS SELECT 1 AS id;
            CREATE TABLE seldom AS SELECT 1 AS id;
            CREATE DYNAMIC ICEBERG TABLE manual CATALOG = 'lake' SCHEDULER = DISABLE
                AS TABLE seldom;
            CREATE STREAM s ON TABLE source;
            CREATE TABLE parted (v text) PARTITION BY LIST (length(v));
            CREATE TABLE dropped PARTITION OF parted DEFAULT;
            INSERT INTO parted SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i;
            CREATE DYNAMIC TABLE behind SCHEDULER = DISABLE AS TABLE parted;
            DROP TABLE dropped""")
        kept = "SELECT count(*) FROM pg_matviews WHERE matviewname LIKE '%%kept'"
        assert db.value(kept) == 2
        db.execute("SELECT dynamic_table.prepare_export('manual')")
        db.execute("SELECT dynamic_table.store_sync_position('manual', 'kept')")
        db.execute(f"""
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{old.folder}', port '{db.info.port}', dbname 'postgres');
            CREATE USER MAPPING FOR PUBLIC SERVER shard OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE far (id int) SERVER shard OPTIONS (table_name 'stored');
            CREATE DYNAMIC TABLE sharded SCHEDULER = DISABLE AS TABLE far""")
        [fragment] = db.rows("SELECT name, query FROM dynamic_table.fragments")
        options = db.rows(OPTIONS)

    with upgrade(old, "--link") as db:
        assert db.rows(OPTIONS) == options
        db.execute("INSERT INTO source VALUES (2); INSERT INTO seldom VALUES (2)")
        client.wait_until(lambda: db.rows("TABLE scheduled") == [(3,)], "scheduling to resume")

        # It is both a shard, which a coordinator calls as before, and a coordinator.
        prepare = (
            "SELECT dynamic_table.prepare_fragments(1, ARRAY[%s], ARRAY[%s], '{NULL}', '{1/1}')"
        )
        assert db.rows(prepare, *fragment) == []
        assert db.value("SELECT dynamic_table.drop_fragments(ARRAY[%s])", fragment[0]) == 1
        db.execute(f"ALTER SERVER shard OPTIONS (SET host '{db.info.host}')")
        for action in "REINITIALIZE", "INCREMENTAL":
            db.execute("INSERT INTO stored VALUES (2)")
            assert db.value("SELECT dynamic_table.refresh('sharded')") == action
            assert db.rows_that_differ("sharded", "TABLE stored") == 0
        db.execute("SET deadlock_timeout = '20ms'; DROP TABLE sharded")
        db.execute("RESET deadlock_timeout")
        client.wait_until(lambda: not db.rows("TABLE dynamic_table.fragments"), "fragments to go")

        # The files of the dropped partition go by the next refresh.
        db.execute("ALTER DYNAMIC TABLE behind REFRESH")
        assert db.rows("TABLE behind") == [] and db.value(kept) == 0
        db.execute("DROP TABLE behind")

        assert_stale(db, "upgraded")
        db.execute("CREATE OR REPLACE STREAM s ON TABLE source; INSERT INTO source VALUES (3)")
        assert pending(db, "id") == [("+", 3)]
        db.execute("DROP STREAM s")

        # A table is bound to its sources again without waiting for a refresh.
        with pytest.raises(errors.DependentObjectsStillExist):
            db.execute("DROP TABLE seldom")
        db.execute("ALTER TABLE seldom RENAME TO renamed; ALTER DYNAMIC TABLE manual REFRESH")
        assert db.rows("TABLE manual ORDER BY id") == [(1,), (2,)]
        reasons = "SELECT action_reason FROM dynamic_table.refresh_history WHERE name = 'manual'"
        assert ("the server or the extension was upgraded",) in db.rows(reasons)
        exporting = (
            "SELECT dynamic_table.prepare_export('manual'), dynamic_table.lock_sync('manual')"
        )
        assert db.rows(exporting) == [(True, "kept")]
        check_pipeline(db)

        db.execute("DROP DYNAMIC TABLE totals, recent, scheduled, manual")
        assert not db.rows("SELECT relname FROM pg_class WHERE relname ~ '^dt_[0-9]+_'")
        db.execute("DROP EXTENSION dynamic_table")


def test_frozen_rows_and_expectations_carry_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        create_history(db)
        db.execute("""
            INSERT INTO sales VALUES (5, -1);
            ALTER DYNAMIC TABLE t ADD EXPECTATION e CHECK (total > 0) ON VIOLATION DROP ROW;
            CREATE TABLE numbers AS SELECT generate_series(0, 19) AS n;
            CREATE DYNAMIC TABLE tens SCHEDULER = DISABLE PARTITION BY RANGE (n) EVERY 10
                IMMUTABLE WHERE (n < 10) AS TABLE numbers""")
    with upgrade(old, "--link") as db:
        db.execute("UPDATE numbers SET n = n + 15; ALTER DYNAMIC TABLE tens REFRESH")
        with pytest.raises(errors.WrongObjectType):
            db.execute("DELETE FROM tens_p10")
        db.execute("DROP TABLE tens_p0")
        assert db.rows_that_differ("tens", "TABLE numbers") == 0
        check_history(db)
        assert db.value("SELECT violating_rows FROM dynamic_table.violations") == 1


def test_policies_carry_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        create_people(db)
        db.execute(f"""
            CREATE ROLE reader; GRANT CREATE ON SCHEMA public TO reader; {mask_for("hr")};
            CREATE TABLE regions AS SELECT 'eu' AS region;
            CREATE ROW ACCESS POLICY listed AS (r text) RETURNS boolean ->
                r IN (SELECT region FROM regions GROUP BY region);
            CREATE DYNAMIC TABLE d (id, email MASKING POLICY hide, region)
                WITH ROW ACCESS POLICY listed ON (region) SCHEDULER = DISABLE AS TABLE people;
            CREATE INDEX ON d (lower(email)); ANALYZE d; CREATE VIEW v AS TABLE d;
            GRANT SELECT, TRIGGER ON d, v TO reader""")
        db.execute("SET ROLE reader; CREATE DYNAMIC TABLE c SCHEDULER = DISABLE AS TABLE d")
    with upgrade(old, "--link") as db:
        assert rows(db) == REAL
        db.execute("INSERT INTO regions VALUES ('us'); ALTER DYNAMIC TABLE d REFRESH; ANALYZE d")
        db.execute("SET ROLE reader; ALTER DYNAMIC TABLE c REFRESH")
        assert rows(db) == rows(db, "v") == rows(db, "c") == MASKED
        assert db.rows("SELECT FROM pg_stats s WHERE s::text ~ 'secret'") == []
        db.execute("RESET ROLE; ANALYZE d")
        assert db.rows("SELECT FROM pg_stats WHERE tablename = 'd_lower_idx'") == []
        db.execute("ALTER TABLE d DROP ALL ROW ACCESS POLICIES, MODIFY email UNSET MASKING POLICY")
        assert not db.value("SELECT relrowsecurity FROM pg_class WHERE relname = 'd'")


def test_watermarks_carry_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        db.execute("""
            CREATE TABLE days (day date, n int);
            INSERT INTO days VALUES ('2024-01-01', 1), ('2024-01-09', 2)""")
        db.execute("""
            CREATE DYNAMIC TABLE t SCHEDULER = DISABLE WATERMARK (days.day)
            IMMUTABLE WHERE (day < dynamic_table.watermark()) AS TABLE days""")
        db.execute("DELETE FROM days")
    with upgrade(old, "--link") as db:
        db.execute("INSERT INTO days VALUES ('2024-01-05', 3); ALTER DYNAMIC TABLE t REFRESH")
        assert db.rows("SELECT n FROM t") == [(1,)]
        assert db.value("SELECT watermark::date::text FROM dynamic_table.tables") == "2024-01-09"


def test_values_computed_once_carry_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        db.execute("""
            CREATE TABLE reviews AS SELECT id, 'good' AS body FROM generate_series(1, 3) id;
            CREATE DYNAMIC TABLE scored SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS
                SELECT id, length(body) + random() AS score FROM reviews;
            CREATE TABLE earlier AS TABLE scored;
            UPDATE reviews SET body = 'bad' WHERE id = 2""")
    with upgrade(old, "--link") as db:
        kept = "SELECT id FROM scored NATURAL JOIN earlier ORDER BY id"
        assert db.rows(f"ALTER DYNAMIC TABLE scored REFRESH; {kept}") == [(1,), (3,)]
        db.execute("DELETE FROM reviews WHERE id = 1")
        assert db.rows(f"ALTER DYNAMIC TABLE scored REFRESH; {kept}") == [(3,)]


@pytest.mark.skipif("NEWER_PG_CONFIG" not in os.environ, reason="needs another major version")
def test_every_kind_of_query_carries_on(new_server, upgrade):
    old = new_server()
    with closing(client.connect(old)) as db:
        build_cases(db, SEPARABLE_CASES)
    with upgrade(old) as db:
        check_cases(db, SEPARABLE_CASES)


def test_stages_stay_out_of_the_way_of_migrations(new_server, upgrade):
    """The stage's schema sorts before that of the row type which it holds."""
    query = """
        SELECT s, to_jsonb(last) AS doc
        FROM (SELECT DISTINCT ON (s) s, t AS last FROM t ORDER BY s, id) q"""
    old = new_server()
    with closing(client.connect(old)) as db:
        db.execute(f"""
            CREATE TYPE st AS ENUM ('a'); CREATE TABLE t AS SELECT 1 AS id, 'a'::st AS s;
            CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS {query}""")
    with upgrade(old, "--link") as db:
        anchors = "SELECT count(*) FROM pg_trigger WHERE tgname = 'dynamic_table_query'"
        client.wait_until(lambda: db.value(anchors), "the scheduler to catch up")
        db.execute("""
            ALTER TABLE t ADD w int DEFAULT 7; ALTER TABLE t ALTER s TYPE text; DROP TYPE st;
            ALTER DYNAMIC TABLE d REFRESH""")
        assert db.rows_that_differ("d", query) == 0
