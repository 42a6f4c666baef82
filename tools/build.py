#!/usr/bin/env python3
"""Builds the extension out of tree, in a folder for each installation and set of flags.

PG_CONFIG picks the installation, and COPT adds flags. BUILD_DIR moves the folders away from build/.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class Build:
    def __init__(self, pg_config: str | None = None) -> None:
        self.sources = CHECKOUT
        wanted = pg_config or os.environ.get("PG_CONFIG") or "pg_config"
        found = shutil.which(wanted)
        if not found:
            sys.exit(f"{wanted} was not found: install PostgreSQL, or set PG_CONFIG")
        self.pg_config = Path(found).absolute()
        root = Path(os.environ.get("BUILD_DIR") or CHECKOUT / "build").absolute()
        variant = f"{self.path('bindir').parent} {os.environ.get('COPT', '')}"
        self.folder = root / re.sub(r"\W+", "-", variant).strip("-")
        self.folder.mkdir(parents=True, exist_ok=True)

    def config(self, name: str) -> str:
        return subprocess.check_output([self.pg_config, f"--{name}"], text=True).strip()

    def path(self, name: str) -> Path:
        return Path(self.config(name))

    def make(self, *arguments: str) -> list[str]:
        """The command that runs the project's Makefile in the build folder."""
        command = ["make", "-s", "-C", str(self.folder), "-f", str(self.sources / "Makefile")]
        # An outer make's options and job slots are not meant for this one.
        return ["env", "MAKEFLAGS=", *command, f"PG_CONFIG={self.pg_config}", *arguments]

    def run(self, *arguments: str) -> None:
        """Compiles what has changed, waiting for any other build in the same folder."""
        with self._lock():
            if subprocess.call(self.make(f"-j{os.cpu_count() or 1}", *arguments)):
                sys.exit("the build failed")

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


class MissingCommit(Exception):
    pass


class PastBuild(Build):
    """The extension as it was at a commit of this repository, built without optimization."""

    def __init__(self, commit: str, pg_config: str | None = None) -> None:
        super().__init__(pg_config)
        self.folder = self.folder.with_name(f"{self.folder.name}-at-{commit[:7]}")
        self.folder.mkdir(exist_ok=True)
        self.sources = self.folder / "sources"
        with self._lock():
            if not self.sources.exists():
                self._unpack(commit)

    def _unpack(self, commit: str) -> None:
        git = shutil.which("git")
        done = git and subprocess.run([git, "-C", CHECKOUT, "archive", commit], capture_output=True)
        if not done or done.returncode:
            raise MissingCommit(f"{CHECKOUT} has no git history with commit {commit}")
        # An interrupted run must not leave what looks like the whole commit.
        partial = self.folder / "partial"
        partial.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xf", "-", "-C", partial], input=done.stdout, check=True)
        partial.rename(self.sources)

    def make(self, *arguments: str) -> list[str]:
        return super().make("COPT=-O0 -g0 -w", *arguments)


if __name__ == "__main__":
    Build().run(*sys.argv[1:])
