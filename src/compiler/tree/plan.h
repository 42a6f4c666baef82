/*
 * plan.h
 *		What a query is compiled to: its operators, and what a refresh must know besides.
 *
 * A plan, with all that it points to, is read-only once dt_compile() has returned, so
 * that it can be cached and run any number of times.  What belongs to one refresh is
 * in a DtRun.  Copy a Query of the plan before handing it to the planner.
 */
#ifndef DT_TREE_PLAN_H
#define DT_TREE_PLAN_H

#include "datatype/timestamp.h"

#include "compiler/tree/op.h"

/* How the new values of a watermark's column are found. */
typedef struct DtEventTimePlan
{
	Query *query;	/* of all its values, rewritten */
	DtOp *rows;		/* the same as a SELECT without stages; or NULL, and the query must be run */
	List *sources;	/* the DtSources of the plan that it reads */
	bool untracked; /* it can change while those do not */
	Oid type;		/* timestamptz, timestamp or date */
	Interval *delay;
} DtEventTimePlan;

typedef struct DtPlan
{
	Query *query;				   /* rewritten */
	DtTree *tree;				   /* NULL if the query is recomputed in full */
	const char *obstacle;		   /* why it, or a stage of it, is recomputed unasked: a sentence */
	const char *remedy;			   /* for that: a sentence, or NULL */
	DtObstacle *against_recursion; /* why all its recursions are recomputed, or NULL */
	uint32 declined;			   /* as in the tree */
	List *inputs;				   /* OIDs of the relations read, other than views */
	List *sources;				   /* DtSources to capture */
	List *indirect;		  /* those that a function reads, so that no rule follows their changes */
	bool untracked;		  /* the result can change while the sources do not */
	List *mapping_tables; /* OIDs of those that a policy reads, and has the right to capture */
	List *other_mapping_tables; /* and of the others */
	bool has_policies;			/* a mask or row access policy of a source is part of the query */
	bool has_unstable_mask;		/* of a source: it can change by itself */
	bool reads_clock;
	List *event_times; /* a DtEventTimePlan for each item of its WATERMARK clause */
	struct DtDependencies *dependencies; /* what tells that it is out of date */
	uint64 fingerprint;					 /* rows computed under another one may be wrong */

	/* If a table's query reads shards; see compiler/fetched.h. */
	struct DtSplit *split;
	List *copies;			 /* OIDs, one for each fragment; NIL unless the query reads these */
	bool has_written_shards; /* this transaction has, so it does not */

	/* Under ON_ERROR = DROP_ROW; see errors/guard.h. */
	List *dropped;				   /* DtDroppedRows, each with an auxiliary plan */
	struct DtUnguarded *unguarded; /* NULL if nothing can fail */
	int auxiliary;				   /* of such a plan: its number, from 1 */
} DtPlan;

/* The output columns, from 0, that are computed once. */
extern Bitmapset *dt_plan_once_columns(const DtPlan *plan);

/* The query with NULL for the volatile outputs, which must not be called only to check. */
extern Query *dt_plan_query_to_check(const DtPlan *plan);

/* Whether a change to the sources tends to update rows of the result, not to add or remove them. */
extern bool dt_plan_updates_rows(const DtPlan *plan);

/* Whether a policy or a security barrier view stands between the query and some of its sources. */
extern bool dt_plan_hides_rows(const DtPlan *plan);

/*
 * A copy in the current memory context, whose operators, stages and lists of conditions
 * may be changed.  It shares the expressions, the queries and the sources.
 */
extern DtPlan *dt_plan_copy(const DtPlan *plan);

#endif
