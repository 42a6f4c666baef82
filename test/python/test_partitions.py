"""Partitions and inheritance children come and go without a rebuild."""

import random

import psycopg
import pytest

from client import connect as connect_to
from refreshing import create_incremental, refresh
from waiting import Beside

CREATE = "CREATE TABLE new PARTITION OF p FOR VALUES IN (2)"
ATTACH = "ALTER TABLE p ATTACH PARTITION new FOR VALUES IN (2)"
DETACH = "ALTER TABLE p DETACH PARTITION new"
INSERT = "INSERT INTO p VALUES (2, 'new')"
REORDERED = "CREATE TABLE new (v text, k int)"
FILL = "INSERT INTO new (k, v) VALUES (2, 'early')"
REFRESH = "SELECT dynamic_table.refresh('d')"
LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, {}) i)"
KEPT = "SELECT count(*) FROM pg_class WHERE relname LIKE 'dt%%kept%%'"
TRIGGERS = "SELECT count(*) FROM pg_trigger WHERE tgrelid = %s::regclass"


@pytest.fixture(autouse=True)
def tables(db):
    db.execute("""
        CREATE TABLE p (k int, v text) PARTITION BY LIST (k);
        CREATE TABLE old PARTITION OF p FOR VALUES IN (1);
        INSERT INTO p VALUES (1, 'old')""")
    create_incremental(db, "d", "TABLE p")
    create_incremental(db, "other", "TABLE p")


def check(db, action):
    assert refresh(db, "d") == action
    assert db.rows_that_differ("d", "TABLE p") == 0


@pytest.mark.parametrize("together", [False, True], ids=["apart", "one transaction"])
@pytest.mark.parametrize(
    "steps",
    [
        [CREATE],
        [REORDERED, ATTACH],
        [f"{CREATE} PARTITION BY LIST (v)", "CREATE TABLE leaf PARTITION OF new DEFAULT"],
        [f"{REORDERED} PARTITION BY LIST (v)", "CREATE TABLE l PARTITION OF new DEFAULT", ATTACH],
        [CREATE, INSERT, "DROP TABLE new", CREATE],
        ["CREATE SCHEMA s CREATE TABLE new PARTITION OF public.p FOR VALUES IN (2)"],
    ],
    ids=["create", "attach", "two levels", "attach two levels", "replaced", "in a schema"],
)
def test_an_empty_partition_keeps_the_position(db, steps, together):
    db.execute("BEGIN" if together else "SELECT")
    for step in [*steps, INSERT]:
        db.execute(step)
    check(db, "INCREMENTAL")
    db.execute("UPDATE p SET v = 'changed'")
    check(db, "INCREMENTAL")
    db.execute("COMMIT" if together else "SELECT")
    check(db, "NO_DATA")


