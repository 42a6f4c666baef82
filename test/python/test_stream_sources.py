"""Whatever happens to its table, a stream delivers the changes or is stale, and fails no DDL."""

from contextlib import closing

import pytest
from psycopg import errors

import client
from dumps import restored_copy
from problems import column_of, mend, problems
from server import Server
from streaming import CONSUME, SETUP, assert_stale, consume, pending

LARGE = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, {}) g)"
TOTALS = "SELECT v, count(*) AS n FROM t GROUP BY v"


@pytest.fixture
def db(db):
    db.execute(SETUP)
    db.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return db


def columns(db, stream="s"):
    return [column.name for column in db.execute(f"TABLE {stream}").description]


def test_columns_come_and_go(db):
    db.execute(
        "ALTER TABLE t ADD n int DEFAULT 7, ADD m varchar(3); ALTER TABLE t ALTER n SET DEFAULT 8"
    )
    db.execute("UPDATE t SET m = 'x' WHERE id = 1; INSERT INTO t VALUES (3)")
    db.execute("VACUUM FULL t")
    assert columns(db)[:5] == ["id", "v", "n", "m", "metadata$action"]
    assert consume(db, "id, n, m") == [("+", 1, 7, "x"), ("+", 2, 7, None), ("+", 3, 8, None)]

    db.execute("UPDATE t SET v = 'gone' WHERE id = 1; UPDATE t SET n = 0 WHERE id = 2")
    db.execute("ALTER TABLE t DROP v, ALTER m TYPE text; ALTER TABLE t RENAME n TO k")
    db.execute("UPDATE t SET m = 'longer' WHERE id = 2")
    assert columns(db)[:4] == ["id", "k", "m", "metadata$action"]
    db.execute("BEGIN")
    assert consume(db, "id, k, m") == [("<", 2, 7, None), (">", 2, 0, "longer")]
    db.execute("ALTER TABLE t DROP k, ADD z text DEFAULT 'z'")
    assert pending(db, "m, z") == [("<", None, "z"), (">", "longer", "z")]
    db.execute("DELETE FROM t WHERE id = 3; COMMIT")
    assert pending(db, "id, z") == [("-", 3, "z")]
    assert db.notices == []


def test_a_view_of_the_stream_blocks_no_migration(db):
    db.execute("CREATE VIEW over AS TABLE s; ALTER TABLE t ADD n int; ALTER TABLE t DROP v")
    assert pending(db, "id, n") == [("+", 1, None), ("+", 2, None)]
    with pytest.raises(errors.UndefinedColumn, match='"v" of stream "s"'):
        db.execute("TABLE over")
    db.execute("DROP VIEW over; CREATE OR REPLACE STREAM s ON TABLE t AT (STREAM => 's')")
    assert columns(db)[:3] == ["id", "n", "metadata$action"] and len(pending(db, "id")) == 2


def test_renames_and_maintenance(db):
    db.execute("CREATE SCHEMA a; ALTER TABLE t RENAME TO u; ALTER TABLE u SET SCHEMA a")
    db.execute('ALTER SCHEMA a RENAME TO "B.c"')
    db.execute(
        'CREATE TABLE t (); CLUSTER "B.c".u USING t_pkey; ALTER TABLE "B.c".u ADD CHECK (id > 0)'
    )
    assert len(pending(db)) == 2
    assert db.value("SELECT dynamic_table.get_ddl('s')").endswith('ON TABLE "B.c".u;')


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("TRUNCATE t", "was truncated"),
        ("ALTER TABLE t ALTER id TYPE bigint", 'type of column "id"'),
        ("ALTER TABLE t ALTER v TYPE text USING upper(v)", "was rewritten"),
        ("ALTER TABLE t ADD n serial", "with a value for each row"),
        ("ALTER TABLE t DROP v, ADD v text", "was replaced"),
        ("ALTER TABLE t DISABLE TRIGGER ALL; ALTER TABLE t ENABLE TRIGGER ALL", "was disabled"),
        ("ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED", "was unlogged"),
        ("CREATE UNLOGGED TABLE child () INHERITS (t)", "partitions or children"),
    ],
)
def test_lost_changes_make_it_stale_until_it_is_recreated(db, statement, reason):
    db.execute(statement)
    assert_stale(db, reason)
    db.execute("CREATE DYNAMIC TABLE repairs SCHEDULER = DISABLE AS TABLE t")
    assert_stale(db, "")
    assert problems(db) == [("STALE_STREAM", "s")]
    mend(db, "STALE_STREAM")
    db.execute("INSERT INTO t VALUES (3, 'c')")
    assert pending(db) == [("+", 3, "c")]


