"""DDL that a superuser's script runs on every relation does no harm to the extension's own."""

from contextlib import closing, suppress

import pytest
from psycopg import errors

import client
from refreshing import create_incremental, refresh

QUERY = "SELECT k, count(*) FROM source GROUP BY k"
OWN = """
    SELECT oid::regclass::text,
        (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = 1)
    FROM pg_class c WHERE relnamespace = 'dynamic_table_internal'::regnamespace AND relkind = %s"""


@pytest.fixture
def own(db):
    """Lists those of a kind, each with its first column."""
    db.execute("CREATE TABLE source AS SELECT 1 AS k")
    create_incremental(db, "result", QUERY)
    create_incremental(db, "scored", "SELECT k % 2 AS odd, random() * k AS score FROM source")
    [scored] = db.rows("TABLE scored")
    db.execute("INSERT INTO source VALUES (2)")
    yield lambda kind: db.rows(OWN, kind)

    refresh(db, "scored")
    assert scored in db.rows("TABLE scored")
    refresh(db)
    assert db.rows_that_differ("result", QUERY) == 0
    db.execute(f"CREATE OR ALTER DYNAMIC TABLE result AS SELECT *, 7 AS x FROM ({QUERY}) q")
    assert db.rows("TABLE result ORDER BY k") == [(1, 1, 7), (2, 1, 7)]


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("m", "ALTER MATERIALIZED VIEW {0} RENAME TO other"),
        ("m", "ALTER MATERIALIZED VIEW {0} RENAME {1} TO other"),
        ("m", "ALTER MATERIALIZED VIEW {0} SET SCHEMA public"),
        ("m", "ALTER MATERIALIZED VIEW {0} ALTER {1} SET STORAGE PLAIN"),
        ("m", "ALTER EXTENSION dynamic_table DROP MATERIALIZED VIEW {0}"),
        ("m", "CREATE UNIQUE INDEX ON {0} (({1} IS NULL))"),
        ("r", "ALTER TABLE {0} ADD other int"),
        ("r", "ALTER TABLE {0} SET LOGGED"),
        ("i", "DROP INDEX {0} CASCADE"),
        ("i", "ALTER INDEX {0} RENAME TO other"),
        ("r", "ALTER SCHEMA dynamic_table_internal RENAME TO other"),
    ],
)
def test_what_would_break_them_is_refused(db, own, kind, statement):
    assert own(kind)
    for names in own(kind):
        with pytest.raises(errors.WrongObjectType):
            db.execute(statement.format(*names))


def contents(db):
    names = db.rows("SELECT format('%I.%I', schemaname, matviewname) FROM pg_matviews")
    return {name: db.rows(f"SELECT ctid, xmin, t::text FROM {name} t") for (name,) in names}


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
@pytest.mark.parametrize("role", ["NONE", "pg_monitor"])
def test_refreshing_every_materialized_view_does_nothing(db, own, how, role):
    before = contents(db)
    db.execute(f"SET ROLE {role}")
    for name in before:
        cursor = db.execute(f"REFRESH MATERIALIZED VIEW {how} {name}")
        assert cursor.statusmessage == "REFRESH MATERIALIZED VIEW"
    db.execute(f"""
        DO $$ DECLARE name text; BEGIN
            FOR name IN SELECT oid::regclass FROM pg_class WHERE relkind = 'm' LOOP
                EXECUTE 'REFRESH MATERIALIZED VIEW {how} ' || name;
            END LOOP;
        END $$;
        RESET ROLE""")
    assert contents(db) == before


def test_nor_does_the_refresh_that_loads_the_library(new_server):
    server = new_server(preload=False)
    with closing(client.connect(server)) as db:
        db.execute("CREATE TABLE source AS SELECT 1 AS k")
        create = f"CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS {QUERY}"
        db.value("SELECT dynamic_table.execute(%s)", create)
        db.execute("INSERT INTO source VALUES (2)")
        before = contents(db)
        for name in before:
            for how in ("", "CONCURRENTLY"):
                with closing(client.connect(server)) as session:
                    session.execute(f"REFRESH MATERIALIZED VIEW {how} {name}")
        assert contents(db) == before


def test_only_a_log_can_be_emptied(db, own):
    for name, _ in own("m"):
        with suppress(errors.WrongObjectType):
            db.execute(f"REFRESH MATERIALIZED VIEW {name} WITH NO DATA")
    assert db.value("SELECT matviewname FROM pg_matviews WHERE NOT ispopulated").endswith("_log")


def test_maintenance_is_allowed(db, own):
    for name, column in own("m") + own("r"):
        db.execute(f"""
            ALTER TABLE {name} SET (fillfactor = 90), ALTER {column} SET STATISTICS 10,
                SET TABLESPACE pg_default, OWNER TO CURRENT_USER""")
        db.execute(f"VACUUM (FULL, ANALYZE) {name}")
        db.execute(f"REINDEX TABLE CONCURRENTLY {name}")


def test_a_session_finds_catalogs_and_indexes_that_were_replaced(db, server):
    """It caches their OIDs."""

    def use():
        create_incremental(db, "result", QUERY)
        db.execute("INSERT INTO source VALUES (2)")
        refresh(db)
        assert db.rows_that_differ("result", QUERY) == 0
        db.execute("DROP TABLE result")

    recreate = "DROP EXTENSION dynamic_table; CREATE EXTENSION dynamic_table"
    db.execute("CREATE TABLE source AS SELECT 1 AS k")
    use()
    with closing(client.connect(server, db.info.dbname)) as other:
        for statement in ("REINDEX SCHEMA CONCURRENTLY dynamic_table_internal", recreate):
            other.execute(statement)
            use()
    with db.transaction(force_rollback=True):
        db.execute(recreate)
        use()
    use()


def test_none_is_put_in_the_sessions_default_tablespace(db):
    name = f"space_of_{db.info.dbname}"
    db.execute("CREATE TABLE source AS SELECT 1 AS k; SET allow_in_place_tablespaces = on")
    db.execute(f"CREATE TABLESPACE {name} LOCATION ''")
    db.execute(f"SET default_tablespace = {name}; CREATE STREAM s ON TABLE source")
    assert db.value("SHOW default_tablespace") == name
    db.execute(f"DROP TABLESPACE {name}")
