/*
 * added.h
 *		Go through the rows that an overlay adds, as an index scan would.
 */
#ifndef DT_FRESH_ADDED_H
#define DT_FRESH_ADDED_H

#include "nodes/plannodes.h"

#include "refresh/apply/overlay.h"

typedef struct DtAdded DtAdded;

/*
 * The rows come in the order of "sort", which refers to the table's columns; or by
 * the "key" that a rescan gives, for an equality whose left side is a column.
 * Either may be NULL, and one must be.
 */
extern DtAdded *dt_added_begin(DtOverlay *overlay, const Sort *sort, const OpExpr *equality);
extern void dt_added_end(DtAdded *added);

/* Call it before the first row too.  Rows with another key may come as well. */
extern void dt_added_rescan(DtAdded *added, Datum key, bool isnull);

/*
 * The next row, or NULL.  It is left for later if it sorts after "bound", a row
 * whose sort keys start at column "first_key"; without a sort, all rows do.
 */
extern TupleTableSlot *dt_added_next(DtAdded *added, TupleTableSlot *bound, AttrNumber first_key);

#endif
