"""PostgreSQL's values become Iceberg's exactly, or are refused with the name of their column."""

import math
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

from dynamic_table_iceberg import from_postgres
from dynamic_table_iceberg.connections import connect
from dynamic_table_iceberg.errors import Error

TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE DOMAIN price AS numeric(6, 2);
    CREATE TYPE pair AS (n int, words text[], t text)"""
ODD = '\ufeffa,"b"\\\n\r\t{é}(☃)'
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
NOON = datetime(2024, 2, 29, 12, 0, 0, 500)

# PostgreSQL's type, Iceberg's, and values as they are typed and as they are exported.
MAPPINGS = [
    ("text", "string", {ODD: ODD, "": "", "\\.": "\\.", "NULL": "NULL"}),
    ("bool", "boolean", {"t": True, "f": False}),
    ("int2", "int", {"-32768": -32768}),
    ("int4", "int", {"-2147483648": -(2**31)}),
    ("int8", "long", {str(2**63 - 1): 2**63 - 1}),
    ("oid", "long", {"4294967295": 2**32 - 1}),
    ("float4", "float", {"1.5": 1.5, "NaN": math.nan, "1e-45": 2.0**-149}),
    ("float8", "double", {"-0": -0.0, "-inf": -math.inf, "0.30000000000000004": 0.1 + 0.2}),
    ("numeric(38)", "decimal(38, 0)", {"9" * 38: Decimal("9" * 38), "0": Decimal(0)}),
    ("numeric(2, -3)", "decimal(5, 0)", {"99000": Decimal(99000)}),
    ("numeric(2, 4)", "decimal(4, 4)", {"-0.0099": Decimal("-0.0099")}),
    ("numeric(50, 2)", "decimal(38, 2)", {"1.25": Decimal("1.25")}),
    ("numeric", "decimal(38, 20)", {"10." + "0" * 50: Decimal("10." + "0" * 20)}),
    ("price", "decimal(6, 2)", {"1.5": Decimal("1.50")}),
    ("money", "decimal(22, 3)", {"1234.5": Decimal("1234.500")}),
    ("date", "date", {"2024-02-29": NOON.date(), "0001-01-01": date.min}),
    ("time", "time", {"23:59:59.999999": time.max, "00:00": time.min}),
    ("timestamp", "timestamp", {str(NOON): NOON}),
    ("timestamptz", "timestamptz", {f"{NOON}+00": NOON.replace(tzinfo=timezone.utc)}),
    ("uuid", "uuid", {ID: UUID(ID)}),
    ("bytea", "binary", {"\\x00ff5c78": b"\0\xff\\x", "": b""}),
    ("char(3)", "string", {"a": "a  "}),
    ("mood", "string", {"ok": "ok"}),
    ("jsonb", "string", {'{"a":[1]}': '{"a": [1]}'}),
    ("interval", "string", {"1 month 2 hours": "P1MT2H"}),
    ("inet", "string", {"10.0.0.0/8": "10.0.0.0/8"}),
    ("int4range", "string", {"[1,2]": "[1,3)"}),
    ("box[]", "string", {"{(1,1),(0,0)}": "{(1,1),(0,0)}"}),
    ("int[]", "list<int>", {"{}": [], "{1,NULL,3}": [1, None, 3]}),
    ("price[]", "list<decimal(6, 2)>", {"{1}": [Decimal("1.00")]}),
    ("uuid[]", "list<uuid>", {"{}": [], f"{{NULL,{ID}}}": [None, UUID(ID)]}),
    ("bytea[]", "list<binary>", {"{}": []}),
    ("text[]", "list<string>", {r'{"NULL",NULL,"","a,\"\\",b}': ["NULL", None, "", 'a,"\\', "b"]}),
    (
        "pair[]",
        "list<struct<n: optional int, words: optional list<string>, t: optional string>>",
        {
            r'{"(1,\"{\"\"a b\"\"}\",\"\")","(,,)",NULL}': [
                {"n": 1, "words": ["a b"], "t": ""},
                {"n": None, "words": None, "t": None},
                None,
            ]
        },
    ),
]


def store(db, type_name, values):
    db.execute(f'DROP TABLE IF EXISTS t; CREATE TABLE t ("The value" {type_name})')
    db.cursor().executemany("INSERT INTO t VALUES (%s)", [[value] for value in values])


def export(connection):
    [(relation,)] = connection.execute("SELECT 't'::regclass::oid")
    columns = from_postgres.describe(connection, relation)
    batches = list(from_postgres.read(connection, columns, sql.Identifier("t")))
    for batch in batches:
        batch.validate(full=True)
    return columns[0].type, pa.Table.from_batches(batches).column(0)


def test_every_type_whatever_the_settings(server, db):
    db.execute(TYPES)
    options = (
        "-c datestyle=German -c timezone=Asia/Kathmandu -c extra_float_digits=-3"
        " -c bytea_output=escape -c intervalstyle=sql_standard -c client_encoding=LATIN1"
    )
    with connect(f"{server.conninfo(db.info.dbname)} options='{options}'") as connection:
        for type_name, iceberg_name, values in MAPPINGS:
            store(db, type_name, [*values, None])
            iceberg_type, exported = export(connection)
            assert str(iceberg_type).replace("0: ", "") == iceberg_name
            for found, expected in zip(exported.to_pylist(), [*values.values(), None], strict=True):
                assert found == expected or type_name == "float4"
                assert str(found) == str(expected)
            store(db, type_name, [None])
            assert export(connection)[1].to_pylist() == [None]


def test_years_outside_four_digits(db, connection):
    store(db, "date", ["4713-01-01 BC", "0001-02-29 BC", "5874897-12-31", "2000-01-01"])
    days = db.column("SELECT \"The value\" - '1970-01-01' AS days FROM t", "days")
    assert export(connection)[1].cast(pa.int32()).to_pylist() == days
    store(db, "timestamptz", ["0044-03-15 11:00:00.25 BC", "10000-01-01", None])
    query = 'SELECT (extract(epoch FROM "The value") * 1000000)::int8 AS us FROM t'
    assert export(connection)[1].cast(pa.int64()).to_pylist() == db.column(query, "us")


def test_misfits_name_their_column(db, connection):
    for type_name, value in [
        ("numeric(5, 2)", "NaN"),
        ("numeric", "Infinity"),
        ("numeric", "1e18"),
        ("numeric", "1e-21"),
        ("numeric(60)", str(2**128 + 1)),
        ("date", "infinity"),
        ("timestamp", "-infinity"),
        ("timestamptz", "294276-01-01"),
        ("time", "24:00"),
        ("date[]", "{infinity}"),
        ("int[]", "{{1},{2}}"),
        ("int[]", "[0:0]={1}"),
    ]:
        store(db, type_name, [None, value])
        with pytest.raises(Error, match=r'cannot export column "The value": .* does not fit'):
            export(connection)


def test_batches_are_bounded_and_the_connection_outlives_them(db, connection, monkeypatch):
    monkeypatch.setattr(from_postgres, "BATCH_BYTES", 1000)
    columns = [from_postgres.column(connection, "n", psycopg.postgres.types["int8"].oid)]

    def read(query):
        return from_postgres.read(connection, columns, sql.SQL(f"({query}) q(n)"))

    batches = list(read("SELECT generate_series(1, 10000)"))
    assert max(map(len, batches)) < 500
    assert pa.Table.from_batches(batches).column(0).to_pylist() == list(range(1, 10001))

    endless = read("SELECT generate_series(1, 1000000000000)")
    next(endless)
    endless.close()
    with pytest.raises(psycopg.errors.DivisionByZero):
        list(read("SELECT 1 / generate_series(-5000, 0)"))
    with pytest.raises(psycopg.errors.UndefinedTable):
        list(read("SELECT * FROM missing"))
    assert list(read("SELECT 1 WHERE false")) == []
