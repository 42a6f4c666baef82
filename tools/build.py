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
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class Build:
    def __init__(self, pg_config: str | None = None) -> None:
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
        command = ["make", "-s", "-C", str(self.folder), "-f", str(CHECKOUT / "Makefile")]
        # An outer make's options and job slots are not meant for this one.
        return ["env", "MAKEFLAGS=", *command, f"PG_CONFIG={self.pg_config}", *arguments]

    def run(self, *arguments: str) -> None:
        """Compiles what has changed, waiting for any other build in the same folder."""
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if subprocess.call(self.make(f"-j{os.cpu_count() or 1}", *arguments)):
                sys.exit("the build failed")


if __name__ == "__main__":
    Build().run(*sys.argv[1:])
