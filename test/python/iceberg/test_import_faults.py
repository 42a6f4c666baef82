"""A mirror gets each change exactly once, whatever happens to the program, the server or itself."""

import signal
import subprocess

import psycopg
import pytest
from pyiceberg.types import LongType

import client
from client import wait_until
from dynamic_table_iceberg import imports, registry
from dynamic_table_iceberg.connections import connect as connect_as_program
from mirrors import append, columns, create, imported, mirror, mirrored, sync

WAITING = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'"""
# Holds a sync back when it has written everything, in the middle of its commit.
HOLD_COMMITS = """
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON sales INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION hold();
    SELECT pg_advisory_lock(1)"""


def change(table):
    table.delete("id = 1")
    append(table, (3, "c"), (3, "c"))


def test_the_connection_is_lost_before_each_statement(lake, db, server, monkeypatch):
    table = imported(lake, (1, "a"), (2, "b"))
    change(table)
    with table.update_schema() as update:
        update.add_column("more", LongType())
    execute = psycopg.Connection.execute
    for allowed in range(1000):
        connection = connect_as_program(server.conninfo(db.info.dbname))
        [entry] = registry.syncs(connection)
        left = iter(range(allowed))

        def doomed(*arguments, connection=connection, left=left):
            if next(left, None) is None:
                connection.close()
            return execute(connection, *arguments)

        connection.execute = doomed
        try:
            imports.sync_table(connection, lake.catalog, entry)
            break
        except psycopg.OperationalError:
            assert mirrored(db) == [(1, "a"), (2, "b")]
        finally:
            connection.close()
    assert allowed > 20
    assert mirrored(db) == [(2, "b", None), (3, "c", None), (3, "c", None)]
    assert sync(lake, db) == (0, 0)


def test_two_copies_and_a_kill(lake, db):
    table = imported(lake, (1, "a"), (2, "b"))
    db.execute(HOLD_COMMITS)
    change(table)
    killed = lake.start("sync", "--once")
    wait_until(lambda: db.value(WAITING) == 1)
    copies = [lake.start("sync", "--once") for _ in range(2)]
    wait_until(lambda: db.value(WAITING) == 3)

    # The next copy must alter the mirror while the last is waiting for it.
    append(table, (4, "d"))
    with table.update_schema() as update:
        update.rename_column("item", "thing")
    killed.kill()
    db.execute("SELECT pg_advisory_unlock(1)")
    outputs = [copy.communicate()[0] for copy in copies]
    assert [copy.returncode for copy in copies] == [0, 0], outputs
    assert mirrored(db) == [(2, "b"), (3, "c"), (3, "c"), (4, "d")]
    assert min(outputs) == ""


def test_the_program_outlasts_a_crash_of_the_server(lake, new_server, monkeypatch):
    server = new_server()
    monkeypatch.setenv("PGHOST", str(server.folder))
    monkeypatch.setenv("PGDATABASE", "postgres")
    table = imported(lake, (1, "a"), (2, "b"))
    db = client.connect(server)
    db.execute(HOLD_COMMITS)
    program = lake.start("sync", "--interval", "0.05")
    with table.transaction() as transaction:
        transaction.append(table.scan().to_arrow())
    wait_until(lambda: db.value(WAITING) == 1)
    server.crash_restart()
    db.close()
    with client.connect(server) as db:
        wait_until(lambda: len(mirrored(db)) > 2)
        program.send_signal(signal.SIGTERM)
        output = program.communicate()[0]
        assert program.returncode == 0
        assert "lost the connection" in output
        assert sync(lake, db) == (0, 0)


def test_what_others_do_to_the_rows_is_undone(lake, db):
    table = imported(lake, (1, "a"), (2, "b"))
    for statement, written in [
        ("INSERT INTO sales VALUES (9, 'z')", (0, 1)),
        ("UPDATE sales SET item = 'z' WHERE id = 1", (1, 1)),
        ("DELETE FROM sales WHERE id = 1", (1, 0)),
        ("TRUNCATE sales", (2, 0)),
        ("ALTER TABLE sales ALTER id TYPE int USING -id", (2, 2)),
        ("ALTER TABLE sales DROP item, ADD item text", (2, 2)),
        ("VACUUM FULL sales", (0, 0)),
    ]:
        db.execute(statement)
        assert sync(lake, db) == written, statement
        assert lake.sync() == ""

    db.execute("ALTER TABLE sales DROP item")
    lake.sync()
    assert mirrored(db) == [(1, "a"), (2, "b")]

    unnoticed = "INSERT INTO sales VALUES (9, 'z')"
    for statement in [
        f"ALTER TABLE sales DISABLE TRIGGER ALL; {unnoticed}",
        unnoticed,
        f"{unnoticed}; ALTER TABLE sales ENABLE TRIGGER ALL",
        f"ALTER TABLE sales DISABLE TRIGGER ALL; {unnoticed}; ALTER TABLE sales ENABLE TRIGGER ALL",
    ]:
        db.execute(statement)
        assert sync(lake, db) == (0, 1), statement
    assert lake.sync() == ""

    db.execute("SET session_replication_role = replica; DELETE FROM sales")
    table.delete("id = 1")
    assert sync(lake, db) == (1, 0)
    assert "the mirror lacked rows" in lake.output


def test_what_others_do_to_the_columns_is_refused(lake, db):
    imported(lake, (1, "a"))
    for action, message, undo in [
        ("ADD note text", 'column "note" of the mirror does not come from', "DROP note"),
        ("SET UNLOGGED", "the mirror is unlogged", "SET LOGGED"),
        ("RENAME item TO thing", 'column "thing" of the mirror', "RENAME thing TO item"),
        ("ALTER item TYPE varchar", "Change it back to text", "ALTER item TYPE text"),
    ]:
        db.execute(f"ALTER TABLE sales {action}")
        assert message in lake.sync(status=1)
        db.execute(f"ALTER TABLE sales {undo}")
        assert sync(lake, db) == (0, 0)
    assert columns(db) == "id integer, item text"


def test_the_owner_syncs_and_row_security_cannot_mislead_it(lake, db, role, monkeypatch):
    owner, other = role("owner"), role("other")
    monkeypatch.setenv("PGUSER", owner.name)
    table = imported(lake, (1, "a"), (2, "b"))
    owner.execute(f"GRANT SELECT ON sales TO {other.name}")
    change(table)
    assert lake.run("sync", "--once", "--dsn", f"user={other.name}") == ""
    owner.execute("ALTER TABLE sales ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "row-level security" in lake.sync(status=1)
    owner.execute("ALTER TABLE sales NO FORCE ROW LEVEL SECURITY")
    assert sync(lake, db) == (2, 1)


@pytest.mark.parametrize("options", [[], ["--exclude-table-data=sales"]])
def test_a_restored_mirror_goes_on(lake, db, server, options):
    table = create(lake)
    append(table, (1, "a"), (2, "b"))
    mirror(lake)
    environment = server.environment(db.info.dbname)
    dump = subprocess.check_output(["pg_dump", *options], env=environment)
    db.execute("DROP TABLE sales; DROP EXTENSION dynamic_table")
    restore = ["psql", "-Xq", "-vON_ERROR_STOP=1"]
    subprocess.run(restore, input=dump, env=environment, check=True, stdout=subprocess.DEVNULL)
    change(table)
    assert sync(lake, db) == ((3, 0) if options else (2, 1))
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'sales'") == 1
    db.execute("DELETE FROM sales")
    assert sync(lake, db) == (3, 0)
