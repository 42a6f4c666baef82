"""Uses what 0.2 added on the tables of stored_by_0_1.sql, mostly before their first refresh.

The functions run in the order of FEATURES, as the tables' owner.
"""

from datetime import UTC, datetime

import pytest
from psycopg import errors

from refreshing import refresh, refreshed_rows
from scheduling import status
from sharding import mode
from streaming import consume, pending

# Tables that 0.1 could only recompute or would fail on.  This runs under 0.1.
PREPARATION = """
    DROP EXTENSION pg_cron CASCADE;
    CREATE EXTENSION postgres_fdw SCHEMA public;
    CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
        OPTIONS (host '{host}', port '{port}', dbname 'shard');
    CREATE USER MAPPING FOR maker SERVER shard OPTIONS (password_required 'false');
    GRANT USAGE ON FOREIGN SERVER shard TO maker;

    SET ROLE maker;
    CREATE FOREIGN TABLE stock (item text, n int) SERVER shard OPTIONS (schema_name 'public');
    CREATE DYNAMIC TABLE stocked SCHEDULER = DISABLE AS SELECT item, sum(n) FROM stock GROUP BY 1;

    CREATE TABLE links (source, target, cost) AS VALUES (1, 2, '5'::varchar(5)), (2, 3, '6');
    CREATE DYNAMIC TABLE reached SCHEDULER = DISABLE AS
        WITH RECURSIVE r (n) AS (VALUES (1) UNION SELECT target FROM links JOIN r ON source = n)
        TABLE r;
    CREATE DYNAMIC TABLE parsed SCHEDULER = DISABLE AS SELECT target, cost, cost::int n FROM links;
    CREATE MATERIALIZED VIEW costs AS SELECT sum(n) FROM parsed;
    CREATE DYNAMIC TABLE doubled SCHEDULER = DISABLE AS SELECT 2 * sum AS twice FROM costs;
    INSERT INTO links VALUES (3, 4, 'n/a');
    RESET ROLE"""
SHARD = """
    CREATE TABLE stock (item, n) AS VALUES ('tea', 1), ('tea', 2);
    CREATE DYNAMIC TABLE items SCHEDULER = DISABLE AS SELECT DISTINCT item FROM stock;
    GRANT ALL ON stock TO maker"""


def monitoring(db):
    problems = "SELECT kind, name FROM dynamic_table.problems WHERE kind ~ 'SUSPENDED' ORDER BY 1"
    assert db.rows(problems) == [("SUSPENDED", "suspended"), ("WAREHOUSE_SUSPENDED", None)]
    assert db.rows("""
        SELECT name, target_lag_sec FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(NAME => 'comma'))
        """) == [("COMMA", 29 * 3600)]


def fresh_reads(db):
    db.execute("ALTER DYNAMIC TABLE yearly SET MAX_STALENESS = 0")
    assert db.rows("TABLE yearly ORDER BY year") == [(2001, 700), (2999, 101)]
    db.execute("ALTER DYNAMIC TABLE yearly UNSET MAX_STALENESS")
    assert db.rows("TABLE yearly ORDER BY year") == [(2001, 700), (2999, 30)]


def streams(db):
    db.execute("CREATE STREAM sold ON TABLE sales")
    db.execute("CREATE STREAM amounts ON DYNAMIC TABLE frozen_keyless")
    db.execute("CREATE TABLE sink (); INSERT INTO sales VALUES (9, '2999-01-05 20:00Z', 'joe', 90)")
    refresh(db, "frozen_keyless")
    assert consume(db, "id", "sold") == [("+", 9)]
    assert consume(db, "amount::int", "amounts") == [("+", 41), ("+", 70), ("+", 90), ("-", 40)]
    assert pending(db, "id", "sold") == pending(db, "amount", "amounts") == []


def wait_for(db):
    db.execute("SELECT dynamic_table.wait_for('best')")
    assert db.rows("TABLE best ORDER BY total") == [("joe", 98), ("eve", 100)]


def iceberg(db):
    db.execute("ALTER DYNAMIC TABLE yearly SET CATALOG = 'lake'")
    refresh(db, "yearly")
    assert db.value("SELECT dynamic_table.prepare_export('yearly')")
    db.execute("UPDATE sales SET amount = 91 WHERE id = 9; REFRESH MATERIALIZED VIEW yearly")
    changes = "SELECT * FROM dynamic_table.export_changes(NULL::yearly, %s)"
    with db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        db.execute("SELECT dynamic_table.consume_export('yearly')")
        assert (db.rows(changes, True), db.rows(changes, False)) == ([(2999, 191)], [(2999, 192)])


