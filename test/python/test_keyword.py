"""The keyword adapter: how the library was loaded, protocols, encodings, logs and other hooks."""

import json
from contextlib import closing

import psycopg
import pytest
from psycopg import errors

import client

CREATE = "CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT 1 AS x"


def failure(session, sql):
    with pytest.raises(psycopg.Error) as caught:
        session.execute(sql)
    return caught.value.diag


def rejected_by_postgres(session):
    diag = failure(session, "DROP DYNAMIC TABLE IF EXISTS missing")
    return diag.message_primary == 'syntax error at or near "DYNAMIC"'


def shown(session):
    return [row[1] for row in session.rows("SHOW DYNAMIC TABLES")]


def run_prepared(session, name):
    result = session.pgconn.exec_prepared(name, [])
    assert result.error_message == b""
    return result


def test_first_message_of_a_session(connect):
    session = connect()
    session.execute(CREATE)
    assert shown(connect()) == ["t"]


def test_without_shared_preloading(new_server):
    server = new_server(preload=False)
    with client.connect(server) as session:
        assert rejected_by_postgres(session)
        session.execute("SELECT dynamic_table.execute(%s)", [CREATE])
        assert shown(session) == ["t"]
    with client.connect(server) as session:
        session.execute("LOAD 'dynamic_table'")
        assert shown(session) == ["t"]
        session.execute("ALTER DATABASE postgres SET session_preload_libraries = dynamic_table")
    with client.connect(server) as session:
        assert shown(session) == ["t"]


def test_setting(new_server):
    server = new_server({"dynamic_table.keywords": "off"})
    with client.connect(server) as session:
        assert rejected_by_postgres(session)
        session.execute("BEGIN; SET LOCAL dynamic_table.keywords = on")
        assert shown(session) == []
        session.execute("ROLLBACK")
        assert rejected_by_postgres(session)

        session.execute(
            "CREATE ROLE typist LOGIN; ALTER ROLE typist SET dynamic_table.keywords = on"
        )
        with client.connect(server, user="typist") as typist:
            assert shown(typist) == []

        session.execute("ALTER SYSTEM SET dynamic_table.keywords = on")
        session.execute("SELECT pg_reload_conf()")
        client.wait_until(lambda: session.value("SHOW dynamic_table.keywords") == "on")
        assert shown(session) == []

        session.execute("ALTER ROLE typist SET dynamic_table.keywords = off")
        with client.connect(server, user="typist") as typist:
            assert rejected_by_postgres(typist)


@pytest.mark.parametrize(
    "sql",
    [
        CREATE,
        "SHOW DYNAMIC TABLES",
        "CREATE TABLE t WITH (dynamic_table.scheduler = disable) AS SELECT 1",
    ],
)
def test_extension_not_installed(db, sql):
    db.execute("DROP EXTENSION dynamic_table")
    diag = failure(db, sql)
    assert diag.sqlstate == "55000"
    assert "CREATE EXTENSION dynamic_table" in diag.message_hint


def test_our_nouns_stay_names(db):
    db.execute("""
        CREATE TABLE stream (masking int); CREATE TABLE streams (masking int);
        CREATE SCHEMA stream; CREATE TABLE stream.stream ();
        GRANT SELECT ON stream TO PUBLIC; REVOKE SELECT ON stream FROM PUBLIC;
        GRANT SELECT ON stream, streams TO PUBLIC; GRANT SELECT ON stream.stream TO PUBLIC;
        CREATE INDEX ON stream (masking); ALTER TABLE stream DROP masking;
        SET streams.size = 3""")
    assert db.value("SHOW streams.size") == "3"


def test_statement_with_no_room_for_its_placeholder(db):
    assert failure(db, "DROP STREAM").sqlstate == "42601"
    assert failure(db, "DROP STREAM 订单; SELECT 1").sqlstate != "42601"


def test_command_tags(db):
    for sql, tag in [
        (CREATE, "CREATE TABLE"),
        ("CREATE TABLE u WITH (dynamic_table.scheduler = disable) AS SELECT 1", "CREATE TABLE"),
        ("ALTER DYNAMIC TABLE t REFRESH", "ALTER TABLE"),
        ("ALTER TABLE u SET (dynamic_table.suspended)", "ALTER TABLE"),
        ("SHOW DYNAMIC TABLES", "SELECT 2"),
        ("DROP DYNAMIC TABLE t, u", "DROP TABLE"),
    ]:
        assert db.execute(sql).statusmessage == tag


