"""Dynamic tables on standbys, after recovery, and on both ends of logical replication."""

from contextlib import ExitStack, closing
from itertools import count

import psycopg
import pytest
from psycopg import errors

import client
from client import wait_until
from dumps import run
from server import Server

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int)"
FILL = "INSERT INTO orders SELECT i, i % 5, i FROM generate_series(1, 50) i"
TOTALS = "SELECT customer, count(*), sum(amount) FROM orders GROUP BY customer"
LARGE = "SELECT customer FROM totals WHERE sum > 250"
PAIRS = count()


def create_pipeline(db, options="TARGET_LAG = '100 ms'"):
    db.execute(f"CREATE DYNAMIC TABLE totals {options} AS {TOTALS}")
    db.execute(f"CREATE DYNAMIC TABLE large {options} AS {LARGE}")


def wait_for_pipeline(db):
    def is_current():
        return db.rows_that_differ("totals", TOTALS) == db.rows_that_differ("large", LARGE) == 0

    wait_until(is_current, "the pipeline to catch up")


def rebuilds(db):
    return db.rows("""
        SELECT name, action_reason FROM dynamic_table.refresh_history
        WHERE refresh_trigger <> 'CREATION' AND refresh_action IN ('FULL', 'REINITIALIZE')""")


def wait_for_copy(source, copy, table):
    rows = f"SELECT t::text FROM {table} t ORDER BY 1"
    wait_until(lambda: copy.rows(rows) == source.rows(rows), f"{table} to be replicated")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def recover(stack, server, signal):
    (server.data / signal).touch()
    stack.enter_context(server)
    stack.callback(lambda: print(server.log()))
    return stack.enter_context(closing(client.connect(server)))


def test_standby_serves_reads_and_takes_over_with_changes_pending(installation, new_server, stack):
    primary = new_server()
    db = stack.enter_context(closing(client.connect(primary)))
    db.execute(f"{ORDERS}; {FILL}; CREATE UNLOGGED TABLE sessions AS SELECT 1 AS id")
    create_pipeline(db)
    db.execute("CREATE DYNAMIC TABLE online SCHEDULER = DISABLE AS TABLE sessions")
    standby = Server(installation, {"primary_conninfo": primary.conninfo()}, backup_of=primary)
    replica = recover(stack, standby, "standby.signal")

    db.execute("UPDATE orders SET amount = amount * 2 WHERE id < 20")
    wait_for_pipeline(db)
    wait_for_copy(db, replica, "large")
    wait_for_pipeline(replica)
    assert replica.value("SELECT dynamic_table.verify('totals')") == 0
    assert len(replica.rows("SHOW DYNAMIC TABLES")) == 3
    empty = ("fragments", "policies", "policy_references", "problems", "progress", "streams")
    empty += ("syncs", "violations")
    for (view,) in replica.rows("SELECT viewname FROM pg_views WHERE schemaname = 'dynamic_table'"):
        assert replica.rows(f"TABLE dynamic_table.{view}") or view in empty
    for statement in [
        "ALTER DYNAMIC TABLE totals REFRESH",
        "SELECT dynamic_table.refresh('large')",
    ]:
        with pytest.raises(errors.ReadOnlySqlTransaction):
            replica.execute(statement)
    assert not replica.rows("SELECT FROM pg_stat_activity WHERE backend_type ~ 'dynamic_table'")

    # The primary dies with a refresh, a writer and a prepared transaction under way.
    refresher, writer = (stack.enter_context(closing(client.connect(primary))) for _ in range(2))
    refresher.execute("BEGIN; DELETE FROM orders WHERE id = 1; ALTER DYNAMIC TABLE large REFRESH")
    writer.execute("BEGIN; INSERT INTO orders SELECT i, 7, i FROM generate_series(1000, 3000) i")
    db.execute("BEGIN; INSERT INTO orders VALUES (51, 8, 800); PREPARE TRANSACTION 'late'")
    db.execute("INSERT INTO orders VALUES (52, 9, 900)")
    wait_for_copy(db, replica, "orders")
    assert replica.rows_that_differ("totals", TOTALS) == 1
    primary.kill()

    replica.execute("SELECT pg_promote()")
    wait_for_pipeline(replica)
    replica.execute("COMMIT PREPARED 'late'")
    wait_for_pipeline(replica)
    assert replica.rows("SELECT * FROM large WHERE customer > 4 ORDER BY 1") == [(8,), (9,)]
    assert rebuilds(replica) == []

    # An unlogged table does not reach a standby.
    assert replica.value("SELECT dynamic_table.refresh('online')") == "REINITIALIZE"
    assert replica.rows("TABLE online") == []
    assert standby.take_log_problems() == []


