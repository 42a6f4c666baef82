"""The rules that only hundreds of changes reach: split joins, spilled limits and partitions."""

import pytest

QUERIES = [
    "SELECT a.id, b.v, c.v AS w FROM a JOIN b ON a.b = b.id JOIN c ON b.c = c.id",
    "SELECT a.id FROM a JOIN b ON a.b = b.id JOIN c ON b.c = c.id WHERE c.v = 1 AND a.v > b.v",
    "SELECT id, t FROM a ORDER BY v DESC, id LIMIT 700",
    "SELECT t, v FROM a ORDER BY v FETCH FIRST 300 ROWS WITH TIES",
    "SELECT t, v FROM a ORDER BY 1, 2 LIMIT 1000",
    "SELECT DISTINCT ON (b) b, id, t FROM a ORDER BY b, t, id DESC",
    "SELECT id, t, row_number() OVER (PARTITION BY b % 3 ORDER BY v, id) FROM a",
    "SELECT id, b, lag(t) OVER (PARTITION BY b ORDER BY v, id) FROM a",
]


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_each_table_equals_its_query(db, work_mem):
    db.execute(f"""
        CREATE TABLE a (id int PRIMARY KEY, b int, v int, t text);
        CREATE TABLE b (id int PRIMARY KEY, c int, v int);
        CREATE TABLE c (id int PRIMARY KEY, v int);
        ALTER TABLE a ALTER t SET STORAGE EXTERNAL;
        INSERT INTO a
            SELECT i, i % 500, i % 47, repeat('x', CASE i % 40 WHEN 0 THEN 9000 ELSE 1 END)
            FROM generate_series(1, 3000) i;
        INSERT INTO b SELECT i, i % 90, i % 13 FROM generate_series(0, 499) i;
        INSERT INTO c SELECT i, i % 7 FROM generate_series(0, 89) i;
        ANALYZE a, b, c; SET work_mem = '{work_mem}'""")
    for number, query in enumerate(QUERIES):
        db.execute(f"""
            CREATE DYNAMIC TABLE t{number} SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
            AS {query}""")
    for step in range(1, 3):
        db.execute(f"""
            UPDATE a SET v = (v * 7 + 1) % 53, b = (b + 1) % 500 WHERE id % 6 = {step};
            DELETE FROM a WHERE id % 41 = {step};
            UPDATE c SET v = (v + 1) % 7 WHERE id % 2 = 0""")
        for number, query in enumerate(QUERIES):
            assert db.value(f"SELECT dynamic_table.refresh('t{number}')") == "INCREMENTAL"
            assert db.rows_that_differ(f"t{number}", query) == 0, query


def test_integer_sums_pass_the_range_of_bigint(db):
    query = "SELECT sum(n) AS s, avg(n) AS a FROM numbers"
    db.execute("CREATE TABLE numbers (n bigint)")
    db.execute(f"CREATE DYNAMIC TABLE sums SCHEDULER = DISABLE AS {query}")
    for change in [
        "INSERT INTO numbers SELECT 9223372036854775807 - i % 3 FROM generate_series(1, 4) i",
        "INSERT INTO numbers VALUES (-9223372036854775808), (5)",
        "DELETE FROM numbers WHERE n <> 5",
    ]:
        db.execute(change)
        assert db.value("SELECT dynamic_table.refresh('sums')") == "INCREMENTAL"
        assert db.rows_that_differ("sums", query) == 0
