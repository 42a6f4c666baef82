/*
 * precheck.c
 *		The conditions that can be tested on a source's changes as they are read.
 *
 * That spares netting and storing the changes that fail.  The test also meets
 * rows that came and went, so it is limited to built-in comparisons of columns
 * and constants, which are quick and raise no error.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/queries/precheck.h"
#include "compiler/tree/expr.h"

static bool
is_plain_comparison(Oid opno)
{
	return opno < FirstNormalObjectId && op_volatile(opno) == PROVOLATILE_IMMUTABLE &&
		   dt_op_index_interpretation(opno) != NIL;
}

static bool
is_unsuitable(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			/* Comparing arrays and rows calls the functions of their parts. */
			return ((Var *) node)->vartype >= FirstNormalObjectId;
		case T_OpExpr:
			if (!is_plain_comparison(((OpExpr *) node)->opno))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!is_plain_comparison(((ScalarArrayOpExpr *) node)->opno))
				return true;
			break;
		case T_List:
		case T_Const:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, is_unsuitable, NULL);
}

Expr *
dt_precheck(DtOp *select, DtOp *scan)
{
	List *conditions = NIL;
	ListCell *cell;

	/* Row security comes before all else. */
	if (scan->quals != NIL)
		return NULL;
	foreach(cell, select->quals)
	{
		Node *qual = lfirst(cell);

		if (!bms_equal(dt_expr_ops(qual), bms_make_singleton(scan->id)))
			continue;
		qual = eval_const_expressions(NULL, dt_op_over_changes(scan, qual));
		if (!is_unsuitable(qual, NULL))
			conditions = lappend(conditions, qual);
	}
	return conditions != NIL ? make_ands_explicit(conditions) : NULL;
}
