"""Writes Arrow arrays of Iceberg's types as the text that PostgreSQL reads.

Arrow prints a column at a time. Python sees single values only where Arrow cannot print them.
"""

import codecs
import json
import select
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql
from pyiceberg import types

from .connections import Connection
from .errors import Misfit
from .gregorian import DAYS_IN_CYCLE, EPOCH, MICROSECONDS_IN_DAY, YEARS_IN_CYCLE

TEXT = pa.large_string()
PACKET_BYTES = 128 << 10

# As format_type() spells them.
TYPE_NAMES: dict[type[types.IcebergType], str] = {
    types.BooleanType: "boolean",
    types.IntegerType: "integer",
    types.LongType: "bigint",
    types.FloatType: "real",
    types.DoubleType: "double precision",
    types.DateType: "date",
    types.TimeType: "time without time zone",
    types.TimestampType: "timestamp without time zone",
    types.TimestampNanoType: "timestamp without time zone",
    types.TimestamptzType: "timestamp with time zone",
    types.TimestamptzNanoType: "timestamp with time zone",
    types.StringType: "text",
    types.UnknownType: "text",
    types.UUIDType: "uuid",
    types.BinaryType: "bytea",
    types.FixedType: "bytea",
    types.GeometryType: "bytea",
    types.GeographyType: "bytea",
}

# In days since 1970: 4714-11-24 BC, and 5874897-12-31.
FIRST_DAY, LAST_DAY = -2_440_588, 2_145_042_905


def type_name(iceberg_type: types.IcebergType) -> str:
    if isinstance(iceberg_type, types.DecimalType):
        return f"numeric({iceberg_type.precision},{iceberg_type.scale})"
    if isinstance(iceberg_type, types.ListType) and iceberg_type.element_type.is_primitive:
        return type_name(iceberg_type.element_type) + "[]"
    return TYPE_NAMES[type(iceberg_type)] if iceberg_type.is_primitive else "jsonb"


def text(iceberg_type: types.IcebergType, values: pa.Array) -> pa.Array:
    """Prints values that data_files has read, for a column of `type_name`."""
    if isinstance(iceberg_type, types.ListType) and iceberg_type.element_type.is_primitive:
        elements = _quote(text(iceberg_type.element_type, values.values)).fill_null("NULL")
        return concat("{", _join_lists(values, elements), "}")
    if not iceberg_type.is_primitive:
        return _json(iceberg_type, values)
    if isinstance(iceberg_type, types.StringType):
        return _check_strings(values)
    if isinstance(iceberg_type, types.UUIDType):
        digits = _hex(values)
        for position in (20, 16, 12, 8):
            digits = pc.binary_replace_slice(digits, position, position, "-")
        return digits
    if type_name(iceberg_type) == "bytea":
        return concat("\\x", _hex(values))
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        return _instants(values)
    return values.cast(TEXT)


def check_encoding(texts: pa.Array, server_encoding: str) -> None:
    """The server would refuse a character that its encoding lacks, but not name the column."""
    if server_encoding == "UTF8":
        return
    try:
        codec = codecs.lookup(server_encoding.replace("WIN", "cp").replace("KOI8", "koi8_"))
    except LookupError:
        return
    try:
        codec.encode(str(_bytes(texts), "utf-8"))
    except UnicodeEncodeError as error:
        character = ord(error.object[error.start])
        raise Misfit(f"U+{character:04X} does not fit encoding {server_encoding}") from None


def lines(columns: Sequence[pa.Array]) -> pa.Array:
    """Joins printed columns into rows of COPY's text format."""
    escapes = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    fields = [_replace(column, escapes).fill_null("\\N") for column in columns]
    fields[-1] = concat(fields[-1], "\n")
    return pc.binary_join_element_wise(*fields, pa.scalar("\t", TEXT))


def copy_in(connection: Connection, target: sql.Composable, batches: Iterator[pa.Array]) -> None:
    """Copies `lines` to a table. A thread prepares each batch while the one before is sent."""
    pgconn = connection.pgconn
    statement = sql.SQL("COPY {} FROM STDIN").format(target)
    with ThreadPoolExecutor(1) as thread, connection.cursor().copy(statement) as copy:
        following = thread.submit(next, batches, None)
        while (batch := following.result()) is not None:
            following = thread.submit(next, batches, None)
            data = _bytes(batch)
            for start in range(0, len(data), PACKET_BYTES):
                copy.write(data[start : start + PACKET_BYTES])
                # Left alone, libpq buffers all that the server is too slow to take.
                while pgconn.flush():
                    select.select([pgconn.socket], [pgconn.socket], [])
                    pgconn.consume_input()


def concat(*parts: pa.Array | str) -> pa.Array:
    """Null where any part is."""
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts)


def _offsets(values: pa.Array) -> pa.Array:
    """Where each of some large strings or binaries starts, and where the last ends."""
    buffers = [None, values.buffers()[1]]
    return pa.Array.from_buffers(pa.int64(), len(values) + 1, buffers, offset=values.offset)


