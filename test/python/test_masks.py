"""A mask holds on every way out of a table, or the read fails."""

import json
from contextlib import closing

import pytest
from psycopg import errors

import client
from policies import MASKED, REAL, add_row_access, create_people, mask_for, masked_table, rows
from refreshing import refresh
from server import Server
from waiting import Beside
from work import counted_refresh


@pytest.fixture
def team(role):
    return masked_table(role)


def copied(session, what):
    with session.cursor().copy(f"COPY {what} TO STDOUT") as copy:
        return b"".join(copy).decode()


# Each must give what it gives on a table that holds the masked values.
QUERIES = [
    "SELECT * FROM {}",
    "SELECT count(*) FROM {} WHERE email LIKE 'ann%'",
    "SELECT count(*) FROM {} WHERE email IS NULL",
    "SELECT email, count(*) FROM {} GROUP BY ROLLUP (email)",
    "SELECT DISTINCT email FROM {}",
    "SELECT min(email), max(email) FROM {}",
    "SELECT id, rank() OVER (ORDER BY email) FROM {}",
    "SELECT t::text, to_jsonb(t)::text, (t).email FROM {} t",
    "SELECT t::text FROM (SELECT t FROM {} t OFFSET 0) s",
    "SELECT n, t.email, t::text FROM generate_series(0, 1) n LEFT JOIN {} t ON n = id",
    "SELECT * FROM (VALUES ('ann@secret'), ('***')) v (email) FULL JOIN {} USING (email)",
    "SELECT a.id FROM {0} a JOIN {0} b USING (email)",
    "SELECT 'ann@secret' IN (SELECT email FROM {})",
    "SELECT ARRAY(SELECT email FROM {})",
    "SELECT (SELECT (SELECT t.email)) FROM {} t",
    "SELECT * FROM generate_series(1, 2) n, LATERAL (SELECT email FROM {} WHERE id = n) s",
    "WITH c AS MATERIALIZED (TABLE {}) TABLE c UNION ALL TABLE c",
    "WITH RECURSIVE c (n, e) AS (SELECT 0, '' UNION SELECT id, email FROM c, {} WHERE id = n + 1)"
    " TABLE c",
    "SELECT * FROM unnest((SELECT array_agg(email) FROM {}))",
    "SELECT x FROM {} t (w, x) TABLESAMPLE BERNOULLI ((SELECT 100))",
    "SELECT ctid::text, tableoid IS NULL, email FROM {} WHERE ctid = '(0,1)'",
    "SELECT query_to_xml('SELECT email FROM {}', true, false, '')::text",
]


def test_queries_see_only_masked_values(db, team):
    team.owner.execute("CREATE INDEX ON d (email)")
    team.reader.execute("CREATE TABLE same AS SELECT * FROM d ORDER BY id")
    assert rows(team.reader, "same") == rows(team.owner) == MASKED
    assert rows(team.hr) == rows(db) == REAL
    team.reader.execute("SET enable_seqscan = off")
    for query in QUERIES:
        got, wanted = (team.reader.execute(query.format(t)).fetchall() for t in ("d", "same"))
        assert sorted(got, key=str) == sorted(wanted, key=str), query

    team.hr.execute("SET enable_seqscan = off")
    assert "Index Cond" in str(team.hr.rows("EXPLAIN SELECT * FROM d WHERE email = 'ann@secret'"))

    assert "secret" not in copied(team.reader, "d") + copied(team.owner, "(TABLE d)")
    assert "secret" in copied(team.hr, "d (email)")
    with pytest.raises(errors.InvalidTextRepresentation, match=r'"\*\*\*"'):
        team.reader.execute("SELECT FROM d WHERE email::int = 1")
    with pytest.raises(errors.FeatureNotSupported):
        team.reader.execute("SELECT ctid, d FROM d")
    with pytest.raises(errors.UniqueViolation) as error:
        team.owner.execute("CREATE UNIQUE INDEX ON d (right(email, 6))")
    assert "secret" not in str(error.value)

    team.reader.execute("UPDATE same SET region = d.email FROM d WHERE d.id = same.id")
    assert team.reader.rows("SELECT DISTINCT region FROM same") == [("***",)]
    team.owner.execute("REVOKE SELECT ON d FROM PUBLIC; GRANT SELECT (id) ON d TO PUBLIC")
    assert team.reader.value("SELECT sum(id) FROM d") == 6
    with pytest.raises(errors.InsufficientPrivilege):
        team.hr.execute("SELECT email FROM d")


