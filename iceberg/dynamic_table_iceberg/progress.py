"""Tells how far a long copy has come, on standard error."""

import sys
import time

INTERVAL = 5.0


class Progress:
    """Prints a line every few seconds, so a short copy prints nothing."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label = label
        self.total = total
        self.rows = 0
        self._started = self._printed = time.monotonic()

    def add(self, rows: int) -> None:
        self.rows += rows
        now = time.monotonic()
        if now - self._printed > INTERVAL:
            self._printed = now
            share = f" of {self.total:,}" if self.total else ""
            rate = self.rows / (now - self._started)
            print(f"{self.label}: {self.rows:,}{share} rows, {rate:,.0f} a second", file=sys.stderr)
