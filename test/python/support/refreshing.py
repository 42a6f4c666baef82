"""What the tests of manual refreshes share."""

QUERY = "SELECT id, amount FROM source"


def create(session, name="result", query=QUERY, options="SCHEDULER = DISABLE"):
    session.execute(f"CREATE DYNAMIC TABLE {name} {options} AS {query}")


def create_incremental(session, name, query, options="SCHEDULER = DISABLE"):
    create(session, name, query, f"{options} REFRESH_MODE = INCREMENTAL")


def refresh(session, name="result"):
    return session.value("SELECT dynamic_table.refresh(%s)", name)


def refreshed_rows(session, name="result"):
    refresh(session, name)
    return session.rows(f"TABLE {name} ORDER BY 1")


def log_of(session, source):
    find = "SELECT log::regclass::text FROM dynamic_table_internal.logs WHERE source = %s::regclass"
    return session.value(find, source)
