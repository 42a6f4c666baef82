"""A definition that fails on Snowflake's SQL gets PostgreSQL's form as its hint."""

import psycopg
import pytest

WITH_OPTIONS = "CREATE TABLE d WITH (dynamic_table.target_lag = '1 hour') AS {}"
WAYS_IN = {
    "as typed": "CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' AS {}",
    "execute": "SELECT dynamic_table.execute($x$CREATE DYNAMIC TABLE d AS {}$x$)",
    "options": f"SELECT 'é;'; {WITH_OPTIONS}",
    "options in execute": f"SELECT dynamic_table.execute($x${WITH_OPTIONS}$x$)",
    "options in a block": f"DO $x$ BEGIN {WITH_OPTIONS}; END $x$",
}
LATEST = "row_number() OVER (PARTITION BY id ORDER BY at DESC) = 1"
HINTS = {
    f"SELECT id FROM t QUALIFY {LATEST}": "DISTINCT ON",
    f"SELECT id FROM t qualify -- the customer's latest\n /* row */ {LATEST}": "DISTINCT ON",
    f"SELECT id FROM t QUALIFY ({LATEST})": "DISTINCT ON",
    f"SELECT id FROM t x QUALIFY {LATEST}": "DISTINCT ON",
    f"SELECT * FROM (SELECT id FROM t WHERE id > 0 QUALIFY {LATEST}) s": "DISTINCT ON",
    "SELECT rank() OVER (ORDER BY id) AS n FROM t QUALIFY n <= 3": "DISTINCT ON",
    "SELECT IFF(id > 0, 'a', 'b') FROM t": "CASE WHEN",
    "SELECT 'né;' a, E'\\';' b, $q$';$q$ \"c;'\", iff(true, 1, 2) FROM t": "CASE WHEN",
    "SELECT DATEDIFF(day, at, at) FROM t": "b::date - a::date",
    "SELECT DateDiff('day', at, at) FROM t": "b::date - a::date",
    "SELECT datediff( minute, at, at) FROM t": "extract(epoch",
    "SELECT DATEADD(month, -1, at) FROM t": "n * interval",
    "SELECT DATEADD('day', 1, at) FROM t": "n * interval",
    "SELECT id FROM t WHERE at < CURRENT_TIMESTAMP()": "without parentheses",
    "SELECT id FROM t WHERE at < current_date()": "without parentheses",
    "SELECT id::NUMBER(10, 2) FROM t": "numeric(p, s)",
    "SELECT CAST(id AS number) FROM t": "numeric(p, s)",
    "SELECT id::STRING FROM t": "as text",
    "SELECT id::VARIANT FROM t": "as jsonb",
    "SELECT v:customer.name::string FROM t": "->>",
    'SELECT id FROM t WHERE t.v[0]:"Kind" = 1': "->>",
    "SELECT NVL(id, 0) FROM t": "coalesce",
    "SELECT f.value FROM t, LATERAL FLATTEN(input => v) f": "jsonb_array_elements",
    "SELECT f.value FROM t, TABLE(FLATTEN(v)) f": "jsonb_array_elements",
    "SELECT id, count(*) FROM t GROUP BY ALL": "GROUP BY 1, 2",
    "(SELECT id, count(*) FROM t GROUP BY ALL ORDER BY 1)": "GROUP BY 1, 2",
    "SELECT * EXCLUDE (v) FROM t": "List the columns",
    "SELECT t.* RENAME v AS w FROM t": "List the columns",
    "SELECT TOP 10 id FROM t": "LIMIT n",
    "SELECT id FROM t MINUS SELECT 1": "EXCEPT",
    "SELECT id FROM t MINUS (SELECT 1)": "EXCEPT",
    "SELECT id FROM t WHERE id > 0 MINUS SELECT 1": "EXCEPT",
    "SELECT id, FROM t": "comma",
    "SELECT at::date day, id FROM t": "Write AS",
    "SELECT id * 2 AS twice, abs(twice) FROM t": "Repeat the expression",
    "SELECT count(*) AS n FROM t HAVING n > 1": "Repeat the expression",
    "SELECT TRY_CAST(trim(id) AS int) FROM t": "pg_input_is_valid",
    "SELECT TRY_TO_NUMBER(v) FROM t": "pg_input_is_valid",
    "SELECT LISTAGG(DISTINCT id, ',') WITHIN GROUP (ORDER BY id) FROM t": "DISTINCT x ORDER BY",
    "SELECT ARRAY_AGG(id) WITHIN GROUP (ORDER BY at) FROM t": "array_agg(x ORDER BY y)",
    "SELECT DATE_TRUNC(month, at) FROM t": "in quotes",
    "SELECT TIMESTAMPDIFF(hour, at, at) FROM t": "extract(epoch",
    "SELECT MONTH(at), 1 FROM t": "extract(year",
    "SELECT TO_DATE(at) FROM t": "x::date",
    "SELECT round(id::float, 2) FROM t": "x::numeric",
    "SELECT count(DISTINCT id, at) FROM t": "DISTINCT (a, b)",
    "SELECT FIRST_VALUE(id) IGNORE NULLS OVER () FROM t": "IS NOT NULL) OVER w",
    "SELECT LAST_VALUE(id IGNORE NULLS) OVER () FROM t": "IS NOT NULL) OVER w",
    "SELECT COUNT_IF(id > 0) FROM t": "FILTER",
    "SELECT id FROM DYNAMIC_TABLE_REFRESH_BOUNDARY(t)": "name alone",
}
OTHER_ERRORS = [
    "SELECT nowhere FROM t",
    "SELECT iffy(id) FROM t",
    "SELECT number FROM t",
    "SELECT id::strings FROM t",
    "SELECT id AS qualify FROM t t t",
    "SELECT 'qualify' id id FROM t",
    "SELECT DATEADD(id, nowhere, at) FROM t",
    "SELECT date_trunc(nowhere, at) FROM t",
    "SELECT abs(try_cast(id) AS int) FROM t",
    "SELECT id AS twice, twicer FROM t",
    'SELECT id AS "A", "B" FROM t',
    "SELECT id FROM t AS x WHERE x.nowhere",
    "WITH c AS (SELECT id AS n FROM t) SELECT n FROM t",
    "SELECT id AS n FROM t UNION SELECT n FROM t",
]


