/*
 * branches.h
 *		Split a join into one for each choice of UNION ALL branches.
 */
#ifndef DT_QUERIES_BRANCHES_H
#define DT_QUERIES_BRANCHES_H

#include "compiler/tree/op.h"

/* Returns Bitmapsets for dt_builder_create(), under which the join's parts add up to it. */
extern List *dt_branches_split(List *inputs);

#endif
