/*
 * fragment.h
 *		Make a fragment of a part, and the subquery that reads it.  Private to this folder.
 */
#ifndef DT_SPLIT_FRAGMENT_H
#define DT_SPLIT_FRAGMENT_H

#include "compiler/split/parts.h"
#include "compiler/split/split.h"

/*
 * Adds the fragment to the split, unless that has an equal one.  Fills in the part's entry in the
 * query, and retires its leaves.  "columns" are as outputs.h describes them.
 */
extern void dt_fragment_add(DtSplit *split, Query *query, const DtPart *part, List *columns,
							bool is_aggregated);

/* A query of that table alone, which needs no privilege and has no outputs; and a Var for one. */
extern Query *dt_fragment_scan(Oid relid);
extern Expr *dt_fragment_scan_column(Query *scan, AttrNumber attnum);

#endif
