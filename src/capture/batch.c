/*
 * batch.c
 *		The encoding of row images in a change log.
 *
 * doc/formats.md has the grammar.  The header lets a reader step over columns that it does
 * not use, even ones that have since been dropped or retyped.
 *
 * The new image of an update has only the columns that changed, and the old one only refers
 * to the large values that stay.  See resolver.c for how those are found again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "capture/batch.h"

#define TAG_MEMBER 'm'
#define TAG_UPDATED 'u'
#define TAG_INSERTED '+'
#define TAG_DELETED '-'
#define TAG_INSERTED_NO_NULLS 'i'
#define TAG_DELETED_NO_NULLS 'd'

/* What follows the header of an external varlena, in place of PostgreSQL's tags. */
#define VALUE_TOASTED 't'  /* a reference: the pointer */
#define VALUE_INLINE 'i'   /* a reference: the digest, the size and the row's place */
#define VALUE_DEPARTED 'd' /* the pointer, and then the value */

#define POINTER_SIZE sizeof(varatt_external)
#define MAX_REFERENCE_SIZE (VARHDRSZ_EXTERNAL + sizeof(DtValueId) + sizeof(ItemPointerData))

/* Bits in the header's count of columns. */
#define MAY_HAVE_REFERENCES 0x8000
#define HAS_LEFT 0x4000

/* The last byte of a column in the header. */
#define FORM_BY_REFERENCE 0
#define FORM_BY_VALUE 1
#define FORM_VARINT 2

/* A varint can be this much longer than the integer. */
#define VARINT_EXCESS 2

#define HEADER_SIZE(ncolumns) (2 + 5 * (ncolumns))