@pytest.mark.parametrize(
    ("children", "value", "default"),
    [
        ("CREATE TABLE c (n int) INHERITS (t)", "9", "NULL"),
        ("CREATE TABLE c (n int) INHERITS (t)", "NULL", "5"),
        ("CREATE TABLE o (n int); CREATE TABLE c () INHERITS (t, o)", "9", "NULL"),
        ("CREATE TABLE b (n int) INHERITS (t); CREATE TABLE c () INHERITS (b)", "9", "NULL"),
    ],
)
def test_a_child_had_the_new_column_with_other_values(db, children, value, default):
    db.execute(f"{children}; INSERT INTO c VALUES (3, 'c', {value})")
    db.execute(f"ALTER TABLE t ADD n int DEFAULT {default}")
    assert_stale(db, "with a value for each row")


def test_a_later_constraint_hides_no_row_that_went(db, role):
    reader = role("reader")
    db.execute(CONSUME)
    db.execute(f"""DELETE FROM t WHERE v = 'a'; ALTER TABLE t ADD CHECK (v <> 'a');
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY only_a ON t USING (v = 'a');
        GRANT SELECT ON t, s TO {reader.name}""")
    reader.execute("SET constraint_exclusion = on")
    assert pending(reader) == [("-", 1, "a")]


def test_a_column_cannot_pass_for_metadata(db):
    db.execute("ALTER TABLE t ADD metadata$action int")
    assert_stale(db, "a column named")
    db.execute("ALTER TABLE t DROP metadata$action; CREATE OR REPLACE STREAM s ON TABLE t")
    db.execute("DELETE FROM t WHERE id = 1")
    assert pending(db) == [("-", 1, "a")]


def test_its_table_and_the_types_of_that_can_be_dropped(db):
    db.execute("CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE other AS ENUM ('ok')")
    db.execute(
        "ALTER TABLE t ADD m mood; ALTER TABLE t ALTER m TYPE other USING NULL; DROP TYPE mood"
    )
    db.execute("CREATE OR REPLACE STREAM s ON TABLE t")
    db.execute("DROP TABLE t; DROP TYPE other; CREATE TABLE t (id int)")
    assert_stale(db, "its table was dropped")
    assert db.rows("TABLE dynamic_table.change_logs") == []
    db.execute("CREATE OR REPLACE STREAM s ON TABLE t; INSERT INTO t VALUES (1)")
    assert pending(db, "id") == [("+", 1)]
    db.execute("DROP SCHEMA public CASCADE")
    assert db.rows("TABLE dynamic_table_internal.streams") == []
    assert db.rows("TABLE dynamic_table_internal.subscriptions") == []


def test_the_limit_on_the_log(db):
    def churn(rows):
        db.execute(f"""
            INSERT INTO t SELECT g, repeat('x', 200) FROM generate_series(10, {rows}) g;
            DELETE FROM t WHERE id >= 10""")

    consume(db)
    db.execute("SET dynamic_table.max_log_size = '1MB'")
    churn(20)
    assert not db.value("SELECT dynamic_table.stream_has_data('s')")
    churn(1000)
    assert problems(db) == [("GROWING_LOG", "s")]
    assert db.value("SELECT dynamic_table.stream_has_data('s')") and consume(db) == []
    assert problems(db) == []

    client.wait_until(lambda: churn(1000) or db.value("SELECT stale FROM dynamic_table.streams"))
    assert_stale(db, "exceeded dynamic_table.max_log_size")
    assert "max_log_size" in column_of(db, "STALE_STREAM", "cause")


@pytest.mark.parametrize("size", [10, 2000], ids=["in the row", "out of line"])
def test_large_values(db, size):
    db.execute(f"UPDATE t SET v = {LARGE.format(size)}; ALTER TABLE t ADD n int")
    consume(db)
    db.execute("CREATE STREAM initial ON TABLE t SHOW_INITIAL_ROWS = TRUE")
    db.execute("UPDATE t SET n = 1")
    db.execute("DELETE FROM t WHERE id = 2")
    db.execute("VACUUM FULL t")
    intact = f"id, v = {LARGE.format(size)}"
    db.execute("BEGIN; TABLE s; TABLE initial; TRUNCATE t")
    assert pending(db, intact) == [("-", 2, True), ("<", 1, True), (">", 1, True)]
    assert pending(db, intact, "initial") == [("+", 1, True), ("+", 2, True)]
    db.execute("ROLLBACK")


def test_partitions(db):
    db.execute("""
        CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low (v text, id int NOT NULL); INSERT INTO low VALUES ('a', 1), ('b', 2);
        ALTER TABLE p ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
        CREATE STREAM ps ON TABLE p SHOW_INITIAL_ROWS = TRUE""")
    db.execute("CREATE TABLE high PARTITION OF p DEFAULT; UPDATE p SET id = 11 WHERE id = 1")
    db.execute("ALTER TABLE p ADD n int DEFAULT 7; UPDATE p SET v = 'c' WHERE id = 2")
    assert consume(db, "id, v, n", "ps") == [("+", 1, "a", 7), ("+", 2, "b", 7)]
    assert consume(db, stream="ps") == [("+", 11, "a"), ("-", 1, "a"), ("<", 2, "b"), (">", 2, "c")]
    db.execute("DROP TABLE low")
    assert consume(db, stream="ps") == [("-", 2, "c")]


