"""What the benchmarks share: a server, a stopwatch, and the verdict on a figure."""

import os
import platform
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from client import Session
from server import Installation, Server

SETTINGS = {
    "shared_buffers": "4GB",
    "work_mem": "64MB",
    "maintenance_work_mem": "1GB",
    "max_wal_size": "20GB",
    "random_page_cost": "1.1",
    "max_parallel_workers_per_gather": "1",
    "jit": "off",
    "autovacuum": "off",
}


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB"


@contextmanager
def serve(installation: Installation, settings: dict[str, str] = SETTINGS) -> Iterator[Server]:
    """A server whose log must show no crash and no failed consistency check."""
    print(f"{installation.build.config('version')} on {machine()}", flush=True)
    with Server(installation, settings) as server:
        yield server
        if not server.conclude(True, "bench"):
            sys.exit(1)


def timed(db: Session, statement: str) -> float:
    """Milliseconds, commit included."""
    start = time.perf_counter()
    db.execute(statement)
    return (time.perf_counter() - start) * 1000


def require_equal(db: Session, table: str, query: str) -> None:
    if differing := db.rows_that_differ(table, query):
        sys.exit(f"{table} differs from its query by {differing} rows")


def at_most(what: str, figure: float, target: float) -> bool:
    return _judge(what, figure, f"at most {target:g}", figure <= target)


def at_least(what: str, figure: float, target: float) -> bool:
    return _judge(what, figure, f"at least {target:g}", figure >= target)


def _judge(what: str, figure: float, target: str, met: bool) -> bool:
    print(f"{what}: {figure:,.2f} (target: {target}{'' if met else '; MISSED'})", flush=True)
    return met
