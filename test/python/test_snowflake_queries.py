"""The clauses and names of Snowflake's dialect: their rows after a change, and their errors."""

import pytest
from psycopg.errors import QueryCanceled

import client
from refreshing import refresh
from snowflake import check, create, error_of, printed, translate
from work import assert_work_follows

TABLES = """
    CREATE TABLE sales (id int, shop text, month text, amount numeric(6, 2), at timestamp);
    CREATE TABLE shops (shop text, "Town" text, "FLOOR" int, parent text);
    CREATE TABLE rates (shop text, since timestamp, rate int);
    CREATE INDEX ON rates (shop, since);
    INSERT INTO sales VALUES (9, 'gone', 'jan', 1, '2025-01-01');"""
CHANGE = """
    DELETE FROM sales;
    INSERT INTO sales VALUES
        (1, 'a', 'jan', 10, '2025-01-05'), (2, 'a', 'feb', 5, '2025-02-05'),
        (3, 'a', 'feb', 7, '2025-02-06'), (4, 'b', 'jan', NULL, '2025-01-07');
    INSERT INTO shops VALUES ('a', 'Oslo', 1, NULL), ('b', 'Bergen', 2, 'a'), ('c', NULL, 3, 'b');
    INSERT INTO rates VALUES ('a', '2025-01-01', 1), ('a', '2025-02-06', 2), ('b', '2025-03-01', 3);
"""
LATEST = "row_number() OVER (PARTITION BY shop ORDER BY at DESC)"

