"""A watermark is a second clock: the greatest event time seen, less a delay, and never less."""

from contextlib import closing

import psycopg
import pytest
from psycopg import errors

import client
from dumps import restored_copy
from scheduling import (
    FAST,
    add_gate,
    history,
    status,
    wait_for_refreshes,
    wait_for_rows,
    wait_for_stall,
)
from waiting import Beside
from work import counted_refresh

CLAUSE = "WATERMARK (events.at - interval '10 min')"
CLOSED = "hour + interval '1 hour' <= dynamic_table.watermark()"
HOURLY = (
    f"SELECT date_trunc('hour', at) AS hour, count(*) AS n FROM events GROUP BY 1 HAVING {CLOSED}"
)
FINAL = f"{CLAUSE} IMMUTABLE WHERE ({CLOSED})"
HOURS = "SELECT to_char(hour, 'HH24'), n FROM {} ORDER BY 1"


def create(db, options=CLAUSE, query=HOURLY, name="t", verb="CREATE"):
    db.execute(f"{verb} DYNAMIC TABLE {name} SCHEDULER = DISABLE {options} AS {query}")


def add(db, *times, table="events"):
    for time in times:
        db.execute(f"INSERT INTO {table} (at) VALUES ('2000-01-01 {time}')")


def refresh(db, name="t"):
    action = db.value("SELECT dynamic_table.refresh(%s)", name)
    assert db.value("SELECT dynamic_table.verify(%s)", name) == 0
    return action


def mark(db, name="t"):
    return status(db, name, "to_char(watermark AT TIME ZONE 'UTC', 'HH24:MI')")


def hours(db, name="t"):
    return db.rows(HOURS.format(name))


def stage_rows(db):
    """The live rows in the stages of the database's tables."""
    stages = db.rows("SELECT storage::regclass::text FROM dynamic_table_internal.stages")
    return sum(db.value(f"SELECT count(*) FROM {stage}") for (stage,) in stages)


@pytest.fixture(autouse=True)
def events(db):
    db.execute(f"""
        ALTER DATABASE {db.info.dbname} SET TimeZone = 'UTC'; SET TimeZone = 'UTC';
        CREATE TABLE events (at timestamptz, k int DEFAULT 1);
        CREATE TABLE others (at timestamptz, k int DEFAULT 1)""")


