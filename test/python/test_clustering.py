"""CLUSTER BY keeps one index of its own, and leaves the user's alone."""

INDEXES = "SELECT indexname FROM pg_indexes WHERE tablename = 't' AND indexname !~ 'locator'"


def test_indexes_with_a_similar_name_are_not_taken_for_the_keys(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS id, 2 AS clustering, 3 AS clustering_key")
    db.execute("CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS TABLE source")
    db.execute("CREATE INDEX ON t (clustering_key); ALTER TABLE t ADD UNIQUE (clustering)")
    own = {("t_clustering_key_idx",), ("t_clustering_key",)}

    db.execute("ALTER DYNAMIC TABLE t CLUSTER BY (id)")
    assert set(db.rows(INDEXES)) == own | {("t_clustering_key1",)}
    db.execute("ALTER DYNAMIC TABLE t DROP CLUSTERING KEY")
    assert set(db.rows(INDEXES)) == own


def test_the_key_follows_a_rename_however_it_spells_the_column(db):
    db.execute("""CREATE DYNAMIC TABLE t SCHEDULER = DISABLE CLUSTER BY (t . a, U&"a" + 1)
        AS SELECT 1 AS a""")
    db.execute("ALTER TABLE t RENAME a TO b")
    assert "CLUSTER BY (b, b + 1)" in db.rows("SELECT dynamic_table.get_ddl('t')")[0][0]
