"""What can go wrong, and how it is told."""

import psycopg


class Error(Exception):
    """A failure whose message is meant for the user."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class DatabaseUnavailable(Error):
    """No table can be synced: there is no connection, or no extension."""


class Misfit(Exception):
    """A value has no equal in the other system. Whoever knows its column turns it into an Error."""


def explain(error: Exception) -> str:
    """The message, followed by any detail and hint on lines of their own."""
    detail = hint = None
    if isinstance(error, Error):
        message, hint = str(error), error.hint
    elif isinstance(error, psycopg.Error):
        message = error.diag.message_primary or str(error).strip()
        detail, hint = error.diag.message_detail, error.diag.message_hint
    else:
        message = f"{type(error).__name__}: {error}"
    lines = [message, detail and f"DETAIL: {detail}", hint and f"HINT: {hint}"]
    return "\n".join(line for line in lines if line)
