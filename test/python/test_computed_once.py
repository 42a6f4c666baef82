"""Under REFRESH_MODE = INCREMENTAL, an output that is not immutable is computed once for a row."""

import psycopg
import pytest

from dumps import restored_copy

SCORED = "SELECT id, name, score(body) AS score, now() AS refreshed_at FROM docs"


@pytest.fixture
def docs(db):
    db.execute("""
        CREATE TABLE docs (id int PRIMARY KEY, name text, body text, unused int);
        INSERT INTO docs SELECT i, 'name ' || i % 2, repeat('x', i) FROM generate_series(1, 4) i;
        CREATE SEQUENCE calls;
        CREATE FUNCTION score(body text) RETURNS bigint LANGUAGE plpgsql AS
            $$ BEGIN RETURN length(body) * 1000 + nextval('public.calls'); END $$""")
    return db


def create(db, query, name="t", mode="INCREMENTAL"):
    db.execute(f"CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}")


def calls(db):
    return db.value("SELECT last_value FROM calls")


def rows_written(db, sql, action="INCREMENTAL", refresh="REFRESH"):
    """The rows of t that are new after a write and a refresh."""
    before = db.rows("TABLE t")
    db.execute(f"{sql}; ALTER DYNAMIC TABLE t {refresh}")
    assert db.last_refresh_action("t") == action
    assert db.value("SELECT dynamic_table.verify('t')") == 0
    return sorted(row for row in db.rows("TABLE t") if row not in before)


def ids(rows):
    return [row[0] for row in rows]


def test_a_value_is_kept_while_its_inputs_stay(docs):
    db = docs
    create(db, SCORED)
    assert calls(db) == 4
    assert any('column "score" of dynamic table "t" will be computed once' in n for n in db.notices)
    assert rows_written(db, "SELECT", "NO_DATA") == []
    assert (
        rows_written(
            db, "UPDATE docs SET body = body || '!'; UPDATE docs SET body = left(body, -1)"
        )
        == []
    )
    [(id_, _, score, at)] = rows_written(db, "UPDATE docs SET body = '' WHERE id = 2")
    assert (id_, score) == (2, 5)
    assert at == db.value("SELECT data_timestamp FROM dynamic_table.tables")
    assert ids(rows_written(db, "UPDATE docs SET name = NULL WHERE id = 3")) == [3]
    assert ids(rows_written(db, "DELETE FROM docs WHERE id = 1; INSERT INTO docs VALUES (5)")) == [
        5
    ]
    assert calls(db) == 7


def test_equal_rows_each_keep_their_own_value(docs):
    db = docs
    create(db, "SELECT name, score(body) / 1000 AS length, random() AS x, random() AS y FROM docs")
    assert len({value for row in db.rows("SELECT x, y FROM t") for value in row}) == 8
    assert rows_written(db, "DELETE FROM docs WHERE id = 3") == []
    assert db.rows("SELECT length FROM t ORDER BY 1") == [(1,), (2,), (4,)]
    insert = "INSERT INTO docs SELECT i, 'name 1', 'x' FROM generate_series(5, 7) i"
    assert len(set(rows_written(db, insert))) == 3
    assert rows_written(db, "DELETE FROM docs WHERE id > 5") == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, count(*), now() FROM docs GROUP BY name",
        "SELECT name, score(max(body)) FROM docs GROUP BY name",
        "SELECT name, now(), count(*) FROM docs GROUP BY 1, 2",
        "SELECT DISTINCT name, CURRENT_TIMESTAMP FROM docs",
        "SELECT name, now() FROM docs UNION SELECT name, now() FROM docs",
        "SELECT name, now() FROM docs WHERE id > 2"
        " UNION ALL SELECT name, now() FROM docs WHERE id < 2",
        "SELECT name, score(body) FROM docs WHERE id > 2"
        " UNION ALL SELECT name, 0 FROM docs WHERE id = 1",
        "SELECT DISTINCT ON (name) name, score(body) FROM docs ORDER BY name, id DESC",
        "SELECT name, score(body) FROM docs ORDER BY id DESC LIMIT 10",
        "SELECT * FROM (SELECT name, now(), rank() OVER (PARTITION BY name ORDER BY id)"
        " FROM docs) s WHERE rank = 1",
        "WITH final AS (SELECT name, gen_random_uuid() FROM docs) SELECT * FROM final",
        "SELECT a.name, b.at FROM docs a LEFT JOIN (SELECT id, now() AS at FROM docs) b USING (id)",
        "SELECT name, x, now() FROM docs, unnest(ARRAY[id]) x",
        "SELECT name, (SELECT now()), unnest(ARRAY[id]) FROM docs",
    ],
)
def test_only_the_new_row_is_written(docs, query):
    create(docs, query)
    assert ids(rows_written(docs, "INSERT INTO docs VALUES (9, 'new', 'b')")) == ["new"]
    assert rows_written(docs, "DELETE FROM docs WHERE id = 9") == []


