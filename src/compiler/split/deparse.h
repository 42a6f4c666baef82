/*
 * deparse.h
 *		Print a fragment as SQL for each shard.  Private to this folder.
 */
#ifndef DT_SPLIT_DEPARSE_H
#define DT_SPLIT_DEPARSE_H

#include "compiler/split/subjoin.h"

/*
 * Returns a DtShardQuery for each of "places", as dt_subjoin_placements() gives them.  "body" is
 * the fragment as a query over the part's leaves.
 */
extern List *dt_deparse_fragment(Query *body, const DtSubjoin *part, List *places);

#endif
