"""Measures the memory that one large transaction takes to capture and to refresh.

A figure is the most that the backend's private memory grew during the statement, sampled every
2 ms, as a multiple of work_mem. PostgreSQL queues an event for each row that fires an AFTER
trigger, so capture is compared with a trigger that does nothing. Each refresh is also cancelled
a third of the way through, to time how soon it stops.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from psycopg.errors import QueryCanceled

from client import connect, create_database
from measure import at_most, serve
from server import Server, private_installation, private_memory

MEGABYTE = 1024 * 1024
WORK_MEM = 4 * MEGABYTE
SETTINGS = {
    "work_mem": f"{WORK_MEM}B",
    "maintenance_work_mem": f"{WORK_MEM}B",
    "max_wal_size": "8GB",
    "autovacuum": "off",
    "jit": "off",
}

SCHEMA = """
    CREATE TABLE facts (id int, dim int, v int);
    CREATE TABLE control (LIKE facts);
    CREATE TABLE dims AS SELECT id, 'label ' || id AS label FROM generate_series(0, 999) id;
    CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER nothing AFTER INSERT ON control FOR EACH ROW EXECUTE FUNCTION nothing()"""
QUERIES = {
    "projection": "SELECT id, v + 1 AS w FROM facts",
    "joined": "SELECT f.id, label FROM facts f JOIN dims d ON d.id = dim",
    "few_groups": "SELECT dim, count(*), sum(v), max(v) FROM facts GROUP BY dim",
    "many_groups": "SELECT id / 4 AS k, sum(v) FROM facts GROUP BY 1",
    "top_rows": """
        SELECT * FROM (SELECT id, rank() OVER (PARTITION BY dim ORDER BY v, id) FROM facts) ranked
        WHERE rank <= 3""",
}


def measure(server: Server, statement: str) -> tuple[int, float]:
    """Runs it in a new backend. Returns the growth in bytes, and the seconds."""
    with closing(connect(server, "memory")) as db, ThreadPoolExecutor() as pool:
        pid = db.info.backend_pid
        peak = before = private_memory(pid)
        start = time.monotonic()
        running = pool.submit(db.execute, statement)
        while not wait([running], 0.002).done:
            peak = max(peak, private_memory(pid))
        running.result()
        return peak - before, time.monotonic() - start


def time_cancel(server: Server, statement: str, after: float) -> float:
    with closing(connect(server, "memory")) as db, ThreadPoolExecutor() as pool:
        running = pool.submit(db.execute, statement)
        time.sleep(after)
        start = time.monotonic()
        db.cancel()
        if not isinstance(running.exception(), QueryCanceled):
            sys.exit(f"{statement} was not cancelled")
        return time.monotonic() - start


def run(server: Server, rows: int, queries: dict[str, str]) -> bool:
    db = create_database(server, "memory")
    db.execute(SCHEMA)
    for name, query in queries.items():
        for table in (name, f"{name}_cancelled"):
            db.execute(f"""
                CREATE DYNAMIC TABLE {table} SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
                AS {query}""")
    file = server.folder / "rows"
    db.execute(f"COPY (SELECT i, i % 1000, i % 97 FROM generate_series(1, {rows}) i) TO '{file}'")

    queue, _ = measure(server, f"COPY control FROM '{file}'")
    capture, _ = measure(server, f"COPY facts FROM '{file}'")
    print(f"{rows:,} rows, work_mem {WORK_MEM // MEGABYTE} MB")
    print(f"COPY grew by {capture / MEGABYTE:.1f} MB; with an idle trigger, {queue / MEGABYTE:.1f}")
    met = at_most("  the difference, times work_mem", (capture - queue) / WORK_MEM, 1)

    for name, query in queries.items():
        growth, seconds = measure(server, f"ALTER DYNAMIC TABLE {name} REFRESH")
        cancel = time_cancel(server, f"ALTER DYNAMIC TABLE {name}_cancelled REFRESH", seconds / 3)
        if db.last_refresh_action(name) != "INCREMENTAL":
            sys.exit(f"the refresh of {name} was not incremental")
        digest = "SELECT count(*), sum(hashtext(r::text)) FROM ({}) r"
        if db.rows(digest.format(f"TABLE {name}")) != db.rows(digest.format(query)):
            sys.exit(f"{name} has wrong rows")
        met &= at_most(f"{name}: times work_mem", growth / WORK_MEM, 10)
        met &= at_most(f"{name}: seconds to cancel", cancel, 1)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", choices=QUERIES, nargs="+", default=list(QUERIES))
    options = parser.parse_args()
    with private_installation() as installation, serve(installation, SETTINGS) as server:
        met = run(server, options.rows, {name: QUERIES[name] for name in options.only})
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
