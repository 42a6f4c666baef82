"""Measures how soon writes show at the end of a chain of three dynamic tables.

pgbench inserts rows at a steady rate, each stamped before its commit. A separate session polls the
last table, and a write's lag runs from that stamp until the poll that first returned it has ended.
"""

import argparse
import subprocess
import sys
import time
from contextlib import closing

from client import Session, create_database
from measure import at_least, serve
from server import Server, private_installation

# The target lag in milliseconds, and the percentage of writes that must show within it.
TARGETS = [(100, 99), (1000, 99.9)]
SETTINGS = {"fsync": "on", "shared_buffers": "512MB"}
POLL_SECONDS = 0.002

# Commits overtake each other by far fewer ids than this. One that did not would count as missed.
REORDERING = 200

SCHEMA = """
    CREATE TABLE kinds AS SELECT id, 'kind ' || id AS label FROM generate_series(0, 99) id;
    ALTER TABLE kinds ADD PRIMARY KEY (id);
    CREATE TABLE events (id bigserial PRIMARY KEY, kind int, written float8);
    CREATE INDEX ON events (kind)"""
CHAIN = {
    "valid": "SELECT id, kind, written FROM events WHERE kind >= 0",
    "labelled": "SELECT v.id, k.label, v.written FROM valid v JOIN kinds k ON k.id = v.kind",
    "summary": "SELECT id, max(written) AS written, count(*) FROM labelled GROUP BY id",
}
WRITE = """INSERT INTO events (kind, written)
    VALUES (floor(random() * 100), extract(epoch FROM clock_timestamp()))"""


def poll(db: Session, writers: "subprocess.Popen[bytes]", patience: float) -> list[float]:
    """Returns the lag of each row that showed, in seconds."""
    lags: dict[int, float] = {}
    newest = 0
    end = float("inf")
    while time.time() < end:
        time.sleep(POLL_SECONDS)
        if writers.poll() is not None:
            end = min(end, time.time() + patience)
        if (latest := db.value("SELECT coalesce(max(id), 0) FROM summary")) > newest:
            rows = db.rows("SELECT id, written FROM summary WHERE id > %s", newest - REORDERING)
            now = time.time()
            lags |= {key: now - written for key, written in rows if key not in lags}
            newest = latest
    return sorted(lags.values())


def measure(server: Server, lag_ms: int, target: float, rate: int, seconds: int) -> bool:
    name = f"lag_{lag_ms}"
    script = server.folder / "write.sql"
    script.write_text(WRITE)
    with closing(create_database(server, name)) as db:
        db.execute(SCHEMA)
        for table, query in CHAIN.items():
            db.execute(f"CREATE DYNAMIC TABLE {table} TARGET_LAG = '{lag_ms} ms' AS {query}")
        db.execute("CREATE INDEX ON summary (id)")

        pgbench = ["pgbench", "-n", "-c4", f"-R{rate}", f"-T{seconds}", "-f", str(script)]
        environment = server.environment(name)
        with subprocess.Popen(pgbench, env=environment, stdout=subprocess.DEVNULL) as writers:
            lags = poll(db, writers, patience=1 + 2 * lag_ms / 1000)
        writes: int = db.value("SELECT count(*) FROM events")
        if writers.returncode or db.rows_that_differ("summary", CHAIN["summary"]) or not lags:
            sys.exit("the writers failed, or the last table is wrong")
        refreshes = db.value("""
            SELECT count(*) FROM dynamic_table.refresh_history
            WHERE name = 'summary' AND refresh_action = 'INCREMENTAL'""")

    share = sum(lag <= lag_ms / 1000 for lag in lags) / writes
    median, high, worst = (lags[int(q * (len(lags) - 1))] * 1000 for q in (0.5, 0.99, 1))
    print(
        f"{lag_ms:5} ms: {writes:,} writes; median {median:.0f} ms,"
        f" 99th percentile {high:.0f} ms, worst {worst:.0f} ms; {refreshes / seconds:.1f}"
        " refreshes a second",
        flush=True,
    )
    return at_least("  percent within the lag", 100 * share, target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000, help="writes a second")
    parser.add_argument("--seconds", type=int, default=30, help="length of the run for each lag")
    options = parser.parse_args()
    if options.rate < 1 or options.seconds < 1:
        parser.error("--rate and --seconds must be positive")

    with private_installation() as installation, serve(installation, SETTINGS) as server:
        met = [measure(server, lag, goal, options.rate, options.seconds) for lag, goal in TARGETS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