KNOWN = [CREATE, INSERT, REFRESH]
MOVES = {
    "attached": [REORDERED, FILL, ATTACH, INSERT],
    "detached": [*KNOWN, INSERT, DETACH],
    "dropped": [*KNOWN, INSERT, "DROP TABLE new"],
    "truncated": [*KNOWN, INSERT, "TRUNCATE new", FILL],
    "truncated twice": [*KNOWN, "TRUNCATE new", FILL, "TRUNCATE new", INSERT, INSERT],
    "all truncated": [*KNOWN, "TRUNCATE new, old"],
    "written away": [*KNOWN, DETACH, "UPDATE new SET k = 7", FILL],
    "truncated away": [*KNOWN, DETACH, "TRUNCATE new", FILL],
    "dropped away": [*KNOWN, DETACH, FILL, "DROP TABLE new"],
    "reloaded": [*KNOWN, DETACH, "TRUNCATE new", FILL, ATTACH],
    "back after a refresh": [*KNOWN, DETACH, REFRESH, FILL, ATTACH],
    "replaced": [*KNOWN, "DROP TABLE new", REORDERED, FILL, ATTACH],
    "came and went": [REORDERED, FILL, ATTACH, INSERT, DETACH, "DELETE FROM old"],
    "cascade": [
        *KNOWN,
        "CREATE SCHEMA s",
        "ALTER TABLE new SET SCHEMA s",
        "DROP SCHEMA s CASCADE",
    ],
    "default": [
        "CREATE TABLE rest PARTITION OF p DEFAULT",
        INSERT,
        REFRESH,
        "DELETE FROM rest",
        CREATE,
        "INSERT INTO p VALUES (3, 'odd')",
        REFRESH,
        "DROP TABLE rest",
    ],
    "two levels": [
        f"{REORDERED} PARTITION BY HASH (v)",
        "CREATE TABLE h0 PARTITION OF new FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
        "CREATE TABLE h1 PARTITION OF new FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        "INSERT INTO new SELECT i::text, 2 FROM generate_series(1, 9) i",
        ATTACH,
        REFRESH,
        "TRUNCATE h0",
        DETACH,
        "DROP TABLE h1",
    ],
    "old rows lack a column": [
        "CREATE TABLE new (gone int8, k int)",
        "INSERT INTO new VALUES (1, 2)",
        "ALTER TABLE new DROP gone, ADD v text DEFAULT 'missing'",
        ATTACH,
        REFRESH,
        "DROP TABLE new",
    ],
}


@pytest.mark.parametrize("together", [False, True], ids=["apart", "one transaction"])
@pytest.mark.parametrize("steps", MOVES.values(), ids=MOVES)
def test_rows_come_and_go_with_a_partition(db, steps, together):
    first = steps.index(REFRESH) + 1 if REFRESH in steps else 0
    for step in [*steps[:first], "BEGIN" if together else "SELECT", *steps[first:]]:
        db.execute(step)
    check(db, "INCREMENTAL")
    db.execute("COMMIT" if together else "SELECT")
    assert refresh(db, "other") in ("INCREMENTAL", "NO_DATA")
    assert db.rows_that_differ("other", "TABLE p") == 0
    check(db, "NO_DATA")
    assert db.value(KEPT) == 0


@pytest.mark.parametrize(
    "removal", ["DROP TABLE old", "TRUNCATE old", DETACH.replace("new", "old")]
)
def test_a_rollback_leaves_the_partition_whole(db, removal):
    db.execute(f"INSERT INTO p VALUES (1, {LARGE.format(500)})")
    for rollback in ("ROLLBACK", "ROLLBACK TO s; COMMIT"):
        db.execute(f"BEGIN; SAVEPOINT s; {removal}; {REFRESH}; {rollback}")
    db.execute("CHECKPOINT")
    assert db.value("SELECT sum(length(v || '')) FROM p") == 16003
    check(db, "INCREMENTAL")
    assert db.value(KEPT) == 0


@pytest.mark.parametrize("size", [10, 500], ids=["inline", "out of line"])
@pytest.mark.parametrize("removal", ["DROP TABLE new", "TRUNCATE new", DETACH])
def test_the_log_refers_to_a_large_value_that_went(db, removal, size):
    db.execute(f"""
        CREATE TABLE new PARTITION OF p FOR VALUES IN (2, 3);
        INSERT INTO p VALUES (2, {LARGE.format(size)}), (2, 'x' || {LARGE.format(size)})""")
    check(db, "INCREMENTAL")
    db.execute(f"UPDATE new SET k = 3; {removal}; ANALYZE")
    check(db, "INCREMENTAL")


