"""What the soak does to its server. Each fault returns whether it found something to hit."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psycopg

import full_disk
from client import connect, wait_until
from load import Load

BUSY_WORKERS = """
    SELECT pid FROM pg_stat_activity
    WHERE backend_type LIKE 'dynamic_table %' AND state = 'active' ORDER BY random() LIMIT 1"""


def catch_a_worker(load: Load, action: str = "pid") -> int | None:
    """Evaluates `action` for a worker in the middle of its work."""
    deadline = time.monotonic() + 3
    with connect(load.server) as db:
        while time.monotonic() < deadline:
            for (result,) in db.rows(f"SELECT {action} FROM ({BUSY_WORKERS}) busy"):
                return int(result)
            time.sleep(0.002)
    return None


@contextmanager
def outage(load: Load) -> Iterator[None]:
    """The application's statements may fail in here, and nowhere else."""
    load.outages += 1
    yield
    wait_until(load.server.is_ready, "the server", timeout=120)
    load.outages += 1


def cancel_a_worker(load: Load) -> bool:
    return bool(catch_a_worker(load, "pg_cancel_backend(pid)"))


def terminate_a_worker(load: Load) -> bool:
    return bool(catch_a_worker(load, "pg_terminate_backend(pid)"))


def send(pid: int, number: int) -> bool:
    """Returns whether the process exists."""
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


def kill_a_worker(load: Load) -> bool:
    """The server then ends all its other processes, and recovers."""
    server = load.server
    restarts = server.log().count("reinitializing")
    if not (pid := catch_a_worker(load)):
        return False
    killed = f"(PID {pid}) was terminated by signal 9"
    load.problems += server.take_log_problems()
    with outage(load):
        send(pid, signal.SIGKILL)
        wait_until(lambda: not send(pid, 0), "the worker to be reaped")

        # It may have been exiting anyway. The postmaster logs a death before it answers anyone.
        server.is_ready()
        if killed not in server.log():
            return False
        wait_until(lambda: server.log().count("reinitializing") > restarts, "the crash")
    expected = (killed, "terminating any other")
    problems = server.take_log_problems()
    load.problems += [line for line in problems if not any(part in line for part in expected)]
    return True


def stop_immediately(load: Load) -> bool:
    catch_a_worker(load)
    with outage(load):
        load.server.crash_restart()
    return True


def fill_the_disk(load: Load) -> bool:
    """Files in steady use seldom grow, so a full refresh makes sure that the fault is felt."""
    with connect(load.server) as db, outage(load), full_disk.filled(load.server):
        time.sleep(0.3)
        try:
            db.execute("ALTER DYNAMIC TABLE by_region REFRESH MODE FULL")
        except psycopg.errors.DiskFull:
            return True
    return False


FAULTS: list[Callable[[Load], bool]] = [
    cancel_a_worker,
    terminate_a_worker,
    kill_a_worker,
    stop_immediately,
    fill_the_disk,
]