@pytest.mark.parametrize(
    "options", ["", "REFRESH_MODE = INCREMENTAL", "REFRESH_MODE = FULL", "DIALECT = SNOWFLAKE"]
)
def test_hours_close_and_become_final(db, options):
    create(db, f"{options} {FINAL}")
    assert (mark(db), hours(db), refresh(db)) == (None, [], "NO_DATA")

    # At its epoch, a timestamp is stored as 0.
    add(db, "00:05", "00:10")
    refresh(db)
    assert (mark(db), hours(db)) == ("00:00", [])
    add(db, "01:09")
    refresh(db)
    assert (mark(db), hours(db)) == ("00:59", [])

    # What comes with the refresh that closes its hour is not late.
    add(db, "03:10", "00:30", "02:00")
    assert refresh(db) == ("FULL" if "FULL" in options else "INCREMENTAL")
    final = [("00", 3), ("01", 1), ("02", 1)]
    assert (mark(db), hours(db)) == ("03:00", final)

    add(db, "00:40", "02:59", "03:00")
    refresh(db)
    assert hours(db) == final
    assert history(db, "t", "rows_ignored")[-1] == (None if "FULL" in options else 2,)
    db.execute("DELETE FROM events")
    refresh(db)
    assert (mark(db), hours(db), refresh(db)) == ("03:00", final, "NO_DATA")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("timestamptz", "02 11:00"), ("timestamp", "02 11:00"), ("date", "01 23:00")],
)
def test_types_nulls_and_infinity(db, kind, expected):
    shown = "to_char(watermark AT TIME ZONE 'Asia/Tokyo', 'DD HH24:MI')"
    db.execute(f"""
        SET TimeZone = 'Asia/Tokyo'; CREATE DOMAIN moment AS {kind};
        CREATE TABLE s (at moment, k int);
        INSERT INTO s VALUES (NULL), ('infinity'), ('-infinity'), ('290000-01-01')""")
    create(db, "WATERMARK (s.at - interval '1' hour)", "SELECT k FROM s")
    assert status(db, "t", shown) is None
    db.execute(
        "INSERT INTO s TABLE s; INSERT INTO s VALUES ('2024-01-02 12:00'); SET TimeZone = 'UTC'"
    )
    assert (refresh(db), status(db, "t", shown)) == ("INCREMENTAL", expected)
    db.execute("ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    assert status(db, "t", shown) == expected


def test_a_local_time_that_the_zone_skips_closes_nothing_early(db):
    db.execute("""
        SET TimeZone = 'Europe/Oslo'; CREATE TABLE s (at timestamp);
        INSERT INTO s VALUES ('2024-03-31 00:10'), ('2024-03-31 02:10')""")
    create(db, "WATERMARK (at)", HOURLY.replace("events", "s"))
    assert hours(db) == [("00", 1)]
    db.execute("INSERT INTO s VALUES ('2024-03-31 03:00')")
    assert (refresh(db), hours(db)) == ("INCREMENTAL", [("00", 1), ("02", 1)])


@pytest.mark.parametrize("start", ["2024-03-30 22:00", "2024-10-26 22:00"])
def test_hours_close_across_a_change_of_the_clocks(db, start):
    """The bounds by which an index finds the hours that close must lose none."""
    db.execute(f"""
        SET TimeZone = 'Europe/Oslo';
        CREATE TABLE s AS SELECT at, at::timestamp AS local, at::date AS day
        FROM generate_series(timestamptz '{start}' - '2 days'::interval,
                             timestamptz '{start}' + '2 days'::interval, '20 min') at""")
    ends = [
        "local + interval '1 hour'",
        "(local - interval '20 min')::timestamptz",
        "local::timestamptz",
        "at + interval '1 day'",
        "day + interval '2 hours'",
        "(day + 1)::timestamptz",
    ]
    parts = [
        f"SELECT {i} AS i, at FROM s WHERE {end} {operator} dynamic_table.watermark()"
        for i, end in enumerate(ends)
        for operator in ("<=", ">")
    ]
    create(
        db,
        "REFRESH_MODE = INCREMENTAL WATERMARK (events.at)",
        " UNION ALL ".join([*parts, "SELECT k, at FROM events"]),
    )
    for step in range(16):
        db.execute(
            f"INSERT INTO events VALUES (timestamptz '{start}' + interval '{step * 25} min')"
        )
        assert refresh(db) == "INCREMENTAL"


def test_only_rows_that_a_refresh_sees_count(db):
    create(db, query="SELECT k FROM events")
    add(db, "01:00", "09:00", "08:00")
    db.execute("DELETE FROM events WHERE at > '2000-01-01 08:30'")
    db.execute("UPDATE events SET at = at - interval '6 hours' WHERE at > '2000-01-01 07:00'")
    refresh(db)
    assert mark(db) == "01:50"
    db.execute("UPDATE events SET at = at + interval '1 hour'")
    assert (refresh(db), mark(db)) == ("INCREMENTAL", "02:50")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER DYNAMIC TABLE t REFRESH MODE FULL",
        "TRUNCATE events",
        f"CREATE OR ALTER DYNAMIC TABLE t SCHEDULER = DISABLE {CLAUSE} AS {HOURLY} AND true",
        f"CREATE OR REPLACE DYNAMIC TABLE t (hour, m) SCHEDULER = DISABLE {CLAUSE} AS {HOURLY};"
        " ALTER TABLE t RENAME m TO n",
        "ALTER DYNAMIC TABLE t SET WATERMARK (at - interval '1 day');"
        f" ALTER DYNAMIC TABLE t REFRESH; ALTER DYNAMIC TABLE t SET {CLAUSE}",
        "CREATE DYNAMIC TABLE c CLONE t; DROP TABLE t; ALTER TABLE c RENAME TO t",
        "ALTER TABLE events ALTER at TYPE timestamp",
        "ALTER TABLE events RENAME TO old; CREATE TABLE events (k int, at timestamptz)",
    ],
)
def test_it_never_goes_back(db, change):
    add(db, "05:10")
    create(db)
    db.execute("DELETE FROM events")
    db.execute(change)
    add(db, "01:00", "05:01")
    refresh(db)
    assert (mark(db), hours(db)) == ("05:00", [("01", 1)])
    add(db, "06:10")
    assert (refresh(db), mark(db), hours(db)) == ("INCREMENTAL", "06:00", [("01", 1), ("05", 1)])


