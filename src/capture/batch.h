/*
 * batch.h
 *		The encoding of row images in a change log.
 */
#ifndef DT_CAPTURE_BATCH_H
#define DT_CAPTURE_BATCH_H

#include "access/attnum.h"
#include "lib/stringinfo.h"

typedef struct DtBatchColumn
{
	AttrNumber attnum; /* in the source, which may differ from the member's */
	int16 len;
	bool byval;
} DtBatchColumn;

/* The columns of a batch's rows, in ascending order. */
typedef struct DtLayout
{
	int ncolumns;
	DtBatchColumn *columns;
} DtLayout;

typedef struct DtBatchReader
{
	/* The current row, with the wanted columns only. */
	Oid member;
	int weight;
	Datum *values;
	bool *nulls;

	DtLayout stored;
	int *targets; /* where each stored column goes in "values", or -1 */
	const char *next;
	const char *end;
} DtBatchReader;

extern void dt_batch_put_header(StringInfo out, const DtLayout *layout);

/* Says which table the rows that follow belong to. */
extern void dt_batch_put_member(StringInfo out, Oid member);

/* The most that a row and its member can take.  Fetches no toasted value. */
extern Size dt_batch_row_size(const DtLayout *layout, const Datum *values, const bool *nulls);

/* "size" is from dt_batch_row_size(). */
extern void dt_batch_put_row(StringInfo out, const DtLayout *layout, const Datum *values,
							 const bool *nulls, int weight, Size size);

/* Does the batch hold every wanted column, in the wanted form? */
extern bool dt_batch_provides(Datum batch, const DtLayout *wanted);

/* These allocate in the current memory context, and free nothing. */
extern void dt_batch_begin(DtBatchReader *reader, Datum batch, const DtLayout *wanted);
extern bool dt_batch_next(DtBatchReader *reader);

#endif
