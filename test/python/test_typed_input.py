"""Intervals as people type them, and text as they paste it."""

from datetime import timedelta

import pytest
from psycopg import errors

from scheduling import status

NBSP = "\N{NO-BREAK SPACE}"
OPEN, CLOSE = "\N{LEFT SINGLE QUOTATION MARK}", "\N{RIGHT SINGLE QUOTATION MARK}"
DASH = "\N{EN DASH}"

MISREAD = {
    "1,5 hours": "comma",
    "1, 5 hours": "comma",
    "1,000 ms": "comma",
    "1 day 0,5 hours": "comma",
    "00:01:30,5": "comma",
    "PT1,5H": "comma",
    "1 5 hours": "number 1 has no unit",
    "1h30": "number 30 has no unit",
    "1 minute 30": "number 30 has no unit",
    "1-2 hours": 'character "-"',
    "1_5 hours": 'character "_"',
    "<5 minutes": 'character "<"',
    "1:30 minutes": 'word "minutes"',
    "minutes 5": 'word "minutes"',
    "5 seconds minutes": 'word "minutes"',
    f"5{NBSP}minutes": r"non-breaking space \(U\+00A0\)",
    f"1{DASH}2 hours": r"en dash \(U\+2013\)",
}
TAKING_AN_INTERVAL = [
    "CREATE DYNAMIC TABLE e TARGET_LAG = '{}' AS TABLE s",
    "CREATE OR ALTER DYNAMIC TABLE d LAG = INTERVAL '{}' AS TABLE s",
    "CREATE TABLE e WITH (dynamic_table.target_lag = '{}') AS TABLE s",
    "SELECT dynamic_table.execute($$CREATE DYNAMIC TABLE e TARGET_LAG = '{}' AS TABLE s$$)",
    "ALTER DYNAMIC TABLE d SET TARGET_LAG = '{}'",
    "ALTER TABLE d SET (dynamic_table.target_lag = '{}')",
    "CREATE WAREHOUSE w STATEMENT_TIMEOUT = '{}'",
    "CREATE WAREHOUSE w STATEMENT_TIMEOUT_IN_SECONDS = '{}'",
    "SET dynamic_table.max_staleness = '{}'",
    "SELECT dynamic_table.target_lag_is('d', '{}')",
]


@pytest.fixture(autouse=True)
def tables(db):
    db.execute("CREATE TABLE s (k int, v text)")
    db.execute("CREATE DYNAMIC TABLE d TARGET_LAG = '1 day' AS TABLE s")


def explanation(db, statement):
    """The error's own words, without the statement that psycopg quotes."""
    with pytest.raises(errors.Error) as raised:
        db.execute(statement)
    diag = raised.value.diag
    return f"{diag.message_primary} {diag.message_detail} {diag.message_hint}"


@pytest.mark.parametrize("statement", TAKING_AN_INTERVAL)
def test_an_interval_that_would_be_misread_is_refused(db, statement):
    for text, cause in MISREAD.items():
        with pytest.raises(errors.InvalidParameterValue, match=cause):
            db.execute(statement.format(text))


def test_ways_to_write_a_lag(db):
    strings = ["1.5 hours", "1 hour, 30 minutes", "1h30m", "01:30", "0 01:30:00", "PT1H30M"]
    strings += ["0 days, 1:30:00", "@ 1 hour 30 mins", "2 hours -30 minutes", " +90 MINUTES "]
    literals = ["INTERVAL '90 minutes'", "interval'90' MINUTE", "'90 min'::interval"]
    for lag in [*(f"'{text}'" for text in strings), *literals]:
        for statement in [
            f"CREATE OR REPLACE DYNAMIC TABLE d TARGET_LAG = {lag} COMMENT = 'x' AS TABLE s",
            f"SELECT dynamic_table.execute($$ALTER DYNAMIC TABLE d SET LAG = {lag}$$)",
        ]:
            db.execute("ALTER DYNAMIC TABLE d SET TARGET_LAG = '1 day'")
            db.execute(statement)
            assert status(db, "d", "effective_lag") == timedelta(minutes=90), statement

    for lag in ["'+5'", "'@ 5'", "INTERVAL '5'"]:
        assert "with a unit" in explanation(db, f"ALTER DYNAMIC TABLE d SET TARGET_LAG = {lag}")
    in_parentheses = "ALTER TABLE d SET (dynamic_table.target_lag = INTERVAL '1 minute')"
    assert "Leave out INTERVAL" in explanation(db, in_parentheses)


