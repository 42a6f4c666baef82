"""Finds or creates the Iceberg table of an export, and commits its snapshots."""

import time
from contextlib import suppress

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import (
    NamespaceAlreadyExistsError,
    NoSuchIcebergTableError,
    NoSuchTableError,
)
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType

from .. import from_postgres
from ..connections import Connection, value
from ..errors import Error
from ..registry import Sync
from .location import choose_location
from .position import Position

OWNER = "dynamic-table.database"
PROPERTIES = {
    "format-version": "2",
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "10",
}


def database_name(connection: Connection) -> str:
    """Stays through a failover, and differs in a restored dump."""
    name = "SELECT format('%s/%s', system_identifier, current_database()) FROM pg_control_system()"
    return str(value(connection, name))


def open_table(
    connection: Connection, catalog: Catalog, sync: Sync, position: Position | None
) -> Table:
    """Returns a table that is this database's to write."""
    database = database_name(connection)
    try:
        table = catalog.load_table((sync.schema_name, sync.name))
    except NoSuchIcebergTableError as error:
        raise Error(f'"{sync.identifier}" exists, and is not an Iceberg table') from error
    except NoSuchTableError:
        table = _provide_table(connection, catalog, sync, position)
    else:
        if not (position and _has_written(position, table)):
            _refuse_sharing(connection, catalog, sync, table)

    if table.properties.get(OWNER) != database:
        # A restored dump takes over from the database that it was made of.
        if not (position and _has_written(position, table)):
            raise Error(
                f'Iceberg table "{sync.identifier}" exists, and is not an export of this database',
                "Drop it, or rename the dynamic table. To have its rows replaced,"
                f" set its property {OWNER} to {database}.",
            )
        commit(table, [update.SetPropertiesUpdate(updates={OWNER: database})])
    if table.format_version != 2:
        raise Error(f'Iceberg table "{sync.identifier}" is not in version 2 of the format')
    return table


def is_at(table: Table, position: Position) -> bool:
    return (
        str(table.metadata.table_uuid) == position.table_uuid
        and table.metadata.current_snapshot_id == position.snapshot.snapshot_id
    )


def publish(table: Table, position: Position) -> None:
    """Commits the position's snapshot, if the table is just as it was when that was written."""
    metadata, snapshot, schema = table.metadata, position.snapshot, position.table_schema
    known_schema = metadata.schema_by_id(schema.schema_id)
    if not (
        str(metadata.table_uuid) == position.table_uuid
        and metadata.current_snapshot_id == snapshot.parent_snapshot_id
        and metadata.next_sequence_number() == snapshot.sequence_number
        and known_schema in (None, schema)
        and snapshot.manifest_list.startswith(table.location())
        and table.io.new_input(snapshot.manifest_list).exists()
    ):
        return

    updates: list[update.TableUpdate] = []
    if known_schema is None:
        updates.append(update.AddSchemaUpdate(schema=schema))
    if schema.schema_id != metadata.current_schema_id:
        updates.append(
            update.SetCurrentSchemaUpdate(schema_id=schema.schema_id if known_schema else -1)
        )
    updates += [
        update.AddSnapshotUpdate(
            snapshot=snapshot.model_copy(update={"timestamp_ms": time.time_ns() // 10**6})
        ),
        update.SetSnapshotRefUpdate(
            ref_name=MAIN_BRANCH, type=SnapshotRefType.BRANCH, snapshot_id=snapshot.snapshot_id
        ),
    ]
    commit(table, updates)


def commit(table: Table, updates: list[update.TableUpdate]) -> None:
    """Fails if the table has moved on. A Transaction would try again on top of the change."""
    requirements = (
        update.AssertTableUUID(uuid=table.metadata.table_uuid),
        update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=table.metadata.current_snapshot_id),
        update.AssertCurrentSchemaId(current_schema_id=table.metadata.current_schema_id),
    )
    table._do_commit(tuple(updates), requirements)


def _provide_table(
    connection: Connection, catalog: Catalog, sync: Sync, position: Position | None
) -> Table:
    identifier = (sync.schema_name, sync.name)
    if not catalog.namespace_exists(identifier[:1]):
        with suppress(NamespaceAlreadyExistsError):
            catalog.create_namespace(identifier[:1])
    if position and _is_left_behind(connection, catalog, sync, position):
        return catalog.rename_table(position.identifier, identifier)
    return catalog.create_table(
        identifier,
        from_postgres.schema(from_postgres.describe(connection, sync.relid)),
        location=choose_location(catalog, sync),
        properties=PROPERTIES | {OWNER: database_name(connection)},
    )


def _refuse_sharing(connection: Connection, catalog: Catalog, sync: Sync, table: Table) -> None:
    """Glue and Hive ignore the case of names, so two exports would overwrite each other."""
    namesakes = connection.execute(
        """SELECT schema_name, name FROM dynamic_table.tables
           WHERE lower(catalog) = lower(%s) AND relid::oid <> %s
             AND lower(schema_name) = lower(%s) AND lower(name) = lower(%s)""",
        [sync.catalog, sync.relid, sync.schema_name, sync.name],
    )
    for namesake in namesakes.fetchall():
        with suppress(NoSuchTableError):
            if catalog.load_table(namesake).metadata.table_uuid == table.metadata.table_uuid:
                raise Error(
                    f'catalog "{catalog.name}" does not tell "{sync.identifier}"'
                    f' from "{".".join(namesake)}"',
                    "Rename one of the two dynamic tables.",
                )


def _has_written(position: Position, table: Table) -> bool:
    return (
        str(table.metadata.table_uuid) == position.table_uuid
        and table.properties.get(OWNER) == position.database
    )


def _is_left_behind(
    connection: Connection, catalog: Catalog, sync: Sync, position: Position
) -> bool:
    """Whether the dynamic table was renamed, and no other export has taken its former name."""
    is_taken = """SELECT true FROM dynamic_table.tables
                  WHERE lower(catalog) = lower(%s) AND schema_name = %s AND name = %s"""
    if value(connection, is_taken, sync.catalog, *position.identifier):
        return False
    try:
        return _has_written(position, catalog.load_table(position.identifier))
    except NoSuchTableError:
        return False
