"""Dynamic tables over the distributed and reference tables of Citus, where it is installed."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from psycopg import errors

import client
import manual
from citus_cluster import address, cluster
from sharded_copies import fragments
from test_doc_examples import run
from test_queries import QUERIES, SCHEMA, STEPS
from test_split_queries import EVERY, check_through_steps, is_valid_over_copies

TABLES = """
    CREATE TYPE state AS ENUM ('open', 'paid');
    CREATE TABLE orders (
        id int, customer int, product int, state state, amount numeric, note text,
        PRIMARY KEY (customer, id));
    CREATE TABLE customers (id int PRIMARY KEY, name text, region text);
    CREATE TABLE products (id int PRIMARY KEY, category text);
    SELECT create_distributed_table('orders', 'customer'),
           create_distributed_table('customers', 'id'), create_reference_table('products');
    INSERT INTO customers SELECT i, 'c' || i, 'r' || i % 3 FROM generate_series(1, 20) i;
    INSERT INTO products SELECT i, 'k' || i % 2 FROM generate_series(1, 5) i;
    INSERT INTO orders SELECT i, i % 22, i % 6, (enum_range(NULL::state))[1 + i % 2], i * 1.5, 'n'
    FROM generate_series(1, 400) i"""
TOTALS = """
    SELECT region, category, count(*) AS orders, sum(amount), avg(amount), max(upper(name))
    FROM orders o JOIN customers c ON c.id = o.customer LEFT JOIN products p ON p.id = o.product
    WHERE state = 'paid' GROUP BY 1, 2"""
ROWS = "SELECT id, amount FROM orders WHERE amount > 30"
WRITE = "UPDATE orders SET amount = amount + 1 WHERE id % 7 = 0"


@pytest.fixture(scope="module")
def servers(installation):
    with cluster(installation) as servers:
        yield servers


@pytest.fixture
def db(servers):
    """A session on the coordinator, whose schema "public" has the tables."""
    with closing(client.connect(servers[0])) as db:
        db.execute("SET statement_timeout = '30s'")
        db.execute(TABLES)
        yield db
    with closing(client.connect(servers[0])) as db:
        db.execute("SET statement_timeout = '30s'")
        db.execute("DROP SCHEMA IF EXISTS sharded CASCADE")
        db.execute("DROP SCHEMA public CASCADE")
        db.execute("CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC")
    for server in servers:
        assert not server.take_log_problems(), server.log_tail()


def create(db, table="totals", query=TOTALS, options="SCHEDULER = DISABLE"):
    db.execute(f"CREATE DYNAMIC TABLE {table} {options} REFRESH_MODE = INCREMENTAL AS {query}")


def check(db, table="totals", query=TOTALS):
    """Refreshes the table, and returns the action."""
    db.execute(f"ALTER DYNAMIC TABLE {table} REFRESH")
    assert db.rows_that_differ(table, query) == 0
    return db.last_refresh_action(table)


def on_workers(servers, query):
    values = []
    for worker in servers[1:]:
        with closing(client.connect(worker)) as session:
            session.execute("SET citus.show_shards_for_app_name_prefixes = '*'")
            values.append(session.value(query))
    return values


def first_shard(db):
    """Its id, its node's id, and that of the other worker."""
    return db.rows("""
        SELECT shardid, n.nodeid, other.nodeid
        FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
        JOIN pg_dist_node n USING (groupid)
        JOIN pg_dist_node other ON other.groupid NOT IN (0, n.groupid)
        WHERE logicalrelid = 'orders'::regclass ORDER BY shardminvalue::int LIMIT 1""")[0]


def move(db, mode):
    db.execute("SELECT citus_move_shard_placement(%s, %s, %s, %s)", [*first_shard(db), mode])


def split(db, mode):
    shard, node, other = first_shard(db)
    db.execute(
        "SELECT citus_split_shard_by_split_points(%s, '{-1600000000}', ARRAY[%s, %s], %s)",
        [shard, node, other, mode],
    )


