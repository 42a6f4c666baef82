"""Runs the test suites, each against a throwaway server.

An argument is a suite (regress, isolation, pgtap, pytest, iceberg), one of its files, or a pytest
node id. With no argument, everything runs.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from build import CHECKOUT
from server import Installation, Server, private_installation

MAX_PYTEST_PROCESSES = 4


def installcheck(installation: Installation, suite: str, files: list[Path], diffs: str) -> bool:
    """Goes through `make installcheck`, as a packager would, with the other suite emptied."""
    build = installation.build
    names = " ".join(file.stem for file in files)
    command = build.make("installcheck", "REGRESS=", "ISOLATION=", f"{suite.upper()}={names}")
    diffs_file = build.folder / diffs
    diffs_file.unlink(missing_ok=True)
    with Server(installation) as server:
        passed = server.call(command) == 0
        if diffs_file.exists():
            print(*diffs_file.read_text(errors="replace").splitlines()[:200], sep="\n", flush=True)
        return server.conclude(passed, suite)


def run_regress(installation: Installation, files: list[Path]) -> bool:
    return installcheck(installation, "regress", files, "regression.diffs")


def run_isolation(installation: Installation, files: list[Path]) -> bool:
    return installcheck(installation, "isolation", files, "output_iso/regression.diffs")


def run_pgtap(installation: Installation, files: list[Path]) -> bool:
    setup = ["psql", "-Xqc", "CREATE EXTENSION dynamic_table; CREATE EXTENSION pgtap"]
    with Server(installation) as server:
        passed = server.call(setup) == 0 and server.call(["pg_prove", "--failures", *files]) == 0
        return server.conclude(passed, "pgtap")


def run_pytest(_: Installation, files: list[Path], python: str | Path = sys.executable) -> bool:
    """The fixtures start their own servers and judge their logs, in each process."""
    names = {str(file).split("::")[0] for file in files}
    processes = min(len(names), os.cpu_count() or 1, MAX_PYTEST_PROCESSES)
    spread = [f"-n{processes}", "--dist=loadfile"] if processes > 1 else []
    return subprocess.call([python, "-m", "pytest", "-q", "-ra", *spread, *files]) == 0


def run_iceberg(installation: Installation, files: list[Path]) -> bool:
    """These tests import PyIceberg, so they run in its environment."""
    python = installation.build.folder.parent / "iceberg-venv/bin/python"
    return run_pytest(installation, files, python)


@dataclass
class Suite:
    name: str
    pattern: str
    run: Callable[[Installation, list[Path]], bool]

    def chosen_files(self, arguments: list[str]) -> list[Path]:
        if self.name in arguments:
            # Only the extension's own scripts have "--" in their names.
            return sorted(file for file in Path().glob(self.pattern) if "--" not in file.name)
        return [Path(argument) for argument in arguments if self.owns(argument)]

    def owns(self, argument: str) -> bool:
        return argument == self.name or Path(argument.split("::")[0]).match(self.pattern)


SUITES = [
    Suite("regress", "sql/*.sql", run_regress),
    Suite("isolation", "test/isolation/specs/*.spec", run_isolation),
    Suite("pgtap", "test/pgtap/*.sql", run_pgtap),
    Suite("pytest", "test/python/test_*.py", run_pytest),
    Suite("iceberg", "test/python/iceberg/test_*.py", run_iceberg),
]


def main() -> int:
    os.chdir(CHECKOUT)
    arguments = list(dict.fromkeys(sys.argv[1:])) or [suite.name for suite in SUITES]
    for argument in arguments:
        if not any(suite.owns(argument) for suite in SUITES):
            sys.exit(f'"{argument}" is neither a suite nor a test file.\n\n{__doc__}')

    chosen = [
        (suite, suite.chosen_files(arguments))
        for suite in SUITES
        if any(suite.owns(argument) for argument in arguments)
    ]
    names = " ".join(str(file) for _, files in chosen for file in files)
    groups = [group for group in ("dbt", "frameworks") if f"test_{group}" in names]
    groups += [suite.name for suite, _ in chosen if suite.name == "iceberg"]
    if groups and subprocess.call(["tools/install-missing", *groups]):
        return 1

    passed = {}
    with private_installation() as installation:
        for suite, files in chosen:
            print(f"\n=== {suite.name}: {len(files)} file(s)", flush=True)
            passed[suite.name] = bool(files) and suite.run(installation, files)
    print("\n" + ", ".join(f"{name} {'ok' if ok else 'FAILED'}" for name, ok in passed.items()))
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
