"""Dynamic tables over postgres_fdw, with a coordinator and two shards that are real servers."""

import os
import signal
import threading
from contextlib import closing

import psycopg
import pytest
from psycopg import errors

import client
from refreshing import create, create_incremental, refresh
from server import Server
from sharding import COLUMNS, LARGE, TOTALS, cluster_of, last_reason, mode, shard_server

FAST = "TARGET_LAG = '50 ms' REFRESH_MODE = INCREMENTAL"


@pytest.fixture(scope="module")
def servers(installation):
    unloaded = {"shared_preload_libraries": ""}
    with shard_server(installation) as first, shard_server(installation, unloaded) as second:
        yield first, second


@pytest.fixture
def cluster(server, db, servers):
    with cluster_of(server, db, servers) as cluster:
        yield cluster


def outbox(shard):
    return shard.value("SELECT count(lines) FROM dynamic_table_internal.outboxes")


def test_changes_are_fetched_and_merged(cluster, db):
    db.execute(
        "CREATE TABLE names AS SELECT i AS id, 'c' || i AS name FROM generate_series(0, 9) i"
    )
    queries = {
        "totals": TOTALS,
        "large": LARGE,
        "joined": "SELECT o.id, name FROM orders o JOIN names n ON n.id = customer",
        "counted": "SELECT count(*) FROM orders",
        "repeated": "SELECT customer % 2 AS parity FROM orders",
        "single": "SELECT DISTINCT customer FROM orders_1",
        "pairs": "SELECT a.id, b.id AS b FROM orders a JOIN orders b ON b.id = a.customer",
    }
    for name, query in queries.items():
        create_incremental(db, name, query)
        assert mode(db, name) == ("INCREMENTAL", None)
        cluster.check("NO_DATA", query, name)
    assert [notice for notice in db.notices if "dynamic_table_internal" in notice] == []
    for _ in range(2):
        cluster.write()
        cluster.shards[0].execute("INSERT INTO orders VALUES (2, 3, 60, 'again')")
        cluster.shards[1].execute("INSERT INTO orders SELECT 5000, max(customer) + 10 FROM orders")
        db.execute("UPDATE names SET name = name || '!' WHERE id = 3")
        for name, query in queries.items():
            assert db.value("SELECT dynamic_table.verify(%s)", name) > 0, name
            cluster.check("INCREMENTAL", query, name)
            assert db.value("SELECT dynamic_table.verify(%s)", name) == 0
    assert "no snapshot across shards" in db.value("SELECT dynamic_table.explain('totals')")

    # The views of a shard take fragments in their stride.
    for view in cluster.shards[0].column("TABLE pg_views", "viewname"):
        if cluster.shards[0].value("SELECT to_regclass(%s)", f"dynamic_table.{view}"):
            cluster.shards[0].rows(f"TABLE dynamic_table.{view}")
    assert cluster.shards[0].rows("TABLE dynamic_table.tables") == []

    db.execute(f"DROP DYNAMIC TABLE {', '.join(queries)}")
    assert cluster.is_clean()
    assert db.rows("SELECT FROM pg_class WHERE relname ~ '^dt_[0-9]'") == []


def test_values_cross_exactly(cluster, db):
    columns = "f float8, t timestamptz, i interval, b bytea, s text, a text[], j json, e mood"
    shard = cluster.shards[0]
    for session in db, shard:
        session.execute("CREATE TYPE mood AS ENUM ('good', 'bad')")
    shard.execute(f"""
        CREATE TABLE "odd 'name" ({columns});
        ALTER DATABASE {cluster.database(0)} SET extra_float_digits = -5;
        ALTER DATABASE {cluster.database(0)} SET DateStyle = 'SQL, DMY';
        ALTER DATABASE {cluster.database(0)} SET IntervalStyle = sql_standard;
        ALTER DATABASE {cluster.database(0)} SET standard_conforming_strings = off""")
    db.execute(
        f"""CREATE FOREIGN TABLE odd ({columns}) SERVER s0 OPTIONS (table_name 'odd ''name')"""
    )
    query = r"SELECT * FROM odd WHERE s IS DISTINCT FROM E'\\'"
    create_incremental(db, "result", query)
    shard.execute(r"""
        INSERT INTO "odd 'name" VALUES
            (0.1::float8 + 0.2, '2024-02-03 04:05:06.789+07', '-1 day -2 hours', '\x00ff5c',
             E'tab\there\nline \\N \\ é', '{NULL,"NULL",""}', E'{"a":\n 1}', 'bad'),
            ('-0', 'infinity', '1 month -1 second', '', '\N', '{}', 'null', NULL),
            ('NaN', NULL, NULL, NULL, '', NULL, NULL, 'good'),
            (1, NULL, NULL, NULL, repeat('long', 100000), NULL, NULL, NULL)""")
    cluster.check(query=query)
    assert db.value("SELECT count(*) FROM result WHERE f = 0.1::float8 + 0.2") == 1
    shard.execute("""DELETE FROM "odd 'name" """)
    cluster.check(query=query)


