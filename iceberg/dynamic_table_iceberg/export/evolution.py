"""Evolves an Iceberg table's schema to follow a dynamic table's columns."""

from collections.abc import Sequence
from itertools import count

from pyiceberg import types
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table.metadata import TableMetadata

from ..from_postgres import Column


def evolve(
    metadata: TableMetadata, columns: Sequence[Column], renamed_from: Schema | None
) -> Schema:
    """A column keeps its field, unless Iceberg does not allow the change to its type.

    Its field is the one with its name, or else the one in its place in `renamed_from`.
    """
    current = metadata.schema()
    by_name = {field.name: field for field in current.fields}
    unused_ids = count(metadata.last_column_id + 1)
    fields = []
    for number, column in enumerate(columns):
        former = renamed_from.fields[number] if renamed_from else by_name.get(column.name)
        if former and _without_ids(former.field_type) == _without_ids(column.type):
            fields.append(_field(former.field_id, column.name, former.field_type))
        elif former and _can_promote(former.field_type, column.type):
            fields.append(_field(former.field_id, column.name, column.type))
        else:
            new = Schema(_field(0, column.name, column.type))
            fields += assign_fresh_schema_ids(new, unused_ids.__next__).fields
    wanted = Schema(*fields)
    known = (schema for schema in [current, *metadata.schemas] if schema == wanted)
    unused_id = max(schema.schema_id for schema in metadata.schemas) + 1
    return next(known, Schema(*fields, schema_id=unused_id))


def differ_only_in_names(a: Schema, b: Schema) -> bool:
    def layout(schema: Schema) -> list[tuple[int, types.IcebergType]]:
        return [(field.field_id, field.field_type) for field in schema.fields]

    return layout(a) == layout(b)


def _field(field_id: int, name: str, field_type: types.IcebergType) -> types.NestedField:
    return types.NestedField(field_id, name, field_type, required=False)


def _without_ids(field_type: types.IcebergType) -> str:
    return assign_fresh_schema_ids(Schema(_field(0, "value", field_type))).model_dump_json()


def _can_promote(old: types.IcebergType, new: types.IcebergType) -> bool:
    if isinstance(old, types.DecimalType) and isinstance(new, types.DecimalType):
        return old.scale == new.scale and old.precision < new.precision
    return (old, new) in [
        (types.IntegerType(), types.LongType()),
        (types.FloatType(), types.DoubleType()),
    ]
