"""Times exports to Iceberg beside a plain COPY of the same rows into a Parquet file."""

import argparse
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from iceberg_lake import COLUMNS, open_lake, step
from measure import at_least

FILL = """
    INSERT INTO sales
    SELECT id, n / 1000, 'item ' || n, n, n / 7.0, to_timestamp(17e8 + id * 1.000003)
    FROM generate_series({}, {}) id, LATERAL (SELECT id * 2654435761 % 1048576) scattered (n)"""


def plain_copy(psql: Path, conninfo: str, file: Path) -> int:
    """Python sees no row: psql's output goes straight into Arrow."""
    copy = "COPY exported TO STDOUT (FORMAT csv, HEADER)"
    types = {"shop": pa.int32(), "price": pa.decimal128(12, 2), "at": pa.timestamp("us", "UTC")}
    with subprocess.Popen([psql, "-X", conninfo, "-c", copy], stdout=subprocess.PIPE) as process:
        reader = pyarrow.csv.open_csv(
            process.stdout,
            pyarrow.csv.ReadOptions(block_size=8 << 20),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        )
        with pq.ParquetWriter(file, reader.schema, compression="zstd") as writer:
            for batch in reader:
                writer.write_batch(batch)
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with open_lake() as lake:
        db = lake.db
        db.execute(f"CREATE TABLE sales ({COLUMNS}); {FILL.format(1, rows)}")
        db.execute("""
            CREATE DYNAMIC ICEBERG TABLE exported CATALOG = 'bench' SCHEDULER = DISABLE
                AS TABLE sales""")
        db.execute("VACUUM ANALYZE exported")

        def sync(label: str, changed: int, statement: str = "SELECT") -> float:
            db.execute(f"{statement}; ALTER DYNAMIC TABLE exported REFRESH")
            before = set(lake.warehouse.rglob("*.*"))
            seconds = lake.run(label, changed, "sync", "--once")
            new = set(lake.warehouse.rglob("*.*")) - before
            print(f"    wrote {sum(file.stat().st_size for file in new) >> 10:,} kB", flush=True)
            return seconds

        file = lake.warehouse.with_name("plain.parquet")
        plain = step("COPY and Parquet write", rows, plain_copy, lake.psql, lake.dsn, file)
        print(f"    wrote {file.stat().st_size >> 10:,} kB")
        exported = sync("export", rows)
        sync(
            "update 100 scattered rows",
            100,
            f"UPDATE sales SET shop = -1 WHERE id % {rows // 100} = 0",
        )
        sync("update one row in 100", rows // 100, "UPDATE sales SET shop = -2 WHERE id % 100 = 1")
        appended = sync("append a tenth", rows // 10, FILL.format(rows + 1, rows + rows // 10))

        shops = lake.catalog.load_table("public.exported")
        column = shops.scan(selected_fields=("shop",)).to_arrow()["shop"]
        totals = len(column), sum(sum(chunk.to_pylist()) for chunk in column.chunks)
        if [totals] != db.rows("SELECT count(*), sum(shop) FROM exported"):
            sys.exit("the Iceberg table differs from the dynamic table")
        verdicts = [
            at_least("export's rate over the plain one", plain / exported, 0.5),
            at_least("append's rate over the plain one", plain / 10 / appended, 0.5),
        ]
        return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
