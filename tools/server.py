"""Throwaway PostgreSQL servers that run the extension as built from this checkout.

Nothing here writes to an existing installation or connects to an existing cluster. Everything
a server reads lives in a temporary folder, because under root it runs as a user who may not be
able to read the checkout.

With USE_INSTALLED set, nothing is built, and the servers run what is installed for PG_CONFIG.
"""

from __future__ import annotations

import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from build import Build

PORT = "5432"  # Only names the socket: no server listens on TCP.
SUPERUSER = "postgres"
DEFAULT_SETTINGS = {
    "shared_preload_libraries": "dynamic_table",
    "listen_addresses": "",
    "port": PORT,
    "fsync": "off",
    "max_prepared_transactions": "10",
    "max_worker_processes": "16",
    "log_line_prefix": "%m [%p] %b: ",
    "timezone": "UTC",
}
LOG_PROBLEM = re.compile(
    r"failed a consistency check|was terminated by signal|TRAP: |PANIC: "
    r"|terminating any other active server processes|AddressSanitizer|: runtime error: "
)


class ServerError(Exception):
    pass


class Installation:
    """A private copy of a PostgreSQL installation under `root`, with the extension built into it.

    With `in_place` it is the installation itself, and `root` holds only the servers' data.
    """

    def __init__(self, build: Build, root: Path, in_place: bool = False) -> None:
        self.build = build
        self.root = root
        self._prefix = Path("/") if in_place else root
        self.bindir = self.path("bindir")
        if not in_place:
            self._copy_postgresql()
            build.run("install", f"DESTDIR={root}")
        elif not (self.path("sharedir") / "extension/dynamic_table.control").exists():
            sys.exit(f"dynamic_table is not installed for {build.pg_config}")
        for folder, _, _ in os.walk(root):
            Path(folder).chmod(0o755)

    def path(self, name: str) -> Path:
        return self._prefix / self.build.path(name).relative_to("/")

    def _copy_postgresql(self) -> None:
        self._copy_programs()
        for name in ("pkglibdir", "sharedir"):
            shutil.copytree(
                self.build.path(name),
                self.path(name),
                ignore=shutil.ignore_patterns("dynamic_table*", "bitcode", "pgxs", "*.a", "man"),
                symlinks=True,
                dirs_exist_ok=True,
            )
        if (self.build.path("bindir").parent / "conda-meta").exists():
            self._repoint_conda_server()
        self._borrow_pgtap()

    def _copy_programs(self) -> None:
        """These three find the rest of an installation from their own real path."""
        self.bindir.mkdir(parents=True)
        for program in self.build.path("bindir").iterdir():
            if program.name in ("postgres", "initdb", "pg_ctl"):
                shutil.copy(program, self.bindir)
            else:
                (self.bindir / program.name).symlink_to(program)

    def _repoint_conda_server(self) -> None:
        """conda's builds ignore their own path, but leave room to overwrite the built-in ones."""
        program = self.bindir / "postgres"
        image = program.read_bytes()
        for name in ("pkglibdir", "sharedir"):
            new = bytes(self.path(name)) + b"\0"
            image = image.replace(bytes(self.build.path(name)).ljust(len(new), b"\0"), new)
        program.write_bytes(image)

    def _borrow_pgtap(self) -> None:
        """pgTAP is plain SQL, so Debian's copy serves an installation that has none."""
        extensions = self.path("sharedir") / "extension"
        if not (extensions / "pgtap.control").exists():
            for file in sorted(Path("/usr/share/postgresql").glob("*/extension/pgtap*")):
                shutil.copy(file, extensions)


