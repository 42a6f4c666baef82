"""Finds rows in a data file by their hashes, without reading the file.

An index has three arrays: the first hash of each block, all hashes in ascending order, and the
position of each. A hash takes 8 bytes and a position 4, little-endian.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

BLOCK_ROWS = 256
# Reading so many blocks in one request costs about as much as one more request.
BLOCKS_PER_REQUEST = 16
CONCURRENT_REQUESTS = 8
PYTHON_BATCH_ROWS = 1 << 16


def write(file: pa.NativeFile, hashes: pa.Array) -> None:
    """`hashes` are in the order of the data file's rows."""
    positions = pc.sort_indices(hashes).cast(pa.uint32())
    ordered = hashes.take(positions)
    firsts = ordered.take(pa.array(range(0, len(ordered), BLOCK_ROWS)))
    for array in (firsts, ordered, positions):
        file.write(array.buffers()[1][: len(array) * array.type.byte_width])


class RowIndex:
    def __init__(self, file: pa.NativeFile, rows: int) -> None:
        self._file = file
        self._rows = rows
        self._blocks = -(-rows // BLOCK_ROWS)

    def hashes_by_position(self) -> pa.Array:
        rows = range(self._rows)
        return self._hashes(rows).take(pc.sort_indices(self._positions(rows)))

    def find(self, hashes: Collection[int]) -> Iterator[tuple[int, int]]:
        """Yields the hash and the position of each row that has one of these."""
        wanted = pa.array(hashes, pa.int64())

        def search(rows: range) -> tuple[pa.Array, pa.Array] | None:
            stored = self._hashes(rows)
            matches = pc.is_in(stored, wanted)
            if not matches.true_count:
                return None
            return stored.filter(matches), self._positions(rows).filter(matches)

        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            for found, positions in filter(None, pool.map(search, self._ranges(hashes))):
                for start in range(0, len(found), PYTHON_BATCH_ROWS):
                    part = slice(start, start + PYTHON_BATCH_ROWS)
                    yield from zip(
                        found[part].to_pylist(), positions[part].to_pylist(), strict=True
                    )

    def _ranges(self, hashes: Collection[int]) -> list[range]:
        """The parts of the index that could have them, which do not overlap."""
        if len(hashes) * BLOCKS_PER_REQUEST >= self._blocks:
            return [range(self._rows)]
        firsts = self._read(pa.int64(), 0, range(self._blocks)).to_pylist()
        ranges: list[range] = []
        for wanted in sorted(hashes):
            start = max(bisect_left(firsts, wanted) - 1, 0) * BLOCK_ROWS
            stop = min(bisect_right(firsts, wanted) * BLOCK_ROWS, self._rows)
            if ranges and start <= ranges[-1].stop:
                start = ranges.pop().start
            if start < stop:
                ranges.append(range(start, stop))
        return ranges

    def _hashes(self, rows: range) -> pa.Array:
        return self._read(pa.int64(), 8 * self._blocks, rows)

    def _positions(self, rows: range) -> pa.Array:
        return self._read(pa.uint32(), 8 * (self._blocks + self._rows), rows)

    def _read(self, kind: pa.DataType, offset: int, part: range) -> pa.Array:
        data = self._file.read_at(
            len(part) * kind.byte_width, offset + part.start * kind.byte_width
        )
        return pa.Array.from_buffers(kind, len(part), [None, pa.py_buffer(data)])
