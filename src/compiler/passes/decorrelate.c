/*
 * decorrelate.c
 *		Leave no subquery in an expression, and no stage that reads an outer row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/passes/domain.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/lateral.h"
#include "compiler/passes/passes.h"
#include "compiler/stages/recursive.h"
#include "compiler/tree/copy.h"
#include "compiler/tree/expr.h"

/* A SELECT whose inputs are being added back, one by one. */
typedef struct Resolver
{
	DtTree *tree;
	DtOp *select;
	Bitmapset *pending;	 /* inputs that are not back yet */
	Bitmapset *attached; /* inputs that were subqueries */
	List *references;	 /* the first SubPlan for each of those */
	List *relations;	 /* and its input, or for a top-k its DtLateralForm */
	List *domains;		 /* Domains */
} Resolver;

typedef struct Domain
{
	DtOp *rows;
	List *values;
	DtStage *stage;
} Domain;

static void resolve(DtTree *tree, DtOp *op);

/* Which of the operator's free Vars belong to these operators? */
static List *
reads_from(DtOp *op, Bitmapset *ids)
{
	List *free_vars = dt_op_free_vars(op);
	List *vars = NIL;

	foreach_ptr(Var, free_var, free_vars)
		if (bms_is_member(free_var->varno, ids))
			vars = lappend(vars, free_var);
	return vars;
}

static bool
has_fence(DtOp *op)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		if (op->kind == DT_OP_SELECT && has_fence(lfirst(cell)))
			return true;
	return op->fenced;
}

/* Will flattening leave only conditions, outputs and functions to read these siblings? */
static bool
merges_with(DtOp *op, Bitmapset *siblings)
{
	ListCell *cell;

	if (op->kind == DT_OP_FUNCTION || reads_from(op, siblings) == NIL)
		return true;
	if (op->kind != DT_OP_SELECT || op->separate || has_fence(op) ||
		expression_returns_set((Node *) op->outputs))
		return false;
	foreach(cell, op->inputs)
		if (!merges_with(lfirst(cell), siblings))
			return false;
	return true;
}

/*
 * A SELECT of at least the rows for which "values" will be needed.  It leaves
 * out other subqueries if it can, so that their changes do not ripple through.
 */
static DtOp *
outer_rows(Resolver *resolver, List *values)
{
	DtOp *rows = dt_op_create(resolver->tree, DT_OP_SELECT);
	Bitmapset *needed = dt_expr_ops((Node *) values);
	Bitmapset *absent = resolver->pending;
	ListCell *cell;

	foreach_ptr(DtOp, input, resolver->select->inputs)
	{
		if (!bms_is_member(input->id, resolver->attached))
			needed = bms_join(needed, dt_expr_ops((Node *) dt_op_free_vars(input)));
	}
	if (!bms_overlap(needed, resolver->attached))
		absent = bms_union(absent, resolver->attached);

	/* Over a recursion's own rows it would be in the loop, and without them a cross product. */
	needed = bms_intersect(needed, dt_op_ids(resolver->select->inputs));
	if (dt_recursive_reads_own_rows(resolver->select) && bms_membership(needed) != BMS_MULTIPLE)
		absent = bms_union(absent, bms_difference(dt_op_ids(resolver->select->inputs), needed));

	foreach_ptr(DtOp, op, resolver->select->inputs)
		if (!bms_is_member(op->id, absent))
			rows->inputs = lappend(rows->inputs, op);
	foreach(cell, resolver->select->quals)
		if (!contain_subplans(lfirst(cell)) && !bms_overlap(dt_expr_ops(lfirst(cell)), absent))
			rows->quals = lappend(rows->quals, lfirst(cell));
	foreach(cell, resolver->select->hints)
		if (!bms_overlap(dt_expr_ops(lfirst(cell)), absent))
			rows->hints = lappend(rows->hints, lfirst(cell));
	return rows;
}

