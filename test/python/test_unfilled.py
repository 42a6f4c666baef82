"""A table that was never filled does not read as empty, by any route."""

from contextlib import closing

import pytest
from psycopg import errors

import client
from dumps import restored_copy
from refreshing import create, refreshed_rows

LATER = "SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE"
SOURCE = "CREATE TABLE source (id, amount) AS VALUES (1, 10)"


def copy_out(db, table):
    with db.cursor().copy(f"COPY {table} TO STDOUT") as copy:
        return list(copy.rows())


def assert_unreadable(db):
    for read in (lambda: db.rows("TABLE result"), lambda: copy_out(db, "result")):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not been initialized"):
            read()


def test_copy_is_refused_except_to_pg_dump(server, db):
    db.execute(SOURCE)
    create(db, options=LATER)
    assert_unreadable(db)
    with restored_copy(server, db) as restored:
        assert_unreadable(restored)
        assert refreshed_rows(restored) == [(1, 10)]
        assert copy_out(restored, "result") == [("1", "10")]


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("SELECT dynamic_table.refresh('result')", [(1, 10)]),
        ("DROP TRIGGER dynamic_table_guard ON result CASCADE", []),
        ("DROP EXTENSION dynamic_table CASCADE", []),
    ],
)
@pytest.mark.parametrize("partitioning", ["", "PARTITION BY LIST (id)"])
def test_a_session_without_the_library_cannot_read_it(new_server, ending, rows, partitioning):
    server = new_server(preload=False)

    def in_new_session(sql):
        with closing(client.connect(server)) as session:
            cursor = session.execute(sql)
            return cursor.description and cursor.fetchall()

    in_new_session(SOURCE)
    define = f"CREATE OR REPLACE DYNAMIC TABLE result {LATER} {partitioning} AS TABLE source"
    for _ in range(2):
        in_new_session(f"SELECT dynamic_table.execute('{define}')")
        in_new_session("BEGIN; SELECT dynamic_table.refresh('result'); ROLLBACK")
        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            in_new_session("SELECT count(*) FROM result")
        in_new_session(ending)
        assert in_new_session("TABLE result") == rows
        assert in_new_session("TABLE pg_statistic_ext") == []
        if not rows:
            break


def test_what_rests_on_an_empty_table_is_restored(server, db):
    db.execute(f"{SOURCE} LIMIT 0")
    create(db)
    db.execute("""
        ALTER TABLE result ADD PRIMARY KEY (id);
        CREATE TABLE notes (id int REFERENCES result);
        CREATE MATERIALIZED VIEW tally AS SELECT count(*) FROM result""")
    with restored_copy(server, db) as restored:
        assert restored.rows("TABLE tally") == [(0,)]
        with pytest.raises(errors.DependentObjectsStillExist, match="notes_id_fkey"):
            restored.execute("DROP TABLE result")
        assert_unreadable(restored)
        assert not restored.value("SELECT relispopulated FROM pg_class WHERE relname = 'result'")


def test_the_first_fill_deletes_restored_rows_through_triggers(server, db):
    db.execute(SOURCE)
    create(db)
    db.execute("""
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER t AFTER DELETE ON result FOR EACH ROW EXECUTE FUNCTION nothing();
        UPDATE source SET id = 2""")
    steps = [["--schema-only"], ["--data-only", "--disable-triggers"]]
    with restored_copy(server, db, steps) as restored:
        assert refreshed_rows(restored) == [(2, 10)]
