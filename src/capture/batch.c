/*
 * batch.c
 *		The encoding of row images in a change log.
 *
 *		batch	= count:2 { attnum:2 length:2 byval:1 } { entry }
 *		entry	= 'm' relid:4 | ( '+' | '-' ) null-bitmap { value }
 *
 * Values are in their stored form, unaligned, possibly compressed, but never
 * out of line.  The header lets a reader step over columns that it does not
 * use, even ones that have since been dropped or retyped.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "fmgr.h"

#include "capture/batch.h"
#include "compat.h"

#define TAG_MEMBER 'm'
#define TAG_INSERTED '+'
#define TAG_DELETED '-'

#define MAX_HEADER_SIZE (2 + 5 * MaxHeapAttributeNumber)

static inline void
put(StringInfo out, const void *data, Size size)
{
	appendBinaryStringInfoNT(out, data, size);
}

void
dt_batch_put_header(StringInfo out, const DtLayout *layout)
{
	uint16 count = layout->ncolumns;

	put(out, &count, sizeof(count));
	for (int i = 0; i < count; i++)
	{
		const DtBatchColumn *column = &layout->columns[i];

		put(out, &column->attnum, sizeof(column->attnum));
		put(out, &column->len, sizeof(column->len));
		appendStringInfoCharMacro(out, (char) column->byval);
	}
}

void
dt_batch_put_member(StringInfo out, Oid member)
{
	appendStringInfoCharMacro(out, TAG_MEMBER);
	put(out, &member, sizeof(member));
}

/* A constant size lets the compiler do without a call. */
static inline char *
copy_bytes(char *to, const void *from, Size size)
{
	if (size == sizeof(int32))
		memcpy(to, from, sizeof(int32));
	else if (size == sizeof(int64))
		memcpy(to, from, sizeof(int64));
	else
		memcpy(to, from, size);
	return to + size;
}

/* Returns where the value ends. */
static char *
put_value(char *to, const DtBatchColumn *column, Datum value)
{
	struct varlena *pointer = (struct varlena *) DatumGetPointer(value);
	Datum aligned;

	if (column->byval)
	{
		store_att_byval(&aligned, value, column->len);
		return copy_bytes(to, &aligned, column->len);
	}
	if (column->len > 0)
		return copy_bytes(to, pointer, column->len);
	if (!VARATT_IS_EXTERNAL(pointer))
		return copy_bytes(to, pointer, VARSIZE_ANY(pointer));

	pointer = detoast_external_attr(pointer);
	to = copy_bytes(to, pointer, VARSIZE_ANY(pointer));
	pfree(pointer);
	return to;
}

void
dt_batch_put_row(StringInfo out, const DtLayout *layout, const Datum *values, const bool *nulls,
				 int weight, Size size)
{
	char *bitmap;
	char *next;

	enlargeStringInfo(out, (int) size);
	out->data[out->len] = weight > 0 ? TAG_INSERTED : TAG_DELETED;
	bitmap = out->data + out->len + 1;
	next = bitmap + BITMAPLEN(layout->ncolumns);

	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (i % BITS_PER_BYTE == 0)
			bitmap[i / BITS_PER_BYTE] = 0;
		if (nulls[i])
			bitmap[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		else
			next = put_value(next, &layout->columns[i], values[i]);
	}
	Assert(next - (out->data + out->len) <= size);
	out->len = (int) (next - out->data);
}

Size
dt_batch_row_size(const DtLayout *layout, const Datum *values, const bool *nulls)
{
	uint64 size = 1 + sizeof(Oid) + 1 + BITMAPLEN(layout->ncolumns);

	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (nulls[i])
			continue;
		if (layout->columns[i].len > 0)
			size += layout->columns[i].len;
		else if (VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			size += VARHDRSZ + toast_datum_size(values[i]);
		else
			size += VARSIZE_ANY(DatumGetPointer(values[i]));
	}
	return Min(size, SIZE_MAX);
}

static void
report_corruption(void)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("invalid batch in the change log of a dynamic table"));
}

static inline const char *
take(DtBatchReader *reader, Size size)
{
	const char *data = reader->next;

	if (size > reader->end - data)
		report_corruption();
	reader->next += size;
	return data;
}

