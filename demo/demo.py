"""Runs an order pipeline under live writes, then checks each dynamic table against its query."""

import argparse
import re
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from client import Session, connect, create_database, wait_until
from server import Server, private_installation

DATABASE = "shop"
SECONDS_OF_WRITES = 10
SOURCES = Path(__file__).with_name("sources.sql").read_text()
PIPELINE = Path(__file__).with_name("pipeline.sql").read_text()
QUERIES = dict(re.findall(r"CREATE DYNAMIC TABLE (\w+) .* AS\n([^;]+);", PIPELINE))

PROGRESS = """
    SELECT (SELECT count(*) FROM orders WHERE status <> 'cancelled'), sum(orders),
           (SELECT lag FROM dynamic_table.tables WHERE name = 'region_totals')
    FROM region_totals"""
LATEST_REFRESH = """
    SELECT refresh_action, rows_inserted, rows_deleted, duration
    FROM dynamic_table.refresh_history
    WHERE name = 'order_details' AND state = 'SUCCEEDED'
    ORDER BY refresh_version DESC LIMIT 1"""
TABLES = "SELECT name, target_lag, lag, refresh_mode FROM dynamic_table.tables ORDER BY name"
HISTORY = """
    SELECT name, refresh_trigger, refresh_action, state, count(*) AS refreshes,
           round(extract(epoch FROM avg(duration)) * 1000, 1) AS mean_ms
    FROM dynamic_table.refresh_history GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"""
SUGGESTIONS = """Orders keep arriving until you quit, and then the server is removed. Try:

    SHOW DYNAMIC TABLES;
    SELECT * FROM region_totals ORDER BY region \\watch 1
    SELECT name, refresh_action, rows_inserted, duration FROM dynamic_table.refresh_history;
"""


@contextmanager
def live_writes(server: Server) -> Iterator[None]:
    """Trades in the background for the length of the block, and raises if that failed."""
    done = threading.Event()

    def trade() -> None:
        with connect(server, DATABASE) as session:
            while not done.wait(0.02):
                session.execute("CALL trade()")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(trade)
        try:
            yield
        finally:
            done.set()
        writer.result()


def watch(db: Session) -> None:
    print("Orders are arriving, and nothing below asks for a refresh.\n")
    print("in orders  in region_totals      lag   last refresh of order_details")
    for _ in range(SECONDS_OF_WRITES):
        time.sleep(1)
        [(placed, counted, lag)] = db.rows(PROGRESS)
        [(action, inserted, deleted, duration)] = db.rows(LATEST_REFRESH)
        print(
            f"{placed:9,}  {counted:16,}  {lag.total_seconds():5.2f} s   {action}"
            f" +{inserted} -{deleted} rows in {duration.total_seconds() * 1000:.0f} ms",
            flush=True,
        )


def wait_for_scheduler(db: Session) -> None:
    now = db.value("SELECT clock_timestamp()")
    caught_up = "SELECT bool_and(data_timestamp >= %s) FROM dynamic_table.tables"
    wait_until(lambda: db.value(caught_up, now), "the scheduler to catch up")


def equals_its_query(db: Session, table: str) -> bool:
    by_verify = db.value("SELECT dynamic_table.verify(%s)", table)
    by_except = db.rows_that_differ(table, QUERIES[table])
    print(f"{table:16} rows that differ: {by_verify} by verify(), {by_except} by EXCEPT ALL")
    return not by_verify and not by_except


def run_demo(server: Server, db: Session) -> bool:
    with live_writes(server):
        watch(db)
    wait_for_scheduler(db)
    print("\nThe writes have stopped and the scheduler has caught up.\n", flush=True)
    for query in ("SELECT * FROM region_totals ORDER BY region", TABLES, HISTORY):
        server.call(["psql", "-X", "-P", "pager=off", "-P", "footer=off", "-c", query], DATABASE)
    wrong = [table for table in QUERIES if not equals_its_query(db, table)]
    print(f"\nWrong: {', '.join(wrong)}." if wrong else "\nEvery dynamic table equals its query.")
    return not wrong


def run_psql(server: Server) -> bool:
    print(SUGGESTIONS, flush=True)
    with live_writes(server):
        return server.call(["psql"], DATABASE) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--psql", action="store_true", help="open psql on the running pipeline")
    options = parser.parse_args()

    print("Starting a throwaway server, after building the extension if need be.\n", flush=True)
    with (
        private_installation() as installation,
        Server(installation) as server,
        create_database(server, DATABASE) as db,
    ):
        succeeded = False
        try:
            db.execute(SOURCES)
            print(PIPELINE)
            db.execute(PIPELINE)
            succeeded = run_psql(server) if options.psql else run_demo(server, db)
        finally:
            succeeded = server.conclude(succeeded, "demo")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
