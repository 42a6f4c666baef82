"""A scenario: tables, dynamic tables over them, and rounds of writes and refreshes."""

import os
from dataclasses import dataclass, field, replace

from fuzz import errors, migrations, schemas, streams, watermarks, writes
from fuzz.expressions import Scope
from fuzz.filters import REFRESH_TWICE, RESTORE, Filter
from fuzz.queries import Query, column_names
from fuzz.schemas import Source

QUERIES = 10
ROUNDS = 4
MAX_SCANS = 10  # Of tables by one query. Joins of many more can return millions of rows.
DROPPING = float(os.environ.get("FUZZ_DROPPING", "0.04"))  # Of queries with errors, and without.
PARTITIONED = float(os.environ.get("FUZZ_PARTITIONED", "0.04"))  # Of dynamic tables.
FIRST_BOUND = 1  # Of a frozen region.
SETTINGS = "SET jit = off; SET statement_timeout = '30s'"
STALENESS = "dynamic_table.max_staleness"
INSTANT = f"greatest(data_timestamp, CASE current_setting('{STALENESS}') WHEN '0' THEN now() END)"


@dataclass(frozen=True)
class DynamicTable:
    name: str
    query: str
    mode: str
    constructs: frozenset[str]
    columns: str = ""  # If given, it has a further one, which is random and computed once.
    checks: Filter = field(default_factory=Filter)
    drops_rows: bool = False
    fails: bool = False  # Its query raises errors, so it has a twin to be compared with.
    watermark: str = ""  # Its clause.
    partitioning: str = ""  # Likewise.

    def defining_query(self):
        if self.columns or self.checks.region:  # A region may read an aggregate only of a subquery.
            return f"SELECT *{', random() AS once' * bool(self.columns)} FROM ({self.query}) q"
        return self.query

    def definition(self, bound, clause=""):
        return (
            f"DYNAMIC TABLE {self.name} SCHEDULER = DISABLE REFRESH_MODE = {self.mode}"
            f"{' ON_ERROR = DROP_ROW' * self.drops_rows}"
            f"{self.partitioning}{self.watermark}{self.checks.clauses(bound)}{clause}"
            f" AS\n    {self.defining_query()}"
        )

    def backfilled(self):
        """The archive has each row twice, so that adopting it differs from computing."""
        archive = f"{self.name}_archive"
        region = self.checks.region.format(bound=FIRST_BOUND)
        rows = "ARRAY(SELECT ROW(q.*)::text FROM {} q WHERE " + region + " ORDER BY 1)"
        return (
            f"CREATE TABLE {archive} AS {watermarks.in_plain_sql(self.defining_query())};\n"
            f"INSERT INTO {archive} TABLE {archive};\n"
            f"CREATE {self.definition(FIRST_BOUND, f' BACKFILL FROM {archive}')};\n"
            f"DO $$ BEGIN ASSERT {rows.format(self.name)} = {rows.format(archive)}; END $$"
        )

    def plain_query(self):
        instant = f"(SELECT {INSTANT} FROM dynamic_table.tables WHERE name = '{self.name}')"
        return watermarks.in_plain_sql(self.query).replace("now()", instant)

    def create(self):
        """Also prepares the comparison, which leaves the extension out."""

        def printed(rows, condition):
            texts = f"SELECT ROW(q.*)::text FROM {rows} q WHERE {condition} ORDER BY 1"
            return f"array_to_string(ARRAY({texts}), E'\\n')"

        frozen, kept = self.checks.frozen(self.name), self.checks.kept()
        stored, drawn, offered, hidden = self.name, "''", "''", "''"
        if self.columns:
            drawn = printed(stored, f"NOT {frozen}")
            stored = f"(SELECT {', '.join(self.columns)} FROM {stored})"
        query, twin = self.plain_query(), ""
        if self.fails:
            query = f"TABLE {self.name}_full"
            twin = f"CREATE {replace(self, name=f'{self.name}_full', mode='FULL').definition(0)};\n"

        # The fence keeps the oracle from sharing a fault with the pushdown.
        expected = f"(SELECT * FROM ({query}) q OFFSET 0)"
        if self.checks.region:
            offered = printed(expected, f"{frozen} AND {kept}")
            hidden = printed(expected, f"NOT {frozen} AND {self.checks.hides(self.name, expected)}")
        plain = f"CREATE {self.definition(FIRST_BOUND)}"
        miscounted = self.checks.miscounted(self.name, expected)
        return (
            f"{twin}{self.backfilled() if self.checks.backfill else plain};\n"
            f"SET fuzz.{self.name} = {FIRST_BOUND};\n"
            f"PREPARE compare_{self.name} AS SELECT\n"
            f"    {printed(stored, f'NOT {frozen}')} AS stored,\n"
            f"    {printed(expected, f'NOT {frozen} AND {kept}')} AS expected,\n"
            f"    {drawn} AS drawn,\n"
            f"    {printed(stored, frozen)} AS frozen,\n"
            f"    {offered} AS offered,\n"
            f"    {hidden} AS hidden,\n"
            f"    {errors.miscounted(self.name) if self.fails else miscounted} AS miscounted"
        )


