"""A dbt project in a temporary folder, for the real dbt to run. Each command takes seconds."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

from build import CHECKOUT

PACKAGE = CHECKOUT / "dbt"
OFFLINE = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}


class Dbt(subprocess.Popen):
    """A running dbt_launcher.py."""

    def __init__(self, installation):
        python = installation.build.folder.parent / "dbt-venv/bin/python"
        super().__init__(
            [python, "-I", Path(__file__).with_name("dbt_launcher.py")],
            env=os.environ | OFFLINE,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, folder, environment, arguments):
        """Returns the command's exit status and output."""
        with NamedTemporaryFile("r") as output:
            request = {
                "folder": str(folder),
                "environment": environment,
                "arguments": ["--no-use-colors", *arguments],
                "output": output.name,
            }
            print(json.dumps(request), file=self.stdin, flush=True)
            return int(self.stdout.readline()), output.read()


class Project:
    def __init__(self, dbt, folder, server, db):
        self.dbt = dbt
        self.folder = folder
        self.environment = server.environment(db.info.dbname) | OFFLINE
        self.output = ""
        self.results = {}

    def write(self, name, content):
        """A dictionary becomes YAML."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))

    def configure(self, models=None, **profile):
        """The package is put where `dbt deps` would put it, which saves that command."""
        project = {"name": "shop", "profile": "shop", "models": {"shop": models or {}}}
        self.write("dbt_project.yml", project)
        target = {
            "type": "postgres",
            "host": self.environment["PGHOST"],
            "port": int(self.environment["PGPORT"]),
            "user": self.environment["PGUSER"],
            "password": "",
            "dbname": self.environment["PGDATABASE"],
            "schema": "public",
            "threads": 4,
        }
        self.write("profiles.yml", {"shop": {"target": "t", "outputs": {"t": target | profile}}})
        copy_package(self.folder / "dbt_packages/dynamic_table")

    def model(self, name, sql, materialized="dynamic_table", **config):
        config = config | ({"materialized": materialized} if materialized else {})
        self.write(f"models/{name}.sql", f"{{{{ config({config!r}) }}}}\n{sql}")

    def run(self, *arguments, fails=()):
        """`fails` names all the nodes that must fail, or is True if the command must as a whole."""
        results = self.folder / "target/run_results.json"
        results.unlink(missing_ok=True)
        status, self.output = self.dbt.run(self.folder, self.environment, arguments)
        print(self.output)
        entries = json.loads(results.read_text())["results"] if results.exists() else []
        self.results = {entry["unique_id"].split(".")[2]: entry for entry in entries}
        if fails is not True:
            assert {n for n, r in self.results.items() if r["status"] == "error"} == set(fails)
        assert bool(status) == bool(fails)

    def message(self, name):
        return self.results[name]["message"]

    def actions(self, *names):
        """What the last command did to each of the models."""
        return [self.results[name]["adapter_response"]["code"] for name in names]


def copy_package(destination):
    leftovers = shutil.ignore_patterns("dbt_packages", "target", "logs", "package-lock.yml")
    shutil.copytree(PACKAGE, destination, ignore=leftovers, dirs_exist_ok=True)