def test_the_reader_is_the_current_user(db, team):
    db.execute(f"""
        CREATE VIEW of_superuser AS TABLE d;
        CREATE FUNCTION inlined() RETURNS SETOF d LANGUAGE sql STABLE AS 'TABLE of_superuser';
        CREATE FUNCTION nested() RETURNS SETOF d LANGUAGE sql STABLE AS 'SELECT * FROM inlined()';
        CREATE FUNCTION direct() RETURNS SETOF d LANGUAGE sql STABLE BEGIN ATOMIC TABLE d; END;
        CREATE TABLE guesses AS SELECT 'ann@secret' AS email;
        ALTER TABLE guesses ENABLE ROW LEVEL SECURITY;
        CREATE POLICY known ON guesses USING (email IN (SELECT email FROM d));
        GRANT SELECT ON of_superuser, guesses TO PUBLIC;
        GRANT {team.hr.name} TO {team.owner.name}""")
    team.hr.execute("""
        CREATE VIEW of_hr WITH (security_barrier) AS TABLE d; GRANT SELECT ON of_hr TO PUBLIC;
        CREATE FUNCTION as_hr() RETURNS SETOF d LANGUAGE sql SECURITY DEFINER AS 'TABLE d'""")
    for way in ["of_superuser", "of_hr", "inlined()", "nested()", "direct()"]:
        assert (rows(team.reader, way), rows(team.hr, way), rows(db, way)) == (MASKED, REAL, REAL)
    assert rows(team.reader, "as_hr()") == rows(team.owner) == REAL
    assert (len(rows(team.reader, "guesses")), len(rows(team.hr, "guesses"))) == (0, 1)

    db.execute("PREPARE first AS SELECT email FROM of_superuser WHERE id = 1")
    for name, value in [
        (team.hr.name, "ann@secret"),
        (team.reader.name, "***"),
        ("NONE", "ann@secret"),
    ] * 2:
        db.execute(f"SET ROLE {name}")
        assert db.value("EXECUTE first") == value

    team.reader.execute("PREPARE first AS SELECT email FROM of_superuser WHERE id = 1")
    for change, value in [
        (f"ALTER ROLE {team.reader.name} BYPASSRLS", "ann@secret"),
        (f"ALTER ROLE {team.reader.name} NOBYPASSRLS", "***"),
        (f"GRANT {team.hr.name} TO {team.reader.name}", "ann@secret"),
        (f"REVOKE {team.hr.name} FROM {team.reader.name}", "***"),
        ("ALTER MASKING POLICY hide SET BODY -> left(v, 1)", "a"),
        ("ALTER DYNAMIC TABLE d MODIFY email UNSET MASKING POLICY", "ann@secret"),
        ("ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide", "a"),
    ]:
        db.execute(change)
        assert team.reader.value("EXECUTE first") == value

    team.reader.execute("SET row_security = off")
    for way in ["d", "of_superuser"]:
        with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
            rows(team.reader, way)


def test_names_in_a_body_are_bound(team):
    add_row_access(team)
    team.reader.execute(f"""
        CREATE TEMP TABLE regions AS SELECT '{team.reader.name}' AS role, 'us' AS region;
        CREATE FUNCTION yes(text, text) RETURNS boolean RETURN true;
        CREATE OPERATOR = (FUNCTION = yes, LEFTARG = text, RIGHTARG = text);
        CREATE FUNCTION is_role_in_session(text) RETURNS boolean RETURN true;
        SET search_path = pg_temp, public, pg_catalog""")
    assert rows(team.reader) == [MASKED[0], MASKED[2]]
    with pytest.raises(errors.InsufficientPrivilege):
        team.reader.execute("TABLE public.regions")


def everything_in(error):
    return repr([getattr(error.diag, name) for name in dir(error.diag) if name[0] != "_"])


# Each fails on an address, and PostgreSQL's error quotes it.
FAILING = [
    "v::int::text",
    "v::json ->> 0",
    "CASE WHEN v::boolean THEN '' END",
    "pg_has_role(v, 'USAGE')::text",
    "to_date(v, 'YYYY')::text",
    "(ARRAY[v]::int[])[1]::text",
    "complain(v)",
    "(SELECT min(region) FROM regions WHERE length(region) = v::int)",
    "(SELECT region FROM regions WHERE length(region) = v::int LIMIT 1)",
    "(SELECT x::int::text FROM (SELECT v AS x OFFSET 0) s)",
    "(SELECT n::text FROM jsonb_to_record(jsonb_build_object('n', v)) r (n int))",
]


