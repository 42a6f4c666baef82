"""A scenario: tables, dynamic tables over them, and rounds of writes and refreshes."""

from dataclasses import dataclass, field

from fuzz import schemas, writes
from fuzz.expressions import Scope
from fuzz.queries import Query, column_names
from fuzz.schemas import Source

QUERIES = 10
ROUNDS = 4
MAX_SCANS = 10  # Of tables by one query. Joins of many more can return millions of rows.
SETTINGS = "SET jit = off; SET statement_timeout = '30s'"


@dataclass(frozen=True)
class DynamicTable:
    name: str
    query: str
    mode: str
    constructs: frozenset[str]
    columns: str = ""  # If given, it has a further one, which is random and computed once.

    def create(self):
        """Also prepares the comparison, which leaves the extension out."""

        def printed(rows):
            return f"array_to_string(ARRAY(SELECT ROW(q.*)::text FROM {rows} q ORDER BY 1), E'\\n')"

        query, stored, drawn = self.query, self.name, "''"
        if self.columns:
            query = f"SELECT *, random() AS once FROM ({query}) q"
            stored, drawn = f"(SELECT {', '.join(self.columns)} FROM {stored})", printed(stored)
        instant = f"(SELECT data_timestamp FROM dynamic_table.tables WHERE name = '{self.name}')"
        expected = self.query.replace("now()", instant)
        return (
            f"CREATE DYNAMIC TABLE {self.name} SCHEDULER = DISABLE REFRESH_MODE = {self.mode} AS\n"
            f"    {query};\n"
            f"PREPARE compare_{self.name} AS SELECT\n"
            f"    {printed(stored)} AS stored,\n"
            f"    {printed(f'({expected})')} AS expected,\n"
            f"    {drawn} AS drawn"
        )


@dataclass(frozen=True)
class Step:
    """With a table, `sql` ends by comparing it, after a refresh with one of `actions` if any."""

    sql: str
    table: DynamicTable | None = None
    actions: tuple[str, ...] = ()


def bounded_query(c, sources, materialized):
    """The SQL of a query, the Query that made it, and its columns."""
    materialized = materialized if c.chance(0.35) else ()
    depth, columns = c.pick(1, 1, 1, 2, 2, 2, 3, 3), column_names(c)

    clock = (c / "clock").maybe(0.15)

    def make(c, depth):
        query = Query(sources, materialized, clock)
        kept = "a" + "".join(name for name in columns[1:] if (c / "column" / name).maybe())
        return query.query(c / "query", Scope(depth), kept), query, kept

    while depth and make(c.uncut(), depth)[1].scans > MAX_SCANS:
        depth -= 1
    return make(c, depth)


@dataclass
class Scenario:
    """`mode` is for the queries that can be incremental. `only` names the one query to keep."""

    mode: str
    only: str | None = None
    steps: list[Step] = field(default_factory=list)
    dynamic_tables: list[DynamicTable] = field(default_factory=list)
    truncated: set[str] = field(default_factory=set)  # Those that may be rebuilt next.

    def run(self, *statements):
        for sql in statements:
            if self.steps and not self.steps[-1].table:  # One round trip serves for both.
                sql = f"{self.steps.pop().sql};\n{sql}"
            self.steps.append(Step(sql))

    def create(self, name, sql, query, mode=None, once=""):
        mode = mode or ("AUTO" if query.recomputed else self.mode)
        once = once if mode == "INCREMENTAL" else ""
        constructs = query.constructs | ({"computed once"} if once else set())
        table = DynamicTable(name, sql, mode, frozenset(constructs), once)
        self.dynamic_tables.append(table)
        self.steps.append(Step(f"{table.create()};\nEXECUTE compare_{name}", table))

    def refresh(self, table):
        actions = ("INCREMENTAL", "NO_DATA") + ("FULL",) * (table.mode != "INCREMENTAL")
        if table.name in self.truncated:
            self.truncated.remove(table.name)
            actions += ("REINITIALIZE", "FULL")
        sql = f"SELECT dynamic_table.refresh('{table.name}'); EXECUTE compare_{table.name}"
        self.steps.append(Step(sql, table, actions))

    def write(self, c, tables):
        sql = writes.write(c, tables)
        if (c / "undone").maybe(0.1):
            self.run(f"SAVEPOINT s; {sql}; ROLLBACK TO s")
            return
        self.run(f"SAVEPOINT s; {sql}; RELEASE s" if (c / "released").maybe(0.1) else sql)
        if sql.startswith("TRUNCATE"):
            self.truncated = {table.name for table in self.dynamic_tables}

    def refresh_some(self, c, probability):
        for table in self.dynamic_tables:
            if (c / table.name).maybe(probability):
                self.refresh(table)

    def round(self, c, tables, materialized):
        written = tables if c.chance(0.7) else c.some(tables, 1)
        self.run("BEGIN")
        for part in c.parts("write", c.pick(2, 5, 8, 10)):
            self.write(part, written)
        if c.maybe(0.2):
            self.refresh_some(c / "inside", 0.7)
            for part in c.parts("late write", 3):
                self.write(part, written)
        self.run("COMMIT")
        if materialized and (c / "materialized").maybe(0.6):
            self.run("REFRESH MATERIALIZED VIEW stored")
        self.refresh_some(c / "after", 0.9)

    def derived_source(self, c, name, sources):
        """A view or an upstream dynamic table."""
        kind = c.weighted({"view": 3, "barrier view": 1, "dynamic table": 3, "FULL table": 1})
        query, columns = Query(sources), "ab" + c.pick("n", "s", "ns")
        sql = query.query(c / "query", Scope(depth=0), columns)
        if "view" in kind:
            options = " WITH (security_barrier)" * (kind == "barrier view")
            self.run(f"CREATE VIEW {name}{options} AS {sql}")
        else:
            self.create(name, sql, query, "FULL" if kind == "FULL table" else None)
        return Source(name, columns, kind, query.scans)

    def generate(self, c):
        tables = [schemas.table(c / f"table{i}", f"r{i}") for i in range(c.pick(2, 2, 3, 4))]
        self.run(SETTINGS, *schemas.USER_AGGREGATE)
        for table in tables:
            self.run(*table.ddl)
            if (c / table.name).maybe(0.95):
                self.run(writes.insert(c / table.name / "rows", table, c.pick(5, 7, 9)))
            if (c / table.name / "analyze").maybe(0.3):
                self.run(f"ANALYZE {table.name}")

        sources = [source for table in tables for source in table.sources()]
        for name in ("u0", "u1"):
            if (part := c / name).maybe(0.4):
                sources = [*sources, *[self.derived_source(part, name, sources)] * 2]

        materialized = []
        if (c / "recomputed").maybe(0.35):
            self.run(f"CREATE MATERIALIZED VIEW stored AS SELECT * FROM {tables[0].name}")
            materialized = [Source("stored", tables[0].columns, "materialized view")]

        for name in (f"q{i}" for i in range(QUERIES)):
            if self.only in (None, name):
                sql, query, columns = bounded_query(c / name, sources, materialized)
                self.create(name, sql, query, once=columns * (c / name / "once").maybe(0.1))

        for part in c.parts("round", ROUNDS):
            self.round(part, tables, materialized)
        return self
