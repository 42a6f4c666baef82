"""Times imports from Iceberg beside a plain read of the same Parquet files into COPY.

Each step runs the command's code in a process of its own, whose peak memory is reported.
"""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog

from client import create_database
from dynamic_table_iceberg import cli
from measure import at_least, require_equal, serve
from server import private_installation

FILE_ROWS = 1_000_000
COLUMNS = "id bigint, shop int, item text, price numeric(12, 2), weight float8, at timestamptz"


def sales(first: int, count: int) -> pa.Table:
    ids = pa.array(range(first, first + count))
    scattered = pc.bit_wise_and(pc.multiply(ids, 2654435761), 2**20 - 1)
    return pa.table(
        {
            "id": ids,
            "shop": pc.divide(scattered, 1000).cast(pa.int32()),
            "item": pc.binary_join_element_wise("item", scattered.cast(pa.string()), " "),
            "price": scattered.cast(pa.string()).cast(pa.decimal128(12, 2)),
            "weight": pc.divide(scattered, 7.0),
            "at": pc.add(pc.multiply(ids, 1_000_003), 17 * 10**14).cast(pa.timestamp("us", "UTC")),
        }
    )


def plain_copy(conninfo: str, files: list[Path]) -> int:
    with psycopg.connect(conninfo) as connection:
        connection.execute(f"CREATE TABLE plain ({COLUMNS})")
        connection.pgconn.nonblocking = 0  # Or libpq would buffer, and be slower.
        with connection.cursor().copy("COPY plain FROM STDIN (FORMAT csv)") as copy:
            for file in files:
                for batch in pq.ParquetFile(file).iter_batches():
                    # Arrow is slow to print a time zone, and the server's is UTC.
                    batch = batch.set_column(5, "at", batch["at"].cast(pa.timestamp("us")))
                    text = io.BytesIO()
                    pyarrow.csv.write_csv(
                        batch, text, pyarrow.csv.WriteOptions(include_header=False)
                    )
                    copy.write(text.getbuffer())
    return 0


def measured(function: Callable[..., int], *arguments: object) -> tuple[float, int]:
    start = time.perf_counter()
    if function(*arguments):
        sys.exit("the step failed")
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def step(label: str, rows: int, function: Callable[..., int], *arguments: object) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        seconds, megabytes = process.submit(measured, function, *arguments).result()
    print(f"{label}: {seconds:.2f} s, {rows / seconds:,.0f} rows/s, {megabytes} MB", flush=True)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    with (
        private_installation() as installation,
        serve(installation) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}
        os.environ.update(
            {f"PYICEBERG_CATALOG__BENCH__{k.upper()}": v for k, v in settings.items()}
        )
        catalog = load_catalog("bench", **settings)
        catalog.create_namespace("raw")
        table = catalog.create_table("raw.sales", sales(0, 1).schema)
        for first in range(0, rows, FILE_ROWS):
            table.append(sales(first, min(FILE_ROWS, rows - first)))
        db = create_database(server, "bench")
        dsn = server.conninfo("bench")
        create = ["--dsn", dsn, "import", "--catalog", "bench", "raw.sales", "sales"]
        sync = ["--dsn", dsn, "sync", "--once"]

        files = list(Path(folder).rglob("*.parquet"))
        plain = step("Parquet read and COPY", rows, plain_copy, dsn, files)
        imported = step("import", rows, cli.main, create)
        require_equal(db, "sales", "TABLE plain")
        table.append(sales(rows, rows // 10))
        step("append a tenth", rows // 10, cli.main, sync)
        table.delete("id < 100")
        step("delete 100 rows by copying their file", 100, cli.main, sync)
        db.execute("DELETE FROM sales WHERE id = 100")
        step("full comparison", rows + rows // 10, cli.main, sync)
        return 0 if at_least("import's rate over the plain one", plain / imported, 0.5) else 1


if __name__ == "__main__":
    sys.exit(main())
