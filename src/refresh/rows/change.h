/*
 * change.h
 *		A row with a weight.
 */
#ifndef DT_ROWS_CHANGE_H
#define DT_ROWS_CHANGE_H

#include "common/int.h"
#include "storage/itemptr.h"

#include "refresh/rows/image.h"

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

#endif