static inline bool
has_bit(const bits8 *bitmap, int i)
{
	return (bitmap[(uint32) i / BITS_PER_BYTE] & (1 << ((uint32) i % BITS_PER_BYTE))) != 0;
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

char *
dt_batch_make_header(const DtLayout *layout, int *size)
{
	uint16 count = layout->ncolumns;
	char *header = palloc(*size = HEADER_SIZE(count));
	uint16 flagged = count | (layout->has_left ? HAS_LEFT : 0);
	char *to = copy_bytes(header, &flagged, sizeof(flagged));

	for (int i = 0; i < count; i++)
	{
		const DtBatchColumn *column = &layout->columns[i];

		to = copy_bytes(to, &column->attnum, sizeof(column->attnum));
		to = copy_bytes(to, &column->len, sizeof(column->len));
		*to++ = column->is_varint ? FORM_VARINT : column->byval ? FORM_BY_VALUE : FORM_BY_REFERENCE;
	}
	return header;
}

void
dt_batch_allow_references(char *header)
{
	*(uint16 *) header |= MAY_HAVE_REFERENCES;
}

/* These return where what they have written ends. */

/* Seven bits to a byte, lowest first, with the sign as the lowest of all. */
static inline char *
put_varint(char *to, int64 value)
{
	uint64 bits = value < 0 ? ~((uint64) value << 1) : (uint64) value << 1;

	for (; bits >= HIGHBIT; bits >>= 7)
		*to++ = (char) (bits | HIGHBIT);
	*to++ = (char) bits;
	return to;
}

static char *
put_identity(char *to, char tag, const struct varlena *value)
{
	DtValueId id = dt_value_identify(value);

	SET_VARTAG_EXTERNAL(to, tag);
	return copy_bytes(to + VARHDRSZ_EXTERNAL, &id, tag == VALUE_INLINE ? sizeof(id) : POINTER_SIZE);
}

static char *
put_large_value(char *to, const DtRowEvent *event, bool is_old, int i, struct varlena *value)
{
	bool is_external = VARATT_IS_EXTERNAL(value);

	if (is_old && event->new != NULL && !has_bit(event->changed, i))
	{
		if (is_external)
			return put_identity(to, VALUE_TOASTED, value);
		to = put_identity(to, VALUE_INLINE, value);
		return copy_bytes(to, &event->new->tts_tid, sizeof(ItemPointerData));
	}
	if (!is_external)
		return copy_bytes(to, value, VARSIZE(value));

	if (is_old)
		to = put_identity(to, VALUE_DEPARTED, value);
	value = detoast_external_attr(value);
	to = copy_bytes(to, value, VARSIZE_ANY(value));
	pfree(value);
	return to;
}

static char *
put_nulls(char *to, const DtLayout *layout, const DtRowEvent *event, bool is_old)
{
	const bool *nulls = (is_old ? event->old : event->new)->tts_isnull;
	bool has_nulls = false;

	for (int i = 0; i < layout->ncolumns; i++)
		has_nulls |= nulls[event->attnums[i] - 1];
	if (!has_nulls)
	{
		*to = is_old ? TAG_DELETED_NO_NULLS : TAG_INSERTED_NO_NULLS;
		return to + 1;
	}

	*to++ = is_old ? TAG_DELETED : TAG_INSERTED;
	memset(to, 0, BITMAPLEN(layout->ncolumns));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (nulls[event->attnums[i] - 1])
			to[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
	}
	return to + BITMAPLEN(layout->ncolumns);
}

static char *
put_image(char *to, const DtLayout *layout, const DtRowEvent *event, bool is_old)
{
	const TupleTableSlot *row = is_old ? event->old : event->new;
	bool only_changed = !is_old && event->old != NULL;

	to = put_nulls(to, layout, event, is_old);
	for (int i = 0; i < layout->ncolumns; i++)
	{
		const DtBatchColumn *column = &layout->columns[i];
		Datum value = row->tts_values[event->attnums[i] - 1];
		Pointer pointer = DatumGetPointer(value);
		Datum aligned;

		if (row->tts_isnull[event->attnums[i] - 1] || (only_changed && !has_bit(event->changed, i)))
			continue;
		if (column->is_varint)
			to = put_varint(to,
							column->len == sizeof(int32) ? DatumGetInt32(value) :
														   DatumGetInt64(value));
		else if (column->byval)
		{
			store_att_byval(&aligned, value, column->len);
			to = copy_bytes(to, &aligned, column->len);
		}
		else if (column->len > 0)
			to = copy_bytes(to, pointer, column->len);
		else if (!dt_value_is_large(pointer))
			to = copy_bytes(to, pointer, VARSIZE_ANY(pointer));
		else
			to = put_large_value(to, event, is_old, i, (struct varlena *) pointer);
	}
	return to;
}

void
dt_batch_put_event(StringInfo out, const DtLayout *layout, const DtRowEvent *event,
				   bool with_member, Size size)
{
	char *next;

	if (out->len + size >= out->maxlen)
		enlargeStringInfo(out, (int) size);
	next = out->data + out->len;
	if (with_member)
	{
		*next++ = TAG_MEMBER;
		next = copy_bytes(next, &event->member, sizeof(Oid));
	}
	if (event->old != NULL && event->new != NULL)
	{
		*next++ = TAG_UPDATED;
		next = copy_bytes(next, event->changed, BITMAPLEN(layout->ncolumns));
	}
	if (event->old != NULL)
		next = put_image(next, layout, event, true);
	if (event->new != NULL)
		next = put_image(next, layout, event, false);
	Assert(next - (out->data + out->len) <= size);
	out->len = (int) (next - out->data);
}

static uint64
image_size(const DtLayout *layout, const DtRowEvent *event, bool is_old)
{
	const TupleTableSlot *row = is_old ? event->old : event->new;
	bool is_update = event->old != NULL && event->new != NULL;
	uint64 size = 1 + BITMAPLEN(layout->ncolumns);

	for (int i = 0; i < layout->ncolumns; i++)
	{
		Datum value = row->tts_values[event->attnums[i] - 1];
		bool stays = is_update && !has_bit(event->changed, i);

		if (row->tts_isnull[event->attnums[i] - 1] || (stays && !is_old))
			continue;
		if (layout->columns[i].len > 0)
			size += layout->columns[i].len + VARINT_EXCESS;
		else if (stays && dt_value_is_large(DatumGetPointer(value)))
			size += MAX_REFERENCE_SIZE;
		else if (VARATT_IS_EXTERNAL(DatumGetPointer(value)))
			size += MAX_REFERENCE_SIZE + VARHDRSZ + toast_datum_size(value);
		else
			size += VARSIZE_ANY(DatumGetPointer(value));
	}
	return size;
}

Size
dt_batch_event_size(const DtLayout *layout, const DtRowEvent *event)
{
	uint64 size = DT_BATCH_MEMBER_SIZE + 1 + BITMAPLEN(layout->ncolumns);

	if (event->old != NULL)
		size += image_size(layout, event, true);
	if (event->new != NULL)
		size += image_size(layout, event, false);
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

static DtBatchHeader
read_header(DtBatchReader *reader, struct varlena *batch, const DtLayout *wanted)
{
	DtBatchHeader header;
	uint16 count;
	int found = 0;

	reader->start = reader->next = VARDATA_ANY(batch);
	reader->end = reader->next + VARSIZE_ANY_EXHDR(batch);
	memcpy(&count, take(reader, sizeof(count)), sizeof(count));
	header.may_have_references = (count & MAY_HAVE_REFERENCES) != 0;
	header.has_left = reader->stored.has_left = (count & HAS_LEFT) != 0;
	count &= ~(MAY_HAVE_REFERENCES | HAS_LEFT);
	reader->stored.ncolumns = count;
	reader->targets = palloc(count * (sizeof(int) + sizeof(DtBatchColumn)));
	reader->stored.columns = (DtBatchColumn *) (reader->targets + count);

	for (int i = 0; i < count; i++)
	{
		DtBatchColumn *column = &reader->stored.columns[i];
		const DtBatchColumn *sought = &wanted->columns[found];
		char form;

		memcpy(&column->attnum, take(reader, sizeof(column->attnum)), sizeof(column->attnum));
		memcpy(&column->len, take(reader, sizeof(column->len)), sizeof(column->len));
		form = *take(reader, 1);
		column->byval = form != FORM_BY_REFERENCE;
		column->is_varint = form == FORM_VARINT;

		if (found < wanted->ncolumns && column->attnum == sought->attnum &&
			column->len == sought->len && column->byval == sought->byval)
			reader->targets[i] = found++;
		else
			reader->targets[i] = -1;
	}

	/* Only columns that were added later may be missing, and those have the highest numbers. */
	header.has_columns = found == wanted->ncolumns ||
						 (wanted->defaults != NULL &&
						  (count == 0 || reader->stored.columns[count - 1].attnum <
											 wanted->columns[found].attnum));
	return header;
}

DtBatchHeader
dt_batch_read_header(Datum batch, const DtLayout *wanted)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(batch);
	struct varlena *start = stored;
	DtBatchReader reader;
	DtBatchHeader header;

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		start = detoast_attr_slice(stored, 0, HEADER_SIZE(MaxHeapAttributeNumber));
	header = read_header(&reader, start, wanted);

	pfree(reader.targets);
	if (start != stored)
		pfree(start);
	return header;
}

void
dt_batch_begin(DtBatchReader *reader, Datum batch, const DtLayout *wanted,
			   DtLargeValueFunction resolve, void *arg)
{
	if (!read_header(reader, PG_DETOAST_DATUM_PACKED(batch), wanted).has_columns)
		report_corruption();
	reader->member = InvalidOid;
	reader->values = palloc(wanted->ncolumns * (sizeof(Datum) + sizeof(bool)));
	reader->nulls = (bool *) (reader->values + wanted->ncolumns);
	for (int i = 0; wanted->defaults != NULL && i < wanted->ncolumns; i++)
	{
		reader->values[i] = wanted->defaults[i].value;
		reader->nulls[i] = wanted->defaults[i].isnull;
	}
	reader->changed = NULL;
	reader->resolve = resolve;
	reader->arg = arg;
}

/* What is to be done with the wanted values of an image. */
typedef enum Use
{
	USE_NONE,
	USE_VALUES,
	USE_REFERENCES, /* these two only call the reader's function */
	USE_DEPARTURES
} Use;

static inline Size
next_varlena_size(const DtBatchReader *reader)
{
	varattrib_4b header;

	if (reader->next < reader->end && VARATT_IS_SHORT(reader->next))
		return VARSIZE_SHORT(reader->next);
	if (reader->end - reader->next < VARHDRSZ)
		report_corruption();
	memcpy(&header, reader->next, VARHDRSZ);
	return VARSIZE(&header);
}

static inline struct varlena *
aligned_varlena(const char *data, Size size)
{
	return VARATT_IS_SHORT(data) ? (struct varlena *) data : memcpy(palloc(size), data, size);
}

/* Reads a value that is not short, and may be a reference. */
static Datum
read_long_value(DtBatchReader *reader, int target, Use use)
{
	DtLargeValue value = {reader->member, target};
	bool has_pointer = VARATT_IS_EXTERNAL(reader->next);
	const char *data;
	Size size;

	if (has_pointer)
	{
		char tag = (char) VARTAG_EXTERNAL(take(reader, VARHDRSZ_EXTERNAL));

		size = tag == VALUE_INLINE ? sizeof(value.id) : POINTER_SIZE;
		memcpy(&value.id, take(reader, size), size);
		if (tag == VALUE_INLINE)
			memcpy(&value.place, take(reader, sizeof(value.place)), sizeof(value.place));
		if (tag == VALUE_INLINE || tag == VALUE_TOASTED)
			return use == USE_VALUES || use == USE_REFERENCES ?
					   reader->resolve(&value, reader->arg) :
					   (Datum) 0;
		if (tag != VALUE_DEPARTED)
			report_corruption();
	}

	size = next_varlena_size(reader);
	data = take(reader, size);
	if (use == USE_NONE || use == USE_REFERENCES)
		return (Datum) 0;
	value.contents = aligned_varlena(data, size);
	if (use == USE_DEPARTURES && (has_pointer || dt_value_is_large(value.contents)))
	{
		value.id.inline_size = has_pointer ? 0 : size;
		value.offset = (int) (data - reader->start);
		reader->resolve(&value, reader->arg);
	}
	return PointerGetDatum(value.contents);
}

static inline int64
read_varint(DtBatchReader *reader)
{
	uint64 bits = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = *take(reader, 1);

		bits |= (uint64) (byte & ~HIGHBIT) << shift;
		if (byte < HIGHBIT)
			return (int64) ((bits & 1) != 0 ? ~(bits >> 1) : bits >> 1);
	}
	report_corruption();
	return 0;
}

