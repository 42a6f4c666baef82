/*
 * translator.h
 *		What the files that turn a query into an operator tree share.
 *
 * A construct without a rule sets the tree's refusal, and translation goes on
 * with something of the right shape.  The nearest enclosing subquery that stands
 * on its own then becomes a stage that is recomputed.
 */
#ifndef DT_TRANSLATE_TRANSLATOR_H
#define DT_TRANSLATE_TRANSLATOR_H

#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"

typedef struct DtTranslator
{
	DtTree *tree;
	DtObstacle *against_recursion; /* why every recursion is to be recomputed, or NULL */
	int depth;
	int nrelations;
	int nrecursions;   /* references to recursive CTEs so far */
	List *ctes;		   /* the CommonTableExprs translated so far */
	List *cte_selects; /* and what became of them */
} DtTranslator;

/* The outer values that a subquery reads, as columns of an operator that does not exist. */
typedef struct DtClosure
{
	int id;
	List *args;
} DtClosure;

/* One level of the query. */
typedef struct DtScope
{
	DtTranslator *translator;
	DtTree *tree;
	struct DtScope *parent;
	DtClosure *closure; /* NULL if it reads outer columns directly */
	Query *query;

	/* By range table index: its operator, and those that its columns must pass through. */
	DtOp **ops;
	List **hosts;
	Bitmapset *translated;

	SubLink *sublink; /* the one whose subquery is being translated, or NULL */

	/* GROUP BY finds a subquery again only if it is translated the same way. */
	List *sublinks;
	List *sublink_values;
} DtScope;

/* translate.c: returns a SELECT whose first outputs are the query's. */
extern DtOp *dt_translate_query(DtTranslator *translator, DtScope *parent, DtClosure *closure,
								Query *query);

/* Copies of a query's SortGroupClauses that refer to its columns by position. */
extern List *dt_translate_clauses(Query *query, List *clauses);

/* The members of "values" that such clauses refer to. */
extern List *dt_translate_clause_values(List *clauses, List *values);

/* translate_from.c: a SELECT, without outputs, of the query's FROM and WHERE. */
extern DtOp *dt_translate_from(DtScope *scope);
extern DtOp *dt_translate_range(DtScope *scope, int index);

/* SELECT * FROM the entry, with a NULL for each dropped column. */
extern Query *dt_translate_select_all(RangeTblEntry *rte);

/* translate_subquery.c: each returns a SELECT. */
extern DtOp *dt_translate_subquery(DtScope *scope, DtClosure *closure, Query *query);
extern DtOp *dt_translate_cte(DtScope *scope, RangeTblEntry *rte);

/* A stage that holds the rows of a query which stands on its own. */
extern DtOp *dt_translate_recomputed(DtTree *tree, Query *query, DtObstacle *reason);

/* Does a subquery read no table and no outer CTE?  Then it is only a function of outer values. */
extern bool dt_translate_is_function(Query *query);

/* Might it read an outer value, if only through a CTE? */
extern bool dt_translate_reads_outer_values(DtScope *scope, Query *query);

/* A copy with a Param for each outer value, numbered as in the closure. */
extern Query *dt_translate_parameterize(DtScope *scope, DtClosure *closure, Query *query);
extern Node *dt_translate_parameter(DtClosure *closure, Node *value);
extern DtOp *dt_translate_function(DtTree *tree, Query *parameterized, List *args);

/* translate_expr.c */
extern Node *dt_translate_expr(DtScope *scope, Node *expr);

/* Returns a list of conditions, for a place where NULL counts as false. */
extern List *dt_translate_condition(DtScope *scope, Node *condition);

/* An outer value as a subquery sees it: a column of the closure, if there is one. */
extern Node *dt_translate_import(DtClosure *closure, Node *value);

/* translate_sublink.c */
extern Node *dt_translate_sublink(DtScope *scope, SubLink *sublink, bool null_is_false);

/* Joins "select" to the distinct rows of an uncorrelated IN, if the condition is one. */
extern bool dt_translate_membership(DtScope *scope, Node *condition, DtOp *select);

/* translate_lookup.c: the query, or a copy with left joins in place of all its subqueries. */
extern Query *dt_translate_join_lookups(DtTree *tree, Query *query);

/* translate_setop.c */
extern DtOp *dt_translate_set_operation(DtScope *scope, SetOperationStmt *operation);

/* A SELECT of one of its sides, with the operation's types. */
extern DtOp *dt_translate_branch(DtScope *scope, SetOperationStmt *operation, Node *node);

/* translate_recursion.c: returns a SELECT.  The tree must have no refusal yet. */
extern DtOp *dt_translate_recursion(DtScope *owner, CommonTableExpr *cte);

/*
 * grouping.c
 *
 * Groups the rows of a SELECT, and adds to its outputs.  "keys" pairs with
 * "clauses"; they, "targets" and "having" read the inputs of that SELECT.
 * Returns a SELECT of the targets from a new stage.
 */
extern DtOp *dt_grouping(DtTree *tree, DtOp *input, List *keys, List *clauses, List *targets,
						 List *having);

/* Likewise for grouping sets.  "targets" pairs with the query's target list. */
extern DtOp *dt_grouping_sets(DtTree *tree, DtOp *input, Query *query, List *targets, List *having);

/*
 * window_calls.c: rewrites the calls in a SELECT's outputs, given all of a query's WindowClauses,
 * which stay as they are.  Returns those that the calls then use.
 */
extern List *dt_window_calls_rewrite(DtOp *select, List *windows);

/* partition.c: each returns a SELECT with the same outputs as the one given. */

/* Computes the window functions in outputs that pair with the query's target list. */
extern DtOp *dt_partition_windows(DtTree *tree, DtOp *select, Query *query);

typedef struct DtLimit
{
	List *keys; /* SortGroupClauses that refer to columns */
	int64 count;
	int64 offset;
	bool with_ties;
} DtLimit;

/* Keeps some rows for each key, in the SELECT's order. */
extern DtOp *dt_partition_limit(DtTree *tree, DtOp *select, DtLimit limit);

/* Likewise, where the bounds depend on an outer row.  Either may be NULL. */
extern DtOp *dt_partition_slice(DtTree *tree, DtOp *select, Expr *count, Expr *offset,
								bool with_ties);

#endif
