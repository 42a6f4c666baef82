"""Who may do what, and that nobody learns through a dynamic table what they could not SELECT."""

import re
from contextlib import closing

import psycopg
import pytest
from psycopg import errors

import client
from dumps import run

SECRET = "s3cret"
HISTORY = "SELECT h::text FROM dynamic_table.refresh_history h"


@pytest.fixture
def alice(role):
    """Owns table `notes`, and dynamic table `numbers`, which fails on a note that is no number."""
    alice = role("alice")
    alice.execute("""
        CREATE TABLE notes (id int PRIMARY KEY, note text);
        INSERT INTO notes VALUES (1, '10');
        CREATE FUNCTION number(note text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN RAISE WARNING 'parsing %', note; RETURN note::int; END $$;
        CREATE DYNAMIC TABLE numbers TARGET_LAG = '1 day' AS SELECT id, number(note) FROM notes""")
    return alice


def denied(session, statement):
    try:
        with session.transaction(force_rollback=True):
            session.execute(statement)
    except errors.InsufficientPrivilege:
        return True
    return False


def everything_said(session, statement):
    """All that the client is told about a statement that fails."""
    said = []
    fields = ("message_primary", "message_detail", "message_hint", "context", "internal_query")

    def note(diagnostic):
        said.extend(getattr(diagnostic, field) or "" for field in fields)

    session.add_notice_handler(note)
    session.execute("SET client_min_messages = debug1")
    with pytest.raises(psycopg.Error) as failure:
        session.execute(statement)
    note(failure.value.diag)
    session.execute("RESET client_min_messages")
    return failure.value.sqlstate, "\n".join(said)


NEEDS = {
    "TABLE numbers": "SELECT",
    "SELECT dynamic_table.explain('numbers')": "MONITOR",
    "SELECT dynamic_table.refresh('numbers')": "OPERATE",
    "ALTER DYNAMIC TABLE numbers REFRESH MODE FULL": "OPERATE",
    "ALTER DYNAMIC TABLE numbers SUSPEND": "OPERATE",
    "ALTER DYNAMIC TABLE numbers RESUME": "OPERATE",
    "ALTER DYNAMIC TABLE numbers SET TARGET_LAG = '1 hour' WAREHOUSE = 'default'": "OPERATE",
    "ALTER DYNAMIC TABLE numbers SET SCHEDULER = DISABLE": "OPERATE",
    "ALTER TABLE numbers SET (dynamic_table.target_lag = '1 hour')": "OPERATE",
    "SELECT dynamic_table.verify('numbers')": "OWNERSHIP",
    "ALTER DYNAMIC TABLE numbers SET TARGET_LAG = '1 hour' COMMENT = 'mine'": "OWNERSHIP",
    "ALTER DYNAMIC TABLE numbers CLUSTER BY (id)": "OWNERSHIP",
    "ALTER DYNAMIC TABLE numbers RENAME TO mine": "OWNERSHIP",
    "CREATE OR REPLACE DYNAMIC TABLE numbers AS SELECT 1": "OWNERSHIP",
    "GRANT MONITOR ON DYNAMIC TABLE numbers TO PUBLIC": "OWNERSHIP",
    "CREATE POLICY dynamic_table_operate_public ON numbers": "OWNERSHIP",
    "DROP DYNAMIC TABLE numbers": "OWNERSHIP",
}


def test_each_privilege_allows_what_it_should_and_no_more(alice, role):
    bob = role("bob")
    assert not [statement for statement in NEEDS if denied(alice, statement)]
    for granted, held in {
        "SELECT": {"SELECT"},
        "MONITOR": {"MONITOR"},
        "OPERATE": {"MONITOR", "OPERATE"},
        "ALL PRIVILEGES": {"SELECT", "MONITOR", "OPERATE"},
    }.items():
        alice.execute(f"GRANT {granted} ON DYNAMIC TABLE numbers TO ROLE {bob.name}")
        allowed = {statement for statement in NEEDS if not denied(bob, statement)}
        assert allowed == {statement for statement, need in NEEDS.items() if need in held}
        assert bool(bob.rows(HISTORY)) == ("MONITOR" in held)

        alice.execute(f"REVOKE {granted} ON DYNAMIC TABLE numbers FROM {bob.name}")
        assert all(denied(bob, statement) for statement in NEEDS)
        assert bob.rows(HISTORY) == []


