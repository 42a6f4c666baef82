"""Finds the rows by which two snapshots of an Iceberg table differ, from their manifests.

PyIceberg's incremental scan would skip deletions, so this compares the snapshots' files.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, zip_longest

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
)
from pyiceberg.table import Table
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of
from pyiceberg.typedef import Record
from pyroaring import BitMap

from ..errors import Error

CACHED_DELETE_FILES = 64

Step = tuple[Snapshot | None, Snapshot | None]
"""From one snapshot to another. None is the table before its first."""


@dataclass(frozen=True)
class Rows:
    """Some rows of a data file, by their positions."""

    path: str
    spec_id: int
    partition: Record
    record_count: int
    positions: BitMap


@dataclass
class Difference:
    removed: list[Rows]
    added: list[Rows]


def history(table: Table, since: int | None) -> list[Snapshot | None] | None:
    """The snapshots from `since` to the current one; None if it is expired or rolled back."""
    found: list[Snapshot | None] = []
    for snapshot in ancestors_of(table.current_snapshot(), table.metadata):
        found.append(snapshot)
        if snapshot.snapshot_id == since:
            return found[::-1]
    return [None, *found[:1]] if since is None else None


def steps_around_compactions(snapshots: list[Snapshot | None]) -> list[Step]:
    """A snapshot whose operation is "replace" changes no row, so its files need not be read."""
    steps: list[Step] = []
    for old, new in pairwise(snapshots):
        summary = new.summary if old and new else None
        if summary is not None and summary.operation == Operation.REPLACE:
            continue
        steps.append((steps.pop()[0] if steps and steps[-1][1] is old else old, new))
    return steps


def difference(table: Table, steps: list[Step]) -> Difference:
    """A row that has only moved to another file is both removed and added."""
    found = Difference([], [])

    @lru_cache(CACHED_DELETE_FILES)
    def deletions(delete_file: DataFile) -> dict[str, BitMap]:
        return _read_delete_file(table, delete_file)

    def live(version: _FileVersion | None) -> BitMap:
        if version is None:
            return BitMap()
        positions = BitMap(range(version.record_count))
        for delete_file in version.delete_files:
            positions -= deletions(delete_file).get(version.path, BitMap())
        return positions

    for step in steps:
        for old, new in _changed_files(table, step):
            before, after = live(old), live(new)
            if old and (gone := before - after):
                found.removed.append(old.rows(gone))
            if new and (come := after - before):
                found.added.append(new.rows(come))
    return found


@dataclass(frozen=True)
class _FileVersion:
    """A data file as one snapshot has it."""

    path: str
    spec_id: int
    partition: Record
    record_count: int
    delete_files: set[DataFile]

    def rows(self, positions: BitMap) -> Rows:
        positions.run_optimize()
        return Rows(self.path, self.spec_id, self.partition, self.record_count, positions)


class _Manifests:
    """A snapshot's manifests, and which of its delete files apply to a data file."""

    def __init__(self, table: Table, snapshot: Snapshot | None) -> None:
        manifests = snapshot.manifests(table.io) if snapshot else []
        self.of_data = {m for m in manifests if m.content == ManifestContent.DATA}
        self.of_deletes = set(manifests) - self.of_data
        self._position_deletes = DeleteFileIndex()
        # The last sequence number for each partition, and under None for the whole table.
        self._equality_deletes: dict[tuple[int, Record] | None, int] = defaultdict(int)
        for manifest in self.of_deletes:
            for entry in manifest.fetch_manifest_entry(table.io):
                file = entry.data_file
                if file.content == DataFileContent.POSITION_DELETES:
                    self._position_deletes.add_delete_file(entry, file.partition)
                    continue
                is_global = table.specs()[file.spec_id].is_unpartitioned()
                scope = None if is_global else (file.spec_id, file.partition)
                last = max(self._equality_deletes[scope], entry.sequence_number or 0)
                self._equality_deletes[scope] = last

    def version(self, entry: ManifestEntry) -> _FileVersion:
        file, sequence_number = entry.data_file, entry.sequence_number or 0
        scopes = (None, (file.spec_id, file.partition))
        if any(self._equality_deletes.get(scope, 0) > sequence_number for scope in scopes):
            raise Error(
                "cannot read equality deletes",
                "Compact the Iceberg table, or have its writer use position deletes.",
            )
        _check_readable(file)
        deletes = self._position_deletes.for_data_file(sequence_number, file, file.partition)
        return _FileVersion(
            file.file_path, file.spec_id, file.partition, file.record_count, deletes
        )


def _changed_files(
    table: Table, step: Step
) -> Iterator[tuple[_FileVersion | None, _FileVersion | None]]:
    old, new = (_Manifests(table, snapshot) for snapshot in step)
    manifests: set[ManifestFile] = old.of_data ^ new.of_data
    if old.of_deletes != new.of_deletes:
        manifests = old.of_data | new.of_data
    # Nothing keeps a file from being in a table twice.
    versions: dict[str, tuple[list[_FileVersion], list[_FileVersion]]]
    versions = defaultdict(lambda: ([], []))
    for manifest in manifests:
        for entry in manifest.fetch_manifest_entry(table.io):
            before = [old.version(entry)] if manifest in old.of_data else []
            after = [new.version(entry)] if manifest in new.of_data else []
            if before != after:
                versions[entry.data_file.file_path][0].extend(before)
                versions[entry.data_file.file_path][1].extend(after)
    # Paths begin with the partition, whose files share delete files.
    for path in sorted(versions):
        yield from (pair for pair in zip_longest(*versions[path]) if pair[0] != pair[1])


def _check_readable(file: DataFile) -> None:
    if file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
        raise Error(
            f"cannot read {file.file_format.name} files, such as {file.file_path}",
            "Rewrite the Iceberg table's files as Parquet.",
        )
    if file.key_metadata:
        raise Error(f"cannot read encrypted files, such as {file.file_path}")


def _read_delete_file(table: Table, file: DataFile) -> dict[str, BitMap]:
    """The deleted positions of each data file."""
    _check_readable(file)
    deleted: dict[str, BitMap] = defaultdict(BitMap)
    with table.io.new_input(file.file_path).open() as stream:
        if file.file_format == FileFormat.PUFFIN:
            for vector in deletion_vectors_from_puffin_file(PuffinFile(stream.read())):
                for positions in vector.to_vector().chunks:
                    deleted[vector.referenced_data_file].update(positions.to_pylist())
            return deleted
        for batch in pq.ParquetFile(stream).iter_batches(columns=["file_path", "pos"]):
            groups = pa.table(batch).group_by("file_path").aggregate([("pos", "list")])
            for path, positions in zip(groups["file_path"], groups["pos_list"], strict=True):
                deleted[path.as_py()].update(positions.values.to_pylist())
    return deleted