@pytest.mark.parametrize("kind", ["mask", "rows"])
def test_a_policys_own_errors_quote_nothing(db, team, kind):
    reader = team.reader
    team.owner.execute("""
        CREATE TABLE regions AS SELECT 'eu' AS region;
        CREATE FUNCTION complain(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS
            $$BEGIN RAISE '%', $1 USING DETAIL = $1, HINT = $1, COLUMN = $1; END$$;
        CREATE ROW ACCESS POLICY some_rows AS (v text) RETURNS boolean -> true;
        ALTER TABLE d ADD ROW ACCESS POLICY some_rows ON (email);
        CREATE STREAM s ON DYNAMIC TABLE d SHOW_INITIAL_ROWS = TRUE; GRANT SELECT ON s TO PUBLIC""")
    reader.execute("""
        CREATE DYNAMIC TABLE c SCHEDULER = DISABLE AS TABLE d;
        CREATE DYNAMIC TABLE lenient SCHEDULER = DISABLE ON_ERROR = DROP_ROW AS TABLE d""")
    notices = []
    reader.add_notice_handler(lambda n: notices.append((n.message_primary, n.message_detail)))
    for body in FAILING:
        team.owner.execute(
            f"ALTER MASKING POLICY hide SET BODY -> {body}"
            if kind == "mask"
            else f"ALTER ROW ACCESS POLICY some_rows SET BODY -> coalesce({body}, '') <> 'x'"
        )
        for read in ["TABLE d", "TABLE s", "ALTER DYNAMIC TABLE c REFRESH"]:
            with pytest.raises(errors.Error, match=r'policy "(hide|some_rows)" raised') as error:
                reader.execute(read)
            assert "secret" not in everything_in(error.value), (body, read)
        for read in [
            "SELECT dynamic_table.refresh('lenient')",
            "SELECT * FROM dynamic_table.dropped_rows('lenient')",
            "SELECT * FROM dynamic_table.refresh_history",
        ]:
            try:
                seen = str(reader.rows(read))
            except errors.Error as error:
                seen = everything_in(error)
            assert "secret" not in seen + str(notices), (body, read)


def test_other_errors_are_left_alone(db, team):
    team.owner.execute("""
        CREATE FUNCTION try_int(text) RETURNS int LANGUAGE plpgsql AS
            'BEGIN RETURN $1::int; EXCEPTION WHEN data_exception THEN RETURN -1; END';
        ALTER MASKING POLICY hide SET BODY -> 'n' || try_int(v)""")
    assert [row[1] for row in rows(team.reader)] == ["n-1", "n-1", None]
    with pytest.raises(errors.InvalidTextRepresentation, match='"n-1"'):
        team.reader.execute("SELECT email::int FROM d")

    team.owner.execute("ALTER MASKING POLICY hide SET BODY -> v::int")
    team.reader.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    team.reader.execute("SET parallel_tuple_cost = 0; SET parallel_leader_participation = off")
    with pytest.raises(errors.InvalidTextRepresentation, match='policy "hide" raised'):
        team.reader.execute("TABLE d")

    team.owner.execute("ALTER MASKING POLICY hide SET BODY -> v || pg_sleep(600)")
    with pytest.raises(errors.QueryCanceled, match="timeout"):
        team.reader.execute("SET LOCAL statement_timeout = 50; TABLE d")