def test_workers_join_and_aggregate(db):
    create(db)
    [fragment] = fragments(db, "totals")
    assert fragment.startswith(
        "partial aggregates of public.orders joined to public.customers joined to public.products"
    )
    assert check(db) == "NO_DATA"
    for write in (
        WRITE,
        "UPDATE customers SET region = 'new' WHERE id < 5",
        "UPDATE products SET category = 'other' WHERE id = 3",
        "DELETE FROM orders WHERE customer = 3",
        "INSERT INTO orders SELECT id + 1000, customer, product, 'paid', 1 FROM orders",
    ):
        db.execute(write)
        assert check(db) == "INCREMENTAL", write
    db.execute("TRUNCATE orders")
    assert check(db) == "REINITIALIZE"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT category, count(*) FROM products GROUP BY 1",
        "SELECT p.id, count(o.id) FROM products p LEFT JOIN orders o ON product = p.id GROUP BY 1",
        "SELECT c.id, name, sum(amount) FROM customers c JOIN orders ON customer = c.id GROUP BY 1",
    ],
    ids=["reference_once", "preserved_reference", "grouped_key"],
)
def test_queries(db, query):
    create(db, "result", query)
    db.execute(
        f"{WRITE}; DELETE FROM orders WHERE product = 2; INSERT INTO products VALUES (9, 'z')"
    )
    db.execute("UPDATE customers SET name = 'other' WHERE id = 4")
    assert check(db, "result", query) == "INCREMENTAL"


def test_an_extensions_equality_stays_its_own(db):
    db.execute("CREATE EXTENSION citext")
    db.execute("ALTER TABLE customers ALTER name TYPE citext")
    query = """
        SELECT count(*) FILTER (WHERE name IS DISTINCT FROM 'C1') AS others,
               count(nullif(name, 'C2')) AS kept, sum(CASE name WHEN 'C3' THEN id END) AS third,
               count(*) FILTER (WHERE name IN ('C4', 'C5')) AS listed
        FROM customers"""
    create(db, "result", query)
    assert db.rows("TABLE result") == [(19, 19, 3, 2)]


def test_the_queries_of_the_shop(db):
    db.execute("DROP TABLE orders, customers, products")
    db.execute(SCHEMA)
    db.execute("CREATE SCHEMA sharded")
    keys = {"sales": "customer", "returns": "sale", "customers": "id", "items": None}
    for table in keys:
        db.execute(f"CREATE TABLE sharded.{table} (LIKE {table})")
    db.execute("""
        SELECT create_distributed_table('sharded.sales', 'id'),
               create_distributed_table('sharded.customers', 'id'),
               create_reference_table('sharded.items'),
               create_reference_table('sharded.returns')""")
    queries = {
        f"q{number}": query
        for number, (recomputed, since, query) in enumerate(case.values for case in QUERIES)
        if number % EVERY == 0 and not (recomputed or since or "caseless" in query)
        if is_valid_over_copies(db, query)
    }
    assert check_through_steps(db, keys, queries, STEPS) == {}


@pytest.mark.parametrize("mode", ["block_writes", "force_logical"])
@pytest.mark.parametrize("change", [move, split])
def test_a_moved_or_split_shard_is_noticed(servers, db, change, mode):
    create(db)
    create(db, "large", ROWS)
    with closing(client.connect(servers[0])) as other:
        db.execute(WRITE)
        change(other, mode)
        db.execute(WRITE)
        assert check(db) == check(db, "large", ROWS) == "INCREMENTAL"

        other.execute("CALL citus_cleanup_orphaned_resources()")
        assert other.value("SELECT count(*) FROM pg_dist_cleanup") == 0
    db.execute(WRITE)
    assert check(db) == check(db, "large", ROWS) == "INCREMENTAL"


def test_a_shard_moves_away_and_back(db):
    create(db)
    for _ in range(2):
        db.execute(WRITE)
        move(db, "block_writes")
        db.execute("CALL citus_cleanup_orphaned_resources()")
    check(db)
    db.execute(WRITE)
    assert check(db) == "INCREMENTAL"


