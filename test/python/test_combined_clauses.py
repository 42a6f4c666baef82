"""Clauses and statements of different features, used together."""

import pytest
from psycopg import errors

ALL_CLAUSES = """
    CREATE DYNAMIC ICEBERG TABLE w
    (id int NOT NULL COMMENT 'it''s', day, email MASKING POLICY m, at)
    SCHEDULER = DISABLE CATALOG = 'lake' BASE_LOCATION = 'x' MAX_STALENESS = '1 hour'
    ON_ERROR = DROP_ROW CLUSTER BY (id) PARTITION BY RANGE (day) EVERY '1 month'
    WATERMARK (t.at - interval '1 hour') IMMUTABLE WHERE (day < '2024-02-01')
    EXPECTATION positive CHECK (id > 0) ON VIOLATION FAIL ROW ACCESS POLICY r ON (id)
    COMMENT = 'all' AS SELECT * FROM t"""


@pytest.fixture(autouse=True)
def source(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, day date, email text, at timestamptz);
        INSERT INTO t SELECT i, date '2024-01-01' + 10 * i, 'e' || i, '2024-01-01'
        FROM generate_series(1, 8) i;
        CREATE MASKING POLICY m AS (v text) RETURNS text -> '***';
        CREATE ROW ACCESS POLICY r AS (v int) RETURNS boolean -> v > 1""")


def ddl(db, table):
    return db.value(f"SELECT dynamic_table.get_ddl('{table}')")


def test_every_clause_outlasts_every_form(db):
    db.execute(ALL_CLAUSES)
    db.execute("CREATE STREAM s ON DYNAMIC TABLE w")
    printed = ddl(db, "w")
    for statement in (
        printed,
        printed.replace("OR REPLACE", "OR ALTER"),
        printed.replace("RANGE (day) EVERY '1 month'", "LIST (id)"),
        printed,
    ):
        db.execute(statement)
        assert ddl(db, "w") == statement.replace("OR ALTER", "OR REPLACE")
        assert db.rows("SELECT (SELECT count(*) FROM w), count(*) FROM s") == [(8, 0)]
    db.execute("CREATE DYNAMIC ICEBERG TABLE c CLONE w BASE_LOCATION = 'x'")
    assert ddl(db, "c") == printed.replace("public.w", "public.c")


def test_a_clone_is_held_to_its_new_expectations(db):
    db.execute("CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS TABLE t")
    clone = "CREATE DYNAMIC TABLE c CLONE d EXPECTATION late CHECK (id > 6) ON VIOLATION "
    with pytest.raises(errors.CheckViolation):
        db.execute(clone + "FAIL")
    db.execute(clone + "DROP ROW")
    assert db.rows("SELECT id FROM c ORDER BY id") == [(7,), (8,)]


@pytest.mark.parametrize(
    "option",
    [
        "masking_policy = 'email m'",
        "row_access_policy = 'r ON (id)'",
        "add_expectation = 'x CHECK (id > 1)'",
    ],
)
def test_a_stream_refuses_the_options_of_tables(db, option):
    with pytest.raises(errors.FeatureNotSupported, match="not supported for streams"):
        db.execute(f"CREATE TABLE s WITH (dynamic_table.stream, dynamic_table.{option}) AS TABLE t")


def test_a_failed_stream_leaves_no_capture(db):
    db.execute('ALTER TABLE t ADD "metadata$action" text')
    with pytest.raises(errors.DuplicateColumn):
        db.execute("CREATE STREAM s ON TABLE t")
    assert db.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass") == 0


@pytest.mark.parametrize("layout", ["", "PARTITION BY HASH (id) PARTITIONS 2"])
def test_renaming_into_a_schema_with_a_namesake(db, layout):
    db.execute("CREATE SCHEMA staging")
    for name, condition in (("d", "id < 3"), ("staging.d", "true")):
        db.execute(f"""
            CREATE DYNAMIC TABLE {name} (id, email MASKING POLICY m) SCHEDULER = DISABLE
            CLUSTER BY (id) {layout} AS SELECT id, email FROM t WHERE {condition}""")
    db.execute("ALTER DYNAMIC TABLE d RENAME TO d_old")
    db.execute("ALTER DYNAMIC TABLE staging.d RENAME TO public.d")
    db.execute("DELETE FROM t WHERE id = 1")
    assert db.value("SELECT dynamic_table.refresh('d')") == "INCREMENTAL"
    assert db.value("SELECT count(*) FROM d") == 7


def test_renaming_a_policy_into_another_schema(db):
    db.execute("CREATE SCHEMA other")
    db.execute("CREATE MASKING POLICY n AS (v text) RETURNS text -> v")
    db.execute("ALTER MASKING POLICY m RENAME TO other.n")
    found = "SELECT schema_name FROM dynamic_table.policies WHERE name = 'n' ORDER BY 1"
    assert db.rows(found) == [("other",), ("public",)]


def test_an_exclusion_constraint_shows_no_masked_value(db):
    db.execute("""
        CREATE DYNAMIC TABLE d (id, email MASKING POLICY m) SCHEDULER = DISABLE
        AS SELECT id, email FROM t""")
    db.execute("ALTER TABLE d ADD EXCLUDE (lower(email) WITH =); ANALYZE d")
    assert db.value("SELECT count(*) FROM pg_stats WHERE attname = 'lower'") == 0

    db.execute("CREATE SCHEMA other CREATE TABLE copy (LIKE public.d INCLUDING CONSTRAINTS)")
    assert (
        db.rows("SELECT conname FROM pg_constraint WHERE conrelid = 'other.copy'::regclass") == []
    )


def test_a_skipped_detach_releases_no_partition(db):
    db.execute("CREATE DYNAMIC TABLE d SCHEDULER = DISABLE PARTITION BY LIST (id) AS TABLE t")
    db.execute("ALTER TABLE IF EXISTS missing DETACH PARTITION d_p_1")
    assert db.value("SELECT count(*) FROM d_p_1") == 1
