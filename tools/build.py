#!/usr/bin/env python3
"""Builds the extension out of tree, in a folder of its own for each PostgreSQL installation.

PG_CONFIG picks the installation. BUILD_DIR moves the folders away from build/.
"""

import fcntl
import os
import shlex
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
        self.folder = root / "-".join(self.path("bindir").parent.parts[1:])

    def config(self, name: str) -> str:
        return subprocess.check_output([self.pg_config, f"--{name}"], text=True).strip()

    def path(self, name: str) -> Path:
        return Path(self.config(name))

    def make(self, *arguments: str) -> list[str]:
        """The command that runs the project's Makefile in the build folder."""
        command = ["make", "-s", "-C", str(self.folder), "-f", str(CHECKOUT / "Makefile")]
        command += [f"PG_CONFIG={self.pg_config}", *self._compiler_overrides()]
        # An outer make's options and job slots are not meant for this one.
        return ["env", "MAKEFLAGS=", *command, *arguments]

    def run(self, *arguments: str) -> None:
        """Compiles what has changed, waiting for any other build in the same folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._supply_xlocale_header()
            if subprocess.call(self.make(f"-j{os.cpu_count() or 1}", *arguments)):
                sys.exit("the build failed")

    def _compiler_overrides(self) -> list[str]:
        """conda-forge names a compiler that it does not install, and a flag that needs GCC 14."""
        if shutil.which(shlex.split(self.config("cc"))[0]):
            return []
        flags = self.config("cflags").replace("-Wmissing-variable-declarations", "")
        return ["CC=cc", f"CFLAGS={flags} $(COPT)"]

    def _supply_xlocale_header(self) -> None:
        """conda-forge's PostgreSQL 18 includes a header that glibc has merged into locale.h."""
        header = self.folder / "xlocale.h"
        if sys.platform == "linux" and not header.exists():
            header.write_text("#include <locale.h>\n")


if __name__ == "__main__":
    Build().run(*sys.argv[1:])
