"""The ways to keep a query's result stored, behind one interface, so that they do the same work.

Each keeps a table named "result".
"""

import re

from client import Session
from server import Installation


class MaterializedView:
    name = "materialized view"

    def accepted_form(self, query: str) -> str:
        return query

    def create(self, query: str) -> str:
        return f"CREATE MATERIALIZED VIEW result AS {query}"

    refresh = "REFRESH MATERIALIZED VIEW result"
    drop = "DROP MATERIALIZED VIEW result"

    def was_incremental(self, db: Session) -> bool:
        return False

    def stored_rows(self, db: Session) -> str:
        """The peers add columns of their own."""
        columns = db.value("""
            SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = 'result'::regclass AND attnum > 0 AND attname !~ '^__'""")
        return f"(SELECT {columns} FROM result)"


class DynamicTable(MaterializedView):
    name = "dynamic_table"

    def create(self, query: str) -> str:
        return (
            f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS {query}"
        )

    refresh = "ALTER DYNAMIC TABLE result REFRESH"
    drop = "DROP DYNAMIC TABLE result"

    def was_incremental(self, db: Session) -> bool:
        return db.last_refresh_action("result") in ("INCREMENTAL", "NO_DATA")


class PgIvm(MaterializedView):
    """Works within the writer's statement, so its cost shows in the write."""

    name = "pg_ivm"

    def accepted_form(self, query: str) -> str:
        """It refuses ORDER BY and LIMIT; without them it can take part."""
        return re.sub(r"\sorder by [^()]*$", "", query)

    def create(self, query: str) -> str:
        return f"SELECT pgivm.create_immv('result', $query${query}$query$)"

    refresh = "SELECT"
    drop = "DROP TABLE result"

    def was_incremental(self, db: Session) -> bool:
        return True


class PgTrickle(MaterializedView):
    name = "pg_trickle"

    def create(self, query: str) -> str:
        return f"""
            SET pg_trickle.refresh_strategy = 'differential';
            SELECT pgtrickle.create_stream_table(
                'result', $query${query}$query$, '24h', 'DIFFERENTIAL')"""

    refresh = "SELECT pgtrickle.refresh_stream_table('result')"
    drop = "SELECT pgtrickle.drop_stream_table('result')"

    def was_incremental(self, db: Session) -> bool:
        """Its history does not show a fallback."""
        return bool(
            db.value("SELECT effective_refresh_mode FROM pgtrickle.pgt_stream_tables") != "FULL"
        )


def installed_peers(installation: Installation) -> list[MaterializedView]:
    extensions = installation.path("sharedir") / "extension"
    return [
        peer for peer in (PgIvm(), PgTrickle()) if (extensions / f"{peer.name}.control").exists()
    ]
