"""What the two Iceberg benchmarks share: a database, a catalog over local files, and timed steps.

Each step runs in a process of its own, whose peak memory is reported.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.catalog import Catalog, load_catalog

from client import Session, create_database
from dynamic_table_iceberg import cli
from measure import serve
from server import private_installation

COLUMNS = "id bigint, shop int, item text, price numeric(12, 2), weight float8, at timestamptz"


@dataclass(frozen=True)
class Lake:
    db: Session
    dsn: str
    psql: Path
    catalog: Catalog
    warehouse: Path

    def run(self, label: str, rows: int, *arguments: str) -> float:
        """A step that is the command."""
        return step(label, rows, cli.main, ["--dsn", self.dsn, *arguments])


@contextmanager
def open_lake() -> Iterator[Lake]:
    """The catalog is called "bench"."""
    with (
        private_installation() as installation,
        serve(installation) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        warehouse = Path(folder, "lake")
        settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": warehouse.as_uri()}
        os.environ.update(
            {f"PYICEBERG_CATALOG__BENCH__{k.upper()}": v for k, v in settings.items()}
        )
        db, dsn = create_database(server, "bench"), server.conninfo("bench")
        psql = installation.bindir / "psql"
        yield Lake(db, dsn, psql, load_catalog("bench", **settings), warehouse)


def step(label: str, rows: int, function: Callable[..., int], *arguments: object) -> float:
    """Returns the seconds that it took. `function` returns an exit status."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        seconds, megabytes = process.submit(_measured, function, *arguments).result()
    print(f"{label}: {seconds:.2f} s, {rows / seconds:,.0f} rows/s, {megabytes} MB", flush=True)
    return seconds


def _measured(function: Callable[..., int], *arguments: object) -> tuple[float, int]:
    start = time.perf_counter()
    if function(*arguments):
        sys.exit("the step failed")
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