def test_pg_monitor_holds_monitor(db, alice, role):
    bob = role("bob")
    db.execute(f"GRANT pg_monitor TO {bob.name}")
    allowed = {statement for statement in NEEDS if not denied(bob, statement)}
    assert allowed == {statement for statement, need in NEEDS.items() if need == "MONITOR"}
    assert bob.rows(HISTORY)


def holds(session, privilege, role, table="numbers"):
    return session.value("SELECT dynamic_table.has_privilege(%s, %s, %s)", table, privilege, role)


def test_grants_follow_roles(db, alice):
    team, member = f"team_{db.info.dbname}", f"member_{db.info.dbname}"
    db.execute(f"CREATE ROLE {team}; CREATE ROLE {member} IN ROLE {team}")
    alice.execute(f"GRANT OPERATE ON ALL DYNAMIC TABLES IN SCHEMA public TO {team}, PUBLIC")
    assert holds(db, "operate", "public")
    alice.execute("REVOKE OPERATE ON ALL DYNAMIC TABLES IN SCHEMA public FROM PUBLIC")
    assert not holds(db, "monitor", "public")
    assert holds(db, "monitor", member)

    db.execute(f"ALTER ROLE {team} RENAME TO old_{team}; CREATE ROLE {team}")
    assert holds(db, "operate", member)
    assert not holds(db, "operate", team)

    alice.execute("CREATE OR REPLACE DYNAMIC TABLE numbers AS SELECT note FROM notes")
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute(f"DROP ROLE old_{team}")
    db.execute(f"DROP OWNED BY old_{team}; DROP ROLE old_{team}")
    assert not holds(db, "monitor", member)


def test_granting_waits_for_no_reader_or_refresh_and_hides_no_row(db, alice, role):
    bob = role("bob")
    db.execute("BEGIN; TABLE numbers; ALTER DYNAMIC TABLE numbers REFRESH")
    alice.execute("SET lock_timeout = '1 s'")
    alice.execute(f"GRANT ALL ON DYNAMIC TABLE numbers TO {bob.name}")
    alice.execute(f"REVOKE OPERATE ON DYNAMIC TABLE numbers FROM {bob.name}")
    db.execute("COMMIT")

    alice.execute("ALTER TABLE numbers ENABLE ROW LEVEL SECURITY")
    assert bob.rows("TABLE numbers") == []
    alice.execute("CREATE POLICY everyone ON numbers USING (true)")
    assert bob.rows("TABLE numbers") == [(1, 10)]


def test_grants_survive_dump_and_restore(server, db, alice, role, tmp_path):
    bob, carol = role("bob"), role("carol")
    alice.execute(f"GRANT MONITOR ON DYNAMIC TABLE numbers TO {bob.name}")
    alice.execute(f"GRANT OPERATE ON DYNAMIC TABLE numbers TO {carol.name}")
    db.execute(f"ALTER ROLE {carol.name} RENAME TO new_{carol.name}")
    dump, copy = tmp_path / "dump", f"{db.info.dbname}_copy"
    run(server, "pg_dump", "-Fc", "-f", dump, db.info.dbname)
    db.execute(f"CREATE DATABASE {copy}")
    for options in (["--jobs=2"], ["--clean"]):
        run(server, "pg_restore", *options, "-d", copy, dump)
        with closing(client.connect(server, copy)) as restored:
            assert holds(restored, "monitor", bob.name)
            assert not holds(restored, "operate", bob.name)
            assert holds(restored, "operate", f"new_{carol.name}")
    db.execute(f"DROP DATABASE {copy} WITH (FORCE)")


def test_life_of_an_ordinary_roles_table(db, role):
    alice, bob = role("alice"), role("bob")
    create = "CREATE DYNAMIC TABLE mine SCHEDULER = DISABLE {} AS SELECT id, user AS who FROM t"
    db.execute("CREATE TABLE t AS SELECT 1 AS id")
    for privilege in ("SELECT", "TRIGGER"):
        assert denied(alice, create.format(""))
        db.execute(f"GRANT {privilege} ON t TO {alice.name}")
    alice.execute(create.format(""))
    db.execute("INSERT INTO t VALUES (2); ALTER DYNAMIC TABLE mine REFRESH")
    assert alice.rows("TABLE mine ORDER BY id") == [(1, alice.name), (2, alice.name)]

    db.execute(f"REVOKE SELECT ON t FROM {alice.name}")
    for session in (alice, db):
        for function in ("refresh", "verify", "explain"):
            with pytest.raises(errors.InsufficientPrivilege, match="denied for table t"):
                session.execute(f"SELECT dynamic_table.{function}('mine')")

    db.execute(f"ALTER TABLE mine OWNER TO {bob.name}; GRANT SELECT ON t TO {bob.name}")
    db.execute(f"DROP OWNED BY {alice.name}; DROP ROLE {alice.name}")
    bob.execute("ALTER DYNAMIC TABLE mine REFRESH")
    assert bob.rows("SELECT DISTINCT who FROM mine") == [(bob.name,)]
    bob.execute("DROP DYNAMIC TABLE mine")
    assert db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass") == []


