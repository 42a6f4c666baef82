"""Brings one dynamic table's Iceberg table up to date, exactly once.

The database and the catalog cannot commit together. So a snapshot's files are written first, and
the transaction that consumes the stream stores the snapshot as the export's position. Whoever next
holds the sync lock commits that to the catalog. If the catalog has neither the snapshot nor its
parent, as after a failover or another engine's write, all rows are written anew.
"""

from collections.abc import Callable
from functools import partial

from psycopg import errors, sql
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation

from .. import registry
from ..connections import Connection, value
from ..from_postgres import ColumnMisfit
from ..registry import Entry, Sync
from . import target, upkeep
from .changes import DATA_TIMESTAMP, Writer
from .deletion import Diverged
from .draft import Draft
from .position import Position
from .source import Overtaken, Source

ATTEMPTS = 10
CONTENDED = "the Iceberg table keeps being changed elsewhere"
RETRIED = (
    Overtaken,
    CommitFailedException,
    errors.SerializationFailure,
    errors.DeadlockDetected,
    errors.ObjectNotInPrerequisiteState,  # The stream has just gone stale.
)

# Runs under the sync lock. Gets the position as stored, and returns the one to store.
Step = Callable[[Table, Position | None], Position | None]


class _Renamed(Exception):
    """The next round has the table under its new name."""


def sync_table(connection: Connection, catalog: Catalog, sync: Sync) -> str | None:
    """Says what changed, if anything did."""
    export = _Export(connection, catalog, sync)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            export.run()
            break
        except _Renamed:
            break
        except RETRIED:
            if attempt == ATTEMPTS:
                raise
    return "; ".join(export.outcomes) or None


class _Export:
    def __init__(self, connection: Connection, catalog: Catalog, sync: Sync) -> None:
        self._connection = connection
        self._catalog = catalog
        self._sync = sync
        self.outcomes: list[str] = []

    def run(self) -> None:
        relid = self._sync.relid
        prepare = "SELECT now(), dynamic_table.prepare_export(%s::oid)"
        [(began, is_ready)] = self._connection.execute(prepare, [relid])
        if not is_ready:
            self.outcomes.append("waiting for a refresh")
            return
        try:
            position = self._transact(self._write, "REPEATABLE READ")
        except ColumnMisfit as misfit:
            if not misfit.column.has_any_scale:
                raise
            position = self._transact(partial(self._write, fits_scales=True), "REPEATABLE READ")
        for step in (self._compact, self._clean_up):
            if position and position.needs_upkeep:
                position = self._transact(step, "READ COMMITTED")
        if position is None:
            raise Overtaken(CONTENDED)
        registry.report_success(self._connection, relid, began)

    def _transact(self, step: Step, isolation: str) -> Position | None:
        """First commits to the catalog what the last transaction stored."""
        connection, sync = self._connection, self._sync
        with registry.transaction(connection, sync.relid) as entry:
            connection.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
            connection.execute("SET LOCAL dynamic_table.max_staleness = off")
            stored = self._lock(entry)
            table = target.open_table(connection, self._catalog, sync, stored)
            if stored:
                target.publish(table, stored)
            entry.become_owner()
            position = step(table, stored)
            if position != stored:
                entry.store(position.model_dump_json(by_alias=True) if position else "")
        return position

    def _lock(self, entry: Entry) -> Position | None:
        connection, sync = self._connection, self._sync
        name = sql.Identifier(sync.schema_name, sync.name)
        # A snapshot from before a rebuild of the table would find it empty.
        try:
            connection.execute(sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(name))
        except (errors.UndefinedTable, errors.InvalidSchemaName):
            raise _Renamed from None
        if value(connection, "SELECT %s::regclass::oid", name.as_string()) != sync.relid:
            raise _Renamed
        stored = entry.lock()
        return Position.model_validate_json(stored) if stored else None

    def _write(self, table: Table, stored: Position | None, fits_scales: bool = False) -> Position:
        source = Source(self._connection, self._sync, stored.scales if stored else {})
        if fits_scales:
            source.fit_scales()
        current = stored if stored and target.is_at(table, stored) else None
        writer = Writer(table, source, current)
        erases_history = False
        try:
            if current is None:
                raise Diverged("the Iceberg table is not as the last sync left it")
            # Giving up halfway cancels a COPY, which must not end the transaction.
            with self._connection.transaction():
                written = writer.write_changes(current)
            snapshot = written.snapshot if written else current.snapshot
        except Diverged as diverged:
            former_policies = stored.reading.policies if stored else 0
            erases_history = source.reading.policies not in (0, former_policies)
            reason = str(diverged) if table.current_snapshot() else None
            written = writer.write_all(reason, erases_history)
            snapshot = written.snapshot
        self.outcomes += [written.outcome] if written else []
        return Position(
            database=target.database_name(self._connection),
            identifier=(self._sync.schema_name, self._sync.name),
            table_uuid=str(table.metadata.table_uuid),
            snapshot=snapshot,
            table_schema=writer.schema,
            attnums=source.attnums,
            scales=source.scales,
            reading=source.reading,
            checksum=source.checksum,
            erases_history=erases_history or bool(stored and stored.erases_history),
            needs_upkeep=bool(written or (stored and stored.needs_upkeep)),
        )

    def _compact(self, table: Table, position: Position | None) -> Position | None:
        if position is None or not target.is_at(table, position):
            raise Overtaken(CONTENDED)
        try:
            with Draft(table, position.table_schema) as draft:
                if not upkeep.compact(draft):
                    return position
                summary = position.snapshot.summary
                assert summary is not None
                properties = {DATA_TIMESTAMP: summary.additional_properties[DATA_TIMESTAMP]}
                snapshot = draft.finish(Operation.REPLACE, properties)
        except FileNotFoundError:
            return None  # Without a position, all rows are written anew.
        return position.model_copy(update={"snapshot": snapshot})

    def _clean_up(self, table: Table, position: Position | None) -> Position:
        if position is None or not target.is_at(table, position):
            raise Overtaken(CONTENDED)
        upkeep.clean_up(table, position.erases_history)
        return position.model_copy(update={"erases_history": False, "needs_upkeep": False})
