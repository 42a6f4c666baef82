/*
 * once.c
 *		Give the outputs that are not repeatable a stage that computes them once.
 *
 * The stage comes last, and stores each row's inputs beside those values.  The
 * inputs are the other outputs, and the columns that the values read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/settings.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "compiler/passes/once.h"
#include "compiler/passes/passes.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

static Node *lift(Var *var, void *inputs);

static bool
is_unstable(Node *expr)
{
	return dt_inspect_obstacle(expr) != NULL && !expression_returns_set(expr);
}

static Node *
lift_output(DtOp *op, int column)
{
	return dt_once_lift(list_nth(op->outputs, column - 1), op->inputs);
}

static Node *
pass_through_join(Var *var, void *op)
{
	return (Node *) dt_op_expose(op, (Expr *) var);
}

static Node *
lift_from_join(DtOp *join, int column)
{
	Node *value = lift_output(join, column);
	DtOp *side;

	if (!is_unstable(value))
		return NULL;
	if (join->kind == DT_OP_OUTER)
	{
		side = dt_op_find(join->inputs, list_nth_node(Var, join->outputs, column - 1)->varno);
		if (join->full || side != linitial(join->inputs))
			value = (Node *) dt_expr_when((Expr *) dt_op_column(side, DT_SIDE_PRESENT),
										  (Expr *) value,
										  NULL);
	}
	return dt_expr_replace(value, pass_through_join, join);
}

static Node *
pass_through_stage(Var *var, void *arg)
{
	DtOp *reader = arg;

	return (Node *) dt_op_column(reader, dt_stage_add_value(reader->stage, var)->number);
}

static Node *
lift_from_stage(DtOp *reader, int number)
{
	DtStageColumn *column = dt_stage_column(reader->stage, number);
	Node *value;

	if (column->rule != DT_RULE_RESCAN || !IsA(column->expr, Var))
		return NULL;
	value = lift((Var *) column->expr, list_make1(reader->stage->input));
	return IsA(value, Var) ? NULL : dt_expr_replace(value, pass_through_stage, reader);
}

/* Adds a column to a union: a value of one branch, and NULL in the others. */
static Node *
pass_through_union(Var *var, void *arg)
{
	DtOp *all = linitial((List *) arg);
	DtOp *own = lsecond((List *) arg);

	foreach_ptr(DtOp, branch, all->inputs)
		branch->outputs = lappend(branch->outputs,
								  branch == own ? (Expr *) var : dt_expr_null_like((Expr *) var));
	return (Node *) dt_op_column(all, dt_op_width(all));
}

/* Each branch computes its own, so the union has to tell which one a row came from. */
static Node *
lift_from_union(DtOp *all, int column)
{
	List *values = NIL;
	Expr *result = NULL;
	Expr *origin;
	ListCell *cell;

	foreach(cell, all->inputs)
		values = lappend(values, lift_output(lfirst(cell), column));
	if (!is_unstable((Node *) values))
		return NULL;
	if (list_length(list_concat_unique(NIL, values)) == 1 && dt_expr_vars(linitial(values)) == NIL)
		return linitial(values);

	foreach_ptr(DtOp, input, all->inputs)
		input->outputs = lappend(input->outputs, dt_expr_bigint(foreach_current_index(input)));
	origin = (Expr *) dt_op_column(all, dt_op_width(all));
	foreach(cell, all->inputs)
	{
		int number = foreach_current_index(cell);
		Expr *value = (Expr *) dt_expr_replace(list_nth(values, number),
											   pass_through_union,
											   list_make2(all, lfirst(cell)));

		result = dt_expr_when(dt_expr_equal(origin, dt_expr_bigint(number)), value, result);
	}
	return (Node *) result;
}

/*
 * A column of an input, as an expression over its columns that does what is not
 * repeatable itself.  The column is then unused, unless a condition, a key or an
 * order needs it, and in that case the query is refused.
 */
static Node *
lift(Var *var, void *inputs)
{
	DtOp *op = dt_op_find(inputs, var->varno);
	int column = var->varattno;
	Node *value = NULL;

	check_stack_depth();
	if (op == NULL)
		return (Node *) var;
	if (op->kind == DT_OP_SELECT || op->kind == DT_OP_OUTER || op->kind == DT_OP_LATERAL)
		value = lift_from_join(op, column);
	else if (op->kind == DT_OP_STAGE)
		value = lift_from_stage(op, column);
	else if (op->kind == DT_OP_UNION)
		value = lift_from_union(op, column);
	return value != NULL ? value : (Node *) var;
}

