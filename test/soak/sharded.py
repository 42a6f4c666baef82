"""Tables over two shards, while the shards, the coordinator and their connections are killed.

Each transaction changes an account and the ledger of one shard by the same amount. So their sums
agree as long as each shard is read at one snapshot, and no change is lost or repeated.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import cycle

import psycopg

from client import Session, connect, wait_until
from server import PORT, Installation, Server

SHARDS = 2
ACCOUNTS = 200
SOURCES = {"accounts": "id int, region int, balance bigint", "ledger": "id int, amount int"}
TABLES = {
    "by_region": "SELECT region, sum(balance), max(balance) FROM accounts GROUP BY region",
    "entries": "SELECT region, amount FROM accounts JOIN ledger USING (id) WHERE amount > 1",
    "balanced": """
        SELECT (SELECT sum(balance) FROM accounts) AS held,
            (SELECT coalesce(sum(amount), 0) FROM ledger) AS entered""",
}
ENTER = """
    INSERT INTO ledger VALUES ({id}, {amount});
    UPDATE accounts SET balance = balance + {amount}, region = (region + 1) % 5 WHERE id = {id}"""
STRIKE = "DELETE FROM ledger WHERE id = {id}; UPDATE accounts SET balance = 0 WHERE id = {id}"
FETCHING = """
    SELECT pid FROM pg_stat_activity
    WHERE application_name = 'dynamic_table' AND state = 'active' AND query ~ 'fetch_fragments'"""

# A rebuild would hide a lost change.
REBUILDS = """
    SELECT name, action_reason FROM dynamic_table.refresh_history
    WHERE state = 'SUCCEEDED' AND refresh_trigger <> 'CREATION'
        AND refresh_action NOT IN ('INCREMENTAL', 'NO_DATA')"""


def create_shard(db: Session, number: int, shard: Server) -> None:
    first = number * ACCOUNTS
    db.execute(f"""
        CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{shard.folder}', port '{PORT}', dbname 'postgres');
        CREATE USER MAPPING FOR CURRENT_USER SERVER s{number}""")
    with connect(shard) as session:
        session.execute("CREATE EXTENSION dynamic_table")
        for name, columns in SOURCES.items():
            session.execute(f"CREATE TABLE {name} ({columns}); CREATE INDEX ON {name} (id)")
            db.execute(f"""
                CREATE FOREIGN TABLE {name}_{number} PARTITION OF {name}
                FOR VALUES FROM ({first}) TO ({first + ACCOUNTS})
                SERVER s{number} OPTIONS (table_name '{name}')""")
        session.execute(f"""
            INSERT INTO accounts SELECT {first} + i, 0, 0
            FROM generate_series(0, {ACCOUNTS - 1}) i""")


def create_tables(coordinator: Server, shards: list[Server]) -> None:
    with connect(coordinator) as db:
        db.execute("CREATE EXTENSION dynamic_table; CREATE EXTENSION postgres_fdw")
        for name, columns in SOURCES.items():
            db.execute(f"CREATE TABLE {name} ({columns}) PARTITION BY RANGE (id)")
        for number, shard in enumerate(shards):
            create_shard(db, number, shard)
        for name, query in TABLES.items():
            db.execute(f"""
                CREATE DYNAMIC TABLE {name} TARGET_LAG = '200 ms' REFRESH_MODE = INCREMENTAL
                AS {query}""")


class Soak:
    def __init__(self, coordinator: Server, shards: list[Server], seed: int, pause: float) -> None:
        self.coordinator, self.shards, self.pause = coordinator, shards, pause
        self.rng = random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.problems: list[str] = []
        self.stopping = threading.Event()

    def repeat(self, server: Server, task: Callable[[Session], None]) -> None:
        while not self.stopping.is_set():
            try:
                with closing(connect(server)) as db:
                    while not self.stopping.wait(self.pause):
                        task(db)
            except Exception as error:
                # Only the loss of the session itself is excused, which has no SQLSTATE or 57P0x.
                state = getattr(error, "sqlstate", None) or "57P0"
                if not isinstance(error, psycopg.OperationalError) or not state.startswith("57P0"):
                    self.problems.append(repr(error))
                    return
                time.sleep(0.05)

    def writer(self, number: int) -> Callable[[Session], None]:
        rng = random.Random(self.rng.random())

        def write(db: Session) -> None:
            template = rng.choices([ENTER, STRIKE], [3, 1])[0]
            account = number * ACCOUNTS + rng.randrange(ACCOUNTS)
            db.execute(template.format(id=account, amount=rng.randint(1, 3)))
            self.counts["transactions on shards"] += 1

        return write

    def read(self, db: Session) -> None:
        [(held, entered)] = db.rows("TABLE balanced")
        assert held == entered, f"the shards hold {held}, but {entered} was entered"
        self.counts["reads across shards"] += 1

    def catch_a_fetch(self, shard: Server, action: str = "true") -> bool:
        deadline = time.monotonic() + 2
        with connect(shard) as db:
            while time.monotonic() < deadline:
                if db.rows(f"SELECT {action} FROM ({FETCHING}) busy"):
                    return True
                time.sleep(0.001)
        return False

    def kill_a_shard(self, shard: Server) -> bool:
        self.catch_a_fetch(shard)
        shard.crash_restart()
        return True

    def kill_the_coordinator(self, shard: Server) -> bool:
        self.catch_a_fetch(shard)
        self.coordinator.crash_restart()
        return True

    def cut_a_connection(self, shard: Server) -> bool:
        return self.catch_a_fetch(shard, "pg_terminate_backend(pid)")

    def catch_up(self) -> None:
        behind = "SELECT FROM dynamic_table.tables WHERE data_timestamp < %s"
        with connect(self.coordinator) as db:
            now = db.value("SELECT clock_timestamp()")
            wait_until(lambda: not db.rows(behind, now), "the scheduler", timeout=90)
            self.problems += [f"{name} was rebuilt: {why}" for name, why in db.rows(REBUILDS)]

    def run(self, seconds: float) -> None:
        tasks = [(shard, self.writer(number)) for number, shard in enumerate(self.shards)]
        threads = [
            threading.Thread(target=self.repeat, args=task, daemon=True)
            for task in [*tasks, (self.coordinator, self.read)]
        ]
        for thread in threads:
            thread.start()
        faults = [self.kill_a_shard, self.kill_the_coordinator, self.cut_a_connection]
        end = time.monotonic() + seconds
        try:
            for turn, fault in enumerate(cycle(faults)):
                if self.problems or (time.monotonic() > end and turn >= len(faults)):
                    break
                self.counts[fault.__name__.replace("_", " ")] += fault(self.rng.choice(self.shards))
                self.catch_up()
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join(60)
        self.catch_up()
        with connect(self.coordinator) as db:
            wrong = [name for name, query in TABLES.items() if db.rows_that_differ(name, query)]
        self.problems += [f"{name} is wrong" for name in wrong]


def soak_shards(installation: Installation, seconds: float, seed: int, pause: float) -> list[str]:
    """Returns the problems."""
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(installation)) for _ in range(1 + SHARDS)]
        coordinator, *shards = servers
        create_tables(coordinator, shards)
        soak = Soak(coordinator, shards, seed, pause)
        soak.run(seconds)
        for name, count in soak.counts.items():
            print(f"{name:32}{count:10,}")
        return soak.problems + [line for server in servers for line in server.take_log_problems()]
