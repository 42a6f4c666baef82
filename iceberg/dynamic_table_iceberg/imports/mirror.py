"""The table that holds a copy of an Iceberg table, and the statements that change its rows.

Iceberg enforces no key, so rows are told apart by their values alone, and equal rows are counted.
An index on a hash of the row finds those to delete.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from psycopg import sql

from .. import to_postgres
from ..connections import Connection, value
from ..errors import Error

# An index's expression must fit in a row of pg_index.
MAX_HASHED_COLUMNS = 100
CHANGES = sql.Identifier("pg_temp", "dynamic_table_iceberg_changes")
NET_CHANGES = sql.Identifier("pg_temp", "dynamic_table_iceberg_net_changes")


class Diverged(Error):
    """The mirror lacks rows that it should have."""


@dataclass(frozen=True)
class Attribute:
    number: int
    type: str
    not_null: bool


class Mirror:
    """Valid while the transaction holds a lock on the table."""

    def __init__(self, connection: Connection, relid: int) -> None:
        self.connection = connection
        self.relid = relid
        [(self._schema, name, persistence)] = connection.execute(
            """SELECT nspname, relname, relpersistence
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s""",
            [relid],
        )
        if persistence != "p":
            raise Error(
                "the mirror is unlogged, so a crash would empty it", "Make it LOGGED again."
            )
        self._table = sql.Identifier(self._schema, name)

    def attributes(self) -> dict[str, Attribute]:
        rows = self.connection.execute(
            """SELECT attname, attnum,
                      format_type(atttypid, atttypmod) ||
                          CASE WHEN attcollation = typcollation THEN ''
                               ELSE ' COLLATE ' || attcollation::regcollation END,
                      attnotnull
               FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
               WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            [self.relid],
        )
        return {name: Attribute(*rest) for name, *rest in rows}

    def filenode(self) -> int:
        return int(value(self.connection, "SELECT pg_relation_filenode(%s::oid)", self.relid))

    def trigger_version(self) -> str | None:
        """Changes when the trigger that notes writes is disabled, and is None while it is."""
        query = """SELECT xmin::text FROM pg_trigger
                   WHERE tgrelid = %s AND tgenabled IN ('A', 'O')
                     AND tgfoid = 'dynamic_table.note_mirror_write'::regproc"""
        version: str | None = value(self.connection, query, self.relid)
        return version

    def alter(self, action: str, *parts: sql.Composable) -> None:
        self._execute("ALTER TABLE {} " + action, self._table, *parts)

    def analyze(self) -> None:
        self._execute("ANALYZE {}", self._table)

    def create_index(self) -> None:
        """Unless it is there."""
        if not self._indexes():
            self._execute("CREATE INDEX ON {} ({})", self._table, _hash(self._hashed_columns()))

    def drop_index(self) -> None:
        for name in self._indexes():
            self._execute("DROP INDEX {}", sql.Identifier(self._schema, name))

    def append(self, names: Sequence[str], lines: Iterator[pa.Array]) -> None:
        target = sql.SQL("{} ({})").format(self._table, _list(names))
        to_postgres.copy_in(self.connection, target, lines)

    def apply(
        self, names: Sequence[str], lines: Iterator[pa.Array], replace: bool
    ) -> tuple[int, int]:
        """Writes the net effect of changes, and returns the numbers of rows inserted and deleted.

        Each line starts with how many times its row is added, or removed if that is negative.
        With `replace`, all present rows count as removed.
        """
        aliases = {name: f"c{number}" for number, name in enumerate(names)}
        columns, staged = _list(names), _list(list(aliases.values()))
        self._execute(
            "CREATE TABLE {} (copies, {}) AS SELECT 0::bigint, {} FROM {} WITH NO DATA",
            *(CHANGES, staged, columns, self._table),
        )
        to_postgres.copy_in(self.connection, CHANGES, lines)

        changes = sql.SQL("TABLE {}").format(CHANGES)
        if replace:
            changes += sql.SQL(" UNION ALL SELECT -1, {} FROM ONLY {}").format(columns, self._table)
        # Equality does not tell a float's two zeros apart.
        floats = [
            aliases[name]
            for name, attribute in self.attributes().items()
            if attribute.type.startswith(("real", "double"))
        ]
        groups = staged + sql.SQL(", ROW({})::text").format(_list(floats)) if floats else staged
        # A policy that hides or masks rows must fail the comparison, not falsify it.
        with self._settings(row_security="off"):
            self._execute(
                """CREATE TABLE {} AS SELECT sum(copies)::bigint AS copies, {} FROM ({}) changes
                   GROUP BY {} HAVING sum(copies) <> 0""",
                *(NET_CHANGES, staged, changes, groups),
            )
            deleted = self._delete(aliases)
        inserted = self._execute(
            "INSERT INTO {} ({}) SELECT {} FROM {}, generate_series(1, copies) WHERE copies > 0",
            *(self._table, columns, staged, NET_CHANGES),
        )
        self._execute("DROP TABLE {}, {}", CHANGES, NET_CHANGES)
        return inserted, deleted

    def _delete(self, aliases: dict[str, str]) -> int:
        query = sql.SQL("SELECT -sum(copies) FROM {} WHERE copies < 0").format(NET_CHANGES)
        expected = value(self.connection, query)
        if not expected:
            return 0
        self.create_index()
        hashed = self._hashed_columns()
        # The planner cannot know that the subquery gives one row or so, and would scan the mirror.
        with self._settings(
            enable_bitmapscan="off",
            enable_hashjoin="off",
            enable_mergejoin="off",
            enable_seqscan="off",
            jit="off",
        ):
            deleted = self._execute(
                """DELETE FROM ONLY {0} mirror
                   USING {1} net, LATERAL (
                       SELECT ctid FROM ONLY {0} m
                       WHERE {2} = {3} AND pg_catalog.record_image_eq(ROW({4}), ROW({5}))
                       LIMIT -net.copies) found
                   WHERE net.copies < 0 AND mirror.ctid = found.ctid""",
                self._table,
                NET_CHANGES,
                _hash(hashed, "m"),
                _hash([aliases[name] for name in hashed], "net"),
                _list(list(aliases), "m"),
                _list(list(aliases.values()), "net"),
            )
        if deleted != expected:
            raise Diverged(
                f"could delete only {deleted} of {expected} rows from the mirror",
                "Check for a trigger or a rule on it.",
            )
        return deleted

    def _hashed_columns(self) -> list[str]:
        return list(self.attributes())[:MAX_HASHED_COLUMNS]

    def _indexes(self) -> list[str]:
        """Known by their definition, which follows renames and survives dumps."""
        rows = self.connection.execute(
            """SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
               WHERE indrelid = %s AND indisvalid AND indpred IS NULL
                 AND pg_get_expr(indexprs, indrelid) = 'hash_record(ROW(' || (
                     SELECT string_agg(quote_ident(name), ', ' ORDER BY n)
                     FROM unnest(%s::text[]) WITH ORDINALITY hashed(name, n)) || '))'""",
            [self.relid, self._hashed_columns()],
        )
        return [name for (name,) in rows]

    def _execute(self, template: str, *parts: sql.Composable) -> int:
        return self.connection.execute(sql.SQL(template).format(*parts)).rowcount

    @contextmanager
    def _settings(self, **settings: str) -> Iterator[None]:
        """After an error, it is the rollback that restores them."""
        for name, setting in settings.items():
            self._execute("SET LOCAL {} = {}", sql.Identifier(name), sql.Literal(setting))
        yield
        for name in settings:
            self._execute("SET LOCAL {} TO DEFAULT", sql.Identifier(name))


def _list(names: Sequence[str], *table: str) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier(*table, name) for name in names)


def _hash(names: Sequence[str], *table: str) -> sql.Composable:
    return sql.SQL("pg_catalog.hash_record(ROW({}))").format(_list(names, *table))