def test_a_shard_keeps_changes_until_they_are_committed(cluster, db):
    create_incremental(db, "result", TOTALS)
    for _ in range(2):
        with db.transaction(force_rollback=True):
            for _ in range(3):
                cluster.write()
                assert refresh(db) == "INCREMENTAL"
    assert outbox(cluster.shards[0]) == 6
    cluster.check()
    assert outbox(cluster.shards[0]) == 6
    cluster.check("NO_DATA")
    assert outbox(cluster.shards[0]) == 0

    # Neither side writes while nothing changes.
    written = "SELECT pg_snapshot_xmax(pg_current_snapshot())"
    before = cluster.shards[0].value(written)
    cluster.check("NO_DATA")
    assert cluster.shards[0].value(written) == before


def test_a_value_that_the_coordinator_refuses(cluster, db):
    shard = cluster.shards[1]
    shard.execute("CREATE TYPE mood AS ENUM ('good', 'new'); CREATE TABLE moods (mood mood)")
    db.execute(
        "CREATE TYPE mood AS ENUM ('good'); CREATE FOREIGN TABLE moods (mood mood) SERVER s1"
    )
    create_incremental(db, "result", "TABLE moods")
    shard.execute("INSERT INTO moods VALUES ('new')")
    with pytest.raises(errors.InvalidTextRepresentation):
        refresh(db)
    shard.execute("UPDATE moods SET mood = 'good'")
    cluster.check("REINITIALIZE", "TABLE moods")
    shard.execute("INSERT INTO moods VALUES ('good')")
    cluster.check(query="TABLE moods")


def test_a_foreign_columns_domain_applies(cluster, db):
    shard = cluster.shards[0]
    shard.execute("CREATE TABLE counts AS SELECT 1 AS n")
    db.execute("""
        CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
        CREATE FOREIGN TABLE counts (n positive) SERVER s0""")
    padded = "SELECT b.n FROM counts a LEFT JOIN counts b ON b.n > a.n"
    create_incremental(db, "result", "TABLE counts")
    create_incremental(db, "padded", padded)
    for value, error in ("-1", errors.CheckViolation), ("NULL", errors.NotNullViolation):
        shard.execute(f"UPDATE counts SET n = {value}")
        with pytest.raises(error):
            refresh(db)
    shard.execute("UPDATE counts SET n = 2")
    cluster.check("REINITIALIZE", "TABLE counts")
    assert db.rows("TABLE padded") == [(None,)]


def test_a_pipeline_reads_a_shard_at_one_snapshot(cluster, db):
    """Each refresh of `first` commits a later row on the shard, before `second` has its turn."""
    shard = cluster.shards[0]
    shard.execute("CREATE TABLE events AS SELECT timestamptz '2025-01-01' AS at, '' AS note")
    db.execute(f"""
        CREATE FOREIGN TABLE events (at timestamptz, note text) SERVER s0;
        CREATE EXTENSION dblink;
        CREATE FUNCTION write_event() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM dblink_exec($c${cluster.servers[0].conninfo(cluster.database(0))}$c$,
                'INSERT INTO events SELECT max(at) + ''1 day'', max(note) FROM events');
            RETURN NULL; END $$;
        SET work_mem = '64kB'""")
    write = "INSERT INTO events SELECT max(at) + '1 day', repeat('long', 50000) FROM events"
    create_incremental(db, "first", "SELECT count(*) FROM events")
    create_incremental(db, "second", "TABLE events", "SCHEDULER = DISABLE WATERMARK (events.at)")
    diamond = "SELECT (TABLE first) AS a, (SELECT count(*) FROM second) AS b, count(*) FROM events"
    create_incremental(db, "result", diamond)
    db.execute("CREATE TRIGGER t AFTER INSERT OR UPDATE ON first EXECUTE FUNCTION write_event()")
    for _ in range(2):
        count = shard.value(f"{write}; SELECT count(*) FROM events")
        db.execute("ALTER DYNAMIC TABLE first, result REFRESH")
        assert shard.value("SELECT count(*) FROM events") > count
        assert db.rows("TABLE result") == [(count, count, count)]
        watermark = "SELECT watermark FROM dynamic_table.tables WHERE name = 'second'"
        assert db.value(watermark) == db.value("SELECT max(at) FROM second")
    assert [notice for notice in db.notices if "temporary file" in notice] == []


