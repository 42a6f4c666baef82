"""Keeps a diamond pipeline under concurrent writers while faults strike its server.

It fails on a wrong row, a rebuild without cause, a change that a stream loses or repeats, a failed
write outside an outage, a pipeline that does not recover, or a resource that keeps growing. The
last quarter has no faults, so that the workers live long enough to show a leak. Then sharded.py
takes a sixth as long again.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from itertools import cycle

import full_disk
from client import connect, wait_until
from faults import FAULTS
from load import PIPELINE, SUSPENDED, Load, create_pipeline
from server import Installation, Server, private_installation, private_memory
from sharded import soak_shards
from streams import STREAMED, copy_is_right

CALM_FROM = 0.75
FAULTS_PER_MINUTE = 5  # The least; a short run has more.
SAMPLES = 200  # Of the gauges, under faults and again without.
MEGABYTE = 1024 * 1024
RELATIONS = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind IN ('r', 'm') AND {}"""
INTERNAL = "relnamespace = 'dynamic_table_internal'::regnamespace"
SIZES = {
    "change logs": f"{INTERNAL} AND relname ~ '^dt_.*log'",
    "stages": f"{INTERNAL} AND relname ~ '^dt_.*stage'",
    "history": f"{INTERNAL} AND relname = 'history'",
    "other catalogs": f"{INTERNAL} AND relname !~ '^dt_|^history$'",
    "dynamic tables": "oid IN (SELECT relid FROM dynamic_table.tables)",
    "system catalogs": "relnamespace = 'pg_catalog'::regnamespace",
}
MEMORY = "memory of the largest worker"


class Gauges:
    """Sizes in bytes, each with the share of the run that had passed."""

    def __init__(self) -> None:
        self.samples: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def sample(self, server: Server, progress: float) -> None:
        with connect(server) as db:
            for name, condition in SIZES.items():
                self.samples[name].append((progress, int(db.value(RELATIONS.format(condition)))))
            pids = db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type ~ '^dynamic_table'")
        self.samples[MEMORY].append((progress, max(private_memory(pid) for (pid,) in pids)))

    def peak(self, name: str, start: float, end: float) -> int:
        return max(size for progress, size in self.samples[name] if start <= progress <= end)

    def report(self, slack: float) -> list[str]:
        """Prints an earlier and a later peak of each, and returns those that kept growing."""
        problems = []
        print(f"\n{'peak, MB':32}{'earlier':>10}{'later':>10}")
        for name in self.samples:
            start, middle = (CALM_FROM, (CALM_FROM + 1) / 2) if name == MEMORY else (0, 0.5)
            earlier, later = self.peak(name, start, middle), self.peak(name, middle, 1)
            print(f"{name:32}{earlier / MEGABYTE:10.1f}{later / MEGABYTE:10.1f}")
            if later > earlier * (1.05 if name == MEMORY else 1.3) + slack:
                problems.append(f"{name} did not level off")
        return problems


def wait_for_recovery(server: Server) -> None:
    """With no manual refresh to help it, the scheduler must bring every table up to now."""
    caught_up = """
        SELECT bool_and(EXISTS (
            SELECT FROM dynamic_table.refresh_history h WHERE h.name = t.name
            AND state = 'SUCCEEDED' AND refresh_trigger = 'SCHEDULED' AND data_timestamp >= %s))
        FROM unnest(%s::name[]) t (name)"""
    with connect(server) as db:
        now = db.value("SELECT clock_timestamp()")
        wait_until(lambda: db.value(caught_up, now, list(PIPELINE)), "the scheduler", timeout=90)