/* If all that mentions the input is an equality with one of the values, that equality. */
static Node *
only_link(DtOp *rows, DtOp *input, List *values)
{
	List *mentions = list_concat_copy(rows->quals, rows->hints);
	Node *left;
	Node *right;
	ListCell *cell;

	mentions = list_concat(mentions, values);
	foreach(cell, rows->inputs)
		mentions = list_concat(mentions, dt_op_free_vars(lfirst(cell)));
	foreach(cell, mentions)
		if (!dt_reads(lfirst(cell), input))
			mentions = foreach_delete_current(mentions, cell);

	if (list_length(mentions) == 1 && list_member_ptr(rows->quals, linitial(mentions)) &&
		dt_expr_is_equality(linitial(mentions), &left, &right) &&
		(list_member(values, left) || list_member(values, right)))
		return linitial(mentions);
	return NULL;
}

/*
 * Where rows are compared with their own group, as a part's sales with its
 * average sale, joining them would only remove the values whose group is empty.
 */
static void
leave_out_members(DtOp *rows, DtOp *subquery, List *values)
{
	List *tables = dt_op_tables(subquery);
	ListCell *cell;

	foreach(cell, rows->inputs)
	{
		DtOp *input = lfirst(cell);
		Node *link;

		if (input->kind != DT_OP_SCAN || !list_member_oid(tables, input->rte->relid) ||
			(link = only_link(rows, input, values)) == NULL)
			continue;
		rows->quals = list_delete_ptr(rows->quals, link);
		rows->inputs = foreach_delete_current(rows->inputs, cell);
	}
}

static bool
same_rows(DtOp *a, DtOp *b)
{
	return bms_equal(dt_op_ids(a->inputs), dt_op_ids(b->inputs)) && equal(a->quals, b->quals) &&
		   equal(a->hints, b->hints);
}

/* Subqueries of one SELECT often read the same outer values. */
static DtStage *
provide_domain(Resolver *resolver, DtOp *rows, List *values)
{
	Domain *domain;
	ListCell *cell;

	foreach(cell, resolver->domains)
	{
		domain = lfirst(cell);
		if (equal(domain->values, values) && same_rows(domain->rows, rows))
			return domain->stage;
	}
	domain = palloc(sizeof(Domain));
	*domain = (Domain){rows, values, dt_domain_create(resolver->tree, rows, values)};
	resolver->domains = lappend(resolver->domains, domain);
	return domain->stage;
}

static DtOp *
join_by_domain(Resolver *resolver, DtOp *op, List *params, List *values, int required)
{
	DtOp *rows = outer_rows(resolver, values);

	leave_out_members(rows, op, values);
	return dt_domain_apply(resolver->tree,
						   provide_domain(resolver, rows, values),
						   op,
						   params,
						   values,
						   resolver->select,
						   required);
}

static DtSubquery *
resolved_subquery(DtTree *tree, SubPlan *reference)
{
	DtSubquery *subquery = list_nth(tree->subqueries, reference->plan_id);

	if (!subquery->resolved)
		resolve(tree, subquery->relation);
	subquery->resolved = true;
	return subquery;
}

static List *
values_of(SubPlan *reference, List *params)
{
	List *values = NIL;

	foreach_ptr(Var, param, params)
		values = lappend(values, list_nth(reference->args, param->varattno - 1));
	return values;
}

/* A column of the subquery that one of the SELECT's conditions compares, or 0. */
static int
required_column(DtOp *select, SubPlan *reference)
{
	Oid only_value = dt_catalog_function(DT_INTERNAL_SCHEMA, "only_value");

	foreach_ptr(Node, qual, select->quals)
	{
		List *operands = dt_expr_is_comparison(qual) ? castNode(OpExpr, qual)->args : NIL;

		foreach_ptr(Node, operand, operands)
		{
			Node *value = dt_expr_bare(operand);

			if (IsA(value, FuncExpr) && ((FuncExpr *) value)->funcid == only_value)
				value = linitial(((FuncExpr *) value)->args);
			if (equal(value, reference))
				return linitial_int(reference->setParam);
		}
	}
	return 0;
}

