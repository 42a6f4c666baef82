"""BACKFILL FROM adopts an archive's rows as the frozen ones."""

import pytest
from psycopg import errors

from freezing import (
    MONTHLY,
    OLD,
    ROWS,
    check_history,
    create_history,
    create_sales,
    define,
    refresh,
)


@pytest.mark.parametrize(
    "statement",
    [
        f"CREATE DYNAMIC TABLE t {OLD} BACKFILL FROM public.archive AS {MONTHLY}",
        f"CREATE DYNAMIC TABLE t INITIALIZE = ON_SCHEDULE BACKFILL FROM archive {OLD} AS {MONTHLY}",
        "CREATE TABLE t WITH (dynamic_table.immutable_where = 'month < 3',"
        f" dynamic_table.backfill_from = archive) AS {MONTHLY}",
        "CREATE DYNAMIC TABLE t AS TABLE archive;"
        f" CREATE OR REPLACE DYNAMIC TABLE t {OLD} BACKFILL FROM t AS {MONTHLY}",
    ],
)
def test_backfill_adopts_the_region_and_computes_the_rest(db, statement):
    create_sales(db)
    db.execute("""
        CREATE TABLE archive (total int, month smallint);
        INSERT INTO archive VALUES (10, 1), (20, 2), (1, 3), (1, NULL);
        UPDATE sales SET amount = 0 WHERE month < 3; INSERT INTO sales VALUES (0, 5)""")
    db.execute(statement)
    # The scheduler must not get to a change before the refresh that is checked.
    db.execute("DROP TABLE archive; ALTER DYNAMIC TABLE t SUSPEND")
    check_history(db)


def test_backfill_overwrites_no_frozen_row(db):
    create_history(db)
    db.execute("CREATE TABLE archive AS SELECT 1 AS month, 0 AS total")
    define(db, options=f"{OLD} BACKFILL FROM archive", verb="CREATE OR REPLACE")
    assert any("skipping BACKFILL FROM" in notice for notice in db.notices)
    check_history(db)


def test_backfill_refuses_what_does_not_match(db, role):
    create_sales(db)
    db.execute("CREATE TABLE archive (month date, sum bigint)")
    with pytest.raises(errors.DatatypeMismatch) as error:
        define(db, options=f"{OLD} BACKFILL FROM archive")
    assert error.value.diag.message_primary.endswith(
        '"month" is of type date instead of integer, "total" is missing, "sum" is not in the query'
    )
    with pytest.raises(errors.InvalidObjectDefinition, match="needs IMMUTABLE WHERE"):
        define(db, options="BACKFILL FROM archive")
    db.execute("CREATE TABLE secret AS SELECT 1 AS month")
    with pytest.raises(errors.InsufficientPrivilege):
        define(role("stranger"), "SELECT 3 AS month", f"{OLD} BACKFILL FROM secret")


def test_backfill_alters_no_value(db):
    create_sales(db)
    db.execute("CREATE TABLE archive AS SELECT 1 AS month, 10.5 AS total")
    with pytest.raises(errors.DatatypeMismatch, match='column "total" of "archive" to type bigint'):
        define(db, options=f"{OLD} BACKFILL FROM archive")
    db.execute("UPDATE archive SET total = 10.0")
    define(db, options=f"{OLD} BACKFILL FROM archive")
    assert db.rows(ROWS) == [(1, 10), (3, 30)]


def test_backfill_computes_no_value_once_for_a_frozen_row(db):
    create_sales(db)
    db.execute("CREATE SEQUENCE calls; CREATE TABLE archive AS SELECT 1 AS month, 0 AS total")
    options = f"REFRESH_MODE = INCREMENTAL {OLD} BACKFILL FROM archive"
    define(db, "SELECT month, nextval('calls') AS total FROM sales", options)
    assert refresh(db, "DELETE FROM sales WHERE month = 1") == "INCREMENTAL"
    assert db.rows(ROWS) == [(1, 0), (3, 1)]
    assert db.value("SELECT last_value FROM calls") == 1
