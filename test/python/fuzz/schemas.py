"""Random tables. A column's name gives its type, in tables and in subqueries alike."""

from dataclasses import dataclass, field

TYPES = {
    "k": "int",  # The key, if the table has one.
    "a": "int",
    "b": "int",
    "n": "numeric",
    "s": "text",
    "f": "bool",
    "v": "int[]",
    "j": "jsonb",
}
KEYS = range(8)

# Few values make many matches and duplicates.
VALUES = {
    "int": ["0", "1", "1", "2", "2", "3"],
    "numeric": ["1", "1.0", "1.00", "2", "2.50", "2.5", "-0.125", "0", "'NaN'", "'Infinity'"],
    "text": ["'x'", "'x'", "'y'", "'xy'", "''"],
    "bool": ["true", "false"],
    "int[]": ["'{}'", "'{1}'", "'{1,2}'", "'{2,2,0}'", "'{3,NULL}'"],
    "jsonb": ["'1'", "'null'", "'[1, 2]'", """'{"p": 1}'""", """'{"p": "x", "q": 2}'"""],
}

# Order-sensitive, with no inverse and no combine function.
USER_AGGREGATE = [
    "CREATE FUNCTION fold_step(int, int) RETURNS int IMMUTABLE"
    " RETURN ($1 * 3 + coalesce($2, 5)) % 11",
    "CREATE AGGREGATE fold(int) (SFUNC = fold_step, STYPE = int, INITCOND = 1)",
]

# A small integer that depends on the time, and yet repeats with the seed: the scenario's last tick
# before that time. Ticks are added only at the present, so no answer ever changes. They are kept
# in a large object, because a write to a table that a function reads causes a rebuild.
DIAL = [
    "SELECT lo_unlink(oid) FROM pg_largeobject_metadata",
    "SELECT lo_from_bytea(1, '-infinity=0')",
    """CREATE FUNCTION dial(timestamptz) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
    RETURN split_part(tick, '=', 2) FROM string_to_table(encode(lo_get(1), 'escape'), ';') tick
    WHERE split_part(tick, '=', 1)::timestamptz < $1
    ORDER BY split_part(tick, '=', 1)::timestamptz DESC LIMIT 1; END$$""",
    """CREATE FUNCTION dial(day timestamptz, minute timestamp) RETURNS int IMMUTABLE
    RETURN dial(day + (minute - '2000-01-01') / 6e7)""",
]
TICK = "SELECT lo_put(1, length(lo_get(1)), format(';%s={}', clock_timestamp())::bytea)"


@dataclass
class Source:
    """Something that a query can name in FROM."""

    name: str
    columns: str
    kind: str
    scans: int = 1  # Of tables, to compute it.
    recurses: bool = False


@dataclass
class Table:
    name: str
    columns: str
    kind: str
    keyed: bool
    ddl: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # What to insert into.
    members: list[str] = field(default_factory=list)  # Other names for some of its rows.

    def sources(self):
        whole = Source(self.name, self.columns, f"{self.kind} table")
        members = [Source(name, self.columns, "member of a hierarchy") for name in self.members]
        return [whole] * (4 - len(members)) + members


def value(c, type_):
    return "NULL" if c.chance(0.15) else c.pick(*VALUES[type_])


def definitions(columns):
    return ", ".join(f"{column} {TYPES[column]}" for column in columns)


MOVING_BOUND = (
    "FOR VALUES IN (2, 6)"  # Of a partition that no query names, and that comes and goes.
)


def table(c, name):
    columns = "kab" + "".join(column for column in "nsfvj" if c.chance(0.7))
    keyed = c.chance(0.5)
    kind = c.weighted({"plain": 3, "partitioned": 1, "inherited": 1})
    create = f"CREATE TABLE {name} ({definitions(columns)}{', PRIMARY KEY (k)' * keyed})"
    made = Table(name, columns, kind, keyed, targets=[name])

    if kind == "partitioned":
        made.members = [f"{name}_low"]
        made.ddl = [
            f"{create} PARTITION BY LIST ({'k' if keyed else 'a'})",
            f"CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES IN (0, 1, 4, 5)",
            f"CREATE TABLE {name}_moving PARTITION OF {name} {MOVING_BOUND}",
            f"CREATE TABLE {name}_rest ({definitions(columns[::-1])}{' NOT NULL' * keyed})",
            f"ALTER TABLE {name} ATTACH PARTITION {name}_rest DEFAULT",
        ]
    elif kind == "inherited":
        made.members = [f"ONLY {name}"]
        made.targets.append(f"{name}_child")
        made.ddl = [create, f"CREATE TABLE {name}_child (extra int) INHERITS ({name})"]
    else:
        made.kind = "keyed" if keyed else "keyless"
        made.ddl = [create]

    if c.maybe(0.3):
        made.ddl.append(f"CREATE INDEX ON {name} ({c.pick('a', 'b', 'a, b')})")
    if (c / "ordered").maybe(0.5):
        made.ddl.append(f"CREATE INDEX ON {name} (a, b)")
    return made
