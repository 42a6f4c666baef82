"""Reads PostgreSQL's rows as Arrow batches of Iceberg's types.

COPY sends text, which Arrow parses a column at a time. Python sees single values only where Arrow
cannot parse them.
"""

import io
import re
import select
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date, time
from functools import partial

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg import pq, sql
from pyiceberg import types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema, assign_fresh_schema_ids

from .connections import Connection
from .errors import Error, Misfit
from .gregorian import DAYS_IN_CYCLE, EPOCH, MICROSECONDS_IN_DAY, YEARS_IN_CYCLE

BATCH_BYTES = 8 << 20
MAX_PRECISION = 38
# For a numeric without a declared scale. Quotients and averages usually have 16 or 20 decimals.
DEFAULT_SCALE = 20

Parser = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Column:
    """A column, or a part of one. The field ids in `type` mean nothing until `schema` sets them.

    It is read by `expression`, or else by its name, and then has `cast` applied.
    """

    name: str
    type: types.IcebergType
    parse: Parser
    cast: str = ""
    expression: sql.Composable | None = None
    has_any_scale: bool = False  # It is a numeric that declares none.


class ColumnMisfit(Error):
    def __init__(self, column: Column, misfit: Misfit) -> None:
        super().__init__(
            f'cannot export column "{column.name}": {misfit}',
            "Replace, round or cast such values in the query.",
        )
        self.column = column


def describe(connection: Connection, relation: int) -> list[Column]:
    """The columns of the relation or composite type with that OID in pg_class."""
    attributes = connection.execute(
        """SELECT attname, atttypid, atttypmod FROM pg_attribute
           WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        [relation],
    )
    return [column(connection, *attribute) for attribute in attributes.fetchall()]


def column(connection: Connection, name: str, type_oid: int, typmod: int = -1) -> Column:
    """Maps a PostgreSQL type. One that Iceberg has no equal for is exported as it prints."""
    [(builtin, base, base_typmod, relation, element, delimiter)] = connection.execute(
        """SELECT CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname END,
                  t.typbasetype, t.typtypmod, t.typrelid, e.oid, e.typdelim
           FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
           WHERE t.oid = %s""",
        [type_oid],
    )
    if base:
        return column(connection, name, base, base_typmod)
    if element and delimiter == ",":
        item = _as_part(column(connection, name, element, typmod))
        return Column(name, types.ListType(0, item.type, False), partial(_parse_arrays, item))
    if relation and (parts := [_as_part(part) for part in describe(connection, relation)]):
        return Column(name, types.StructType(*_fields(parts)), partial(_parse_records, parts))
    if builtin == "numeric":
        return replace(
            _decimal_column(name, *_precision_and_scale(typmod)), has_any_scale=typmod < 0
        )
    if builtin == "money":
        # Its text and its scale depend on lc_monetary. No currency has over three decimals.
        return _decimal_column(name, 22, 3, cast="::numeric")
    return Column(name, *SIMPLE_TYPES.get(builtin, SIMPLE_TYPES["text"]))


def with_scale(column: Column, scale: int | None) -> Column:
    if scale is None or not column.has_any_scale:
        return column
    return replace(_decimal_column(column.name, MAX_PRECISION, scale), has_any_scale=True)


def schema(columns: Sequence[Column]) -> Schema:
    return assign_fresh_schema_ids(Schema(*_fields(columns)))


def read(
    connection: Connection, columns: Sequence[Column], source: sql.Composable
) -> Generator[pa.RecordBatch, None, None]:
    """Yields those columns of `source`, which is all that follows FROM.

    The connection is busy until the generator is exhausted or closed.
    """
    targets = sql.SQL(", ").join(
        (c.expression or sql.Identifier(c.name)) + sql.SQL(c.cast) for c in columns
    )
    copy = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT csv)").format(targets, source)
    arrow_schema = schema_to_pyarrow(schema(columns), include_field_ids=False)

    def parse(chunk: bytearray) -> pa.RecordBatch:
        texts = _split_csv(chunk, len(columns))
        arrays = [_parse_column(c, text) for c, text in zip(columns, texts, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)

    # The server stalls while nobody receives, so a thread parses each chunk during the next.
    with closing(_copy_out(connection, copy)) as chunks, ThreadPoolExecutor(1) as thread:
        parsing = None
        for chunk in chunks:
            previous, parsing = parsing, thread.submit(parse, chunk)
            if previous:
                yield previous.result()
        if parsing:
            yield parsing.result()


def _copy_out(connection: Connection, copy: sql.Composable) -> Generator[bytearray, None, None]:
    """Yields whole rows. psycopg's own loop takes longer for a row than the server does."""
    pgconn = connection.pgconn

    def receive() -> None:
        unsent = [pgconn.socket] if pgconn.flush() else []
        select.select([pgconn.socket], unsent, [])
        pgconn.consume_input()

    def check_result() -> None:
        while pgconn.is_busy():
            receive()
        result = pgconn.get_result()
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)

    pgconn.send_query(copy.as_bytes(connection))
    try:
        check_result()
        chunk = bytearray()
        while True:
            size, row = pgconn.get_copy_data(1)
            if size > 0:
                chunk += row
                if len(chunk) >= BATCH_BYTES:
                    yield chunk
                    chunk = bytearray()
            elif size == 0:
                receive()
            else:
                break
        check_result()
    except BaseException:
        with suppress(psycopg.OperationalError):
            connection.cancel_safe()
        raise
    finally:
        with suppress(psycopg.OperationalError):
            while result := pgconn.get_result():
                while result.status == pq.ExecStatus.COPY_OUT and pgconn.get_copy_data(0)[0] > 0:
                    pass
    if chunk:
        yield chunk


