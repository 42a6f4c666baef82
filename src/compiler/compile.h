/*
 * compile.h
 *		Decide how a query is kept up to date.
 */
#ifndef DT_COMPILER_COMPILE_H
#define DT_COMPILER_COMPILE_H

#include "catalog/definition.h"
#include "compiler/tree/op.h"

typedef struct DtPlan
{
	Query *query;		  /* rewritten */
	DtTree *tree;		  /* NULL if the query is recomputed in full */
	const char *obstacle; /* why it, or a stage of it, is recomputed unasked: a sentence */
	List *inputs;		  /* OIDs of the relations read, other than views */
	List *sources;		  /* DtSources to capture */
	bool untracked;		  /* the result can change while the sources do not */
	bool reads_clock;
	int64 ncrossed;		/* rows that crossed a test of the clock; set by the refresh */
	uint64 fingerprint; /* rows computed under another one may be wrong */
} DtPlan;

/*
 * Compiles an analyzed query for the current user, whose privileges it checks.
 * Locks the relations read, and changes nothing in the database.
 */
extern DtPlan *dt_compile(Query *query, DtRefreshMode mode);

/* The output columns, from 0, that are computed once. */
extern Bitmapset *dt_plan_once_columns(DtPlan *plan);

#define DT_ONCE_HINT                                                                               \
	"With REFRESH_MODE = INCREMENTAL, an output column that is not immutable is computed when "    \
	"its row is written, and kept while the row's inputs stay the same."

/* Would computing some outputs once, as REFRESH_MODE = INCREMENTAL does, remove the obstacle? */
extern bool dt_plan_could_compute_once(const DtPlan *plan);

/* The query with NULL for the volatile outputs, which must not be called only to check. */
extern Query *dt_plan_query_to_check(DtPlan *plan);

/* As counted by dt_capture_open(). */
extern int64 dt_plan_count_changes(DtPlan *plan);

/*
 * Chooses the stages' indexes.  Returns a CREATE INDEX statement for each index
 * on a source without which a refresh would scan it.
 */
extern List *dt_compile_lookups(DtTree *tree);

/* Describes the plan to a user. */
extern char *dt_compile_explain(DtPlan *plan);

#endif