def policies(db):
    db.execute("""
        CREATE MASKING POLICY tens AS (v numeric) RETURNS numeric -> round(v, -1);
        CREATE ROW ACCESS POLICY not_ada AS (who text) RETURNS boolean -> who <> 'ada';
        ALTER TABLE checked MODIFY COLUMN amount SET MASKING POLICY tens;
        ALTER TABLE visitors ADD ROW ACCESS POLICY not_ada ON (customer)""")
    assert db.rows("TABLE visitors") == [("bob", 1, 20)]
    refresh(db, "checked")


def partitions_come_and_go(db):
    db.execute("ALTER TABLE calls DETACH PARTITION late_visits")
    assert refreshed_rows(db, "visitors") == []
    db.execute("ALTER TABLE calls ATTACH PARTITION late_visits DEFAULT; DROP TABLE early_visits")
    assert refresh(db, "visitors") == "INCREMENTAL"
    assert db.rows("TABLE visitors") == [("bob", 1, 21)]


def partitioned_results(db):
    db.execute("""
        CREATE OR REPLACE DYNAMIC TABLE frozen SCHEDULER = DISABLE PARTITION BY RANGE (id) EVERY 5
        AS SELECT id, at, amount FROM sales""")
    assert db.rows("SELECT id, amount FROM frozen_p0 ORDER BY id") == [(1, 10), (2, 0), (4, 41)]

    before = set(db.rows("TABLE scored"))
    db.execute("""
        CREATE OR ALTER DYNAMIC TABLE scored SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
        PARTITION BY HASH (id) PARTITIONS 2
        AS SELECT id, body, score(body), now() AS seen FROM reviews""")
    assert sorted(row[0] for row in before & set(db.rows("TABLE scored"))) == [1, 3]


def watermarks(db):
    db.execute("""
        ALTER DYNAMIC TABLE printed SET WATERMARK (sales.at - interval '1 day');
        ALTER DYNAMIC TABLE frozen SET WATERMARK (sales.at - interval '1 day');
        ALTER DYNAMIC TABLE frozen SET IMMUTABLE WHERE (at < dynamic_table.watermark());
        ALTER DYNAMIC TABLE frozen, printed REFRESH""")
    assert status(db, "printed", "watermark") == datetime(2999, 1, 4, 20, tzinfo=UTC)
    db.execute("UPDATE sales SET amount = amount + 1 WHERE id IN (5, 9)")
    refresh(db, "frozen")
    assert db.rows("SELECT amount FROM frozen WHERE id IN (5, 9) ORDER BY id") == [(50,), (92,)]


def dead_letters(db):
    with pytest.raises(errors.InvalidTextRepresentation):
        refresh(db, "parsed")
    db.execute("ALTER DYNAMIC TABLE parsed SET ON_ERROR = DROP_ROW")
    assert refreshed_rows(db, "parsed") == [(2, "5", 5), (3, "6", 6)]
    assert (
        db.value("SELECT dropped_row->>'cost' FROM dynamic_table.dropped_rows('parsed')") == "n/a"
    )


def widening(db):
    db.execute("ALTER TABLE links ALTER cost TYPE text; UPDATE links SET cost = 100000 + target")
    assert refresh(db, "parsed") == "INCREMENTAL"
    assert db.value("SELECT max(cost) FROM parsed") == "100004"


def recursion(db):
    assert refreshed_rows(db, "reached") == [(1,), (2,), (3,), (4,)]
    db.execute("DELETE FROM links WHERE source = 2")
    assert refresh(db, "reached") == "INCREMENTAL"
    assert db.rows("TABLE reached ORDER BY 1") == [(1,), (2,)]


def convert(db):
    db.execute("SELECT dynamic_table.convert('costs', NULL)")
    assert refreshed_rows(db, "doubled") == [(400012,)]
    assert mode(db, "doubled") == ("ADAPTIVE", None)


def dialect(db):
    db.execute("""
        CREATE OR ALTER DYNAMIC TABLE unitless DIALECT = SNOWFLAKE SCHEDULER = DISABLE
        AS SELECT IFF(year > 2000, year / 2, 0) AS half FROM archive""")
    assert db.rows("TABLE unitless") == [(1000.5,)]


def truncation(db):
    db.execute("TRUNCATE reviews, scored_blindly; INSERT INTO reviews VALUES (4, 'new')")
    assert db.rows("TABLE scored_blindly") == []
    assert [row[0] for row in refreshed_rows(db, "scored_blindly")] == [4]


def shards(db):
    refresh(db, "stocked")
    db.execute("INSERT INTO stock VALUES ('tea', 4)")
    assert refresh(db, "stocked") == "INCREMENTAL"
    assert mode(db, "stocked") == ("ADAPTIVE", None)
    assert db.rows_that_differ("stocked", "SELECT item, sum(n) FROM stock GROUP BY 1") == 0


FEATURES = [monitoring, fresh_reads, streams, wait_for, iceberg, policies, partitions_come_and_go]
FEATURES += [partitioned_results, watermarks, dead_letters, widening, recursion, convert, dialect]
FEATURES += [truncation, shards]
