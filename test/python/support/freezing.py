"""A dynamic table `t` of monthly sales, whose first months are frozen."""

MONTHLY = "SELECT month, sum(amount) AS total FROM sales GROUP BY month"
OLD = "IMMUTABLE WHERE (month < 3)"
FROZEN = [(1, 10), (2, 20)]
ROWS = "SELECT month, total FROM t ORDER BY month"


def create_sales(db):
    db.execute("""
        CREATE TABLE sales (month int, amount int) PARTITION BY RANGE (month);
        CREATE TABLE old_sales PARTITION OF sales FOR VALUES FROM (0) TO (3);
        CREATE TABLE new_sales PARTITION OF sales DEFAULT;
        INSERT INTO sales VALUES (1, 4), (1, 6), (2, 20), (3, 30)""")


def define(db, query=MONTHLY, options=OLD, verb="CREATE"):
    db.execute(f"{verb} DYNAMIC TABLE t SCHEDULER = DISABLE {options} AS {query}")


def refresh(db, sql="SELECT"):
    db.execute(sql)
    return db.value("SELECT dynamic_table.refresh('t')")


def create_history(db, options=OLD):
    """Months 1 and 2 are frozen, and their source rows are gone."""
    create_sales(db)
    define(db, options=options)
    refresh(db, "DELETE FROM sales WHERE month < 3")


def check_history(db):
    """The frozen rows are there, and refreshes still tell them from the rest."""
    refresh(db)
    assert refresh(db, "INSERT INTO sales VALUES (1, 99), (4, 40)") == "INCREMENTAL"
    assert db.rows(ROWS) == [*FROZEN, (3, 30), (4, 40)]
    assert db.value("SELECT dynamic_table.verify('t')") == 0
    assert db.rows("DELETE FROM t WHERE month = 1 RETURNING month") == [(1,)]


def create_events(db, options="SCHEDULER = DISABLE"):
    db.execute("CREATE TABLE e (at timestamptz, n int)")
    db.execute(f"CREATE DYNAMIC TABLE t {options} IMMUTABLE WHERE (at < now()) AS TABLE e")