static DtOp *
attach(Resolver *resolver, SubPlan *reference)
{
	DtSubquery *subquery = resolved_subquery(resolver->tree, reference);
	Bitmapset *closure = bms_make_singleton(subquery->parameters);
	DtOp *relation = subquery->relation;
	List *params = reads_from(relation, closure);
	List *values = values_of(reference, params);

	if (merges_with(relation, closure))
		relation = dt_copier_op(dt_copier_create(resolver->tree, params, values), relation);
	else
		relation = join_by_domain(resolver,
								  dt_copy(resolver->tree, relation),
								  params,
								  values,
								  required_column(resolver->select, reference));

	resolver->select->inputs = lappend(resolver->select->inputs, relation);
	resolver->attached = bms_add_member(resolver->attached, relation->id);
	return relation;
}

static void *
recall(Resolver *resolver, SubPlan *reference)
{
	ListCell *known;
	ListCell *relation;

	forboth(known, resolver->references, relation, resolver->relations)
		if (lfirst_node(SubPlan, known)->plan_id == reference->plan_id &&
			equal(lfirst_node(SubPlan, known)->args, reference->args))
			return lfirst(relation);
	return NULL;
}

static void *
remember(Resolver *resolver, SubPlan *reference, void *relation)
{
	resolver->references = lappend(resolver->references, reference);
	resolver->relations = lappend(resolver->relations, relation);
	return relation;
}

/* Could one of its expressions raise an error for some outer values? */
static bool
may_fail(DtOp *op)
{
	Node *expressions = (Node *) list_make3(op->quals, op->outputs, op->call);
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_STAGE)
		return dt_op_free_vars(op) != NIL && may_fail(op->stage->input);
	foreach(cell, op->inputs)
		if (may_fail(lfirst(cell)))
			return true;
	return op->kind == DT_OP_FUNCTION || contain_leaked_vars(expressions);
}

static Node *
replace_reference(SubPlan *reference, List *guards, void *arg)
{
	Resolver *resolver = arg;
	DtOp *relation = resolved_subquery(resolver->tree, reference)->relation;
	ListCell *cell;

	/* A masked value is harder to look up, and keeps subqueries from sharing a domain. */
	foreach_ptr(DtGuard, guard, guards)
	{
		if (!guard->implicit || may_fail(relation))
			foreach(cell, reference->args)
				lfirst(cell) = dt_guards_mask(lfirst(cell), guard);
	}
	if ((relation = recall(resolver, reference)) == NULL)
		relation = remember(resolver, reference, attach(resolver, reference));
	return (Node *) dt_op_column(relation, linitial_int(reference->setParam));
}

/* The form of a subquery that LATERAL operators can answer from these inputs alone, or NULL. */
static DtLateralForm *
match_top_k(DtTree *tree, DtOp *subquery, List *params, List *values, Bitmapset *inputs)
{
	if (params == NIL || list_length(params) < list_length(dt_op_free_vars(subquery)) ||
		contain_subplans((Node *) values) || !bms_is_subset(dt_expr_ops((Node *) values), inputs))
		return NULL;
	return dt_lateral_match(tree, subquery, params, values);
}

/* The value where the guards let the subquery run, and otherwise NULL. */
static Expr *
mask_by_all(Expr *value, List *guards)
{
	foreach_ptr(DtGuard, guard, guards)
		if (!guard->implicit || !contain_subplans((Node *) guard->conditions))
			value = dt_guards_mask(value, guard);
	return value;
}

/*
 * A LATERAL operator joins all its left side.  With a recursion's own rows in that, the domain of
 * any other subquery would be in the loop, so a step probes only for values that come from them.
 */
static bool
may_probe(DtOp *select, List *values)
{
	Bitmapset *read = dt_expr_ops((Node *) values);

	foreach_ptr(DtOp, input, select->inputs)
		if (bms_is_member(input->id, read) && dt_recursive_reads_own_rows(input))
			return true;
	return !dt_recursive_reads_own_rows(select);
}

