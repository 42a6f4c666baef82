"""Makes a mirror's columns follow the schema of its Iceberg table."""

import re
from dataclasses import dataclass
from uuid import uuid4

from psycopg import sql
from pyiceberg.table import Table
from pyiceberg.types import NestedField

from .. import to_postgres
from ..connections import Connection, value
from ..errors import Error
from . import data_files
from .mirror import Attribute, Mirror
from .position import Column, Position

SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
PROMOTIONS = {
    ("integer", "bigint"),
    ("real", "double precision"),
    ("date", "timestamp without time zone"),
}


@dataclass(frozen=True)
class Wanted:
    """The column that a field of the Iceberg table calls for."""

    field: NestedField
    name: str
    type: str

    def definition(self) -> sql.Composable:
        return sql.Identifier(self.name) + sql.SQL(f" {self.type}")


def wanted_columns(connection: Connection, table: Table) -> list[Wanted]:
    fields = table.schema().fields
    if not fields:
        raise Error("cannot import a table without columns")
    # The cast shortens a name as the server would.
    spelled = [field.name + "_" * (field.name in SYSTEM_COLUMNS) for field in fields]
    names = value(connection, "SELECT %s::text[]::name[]::text[]", spelled)
    for number, name in enumerate(names):
        if name in names[:number]:
            both = f'"{fields[names.index(name)].name}" and "{fields[number].name}"'
            raise Error(f'cannot import columns {both}: PostgreSQL would call both "{name}"')
    return [
        Wanted(field, name, to_postgres.type_name(field.field_type))
        for field, name in zip(fields, names, strict=True)
    ]


def evolve(mirror: Mirror, wanted: list[Wanted], table: Table, position: Position) -> bool:
    """Alters the mirror. Returns whether its rows are still those of the position's snapshot."""
    present = mirror.attributes()
    known = {column.name: column for column in position.columns}
    _refuse_alterations(present, known)
    same_table = position.table_uuid == str(table.metadata.table_uuid)

    # Field ids identify columns. Failing that, a name keeps a column for those who read it.
    by_id = {known[name].field_id: name for name in present} if same_table else {}
    old_names = {w.name: by_id[w.field.field_id] for w in wanted if w.field.field_id in by_id}
    for name in present.keys() - old_names.values():
        if any(w.name == name for w in wanted):
            old_names.setdefault(name, name)

    for name in present.keys() - old_names.values():
        mirror.alter("DROP COLUMN {}", sql.Identifier(name))
    _rename(mirror, {old: new for new, old in old_names.items() if old != new})

    intact = same_table
    for column in wanted:
        if old_name := old_names.get(column.name):
            intact &= _change(mirror, column, present[old_name], known[old_name])
        else:
            _add(mirror, column)
            # Files may have values for a column that is not new, or that they know by its name.
            intact &= column.field.field_id > position.last_column_id and not position.name_mapping
    return intact


def require_values(mirror: Mirror, wanted: list[Wanted]) -> None:
    """Sets NOT NULL, which has to wait until the rows are in step."""
    present = mirror.attributes()
    for column in wanted:
        if column.field.required and not present[column.name].not_null:
            mirror.alter("ALTER COLUMN {} SET NOT NULL", sql.Identifier(column.name))


def record(mirror: Mirror, wanted: list[Wanted]) -> list[Column]:
    present = mirror.attributes()
    return [
        Column(
            field_id=w.field.field_id,
            field_type=str(w.field.field_type),
            name=w.name,
            type=w.type,
            number=present[w.name].number,
        )
        for w in wanted
    ]


def _refuse_alterations(present: dict[str, Attribute], known: dict[str, Column]) -> None:
    """Undoing these would destroy someone's work. A column that was dropped is just added again."""
    for name, attribute in present.items():
        if name not in known:
            raise Error(
                f'column "{name}" of the mirror does not come from the Iceberg table',
                "Drop it, or give it back its name.",
            )
        if attribute.type != known[name].type:
            raise Error(
                f'column "{name}" of the mirror has been changed to type {attribute.type}',
                f"Change it back to {known[name].type}, or drop it.",
            )


def _rename(mirror: Mirror, new_names: dict[str, str]) -> None:
    """In two steps, because columns may trade names."""
    interim = {old: uuid4().hex for old in new_names}
    for old, new in [*interim.items(), *((interim[old], new) for old, new in new_names.items())]:
        mirror.alter("RENAME COLUMN {} TO {}", sql.Identifier(old), sql.Identifier(new))


def _add(mirror: Mirror, column: Wanted) -> None:
    mirror.drop_index()
    default = data_files.initial_default(column.field)
    if default is None:
        mirror.alter("ADD COLUMN {}", column.definition())
    else:
        mirror.alter("ADD COLUMN {} DEFAULT {}", column.definition(), sql.Literal(default))
        mirror.alter("ALTER COLUMN {} DROP DEFAULT", sql.Identifier(column.name))


def _change(mirror: Mirror, column: Wanted, attribute: Attribute, known: Column) -> bool:
    """Returns whether the column still has the field's values."""
    name = sql.Identifier(column.name)
    retyped = column.type != known.type
    promoted = retyped and _is_promotion(known.type, column.type)
    emptied = retyped and not promoted
    if attribute.not_null and (emptied or column.field.optional):
        mirror.alter("ALTER COLUMN {} DROP NOT NULL", name)
    if retyped:
        new_type = sql.SQL(column.type + " USING NULL" * emptied)
        mirror.alter("ALTER COLUMN {} TYPE {}", name, new_type)
    return (
        column.field.field_id == known.field_id
        and attribute.number == known.number
        and (promoted or str(column.field.field_type) == known.field_type)
    )


def _is_promotion(old: str, new: str) -> bool:
    if old.endswith("[]") and new.endswith("[]"):
        return _is_promotion(old[:-2], new[:-2])
    if numerics := re.fullmatch(r"numeric\((\d+),(\d+)\) numeric\((\d+),\2\)", f"{old} {new}"):
        return int(numerics[1]) < int(numerics[3])
    return (old, new) in PROMOTIONS
