"""The launcher and the schedulers: starting, restarting, running short, and making way."""

from contextlib import ExitStack, closing

import psycopg
import pytest

import client
from client import wait_until
from scheduling import (
    assert_follows,
    create_copy,
    create_gated_copy,
    history,
    stall_refresh,
    status,
    workers,
)
from server import Server


@pytest.mark.parametrize("statement", ["DROP TABLE copy", "DROP EXTENSION dynamic_table CASCADE"])
def test_scheduler_exits_quietly_when_nothing_is_left(server, db, statement):
    create_copy(db)
    assert_follows(db)
    [pid] = workers(db)
    db.execute(statement)
    wait_until(lambda: not workers(db), "the scheduler to exit")
    assert f"[{pid}]" not in server.log()


@pytest.mark.parametrize("restart", [Server.restart, Server.crash_restart])
def test_scheduling_resumes_after_a_restart(new_server, restart):
    """Six databases share one worker process: the launchers of two subsystems have the others."""
    server = new_server({"max_worker_processes": "3"})
    with client.connect(server) as admin:
        for number in range(4):
            admin.execute(f"CREATE DATABASE empty_{number}")
    with closing(client.create_database(server, "busy")) as db:
        create_copy(db)
        assert_follows(db)
    restart(server)
    with client.connect(server, "busy") as db:
        assert_follows(db)


def test_killed_launcher_returns(new_server):
    with client.connect(new_server()) as db:
        [pid] = wait_until(lambda: workers(db, "launcher"), "the launcher")
        db.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
        create_copy(db)
        assert_follows(db)


def test_database_says_that_it_waits_for_a_process(new_server):
    server = new_server({"max_worker_processes": "3"})
    with client.connect(server) as first, closing(client.create_database(server, "next")) as second:
        create_gated_copy(first)
        stall_refresh(first)
        create_copy(second)
        reason = wait_until(lambda: status(second, "copy", "scheduling_reason"), "a reason")
        assert "max_worker_processes" in reason

        first.execute("DELETE FROM gate")
        first.execute("DROP TABLE copy")
        assert_follows(second)
        wait_until(lambda: status(second, "copy", "scheduling_reason") is None, "no reason")


@pytest.mark.parametrize("processes", [1, 3])
def test_databases_take_turns(new_server, processes):
    """Every table is always due, so no scheduler runs out of work. Two launchers take a slot."""
    server = new_server({"max_worker_processes": str(processes + 2)})
    with ExitStack() as stack:
        databases = [
            stack.enter_context(closing(client.create_database(server, f"db{number}")))
            for number in range(5)
        ]
        for db in databases:
            create_copy(db)
            db.execute("CREATE DYNAMIC TABLE restless TARGET_LAG = '10 ms' AS SELECT random()")
        for _ in range(2):
            for db in databases:
                assert_follows(db)
            databases[0].execute("""
                SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE backend_type IN ('dynamic_table scheduler', 'dynamic_table worker')""")
    assert server.log().count("could not start the dynamic table scheduler") == 1


def test_scheduler_starts_on_demand_without_preloading(new_server):
    server = new_server(preload=False)
    with closing(client.create_database(server, "busy")) as db:
        db.execute("LOAD 'dynamic_table'")
        create_copy(db)
        assert_follows(db)
    server.restart()
    with client.connect(server, "busy") as db:
        assert "no scheduler is running" in status(db, "copy", "scheduling_reason")
        db.execute("SELECT dynamic_table.start_scheduler()")
        assert_follows(db)
        assert status(db, "copy", "scheduling_reason") is None
    with client.connect(server) as admin:
        admin.execute("DROP DATABASE busy")


def test_extension_says_how_to_get_the_statements_without_preloading(new_server):
    server = new_server(preload=False, create_extension=False)
    with client.connect(server) as db:
        db.execute("CREATE EXTENSION dynamic_table")
        [notice] = db.notices
        db.execute(notice.partition("run: ")[2])
    with client.connect(server) as db:
        create_copy(db)
        assert_follows(db)
        db.execute("SET client_min_messages = warning; DROP EXTENSION dynamic_table CASCADE")
        db.execute("CREATE EXTENSION dynamic_table")
        assert db.notices == []


def test_scheduler_makes_way_for_database_ddl(new_server):
    server = new_server({"allow_in_place_tablespaces": "on"})
    with closing(client.create_database(server, "original")) as db:
        create_copy(db)
        assert_follows(db)

    with client.connect(server) as admin:
        admin.execute("CREATE TABLESPACE elsewhere LOCATION ''")
        admin.execute("CREATE ROLE keeper LOGIN")
        for statement, scheduled in [
            ("CREATE DATABASE twin TEMPLATE original", ["original", "twin"]),
            ("ALTER DATABASE original RENAME TO renamed", ["renamed"]),
            ("ALTER DATABASE renamed SET TABLESPACE elsewhere", ["renamed"]),
            ("DROP DATABASE renamed", ["twin"]),
        ]:
            admin.execute(statement)
            for name in scheduled:
                with client.connect(server, name) as db:
                    assert_follows(db)

        with client.connect(server, user="keeper") as keeper:
            before = workers(admin, dbname="twin")
            for statement in [
                "DROP DATABASE twin",
                "ALTER DATABASE twin RENAME TO mine",
                "CREATE DATABASE mine TEMPLATE twin",
            ]:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    keeper.execute(statement)
            assert workers(admin, dbname="twin") == before != []

            admin.execute("ALTER DATABASE twin OWNER TO keeper")
            keeper.execute("DROP DATABASE twin WITH (FORCE)")


def test_standby_shows_the_views_and_schedules_once_promoted(installation, new_server):
    primary = new_server()
    with client.connect(primary) as db:
        create_copy(db)
        assert_follows(db)

    standby = Server(installation, {"primary_conninfo": primary.conninfo()}, backup_of=primary)
    (standby.data / "standby.signal").touch()
    with standby, client.connect(standby) as db:
        assert status(db, "copy", "scheduling_reason") == "this server is a standby"
        assert (1,) in history(db, "copy", "rows_inserted")
        assert workers(db, "launcher") == []
        db.execute("SELECT pg_promote()")
        assert_follows(db)
    assert standby.take_log_problems() == []


def test_a_new_scheduler_leaves_prepared_capture_alone(db):
    create_copy(db)
    assert_follows(db)
    db.execute("CREATE TABLE later (n int)")
    db.execute("SELECT dynamic_table.prepare_capture('CREATE DYNAMIC TABLE t AS TABLE later')")

    [scheduler] = workers(db)
    db.execute(f"SELECT pg_terminate_backend({scheduler}, 30000)")
    assert_follows(db)
    wait_until(lambda: not workers(db, "trimmer"), "any trimmer to finish")
    assert db.value("SELECT count(*) FROM dynamic_table.change_logs WHERE name = 'later'") == 1