static Node *
replace_top_k(SubPlan *reference, List *guards, void *arg)
{
	Resolver *resolver = arg;
	DtSubquery *subquery = resolved_subquery(resolver->tree, reference);
	List *params = reads_from(subquery->relation, bms_make_singleton(subquery->parameters));
	Expr *runs = mask_by_all(make_ands_explicit(NIL), guards);
	SubPlan *guarded = copyObject(reference);
	DtLateralForm *form;

	guarded->args = lappend(guarded->args, runs);
	if (!may_probe(resolver->select, guarded->args))
		return (Node *) reference;
	if ((form = recall(resolver, guarded)) == NULL)
	{
		form = match_top_k(resolver->tree,
						   subquery->relation,
						   params,
						   lappend(values_of(reference, params), runs),
						   dt_op_ids(resolver->select->inputs));
		if (form == NULL)
			return (Node *) reference;
		foreach_ptr(DtOp, join, form->joins)
			dt_lateral_gate(join) = mask_by_all(dt_lateral_gate(join), guards);
		resolver->select->inputs = list_concat(resolver->select->inputs, form->joins);
		remember(resolver, guarded, form);
	}
	return copyObject(list_nth(form->outputs, linitial_int(reference->setParam) - 1));
}

static void
resolve_by_domains(DtTree *tree, DtOp *select)
{
	Resolver resolver = {tree, select, dt_op_ids(select->inputs)};
	List *inputs = select->inputs;
	int nquals = list_length(select->quals);

	select->inputs = NIL;
	foreach_ptr(DtOp, input, inputs)
	{
		Bitmapset *siblings;

		input->call = dt_guards_replace(input->call, replace_reference, &resolver);
		siblings = dt_op_ids(select->inputs);
		if (!merges_with(input, siblings))
			input = join_by_domain(&resolver,
								   input,
								   reads_from(input, siblings),
								   reads_from(input, siblings),
								   0);
		select->inputs = lappend(select->inputs, input);
		resolver.pending = bms_del_member(resolver.pending, input->id);
	}

	/* Attaching adds conditions, and so may move the list. */
	for (int i = 0; i < nquals; i++)
	{
		Node *qual = dt_guards_replace(list_nth(select->quals, i), replace_reference, &resolver);

		lfirst(list_nth_cell(select->quals, i)) = qual;
	}
	select->outputs = dt_guards_replace(select->outputs, replace_reference, &resolver);
}

/* Gives each detached LATERAL input its left side, which may hold other subqueries. */
static void
attach_top_k(DtTree *tree, DtOp *select, List *joins)
{
	foreach_ptr(DtOp, join, joins)
	{
		dt_lateral_attach(tree, select, join);
		resolve_by_domains(tree, dt_lateral_left(join));
	}
}

static void
resolve_top_k_items(DtTree *tree, DtOp *select)
{
	for (int i = 0; i < list_length(select->inputs); i++)
	{
		DtOp *item = list_nth(select->inputs, i);
		List *params = reads_from(item, dt_op_ids(select->inputs));
		DtLateralForm *form =
			item->kind != DT_OP_SELECT ?
				NULL :
				match_top_k(tree, item, params, params, dt_op_ids(select->inputs));

		if (form == NULL)
			continue;
		dt_lateral_replace(tree, select, item, form);
		attach_top_k(tree, select, form->joins);

		/* The inputs have moved. */
		i = 0;
	}
}

static void
resolve_top_k_values(DtTree *tree, DtOp *select)
{
	Resolver resolver = {tree, select};
	int ninputs = list_length(select->inputs);

	select->quals = dt_guards_replace(select->quals, replace_top_k, &resolver);
	select->outputs = dt_guards_replace(select->outputs, replace_top_k, &resolver);
	attach_top_k(tree, select, list_copy_tail(select->inputs, ninputs));
}

static void
resolve_select(DtTree *tree, DtOp *select)
{
	resolve_top_k_items(tree, select);
	resolve_top_k_values(tree, select);
	resolve_by_domains(tree, select);
}

