"""Sources whose rows another extension changes without firing triggers.

Citus is used where it is installed. Elsewhere, and for TimescaleDB, a table stands in for the
extension's catalog.
"""

from contextlib import closing

import pytest
from psycopg import errors

import client
from citus_cluster import skip_unless_installed
from refreshing import create, create_incremental, refresh
from scheduling import FAST, status, wait_for_match, wait_for_refreshes
from server import PORT

SOURCE = "CREATE TABLE source (id int PRIMARY KEY, amount int); INSERT INTO source VALUES (1, 10)"
QUERY = "SELECT id % 2 AS odd, sum(amount) FROM source GROUP BY 1"

# The table, what puts `source` into it, and what the reason calls a source that is in it.
STAND_INS = {
    "citus": (
        """SET allow_system_table_mods = on;
        CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass, partmethod "char");
        CREATE UNIQUE INDEX pg_dist_partition_logical_relid_index
            ON pg_dist_partition (logicalrelid);
        INSERT INTO pg_dist_partition VALUES ('pg_am', 'h')""",
        "INSERT INTO pg_dist_partition VALUES ('source', 'h')",
        "Citus table",
    ),
    "timescaledb": (
        """CREATE SCHEMA _timescaledb_catalog;
        CREATE TABLE _timescaledb_catalog.hypertable (schema_name, table_name, compression_state)
            AS VALUES ('public'::name, 'source'::name, 0::smallint);
        ALTER EXTENSION plpgsql ADD TABLE _timescaledb_catalog.hypertable""",
        "UPDATE _timescaledb_catalog.hypertable SET compression_state = 1",
        "compressed hypertable",
    ),
}


@pytest.mark.parametrize(("catalog", "take_over", "kind"), STAND_INS.values(), ids=STAND_INS)
def test_a_source_in_a_stand_in_catalog_is_recomputed(db, catalog, take_over, kind):
    db.execute(f"{SOURCE}; {catalog}")
    create(db, "idle", QUERY, FAST)
    create_incremental(db, "strict", QUERY)
    wait_for_refreshes(db, "idle")

    # The real ones invalidate the source's relcache entry too.
    db.execute(f"{take_over}; ALTER TABLE source SET (fillfactor = 90)")
    client.wait_until(lambda: status(db, "idle", "refresh_mode") == "FULL", "the scheduler")
    assert f'{kind} "source"' in status(db, "idle", "refresh_mode_reason")
    with pytest.raises(errors.FeatureNotSupported, match=kind):
        refresh(db, "strict")

    wait_for_refreshes(db, "idle")
    db.execute("ALTER DYNAMIC TABLE idle SUSPEND; DROP TABLE strict")
    assert refresh(db, "idle") == "FULL"


def test_another_name_for_the_heap_is_captured(db):
    db.execute("CREATE ACCESS METHOD pile TYPE TABLE HANDLER heap_tableam_handler")
    db.execute("CREATE TABLE source (id int, amount int) USING pile")
    create_incremental(db, "result", QUERY)
    db.execute("INSERT INTO source VALUES (1, 10)")
    assert refresh(db) == "INCREMENTAL"


@pytest.fixture
def citus(installation, new_server):
    """A cluster of one node, which reaches itself through its own socket."""
    skip_unless_installed(installation)
    server = new_server()
    libraries = {"shared_preload_libraries": "citus,dynamic_table"}
    server.configure(libraries | {"citus.local_hostname": str(server.folder)})
    server.restart()
    with closing(client.connect(server)) as db:
        db.execute("CREATE EXTENSION citus; SET citus.shard_count = 2")
        node = [str(server.folder), int(PORT)]
        db.execute("SELECT citus_set_coordinator_host(%s, %s)", node)
        db.execute("SELECT citus_set_node_property(%s, %s, 'shouldhaveshards', true)", node)
        db.execute(SOURCE)
        yield db


@pytest.mark.parametrize(
    "take_over",
    [
        "create_distributed_table('source', 'id')",
        "create_reference_table('source')",
        "citus_add_local_table_to_metadata('source')",
    ],
)
def test_citus_takes_a_source_over_and_gives_it_back(citus, take_over):
    db = citus
    create(db, "earlier", QUERY, FAST)
    wait_for_refreshes(db, "earlier")
    db.execute(f"SELECT {take_over}")
    create(db, "later", QUERY, FAST)
    is_sharded = not take_over.startswith("citus_add_local")
    assert (status(db, "later", "refresh_mode") != "FULL") == is_sharded

    def check_follows(row):
        for table in ("earlier", "later"):
            wait_for_refreshes(db, table)
        db.execute(f"INSERT INTO source VALUES {row}; UPDATE source SET amount = amount + 1")
        for table in ("earlier", "later"):
            wait_for_match(db, table, QUERY)

    check_follows((2, 20))
    db.execute("SELECT undistribute_table('source')")
    check_follows((3, 30))
    assert status(db, "earlier", "refresh_mode") == status(db, "later", "refresh_mode") != "FULL"


def test_a_columnar_source_is_recomputed(citus):
    citus.execute("CREATE EXTENSION IF NOT EXISTS citus_columnar")
    create(citus, "earlier", QUERY)
    citus.execute("ALTER TABLE source SET ACCESS METHOD columnar")
    create(citus, "later", QUERY)
    citus.execute("INSERT INTO source VALUES (2, 20)")
    for table in ("earlier", "later"):
        refresh(citus, table)
        assert citus.rows_that_differ(table, QUERY) == 0
        assert 'columnar table "source"' in status(citus, table, "refresh_mode_reason")