def test_an_error_on_a_shard_fails_only_its_own_table(cluster, db):
    create_incremental(db, "result", TOTALS)
    create_incremental(db, "shares", "SELECT sum(100 / (amount + 1)) FROM orders")
    cluster.shards[0].execute("INSERT INTO orders VALUES (2, 1, -1)")
    with pytest.raises(errors.DivisionByZero, match="could not read shard") as error:
        db.execute("ALTER DYNAMIC TABLE result, shares REFRESH")
    assert 'table "shares"' in error.value.diag.context
    cluster.check()


def test_a_shard_does_not_keep_changes_without_bound(cluster, db):
    shard = cluster.shards[0]
    db.execute("ALTER SERVER s0 OPTIONS (options '-c dynamic_table.max_log_size=1MB')")
    shard.execute("SET dynamic_table.max_log_size = '1MB'")
    create_incremental(db, "result", LARGE)
    write = "INSERT INTO orders SELECT 2, 1, 99, md5(random()::text) FROM generate_series(1, {})"
    for _ in range(3):
        shard.execute(write.format(10000))
        shard.rows("TABLE dynamic_table.problems")
        with db.transaction(force_rollback=True):
            refresh(db)
    cluster.check("REINITIALIZE", LARGE)
    assert "it had sent before exceeded" in last_reason(db)

    shard.execute(write.format(40000))
    emptied = "SELECT FROM dynamic_table.change_logs WHERE pending_rows = 0"
    client.wait_until(lambda: shard.rows(emptied), "the log to be trimmed")
    cluster.check("REINITIALIZE", LARGE)
    assert "exceeded dynamic_table.max_log_size" in last_reason(db)


def test_a_late_commit_is_delivered_once(cluster, db, servers):
    create_incremental(db, "result", TOTALS)
    with closing(client.connect(servers[0], cluster.database(0))) as late, late.transaction():
        late.execute("INSERT INTO orders VALUES (-2, 1, 1000)")
        cluster.write()
        cluster.check()
    cluster.check()
    cluster.check("NO_DATA")


def test_a_refresh_sees_its_transactions_writes(cluster, db):
    create_incremental(db, "result", TOTALS)
    for write in "INSERT INTO orders VALUES (1000, 1, 1)", "TRUNCATE orders_0":
        with db.transaction():
            db.execute(write)
            cluster.check("REINITIALIZE")
        cluster.check("REINITIALIZE")
    cluster.write()
    cluster.check()


def test_a_fresh_read_asks_the_shards(cluster, db):
    create_incremental(db, "result", TOTALS)
    cluster.write()
    db.execute("SET dynamic_table.max_staleness = 0")
    assert db.rows_that_differ("result", TOTALS) == 0
    db.execute("RESET dynamic_table.max_staleness")
    cluster.check()


def test_other_features(cluster, db):
    """Each table's query, its options, and what it must equal if not that."""
    for session in db, *cluster.shards:
        session.execute("ALTER TABLE orders ADD at timestamptz")
    db.execute("UPDATE orders SET at = timestamptz '2025-01-01' + id * interval '1 min'")
    hours = "SELECT date_trunc('hour', at) AS hour, count(*) FROM orders o GROUP BY 1"
    closed = "hour + interval '1 hour' <= dynamic_table.watermark()"
    shares = "SELECT id, 100 / amount AS share FROM orders"
    tables = {
        "dropping": (shares, "ON_ERROR = DROP_ROW", f"{shares} WHERE amount <> 0"),
        "watermarked": (
            f"{hours} HAVING {closed}",
            f"WATERMARK (o.at) IMMUTABLE WHERE ({closed})",
            None,
        ),
        "frozen": (LARGE, "IMMUTABLE WHERE (id < 0)", LARGE),
        "divided": (TOTALS, "PARTITION BY LIST (customer)", TOTALS),
        "once": ("SELECT id, random() FROM orders", "", None),
        "recent": ("SELECT id FROM orders WHERE at < now()", "", None),
    }
    for name, (query, options, _) in tables.items():
        create_incremental(db, name, query, f"SCHEDULER = DISABLE {options}")
    db.execute("CREATE STREAM changes ON DYNAMIC TABLE frozen")
    values = db.rows("TABLE once")
    for number, shard in enumerate(cluster.shards):
        shard.execute(f"INSERT INTO orders VALUES (-1, 1, 0, '', '2025-01-01 1{number}:00')")
        shard.execute("INSERT INTO orders VALUES (999, 30, 70, '', '2025-01-01 06:00')")
    for name, (_, _, expected) in tables.items():
        assert refresh(db, name) == "INCREMENTAL", name
        assert db.value("SELECT dynamic_table.verify(%s)", name) == 0, name
        assert expected is None or db.rows_that_differ(name, expected) == 0
        assert "Fragment" in db.value("SELECT dynamic_table.explain(%s)", name)
    assert db.value("SELECT count(*) FROM dynamic_table.dropped_rows('dropping')") == 5
    assert db.value("SELECT extract(hour FROM max(hour)) FROM watermarked") == 10
    assert db.column("TABLE changes", "id") == [999, 999]
    assert set(values) < set(db.rows("TABLE once"))


