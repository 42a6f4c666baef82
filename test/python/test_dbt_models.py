"""The dbt package: configs, and what a run does to a model's own table."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from client import wait_until
from dbt_project import Project, copy_package
from scheduling import history, status, wait_for_match, wait_for_rows

ITEMS = "select id, n from public.items"
HOURLY = {"target_lag": "1 hour"}


@pytest.fixture(autouse=True)
def items(db):
    db.execute("CREATE TABLE items (id int, n int); INSERT INTO items VALUES (1, 10), (2, 20)")


def indexes(db, table):
    definitions = (
        "SELECT indexdef FROM pg_indexes WHERE tablename = %s AND indexname ~ '^(dbt|own)'"
    )
    return sorted(row[0].split(" USING ")[1] for row in db.rows(definitions, table))


def may_read(db, role, table):
    return db.value("SELECT has_table_privilege(%s, %s, 'SELECT')", role.name, table)


def test_example(dbt, tmp_path, server, db):
    copy_package(tmp_path / "dbt")
    example = Project(dbt, tmp_path / "dbt/example", server, db)
    example.run("deps")
    example.run("build")
    assert [r["status"] for r in example.results.values()].count("pass") == 3
    summary = "SELECT day::text, kind, events, amount FROM example.daily_summary ORDER BY 1, 2"
    rows = [("2025-03-01", "purchase", 2, 55), ("2025-03-01", "refund", 1, 20)]
    assert db.rows(summary) == [*rows, ("2025-03-02", "purchase", 1, 12)]
    db.execute("INSERT INTO example.raw_events VALUES (6, '2025-03-02 12:00', 'PURCHASE', 3)")
    wait_for_rows(db, summary, [*rows, ("2025-03-02", "purchase", 2, 15)])

    example.run("docs", "generate")
    catalog = json.loads((example.folder / "target/catalog.json").read_text())
    node = catalog["nodes"]["model.example.daily_summary"]
    assert list(node["columns"]) == ["day", "kind", "events", "amount"]
    assert node["columns"]["kind"]["comment"] == "What happened, in lower case."
    assert node["metadata"]["comment"] == "Events and amounts for each day and kind."

    example.run("run-operation", "suspend_dynamic_table")
    assert db.rows("SELECT scheduling_state FROM dynamic_table.tables") == [("SUSPENDED",)] * 2
    db.execute("DELETE FROM example.raw_events WHERE id > 3")
    for arguments, action in [("", "INCREMENTAL"), (", full: true", "FULL")]:
        arguments = f"{{model: daily_summary{arguments}}}"
        example.run("run-operation", "refresh_dynamic_table", "--args", arguments)
        assert db.rows(summary) == rows
        assert db.last_refresh_action("example.daily_summary") == action
    both = "{model: [clean_events, example.daily_summary]}"
    example.run("run-operation", "dynamic_table.resume_dynamic_table", "--args", both)
    assert db.rows("SELECT scheduling_state FROM dynamic_table.tables") == [("ACTIVE",)] * 2


def test_installed_from_git_without_the_extension(project, db, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    copy_package(repository / "dbt")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Package"]):
        subprocess.check_call([*git, *arguments])
    package = {"git": repository.as_uri(), "subdirectory": "dbt", "revision": "main"}
    project.write("packages.yml", {"packages": [package]})
    project.run("deps")

    db.execute("DROP EXTENSION dynamic_table")
    project.model("copy", ITEMS, **HOURLY)
    project.run("run", fails=["copy"])
    assert "Run CREATE EXTENSION dynamic_table" in project.message("copy")


def test_configs(project, db, role):
    """Set in each place and spelling, left alone when they are the same, changed and removed."""
    owner, reader, operator = role("owner"), role("reader"), role("operator")
    db.execute(f"""
        CREATE TABLE hooks (what text, tag text DEFAULT current_setting('application_name'));
        GRANT ALL ON items, hooks TO {owner.name};
        GRANT CREATE ON DATABASE {db.info.dbname} TO {owner.name}""")
    folder = {
        "+materialized": "dynamic_table",
        "+target_lag": "5 minutes",
        "+snowflake_warehouse": "WH",
    }
    project.configure({"folder": folder}, user=owner.name)
    project.model("folder/inherits", ITEMS + "; -- it's; done", materialized=None)
    project.model(
        "folder/Odd",
        ITEMS + " -- it's $$ 100%",
        alias="It's Odd",
        schema="Other",
        warehouse='"Mine"',
    )
    project.model("in_yaml", ITEMS, materialized=None)
    in_yaml = {"materialized": "dynamic_table", "target_lag": "downstream", "cluster_by": "id"}
    in_yaml["max_staleness"] = False
    described = {"name": "everything", "description": "It's all here"}
    project.write(
        "models/schema.yml", {"models": [{"name": "in_yaml", "config": in_yaml}, described]}
    )
    project.model("in_meta", ITEMS, meta={"target_lag": "2 hours", "max_staleness": 0})
    project.model("manual", ITEMS)
    project.model("recomputed", "select now() as at", TARGET_LAG="1 day")
    project.model("matview", ITEMS, materialized="materialized_view")
    everything = {
        "target_lag": "1 hour",
        "scheduler": "Enable",
        "refresh_warehouse": "big",
        "snowflake_warehouse": "small",
        "snowflake_initialization_warehouse": "HUGE",
        "refresh_mode": "Incremental",
        "initialize": "ON_CREATE",
        "max_staleness": "1 day",
        "on_data_error": "Drop_Row",
        "on_error": "continue",
        "iceberg_catalog": "lake",
        "base_location_root": "root",
        "cluster_by": ["n", "id"],
        "partition_by": "range(id) every '2'",
        "indexes": [{"columns": ["id"], "unique": True}, {"columns": ["n"], "type": "hash"}],
        "grants": {"select": [reader.name], "operate": operator.name},
        "persist_docs": {"relation": True},
        "query_tag": "it's tagged",
        "pre_hook": [
            {"sql": "insert into public.hooks values ('before')", "transaction": False},
            "insert into public.hooks values ('pre')",
        ],
        "post_hook": [
            "insert into public.hooks select 'post ' || count(*) from {{ this }}",
            {"sql": "insert into public.hooks values ('after')", "transaction": False},
        ],
        "transient": True,
        "copy_grants": True,
        "row_access_policy": "policy on (id)",
    }
    project.model("everything", ITEMS, **everything)
    invalid = {
        "no_lag": ({"scheduler": "enable"}, "needs a `target_lag`"),
        "idle_lag": ({"scheduler": "DISABLE"} | HOURLY, "excludes a `target_lag`"),
        "bad_lag": ({"target_lag": "soon'"}, "soon'"),
        "comma_lag": ({"target_lag": "1,5 hours"}, "cannot have a comma"),
        "comma_timeout": ({"refresh_timeout": "1,5 hours"}, "cannot have a comma"),
        "pasted_lag": ({"target_lag": "1\u00a0hour"}, "U+00A0"),
        "pasted_mode": ({"refresh_mode": "\u201cfull\u201d"}, "<U+201C>full"),
        "bad_partitions": ({"partition_by": {"field": "id"}}, "must be a string"),
        "bad_staleness": ({"max_staleness": 5}, "MAX_STALENESS"),
        "bad_mode": ({"refresh_mode": "fast"}, "Valid values are auto,"),
        "bad_timeout": ({"refresh_timeout": 0}, "more than zero"),
        "bad_expectation": ({"expectations": [{"name": "x"}]}, "Invalid entry"),
        "bad_hook": ({"post_hook": "select 1 / 0"}, "division by zero"),
    }
    for name, (config, _) in invalid.items():
        project.model(f"invalid/{name}", ITEMS, **config)

    project.run("run", fails=invalid)
    assert all(message in project.message(name) for name, (_, message) in invalid.items())
    settings = """
        SELECT schema_name, name, target_lag, warehouse, cluster_by
        FROM dynamic_table.tables ORDER BY name"""
    assert db.rows(settings) == [
        ("public_Other", "It's Odd", "5 minutes", "mine", None),
        ("public", "everything", "1 hour", "big", "n, id"),
        ("public", "in_meta", "2 hours", None, None),
        ("public", "in_yaml", "DOWNSTREAM", None, "id"),
        ("public", "inherits", "5 minutes", "wh", None),
        ("public", "manual", None, None, None),
        ("public", "recomputed", "1 day", None, None),
    ]
    assert db.value("SELECT relkind FROM pg_class WHERE relname = 'matview'") == "m"
    assert status(db, "everything", "initialization_warehouse || refresh_mode") == "hugeINCREMENTAL"
    assert indexes(db, "everything") == ["btree (id)", "hash (n)"]
    assert status(db, "everything", "partition_by") == "RANGE (id) EVERY 2"
    may_operate = f"SELECT dynamic_table.has_privilege('everything', 'OPERATE', '{operator.name}')"
    assert may_read(db, reader, "everything") and db.value(may_operate)
    hooks = [(what, "it's tagged") for what in ("before", "pre", "post 2", "after")]
    assert db.rows("TABLE hooks") == hooks
    assert "everything: ignoring transient, copy_grants" in project.output
    assert "ignoring row_access_policy" in project.output
    assert reader.rows("TABLE everything") == []
    assert "recomputed is not wholly incremental" in project.output

    db.execute("INSERT INTO items VALUES (3, 30); CREATE INDEX own ON everything (n)")
    respelt = {"target_lag": "60 MINUTES", "cluster_by": "N,id", "refresh_mode": "INCREMENTAL"}
    respelt["max_staleness"] = "INTERVAL '24' HOUR"
    project.model(
        "everything", f"-- Only the layout is new.\n{ITEMS.upper()}", **everything | respelt
    )
    project.run("run", "--exclude", "invalid")
    unchanged = ["everything", "inherits", "Odd", "in_yaml", "in_meta", "recomputed"]
    assert project.actions(*unchanged, "manual") == ["skip"] * len(unchanged) + ["REFRESH"]
    assert db.rows("SELECT max(id) FROM everything UNION ALL SELECT max(id) FROM manual") == [
        (2,),
        (3,),
    ]
    assert db.rows("TABLE hooks") == hooks * 2
    assert db.value("SELECT max(id) FROM in_meta") == 3
    staleness = "SELECT name, max_staleness FROM dynamic_table.tables WHERE max_staleness <> ''"
    assert dict(db.rows(staleness)) == {"everything": "1 day", "in_meta": "0"}
    dropping = "SELECT name FROM dynamic_table.tables WHERE on_error = 'DROP_ROW'"
    assert db.rows(dropping) == [("everything",)]
    exports = "SELECT name, catalog, base_location FROM dynamic_table.syncs"
    assert db.rows(exports) == [("everything", "lake", "root/public/everything")]

    changed = {"indexes": [{"columns": ["id", "n"]}], "grants": {"select": [operator.name]}}
    project.model("everything", ITEMS, **changed)
    project.model(
        "manual", ITEMS, refresh_mode="full", cluster_by="n", on_error="drop_row", **HOURLY
    )
    project.model("in_meta", ITEMS, meta={"target_lag": "2 hours", "max_staleness": "5 s"})
    project.run("run", "--select", "everything", "manual", "in_meta")
    assert project.actions("everything", "manual", "in_meta") == ["ALTER"] * 3
    assert db.rows(staleness) == [("in_meta", "5 s")]
    assert db.rows(dropping) == [("manual",)]
    assert db.rows(exports) == []
    assert ("public", "everything", None, None, None) in db.rows(settings)
    assert ("public", "manual", "1 hour", None, "n") in db.rows(settings)
    assert status(db, "manual", "refresh_mode") == "FULL"
    assert indexes(db, "everything") == ["btree (id, n)", "btree (n)"]
    assert may_read(db, operator, "everything") and not may_read(db, reader, "everything")
    assert not db.value(may_operate)
    assert db.value("SELECT obj_description('everything'::regclass)") == "It's all here"


def test_on_configuration_change(project, db):
    choices = {name: {"on_configuration_change": name} for name in ("apply", "continue", "fail")}
    choices["skip"] = {"meta": {"on_configuration_change": "skip"}}

    def write_models(lag, query):
        for name, choice in choices.items():
            project.model(f"{name}_lag", ITEMS, target_lag=lag, **choice)
            project.model(f"{name}_sql", query, **HOURLY, **choice)

    def applied():
        edited = "target_lag = '2 hours' OR definition ~ 'where'"
        return sorted(
            n for (n,) in db.rows(f"SELECT name FROM dynamic_table.tables WHERE {edited}")
        )

    write_models("1 hour", ITEMS)
    project.run("run")
    write_models("2 hours", ITEMS + " where id > 1")
    project.run("run", fails=["fail_lag", "fail_sql"])
    assert "set to `fail`" in project.message("fail_sql")
    assert project.output.count("set to `continue`") == 4
    assert applied() == ["apply_lag", "apply_sql"]
    assert db.rows("TABLE apply_sql") == [(2, 20)]

    project.run("run", "--full-refresh")
    assert set(project.actions(*project.results)) == {"REPLACE"}
    assert len(applied()) == 8


def test_edited_sql_keeps_consumers(project, db, role):
    reader = role("reader")
    for name in ("wider", "narrower", "needed"):
        project.model(name, ITEMS, **HOURLY)
    project.model("total", "select sum(n) as n from {{ ref('wider') }}", target_lag="100 ms")
    project.model("of_wider", "select * from {{ ref('wider') }}", materialized="view")
    project.model("of_narrower", "select * from {{ ref('narrower') }}", materialized="view")
    project.model("starred", "with i as (select * from public.items) select * from i", **HOURLY)
    project.run("run")
    db.execute(f"GRANT SELECT ON wider TO {reader.name}; CREATE VIEW report AS TABLE needed")

    db.execute("ALTER TABLE items ADD note text")
    project.model("wider", "select 'new' as label, id, n * 2 as n from public.items", **HOURLY)
    project.model("narrower", "select id from public.items", **HOURLY)
    project.model("needed", "select id from public.items", **HOURLY)
    project.run("run", "--exclude", "total", "of_wider", fails=["needed"])
    assert may_read(db, reader, "wider")
    assert db.rows("SELECT * FROM of_wider ORDER BY id") == [(1, 20), (2, 40)]
    wait_for_rows(db, "TABLE total", [(60,)])
    assert db.rows("SELECT * FROM of_narrower ORDER BY id") == [(1,), (2,)]
    assert "view report does not fit" in project.message("needed")
    assert db.rows_that_differ("report", ITEMS) == 0
    assert db.rows_that_differ("starred", "TABLE items") == 0


@pytest.mark.parametrize("autocommit", [False, True])
def test_switching_kinds(project, db, autocommit):
    project.configure(autocommit=autocommit)
    others = ("table", "view", "materialized_view")
    pairs = [pair for kind in others for pair in ((kind, "dynamic_table"), ("dynamic_table", kind))]
    models = {f"{before}_to_{after}": (before, after) for before, after in pairs}
    reads_all = " union all ".join(f"select * from {{{{ ref('{name}') }}}}" for name in models)
    project.model("consumer", reads_all, target_lag="100 ms")
    for name, (before, _) in models.items():
        project.model(name, ITEMS, materialized=before, **HOURLY)
    project.model("kept_table", ITEMS, materialized="table")
    project.model("kept_view", ITEMS, materialized="view")
    project.run("run")

    for name, (_, after) in models.items():
        project.model(name, "select id, -n as n from public.items", materialized=after, **HOURLY)
    project.model("kept_table", "select 1 / (id - 1) as n from public.items")
    project.model("kept_view", ITEMS, post_hook="select 1 / 0")
    project.run("run", "--exclude", "consumer", fails=["kept_table", "kept_view"])
    kinds = """
        SELECT relname,
               CASE WHEN relid IS NOT NULL THEN 'dynamic_table' WHEN relkind = 'r' THEN 'table'
                    WHEN relkind = 'v' THEN 'view' ELSE 'materialized_view' END
        FROM pg_class LEFT JOIN dynamic_table.tables ON relid = oid
        WHERE relname ~ '_to_|kept' AND relkind <> 'i' AND relnamespace = 'public'::regnamespace"""
    expected = {name: after for name, (_, after) in models.items()}
    assert dict(db.rows(kinds)) == expected | {"kept_table": "table", "kept_view": "view"}
    assert db.rows_that_differ("kept_table", ITEMS) == 0
    wait_for_match(db, "consumer", "SELECT id, -n FROM items, generate_series(1, 6)")


def test_refresh_strategy(project, db, connect):
    db.execute("CREATE TABLE divisors AS SELECT 1 AS n; CREATE TABLE busy (n int)")
    waiting = HOURLY | {"refresh_strategy": "refresh"}
    project.model("no_wait", ITEMS, **HOURLY)
    project.model("upstream", ITEMS, target_lag="DOWNSTREAM", initialize="on_schedule")
    project.model("current", "select * from {{ ref('upstream') }}", **waiting)
    project.model("later", "select * from {{ ref('current') }}", materialized="table")
    project.model(
        "unfilled",
        ITEMS,
        target_lag="downstream",
        initialize="ON_SCHEDULE",
        refresh_strategy="Refreshed",
    )
    project.model("failing", "select 1 / n as n from public.divisors", **waiting)
    project.model("slow", "select n from public.busy", refresh_timeout="1 second", **waiting)
    source = {
        "name": "current",
        "loaded_at_query": "select data_timestamp from dynamic_table.tables"
        " where relid = '{{ this }}'::regclass",
        "freshness": {"error_after": {"count": 1, "period": "hour"}},
    }
    project.write("models/sources.yml", {"sources": [{"name": "public", "tables": [source]}]})
    project.run("run")
    assert db.rows_that_differ("unfilled", ITEMS) == 0

    db.execute("INSERT INTO items VALUES (3, 30); UPDATE divisors SET n = 0")
    blocker = connect()
    with blocker.transaction():
        blocker.execute("SELECT dynamic_table.refresh('slow')")
        project.run("run", fails=["failing", "slow"])
    assert db.rows_that_differ("later", ITEMS) == 0
    assert db.value("SELECT count(*) FROM no_wait") == 2
    assert "division by zero" in project.message("failing")
    assert "refresh_timeout is 1 seconds" in project.message("slow")

    db.execute("UPDATE divisors SET n = 1; ALTER DYNAMIC TABLE failing SUSPEND")
    project.run("run", "--select", "failing")
    assert project.actions("failing") == ["REPLACE"]
    assert history(db, "failing", "state") == [("SUCCEEDED",), ("FAILED",), ("SUCCEEDED",)]
    assert status(db, "failing", "scheduling_state") == "ACTIVE"

    project.run("source", "freshness")
    [freshness] = json.loads((project.folder / "target/sources.json").read_text())["results"]
    assert freshness["status"] == "pass"


def test_default_refresh_timeout(project, db):
    """Each model's one row is the limit that its last refresh ran under."""
    limit = "select current_setting('statement_timeout') as timeout"
    waiting = {"refresh_strategy": "refresh"}
    project.model("hourly", limit, **HOURLY, **waiting)
    project.model("frequent", limit, target_lag="4 minutes", **waiting)
    project.model("unscheduled", limit, **waiting)
    project.model("pulled", limit, target_lag="downstream", **waiting)
    project.model("puller", "select * from {{ ref('pulled') }}", target_lag="3 hours")
    project.model("not_waiting", limit)
    project.run("run")
    assert db.value("TABLE hourly") == "0", "the first fill has no limit"

    project.run("run")
    limits = {"hourly": "2h", "frequent": "10min", "unscheduled": "10min", "pulled": "6h"}
    assert {name: db.value(f"TABLE {name}") for name in limits} == limits
    assert (project.actions("not_waiting"), db.value("TABLE not_waiting")) == (["REFRESH"], "0")