/* Returns whether all wanted columns were found. */
static bool
read_header(DtBatchReader *reader, struct varlena *batch, const DtLayout *wanted)
{
	uint16 count;
	int found = 0;

	reader->next = VARDATA_ANY(batch);
	reader->end = reader->next + VARSIZE_ANY_EXHDR(batch);
	memcpy(&count, take(reader, sizeof(count)), sizeof(count));
	reader->stored.ncolumns = count;
	reader->stored.columns = palloc(count * sizeof(DtBatchColumn));
	reader->targets = palloc(count * sizeof(int));

	for (int i = 0; i < count; i++)
	{
		DtBatchColumn *column = &reader->stored.columns[i];
		const DtBatchColumn *sought = &wanted->columns[found];

		memcpy(&column->attnum, take(reader, sizeof(column->attnum)), sizeof(column->attnum));
		memcpy(&column->len, take(reader, sizeof(column->len)), sizeof(column->len));
		column->byval = *take(reader, 1) != 0;

		if (found < wanted->ncolumns && column->attnum == sought->attnum &&
			column->len == sought->len && column->byval == sought->byval)
			reader->targets[i] = found++;
		else
			reader->targets[i] = -1;
	}
	return found == wanted->ncolumns;
}

bool
dt_batch_provides(Datum batch, const DtLayout *wanted)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(batch);
	struct varlena *start = stored;
	DtBatchReader reader;
	bool provides;

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		start = detoast_attr_slice(stored, 0, MAX_HEADER_SIZE);
	provides = read_header(&reader, start, wanted);

	pfree(reader.stored.columns);
	pfree(reader.targets);
	if (start != stored)
		pfree(start);
	return provides;
}

void
dt_batch_begin(DtBatchReader *reader, Datum batch, const DtLayout *wanted)
{
	if (!read_header(reader, PG_DETOAST_DATUM_PACKED(batch), wanted))
		report_corruption();
	reader->member = InvalidOid;
	reader->values = palloc(wanted->ncolumns * sizeof(Datum));
	reader->nulls = palloc(wanted->ncolumns * sizeof(bool));
}

static Size
next_value_size(const DtBatchReader *reader, const DtBatchColumn *column)
{
	Size left = reader->end - reader->next;
	varattrib_4b header = {0};

	if (column->len > 0)
		return column->len;
	if (left > 0 && VARATT_IS_SHORT(reader->next))
		return VARSIZE_SHORT(reader->next);
	memcpy(&header, reader->next, Min(left, VARHDRSZ));
	return VARSIZE(&header);
}

static Datum
aligned_value(const DtBatchColumn *column, const char *data, Size size)
{
	if (column->byval)
	{
		Datum aligned = 0;

		copy_bytes((char *) &aligned, data, size);
		return fetch_att(&aligned, true, column->len);
	}
	if (column->len < 0 && VARATT_IS_SHORT(data))
		return PointerGetDatum(data);
	return PointerGetDatum(memcpy(palloc(size), data, size));
}

bool
dt_batch_next(DtBatchReader *reader)
{
	const char *bitmap;
	char tag;

	if (reader->next == reader->end)
		return false;

	while ((tag = *take(reader, 1)) == TAG_MEMBER)
		memcpy(&reader->member, take(reader, sizeof(Oid)), sizeof(Oid));
	if (tag != TAG_INSERTED && tag != TAG_DELETED)
		report_corruption();
	reader->weight = tag == TAG_INSERTED ? 1 : -1;

	bitmap = take(reader, BITMAPLEN(reader->stored.ncolumns));
	for (int i = 0; i < reader->stored.ncolumns; i++)
	{
		const DtBatchColumn *column = &reader->stored.columns[i];
		bool isnull = (bitmap[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE))) != 0;
		Size size = isnull ? 0 : next_value_size(reader, column);
		const char *data = take(reader, size);
		int target = reader->targets[i];

		if (target < 0)
			continue;
		reader->nulls[target] = isnull;
		reader->values[target] = isnull ? (Datum) 0 : aligned_value(column, data, size);
	}
	return true;
}
