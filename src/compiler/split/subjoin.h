/*
 * subjoin.h
 *		Find the parts of a join that shards can compute alone.  Private to this folder.
 */
#ifndef DT_SPLIT_SUBJOIN_H
#define DT_SPLIT_SUBJOIN_H

#include "compiler/split/layout.h"

/* A sharded relation in a FROM clause. */
typedef struct DtLeaf
{
	int rtindex;
	DtShardLayout *layout;
} DtLeaf;

typedef struct DtSubjoin
{
	Node *from;			   /* its items and their joins, in which a FromExpr has no condition */
	List *conditions;	   /* on the rows of that */
	List *leaves;		   /* DtLeaf; NIL if it stays on the coordinator */
	Bitmapset *items;	   /* their range table indexes */
	DtShardLayout *layout; /* that of a leaf, and a whole one only if all are */
	bool is_nullable;	   /* an outer join on the coordinator can pad it */
	bool is_complete; /* it has all of FROM and WHERE, and may raise what errors those rows cause */
	int rtindex;	  /* of the entry that stands for it, which is yet to be filled in */
} DtSubjoin;

/*
 * Takes the sharded relations out of a prepared level's join tree, with the joins and conditions
 * that go with them, and returns them as DtSubjoins.  The level's Vars are left as they are.
 * "may_fail" says that nothing above keeps rows from the level's expressions.
 */
extern List *dt_subjoin_extract(Query *query, bool may_fail);

/* The DtPlacement of each leaf, as a list for each place where the part has rows. */
extern List *dt_subjoin_placements(const DtSubjoin *part);

/* The range table indexes of the joins in a join tree. */
extern Bitmapset *dt_subjoin_joins(Node *from);

#endif