EVENTS = """
    CREATE TABLE p (id int, v text) PARTITION BY LIST (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
    CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2) PARTITION BY LIST (v);
    CREATE TABLE p2a PARTITION OF p2 DEFAULT;
    CREATE TABLE kept PARTITION OF p FOR VALUES IN (0);
    CREATE STREAM a ON TABLE p APPEND_ONLY = TRUE"""


@pytest.mark.parametrize(
    "removal",
    [
        "DROP TABLE {}",
        "ALTER TABLE p DETACH PARTITION {}",
        "ALTER TABLE p DETACH PARTITION {} CONCURRENTLY",
    ],
)
def test_an_append_only_stream_outlasts_its_partitions(db, removal):
    db.execute(EVENTS)
    db.execute("CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3)")
    db.execute(f"INSERT INTO p SELECT g, {LARGE.format(500)} FROM generate_series(0, 3) g")
    db.execute("UPDATE p SET id = id")
    for number in 1, 2, 3:
        db.execute(removal.format(f"p{number}"))
        if "DETACH" in removal:
            db.execute(f"INSERT INTO p{number} VALUES ({number}, 'no longer of p')")
    db.execute("CREATE STREAM net ON TABLE p AT (STREAM => 'a')")
    assert consume(db, "id, length(v)", "net") == [("+", 0, 16000)]
    assert consume(db, "id, length(v)", "a") == [("+", number, 16000) for number in range(4)]
    db.execute("CREATE TABLE again PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1, 'b')")
    assert consume(db, stream="a") == [("+", 1, "b")]
    assert consume(db, stream="a") == []


@pytest.mark.parametrize(
    ("stream", "statements"),
    [
        (
            "a",
            "CREATE TABLE x AS SELECT 3 AS id, 'a' AS v;"
            " ALTER TABLE p ATTACH PARTITION x FOR VALUES IN (3)",
        ),
        ("a", "CREATE UNLOGGED TABLE x PARTITION OF p FOR VALUES IN (3)"),
        ("a", "CREATE TABLE x PARTITION OF p FOR VALUES IN (3); ALTER TABLE x DISABLE TRIGGER ALL"),
        ("ta", "CREATE UNLOGGED TABLE x () INHERITS (t)"),
        ("ta", "CREATE UNLOGGED TABLE x (id int NOT NULL, v text); ALTER TABLE x INHERIT t"),
    ],
)
def test_but_not_one_whose_insertions_went_uncaptured(db, stream, statements):
    db.execute(f"{EVENTS}; CREATE STREAM ta ON TABLE t APPEND_ONLY = TRUE")
    db.execute(statements)
    db.execute("INSERT INTO x VALUES (3, 'missed'); DROP TABLE x")
    assert_stale(db, "(partition|disabled)", stream)


def test_generated_columns(db):
    kind = "VIRTUAL" if db.info.server_version >= 180000 else "STORED"
    db.execute(f"CREATE TABLE g (id int, twice int GENERATED ALWAYS AS (2 * id) {kind})")
    db.execute("CREATE STREAM gs ON TABLE g; INSERT INTO g VALUES (4)")
    assert pending(db, "id, twice", "gs") == [("+", 4, 8)]


REBUILDS = {
    "incremental": "ALTER DYNAMIC TABLE d REFRESH",
    "full": "ALTER DYNAMIC TABLE d REFRESH MODE FULL",
    "truncated source": "CREATE TABLE c AS TABLE t; TRUNCATE t; INSERT INTO t TABLE c;"
    " ALTER DYNAMIC TABLE d REFRESH",
    "replaced": f"CREATE OR REPLACE DYNAMIC TABLE d SCHEDULER = DISABLE AS {TOTALS}",
    "emptied": "CREATE OR REPLACE DYNAMIC TABLE d SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE"
    f" AS {TOTALS}; ALTER DYNAMIC TABLE d REFRESH",
    "frozen rows kept": "CREATE OR REPLACE DYNAMIC TABLE d SCHEDULER = DISABLE"
    f" IMMUTABLE WHERE (v = 'a') AS {TOTALS} HAVING true",
    "fewer columns and then more": "CREATE OR ALTER DYNAMIC TABLE d SCHEDULER = DISABLE"
    f" AS SELECT *, 1 AS extra FROM ({TOTALS}) q;"
    f" CREATE OR ALTER DYNAMIC TABLE d SCHEDULER = DISABLE AS {TOTALS}",
}


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
def test_a_dynamic_table_shows_only_the_rows_that_differ(db, mode):
    for case, rebuild in REBUILDS.items():
        frozen = "IMMUTABLE WHERE (v = 'a')" * ("frozen" in case)
        db.execute(f"""
            DELETE FROM t WHERE id > 2; DROP DYNAMIC TABLE IF EXISTS d;
            CREATE DYNAMIC TABLE d SCHEDULER = DISABLE REFRESH_MODE = {mode} {frozen} AS {TOTALS};
            CREATE OR REPLACE STREAM ds ON DYNAMIC TABLE d;
            CREATE OR REPLACE STREAM added ON DYNAMIC TABLE d APPEND_ONLY = TRUE;
            INSERT INTO t VALUES (3, 'b'), (4, 'c')""")
        db.execute(rebuild)
        assert consume(db, "v, n", "ds") == [("+", "c", 1), ("<", "b", 1), (">", "b", 2)], case
        assert consume(db, "v, n", "added") == [("+", "c", 1)], case