@pytest.fixture(autouse=True)
def source(db):
    db.execute("CREATE TABLE t (id int, at timestamptz, v jsonb)")


def hint(db, statement):
    with pytest.raises(psycopg.ProgrammingError) as raised:
        db.execute(statement)
    return raised.value.diag.message_hint or ""


@pytest.mark.parametrize("way_in", WAYS_IN.values(), ids=WAYS_IN)
def test_query(db, way_in):
    for query, expected in HINTS.items():
        assert expected in hint(db, way_in.format(query)), query
    for query in OTHER_ERRORS:
        assert hint(db, way_in.format(query)) == hint(db, query), query


def test_column_list(db):
    create = "CREATE DYNAMIC TABLE d (é int, a {}) AS SELECT id, id FROM t"
    assert "numeric(p, s)" in hint(db, create.format("NUMBER(38, 0)"))
    assert "as text" in hint(db, f"SELECT dynamic_table.execute('{create.format('STRING')}')")


def test_longest_varchar(db):
    """Snowflake's GET_DDL spells every STRING so."""
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="as text"):
        db.execute("CREATE DYNAMIC TABLE d (a VARCHAR(16777216)) AS SELECT 'a'")


def test_ending_of_a_materialized_view(db):
    assert "ON_SCHEDULE" in hint(db, "CREATE DYNAMIC TABLE d AS SELECT id FROM t WITH NO DATA")
    assert "Remove" in hint(db, "CREATE DYNAMIC TABLE d AS SELECT id FROM t WITH DATA")


def test_conditions(db):
    frozen = "CREATE DYNAMIC TABLE d IMMUTABLE WHERE (at < DATEADD(day, -1, {})) AS TABLE t"
    assert "without parentheses" in hint(db, frozen.format("CURRENT_TIMESTAMP()"))
    assert "n * interval" in hint(db, frozen.format("CURRENT_TIMESTAMP"))
    db.execute(WITH_OPTIONS.format("TABLE t"))
    expect = "ALTER TABLE d SET (dynamic_table.add_expectation = 'e CHECK (v:id IS NOT NULL)')"
    assert "->>" in hint(db, expect)


def test_cursor_of_prepare_capture(db):
    """dbt calls this first, so its users meet the error here."""
    create = "CREATE DYNAMIC TABLE d AS SELECT IFF(true, 1, 2)"
    with pytest.raises(psycopg.errors.UndefinedFunction, match="CASE WHEN") as raised:
        db.execute("SELECT dynamic_table.prepare_capture(%s)", [create])
    assert raised.value.diag.internal_query == create
    assert int(raised.value.diag.internal_position) == create.index("IFF") + 1


def test_other_statements_get_no_hint(db):
    for query, expected in HINTS.items():
        own = hint(db, query)
        assert expected not in own, query
        assert hint(db, f"{WITH_OPTIONS.format('TABLE t')}; {query}") == own, query


def test_unfinished_text(db):
    for ending in ["'a", "E'a\\", '"a', "$q$a", "/* a", "U&'\\zz'", "(", "$"]:
        assert hint(db, WITH_OPTIONS.format(f"SELECT {ending}")) == hint(db, f"SELECT {ending}")