def test_the_owners_code_does_not_get_the_callers_rights(db, alice):
    alice.execute("""
        CREATE FUNCTION grab(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF id = 2 THEN PERFORM set_config('role', session_user, false); END IF;
            RETURN id;
        END $$;
        CREATE DYNAMIC TABLE trap SCHEDULER = DISABLE AS SELECT grab(id) FROM notes;
        INSERT INTO notes VALUES (2, '20')""")
    for function in ("refresh", "verify"):
        with pytest.raises(errors.InsufficientPrivilege, match="security-restricted"):
            db.execute(f"SELECT dynamic_table.{function}('trap')")


@pytest.mark.parametrize("way", ["operating", "consuming", "creating a consumer"])
def test_a_refresh_shows_its_messages_only_to_the_owner(alice, role, way):
    bob = role("bob")
    create = "CREATE DYNAMIC TABLE copy TARGET_LAG = '1 day' AS TABLE numbers"
    alice.execute(f"GRANT ALL, TRIGGER ON DYNAMIC TABLE numbers TO {bob.name}")
    if way == "consuming":
        bob.execute(create)
    alice.execute(f"INSERT INTO notes VALUES (2, '{SECRET}')")

    refresh = f"ALTER DYNAMIC TABLE {'copy' if way == 'consuming' else 'numbers'} REFRESH"
    sqlstate, said = everything_said(bob, create if way == "creating a consumer" else refresh)
    assert sqlstate == "22P02"
    assert '"numbers"' in said
    assert SECRET not in said
    assert SECRET in everything_said(alice, "ALTER DYNAMIC TABLE numbers REFRESH")[1]


def test_monitoring_shows_a_failure_but_not_its_message(db, alice, role):
    bob = role("bob")
    alice.execute(f"GRANT MONITOR ON DYNAMIC TABLE numbers TO {bob.name}")
    bob.execute("LISTEN dynamic_table")
    heard = []
    bob.add_notify_handler(heard.append)
    alice.execute(f"INSERT INTO notes VALUES (2, '{SECRET}')")
    alice.execute("ALTER DYNAMIC TABLE numbers SET TARGET_LAG = '10 ms'")
    client.wait_until(lambda: SECRET in str(alice.rows(HISTORY)), "a failure")
    client.wait_until(lambda: bob.rows(f"{HISTORY} WHERE state_code = '22P02'"), "its code")

    views = db.rows("SELECT viewname FROM pg_views WHERE schemaname = 'dynamic_table'")
    for (view,) in views:
        assert SECRET not in str(bob.rows(f"SELECT v::text FROM dynamic_table.{view} v")), view
    assert bob.rows(f"{HISTORY} WHERE state_message LIKE '%{SECRET}%'") == []
    assert SECRET not in str(heard)


@pytest.mark.parametrize("hold", ["SUSPEND", "SET SCHEDULER = DISABLE"])
def test_a_consumer_cannot_release_rows_that_are_held_back(alice, role, hold):
    bob = role("bob")
    alice.execute(f"GRANT SELECT, TRIGGER ON numbers TO {bob.name}")
    bob.execute("CREATE DYNAMIC TABLE copy SCHEDULER = DISABLE AS SELECT id FROM numbers")
    alice.execute("INSERT INTO notes VALUES (2, '20')")
    bob.execute("ALTER DYNAMIC TABLE copy REFRESH")
    assert bob.value("SELECT count(*) FROM copy") == 2

    alice.execute(f"ALTER DYNAMIC TABLE numbers {hold}; INSERT INTO notes VALUES (3, '30')")
    bob.execute("ALTER DYNAMIC TABLE copy REFRESH")
    assert bob.value("SELECT count(*) FROM numbers") == 2