def test_statistics(db, team):
    team.owner.execute("""
        INSERT INTO people SELECT n, 'common@secret' FROM generate_series(4, 400) n;
        ALTER DYNAMIC TABLE d REFRESH; ALTER DYNAMIC TABLE d CLUSTER BY (upper(email));
        CREATE INDEX ON d (lower(email));
        CREATE STATISTICS pairs ON email, region, lower(email) FROM d""")
    db.execute(f"""
        ANALYZE d; CREATE VIEW v AS TABLE d; GRANT SELECT ON v TO PUBLIC;
        CREATE FUNCTION f() RETURNS SETOF d LANGUAGE sql STABLE AS 'TABLE v';
        GRANT pg_read_all_data TO {team.reader.name}""")
    found = "SELECT count(*) FROM {} s WHERE s::text ~* 'secret'"
    for view in ["pg_stats", "pg_stats_ext", "pg_stats_ext_exprs"]:
        only = view + (" WHERE tablename <> 'people'")
        query = found.format(f"(SELECT * FROM {only})")
        assert (team.owner.value(query), team.reader.value(query), db.value(query)) == (0, 0, 1)

    team.reader.execute("""
        CREATE FUNCTION shout(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS
            $$BEGIN ASSERT $1 !~ 'secret'; RETURN true; END$$;
        CREATE OPERATOR === (
            FUNCTION = shout, LEFTARG = text, RIGHTARG = text, RESTRICT = eqsel)""")
    for way in ["d", "v", "f()"]:
        assert team.reader.value(f"SELECT count(*) FROM {way} WHERE email === 'x'") == 400
        plans = [
            team.reader.value(f"EXPLAIN (FORMAT JSON) SELECT FROM {way} WHERE email = '{guess}'")
            for guess in ["common@secret", "other"]
        ]
        assert len({plan[0]["Plan"]["Plan Rows"] for plan in plans}) == 1


def test_statistics_of_an_index_that_was_just_built(db, team):
    found = "SELECT FROM pg_stats WHERE tablename = 'd_lower_idx'"
    team.owner.execute("CREATE INDEX ON d (lower(email)); ANALYZE d")
    assert db.rows(found) == []

    # A new type for the column builds it again.
    team.owner.execute("ALTER TABLE people ALTER email TYPE varchar(40)")
    team.owner.execute("ALTER DYNAMIC TABLE d REFRESH; ANALYZE d")
    assert db.value("SELECT pg_typeof(email)::text FROM d LIMIT 1") == "character varying"
    assert db.rows(found) == []


def test_triggers_and_foreign_keys(team):
    team.owner.execute("ALTER TABLE d ADD PRIMARY KEY (id), ADD UNIQUE (email)")
    team.reader.execute("""
        CREATE TABLE guesses (id int REFERENCES d, email text); INSERT INTO guesses VALUES (1, 'x');
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'""")
    trigger = "CREATE TRIGGER note AFTER INSERT ON d FOR EACH ROW EXECUTE FUNCTION note()"
    for statement in [
        trigger,
        "ALTER TABLE guesses ADD FOREIGN KEY (email) REFERENCES d (email)",
        "CREATE TABLE others (email text REFERENCES d (email))",
    ]:
        with pytest.raises(errors.InsufficientPrivilege):
            team.reader.execute(statement)
    with pytest.raises(errors.InsufficientPrivilege, match="foreign key"):
        team.owner.execute("""
            CREATE MASKING POLICY zero AS (v int) RETURNS int -> 0;
            ALTER DYNAMIC TABLE d MODIFY id SET MASKING POLICY zero""")

    # The owner's own key is checked against the real values.
    team.owner.execute("CREATE TABLE mails (email text REFERENCES d (email))")
    team.owner.execute("INSERT INTO mails VALUES ('ann@secret')")
    with pytest.raises(errors.ForeignKeyViolation):
        team.owner.execute("INSERT INTO mails VALUES ('***')")

    team.owner.execute("ALTER DYNAMIC TABLE d MODIFY email UNSET MASKING POLICY")
    team.reader.execute(trigger)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='trigger "note"'):
        team.owner.execute("ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide")
    team.owner.execute(
        "DROP TRIGGER note ON d; ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide"
    )
    with pytest.raises(errors.WrongObjectType):
        team.owner.execute("CREATE TABLE parent (email text); ALTER TABLE d INHERIT parent")


def test_refreshes_and_fresh_reads_use_real_values(db, role):
    team = masked_table(role, "EXPECTATION known CHECK (id < 9) ON VIOLATION DROP ROW")
    add_row_access(team)
    team.owner.execute("ALTER DYNAMIC TABLE d SET TARGET_LAG = '1 day'")
    team.owner.execute("""
        UPDATE people SET email = 'new@secret' WHERE id = 1;
        INSERT INTO people VALUES (9, 'dropped@secret', 'eu')""")
    for session, email in [(team.reader, "***"), (team.hr, "new@secret")]:
        session.execute("SET dynamic_table.max_staleness = 0")
        assert rows(session)[0] == (1, email, "eu") and len(rows(session)) == 2
    assert team.reader.rows("SELECT FROM d WHERE email = 'new@secret'") == []

    assert refresh(team.owner, "d") == "INCREMENTAL"
    assert team.owner.value("SELECT dynamic_table.refresh('d', true)") == "FULL"
    assert team.owner.value("SELECT dynamic_table.verify('d')") == 0
    assert rows(db) == [(1, "new@secret", "eu"), *REAL[1:]] and rows(team.owner) == []