def test_partitions_on_a_shard_come_and_go(cluster, db):
    shard = cluster.shards[0]
    shard.execute(f"""
        ALTER TABLE orders RENAME TO old;
        CREATE TABLE orders ({COLUMNS}) PARTITION BY RANGE (customer);
        CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (3);
        CREATE TABLE high PARTITION OF orders DEFAULT;
        INSERT INTO orders TABLE old""")
    create_incremental(db, "result", TOTALS)
    for migration in [
        "ALTER TABLE orders DETACH PARTITION low",
        "ALTER TABLE orders ATTACH PARTITION low FOR VALUES FROM (0) TO (3)",
        "DROP TABLE low",
    ]:
        shard.execute(migration)
        cluster.check()


def test_shards_in_the_coordinators_own_database(server, db):
    db.execute(f"CREATE EXTENSION postgres_fdw; CREATE TABLE stored ({COLUMNS})")
    for name in "a", "b":
        db.execute(f"""
            CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{server.folder}', port '{db.info.port}', dbname '{db.info.dbname}');
            CREATE USER MAPPING FOR PUBLIC SERVER {name};
            CREATE FOREIGN TABLE {name} ({COLUMNS}) SERVER {name} OPTIONS (table_name 'stored')""")
    query = "SELECT count(*) FROM (TABLE a UNION ALL TABLE b UNION ALL TABLE stored) u"
    create_incremental(db, "result", query)
    db.execute("INSERT INTO stored VALUES (1)")
    assert refresh(db) == "INCREMENTAL"
    assert db.rows("TABLE result") == [(3,)]
    assert db.column("TABLE dynamic_table.tables", "name") == ["result"]
    db.notices.clear()
    db.execute("SET deadlock_timeout = '20ms'; DROP DYNAMIC TABLE result")
    assert db.notices == []
    client.wait_until(lambda: not db.rows("TABLE dynamic_table.fragments"), "the fragments to go")


def test_a_shard_does_not_wait_for_the_coordinators_own_transaction(cluster, db):
    cluster.shards[0].execute("CREATE TABLE base (n int); CREATE VIEW alias AS TABLE base")
    db.execute(f"""
        CREATE FOREIGN TABLE base (n int) SERVER s0; CREATE FOREIGN TABLE alias (n int) SERVER s0;
        CREATE TABLE stored (n int);
        CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{db.info.host}', port '{db.info.port}', dbname '{db.info.dbname}');
        CREATE USER MAPPING FOR PUBLIC SERVER here;
        CREATE FOREIGN TABLE loop (n int) SERVER here OPTIONS (table_name 'stored');
        SET deadlock_timeout = '20ms'; SET statement_timeout = '8s'""")
    for number, (before, source) in enumerate(
        [
            ("INSERT INTO base VALUES (1)", "alias"),
            ("TRUNCATE base", "alias"),
            ("CREATE DYNAMIC TABLE local SCHEDULER = DISABLE AS TABLE stored", "loop"),
        ]
    ):
        name, query = f"result_{number}", f"TABLE {source}"
        with db.transaction():
            db.execute(before)
            create_incremental(db, name, query)
        cluster.check("REINITIALIZE", query, name)
        db.execute(f"INSERT INTO {source} VALUES (2)")
        cluster.check("INCREMENTAL", query, name)


