"""Writes the files of a snapshot that is yet to be committed.

Each data file has a row index, and at most one file of position deletes. Each snapshot has one
manifest for each of the two kinds.
"""

import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.typedef import Record
from pyroaring import BitMap

from ..errors import Error
from . import metrics, row_index
from .source import Hashed
from .storage import DATA, METADATA, Storage

# A file's hashes are sorted in memory.
FILE_ROWS, FILE_BYTES = 4_000_000, 128 << 20
ROW_GROUP_ROWS, ROW_GROUP_BYTES = 1 << 17, 16 << 20
DATA_OPTIONS = {
    "compression": "zstd",
    "store_decimal_as_integer": True,
    # By default, a row group of distinct values would end before its dictionary is given up.
    "dictionary_pagesize_limit": 128 << 10,
}

PATH_FIELD_ID, POSITION_FIELD_ID = 2147483546, 2147483545
DELETES_SCHEMA = pa.schema(
    [
        pa.field("file_path", pa.string(), False, {"PARQUET:field_id": str(PATH_FIELD_ID)}),
        pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(POSITION_FIELD_ID)}),
    ]
)


class Draft:
    """Starts with the files of the table's current snapshot. Removes its own on an exception."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self.storage = Storage(table)
        self._metadata = table.metadata
        self._schema = schema
        self._arrow_schema = schema_to_pyarrow(schema)
        self._snapshot_id = table.metadata.new_snapshot_id()
        self._sequence_number = table.metadata.next_sequence_number()
        self._attempt = secrets.token_hex(8)
        self._written: list[str] = []
        self._spec = next((spec for spec in table.specs().values() if not spec.fields), None)
        self._parent = table.current_snapshot()
        self._inherited: dict[str, ManifestEntry] | None = None
        self._added: list[DataFile] = []
        self._removed: list[ManifestEntry] = []
        self.inserted_rows = 0

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for path in self._written if error_type else []:
            with suppress(OSError):
                self.storage.io.delete(path)

    # The files that it has so far

    @property
    def _kept(self) -> dict[str, ManifestEntry]:
        """By path. Manifests are read only when needed, since most syncs find no change."""
        if self._inherited is None:
            self._inherited = {
                entry.data_file.file_path: entry
                for manifest in (self._parent.manifests(self.storage.io) if self._parent else [])
                if self._spec and manifest.partition_spec_id == self._spec.spec_id
                for entry in manifest.fetch_manifest_entry(self.storage.io)
            }
        return self._inherited

    def kept_files(self) -> list[tuple[DataFile, DataFile | None]]:
        """Each data file of the parent that is left, with its delete file."""
        files = [entry.data_file for entry in self._kept.values()]
        deletes = {
            file.lower_bounds[PATH_FIELD_ID].decode(): file
            for file in files
            if file.content == DataFileContent.POSITION_DELETES
        }
        return [(f, deletes.get(f.file_path)) for f in files if f.content == DataFileContent.DATA]

    def deleted_positions(self, deletes: DataFile | None) -> BitMap:
        positions = BitMap()
        if deletes:
            with self.storage.open(deletes.file_path) as file:
                for batch in pq.ParquetFile(file).iter_batches(columns=["pos"]):
                    positions.update(batch.column(0).to_pylist())
        return positions

    # Changing them

    def remove(self, *files: DataFile | None) -> None:
        self._removed += [self._kept.pop(file.file_path) for file in files if file]

    def remove_all(self, without_trace: bool) -> None:
        """The entry of a removed file would still show the bounds of its values."""
        self._removed += [] if without_trace else self._kept.values()
        self._inherited = {}

    def add_rows(self, batches: Iterable[Hashed]) -> None:
        groups = self._row_groups(batches)
        for first in groups:
            self._write_data_file(chain([first], groups))

    def add_deletes(self, data: DataFile, positions: BitMap) -> None:
        path = self._new_path(DATA, "-deletes.parquet")
        options = {
            "use_dictionary": ["file_path"],
            "column_encoding": {"pos": "DELTA_BINARY_PACKED"},
        }
        paths = pa.repeat(data.file_path, min(len(positions), ROW_GROUP_ROWS))
        with self.storage.create(path) as file:
            with pq.ParquetWriter(file, DELETES_SCHEMA, compression="zstd", **options) as writer:
                for start in range(0, len(positions), ROW_GROUP_ROWS):
                    part = pa.array(positions[start : start + ROW_GROUP_ROWS], pa.int64())
                    writer.write_table(pa.table([paths[: len(part)], part], DELETES_SCHEMA))
            size = file.tell()
        # Equal bounds tell readers that it concerns only that file.
        bounds = {PATH_FIELD_ID: data.file_path.encode()}
        content = DataFileContent.POSITION_DELETES
        self._add(content, path, len(positions), size, lower_bounds=bounds, upper_bounds=bounds)

    def _row_groups(self, batches: Iterable[Hashed]) -> Iterator[list[Hashed]]:
        group: list[Hashed] = []
        rows = size = 0
        for batch, hashes in batches:
            batch = pa.RecordBatch.from_arrays(batch.columns, schema=self._arrow_schema)
            while len(batch):
                room = ROW_GROUP_ROWS - rows
                group.append((batch[:room], hashes[:room]))
                rows, size = rows + len(batch[:room]), size + batch[:room].nbytes
                batch, hashes = batch[room:], hashes[room:]
                if rows == ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
                    yield group
                    group, rows, size = [], 0, 0
        if group:
            yield group

    def _write_data_file(self, groups: Iterator[list[Hashed]]) -> None:
        """Takes as many row groups as fit."""
        path = self._new_path(DATA, ".parquet")
        hashes: list[pa.Array] = []
        rows = 0
        with self.storage.create(path) as file:
            with (
                pq.ParquetWriter(file, self._arrow_schema, **DATA_OPTIONS) as writer,
                ThreadPoolExecutor(1) as encoder,
            ):
                # A row group is encoded while the next is read.
                encoded = encoder.submit(file.tell)
                for group in groups:
                    encoded.result()
                    size = file.tell()
                    table = pa.Table.from_batches([batch for batch, _ in group])
                    encoded = encoder.submit(writer.write_table, table)
                    hashes += [part for _, part in group]
                    rows += len(table)
                    if rows >= FILE_ROWS or size >= FILE_BYTES:
                        break
                encoded.result()
            size = file.tell()
        self._written.append(self.storage.index_path(path))
        with self.storage.create(self._written[-1]) as file:
            row_index.write(file, pa.concat_arrays(hashes))
        self.inserted_rows += rows
        statistics = metrics.collect(writer.writer.metadata, self._schema)
        self._add(DataFileContent.DATA, path, rows, size, **statistics)

    def _add(self, content: DataFileContent, path: str, rows: int, size: int, **more: Any) -> None:
        self._added.append(
            DataFile.from_args(
                content=content,
                file_path=path,
                file_format=FileFormat.PARQUET,
                partition=Record(),
                record_count=rows,
                file_size_in_bytes=size,
                **more,
            )
        )

    def _new_path(self, folder: str, suffix: str) -> str:
        name = f"{len(self._written)}{suffix}"
        self._written.append(self.storage.path(folder, self._sequence_number, self._attempt, name))
        return self._written[-1]

    # The manifests

    def finish(self, operation: Operation, properties: dict[str, str]) -> Snapshot:
        manifests = [found for kind in ManifestContent if (found := self._write_manifest(kind))]
        path = self._new_path(METADATA, "-list.avro")
        parent_id = self._metadata.current_snapshot_id
        with write_manifest_list(
            2,
            self.storage.io.new_output(path),
            self._snapshot_id,
            parent_id,
            self._sequence_number,
            "deflate",
        ) as writer:
            writer.add_manifests(manifests)
        return Snapshot(
            snapshot_id=self._snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=self._sequence_number,
            manifest_list=path,
            summary=Summary(operation, **self._totals(), **properties),
            schema_id=self._schema.schema_id,
        )

    def _write_manifest(self, kind: ManifestContent) -> ManifestFile | None:
        def belongs(file: DataFile) -> bool:
            return (file.content == DataFileContent.DATA) == (kind == ManifestContent.DATA)

        added = [ManifestEntry.from_args(data_file=file) for file in self._added if belongs(file)]
        kept = [entry for entry in self._kept.values() if belongs(entry.data_file)]
        removed = [entry for entry in self._removed if belongs(entry.data_file)]
        if not (added or kept or removed):
            return None
        if self._spec is None:
            raise Error("cannot export to a partitioned Iceberg table")
        output = self.storage.io.new_output(self._new_path(METADATA, ".avro"))
        writer_class = ManifestWriterV2 if kind == ManifestContent.DATA else _DeleteManifestWriter
        with writer_class(self._spec, self._schema, output, self._snapshot_id, "deflate") as writer:
            for write, entries in [
                (writer.add, added),
                (writer.existing, kept),
                (writer.delete, removed),
            ]:
                for entry in entries:
                    write(entry)
        return writer.to_manifest_file()

    def _totals(self) -> dict[str, str]:
        """The counts that the specification has for a summary."""
        totals = {"total-equality-deletes": 0}
        live = [entry.data_file for entry in self._kept.values()] + self._added
        for files, of_data, of_deletes in [
            (self._added, "added", "added"),
            ([entry.data_file for entry in self._removed], "deleted", "removed"),
            (live, "total", "total"),
        ]:
            data = [file for file in files if file.content == DataFileContent.DATA]
            deletes = [file for file in files if file.content != DataFileContent.DATA]
            totals[f"{of_data}-data-files"] = len(data)
            totals[f"{of_data}-records"] = sum(file.record_count for file in data)
            totals[f"{of_deletes}-delete-files"] = len(deletes)
            totals[f"{of_deletes}-position-deletes"] = sum(file.record_count for file in deletes)
            totals[f"{of_deletes}-files-size"] = sum(file.file_size_in_bytes for file in files)
        return {key: str(n) for key, n in totals.items() if n or key.startswith("total")}


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}