def test_erasing_frozen_rows(db, role):
    team = masked_table(role, "IMMUTABLE WHERE (id < 3)")
    for statement in [
        "DELETE FROM d WHERE email = 'ann@secret'",
        "DELETE FROM d WHERE id = 1 RETURNING *",
        "UPDATE d SET region = email WHERE id = 1",
    ]:
        with pytest.raises(errors.InsufficientPrivilege, match="masked column"):
            team.owner.execute(statement)
    team.owner.execute("UPDATE d SET email = 'gone' WHERE id = 1; DELETE FROM d WHERE id = 2")
    assert rows(db) == [(1, "gone", "eu"), REAL[2]]
    assert team.owner.rows("SELECT email FROM d WHERE id = 1 FOR UPDATE") == [("***",)]


@pytest.mark.parametrize("mode", ["INCREMENTAL", "FULL"])
def test_consumers_hold_what_their_owner_sees(db, team, mode):
    reader = team.reader
    add_row_access(team)
    query = "SELECT id, upper(email) AS email FROM d WHERE email IS DISTINCT FROM 'hidden@secret'"
    reader.execute(f"CREATE DYNAMIC TABLE c SCHEDULER = DISABLE REFRESH_MODE = {mode} AS {query}")
    assert rows(reader, "c") == [(1, "***"), (3, "***")]

    def follows(change):
        before = rows(reader, "c")
        db.execute(f"{change}; ALTER DYNAMIC TABLE d REFRESH")
        action = refresh(db, "c")
        assert rows(reader, "c") == rows(reader, f"({query}) q") != before
        assert refresh(db, "c") == "NO_DATA"
        return action

    assert follows("INSERT INTO people VALUES (4, 'hidden@secret', 'eu')") == mode
    assert follows(f"INSERT INTO regions VALUES ('{reader.name}', 'us')") == mode
    assert "SECRET" not in str(rows(reader, "c"))
    follows(f"GRANT {team.hr.name} TO {reader.name}")
    assert "ANN@SECRET" in str(rows(reader, "c"))
    follows(f"REVOKE {team.hr.name} FROM {reader.name}")
    follows("ALTER MASKING POLICY hide SET BODY -> left(v, 2)")
    assert follows("UPDATE people SET email = 'zz@secret' WHERE id = 1") == mode
    follows("ALTER DYNAMIC TABLE d DROP ALL ROW ACCESS POLICIES, MODIFY email UNSET MASKING POLICY")
    follows("ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide")
    follows(f"ALTER ROLE {reader.name} BYPASSRLS")
    follows(f"ALTER ROLE {reader.name} NOBYPASSRLS")


