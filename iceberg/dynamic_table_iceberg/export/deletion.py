"""Turns deleted rows into position deletes.

Each deleted row is in some file. So where as many rows have a hash as are to be deleted, those
are the rows. Where more do, as when rows are equal, the chosen ones are read and compared.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile
from pyroaring import BitMap

from .draft import Draft
from .row_index import RowIndex
from .source import Hashed


class Diverged(Exception):
    """The Iceberg table does not have the rows that the changes apply to."""


@dataclass(eq=False)
class _File:
    draft: Draft
    data: DataFile
    deletes: DataFile | None
    has_changed: bool = False

    @cached_property
    def deleted(self) -> BitMap:
        return self.draft.deleted_positions(self.deletes)


def delete_rows(draft: Draft, batches: Iterable[Hashed]) -> None:
    files = [_File(draft, *pair) for pair in draft.kept_files()]
    try:
        for rows, hashes in batches:
            _mark_rows(files, rows, hashes)
    except FileNotFoundError as error:
        raise Diverged("one of the Iceberg table's files is missing") from error
    for file in files:
        if file.has_changed and len(file.deleted) == file.data.record_count:
            draft.remove(file.data, file.deletes)
        elif file.has_changed:
            draft.remove(file.deletes)
            draft.add_deletes(file.data, file.deleted)


def _mark_rows(files: list[_File], rows: pa.RecordBatch, hashes: pa.Array) -> None:
    unmatched: defaultdict[int, list[int]] = defaultdict(list)
    for number, row_hash in enumerate(hashes.to_pylist()):
        unmatched[row_hash].append(number)
    chosen: dict[_File, list[tuple[int, int, int]]] = defaultdict(list)
    ambiguous = set()
    for file in files:
        storage = file.draft.storage
        with storage.open(storage.index_path(file.data.file_path)) as index:
            for row_hash, position in RowIndex(index, file.data.record_count).find(
                unmatched.keys()
            ):
                if position in file.deleted:
                    continue
                if unmatched[row_hash]:
                    chosen[file].append((position, unmatched[row_hash].pop(), row_hash))
                else:
                    ambiguous.add(row_hash)
    if any(unmatched.values()):
        raise Diverged("the role sees them differently")

    for file, matches in chosen.items():
        if doubtful := sorted(match[:2] for match in matches if match[2] in ambiguous):
            _compare(file, doubtful, rows)
        file.deleted.update(position for position, _, _ in matches)
        file.has_changed = True


def _compare(file: _File, pairs: list[tuple[int, int]], rows: pa.RecordBatch) -> None:
    """Each pair is a position in the file, in ascending order, and the number of a row."""
    with file.draft.storage.open(file.data.file_path) as opened:
        parquet = pq.ParquetFile(opened)
        start = 0
        for group in range(parquet.num_row_groups):
            stop = start + parquet.metadata.row_group(group).num_rows
            if within := pairs[bisect_left(pairs, (start,)) : bisect_left(pairs, (stop,))]:
                stored = parquet.read_row_group(group).take([at - start for at, _ in within])
                deleted = rows.take([number for _, number in within])
                if not all(map(_are_equal, stored.columns, deleted.columns)):
                    raise Diverged("two different rows have the same hash")
            start = stop


def _are_equal(stored: pa.ChunkedArray, deleted: pa.Array) -> bool:
    """To Arrow, NaN differs from itself."""
    array = stored.combine_chunks()
    return bool(array.equals(deleted)) or repr(array.to_pylist()) == repr(deleted.to_pylist())
