"""Reads rows of Iceberg's data files, as the table's current schema has them.

PyIceberg's own scan keeps whole files in memory, and cannot pick rows by position.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import Table
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform
from pyroaring import BitMap

from .. import to_postgres
from ..errors import Error, Misfit
from .snapshots import Rows

BATCH_BYTES = 2 << 20
# A file does not tell how long its rows are once decoded, so it is read in small pieces,
# each sized by the one before.
FIRST_PIECE_ROWS, MAX_PIECE_ROWS = 8, 1024
BUFFER_BYTES = 1 << 20
FIELD_ID = b"PARQUET:field_id"

NameMapping = Sequence[MappedField]


def read_lines(table: Table, rows: Rows, server_encoding: str) -> Iterator[pa.Array]:
    """Yields batches of rows in COPY's format."""
    spec = table.specs()[rows.spec_id]
    projection = _Projection(
        {
            field.source_id: rows.partition[number]
            for number, field in enumerate(spec.fields)
            if isinstance(field.transform, IdentityTransform)
        }
    )
    name_mapping = list(table.name_mapping() or [])
    for batch in _read_batches(table, rows):
        if not name_mapping and not any(FIELD_ID in (f.metadata or {}) for f in batch.schema):
            raise Error(
                f"cannot read {rows.path}: it has no field ids, and there is no name mapping"
            )
        stored = _by_field_id(batch.schema, batch.columns, name_mapping)
        columns = []
        for field in table.schema().fields:
            with _naming(field):
                values = projection.field(field, stored, len(batch))
                columns.append(to_postgres.text(field.field_type, values))
                to_postgres.check_encoding(columns[-1], server_encoding)
        yield to_postgres.lines(columns)


def initial_default(field: types.NestedField) -> str | None:
    """What rows that are older than a column have in it, as PostgreSQL reads it."""
    with _naming(field):
        values = _Projection({}).field(field, {}, 1)
        printed: str | None = to_postgres.text(field.field_type, values)[0].as_py()
    return printed


@contextmanager
def _naming(field: types.NestedField) -> Iterator[None]:
    try:
        yield
    except (Misfit, pa.ArrowInvalid, pa.ArrowNotImplementedError) as misfit:
        raise Error(f'cannot import column "{field.name}": {misfit}') from misfit


def _read_batches(table: Table, rows: Rows) -> Iterator[pa.RecordBatch]:
    pieces: list[pa.RecordBatch] = []
    size = 0
    for piece in _read_pieces(table, rows):
        pieces.append(piece)
        size += piece.get_total_buffer_size()
        if size >= BATCH_BYTES:
            yield pa.concat_batches(pieces)
            pieces, size = [], 0
    if pieces:
        yield pa.concat_batches(pieces)


