"""Keeps the numbers of small files, deleted rows and snapshots bounded."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table, update
from pyiceberg.utils.properties import property_as_bool

from . import target
from .draft import FILE_BYTES, FILE_ROWS, Draft
from .row_index import RowIndex
from .source import Hashed
from .storage import Storage, stem

# So many files of one order of magnitude are merged, so a row is rewritten once for each order.
MERGED_FILES = 10
SMALLEST_ORDER_ROWS = 10_000
MAX_DELETED_SHARE, NEGLIGIBLE_DELETED_ROWS = 0.2, 1000

SNAPSHOTS_PROPERTY, SNAPSHOTS = "history.expire.min-snapshots-to-keep", 30
# Finding the files that go with them reads all manifests, so snapshots expire in groups.
EXPIRED_TOGETHER = 10


def compact(draft: Draft) -> bool:
    """Rewrites small files, and those with many deleted rows. Returns whether there were any."""
    chosen = []
    by_order = defaultdict(list)
    for data, deletes in draft.kept_files():
        deleted = deletes.record_count if deletes else 0
        if deleted > max(data.record_count * MAX_DELETED_SHARE, NEGLIGIBLE_DELETED_ROWS):
            chosen.append((data, deletes))
        elif data.record_count < FILE_ROWS / 4 and data.file_size_in_bytes < FILE_BYTES / 4:
            order = len(str(max(data.record_count, SMALLEST_ORDER_ROWS - 1)))
            by_order[order].append((data, deletes))
    chosen += [pair for pairs in by_order.values() if len(pairs) >= MERGED_FILES for pair in pairs]
    # Files are listed newest first, and rows that came in order give tighter bounds.
    draft.add_rows(batch for pair in reversed(chosen) for batch in _live_rows(draft, *pair))
    for pair in chosen:
        draft.remove(*pair)
    return bool(chosen)


def _live_rows(draft: Draft, data: DataFile, deletes: DataFile | None) -> Iterator[Hashed]:
    deleted = draft.deleted_positions(deletes)
    with draft.storage.open(draft.storage.index_path(data.file_path)) as index:
        hashes = RowIndex(index, data.record_count).hashes_by_position()
    with draft.storage.open(data.file_path) as file:
        parquet = pq.ParquetFile(file)
        start = 0
        for group in range(parquet.num_row_groups):
            for batch in parquet.read_row_group(group).to_batches():
                stop = start + len(batch)
                gone = deleted[deleted.range_cardinality(0, start) : deleted.rank(stop - 1)]
                is_live = pc.invert(pc.is_in(pa.arange(start, stop), pa.array(gone, pa.int64())))
                yield batch.filter(is_live), hashes[start:stop].filter(is_live)
                start = stop


def clean_up(table: Table, erases_history: bool) -> None:
    # Some catalogs, such as Nessie, forbid this, since they have snapshots that they do not show.
    if property_as_bool(table.properties, "gc.enabled", default=True):
        has_expired = _expire(table, erases_history)
        _delete_unused_files(table, has_expired or erases_history)


def _expire(table: Table, whole_history: bool) -> bool:
    """Returns whether any snapshot was expired. One that a tag or a branch names stays."""
    keep = 1 if whole_history else max(int(table.properties.get(SNAPSHOTS_PROPERTY, SNAPSHOTS)), 1)
    named = {ref.snapshot_id for ref in table.metadata.refs.values()}
    snapshots = sorted(table.metadata.snapshots, key=lambda snapshot: snapshot.sequence_number or 0)
    expired = [s.snapshot_id for s in snapshots[:-keep] if s.snapshot_id not in named]
    if len(expired) < (1 if whole_history else EXPIRED_TOGETHER):
        return False
    # REST catalogs on older versions of the Java library take only one snapshot in an update.
    target.commit(table, [update.RemoveSnapshotsUpdate(snapshot_ids=[one]) for one in expired])
    return True


def _delete_unused_files(table: Table, has_expired: bool) -> None:
    """Those of expired snapshots, and of attempts that can no longer be committed."""
    storage = Storage(table)
    pending = table.metadata.next_sequence_number()
    files = [
        (path, number, attempt) for path, number, attempt in storage.own_files() if number < pending
    ]
    attempts = {(number, attempt) for _, number, attempt in files}
    if not has_expired and len(attempts) == len(dict(attempts)):
        return
    used = set()
    for snapshot in table.metadata.snapshots:
        used.add(stem(snapshot.manifest_list))
        for manifest in snapshot.manifests(storage.io):
            used.add(stem(manifest.manifest_path))
            entries = manifest.fetch_manifest_entry(storage.io)
            used.update(stem(entry.data_file.file_path) for entry in entries)
    for path, _, _ in files:
        if stem(path) not in used:
            with suppress(FileNotFoundError):
                storage.io.delete(path)