def test_frozen_rows_and_expectations(project, db):
    def write_models(query, region, expectations):
        project.model("base", ITEMS, materialized="table")
        project.model("frozen", query + " from {{ ref('base') }}", immutable_where=region)
        project.model("checked", "select id, n from {{ ref('base') }}", expectations=expectations)

    def rules():
        return db.rows("SELECT expectation, on_violation FROM dynamic_table.violations ORDER BY 1")

    small = {"name": "Is small", "check": "n < 15", "on_violation": "drop_row"}
    write_models("select id, n", "id <= 2", [small, {"name": "odd", "check": "id % 2 = 1"}])
    project.model("strict", ITEMS, expectations=[small | {"on_violation": "FAIL"}])
    project.run("run", fails=["strict"])
    assert "Is small" in project.message("strict")
    assert db.rows("TABLE checked") == [(1, 10)]
    assert rules() == [("Is small", "DROP ROW"), ("odd", "WARN")]

    db.execute("UPDATE items SET n = n + 1; INSERT INTO items VALUES (3, 31)")
    write_models("select id, n", "ID<=2", {"Is small": small, "odd": "id%2 = 1"})
    project.run("run", "--exclude", "strict")
    assert project.actions("frozen", "checked") == ["REFRESH"] * 2
    project.run("run", "--full-refresh", "--select", "+frozen")
    assert db.rows("SELECT * FROM frozen ORDER BY id") == [(1, 10), (2, 20), (3, 31)]

    write_models(
        "select id, -n as n", "id <= 1", {"odd": {"check": "n > 0", "on_violation": "fail"}}
    )
    project.run("run", "--exclude", "strict")
    assert db.rows("SELECT * FROM frozen ORDER BY id") == [(1, 10), (2, -21), (3, -31)]
    assert db.rows_that_differ("checked", ITEMS) == 0
    assert rules() == [("odd", "FAIL")]

    write_models("select id, -n as n", None, None)
    project.run("run", "--select", "frozen", "checked")
    assert db.rows_that_differ("frozen", "SELECT id, -n FROM items") == 0
    assert rules() == []


