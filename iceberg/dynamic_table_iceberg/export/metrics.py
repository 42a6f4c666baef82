"""The counts and bounds by which readers skip a data file.

PyIceberg's own fail on years past 9999, and are too narrow if a row group has a long string.
"""

import struct
from typing import Any

import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.schema import Schema

MAX_BOUND_BYTES = 64
NUMBER_FORMATS = {"BOOLEAN": "?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}


def collect(parquet: pq.FileMetaData, schema: Schema) -> dict[str, Any]:
    """Returns fields of a DataFile. Nested columns get none."""
    groups = [parquet.row_group(number) for number in range(parquet.num_row_groups)]
    sizes, values, nulls, lower, upper = {}, {}, {}, {}, {}
    leaf = 0
    for field in schema.fields:
        chunks = [group.column(leaf) for group in groups]
        leaf += _count_leaves(field.field_type)
        if not field.field_type.is_primitive:
            continue
        key = field.field_id
        sizes[key] = sum(chunk.total_compressed_size for chunk in chunks)
        values[key] = parquet.num_rows
        statistics = [chunk.statistics for chunk in chunks]
        if not all(part is not None and part.has_null_count for part in statistics):
            continue
        nulls[key] = sum(part.null_count for part in statistics)
        if bounds := _bounds([part for part in statistics if part.num_values], field.field_type):
            lower[key], upper[key] = bounds
    return {
        "column_sizes": sizes,
        "value_counts": values,
        "null_value_counts": nulls,
        "lower_bounds": lower,
        "upper_bounds": upper,
        "split_offsets": [
            group.column(0).dictionary_page_offset or group.column(0).data_page_offset
            for group in groups
        ],
    }


def _count_leaves(field_type: types.IcebergType) -> int:
    if isinstance(field_type, types.StructType):
        return sum(_count_leaves(field.field_type) for field in field_type.fields)
    return _count_leaves(field_type.element_type) if isinstance(field_type, types.ListType) else 1


def _bounds(statistics: list[pq.Statistics], field_type: types.IcebergType) -> list[bytes] | None:
    if not statistics or not all(part.has_min_max for part in statistics):
        return None
    extremes = [raw for part in statistics for raw in (part.min_raw, part.max_raw)]
    if isinstance(field_type, types.DecimalType):
        numbers = [
            int.from_bytes(raw, "big", signed=True) if isinstance(raw, bytes) else raw
            for raw in extremes
        ]
        return [
            number.to_bytes(max(number, ~number).bit_length() // 8 + 1, "big", signed=True)
            for number in (min(numbers), max(numbers))
        ]
    bounds = [min(extremes), max(extremes)]
    if number_format := NUMBER_FORMATS.get(statistics[0].physical_type):
        return [struct.pack(number_format, bound) for bound in bounds]
    return bounds if max(map(len, bounds)) <= MAX_BOUND_BYTES else None