class Server:
    """A cluster with a private Unix socket. Runs for the length of a `with` block."""

    def __init__(
        self,
        installation: Installation,
        settings: dict[str, str] | None = None,
        backup_of: Server | None = None,
    ) -> None:
        self.installation = installation
        self.folder = Path(tempfile.mkdtemp(prefix="server.", dir=installation.root))
        self.data = self.folder / "data"
        self.log_file = self.folder / "log"
        self.preloads = os.environ.get("SERVER_LD_PRELOAD", "").split()
        self._log_checked = 0
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if self._owner:
            os.chown(self.folder, self._owner.pw_uid, self._owner.pw_gid)
        if backup_of:
            self.run_as_owner("pg_basebackup", "-ND", "data", "-cfast", "-d", backup_of.conninfo())
        else:
            locale = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
            self.run_as_owner(
                "initdb", "-NA", "trust", "-U", SUPERUSER, "-E", "UTF8", "--locale", locale, "data"
            )
        socket = {"unix_socket_directories": str(self.folder)}
        self.configure(DEFAULT_SETTINGS | socket | (settings or {}))

    def __enter__(self) -> Server:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.data)

    def configure(self, settings: dict[str, str]) -> None:
        """Takes effect at the next start or reload."""
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                escaped = value.replace("'", "''")
                file.write(f"{name} = '{escaped}'\n")

    def start(self) -> None:
        try:
            self.run_as_owner("pg_ctl", "start", "-D", "data", "-l", "log")
        except BaseException:
            self.kill()
            print(self.log_tail(), file=sys.stderr)
            raise

    def stop(self, mode: str = "fast") -> None:
        self.run_as_owner("pg_ctl", "stop", "-D", "data", "-m", mode)

    def kill(self) -> None:
        """Stops without a checkpoint, so that the next start runs crash recovery."""
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")

    def restart(self) -> None:
        self.stop()
        self.start()

    def crash_restart(self) -> None:
        self.kill()
        self.start()

    def is_ready(self) -> bool:
        return subprocess.call(["pg_isready", "-q"], env=self.environment()) == 0

    def conninfo(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return f"host='{self.folder}' port={PORT} dbname='{dbname}' user='{user}'"

    def environment(self, dbname: str = "postgres") -> dict[str, str]:
        """Points client programs at this server."""
        return os.environ | {
            "PGHOST": str(self.folder),
            "PGPORT": PORT,
            "PGUSER": SUPERUSER,
            "PGDATABASE": dbname,
            "PATH": os.pathsep.join([str(self.installation.bindir), os.environ["PATH"]]),
            "SERVER_LOG": str(self.log_file),
        }

    def call(self, command: Sequence[str | Path], dbname: str = "postgres") -> int:
        """Runs a client program on the caller's terminal and returns its exit status."""
        with subprocess.Popen(command, env=self.environment(dbname)) as client:
            # Ctrl-C is for the client: in psql it only cancels a query.
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                return client.wait()
            finally:
                signal.signal(signal.SIGINT, previous)
                client.terminate()

    def run_as_owner(self, program: str, *arguments: str) -> str:
        """Runs one of PostgreSQL's programs in the server's folder and returns its output."""
        done = subprocess.run(
            [self.installation.bindir / program, *arguments],
            cwd=self.folder,
            env=self.environment() | {"LD_PRELOAD": " ".join(self.preloads)},
            user=self._owner.pw_uid if self._owner else None,
            group=self._owner.pw_gid if self._owner else None,
            extra_groups=[] if self._owner else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ServerError(f"{program} failed: {(done.stderr or done.stdout).strip()}")
        return done.stdout

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def log_tail(self, lines: int = 30) -> str:
        return "\n".join(["--- end of the server log ---", *self.log().splitlines()[-lines:]])

    def take_log_problems(self) -> list[str]:
        """Crashes and failed consistency checks logged since the last call."""
        with self.log_file.open("rb") as log:
            log.seek(self._log_checked)
            lines = log.read().decode(errors="replace").splitlines()
            self._log_checked = log.tell()
        return [line for line in lines if LOG_PROBLEM.search(line)]

    def conclude(self, succeeded: bool, name: str) -> bool:
        """Whether a run was good, judging the log too. Keeps the log as `name`.log."""
        problems = self.take_log_problems()
        kept = shutil.copyfile(self.log_file, self.installation.build.folder / f"{name}.log")
        if problems or not succeeded:
            print(*problems, f"server log: {kept}", sep="\n", file=sys.stderr)
        return succeeded and not problems


def private_memory(pid: int) -> int:
    """The bytes that a server process has in RAM and does not share; 0 if it is gone."""
    with suppress(OSError):
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


@contextmanager
def private_installation(pg_config: str | None = None) -> Iterator[Installation]:
    """Builds and installs the extension; on the way out, removes all but the build folder."""
    # libpq would let a variable such as PGHOSTADDR or PGSERVICE lead to another server.
    for name in [name for name in os.environ if re.match("PG[A-Z]", name)]:
        del os.environ[name]
    # Unwinding stops the servers, which would otherwise outlive this process.
    if threading.current_thread() is threading.main_thread():  # Not a given under pytest-xdist.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="dynamic_table.") as root:
        yield Installation(Build(pg_config), Path(root), bool(os.environ.get("USE_INSTALLED")))
