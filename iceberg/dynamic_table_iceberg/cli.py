"""The command dynamic-table-iceberg."""

import argparse
import math
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

import psycopg
from pyiceberg.catalog import Catalog

from . import export, imports, registry, status
from .connections import Catalogs, Connection, connect
from .errors import DatabaseUnavailable, explain

PROGRAM = "dynamic-table-iceberg"
OK, FAILED, UNAVAILABLE, INTERRUPTED = 0, 1, 3, 130
EPILOG = """\
The database is found by libpq's variables, such as PGHOST and PGDATABASE, or by --dsn.
Catalogs are found in .pyiceberg.yaml, or by PYICEBERG_CATALOG__* variables.

exit status:
  0    success
  1    a table could not be imported or exported
  2    the command line is wrong
  3    the database cannot be reached, or lacks the extension
  130  interrupted
"""

# For each direction: brings one table up to date, and says what changed, if anything did.
SYNC_TABLE: dict[str, Callable[[Connection, Catalog, registry.Sync], str | None]] = {
    "IMPORT": imports.sync_table,
    "EXPORT": export.sync_table,
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv, argparse.Namespace(dsn="", verbose=False))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(arguments.command(arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return _report(arguments, error)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--dsn", help="a libpq connection string or URI")
    common.add_argument("--verbose", action="store_true", help="print a traceback with each error")
    parser = argparse.ArgumentParser(
        PROGRAM,
        description="Copies Iceberg tables into PostgreSQL, and dynamic tables out to Iceberg.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[common],
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        name: str, command: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, parents=[common])
        subparser.set_defaults(command=command)
        return subparser

    create = add("import", _import, "create a mirror of an Iceberg table, fill and register it")
    create.add_argument("--catalog", required=True, help="its name in PyIceberg's configuration")
    create.add_argument("source", metavar="NAMESPACE.TABLE", help="the Iceberg table")
    create.add_argument("mirror", metavar="MIRROR", help="the table to create, written as in SQL")
    sync = add("sync", _sync, "bring all imports up to date, then all exports, until stopped")
    sync.add_argument("--once", action="store_true", help="stop after one round")
    sync.add_argument(
        "--interval",
        type=_seconds,
        default=10,
        metavar="SECONDS",
        help="the time from the start of one round to the next (default: %(default)s)",
    )
    add("status", _status, "show the lag and the last error of each import and export")
    unregister = add("unregister", _unregister, "stop syncing a mirror, and keep its rows")
    unregister.add_argument("mirror", metavar="MIRROR", help="the table, written as in SQL")
    return parser


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f'"{text}" is not a positive number')


def _import(arguments: argparse.Namespace) -> int:
    with connect(arguments.dsn) as connection:
        catalog = Catalogs().get(arguments.catalog)
        outcome = imports.create(connection, catalog, arguments.source, arguments.mirror)
    print(f"{arguments.mirror}: {outcome}")
    return OK


def _unregister(arguments: argparse.Namespace) -> int:
    with connect(arguments.dsn) as connection:
        imports.unregister(connection, arguments.mirror)
    return OK


def _sync(arguments: argparse.Namespace) -> int:
    catalogs = Catalogs()
    connection = connect(arguments.dsn)
    try:
        if arguments.once:
            return _run_round(arguments, connection, catalogs)
        # Having connected once, outlast restarts of the server.
        while True:
            next_round = time.monotonic() + arguments.interval
            try:
                if connection.closed:
                    connection = connect(arguments.dsn)
                if _run_round(arguments, connection, catalogs) != OK:
                    catalogs = Catalogs()  # Their connections or tokens may be what failed.
            except (DatabaseUnavailable, psycopg.Error) as error:
                _report(arguments, error)
                connection.close()
            time.sleep(max(0, next_round - time.monotonic()))
    except KeyboardInterrupt:
        return INTERRUPTED if arguments.once else OK
    finally:
        connection.close()


def _run_round(arguments: argparse.Namespace, connection: Connection, catalogs: Catalogs) -> int:
    """One table's failure does not stop the others."""
    result = OK
    for sync in registry.syncs(connection):
        if not sync.may_sync:
            continue
        try:
            if outcome := SYNC_TABLE[sync.direction](connection, catalogs.get(sync.catalog), sync):
                print(f"{sync.qualified_name}: {outcome}", flush=True)
        except Exception as error:
            if connection.closed:
                raise DatabaseUnavailable(f"lost the connection: {explain(error)}") from error
            # A table that has been dropped or unregistered meanwhile has not failed.
            if any(other.relid == sync.relid for other in registry.syncs(connection)):
                result = _report(arguments, error, sync.qualified_name)
                try:
                    registry.report_failure(connection, sync, explain(error))
                except psycopg.Error as unrecorded:
                    _report(arguments, unrecorded, sync.qualified_name)
    return result


def _status(arguments: argparse.Namespace) -> int:
    with connect(arguments.dsn) as connection:
        syncs = registry.syncs(connection)
    print(status.describe(syncs))
    return FAILED if any(sync.sync_error for sync in syncs) else OK


def _report(arguments: argparse.Namespace, error: Exception, subject: str = PROGRAM) -> int:
    """Prints an error, and returns the exit status that it calls for."""
    if arguments.verbose:
        traceback.print_exception(error)
    print(f"{subject}: error: {explain(error)}", file=sys.stderr)
    return UNAVAILABLE if isinstance(error, DatabaseUnavailable) else FAILED