def test_show(db):
    db.execute("""
        CREATE TABLE src AS SELECT generate_series(1, 3) AS id;
        CREATE DYNAMIC TABLE "Été" LAG = '1 hour' REFRESH_MODE = INCREMENTAL COMMENT = 'summer'
            CLUSTER BY (id) AS SELECT id FROM src;
        ANALYZE "Été" """)
    cursor = db.execute("SHOW DYNAMIC TABLES LIKE 'éT_'")
    [values] = cursor.fetchall()
    row = dict(zip([column.name for column in cursor.description], values, strict=True))
    [as_json] = json.loads(db.value("SELECT dynamic_table.execute('SHOW DYNAMIC TABLES')"))
    assert list(as_json) == list(row)
    assert row.pop("created_on") is not None
    assert row.pop("data_timestamp") is not None
    assert row == {
        "name": "Été",
        "database_name": db.info.dbname,
        "schema_name": "public",
        "cluster_by": "id",
        "rows": 3,
        "bytes": 8192,
        "owner": "postgres",
        "target_lag": "1 hour",
        "scheduler": "ENABLE",
        "refresh_mode": "INCREMENTAL",
        "refresh_mode_reason": None,
        "warehouse": None,
        "comment": "summer",
        "watermark": None,
        "on_error": "FAIL",
        "text": "SELECT id FROM src",
        "scheduling_state": "ACTIVE",
        "immutable_where": None,
        "expectations": None,
        "max_staleness": None,
        "dialect": "POSTGRESQL",
        "is_iceberg": False,
        "partition_by": None,
    }


def test_named_prepared_statements(db):
    for name, sql in [
        (b"create", CREATE),
        (b"replace", "CREATE OR REPLACE DYNAMIC TABLE t AS SELECT 1 AS y, 2 AS z"),
        (b"drop", "DROP DYNAMIC TABLE t;"),
        (b"show", "/* all */ SHOW DYNAMIC TABLES"),
    ]:
        assert db.pgconn.prepare(name, sql.encode()).error_message == b""
    assert run_prepared(db, b"show").ntuples == 0
    run_prepared(db, b"create")
    assert run_prepared(db, b"show").ntuples == 1

    db.pgconn.prepare(b"describe", b"DESCRIBE DYNAMIC TABLE t")
    assert run_prepared(db, b"describe").get_value(0, 0) == b"x"
    run_prepared(db, b"drop")
    run_prepared(db, b"replace")
    assert run_prepared(db, b"describe").get_value(0, 0) == b"y"


@pytest.mark.parametrize(
    "sql",
    [
        CREATE,
        "create or replace transient dynamic table t AS SELECT 1",
        "/* é */ SHOW DYNAMIC\nTABLES",
        "DESCRIBE DYNAMIC TABLE t",
    ],
)
def test_hint_where_the_adapter_cannot_reach(db, sql):
    unnamed = errors.error_from_result(db.pgconn.exec_params(sql.encode(), []))
    assert "dynamic_table.execute()" in unnamed.diag.message_hint
    assert "dynamic_table.execute()" in failure(db, f"DO $$BEGIN {sql}; END$$").message_hint


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("REFRESH DYNAMIC TABLE t", "Use ALTER DYNAMIC TABLE"),
        ("COMMENT ON DYNAMIC TABLE t IS 'x'", "Leave out DYNAMIC"),
    ],
)
def test_hint_for_statements_that_are_spelled_otherwise(db, sql, hint):
    assert failure(db, sql).message_hint.startswith(hint)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'dynamic table', desc",
        "CREATE DYNAMIC TABLE t AS SELECT desc",
        "SHOW TERSE DYNAMIC TABLES",
    ],
)
def test_no_hint_for_other_syntax_errors(db, sql):
    diag = failure(db, sql)
    assert (diag.sqlstate, diag.message_hint) == ("42601", None)


def test_options_and_execute_work_in_unnamed_statements(db):
    cursor = psycopg.Cursor(db)
    cursor.execute("SELECT dynamic_table.execute(%s)", [CREATE])
    cursor.execute("CREATE TABLE u WITH (dynamic_table.lag = '1 hour') AS TABLE t", binary=True)
    assert shown(db) == ["t", "u"]
    with pytest.raises(errors.FeatureNotSupported, match="parameters"):
        cursor.execute("CREATE TABLE v WITH (dynamic_table.lag = '1 hour') AS SELECT %s::int", [1])


def test_parameter_that_repeats_the_statement_is_untouched(db):
    sql = "SELECT %s::text -- ; DROP DYNAMIC TABLE t"
    as_sent = sql.replace("%s", "$1")
    for prepare in (False, True):
        assert psycopg.Cursor(db).execute(sql, [as_sent], prepare=prepare).fetchone() == (as_sent,)