def test_what_is_kept_goes_when_the_last_consumer_has_read_it(db):
    db.execute(f"{CREATE}; {INSERT}; {REFRESH}; SELECT dynamic_table.refresh('other')")
    path = db.value("SELECT pg_relation_filepath('old')")
    size = f"SELECT coalesce((pg_stat_file('{path}', true)).size, 0)"
    db.execute(f"DROP TABLE old; {DETACH}")
    check(db, "INCREMENTAL")
    assert db.value(size) > 0 and db.value(TRIGGERS, "new") > 0
    assert db.value("SELECT kept_bytes FROM dynamic_table.change_logs") == db.value(size)
    assert refresh(db, "other") == "INCREMENTAL"
    assert db.value(size) == db.value(KEPT) == db.value(TRIGGERS, "new") == 0


@pytest.mark.parametrize(
    "drop", ["TABLE d, other", "TABLE p CASCADE", "EXTENSION dynamic_table CASCADE"]
)
def test_what_is_kept_goes_with_the_log(db, drop):
    db.execute(f"{CREATE}; {INSERT}; DROP TABLE old")
    assert db.value(KEPT) == 1
    db.execute(f"DROP {drop}")
    assert db.value(KEPT) == 0


@pytest.mark.parametrize("has_stream", [False, True])
def test_only_a_stream_holds_up_the_drop_of_a_tablespace(db, has_stream):
    name = f"space_of_{db.value('SELECT current_database()')}"
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute(f"CREATE TABLESPACE {name} LOCATION ''")
    db.execute(f"ALTER TABLE old SET TABLESPACE {name}")
    if has_stream:
        db.execute("CREATE STREAM s ON TABLE p")
    db.execute("DROP TABLE old")
    if has_stream:
        check(db, "INCREMENTAL")
        db.execute("SELECT dynamic_table.refresh('other'); CREATE TABLE sink AS TABLE s")
        assert changes(db, "sink") == [(1, "old", "DELETE")]
    db.execute(f"DROP TABLESPACE {name}")
    check(db, "NO_DATA" if has_stream else "REINITIALIZE")


def test_two_logs_share_a_kept_file(db):
    db.execute(f"""{CREATE} PARTITION BY LIST (v);
        CREATE TABLE leaf PARTITION OF new DEFAULT; {INSERT}; {REFRESH}""")
    create_incremental(db, "below", "TABLE new")
    db.execute("DROP TABLE leaf")
    assert [refresh(db, name) for name in ("below", "d")] == ["INCREMENTAL"] * 2
    assert db.rows("TABLE below") == [] and db.rows("TABLE d") == [(1, "old")]


def test_a_consumer_that_is_far_behind_has_no_more_kept_for_it(db):
    db.execute(f"""{CREATE}; INSERT INTO p SELECT 2, 'x' FROM generate_series(1, 40000);
        {REFRESH}; SET dynamic_table.max_log_size = '1MB'""")
    db.execute("DROP TABLE new")
    db.execute("DROP TABLE old")
    assert db.value(KEPT) == 1
    check(db, "REINITIALIZE")


@pytest.mark.parametrize(
    "steps",
    [
        [CREATE, "ALTER TABLE new DISABLE TRIGGER ALL", INSERT],
        [*KNOWN, DETACH, "ALTER TABLE new DISABLE TRIGGER ALL", "DELETE FROM new"],
        [*KNOWN, DETACH, "ALTER TABLE new ALTER v TYPE text USING upper(v)"],
        [*KNOWN, DETACH, "ALTER TABLE new DROP v"],
        [*KNOWN, "DROP TABLE new", "VACUUM FULL"],
        [*KNOWN, "ALTER TABLE new SET UNLOGGED", REFRESH, "DROP TABLE new"],
        [*KNOWN, "TRUNCATE p"],
    ],
    ids=["disabled", "disabled away", "rewritten", "narrowed", "vacuumed", "unlogged", "all"],
)
def test_changes_that_may_have_been_missed_lead_to_a_rebuild(db, steps):
    for step in steps:
        db.execute(step)
    check(db, "REINITIALIZE")
    db.execute("INSERT INTO p VALUES (1, 'later')")
    check(db, "INCREMENTAL")