def test_point_in_time_recovery(installation, new_server, stack):
    primary = new_server(
        {"archive_mode": "on", "archive_command": "mkdir -p ../archive && cp %p ../archive/%f"}
    )
    db = stack.enter_context(closing(client.connect(primary)))
    db.execute(f"{ORDERS}; {FILL}")
    create_pipeline(db)
    target = {
        "restore_command": f"cp {primary.folder}/archive/%f %p",
        "recovery_target_name": "before the mistake",
        "recovery_target_action": "promote",
        "archive_mode": "off",
    }
    copy = Server(installation, target, backup_of=primary)

    db.execute("UPDATE orders SET customer = 6 WHERE id > 40")
    wait_for_pipeline(db)
    with client.connect(primary) as refresher:
        refresher.execute("BEGIN; ALTER DYNAMIC TABLE large REFRESH")
        db.execute("INSERT INTO orders VALUES (51, 8, 800)")
        expected = db.rows(f"{TOTALS} ORDER BY 1")
        db.execute("SELECT pg_create_restore_point('before the mistake')")
    db.execute("DELETE FROM orders")
    wait_for_pipeline(db)
    segment = db.value("SELECT pg_walfile_name(pg_switch_wal())")
    archived = "SELECT last_archived_wal >= %s FROM pg_stat_archiver"
    wait_until(lambda: db.value(archived, segment), "the archive")

    recovered = recover(stack, copy, "recovery.signal")
    wait_until(lambda: not recovered.value("SELECT pg_is_in_recovery()"), "the end of recovery")
    wait_for_pipeline(recovered)
    assert recovered.rows("TABLE totals ORDER BY 1") == expected

    # These transactions reuse the ids of those that the recovery left out.
    for amount in range(5):
        recovered.execute("UPDATE orders SET amount = %s WHERE id = 51", (amount,))
        wait_for_pipeline(recovered)
    assert rebuilds(recovered) == []
    assert copy.take_log_problems() == []


@pytest.fixture(scope="module")
def publisher(installation):
    with Server(installation, {"wal_level": "logical"}) as server:
        yield server
        assert server.take_log_problems() == []


@pytest.fixture(scope="module")
def subscriber(installation):
    with Server(installation, {"wal_retrieve_retry_interval": "100ms"}) as server:
        yield server
        assert server.take_log_problems() == []


class Pair:
    """A database on each server, neither with the extension yet."""

    def __init__(self, publisher, subscriber, name):
        for server in (publisher, subscriber):
            with client.connect(server) as admin:
                admin.execute(f"CREATE DATABASE {name}")
        self.name = name
        self.publisher, self.subscriber = publisher, subscriber
        self.source, self.copy = client.connect(publisher, name), client.connect(subscriber, name)

    def subscribe(self, tables):
        self.source.execute(f"CREATE PUBLICATION p FOR {tables}")
        self.copy.execute(
            f"CREATE SUBSCRIPTION {self.name} CONNECTION %s PUBLICATION p",
            (self.publisher.conninfo(self.name),),
        )
        ready = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
        wait_until(lambda: self.copy.value(ready), "the initial copy")

    def close(self):
        self.copy.execute(f"DROP SUBSCRIPTION IF EXISTS {self.name}")
        self.source.close()
        self.copy.close()


@pytest.fixture
def pair(publisher, subscriber, request):
    name = f"{request.function.__name__[:40]}_{next(PAIRS)}"
    with closing(Pair(publisher, subscriber, name)) as pair:
        yield pair
    print(subscriber.log_tail())


