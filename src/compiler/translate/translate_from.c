/*
 * translate_from.c
 *		Turn a FROM clause into the inputs and conditions of a SELECT.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/passes/inspect.h"
#include "compiler/queries/builder.h"
#include "compiler/translate/translator.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/levels.h"

#define MAX_RELATIONS 500

static void translate_item(DtScope *scope, Node *item, DtOp *select);

/* A relation's columns by attribute number, with NULLs for the dropped ones. */
static List *
all_attributes(RangeTblEntry *rte, int varno)
{
	List *columns;

	dt_expand_rte(rte, varno, true, NULL, &columns);
	return columns;
}

Query *
dt_translate_select_all(RangeTblEntry *rte)
{
	DtBuilder *builder = dt_builder_create(NULL);
	List *columns = all_attributes(rte, 1);
	ListCell *cell;

	dt_level_add_item(builder->query, rte);
	foreach(cell, columns)
		dt_builder_output(builder, lfirst(cell));
	return builder->query;
}

/* All of the relation, with its row security. */
static Query *
relation_query(DtScope *scope, int index)
{
	RangeTblEntry *rte = copyObject(rt_fetch(index, scope->query->rtable));
	Query *query = dt_translate_select_all(rte);

	ChangeVarNodes((Node *) rte->securityQuals, index, 1, 0);
	dt_copy_permissions(scope->query, rte, query);
	query->hasSubLinks = checkExprHasSubLink((Node *) rte->securityQuals);
	return query;
}

/* A policy with a subquery or the clock depends on more than its table, so it leaves the scan. */
static DtOp *
apply_policies(DtScope *scope, int index, DtOp *rows)
{
	RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);
	ListCell *cell;

	foreach(cell, rte->securityQuals)
	{
		scope->ops[index] = rows;
		rows = dt_op_project(scope->tree, rows, all_attributes(rte, rows->id));
		rows->quals = dt_translate_condition(scope, lfirst(cell));
		rows->fenced = rows->barrier = true;

		/* An equal subquery further up must read the rows that have passed. */
		scope->sublinks = scope->sublink_values = NIL;
	}
	return rows;
}

static DtOp *
translate_relation(DtScope *scope, int index)
{
	RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);
	DtObstacle *uncapturable = dt_sources_uncapturable(rte);
	DtOp *scan;

	if (++scope->translator->nrelations > MAX_RELATIONS)
		ereport(ERROR,
				errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("query reads too many relations to refresh incrementally"),
				errdetail("With its views expanded, it refers to over %d relations.",
						  MAX_RELATIONS),
				errhint("Split it into several dynamic tables, or use REFRESH_MODE = FULL."));

	if (rte->tablesample != NULL)
		dt_tree_refuse(scope->tree, "TABLESAMPLE", "Filter by a hash of the key instead.");
	else if (uncapturable != NULL)
		return dt_translate_recomputed(scope->tree, relation_query(scope, index), uncapturable);

	scan = dt_op_create(scope->tree, DT_OP_SCAN);
	scan->rte = rte;
	if (checkExprHasSubLink((Node *) rte->securityQuals) ||
		dt_clock_is_read((Node *) rte->securityQuals))
		return apply_policies(scope, index, scan);
	scope->ops[index] = scan;
	scan->quals = (List *) dt_translate_expr(scope, (Node *) rte->securityQuals);
	return scan;
}

static DtOp *
translate_function(DtScope *scope, RangeTblEntry *rte, Node *call)
{
	DtOp *op = dt_op_create(scope->tree, DT_OP_FUNCTION);

	op->rte = rte;
	op->call = dt_translate_expr(scope, call);
	return op;
}

DtOp *
dt_translate_range(DtScope *scope, int index)
{
	RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);
	DtOp *select;

	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return translate_relation(scope, index);
		case RTE_SUBQUERY:
			select = dt_translate_subquery(scope, NULL, rte->subquery);
			select->fenced |= rte->security_barrier;
			select->barrier |= rte->security_barrier;
			return select;
		case RTE_CTE:
			return dt_translate_cte(scope, rte);
		case RTE_FUNCTION:
			return translate_function(scope, rte, (Node *) rte->functions);
		case RTE_VALUES:
			return translate_function(scope, rte, (Node *) rte->values_lists);
		case RTE_TABLEFUNC:
			return translate_function(scope, rte, (Node *) rte->tablefunc);
		default:
			elog(ERROR, "unrecognized range table entry kind: %d", (int) rte->rtekind);
			pg_unreachable();
	}
}

/* From now on, the items translated since "before" are read through "host". */
static void
enclose(DtScope *scope, Bitmapset *before, DtOp *host)
{
	Bitmapset *items = bms_difference(scope->translated, before);

	for (int index = -1; (index = bms_next_member(items, index)) >= 0;)
		scope->hosts[index] = lappend(scope->hosts[index], host);

	/* The same subquery now reads other columns. */
	scope->sublinks = scope->sublink_values = NIL;
}