def test_no_connection_outlasts_its_table(cluster, db):
    ours = """
        SELECT FROM pg_stat_activity
        WHERE application_name = 'dynamic_table' AND datname = current_database()"""
    create(db, "keeps_the_worker", "SELECT now()", "TARGET_LAG = '200 ms'")
    create(db, "result", TOTALS, FAST)
    client.wait_until(lambda: len(cluster.shards[0].rows(ours)) > 1, "a worker's connection")
    db.execute("DROP DYNAMIC TABLE result")
    client.wait_until(lambda: not cluster.shards[0].rows(ours), "the connections to close")


def test_a_host_that_hangs_gives_way_to_the_next(cluster, db, servers):
    create_incremental(db, "result", "TABLE orders_0")
    cluster.shards[0].execute("INSERT INTO orders VALUES (2)")
    postmaster = int((servers[1].data / "postmaster.pid").read_text().split()[0])
    hosts = f"{servers[1].folder},{servers[0].folder}"
    db.execute(f"ALTER SERVER s0 OPTIONS (SET host '{hosts}', ADD connect_timeout '1')")
    os.kill(postmaster, signal.SIGSTOP)
    try:
        assert refresh(db) == "INCREMENTAL"
    finally:
        os.kill(postmaster, signal.SIGCONT)


def test_an_unused_fragment_expires(cluster, db):
    create_incremental(db, "result", TOTALS)
    create_incremental(db, "other", LARGE)

    # No statement can write the catalog while it is a materialized view.
    catalog = "dynamic_table_internal.fragments"
    turn = f"UPDATE pg_class SET (relkind, relhasrules) = {{}} WHERE oid = '{catalog}'::regclass"
    cluster.shards[0].execute(f"""
        {turn.format(("r", False))};
        UPDATE {catalog} SET last_used = now() - interval '8 days';
        {turn.format(("m", True))}""")
    cluster.check("NO_DATA")
    assert cluster.fragments() == [1, 2]
    cluster.write()
    cluster.check("REINITIALIZE", LARGE, "other")


def test_the_scheduler_keeps_asking(cluster, db):
    create(db, "result", TOTALS, FAST)
    create(db, "consumer", "SELECT sum(sum) FROM result", FAST)
    idle = "SELECT FROM dynamic_table.refresh_history WHERE refresh_action = 'NO_DATA'"
    client.wait_until(lambda: db.rows(idle), "an idle refresh")
    for _ in range(2):
        cluster.write()
        db.execute("SELECT dynamic_table.wait_for('consumer')")
        assert db.rows_that_differ("consumer", "SELECT sum(amount) FROM orders") == 0


def test_an_unreachable_shard_fails_the_refresh(cluster, db, servers):
    create_incremental(db, "result", TOTALS)
    create_incremental(db, "dropped", LARGE)
    cluster.write()
    rows = db.rows("TABLE result ORDER BY 1")
    servers[1].kill()
    try:
        with pytest.raises(psycopg.OperationalError, match='could not reach shard "s1"'):
            refresh(db)
        with pytest.raises(psycopg.OperationalError, match='could not reach shard "s1"'):
            create(db, "other", TOTALS)
        assert db.rows("TABLE result ORDER BY 1") == rows
        db.execute("DROP DYNAMIC TABLE dropped")
        assert 'on shard "s1"' in db.notices[-1]
    finally:
        servers[1].start()
    cluster.reconnect(1)
    assert cluster.fragments() == [1, 2]
    cluster.check()
    assert cluster.fragments() == [1, 1]

    # The connection that was kept is dead.
    servers[1].crash_restart()
    cluster.reconnect(1)
    cluster.write()
    cluster.check()


def test_an_unreachable_shard_does_not_suspend_the_table(new_server, servers):
    server = new_server({"dynamic_table.max_consecutive_failures": "1"})
    with client.connect(server) as db, cluster_of(server, db, servers[:1]) as cluster:
        create(db, "result", TOTALS, FAST)
        db.execute(f"ALTER SERVER s0 OPTIONS (SET host '{server.folder}/nowhere')")
        failed = "SELECT FROM dynamic_table.refresh_history WHERE state_code = '08001'"
        client.wait_until(lambda: len(db.rows(failed)) > 1, "a second try")
        cluster.write()
        db.execute(f"ALTER SERVER s0 OPTIONS (SET host '{servers[0].folder}')")
        client.wait_until(lambda: db.rows_that_differ("result", TOTALS) == 0, "the scheduler")