SELECTS = {
    f"SELECT id FROM sales QUALIFY {LATEST} = 1": "3 4",
    f"SELECT id, {LATEST} n FROM sales QUALIFY n <= 2 AND amount > 5": "3|1",
    f"SELECT DISTINCT shop FROM sales QUALIFY {LATEST} > 1 ORDER BY shop LIMIT 5": "a",
    f"SELECT id FROM sales QUALIFY {LATEST} < 3 ORDER BY amount DESC NULLS LAST LIMIT 1": "3",
    "SELECT month, sum(amount) s FROM sales GROUP BY 1 QUALIFY rank() OVER (ORDER BY s) = 1": (
        "jan|10.00"
    ),
    "SELECT shop, 'x' tag, id > 1 late, count(*) n FROM sales GROUP BY ALL": (
        "a|x|f|1 a|x|t|2 b|x|t|1"
    ),
    "SELECT 'x' tag, count(*) n FROM sales WHERE id < 0 GROUP BY ALL": "",
    "SELECT 'x' tag, count(*) n FROM sales GROUP BY ALL": "x|4",
    "SELECT true yes, -1::int m, count(*) n FROM sales GROUP BY 1, 2": "t|-1|4",
    "SELECT false no, id FROM sales ORDER BY 1, -(-1), 2 DESC LIMIT 1": "f|4",
    "SELECT pg_catalog.generate_series(1, 3) g ORDER BY g DESC LIMIT 1": "3",
    "SELECT 7 k, count(*) n FROM sales GROUP BY k": "7|4",
    "SELECT shop s, count(*) n FROM sales GROUP BY ROLLUP (s)": "NULL|4 a|3 b|1",
    "SELECT shop, month, count(*) n FROM sales GROUP BY GROUPING SETS ((1, 2), ()) HAVING n > 1": (
        "NULL|NULL|4 a|feb|2"
    ),
    "SELECT month, sum(amount) amount FROM sales GROUP BY 1 HAVING amount > 10": "feb|12.00",
    "SELECT count(*) id FROM sales GROUP BY id HAVING id > 3": "1",
    "SELECT shop, count(*) id FROM sales GROUP BY 1 HAVING max(id) = 4 AND id = 1": "b|1",
    "SELECT id + 1 AS a, a * 2 AS b FROM sales WHERE b > 7": "4|8 5|10",
    "SELECT id * 10 AS id, id + 1 AS next FROM sales WHERE id = 2": "20|3",
    "SELECT id k FROM sales s JOIN shops ON k = floor": "1 2 3",
    "SELECT s.shop FROM sales s JOIN shops t ON s.id = t.floor GROUP BY shop": "a",
    "SELECT * EXCLUDE (at, amount) RENAME id AS n FROM sales WHERE id = 1": "1|a|jan",
    "SELECT s.* EXCLUDE at REPLACE (id + 1 AS amount) FROM sales s WHERE id = 1": "1|a|jan|2",
    "SELECT * ILIKE '%o%' FROM sales WHERE id = 4": "b|jan|NULL",
    "SELECT TOP 2 id FROM sales ORDER BY id DESC": "3 4",
    "SELECT id FROM sales ORDER BY 1 OFFSET 1 ROWS FETCH NEXT 2 ROWS ONLY": "2 3",
    "SELECT id, month year, shop end, FROM sales // it's a comment\nWHERE id = 1": "1|jan|a",
    "SELECT $2 shop, sales.$1 id FROM sales WHERE $1 = 4": "b|4",
    "SELECT id FROM sales WHERE month ILIKE ANY ('J%', 'x') AND shop NOT LIKE 'b'": "1",
    "SELECT id FROM sales WHERE (shop, month) IN (('a', 'feb'), ('b', 'feb'))": "2 3",
    "SELECT id FROM sales WHERE id NOT BETWEEN 2 AND 3 AND id<>-1": "1 4",
}
SUBQUERIES = {
    "SELECT n FROM (SELECT count(*) n FROM sales)": "4",
    "SELECT shop FROM shops MINUS SELECT shop FROM sales": "c",
    "SELECT shop FROM shops INTERSECT SELECT shop FROM sales UNION SELECT 'z'": "a b z",
    "SELECT id, shop FROM sales WHERE id = 1 UNION ALL BY NAME "
    "SELECT floor, shop FROM shops WHERE floor = 3": "1|a|NULL NULL|c|3",
    "WITH c AS (SELECT NULL n FROM shops) SELECT n FROM c UNION SELECT 4 FROM sales": "4 NULL",
    "(SELECT id FROM sales ORDER BY id LIMIT 2) UNION ALL (SELECT 0) ORDER BY -id LIMIT 2": "1 2",
    "WITH sales AS (SELECT id FROM sales WHERE id > 3) SELECT * FROM sales": "4",
    "WITH tree (shop, depth) AS (SELECT shop, 0 FROM shops WHERE parent IS NULL UNION ALL "
    "SELECT s.shop, depth + 1 FROM tree JOIN shops s ON s.parent = tree.shop) SELECT * FROM tree": (
        "a|0 b|1 c|2"
    ),
    "WITH r (n, x) AS (SELECT floor, 100.25 FROM shops WHERE floor = 1 UNION ALL "
    "SELECT n + 1, x * 1.011 FROM r WHERE n < 3) SELECT round(x, 2) FROM r": "100.25 101.35 102.46",
    "SELECT shop FROM shops s WHERE NOT EXISTS (SELECT 1 FROM sales WHERE shop = s.shop)": "c",
    "SELECT id FROM sales WHERE id IN (SELECT floor::text FROM shops WHERE floor > 2)": "3",
    "SELECT id FROM sales WHERE id > ALL (SELECT floor FROM shops)": "4",
    "SELECT ((SELECT max(id) FROM sales) + 1) n FROM dual": "5",
    "SELECT id, column2 FROM sales, VALUES (1, 'x'), (2, NULL) WHERE id = column1": "1|x 2|NULL",
}
JOINS = {
    "SELECT shop, count(id) n FROM sales FULL JOIN shops USING (shop) GROUP BY 1": "a|3 b|1 c|0",
    "SELECT * EXCLUDE (at, amount) FROM sales NATURAL JOIN shops WHERE id = 4": (
        "b|4|jan|Bergen|2|a"
    ),
    "SELECT id, rate FROM sales s, shops JOIN rates r ON rate = s.id AND floor = 1": "1|1 2|2 3|3",
    "SELECT count(*) n FROM sales JOIN shops": "12",
    "SELECT shop, n FROM shops s, LATERAL (SELECT count(*) n FROM sales WHERE shop = s.shop)": (
        "a|3 b|1 c|0"
    ),
    "SELECT id, rate FROM sales s ASOF JOIN rates r MATCH_CONDITION (s.at >= r.since) "
    "ON s.shop = r.shop": "1|1 2|1 3|2 4|NULL",
    "SELECT id, rate FROM sales ASOF JOIN rates MATCH_CONDITION (since > at) USING (shop)": (
        "1|2 2|2 3|NULL 4|3"
    ),
    "SELECT * FROM (SELECT shop, month, amount FROM sales) "
    "PIVOT (sum(amount) FOR month IN ('jan', 'feb'))": "a|10.00|12.00 b|NULL|NULL",
    """SELECT "'feb_N'" f, j_n FROM (SELECT month, id FROM sales) """
    "PIVOT (max(id) n FOR month IN ('jan' AS j, 'feb', 'mar') DEFAULT ON NULL (0))": "3|4",
    "SELECT shop, what, n FROM sales UNPIVOT (n FOR what IN (id, amount)) WHERE shop = 'b'": (
        "b|ID|4"
    ),
    "SELECT what FROM sales UNPIVOT INCLUDE NULLS (n FOR what IN (id, amount)) WHERE shop = 'b'": (
        "AMOUNT ID"
    ),
    """SELECT "SHOP", "Town", floor FROM "PUBLIC"."SHOPS" WHERE "FLOOR" = 1""": "a|Oslo|1",
    "SELECT public.shops.floor FROM IDENTIFIER('public.shops')": "1 2 3",
}


