"""How far an export has come. The database keeps this, and commits it with the stream."""

from pydantic import BaseModel
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Snapshot


class Reading(BaseModel, frozen=True):
    """While this stays the same, the stream has every change to the rows that the role sees."""

    stream_start: str
    policies: int  # A digest; 0 if none applies to the role.
    policy_inputs: int | None  # None if what the policies show can change at any time.
    enum_labels: str


class Checksum(BaseModel, frozen=True):
    """Of a multiset of rows."""

    rows: int = 0
    hashes: int = 0

    def plus(self, rows: int, hashes: int) -> "Checksum":
        return Checksum(rows=self.rows + rows, hashes=(self.hashes + hashes) % 2**64)


class Position(BaseModel, frozen=True):
    """The snapshot that has all consumed changes. It is stored before the catalog gets it."""

    database: str
    identifier: tuple[str, str]
    table_uuid: str
    snapshot: Snapshot
    table_schema: Schema
    attnums: list[int]
    scales: dict[str, int]  # Of plain numerics whose values did not fit the default.
    reading: Reading
    checksum: Checksum
    erases_history: bool = False  # The snapshots before it show what a policy now hides.
    needs_upkeep: bool = True
