/*
 * crossings.h
 *		Find in a source's log the rows that have been outside a frozen region.
 */
#ifndef DT_SCREEN_CROSSINGS_H
#define DT_SCREEN_CROSSINGS_H

#include "compiler/region_origin.h"
#include "refresh/rows/rows.h"

typedef struct DtCrossings
{
	DtFeed *feed;
	DtOrigin *origin;
	List *columns;	  /* Vars for outputs that the origin gives, by which rows are reported */
	bool are_stable;  /* those stay the same when a row crosses the region's edge */
	bool has_updates; /* in the log, a row's new version follows its old one */
} DtCrossings;

/*
 * Returns those columns, with the weight 1, of each row that may have entered the region
 * among the feed's changes.  Returns NULL if the log cannot tell.
 */
extern DtRows *dt_crossings_find(const DtCrossings *crossings);

#endif