static inline Datum
read_value(DtBatchReader *reader, const DtBatchColumn *column, int target, Use use)
{
	const char *data;
	Datum aligned = 0;

	if (column->is_varint)
	{
		int64 value = read_varint(reader);

		return column->len == sizeof(int32) ? Int32GetDatum((int32) value) : Int64GetDatum(value);
	}
	if (column->len < 0)
	{
		if (reader->next == reader->end)
			report_corruption();
		if (!VARATT_IS_1B(reader->next) || VARATT_IS_EXTERNAL(reader->next))
			return read_long_value(reader, target, use);
		return PointerGetDatum(take(reader, VARSIZE_SHORT(reader->next)));
	}

	data = take(reader, column->len);
	if (use != USE_VALUES)
		return (Datum) 0;
	if (!column->byval)
		return PointerGetDatum(memcpy(palloc(column->len), data, column->len));
	copy_bytes((char *) &aligned, data, column->len);
	return fetch_att(&aligned, true, column->len);
}

/* "present" is as for the new image of an update, or NULL.  Other columns keep their values. */
static pg_attribute_always_inline void
read_image(DtBatchReader *reader, const bits8 *present, Use use)
{
	char tag = *take(reader, 1);
	const bits8 *nulls = NULL;

	if (tag == TAG_INSERTED || tag == TAG_DELETED)
		nulls = (const bits8 *) take(reader, BITMAPLEN(reader->stored.ncolumns));
	else if (tag != TAG_INSERTED_NO_NULLS && tag != TAG_DELETED_NO_NULLS)
		report_corruption();
	reader->weight = tag == TAG_INSERTED || tag == TAG_INSERTED_NO_NULLS ? 1 : -1;
	if (use == USE_DEPARTURES && reader->weight > 0)
		use = USE_NONE;

	for (int i = 0; i < reader->stored.ncolumns; i++)
	{
		int target = reader->targets[i];
		bool isnull = nulls != NULL && has_bit(nulls, i);
		Datum value = 0;

		if (present != NULL && !has_bit(present, i))
			continue;
		if (!isnull)
			value =
				read_value(reader, &reader->stored.columns[i], target, target < 0 ? USE_NONE : use);
		if (target < 0)
			continue;
		reader->nulls[target] = isnull;
		reader->values[target] = value;
	}
}

