/*
 * translate.c
 *		Turn a rewritten query that qualifies into an operator tree.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"

#include "compat.h"
#include "compiler/passes.h"

typedef struct Translator
{
	DtTree *tree;
	List *grouped_queries; /* those translated so far */
	List *grouped_selects; /* and what became of them */
} Translator;

/* One level of the query. */
typedef struct Scope
{
	Translator *translator;
	struct Scope *parent;
	Query *query;
	DtOp **ops; /* by range table index */
} Scope;

static DtOp *translate_query(Translator *translator, Scope *parent, Query *query);
static Node *translate_expr(Scope *scope, Node *expr);

static Scope *
outer_scope(Scope *scope, Index levels)
{
	for (; levels > 0; levels--)
		scope = scope->parent;
	return scope;
}

/* Changes carry columns, so a whole row is put together from them. */
static Node *
expand_whole_row(RangeTblEntry *rte, Var *var)
{
	RowExpr *row = makeNode(RowExpr);
	bool named_type = var->vartype != RECORDOID;
	List *names;

	dt_expand_rte(rte, var->varno, named_type, &names, &row->args);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = named_type ? NIL : names;
	row->location = -1;
	return (Node *) row;
}

/* The expression that a column stands for, in terms of its own query level, or NULL. */
static Node *
expand_column(RangeTblEntry *rte, Var *var)
{
	Node *expr;

	if (var->varattno == InvalidAttrNumber)
		return expand_whole_row(rte, var);
	if (rte->rtekind == RTE_JOIN)
		return list_nth(rte->joinaliasvars, var->varattno - 1);
	if (rte->rtekind != RTE_RELATION)
		return dt_grouped_expression(rte, var->varattno);

	expr = dt_virtual_column_expression(rte->relid, var->varattno);
	ChangeVarNodes(expr, 1, var->varno, 0);
	return expr;
}

static Node *
translate_var(Var *var, void *arg)
{
	Scope *scope = outer_scope(arg, var->varlevelsup);
	Node *expr = expand_column(rt_fetch(var->varno, scope->query->rtable), var);

	if (expr != NULL)
		return translate_expr(scope, expr);
	return (Node *) makeVar(scope->ops[var->varno]->id,
							var->varattno,
							var->vartype,
							var->vartypmod,
							var->varcollid,
							0);
}

static Node *
translate_expr(Scope *scope, Node *expr)
{
	return dt_expr_replace(expr, translate_var, scope);
}

static List *
translate_list(Scope *scope, List *exprs)
{
	return (List *) translate_expr(scope, (Node *) exprs);
}

static DtOp *
fence_if(bool wanted, DtOp *select)
{
	/* A SELECT that rejects no row has nothing to protect. */
	select->fenced |= wanted && select->quals != NIL;
	return select;
}

static DtOp *
translate_cte(Scope *scope, RangeTblEntry *rte)
{
	Scope *owner = outer_scope(scope, rte->ctelevelsup);
	ListCell *cell;

	foreach(cell, owner->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		/* Queries rely on the planner not moving conditions into a CTE that it materializes. */
		if (strcmp(cte->ctename, rte->ctename) == 0)
			return fence_if(cte->ctematerialized == CTEMaterializeAlways ||
								(cte->ctematerialized == CTEMaterializeDefault &&
								 cte->cterefcount > 1),
							translate_query(scope->translator, owner, (Query *) cte->ctequery));
	}
	elog(ERROR, "could not find WITH query \"%s\"", rte->ctename);
	pg_unreachable();
}

static DtOp *
translate_function(Scope *scope, RangeTblEntry *rte, Node *call)
{
	DtOp *op = dt_op_create(scope->translator->tree, DT_OP_FUNCTION);

	op->rte = rte;
	op->call = translate_expr(scope, call);
	return op;
}

