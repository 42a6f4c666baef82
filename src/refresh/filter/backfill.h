/*
 * backfill.h
 *		Give a dynamic table frozen rows: those of another table, or its own in new columns.
 *
 * Columns are ColumnDefs, and are matched by name.  The rows are changes of weight 1.
 * A value that cannot be converted exactly to its column's type raises an error.
 */
#ifndef DT_FILTER_BACKFILL_H
#define DT_FILTER_BACKFILL_H

#include "refresh/filter/frozen.h"

/* TABLE relation, for the current user. */
extern Query *dt_backfill_query(Oid relid);

/* All rows of a relation, which the current user must be able to read. */
extern DtRows *dt_backfill_read(RangeVar *name, List *columns);

/* The rest run inside dt_settings_enter(), on the active snapshot, under the refresh lock. */

/* The table's rows in a region, or all if that is NULL. */
extern DtRows *dt_backfill_save(Oid relid, DtRegion *region, List *columns);

/* Inserts the rows, or those in a region, which it then puts in force.  Ends the rows. */
extern void dt_backfill_insert(Oid relid, DtRegion *region, DtRows *rows);

/* Raises an error unless at least this many rows are in the region. */
extern void dt_backfill_confirm(Oid relid, DtRegion *region, int64 nfrozen);

#endif
