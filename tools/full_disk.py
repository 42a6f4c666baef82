"""Lets a throwaway server run out of disk space on demand."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from server import Server


def prepare(server: Server) -> None:
    """Takes effect at the server's next start."""
    library = server.folder / "full_disk.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.check_call(["cc", "-Wall", "-O2", "-fPIC", "-shared", "-o", library, source, "-ldl"])
    library.chmod(0o755)
    server.preloads.append(str(library))


@contextmanager
def filled(server: Server) -> Iterator[None]:
    flag = server.data / "disk_is_full"
    flag.touch()
    try:
        yield
    finally:
        flag.unlink()
