"""DDL that changes what the queries give, or should leave them alone."""

from fuzz.schemas import Source

LANGUAGES = {
    "sql": "LANGUAGE sql AS $$SELECT {}$$",
    "plpgsql": "LANGUAGE plpgsql AS $$BEGIN RETURN {}; END$$",
    "standard": "RETURN {}",
}

# Each gives a small number for the number i, by way of another kind of object.
BODIES = [
    "i",
    "(i ### 1) % 4",
    "(SELECT max(rate) FROM rates WHERE id = i)",
    "length((enum_range(NULL::shade))[i]::text)",
    "(jsonb_populate_record(NULL::point2, jsonb_build_object('x', i)) IS NOT NULL)::int + i",
    "length(to_tsvector('site', repeat('the ', i) || 'dog dogs'))",
]

OBJECTS = [
    "CREATE FUNCTION plus(int, int) RETURNS int IMMUTABLE RETURN $1 + $2",
    "CREATE OPERATOR ### (FUNCTION = plus, LEFTARG = int, RIGHTARG = int)",
    "CREATE TABLE rates AS SELECT id, id AS rate FROM generate_series(0, 2) id",
    "CREATE TYPE shade AS ENUM ('x', 'yy', 'zzz')",
    "CREATE TYPE point2 AS (x int)",
    "CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple)",
    "CREATE TEXT SEARCH CONFIGURATION site (COPY = simple)",
]


def function(c, name):
    body = LANGUAGES[c.pick(*LANGUAGES)].format(c.pick(*BODIES))
    return f"CREATE OR REPLACE FUNCTION {name}(i int) RETURNS int IMMUTABLE {body}"


def view(c, table):
    """The statements that make a view whose columns pass through functions, and that view."""
    sql = f"CREATE VIEW mapped AS SELECT map_a(a) AS a, map_b(b) AS b FROM {table.name}"
    functions = [function(c / name, name) for name in ("map_a", "map_b")]
    return [*OBJECTS, *functions, sql], Source("mapped", "ab", "view over functions")


def exchange(rename, one, other):
    return "; ".join(rename.format(*pair) for pair in [(one, "t"), (other, one), ("t", other)])


def of_objects(c):
    number = c.pick(0, 1, 2)
    return c.pick(
        function(c / "function", c.pick("map_a", "map_b")),
        f"CREATE OR REPLACE FUNCTION plus(int, int) RETURNS int IMMUTABLE RETURN $1 + {number}",
        f"UPDATE rates SET rate = (rate + 1) % 4 WHERE id <> {number}",
        exchange("ALTER TYPE shade RENAME VALUE '{}' TO '{}'", "x", c.pick("yy", "zzz")),
        "ALTER TYPE point2 DROP ATTRIBUTE IF EXISTS y" + ", ADD ATTRIBUTE y int" * (number > 0),
        f"ALTER TEXT SEARCH DICTIONARY words (STOPWORDS{' = english' * (number > 0)})",
        "ALTER TEXT SEARCH CONFIGURATION site ALTER MAPPING FOR asciiword WITH "
        + c.pick("simple", "words", "english_stem"),
    )


def of_table(c, table, has_views):
    """PostgreSQL does not retype a column that a view reads."""
    alter = f"ALTER TABLE {table.name}"
    statements = [
        exchange(alter + " RENAME {} TO {}", "a", "b"),
        f"{alter} ADD unused int DEFAULT 1; {alter} DROP unused",
        f"{alter} RENAME TO away; ALTER TABLE away RENAME TO {table.name}",
        "CREATE OR REPLACE FUNCTION fold_step(int, int) RETURNS int IMMUTABLE"
        f" RETURN ($1 * {c.pick(2, 3, 4)} + coalesce($2, 5)) % 11",
    ]
    if not has_views and table.kind != "partitioned":
        statements += [
            f"{alter} ALTER b TYPE int USING (b + 1) % 4",
            f"{alter} ADD fresh int; UPDATE {table.name} SET fresh = 3 - b;"
            f" {alter} RENAME b TO stale; {alter} RENAME fresh TO b; {alter} DROP stale",
        ]
    return c.pick(*statements)
