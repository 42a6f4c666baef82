/*
 * outputs.h
 *		Choose the columns of a fragment, and have the query read those.  Private to this folder.
 */
#ifndef DT_SPLIT_OUTPUTS_H
#define DT_SPLIT_OUTPUTS_H

#include "compiler/split/subjoin.h"

/*
 * Both make the level read the part's entry in place of its leaves, and return the fragment's
 * columns as expressions over those.  With "computes", they need not be plain columns.
 */
extern List *dt_outputs_project(Query *query, const DtSubjoin *part, bool computes);

/*
 * The fragment is grouped by those columns that are not aggregates, and has no empty group.
 * Returns NIL, and leaves the level alone, unless its result can be had from such groups.
 */
extern List *dt_outputs_aggregate(Query *query, const DtSubjoin *part);

#endif
