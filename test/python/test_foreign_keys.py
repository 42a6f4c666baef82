"""A refresh updates a row whose referenced key stays, so the rows that refer to it are safe."""

import pytest
from psycopg import errors

from dumps import restored_copy
from freezing import define, refresh

USERS = "SELECT id, email, name FROM users"
REFRESHES = [
    "ALTER DYNAMIC TABLE t REFRESH",
    "ALTER DYNAMIC TABLE t REFRESH MODE FULL",
    "ALTER TABLE t DISABLE TRIGGER dynamic_table_guard; ALTER DYNAMIC TABLE t REFRESH",
    f"CREATE OR REPLACE DYNAMIC TABLE t SCHEDULER = DISABLE AS {USERS} WHERE true",
]


def create(db, constraints, references, options="", rows=3):
    """Each row of `t` has a note."""
    db.execute(f"""
        CREATE EXTENSION IF NOT EXISTS amcheck;
        CREATE TABLE users AS
            SELECT i AS id, 'e' || i AS email, 'n' || i AS name FROM generate_series(1, {rows}) i;
        CREATE UNIQUE INDEX ON users (id)""")
    define(db, USERS, options)
    db.execute(f"ALTER TABLE t {constraints}; CREATE TABLE notes AS TABLE t")
    for column in references:
        refer(db, column)


def refer(db, column, action=""):
    db.execute(f"""
        ALTER TABLE notes ADD FOREIGN KEY ({column}) REFERENCES t ({column})
            ON DELETE CASCADE {action}""")


def check(db, notes):
    assert db.rows_that_differ("t", USERS) == 0
    assert db.value("SELECT count(*) FROM notes") == notes
    db.execute("""
        SELECT bt_index_check(indexrelid, heapallindexed => true)
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
        WHERE indrelid = 't'::regclass AND amname = 'btree'""")


@pytest.mark.parametrize("statement", REFRESHES)
@pytest.mark.parametrize("options", ["", "REFRESH_MODE = FULL", "IMMUTABLE WHERE (id < 0)"])
def test_rows_exchange_unique_values(db, options, statement):
    constraints = "ADD PRIMARY KEY (id), ADD UNIQUE (email), ADD EXCLUDE (name WITH =)"
    create(db, constraints, ["id"], options, rows=4)
    db.execute(f"""
        UPDATE users SET email = 'e' || 3 - id, name = 'n' || 3 - id WHERE id < 3;
        UPDATE users SET email = 'e4' WHERE id = 3;
        UPDATE users SET id = 5, email = 'e3' WHERE id = 4;
        {statement}""")
    check(db, 3)


def test_a_restored_table(server, db):
    create(db, "ADD PRIMARY KEY (id), ADD UNIQUE (email)", ["id"])
    db.execute("UPDATE users SET email = email || '!'")
    with restored_copy(server, db) as restored:
        refresh(restored)
        check(restored, 3)


@pytest.mark.parametrize("statement", REFRESHES[:2])
def test_either_of_two_referenced_keys_may_stay(db, statement):
    create(db, "ADD PRIMARY KEY (name), ADD UNIQUE (id), ADD UNIQUE (email)", ["id", "email"])
    db.execute(f"""
        UPDATE notes SET email = NULL WHERE id = 1;
        UPDATE notes SET id = NULL WHERE id = 2;
        UPDATE users SET email = NULL, name = 'x' WHERE id = 1;
        UPDATE users SET id = 7, name = 'y' WHERE id = 2;
        DELETE FROM users WHERE id = 3;
        {statement}""")
    check(db, 2)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [("numeric", "1.0", "1.00"), ("citext", "ada", "ADA"), ("money[]", "{1}", "{1}")],
)
def test_keys_are_equal_as_their_index_finds_them(db, kind, before, after):
    db.execute("CREATE EXTENSION citext")
    db.execute(f"CREATE TABLE s AS SELECT '{before}'::{kind} AS k, 1 AS n")
    define(db, "TABLE s", "")
    db.execute("ALTER TABLE t ADD UNIQUE (k); CREATE TABLE notes AS TABLE t")
    refer(db, "k")
    refresh(db, f"UPDATE s SET k = '{after}', n = 2")
    assert db.rows("SELECT k::text, n FROM t") == db.rows("SELECT k::text, n FROM s")
    assert db.value("SELECT count(*) FROM notes") == 1


@pytest.mark.parametrize(("action", "emails"), [("ON UPDATE CASCADE", [("new",)]), ("", [])])
def test_a_referenced_key_that_changes(db, action, emails):
    create(db, "ADD PRIMARY KEY (id), ADD UNIQUE (email)", [], rows=1)
    refer(db, "email", action)
    refresh(db, "UPDATE users SET email = 'new'")
    assert db.rows("SELECT email FROM notes") == emails


@pytest.mark.parametrize(
    ("constraint", "error"),
    [
        ("UNIQUE (email)", errors.UniqueViolation),
        ("EXCLUDE (email WITH =)", errors.ExclusionViolation),
    ],
)
def test_a_real_duplicate_still_fails(db, constraint, error):
    create(db, f"ADD PRIMARY KEY (id), ADD {constraint}", ["id"])
    for changed in ("id = 1", "true"):
        with pytest.raises(error):
            refresh(db, f"UPDATE users SET email = 'e2' WHERE {changed}")


def test_many_rows_with_triggers_and_updates_in_place(db):
    create(db, "ADD PRIMARY KEY (id), ADD UNIQUE (email)", ["id"], rows=5000)
    db.execute("""
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER pass BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pass();
        SET work_mem = '64kB'""")
    refresh(db, "UPDATE users SET email = 'e' || 5001 - id")
    check(db, 5000)
    db.execute("VACUUM t")
    refresh(db, "UPDATE users SET name = 'x' WHERE id % 100 = 0")
    check(db, 5000)