@pytest.mark.parametrize("options", [(), ("--exclude-table-data=dynamic_table.private_data",)])
def test_restore(server, db, options):
    add(db, "00:10", "01:20", "02:15")
    create(db, FINAL, HOURLY.split("HAVING")[0])
    create(db, "", f"SELECT hour, n FROM t WHERE {CLOSED}", "consumer")
    db.execute("DELETE FROM events WHERE at < '2000-01-01 02:00'")
    if not options:
        db.execute("DELETE FROM events")
    with restored_copy(server, db, [options]) as copy:
        copy.execute("SET TimeZone = 'UTC'")
        assert mark(copy) == (None if options else "02:05")
        add(copy, "01:30", "02:01")
        refresh(copy)
        refresh(copy, "consumer")
        assert (mark(copy), mark(copy, "consumer")) == ("02:05", "02:05")
        assert hours(copy) == [("00", 1), ("01", 1), ("02", 2 if options else 1)]
        assert hours(copy, "consumer") == [("00", 1), ("01", 1)]


@pytest.mark.parametrize("predicate", [CLOSED, "hour < now()"])
def test_a_clone_s_rows_go_with_its_clocks(db, connect, predicate):
    """An hour closes and freezes after the snapshot of the transaction that clones."""
    add(db, "00:20", "01:20")
    create(db, CLAUSE)
    cloner = connect()
    cloner.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    add(db, "02:20")
    db.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({predicate})")
    db.execute("DELETE FROM events")
    cloner.execute("CREATE DYNAMIC TABLE c CLONE t; COMMIT")
    refresh(db, "c")
    assert (mark(db, "c"), hours(db, "c")) == ("02:10", [("00", 1), ("01", 1)])


def test_the_least_source_counts(db):
    both = "SELECT k FROM events e UNION ALL SELECT k FROM others"
    create(db, "WATERMARK (e.at - interval '1 hour') WATERMARK (public.others.at)", both)
    add(db, "09:00")
    assert (refresh(db), mark(db)) == ("INCREMENTAL", None)

    # A source is remembered though its rows are gone, also by a deployment of the same table.
    db.execute("DELETE FROM events")
    create(db, "WATERMARK (e.at - interval '1 hour', others.at)", both, verb="CREATE OR REPLACE")
    for time, expected in [("03:00", "03:00"), ("11:00", "08:00")]:
        add(db, time, table="others")
        refresh(db)
        assert mark(db) == expected


def test_consumers_inherit_though_only_the_watermark_moves(db):
    db.execute(f"""
        CREATE DYNAMIC TABLE a TARGET_LAG = DOWNSTREAM {CLAUSE} AS
            SELECT at FROM events WHERE k = 1;
        CREATE DYNAMIC TABLE b TARGET_LAG = DOWNSTREAM AS TABLE a;
        CREATE DYNAMIC TABLE plain TARGET_LAG = DOWNSTREAM AS SELECT 1 AS one;
        CREATE DYNAMIC TABLE t {FAST} AS {HOURLY.replace("events", "b, plain")}""")
    add(db, "00:20", "01:20")
    wait_for_rows(db, HOURS.format("t"), [("00", 1)])
    wait_for_refreshes(db, "t")
    db.execute("INSERT INTO events VALUES ('2000-01-01 02:10', 2)")
    wait_for_rows(db, HOURS.format("t"), [("00", 1), ("01", 1)])
    assert [mark(db, name) for name in ("a", "b", "plain", "t")] == [
        "02:00",
        "02:00",
        None,
        "02:00",
    ]


def test_a_cached_plan_notices_a_watermark_that_its_input_inherits(db):
    add(db, "00:20")
    create(db, "", "TABLE events", "a")
    create(db, "", "TABLE a", "b")
    create(db, "", "TABLE b")
    for _ in range(3):
        refresh(db)
    db.execute("ALTER DYNAMIC TABLE a SET WATERMARK (at - interval '10 min')")
    refresh(db)
    assert mark(db) == "00:10"


def test_an_idle_consumer_notices_a_new_watermark(db):
    add(db, "00:20")
    create(db, "", "TABLE events", "a")
    db.execute(f"CREATE DYNAMIC TABLE t {FAST} AS SELECT k FROM a")
    for delay, expected in [("10 min", "00:10"), ("5 min", "00:15")]:
        wait_for_refreshes(db, "t")
        db.execute(f"ALTER DYNAMIC TABLE a SET WATERMARK (at - interval '{delay}')")
        wait_for_refreshes(db, "t")
        refresh(db, "a")
        client.wait_until(lambda expected=expected: mark(db) == expected)
    db.execute("ALTER DYNAMIC TABLE a UNSET WATERMARK")
    client.wait_until(lambda: mark(db) is None)


