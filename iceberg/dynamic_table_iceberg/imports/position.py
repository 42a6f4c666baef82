"""What a mirror's rows are a copy of. It is stored in the transaction that writes them."""

from pydantic import BaseModel


class Column(BaseModel, frozen=True):
    field_id: int
    field_type: str
    name: str
    type: str
    number: int
    """Its attnum, which tells it from a column that was dropped and added again."""


class Position(BaseModel, frozen=True):
    table_uuid: str
    snapshot_id: int | None
    last_column_id: int
    name_mapping: str | None
    columns: list[Column]
    filenode: int
    """Changes when something rewrites the mirror, as ALTER TABLE or a restore may."""
    trigger_version: str | None
    written: bool = False
    """Someone else has written to the mirror. The server says so by a "*" before the JSON."""