def test_a_move_overtakes_a_refresh(servers, db):
    create(db)
    db.execute(WRITE)
    shard = db.value("""
        SELECT shard_name(logicalrelid, shardid) FROM pg_dist_shard
        WHERE logicalrelid = 'products'::regclass""")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with (
        ThreadPoolExecutor() as pool,
        closing(client.connect(servers[0])) as mover,
        closing(client.connect(servers[1])) as worker,
    ):
        worker.execute(f"SET citus.enable_manual_changes_to_shards = on; BEGIN; LOCK {shard}")
        refresh = pool.submit(db.execute, "ALTER DYNAMIC TABLE totals REFRESH")
        client.wait_until(lambda: worker.value(waiting), "the refresh to reach the worker")
        move(mover, "block_writes")
        mover.execute(WRITE)
        worker.execute("COMMIT")
        with pytest.raises(errors.SerializationFailure):
            refresh.result()
    assert check(db) == "INCREMENTAL"


def test_the_scheduler_follows_shards_that_move_under_writes(servers, db):
    create(db, options="TARGET_LAG = '1 second'")
    done = Event()

    def write():
        with closing(client.connect(servers[0])) as session:
            for customer in itertools.cycle(range(22)):
                if done.is_set():
                    return
                session.execute(
                    f"UPDATE orders SET amount = amount + 1 WHERE customer = {customer}"
                )

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            move(db, "force_logical")
            split(db, "block_writes")
        finally:
            done.set()
        writer.result()
    client.wait_until(lambda: db.rows_that_differ("totals", TOTALS) == 0, "the table to catch up")


def test_migrations_of_a_source_still_work(db):
    create(db)
    for statement in (
        "ALTER TABLE orders ADD extra int DEFAULT 1",
        "ALTER TABLE orders DROP note",
        "ALTER TABLE orders ALTER amount TYPE numeric(12, 2)",
        "ALTER TABLE orders RENAME product TO item",
        "ALTER TABLE orders RENAME item TO product",
        "CREATE INDEX CONCURRENTLY by_product ON orders (product)",
        "VACUUM FULL orders",
        "ALTER TABLE orders RENAME TO former",
        "ALTER TABLE former RENAME TO orders",
        "ALTER TYPE state ADD VALUE 'void'",
    ):
        db.execute(statement)
        if not statement.endswith(("TO item", "TO former")):
            db.execute(WRITE)
            check(db)
    db.execute(WRITE)
    assert check(db) == "INCREMENTAL"
    db.execute("DROP TABLE orders CASCADE")
    assert not [notice for notice in db.notices if "could not" in notice]


def test_dropping_the_table_clears_the_workers(servers, db):
    triggers = """
        SELECT count(*) FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
        WHERE pronamespace::regnamespace::text ^@ 'dynamic_table'
            AND tgrelid::regclass::text ~ '^(orders|customers|products)'"""
    create(db)
    assert all(on_workers(servers, triggers))
    db.execute("DROP DYNAMIC TABLE totals")
    assert on_workers(servers, triggers) == [0, 0]


def test_the_next_call_drops_the_fragments_of_a_failed_creation(servers, db):
    count = "SELECT count(*) FROM dynamic_table.fragments WHERE query ~ '4321'"
    with pytest.raises(errors.DivisionByZero):
        create(db, "result", "SELECT sum(4321 / (id - 1)) FROM orders")
    assert all(on_workers(servers, count))
    create(db)
    assert on_workers(servers, count) == [0, 0]


def test_an_unreachable_worker_is_named(servers, db):
    create(db)
    db.execute(WRITE)
    before = db.rows("SELECT * FROM totals ORDER BY 1, 2")
    servers[2].kill()
    try:
        with pytest.raises(errors.ConnectionFailure, match=address(servers[2])[0]):
            db.execute("ALTER DYNAMIC TABLE totals REFRESH")
        assert db.rows("SELECT * FROM totals ORDER BY 1, 2") == before
    finally:
        servers[2].start()
    with closing(client.connect(servers[0])) as fresh:
        check(fresh)


def test_an_error_keeps_its_code(db):
    create(db, "result", "SELECT sum(100 / id) FROM orders")
    db.execute("INSERT INTO orders VALUES (0, 1)")
    with pytest.raises(errors.DivisionByZero):
        db.execute("ALTER DYNAMIC TABLE result REFRESH")