def test_an_input_s_watermark_goes_with_the_rows_that_are_seen(db, role):
    """The input is refreshed after the consumer's snapshot, and before the consumer's turn."""
    reader = role("reader")
    add(db, "00:20")
    create(db, query="TABLE events", name="a")
    db.execute(f"GRANT SELECT, TRIGGER ON a, others TO {reader.name}")
    create(reader, "", "TABLE others", "first")
    create(reader, f"IMMUTABLE WHERE ({CLOSED})", HOURLY.replace("events", "a"))
    add_gate(db, "first")
    db.execute("GRANT SELECT ON gate TO PUBLIC; INSERT INTO gate DEFAULT VALUES")
    add(db, "00:00", table="others")
    with Beside(reader, "ALTER DYNAMIC TABLE first, t REFRESH"):
        wait_for_stall(db)
        add(db, "00:30", "02:00")
        refresh(db, "a")
        db.execute("DELETE FROM gate")
    assert (mark(db), hours(db)) == ("00:10", [])
    refresh(reader)
    assert (mark(db), hours(db)) == ("01:50", [("00", 2)])


def test_a_late_commit_counts_once_it_is_seen(db, connect):
    create(db)
    writer = connect()
    with writer.transaction():
        add(writer, "05:10")
        add(db, "00:30")
        assert (refresh(db), mark(db)) == ("INCREMENTAL", "00:20")
    assert (refresh(db), mark(db), hours(db)) == ("INCREMENTAL", "05:00", [("00", 1)])


@pytest.mark.parametrize("policy", ["k = 1", "k IN (SELECT k FROM others)"])
def test_rows_and_watermarks_that_a_role_may_not_see(db, role, policy):
    owner, reader, stranger = role("owner"), role("reader"), role("stranger")
    add(db, "00:00", table="others")
    db.execute(f"""
        GRANT SELECT, TRIGGER ON events, others TO {owner.name};
        ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON events USING ({policy})""")
    rows = "INSERT INTO events VALUES ('2000-01-01 {}', 1), ('2000-01-01 23:00', 2)"
    db.execute(rows.format("01:10"))
    create(owner, query="TABLE events")
    assert mark(owner) == "01:00"
    db.execute(rows.format("02:10"))
    assert (refresh(owner), mark(owner)) == ("INCREMENTAL", "02:00")

    owner.execute(f"GRANT SELECT, TRIGGER ON t TO {reader.name}")
    owner.execute(f"GRANT MONITOR ON DYNAMIC TABLE t TO {stranger.name}")
    dumped = "SELECT count(*) FROM dynamic_table.dump_private_data() WHERE key = 'watermark'"
    assert (mark(reader), reader.value(dumped)) == ("02:00", 1)
    assert (mark(stranger), stranger.value(dumped)) == (None, 0)

    owner.execute("""
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON t USING (at < '2000-01-01 02:00')""")
    assert (mark(reader), reader.value(dumped)) == (None, 0)
    query = "SELECT at, dynamic_table.watermark() AS mark FROM t"
    with pytest.raises(errors.InsufficientPrivilege, match="watermark"):
        create(reader, "", query, "mine")
    create(reader, "", "TABLE t", "plain")
    create(reader, "WATERMARK (t.at)", query, "mine")
    assert (mark(reader, "plain"), mark(reader, "mine")) == (None, "01:10")


def test_privileges_to_declare_one(db, role):
    owner, operator = role("owner"), role("operator")
    db.execute(f"GRANT SELECT (k), TRIGGER ON events TO {owner.name}")
    with pytest.raises(errors.InsufficientPrivilege):
        create(owner, query="SELECT k FROM events")
    create(owner, "", "SELECT k FROM events")
    owner.execute(f"GRANT OPERATE ON DYNAMIC TABLE t TO {operator.name}")
    with pytest.raises(errors.InsufficientPrivilege):
        owner.execute(f"ALTER DYNAMIC TABLE t SET {CLAUSE}")
    db.execute("GRANT SELECT ON events TO PUBLIC")
    with pytest.raises(errors.InsufficientPrivilege):
        operator.execute(f"ALTER DYNAMIC TABLE t SET {CLAUSE}")


