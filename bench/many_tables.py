"""Measures creation, idleness and lag with many dynamic tables in one database.

Every table has a lag of five seconds. The first hundred have a source each, and are the ones that
change; the others share sources in groups. A write's lag runs from before its statement until the
poll that first returned it has ended. Needs Linux, for the processes' CPU time.
"""

import argparse
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

from client import Session, create_database, wait_until
from measure import at_most, serve, timed
from server import private_installation, private_memory

LAG_SECONDS = 5
CHANGING = 100
SAMPLE = 50  # creations whose median stands for the hundredth, and for the last

# Without autovacuum and standbys, nothing else writes WAL on an idle server.
SETTINGS = {
    "shared_buffers": "2GB",
    "max_wal_size": "32GB",
    "checkpoint_timeout": "1d",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
}
POSITIONS = "SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())"
REFRESHES = "SELECT sum(refreshes) FROM dynamic_table.warehouses"


def create(db: Session, numbers: range, group: int) -> list[float]:
    """Returns the milliseconds that each dynamic table took. The last few have a source each."""
    times = []
    for number in numbers:
        alone = number < CHANGING or number >= numbers.stop - SAMPLE
        source = number if alone else number - (number - CHANGING) % group
        db.execute(f"CREATE TABLE IF NOT EXISTS s{source} (id int, n int)")
        statement = (
            f"CREATE DYNAMIC TABLE t{number} TARGET_LAG = '{LAG_SECONDS} s'"
            f" AS SELECT id, n + {number} AS n FROM s{source}"
        )
        times.append(timed(db, statement))
    db.notices.clear()
    return times


def wait_for_calm(db: Session) -> None:
    """Waits until no worker has been needed for longer than a lag."""

    def is_calm() -> bool:
        before = db.value(REFRESHES)
        time.sleep(LAG_SECONDS + 1)
        return bool(db.value(REFRESHES) == before)

    wait_until(is_calm, "every table to be found idle", timeout=3600)


def cpu_seconds(pids: list[int]) -> float:
    """Counts nothing for a process that has gone; an idle worker uses none."""
    nanoseconds = 0
    for pid in pids:
        if (path := Path(f"/proc/{pid}/schedstat")).exists():
            nanoseconds += int(path.read_text().split()[0])
    return nanoseconds / 1e9


def measure_idle(db: Session, seconds: int) -> list[bool]:
    ours = "SELECT pid FROM pg_stat_activity WHERE backend_type LIKE ANY (%s)"
    pids = [pid for (pid,) in db.rows(ours, ["dynamic_table launcher", "dynamic_table scheduler"])]
    refreshes = db.value(REFRESHES)
    [(wal, xid)] = db.rows(POSITIONS)
    cpu = cpu_seconds(pids)
    time.sleep(seconds)
    share = (cpu_seconds(pids) - cpu) / seconds
    [(wal_after, xid_after)] = db.rows(POSITIONS)
    refreshes = db.value(REFRESHES) - refreshes
    memory = max(private_memory(pid) for pid in pids)

    start = time.perf_counter()
    worst = db.value("SELECT extract(epoch FROM max(lag)) FROM dynamic_table.tables")
    print(f"reading dynamic_table.tables takes {time.perf_counter() - start:.1f} s")
    print(f"the scheduler has {memory / 2**20:.0f} MB of its own")
    return [
        at_most("idle: percent of a core", 100 * share, 2),
        at_most("idle: refreshes by workers", refreshes, 0),
        at_most("idle: bytes of WAL", wal_after - wal, 0),
        at_most("idle: transaction ids", int(xid_after) - int(xid), 0),
        at_most("idle: greatest lag, s", worst, LAG_SECONDS),
    ]


def measure_lag(db: Session, seconds: int) -> bool:
    """Writes to each changing table's source twice a second."""
    polls = (f"SELECT {table}, coalesce(max(id), -1) FROM t{table}" for table in range(CHANGING))
    db.execute(f"PREPARE poll AS {' UNION ALL '.join(polls)}")
    unseen: list[dict[int, float]] = [{} for _ in range(CHANGING)]
    lags = []
    writes = 0
    start = time.monotonic()
    while time.monotonic() < start + seconds or any(unseen):
        while writes < min(time.monotonic() - start, seconds) * 2 * CHANGING:
            unseen[writes % CHANGING][writes] = time.monotonic()
            db.execute(f"INSERT INTO s{writes % CHANGING} VALUES ({writes}, 0)")
            writes += 1
        newest = db.rows("EXECUTE poll")
        now = time.monotonic()
        for table, latest in newest:
            lags += [now - unseen[table].pop(key) for key in list(unseen[table]) if key <= latest]
        if now > start + seconds + 20 * LAG_SECONDS:
            sys.exit("a write never showed")
        time.sleep(0.025)

    return at_most(
        f"{CHANGING} changing: worst lag of {writes:,} writes, s", max(lags), LAG_SECONDS
    )


def report_creation(times: list[float]) -> bool:
    early = statistics.median(times[CHANGING - SAMPLE : CHANGING])
    last = statistics.median(times[-SAMPLE:])
    sharing = statistics.median(times[-2 * SAMPLE : -SAMPLE])
    print(
        f"creation: {early:.1f} ms for the hundredth, {last:.1f} ms for the last,"
        f" {sharing:.1f} ms for the last of a group",
        flush=True,
    )
    return at_most("  times the hundredth", max(last, sharing) / early, 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=10_000, help="dynamic tables")
    parser.add_argument("--group", type=int, default=10, help="idle tables on each source")
    parser.add_argument("--seconds", type=int, default=20, help="length of each measurement")
    options = parser.parse_args()
    if options.tables < CHANGING + 2 * SAMPLE or options.group < 1 or options.seconds < 1:
        parser.error(f"--tables must be at least {CHANGING + 2 * SAMPLE}, and the others positive")

    with private_installation() as installation, serve(installation, SETTINGS) as server:
        print(f"{options.tables:,} tables")
        with closing(create_database(server, "many")) as db:
            met = [report_creation(create(db, range(options.tables), options.group))]
            wait_for_calm(db)
            met += [*measure_idle(db, options.seconds), measure_lag(db, options.seconds)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
