/*
 * batch.h
 *		The encoding of row images in a change log.
 */
#ifndef DT_CAPTURE_BATCH_H
#define DT_CAPTURE_BATCH_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"

#include "capture/large_value.h"

/* The bytes that say which table the rows that follow belong to. */
#define DT_BATCH_MEMBER_SIZE (1 + sizeof(Oid))

typedef struct DtBatchColumn
{
	AttrNumber attnum; /* in the source, which may differ from the member's */
	int16 len;
	bool byval;
	bool is_varint; /* an integer that takes only the bytes it needs; readers accept either way */
} DtBatchColumn;

/* The columns of a batch's rows, in ascending order. */
typedef struct DtLayout
{
	int ncolumns;
	DtBatchColumn *columns;
	const NullableDatum *defaults; /* for the columns that a batch lacks; NULL if it must not */
	bool has_left;				   /* the rows are of a table that is no longer a member */
} DtLayout;

/* An insertion, a deletion or an update of one row. */
typedef struct DtRowEvent
{
	Oid member;
	AttrNumber *attnums; /* in the member, for each column of the layout */
	TupleTableSlot *old; /* either may be NULL; those columns have been extracted */
	TupleTableSlot *new;
	bits8 *changed;		 /* of an update: the columns of the layout that differ */
	bool has_references; /* it leaves a large value alone */
} DtRowEvent;

/* What the header of a batch says. */
typedef struct DtBatchHeader
{
	bool has_columns; /* every wanted one, in the wanted form */
	bool may_have_references;
	bool has_left; /* as in DtLayout */
} DtBatchHeader;

typedef struct DtBatchReader
{
	/* The current row, with the wanted columns only. */
	Oid member;
	int weight;
	Datum *values;
	bool *nulls;

	DtLayout stored;
	int *targets; /* where each stored column goes in "values", or -1 */
	const char *start;
	const char *next;
	const char *end;
	const bits8 *changed; /* set between the two images of an update */

	DtLargeValueFunction resolve;
	void *arg;
} DtBatchReader;

extern char *dt_batch_make_header(const DtLayout *layout, int *size);

/* Changes a header to say that the rows may hold references to large values. */
extern void dt_batch_allow_references(char *header);

/* The most that an event and its member can take.  Fetches no toasted value. */
extern Size dt_batch_event_size(const DtLayout *layout, const DtRowEvent *event);

/* "size" is from dt_batch_event_size().  Leave out the member if it is that of the row before. */
extern void dt_batch_put_event(StringInfo out, const DtLayout *layout, const DtRowEvent *event,
							   bool with_member, Size size);

/* Fetches no more of a toasted batch than that, and leaves nothing allocated. */
extern DtBatchHeader dt_batch_read_header(Datum batch, const DtLayout *wanted);

/*
 * Gives an update as its old image and then its new one, or not at all if it changed no wanted
 * column.  "resolve" returns the value for a reference.  These and the next function allocate
 * in the current memory context, and free nothing.
 */
extern void dt_batch_begin(DtBatchReader *reader, Datum batch, const DtLayout *wanted,
						   DtLargeValueFunction resolve, void *arg);
extern bool dt_batch_next(DtBatchReader *reader);

/* Visits the references in the wanted columns, or else the large values that left them. */
extern void dt_batch_visit_large(Datum batch, const DtLayout *wanted, bool references,
								 DtLargeValueFunction visit, void *arg);

#endif
