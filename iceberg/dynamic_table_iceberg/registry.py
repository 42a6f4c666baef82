"""The extension's record of what is imported and exported, and of how far each has come."""

from dataclasses import dataclass, fields
from datetime import datetime

from psycopg import sql

from .connections import Connection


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


def syncs(connection: Connection) -> list[Sync]:
    """Those that the role may see, imports first."""
    computed = {"relid": "relid::oid", "sync_lag": "extract(epoch FROM sync_lag)::float8"}
    targets = [sql.SQL(computed.get(field.name, field.name)) for field in fields(Sync)]
    query = sql.SQL("SELECT {} FROM dynamic_table.syncs ORDER BY direction DESC, qualified_name")
    return [Sync(*row) for row in connection.execute(query.format(sql.SQL(", ").join(targets)))]


def report_failure(connection: Connection, sync: Sync, message: str) -> None:
    # A message may quote a value that the database's encoding lacks.
    if connection.info.parameter_status("server_encoding") != "UTF8":
        message = message.encode("ascii", "backslashreplace").decode()
    connection.execute(
        "SELECT dynamic_table.report_sync(%s::oid, NULL, %s)",
        [sync.relid, message.replace("\0", "\\0")],
    )
