"""Filters on the clock: now() is the data timestamp, and rows cross a bound without a write.

Under REPEATABLE READ each refresh of a transaction is one microsecond after the last, which lets
these tests put rows at exact distances from a data timestamp.
"""

import re
from contextlib import closing

import psycopg
import pytest

import client
from scheduling import history, wait_for_refreshes, wait_for_rows

STEPS = 8
AGO = "now() - interval '3 microseconds'"

QUERIES = [
    f"SELECT id FROM e WHERE at > {AGO}",
    "SELECT id FROM e WHERE CURRENT_TIMESTAMP >= at",
    f"SELECT id FROM e WHERE at BETWEEN {AGO} AND statement_timestamp()",
    f"SELECT id FROM e WHERE at < {AGO} OR g = 1 OR at > transaction_timestamp()",
    "SELECT id FROM e WHERE now() - at < interval '2 microseconds'",
    "SELECT id FROM e WHERE at::timestamp = LOCALTIMESTAMP",
    "SELECT id FROM e WHERE tstzrange(at, at + interval '2 microseconds') @> now()",
    "SELECT id FROM e WHERE (nullif(now(), at) > '2000-01-01') IS NULL",
    "SELECT id FROM e WHERE extract(microseconds FROM now())::int % 2 = 0",
    f"SELECT id FROM e WHERE at > (SELECT {AGO})",
    f"WITH bound AS (SELECT {AGO} AS since) SELECT id FROM e, bound WHERE at > since",
    "SELECT id FROM e WHERE at > now() - (SELECT max(keep) FROM u)",
    "SELECT id FROM e JOIN u USING (g) WHERE at > now() - keep",
    f"SELECT u.g, id FROM u LEFT JOIN e ON e.g = u.g AND at > {AGO}",
    f"SELECT u.g, id FROM u FULL JOIN e ON e.g = u.g AND at > {AGO}",
    f"SELECT u.g, id FROM e LEFT JOIN u ON e.g = u.g AND at > {AGO}",
    f"SELECT g FROM u WHERE NOT EXISTS (SELECT FROM e WHERE e.g = u.g AND at > {AGO})",
    "SELECT g, (SELECT count(*) FROM e WHERE e.g = u.g AND at > now() - keep) FROM u",
    f"SELECT g, count(*), min(id) FROM e WHERE at > {AGO} GROUP BY g",
    f"SELECT g, count(*) FILTER (WHERE at > {AGO}), count(*) FILTER (WHERE at < now()) AS past"
    " FROM e GROUP BY g",
    f"SELECT CASE WHEN at > now() THEN 1 WHEN at > {AGO} THEN 2 END, count(*) FROM e GROUP BY 1",
    "SELECT g FROM e GROUP BY g HAVING max(at) > now() + interval '1 microsecond'",
    "SELECT id FROM (SELECT *, rank() OVER (PARTITION BY g ORDER BY id DESC) FROM e) s"
    " WHERE rank < 3 AND at > now()",
    "SELECT id FROM e WHERE at > now() ORDER BY at, id LIMIT 3",
    f"SELECT id FROM e WHERE at > {AGO} EXCEPT SELECT id FROM e WHERE at > now()",
    "SELECT id FROM recent",
    "SELECT id, count(*) FILTER (WHERE at > now()) OVER (PARTITION BY g) FROM e",
    "SELECT id FROM e WHERE is_past(at)",
]


def at_instant(query, instant):
    value = f"'{instant}'::timestamptz"
    query = query.replace("is_past(at)", "at < now()")
    query = query.replace("LOCALTIMESTAMP", f"{value}::timestamp")
    return re.sub(r"(now|\w+_timestamp)\(\)|CURRENT_TIMESTAMP", value, query)


def data_timestamp(db, table):
    return db.value("SELECT data_timestamp FROM dynamic_table.tables WHERE name = %s", table)


def create(db, name, query, mode="INCREMENTAL"):
    db.execute(f"CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}")


@pytest.fixture
def events(db):
    db.execute("""
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        CREATE TABLE e (id int PRIMARY KEY, g int, at timestamptz);
        CREATE INDEX ON e (at);
        CREATE TABLE u AS
            SELECT g, g * interval '1 microsecond' AS keep FROM generate_series(0, 4) g;
        INSERT INTO e SELECT i, i % 4, now() + (i - 5) * interval '1 microsecond'
            FROM generate_series(1, 12) i;
        INSERT INTO e VALUES (0, 0, NULL)""")
    return db