@pytest.mark.parametrize(
    "mode, test",
    [
        ("INCREMENTAL", "current_setting('app.shown', true) = 'yes'"),
        ("ADAPTIVE", "EXISTS (SELECT FROM uncaptured WHERE shown = v)"),
        ("AUTO", "EXISTS (SELECT FROM uncaptured WHERE shown = v)"),
    ],
)
def test_a_consumer_follows_a_later_policy_that_is_not_incremental(db, team, mode, test):
    reader = team.reader
    db.execute("CREATE TABLE uncaptured (shown text); GRANT SELECT ON uncaptured TO PUBLIC")
    team.owner.execute("ALTER TABLE d MODIFY email UNSET MASKING POLICY")
    once = "random() < 2" if mode == "INCREMENTAL" else "true"
    reader.execute(f"""
        CREATE DYNAMIC TABLE c SCHEDULER = DISABLE REFRESH_MODE = {mode} AS
            SELECT id, email, CASE WHEN {once} THEN region END AS region FROM d""")
    reader.execute("CREATE STREAM s ON DYNAMIC TABLE d")
    assert rows(reader, "c") == REAL

    # This change is logged before there is a policy.
    team.owner.execute(f"""
        UPDATE people SET email = 'new@secret' WHERE id = 1; ALTER DYNAMIC TABLE d REFRESH;
        ALTER MASKING POLICY hide SET BODY -> CASE WHEN {test} THEN v ELSE '***' END;
        ALTER TABLE d MODIFY email SET MASKING POLICY hide""")
    assert reader.rows("SELECT email FROM s") == [("***",)] * 2
    reader.execute("SET dynamic_table.max_staleness = 0")
    assert rows(reader, "c") == MASKED
    reader.execute("RESET dynamic_table.max_staleness")
    db.execute("SET app.shown = 'yes'")
    for _ in range(2):
        assert refresh(db, "c") in ("REINITIALIZE", "FULL") and rows(reader, "c") == MASKED
    assert "Refresh mode: FULL" in reader.value("SELECT dynamic_table.explain('c')")
    assert reader.value("SELECT dynamic_table.verify('c')") == 0

    team.owner.execute(f"""
        CREATE ROW ACCESS POLICY some_rows AS (v text) RETURNS boolean -> {test};
        ALTER TABLE d MODIFY email UNSET MASKING POLICY,
            ADD ROW ACCESS POLICY some_rows ON (email)""")
    refresh(db, "c")
    assert rows(reader, "c") == []

    team.owner.execute("ALTER TABLE d DROP ALL ROW ACCESS POLICIES")
    refresh(db, "c")
    team.owner.execute("DELETE FROM people WHERE id = 1; ALTER DYNAMIC TABLE d REFRESH")
    assert refresh(db, "c") == "INCREMENTAL" and rows(reader, "c") == REAL[1:]


def test_a_policy_and_a_mask_with_the_same_subquery(team):
    test = "EXISTS (SELECT FROM unnest(ARRAY[k, 2]) n WHERE n % 2 = 1)"
    team.owner.execute(f"""
        CREATE ROW ACCESS POLICY odd AS (k int) RETURNS boolean -> {test};
        CREATE MASKING POLICY if_odd AS (v text, k int) RETURNS text ->
            CASE WHEN {test} THEN '***' END;
        ALTER TABLE d ADD ROW ACCESS POLICY odd ON (id),
            MODIFY email SET MASKING POLICY if_odd USING (email, id) FORCE""")
    team.reader.execute(
        "CREATE DYNAMIC TABLE c SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS TABLE d"
    )
    assert rows(team.reader, "c") == MASKED[::2]


def test_an_idle_consumer_follows_a_new_mask(db, team):
    team.owner.execute("ALTER TABLE d MODIFY email UNSET MASKING POLICY")
    team.reader.execute(
        "CREATE DYNAMIC TABLE c LAG = '100 ms' REFRESH_MODE = INCREMENTAL AS TABLE d"
    )
    team.reader.execute("SELECT dynamic_table.wait_for('c', '1 min')")
    team.owner.execute("""
        ALTER MASKING POLICY hide SET BODY ->
            CASE WHEN current_setting('app.shown', true) = 'yes' THEN v ELSE '***' END;
        ALTER TABLE d MODIFY email SET MASKING POLICY hide""")
    client.wait_until(lambda: rows(team.reader, "c") == MASKED, "the mask to reach the consumer")


def test_a_masked_consumer_reads_only_the_changes(team):
    team.owner.execute("INSERT INTO people SELECT n, n, 'eu' FROM generate_series(4, 5000) n")
    add_row_access(team)
    team.owner.execute("ALTER DYNAMIC TABLE d REFRESH")
    team.reader.execute("""
        CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS
            SELECT email, count(*) FROM d GROUP BY 1""")
    team.owner.execute("DELETE FROM people WHERE id = 1; ALTER DYNAMIC TABLE d REFRESH")
    work = counted_refresh(team.reader)
    assert work.action == "INCREMENTAL" and work.read < 50
    assert rows(team.reader, "result") == [("***", 4998)]


