"""Cancels rows that are both removed and added, before they are sent to the server.

To delete a row, many writers copy its file without it. The copy keeps the order, so reading both
side by side cancels the other rows in little memory. The server nets whatever is left.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ..to_postgres import TEXT, concat

WINDOW_BYTES = 16 << 20


def counted(lines: pa.Array, copies: pa.Array | str) -> pa.Array:
    """Starts each line with how many times it is added."""
    return concat(copies, "\t", lines)


def net(removed: Iterator[pa.Array], added: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """Yields `counted` lines."""
    sides = {-1: removed, 1: added}
    rows_read = {-1: 0, 1: 0}
    window: list[pa.Table] = []
    size = 0
    while sides:
        sign = min(sides, key=rows_read.__getitem__)
        if (lines := next(sides[sign], None)) is None:
            del sides[sign]
        else:
            rows_read[sign] += len(lines)
            window.append(pa.table({"line": lines, "copies": pa.repeat(sign, len(lines))}))
            size += lines.nbytes
        if window and (size >= WINDOW_BYTES or not sides):
            sums = pa.concat_tables(window).group_by("line", use_threads=False)
            left = sums.aggregate([("copies", "sum")]).rename_columns({"copies_sum": "copies"})
            left = left.filter(pc.not_equal(left["copies"], 0)).select(["line", "copies"])
            window, size = [left], left["line"].nbytes
            if size >= WINDOW_BYTES // 2 or not sides:
                for batch in left.to_batches():
                    yield counted(batch["line"], batch["copies"].cast(TEXT))
                window, size = [], 0
