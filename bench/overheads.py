"""Times the smallest refresh and the largest against doing the same by hand.

A manual refresh of an aggregate after one inserted row is compared with an upsert of that row's
group. Creation is compared with building the same stage and result as plain tables with the same
indexes. A refresh among 5,000 consumers of its source is compared with one among 10. The variants
take turns, and times are medians.
"""

import statistics
import sys

from client import Session, create_database
from measure import SETTINGS, at_most, require_equal, serve, timed
from server import private_installation

SCHEMA = """
    CREATE TABLE events AS
        SELECT id, id % 100000 AS g, id % 977 AS v, 'event ' || id AS s
        FROM generate_series(1, 2000000) id;
    ALTER TABLE events ADD PRIMARY KEY (id)"""
AGGREGATE = "SELECT g, count(*) AS n, sum(v) AS total FROM events GROUP BY g"
PROJECTION = "SELECT id, upper(s) AS s, v + 1 AS v FROM events WHERE v > 100"
BY_HAND = {
    PROJECTION: f"CREATE TABLE plain AS {PROJECTION}; CREATE INDEX ON plain (id)",
    AGGREGATE: f"""
        CREATE TABLE stage AS SELECT hashint4extended(g, 0) AS hash, * FROM ({AGGREGATE}) s;
        CREATE INDEX ON stage (hash);
        CREATE TABLE plain AS SELECT g, n, total FROM stage;
        CREATE INDEX ON plain (g)""",
}


def creation(db: Session, name: str, query: str) -> bool:
    plain, dynamic = [], []
    for _ in range(3):
        plain.append(timed(db, BY_HAND[query]))
        dynamic.append(timed(db, f"CREATE DYNAMIC TABLE made SCHEDULER = DISABLE AS {query}"))
        db.execute("DROP TABLE IF EXISTS made, plain, stage")
    return at_most(
        f"creating {name}, times by hand", statistics.median(dynamic) / statistics.median(plain), 2
    )


def one_row(db: Session) -> bool:
    db.execute(f"CREATE TABLE by_hand AS {AGGREGATE}; ALTER TABLE by_hand ADD PRIMARY KEY (g)")
    db.execute(f"CREATE DYNAMIC TABLE totals SCHEDULER = DISABLE AS {AGGREGATE}")
    verdicts = []
    for durable in ("on", "off"):
        db.execute(f"SET synchronous_commit = {durable}")
        upserts, refreshes = [], []
        for g in range(1000):
            db.execute(f"INSERT INTO events SELECT min(id) - 1, {g}, 7 FROM events")
            refreshes.append(timed(db, "ALTER DYNAMIC TABLE totals REFRESH"))
            upserts.append(
                timed(
                    db,
                    f"""INSERT INTO by_hand VALUES ({g}, 1, 7) ON CONFLICT (g)
                DO UPDATE SET n = by_hand.n + 1, total = by_hand.total + excluded.total""",
                )
            )
        refresh, upsert = statistics.median(refreshes), statistics.median(upserts)
        what = f"one row, synchronous_commit {durable}, {refresh:.2f} ms, times an upsert"
        verdicts.append(at_most(what, refresh / upsert, 1.5))
    require_equal(db, "totals", "TABLE by_hand")
    return all(verdicts)


def consumers(db: Session) -> bool:
    """Ten of each are refreshed in turn. Means, so that the refreshes which prune count too."""
    for count in (10, 5000):
        db.execute(f"CREATE TABLE read_by_{count} (id int)")
        for i in range(count):
            query = f"SELECT count(*) FROM read_by_{count}"
            db.execute(f"CREATE DYNAMIC TABLE of_{count}_{i} SCHEDULER = DISABLE AS {query}")
    db.execute("VACUUM ANALYZE")

    def round_of(count: int) -> float:
        db.execute(f"INSERT INTO read_by_{count} VALUES (1)")
        names = (f"of_{count}_{i}" for i in range(10))
        return statistics.mean(timed(db, f"ALTER DYNAMIC TABLE {name} REFRESH") for name in names)

    rounds = [(round_of(10), round_of(5000)) for _ in range(500)]
    few, many = (statistics.mean(times) for times in zip(*rounds, strict=True))
    require_equal(db, "of_5000_9", "SELECT count(*) FROM read_by_5000")
    what = f"one row among 5,000 consumers, {many:.2f} ms, times among 10"
    return at_most(what, many / few, 1.1)


def main() -> int:
    settings = SETTINGS | {"fsync": "on"}
    with private_installation() as installation, serve(installation, settings) as server:
        db = create_database(server, "overheads")
        db.execute(SCHEMA)
        db.execute("VACUUM ANALYZE")
        verdicts = [
            creation(db, "a projection", PROJECTION),
            creation(db, "an aggregate", AGGREGATE),
            one_row(db),
            consumers(db),
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
