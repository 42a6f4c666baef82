"""An Iceberg catalog in a temporary folder, and ways to run dynamic-table-iceberg on it."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pyiceberg.catalog
from pyiceberg.utils.config import Config

from build import CHECKOUT
from dynamic_table_iceberg import cli

PACKAGE = CHECKOUT / "iceberg"


class Lake:
    def __init__(self, environment, folder, monkeypatch):
        self.folder = folder
        self._monkeypatch = monkeypatch
        self._processes = []
        for name in [name for name in os.environ if name.startswith(("PYICEBERG_", "AWS_"))]:
            monkeypatch.delenv(name)
        for name in ("PGHOST", "PGPORT", "PGUSER", "PGDATABASE"):
            monkeypatch.setenv(name, environment[name])
        monkeypatch.setenv("PYICEBERG_HOME", str(folder))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        self.configure(warehouse=(folder / "warehouse").as_uri())

    def configure(self, **properties):
        catalog = {"type": "sql", "uri": f"sqlite:///{self.folder}/catalog.db"} | properties
        (self.folder / ".pyiceberg.yaml").write_text(
            "catalog:\n  lake:\n"
            + "".join(f"    {name}: {json.dumps(value)}\n" for name, value in catalog.items())
        )
        # PyIceberg reads its configuration once, when it is imported.
        self._monkeypatch.setattr(pyiceberg.catalog, "_ENV_CONFIG", Config())
        self.catalog = pyiceberg.catalog.load_catalog("lake")

    def run(self, *arguments, status=0):
        """Runs the command in this process, to save its imports, and returns its output."""
        with io.StringIO() as output, redirect_stdout(output), redirect_stderr(output):
            try:
                returned = cli.main(arguments)
            except SystemExit as exit:
                returned = exit.code
            assert returned == status, output.getvalue()
            return output.getvalue()

    def sync(self, status=0):
        return self.run("sync", "--once", status=status)

    def start(self, *arguments):
        """Starts the command as a process, which ends with the test at the latest."""
        process = subprocess.Popen(
            [sys.executable, "-m", "dynamic_table_iceberg", *arguments],
            env=os.environ | {"PYTHONPATH": str(PACKAGE)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._processes.append(process)
        return process

    def rows(self, name):
        """An Iceberg table's rows as tuples, in the order of their printed forms."""
        rows = self.catalog.load_table(name).scan().to_arrow().to_pylist()
        return sorted((tuple(row.values()) for row in rows), key=repr)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
