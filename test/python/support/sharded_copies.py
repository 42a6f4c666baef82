"""Sharded copies of a database's tables, for comparing a query over those with the original."""

from contextlib import closing, contextmanager

import client
from server import PORT

SHARDS = 3


@contextmanager
def shard_database(server, db):
    """Another database, which `db` knows as the foreign servers shard_0, shard_1 and shard_2."""
    name = f"{db.info.dbname}_shards"
    with closing(client.create_database(server, name)) as remote:
        db.execute("CREATE EXTENSION postgres_fdw")
        for number in range(SHARDS):
            db.execute(f"""
                CREATE SERVER shard_{number} FOREIGN DATA WRAPPER postgres_fdw
                    OPTIONS (host '{server.folder}', port '{PORT}', dbname '{name}');
                CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{number}""")
        yield remote
    with client.connect(server) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def columns(db, table):
    return db.value(
        """SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                                       'COLLATE ' || nullif(attcollation, 0)::regcollation),
                             ', ' ORDER BY attnum)
           FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped""",
        table,
    )


def shard(db, remote, table, key=None, local=()):
    """Makes sharded.TABLE like public.TABLE: hashed on `key`, or else all on the first shard.

    The partitions whose numbers are in `local` stay on the coordinator.
    """
    definition = columns(db, f"public.{table}")
    db.execute("CREATE SCHEMA IF NOT EXISTS sharded")
    options = "SERVER shard_{} OPTIONS (schema_name 'public', table_name '{}')".format
    if key is None:
        remote.execute(f"CREATE TABLE {table}_all ({definition})")
        db.execute(
            f"CREATE FOREIGN TABLE sharded.{table} ({definition}) {options(0, f'{table}_all')}"
        )
        return
    db.execute(f"CREATE TABLE sharded.{table} ({definition}) PARTITION BY HASH ({key})")
    for number in range(SHARDS):
        name = f"{table}_{number}"
        bounds = f"FOR VALUES WITH (MODULUS {SHARDS}, REMAINDER {number})"
        partition = f"TABLE sharded.{name} PARTITION OF sharded.{table} {bounds}"
        if number in local:
            db.execute(f"CREATE {partition}")
        else:
            remote.execute(f"CREATE TABLE {name} ({definition})")
            db.execute(f"CREATE FOREIGN {partition} {options(number, name)}")


def copy_rows(db, tables):
    """Rows that stay the same cancel, so a refresh sees only what has changed."""
    for table in tables:
        db.execute(f"DELETE FROM sharded.{table}")
        db.execute(f"INSERT INTO sharded.{table} SELECT * FROM public.{table}")


def create_over_copies(db, table, query, options=""):
    db.execute(f"""
        SET search_path = sharded, public;
        CREATE DYNAMIC TABLE public.{table} SCHEDULER = DISABLE {options} AS {query}
        ; RESET search_path""")


def fragments(db, table):
    """The first line that explain() has for each."""
    lines = db.value("SELECT dynamic_table.explain(%s)", table).splitlines()
    return [line.split(": ", 1)[1] for line in lines if line.startswith("Fragment ")]
