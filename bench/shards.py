"""Refreshes an aggregate over postgres_fdw shards, each a server of its own on this machine.

The query is timed with postgres_fdw reading all shards at once, in large batches. It cannot leave
partial aggregates to them. The coordinator's share is of the processor time of all sessions.
"""

import argparse
import socket
import statistics
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from client import create_database
from measure import SETTINGS, at_most, require_equal, serve, timed
from server import PORT, Server, private_installation

COLUMNS = "id int, customer int, amount numeric"
QUERY = "SELECT customer, count(*), sum(amount) FROM orders GROUP BY customer"
REFRESH = "ALTER DYNAMIC TABLE totals REFRESH"
CHANGED = 100
SMALL = SETTINGS | {"shared_buffers": "256MB"}


class Cluster:
    def __init__(
        self, stack: ExitStack, coordinator: Server, servers: list[Server], rows: int, groups: int
    ) -> None:
        self.name = f"of_{len(servers)}"
        self.servers = servers
        self.size = rows // len(servers)
        self.writes = 0
        self.db = db = stack.enter_context(closing(create_database(coordinator, self.name)))
        self.shards = [
            stack.enter_context(closing(create_database(server, self.name))) for server in servers
        ]
        db.execute(f"""
            CREATE EXTENSION postgres_fdw; SET enable_partitionwise_aggregate = on;
            CREATE TABLE orders ({COLUMNS}) PARTITION BY RANGE (id)""")
        for number, shard in enumerate(self.shards):
            first = number * self.size
            shard.execute(f"""
                CREATE TABLE orders ({COLUMNS});
                INSERT INTO orders SELECT i, abs(hashint4(i) % {groups}), i % 1000 / 10.0
                FROM generate_series({first}, {first + self.size - 1}) i;
                CREATE INDEX ON orders (id)""")
            shard.execute("VACUUM ANALYZE")
            db.execute(f"""
                CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                    host '{servers[number].folder}', port '{PORT}', dbname '{self.name}',
                    async_capable 'true', fetch_size '10000');
                CREATE USER MAPPING FOR CURRENT_USER SERVER s{number};
                CREATE FOREIGN TABLE orders_{number} PARTITION OF orders
                    FOR VALUES FROM ({first}) TO ({first + self.size})
                    SERVER s{number} OPTIONS (table_name 'orders')""")
        db.execute(f"""
            CREATE DYNAMIC TABLE totals SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
            AS {QUERY}""")

    def write(self, rows: int) -> None:
        """Updates rows that are scattered over all shards."""
        self.writes += 1
        step = self.size * len(self.shards) // rows
        ids = f"ARRAY(SELECT i * {step} + {self.writes} FROM generate_series(0, {rows - 1}) i)"
        for shard in self.shards:
            shard.execute(f"UPDATE orders SET amount = amount + 1 WHERE id = ANY ({ids})")

    def processor_time(self) -> tuple[float, float]:
        """Milliseconds so far of the coordinator's session, and of all its sessions on shards."""
        ours = """
            SELECT pid FROM pg_stat_activity
            WHERE application_name = 'dynamic_table' AND datname = current_database()"""
        pids = [self.db.info.backend_pid, *(shard.value(ours) for shard in self.shards)]
        times = [int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6 for pid in pids]
        return times[0], sum(times[1:])

    def measure(self, rows: int, runs: int) -> tuple[float, float, float]:
        """The medians of a refresh's duration, and of its processor time on each side."""
        samples = []
        for _ in range(runs):
            if rows:
                self.write(rows)
            before = self.processor_time()
            duration = timed(self.db, REFRESH)
            after = self.processor_time()
            samples.append((duration, after[0] - before[0], after[1] - before[1]))
            if self.db.last_refresh_action("totals") != ("INCREMENTAL" if rows else "NO_DATA"):
                sys.exit("a refresh was not incremental")
        duration, coordinator, shards = map(statistics.median, zip(*samples, strict=True))
        return duration, coordinator, shards


@contextmanager
def counting_relay(server: Server, counts: list[int]) -> Iterator[Path]:
    """A socket's folder that leads to the server. What that sends is added to `counts`."""

    def pump(source: socket.socket, target: socket.socket, sizes: list[int]) -> None:
        with suppress(OSError), source:
            while data := source.recv(65536):
                sizes.append(len(data))
                target.sendall(data)

    def accept() -> None:
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(str(server.folder / name))
                for arguments in (near, far, []), (far, near, counts):
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    name = f".s.PGSQL.{PORT}"
    folder = server.folder / "relay"
    folder.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / name))
        (folder / name).chmod(0o777)
        listener.listen()
        threading.Thread(target=accept, daemon=True).start()
        yield folder


def count_bytes(cluster: Cluster) -> bool:
    counts: list[int] = []
    fetched = {}
    with ExitStack() as stack:
        for number, server in enumerate(cluster.servers):
            folder = stack.enter_context(counting_relay(server, counts))
            cluster.db.execute(f"ALTER SERVER s{number} OPTIONS (SET host '{folder}')")
        cluster.db.execute(REFRESH)
        for rows in 0, 1, 10, CHANGED, 1000:
            if rows:
                cluster.write(rows)
            counts.clear()
            cluster.db.execute(REFRESH)
            fetched[rows] = sum(counts)
            print(f"  bytes fetched for {rows:5,} changed rows: {fetched[rows]:,}")
        counts.clear()
        cluster.db.execute(QUERY)
        print(f"  bytes fetched by the query: {sum(counts):,}")
    return at_most("  bytes for each of 100 changed rows", fetched[CHANGED] / CHANGED, 100)


def run(cluster: Cluster, runs: int) -> bool:
    count = len(cluster.shards)
    print(f"{count} shards", flush=True)
    met = True
    for rows in 0, CHANGED, CHANGED * count, 10000:
        duration, coordinator, shards = cluster.measure(rows, runs)
        print(
            f"  {rows:6,} changed rows: {duration:6.1f} ms; processor time {coordinator:5.1f} ms "
            f"on the coordinator ({coordinator / (coordinator + shards):.0%}), "
            f"{shards:5.1f} on shards"
        )
        if rows == CHANGED and count == 2:
            query = statistics.median(timed(cluster.db, QUERY) for _ in range(3))
            print(f"  the query through postgres_fdw: {query:.0f} ms")
            met = at_most("  a refresh, in percent of that", 100 * duration / query, 10)
    require_equal(cluster.db, "totals", QUERY)
    return met and (count != 2 or count_bytes(cluster))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--groups", type=int, default=1000)
    parser.add_argument("--shards", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()

    met = True
    with private_installation() as installation, ExitStack() as outer:
        coordinator = outer.enter_context(serve(installation, SMALL))
        servers = [
            outer.enter_context(Server(installation, SMALL)) for _ in range(max(options.shards))
        ]
        for count in options.shards:
            with ExitStack() as stack:
                cluster = Cluster(stack, coordinator, servers[:count], options.rows, options.groups)
                met &= run(cluster, options.runs)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
