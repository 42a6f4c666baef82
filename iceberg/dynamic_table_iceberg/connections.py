"""Connections to the database and to Iceberg catalogs."""

from typing import Any

import psycopg
from pyiceberg.catalog import Catalog, load_catalog

from .errors import DatabaseUnavailable, Error, explain

Connection = psycopg.Connection[tuple[Any, ...]]

# Values travel as text, in formats that a role's or a database's settings must not change. Like
# pg_dump, a copy is exempt from the timeouts that are meant for the application's statements.
# Keepalives free the locks of a copy of the program whose machine has gone.
SETTINGS = {
    "array_nulls": "on",
    "bytea_output": "hex",
    "datestyle": "ISO, MDY",
    "default_transaction_isolation": "read committed",
    "extra_float_digits": "3",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "intervalstyle": "iso_8601",
    "standard_conforming_strings": "on",
    "statement_timeout": "0",
    "tcp_keepalives_idle": "60",
    "timezone": "UTC",
    "transaction_timeout": "0",
}

# A REST catalog can be told to leave out old snapshots, whose files would then pass for unused.
CATALOG_PROPERTIES = {"snapshot-loading-mode": "all"}

# Triggers and policies may rely on the search path. But a superuser must not search a schema in
# which another role can define a closer match for a function or an operator that we call.
SAFE_SEARCH_PATH = """
    SELECT coalesce(string_agg(quote_ident(nspname), ', ' ORDER BY place), '')
    FROM unnest(%s::name[]) WITH ORDINALITY path(nspname, place) JOIN pg_namespace n USING (nspname)
    WHERE current_setting('is_superuser') = 'off' OR NOT EXISTS (
        SELECT FROM pg_roles r
        WHERE NOT rolsuper AND rolname <> 'pg_database_owner'
          AND (has_schema_privilege(r.oid, n.oid, 'CREATE')
               OR pg_has_role(r.oid, nspowner, 'MEMBER')))"""


def connect(dsn: str) -> Connection:
    """Opens a session in autocommit mode. libpq's variables supply what `dsn` leaves out."""
    try:
        connection = psycopg.connect(
            dsn,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="UTF8",
            fallback_application_name="dynamic-table-iceberg",
        )
    except psycopg.Error as error:
        raise DatabaseUnavailable(explain(error)) from error
    try:
        _configure(connection)
        _check_extension(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def value(connection: Connection, query: Any, *parameters: object) -> Any:
    """The first column of a query's first row, or None if it has no rows."""
    row = connection.execute(query, parameters or None).fetchone()
    return row[0] if row else None


def resolve(connection: Connection, query: str, *parameters: object) -> Any:
    """A `value` that depends on the role's whole search path, as the names that it types do."""
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL search_path TO DEFAULT")
        return value(connection, query, *parameters)


def reset(connection: Connection) -> None:
    """Removes the settings and the temporary objects that another role's code may have left."""
    try:
        connection.execute("CLOSE ALL; RESET ALL; DISCARD TEMP")
        _configure(connection)
    except BaseException:
        connection.close()
        raise


def _configure(connection: Connection) -> None:
    schemas = value(connection, "SELECT pg_catalog.current_schemas(false)")
    connection.execute("SET search_path = ''")
    settings = SETTINGS | {"search_path": value(connection, SAFE_SEARCH_PATH, schemas)}
    connection.execute(
        """SELECT set_config(name, wanted, false)
           FROM unnest(%s::text[], %s::text[]) s(name, wanted)
           WHERE current_setting(name, true) IS NOT NULL""",
        [list(settings), list(settings.values())],
    )


def _check_extension(connection: Connection) -> None:
    version = value(
        connection, "SELECT extversion FROM pg_extension WHERE extname = 'dynamic_table'"
    )
    where = f'in database "{connection.info.dbname}"'
    if version is None:
        raise DatabaseUnavailable(
            f'extension "dynamic_table" is not installed {where}',
            "Run CREATE EXTENSION dynamic_table.",
        )
    if version == "0.1":
        raise DatabaseUnavailable(
            f'extension "dynamic_table" is too old {where}',
            "Run ALTER EXTENSION dynamic_table UPDATE.",
        )


class Catalogs:
    """The catalogs of PyIceberg's configuration, each opened when it is first needed."""

    def __init__(self) -> None:
        self._open: dict[str, Catalog] = {}

    def get(self, name: str) -> Catalog:
        if name not in self._open:
            try:
                self._open[name] = load_catalog(name, **CATALOG_PROPERTIES)
            except Exception as error:
                raise Error(
                    f'could not open catalog "{name}": {error}',
                    "Catalogs are set in .pyiceberg.yaml, or by PYICEBERG_CATALOG__* variables.",
                ) from error
        return self._open[name]
