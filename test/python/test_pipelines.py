"""Which refreshes run together, side by side, or not at all."""

import threading
from datetime import timedelta

import client
from client import wait_until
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

RUNNING = "SELECT name FROM dynamic_table.progress WHERE phase = 'applying changes' ORDER BY 1"


def test_independent_tables_refresh_in_parallel(db):
    create_gated_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE twin {FAST} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE free {FAST} AS SELECT n FROM source")
    add_gate(db, "twin")
    stall_refresh(db)
    wait_for_rows(db, RUNNING, [("copy",), ("twin",)])
    db.execute("INSERT INTO source VALUES (1)")
    wait_for_rows(db, "TABLE free ORDER BY n", [(0,), (1,)])
    db.execute("DELETE FROM gate")


def test_slow_consumer_leaves_its_upstream_free(db):
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE twin {FAST} AS SELECT n FROM source")
    db.execute(f"CREATE DYNAMIC TABLE slow {FAST} AS SELECT n FROM copy JOIN twin USING (n)")
    add_gate(db, "slow")
    stall_refresh(db)
    [(instant,)] = history(db, "slow", "data_timestamp", "state = 'EXECUTING'")

    assert_follows(db)
    wait_for_rows(db, "SELECT count(*) FROM twin", [(2,)])
    db.execute("DELETE FROM gate")
    wait_for_rows(db, "SELECT count(*) FROM slow", [(2,)])

    # It reflects the instant that it began with, although its inputs had moved on by its end.
    assert history(db, "slow", "rows_inserted", f"data_timestamp = '{instant}'") == [(1,)]


def test_consumer_of_a_base_table_says_that_it_holds_its_upstream(db):
    create_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE slow {FAST} AS SELECT n FROM copy JOIN source USING (n)")
    add_gate(db, "slow")
    stall_refresh(db)
    waiting = "state = 'SKIPPED' AND state_message LIKE '%another table in its pipeline'"
    wait_until(lambda: history(db, "copy", "state", waiting), "the upstream to report the wait")
    db.execute("DELETE FROM gate")
    assert_follows(db)
    assert history(db, "copy", "state", "state_message LIKE 'missed%in its pipeline'")


def test_refreshes_do_not_pile_up(db):
    create_gated_copy(db)
    stall_refresh(db)
    several = "state = 'SKIPPED' AND action_reason LIKE '% in a row were skipped'"
    skipped = wait_until(lambda: history(db, "copy", "state_message", several), "skipped ticks")
    assert skipped[-1] == ("the previous refresh is still running",)
    assert db.rows(
        "SELECT name, refresh_action, rows_processed > 0 FROM dynamic_table.progress"
    ) == [("copy", "INCREMENTAL", True)]

    db.execute("DELETE FROM gate")
    wait_for_rows(db, "TABLE copy", [(0,)])
    [(code, message)] = history(db, "copy", "state_code, state_message", "rows_inserted = 1")
    assert code == "01000" and message.startswith("missed the target lag")
    assert status(db, "copy", "maximum_lag") > timedelta(milliseconds=200)
    assert status(db, "copy", "mean_lag < maximum_lag AND time_above_target_lag > '150 ms'")
    assert 0 < status(db, "copy", "time_within_target_lag_ratio") < 1


def test_consumers_share_a_refresh_of_their_upstream(db):
    """A loaded machine makes refreshes later, or earlier by no more than these bounds allow."""
    db.execute("CREATE DYNAMIC TABLE clock TARGET_LAG = DOWNSTREAM AS SELECT random() AS n")
    with db.transaction():
        for number in range(8):
            db.execute(f"CREATE DYNAMIC TABLE c{number} TARGET_LAG = '1 second' AS TABLE clock")
    wait_for_refreshes(db, "c0", 4)

    def instants(table):
        done = "state = 'SUCCEEDED' AND refresh_trigger = 'SCHEDULED'"
        return [instant for (instant,) in history(db, table, "data_timestamp", done)]

    own = instants("c0")
    assert (own[-1] - own[0]) / (len(own) - 1) >= timedelta(milliseconds=250)
    assert set(own) <= set(instants("clock"))
    assert len(instants("clock")) < 4 * len(own)