def test_subscriber_takes_refreshes_off_a_primary_without_the_extension(pair):
    source, copy = pair.source, pair.copy
    source.execute(f"{ORDERS}; {FILL}")
    copy.execute(f"""
        CREATE EXTENSION dynamic_table;
        {ORDERS} PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (100);
        CREATE TABLE high PARTITION OF orders DEFAULT""")
    create_pipeline(copy)
    pair.subscribe("TABLE orders")

    for statement in [
        "INSERT INTO orders VALUES (51, 8, 800)",
        "UPDATE orders SET amount = amount + 9 WHERE id % 3 = 0",
        "UPDATE orders SET id = id + 100, customer = 6 WHERE id < 9",
        "DELETE FROM orders WHERE customer = 2",
    ]:
        source.execute(statement)
        wait_for_copy(source, copy, "orders")
        wait_for_pipeline(copy)
    assert rebuilds(copy) == []

    source.execute("TRUNCATE orders")
    wait_until(lambda: not copy.rows("TABLE totals"), "the truncation")


def test_publication_for_all_tables_holds_only_the_users(pair):
    source, copy = pair.source, pair.copy
    source.execute(f"CREATE EXTENSION dynamic_table; {ORDERS}; {FILL}")
    create_pipeline(source)
    copy.execute(f"""
        {ORDERS};
        CREATE TABLE totals (customer int, count bigint, sum bigint);
        CREATE TABLE large (customer int)""")
    pair.subscribe("ALL TABLES")
    published = source.rows("SELECT tablename FROM pg_publication_tables ORDER BY 1")
    assert published == [("large",), ("orders",), ("totals",)]

    for statement in [
        "UPDATE orders SET amount = 0 WHERE customer = 0",
        "DELETE FROM orders WHERE customer = 4",
        "INSERT INTO orders VALUES (51, 8, 800); ALTER DYNAMIC TABLE totals REFRESH MODE FULL",
    ]:
        source.execute(statement)
        wait_for_pipeline(source)
        for table in ("totals", "large"):
            wait_for_copy(source, copy, table)

    source.execute("DROP DYNAMIC TABLE totals CASCADE; DELETE FROM orders WHERE id > 9")
    wait_for_copy(source, copy, "orders")


def test_a_publication_carries_real_values(pair):
    source, copy = pair.source, pair.copy
    reader = f"replicator_{source.info.dbname}"
    source.execute(f"CREATE EXTENSION dynamic_table; {ORDERS}; {FILL}")
    source.execute(f"""
        CREATE MASKING POLICY zero AS (v int) RETURNS int -> 0;
        CREATE DYNAMIC TABLE masked (id, customer, amount MASKING POLICY zero) AS TABLE orders;
        CREATE ROLE {reader} LOGIN REPLICATION; GRANT SELECT ON masked TO {reader}""")
    copy.execute("CREATE TABLE masked (id int, customer int, amount int)")
    pair.subscribe("TABLE masked")
    source.execute("UPDATE orders SET amount = 99 WHERE id = 1; ALTER DYNAMIC TABLE masked REFRESH")
    wait_for_copy(source, copy, "masked")

    # A first copy with masked values would not match the changes that follow it.
    with (
        psycopg.connect(
            source.info.dsn, user=reader, replication="database", autocommit=True
        ) as sender,
        pytest.raises(errors.InsufficientPrivilege, match="cannot dump or replicate"),
    ):
        sender.execute("TABLE masked")


def test_a_subscriber_starts_from_the_stored_rows(pair):
    source, copy = pair.source, pair.copy
    source.execute(f"CREATE EXTENSION dynamic_table; {ORDERS}; {FILL}")
    source.execute("CREATE DYNAMIC TABLE ids SCHEDULER = DISABLE AS SELECT id FROM orders")
    source.execute(f"ALTER DATABASE {pair.name} SET dynamic_table.max_staleness = 0")
    source.execute("INSERT INTO orders VALUES (51, 8, 800)")
    copy.execute("CREATE TABLE ids (id int)")
    pair.subscribe("TABLE ids WHERE (id > 0)")
    assert wait_until(lambda: copy.value("SELECT count(*) FROM ids"), "the first copy") == 50