@dataclass(frozen=True)
class Step:
    """With a table, `sql` ends by comparing it, after a refresh with one of `actions` if any."""

    sql: str
    table: DynamicTable | None = None
    actions: tuple[str, ...] = ()
    refreezes: bool = False  # It changes which rows are frozen.
    elsewhere: bool = False  # It runs in a second session, which has plans of its own.
    fresh: bool = False  # It is a fresh read, which may run the query if `actions` has FULL.


def partition_by(c):
    """The clause of some dynamic tables. Every query has column a."""
    if not c.maybe(PARTITIONED):
        return ""
    return " PARTITION BY " + c.pick("RANGE (a) EVERY 2", "LIST (a)", "HASH (a) PARTITIONS 2")


def bounded_query(c, sources, materialized, fails=False):
    """The SQL of a query, the Query that made it, and its columns."""
    materialized = materialized if c.chance(0.35) else ()
    depth, columns = c.pick(1, 1, 1, 2, 2, 2, 3, 3), column_names(c)

    clock, steps = (c / "clock").maybe(0.15), (c / "steps").maybe(0.08)

    def make(c, depth):
        query = Query(sources, materialized, clock and not fails, steps and not fails)
        query.fails = fails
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
    bounds: dict[str, int] = field(default_factory=dict)  # Of the frozen regions.
    streamed: dict[str, bool] = field(default_factory=dict)  # Whether each may be stale by now.
    migrates: bool = False  # It mixes DDL with its writes.
    has_views: bool = False
    has_watermarks: bool = False
    has_objects: bool = False  # Those of migrations.view().
    secured: schemas.Table | None = None  # That of migrations.secured_view().

    def run(self, *statements):
        for sql in statements:
            # One round trip serves for both.
            if self.steps and not self.steps[-1].table and not self.steps[-1].elsewhere:
                sql = f"{self.steps.pop().sql};\n{sql}"
            self.steps.append(Step(sql))

    def create(
        self,
        name,
        sql,
        query,
        mode=None,
        once="",
        checks=None,
        drops_rows=False,
        watermark="",
        partitioning="",
    ):
        checks = checks or Filter()
        mode = mode or ("AUTO" if query.recomputed else self.mode)
        if query.steps and mode == "INCREMENTAL":
            mode = "ADAPTIVE"  # Or an output would be computed once.
        once = once if mode == "INCREMENTAL" else ""
        constructs = query.constructs | ({"computed once"} if once else set()) | checks.constructs()
        constructs |= {"migrations"} if self.migrates else set()
        constructs |= {"ON_ERROR = DROP_ROW"} if drops_rows else set()
        constructs |= {"watermark"} if watermarks.CALL in sql else set()
        constructs |= {"partitioned result"} if partitioning else set()
        table = DynamicTable(
            name,
            sql,
            mode,
            frozenset(constructs),
            once,
            checks,
            drops_rows,
            query.fails,
            watermark,
            partitioning,
        )
        self.bounds[name] = FIRST_BOUND
        self.dynamic_tables.append(table)
        self.steps.append(Step(f"{table.create()};\nEXECUTE compare_{name}", table, refreezes=True))

    def actions(self, table):
        """Those that its next refresh may take."""
        actions = ("INCREMENTAL", "NO_DATA") + ("FULL",) * (table.mode != "INCREMENTAL")
        return actions + ("REINITIALIZE", "FULL") * (table.name in self.truncated)

    def read_fresh(self, table):
        sql = f"SET {STALENESS} = 0; EXECUTE compare_{table.name}"
        self.steps.append(Step(sql, table, self.actions(table), fresh=True))
        self.run(f"RESET {STALENESS}")

    def refresh(self, table, elsewhere=False):
        actions = self.actions(table)
        self.truncated.discard(table.name)
        sql = f"SELECT dynamic_table.refresh('{table.name}')"
        if table.fails:
            sql = f"ALTER DYNAMIC TABLE {table.name}, {table.name}_full REFRESH"
        if table.checks.fatal and table.name.startswith("q") and "now()" not in table.query:
            sql = REFRESH_TWICE.format(name=table.name, check=table.checks.fatal)
        elif elsewhere:
            self.steps.append(Step(sql, elsewhere=True))
            sql = ""
        self.steps.append(Step(f"{sql}; EXECUTE compare_{table.name}", table, actions))

    def meddle(self, c, table):
        """What a table with a filter must come through, just after a refresh."""
        name, checks = table.name, table.checks
        kinds = ["full refresh", "restore", "replace"] * (not table.columns)
        kinds += ["widen", "widen", "erase"] * bool(checks.region)
        if not kinds:
            return
        kind = c.pick(*kinds)
        bound = self.bounds[name] = self.bounds[name] + (kind == "widen")
        sql = {
            "full refresh": f"ALTER DYNAMIC TABLE {name} REFRESH MODE FULL",
            "restore": f"{RESTORE.format(name=name)}; ALTER DYNAMIC TABLE {name} REFRESH",
            "replace": f"CREATE OR REPLACE {table.definition(bound)}",
            "widen": f"ALTER DYNAMIC TABLE {name} SET{checks.region_clause(bound)};"
            f" SET fuzz.{name} = {bound}",
            "erase": f"DELETE FROM {name} t WHERE a = 0 AND dynamic_table.is_frozen(t)",
        }[kind]
        if kind == "widen":
            self.truncated.add(name)  # It is rebuilt unless the region can be proved to be wider.
        refreezes = kind in ("widen", "erase")
        self.steps.append(Step(f"{sql};\nEXECUTE compare_{name}", table, refreezes=refreezes))

    def migrate(self, c, tables, elsewhere=False):
        if self.secured and c.chance(0.4):
            sql = migrations.of_roles(c, self.secured)
        elif self.has_objects and c.chance(0.7):
            sql = migrations.of_objects(c)
        else:
            sql = migrations.of_table(c, c.pick(*tables), self.has_views)
        self.steps.append(Step(sql, elsewhere=elsewhere))
        self.run(migrations.AFTERWARDS)
        self.truncated = {table.name for table in self.dynamic_tables}
        self.streamed = dict.fromkeys(self.streamed, True)

    def write(self, c, tables):
        if self.migrates and (c / "migration").maybe(0.2):
            self.migrate(c / "migrating", tables)
        sql = writes.write(c, tables)
        if (c / "undone").maybe(0.1):
            self.run(f"SAVEPOINT s; {sql}; ROLLBACK TO s")
            return
        self.run(f"SAVEPOINT s; {sql}; RELEASE s" if (c / "released").maybe(0.1) else sql)
        if sql.startswith("TRUNCATE"):
            if sql.split()[1] in self.streamed:
                self.streamed[sql.split()[1]] = True
            self.truncated = {table.name for table in self.dynamic_tables}

    def tick(self, c):
        if self.has_watermarks or any("now()" in table.query for table in self.dynamic_tables):
            self.run(schemas.TICK.format(c.pick(0, 1, 2, 3)))
        if self.has_watermarks:
            self.run(watermarks.TICK)

    def refresh_some(self, c, probability, elsewhere=False):
        self.tick(c / "tick")
        for table in self.dynamic_tables:
            if (c / table.name / "fresh").maybe(0.15):
                self.read_fresh(table)
        for table in self.dynamic_tables:
            if (c / table.name).maybe(probability):
                self.refresh(table, elsewhere)
                if table.checks != Filter() and (c / table.name / "meddle").maybe(0.25):
                    self.meddle(c / table.name / "meddling", table)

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
        if self.migrates and (c / "migration").maybe(0.4):
            # The first pass may rebuild, which ends other tables' plans. The second caches them.
            for table in self.dynamic_tables * 2:
                self.refresh(table)
            self.migrate(c / "migrating", tables, elsewhere=(c / "migrator").maybe(0.7))
        self.refresh_some(c / "after", 0.9, elsewhere=(c / "refresher").maybe(0.25))
        for name, may_be_stale in self.streamed.items():
            if (c / name / "consumed").maybe(0.6):
                self.steps.append(Step(streams.check(name, may_be_stale), elsewhere=True))
                self.streamed[name] = False

    def add_streams(self, c, tables):
        """Migrations change the values of sources, and how users' types print, with no write."""
        names = [table.name for table in self.dynamic_tables] * (not self.has_objects)
        names += [table.name for table in tables] * (not self.migrates)
        self.streamed = {name: False for name in names if (c / name).maybe(0.05)}
        if self.streamed:
            self.run(streams.SETUP, *map(streams.start, self.streamed))

    def derived_source(self, c, name, sources):
        """A view or an upstream dynamic table."""
        kind = c.weighted({"view": 3, "barrier view": 1, "dynamic table": 3, "FULL table": 1})
        query, columns = Query(sources), "ab" + c.pick("n", "s", "ns")
        sql = query.query(c / "query", Scope(depth=0), columns)
        if "view" in kind:
            options = " WITH (security_barrier)" * (kind == "barrier view")
            self.run(f"CREATE VIEW {name}{options} AS {sql}")
            self.has_views = True
        else:
            checks = Filter.generate(c / "filter", columns)
            self.create(
                name,
                sql,
                query,
                "FULL" if kind == "FULL table" else None,
                checks=checks,
                partitioning=partition_by(c / "partitioning"),
            )
        return Source(name, columns, kind, query.scans, "view" in kind and query.recurses)

    def add_query(self, c, name, sources, materialized):
        fails = (c / "fails").maybe(DROPPING)
        sql, query, columns = bounded_query(c, sources, materialized, fails)
        if fails:
            self.create(name, errors.spoil(c / "spoiled", sql), query, drops_rows=True)
            return
        once = columns * (c / "once").maybe(0.1)
        checks = Filter.generate(c / "filter", columns)
        drops_rows = (c / "drops").maybe(DROPPING)
        sql, clause = watermarks.rewrite(c / "watermark", sql)
        if watermarks.CALL in sql and not self.has_watermarks:
            self.run(watermarks.SETUP)
            self.has_watermarks = True
        self.create(
            name,
            sql,
            query,
            None,
            once,
            checks,
            drops_rows,
            clause,
            partition_by(c / "partitioning"),
        )

    def generate(self, c):
        tables = [schemas.table(c / f"table{i}", f"r{i}") for i in range(c.pick(2, 2, 3, 4))]
        self.run(SETTINGS, *schemas.USER_AGGREGATE, *schemas.DIAL, *errors.TYPES)
        for table in tables:
            self.run(*table.ddl)
            if (c / table.name).maybe(0.95):
                self.run(writes.insert(c / table.name / "rows", table, c.pick(5, 7, 9)))
            if (c / table.name / "analyze").maybe(0.3):
                self.run(f"ANALYZE {table.name}")

        sources = [source for table in tables for source in table.sources()]
        self.migrates = (c / "migrates").maybe(0.3)
        if self.migrates and (c / "objects").maybe(0.6):
            statements, view = migrations.view(c / "view", tables[0])
            self.run(*statements)
            self.has_views = self.has_objects = True
            sources += [view] * 4
        if self.migrates and (c / "roles").maybe(0.4):
            statements, view = migrations.secured_view(tables[1])
            self.run(*statements)
            self.has_views, self.secured = True, tables[1]
            sources += [view] * 4
        for name in ("u0", "u1"):
            if (part := c / name).maybe(0.4):
                sources = [*sources, *[self.derived_source(part, name, sources)] * 2]

        materialized = []
        if (c / "recomputed").maybe(0.35):
            self.run(f"CREATE MATERIALIZED VIEW stored AS SELECT * FROM {tables[0].name}")
            self.has_views = True
            materialized = [Source("stored", tables[0].columns, "materialized view")]

        for name in (f"q{i}" for i in range(QUERIES)):
            if self.only in (None, name):
                self.add_query(c / name, name, sources, materialized)

        self.add_streams(c / "streams", tables)
        for part in c.parts("round", ROUNDS):
            self.round(part, tables, materialized)
        return self