def test_children_come_and_go(db):
    db.execute("""
        CREATE TABLE h (k int, v text); CREATE TABLE second (k int);
        CREATE TABLE loose (extra int, v text, k int); INSERT INTO loose VALUES (0, 'loose', 1);
        CREATE TABLE below () INHERITS (loose); INSERT INTO below VALUES (0, 'below', 2)""")
    create_incremental(db, "e", "TABLE h")
    for step in [
        "CREATE TABLE child () INHERITS (second, h); INSERT INTO child VALUES (3, 'child')",
        "ALTER TABLE loose INHERIT h",
        "ALTER TABLE below INHERIT h; ALTER TABLE child NO INHERIT second; DELETE FROM child",
        "ALTER TABLE loose NO INHERIT h; UPDATE loose SET v = 'changed'",
        "TRUNCATE below; INSERT INTO below VALUES (0, 'again', 4)",
        "DROP TABLE loose CASCADE",
    ]:
        db.execute(step)
        assert refresh(db, "e") == "INCREMENTAL", step
        assert db.rows_that_differ("e", "TABLE h") == 0


@pytest.mark.parametrize("ending", ["finishes", "is finalized"])
def test_a_refresh_in_the_middle_of_a_concurrent_detach(db, connect, ending):
    db.execute(f"{CREATE}; {INSERT}; {REFRESH}")
    writer, detacher = connect(), connect()
    writer.execute(f"BEGIN; {INSERT}")
    if ending == "finishes":
        with Beside(detacher, f"{DETACH} CONCURRENTLY") as detaching:
            detaching.wait_until_blocked(db)
            check(db, "INCREMENTAL")
            writer.execute("COMMIT")
    else:
        detacher.execute("SET lock_timeout = '50ms'")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            detacher.execute(f"{DETACH} CONCURRENTLY")
        writer.execute("COMMIT")
        check(db, "INCREMENTAL")
        db.execute(f"{DETACH} FINALIZE")
    assert refresh(db, "other") != "REINITIALIZE"
    assert db.rows("TABLE other") == [(1, "old")]
    db.execute("INSERT INTO p VALUES (1, 'later')")
    check(db, "INCREMENTAL")
    assert db.value(TRIGGERS, "new") == 0


@pytest.mark.parametrize("ddl", [ATTACH, "TRUNCATE old"])
def test_ddl_takes_rows_that_the_transactions_snapshot_does_not_see(db, connect, ddl):
    db.execute(f"{REORDERED}; {FILL}")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE d")
    connect().execute(f"{FILL}; INSERT INTO old VALUES (1, 'unseen')")
    db.execute(f"{ddl}; {REFRESH}; COMMIT; {REFRESH}")
    assert db.rows_that_differ("d", "TABLE p") == 0


@pytest.mark.parametrize("kind", ["child", "lower level"])
def test_a_table_comes_back_with_rows_that_the_snapshot_does_not_see(db, connect, kind):
    if kind == "child":
        db.execute("CREATE TABLE h (k int, v text); CREATE TABLE new () INHERITS (h)")
        query, leave, join = "TABLE h", "ALTER TABLE new NO INHERIT h", "ALTER TABLE new INHERIT h"
    else:
        db.execute(f"{CREATE} PARTITION BY LIST (v); CREATE TABLE leaf PARTITION OF new DEFAULT")
        query, leave, join = "TABLE p", DETACH, ATTACH
    db.execute(FILL)
    create_incremental(db, "e", query)
    db.execute(leave)
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE e")
    connect().execute(FILL)
    db.execute(f"{join}; SELECT dynamic_table.refresh('e'); COMMIT")
    refresh(db, "e")
    assert db.rows_that_differ("e", query) == 0