@pytest.mark.parametrize("cases", [SELECTS, SUBQUERIES, JOINS], ids=["select", "nested", "joins"])
def test_rows_after_a_change(db, cases):
    db.execute(TABLES)
    for number, query in enumerate(cases):
        create(db, query, f"result_{number}")
    db.execute(CHANGE)
    found = {}
    for number, query in enumerate(cases):
        assert refresh(db, f"result_{number}") in ("INCREMENTAL", "NO_DATA"), query
        found[query] = " ".join(printed(db, f"TABLE result_{number}"))
    assert found == cases


def test_conditions_and_literals(db):
    db.execute("CREATE TYPE mood AS ENUM ('sad', 'glad')")
    check(
        db,
        {
            "iff(n > 1, 'many', NULL)": "many",
            "iff(nothing > 1, 'a', 'b')": "b",
            "CASE n WHEN 1 THEN 'one' WHEN 2 THEN 'two' END": "two",
            "decode(nothing, 1, 'one', NULL, 'none', 'other')": "none",
            "decode(n, 1, 'one')": "NULL",
            "nvl(nothing, n) + ifnull(n, 0) + coalesce(NULL, nothing, 1)": "5",
            "(nothing > 1) IS NOT TRUE AND (n > 2) IS FALSE": "t",
            "nvl2(nothing, 1, 2)": "2",
            "nullif(n, 2)": "NULL",
            "zeroifnull(nothing)": "0",
            "nullifzero(n - 2)": "NULL",
            "greatest(n, nothing)": "NULL",
            "least(n, 1, 3)": "1",
            "greatest_ignore_nulls(n, nothing) + least_ignore_nulls(nothing, 1)": "3",
            "equal_null(nothing, NULL)": "t",
            "n IS DISTINCT FROM nothing": "t",
            "booland(n, 0) OR boolor(0, 0) OR boolxor(n, 1) OR boolnot(n)": "f",
            "n = '2.0' AND n IN ('1', '2')": "t",
            "mood = 'glad' AND mood > 'sad'": "t",
            "mood || '!'": "glad!",
            r"'a\'b\\c''d\x41\101\u00e9\q'": r"a'b\c'dAAéq",
            r"'a\nb'": "a\nb",
            r"$$a\n'b$$": r"a\n'b",
            "'/*1*/ $1 \"'": '/*1*/ $1 "',
            "1.50": "1.5",
        },
        rows="SELECT 2 AS n, NULL::int AS nothing, 'glad'::mood AS mood",
    )