# The cursor belongs at the "^".
MARKED_ERRORS = [
    "CREATE DYNAMIC TABLE été COMMENT = 'à' ^oops AS SELECT 1",
    "CREATE DYNAMIC TABLE été (à int ^oops) AS SELECT 1",
    "CREATE DYNAMIC TABLE été ^oops = 'à' AS SELECT 1",
    "CREATE DYNAMIC TABLE été COMMENT = 'à' LAG /* à */ = ^'oops' AS SELECT 1",
    "CREATE DYNAMIC TABLE été AS SELECT 'à' FROM ^FROM",
    "CREATE DYNAMIC TABLE été AS SELECT 'à', ^oops",
    "CREATE DYNAMIC TABLE été COMMENT = ^'unterminated",
    "CREATE DYNAMIC TABLE été AS SELECT 'à' FROM^",
    "SELECT 'é'; CREATE DYNAMIC TABLE été AS SELECT 'à', ^oops; SELECT 1",
    "SELECT 'é'; SHOW DYNAMIC TABLES LIKE 'à' ^oops",
    "DESC DYNAMIC TABLE /* é */ ^été",
]
MARKED_ERRORS_IN_LATER_STATEMENTS = [
    "CREATE DYNAMIC TABLE été AS SELECT 'à'; SELECT FROM ^FROM",
    "CREATE DYNAMIC TABLE été AS SELECT 'à'; SELECT ^oops",
    "DROP DYNAMIC TABLE é;SELECT FROM ^FROM",
    f"DROP/*{'é' * 100}*/DYNAMIC TABLE;SELECT ^'unterminated",
    "SHOW DYNAMIC TABLES LIKE 'é\r\né';SELECT FROM ^FROM",
]


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_cursor_counts_characters(db, encoding):
    db.execute(f"SET client_encoding = {encoding}")
    for marked in MARKED_ERRORS + MARKED_ERRORS_IN_LATER_STATEMENTS:
        diag = failure(db, marked.replace("^", ""))
        assert diag.statement_position == str(marked.index("^") + 1), marked


def test_cursor_through_execute(db):
    for marked in MARKED_ERRORS:
        sql = marked.replace("^", "")
        diag = failure(db, f"SELECT dynamic_table.execute($q${sql}$q$)")
        assert diag.statement_position is None
        assert (diag.internal_query, diag.internal_position) == (sql, str(marked.index("^") + 1))


def test_scanner_notices_are_sent_once(db):
    db.execute("SET standard_conforming_strings = off")
    db.execute(f"CREATE DYNAMIC TABLE {'n' * 70} AS SELECT 'a\\tb' AS x; SELECT 1 AS {'m' * 70}")
    assert len(db.notices) == len(set(db.notices)) == 3


def test_aborted_transaction(db):
    db.execute(CREATE)
    failure(db, "BEGIN; SELECT 1/0")
    assert failure(db, "SHOW DYNAMIC TABLES").sqlstate == "25P02"
    db.execute("ROLLBACK; DROP DYNAMIC TABLE t")
    assert shown(db) == []


def test_statement_larger_than_an_allocator_block(db):
    text = "é" * 1_000_000
    db.execute(f"CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT length('{text}') AS x")
    assert db.value("SELECT x FROM t") == len(text)


def test_logged_as_typed_and_as_ddl(server, db):
    db.execute("SET log_statement = ddl")
    db.execute("CREATE DYNAMIC TABLE logged_table AS SELECT 1")
    db.execute("DESCRIBE DYNAMIC TABLE logged_table")
    assert "statement: CREATE DYNAMIC TABLE logged_table AS SELECT 1" in server.log()
    assert "DESCRIBE DYNAMIC TABLE logged_table" not in server.log()


@pytest.mark.parametrize(
    "libraries", ["dynamic_table, pg_stat_statements", "pg_stat_statements, dynamic_table"]
)
def test_with_pg_stat_statements(installation, new_server, libraries):
    if not list(installation.root.rglob("pg_stat_statements.control")):
        pytest.skip("pg_stat_statements is not installed")
    server = new_server({"shared_preload_libraries": libraries})
    with closing(client.connect(server)) as session:
        session.execute(f"CREATE EXTENSION pg_stat_statements; {CREATE}")
        assert len(session.rows("SELECT 1; SHOW DYNAMIC TABLES LIKE 't' IN public LIMIT 5")) == 1
        assert len(session.rows("DESC DYNAMIC TABLE t")) == 1
        calls = "SELECT sum(calls) FROM pg_stat_statements WHERE query ~ 'dynamic_table.tables'"
        assert session.value(calls) == 1


def test_standby(new_server):
    server = new_server()
    with client.connect(server) as session:
        session.execute(CREATE)
    server.stop()
    (server.data / "standby.signal").touch()
    server.start()
    with client.connect(server) as session:
        assert shown(session) == ["t"]
        for sql in ["ALTER DYNAMIC TABLE t REFRESH", "SELECT dynamic_table.refresh('t')"]:
            assert "during recovery" in failure(session, sql).message_primary