static DtOp *
translate_range(Scope *scope, int index)
{
	RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);
	DtOp *op;

	switch (rte->rtekind)
	{
		case RTE_RELATION:
			op = dt_op_create(scope->translator->tree, DT_OP_SCAN);
			op->rte = rte;
			scope->ops[index] = op;
			op->quals = translate_list(scope, rte->securityQuals);
			return op;
		case RTE_SUBQUERY:
			return fence_if(rte->security_barrier,
							translate_query(scope->translator, scope, rte->subquery));
		case RTE_CTE:
			return translate_cte(scope, rte);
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

static List *
append_conjuncts(List *quals, Node *condition)
{
	ListCell *cell;

	if (condition == NULL)
		return quals;
	if (!is_andclause(condition))
		return lappend(quals, condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		quals = append_conjuncts(quals, lfirst(cell));
	return quals;
}

/* All joins are inner, so the join tree is a list of inputs and a list of conditions. */
static void
translate_from(Scope *scope, Node *node, DtOp *select)
{
	Node *condition;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		int index = ((RangeTblRef *) node)->rtindex;

		scope->ops[index] = translate_range(scope, index);
		select->inputs = lappend(select->inputs, scope->ops[index]);
		return;
	}

	if (IsA(node, JoinExpr))
	{
		translate_from(scope, ((JoinExpr *) node)->larg, select);
		translate_from(scope, ((JoinExpr *) node)->rarg, select);
		condition = ((JoinExpr *) node)->quals;
	}
	else
	{
		ListCell *cell;

		foreach(cell, castNode(FromExpr, node)->fromlist)
			translate_from(scope, lfirst(cell), select);
		condition = ((FromExpr *) node)->quals;
	}

	/* This also pulls a join condition out of the branches of an OR that all repeat it. */
	condition = translate_expr(scope, condition);
	select->quals = append_conjuncts(select->quals,
									 (Node *) canonicalize_qual((Expr *) condition, false));
}

/* A SELECT of "outputs", which read "input". */
static DtOp *
project(DtTree *tree, DtOp *input, List *outputs)
{
	DtOp *select = dt_op_create(tree, DT_OP_SELECT);

	select->inputs = list_make1(input);
	select->outputs = outputs;
	dt_flatten(select);
	return select;
}

static DtOp *
distinct(DtTree *tree, DtOp *input, List *keys, List *clauses, List *targets)
{
	DtOp *rows = dt_op_create(tree, DT_OP_SELECT);

	rows->inputs = list_make1(input);
	return dt_grouping(tree, rows, keys, clauses, targets, NULL);
}

static DtOp *translate_union(Scope *scope, SetOperationStmt *operation);

static List *
append_branches(Scope *scope, SetOperationStmt *top, Node *node, List *branches)
{
	SetOperationStmt *inner = (SetOperationStmt *) node;
	List *outputs = NIL;
	DtOp *branch;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		branch = translate_range(scope, ((RangeTblRef *) node)->rtindex);
	else if ((inner->all || !top->all) && equal(inner->colTypes, top->colTypes) &&
			 equal(inner->colCollations, top->colCollations))
	{
		branches = append_branches(scope, top, inner->larg, branches);
		return append_branches(scope, top, inner->rarg, branches);
	}
	else
		branch = translate_union(scope, inner);

	/* The parser chose the common types, but left the casts to the planner. */
	for (int i = 0; i < list_length(top->colTypes); i++)
	{
		Oid type = list_nth_oid(top->colTypes, i);
		Node *value = (Node *) dt_op_column(branch, i + 1);

		outputs = lappend(outputs,
						  applyRelabelType(coerce_to_common_type(NULL, value, type, "UNION"),
										   type,
										   list_nth_int(top->colTypmods, i),
										   list_nth_oid(top->colCollations, i),
										   COERCE_IMPLICIT_CAST,
										   -1,
										   false));
	}
	return lappend(branches, project(scope->translator->tree, branch, outputs));
}

static DtOp *
translate_union(Scope *scope, SetOperationStmt *operation)
{
	DtTree *tree = scope->translator->tree;
	DtOp *all = dt_op_create(tree, DT_OP_UNION);
	List *columns;
	ListCell *cell;

	all->inputs = append_branches(scope, operation, (Node *) operation, NIL);
	foreach(cell, all->inputs)
		all->ordered |= ((DtOp *) lfirst(cell))->ordered;
	columns = dt_op_columns(all, list_length(operation->colTypes));
	if (operation->all)
		return project(tree, all, columns);
	return distinct(tree, all, columns, operation->groupClauses, columns);
}

/* The members of "targets", which pairs with the query's target list, that "clauses" name. */
static List *
clause_targets(Query *query, List *clauses, List *targets)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		TargetEntry *entry = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		keys = lappend(keys, list_nth(targets, entry->resno - 1));
	}
	return keys;
}

/* Junk columns stay, at the end: one may be a key, or a set that multiplies the rows. */
static List *
translate_targets(Scope *scope)
{
	return translate_list(scope, get_tlist_exprs(scope->query->targetList, true));
}

