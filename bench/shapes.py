"""Measures small changes to large tables, for each shape of query in bench/shapes.

The indexes that explain() advises are created first. A shape holds if, under AUTO:
  - its rows equal the query's;
  - creating it takes at most 5 times REFRESH MATERIALIZED VIEW, plus 100 ms;
  - a refresh reads at most 1,000 rows and takes at most 20 ms, plus 20 rows and 0.05 ms for each
    row of the result that moves. After a change whose name ends in "(wide)", it takes at most
    1.5 times REFRESH MODE FULL after the same change, plus 20 ms.

Times are the backend's processor time, as Linux reports it. The median run counts.
tools/query_shapes.py describes the files.
"""

import argparse
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psycopg

from client import Session, create_database
from measure import SETTINGS, serve
from query_shapes import (
    FILES,
    Shape,
    allowed_reads,
    follow_advice,
    is_wide,
    numbered,
    read_shapes,
    rows_moved,
    rows_read,
)
from server import private_installation

REFRESH = "ALTER DYNAMIC TABLE result REFRESH"
# Stages and change logs are materialized views.
DISK = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relkind IN ('r', 'm') AND oid > %s"""
RUNS = itertools.count(1)

Verdict = tuple[bool, str]


class Cost(NamedTuple):
    ms: float
    read: int


def processor_ms(db: Session) -> float:
    return int(Path(f"/proc/{db.info.backend_pid}/schedstat").read_text().split()[0]) / 1e6


def cost_of(db: Session, statement: str) -> Cost:
    with db.transaction():
        read, start = rows_read(db), processor_ms(db)
        db.execute(statement)
        return Cost(processor_ms(db) - start, rows_read(db) - read)


def check_change(db: Session, label: str, change: str, runs: int, full: Cost) -> Verdict:
    found = []
    for _ in range(runs):
        if db.execute(numbered(change, next(RUNS))).rowcount:
            found.append((cost_of(db, REFRESH), rows_moved(db, "result")))
    if not found:
        return False, f"{label}: changes no row"
    cost, moved = sorted(found)[(len(found) - 1) // 2]
    line = f"{label}: moved {moved}, read {cost.read}, {cost.ms:.1f} ms"
    if is_wide(label):
        db.execute(numbered(change, next(RUNS)))
        rebuild = cost_of(db, f"{REFRESH} MODE FULL")
        return cost.ms <= 1.5 * rebuild.ms + 20, f"{line}; MODE FULL {rebuild.ms:.0f} ms"
    holds = cost.read <= allowed_reads(moved) and cost.ms <= 20 + 0.05 * moved
    return holds, f"{line}; recomputing {full.ms:.0f} ms"


def check_shape(db: Session, shape: Shape, runs: int) -> Iterator[Verdict]:
    indexes = []
    try:
        indexes = follow_advice(db, shape.query)
        db.execute(f"CREATE MATERIALIZED VIEW baseline AS {shape.query}\nWITH NO DATA")
        full = cost_of(db, "REFRESH MATERIALIZED VIEW baseline")
        newest = db.value("SELECT max(oid) FROM pg_class")
        created = cost_of(db, f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {shape.query}")
        megabytes = int(db.value(DISK, newest)) / 1e6
        line = f"created in {created.ms:.0f} ms against {full.ms:.0f}; {megabytes:.1f} MB"
        yield created.ms <= 5 * full.ms + 100, line
        for label, change in shape.changes.items():
            yield check_change(db, label, change, runs, full)
        differing = db.rows_that_differ("result", shape.query)
        yield not differing, f"{differing} rows differ"
    except psycopg.Error as error:
        yield False, str(error).splitlines()[0]
    db.execute("DROP DYNAMIC TABLE IF EXISTS result; DROP MATERIALIZED VIEW IF EXISTS baseline")
    for index in indexes:
        db.execute(f"DROP INDEX IF EXISTS {index}")


def holds(db: Session, shape: Shape, runs: int, verbose: bool) -> bool:
    verdicts = list(check_shape(db, shape, runs))
    for good, line in verdicts:
        if verbose or not good:
            print(f"{' ' if good else '!'} {shape.name}: {line}", flush=True)
    return all(good for good, _ in verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", metavar="FILE", nargs="*", type=Path, default=FILES)
    parser.add_argument("--scale", type=float, default=1, help="of the tables, from 0.05")
    parser.add_argument("--only", default="", help="a regular expression for names of shapes")
    parser.add_argument("--runs", type=int, default=3, help="of each change")
    parser.add_argument("--timeout", default="30s", help="for one statement")
    parser.add_argument("--verbose", action="store_true", help="print what holds too")
    options = parser.parse_args()

    # A parallel worker's rows and time would not be counted.
    settings = SETTINGS | {"max_parallel_workers_per_gather": "0"}
    verdicts = []
    with private_installation() as installation, serve(installation, settings) as server:
        for number, file in enumerate(options.files):
            setup, shapes = read_shapes(file, options.scale)
            if chosen := [shape for shape in shapes if re.search(options.only, shape.name)]:
                with create_database(server, f"shapes_{number}") as db:
                    db.execute(setup)
                    db.execute("VACUUM ANALYZE")
                    db.value("SELECT set_config('statement_timeout', %s, false)", options.timeout)
                    verdicts += [holds(db, s, options.runs, options.verbose) for s in chosen]
    if not verdicts:
        sys.exit(f'no shape has a name that matches "{options.only}"')
    print(f"{sum(verdicts)} of {len(verdicts)} shapes hold")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