def test_declared_types_apply(docs):
    create(docs, "SELECT id, random(), now() FROM docs", "t (id, r numeric(3, 2), at timestamp)")
    assert ids(rows_written(docs, "INSERT INTO docs VALUES (9)")) == [9]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM docs WHERE random() < 0.5",
        "SELECT * FROM (SELECT id, score(body) FROM docs) s WHERE score > 0",
        "SELECT sum(score(body)) FROM docs",
        "SELECT DISTINCT random() FROM docs",
        "SELECT id, random() FROM docs ORDER BY 2 LIMIT 1",
        "SELECT r, r AS again FROM (SELECT random() AS r FROM docs) s",
        "SELECT r FROM (SELECT random() AS r FROM docs) s, docs",
    ],
)
def test_a_value_that_decides_more_than_its_column_is_refused(docs, query):
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        create(docs, query)
    create(docs, query, mode="AUTO")
    assert docs.notices[-1] == 'dynamic table "t" will be refreshed in full'


def test_other_modes_name_the_remedy(docs):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="REFRESH_MODE = INCREMENTAL"):
        create(docs, SCORED, mode="ADAPTIVE")
    create(docs, SCORED, mode="AUTO")
    assert "REFRESH_MODE = INCREMENTAL" in docs.notices[-1]
    docs.execute("ALTER DYNAMIC TABLE t REFRESH")
    assert calls(docs) == 8


def test_a_rebuild_keeps_values_unless_asked_for_or_redefined(docs):
    db = docs
    create(db, SCORED)
    reload = """
        CREATE TEMP TABLE copy AS TABLE docs; TRUNCATE docs;
        INSERT INTO docs SELECT * FROM copy WHERE id > 1; UPDATE docs SET body = '' WHERE id = 4"""
    assert ids(rows_written(db, reload, "REINITIALIZE")) == [4]
    assert calls(db) == 5
    assert ids(rows_written(db, "SELECT", "FULL", "REFRESH MODE FULL")) == [2, 3, 4]
    replace = "CREATE OR REPLACE FUNCTION score(body text) RETURNS bigint VOLATILE RETURN -1"
    assert [row[2] for row in rows_written(db, replace, "REINITIALIZE")] == [-1, -1, -1]


def test_verify_compares_the_other_columns(docs):
    create(docs, SCORED)
    docs.execute("UPDATE docs SET name = 'stale' WHERE id = 1")
    assert docs.value("SELECT dynamic_table.verify('t')") == 2
    assert calls(docs) == 4


def test_a_stored_value_decides_what_is_dropped(docs):
    db = docs
    create(db, SCORED)
    db.execute("""
        ALTER DYNAMIC TABLE t ADD EXPECTATION low CHECK (score < 3000) ON VIOLATION DROP ROW""")
    dropped = "SELECT dropped_row->'score' FROM dynamic_table.dropped_rows('t') ORDER BY 1"
    assert rows_written(db, "SELECT", "NO_DATA") == []
    assert db.rows(dropped) == [(3003,), (4004,)]
    db.execute("UPDATE docs SET name = 'stale' WHERE id = 1")
    assert db.value("SELECT dynamic_table.verify('t')") == 2
    assert ids(rows_written(db, "UPDATE docs SET body = '' WHERE id = 3")) == [1, 3]
    assert db.rows(dropped) == [(4004,)]
    assert calls(db) == 6


@pytest.mark.parametrize("region", ["score < 2000", "score < 2000 OR id = 4"])
def test_a_stored_value_decides_what_is_frozen(docs, region):
    create(docs, SCORED)
    docs.execute(f"ALTER DYNAMIC TABLE t SET IMMUTABLE WHERE ({region})")
    assert ids(rows_written(docs, "UPDATE docs SET name = 'new' WHERE id < 3")) == [2]


def test_consumers_and_policies(docs, role):
    owner = role("owner")
    docs.execute(f"""
        GRANT ALL ON docs, calls TO {owner.name};
        ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
        CREATE POLICY even ON docs USING (id % 2 = 0)""")
    create(owner, SCORED)
    create(owner, "SELECT sum(score) FROM t", "total")
    docs.execute("UPDATE docs SET body = '' WHERE id < 3")
    owner.execute("ALTER DYNAMIC TABLE t, total REFRESH")
    assert calls(docs) == 3
    assert owner.last_refresh_action("total") == "INCREMENTAL"
    assert owner.value("TABLE total") == 4002 + 3


def test_a_restore_keeps_values_whose_inputs_are_in_the_table(server, docs):
    create(docs, "SELECT id, body, score(body), now() FROM docs WHERE now() > '2000-01-01'")
    create(docs, "SELECT id, score(body) FROM docs", "hidden")
    create(docs, "SELECT id, body FROM docs", "fresh")
    docs.execute("UPDATE docs SET body = '' WHERE id = 1")
    with restored_copy(server, docs) as db:
        db.execute("SET dynamic_table.max_staleness = 0")
        assert db.value("SELECT body FROM docs JOIN fresh USING (id, body) WHERE id = 1") == ""
        db.execute("RESET dynamic_table.max_staleness")
        assert ids(rows_written(db, "SELECT", "REINITIALIZE")) == [1]
        assert ids(rows_written(db, "UPDATE docs SET body = 'y' WHERE id = 2")) == [2]
        db.execute("ALTER DYNAMIC TABLE hidden REFRESH")
        assert db.rows("SELECT score / 1000 FROM hidden ORDER BY id") == [(0,), (1,), (3,), (4,)]
