"""ALTER EXTENSION UPDATE, and the time between installing a library and running it.

Every version that has a script is checked. So that the mechanism is tried even when there is only
one, a private installation also gets a made-up next version, with a library of its own.
"""

import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import closing

import pytest
from psycopg import errors

import client
from build import CHECKOUT, Build
from client import wait_until
from scheduling import wait_for_match
from server import Installation, Server

CONTROL = (CHECKOUT / "dynamic_table.control").read_text()
CURRENT = re.search(r"default_version = '(.*)'", CONTROL)[1]
NEXT = f"{CURRENT}.next"
QUERY = "SELECT k, sum(v) FROM source GROUP BY k"

# The way to change a catalog: create it anew, and call it a table while its rows are copied.
UPDATE = """
    ALTER MATERIALIZED VIEW dynamic_table_internal.stages RENAME TO old_stages;
    DROP INDEX dynamic_table_internal.stages_pkey;
    CREATE MATERIALIZED VIEW dynamic_table_internal.stages AS
        SELECT NULL::oid AS relid, NULL::integer AS stage, NULL::oid AS storage
        WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
    CREATE UNIQUE INDEX stages_pkey ON dynamic_table_internal.stages (relid, stage);
    UPDATE pg_class SET relkind = 'r', relrewrite = oid, relispopulated = true
    WHERE oid = 'dynamic_table_internal.stages'::regclass;
    INSERT INTO dynamic_table_internal.stages TABLE dynamic_table_internal.old_stages;
    UPDATE pg_class SET relkind = 'm', relrewrite = 0
    WHERE oid = 'dynamic_table_internal.stages'::regclass;
    DROP MATERIALIZED VIEW dynamic_table_internal.old_stages;
"""
ADDITIONS = """
    CREATE MATERIALIZED VIEW dynamic_table_internal.additions AS
        SELECT NULL::oid AS relid, NULL::text AS note
        WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
    UPDATE pg_class SET relispopulated = true
    WHERE oid = 'dynamic_table_internal.additions'::regclass;
    CREATE VIEW dynamic_table.additions AS TABLE dynamic_table_internal.additions;
    GRANT SELECT ON dynamic_table.additions TO PUBLIC;
"""
MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0)
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname = 'dynamic_table'
    ORDER BY 1"""


def describe_extension(server, db):
    """Its members, and their definitions, comments and grants as pg_upgrade would dump them."""
    dump = subprocess.check_output(
        ["pg_dump", "--binary-upgrade", "--schema-only", "--no-owner"],
        env=server.environment(db.info.dbname),
        text=True,
    )
    particular = re.compile(r"set_next_|relfrozenxid|WHERE oid = |restrict |create_empty_extension")
    lines = [line for line in dump.splitlines() if not particular.search(line)]
    dumped = "SELECT unnest(extconfig)::regclass::text FROM pg_extension ORDER BY 1"
    return Counter([*db.rows(MEMBERS), *db.rows(dumped), *lines])


def install_and_describe(server, *statements):
    with client.connect(server) as admin:
        admin.execute("DROP DATABASE IF EXISTS trial WITH (FORCE)")
        admin.execute("CREATE DATABASE trial")
    with client.connect(server, "trial") as db:
        for statement in statements:
            db.execute(statement)
        return describe_extension(server, db)


def check_updates(server):
    """Returns the versions that it checked."""
    with client.connect(server) as db:
        earlier = db.rows("""
            SELECT v.version FROM pg_available_extension_versions v
            JOIN pg_available_extensions e USING (name)
            WHERE name = 'dynamic_table' AND v.version <> e.default_version""")
    fresh = install_and_describe(server, "CREATE EXTENSION dynamic_table")
    for (version,) in earlier:
        updated = install_and_describe(
            server,
            f"CREATE EXTENSION dynamic_table VERSION '{version}'",
            "ALTER EXTENSION dynamic_table UPDATE",
        )
        differences = [*(updated - fresh), *(fresh - updated)]
        assert not differences, f"the update from {version} differs from a fresh install"
    return {version for (version,) in earlier}


class Release:
    """Installs the library and the scripts of the next version over those of this one."""

    def __init__(self, installation, build):
        self.extensions = installation.path("sharedir") / "extension"
        self.libraries = installation.path("pkglibdir")
        self.build = build

    def install_scripts(self, update=UPDATE + ADDITIONS):
        script = (self.extensions / f"dynamic_table--{CURRENT}.sql").read_text()
        for name, text in {
            f"dynamic_table--{NEXT}.sql": script + ADDITIONS,
            f"dynamic_table--{CURRENT}--{NEXT}.sql": update,
            "dynamic_table.control": CONTROL.replace(f"'{CURRENT}'", f"'{NEXT}'"),
        }.items():
            (self.extensions / name).write_text(text)
            (self.extensions / name).chmod(0o644)

    def install_library(self):
        [library] = self.libraries.glob("dynamic_table.*")
        library.unlink()  # A running server keeps the old file.
        shutil.copy(self.build.folder / library.name, library)


@pytest.fixture
def own_installation(installation, tmp_path_factory):
    root = installation.root / tmp_path_factory.mktemp("own").name
    root.mkdir()
    yield Installation(installation.build, root)
    shutil.rmtree(root)


@pytest.fixture
def own_server(own_installation):
    with Server(own_installation) as server:
        yield server
        print(server.log())
        assert server.take_log_problems() == []


@pytest.fixture(scope="module")
def next_build(installation, tmp_path_factory):
    build = Build()
    build.folder = shutil.copytree(
        installation.build.folder,
        tmp_path_factory.mktemp("next") / "build",
        ignore=shutil.ignore_patterns("*.log", "*.d", "results", "output_iso"),
    )
    os.utime(build.folder / "src/base/version.o", (0, 0))
    build.run(f"EXTVERSION={NEXT}")
    return build


@pytest.fixture
def release(own_installation, next_build):
    return Release(own_installation, next_build)


def test_every_update_gives_what_a_fresh_install_does(own_server, release):
    scripts = {file.stem.split("--")[1] for file in CHECKOUT.glob("sql/dynamic_table--*.sql")}
    assert check_updates(own_server) == scripts - {CURRENT}

    release.install_scripts()
    release.install_library()
    own_server.restart()
    assert check_updates(own_server) == scripts | {CURRENT}

    for slip in [("GRANT SELECT", "GRANT INSERT"), ("NULL::text", "NULL::name")]:
        release.install_scripts(UPDATE + ADDITIONS.replace(*slip))
        with pytest.raises(AssertionError, match="differs from a fresh install"):
            check_updates(own_server)


def use_while_mismatched(db, installed, library):
    """The application notices nothing, and whatever needs the catalogs says what to do."""
    db.execute("""
        INSERT INTO source VALUES (1, 10), (4, 40);
        UPDATE source SET v = v + 1;
        DELETE FROM source WHERE k = 2;
        TRUNCATE other;
        CREATE TABLE unrelated (id int); ALTER TABLE unrelated ADD note text; DROP TABLE unrelated;
        ALTER TABLE other RENAME TO renamed;
        DROP TABLE dropped""")
    assert len(db.rows("TABLE scheduled")) == 3
    with pytest.raises(errors.WrongObjectType):
        db.execute("DELETE FROM scheduled")

    message = f'"dynamic_table" is at version {installed}, but its library is version {library}'
    for statement in [
        "ALTER DYNAMIC TABLE manual REFRESH",
        "CREATE DYNAMIC TABLE more AS TABLE source",
        "SHOW DYNAMIC TABLES",
        "SELECT dynamic_table.refresh('manual')",
        "SELECT dynamic_table.verify('manual')",
        "TABLE dynamic_table.tables",
        "TABLE dynamic_table.refresh_history",
        "TABLE dynamic_table.progress",
        "TABLE dynamic_table.change_logs",
        "TABLE dynamic_table.warehouses",
        "CREATE WAREHOUSE more",
        "CREATE TRIGGER g BEFORE INSERT ON source EXECUTE FUNCTION dynamic_table.guard()",
    ]:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match=message):
            db.execute(statement)


@pytest.mark.parametrize("restart_first", [True, False], ids=["restart first", "update first"])
def test_update_with_changes_pending(own_server, release, restart_first):
    server = own_server
    with closing(client.connect(server)) as db:
        db.execute(f"""
            CREATE EXTENSION dynamic_table;
            CREATE TABLE source AS SELECT k, k AS v FROM generate_series(1, 3) k;
            CREATE TABLE other AS SELECT 1 AS id;
            CREATE DYNAMIC TABLE scheduled TARGET_LAG = '100 ms' AS {QUERY};
            CREATE DYNAMIC TABLE manual SCHEDULER = DISABLE AS {QUERY};
            CREATE DYNAMIC TABLE follower SCHEDULER = DISABLE AS TABLE other;
            CREATE DYNAMIC TABLE dropped SCHEDULER = DISABLE AS SELECT count(*) FROM other;
            UPDATE source SET v = 0 WHERE k = 3""")
    release.install_scripts()
    release.install_library()

    if restart_first:
        server.restart()
        wait_until(lambda: "but its library is version" in server.log(), "the scheduler's warning")
        with closing(client.connect(server)) as db:
            use_while_mismatched(db, CURRENT, NEXT)
            db.execute("ALTER EXTENSION dynamic_table UPDATE")
    else:
        with closing(client.connect(server)) as db:
            db.execute("ALTER EXTENSION dynamic_table UPDATE")
            use_while_mismatched(db, NEXT, CURRENT)
        server.restart()

    with closing(client.connect(server)) as db:
        wait_for_match(db, "scheduled", QUERY)
        assert db.value("SELECT dynamic_table.refresh('manual')") == "REINITIALIZE"
        reasons = "SELECT action_reason FROM dynamic_table.refresh_history WHERE name = 'manual'"
        assert ("the server or the extension was upgraded",) in db.rows(reasons)
        db.execute("INSERT INTO source VALUES (5, 50)")
        assert db.value("SELECT dynamic_table.refresh('manual')") == "INCREMENTAL"
        assert db.rows_that_differ("manual", QUERY) == 0

        # What the event triggers missed has been made up for.
        assert db.value("SELECT count(*) FROM dynamic_table_internal.states") == 3
        assert db.value("SELECT count(*) FROM dynamic_table_internal.stages") == 2
        guard = "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = 'follower'::regclass"
        assert any("public.renamed" in definition for (definition,) in db.rows(guard))
