/*
 * netter.h
 *		Add up the weights of identical rows, and drop those that cancel.
 *
 * What is left with a negative weight existed before the changes, and what is
 * left with a positive one exists after them.
 */
#ifndef DT_ROWS_NETTER_H
#define DT_ROWS_NETTER_H

#include "common/int.h"
#include "nodes/bitmapset.h"
#include "storage/itemptr.h"

#include "refresh/rows/image.h"
#include "refresh/rows/rows.h"

typedef struct DtChange
{
	Datum *values; /* the columns, then the weight */
	bool *nulls;
	int64 weight;
	uint64 key_hash;
	ItemPointerData tid; /* of a row given to dt_netter_subtract(); else invalid */
} DtChange;

static inline bool
dt_change_same_row(const DtImageType *types, int ncolumns, const DtChange *a, const DtChange *b)
{
	for (int i = 0; i < ncolumns; i++)
		if (!dt_image_equal(types[i], a->values[i], a->nulls[i], b->values[i], b->nulls[i]))
			return false;
	return true;
}

/* "key" has the indexes of its columns. */
static inline bool
dt_change_same_key(const DtImageType *types, const Bitmapset *key, const DtChange *a,
				   const DtChange *b)
{
	for (int i = -1; (i = bms_next_member(key, i)) >= 0;)
		if (!dt_image_equal(types[i], a->values[i], a->nulls[i], b->values[i], b->nulls[i]))
			return false;
	return true;
}

static inline void
dt_change_add_weight(DtChange *change, int64 weight)
{
	if (pg_add_s64_overflow(change->weight, weight, &change->weight))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("too many equal rows"));
}

/* Adds the number of its rows to an int64. */
static inline void
dt_change_count(DtChange *change, void *count)
{
	*(int64 *) count += change->weight < 0 ? -change->weight : change->weight;
}

/* Makes a copy, with its values, the only thing in a context.  "desc" ends with the weight. */
extern DtChange *dt_change_hold(const DtChange *change, TupleDesc desc, MemoryContext context);

typedef struct DtNetter DtNetter;

/* The change lasts only for the call, as does the current memory context. */
typedef void (*DtNetFunction)(DtChange *change, void *arg);

/*
 * "desc" ends with the weight.  Changes with the same hash by "key", if given, come
 * out together.  The netter lives under the current memory context, and spills past work_mem.
 */
extern DtNetter *dt_netter_create(TupleDesc desc, DtHasher *key);

/* Makes room in a new netter. */
extern void dt_netter_expect(DtNetter *netter, int64 nrows);

/* The least work that will follow from what a netter holds, in the unit of budget.h. */
typedef struct DtLaterWork
{
	double row;		 /* for each that does not cancel */
	double deletion; /* more, if its weight is negative */
	double key;
} DtLaterWork;

/* Tells the budget of more than that each row will be read again.  For a new netter. */
extern void dt_netter_promise(DtNetter *netter, DtLaterWork work);

/* These two take the columns alone, and leak memory into the current context. */
extern void dt_netter_add(DtNetter *netter, Datum *values, bool *nulls, int64 weight);

/* Subtracts a table's row.  If nothing cancels it, it comes out by itself, with its tid. */
extern void dt_netter_subtract(DtNetter *netter, Datum *values, bool *nulls, ItemPointer tid);

/* A sink for changes, and one for rows that each count once. */
extern DtSink dt_netter_changes_sink(DtNetter *netter);
extern DtSink dt_netter_rows_sink(DtNetter *netter);

/* At least as many as will come out, if nothing was subtracted. */
extern int64 dt_netter_count(DtNetter *netter);

/* Then changes come out in the order of their hashes, not in that in which they came. */
extern bool dt_netter_has_spilled(const DtNetter *netter);

/* Each of these ends the netter. */
extern void dt_netter_drain(DtNetter *netter, DtNetFunction receive, void *arg);
extern DtRows *dt_netter_store(DtNetter *netter);
extern void dt_netter_discard(DtNetter *netter);

#endif