def test_a_database_becomes_part_of_the_schema(db):
    db.execute("""
        CREATE SCHEMA landing_raw; CREATE TABLE landing_raw.t AS SELECT 1 AS n;
        CREATE TABLE "T" AS SELECT 2 AS n""")
    here = db.info.dbname.upper()
    assert db.rows(translate(db, "SELECT * FROM LANDING.RAW.T")) == [(1,)]
    assert db.rows(translate(db, f"SELECT * FROM {here}.PUBLIC.T")) == [(2,)]
    assert db.rows(translate(db, f"SELECT * FROM {here}..t")) == [(2,)]
    error = error_of(db, "SELECT * FROM other.raw.t")
    assert error.diag.message_primary == 'relation "other_raw.t" does not exist'
    assert "database_schema.table" in error.diag.message_detail


def test_text_sorts_by_code_point_in_any_database(db, server):
    if not db.has_icu():
        pytest.skip("the server has no ICU")
    name = f"{db.info.dbname}_icu"
    db.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    with client.connect(server, name) as icu:
        icu.execute("CREATE EXTENSION dynamic_table")
        check(
            icu,
            {"min(s)": "B", "upper(max(s))": "É", "count(iff(s < 'a', 1, NULL))": "1"},
            rows="SELECT unnest(ARRAY['a', 'B', 'é']) AS s",
        )
        query = "SELECT DISTINCT column1 FROM VALUES ('a'), ('B') ORDER BY 1 LIMIT 1"
        assert icu.rows(translate(icu, query)) == [("B",)]
    db.execute(f"DROP DATABASE {name} WITH (FORCE)")


ERRORS = {
    "SELECT 'é', ^nope FROM sales": "42703",
    "SELECT 'é', ^id, count(*) FROM sales": "42803",
    "SELECT ^shop FROM sales, shops": "42702",
    "SELECT * EXCLUDE ^nope FROM sales": "42703",
    "SELECT id FROM ^nope": "42P01",
    "SELECT id FROM sales WHERE ^FROM": "42601",
    "SELECT ^'open": "42601",
    "SELECT id ^/* open": "42601",
    r"SELECT ^'\0'": "22025",
    "SELECT id::^texts FROM sales": "42601",
    "SELECT ^age(at) FROM sales": "42883",
    "SELECT ^iff(id) FROM sales": "42883",
    "SELECT ^coalesce(id, 1) OVER () FROM sales": "0A000",
    "SELECT id FROM sales WHERE ^at": "42804",
    "SELECT ^$today": "0A000",
    "SELECT * FROM sales ^AT (OFFSET => -60)": "0A000",
    "SELECT * FROM sales ^SAMPLE (10)": "0A000",
    "SELECT * FROM shops ^START WITH parent IS NULL CONNECT BY parent = PRIOR shop": "0A000",
    "SELECT * FROM sales PIVOT (sum(amount) FOR month IN ^(ANY))": "0A000",
    "SELECT 1 FROM sales, shops ^RIGHT JOIN rates ON true": "0A000",
    "SELECT 1 FROM sales ASOF JOIN rates MATCH_CONDITION (at ^= since)": "42601",
    "SELECT id FROM sales UNION ^SELECT 1, 2": "42601",
    "WITH sales AS (SELECT 1 id UNION ALL SELECT id FROM ^sales) SELECT * FROM sales": "42P09",
    "SELECT id FROM sales ORDER BY ^2": "42P10",
    "WITH r AS (SELECT 1 n UNION ALL ^SELECT n + 0.5 FROM r WHERE n < 3) SELECT * FROM r": "42804",
    "WITH r AS (SELECT 1 n UNION ALL SELECT n FROM ^r UNION SELECT 9) SELECT * FROM r": "0A000",
    "SELECT ^round(1.5, 0, 5)": "42804",
    "SELECT ^interval(5)": "42804",
    'SELECT ^"::text"()': "42883",
    'SELECT ^"Max"(id) FROM sales': "42883",
    "SELECT ^() IN (SELECT 1)": "42601",
    "SELECT id^\u00a0FROM sales": "42601",
}


