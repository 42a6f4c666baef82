/*
 * apply.h
 *		Bring a dynamic table to a new result, touching only the rows that differ.
 */
#ifndef DT_APPLY_APPLY_H
#define DT_APPLY_APPLY_H

#include "nodes/parsenodes.h"

#include "refresh/apply/writer.h"

typedef struct DtApply DtApply;

/* Applies changes, finding the rows that went by the index "locator". */
extern DtApply *dt_apply_begin(Oid relid, Oid locator);
extern DtSink dt_apply_sink(DtApply *apply);
extern DtRowCounts dt_apply_finish(DtApply *apply);

/* In place of those two, for changes whose rows that go come with their tids. */
extern DtNetter *dt_apply_netter(DtApply *apply);
extern DtRowCounts dt_apply_finish_located(DtApply *apply);

/* Makes the table equal to a query.  "locator" may be invalid. */
extern DtRowCounts dt_apply_query(Oid relid, Oid locator, Query *query);

/*
 * The number of rows that dt_apply_query() would insert and delete, but for some
 * columns, from 0, and for the stored rows that "spared" is true of.
 */
extern int64 dt_apply_count_differences(Oid relid, Query *query, Bitmapset *ignored,
										DtFormula *spared);

#endif