def test_a_type_in_the_constraint_of_a_dropped_partition_is_dropped(db):
    db.execute("CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE h (k int, s e)")
    db.execute("""CREATE TABLE child (CHECK (s IN ('a', 'b'))) INHERITS (h);
        INSERT INTO child VALUES (1, 'a')""")
    create_incremental(db, "positive", "SELECT k FROM h WHERE k > 0")
    db.execute("DROP TABLE child")
    db.execute("DROP TYPE e CASCADE")
    assert refresh(db, "positive") == "INCREMENTAL"
    assert db.rows("TABLE positive") == []


def test_dropping_the_source_waits_for_a_kept_file_that_is_busy(db, connect):
    db.execute("DROP TABLE old")
    kept = db.value("SELECT oid::regclass::text FROM pg_class WHERE relname LIKE 'dt%%kept'")
    dropper = connect()
    db.execute(f"BEGIN; ANALYZE {kept}")
    with Beside(dropper, "DROP TABLE p CASCADE") as dropping:
        dropping.wait_until_blocked(db)
        db.execute("COMMIT")
    assert db.value(KEPT) == 0


def test_a_kept_file_goes_with_a_log_that_has_lost_its_dependency(db):
    """That is how pg_upgrade leaves them."""
    db.execute("DROP TABLE old")
    db.execute("""DELETE FROM pg_depend USING pg_class c WHERE c.oid = refobjid
        AND relname LIKE 'dt%%kept' AND classid = 'pg_class'::regclass AND deptype = 'n'""")
    db.execute("DROP TABLE d, other")
    assert db.value(KEPT) == 0


def test_without_the_library_and_through_a_crash(new_server):
    server = new_server({"wal_level": "minimal", "max_wal_senders": "0"}, preload=False)
    with connect_to(server) as db:
        db.execute(f"""
            CREATE TABLE p (k int, v text) PARTITION BY LIST (k); {CREATE};
            CREATE TABLE old PARTITION OF p FOR VALUES IN (1);
            INSERT INTO p VALUES (1, {LARGE.format(500)}), (2, 'new');
            SELECT dynamic_table.execute('CREATE DYNAMIC TABLE d SCHEDULER = DISABLE
                REFRESH_MODE = INCREMENTAL AS TABLE p')""")
    for statement in ("TRUNCATE new", "DROP TABLE old"):
        with connect_to(server) as db:
            db.execute(statement)
    server.crash_restart()
    with connect_to(server) as db:
        check(db, "INCREMENTAL")


def changes(db, stream="s"):
    return db.rows(f'SELECT k, v, "metadata$action" FROM {stream} ORDER BY 1, 2')


@pytest.mark.parametrize(
    "removal", ["DROP TABLE old", "TRUNCATE old", DETACH.replace("new", "old")]
)
def test_a_stream_delivers_the_rows(db, connect, removal):
    db.execute("CREATE STREAM s ON TABLE p")
    db.execute("CREATE STREAM a ON TABLE p APPEND_ONLY = TRUE")
    db.execute(f"{REORDERED}; {FILL}; {ATTACH}; {INSERT}; INSERT INTO p VALUES (1, 'brief')")
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute(removal)
    if "DETACH" in removal:
        db.execute("INSERT INTO old VALUES (1, 'away')")
    came = [(2, "early", "INSERT"), (2, "new", "INSERT")]
    assert changes(db) == [(1, "old", "DELETE"), *came]
    assert changes(db, "a") == changes(reader) == [(1, "brief", "INSERT"), *came]
    db.execute("DELETE FROM new")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="stale"):
        changes(db, "a")


AFTER_LEAVING = {
    "written": "UPDATE old SET k = 5",
    "widened": "ALTER TABLE old ALTER k TYPE int8; INSERT INTO old VALUES (1, 'away')",
    "retyped": "ALTER TABLE old ALTER v TYPE int USING 1",
    "narrowed": "ALTER TABLE old DROP v",
    "disabled": "ALTER TABLE old DISABLE TRIGGER ALL",
    "unlogged": "ALTER TABLE old SET UNLOGGED; ALTER TABLE old SET LOGGED",
}