def test_failover_to_a_standby_that_was_behind(cluster, db, installation, servers):
    """The copy goes on to give the same numbers to other transactions and positions."""
    create_incremental(db, "result", TOTALS)
    standby = Server(installation, backup_of=servers[0])
    (standby.data / "standby.signal").touch()
    with standby:
        # Until it is promoted, a table over it is recomputed.
        with db.transaction(force_rollback=True):
            db.execute(f"ALTER SERVER s0 OPTIONS (SET host '{standby.folder}')")
            create(db, "other", TOTALS)
            assert "during recovery" in mode(db, "other")[1]
        standby.run_as_owner("pg_ctl", "promote", "-D", "data")
        cluster.write()
        cluster.check()
        cluster.servers[0] = standby
        cluster.reconnect(0)
        cluster.shards[0].execute("UPDATE orders SET amount = 5 WHERE customer = 2")
        db.execute(f"ALTER SERVER s0 OPTIONS (SET host '{standby.folder}')")
        cluster.check("REINITIALIZE")
        assert 'shard "s0" sent all its rows' in last_reason(db)
        cluster.write()
        cluster.check()
        db.execute("DROP DYNAMIC TABLE result")
        assert cluster.is_clean()


def test_two_copies_of_a_coordinator(new_server, installation, servers):
    original = new_server()
    with client.connect(original) as db, cluster_of(original, db, servers) as cluster:
        create_incremental(db, "result", TOTALS)
        with Server(installation, backup_of=original) as copy, client.connect(copy) as other:
            for _ in range(2):
                cluster.write()
                cluster.check()
            cluster.check("REINITIALIZE", db=other)
            assert cluster.fragments() == [2, 2]
            for session in [db, db, other, db, other, other, db]:
                cluster.write()
                cluster.check(db=session)
            other.execute("DROP DYNAMIC TABLE result")
        cluster.write()

        # The shards have committed what the coordinator loses.
        db.execute("BEGIN")
        refresh(db)
        original.crash_restart()
        db.close()
        with client.connect(original) as restarted:
            cluster.check(db=restarted)


def test_a_restored_coordinator_has_fragments_of_its_own(cluster, db, server):
    create_incremental(db, "result", TOTALS)
    restored = f"{cluster.name}_restored"
    db.execute(f"CREATE DATABASE {restored}")
    server.run_as_owner("pg_dump", "-Fc", "-f", restored, db.info.dbname)
    server.run_as_owner("pg_restore", "--exit-on-error", "-d", restored, restored)
    assert cluster.fragments() == [1, 1]
    with client.connect(server, restored) as other:
        cluster.write()
        cluster.check("REINITIALIZE", db=other)
        assert cluster.fragments() == [2, 2]
        other.execute("DROP DYNAMIC TABLE result")
    db.execute(f"DROP DATABASE {restored} WITH (FORCE)")
    cluster.check()


def test_a_shard_without_the_extension(cluster, db):
    shard = cluster.shards[1]
    shard.execute("DROP EXTENSION dynamic_table")
    reason = 'Shard "s1" does not have the extension'
    with pytest.raises(errors.FeatureNotSupported) as error:
        create_incremental(db, "result", TOTALS)
    assert reason in error.value.diag.message_detail
    create(db, "result", TOTALS)
    assert "will be refreshed in full" in db.notices[-1]
    assert mode(db)[0] == "FULL" and reason in mode(db)[1]
    assert reason in db.value("SELECT dynamic_table.explain('result')")
    cluster.write()
    cluster.check("FULL")

    shard.execute("CREATE EXTENSION dynamic_table VERSION '0.1'")
    cluster.check("FULL")
    assert 'Shard "s1" has version 0.1' in mode(db)[1]
    assert cluster.shards[0].rows("TABLE dynamic_table.fragments") == []

    shard.execute("ALTER EXTENSION dynamic_table UPDATE")
    cluster.check("REINITIALIZE")
    assert mode(db)[1] is None
    cluster.shards[0].execute("INSERT INTO orders VALUES (-2, 1, 1)")
    cluster.check()

    shard.execute("DROP EXTENSION dynamic_table CASCADE")
    cluster.write()
    cluster.check("REINITIALIZE")
    assert reason in mode(db)[1]
    assert cluster.shards[0].rows("TABLE dynamic_table.fragments") == []


