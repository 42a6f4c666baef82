"""What `status` prints."""

from collections.abc import Sequence
from datetime import timedelta
from textwrap import indent

from .registry import Sync

HEADINGS = ("TABLE", "DIRECTION", "CATALOG", "ICEBERG TABLE", "LAG", "STATE")


def describe(syncs: Sequence[Sync]) -> str:
    if not syncs:
        return "Nothing is imported or exported."
    rows = [HEADINGS, *map(_row, syncs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    errors = [f"\n{s.qualified_name}:\n{indent(s.sync_error, '  ')}" for s in syncs if s.sync_error]
    return "\n".join(lines + errors)


def _row(sync: Sync) -> tuple[str, ...]:
    lag = "-" if sync.sync_lag is None else str(timedelta(seconds=max(0, round(sync.sync_lag))))
    state = "failing" if sync.sync_error else "ok" if sync.synced_as_of else "not synced yet"
    return sync.qualified_name, sync.direction.lower(), sync.catalog, sync.identifier, lag, state
