"""A window stage keeps its input and orders the locator by partition, and nothing else notices."""

import pytest

from refreshing import create_incremental, refresh, refreshed_rows

RANKED = "SELECT id, status, rank() OVER (PARTITION BY status ORDER BY id) FROM orders"
CLOSE_ORDER = "UPDATE orders SET status = 2 WHERE id = 2"


@pytest.fixture
def orders(db):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY, status int)")
    db.execute("INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2)")


def test_a_row_that_changes_partition_is_updated(db, orders):
    create_incremental(db, "ranked", RANKED)
    db.execute(f"""
        CREATE UNIQUE INDEX ON ranked (id);
        CREATE TABLE notes (id int REFERENCES ranked (id) ON DELETE CASCADE);
        INSERT INTO notes VALUES (2);
        {CLOSE_ORDER}""")
    assert refreshed_rows(db, "ranked") == [(1, 1, 1), (2, 2, 1), (3, 2, 2)]
    assert db.rows("TABLE notes") == [(2,)]


def test_a_row_that_changes_partition_can_freeze_downstream(db, orders):
    create_incremental(db, "ranked", RANKED)
    options = "SCHEDULER = DISABLE IMMUTABLE WHERE (status = 2)"
    create_incremental(db, "result", "SELECT id, status FROM ranked", options)
    db.execute(CLOSE_ORDER)
    refresh(db, "ranked")
    assert refreshed_rows(db) == [(1, 1), (2, 2), (3, 2)]


def test_the_partition_leads_the_locator_but_is_no_part_of_the_key(db, orders):
    create_incremental(db, "ranked", RANKED)
    assert "(status, id)" in db.value("SELECT indexdef FROM pg_indexes WHERE tablename = 'ranked'")
    db.execute(CLOSE_ORDER)
    with db.transaction():
        assert refresh(db, "ranked") == "INCREMENTAL"
        assert db.value("SELECT pg_stat_get_xact_tuples_updated('ranked'::regclass)") == 2


def test_a_rebuild_finds_its_locator_again(db, orders):
    create_incremental(db, "ranked", RANKED)
    indexes = "SELECT indexrelid FROM pg_index WHERE indrelid = 'ranked'::regclass"
    before = db.rows(indexes)
    db.execute("ALTER DYNAMIC TABLE ranked REFRESH MODE FULL")
    assert len(before) == 1 and db.rows(indexes) == before


def test_arguments_that_cannot_be_toasted_need_not_fit_on_a_page(db, orders):
    db.execute("""
        CREATE TABLE searches AS SELECT 2 AS id, string_agg('w' || i, ' & ')::tsquery AS terms
            FROM generate_series(1, 200) i""")
    query = """
        SELECT id, rank() OVER (PARTITION BY status ORDER BY terms, !! terms)
        FROM orders JOIN searches USING (id)"""
    create_incremental(db, "result", query)
    db.execute(CLOSE_ORDER)
    assert refresh(db) == "INCREMENTAL"
    assert db.rows("TABLE result") == [(2, 1)]