def test_values_computed_once_follow_the_mask(db, team):
    team.hr.execute("""
        CREATE DYNAMIC TABLE c SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS
            SELECT id, email || random() AS salted FROM d""")
    assert "secret" in str(rows(team.hr, "c"))
    team.owner.execute(mask_for("nobody"))
    refresh(team.hr, "c")
    assert "secret" not in str(rows(team.hr, "c"))

    # A mask that changes by itself is never taken for such a value.
    team.owner.execute("ALTER MASKING POLICY hide SET BODY -> CASE WHEN random() < 2 THEN v END")
    with pytest.raises(errors.FeatureNotSupported):
        team.hr.execute("CREATE DYNAMIC TABLE e REFRESH_MODE = INCREMENTAL AS TABLE d")


def test_dropped_rows(db, role):
    team = masked_table(role, "EXPECTATION few CHECK (id < 3) ON VIOLATION DROP ROW")
    dropped = "SELECT dropped_row FROM dynamic_table.dropped_rows('{}')"
    db.execute("UPDATE people SET email = 'cy@secret' WHERE id = 3; ALTER DYNAMIC TABLE d REFRESH")
    assert team.owner.value(dropped.format("d")) == {"id": 3, "region": "eu"}
    assert db.value(dropped.format("d"))["email"] == "cy@secret"

    # A consumer's own expression fails, and then the mask does.
    team.reader.execute("""
        CREATE DYNAMIC TABLE c SCHEDULER = DISABLE ON_ERROR = DROP_ROW AS
            SELECT id, email::int FROM d""")
    for _ in range(2):
        listed = team.reader.rows(dropped.format("c"))
        assert len(listed) == 2 and "secret" not in str(listed)
        team.owner.execute("ALTER MASKING POLICY hide SET BODY -> v::int::text")
        refresh(team.reader, "c")

    # The owner of a masked table is not shown the source's values either.
    team.owner.execute("""
        CREATE DYNAMIC TABLE e (id, email MASKING POLICY hide, n) ON_ERROR = DROP_ROW AS
            SELECT id, email, email::int FROM people""")
    listed = team.owner.rows(dropped.format("e"))
    assert len(listed) == 3 and "22P02" in str(listed) and "secret" not in str(listed)


def test_streams(db, team):
    team.owner.execute("ALTER TABLE d ADD PRIMARY KEY (id)")
    add_row_access(team)
    db.execute("CREATE STREAM s ON DYNAMIC TABLE d; GRANT SELECT ON s TO PUBLIC")
    team.owner.execute("""
        INSERT INTO people VALUES (4, 'di@secret', 'eu'), (5, 'ed@secret', 'us');
        DELETE FROM people WHERE id = 1; ALTER DYNAMIC TABLE d REFRESH""")
    changes = "SELECT id, email, metadata$action FROM s ORDER BY 1"
    assert team.reader.rows(changes) == [(1, "***", "DELETE"), (4, "***", "INSERT")]
    assert team.hr.rows(changes) == [(1, "ann@secret", "DELETE"), (4, "di@secret", "INSERT")]
    assert team.reader.rows("SELECT FROM s WHERE email = 'di@secret'") == []
    assert len(db.rows(changes)) == 3


def test_a_reader_that_waited_is_masked(db, team):
    team.owner.execute("ALTER DYNAMIC TABLE d MODIFY email UNSET MASKING POLICY")
    team.reader.execute("PREPARE seen AS SELECT * FROM d; CREATE TABLE before AS EXECUTE seen")
    team.reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    team.owner.execute("BEGIN; ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide")
    with Beside(team.reader, "CREATE TABLE after AS EXECUTE seen") as read:
        read.wait_until_blocked(db)
        team.owner.execute("COMMIT")
    assert (rows(team.reader, "before"), rows(team.reader, "after")) == (REAL, MASKED)


@pytest.mark.parametrize(
    "columns", ["m text REFERENCES d (email)", "m text, FOREIGN KEY (m) REFERENCES d (email)"]
)
def test_a_foreign_key_that_waited_is_refused(db, team, columns):
    team.owner.execute("ALTER DYNAMIC TABLE d MODIFY email UNSET MASKING POLICY")
    team.owner.execute("ALTER TABLE d ADD UNIQUE (email)")
    team.owner.execute("BEGIN; ALTER DYNAMIC TABLE d MODIFY email SET MASKING POLICY hide")
    with (
        pytest.raises(errors.InsufficientPrivilege, match="masked column"),
        Beside(team.reader, f"CREATE TABLE guesses ({columns})") as creation,
    ):
        creation.wait_until_blocked(db)
        team.owner.execute("COMMIT")