def test_only_changed_rows_are_published_and_fire_triggers(pair):
    db = pair.source
    db.execute(f"CREATE EXTENSION dynamic_table; {ORDERS}; {FILL}")
    create_pipeline(db, "SCHEDULER = DISABLE")
    db.execute("""
        CREATE TABLE fired (operation text, customer int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO fired VALUES (left(TG_OP, 1), coalesce(NEW.customer, OLD.customer));
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON totals
            FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE totals ADD PRIMARY KEY (customer);
        CREATE PUBLICATION p FOR TABLE totals""")
    db.execute("SELECT pg_create_logical_replication_slot('changes', 'pgoutput', true)")
    decoded = """
        SELECT chr(get_byte(data, 0)) FROM pg_logical_slot_get_binary_changes(
            'changes', NULL, NULL, 'proto_version', '1', 'publication_names', 'p')
        WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T') ORDER BY 1"""

    for gone, mode in enumerate(["", "MODE FULL"]):
        db.execute(f"""
            DELETE FROM fired;
            DELETE FROM orders WHERE customer = {gone};
            INSERT INTO orders VALUES (100 + {gone}, 10 + {gone}, 1);
            UPDATE orders SET amount = amount + 1 WHERE id = 4;
            ALTER DYNAMIC TABLE totals REFRESH {mode}""")
        assert db.rows("TABLE fired ORDER BY 1") == [("D", gone), ("I", 10 + gone), ("U", 4)]
        assert db.rows(decoded) == [("D",), ("I",), ("U",)]
    assert db.value("SELECT relreplident FROM pg_class WHERE oid = 'totals'::regclass") == "d"


def test_a_partitioned_result_is_published_by_its_root(pair):
    source, copy = pair.source, pair.copy
    source.execute(f"""
        CREATE EXTENSION dynamic_table; {ORDERS}; {FILL};
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE PARTITION BY LIST (customer)
            AS SELECT id, customer FROM orders""")
    copy.execute("CREATE TABLE d (id int, customer int)")
    pair.subscribe("TABLE d WITH (publish_via_partition_root)")
    for change in ("customer = 99 WHERE id < 9", "id = -id"):
        source.execute(f"UPDATE orders SET {change}; ALTER DYNAMIC TABLE d REFRESH")
        wait_for_copy(source, copy, "d")
    source.execute("REFRESH MATERIALIZED VIEW d WITH NO DATA; UPDATE orders SET customer = 7")
    source.execute("ALTER DYNAMIC TABLE d REFRESH")
    wait_for_copy(source, copy, "d")


def test_subscriber_with_the_same_schema_computes_its_own_rows(pair, tmp_path):
    source, copy = pair.source, pair.copy
    source.execute(f"CREATE EXTENSION dynamic_table; {ORDERS}; {FILL}")
    create_pipeline(source)
    run(pair.publisher, "pg_dump", "--schema-only", "-Fc", "-f", tmp_path / "dump", pair.name)
    run(pair.subscriber, "pg_restore", "-d", pair.name, tmp_path / "dump")
    pair.subscribe("ALL TABLES")
    assert f'dynamic table "totals" is left out of subscription "{pair.name}"' in copy.notices
    copy.execute("ALTER DYNAMIC TABLE large REFRESH")

    for customer in (8, 9):
        copy.execute(f"ALTER SUBSCRIPTION {pair.name} REFRESH PUBLICATION")
        assert copy.rows("SELECT srrelid::regclass::text FROM pg_subscription_rel") == [("orders",)]
        source.execute("INSERT INTO orders VALUES (%s, %s, 800)", (100 + customer, customer))
        wait_for_pipeline(source)
        source.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        wait_for_copy(source, copy, "orders")
        wait_for_pipeline(copy)


SALES = """
    CREATE TABLE shops (id int PRIMARY KEY, factor int);
    CREATE TABLE sales (month int, shop int, amount int, PRIMARY KEY (month, shop))"""
HISTORY = """
    CREATE DYNAMIC TABLE monthly SCHEDULER = DISABLE IMMUTABLE WHERE (month < 3) AS
        SELECT month, sum(amount * factor) FROM {} LEFT JOIN shops ON id = shop GROUP BY 1"""
COPIED = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate IN ('s', 'r')"


