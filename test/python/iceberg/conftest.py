"""Fixtures for the package in iceberg/, beside those of the folder above."""

from contextlib import closing

import pytest

from dynamic_table_iceberg.connections import connect
from lake import Lake


@pytest.fixture
def lake(server, db, tmp_path, monkeypatch):
    """A SQL catalog called "lake" over local files, and the command aimed at it and at `db`."""
    with closing(Lake(server.environment(db.info.dbname), tmp_path, monkeypatch)) as lake:
        yield lake


@pytest.fixture
def connection(server, db):
    """The package's own kind of connection to the database of `db`."""
    with closing(connect(server.conninfo(db.info.dbname))) as connection:
        yield connection
