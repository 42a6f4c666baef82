"""Writes the snapshot that a dynamic table's changes lead to, or one with all its rows."""

from contextlib import closing
from dataclasses import dataclass

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot

from . import evolution
from .deletion import Diverged, delete_rows
from .draft import Draft
from .position import Position
from .source import Source

DATA_TIMESTAMP = "dynamic-table.data-timestamp"
# Past either limit, finding the deleted rows costs more than writing all rows.
MAX_DELETED_SHARE, MAX_DELETED_ROWS = 0.25, 10_000_000
NEGLIGIBLE_DELETED_ROWS = 1000


@dataclass(frozen=True)
class Written:
    snapshot: Snapshot
    outcome: str


class Writer:
    def __init__(self, table: Table, source: Source, position: Position | None) -> None:
        """`position` is that of the table's current snapshot, if it has one."""
        self._table = table
        self._source = source
        # Columns keep their numbers only within one database, and so does a stream.
        has_same_columns = (
            position
            and position.reading.stream_start == source.reading.stream_start
            and position.attnums == source.attnums
        )
        renamed_from = position.table_schema if position and has_same_columns else None
        self.schema = evolution.evolve(table.metadata, source.columns, renamed_from)

    def write_changes(self, position: Position) -> Written | None:
        """Returns None if there are none. Raises Diverged if they will not do."""
        source = self._source
        if not evolution.differ_only_in_names(position.table_schema, self.schema):
            raise Diverged("the columns changed")
        deleted = source.count_deleted()
        limit = min(position.checksum.rows * MAX_DELETED_SHARE, MAX_DELETED_ROWS)
        if deleted > max(limit, NEGLIGIBLE_DELETED_ROWS):
            raise Diverged("many of them changed")

        source.checksum = position.checksum
        with Draft(self._table, self.schema) as draft:
            if deleted:
                with closing(source.deleted_rows()) as rows:
                    delete_rows(draft, rows)
            with closing(source.inserted_rows()) as rows:
                draft.add_rows(rows)
            self._check_completeness(position)
            inserted = draft.inserted_rows
            if inserted or deleted:
                outcome = f"{inserted:,} rows inserted, {deleted:,} deleted"
            elif self.schema != self._table.schema():
                outcome = "changed the schema"
            else:
                return None
            removal = Operation.OVERWRITE if inserted else Operation.DELETE
            return self._finish(draft, removal if deleted else Operation.APPEND, outcome)

    def write_all(self, reason: str | None, erases_history: bool) -> Written:
        with Draft(self._table, self.schema) as draft, closing(self._source.all_rows()) as rows:
            draft.remove_all(without_trace=erases_history)
            draft.add_rows(rows)
            outcome = f"wrote all {draft.inserted_rows:,} rows"
            if reason is None:
                return self._finish(draft, Operation.APPEND, outcome)
            return self._finish(draft, Operation.OVERWRITE, f"{outcome}, because {reason}")

    def _check_completeness(self, position: Position) -> None:
        before, now = position.reading, self._source.reading
        if before == now and now.policy_inputs is not None:
            return
        if self._source.checksum != self._source.compute_checksum():
            is_new = before.stream_start != now.stream_start
            raise Diverged("the stream was lost" if is_new else "the role sees them differently")

    def _finish(self, draft: Draft, operation: Operation, outcome: str) -> Written:
        self._source.check_policies()
        summary = {DATA_TIMESTAMP: self._source.data_timestamp}
        return Written(draft.finish(operation, summary), outcome)
