"""Every Iceberg type has a column, and a mirror's columns follow the Iceberg table's."""

import json
import math
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
from pyiceberg import types as t
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation

import client
from mirrors import append, arrow, columns, create, imported, mirror, mirrored, sync
from other_engine import commit, local, write_file
from refreshing import create_incremental, refreshed_rows

ODD = '\\N\t"a",\\\r\n\x01{é}☃'
ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
NOON = datetime(2024, 2, 29, 12, 0, 0, 500)
POINT = t.StructType(
    t.NestedField(1, 'x"', t.DoubleType()),
    t.NestedField(2, "tags", t.ListType(3, t.StringType(), False)),
)

# Iceberg's type, PostgreSQL's, and values as they are stored and as they print.
PRIMITIVES = [
    (t.BooleanType(), "boolean", [(True, "true"), (False, "false")]),
    (t.IntegerType(), "integer", [(-(2**31), "-2147483648")]),
    (t.LongType(), "bigint", [(2**63 - 1, str(2**63 - 1))]),
    (t.FloatType(), "real", [(0.1, "0.1"), (math.nan, "NaN"), (1e-45, "1e-45")]),
    (t.DoubleType(), "double precision", [(-0.0, "-0"), (0.0, "0"), (-math.inf, "-Infinity")]),
    (
        t.DecimalType(38, 10),
        "numeric(38,10)",
        [(Decimal("-1e-10"), "-0.0000000001"), (Decimal(0), "0.0000000000")],
    ),
    (t.DateType(), "date", [(date.max, "9999-12-31"), (-719_163, "0001-12-31 BC")]),
    (t.TimeType(), "time without time zone", [(time.max, "23:59:59.999999")]),
    (
        t.TimestampType(),
        "timestamp without time zone",
        [(-1, "1969-12-31 23:59:59.999999"), (2**63 - 1, "294247-01-10 04:00:54.775807")],
    ),
    (
        t.TimestamptzType(),
        "timestamp with time zone",
        [(NOON.replace(tzinfo=timezone.utc), "2024-02-29 12:00:00.0005+00")],
    ),
    (t.StringType(), "text", [(ODD, ODD), ("", ""), ("NULL", "NULL")]),
    (t.UUIDType(), "uuid", [(ID.bytes, str(ID))]),
    (t.FixedType(2), "bytea", [(b"\0\\", "\\x005c")]),
    (t.BinaryType(), "bytea", [(b"", "\\x"), (b"\xff\n", "\\xff0a")]),
]
NESTED = [
    (
        t.StructType(
            t.NestedField(1, "d", t.DecimalType(20, 10)), t.NestedField(2, "id", t.FixedType(1))
        ),
        {"d": Decimal("1e-10"), "id": b"a"},
        {"d": 1e-10, "id": "\\x61"},
    ),
    (POINT, {'x"': -math.inf, "tags": [ODD, None]}, {'x"': "-Infinity", "tags": [ODD, None]}),
    (t.ListType(4, POINT, False), [None, {'x"': 1.5}], [None, {'x"': 1.5, "tags": None}]),
    (t.ListType(4, t.ListType(5, t.LongType()), False), [[1, 2], [], None], [[1, 2], [], None]),
    (
        t.MapType(4, t.StringType(), 5, t.DateType(), False),
        {ODD: date.min, "": None},
        {ODD: "0001-01-01", "": None},
    ),
    (
        t.MapType(4, t.IntegerType(), 5, POINT, False),
        {7: {"tags": []}},
        {"7": {'x"': None, "tags": []}},
    ),
    (t.MapType(4, t.StringType(), 5, t.BooleanType(), False), {}, {}),
]


def create_with(lake, *field_types, name="sales"):
    fields = [t.NestedField(100 + n, f"c{n}", each) for n, each in enumerate(field_types)]
    return create(lake, Schema(*fields), f"raw.{name}")


def edit_metadata(table, edit):
    """For what only version 3 has, which PyIceberg reads and does not write."""
    file = local(table.metadata_location)
    metadata = json.loads(file.read_text()) | {"format-version": 3, "next-row-id": 0}
    edit(metadata["schemas"][-1]["fields"])
    file.write_text(json.dumps(metadata))