def test_watermark(project, db):
    def run(watermark):
        project.model(
            "closed",
            "select at as day from {{ ref('base') }} b where at < dynamic_table.watermark()",
            watermark=watermark,
            immutable_where="day < dynamic_table.watermark()",
        )
        project.run("run")
        return project.actions("closed"), db.value("SELECT count(*) FROM closed")

    db.execute(
        "CREATE TABLE days AS SELECT date '2024-01-01' + i AS at FROM generate_series(1, 9) i"
    )
    project.model("base", "select at from days", materialized="table")
    assert run("b.at - interval '5 days'") == (["CREATE"], 3)
    assert run(["B.at-interval '5 days'"]) == (["REFRESH"], 3)
    assert run("b.at - interval '2 days'") == (["ALTER"], 6)


def test_writers_go_on_while_a_model_is_built(project, db, connect):
    db.execute("""
        CREATE TABLE unused (n int);
        CREATE FUNCTION gated(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END'""")
    project.model("copy", "select id, gated(n) as n from public.items", target_lag="100 ms")
    project.model("failing", "select n from public.unused", post_hook="select 1 / 0")
    gate = connect()
    with ThreadPoolExecutor() as pool:
        with gate.transaction():
            gate.execute("SELECT pg_advisory_xact_lock(1)")
            run = pool.submit(project.run, "run", fails=["failing"])
            stalled = (
                "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"
            )
            wait_until(lambda: db.rows(stalled), "the first fill", timeout=120)
            db.execute("SET lock_timeout = '5s'; INSERT INTO items VALUES (3, 30)")
        run.result()
    wait_for_match(db, "copy", ITEMS)
    wait_for_rows(db, "SELECT name FROM dynamic_table.change_logs", [("items",)])


