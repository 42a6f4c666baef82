"""Times imports from Iceberg beside a plain read of the same Parquet files into COPY."""

import argparse
import io
import sys
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from iceberg_lake import COLUMNS, open_lake, step
from measure import at_least, require_equal

FILE_ROWS = 1_000_000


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    with open_lake() as lake:
        lake.catalog.create_namespace("raw")
        table = lake.catalog.create_table("raw.sales", sales(0, 1).schema)
        for first in range(0, rows, FILE_ROWS):
            table.append(sales(first, min(FILE_ROWS, rows - first)))

        files = list(lake.warehouse.rglob("*.parquet"))
        plain = step("Parquet read and COPY", rows, plain_copy, lake.dsn, files)
        imported = lake.run("import", rows, "import", "--catalog", "bench", "raw.sales", "sales")
        require_equal(lake.db, "sales", "TABLE plain")
        table.append(sales(rows, rows // 10))
        lake.run("append a tenth", rows // 10, "sync", "--once")
        table.delete("id < 100")
        lake.run("delete 100 rows by copying their file", 100, "sync", "--once")
        lake.db.execute("DELETE FROM sales WHERE id = 100")
        lake.run("full comparison", rows + rows // 10, "sync", "--once")
        return 0 if at_least("import's rate over the plain one", plain / imported, 0.5) else 1


if __name__ == "__main__":
    sys.exit(main())