@pytest.mark.parametrize(
    ("view", "how"),
    [
        ("SELECT at + interval '1 hour' AS at FROM events WHERE k = 1", "from the changes"),
        (
            "SELECT e.at + interval '1 hour' AS at FROM events e JOIN others USING (k)",
            "from the changes",
        ),
        (
            "SELECT max(at) + interval '1 hour' AS at FROM events GROUP BY k HAVING k = 1",
            "by max()",
        ),
    ],
)
def test_views(db, view, how):
    add(db, "00:00", table="others")
    db.execute(f"CREATE VIEW v AS {view}")
    create(db, "WATERMARK (v.at)", "SELECT count(*) FROM v")
    db.execute("INSERT INTO events VALUES ('2000-01-01 01:00', 1), ('2000-01-01 09:00', 2)")
    assert (refresh(db), mark(db)) == ("INCREMENTAL", "02:00")
    assert f"Watermark: public.v.at, {how}" in db.value("SELECT dynamic_table.explain('t')")


def test_changes_to_its_column_and_table(db):
    create(db, query="SELECT k FROM events")
    db.execute('ALTER TABLE events RENAME at TO "At one"')
    db.execute("ALTER TABLE events RENAME TO feed")
    db.execute("INSERT INTO feed VALUES ('2000-01-01 01:10')")
    assert (refresh(db), mark(db)) == ("INCREMENTAL", "01:00")
    db.execute(db.value("SELECT dynamic_table.get_ddl('t')"))
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute('ALTER TABLE feed DROP "At one"')

    db.execute("""
        BEGIN; ALTER TABLE feed ADD fresh timestamp DEFAULT '2000-01-01 02:10';
        ALTER TABLE feed RENAME "At one" TO old; ALTER TABLE feed RENAME fresh TO "At one";
        ALTER TABLE feed DROP old; COMMIT""")
    refresh(db)
    assert mark(db) == "02:00"

    db.execute("ALTER TABLE feed ALTER \"At one\" TYPE text, ADD at date DEFAULT '2000-01-02'")
    assert 'dynamic table "t" no longer fits table "feed"' in db.notices
    with pytest.raises(errors.DatatypeMismatch, match="watermark column"):
        refresh(db)
    db.execute("ALTER DYNAMIC TABLE t SET WATERMARK (feed.at - interval '1 hour')")
    refresh(db)
    assert mark(db) == "23:00"
    db.execute('ALTER TABLE feed DROP "At one"; ALTER TABLE feed DROP at CASCADE')
    with pytest.raises(errors.UndefinedColumn, match="watermark column"):
        refresh(db)
    db.execute("ALTER DYNAMIC TABLE t UNSET WATERMARK")
    refresh(db)
    assert mark(db) is None


def test_ways_in(db):
    add(db, "00:20", "01:20")
    plain = HOURLY.replace("HAVING hour", "HAVING date_trunc('hour', at)")
    db.execute("SELECT dynamic_table.execute(%s)", [f"CREATE DYNAMIC TABLE a {CLAUSE} AS {HOURLY}"])
    db.execute(
        f"CREATE TABLE b WITH (dynamic_table.watermark = $$at - interval '10 min'$$) AS {plain}"
    )
    db.execute("""
        SET dynamic_table.dialect = snowflake;
        CREATE DYNAMIC TABLE c WATERMARK (E."AT" - INTERVAL '10 minutes') AS
        SELECT DATE_TRUNC(hour, e.at) AS hour, COUNT(*) AS n FROM events e GROUP BY ALL
        HAVING DATEADD(hour, 1, hour) <= dynamic_table.watermark();
        RESET dynamic_table.dialect""")
    for name in "abc":
        ddl = db.value("SELECT dynamic_table.get_ddl(%s)", name)
        assert "WATERMARK (public.events.at - interval '10 min" in ddl
        assert ("HAVING hour" in ddl, "DATEADD" in ddl) == (name == "a", name == "c")
        db.execute(f"DROP TABLE {name}")
        db.execute(ddl)
        assert (mark(db, name), hours(db, name)) == ("01:10", [("00", 1)])

    create(db, "", "TABLE events")
    db.execute("ALTER TABLE t SET (dynamic_table.watermark = 'events.at')")
    refresh(db)
    assert (mark(db), status(db, "t", "watermark_clause")) == ("01:20", "events.at")
    db.execute("ALTER TABLE t RESET (dynamic_table.watermark)")
    assert (mark(db), status(db, "t", "watermark_clause")) == (None, None)


