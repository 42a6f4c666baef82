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
    """The message, followed by any detail, hint and context on lines of their own."""
    detail = hint = context = None
    if isinstance(error, Error):
        message, hint = str(error), error.hint
    elif isinstance(error, psycopg.Error):
        message = error.diag.message_primary or str(error).strip()
        detail, hint = error.diag.message_detail, error.diag.message_hint
        context = error.diag.context
    else:
        message = f"{type(error).__name__}: {error}"
    parts = {"DETAIL": detail, "HINT": hint, "CONTEXT": context}
    return "\n".join([message, *(f"{label}: {text}" for label, text in parts.items() if text)])
