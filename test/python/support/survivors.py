"""Dynamic tables to build before a restore or an upgrade, and to check after it."""

import re

import client
from cases import CASES

ORDERS = "SELECT id, customer, amount, to_char(placed, 'DD HH24') AS hour FROM sales.orders"
TOTALS = "SELECT customer, sum(amount) AS total FROM recent GROUP BY customer"
OPTIONS = """
    SELECT name, owner, target_lag, scheduler, configured_refresh_mode, warehouse, definition,
        created_on, obj_description(relid)
    FROM dynamic_table.tables ORDER BY name"""

# These can share a database of any build, and have a step for before a restore and one for after.
SEPARABLE_CASES = [
    case for case in CASES if len(case.steps) > 1 and not re.search("SCHEMA|= icu", case.setup)
]


def build_pipeline(db):
    """Leaves a rename behind it, and changes pending."""
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.execute("""
        CREATE SCHEMA sales;
        CREATE TABLE sales.draft
            (id int PRIMARY KEY, customer text, amount int, placed timestamptz);
        INSERT INTO sales.draft
            SELECT i, 'c' || i % 3, i, '2024-01-01 20:00+00' FROM generate_series(1, 30) i""")
    db.execute(f"""
        CREATE DYNAMIC TABLE recent TARGET_LAG = DOWNSTREAM COMMENT = 'it''s recent'
        AS {ORDERS.replace("orders", "draft")} -- with a \\ and a ' in a comment
        WHERE id > 0""")
    db.execute(f"""
        CREATE DYNAMIC TABLE totals (customer, total numeric(12, 0)) TARGET_LAG = '1 hour'
        WAREHOUSE = reports REFRESH_MODE = INCREMENTAL AS {TOTALS}""")
    db.execute("ALTER TABLE sales.draft RENAME TO orders")
    db.execute("CREATE UNIQUE INDEX ON totals (customer)")
    db.execute("DELETE FROM sales.orders WHERE id <= 5")


def check_pipeline(db):
    """The tables catch up, under the recorded time zone, and then stay incremental."""

    def refresh_and_compare():
        db.execute("SET TimeZone = 'UTC'")
        db.execute("ALTER DYNAMIC TABLE totals REFRESH")
        db.execute("SET TimeZone = 'Asia/Tokyo'")
        assert db.rows_that_differ("recent", ORDERS) == 0
        assert db.rows_that_differ("totals", TOTALS) == 0

    db.execute("ALTER DYNAMIC TABLE totals SUSPEND")
    refresh_and_compare()
    db.execute("INSERT INTO sales.orders VALUES (100, 'new', 7, '2024-02-01 20:00+00')")
    refresh_and_compare()
    assert db.last_refresh_action("totals") == "INCREMENTAL"

    db.execute("ALTER DYNAMIC TABLE totals SET TARGET_LAG = '100 ms'")
    db.execute("ALTER DYNAMIC TABLE totals RESUME")
    db.execute("UPDATE sales.orders SET amount = 8 WHERE id = 100")
    client.wait_until(lambda: db.value("SELECT total FROM totals WHERE customer = 'new'") == 8)


def build_cases(db, cases):
    """Each trap case in a schema of its own, with its first step pending."""
    for number, case in enumerate(cases):
        db.execute(f"CREATE SCHEMA case_{number}; SET search_path = case_{number}")
        db.execute(case.setup)
        db.execute(f"CREATE DYNAMIC TABLE maintained SCHEDULER = DISABLE AS {case.query}")
        db.execute(case.steps[0])
    db.execute("RESET ALL")


def check_cases(db, cases):
    for number, case in enumerate(cases):
        db.execute(f"SET search_path = case_{number}")
        db.execute("ALTER DYNAMIC TABLE maintained REFRESH")
        assert db.rows_that_differ("maintained", case.query) == 0, case.name
        db.execute(case.steps[1])
        db.execute("ALTER DYNAMIC TABLE maintained REFRESH")
        assert db.rows_that_differ("maintained", case.query) == 0, case.name
    db.execute("RESET ALL")
