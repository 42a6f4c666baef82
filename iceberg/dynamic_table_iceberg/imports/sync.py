"""Creates mirrors of Iceberg tables, and brings them up to date.

A sync is one transaction, which locks the mirror's position before it looks at the Iceberg table,
and stores the new one with the rows. So it takes effect once or not at all.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import psycopg
import pyarrow as pa
from psycopg import sql
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table, TableProperties

from .. import registry
from ..connections import Connection, resolve, value
from ..errors import Error
from ..progress import Progress
from ..registry import Entry, Sync
from . import data_files, mirror_columns, netting, snapshots
from .mirror import Diverged, Mirror
from .position import Position
from .snapshots import Rows, Step


def create(connection: Connection, catalog: Catalog, identifier: str, name: str) -> str:
    """Creates, registers and fills a mirror, so nobody sees it empty. `name` is in SQL's form."""
    with connection.transaction():
        started = value(connection, "SELECT clock_timestamp()")
        table = _load(catalog, identifier)
        wanted = mirror_columns.wanted_columns(connection, table)
        parts = value(connection, "SELECT parse_ident(%s)", name)
        if len(parts) == 1 and (
            schema := resolve(connection, "SELECT pg_catalog.current_schema()")
        ):
            parts.insert(0, schema)
        target = sql.Identifier(*parts)
        columns = [c.definition() + sql.SQL(" NOT NULL" * c.field.required) for c in wanted]
        try:
            connection.execute(
                sql.SQL("CREATE TABLE {} ({})").format(target, sql.SQL(", ").join(columns))
            )
        except psycopg.errors.DuplicateTable as error:
            hint = 'Choose another name. If that is the mirror, "sync" brings it up to date.'
            raise Error(str(error.diag.message_primary), hint) from error
        relid = value(connection, "SELECT %s::regclass::oid", target.as_string(connection))
        connection.execute(
            "SELECT dynamic_table.register_mirror(%s::oid, %s, %s)",
            [relid, catalog.name, identifier],
        )
        run = _Run(Mirror(connection, relid), table, wanted, name)
        outcome = run.apply([(None, table.current_snapshot())])
        run.mirror.create_index()
        run.mirror.analyze()
        run.finish(Entry(connection, relid), None, started)
    return outcome or "0 rows inserted"


def unregister(connection: Connection, name: str) -> None:
    relid = resolve(connection, "SELECT %s::pg_catalog.regclass::pg_catalog.oid", name)
    connection.execute("SELECT dynamic_table.unregister_mirror(%s::oid)", [relid])


def sync_table(connection: Connection, catalog: Catalog, sync: Sync) -> str | None:
    with registry.transaction(connection, sync.relid) as entry:
        position = _lock(entry)
        entry.become_owner()
        started = value(connection, "SELECT clock_timestamp()")
        table = _load(catalog, sync.identifier)
        # Anyone can register a mirror of any name. Knowing the UUID shows access to the table.
        if not sync.trusts_owner and position.table_uuid != str(table.metadata.table_uuid):
            raise Error(
                f'Iceberg table "{sync.identifier}" is not the one that was imported',
                "If it was created anew, run one sync as the mirror's owner.",
            )
        wanted = mirror_columns.wanted_columns(connection, table)
        run = _Run(Mirror(connection, sync.relid), table, wanted, sync.qualified_name)
        outcome = run.catch_up(position)
        run.finish(entry, position, started)
    return outcome


def _lock(entry: Entry) -> Position:
    stored = entry.lock()
    if stored is None:
        raise Error('the mirror was not made by "import"', "Drop it, and import the table.")
    position = Position.model_validate_json(stored.removeprefix("*"))
    return position.model_copy(update={"written": stored.startswith("*")})


def _load(catalog: Catalog, identifier: str) -> Table:
    if "." not in identifier:
        raise Error(f'Iceberg table "{identifier}" lacks a namespace', "Write NAMESPACE.TABLE.")
    try:
        return catalog.load_table(identifier)
    except (NoSuchTableError, NoSuchNamespaceError) as error:
        raise Error(f'table "{identifier}" does not exist in catalog "{catalog.name}"') from error


