/*
 * builder.h
 *		Build Query trees for the planner from operators.
 *
 * No SQL text is involved, so no name or value of a user's is ever parsed.  The
 * queries check no privileges: dt_compile() has done that.
 */
#ifndef DT_COMPILER_BUILDER_H
#define DT_COMPILER_BUILDER_H

#include "access/tupdesc.h"

#include "compiler/op.h"

typedef struct DtBuilder
{
	Query *query;
	List *ranges;		 /* what each range table entry stands for */
	Bitmapset *branches; /* a UNION that has one of these operators reads only that */
} DtBuilder;

extern DtBuilder *dt_builder_create(Bitmapset *branches);

/* Joins the operator's present rows.  A FUNCTION comes after what it reads. */
extern void dt_builder_join(DtBuilder *builder, DtOp *op);

/*
 * Joins changes, which the executor will find under "name".  They have the
 * given columns, and then a weight, for which this returns a Var.  If they come
 * straight from a SCAN, its row security applies to them.
 */
extern Expr *dt_builder_join_changes(DtBuilder *builder, const char *name, List *columns,
									 double nrows, DtOp *origin);

/* Adds a named tuplestore or a table, whose columns stand for no operator's. */
extern int dt_builder_add_rows(DtBuilder *builder, const char *name, TupleDesc desc, double nrows);
extern int dt_builder_add_table(DtBuilder *builder, Oid relid, int lockmode, Bitmapset *updated);

/* Translates an expression over what has been joined. */
extern Expr *dt_builder_expr(DtBuilder *builder, Expr *expr);

/* These two take translated expressions. */
extern void dt_builder_where(DtBuilder *builder, Expr *condition);
extern TargetEntry *dt_builder_output(DtBuilder *builder, Expr *value);

/* The present rows of a SELECT or a UNION, with the columns in use. */
extern Query *dt_builder_current(DtOp *op, Bitmapset *branches);

/* The shape of changes with these columns (Vars): the columns, then a bigint weight. */
extern TupleDesc dt_builder_changes_desc(List *columns);

/* A Var for a column of "desc", from 1. */
extern Var *dt_builder_var(int rtindex, TupleDesc desc, AttrNumber attnum);

#endif
