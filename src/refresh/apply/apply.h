/*
 * apply.h
 *		Bring a dynamic table to a new result, touching only the rows that differ.
 */
#ifndef DT_APPLY_APPLY_H
#define DT_APPLY_APPLY_H

#include "nodes/parsenodes.h"

#include "refresh/apply/writer.h"

typedef struct DtApply DtApply;

/* Where the changes to a result go.  The caller holds a lock on the table. */
typedef struct DtDestination
{
	Oid relid;
	Oid locator;	/* the index that finds the rows that go; may be invalid for a whole result */
	Bitmapset *key; /* attnums by which rows are paired if there is no primary key; or NULL */
	DtOverlay *overlay; /* takes the writes in place of the table, unless it is NULL */
} DtDestination;

/* Takes changes, which need not be netted, and then writes them on the active snapshot. */
extern DtApply *dt_apply_begin(DtDestination destination);
extern DtSink dt_apply_sink(DtApply *apply);
extern DtRowCounts dt_apply_finish(DtApply *apply);

/* In place of those two, for changes whose rows that go come with their tids. */
extern DtNetter *dt_apply_netter(DtApply *apply);
extern DtRowCounts dt_apply_finish_located(DtApply *apply);

/* Makes the table equal to a query, which the planner changes. */
extern DtRowCounts dt_apply_result(DtDestination destination, Query *query);
/*
 * The number of rows that dt_apply_result() would insert and delete, but for some
 * columns, from 0, and for the stored rows that "spared" is true of.
 */
extern int64 dt_apply_count_differences(Oid relid, Query *query, Bitmapset *ignored,
										DtRowExpr *spared);

#endif
