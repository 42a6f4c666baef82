/*
 * scope.h
 *		The columns and aliases that the expressions of a query can name.
 */
#ifndef DT_SNOWFLAKE_SCOPE_H
#define DT_SNOWFLAKE_SCOPE_H

#include "snowflake/values/expression.h"

/* A translated query, or item of FROM.  Of its columns, only the names and types count. */
typedef struct SfRelation
{
	char *sql;
	List *columns;
} SfRelation;

/* An item of FROM that has a name. */
typedef struct SfRange
{
	char *name; /* NULL for a subquery without an alias */
	List *columns;
	const char *alias; /* in the generated SQL */
} SfRange;

typedef struct SfScope
{
	SfResolver resolver;
	struct SfScope *parent; /* of the query around it, or NULL */
	List *ranges;
	List *columns; /* that need no qualifier, as a star gives them */
	List *targets; /* SfTargets, whose aliases can be used in all clauses */
} SfScope;

#define dt_sf_site(scope, node) ((SfSite){(scope)->resolver.context, (node)->location})

/* scope.c */
extern SfScope *dt_sf_scope(SfContext *context, SfScope *parent);
extern SfRange *dt_sf_scope_add(SfScope *scope, const char *name, List *columns);
extern SfRelation *dt_sf_relation(char *sql, List *columns);

/* The alias for a relation in the generated SQL, which no other has. */
extern const char *dt_sf_alias(SfContext *context, const char *name);

/*
 * Appends "alias (names)" to the SQL for a relation, and gives values for its columns.
 * "names" are Strings for its first columns, or NIL.
 */
extern SfRelation *dt_sf_aliased(SfSite site, SfRelation *relation, const char *alias, List *names);

/* Likewise for a query, as a subquery in FROM. */
extern SfRelation *dt_sf_enclosed(SfSite site, const char *query, List *columns);

/* The one of the values that has a column's name, or NULL.  Two are an error. */
extern SfValue *dt_sf_find_column(SfSite site, List *columns, const char *name);
extern SfValue *dt_sf_require_column(SfSite site, List *columns, const char *name);

/* The columns that a qualifier leads to; NIL if no range of this scope has the name. */
extern List *dt_sf_scope_columns(SfScope *scope, List *qualifier);

/* star.c */
extern List *dt_sf_expand_star(SfResolver *scope, SfExpr *star);

/* subquery.c */
extern SfValue *dt_sf_subquery(SfScope *scope, SfExpr *expr);

/* query.c */
extern SfRelation *dt_sf_query(SfContext *context, SfScope *parent, SfQuery *query);

/* SELECT and the values, under their names. */
extern char *dt_sf_select_list(List *values, bool distinct);

/* The clauses of a query from ORDER BY on. */
extern char *dt_sf_order_and_limit(SfScope *scope, SfQuery *query, List *order);

/* The output, from 1, that a key of ORDER BY names or numbers; or 0. */
extern int dt_sf_output_number(SfSite site, SfExpr *key, List *outputs);

/* That output, or else the key's own value. */
extern SfValue *dt_sf_sort_value(SfScope *scope, SfSortKey *key, List *outputs);

/* select.c */
extern SfRelation *dt_sf_select(SfScope *scope, SfQuery *query);

/*
 * windows.c: "clauses" are those of the SELECT from FROM through HAVING.  If a column has one
 * window function within another, this replaces the columns in their list, and returns other
 * clauses.
 */
extern char *dt_sf_nest_windows(SfScope *scope, SfQuery *query, List *columns, char *clauses);

/* set_operation.c */
extern SfRelation *dt_sf_set_operation(SfScope *scope, SfQuery *query);
extern SfRelation *dt_sf_values(SfScope *scope, SfQuery *query);

/* Likewise for the query of a CTE that reads itself, which is given its relation on the way. */
extern SfRelation *dt_sf_recursion(SfScope *scope, SfCte *cte, const char *name);

/* from.c: adds the item's ranges and columns to the scope, and gives its SQL. */
extern char *dt_sf_from(SfScope *scope, SfFrom *item);

/* pivot.c: for PIVOT and UNPIVOT. */
extern SfRelation *dt_sf_pivot(SfScope *scope, SfFrom *item);

#endif