def test_inherited_instant_is_one_instant_under_writers_and_manual_refreshes(db, connect):
    """No table below the first two reads a base table, and each arm has a lag of its own."""
    db.execute("CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(1, 2) id")
    for table, lag, query in [
        ("credit", 10, "SELECT balance FROM accounts WHERE id = 1"),
        ("debit", 17, "SELECT balance FROM accounts WHERE id = 2"),
        ("relay", 13, "TABLE debit"),
        ("books", 20, "SELECT c.balance, c.balance + r.balance AS gap FROM credit c, relay r"),
        (
            "audit",
            30,
            "SELECT b.balance, gap, b.balance + d.balance AS drift FROM books b, debit d",
        ),
    ]:
        db.execute(f"CREATE DYNAMIC TABLE {table} TARGET_LAG = '{lag} ms' AS {query}")

    done = threading.Event()

    def repeat(session, statement, pause):
        while not done.wait(pause):
            session.execute(statement)

    threads = [
        threading.Thread(target=repeat, args=(connect(), statement, pause))
        for statement, pause in [
            ("UPDATE accounts SET balance = balance + 2 * id - 3", 0),
            ("ALTER DYNAMIC TABLE credit REFRESH", 0.02),
        ]
    ]
    seen = set()
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: seen.update(db.rows("TABLE audit")) or len(seen) > 60, "60 refreshes")
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert {row[1:] for row in seen} == {(0, 0)}


def test_log_is_pruned_after_its_consumers_refreshed_side_by_side(db):
    create_gated_copy(db)
    db.execute(f"CREATE DYNAMIC TABLE twin {FAST} AS SELECT n FROM source")
    add_gate(db, "twin")
    stall_refresh(db)
    wait_for_rows(db, RUNNING, [("copy",), ("twin",)])
    assert db.value("SELECT pending_rows FROM dynamic_table.change_logs") == 1
    db.execute("DELETE FROM gate")
    log = db.value("SELECT log::regclass::text FROM dynamic_table_internal.logs")
    wait_for_rows(db, f"SELECT count(*) FROM {log}", [(0,)])
    assert db.value("SELECT pending_rows FROM dynamic_table.change_logs") == 0


def test_scheduler_refreshes_by_itself_without_workers(new_server):
    with client.connect(new_server({"dynamic_table.max_workers": "0"})) as db:
        create_gated_copy(db)
        db.execute(f"CREATE DYNAMIC TABLE consumer {FAST} AS TABLE copy")
        pid = stall_refresh(db)
        role = db.value("SELECT backend_type FROM pg_stat_activity WHERE pid = %s", pid)
        assert role == "dynamic_table scheduler"
        db.execute("SELECT pg_cancel_backend(%s)", [pid])
        wait_for_state(db, "copy", "CANCELLED")
        db.execute("DELETE FROM gate")
        wait_for_rows(db, "TABLE consumer", [(0,)])


def test_diamond_shows_one_instant_under_a_writer(db, connect):
    db.execute("CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(1, 10) id")
    for table, parity in [("even", 0), ("odd", 1)]:
        db.execute(f"""
            CREATE DYNAMIC TABLE {table} TARGET_LAG = '{10 + 7 * parity} ms'
            AS SELECT sum(balance) AS total FROM accounts WHERE id % 2 = {parity}""")
    db.execute("""
        CREATE DYNAMIC TABLE books TARGET_LAG = '25 ms' AS
        SELECT even.total AS moved, even.total + odd.total AS imbalance,
               even.total - account.balance AS drift
        FROM even, odd, accounts account WHERE account.id = 2""")

    writer, done = connect(), threading.Event()

    def transfer():
        while not done.is_set():
            writer.execute("UPDATE accounts SET balance = balance + 2 * id - 3 WHERE id <= 2")

    seen = set()
    thread = threading.Thread(target=transfer)
    thread.start()
    try:
        wait_until(lambda: seen.update(db.rows("TABLE books")) or len(seen) > 50, "50 refreshes")
    finally:
        done.set()
        thread.join()
    assert {row[1:] for row in seen} == {(0, 0)}