def test_a_dynamic_table_of_one_row_that_is_yet_to_be_filled(db):
    db.execute("""
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE MAX_STALENESS = 0
            AS SELECT count(*) FROM t;
        CREATE STREAM ds ON DYNAMIC TABLE d""")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not been initialized"):
        db.execute("TABLE ds")
    db.execute("ALTER DYNAMIC TABLE d REFRESH")
    db.execute("DELETE FROM t")
    assert consume(db, "count", "ds") == [("+", 2)]
    db.execute("ALTER DYNAMIC TABLE d REFRESH")
    assert consume(db, "count", "ds") == [("<", 2), (">", 0)]


def test_a_restored_stream_is_stale(server, db):
    db.execute("""
        CREATE OR REPLACE STREAM s ON TABLE t APPEND_ONLY = TRUE COMMENT = 'c';
        CREATE VIEW over AS TABLE s; GRANT SELECT ON s TO PUBLIC; ALTER TABLE t RENAME TO u""")
    with restored_copy(server, db) as copy:
        assert_stale(copy, "restored")
        mend(copy, "STALE_STREAM")
        copy.execute("INSERT INTO u VALUES (3, 'c'); DELETE FROM u")
        assert pending(copy, stream="over") == [("+", 3, "c")]
        assert copy.value("SELECT has_table_privilege('public', 's', 'SELECT')")
        assert copy.value("SELECT comment FROM dynamic_table.streams") == "c"


def test_without_preloading_on_a_standby_and_after_a_crash(installation, new_server):
    primary = new_server(preload=False)

    def run(sql, server=primary):
        """In a backend that has not loaded the library."""
        with closing(client.connect(server)) as session:
            return sql(session) if callable(sql) else session.execute(sql)

    more = "CREATE UNLOGGED TABLE u (id int); CREATE STREAM us ON TABLE u"
    run(f"SELECT dynamic_table.execute('{SETUP}; {more}')")
    run("INSERT INTO t VALUES (1, 'a')")
    run("CREATE FUNCTION ids() RETURNS SETOF int LANGUAGE sql AS 'SELECT id FROM s'")
    assert run(lambda db: db.rows("SELECT ids()")) == [(1,)]
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="the statement that loads"):
        run("INSERT INTO sink SELECT ids()")
    run("""
        CREATE TABLE fired (consumes bool) PARTITION BY LIST (consumes);
        CREATE TABLE fired_all PARTITION OF fired DEFAULT;
        CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
            IF NEW.consumes THEN INSERT INTO sink SELECT ids(); ELSE PERFORM ids(); END IF;
            RETURN NULL; END$$;
        CREATE TRIGGER fire AFTER INSERT ON fired FOR EACH ROW EXECUTE FUNCTION fire()""")
    run("INSERT INTO fired VALUES (false)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="the statement that loads"):
        run("INSERT INTO fired VALUES (true)")
    run(f"{CONSUME} WHERE false")
    run("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 'b', 3); INSERT INTO u VALUES (1)")
    assert run(lambda db: pending(db, "id", "us")) == [("+", 1)]

    standby = Server(installation, {"primary_conninfo": primary.conninfo()}, backup_of=primary)
    (standby.data / "standby.signal").touch()
    with standby, closing(client.connect(standby)) as replica:
        assert pending(replica, "id, n") == [("+", 2, 3)]
        assert replica.value("SELECT dynamic_table.stream_has_data('s')")
        assert replica.rows("SELECT stale FROM dynamic_table.streams WHERE name = 's'") == [
            (False,)
        ]
        with pytest.raises(errors.ReadOnlySqlTransaction):
            replica.execute(CONSUME)
        replica.execute("SELECT pg_promote()")
        assert consume(replica) == [("+", 2, "b")] and pending(replica) == []
        assert_stale(replica, "a crash emptied", "us")
    assert standby.take_log_problems() == []