Node *
dt_once_lift(Node *expr, List *inputs)
{
	return dt_expr_replace(expr, lift, inputs);
}

/* Would lifting call each volatile function as often as the query does, for a row of the result? */
static bool
calls_for_each_row(Query *query)
{
	List *from = query->jointree->fromlist;
	List *vars = pull_vars_of_level((Node *) query->targetList, 0);
	RangeTblEntry *item = list_length(from) == 1 && IsA(linitial(from), RangeTblRef) ?
							  rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable) :
							  NULL;

	if (query->hasTargetSRFs || list_length(list_concat_unique(NIL, vars)) < list_length(vars))
		item = NULL;

	foreach_ptr(RangeTblEntry, rte, query->rtable)
	{
		if (contain_volatile_functions((Node *) rte->subquery) &&
			!((rte == item || query->setOperations != NULL) && calls_for_each_row(rte->subquery)))
			return false;
	}
	foreach_ptr(CommonTableExpr, cte, query->cteList)
	{
		bool is_item = item != NULL && item->rtekind == RTE_CTE && item->ctelevelsup == 0 &&
					   strcmp(item->ctename, cte->ctename) == 0 && cte->cterefcount == 1;

		if (contain_volatile_functions(cte->ctequery) &&
			!(is_item && calls_for_each_row((Query *) cte->ctequery)))
			return false;
	}
	return true;
}

static Node *
store_input(Var *var, void *arg)
{
	DtStage *stage = arg;

	return (Node *) dt_stage_add_value(stage, dt_stage_argument(stage, (Expr *) var, true))->expr;
}

static DtStageColumn *
add_computed(DtStage *stage, Node *value)
{
	DtOnceStage *once = (DtOnceStage *) stage;

	once->computed = lappend(once->computed, dt_expr_replace(value, store_input, stage));
	return dt_stage_add(stage, DT_RULE_ONCE, llast(once->computed), NULL);
}

void
dt_once(DtTree *tree, Query *query)
{
	DtOp *select = tree->root;
	bool may_be_volatile = calls_for_each_row(query);
	Bitmapset *once = NULL;
	List *values = NIL;
	List *outputs = NIL;
	DtStage *stage;
	ListCell *cell;

	for (int column = 1; column <= dt_op_width(select); column++)
	{
		Node *value = lift_output(select, column);

		if (is_unstable(value) && (may_be_volatile || !contain_volatile_functions(value)))
			once = bms_add_member(once, column - 1);
		values = lappend(values, value);
	}
	if (once == NULL)
		return;

	select->outputs = NIL;
	stage = dt_stage_create(&dt_once_stage, select);
	stage->reader = dt_stage_read(tree, stage);
	foreach(cell, values)
	{
		DtStageColumn *column =
			bms_is_member(foreach_current_index(cell), once) ?
				add_computed(stage, lfirst(cell)) :
				dt_stage_add_value(stage, dt_stage_argument(stage, lfirst(cell), true));

		outputs = lappend(outputs, dt_op_column(stage->reader, column->number));
	}

	tree->stages = lappend(tree->stages, stage);
	stage->number = list_length(tree->stages);
	stage->nreaders = 1;
	tree->once = stage;
	tree->root = dt_op_project(tree, stage->reader, outputs);
}

/*
 * Sum up how the values that are computed once are computed.
 *
 * Stored values are kept for as long as this digest stays.  So unlike the
 * fingerprint, it says nothing of where the inputs come from or what types they
 * have, and knows a user's function only by its definition.
 */

static void
add_string(DtOnceDigest *digest, const char *string)
{
	digest->by_oid = dt_digest_string(digest->by_oid, string);
	digest->by_name = dt_digest_string(digest->by_name, string);
}

static void
add_number(DtOnceDigest *digest, uint64 number)
{
	digest->by_oid = hash_combine64(digest->by_oid, number);
	digest->by_name = hash_combine64(digest->by_name, number);
}

static bool
has_parsed_body(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	return tuple != NULL && !heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL);
}

static char *
print_function(Oid function)
{
	DtSavedUser user;
	Datum definition;

	dt_settings_enter_canonical(&user);
	definition = OidFunctionCall1(F_PG_GET_FUNCTIONDEF, ObjectIdGetDatum(function));
	dt_settings_leave(&user);
	return TextDatumGetCString(definition);
}