def _read_pieces(table: Table, rows: Rows) -> Iterator[pa.RecordBatch]:
    """Skips the row groups that have none of the rows."""
    with table.io.new_input(rows.path).open() as stream:
        try:
            file = pq.ParquetFile(
                stream, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
        except pa.ArrowInvalid as error:
            raise Error(f"could not read {rows.path}: {error}") from error
        if file.metadata.num_rows != rows.record_count:
            raise Error(f"{rows.path} does not have the {rows.record_count} rows of its manifest")
        end = 0
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            start, end = end, end + group.num_rows
            if not rows.positions.range_cardinality(start, end):
                continue
            for piece in file.iter_batches(FIRST_PIECE_ROWS, [number], use_threads=False):
                fitting = BATCH_BYTES * len(piece) // max(piece.get_total_buffer_size(), 1)
                file.reader.set_batch_size(max(1, min(fitting, MAX_PIECE_ROWS)))
                wanted = rows.positions.range_cardinality(start, start + len(piece))
                if wanted == len(piece):
                    yield piece
                elif wanted:
                    positions = rows.positions & BitMap(range(start, start + len(piece)))
                    yield _take(piece, positions.shift(-start))
                start += len(piece)
            if start != end:
                raise Error(f"could not read all of row group {number} of {rows.path}")


def _take(batch: pa.RecordBatch, indexes: BitMap) -> pa.RecordBatch:
    buffers = [None, pa.py_buffer(indexes.to_array())]
    try:
        return batch.take(pa.Array.from_buffers(pa.uint32(), len(indexes), buffers))
    except pa.ArrowNotImplementedError:  # A writer may have asked for string views.
        return pa.concat_batches([batch.slice(index, 1) for index in indexes])


def _by_field_id(
    fields: Sequence[pa.Field], arrays: Sequence[pa.Array], name_mapping: NameMapping
) -> dict[int | None, tuple[pa.Array, NameMapping]]:
    """A file that was not written for Iceberg has no ids. The name mapping then supplies them."""
    by_name = {name: mapped for mapped in name_mapping for name in mapped.names}
    found: dict[int | None, tuple[pa.Array, NameMapping]] = {}
    for field, array in zip(fields, arrays, strict=True):
        if field_id := (field.metadata or {}).get(FIELD_ID):
            found[int(field_id)] = array, []
        elif (mapped := by_name.get(field.name)) is not None:
            found[mapped.field_id] = array, mapped.fields
    return found


def _below(name_mapping: NameMapping, name: str) -> NameMapping:
    return next((mapped.fields for mapped in name_mapping if name in mapped.names), [])


def _arrow_type(primitive: types.IcebergType) -> pa.DataType:
    """Without extension types, and with PostgreSQL's resolution."""
    if to_postgres.type_name(primitive) in ("bytea", "uuid"):
        return pa.large_binary()
    if isinstance(primitive, types.UnknownType):
        return pa.large_string()
    arrow_type = schema_to_pyarrow(primitive)
    return pa.timestamp("us", arrow_type.tz) if pa.types.is_timestamp(arrow_type) else arrow_type


class _Projection:
    """Applies the specification's rules of column projection.

    Lists come out as large lists that start at 0, and maps as such lists of keys and values.
    """

    def __init__(self, partition_values: dict[int, Any]) -> None:
        self._partition_values = partition_values

    def field(
        self,
        field: types.NestedField,
        stored: dict[int | None, tuple[pa.Array, NameMapping]],
        length: int,
    ) -> pa.Array:
        if field.field_id in stored:
            return self._convert(field.field_type, *stored[field.field_id])
        value = self._partition_values.get(field.field_id, field.initial_default)
        if value is None:
            return self._convert(field.field_type, pa.nulls(length), [])
        if isinstance(value, UUID):
            value = value.bytes
        # A partition's value is a number in the column's own unit.
        as_stored = schema_to_pyarrow(field.field_type)
        scalar = pa.scalar(value, None if isinstance(value, bytes) else as_stored)
        return self._convert(field.field_type, pa.repeat(scalar, length), [])

    def _convert(
        self, wanted: types.IcebergType, values: pa.Array, name_mapping: NameMapping
    ) -> pa.Array:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if wanted.is_primitive:
            return _cast(values, _arrow_type(wanted))
        if pa.types.is_null(values.type):
            values = pa.nulls(len(values), schema_to_pyarrow(wanted))
        if isinstance(wanted, types.StructType):
            stored = _by_field_id(list(values.type), values.flatten(), name_mapping)
            arrays = [self.field(field, stored, len(values)) for field in wanted.fields]
            names = [field.name for field in wanted.fields]
            return pa.StructArray.from_arrays(arrays, names, mask=values.is_null())

        if isinstance(wanted, types.MapType):
            entry = pa.struct([values.type.key_field, values.type.item_field])
            values = values.cast(pa.list_(entry))
            keys, items = values.flatten().flatten()
            keys = self._convert(wanted.key_type, keys, _below(name_mapping, "key"))
            items = self._convert(wanted.value_type, items, _below(name_mapping, "value"))
            elements = pa.StructArray.from_arrays([keys, items], ["key", "value"])
        else:
            assert isinstance(wanted, types.ListType)
            below = _below(name_mapping, "element")
            elements = self._convert(wanted.element_type, values.flatten(), below)
        lengths = pc.list_value_length(values).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        return pa.LargeListArray.from_arrays(offsets, elements, mask=values.is_null())


def _cast(values: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    try:
        return values.cast(arrow_type)
    except pa.ArrowInvalid:
        if getattr(values.type, "unit", None) == "ns":
            raise Misfit("a fraction of a microsecond does not fit PostgreSQL's times") from None
        raise
