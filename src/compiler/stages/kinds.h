/*
 * kinds.h
 *		The kinds of stage, each with what it holds beyond a DtStage.
 *
 * Each has a file of its name in this folder.
 */
#ifndef DT_STAGES_KINDS_H
#define DT_STAGES_KINDS_H

#include "compiler/tree/plan.h"
#include "compiler/tree/stage.h"

/* group.c: one row for each key. */
extern const DtStageKind dt_group_stage;

/*
 * After the keys, its table has the group's row count, and whether all rows spell the keys
 * alike.
 */
#define dt_group_rows_attnum(stage) (dt_stage_last_key(stage) + 1)
#define dt_group_uniform_attnum(stage) (dt_stage_last_key(stage) + 2)

/* A NULL for each column of the input. */
extern List *dt_group_blank_row(DtStage *stage);

/*
 * Adds the rows of "selects" to a group stage's input.  They make groups exist,
 * but an aggregate sees them only where its argument is not NULL.
 */
extern void dt_group_add_rows(DtTree *tree, DtStage *stage, List *selects);

/* window.c: the input's rows, with window functions over each key's. */
extern const DtStageKind dt_window_stage;

typedef struct DtWindowStage
{
	DtStage stage;
	List *windows; /* WindowClauses; each has the stage's order, or none */
	bool slices;   /* it stands for a LIMIT whose bounds come from an outer row */

	/* Set by pruning. */
	bool rereads;		 /* it cannot keep its input */
	bool by_image;		 /* no function heeds the order, so the tiebreak is a hash of the input */
	AttrNumber position; /* where row_number() is stored, if rank() is */
} DtWindowStage;

/*
 * A query that computes the functions with these attnums over segments of the stage's rows,
 * as if those were partitions.  "desc" has the table's columns, then a bigint for the segment
 * and one for the order of peers, and any others.  The functions follow them in the output.
 */
struct DtNamedRows;
extern Query *dt_window_query_segments(DtStage *stage, const struct DtNamedRows *rows,
									   TupleDesc desc, List *attnums);

/* limit.c: some of each key's rows, in an order. */
extern const DtStageKind dt_limit_stage;

typedef struct DtLimitStage
{
	DtStage stage;
	int64 count; /* or -1 for all */
	int64 offset;
	bool with_ties;
	bool is_dense; /* it counts a row and its ties as one */

	/* Set by pruning. */
	List *stored_order; /* SortGroupClauses that refer to attnums */
	AttrNumber place;	/* where a row has its number, up to "count"; or 0 */
} DtLimitStage;

/*
 * A query for so many rows of one touched key, from those whose first sorted value is "from" on.
 * NULL if no index has them.  Their places mean nothing.  Plan it with dt_plan_probe().
 */
extern Query *dt_limit_query_from(DtStage *stage, const struct DtTouched *touched, Const *from,
								  int64 count);

/* sorted.c: the input's rows, indexed in an order, for a stage above to probe. */
extern const DtStageKind dt_sorted_stage;

/*
 * Unless an index of a source could give the first rows of a key of the stage's input in this
 * order, puts a sorted stage below it.  For a tree that has been flattened, but not pruned.
 */
extern void dt_sorted_provide(DtTree *tree, DtStage *stage, List *order);

/* query.c: the rows of a QUERY operator.  It has no keys, and is always recomputed. */
extern const DtStageKind dt_query_stage;

/* once.c: the input's rows, with values that are computed once. */
extern const DtStageKind dt_once_stage;

typedef struct DtOnceStage
{
	DtStage stage;
	List *computed; /* the expressions of those values, which still read the clock */
} DtOnceStage;

/*
 * Returns a copy of the plan whose only stage is that one, and which is good only
 * for a rebuild.  NULL if there is no such stage, or the query cannot give its inputs.
 */
extern DtPlan *dt_once_as_written(const DtPlan *plan);

#endif