class _Run:
    """Brings a mirror to the current snapshot of `table`. Methods return what they changed."""

    def __init__(
        self, mirror: Mirror, table: Table, wanted: list[mirror_columns.Wanted], label: str
    ) -> None:
        self.mirror = mirror
        self._table = table
        self._wanted = wanted
        self._label = label
        self._trigger_version = mirror.trigger_version()
        self._encoding = mirror.connection.info.parameter_status("server_encoding") or "UTF8"
        self._name_mapping = table.properties.get(TableProperties.DEFAULT_NAME_MAPPING)

    def catch_up(self, position: Position) -> str | None:
        rewritten = self.mirror.filenode() != position.filenode
        intact = mirror_columns.evolve(self.mirror, self._wanted, self._table, position)
        if position.table_uuid != str(self._table.metadata.table_uuid):
            return self._compare("the Iceberg table was created anew")
        if position.written:
            return self._compare("the mirror was written to")
        if rewritten:
            return self._compare("the mirror was rewritten")
        if self._trigger_version is None or self._trigger_version != position.trigger_version:
            return self._compare("the mirror's trigger was disabled")
        if not intact or position.name_mapping != self._name_mapping:
            return self._compare("columns changed")
        history = snapshots.history(self._table, position.snapshot_id)
        if history is None:
            return self._compare("the last snapshot was expired or rolled back")

        steps = snapshots.steps_around_compactions(history)
        direct = [(history[0], history[-1])]
        if steps and steps != direct:
            # A snapshot on the way may have something unreadable that the last one lacks.
            with suppress(Error, FileNotFoundError), self.mirror.connection.transaction():
                return self.apply(steps)
        try:
            with self.mirror.connection.transaction():
                return self.apply(direct) if steps else None
        except FileNotFoundError:
            return self._compare("a file was missing")
        except Diverged:
            return self._compare("the mirror lacked rows")

    def apply(self, steps: list[Step], replace: bool = False) -> str | None:
        difference = snapshots.difference(self._table, steps)
        total = sum(len(rows.positions) for rows in difference.removed + difference.added)
        progress = Progress(self._label, total)
        names = [column.name for column in self._wanted]
        added = self._read(difference.added, progress)
        if replace:
            all_rows = (netting.counted(lines, "1") for lines in added)
            inserted, deleted = self.mirror.apply(names, all_rows, replace=True)
        elif difference.removed:
            changes = netting.net(self._read(difference.removed, progress), added)
            inserted, deleted = self.mirror.apply(names, changes, replace=False)
        else:
            inserted, deleted = total, 0
            if total:
                self.mirror.append(names, added)
        return f"{inserted:,} rows inserted, {deleted:,} deleted" if inserted or deleted else None

    def finish(self, entry: Entry, old: Position | None, started: datetime) -> None:
        mirror_columns.require_values(self.mirror, self._wanted)
        snapshot = self._table.current_snapshot()
        new = Position(
            table_uuid=str(self._table.metadata.table_uuid),
            snapshot_id=snapshot.snapshot_id if snapshot else None,
            last_column_id=self._table.metadata.last_column_id,
            name_mapping=self._name_mapping,
            columns=mirror_columns.record(self.mirror, self._wanted),
            filenode=self.mirror.filenode(),
            trigger_version=self._trigger_version,
        )
        if new != old:
            entry.store(new.model_dump_json())
        registry.report_success(self.mirror.connection, self.mirror.relid, started)

    def _compare(self, reason: str) -> str:
        outcome = self.apply([(None, self._table.current_snapshot())], replace=True)
        return f"{outcome or 'no rows changed'}, by a full comparison because {reason}"

    def _read(self, files: list[Rows], progress: Progress) -> Iterator[pa.Array]:
        # In this order a rewritten file tends to meet its original; see netting.
        for rows in sorted(files, key=lambda r: (repr(r.partition), len(r.positions))):
            for lines in data_files.read_lines(self._table, rows, self._encoding):
                progress.add(len(lines))
                yield lines
