/*
 * levels.h
 *		Look into one level of a rewritten query, and make new ones.
 */
#ifndef DT_ERRORS_LEVELS_H
#define DT_ERRORS_LEVELS_H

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

/* A query without outputs, and a way to add items and outputs to it. */
extern Query *dt_level_create(void);
extern void dt_level_join(Query *query, Query *subquery, bool lateral);
extern void dt_level_output(Query *query, Expr *value);

/* A Var for an output of one of its subqueries. */
extern Expr *dt_level_column(Query *query, int rtindex, int column);

/*
 * May the current user see this value of the query's rows?  A view may read what the user may
 * not.  Outside views, the outputs of a subquery that have lost their "resname" are hidden.
 */
extern bool dt_level_may_show(Query *query, Node *value, bool in_view);

/* What to call such a value. */
extern char *dt_level_name(Query *query, Node *value);

#endif