def test_what_is_rolled_back_leaves_the_shards_as_they_were(cluster, db):
    with db.transaction(force_rollback=True):
        create(db, "result", TOTALS)
        assert cluster.fragments() == [1, 1]
    client.wait_until(cluster.is_clean, "the fragments to go")
    with pytest.raises(errors.DivisionByZero):
        create(db, "result", "SELECT 1 / amount FROM orders")
    client.wait_until(cluster.is_clean, "the fragments to go")
    with db.transaction(), db.transaction(force_rollback=True):
        create(db, "result", TOTALS)
    assert cluster.is_clean()

    create_incremental(db, "result", TOTALS)
    replace = f"CREATE OR REPLACE DYNAMIC TABLE result SCHEDULER = DISABLE AS {LARGE}"
    for statement in "DROP DYNAMIC TABLE result", replace:
        with db.transaction(force_rollback=True):
            db.execute(statement)
        cluster.write()
        cluster.check()
    client.wait_until(lambda: cluster.fragments() == [1, 1], "the new fragments to go")


def test_replace_clone_and_drop(cluster, db):
    create_incremental(db, "result", TOTALS)
    for query in LARGE, LARGE.replace("50", "20"):
        db.execute(f"""
            CREATE OR REPLACE DYNAMIC TABLE result SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
            AS {query}""")
        assert cluster.fragments() == [1, 1]
        cluster.write()
        cluster.check(query=query)
    db.execute("CREATE DYNAMIC TABLE twin CLONE result")
    refresh(db, "twin")
    cluster.write()
    for name in "result", "twin":
        cluster.check(query=query, name=name)
    assert db.value("SELECT dynamic_table.refresh('twin', true)") == "FULL"
    db.execute("CREATE OR REPLACE DYNAMIC TABLE twin SCHEDULER = DISABLE AS SELECT 1 AS id")
    assert cluster.fragments() == [1, 1]
    db.execute("BEGIN; DROP TABLE result; DROP SERVER s0, s1 CASCADE; COMMIT")
    assert cluster.is_clean()


def test_foreign_partitions_come_and_go(cluster, db):
    create_incremental(db, "result", TOTALS)
    db.execute("ALTER TABLE orders DETACH PARTITION orders_1")
    cluster.check()
    assert cluster.fragments() == [1, 0]
    db.execute(
        "ALTER TABLE orders ATTACH PARTITION orders_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)"
    )
    cluster.check()
    assert cluster.fragments() == [1, 1]


def test_migrations_on_a_shard_go_through(cluster, db, servers):
    shard = cluster.shards[0]
    shard.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    create_incremental(db, "result", TOTALS)
    assert shard.column("TABLE pg_publication_tables", "tablename") == ["orders"]
    assert "fragment" not in servers[0].run_as_owner("pg_dump", cluster.database(0))
    for migration, action in [
        ("ALTER TABLE orders ADD extra int, DROP note, ADD note text", "INCREMENTAL"),
        ("ALTER TABLE orders ALTER customer TYPE bigint", "REINITIALIZE"),
        ("ALTER TABLE orders DROP amount; ALTER TABLE orders ADD amount numeric", "REINITIALIZE"),
        ("ALTER TABLE orders DROP extra; TRUNCATE orders", "REINITIALIZE"),
        (f"DROP TABLE orders; CREATE TABLE orders ({COLUMNS})", "REINITIALIZE"),
        (
            "ALTER TABLE orders RENAME TO old; CREATE TABLE orders AS TABLE old",
            "REINITIALIZE",
        ),
    ]:
        shard.execute(migration)
        shard.execute("INSERT INTO orders (id, customer, amount) VALUES (2, 1, 5)")
        cluster.check(action)
        shard.execute("INSERT INTO orders (id, customer, amount) VALUES (2, 2, 6)")
        cluster.check()
    assert shard.rows("SELECT FROM pg_trigger WHERE tgrelid = 'old'::regclass") == []


def create_slow_table(cluster, db):
    """Its shard waits for advisory lock 1 whenever it computes a row whose id is negative."""
    cluster.shards[0].execute("""
        CREATE FUNCTION wait(bigint) RETURNS void LANGUAGE internal IMMUTABLE
            AS 'pg_advisory_xact_lock_shared_int8';
        CREATE VIEW slow AS SELECT id FROM orders
            WHERE id > 0 OR public.wait(sign(-id)::bigint) IS NOT NULL""")
    db.execute("CREATE FOREIGN TABLE slow (id int) SERVER s0")
    create_incremental(db, "result", "TABLE slow")
    cluster.shards[0].execute("SELECT pg_advisory_lock(1); INSERT INTO orders VALUES (-1)")


def waiters(shard):
    return shard.rows("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")


