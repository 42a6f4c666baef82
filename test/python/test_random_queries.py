"""Random nested queries under random changes: after each refresh the table equals its query.

RANDOM_QUERIES sets how many are tried. Each test is named after the seed that reproduces it.
"""

import os
import random

import pytest

QUERIES_PER_SEED = 10
SEEDS = range(int(os.environ.get("RANDOM_QUERIES", "300")) // QUERIES_PER_SEED)

# Every relation has the columns (a int, b int, n numeric, s text). Few values make many matches.
SCHEMA = """
    CREATE TABLE keyed (id int PRIMARY KEY, a int, b int, n numeric, s text);
    CREATE TABLE keyless (id int, a int, b int, n numeric, s text);
    CREATE TABLE parted (id int, a int, b int, n numeric, s text) PARTITION BY LIST (a);
    CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);
    CREATE TABLE parted_rest (s text, n numeric, b int, a int, id int);
    ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT;
    CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM keyed WHERE b <> 1;
"""
TABLES = ["keyed", "keyless", "parted"]
VALUES = {
    "a": ["0", "1", "2", "3", "NULL"],
    "b": ["0", "1", "2", "NULL"],
    "n": ["1", "1.00", "2.5", "-0.125", "7", "NULL", "'NaN'", "'Infinity'", "'-Infinity'"],
    "s": ["'x'", "'y'", "''", "NULL"],
}


class Queries:
    def __init__(self, rng):
        self.rng = rng
        self.pick = lambda *choices: rng.choice(choices)

    def relation(self, depth):
        if depth == 0:
            return self.pick(*TABLES, "guarded", "parted_low")
        shape = self.pick(self.join, self.join, self.grouped, self.union, self.common, self.base)
        return f"({shape(depth - 1)})"

    def base(self, _depth):
        return self.pick(
            f"SELECT a, b, n, s FROM {self.relation(0)}",
            f"SELECT a, generate_series(0, b) AS b, n, s FROM {self.relation(0)}",
            "SELECT * FROM (VALUES (1, 2, 0.5, 'x'), (2, NULL, 3, 'y')) v (a, b, n, s)",
        )

    def condition(self, x, y):
        return self.pick(
            f"{x}.a = {y}.a",
            f"{x}.a = {y}.b",
            f"{x}.s = {y}.s AND {x}.b <= {y}.b",
            f"{x}.a IS NOT DISTINCT FROM {y}.b",
            f"{x}.a + 1 = {y}.a",
            f"({x}.a = {y}.a AND {x}.b > 0 OR {x}.a = {y}.a AND {y}.s = 'x')",
        )

    def filter(self, x):
        return self.pick("true", "true", f"{x}.a > 0", f"{x}.s <> 'y'", f"{x}.n IS NOT NULL")

    def join(self, depth, inputs=None):
        inputs = inputs or [
            self.relation(self.rng.randint(0, depth)) for _ in range(self.pick(1, 2, 2, 3, 4))
        ]
        names = [f"t{i}" for i in range(len(inputs))]
        items = [f"{relation} {name}" for relation, name in zip(inputs, names, strict=True)]
        conditions = [self.condition(x, self.pick(*names[:i])) for i, x in enumerate(names) if i]
        conditions.append(self.filter(self.pick(*names)))
        self.rng.shuffle(items)

        def t():
            return self.pick(*names)

        b = self.pick(f"{t()}.b", f"({t()}.a + {t()}.b) % 3")
        if self.rng.random() < 0.15:
            items.append(f"LATERAL generate_series({t()}.b, 1) g")
            b = "g"
        return (
            f"SELECT {self.pick('', '', '', 'DISTINCT')} {t()}.a, {b} AS b, "
            f"trim_scale({t()}.n) AS n, {self.pick(f'{t()}.s', f'concat({t()}.s, {t()}.a)')} AS s "
            f"FROM {', '.join(items)} WHERE {' AND '.join(conditions)}"
        )

    def grouped(self, depth):
        keys = self.rng.sample(["a", "b", "s"], self.rng.randint(0, 3))
        where = self.pick("", "", " FILTER (WHERE b > 0)")
        aggregates = {
            "a": self.pick("min(a)", "max(b)", f"(count(*){where} % 4)::int"),
            "b": self.pick(
                f"(sum(b){where} % 3)::int", "count(DISTINCT a)::int", "(count(s) % 3)::int"
            ),
            "n": self.pick(
                f"sum(n){where}", "avg(n)", f"avg(a){where}", "max(trim_scale(n))", "var_pop(a)"
            ),
            "s": self.pick(f"min(s){where}", "left(string_agg(s, '' ORDER BY s), 2)"),
        }
        outputs = [c if c in keys else f"{aggregates[c]} AS {c}" for c in "abns"]
        return (
            f"SELECT {', '.join(outputs)} FROM {self.relation(depth)} t WHERE {self.filter('t')} "
            + (f"GROUP BY {', '.join(f't.{key}' for key in keys)}" if keys else "")
            + self.pick("", "", " HAVING count(*) > 1", " HAVING max(t.a) < 3")
        )

    def union(self, depth):
        operator = self.pick("UNION ALL", "UNION ALL", "UNION")
        n = "n" if operator == "UNION ALL" else "trim_scale(n) AS n"
        return f" {operator} ".join(
            f"SELECT a, b, {self.pick(n, 'a AS n')}, s FROM {self.relation(depth)} t "
            f"WHERE {self.filter('t')}"
            for _ in range(self.pick(2, 2, 3))
        )

    def common(self, depth):
        body = f"SELECT a, b, n, s FROM {self.relation(depth)} t WHERE {self.filter('t')}"
        hint = self.pick("", "MATERIALIZED", "NOT MATERIALIZED")
        return f"WITH c AS {hint} ({body}) {self.join(0, ['c', 'c'])}"

    def query(self):
        columns = self.rng.sample("abns", self.rng.randint(1, 4))
        return f"SELECT {', '.join(columns)} FROM {self.relation(self.pick(1, 2, 2, 3))} q"


def change(rng, table):
    def value(column):
        return rng.choice(VALUES[column])

    column = rng.choice("abns")
    row = f"{rng.randrange(8)}, {', '.join(map(value, 'abns'))}"
    some = rng.choice([f"id = {rng.randrange(8)}", f"a = {value('a')}", "id % 2 = 0"])
    insert = f"INSERT INTO {table} VALUES ({row}) ON CONFLICT DO NOTHING"
    update = f"UPDATE {table} SET {column} = {value(column)} WHERE {some}"
    return rng.choice([insert, insert, insert, update, update, f"DELETE FROM {table} WHERE {some}"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_queries(db, seed):
    rng = random.Random(seed)
    db.execute("SET jit = off; SET statement_timeout = '60s'")
    db.execute(SCHEMA)
    for _ in range(25):
        db.execute(change(rng, rng.choice(TABLES)))

    queries = {f"q{i}": Queries(rng).query() for i in range(QUERIES_PER_SEED)}
    for name, query in queries.items():
        db.execute(
            f"CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS {query}"
        )

    for _ in range(8):
        tables = rng.sample(TABLES, rng.randint(1, 3))
        db.execute("; ".join(change(rng, rng.choice(tables)) for _ in range(rng.randint(1, 8))))
        for name, query in queries.items():
            if rng.random() < 0.8:
                action = db.value("SELECT dynamic_table.refresh(%s)", name)
                assert action in ("INCREMENTAL", "NO_DATA"), query
                assert db.rows_that_differ(name, query) == 0, query