def test_every_type_arrives_and_can_be_deleted(lake, db, monkeypatch):
    monkeypatch.setenv(
        "PGOPTIONS", "-c datestyle=SQL,DMY -c timezone=Asia/Tokyo -c array_nulls=off"
    )
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    cases = [(each, name, "{}::text", values) for each, name, values in PRIMITIVES]
    cases += [
        (
            t.ListType(1, each, False),
            f"{name}[]",
            "{}::text[]",
            [([], []), ([None, *(v for v, _ in values)], [None, *(text for _, text in values)])],
        )
        for each, name, values in PRIMITIVES
    ]
    cases += [(each, "jsonb", "{}", [(stored, shown)]) for each, stored, shown in NESTED]
    table = create_with(lake, t.IntegerType(), *(case[0] for case in cases))
    padded = [[(None, None), *values, *[(None, None)] * 3][:4] for *_, values in cases]
    arrays = [pa.array(range(4), pa.int32())]
    for field, values in zip(list(table.schema().as_arrow())[1:], padded, strict=True):
        plain = {pa.uuid(): pa.binary(16)}.get(field.type, field.type)
        if getattr(plain, "value_type", None) == pa.uuid():
            plain = pa.large_list(pa.binary(16))
        arrays.append(pa.array([stored for stored, _ in values], plain).cast(field.type))
    rows = pa.Table.from_arrays(arrays, schema=table.schema().as_arrow())
    # Without Arrow's own schema, as other engines write them.
    commit(table, Operation.APPEND, write_file(table, rows, options={"store_schema": False}))
    mirror(lake)

    assert [c.split(" ", 1)[1] for c in columns(db).split(", ")[1:]] == [c[1] for c in cases]
    for number, ((_, _, shown, _), values) in enumerate(zip(cases, padded, strict=True), 1):
        found = db.rows(f"SELECT {shown.format(f'c{number}')} FROM sales ORDER BY c0")
        assert found == [(text,) for _, text in values]
    commit(table, Operation.OVERWRITE, write_file(table, rows[2:3]), keep=False)
    assert lake.sync() == "public.sales: 0 rows inserted, 3 deleted\n"


def test_the_two_zeros_differ(lake, db):
    table = create_with(lake, t.DoubleType())
    append(table, (0.0,), (-0.0,), (0.0,))
    mirror(lake)
    table.overwrite(arrow(table, (-0.0,), (-0.0,), (0.0,)))
    lake.sync()
    assert repr(mirrored(db)) == "[(-0.0,), (-0.0,), (0.0,)]"


def test_types_of_version_3(lake, db):
    def with_nanoseconds(name, nanoseconds):
        table = create_with(lake, t.TimestampType(), t.TimestamptzType(), t.BinaryType(), name=name)
        schema = table.schema().as_arrow()
        for number, zone in enumerate([None, "UTC"]):
            schema = schema.set(number, schema[number].with_type(pa.timestamp("ns", zone)))
        rows = pa.table([[nanoseconds], [nanoseconds], [b"\1"]], schema=schema)
        commit(table, Operation.APPEND, write_file(table, rows))

        def edit(fields):
            for field, name in zip(
                fields, ["timestamp_ns", "timestamptz_ns", "geometry"], strict=True
            ):
                field["type"] = name
            fields.append({"id": 9, "name": "c3", "type": "unknown", "required": False})

        edit_metadata(table, edit)
        return table

    table = with_nanoseconds("sales", 1000)
    mirror(lake)
    [printed] = db.rows("SELECT c0::text, c1::text, c2::text, c3 FROM sales")
    assert printed == ("1970-01-01 00:00:00.000001", "1970-01-01 00:00:00.000001+00", "\\x01", None)
    with_nanoseconds("finer", 1001)
    assert 'column "c0": a fraction of a microsecond' in mirror(lake, "finer", status=1)
    edit_metadata(table, lambda fields: fields[3].update(type="variant"))
    assert "variant" in lake.sync(status=1)


