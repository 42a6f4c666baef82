"""Makes the commits that Spark or Flink would, and that PyIceberg has no public way to make."""

import json
import struct
import zlib
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap64


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def local(uri):
    return Path(uri.removeprefix("file://"))


def data_files(table):
    """Oldest first."""
    manifests = table.current_snapshot().manifests(table.io)
    entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    files = [entry.data_file for entry in sorted(entries, key=lambda entry: entry.sequence_number)]
    return [file for file in files if file.content == DataFileContent.DATA]


def write_file(table, rows, content=DataFileContent.DATA, options=None, **fields):
    path = new_path(table, "parquet")
    pq.write_table(rows, local(path), **options or {})
    return describe(path, len(rows), content, **fields)


def position_deletes(table, positions):
    """`positions` maps data files, all of one partition, to lists of positions."""
    rows = [{"file_path": f.file_path, "pos": p} for f, some in positions.items() for p in some]
    partition = next(iter(positions)).partition
    rows = pa.Table.from_pylist(rows)
    return write_file(table, rows, DataFileContent.POSITION_DELETES, partition=partition)


def deletion_vector(table, file, positions):
    vector = b"\xd1\xd3\x39\x64" + BitMap64(positions).serialize()
    blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    entry = {
        "type": "deletion-vector-v1",
        "fields": [],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": 4,
        "length": len(blob),
        "properties": {"referenced-data-file": file.file_path},
    }
    footer = json.dumps({"blobs": [entry]}).encode()
    path = new_path(table, "puffin")
    local(path).write_bytes(
        b"PFA1%bPFA1%b%bPFA1" % (blob, footer, struct.pack("<II", len(footer), 0))
    )
    return describe(
        path, len(positions), DataFileContent.POSITION_DELETES, file_format=FileFormat.PUFFIN
    )


def compact(table):
    """Rewrites an unpartitioned table as one file, in another order."""
    rows = table.scan().to_arrow().cast(table.schema().as_arrow())
    commit(table, Operation.REPLACE, write_file(table, rows[::-1]), keep=False)


def commit(table, operation, *files, keep=True):
    """Adds files of the current partition spec, to the present ones or in their place."""
    parent = table.current_snapshot()
    snapshot_id = table.metadata.new_snapshot_id()
    sequence_number = table.metadata.next_sequence_number()
    manifests = parent.manifests(table.io) if parent and keep else []
    for file in files:
        writer = ManifestWriterV2 if file.content == DataFileContent.DATA else DeleteManifestWriter
        output = table.io.new_output(new_path(table, "avro"))
        with writer(table.spec(), table.schema(), output, snapshot_id, "null") as manifest:
            added = ManifestEntryStatus.ADDED
            manifest.add(ManifestEntry.from_args(status=added, data_file=file))
        manifests = [*manifests, manifest.to_manifest_file()]
    parent_id = parent and parent.snapshot_id
    output = table.io.new_output(new_path(table, "avro"))
    with write_manifest_list(2, output, snapshot_id, parent_id, sequence_number, "null") as writer:
        writer.add_manifests(manifests)
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent_id,
        sequence_number=sequence_number,
        manifest_list=output.location,
        summary=Summary(operation),
        schema_id=table.schema().schema_id,
    )
    move = SetSnapshotRefUpdate(snapshot_id=snapshot_id, ref_name="main", type="branch")
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), move))
    table.refresh()


def new_path(table, extension):
    return f"{table.location()}/{uuid4()}.{extension}"


def describe(path, record_count, content, **fields):
    defaults = {"file_format": FileFormat.PARQUET, "partition": Record()}
    return DataFile.from_args(
        content=content,
        file_path=path,
        record_count=record_count,
        file_size_in_bytes=local(path).stat().st_size,
        **defaults | fields,
    )
