/*
 * expr.h
 *		Make and examine the expressions of operators.
 */
#ifndef DT_TREE_EXPR_H
#define DT_TREE_EXPR_H

#include "nodes/parsenodes.h"
#include "utils/array.h"

typedef Node *(*DtVarFunction)(Var *var, void *arg);

/* The Vars in an expression, and the ids of their operators. */
extern List *dt_expr_vars(Node *expr);
extern Bitmapset *dt_expr_ops(Node *expr);

/* The column numbers of its Vars, whatever their varnos. */
extern Bitmapset *dt_expr_columns(Node *expr);

/* Does it need a row or a parameter to be computed? */
extern bool dt_expr_has_variable(Node *expr);

/* How many queries up a column or an aggregate is computed; -1 for other nodes. */
extern int dt_expr_levels_up(Node *node);

/* Is one of these Vars for the same column? */
extern bool dt_expr_has_column(List *vars, Var *column);

/* The expression without casts that change nothing; and that, if it is a Var. */
extern Node *dt_expr_bare(Node *expr);
extern Var *dt_expr_var(Node *expr);

/* Whether a condition is an equality that could be used to look rows up. */
extern bool dt_expr_is_equality(Node *qual, Node **left, Node **right);

/* Whether it is one of = <> < <= > >=, and so NULL exactly when one of its sides is. */
extern bool dt_expr_is_comparison(Node *qual);

/* Is it a built-in function with one of these names?  A NULL ends them. */
extern bool dt_expr_is_builtin_among(Oid function, const char *const *names);

/* Is it a call whose arguments have collations that conflict? */
extern bool dt_expr_lacks_collation(Node *node);

/*
 * Whether "merged" is the column that a full join on this equality makes with USING: the
 * COALESCE of its operands, each a column of one side or a COALESCE of such.
 */
extern bool dt_expr_merges(Node *merged, Node *equality);

/*
 * A copy of an expression or a list, with constants folded.  An expression that has a marker
 * stays as it is, since folding could raise the error that the marker is to catch.
 */
extern Node *dt_expr_fold(Node *expr);

/* What the expression folds to, if that is a constant and not NULL; otherwise NULL. */
extern Const *dt_expr_constant(Node *expr);

/*
 * A copy with each Var replaced by what "replace" returns.  Within a marker, a constant that takes
 * a column's place gets a marker of its own, so that an error on it is still the row's.
 */
extern Node *dt_expr_replace(Node *expr, DtVarFunction replace, void *arg);

/* A copy with each Var, whatever its varno, replaced by the member of "values" that it numbers. */
extern Node *dt_expr_substitute(Node *expr, List *values);

/* The position of a value in a list, from 1.  Appends it if it is not there. */
extern int dt_expr_intern(List **list, Expr *value);

/* A Var, a NULL and an external Param, of the same type as "value". */
extern Var *dt_expr_var_like(int varno, int column, Expr *value);
extern Expr *dt_expr_null_like(Expr *value);
extern Expr *dt_expr_parameter(int number, Expr *value);

extern Expr *dt_expr_integer(int32 value);
extern Expr *dt_expr_bigint(int64 value);
extern Expr *dt_expr_text(const char *value);
extern Expr *dt_expr_cast(Expr *value, Oid type);
extern Expr *dt_expr_is_null(Expr *value);
extern Expr *dt_expr_truth_test(Expr *condition, BoolTestType type);
extern Expr *dt_expr_compare(Oid opno, Expr *left, Expr *right);

/* A Const with the values that were collected. */
extern Expr *dt_expr_array(ArrayBuildState *values);

/* value operator ANY (array) */
extern Expr *dt_expr_any(Oid opno, Oid collation, Expr *value, Expr *array);

/* By the default equality of their type, which must have one. */
extern Expr *dt_expr_equal(Expr *left, Expr *right);

/* CASE WHEN condition THEN value ELSE otherwise END; "otherwise" may be NULL. */
extern Expr *dt_expr_when(Expr *condition, Expr *value, Expr *otherwise);
extern Expr *dt_expr_coalesce(Expr *first, Expr *second);

/* LEAST or GREATEST of two values of one type, which has no collation. */
extern Expr *dt_expr_min_max(MinMaxOp op, Expr *a, Expr *b);

/* Calls to a built-in function, and to one of the extension's internal ones. */
extern Expr *dt_expr_builtin(Oid function, List *args);
extern Expr *dt_expr_call(const char *name, Oid type, List *args);

/* A call to dynamic_table.row_hash(). */
extern Expr *dt_expr_row_hash(List *args);

/* A call to a plain aggregate with one argument, or with none if that is NULL. */
extern Expr *dt_expr_aggregate(Oid function, Oid type, Expr *argument);

/* That of an aggregate: valid for min, max and their kin. */
extern Oid dt_expr_sort_operator(Oid aggregate);

/* row_number() or rank(), over window 1. */
extern Expr *dt_expr_place(Oid function);

/* count(argument), or count(*) if that is NULL. */
extern Expr *dt_expr_count(Expr *argument);

/* Sorts and groups by the type's default operators, which it must have. */
extern SortGroupClause *dt_expr_default_clause(Oid type);

/* A copy that sorts the other way, NULLs included. */
extern SortGroupClause *dt_expr_reverse_clause(const SortGroupClause *clause);

/* Whether it sorts as the type's default index can.  If so, sets "descending". */
extern bool dt_expr_is_default_order(const SortGroupClause *clause, Oid type, bool *descending);

#endif
