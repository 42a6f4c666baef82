"""Measures what partitions cost: DDL on one of many, the refresh after it, and small refreshes.

The source has a partition for each day. The first few have many rows, and the others few.
"""

import argparse
import statistics
import sys
from datetime import date, timedelta

from client import Session, create_database
from measure import SETTINGS, at_most, require_equal, serve, timed
from server import private_installation

FIRST_DAY = date(2020, 1, 1)
LARGE_PARTITIONS = 4
SMALL_ROWS = 500
REPEATS = 21
MAX_LOCKS = 10
QUERIES = {
    "by_kind": "SELECT kind, sum(amount) FROM events GROUP BY 1",
    "by_day": "SELECT day, kind, sum(amount) FROM events GROUP BY 1, 2",
    "recent": "SELECT kind, sum(amount) FROM events WHERE day >= '2020-02-01' GROUP BY 1",
    "joined": "SELECT n.note, e.amount FROM notes n JOIN events e USING (day, id)",
}
LOCKED = """SELECT count(DISTINCT relation) FROM pg_locks JOIN pg_inherits ON inhrelid = relation
            WHERE pid = pg_backend_pid() AND inhparent = 'events'::regclass"""


def day(number: int) -> str:
    return f"date '{FIRST_DAY + timedelta(number)}'"


def bound(number: int) -> str:
    return f"FOR VALUES FROM ({day(number)}) TO ({day(number + 1)})"


def fill(db: Session, table: str, number: int, rows: int) -> None:
    db.execute(f"""INSERT INTO {table}
        SELECT {day(number)}, i, i % 10, i % 97 FROM generate_series(1, {rows}) i""")


def load(db: Session, options: argparse.Namespace) -> None:
    db.execute("""
        CREATE TABLE events (day date, id int, kind int, amount int, PRIMARY KEY (day, id))
            PARTITION BY RANGE (day);
        CREATE TABLE notes (day date, id int, note text, PRIMARY KEY (day, id))""")
    for number in range(options.partitions):
        db.execute(f"CREATE TABLE e{number} PARTITION OF events {bound(number)}")
        fill(db, f"e{number}", number, options.rows if number < LARGE_PARTITIONS else SMALL_ROWS)
    db.execute("INSERT INTO notes SELECT day, id, 'first' FROM events WHERE id = 1")
    db.execute("VACUUM ANALYZE")
    for name, query in QUERIES.items():
        db.execute(f"CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE AS {query}")


def refresh(db: Session, name: str) -> float:
    milliseconds = timed(db, f"SELECT dynamic_table.refresh('{name}')")
    if db.last_refresh_action(name) not in ("INCREMENTAL", "NO_DATA"):
        sys.exit(f"{name} was rebuilt")
    return milliseconds


def small_refreshes(db: Session) -> bool:
    times: dict[str, list[float]] = {name: [] for name in QUERIES}
    locks = 0
    for i in range(REPEATS + 1):
        db.execute(f"""INSERT INTO events VALUES ({day(40 + i)}, -1, 1, 1);
                       INSERT INTO notes VALUES ({day(80 + i)}, 2, 'later')""")
        for name in QUERIES:
            if i < REPEATS:
                times[name].append(refresh(db, name))
                continue
            with db.transaction():
                refresh(db, name)
                locks = max(locks, db.value(LOCKED))
    print("one row: " + ", ".join(f"{n} {statistics.median(t):.1f} ms" for n, t in times.items()))
    return at_most("partitions that a small refresh locks", locks, MAX_LOCKS)


def ddl(db: Session, options: argparse.Namespace) -> None:
    last = options.partitions
    db.execute(f"""CREATE TABLE loaded (LIKE events INCLUDING INDEXES,
                       CHECK (day >= {day(last + 1)} AND day < {day(last + 2)}))""")
    fill(db, "loaded", last + 1, options.rows)
    statements = {
        "create": f"CREATE TABLE empty PARTITION OF events {bound(last)}",
        "attach": f"ALTER TABLE events ATTACH PARTITION loaded {bound(last + 1)}",
        "detach": "ALTER TABLE events DETACH PARTITION e0",
        "truncate": "TRUNCATE e1",
        "drop": "DROP TABLE e2",
    }
    for what, statement in statements.items():
        own = timed(db, statement)
        after = ", ".join(f"{name} {refresh(db, name):.0f} ms" for name in QUERIES)
        print(f"{what}: {own:.1f} ms; then {after}", flush=True)
    rebuilds = []
    for name, query in QUERIES.items():
        require_equal(db, name, query)
        milliseconds = timed(db, f"ALTER DYNAMIC TABLE {name} REFRESH MODE FULL")
        rebuilds.append(f"{name} {milliseconds:.0f} ms")
    print(f"rebuild: {', '.join(rebuilds)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=200_000, help="in each large partition")
    options = parser.parse_args()
    settings = {**SETTINGS, "shared_buffers": "1GB", "max_locks_per_transaction": "256"}
    with (
        private_installation() as installation,
        serve(installation, settings) as server,
        create_database(server, "bench") as db,
    ):
        load(db, options)
        is_met = small_refreshes(db)
        ddl(db, options)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
