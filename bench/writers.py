"""Measures what dynamic tables cost the application that writes to their sources.

Bulk statements on a table with a primary key are timed with 0, 1 and 50 dynamic tables that read
all its columns and are not refreshed meanwhile. Then pgbench's TPC-B runs alone, and with two
dynamic tables at a lag of one second on the same cores. The variants take turns.
"""

import re
import statistics
import sys
from collections import defaultdict

from client import Session, create_database
from measure import at_least, at_most, require_equal, serve, timed
from server import Server, private_installation

ROWS = 300_000
ROUNDS = 5
CONSUMERS = (0, 1, 50)
BULK_TARGETS = {"INSERT": 1.3, "UPDATE": 1.3, "DELETE": 2.5, "COPY": 1.3}
NEW_ROWS = f"SELECT i, i % 1000, i / 100.0, 'row ' || i FROM generate_series(1, {ROWS}) i"

PGBENCH_ROUNDS = 15
PGBENCH_SECONDS = 3
PGBENCH_QUERIES = {
    "by_branch": "SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY bid",
    "by_teller": """
        SELECT tid, t.bid, count(*), sum(delta)
        FROM pgbench_history h JOIN pgbench_tellers t USING (tid) GROUP BY tid, t.bid""",
}


def bulk_writes(server: Server, db: Session) -> bool:
    file = server.folder / "rows.copy"
    db.execute(f"COPY ({NEW_ROWS}) TO '{file}'")
    for count in CONSUMERS:
        db.execute(f"CREATE TABLE t{count} (id int PRIMARY KEY, g int, v numeric, s text)")
        for n in range(count):
            db.execute(
                f"CREATE DYNAMIC TABLE d{count}_{n} SCHEDULER = DISABLE"
                f" AS SELECT * FROM t{count} WHERE g = {n}"
            )

    times = defaultdict(list)
    for number in range(ROUNDS):
        print(f"bulk writes, round {number + 1} of {ROUNDS}", flush=True)
        for count in CONSUMERS:
            times["INSERT", count].append(timed(db, f"INSERT INTO t{count} {NEW_ROWS}"))
            times["UPDATE", count].append(timed(db, f"UPDATE t{count} SET v = v + 1"))
            times["DELETE", count].append(timed(db, f"DELETE FROM t{count}"))
            db.execute(f"TRUNCATE t{count}")
            times["COPY", count].append(timed(db, f"COPY t{count} FROM '{file}'"))
            db.execute(f"TRUNCATE t{count}")

    verdicts = [
        at_most(
            f"{statement} under {count} dynamic tables, times plain",
            min(times[statement, count]) / min(times[statement, 0]),
            target,
        )
        for statement, target in BULK_TARGETS.items()
        for count in CONSUMERS[1:]
    ]
    return all(verdicts)


def throughput(server: Server, db: Session) -> float:
    report = server.run_as_owner(
        "pgbench", "-nMprepared", "-c4", f"-T{PGBENCH_SECONDS}", db.info.dbname
    )
    return float(re.findall(r"tps = ([\d.]+)", report)[0])


def transactions(server: Server) -> bool:
    """Many short turns, because the machine's speed drifts by more than the difference."""
    plain, maintained = create_database(server, "plain"), create_database(server, "maintained")
    for db in (plain, maintained):
        server.run_as_owner("pgbench", "-iqs", "10", db.info.dbname)
    for table, query in PGBENCH_QUERIES.items():
        maintained.execute(f"CREATE DYNAMIC TABLE {table} TARGET_LAG = '1 second' AS {query}")
    plain.execute("CHECKPOINT")

    shares = []
    for number in range(PGBENCH_ROUNDS):
        alone, beside = throughput(server, plain), throughput(server, maintained)
        print(f"pgbench, round {number + 1}: {alone:,.0f} and {beside:,.0f} a second", flush=True)
        shares.append(beside / alone)

        # What is left to refresh must not slow the plain run.
        for table, query in PGBENCH_QUERIES.items():
            maintained.execute(f"ALTER DYNAMIC TABLE {table} REFRESH")
            require_equal(maintained, table, query)
    return at_least("pgbench, share of plain throughput", statistics.median(shares), 0.9)


def main() -> int:
    with private_installation() as installation, serve(installation) as server:
        bulk = bulk_writes(server, create_database(server, "bulk"))
        small = transactions(server)
    return 0 if bulk and small else 1


if __name__ == "__main__":
    sys.exit(main())