def publish_history(pair):
    pair.source.execute(f"""{SALES};
        INSERT INTO shops VALUES (1, 10);
        INSERT INTO sales VALUES (1, 1, 4), (3, 1, 5);
        CREATE PUBLICATION p FOR TABLE shops, sales""")
    pair.copy.execute(f"""
        CREATE EXTENSION dynamic_table;
        {SALES} PARTITION BY RANGE (month);
        CREATE TABLE all_sales PARTITION OF sales DEFAULT;
        CREATE DYNAMIC TABLE upstream SCHEDULER = DISABLE AS TABLE sales""")


def start_subscription(pair):
    pair.copy.execute(
        f"CREATE SUBSCRIPTION {pair.name} CONNECTION %s PUBLICATION p WITH (enabled = false)",
        (pair.publisher.conninfo(pair.name),),
    )


def check_history(pair):
    """It is computed from all that was copied, and frozen from then on."""
    wait_until(lambda: pair.copy.value(COPIED) == 2, "the initial copy")
    refresh = "ALTER DYNAMIC TABLE upstream REFRESH; ALTER DYNAMIC TABLE monthly REFRESH"
    pair.copy.execute(refresh)
    pair.source.execute("DELETE FROM sales")
    wait_for_copy(pair.source, pair.copy, "sales")
    pair.copy.execute(refresh)
    assert pair.copy.rows("TABLE monthly") == [(1, 40)]


@pytest.mark.parametrize("source", ["sales", "all_sales", "upstream"])
def test_history_is_copied_between_two_refreshes(pair, source):
    publish_history(pair)
    pair.copy.execute(HISTORY.format(source))
    start_subscription(pair)
    pair.copy.execute(f"ALTER SUBSCRIPTION {pair.name} ENABLE")
    if source == "upstream":
        wait_until(lambda: pair.copy.value(COPIED) == 2, "the initial copy")
        pair.copy.execute("ALTER DYNAMIC TABLE monthly REFRESH")
    check_history(pair)


@pytest.mark.parametrize("created_first", [True, False])
def test_history_waits_for_the_last_source(pair, created_first):
    publish_history(pair)
    copy = pair.copy
    if created_first:
        copy.execute(HISTORY.format("sales"))
    else:
        copy.execute("CREATE DYNAMIC TABLE captured SCHEDULER = DISABLE AS TABLE shops")
    start_subscription(pair)
    with closing(client.connect(pair.subscriber, pair.name)) as blocker:
        blocker.execute("BEGIN; LOCK shops IN SHARE MODE")
        copy.execute(f"ALTER SUBSCRIPTION {pair.name} ENABLE")
        wait_for_copy(pair.source, copy, "sales")
        if not created_first:
            copy.execute(HISTORY.format("sales"))
        for _ in range(2):
            copy.execute("ALTER DYNAMIC TABLE monthly REFRESH")
        assert (
            copy.rows("SELECT sum, dynamic_table.is_frozen(m) FROM monthly m")
            == [(None, False)] * 2
        )
    check_history(pair)


def test_apply_worker_cannot_write_a_dynamic_table_that_took_a_name(pair):
    source, copy = pair.source, pair.copy
    for db in (source, copy):
        db.execute(f"{ORDERS}; CREATE TABLE ids (id int PRIMARY KEY)")
    pair.subscribe("ALL TABLES")
    wait_until(lambda: copy.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"))
    source.execute("INSERT INTO ids VALUES (1)")
    wait_for_copy(source, copy, "ids")

    copy.execute("""
        CREATE EXTENSION dynamic_table;
        DROP TABLE ids;
        CREATE DYNAMIC TABLE ids SCHEDULER = DISABLE AS SELECT id FROM orders""")
    source.execute(f"INSERT INTO ids VALUES (2); {FILL}")
    wait_for_copy(source, copy, "orders")
    assert copy.rows("TABLE ids") == []
    assert 'cannot change dynamic table "ids"' in pair.subscriber.log()

    # Under this setting the trigger fires for a refresh too.
    copy.execute("SET session_replication_role = replica; ALTER DYNAMIC TABLE ids REFRESH")
    assert copy.rows_that_differ("ids", "SELECT id FROM orders") == 0
    copy.execute("DROP TRIGGER dynamic_table_guard ON ids")
    assert copy.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'ids'::regclass") == []