def test_misfits_name_their_column(lake, db, server, monkeypatch):
    def refusal(name, field_type, value):
        table = create_with(lake, t.IntegerType(), field_type, name=name)
        commit(table, Operation.APPEND, write_file(table, arrow(table, (1, value))))
        return mirror(lake, name, status=1)

    assert 'column "c1": a string with the character U+0000' in refusal("a", t.StringType(), "\0")
    assert 'column "c1": a string with' in refusal("b", POINT, {"tags": ["\0"]})
    assert 'column "c1": the year -6244 does not fit' in refusal("c", t.DateType(), -3_000_000)
    assert db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []

    db.execute("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with client.connect(server, "latin") as latin:
        latin.execute("CREATE EXTENSION dynamic_table")
        monkeypatch.setenv("PGDATABASE", "latin")
        assert 'column "c1": U+2603 does not fit encoding LATIN1' in refusal(
            "d", t.StringType(), "☃"
        )
        imported(lake, (1, "é"))
        assert mirrored(latin) == [(1, "é")]
    db.execute("DROP DATABASE latin WITH (FORCE)")


def test_odd_names(lake, db):
    names = ['a "b"; %s {}', "xmin", "Select", "copies", "c0", "é" * 40]
    table = create(lake, pa.schema([(name, pa.int32()) for name in names]), "raw.it's")
    append(table, range(6), range(1, 7))
    target = '"My ""%s"" {0}"'
    lake.run("import", "--catalog", "lake", "raw.it's", target)
    table.delete("copies = 3")
    assert lake.sync() == f"public.{target}: 0 rows inserted, 1 deleted\n"
    assert columns(db, target).split(" integer")[:-1] == [
        names[0], ", xmin_", ", Select", ", copies", ", c0", ", " + "é" * 31,
    ]  # fmt: skip
    assert db.value("SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'") == 1
    with table.update_schema() as update:
        update.add_column("é" * 41, t.IntegerType())
    assert "PostgreSQL would call both" in lake.sync(status=1)


def test_evolution_rewrites_no_row(lake, db):
    fields = [
        t.NestedField(1, "id", t.IntegerType(), required=True),
        t.NestedField(2, "a", t.StringType()),
        t.NestedField(3, "b", t.StringType()),
        t.NestedField(4, "price", t.DecimalType(5, 2)),
        t.NestedField(5, "weight", t.FloatType()),
    ]
    table = create(lake, Schema(*fields))
    append(
        table, (1, "a", "b", Decimal(1), 0.5), (2, "a", "c", None, None), (3, "a", "d", None, 0.25)
    )
    mirror(lake)
    assert columns(db) == "id integer NOT NULL, a text, b text, price numeric(5,2), weight real"

    with table.update_schema() as update:
        update.rename_column("a", "b").rename_column("b", "a").make_column_optional("id")
        update.add_column("note", t.StringType())
        update.add_column("since", t.DateType(), required=True, default_value=date(2020, 1, 2))
    assert sync(lake, db) == (0, 0)
    assert lake.output == ""

    create_incremental(db, "result", "SELECT id, b FROM sales")
    with table.update_schema() as update:
        update.update_column("id", t.LongType()).update_column("weight", t.DoubleType())
        update.update_column("price", t.DecimalType(9, 2)).delete_column("a")
    table.delete("id = 2")
    append(table, (2**40, "z", None, 0.1, "new", date.max))
    sync(lake, db)
    assert lake.output == "public.sales: 1 rows inserted, 1 deleted\n"
    assert columns(db) == (
        "id bigint, b text, price numeric(9,2), weight double precision, note text,"
        " since date NOT NULL"
    )
    assert refreshed_rows(db) == [(1, "a"), (3, "a"), (2**40, "z")]
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'sales'") == 1

    # The name is the same, and the field is another.
    with table.update_schema() as update:
        update.delete_column("b")
    with table.update_schema() as update:
        update.add_column("b", t.IntegerType())
    sync(lake, db)
    assert refreshed_rows(db) == [(1, None), (3, None), (2**40, None)]

    with table.update_schema() as update:
        update.delete_column("b")
    assert "cannot drop column b" in lake.sync(status=1)
    db.execute("DROP TABLE result")
    assert sync(lake, db) == (0, 0)


def test_evolution_inside_a_struct(lake, db):
    table = create_with(lake, POINT)
    append(table, ({'x"': 1.0, "tags": ["a"]},), (None,))
    mirror(lake)
    with table.update_schema() as update:
        update.rename_column("c0.tags", "labels").add_column(("c0", "y"), t.LongType())
    assert lake.sync().startswith("public.sales: 1 rows inserted, 1 deleted, by a full comparison")
    assert mirrored(db) == [(None,), ({"y": None, 'x"': 1, "labels": ["a"]},)]
