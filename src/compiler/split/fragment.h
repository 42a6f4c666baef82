/*
 * fragment.h
 *		Make a fragment of a part, and the subquery that reads it.  Private to this folder.
 */
#ifndef DT_SPLIT_FRAGMENT_H
#define DT_SPLIT_FRAGMENT_H

#include "compiler/split/split.h"
#include "compiler/split/subjoin.h"

/*
 * Adds the fragment to the split, unless that has an equal one.  Fills in the part's entry in the
 * query, and retires its leaves.  "columns" are as outputs.h describes them.
 */
extern void dt_split_add_fragment(DtSplit *split, Query *query, const DtSubjoin *part,
								  List *columns, bool is_aggregated);

/* A query of that table alone, which needs no privilege and has no outputs; and a Var for one. */
extern Query *dt_split_scan(Oid relid);
extern Expr *dt_split_scan_column(Query *scan, AttrNumber attnum);

#endif
