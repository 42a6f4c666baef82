"""The dbt package: dynamic tables while dbt rebuilds what they read, with the scheduler active."""

import pytest

import manual
from scheduling import history, wait_for_match

RAW = "select id, kind, n from public.raw"
SOURCES = ["seeded", "appended", "table_0", "table_1", "table_2", "view_0", "view_1", "view_2"]


def select(*names, ref=lambda name: f"{{{{ ref('{name}') }}}}"):
    """With a star and an IN list, since those are what changes when a query is bound again."""
    union = " union all ".join(f"select * from {ref(name)}" for name in names)
    return f"with u as ({union}) select * from u where kind::varchar in ('a', 'b')"


def pipeline():
    """Each table reads several sources, and no two in the same order."""
    first = {f"first_{i}": (SOURCES * 2)[i : i + 8 : 3] for i in range(8)}
    second = {f"second_{i}": [SOURCES[-i], f"first_{i}", f"first_{7 - i}"] for i in range(4)}
    return first | second


@pytest.mark.parametrize("autocommit", [False, True])
def test_upstream_is_rebuilt(project, db, server, autocommit):
    project.configure(threads=8, autocommit=autocommit)
    db.execute("CREATE TABLE raw AS SELECT 1 AS id, 'a' AS kind, 1 AS n")
    project.write("seeds/seeded.csv", "id,kind,n\n7,b,7\n")
    project.model("appended", RAW, materialized="incremental", unique_key="id")
    for i in range(3):
        project.model(f"table_{i}", RAW, materialized="table")
        project.model(f"view_{i}", select(f"table_{i}"), materialized="view")
    tables = pipeline()
    for i, (name, inputs) in enumerate(tables.items()):
        lag = "DOWNSTREAM" if i in (1, 2) else "50 ms"
        strategy = ["no_wait", "refresh"][i % 2]
        project.model(
            name,
            select(*inputs),
            target_lag=lag,
            refresh_strategy=strategy,
            on_configuration_change="fail",
        )
    frozen = {"target_lag": "50 ms", "immutable_where": "id <= 1"}
    project.model("frozen", select("view_0", "appended"), **frozen)
    log_start = len(server.log())
    project.run("build")
    identities = "SELECT relid::oid, created_on FROM dynamic_table.tables ORDER BY 1"
    before = db.rows(identities)
    assert len(before) == len(tables) + 1
    db.execute("UPDATE raw SET n = 0")

    def rebuild(*arguments):
        db.execute("INSERT INTO raw SELECT max(id) + 1, 'b', 2 FROM raw")
        project.run("build", *arguments)
        assert db.rows(identities) == before
        kept = "SELECT * FROM view_0 WHERE id > 1 UNION ALL VALUES (1, 'a', 1)"
        wait_for_match(db, "frozen", f"SELECT k.* FROM ({kept}) k, generate_series(1, 2)")
        for name, inputs in tables.items():
            wait_for_match(db, name, select(*inputs, ref=str))
            created = "refresh_trigger = 'CREATION' AND requested_by IS NULL"
            assert history(db, name, "state", created) == [("SUCCEEDED",)]

    rebuild()
    assert set(project.actions(*tables)) == {"skip", "REFRESH"}
    rebuild("--full-refresh", "--select", *SOURCES)
    assert "deadlock" not in server.log()[log_start:]


def test_example_in_the_manual(project, db):
    [(model, _)] = manual.examples("dbt")
    project.model("orders", "select 7 as customer, 10 as amount", materialized="table")
    project.write("models/totals.sql", model)
    project.run("run")
    assert db.rows("SELECT customer, spent, target_lag FROM totals, dynamic_table.tables") == [
        (7, 10, "1 minute")
    ]