def _bytes(values: pa.Array) -> memoryview:
    if len(values) == 0:
        return memoryview(b"")
    offsets = _offsets(values)
    return memoryview(values.buffers()[2] or b"")[offsets[0].as_py() : offsets[-1].as_py()]


def _replace(texts: pa.Array, replacements: dict[str, str]) -> pa.Array:
    """Most columns hold none of the characters, and one search of their bytes shows that."""
    data = bytes(_bytes(texts))
    for old, new in replacements.items():
        if old.encode() in data:
            texts = pc.replace_substring(texts, old, new)
    return texts


def _quote(texts: pa.Array, more_escapes: dict[str, str] | None = None) -> pa.Array:
    return concat('"', _replace(texts, {"\\": "\\\\", '"': '\\"'} | (more_escapes or {})), '"')


def _join_lists(lists: pa.Array, elements: pa.Array) -> pa.Array:
    printed = pa.LargeListArray.from_arrays(lists.offsets, elements, mask=lists.is_null())
    return pc.binary_join(printed, pa.scalar(",", TEXT))


def _check_strings(texts: pa.Array) -> pa.Array:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        raise Misfit("a string that is not UTF-8 does not fit text") from None
    if b"\0" in bytes(_bytes(texts)):
        raise Misfit("a string with the character U+0000 does not fit text")
    return texts


def _hex(values: pa.Array) -> pa.Array:
    values = values.cast(pa.large_binary())
    offsets = _offsets(values)
    doubled = pc.multiply(pc.subtract(offsets, offsets[0]), 2)
    digits = pa.py_buffer(_bytes(values).hex().encode())
    buffers = [values.is_valid().buffers()[1], doubled.buffers()[1], digits]
    return pa.Array.from_buffers(TEXT, len(values), buffers)


def _instants(values: pa.Array) -> pa.Array:
    """Dates and timestamps. Arrow prints only years of four digits as PostgreSQL reads them."""
    is_date = pa.types.is_date(values.type)
    zone = "" if is_date or not values.type.tz else "+00"
    numbers = values.view(pa.int32() if is_date else pa.int64())
    in_day = 1 if is_date else MICROSECONDS_IN_DAY
    extremes = [extreme.as_py() or 0 for extreme in pc.min_max(numbers).values()]
    if all((date.min - EPOCH).days <= n // in_day <= (date.max - EPOCH).days for n in extremes):
        return values.cast(TEXT) if is_date else concat(_without_zone(values).cast(TEXT), zone)

    def show(number: int) -> str:
        days, microseconds = divmod(number, in_day)
        cycles, days_in_cycle = divmod(days, DAYS_IN_CYCLE)
        shifted = datetime(1970, 1, 1) + timedelta(days_in_cycle, microseconds=microseconds)
        year = shifted.year + cycles * YEARS_IN_CYCLE
        if not FIRST_DAY <= days <= LAST_DAY:
            raise Misfit(f"the year {year} does not fit {'date' if is_date else 'timestamp'}")
        rest = shifted.strftime("%m-%d" if is_date else "%m-%d %H:%M:%S.%f") + zone
        return f"{year:04}-{rest}" if year > 0 else f"{1 - year:04}-{rest} BC"

    return pa.array([None if n is None else show(n) for n in numbers.to_pylist()], TEXT)


def _without_zone(timestamps: pa.Array) -> pa.Array:
    """Arrow prints these many times faster."""
    return timestamps.view(pa.timestamp("us"))


CONTROL_ESCAPES = {chr(code): f"\\u{code:04x}" for code in range(1, 32)}
NUMBER_TYPES = (types.BooleanType, types.IntegerType, types.LongType, types.DecimalType)


def _json(iceberg_type: types.IcebergType, values: pa.Array) -> pa.Array:
    """A null stays null, for the caller to spell."""
    if isinstance(iceberg_type, types.StructType):
        parts: list[pa.Array | str] = [pc.if_else(values.is_valid(), pa.scalar("{", TEXT), None)]
        for number, field in enumerate(iceberg_type.fields):
            key = "," * (number > 0) + json.dumps(field.name, ensure_ascii=False) + ":"
            parts += [key, _json(field.field_type, values.field(number)).fill_null("null")]
        return concat(*parts, "}")
    if isinstance(iceberg_type, types.ListType):
        elements = _json(iceberg_type.element_type, values.values).fill_null("null")
        return concat("[", _join_lists(values, elements), "]")
    if isinstance(iceberg_type, types.MapType):
        keys = _quote(text(iceberg_type.key_type, values.values.field(0)), CONTROL_ESCAPES)
        items = _json(iceberg_type.value_type, values.values.field(1)).fill_null("null")
        return concat("{", _join_lists(values, concat(keys, ":", items)), "}")
    texts = text(iceberg_type, values)
    if isinstance(iceberg_type, types.FloatType | types.DoubleType):
        words = _replace(texts, {"nan": '"NaN"', "inf": '"Infinity"'})
        return _replace(words, {'-"': '"-'})
    return texts if isinstance(iceberg_type, NUMBER_TYPES) else _quote(texts, CONTROL_ESCAPES)