/* Another reader of the stage that "original" selects from. */
static DtOp *
reread_stage(DtTree *tree, DtOp *original)
{
	DtOp *first_reader = linitial(original->inputs);
	DtOp *reader = dt_op_create(tree, DT_OP_STAGE);
	DtOp *select = dt_op_create(tree, DT_OP_SELECT);

	reader->stage = first_reader->stage;
	select->inputs = list_make1(reader);
	select->outputs = copyObject(original->outputs);
	select->quals = copyObject(original->quals);
	ChangeVarNodes((Node *) select->outputs, first_reader->id, reader->id, 0);
	ChangeVarNodes((Node *) select->quals, first_reader->id, reader->id, 0);
	return select;
}

static DtOp *
translate_grouped(Scope *scope)
{
	Translator *translator = scope->translator;
	Query *query = scope->query;
	ListCell *known_query;
	ListCell *known_select;
	List *targets;
	DtOp *select;

	/* All references to a CTE must see the same sums, floats included. */
	forboth(known_query, translator->grouped_queries, known_select, translator->grouped_selects)
		if (lfirst(known_query) == query)
			return reread_stage(translator->tree, lfirst(known_select));

	select = dt_op_create(translator->tree, DT_OP_SELECT);
	translate_from(scope, (Node *) query->jointree, select);
	targets = translate_targets(scope);
	select = dt_grouping(translator->tree,
						 select,
						 clause_targets(query, query->groupClause, targets),
						 query->groupClause,
						 targets,
						 translate_expr(scope, query->havingQual));

	translator->grouped_queries = lappend(translator->grouped_queries, query);
	translator->grouped_selects = lappend(translator->grouped_selects, select);
	return select;
}

static DtOp *
translate_plain(Scope *scope)
{
	DtOp *select = dt_op_create(scope->translator->tree, DT_OP_SELECT);

	translate_from(scope, (Node *) scope->query->jointree, select);
	select->outputs = translate_targets(scope);
	dt_flatten(select);
	return select;
}

/* Returns a SELECT whose first outputs are the query's. */
static DtOp *
translate_query(Translator *translator, Scope *parent, Query *query)
{
	Scope scope = {translator, parent, query};
	DtOp *select;

	check_stack_depth();
	scope.ops = palloc0((list_length(query->rtable) + 1) * sizeof(DtOp *));

	if (query->setOperations != NULL)
		select = translate_union(&scope, (SetOperationStmt *) query->setOperations);
	else if (query->hasAggs || query->groupClause != NIL || query->havingQual != NULL)
		select = translate_grouped(&scope);
	else
		select = translate_plain(&scope);

	if (query->distinctClause != NIL)
	{
		List *columns = dt_op_columns(select, count_nonjunk_tlist_entries(query->targetList));
		List *keys = clause_targets(query, query->distinctClause, columns);

		select = distinct(translator->tree, select, keys, query->distinctClause, columns);
	}
	select->ordered |= query->sortClause != NIL;

	/* OFFSET 0 is how people keep conditions out of a subquery. */
	return fence_if(query->limitOffset != NULL, select);
}

/* A lateral subquery that could not be merged with its siblings still reads them. */
static void
refuse_lateral(DtOp *op, void *tree)
{
	Bitmapset *outside;
	ListCell *cell;

	if (op->kind != DT_OP_SELECT)
		return;
	outside = bms_join(dt_expr_ops((Node *) op->quals), dt_expr_ops((Node *) op->outputs));
	foreach(cell, op->inputs)
		outside = bms_join(outside, dt_expr_ops(((DtOp *) lfirst(cell))->call));
	foreach(cell, op->inputs)
		outside = bms_del_member(outside, ((DtOp *) lfirst(cell))->id);
	if (!bms_is_empty(outside))
		dt_tree_refuse(tree, "a LATERAL subquery that does more than join and filter");
}

DtTree *
dt_translate(Query *query)
{
	Translator translator = {palloc0(sizeof(DtTree))};
	DtTree *tree = translator.tree;
	DtOp *select = translate_query(&translator, NULL, query);

	tree->root = project(tree,
						 select,
						 dt_op_columns(select, count_nonjunk_tlist_entries(query->targetList)));
	dt_tree_walk(tree, refuse_lateral, tree);
	return tree;
}
