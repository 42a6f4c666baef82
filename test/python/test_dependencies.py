"""Whatever changes a query's answer is noticed, and nothing else causes a rebuild."""

import pytest
from psycopg import errors

from refreshing import create, create_incremental, refresh, refreshed_rows
from scheduling import FAST, history, wait_for_match, wait_for_refreshes

SETUP = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TYPE address AS (city text);
    CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple);
    CREATE TEXT SEARCH CONFIGURATION site (COPY = simple);
    ALTER TEXT SEARCH CONFIGURATION site ALTER MAPPING FOR asciiword WITH words;
    CREATE TABLE source (id int, body text, mood mood, address address, config regconfig);
    INSERT INTO source VALUES
        (1, 'the running dogs', 'sad', ROW('Oslo'), 'site'), (2, 'cats', 'glad', NULL, 'site');
    CREATE TABLE rates (id int, rate int);
    INSERT INTO rates VALUES (1, 10), (2, 20);
    CREATE FUNCTION plus(int, int) RETURNS int IMMUTABLE RETURN $1 + $2;
    CREATE OPERATOR ### (FUNCTION = plus, LEFTARG = int, RIGHTARG = int);
    CREATE AGGREGATE total(int) (SFUNC = plus, STYPE = int, INITCOND = 0);
    CREATE FUNCTION weight(mood) RETURNS int IMMUTABLE RETURN 1;
    CREATE CAST (mood AS int) WITH FUNCTION weight AS IMPLICIT"""
NEW_PLUS = "CREATE OR REPLACE FUNCTION plus(int, int) RETURNS int IMMUTABLE RETURN $1 + $2 + 100"
NEW_RATE = "UPDATE rates SET rate = rate + 1"
NEW_LABEL = "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"
NEW_FIELD = "ALTER TYPE address ADD ATTRIBUTE land text"
NEW_MAPPING = "ALTER TEXT SEARCH CONFIGURATION site ALTER MAPPING FOR asciiword WITH english_stem"
NEW_STOP_WORDS = "ALTER TEXT SEARCH DICTIONARY words (STOPWORDS = english)"
CALL = "SELECT f(id, mood) FROM source"


def function(body, options="LANGUAGE sql"):
    return f"CREATE FUNCTION f(i int, m mood) RETURNS text IMMUTABLE {options} AS $${body}$$"


def plpgsql(body):
    return function(body, "LANGUAGE plpgsql")


def standard(expression):
    return f"CREATE FUNCTION f(i int, m mood) RETURNS text IMMUTABLE RETURN {expression}"


RATE = "SELECT rate FROM rates WHERE id = i"

# What to create, the query, and a statement that changes its answer.
CHANGES = {
    "operator in a string": (function("SELECT i ### 1"), CALL, NEW_PLUS),
    "qualified operator": (plpgsql("BEGIN RETURN i OPERATOR(public.###) 1; END"), CALL, NEW_PLUS),
    "operator behind IN": (
        """CREATE FUNCTION same(mood, int) RETURNS bool IMMUTABLE RETURN true;
           CREATE OPERATOR = (FUNCTION = same, LEFTARG = mood, RIGHTARG = int);"""
        + function("SELECT m IN (i)"),
        CALL,
        "CREATE OR REPLACE FUNCTION same(mood, int) RETURNS bool IMMUTABLE RETURN false",
    ),
    "aggregate in a string": (function("SELECT total(n) FROM (VALUES (i)) v(n)"), CALL, NEW_PLUS),
    "implicit cast": (
        function("SELECT i + m"),
        CALL,
        "CREATE OR REPLACE FUNCTION weight(mood) RETURNS int IMMUTABLE RETURN 2",
    ),
    "default of a callee": (
        "CREATE FUNCTION g(n int = 1) RETURNS int IMMUTABLE RETURN n;" + function("SELECT g()"),
        CALL,
        "CREATE OR REPLACE FUNCTION g(n int = 2) RETURNS int IMMUTABLE RETURN n",
    ),
    "callee on the function's own path": (
        "CREATE SCHEMA util; CREATE FUNCTION util.g() RETURNS int IMMUTABLE RETURN 1;"
        + function("SELECT g()", "LANGUAGE sql SET search_path = util"),
        CALL,
        "CREATE OR REPLACE FUNCTION util.g() RETURNS int IMMUTABLE RETURN 2",
    ),
    "cast to json": (
        """CREATE FUNCTION g(mood) RETURNS json IMMUTABLE RETURN json '1'""",
        "SELECT to_jsonb(mood) FROM source",
        "CREATE CAST (mood AS json) WITH FUNCTION g",
    ),
    "definer": (
        function("SELECT current_user", "LANGUAGE sql SECURITY DEFINER"),
        CALL,
        "ALTER FUNCTION f OWNER TO pg_monitor",
    ),
    "table in a string": (function(RATE), CALL, NEW_RATE),
    "table in a standard body": (standard(f"({RATE})"), CALL, NEW_RATE),
    "table in PL/pgSQL": (
        plpgsql("""DECLARE r int; BEGIN
            SELECT x.rate INTO r FROM (VALUES (1)) v, (ONLY public."rates" x CROSS JOIN (SELECT) y)
            WHERE x.id = i; RETURN r; END"""),
        CALL,
        NEW_RATE,
    ),
    "table under its own name in WITH": (
        function(f"WITH rates AS (SELECT * FROM rates) {RATE}"),
        CALL,
        NEW_RATE,
    ),
    "table emptied": (function(RATE), CALL, "TRUNCATE rates"),
    "table swapped": (
        function(RATE),
        CALL,
        "ALTER TABLE rates RENAME TO old; CREATE TABLE rates AS SELECT 1 AS id, 5 AS rate",
    ),
    "table behind a view": (
        "CREATE VIEW v AS TABLE rates;" + function("SELECT rate FROM v WHERE id = i"),
        CALL,
        NEW_RATE,
    ),
    "view replaced": (
        "CREATE VIEW v AS TABLE rates;" + function("SELECT rate FROM v WHERE id = i"),
        CALL,
        "CREATE OR REPLACE VIEW v AS SELECT id, rate * 2 AS rate FROM rates",
    ),
    "the source itself": (
        function("SELECT count(*) FROM source"),
        CALL,
        "INSERT INTO source (id) VALUES (3)",
    ),
    "set-returning function": (
        "CREATE FUNCTION g() RETURNS SETOF rates IMMUTABLE LANGUAGE sql AS 'TABLE rates'",
        "SELECT body, rate FROM source JOIN g() USING (id)",
        NEW_RATE,
    ),
    "label of an argument": (function("SELECT m::text"), CALL, NEW_LABEL),
    "label of a polymorphic argument": (
        "CREATE FUNCTION g(anyelement) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1::text'",
        "SELECT g(ARRAY[mood]) FROM source",
        NEW_LABEL,
    ),
    "label of a type in the body": (
        "CREATE FUNCTION g(int) RETURNS text IMMUTABLE LANGUAGE sql"
        " AS 'SELECT enum_range(NULL::mood)::text'",
        "SELECT g(id) FROM source",
        "ALTER TYPE mood ADD VALUE 'calm'",
    ),
    "field name": (
        "CREATE FUNCTION g(address) RETURNS jsonb IMMUTABLE RETURN to_jsonb($1)",
        "SELECT g(address) FROM source",
        "ALTER TYPE address RENAME ATTRIBUTE city TO town",
    ),
    "field added": ("", "SELECT id FROM source WHERE address IS NOT NULL", NEW_FIELD),
    "field dropped": (
        NEW_FIELD,
        "SELECT id FROM source WHERE address IS NOT NULL",
        "ALTER TYPE address DROP ATTRIBUTE land",
    ),
    "mapping": ("", "SELECT to_tsvector('site', body) FROM source", NEW_MAPPING),
    "dictionary": ("", "SELECT to_tsvector('site', body) FROM source", NEW_STOP_WORDS),
    "dictionary by name": (
        "",
        "SELECT ts_lexize('words', left(body, 3)) FROM source",
        NEW_STOP_WORDS,
    ),
    "configuration in a column": ("", "SELECT to_tsvector(config, body) FROM source", NEW_MAPPING),
    "default configuration": (
        "SET default_text_search_config = site",
        "SELECT id FROM source WHERE body @@ 'dog'::text",
        NEW_MAPPING,
    ),
    "configuration in a string": (
        function("SELECT to_tsvector('site', 'dogs')"),
        CALL,
        NEW_MAPPING,
    ),
}


@pytest.mark.parametrize(("setup", "query", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed(db, connect, setup, query, change):
    db.execute(f"{SETUP}; {setup}")
    create_incremental(db, "manual", query)
    create(db, "recomputed", query, "SCHEDULER = DISABLE REFRESH_MODE = FULL")
    create(db, "idle", query, FAST)
    assert refresh(connect(), "manual") == "NO_DATA"
    wait_for_refreshes(db, "idle")

    db.execute(change)
    assert db.rows_that_differ("manual", query) > 0
    db.execute("SET dynamic_table.max_staleness = '0'")
    assert db.rows_that_differ("manual", query) == 0
    db.execute("RESET dynamic_table.max_staleness")
    for table in "manual", "recomputed":
        refresh(db, table)
        assert db.rows_that_differ(table, query) == 0
    wait_for_match(db, "idle", query)


HARMLESS = {
    "the same function again": (
        standard("i + 1"),
        CALL,
        "/* deployed */" + standard("i + 1").replace("CREATE", "CREATE OR REPLACE"),
    ),
    "a label that is only compared": (
        "DROP CAST (mood AS int)",
        "SELECT id FROM source WHERE mood = 'sad'",
        NEW_LABEL,
    ),
    "another configuration": ("", "SELECT to_tsvector('english', body) FROM source", NEW_MAPPING),
    "an age between dates": (
        function("SELECT age(make_date(2020, 1, i), '2001-01-01')"),
        CALL,
        NEW_RATE,
    ),
    "another operator": (function("SELECT i + 1"), CALL, NEW_PLUS),
    "a new extension": (function("SELECT i = 1"), CALL, "CREATE EXTENSION citext"),
    "a table's name in other places": (
        plpgsql("""DECLARE rates date := '2020-01-01'; BEGIN -- from rates
            RETURN concat('from rates', extract(year FROM rates), rates IS DISTINCT FROM rates,
                          (WITH rates AS (SELECT 1 AS n) SELECT n FROM rates)); END"""),
        CALL,
        NEW_RATE,
    ),
    "a table that a value computed once reads": (
        f"CREATE FUNCTION f(i int, m mood) RETURNS int VOLATILE RETURN ({RATE})",
        CALL,
        NEW_RATE,
    ),
}


@pytest.mark.parametrize(("setup", "query", "change"), HARMLESS.values(), ids=HARMLESS)
def test_no_rebuild_after(db, setup, query, change):
    db.execute(f"{SETUP}; {setup}")
    create_incremental(db, "result", query)
    db.execute(change)
    assert refresh(db) == "NO_DATA"


def test_a_functions_table_costs_a_rebuild_only_when_it_changes(db):
    db.execute(f"{SETUP}; {function(RATE)}")
    create_incremental(db, "result", CALL)
    db.execute("DELETE FROM source WHERE id = 2")
    assert refresh(db) == "INCREMENTAL"
    db.execute(NEW_RATE)
    assert refreshed_rows(db) == [("11",)]
    assert history(db, "result", "refresh_action, action_reason")[-1] == (
        "FULL",
        'table "rates", which a function reads, has changed',
    )
    db.execute("DROP TABLE result; DROP TABLE rates")


def test_a_dynamic_table_that_a_function_reads_is_upstream(db):
    db.execute(SETUP)
    create(db, "doubled", "SELECT id, rate * 2 AS rate FROM rates", "TARGET_LAG = DOWNSTREAM")
    db.execute(function("SELECT rate FROM doubled WHERE id = i"))
    create(db, query=CALL)
    db.execute(NEW_RATE)
    assert refreshed_rows(db) == [("22",), ("42",)]


UNFOLLOWED = {
    "EXECUTE": plpgsql(
        "DECLARE r int; BEGIN EXECUTE 'SELECT max(rate) FROM ra' || 'tes' INTO r; RETURN r; END"
    ),
    "a query as a value": function("SELECT query_to_xml('TABLE rates', true, false, '')"),
    "the clock": plpgsql("BEGIN RETURN CURRENT_DATE; END"),
    "the clock in a standard body": standard("age(date '2020-01-01')"),
    "an age": function("SELECT age(make_date(2020, 1, i))"),
    "no TRIGGER privilege": f"REVOKE TRIGGER ON rates FROM PUBLIC; {function(RATE)}",
    "a definer's policies": "ALTER TABLE rates ENABLE ROW LEVEL SECURITY;"
    + function(RATE, "LANGUAGE sql SECURITY DEFINER"),
}


@pytest.mark.parametrize("setup", UNFOLLOWED.values(), ids=UNFOLLOWED)
def test_what_cannot_be_followed_is_recomputed(db, role, setup):
    db.execute(f"{SETUP}; GRANT SELECT, TRIGGER ON source, rates TO PUBLIC; {setup}")
    alice = role("alice")
    with pytest.raises(errors.FeatureNotSupported, match=r"The query uses (a )?function"):
        create_incremental(alice, "result", CALL)
    create(alice, query=CALL)
    db.execute(NEW_RATE)
    assert refresh(alice) == "FULL"
    assert alice.rows_that_differ("result", CALL) == 0


def test_an_expectation_cannot_drop_rows_by_a_table(db):
    db.execute(f"{SETUP}; {function(RATE)}")
    create(db, query="SELECT id, mood FROM source")
    with pytest.raises(errors.InvalidObjectDefinition, match="reads a table"):
        db.execute("""
            ALTER DYNAMIC TABLE result
            ADD EXPECTATION rated CHECK (f(id, mood) IS NOT NULL) ON VIOLATION DROP ROW""")


def test_a_new_version_of_a_collation(db):
    if not db.has_icu():
        pytest.skip("needs ICU")
    db.execute(f"{SETUP}; CREATE COLLATION old (PROVIDER = icu, LOCALE = 'und', VERSION = '1')")
    create_incremental(db, "result", "SELECT min(body COLLATE old) FROM source")
    db.execute("ALTER COLLATION old REFRESH VERSION")
    assert refresh(db) == "REINITIALIZE"