def test_on_a_standby(installation, new_server):
    primary = new_server()
    with closing(client.connect(primary)) as db:
        create_people(db)
        db.execute(f"""
            CREATE ROLE reader LOGIN; CREATE ROLE hr; {mask_for("hr")};
            CREATE ROW ACCESS POLICY eu AS (r text) RETURNS boolean -> r = 'eu';
            CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS TABLE people;
            CREATE STREAM s ON DYNAMIC TABLE d SHOW_INITIAL_ROWS = TRUE;
            GRANT SELECT ON d, s TO PUBLIC""")
        standby = Server(installation, {"primary_conninfo": primary.conninfo()}, backup_of=primary)
        (standby.data / "standby.signal").touch()
        with standby, closing(client.connect(standby, user="reader")) as reader:
            reader.execute("PREPARE seen AS SELECT * FROM d ORDER BY 1")
            for change, wanted in [
                ("SELECT", REAL),
                ("ALTER TABLE d MODIFY email SET MASKING POLICY hide", MASKED),
                ("GRANT hr TO reader", REAL),
                ("REVOKE hr FROM reader", MASKED),
                ("ALTER TABLE d ADD ROW ACCESS POLICY eu ON (region)", MASKED[::2]),
            ]:
                db.execute(change)
                client.wait_until(lambda w=wanted: reader.rows("EXECUTE seen") == w, change)
            assert reader.rows("SELECT id, email, region FROM s ORDER BY 1") == MASKED[::2]
            assert "secret" not in copied(reader, "d")

            db.execute("INSERT INTO people VALUES (4, 'di@secret', 'eu')")
            reader.execute("SET dynamic_table.max_staleness = 0")
            client.wait_until(lambda: len(rows(reader)) == 3, "the new row")
            assert rows(reader) == [*MASKED[::2], (4, "***", "eu")]
        assert standby.take_log_problems() == []


def test_without_the_library(new_server):
    server = new_server(preload=False)

    def session(user):
        return closing(client.connect(server, user=user))

    with session("postgres") as db:
        db.execute("LOAD 'dynamic_table'; CREATE ROLE reader LOGIN; CREATE ROLE owner LOGIN")
        create_people(db)
        db.execute(f"""
            {mask_for("hr")};
            CREATE ROW ACCESS POLICY eu AS (r text) RETURNS boolean -> r = 'eu';
            CREATE DYNAMIC TABLE d (id, email MASKING POLICY hide, region) AS TABLE people;
            CREATE DYNAMIC TABLE e WITH ROW ACCESS POLICY eu ON (region) AS TABLE people;
            CREATE VIEW over_d AS TABLE d; CREATE VIEW over_e AS TABLE e;
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC; ALTER TABLE d OWNER TO owner""")

    for user, read in [
        ("reader", rows),
        ("owner", rows),
        ("reader", lambda s: s.rows("SELECT count(*) FROM d WHERE email = 'none'")),
        ("reader", lambda s: copied(s, "d")),
        ("reader", lambda s: rows(s, "over_d")),
        ("reader", lambda s: rows(s, "over_e")),
    ]:
        with session(user) as new:
            with pytest.raises(errors.ObjectNotInPrerequisiteState, match="had not loaded"):
                read(new)
            assert "bob" not in json.dumps(read(new))
    with session("reader") as new:
        assert rows(new, "e") == [REAL[0], REAL[2]]
    with session("postgres") as new:
        assert rows(new) == REAL
        new.execute("ALTER ROW ACCESS POLICY eu SET BODY -> r::int = 1")
    with session("reader") as new:
        for message in ["had not loaded", 'policy "eu" raised']:
            with pytest.raises(errors.Error, match=message):
                rows(new, "e")

    # PostgreSQL hides an index that was built over recent updates from such a transaction.
    with session("postgres") as db, session("reader") as old:
        db.execute("LOAD 'dynamic_table'")
        db.execute("CREATE DYNAMIC TABLE f AS SELECT region, max(email) FROM people GROUP BY 1")
        db.execute("CREATE VIEW over_f AS TABLE f; GRANT SELECT ON over_f TO PUBLIC")
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("UPDATE people SET email = email || '!'; ALTER DYNAMIC TABLE f REFRESH")
        db.execute("ALTER DYNAMIC TABLE f MODIFY max SET MASKING POLICY hide")
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="had not loaded"):
            rows(old, "over_f")