def strike(load: Load, gauges: Gauges, seconds: float, least: int) -> Counter[str]:
    """Goes on past `seconds` until `least` faults have struck."""
    faults: Counter[str] = Counter()
    start = time.monotonic()
    for fault in cycle(FAULTS):
        progress = min((time.monotonic() - start) / seconds, faults.total() / least)
        if progress >= 1 or load.problems:
            break
        gauges.sample(load.server, progress * CALM_FROM)
        faults[fault.__name__.replace("_", " ")] += fault(load)
        wait_for_recovery(load.server)
        time.sleep(seconds / max(SAMPLES, 2 * least))
    return faults


def rest(load: Load, gauges: Gauges, seconds: float) -> None:
    start = time.monotonic()
    while (progress := (time.monotonic() - start) / seconds) < 1 and not load.problems:
        gauges.sample(load.server, CALM_FROM + progress * (1 - CALM_FROM))
        time.sleep(seconds / SAMPLES)


def check_at_rest(server: Server) -> list[str]:
    with connect(server) as db:
        for (name,) in db.rows("SELECT gid FROM pg_prepared_xacts"):
            db.execute("COMMIT PREPARED %s", (name,))
        wait_for_recovery(server)
        db.execute("ALTER DYNAMIC TABLE suspended REFRESH")
        tables = PIPELINE | {"suspended": SUSPENDED}
        wrong = [name for name in tables if db.rows_that_differ(name, tables[name])]
        wrong += [f"the copy of {name}" for name in STREAMED if not copy_is_right(db, name)]
        return [f"{name} is wrong" for name in wrong]


def soak(server: Server, options: argparse.Namespace) -> list[str]:
    with connect(server) as db:
        db.execute("CREATE EXTENSION dynamic_table")
        create_pipeline(db)
    load, gauges = Load(server, options.seed, options.pause), Gauges()
    load.start()
    try:
        faults = strike(load, gauges, options.minutes * 60 * CALM_FROM, options.faults)
        rest(load, gauges, options.minutes * 60 * (1 - CALM_FROM))
    finally:
        load.stop()
    for name, count in [*load.counts.items(), *faults.items(), ("faults in all", faults.total())]:
        print(f"{name:32}{count:10,}")
    if load.problems:
        return load.problems

    # A short run is still warming up.
    problems = check_at_rest(server) + gauges.report(MEGABYTE * max(1, 4 / options.minutes))
    if min(faults.values()) == 0 or faults.total() < options.minutes * FAULTS_PER_MINUTE:
        problems.append("too few faults struck")
    for compared in "queries", "copies":
        if not load.counts[f"comparisons with the {compared}"]:
            problems.append(f"no comparison with the {compared} got through")
    return problems


def soak_one_server(installation: Installation, options: argparse.Namespace) -> bool:
    settings = {
        "autovacuum_naptime": "2s",
        "checkpoint_timeout": "30s",
        "dynamic_table.history_retention": f"{options.minutes * 6:.0f}s",
        "dynamic_table.max_log_size": "1MB",
    }
    server = Server(installation, settings)
    full_disk.prepare(server)
    with server:
        problems = ["the soak did not finish"]
        try:
            problems = soak(server, options)
        finally:
            print(*problems, sep="\n", file=sys.stderr)
            passed = server.conclude(not problems, "soak")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--faults", type=int, default=5, help="go on until this many have struck")
    parser.add_argument("--seed", type=int, default=0, help="of the writers' choices")
    parser.add_argument("--pause", type=float, default=0.02, help="seconds between transactions")
    parser.add_argument("--only-shards", action="store_true", help="and for all the time")
    options = parser.parse_args()
    if options.minutes < 0.5 or options.faults < len(FAULTS) or options.pause < 0:
        parser.error(f"the least are --minutes 0.5, --faults {len(FAULTS)} and --pause 0")

    with private_installation() as installation:
        passed = options.only_shards or soak_one_server(installation, options)
        seconds = options.minutes * (60 if options.only_shards else 10)
        problems = soak_shards(installation, seconds, options.seed, options.pause)
    print(*problems, sep="\n", file=sys.stderr)
    passed = passed and not problems
    print("soak ok" if passed else "soak FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
