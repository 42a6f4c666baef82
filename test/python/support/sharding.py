"""A coordinator whose table `orders` has a foreign partition on each of some shards."""

import itertools
from contextlib import ExitStack, closing, contextmanager

import client
from refreshing import refresh
from server import Server

COLUMNS = "id int, customer int, amount numeric, note text"
TOTALS = "SELECT customer, count(*), sum(amount), max(amount) FROM orders GROUP BY customer"
LARGE = "SELECT id, note FROM orders WHERE amount > 50"
FILL = "INSERT INTO orders SELECT i, i % 7, i % 100, 'n' || i FROM generate_series(1, {}) i"
WRITE = """
    UPDATE orders SET amount = amount + 40 WHERE id % 11 = 0;
    DELETE FROM orders WHERE id = (SELECT min(id) FROM orders);
    INSERT INTO orders SELECT id + 100000, 9, 77, 'new' FROM orders ORDER BY id DESC LIMIT 1"""

TEMPLATE = "blank_shard"

names = (f"sharded_{number}" for number in itertools.count(1))


@contextmanager
def shard_server(installation, settings=None):
    with Server(installation, settings) as server:
        client.create_database(server, TEMPLATE).close()
        with client.connect(server) as admin:
            admin.execute(f"ALTER DATABASE {TEMPLATE} ALLOW_CONNECTIONS false")
        yield server
        assert server.take_log_problems() == []


def drop_database(server, name):
    with client.connect(server) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Cluster:
    """Shard N is the foreign server sN, and `shards[N]` a session on it."""

    def __init__(self, stack, server, db, servers, rows):
        self.stack, self.server, self.db, self.servers = stack, server, db, list(servers)
        self.name = next(names)
        self.shards = []
        db.execute(f"""
            CREATE EXTENSION postgres_fdw;
            CREATE TABLE orders ({COLUMNS}) PARTITION BY HASH (id)""")
        for number, shard in enumerate(servers):
            with client.connect(shard) as admin:
                admin.execute(f"CREATE DATABASE {self.database(number)} TEMPLATE {TEMPLATE}")
            stack.callback(drop_database, shard, self.database(number))
            self.shards.append(self.keep(client.connect(shard, self.database(number))))
            self.shards[-1].execute(f"CREATE TABLE orders ({COLUMNS})")
            db.execute(f"""
                CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                    host '{shard.folder}', port '{db.info.port}', dbname '{self.database(number)}');
                CREATE USER MAPPING FOR CURRENT_USER SERVER s{number};
                CREATE FOREIGN TABLE orders_{number} PARTITION OF orders
                    FOR VALUES WITH (MODULUS {len(servers)}, REMAINDER {number})
                    SERVER s{number} OPTIONS (table_name 'orders', batch_size '1000')""")
        db.execute(FILL.format(rows))

    def database(self, number):
        return f"{self.name}_{number}"

    def keep(self, session):
        return self.stack.enter_context(closing(session))

    def reconnect(self, number):
        self.shards[number] = self.keep(client.connect(self.servers[number], self.database(number)))

    def write(self):
        for shard in self.shards:
            shard.execute(WRITE)

    def check(self, action="INCREMENTAL", query=TOTALS, name="result", db=None):
        db = db or self.db
        assert refresh(db, name) == action, last_reason(db, name)
        assert db.rows_that_differ(name, query) == 0

    def fragments(self):
        return [
            shard.value("SELECT count(*) FROM dynamic_table.fragments") for shard in self.shards
        ]

    def is_clean(self):
        left = """
            SELECT FROM dynamic_table.fragments UNION ALL SELECT FROM pg_trigger
            WHERE tgrelid = 'orders'::regclass
            UNION ALL SELECT FROM pg_class WHERE relname ~ '^dt_[0-9]'"""
        return not any(shard.rows(left) for shard in self.shards)


@contextmanager
def cluster_of(server, db, servers, rows=300):
    with ExitStack() as stack:
        yield Cluster(stack, server, db, servers, rows)


def last_reason(db, name="result"):
    latest = """
        SELECT action_reason FROM dynamic_table.refresh_history
        WHERE relid = %s::regclass ORDER BY refresh_version DESC LIMIT 1"""
    return db.value(latest, name)


def mode(db, name="result"):
    query = "SELECT refresh_mode, refresh_mode_reason FROM dynamic_table.tables WHERE name = %s"
    return db.rows(query, name)[0]
