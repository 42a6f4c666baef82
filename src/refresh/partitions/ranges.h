/*
 * ranges.h
 *		Cut the values of a type into the ranges that EVERY asks for.
 */
#ifndef DT_PARTITIONS_RANGES_H
#define DT_PARTITIONS_RANGES_H

#include "access/tupdesc.h"

typedef struct DtRanges DtRanges;

typedef struct DtRange
{
	Datum lower;
	Datum upper;  /* excluded */
	bool is_last; /* so it has no upper bound */
} DtRange;

/* Raises an error unless the step suits the column. */
extern DtRanges *dt_ranges_make(Form_pg_attribute column, const char *step);

/* The range that holds a value.  Days and months are those of the present TimeZone. */
extern DtRange dt_ranges_find(const DtRanges *ranges, Datum value);

/* Digits for a name, or a word for one of the two outer ranges. */
extern char *dt_ranges_label(const DtRanges *ranges, DtRange range);

#endif