def test_errors_point_into_the_text_as_typed(db):
    db.execute(TABLES)
    found = {}
    for marked in ERRORS:
        query = marked.replace("^", "")
        error = error_of(db, query)
        cursor = int(error.diag.internal_position) - 1
        found[f"{query[:cursor]}^{query[cursor:]}"] = error.sqlstate
    assert found == ERRORS


def test_input_past_a_limit_is_refused(db):
    doubling = ", ".join(f"a{n} || a{n} AS a{n + 1}" for n in range(60))
    too_much = {
        f"SELECT '{'x' * 2**20}'": "54000",
        f"SELECT {'(' * 9000}1{')' * 9000}": "54001",
        f"SELECT {'NOT ' * 9000}true": "54001",
        f"SELECT 1{' + 1' * 9000}": "54001",
        f"SELECT 1{'::text' * 9000}": "54001",
        f"SELECT 'x' AS a0, {doubling}": "54001",
        f"SELECT {'*, ' * 2000} FROM (SELECT 1)": "54011",
        f"SELECT 1{' UNION SELECT 1' * 6000}": "54001",
    }
    assert [error_of(db, query).sqlstate for query in too_much] == list(too_much.values())
    assert db.value(translate(db, f"SELECT 1 = 0{' OR 1 = 1' * 2000}"))


def test_a_walk_over_shared_operands_can_be_cancelled(db):
    """Each BETWEEN has its operand twice, so these have 2 ** 60 paths."""
    chain = f"(at IS NULL{' BETWEEN false AND true' * 60})"
    db.execute(TABLES)
    for query in [
        f"SELECT count(*) FROM sales HAVING {chain}",
        f"SELECT * FROM sales PIVOT (count({chain}) FOR month IN (1))",
        f"SELECT 1 FROM sales ASOF JOIN rates MATCH_CONDITION ({chain} >= since)",
    ]:
        with pytest.raises(QueryCanceled), db.transaction():
            db.execute("SET LOCAL statement_timeout = 50")
            translate(db, query)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT * FROM sales QUALIFY {LATEST} = 1",
        "SELECT id, rank() OVER (PARTITION BY shop ORDER BY at DESC) n FROM sales QUALIFY n <= 3",
        "SELECT id, rate FROM sales s ASOF JOIN rates r MATCH_CONDITION (s.at >= r.since) "
        "ON s.shop = r.shop",
    ],
)
def test_work_follows_the_change(db, query):
    db.execute(f"""{TABLES}
        INSERT INTO sales SELECT n, n % 2, 'jan', 1, date '2000-01-01' + n
        FROM generate_series(10, 6000) n;
        INSERT INTO rates SELECT shop, at, id FROM sales WHERE id % 3 = 0;
        ANALYZE""")
    assert_work_follows(
        db,
        translate(db, query),
        {
            "the latest goes": "DELETE FROM sales WHERE id = 6001 - :n",
            "a late rate": """
                INSERT INTO rates VALUES ('1', date '2001-01-01' + :n, 0);
                INSERT INTO sales VALUES (0, '1', 'jan', 1, date '2001-01-01' + :n)""",
        },
    )