static Node *
move_into(Node *node, DtOp *side)
{
	if (node == NULL || !IsA(node, SubPlan))
		return expression_tree_mutator(node, move_into, side);
	return (Node *) dt_op_expose(side, dt_op_inline(side, node));
}

/* A subquery that reads both sides goes to the right one, and makes it lateral. */
static Node *
move_to_side(Node *node, DtOp *outer)
{
	DtOp *left = linitial(outer->inputs);
	DtOp *right = lsecond(outer->inputs);
	Bitmapset *read;

	/* A walker cannot start at the arms of a CASE. */
	if (node == NULL || IsA(node, List) || IsA(node, CaseWhen))
		return expression_tree_mutator(node, move_to_side, outer);
	read = dt_expr_ops(node);
	if (IsA(node, SubPlan))
		return move_into(node, bms_is_member(right->id, read) ? right : left);

	/* A full join needs each operand of its equality to keep to one side. */
	if (outer->full && bms_is_member(right->id, read) && !bms_is_member(left->id, read))
		return move_into(node, right);
	return expression_tree_mutator(node, move_to_side, outer);
}

/* A LATERAL operator pads too, but knows of no condition on the rows that it has chosen. */
static bool
resolve_top_k_side(DtTree *tree, DtOp *outer, List *params)
{
	DtOp *left = linitial(outer->inputs);
	DtOp *right = lsecond(outer->inputs);
	DtLateralForm *form = match_top_k(tree, right, params, params, bms_make_singleton(left->id));
	List *quals = list_delete(list_copy(outer->quals), make_ands_explicit(NIL));
	DtOp columns = {.id = right->id};
	ListCell *cell;

	if (form == NULL || (!form->at_most_one && (quals != NIL || form->quals != NIL)))
		return false;
	columns.outputs = form->outputs;
	if (quals != NIL)
		form->quals = list_make1(dt_expr_when(make_ands_explicit(form->quals),
											  dt_op_inline(&columns, make_ands_explicit(quals)),
											  NULL));

	foreach(cell, outer->outputs)
	{
		Var *column = lfirst(cell);

		if (column->varno == right->id)
			lfirst(cell) = dt_lateral_or_null(form, list_nth(form->outputs, column->varattno - 1));
	}
	outer->kind = DT_OP_SELECT;
	outer->quals = NIL;
	outer->inputs = lcons(left, list_copy(form->joins));
	attach_top_k(tree, outer, form->joins);
	return true;
}

/* A right side that never changes can stay lateral, as it has no changes to be joined. */
static void
resolve_lateral_side(DtTree *tree, DtOp *outer)
{
	DtOp *left = linitial(outer->inputs);
	DtOp *right = lsecond(outer->inputs);
	List *params = reads_from(right, bms_make_singleton(left->id));

	if (params != NIL && outer->full)
		dt_tree_refuse(tree,
					   "a subquery that reads both sides of a FULL JOIN in its condition",
					   "Write the join as a LEFT JOIN, and add the other rows with UNION ALL.");
	else if (params != NIL && dt_op_can_change(right) && !resolve_top_k_side(tree, outer, params))
		lsecond(outer->inputs) =
			dt_domain_apply(tree,
							dt_domain_create(tree, dt_op_project(tree, left, NIL), params),
							right,
							params,
							params,
							outer,
							0);
}

static void
resolve(DtTree *tree, DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_OUTER)
		op->quals = (List *) move_to_side((Node *) op->quals, op);
	foreach(cell, op->inputs)
		resolve(tree, lfirst(cell));

	if (op->kind == DT_OP_SELECT)
		resolve_select(tree, op);
	else if (op->kind == DT_OP_OUTER)
		resolve_lateral_side(tree, op);
	else if (op->kind == DT_OP_STAGE && !op->stage->resolved)
	{
		resolve(tree, op->stage->input);
		op->stage->resolved = true;
		op->stage->free_vars_known = false;
	}
}

void
dt_decorrelate(DtTree *tree)
{
	resolve(tree, tree->root);
}
