"""A query over sharded copies of its tables must give what it gives over the tables themselves.

FUZZ_SEED and SPLIT_SEEDS choose the random scenarios, and SPLIT_EVERY = 1 runs all of test/queries.
"""

import os
from collections import Counter

import pytest

from fuzz import schemas, writes
from fuzz.choices import Choices
from fuzz.scenarios import SETTINGS, bounded_query
from fuzz.schemas import Source
from sharded_copies import copy_rows, create_over_copies, fragments, shard, shard_database
from test_queries import CASELESS, QUERIES, SCHEMA, STEPS

SEEDS = [
    f"{os.environ.get('FUZZ_SEED', '0')}/{i}" for i in range(int(os.environ.get("SPLIT_SEEDS", 1)))
]
EVERY = int(os.environ.get("SPLIT_EVERY", 5))
QUERIES_IN_SCENARIO = 20


@pytest.fixture
def remote(server, db):
    db.execute(SETTINGS)
    with shard_database(server, db) as remote:
        yield remote


def printed(db, query):
    return Counter(db.rows(f"SELECT ROW(q.*)::text FROM ({query}\n) q"))


def check_through_steps(db, tables, queries, steps):
    """Returns the tables that were ever recomputed."""
    copy_rows(db, tables)
    for name, query in queries.items():
        create_over_copies(db, name, query)
    for step in ["SELECT", *steps]:
        db.execute(step)
        copy_rows(db, tables)
        for name, query in queries.items():
            db.execute(f"ALTER DYNAMIC TABLE {name} REFRESH")
            assert printed(db, f"TABLE {name}") == printed(db, query), f"{query}\nafter {step}"
    return {
        name: reason
        for name, reason in db.rows("""
            SELECT relid::regclass::text, action_reason FROM dynamic_table.refresh_history
            WHERE refresh_trigger = 'MANUAL' AND refresh_action NOT IN ('INCREMENTAL', 'NO_DATA')
                AND action_reason NOT LIKE '%cheaper%'""")
    }


def test_the_queries_of_the_shop(db, remote):
    db.execute(SCHEMA)
    remote.execute(SCHEMA)
    if db.has_icu():
        db.execute(CASELESS)
    keys = {"sales": "customer", "returns": "customer", "customers": "id", "items": None}
    for table, key in keys.items():
        shard(db, remote, table, key, local=[2])
    queries = {
        f"q{number}": query
        for number, (recomputed, since, query) in enumerate(case.values for case in QUERIES)
        if number % EVERY == 0
        and not recomputed
        and db.info.server_version >= since * 10000
        and ("caseless" not in query or db.has_icu())
        and is_valid_over_copies(db, query)
    }
    assert len(queries) > 0.8 * len(QUERIES) / EVERY
    assert check_through_steps(db, keys, queries, STEPS) == {}
    assert sum(bool(fragments(db, name)) for name in queries) > 0.8 * len(queries)


def is_valid_over_copies(db, query):
    """The copies have no primary key to group by, and another row type."""
    return db.value(
        """CREATE OR REPLACE FUNCTION pg_temp.is_valid(query text) RETURNS boolean
           SET search_path = sharded, public LANGUAGE plpgsql AS $$BEGIN
               EXECUTE 'PREPARE trial AS ' || query;
               DEALLOCATE trial;
               RETURN true;
           EXCEPTION WHEN syntax_error_or_access_rule_violation THEN RETURN false; END$$;
           SELECT pg_temp.is_valid(%s)""",
        query,
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_queries(db, remote, seed):
    c = Choices(seed)
    tables = [schemas.table(c / name, name) for name in ("t0", "t1", "t2")]
    db.execute("; ".join(schemas.USER_AGGREGATE + schemas.DIAL))
    local = c.pick([], [], [1])
    for table in tables:
        db.execute("; ".join([*table.ddl, writes.insert(c / table.name, table, 8)]))
        shard(
            db, remote, table.name, (c / table.name / "key").pick("a", "a", "a", "b", None), local
        )
    sources = [Source(table.name, table.columns, "sharded table") for table in tables]
    generated = (bounded_query(c / f"q{i}", sources, ()) for i in range(QUERIES_IN_SCENARIO))
    queries = {
        f"q{number}": sql
        for number, (sql, query, _) in enumerate(generated)
        if not (query.clock or query.steps)
    }
    steps = [
        "; ".join(writes.write(write, tables) for write in part.parts("write", 4))
        for part in c.parts("round", 3)
    ]
    recomputed = check_through_steps(db, [table.name for table in tables], queries, steps)
    assert not [
        reason for reason in recomputed.values() if "foreign" in reason or "shard" in reason
    ]
    assert sum(bool(fragments(db, name)) for name in queries) > 0.7 * len(queries)
