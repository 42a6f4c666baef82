/*
 * levels.h
 *		Look into one level of a Query, and make new ones.
 */
#ifndef DT_TREE_LEVELS_H
#define DT_TREE_LEVELS_H

#include "nodes/parsenodes.h"

/* In a set of range table indexes, this stands for all outer levels. */
#define DT_OUTER_LEVELS 0

/* The FROM items that an expression or a range table entry reads. */
extern Bitmapset *dt_level_reads(Node *node);

/* The range table entries, at any depth, that read a CTE of the query so many levels above. */
extern List *dt_level_cte_references(Query *query, const char *name, Index levels_up);

/* The items in a part of a join tree, and those of them that its outer joins can pad. */
extern Bitmapset *dt_level_items(Node *from);
extern Bitmapset *dt_level_nullable(Node *from);

/* Can an outer join of the query put NULLs in place of this item's columns? */
extern bool dt_level_pads(Query *query, int rtindex);

/* The items that a join itself can pad. */
extern Bitmapset *dt_level_padded(JoinExpr *join);

/* A copy of an expression, fit to be evaluated on the rows of a part of the query's join tree. */
extern Node *dt_level_place(Query *query, Node *expr, Node *from);

/* The conditions that are ANDed, at any depth. */
extern List *dt_level_conjuncts(Node *condition);

extern bool dt_level_is_grouped(Query *query);
extern List *dt_level_keys(Query *query);

/* Does a condition of its HAVING read no aggregate?  The planner tests that before grouping. */
extern bool dt_level_has_condition_on_keys(Query *query);

/* Has it read the columns of its items in place of those of its joins. */
extern void dt_level_flatten_aliases(Query *query);

/* A SELECT without items or outputs. */
extern Query *dt_level_create(void);

extern RangeTblEntry *dt_level_subquery_entry(Query *subquery);

/* Adds an entry to the range table, and leaves it to the caller to put it in the join tree. */
extern RangeTblRef *dt_level_add_entry(Query *query, RangeTblEntry *rte);

/* These add an entry or a subquery to FROM, and return its range table index. */
extern int dt_level_add_item(Query *query, RangeTblEntry *rte);
extern int dt_level_join(Query *query, Query *subquery, bool lateral);

extern TargetEntry *dt_level_output(Query *query, Expr *value);

/*
 * Makes a query without items the UNION ALL of two or more arms, and returns it.  It gets the
 * first arm's outputs, unless it has Vars for those already.
 */
extern Query *dt_level_unite(Query *query, List *arms);

/* A Var for an output of one of its subqueries. */
extern Expr *dt_level_column(Query *query, int rtindex, int column);

#endif