static DtOp *
translate_side(DtScope *scope, Node *item)
{
	Bitmapset *before = bms_copy(scope->translated);
	DtOp *side = dt_op_create(scope->tree, DT_OP_SELECT);

	side->outputs = list_make1(makeBoolConst(true, false));
	translate_item(scope, item, side);
	dt_op_inherit_order(side);
	enclose(scope, before, side);
	return side;
}

static DtOp *
translate_outer_join(DtScope *scope, JoinExpr *join)
{
	Bitmapset *before = bms_copy(scope->translated);
	DtOp *left = translate_side(scope, join->larg);
	DtOp *right = translate_side(scope, join->rarg);
	DtOp *outer = dt_op_create(scope->tree, DT_OP_OUTER);

	outer->inputs = join->jointype == JOIN_RIGHT ? list_make2(right, left) :
												   list_make2(left, right);
	outer->full = join->jointype == JOIN_FULL;
	outer->ordered = left->ordered || right->ordered;
	outer->quals = dt_translate_condition(scope, join->quals);
	enclose(scope, before, outer);
	return outer;
}

static void
translate_item(DtScope *scope, Node *item, DtOp *select)
{
	JoinExpr *join = (JoinExpr *) item;
	int index = IsA(item, RangeTblRef) ? ((RangeTblRef *) item)->rtindex : join->rtindex;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
	{
		scope->ops[index] = dt_translate_range(scope, index);
		select->inputs = lappend(select->inputs, scope->ops[index]);
	}
	else if (join->jointype == JOIN_INNER)
	{
		translate_item(scope, join->larg, select);
		translate_item(scope, join->rarg, select);
		select->quals = list_concat(select->quals, dt_translate_condition(scope, join->quals));
	}
	else
		select->inputs = lappend(select->inputs, translate_outer_join(scope, join));
	scope->translated = bms_add_member(scope->translated, index);
}

/* Does a subquery with LIMIT, which the join adds to its first table, read that other table? */
static bool
probes_for(Query *query, Node *join, Node *table)
{
	if (!IsA(table, RangeTblRef))
		return false;
	for (; IsA(join, JoinExpr); join = ((JoinExpr *) join)->larg)
	{
		JoinType type = ((JoinExpr *) join)->jointype;
		RangeTblRef *right = (RangeTblRef *) ((JoinExpr *) join)->rarg;
		Query *subquery = IsA(right, RangeTblRef) ?
							  rt_fetch(right->rtindex, query->rtable)->subquery :
							  NULL;
		List *outer_vars;

		if (type != JOIN_LEFT || subquery == NULL || subquery->limitCount == NULL)
			continue;
		outer_vars = pull_vars_of_level((Node *) subquery, 1);
		foreach_ptr(Var, var, outer_vars)
			if (IsA(var, Var) && var->varno == ((RangeTblRef *) table)->rtindex)
				return true;
	}
	return false;
}

/* A copy of the join with "table" beside its first one; or NULL if that can be padded. */
static Node *
join_first(Node *table, Node *item)
{
	JoinExpr *join = makeNode(JoinExpr);

	check_stack_depth();
	if (!IsA(item, JoinExpr))
	{
		join->jointype = JOIN_INNER;
		join->larg = table;
		join->rarg = item;
		return (Node *) join;
	}
	*join = *(JoinExpr *) item;
	join->larg = join_first(table, join->larg);
	return join->larg != NULL && (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT) ?
			   (Node *) join :
			   NULL;
}

/*
 * In "FROM a, b LEFT JOIN LATERAL (...)" the join has only b on its left.  A LATERAL operator
 * needs there all that the subquery reads, as "a CROSS JOIN b" has it.
 */
static List *
from_items(Query *query)
{
	List *items = query->jointree->fromlist;
	Node *joined = items != NIL ? llast(items) : NULL;

	for (int i = list_length(items) - 2; i >= 0; i--)
	{
		if (!probes_for(query, joined, list_nth(items, i)) ||
			(joined = join_first(list_nth(items, i), joined)) == NULL)
			return items;
	}
	return joined != NULL ? list_make1(joined) : NIL;
}

DtOp *
dt_translate_from(DtScope *scope)
{
	FromExpr *from = scope->query->jointree;
	List *items = from_items(scope->query);
	List *conditions = list_copy(make_ands_implicit((Expr *) from->quals));
	DtOp *select = dt_op_create(scope->tree, DT_OP_SELECT);
	ListCell *cell;

	foreach_ptr(Node, item, items)
		translate_item(scope, item, select);

	/* A join would lose what is known of the order. */
	if (list_length(select->inputs) != 1 || !((DtOp *) linitial(select->inputs))->ordered)
		foreach(cell, conditions)
			if (dt_translate_membership(scope, lfirst(cell), select))
				conditions = foreach_delete_current(conditions, cell);
	if (conditions != NIL)
		select->quals =
			list_concat(select->quals,
						dt_translate_condition(scope, (Node *) make_ands_explicit(conditions)));
	return select;
}
