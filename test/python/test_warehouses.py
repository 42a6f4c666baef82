"""What a warehouse does to scheduled refreshes. sql/warehouses.sql has the statements."""

from datetime import timedelta

import client
from dumps import restored_copy
from scheduling import (
    FAST,
    add_gate,
    assert_follows,
    create_copy,
    create_gated_copy,
    history,
    stall_refresh,
    status,
    wait_for_refreshes,
    wait_for_rows,
    wait_for_state,
)

LOAD = "SELECT running, queued FROM dynamic_table.warehouses WHERE name = 'narrow'"


def test_concurrency_is_limited(db):
    db.execute("CREATE WAREHOUSE narrow MAX_CONCURRENCY_LEVEL = 1")
    create_copy(db)
    for table in "abc":
        db.execute(f"CREATE DYNAMIC TABLE {table} {FAST} WAREHOUSE = narrow AS TABLE source")
    add_gate(db, *"abc")
    stall_refresh(db)
    wait_for_rows(db, LOAD, [(1, 2)])
    assert_follows(db)
    assert db.rows(LOAD) == [(1, 2)]
    waiting = "SELECT count(*) FROM dynamic_table.refresh_history WHERE state = 'SCHEDULED'"
    assert db.value(f"{waiting} AND name <> 'copy'") == 2

    db.execute("ALTER WAREHOUSE narrow SET MAX_CONCURRENCY_LEVEL = 2")
    wait_for_rows(db, LOAD, [(2, 1)])
    db.execute("DELETE FROM gate")
    wait_for_rows(db, "SELECT count(*) FROM a, b, c", [(8,)])
    assert db.value("""
        SELECT count(*) FROM dynamic_table.refresh_history
        WHERE state_message LIKE '%%wait for a worker%%'""")
    used = db.value("SELECT time_used FROM dynamic_table.warehouses WHERE name = 'narrow'")
    assert used >= history(db, "a", "duration", "rows_inserted > 0")[0][0] > timedelta(0)


def test_higher_priority_goes_first(new_server):
    with client.connect(new_server({"dynamic_table.max_workers": "1"})) as db:
        create_gated_copy(db)
        db.execute("CREATE TABLE other (n int)")

        # By their deadlines, they would go in the opposite order.
        for table, priority, lag in [("low", -1, 10), ("middle", 0, 100), ("high", 1, 300)]:
            db.execute(f"CREATE WAREHOUSE {table} PRIORITY = {priority}")
            options = f"TARGET_LAG = '{lag} ms' WAREHOUSE = {table}"
            db.execute(f"CREATE DYNAMIC TABLE {table} {options} AS TABLE other")
        stall_refresh(db)
        db.execute("INSERT INTO other VALUES (1)")
        wait_for_rows(db, "SELECT sum(queued) FROM dynamic_table.warehouses", [(3,)])
        db.execute("DELETE FROM gate")
        order = """
            SELECT name FROM dynamic_table.refresh_history
            WHERE rows_inserted = 1 ORDER BY refresh_start_time"""
        wait_for_rows(db, order, [("copy",), ("high",), ("middle",), ("low",)])


def test_settings_apply_to_each_table_of_a_pipeline(db):
    db.execute("CREATE WAREHOUSE big WORK_MEM = '77MB' PARALLEL_WORKERS = 5")
    db.execute("CREATE WAREHOUSE first WORK_MEM = '99MB'")
    settings = (
        "current_setting('work_mem') AS m, current_setting('max_parallel_workers_per_gather')"
    )
    db.execute(f"""
        CREATE DYNAMIC TABLE tuned {FAST} WAREHOUSE = big INITIALIZATION_WAREHOUSE = first
        AS SELECT {settings}""")
    db.execute(f"CREATE DYNAMIC TABLE usual {FAST} AS SELECT {settings} FROM tuned")
    wait_for_refreshes(db, "usual")
    assert db.rows("TABLE tuned UNION ALL TABLE usual") == [("77MB", "5"), ("4MB", "2")]
    assert db.value("SELECT refreshes FROM dynamic_table.warehouses WHERE name = 'first'") == 1


def test_timeout_fails_the_refresh(db):
    db.execute("CREATE WAREHOUSE hasty")
    create_gated_copy(db, f"{FAST} WAREHOUSE = hasty")
    db.execute("ALTER WAREHOUSE hasty SET STATEMENT_TIMEOUT = '100 ms'")
    db.execute("INSERT INTO gate DEFAULT VALUES; INSERT INTO source VALUES (0)")
    assert wait_for_state(db, "copy", "FAILED", "state_code, state_message") == (
        "57014",
        'the refresh exceeded the statement timeout of warehouse "hasty"',
    )
    db.execute("DELETE FROM gate; ALTER WAREHOUSE hasty UNSET STATEMENT_TIMEOUT")
    assert_follows(db)


def test_suspended_warehouse_refreshes_nothing(db):
    db.execute("CREATE WAREHOUSE paused")
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE held {FAST} WAREHOUSE = paused AS TABLE source")
    db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS TABLE held")
    db.execute("ALTER WAREHOUSE paused SUSPEND")
    wait_for_refreshes(db, "copy")
    assert_follows(db)
    wait_for_refreshes(db, "copy")
    assert db.rows("TABLE held UNION ALL TABLE consumer") == []
    assert status(db, "held", "scheduling_reason") == 'warehouse "paused" is suspended'

    # With nothing left to schedule, the scheduler exits.
    db.execute("DROP TABLE copy")
    db.execute("ALTER WAREHOUSE paused RESUME")
    wait_for_rows(db, "TABLE consumer", [(1,)])


def test_owner_must_keep_the_usage_privilege(db):
    role = f"{db.info.dbname}_owner"
    db.execute(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}")
    db.execute(f"CREATE WAREHOUSE guarded; GRANT USAGE ON WAREHOUSE guarded TO ROLE {role}")
    db.execute(f"SET ROLE {role}")
    create_copy(db, f"{FAST} WAREHOUSE = guarded")
    assert_follows(db)
    db.execute(f"RESET ROLE; REVOKE USAGE ON WAREHOUSE guarded FROM {role}")
    assert wait_for_state(db, "copy", "FAILED", "state_code") == ("42501",)
    db.execute("DROP WAREHOUSE guarded")
    assert_follows(db)


def test_warehouses_are_dumped(server, db):
    db.execute("CREATE WAREHOUSE kept PRIORITY = 3 WORK_MEM = '1GB' COMMENT = 'it''s kept'")
    db.execute("ALTER WAREHOUSE kept SUSPEND; GRANT USAGE ON WAREHOUSE kept TO PUBLIC")
    db.execute("ALTER WAREHOUSE default SET MAX_CONCURRENCY_LEVEL = 1")
    with restored_copy(server, db, [["--schema-only"]]) as restored:
        for query in ["SHOW WAREHOUSES", "SELECT srvacl::text FROM pg_foreign_server ORDER BY 1"]:
            assert restored.rows(query) == db.rows(query)
        assert len(restored.rows("SHOW WAREHOUSES")) == 2