def test_a_lag_may_be_an_interval_literal(project, db):
    project.model("quoted", "select 1 as n", target_lag="INTERVAL '2 hours'")
    project.model("with_unit", "select 1 as n", target_lag="interval '2' hours")
    project.run("run")
    assert db.rows("SELECT target_lag FROM dynamic_table.tables") == [("2 hours",)] * 2


def test_snowflakes_dialect(project, db):
    query = "select id, iff(n > 10, 'it\\'s', 'no') as big // it's; big\nfrom public.items; // end"
    config = {"dialect": "Snowflake", "expectations": {"known": "nvl(big, '\\'') <> ''"}}
    columns = [{"name": "id", "data_type": "int"}, {"name": "big", "data_type": "text"}]
    model = {"name": "BIG", "description": "$ it's \\ $$", "columns": columns}
    project.write("models/schema.yml", {"models": [model]})
    config |= {"contract": {"enforced": True}, "persist_docs": {"relation": True}}
    project.model("BIG", query, **config)
    project.model("firsts", "select greatest(id, null) as id from {{ ref('BIG') }}")
    project.run("run")
    assert db.rows('TABLE "BIG" ORDER BY 1') == [(1, "no"), (2, "it's")]
    assert db.rows("TABLE firsts ORDER BY 1") == [(1,), (2,)]

    db.execute(f"ALTER DATABASE {db.info.dbname} SET dynamic_table.dialect = snowflake")
    project.model("BIG", f"// Another comment.\n{query}", cluster_by="iff(id > 1, 1, 2)", **config)
    project.run("run")
    assert project.message("BIG") == "ALTER cluster_by"
    assert db.value("""SELECT obj_description('"BIG"'::regclass)""") == model["description"]
    assert project.message("firsts") == "ALTER dialect"
    assert db.rows("TABLE firsts") == [(None,), (None,)]