@pytest.mark.parametrize("writes", [False, True], ids=["idle", "written"])
def test_table_equals_its_query_at_the_data_timestamp(events, writes):
    db = events
    recent = "SELECT * FROM e WHERE at > now()"
    db.execute(f"CREATE VIEW recent WITH (security_barrier) AS {recent}")
    db.execute("""
        CREATE FUNCTION is_past(at timestamptz, as_of timestamptz DEFAULT now()) RETURNS bool
            IMMUTABLE RETURN at < as_of""")
    for query in QUERIES:
        db.execute("SAVEPOINT s")
        create(db, "t", query)
        start = data_timestamp(db, "t")
        db.execute("UPDATE e SET at = at + (%s - now())", [start])
        db.execute("SELECT dynamic_table.refresh('t')")
        seen = set()
        for step in range(STEPS):
            if writes:
                db.execute(f"UPDATE e SET at = at + '2 microseconds', g = 3 - g WHERE id = {step}")
                db.execute(f"UPDATE u SET keep = keep * 2 WHERE g = {step}")
            db.execute("SELECT dynamic_table.refresh('t')")
            plain = query.replace("FROM recent", f"FROM ({recent}) r")
            assert db.rows_that_differ("t", at_instant(plain, data_timestamp(db, "t"))) == 0, query
            assert db.value("SELECT dynamic_table.verify('t')") == 0, query
            assert db.last_refresh_action("t") in ("INCREMENTAL", "NO_DATA"), query
            seen.add(frozenset(db.rows("TABLE t")))
        assert len(seen) > 1, query
        db.execute("ROLLBACK TO s")


def test_only_the_rows_that_cross_are_read(events):
    db = events
    db.execute("""
        INSERT INTO e SELECT i, 0, now() + (i - 10000.5) * interval '1 hour'
            FROM generate_series(100, 20000) i;
        ANALYZE e""")
    create(db, "rows_", f"SELECT id FROM e WHERE at > {AGO}")
    create(db, "counts", f"SELECT g, count(*) FILTER (WHERE at > {AGO}) FROM e GROUP BY g")
    create(
        db,
        "joined",
        f"SELECT u.g, count(id) FROM u LEFT JOIN e ON id = u.g AND at > {AGO} GROUP BY 1",
    )
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'e'"
    for table in ("rows_", "counts", "joined"):
        before = db.value(read)
        db.execute(f"SELECT dynamic_table.refresh('{table}')")
        assert db.last_refresh_action(table) == "INCREMENTAL"
        assert 0 < db.value(read) - before < 50


def test_a_day_of_rows_leaves_at_midnight(events):
    db = events
    db.execute("""
        DELETE FROM e;
        INSERT INTO e SELECT i, 0, CURRENT_DATE + 1 - i * interval '1 hour'
            FROM generate_series(1, 9000) i;
        ANALYZE e; SET TimeZone = UTC""")
    shift = db.value("SELECT (CURRENT_DATE + 1 - now() - interval '2 microseconds')::text")
    query = f"SELECT count(*) FROM e WHERE at >= (now() + interval '{shift}')::date - 100"
    create(db, "t", query)
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'e'"
    count, before = db.value("TABLE t"), db.value(read)
    actions = [db.value("SELECT dynamic_table.refresh('t')") for _ in range(3)]
    assert actions == ["NO_DATA", "INCREMENTAL", "NO_DATA"]
    assert db.value("TABLE t") == count - 24
    assert 24 <= db.value(read) - before < 30


def test_nothing_crossing_is_no_data(db):
    db.execute("CREATE TABLE e AS SELECT now() AS at, CURRENT_DATE AS day")
    for name, condition in {
        "instant": "at > now() - interval '7 days'",
        "date": "day > CURRENT_DATE - 7 AND at >= date_trunc('year', CURRENT_DATE - 1)",
        "rounded": "at < CURRENT_TIMESTAMP(0) + interval '1 hour'",
        "age": "age(at) < interval '1 year'",
        "time": "CURRENT_TIME IS NOT NULL AND LOCALTIME(0) <= '24:00'",
    }.items():
        create(db, f"by_{name}", f"SELECT * FROM e WHERE {condition}")
        db.execute(f"SELECT dynamic_table.refresh('by_{name}')")
        assert db.last_refresh_action(f"by_{name}") == "NO_DATA"
        assert db.value(f"SELECT count(*) FROM by_{name}") == 1