def test_ways_to_write_a_timeout(db):
    for option, milliseconds in {
        "STATEMENT_TIMEOUT = '010s'": 10_000,
        "STATEMENT_TIMEOUT = INTERVAL '2 minutes'": 120_000,
        "STATEMENT_TIMEOUT = '100us'": 1,
        "STATEMENT_TIMEOUT = 250": 250,
        "STATEMENT_TIMEOUT_IN_SECONDS = '010'": 10_000,
    }.items():
        db.execute(f"CREATE OR REPLACE WAREHOUSE w {option}")
        timeout = "SELECT statement_timeout FROM dynamic_table.warehouses WHERE name = 'w'"
        assert db.value(timeout) == timedelta(milliseconds=milliseconds), option
    in_minutes = "ALTER WAREHOUSE w SET STATEMENT_TIMEOUT_IN_SECONDS = '5 m'"
    assert "number of seconds" in explanation(db, in_minutes)


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE OR ALTER DYNAMIC TABLE e ( a , b ) LAG = '1h' AS SELECT k , max ( v ) AS m FROM s "
        "WHERE k > 1 GROUP BY k",
        "CREATE TABLE e WITH ( dynamic_table.lag = '1h' ) AS SELECT k , v AS w FROM s WHERE k > 1",
        "ALTER DYNAMIC TABLE d SET REFRESH_MODE = FULL",
        "ALTER TABLE d SET ( dynamic_table.lag = downstream )",
        "GRANT MONITOR ON DYNAMIC TABLE d TO PUBLIC",
        "SHOW DYNAMIC TABLES",
        "CREATE WAREHOUSE w PRIORITY = 1",
    ],
)
@pytest.mark.parametrize("character", [NBSP, "\u200b", "\ufeff"])
def test_a_pasted_space_is_named_wherever_it_stands(db, statement, character):
    words = statement.split(" ")
    for index in range(len(words) + 1):
        before, after = " ".join(words[:index]), " ".join(words[index:])
        for pasted in (character, f" {character}", f"{character} "):
            for way in ("{}", "SELECT dynamic_table.execute($${}$$)"):
                sent = way.format(before + pasted + after)
                assert f"U+{ord(character):04X}" in explanation(db, sent), ascii(sent)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        (f"ALTER DYNAMIC TABLE d SET LAG = {OPEN}1 minute{CLOSE}", "curly quote (U+2018)"),
        (f"ALTER DYNAMIC TABLE d SET LAG = '1 minute{CLOSE}", "curly quote (U+2019)"),
        (f"ALTER DYNAMIC TABLE d SET COMMENT = {OPEN}it's{CLOSE}", "curly quote (U+2018)"),
        (f"ALTER TABLE d SET (dynamic_table.lag = {OPEN}1 h{CLOSE})", "curly quote (U+2018)"),
        ("CREATE DYNAMIC TABLE e AS SELECT k AS \u201cKey\u201d FROM s", "curly quote (U+201C)"),
        (f"CREATE DYNAMIC TABLE e AS SELECT count(*){DASH}1 FROM s", "en dash (U+2013)"),
        (f"CREATE DYNAMIC TABLE e AS SELECT k{DASH}1 FROM s", "en dash (U+2013)"),
        (f"CREATE DYNAMIC TABLE e REFRESH_MODE = 'FULL{NBSP}' AS TABLE s", "U+00A0"),
        (f"ALTER DYNAMIC TABLE d SET LAG = 'DOWNSTREAM{NBSP}'", "U+00A0"),
        (f"ALTER DYNAMIC TABLE d SET SCHEDULE = '0{NBSP}3 * * *'", "U+00A0"),
        (f"ALTER TABLE d SET (dynamic_table.cluster_by = 'k,{NBSP}v')", "U+00A0"),
        (f"ALTER TABLE d SET (dynamic_table.immutable_where = 'k{NBSP}< 1')", "U+00A0"),
        (f"ALTER TABLE d SET (dynamic_table.add_expectation = 'a{NBSP} CHECK (k > 0)')", "U+00A0"),
        (f"CREATE WAREHOUSE w WORK_MEM = '8{NBSP}MB'", "U+00A0"),
    ],
)
def test_other_pasted_characters_are_named(db, statement, name):
    assert name in explanation(db, statement)


def test_they_are_legal_in_strings_comments_and_quoted_names(db):
    text = f"{OPEN}a{NBSP}{DASH}\u200b{CLOSE}"
    query = f"""SELECT '{text}' AS "{text}", $q${text}$q$ AS prix_d{CLOSE}achat -- {text}
        /* {text} */"""
    db.execute(f"CREATE DYNAMIC TABLE typed COMMENT = '{text}' AS {query}")
    db.execute(f"CREATE TABLE optioned WITH (dynamic_table.comment = '{text}') AS {query}")
    for table in ("typed", "optioned"):
        assert db.rows(f'SELECT "{text}", prix_d{CLOSE}achat FROM {table}') == [(text, text)]
    assert "U+" not in explanation(db, f"CREATE DYNAMIC TABLE e AS SELECT '{text}', missing")
