"""A partition that arrives empty costs no rebuild. Any other change of partitions does."""

import random

import pytest

from refreshing import create_incremental, refresh

CREATE = "CREATE TABLE new PARTITION OF p FOR VALUES IN (2)"
ATTACH = "ALTER TABLE p ATTACH PARTITION new FOR VALUES IN (2)"
DETACH = "ALTER TABLE p DETACH PARTITION new"
INSERT = "INSERT INTO p VALUES (2, 'new')"
REORDERED = "CREATE TABLE new (v text, k int)"


@pytest.fixture(autouse=True)
def tables(db):
    db.execute("""
        CREATE TABLE p (k int, v text) PARTITION BY LIST (k);
        CREATE TABLE old PARTITION OF p FOR VALUES IN (1);
        INSERT INTO p VALUES (1, 'old')""")
    create_incremental(db, "d", "TABLE p")
    create_incremental(db, "other", "TABLE p")


def check(db, action):
    assert refresh(db, "d") == action
    assert db.rows_that_differ("d", "TABLE p") == 0


@pytest.mark.parametrize("together", [False, True], ids=["apart", "one transaction"])
@pytest.mark.parametrize(
    "steps",
    [
        [CREATE],
        [REORDERED, ATTACH],
        [f"{CREATE} PARTITION BY LIST (v)", "CREATE TABLE leaf PARTITION OF new DEFAULT"],
        [f"{REORDERED} PARTITION BY LIST (v)", "CREATE TABLE l PARTITION OF new DEFAULT", ATTACH],
        [CREATE, INSERT, "DROP TABLE new", CREATE],
        ["CREATE SCHEMA s CREATE TABLE new PARTITION OF public.p FOR VALUES IN (2)"],
    ],
    ids=["create", "attach", "two levels", "attach two levels", "replaced", "in a schema"],
)
def test_an_empty_partition_keeps_the_position(db, steps, together):
    db.execute("BEGIN" if together else "SELECT")
    for step in [*steps, INSERT]:
        db.execute(step)
    check(db, "INCREMENTAL")
    db.execute("UPDATE p SET v = 'changed'")
    check(db, "INCREMENTAL")
    db.execute("COMMIT" if together else "SELECT")
    check(db, "NO_DATA")


@pytest.mark.parametrize(
    "steps",
    [
        [REORDERED, "INSERT INTO new VALUES ('early', 2)", ATTACH],
        [CREATE, INSERT, DETACH, "TRUNCATE new", ATTACH],
        [CREATE, DETACH, "INSERT INTO new VALUES (2, 'unseen')", ATTACH],
        [CREATE, "ALTER TABLE new DISABLE TRIGGER ALL", INSERT],
        [CREATE, INSERT, "SELECT dynamic_table.refresh('d')", "DROP TABLE new"],
        [CREATE, INSERT, "DROP TABLE old"],
        [
            REORDERED,
            "INSERT INTO new VALUES ('early', 2)",
            ATTACH,
            "SELECT dynamic_table.refresh('other')",
            INSERT,
            DETACH,
            "TRUNCATE new",
            ATTACH,
        ],
    ],
    ids=["filled", "emptied", "written away", "disabled", "dropped", "another went", "came back"],
)
def test_other_changes_lead_to_a_rebuild(db, steps):
    for step in steps:
        db.execute(step)
    check(db, "REINITIALIZE")


def test_a_fresh_read_sees_a_new_partition(db):
    db.execute(f"{CREATE}; {INSERT}")
    db.execute("SET dynamic_table.max_staleness = 0")
    assert db.rows("TABLE d ORDER BY k") == [(1, "old"), (2, "new")]


def test_a_refresh_does_not_hold_up_an_attachment(db, connect):
    db.execute(f"{REORDERED}; INSERT INTO p VALUES (1, 'more')")
    refresher = connect()
    refresher.execute("BEGIN")
    refresh(refresher, "d")
    db.execute(f"SET lock_timeout = '2s'; {ATTACH}; {INSERT}")
    refresher.execute("COMMIT")
    check(db, "INCREMENTAL")


def test_random_comings_and_goings(db):
    rng = random.Random(1)
    attached = {}
    actions = set()
    for _ in range(400):
        k = rng.randrange(2, 5)
        write = f"INSERT INTO t{k} VALUES ({k}, '{rng.random()}')"
        if k not in attached:
            db.execute(f"CREATE TABLE t{k} (LIKE p)")
            attached[k] = False
        step = rng.choice(["move", "move", "write", "write", "truncate", "drop", "d", "other"])
        if step == "move":
            verb = f"ATTACH PARTITION t{k} FOR VALUES IN ({k})"
            db.execute(f"ALTER TABLE p {f'DETACH PARTITION t{k}' if attached[k] else verb}")
            attached[k] = not attached[k]
        elif step == "write":
            db.execute(write)
        elif step == "truncate" and not attached[k]:
            db.execute(f"TRUNCATE t{k}")
        elif step == "drop":
            db.execute(f"DROP TABLE t{k}")
            del attached[k]
        elif step != "truncate":
            actions.add(refresh(db, step))
            assert db.rows_that_differ(step, "TABLE p") == 0
    assert actions == {"NO_DATA", "INCREMENTAL", "REINITIALIZE"}


def test_the_sources_owner_needs_no_privilege_for_it(db, role):
    loader = role("loader")
    db.execute(f"ALTER TABLE p OWNER TO {loader.name}")
    loader.execute(f"{CREATE}; {INSERT}")
    check(db, "INCREMENTAL")