def test_having_names_an_output_only_where_no_column_has_the_name(db):
    add(db, "00:20", "01:20", "03:20")
    between = "hour BETWEEN '2000-01-01 01:00' AND dynamic_table.watermark() - interval '1 hour'"
    create(
        db,
        query=f"""
        WITH h AS (SELECT date_trunc('hour', at) AS hour, count(*) AS n, 5 AS k FROM events
                   GROUP BY hour, events.k HAVING {between} AND n > 0 AND k = 1)
        TABLE h""",
    )
    assert hours(db) == [("01", 1)]


def test_rows_that_are_dropped_for_errors(db):
    db.execute("CREATE TABLE raw (at text); CREATE VIEW v AS SELECT at::timestamptz FROM raw")
    options = f"ON_ERROR = DROP_ROW WATERMARK (v.at) IMMUTABLE WHERE ({CLOSED})"
    create(db, options, HOURLY.replace("events", "v"))
    add(db, "00:20", "n/a", "01:20", table="raw")
    assert (refresh(db), mark(db), hours(db)) == ("INCREMENTAL", "01:20", [("00", 1)])
    assert stage_rows(db) == 1
    db.execute("ALTER DYNAMIC TABLE t REFRESH MODE FULL")
    assert mark(db) == "01:20"


def test_refusals(db):
    db.execute("""
        CREATE FUNCTION nested() RETURNS timestamptz STABLE LANGUAGE sql
            RETURN dynamic_table.watermark();
        INSERT INTO events VALUES (now())""")
    create(db)
    create(db, FINAL, HOURLY.split("HAVING")[0], "frozen")
    create(db, "", "TABLE events", "plain")
    new = "CREATE DYNAMIC TABLE x INITIALIZE = ON_SCHEDULE"
    for statement, sqlstate in [
        ("SELECT dynamic_table.watermark()", "55000"),
        (f"CREATE DYNAMIC TABLE x {CLAUSE} AS SELECT k FROM events WHERE at < nested()", "55000"),
        (f"{new} AS {HOURLY}", "42P17"),
        (f"CREATE OR ALTER DYNAMIC TABLE t AS {HOURLY}", "42P17"),
        ("ALTER DYNAMIC TABLE t UNSET WATERMARK", "42P17"),
        ("ALTER DYNAMIC TABLE frozen UNSET WATERMARK", "42P17"),
        ("ALTER DYNAMIC TABLE plain SET IMMUTABLE WHERE (at < dynamic_table.watermark())", "42P17"),
        ("ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE (hour > dynamic_table.watermark())", "42P17"),
        (
            "ALTER DYNAMIC TABLE t ADD EXPECTATION e CHECK (hour < dynamic_table.watermark())",
            "0A000",
        ),
        (f"{new} WATERMARK (others.at) AS TABLE events", "42P01"),
        (f"{new} WATERMARK (events.nothing) AS TABLE events", "42703"),
        (f"{new} WATERMARK (at) AS SELECT 1 AS n FROM events, others", "42702"),
        (f"{new} WATERMARK (events.k) AS TABLE events", "42804"),
        (f"{new} WATERMARK (at + interval '1 hour') AS TABLE events", "42601"),
        (f"{new} WATERMARK (at - 5) AS TABLE events", "42601"),
        (f"{new} WATERMARK () AS TABLE events", "42601"),
        (f"{new} WATERMARK = '' AS TABLE events", "42601"),
        (f"{new} WATERMARK = 'at; SELECT 1' AS TABLE events", "42601"),
        (f"{new} WATERMARK (at - interval '-1 hour') AS TABLE events", "22023"),
        (f"{new} WATERMARK (at - interval 'soon') AS TABLE events", "22007"),
        (f"{new} AS {HOURLY.replace('dynamic_table.watermark', 'now')}", "42703"),
    ]:
        with pytest.raises(psycopg.Error) as raised:
            db.execute(statement)
        assert raised.value.sqlstate == sqlstate, statement


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "SERIALIZABLE"])
def test_fresh_reads(db, connect, isolation):
    add(db, "00:20")
    create(db, "", "TABLE events", "raw")
    create(db, "WATERMARK (raw.at - interval '10 min')", "TABLE raw", "a")
    query = HOURLY.replace("SELECT", "SELECT k,").replace("events GROUP BY 1", "a GROUP BY 1, 2")
    create(db, f"IMMUTABLE WHERE ({CLOSED})", query)
    with closing(connect()) as reader:
        reader.execute(f"BEGIN ISOLATION LEVEL {isolation}; SET dynamic_table.max_staleness = 0")
        assert hours(reader) == []
        reader.execute("INSERT INTO events VALUES ('2000-01-01 01:10', 2), ('2000-01-01 00:50', 1)")
        assert hours(reader) == [("00", 2)]
        assert reader.rows("SELECT n FROM t WHERE k = 1") == [(2,)]
    assert (mark(db), hours(db)) == ("00:10", [])