def test_a_large_answer_comes_in_pages(servers, db):
    db.execute("""
        INSERT INTO orders (id, customer, note)
        SELECT i, i, repeat(md5(i::text), 100) FROM generate_series(1000, 3000) i""")
    query = "SELECT id, note FROM orders"
    create(db, "result", query)
    assert db.rows_that_differ("result", query) == 0
    for worker in servers[1:]:
        assert list((worker.data / "base/pgsql_tmp").iterdir()) == []


def test_a_failed_command_leaves_no_pages(servers, db):
    relay = "SELECT dynamic_table.relay(%s)"
    pages = "SELECT repeat('x', 1100000) || 1 / ({} - i) FROM generate_series(1, 5) i".format
    assert db.value(relay, pages(5)) == "F22012division by zero"
    db.execute("SET temp_file_limit = '2MB'")
    assert db.value(relay, pages(9)).startswith("F53400")
    assert db.value("SELECT count(*) FROM pg_ls_tmpdir()") == 0

    db.execute("SET statement_timeout = '100ms'")
    with pytest.raises(errors.QueryCanceled):
        db.execute(relay, ["SELECT pg_sleep(30)"])


def test_workers_apply_the_owners_privileges(servers, db):
    db.execute("CREATE ROLE analyst LOGIN; GRANT CREATE ON SCHEMA public TO analyst")
    db.execute("GRANT SELECT, TRIGGER ON orders, customers, products TO analyst")
    with closing(client.connect(servers[0], user="analyst")) as analyst:
        create(analyst)
        db.execute(WRITE)
        assert check(analyst) == "INCREMENTAL"

        db.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
        db.execute("CREATE POLICY some_rows ON orders USING (id < 100)")
        analyst.execute(f"CREATE DYNAMIC TABLE visible SCHEDULER = DISABLE AS {ROWS}")
        db.execute(WRITE)
        assert check(analyst, "visible", ROWS) == "FULL"
        assert analyst.value("SELECT max(id) FROM visible") == 99


def test_partitioned_and_single_shard_tables(db):
    db.execute("""
        CREATE TABLE events (customer int, day int, amount int) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
        CREATE TABLE settings (factor int);
        SELECT create_distributed_table('events', 'customer'),
               create_distributed_table('settings', NULL);
        INSERT INTO settings VALUES (2);
        INSERT INTO events SELECT i, i % 10, i FROM generate_series(1, 50) i""")
    query = """
        SELECT day, total * factor
        FROM (SELECT day, sum(amount) AS total FROM events GROUP BY 1) e,
             (TABLE settings LIMIT 9) s"""
    create(db, "result", query)
    for step in (
        "CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20)",
        "INSERT INTO events SELECT i, 10 + i % 10, i FROM generate_series(1, 50) i",
        "UPDATE settings SET factor = 3",
        "DROP TABLE early",
    ):
        db.execute(step)
        assert check(db, "result", query) in ("INCREMENTAL", "NO_DATA"), step


@pytest.mark.parametrize("first", [WRITE, "TRUNCATE orders", "ALTER TABLE orders ADD extra int"])
def test_a_refresh_in_the_transaction_that_changed_a_source(db, first):
    create(db)
    with db.transaction():
        db.execute(first)
        check(db)
    check(db)
    db.execute("INSERT INTO orders VALUES (999, 1, 1, 'paid', 1)")
    assert check(db) == "INCREMENTAL"


def test_a_migration_distributes_a_table_and_reads_it(db):
    query = "SELECT count(*) FROM events"
    with db.transaction():
        db.execute("CREATE TABLE events (id int); SELECT create_distributed_table('events', 'id')")
        create(db, "result", query)
    check(db, "result", query)
    db.execute("INSERT INTO events VALUES (1)")
    assert check(db, "result", query) == "INCREMENTAL"


def test_the_manual(servers, db):
    run(servers[0], "postgres", manual.examples("citus"))
    db.execute("INSERT INTO catalog VALUES (1, 'toys'); INSERT INTO sales VALUES (1, 1, 5)")
    client.wait_until(lambda: db.rows("TABLE revenue") == [("toys", 5)], "the refresh")