def test_a_fetch_gives_way_to_ddl_and_can_be_interrupted(cluster, db):
    shard = cluster.shards[0]
    create_slow_table(cluster, db)
    outcomes = []

    def start_refresh():
        def run():
            try:
                outcomes.append(refresh(db))
            except psycopg.Error as error:
                outcomes.append(error.sqlstate)

        thread = threading.Thread(target=run)
        thread.start()
        client.wait_until(lambda: waiters(shard), "the fetch")
        return thread

    thread = start_refresh()
    db.cancel()
    thread.join()
    client.wait_until(lambda: not waiters(shard), "the shard to notice")

    thread = start_refresh()
    shard.execute("SELECT pg_terminate_backend(%s)", waiters(shard)[0])
    client.wait_until(lambda: waiters(shard) or not thread.is_alive(), "a second connection")
    shard.execute("SET lock_timeout = '20s'; ALTER TABLE orders ADD extra int")
    shard.execute("SELECT pg_advisory_unlock(1)")
    thread.join()
    assert outcomes == ["57014", "INCREMENTAL"]
    assert db.rows_that_differ("result", "TABLE slow") == 0


def test_each_role_has_the_privileges_of_its_user_mapping(cluster, db, role, servers):
    owner = role("owner")
    remote = f"{cluster.name}_reader"
    db.execute(f"GRANT SELECT ON orders TO {owner.name}")
    for number, shard in enumerate(cluster.shards):
        shard.execute(f"""
            CREATE ROLE {remote} LOGIN; GRANT SELECT ON orders TO {remote};
            ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
            CREATE POLICY few ON orders USING (customer < 3)""")
        db.execute(f"""
            CREATE USER MAPPING FOR {owner.name} SERVER s{number}
            OPTIONS (user '{remote}', password 'unused')""")

    # The shards trust everyone, and so postgres_fdw refuses.
    with pytest.raises(psycopg.Error, match="password"):
        create(owner, "result", TOTALS)
    assert cluster.is_clean()
    for number in range(2):
        db.execute(f"""
            ALTER USER MAPPING FOR {owner.name} SERVER s{number}
            OPTIONS (password_required 'false')""")
    create(owner, "result", TOTALS)
    assert "TRIGGER" in mode(db)[1]

    for shard in cluster.shards:
        shard.execute(f"GRANT TRIGGER ON orders TO {remote}")
    cluster.check("REINITIALIZE", db=owner)
    cluster.write()
    assert refresh(db) == "INCREMENTAL"
    assert db.column("TABLE result ORDER BY 1", "customer") == [0, 1, 2]

    # What waits in the outbox was read under the former policy.
    cluster.write()
    with db.transaction(force_rollback=True):
        refresh(db)
    for shard in cluster.shards:
        shard.execute("ALTER POLICY few ON orders USING (customer < 1)")
    cluster.check("REINITIALIZE", db=owner)
    assert db.column("TABLE result", "customer") == [0]

    create(db, "everything", TOTALS)
    theirs = "SELECT array_agg(name) FROM dynamic_table.fragments WHERE owner = 'postgres'"
    names = cluster.shards[0].value(theirs)
    with client.connect(servers[0], cluster.database(0), remote) as reader:
        assert reader.column("TABLE dynamic_table.fragments", "owner") == [remote]
        assert reader.value("SELECT dynamic_table.drop_fragments(%s)", names) == 0
        with pytest.raises(errors.SerializationFailure, match="not prepared"):
            reader.rows("SELECT dynamic_table.fetch_fragments(%s, '{NULL}', '{NULL}')", names)
    cluster.shards[0].execute(f"REVOKE SELECT ON orders FROM {remote}")
    with pytest.raises(errors.InsufficientPrivilege):
        refresh(db)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("'{a}', '{DELETE FROM t}', '{NULL}', '{NULL}'", errors.InvalidParameterValue),
        ("'{a}', '{TABLE t; TABLE t}', '{NULL}', '{NULL}'", errors.InvalidParameterValue),
        ("'{a}', '{NULL}', '{NULL}', '{NULL}'", errors.InvalidParameterValue),
        ("'{a}', '{TABLE public.t}', '{Nowhere}', '{NULL}'", errors.InvalidParameterValue),
        ("'{a}', '{TABLE public.t}', '{}', '{NULL}'", errors.ArraySubscriptError),
        ("'{a,a}', '{1,2}', '{1,2}', '{1,2}'", errors.InvalidName),
    ],
)
def test_bad_arguments(db, arguments, error):
    db.execute("CREATE TABLE t (n int)")
    with pytest.raises(error):
        db.execute(f"SELECT dynamic_table.prepare_fragments(1, {arguments})")
    assert db.rows("TABLE dynamic_table.fragments") == []