@pytest.mark.parametrize("change", AFTER_LEAVING.values(), ids=AFTER_LEAVING)
def test_a_table_that_left_disturbs_only_those_who_need_its_rows(db, change):
    db.execute("CREATE STREAM early ON TABLE p")
    db.execute("ALTER TABLE p DETACH PARTITION old")
    db.execute("CREATE STREAM s ON TABLE p")
    check(db, "INCREMENTAL")
    db.execute(f"{change}; {CREATE}; {INSERT}")
    check(db, "INCREMENTAL")
    assert changes(db) == [(2, "new", "INSERT")]
    refresh(db, "other")
    assert db.rows("TABLE other") == [(2, "new")]
    if change == AFTER_LEAVING["written"]:
        assert changes(db, "early") == [(1, "old", "DELETE"), (2, "new", "INSERT")]
    else:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="stale"):
            changes(db, "early")


def test_a_table_that_left_lacks_columns_that_were_captured_later(db):
    db.execute("DROP TABLE d, other")
    create_incremental(db, "narrow", "SELECT v FROM p")
    db.execute("ALTER TABLE p DETACH PARTITION old")
    db.execute("CREATE STREAM s ON TABLE p")
    db.execute(f"INSERT INTO old VALUES (1, 'away'); {CREATE}; {INSERT}")
    assert changes(db) == [(2, "new", "INSERT")]
    assert refresh(db, "narrow") == "INCREMENTAL"
    assert db.rows("TABLE narrow") == [("new",)]


def test_a_fresh_read_sees_partitions_come_and_go(db):
    db.execute(f"{REORDERED}; {FILL}; {ATTACH}; {INSERT}; DROP TABLE old")
    db.execute("SET dynamic_table.max_staleness = 0")
    assert db.rows("TABLE d ORDER BY v") == [(2, "early"), (2, "new")]


def test_a_refresh_does_not_hold_up_an_attachment(db, connect):
    db.execute(f"{REORDERED}; INSERT INTO p VALUES (1, 'more')")
    refresher = connect()
    refresher.execute("BEGIN")
    refresh(refresher, "d")
    db.execute(f"SET lock_timeout = '2s'; {ATTACH}; {INSERT}")
    refresher.execute("COMMIT")
    check(db, "INCREMENTAL")


def test_random_comings_and_goings(db):
    rng = random.Random(1)
    attached = {}
    actions = set()
    for _ in range(400):
        k = rng.randrange(2, 5)
        write = f"INSERT INTO t{k} VALUES ({k}, '{rng.random()}')"
        if k not in attached:
            db.execute(f"CREATE TABLE t{k} (LIKE p)")
            attached[k] = False
        step = rng.choice(["move", "move", "write", "write", "truncate", "drop", "d", "other"])
        if step == "move":
            verb = f"ATTACH PARTITION t{k} FOR VALUES IN ({k})"
            db.execute(f"ALTER TABLE p {f'DETACH PARTITION t{k}' if attached[k] else verb}")
            attached[k] = not attached[k]
        elif step == "write":
            db.execute(write)
        elif step == "truncate":
            db.execute(f"TRUNCATE t{k}")
        elif step == "drop":
            db.execute(f"DROP TABLE t{k}")
            del attached[k]
        else:
            actions.add(refresh(db, step))
            assert db.rows_that_differ(step, "TABLE p") == 0
    assert actions == {"NO_DATA", "INCREMENTAL"}


def test_the_sources_owner_needs_no_privilege_for_it(db, role):
    loader = role("loader")
    db.execute(f"ALTER TABLE p OWNER TO {loader.name}")
    db.execute(f"ALTER TABLE old OWNER TO {loader.name}")
    loader.execute(f"{CREATE}; {INSERT}; DROP TABLE old")
    check(db, "INCREMENTAL")
