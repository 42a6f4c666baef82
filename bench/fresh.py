"""Times a fresh read against the defining query, and planning with fresh reads off.

The aggregate has 1,000 groups and as many pending changes. Planning is compared with a server that
has not loaded the library. The variants take turns, and times are medians.
"""

import argparse
import statistics
import sys

from client import Session, connect, create_database
from measure import SETTINGS, at_least, at_most, require_equal, serve, timed
from server import Installation, private_installation

AGGREGATE = "SELECT g, count(*) AS n, sum(v) AS total FROM events GROUP BY g"
PLANNING = """
    DO $$ BEGIN
        FOR i IN 1..2000 LOOP
            EXECUTE 'EXPLAIN SELECT * FROM a JOIN b USING (id) WHERE id = 1';
        END LOOP;
    END $$"""


def medians(variants: list[tuple[Session, str]], rounds: int) -> list[float]:
    times = [[timed(db, statement) for db, statement in variants] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def fresh_read(db: Session, rows: int) -> bool:
    db.execute(f"""
        CREATE TABLE events AS
            SELECT id, id % 1000 AS g, id % 977 AS v FROM generate_series(1, {rows}) id""")
    db.execute(f"CREATE DYNAMIC TABLE totals SCHEDULER = DISABLE AS {AGGREGATE}")
    db.execute("UPDATE events SET v = v + 1 WHERE id <= 1000")
    db.execute("VACUUM ANALYZE")
    db.execute("SET dynamic_table.max_staleness = 0")
    require_equal(db, "totals", AGGREGATE)
    query, fresh = medians([(db, AGGREGATE), (db, "TABLE totals")], 9)
    what = f"{rows:,} rows, query {query:.0f} ms, fresh read {fresh:.1f} ms, times faster"
    return at_least(what, query / fresh, 20)


def planning(installation: Installation, db: Session) -> bool:
    db.execute("RESET dynamic_table.max_staleness")
    with serve(installation, SETTINGS | {"shared_preload_libraries": ""}) as stock:
        sessions = [connect(stock), db]
        for session in sessions:
            session.execute(
                "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL)"
            )
        without, off = medians([(session, PLANNING) for session in sessions], 31)
    return at_most("planning with the setting off, times without the library", off / without, 1.03)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    with private_installation() as installation, serve(installation) as server:
        db = create_database(server, "fresh")
        verdicts = [fresh_read(db, rows), planning(installation, db)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