def test_backfill(db):
    db.execute("CREATE TABLE archive AS SELECT timestamptz '2000-01-01' AS hour, 70::bigint AS n")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no watermark yet"):
        create(db, f"{FINAL} BACKFILL FROM archive")
    add(db, "00:50", "01:20")
    create(db, f"{FINAL} BACKFILL FROM archive")
    add(db, "02:10")
    refresh(db)
    assert hours(db) == [("00", 70), ("01", 1)]


FEED = """
    INSERT INTO events SELECT timestamptz '2000-01-01' + i * interval '6 min', i % 5
    FROM generate_series({}, {}) i"""


@pytest.mark.parametrize(
    ("kind", "dialect"),
    [("timestamptz", "POSTGRESQL"), ("timestamp", "POSTGRESQL"), ("timestamp", "SNOWFLAKE")],
)
def test_work_follows_the_change(db, kind, dialect):
    db.execute(f"ALTER TABLE events ALTER at TYPE {kind}; {FEED.format(1, 30000)}; ANALYZE events")
    create(db, f"DIALECT = {dialect} {CLAUSE}")
    db.execute(FEED.format(30001, 30020))
    work = counted_refresh(db, "t")
    assert (work.action, work.moved) == ("INCREMENTAL", 2)
    assert work.read < 100


@pytest.mark.parametrize(
    "columns", ["count(*)", "count(DISTINCT k), percentile_cont(0.5) WITHIN GROUP (ORDER BY k)"]
)
def test_frozen_hours_leave_the_stages(db, columns):
    query = (
        f"SELECT date_trunc('hour', at) AS hour, {columns} FROM events GROUP BY 1 HAVING {CLOSED}"
    )
    db.execute(FEED.format(1, 1000))
    create(db, FINAL, query)
    for step in range(1, 4):
        db.execute(FEED.format(step * 1000 + 1, step * 1000 + 1000))
        assert refresh(db) == "INCREMENTAL"
    assert 0 < stage_rows(db) < 15
    assert db.value("SELECT count(*) FROM t") == 399
    db.execute("ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
    assert "will discard 0 of its 399 frozen rows" in db.notices[-1]
    refresh(db)
    assert stage_rows(db) > 400


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT k, hour, count(*) FROM e GROUP BY k, hour HAVING {CLOSED}",
        f"SELECT k, hour, rank() OVER (PARTITION BY k, hour ORDER BY at) FROM e WHERE {CLOSED}",
    ],
)
def test_frozen_hours_leave_a_stage_that_has_a_text_key_too(db, query):
    source = "WITH e AS (SELECT at, date_trunc('hour', at) AS hour, k::text FROM events)"
    create(db, FINAL, f"{source} {query}")
    db.execute(FEED.format(1, 1000))
    refresh(db)
    db.execute(FEED.format(1, 7))
    assert (refresh(db), history(db, "t", "rows_ignored")[-1]) == ("INCREMENTAL", (7,))
    assert stage_rows(db) < 30 < db.value("SELECT count(*) FROM t")


@pytest.mark.parametrize("clock", ["now()", "dynamic_table.watermark()"])
def test_thawed_rows_keep_their_values_computed_once(db, clock):
    add(db, "00:20", "01:20")
    create(
        db,
        f"REFRESH_MODE = INCREMENTAL {CLAUSE} IMMUTABLE WHERE (at < {clock})",
        "SELECT at, gen_random_uuid() AS id FROM events",
    )
    db.execute("INSERT INTO events VALUES ('2999-01-01')")
    refresh(db)
    before = db.rows("TABLE t ORDER BY at")
    db.execute("ALTER DYNAMIC TABLE t UNSET IMMUTABLE WHERE")
    refresh(db)
    assert db.rows("TABLE t ORDER BY at") == before
