"""Fixtures for tests that need workers, restarts or several sessions.

A test fails if a server it used logs a crash or a failed consistency check. One that causes either
on purpose claims the lines with `server.take_log_problems()`.
"""

import itertools
import os
from contextlib import ExitStack, closing

import pytest

import client
from dbt_project import Dbt, Project
from server import SUPERUSER, Server, private_installation

database_names = (f"test_{number}" for number in itertools.count(1))


def check_log(server):
    problems = server.take_log_problems()
    assert not problems, "\n".join([*problems, server.log_tail()])


@pytest.fixture(scope="session")
def installation():
    with private_installation() as installation:
        yield installation


@pytest.fixture(scope="session")
def server(installation):
    """The shared server, with the library preloaded. Tests leave its settings and life alone."""
    with Server(installation) as server:
        yield server
        assert server.conclude(True, "pytest" + os.environ.get("PYTEST_XDIST_WORKER", ""))


@pytest.fixture(scope="session")
def template(server):
    """A database to copy, which is much quicker than creating the extension again."""
    client.create_database(server, "blank").close()
    with client.connect(server) as admin:
        admin.execute("ALTER DATABASE blank ALLOW_CONNECTIONS false")
    return "blank"


@pytest.fixture
def db(server, template):
    """A session in a new database of the shared server, with the extension created."""
    name = next(database_names)
    log_start = len(server.log())
    with client.connect(server) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    with closing(client.connect(server, name)) as session:
        yield session
    print(server.log()[log_start:])  # pytest shows this only for a test that failed.
    client.wait_until(server.is_ready, "recovery from a crash")
    try:
        with client.connect(server) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    finally:
        check_log(server)


@pytest.fixture
def connect(server, db):
    """Opens further sessions in the database of `db`."""
    name = db.info.dbname
    with ExitStack() as stack:
        yield lambda user=SUPERUSER: stack.enter_context(
            closing(client.connect(server, name, user))
        )


@pytest.fixture
def role(db, connect):
    """Makes an ordinary role that may create tables, and returns a session of it."""

    def make(name):
        name = f"{name}_{db.info.dbname}"
        db.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
        session = connect(name)
        session.name = name
        return session

    return make


@pytest.fixture
def new_server(installation):
    """Starts servers of the test's own, with the extension created in database "postgres"."""
    with ExitStack() as stack:

        def start(settings=None, *, preload=True, create_extension=True):
            libraries = {} if preload else {"shared_preload_libraries": ""}
            server = stack.enter_context(Server(installation, libraries | (settings or {})))
            stack.callback(check_log, server)
            stack.callback(lambda: print(server.log()))
            if create_extension:
                with client.connect(server) as session:
                    session.execute("CREATE EXTENSION dynamic_table")
            return server

        yield start


@pytest.fixture(scope="session")
def dbt(installation):
    with Dbt(installation) as dbt:
        yield dbt


@pytest.fixture
def project(dbt, tmp_path, server, db):
    """A dbt project without models, that has the package and connects to the database of `db`."""
    project = Project(dbt, tmp_path, server, db)
    project.configure()
    return project
