"""Dumping and restoring, with PostgreSQL's own programs."""

import subprocess
from contextlib import closing, contextmanager
from tempfile import NamedTemporaryFile

import client


def run(server, program, *arguments):
    done = subprocess.run(
        [program, *arguments], env=server.environment(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@contextmanager
def restored_copy(server, db, steps=((),)):
    """A session in a copy of the database. Each step has pg_dump's options for one script."""
    name = f"{db.info.dbname}_restored"
    db.execute(f"CREATE DATABASE {name}")
    with NamedTemporaryFile() as dump:
        for options in steps:
            run(server, "pg_dump", *options, "-f", dump.name, db.info.dbname)
            run(server, "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump.name, name)
    with closing(client.connect(server, name)) as restored:
        yield restored
    db.execute(f"DROP DATABASE {name} WITH (FORCE)")


def restore_in_place(server, db, *options):
    with NamedTemporaryFile() as dump:
        run(server, "pg_dump", "-Fc", "-f", dump.name, db.info.dbname)
        run(server, "pg_restore", "--clean", *options, "-d", db.info.dbname, dump.name)