def test_current_date_is_in_the_recorded_time_zone(db):
    db.execute("SET TimeZone = 'Etc/GMT-14'; CREATE TABLE days AS SELECT CURRENT_DATE + 1 AS day")
    db.execute("INSERT INTO days VALUES (CURRENT_DATE)")
    create(db, "t", "SELECT min(day) FROM days WHERE day <= CURRENT_DATE")
    db.execute("SET TimeZone = 'Etc/GMT+12'; SELECT dynamic_table.refresh('t', true)")
    assert db.rows("TABLE t") == db.rows("SELECT min(day) FROM days")


@pytest.mark.parametrize("mode", ["FULL", "AUTO"])
def test_a_recompute_reads_the_data_timestamp(db, mode):
    create(db, "t", "SELECT now() AS at", mode)
    db.execute("BEGIN; SELECT dynamic_table.refresh('t'); COMMIT")
    assert db.value("TABLE t") == data_timestamp(db, "t")
    assert db.value("SELECT dynamic_table.verify('t')") == 0


def test_rows_cross_on_schedule_through_a_pipeline(db):
    db.execute("""
        CREATE TABLE e (at timestamptz);
        CREATE DYNAMIC TABLE due TARGET_LAG = DOWNSTREAM AS SELECT * FROM e WHERE at < now();
        CREATE DYNAMIC TABLE total TARGET_LAG = '50 ms' AS SELECT count(*) FROM due;
        INSERT INTO e VALUES (now() + interval '1 second')""")
    wait_for_rows(db, "TABLE total", [(1,)])
    actions = {action for (action,) in history(db, "due", "refresh_action")}
    assert actions == {"REINITIALIZE", "NO_DATA", "INCREMENTAL"}


def test_waiting_for_a_row_to_cross_takes_no_transaction_id(new_server):
    with closing(client.connect(new_server({"autovacuum": "off"}))) as db:
        db.execute("""
            CREATE TABLE e AS SELECT now() AS at;
            CREATE DYNAMIC TABLE t TARGET_LAG = '20 ms' AS
                SELECT count(*) FROM e WHERE at > now() - interval '1 day'""")
        next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
        wait_for_refreshes(db, "t")
        before = db.value(next_id)
        wait_for_refreshes(db, "t")
        assert db.value(next_id) == before


def test_a_policy_may_read_the_clock(events, role):
    db = events
    db.execute("COMMIT")
    owner = role("owner")
    db.execute(f"""
        GRANT ALL ON e TO {owner.name};
        ALTER TABLE e ENABLE ROW LEVEL SECURITY;
        CREATE POLICY embargo ON e USING (at < now());
        DELETE FROM e""")
    create(owner, "t", "SELECT id FROM e")
    db.execute("INSERT INTO e VALUES (1, 1, now() + interval '300 ms'), (2, 1, 'infinity')")
    wait_for_rows(owner, "SELECT dynamic_table.refresh('t'); TABLE t", [(1,)])
    assert owner.last_refresh_action("t") == "INCREMENTAL"


def test_the_missing_index_is_named(db):
    db.execute("CREATE TABLE e (at timestamptz)")
    create(db, "t", "SELECT * FROM e WHERE at > now() - interval '1 day'")
    assert db.notices[-1].endswith("CREATE INDEX ON public.e (at);")
    assert "NOT at > ($1 - '1 day'::interval)" in db.value("SELECT dynamic_table.explain('t')")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(now() - at) FROM e",
        "SELECT id FROM e WHERE at > clock_timestamp()",
        "SELECT id FROM e LEFT JOIN u ON at > now() - keep",
        "SELECT id FROM e LEFT JOIN unnest(ARRAY[at]) x ON x > now()",
        "SELECT id FROM e, generate_series(at, now(), '1 day')",
    ],
)
def test_other_uses_are_recomputed(events, query):
    create(events, "t", query, "AUTO")
    assert events.value("SELECT refresh_mode FROM dynamic_table.tables") == "FULL"
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        create(events, "refused", query)
