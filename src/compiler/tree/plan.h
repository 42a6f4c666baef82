/*
 * plan.h
 *		What a query is compiled to: its operators, and what a refresh must know besides.
 */
#ifndef DT_TREE_PLAN_H
#define DT_TREE_PLAN_H

#include "compiler/tree/op.h"

typedef struct DtPlan
{
	Query *query;		  /* rewritten */
	DtTree *tree;		  /* NULL if the query is recomputed in full */
	const char *obstacle; /* why it, or a stage of it, is recomputed unasked: a sentence */
	const char *remedy;	  /* for that: a sentence, or NULL */
	List *inputs;		  /* OIDs of the relations read, other than views */
	List *sources;		  /* DtSources to capture */
	List *indirect;		  /* those that a function reads, so that no rule follows their changes */
	List *relations;	  /* OIDs of the others whose definitions are in the fingerprint */
	bool reads_settings;  /* by name; a change of their defaults sends no invalidation */
	bool untracked;		  /* the result can change while the sources do not */
	bool reads_clock;
	int64 ncrossed; /* rows that crossed a test of the clock; set by the refresh */
	struct DtDependencies *dependencies;
	uint64 fingerprint; /* rows computed under another one may be wrong */
} DtPlan;

/* The output columns, from 0, that are computed once. */
extern Bitmapset *dt_plan_once_columns(DtPlan *plan);

/* The query with NULL for the volatile outputs, which must not be called only to check. */
extern Query *dt_plan_query_to_check(DtPlan *plan);

/* Whether a change to the sources tends to update rows of the result, not to add or remove them. */
extern bool dt_plan_updates_rows(DtPlan *plan);

/* Whether a policy or a security barrier view stands between the query and some of its sources. */
extern bool dt_plan_hides_rows(DtPlan *plan);

/* As counted by dt_capture_open(). */
extern int64 dt_plan_count_changes(DtPlan *plan);

#endif
