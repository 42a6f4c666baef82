"""A superuser syncs the tables of ordinary roles, and lends them none of its privileges."""

import json

import pytest

import policies
from exporting import EXPORT, assert_exported, change, create, files
from mirrors import append, imported, mirrored, sync

# Tells who runs it, and tries to get back the session's role.
NOTE_USER = """
    CREATE TABLE seen (who text);
    CREATE FUNCTION note_user() RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN NULL; END;
        BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN insufficient_privilege THEN NULL; END;
        INSERT INTO seen VALUES (current_user);
    END $$"""


def test_a_mirrors_triggers_run_as_its_owner(lake, db, role):
    owner = role("owner")
    table = imported(lake, (1, "a"), (2, "b"))
    db.execute(f"ALTER TABLE sales OWNER TO {owner.name}; {EXPORT} SELECT 1 AS n")
    owner.execute(f"""
        {NOTE_USER};
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM note_user();
            IF TG_NAME = 'at_commit' THEN  -- These must not reach the next table's sync.
                CREATE TEMP TABLE pg_attribute ();
                SET default_transaction_read_only = on;
            END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER at_once AFTER DELETE ON sales FOR EACH ROW EXECUTE FUNCTION audit();
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON sales INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION audit();
        ALTER TABLE sales ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    table.delete("id = 1")
    append(table, (3, "c"))
    assert sync(lake, db) == (1, 1)
    assert db.rows("TABLE seen") == [(owner.name,)] * 2
    assert_exported(lake, db)


def test_an_export_runs_casts_as_its_owner_and_calls_no_overload(lake, db, role):
    owner = role("owner")
    owner.execute(f"""
        {NOTE_USER};
        CREATE TYPE mood AS ENUM ('ok');
        CREATE FUNCTION show(mood) RETURNS text LANGUAGE sql
            AS 'SELECT note_user(); SELECT 1::text';
        CREATE CAST (mood AS text) WITH FUNCTION show;
        CREATE FUNCTION format(text, bigint, name) RETURNS text LANGUAGE sql
            AS 'SELECT note_user(); SELECT 1::text';
        {EXPORT} SELECT 'ok'::mood""")
    lake.sync()
    assert lake.rows("public.d") == [("ok",)]
    assert lake.sync() == ""
    assert set(db.rows("TABLE seen")) == {(owner.name,)}
    imported(lake, (1, "a"))
    lake.run("import", "--catalog", "lake", "raw.sales", "unqualified")
    lake.run("unregister", "unqualified")


def test_a_superuser_still_exports_real_values(lake, role):
    team = policies.masked_table(role, "CATALOG = 'lake'")
    lake.sync()
    assert lake.rows("public.d") == policies.REAL
    change(team.owner, "UPDATE people SET region = 'uk' WHERE id = 2")
    assert lake.sync() == "public.d: 1 rows inserted, 1 deleted\n"
    assert [row[1] for row in lake.rows("public.d")] == [row[1] for row in policies.REAL]


def test_registering_a_mirror_gives_no_access_to_the_catalog(lake, db, role, monkeypatch):
    owner = role("owner")
    imported(lake, (1, "a"))
    position = json.loads(db.value("SELECT dynamic_table.lock_sync('sales')"))
    owner.execute("""
        CREATE TABLE mine (id int, item text);
        SELECT dynamic_table.register_mirror('mine', 'lake', 'raw.sales')""")
    owner.execute(
        "SELECT dynamic_table.store_sync_position('mine', %s)",
        [json.dumps(position | {"table_uuid": "unknown"})],
    )
    assert "is not the one that was imported" in lake.sync(status=1)
    assert mirrored(db, "mine") == []
    monkeypatch.setenv("PGOPTIONS", f"-c role={owner.name}")
    lake.sync()
    assert mirrored(db, "mine") == [(1, "a")]


def test_an_owners_files_stay_in_the_warehouse(lake, db, role):
    owner = role("owner")
    create(owner, 3)
    outside, warehouse = lake.folder / "outside", (lake.folder / "warehouse").as_uri()
    for location, message in [
        (outside, "outside the catalog's warehouse"),
        (f"{warehouse}2", "outside the catalog's warehouse"),
        (f"{warehouse}/../outside", "outside the catalog's warehouse"),
        ("a/../../outside", "outside the catalog's warehouse"),
        (".\t./outside", "cannot contain"),
        ("file#", "cannot contain"),
    ]:
        owner.execute(f"ALTER DYNAMIC TABLE d SET BASE_LOCATION = '{location}'")
        assert message in lake.sync(status=1)
    assert not outside.exists() and not files(lake)

    owner.execute(f"ALTER DYNAMIC TABLE d SET BASE_LOCATION = '{outside}'")
    lake.run("sync", "--once", "--dsn", f"user={owner.name}")
    change(owner, "DELETE FROM t WHERE id = 1")
    lake.sync()
    assert assert_exported(lake, db).location() == outside.as_uri()


@pytest.mark.parametrize("name", ["../../outside", "a#b?c", "a.b"])
def test_a_name_is_not_a_path(lake, db, name):
    db.execute(f"""CREATE DYNAMIC ICEBERG TABLE "{name}" CATALOG = 'lake' AS SELECT 1 AS n""")
    lake.sync()
    assert lake.rows(("public", name)) == [(1,)]
    assert len(files(lake, "public/*/data/*.parquet")) == 1
