"""Times an incremental refresh of a join with an aggregate after a small change.

It is compared with REFRESH MATERIALIZED VIEW, and with itself over a smaller table. Both sizes
have the same groups, so a refresh that rereads the groups it touches will not scale. Each round
inserts, updates and deletes orders scattered over the table. Rounds alternate between the sizes,
so that noise falls on both. Times are medians after a warm-up round, durable commit included.
"""

import argparse
import random
import statistics
import sys

from client import Session, create_database
from measure import at_least, at_most, serve, timed
from server import private_installation

SETTINGS = {"fsync": "on", "shared_buffers": "1GB", "work_mem": "64MB", "max_wal_size": "8GB"}

SCHEMA = """
    CREATE TABLE customers AS
        SELECT id, id % 1000 AS district FROM generate_series(1, {customers}) id;
    CREATE TABLE orders AS
        SELECT id, 1 + abs(hashint4(id) % {customers}) AS customer_id,
               (id % 10000 / 100.0)::numeric(10, 2) AS amount
        FROM generate_series(1, {orders}) id;
    ALTER TABLE customers ADD PRIMARY KEY (id);
    ALTER TABLE orders ADD PRIMARY KEY (id);
    CREATE INDEX ON orders (customer_id)"""
QUERY = """
    SELECT c.district, count(*) AS orders, sum(o.amount) AS revenue, avg(o.amount) AS mean
    FROM orders o JOIN customers c ON c.id = o.customer_id
    GROUP BY c.district"""
# Negating the id of an order gives a new one.
CHANGES = [
    "INSERT INTO orders SELECT -id, customer_id, amount FROM orders WHERE id = ANY (%s)",
    "UPDATE orders SET amount = amount + 1 WHERE id = ANY (%s)",
    "DELETE FROM orders WHERE id = ANY (%s)",
]


class Shop:
    """One size of the data, in a database of its own."""

    def __init__(self, db: Session, orders: int, rounds: int, changes: int) -> None:
        self.db = db
        self.orders = orders
        ids = random.Random(0).sample(range(1, orders + 1), rounds * changes)
        self.batches = [ids[number::rounds] for number in range(rounds)]
        self.incremental_ms: list[float] = []
        self.matview_ms: list[float] = []
        db.execute(SCHEMA.format(orders=orders, customers=max(orders // 100, 1)))
        db.execute("VACUUM ANALYZE")
        db.execute(f"CREATE MATERIALIZED VIEW recomputed AS {QUERY}")
        db.execute(
            "CREATE DYNAMIC TABLE maintained SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL"
            f" AS {QUERY}"
        )
        db.execute("CHECKPOINT")

    def run_round(self) -> None:
        self._change(self.batches.pop())
        self.incremental_ms.append(timed(self.db, "ALTER DYNAMIC TABLE maintained REFRESH"))
        self.matview_ms.append(timed(self.db, "REFRESH MATERIALIZED VIEW recomputed"))
        if (action := self.db.last_refresh_action("maintained")) != "INCREMENTAL":
            sys.exit(f"a refresh over {self.orders:,} rows was {action}, not INCREMENTAL")
        if differing := self.db.rows_that_differ("maintained", "TABLE recomputed"):
            sys.exit(f"a refresh over {self.orders:,} rows left {differing} rows wrong")

    def _change(self, batch: list[int]) -> None:
        with self.db.transaction():
            for number, statement in enumerate(CHANGES):
                ids = batch[number :: len(CHANGES)]
                if self.db.execute(statement, [ids]).rowcount != len(ids):
                    sys.exit(f"{statement} did not change {len(ids)} rows")


def median(times: list[float]) -> float:
    """Leaves out the warm-up round."""
    return statistics.median(times[1:])


def describe(times: list[float]) -> str:
    return f"{median(times):.1f} ({min(times[1:]):.1f} to {max(times[1:]):.1f})"


def report(large: Shop, small: Shop) -> bool:
    """Prints the figures and returns whether they meet the targets."""
    print(f"\n{'rows':>10}  {'incremental refresh, ms':28}REFRESH MATERIALIZED VIEW, ms")
    for shop in (large, small):
        print(f"{shop.orders:10,}  {describe(shop.incremental_ms):28}{describe(shop.matview_ms)}")
    speedup = median(large.matview_ms) / median(large.incremental_ms)
    growth = median(large.incremental_ms) / median(small.incremental_ms)
    fast = at_least("times as fast as the materialized view", speedup, 50)
    return at_most("times as long as over the smaller table", growth, 2) and fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="orders in the large table")
    parser.add_argument("--small-rows", type=int, default=500_000, help="orders in the small one")
    parser.add_argument("--changes", type=int, default=1000, help="rows changed in each round")
    parser.add_argument("--rounds", type=int, default=7, help="rounds after the warm-up")
    options = parser.parse_args()
    rounds = options.rounds + 1
    if options.rounds < 1 or options.changes < 1:
        parser.error("--rounds and --changes must be positive")
    if rounds * options.changes > min(options.rows, options.small_rows):
        parser.error("each table needs a row for every change of every round")

    with private_installation() as installation, serve(installation, SETTINGS) as server:
        print(f"{options.changes:,} changed rows, median of {options.rounds} rounds", flush=True)
        large, small = (
            Shop(create_database(server, name), orders, rounds, options.changes)
            for name, orders in (("large", options.rows), ("small", options.small_rows))
        )
        for _ in range(rounds):
            large.run_round()
            small.run_round()

    met = report(large, small)
    sizes = ("rows", "small_rows", "changes")
    if any(getattr(options, size) != parser.get_default(size) for size in sizes):
        print("The targets hold for the default sizes, so this run is not judged by them.")
        return 0
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
