"""Reads a dynamic table and its changes, as the connecting role sees them."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from .. import from_postgres
from ..connections import Connection, value
from ..errors import Error
from ..progress import Progress
from ..registry import Sync
from .position import Checksum, Reading

INT8_OID = 20
MAX_ARGUMENTS = 100
HASH_COLUMN = "the hash of a row, under a name that is longer than any column's can be"

# Rows, and the hash of each.
Hashed = tuple[pa.RecordBatch, pa.Array]
Batches = Generator[Hashed, None, None]


class Overtaken(Error):
    """Something changed meanwhile, and another attempt may succeed."""


class Source:
    """The table as of one REPEATABLE READ transaction, which consumes its stream.

    Whatever is read is added to `checksum`, or taken from it if it was deleted.
    """

    def __init__(self, connection: Connection, sync: Sync, scales: dict[str, int]) -> None:
        self._connection = connection
        self._sync = sync
        self._table = sql.Identifier(sync.schema_name, sync.name)
        self._columns = from_postgres.describe(connection, sync.relid)
        self.scales = {c.name: scales[c.name] for c in self._columns if c.name in scales}
        attributes = connection.execute(
            """SELECT attnum, typnamespace = 'pg_catalog'::regnamespace
               FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
               WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            [sync.relid],
        ).fetchall()
        if not attributes:
            raise Error("an Iceberg table needs at least one column")
        self.attnums = [attnum for attnum, _ in attributes]
        # An enum's label can change while its stored form does not.
        self._may_have_enums = not all(is_builtin for _, is_builtin in attributes)
        self._hash = _row_hash(
            [
                sql.Identifier(column.name) + sql.SQL("" if is_builtin else "::text")
                for column, (_, is_builtin) in zip(self.columns, attributes, strict=True)
            ]
        )
        self.checksum = Checksum()
        self.data_timestamp, self.reading = self._consume()

    @property
    def columns(self) -> list[from_postgres.Column]:
        return [from_postgres.with_scale(c, self.scales.get(c.name)) for c in self._columns]

    def fit_scales(self) -> None:
        """Gives each plain numeric a scale that holds all its values, if there is one."""
        digits = sql.SQL("""SELECT length(trunc(max(abs({0})))::text), max(min_scale({0}))
                            FROM {1} WHERE abs({0}) < 'Infinity'""")
        for column in self.columns:
            if not column.has_any_scale:
                continue
            query = digits.format(sql.Identifier(column.name) + sql.SQL("::numeric"), self._table)
            [(whole, least)] = self._connection.execute(query)
            least, most = least or 0, from_postgres.MAX_PRECISION - (whole or 0)
            scale = self.scales.get(column.name, from_postgres.DEFAULT_SCALE)
            if least <= most and not least <= scale <= most:
                # Another change would write all rows again, so leave room on both sides.
                self.scales[column.name] = (least + most) // 2

    def check_policies(self) -> None:
        """A policy's body can be replaced while its table is being read."""
        if self._consume()[1].policies != self.reading.policies:
            raise Overtaken("the table's policies keep changing")

    def _consume(self) -> tuple[str, Reading]:
        [(at, stream_start, policies, policy_inputs, labels)] = self._connection.execute(
            """SELECT data_timestamp, stream_start::text, policies, policy_inputs,
                      (SELECT dynamic_table.row_hash(array_agg(enumlabel ORDER BY oid))::text
                       FROM pg_enum WHERE %s)
               FROM dynamic_table.consume_export(%s::oid)""",
            [self._may_have_enums, self._sync.relid],
        )
        if at is None:
            raise Overtaken("the dynamic table keeps being emptied")
        return at.isoformat(timespec="microseconds"), Reading(
            stream_start=stream_start,
            policies=policies,
            policy_inputs=policy_inputs,
            enum_labels=labels,
        )

    def all_rows(self) -> Batches:
        self.checksum = Checksum()
        return self._read(self._table, 1)

    def inserted_rows(self) -> Batches:
        return self._read(self._changes(deleted=False), 1)

    def deleted_rows(self) -> Batches:
        return self._read(self._changes(deleted=True), -1)

    def count_deleted(self) -> int:
        count = sql.SQL("SELECT count(*) FROM {}").format(self._changes(deleted=True))
        return int(value(self._connection, count))

    def compute_checksum(self) -> Checksum:
        """Scans the table within the server."""
        query = sql.SQL("SELECT count(*), coalesce(sum({}), 0) FROM {}")
        [(rows, hashes)] = self._connection.execute(query.format(self._hash, self._table))
        return Checksum().plus(rows, int(hashes))

    def _changes(self, deleted: bool) -> sql.Composable:
        return sql.SQL("dynamic_table.export_changes(NULL::{}, {})").format(self._table, deleted)

    def _read(self, relation: sql.Composable, sign: int) -> Batches:
        hashes = from_postgres.column(self._connection, HASH_COLUMN, INT8_OID)
        columns = [*self.columns, replace(hashes, expression=self._hash)]
        progress = Progress(self._sync.qualified_name)
        with closing(from_postgres.read(self._connection, columns, relation)) as batches:
            for batch in batches:
                hashes = batch.column(HASH_COLUMN)
                total = pc.sum(hashes).as_py()
                self.checksum = self.checksum.plus(sign * len(batch), sign * total)
                yield batch.drop_columns([HASH_COLUMN]), hashes
                progress.add(len(batch))


def _row_hash(values: list[sql.Composable]) -> sql.Composable:
    if len(values) > MAX_ARGUMENTS:
        starts = range(0, len(values), MAX_ARGUMENTS)
        values = [_row_hash(values[start : start + MAX_ARGUMENTS]) for start in starts]
    return sql.SQL("dynamic_table.row_hash({})").format(sql.SQL(", ").join(values))