def _split_csv(chunk: bytearray, width: int) -> list[pa.Array]:
    names = [str(number) for number in range(width)]
    # Without a header, Arrow would take a first value's U+FEFF for a byte order mark.
    text = ",".join(names).encode() + b"\n" + chunk
    table = pyarrow.csv.read_csv(
        io.BytesIO(text),
        pyarrow.csv.ReadOptions(block_size=len(text) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [texts.combine_chunks() for texts in table.columns]


def _parse_column(column: Column, texts: pa.Array) -> pa.Array:
    try:
        return column.parse(texts)
    except Misfit as misfit:
        raise ColumnMisfit(column, misfit) from None


def _fields(columns: Sequence[Column]) -> list[types.NestedField]:
    return [types.NestedField(0, c.name, c.type, required=False) for c in columns]


def _as_part(column: Column) -> Column:
    """Nothing can be cast inside an array or a record."""
    return Column(column.name, *SIMPLE_TYPES["text"]) if column.cast else column


def _precision_and_scale(typmod: int) -> tuple[int, int]:
    if typmod < 0:
        return MAX_PRECISION, DEFAULT_SCALE
    precision = (typmod - 4) >> 16
    scale = (((typmod - 4) & 0x7FF) ^ 0x400) - 0x400
    # Iceberg has no scale below zero or above the precision.
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    if precision > MAX_PRECISION:
        return MAX_PRECISION, min(scale, max(DEFAULT_SCALE, MAX_PRECISION - precision + scale))
    return precision, scale


def _decimal_column(name: str, precision: int, scale: int, cast: str = "") -> Column:
    whole = rf"\d{{1,{precision - scale}}}" if precision > scale else "0"
    fits = rf"^-?{whole}(\.\d{{0,{scale}}}0*)?$"

    def parse(texts: pa.Array) -> pa.Array:
        # Arrow does not notice every overflow, not even one that zeros at the end cause.
        misfits = texts.filter(pc.invert(pc.match_substring_regex(texts, fits)))
        if len(misfits):
            raise Misfit(f"{misfits[0].as_py()[:80]} does not fit decimal({precision}, {scale})")
        if (pc.max(pc.binary_length(texts)).as_py() or 0) > MAX_PRECISION:
            texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
        return texts.cast(pa.decimal128(precision, scale))

    return Column(name, types.DecimalType(precision, scale), parse, cast)


def _parse_hex(texts: pa.Array, decoration: str) -> pa.Array:
    digits = pc.replace_substring(texts, decoration, "")
    _, offsets, data = digits.buffers()
    ends = pa.Array.from_buffers(pa.int64(), len(digits) + 1, [None, offsets])
    decoded = bytes.fromhex(str(data[: ends[-1].as_py()], "ascii"))
    buffers = [pc.is_valid(texts).buffers()[1], pc.divide(ends, 2).buffers()[1]]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), [*buffers, pa.py_buffer(decoded)])