static void
add_definitions(DtOnceDigest *digest, Oid function)
{
	DtReferences references = {0};

	digest->by_oid = hash_combine64(digest->by_oid, dt_inspect_function_digest(function));
	dt_references_add_function(&references, function);
	foreach_oid(callee, references.functions)
		digest->by_name = has_parsed_body(callee) ?
							  dt_digest_string(digest->by_name, print_function(callee)) :
							  dt_digest_functions(digest->by_name, list_make1_oid(callee));
}

/* A built-in one goes by its name, because a wider input takes another of that name. */
static void
add_function(DtOnceDigest *digest, Oid function, const char *name)
{
	if (function < FirstNormalObjectId)
		add_string(digest, name);
	else
		add_definitions(digest, function);
}

static void
add_operator(DtOnceDigest *digest, Oid operator)
{
	add_function(digest, get_opcode(operator), get_opname(operator));
}

static void
add_constant(DtOnceDigest *digest, Const *constant)
{
	DtSavedUser user;
	Oid output;
	bool is_varlena;

	if (constant->constisnull)
		return;
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	dt_settings_enter_canonical(&user);
	add_string(digest, OidOutputFunctionCall(output, constant->constvalue));
	dt_settings_leave(&user);
}

/* A stored query spells such a cast out, so how it was written does not tell. */
static bool
is_implicit_cast(FuncExpr *call)
{
	Oid from;

	if (call->funcformat != COERCE_IMPLICIT_CAST && call->funcformat != COERCE_EXPLICIT_CAST)
		return false;
	from = exprType(linitial(call->args));
	return call->funcid < FirstNormalObjectId && list_length(call->args) == 1 &&
		   can_coerce_type(1, &from, &call->funcresulttype, COERCION_IMPLICIT);
}

/* Does the node come and go as an input is retyped, and leave its argument's value as it is? */
static bool
is_transparent(Node *node)
{
	if (IsA(node, FuncExpr))
		return is_implicit_cast((FuncExpr *) node);
	if (IsA(node, CoerceViaIO))
		return TypeCategory(exprType(node)) == TYPCATEGORY_STRING;
	return IsA(node, RelabelType) || IsA(node, CoerceToDomain) || IsA(node, ArrayCoerceExpr) ||
		   IsA(node, CaseTestExpr) || IsA(node, List);
}

/* Adds what tells the node from others of its kind, but for its arguments. */
static void
add_details(DtOnceDigest *digest, Node *node)
{
	switch (nodeTag(node))
	{
		case T_Const:
			add_constant(digest, (Const *) node);
			break;
		case T_FuncExpr:
			add_function(digest,
						 ((FuncExpr *) node)->funcid,
						 get_func_name(((FuncExpr *) node)->funcid));
			break;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			add_operator(digest, ((OpExpr *) node)->opno);
			break;
		case T_ScalarArrayOpExpr:
			add_operator(digest, ((ScalarArrayOpExpr *) node)->opno);
			add_number(digest, ((ScalarArrayOpExpr *) node)->useOr);
			break;
		case T_BoolExpr:
			add_number(digest, ((BoolExpr *) node)->boolop);
			break;
		case T_NullTest:
			add_number(digest, ((NullTest *) node)->nulltesttype);
			break;
		case T_BooleanTest:
			add_number(digest, ((BooleanTest *) node)->booltesttype);
			break;
		case T_MinMaxExpr:
			add_number(digest, ((MinMaxExpr *) node)->op);
			break;
		case T_SQLValueFunction:
			add_number(digest, ((SQLValueFunction *) node)->op);
			break;
		case T_FieldSelect:
			add_number(digest, ((FieldSelect *) node)->fieldnum);
			break;
		default:
			break;
	}
}

static bool
add_node(Node *node, DtOnceDigest *digest)
{
	if (node == NULL)
		return false;
	if (is_transparent(node))
		return expression_tree_walker(node, add_node, digest);

	add_number(digest, nodeTag(node));
	add_details(digest, node);
	expression_tree_walker(node, add_node, digest);
	add_number(digest, T_Invalid);
	return false;
}

DtOnceDigest
dt_once_digest(DtStage *stage)
{
	DtOnceDigest digest = {0};

	add_node((Node *) ((DtOnceStage *) stage)->computed, &digest);
	return digest;
}