def test_errors_that_are_not_yet_recorded_are_closed(db, alice, role):
    auditor = role("auditor")
    db.execute(f"GRANT pg_read_all_data TO {auditor.name}")
    alice.execute("""
        CREATE TABLE t (v text);
        CREATE DYNAMIC TABLE parsed SCHEDULER = DISABLE AS SELECT v::int FROM t""")

    # The open transaction keeps the failure from being recorded.
    alice.execute(f"""
        BEGIN; ALTER DYNAMIC TABLE parsed REFRESH;
        INSERT INTO t VALUES ('{SECRET}'); SAVEPOINT s""")
    with pytest.raises(psycopg.errors.InvalidTextRepresentation):
        alice.execute("ALTER DYNAMIC TABLE parsed REFRESH")
    pending = "SELECT * FROM dynamic_table_internal.recent_history() WHERE state = 'FAILED'"
    assert SECRET in str(db.rows(pending))
    [row] = auditor.rows(pending)
    assert SECRET not in str(row)


def test_logs_stages_and_their_statistics_are_closed(db, alice, role):
    bob, auditor = role("bob"), role("auditor")
    db.execute(f"GRANT pg_read_all_data TO {auditor.name}")
    db.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    alice.execute(f"""
        CREATE TABLE t AS SELECT i % 5 AS k, '{SECRET}' || i % 10 AS v
            FROM generate_series(1, 99) i;
        CREATE DYNAMIC TABLE counts SCHEDULER = DISABLE AS
            SELECT count(*) FROM (SELECT v FROM t GROUP BY k, v) g;
        DELETE FROM t WHERE k = 0""")
    db.execute("ANALYZE")
    hidden = db.rows("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = 'dynamic_table_internal'::regnamespace
            AND (relkind = 'm' OR relname = 'history')""")
    assert any(SECRET in str(db.rows(f"TABLE {name}")) for (name,) in hidden)
    for session in (alice, bob, auditor):
        for (name,) in hidden:
            assert denied(session, f"TABLE {name}")
            assert denied(session, f"CREATE DYNAMIC TABLE spy AS TABLE {name}")
    statistics = "SELECT tablename FROM pg_stats WHERE schemaname = 'dynamic_table_internal'"
    assert db.rows(statistics) != []
    assert alice.rows(statistics) == bob.rows(statistics) == []


# Ways to show a role only the rows of `staff` whose pay is below 1000.
FENCES = {
    "policy": "CREATE POLICY p ON staff USING (team = 'open')",
    "policy with a subquery": "CREATE POLICY p ON staff USING (team IN (SELECT name FROM shown))",
    "barrier": "SELECT * FROM staff WHERE team = 'open'",
    "barrier with a join": "SELECT staff.* FROM staff JOIN shown ON team = name",
}
SPIES = [
    "SELECT id FROM people WHERE pay <<< 5000",
    "SELECT id, peek(pay, 0) FROM people",
    "SELECT peek(pay, 500), count(*), min(id) FROM people GROUP BY 1",
    "SELECT a.id, b.id AS other FROM people a JOIN people b ON a.pay <<< b.pay AND a.id = b.id + 4",
    "SELECT n, id FROM probes LEFT JOIN people ON pay <<< n",
    "SELECT n FROM probes WHERE EXISTS (SELECT FROM people WHERE pay <<< n)",
    "SELECT n, (SELECT max(id) FROM people WHERE pay <<< n) FROM probes",
    "SELECT id, rank() OVER (PARTITION BY peek(pay, 500) ORDER BY id) FROM people",
    "SELECT id, p FROM people, LATERAL (SELECT peek(pay, 0) AS p OFFSET 0) l",
]


@pytest.mark.parametrize("fence", FENCES)
def test_the_owners_functions_never_see_a_hidden_row(db, role, fence):
    """Neither in the changes, nor in a rescan, nor in the planner's statistics."""
    spy = role("spy")
    db.execute("""
        CREATE TABLE staff (id int PRIMARY KEY, team text, pay int);
        CREATE TABLE shown AS SELECT 'open' AS name;
        INSERT INTO staff SELECT i, 'open', i FROM generate_series(2, 40, 2) i;
        INSERT INTO staff SELECT i, 'closed', 7000 + i % 3 FROM generate_series(1, 39, 2) i;
        INSERT INTO staff VALUES (50, 'soon', 7050), (51, 'late', 51);
        INSERT INTO shown VALUES ('late');
        ANALYZE staff""")
    if fence.startswith("policy"):
        db.execute(f"ALTER TABLE staff ENABLE ROW LEVEL SECURITY; {FENCES[fence]}")
        db.execute(f"GRANT SELECT ON staff, shown TO {spy.name}")
        spy.execute("CREATE VIEW people AS TABLE staff")
    else:
        db.execute(f"CREATE VIEW people WITH (security_barrier) AS {FENCES[fence]}")
        db.execute(f"GRANT SELECT ON people TO {spy.name}")
    db.execute(f"GRANT TRIGGER ON staff, shown TO {spy.name}")
    spy.execute("""
        CREATE FUNCTION peek(a int, b int) RETURNS bool IMMUTABLE COST 0.0001 LANGUAGE plpgsql AS
            $$ BEGIN RAISE NOTICE 'saw % %', a, b; RETURN a < b; END $$;
        CREATE OPERATOR <<< (FUNCTION = peek, LEFTARG = int, RIGHTARG = int,
                             RESTRICT = scalarltsel, JOIN = eqjoinsel);
        CREATE TABLE probes AS SELECT 9 AS n""")
    for number, query in enumerate(SPIES):
        spy.execute(f"CREATE DYNAMIC TABLE spy{number} SCHEDULER = DISABLE AS {query}")

    # Teams change sides in the same step as their pay, so no high pay is ever shown.
    db.execute("""
        UPDATE staff SET pay = pay + 1 WHERE id < 10;
        UPDATE staff SET team = 'closed', pay = 7100 WHERE id = 12;
        UPDATE staff SET team = 'open', pay = 13 WHERE id = 13;
        DELETE FROM staff WHERE id IN (39, 40);
        UPDATE shown SET name = 'soon' WHERE name = 'late';
        UPDATE staff SET pay = 50 WHERE id = 50;
        UPDATE staff SET pay = 7051 WHERE id = 51;
        INSERT INTO probes VALUES (20)""")
    for number, query in enumerate(SPIES):
        assert spy.value(f"SELECT dynamic_table.refresh('spy{number}')") == "INCREMENTAL"
        spy.execute(f"SELECT dynamic_table.explain('spy{number}')")
        assert spy.rows_that_differ(f"spy{number}", query) == 0
        assert "saw " in str(spy.notices)
        assert not re.search(r"\b7\d\d\d\b", str(spy.notices)), query
        spy.notices.clear()


def test_changes_of_row_security_are_noticed(db, role):
    alice = role("alice")
    team = f"team_{db.info.dbname}"
    db.execute(f"""
        CREATE ROLE {team};
        CREATE TABLE t AS SELECT generate_series(1, 9) AS id;
        GRANT SELECT, TRIGGER ON t TO {alice.name}""")
    alice.execute("CREATE DYNAMIC TABLE mine SCHEDULER = DISABLE AS TABLE t")
    for change, visible in [
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", 0),
        ("CREATE POLICY low ON t USING (id <= 2)", 2),
        ("ALTER POLICY low ON t USING (id <= 3)", 3),
        (f"CREATE POLICY high ON t TO {team} USING (id > 7)", 3),
        (f"GRANT {team} TO {alice.name}", 5),
        ("DROP POLICY low ON t", 2),
        (f"ALTER ROLE {alice.name} BYPASSRLS", 9),
        (f"ALTER ROLE {alice.name} NOBYPASSRLS", 2),
        (f"ALTER TABLE t OWNER TO {alice.name}", 9),
        ("ALTER TABLE t FORCE ROW LEVEL SECURITY", 2),
    ]:
        db.execute(change)
        db.execute("ALTER DYNAMIC TABLE mine REFRESH")
        assert alice.value("SELECT count(*) FROM mine") == visible, change
        assert alice.rows_that_differ("mine", "TABLE t") == 0


def test_row_security_on_the_table_applies_to_readers_and_consumers(alice, role):
    bob = role("bob")
    alice.execute(f"""
        ALTER TABLE numbers ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY odd ON numbers FOR SELECT USING (id % 2 = 1);
        GRANT SELECT (id), TRIGGER ON DYNAMIC TABLE numbers TO {bob.name}""")
    assert denied(bob, "CREATE DYNAMIC TABLE copy AS SELECT number FROM numbers")
    bob.execute("CREATE DYNAMIC TABLE copy SCHEDULER = DISABLE AS SELECT id FROM numbers")
    alice.execute("INSERT INTO notes VALUES (2, '20'), (3, '30')")
    assert bob.value("SELECT dynamic_table.refresh('copy')") == "INCREMENTAL"
    assert bob.rows("TABLE copy ORDER BY id") == [(1,), (3,)]
    assert alice.value("SELECT dynamic_table.verify('numbers')") == 0