def _parse_uuids(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(pa.uuid(), _parse_hex(texts, "-").cast(pa.binary(16)))


def _parse_times(texts: pa.Array) -> pa.Array:
    if pc.any(pc.starts_with(texts, "24")).as_py():
        raise Misfit("24:00:00 does not fit time")
    instants = pc.utf8_replace_slice(texts, 0, 0, "1970-01-01 ").cast(pa.timestamp("us"))
    return instants.view(pa.time64("us"))


INSTANT = re.compile(r"(\d+)-(\d\d)-(\d\d)(?: ([\d:]+)(?:\.(\d+))?(?:\+00)?)?( BC)?")


def _parse_instants(arrow_type: pa.DataType, texts: pa.Array) -> pa.Array:
    """Dates and timestamps. Arrow parses only years of four digits."""
    with suppress(pa.ArrowInvalid):
        return texts.cast(arrow_type)
    is_date = arrow_type == pa.date32()

    def parse(text: str) -> int:
        if found := INSTANT.fullmatch(text):
            year, month, day, clock, fraction, before_christ = found.groups()
            cycles, year = divmod(
                (1 - int(year) if before_christ else int(year)) - 1, YEARS_IN_CYCLE
            )
            days = (date(year + 1, int(month), int(day)) - EPOCH).days + cycles * DAYS_IN_CYCLE
            if is_date:
                return days
            at = time.fromisoformat(clock)
            seconds = (at.hour * 60 + at.minute) * 60 + at.second
            since_midnight = seconds * 1_000_000 + int((fraction or "").ljust(6, "0"))
            if (microseconds := days * MICROSECONDS_IN_DAY + since_midnight) < 2**63:
                return microseconds
        raise Misfit(f"{text} does not fit {'date' if is_date else 'timestamp'}")

    return pa.array([text and parse(text) for text in texts.to_pylist()], arrow_type)


ARRAY_ELEMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|([^,]+)', re.DOTALL)
RECORD_FIELD = re.compile(r'(?:"((?:[^"\\]|\\.|"")*)"|([^,)]*))[,)]', re.DOTALL)
ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)


def _unescape(quoted: str) -> str:
    return ESCAPE.sub(r"\1\2", quoted)


def _parse_arrays(item: Column, texts: pa.Array) -> pa.Array:
    if pc.any(pc.starts_with(texts, "{{")).as_py():
        raise Misfit("an array of several dimensions does not fit list")
    if pc.any(pc.starts_with(texts, "[")).as_py():
        raise Misfit("an array whose subscripts do not start at 1 does not fit list")
    inner = pc.utf8_slice_codeunits(texts, 1, -1)
    null = pa.scalar(None, pa.large_string())
    if pc.any(pc.match_substring(inner, '"')).as_py():
        lists = pa.array(map(_split_array, inner.to_pylist()), pa.list_(pa.large_string()))
        elements = lists.flatten()
    else:
        lists = pc.split_pattern(pc.if_else(pc.equal(inner, ""), null, inner), ",")
        elements = pc.if_else(pc.equal(lists.flatten(), "NULL"), null, lists.flatten())
    offsets = lists.offsets.cast(pa.int64())
    return pa.LargeListArray.from_arrays(offsets, item.parse(elements), mask=texts.is_null())


def _split_array(text: str | None) -> list[str | None]:
    return [
        None if bare == "NULL" else bare or _unescape(quoted)
        for quoted, bare in ARRAY_ELEMENT.findall(text or "")
    ]


def _parse_records(parts: list[Column], texts: pa.Array) -> pa.Array:
    rows = [
        [m[2] or None if m[1] is None else _unescape(m[1]) for m in RECORD_FIELD.finditer(text, 1)]
        if text
        else [None] * len(parts)
        for text in texts.to_pylist()
    ]
    arrays = [
        part.parse(pa.array([row[number] for row in rows], pa.large_string()))
        for number, part in enumerate(parts)
    ]
    return pa.StructArray.from_arrays(arrays, [p.name for p in parts], mask=texts.is_null())


def _cast_to(arrow_type: pa.DataType) -> Parser:
    return lambda texts: texts.cast(arrow_type)


SIMPLE_TYPES: dict[str, tuple[types.IcebergType, Parser]] = {
    "bool": (types.BooleanType(), lambda texts: pc.equal(texts, "t")),
    "int2": (types.IntegerType(), _cast_to(pa.int32())),
    "int4": (types.IntegerType(), _cast_to(pa.int32())),
    "int8": (types.LongType(), _cast_to(pa.int64())),
    "oid": (types.LongType(), _cast_to(pa.int64())),
    "float4": (types.FloatType(), _cast_to(pa.float32())),
    "float8": (types.DoubleType(), _cast_to(pa.float64())),
    "date": (types.DateType(), partial(_parse_instants, pa.date32())),
    "time": (types.TimeType(), _parse_times),
    "timestamp": (types.TimestampType(), partial(_parse_instants, pa.timestamp("us"))),
    "timestamptz": (types.TimestamptzType(), partial(_parse_instants, pa.timestamp("us", "UTC"))),
    "uuid": (types.UUIDType(), _parse_uuids),
    "bytea": (types.BinaryType(), partial(_parse_hex, decoration="\\x")),
    "text": (types.StringType(), lambda texts: texts),
}
