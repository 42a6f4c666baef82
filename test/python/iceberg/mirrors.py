"""What the tests of imports share: the Iceberg table raw.sales, and its mirror."""

import pyarrow as pa

SALES = pa.schema([("id", pa.int32()), ("item", pa.string())])


def create(lake, schema=SALES, name="raw.sales", **options):
    lake.catalog.create_namespace_if_not_exists("raw")
    return lake.catalog.create_table(name, schema, **options)


def arrow(table, *rows):
    schema = table.schema().as_arrow()
    return pa.Table.from_pylist([dict(zip(schema.names, r, strict=True)) for r in rows], schema)


def append(table, *rows):
    table.append(arrow(table, *rows))


def mirror(lake, name="sales", status=0):
    return lake.run("import", "--catalog", "lake", f"raw.{name}", f"public.{name}", status=status)


def imported(lake, *rows):
    table = create(lake)
    append(table, *rows)
    mirror(lake)
    return table


def mirrored(db, name="sales"):
    return sorted(db.rows(f"TABLE {name}"), key=repr)


def sync(lake, db):
    """Checks the mirror against PyIceberg's own scan.

    Returns how many rows were inserted and deleted, judged by the versions in the mirror.
    """
    versions = "SELECT xmin::text, ctid::text FROM sales"
    before = set(db.rows(versions))
    lake.output = lake.sync()
    after = set(db.rows(versions))
    names = ", ".join(
        f'"{name}"' for name in lake.catalog.load_table("raw.sales").schema().column_names
    )
    assert sorted(db.rows(f"SELECT {names} FROM sales"), key=repr) == lake.rows("raw.sales")
    return len(after - before), len(before - after)


def columns(db, name="sales"):
    return db.value(
        """SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod),
                                       CASE WHEN attnotnull THEN 'NOT NULL' END), ', '
                             ORDER BY attnum)
           FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped""",
        name,
    )
