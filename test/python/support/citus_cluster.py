"""A Citus cluster of throwaway servers, which reach one another through their sockets."""

from contextlib import ExitStack, closing, contextmanager

import pytest

import client
from server import PORT, Server

SETTINGS = {
    "shared_preload_libraries": "citus,dynamic_table",
    "wal_level": "logical",
    "max_prepared_transactions": "50",
    "citus.shard_count": "4",
    "citus.enable_statistics_collection": "off",
}


def skip_unless_installed(installation):
    if not (installation.path("sharedir") / "extension/citus.control").exists():
        pytest.skip("Citus is not installed")


@contextmanager
def cluster(installation, workers=2):
    """The coordinator, and then each worker."""
    skip_unless_installed(installation)
    with ExitStack() as stack:
        servers = []
        for _ in range(1 + workers):
            server = Server(installation, SETTINGS)
            server.configure({"citus.local_hostname": str(server.folder)})
            servers.append(stack.enter_context(server))
            with client.connect(server) as session:
                allow_output_plugin(session)
                # Citus puts views in schema "public", which the tests drop.
                session.execute("CREATE EXTENSION citus")
                session.execute("ALTER SCHEMA public RENAME TO citus_views; CREATE SCHEMA public")
        with closing(client.connect(servers[0])) as db:
            db.execute("SELECT citus_set_coordinator_host(%s, %s)", address(servers[0]))
            for worker in servers[1:]:
                db.execute("SELECT citus_add_node(%s, %s)", address(worker))
            db.execute("CREATE EXTENSION dynamic_table")
        yield servers


def address(server):
    return [str(server.folder), int(PORT)]


def allow_output_plugin(session):
    """Citus splits a shard through one of its own, which recent releases must be told to trust."""
    for (allowed,) in session.rows(
        "SELECT setting FROM pg_settings WHERE name = 'output_plugin_libraries'"
    ):
        plugins = f"{allowed or 'pgoutput'}, citus"
        session.execute(f"ALTER SYSTEM SET output_plugin_libraries = {plugins}")
        session.execute("SELECT pg_reload_conf()")
