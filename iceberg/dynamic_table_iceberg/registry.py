"""The extension's record of what is imported and exported, and of how far each has come."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from psycopg import sql

from .connections import Connection, reset, value


@dataclass(frozen=True)
class Sync:
    """A row of dynamic_table.syncs, with the lag in seconds."""

    relid: int
    schema_name: str
    name: str
    qualified_name: str
    direction: str
    catalog: str
    identifier: str
    base_location: str | None
    synced_as_of: datetime | None
    sync_lag: float | None
    sync_error: str | None
    may_sync: bool
    trusts_owner: bool
    """Whether the table's owner could run the program as our role, and so use its credentials."""


def syncs(connection: Connection) -> list[Sync]:
    """Those that the role may see, imports first."""
    computed = {
        "relid": "relid::oid",
        "sync_lag": "extract(epoch FROM sync_lag)::float8",
        "trusts_owner": """(SELECT pg_has_role(relowner, current_user, 'MEMBER')
                            FROM pg_class WHERE oid = relid)""",
    }
    targets = [sql.SQL(computed.get(field.name, field.name)) for field in fields(Sync)]
    query = sql.SQL("SELECT {} FROM dynamic_table.syncs ORDER BY direction DESC, qualified_name")
    return [Sync(*row) for row in connection.execute(query.format(sql.SQL(", ").join(targets)))]


class Entry:
    """A table's position, within one transaction."""

    def __init__(self, connection: Connection, relid: int) -> None:
        self._connection = connection
        self._relid = relid
        self.is_as_owner = False

    def lock(self) -> str | None:
        """Keeps other syncs out, and returns the position."""
        position: str | None = self._call("lock_sync(%s::oid)")
        return position

    def become_owner(self) -> None:
        """Must precede any statement on the table, since that can run its owner's code."""
        self.is_as_owner = self._call("sync_as_owner(%s::oid)")
        if self.is_as_owner:
            self._connection.execute("SET LOCAL search_path TO DEFAULT")

    def store(self, position: str) -> None:
        self._call("store_sync_position(%s::oid, %s)", position)

    def _call(self, function: str, *arguments: object) -> Any:
        return value(self._connection, f"SELECT dynamic_table.{function}", self._relid, *arguments)


@contextmanager
def transaction(connection: Connection, relid: int) -> Iterator[Entry]:
    entry = Entry(connection, relid)
    with connection.transaction():
        yield entry
    if entry.is_as_owner:
        reset(connection)


def report_success(connection: Connection, relid: int, as_of: datetime) -> None:
    connection.execute("SELECT dynamic_table.report_sync(%s::oid, %s)", [relid, as_of])


def report_failure(connection: Connection, sync: Sync, message: str) -> None:
    # A message may quote a value that the database's encoding lacks.
    if connection.info.parameter_status("server_encoding") != "UTF8":
        message = message.encode("ascii", "backslashreplace").decode()
    connection.execute(
        "SELECT dynamic_table.report_sync(%s::oid, NULL, %s)",
        [sync.relid, message.replace("\0", "\\0")],
    )