/* For the paths that need no inlined copy. */
static void
pass_image(DtBatchReader *reader, const bits8 *present, Use use)
{
	read_image(reader, present, use);
}

/* Moves to the first image of an event.  Returns the changed columns if it is an update. */
static inline const bits8 *
begin_event(DtBatchReader *reader)
{
	while (reader->next < reader->end && *reader->next == TAG_MEMBER)
		memcpy(&reader->member, take(reader, DT_BATCH_MEMBER_SIZE) + 1, sizeof(Oid));
	if (reader->next == reader->end || *reader->next != TAG_UPDATED)
		return NULL;
	return (const bits8 *) take(reader, 1 + BITMAPLEN(reader->stored.ncolumns)) + 1;
}

static inline bool
changes_wanted_column(const DtBatchReader *reader, const bits8 *changed)
{
	for (int i = 0; i < reader->stored.ncolumns; i++)
	{
		if (reader->targets[i] >= 0 && has_bit(changed, i))
			return true;
	}
	return false;
}

bool
dt_batch_next(DtBatchReader *reader)
{
	const bits8 *present = reader->changed;

	reader->changed = NULL;
	while (present == NULL)
	{
		const bits8 *changed;

		if (reader->next == reader->end)
			return false;
		changed = begin_event(reader);
		if (changed == NULL || changes_wanted_column(reader, changed))
		{
			reader->changed = changed;
			break;
		}
		pass_image(reader, NULL, USE_NONE);
		pass_image(reader, changed, USE_NONE);
	}
	read_image(reader, present, USE_VALUES);
	return true;
}

void
dt_batch_visit_large(Datum batch, const DtLayout *wanted, bool references,
					 DtLargeValueFunction visit, void *arg)
{
	DtBatchReader reader;

	dt_batch_begin(&reader, batch, wanted, visit, arg);
	while (reader.next < reader.end)
	{
		const bits8 *changed = begin_event(&reader);

		CHECK_FOR_INTERRUPTS();
		pass_image(&reader, NULL, references ? USE_REFERENCES : USE_DEPARTURES);
		if (changed != NULL)
			pass_image(&reader, changed, USE_NONE);
	}
}
