/*
 * keys.c
 *		Do the work for a fresh read only for the rows that meet the reader's conditions.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/queries/join_delta.h"
#include "compiler/tree/expr.h"
#include "fresh/keys.h"
#include "refresh/delta/scans.h"
#include "refresh/filter/identity.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/planning.h"

/* The conditions with the numbers of the query's outputs in place of the table's attributes. */
static List *
over_outputs(DtPartial table)
{
	DtTarget *target = dt_target_open(table.relid);
	List *outputs = NIL;

	for (int i = 0; i < target->ncolumns; i++)
		while (list_length(outputs) < target->attnums[i])
			outputs = lappend(outputs, dt_builder_var(1, target->changes_desc, i + 1));
	dt_target_close(target);
	return (List *) dt_expr_substitute((Node *) table.conditions, outputs);
}

List *
dt_keys_usable(const DtDefinition *definition, const DtPlan *plan, List *conditions)
{
	Bitmapset *key = NULL;
	List *usable = NIL;
	DtTarget *target;

	/* Whether a read failed would tell about the offending row, which may be hidden. */
	foreach_ptr(DtExpectation, expectation, definition->expectations)
		if (expectation->action == DT_ON_VIOLATION_FAIL)
			return NIL;
	if (definition->frozen.text == NULL || conditions == NIL)
		return conditions;

	/* To tell a row that crosses the region's edge, the filter must see all changes of its key. */
	target = dt_target_open(definition->relid);
	foreach_node(Var, column, dt_identity_find(target, plan, NULL).key)
		key = bms_add_member(key, target->attnums[column->varattno - 1]);
	dt_target_close(target);
	foreach_ptr(Node, condition, conditions)
		if (bms_is_subset(dt_expr_columns(condition), key))
			usable = lappend(usable, condition);
	return usable;
}

DtRestriction *
dt_keys_upstream(const DtPlan *plan, DtPartial table)
{
	if (plan->tree == NULL || plan->tree->once != NULL || plan->untracked || plan->indirect != NIL)
		return NULL;
	return dt_restrict_plan(dt_plan_copy(plan), over_outputs(table), NULL, NULL);
}

/* List the join keys of the rows of a source that meet the conditions. */

/* Fewer changes are joined in the time that it takes to look. */
#define MIN_CHANGES_TO_SPARE 1000

/* The planner estimates each value of a list, in every query that has it. */
#define MAX_VALUES 10000
#define MIN_CHANGES_PER_VALUE 10

/* What netting and joining a change costs, in the unit of dt_plan_work(). */
#define WORK_PER_CHANGE 5

typedef struct Collector
{
	ArrayBuildState *values;
	int column; /* of a row, from 0 */
	int64 room;
} Collector;

static void
collect_value(Datum *values, bool *nulls, void *arg)
{
	Collector *collector = arg;

	if (--collector->room >= 0 && !nulls[collector->column])
		accumArrayResult(collector->values,
						 values[collector->column],
						 false,
						 collector->values->element_type,
						 NULL);
}

static Query *
present_values(DtOp *scan, Expr *precheck, Var *column, int64 limit)
{
	DtBuilder *builder = dt_builder_create(NULL);

	dt_builder_join(builder, scan);
	dt_builder_conditions(builder,
						  list_make1(
							  dt_expr_substitute((Node *) precheck, dt_op_change_columns(scan))),
						  NIL);
	dt_builder_output_columns(builder, list_make1(column));
	builder->query->limitCount = (Node *) dt_expr_bigint(limit);
	builder->query->limitOption = LIMIT_OPTION_COUNT;
	return builder->query;
}

/* A row that met the conditions before the changes is still there, or is among them. */
static Const *
find_values(DtOp *select, DtOp *scan, Var *column, Oid type, void *run)
{
	int64 nspared = dt_run_count_changes(run) - dt_run_source_changes(run, scan->source);
	Collector collector = {.room = Min(nspared / MIN_CHANGES_PER_VALUE, MAX_VALUES)};
	DtSink sink = {collect_value, &collector};
	Expr *precheck = dt_precheck(select, scan);
	Query *query;
	DtRows *changes;

	if (nspared < MIN_CHANGES_TO_SPARE || precheck == NULL || !OidIsValid(get_array_type(type)))
		return NULL;
	query = present_values(scan, precheck, column, collector.room + 1);
	if (dt_plan_work(dt_plan_delta(copyObject(query), NULL)) > (double) nspared * WORK_PER_CHANGE)
		return NULL;

	collector.values = initArrayResult(type, CurrentMemoryContext, false);
	dt_execute_delta(query, NULL, sink);
	if (collector.room < 0)
		return NULL;
	changes = dt_scan_read(run, scan, precheck);
	collector.column = castNode(Var, dt_op_over_changes(scan, (Node *) column))->varattno - 1;
	if (dt_rows_count(changes) > 0)
		dt_rows_read(changes, sink);
	dt_rows_end(changes);
	if (collector.room < 0)
		return NULL;
	return (Const *) dt_expr_array(collector.values);
}

/*
 * Of a table upstream, the rows that fail its conditions are a mix of outdated and current ones,
 * in which even a primary key can be there twice.  So each scan of it tests those first.
 */
static Node *
condition_for_scan(const DtPartial *table, int varno)
{
	Node *condition = (Node *) copyObject(make_ands_explicit(table->conditions));

	ChangeVarNodes(condition, 1, varno, 0);
	return condition;
}

static void
restrict_scans(DtOp *select, void *table)
{
	foreach_ptr(DtOp, input, select->inputs)
		if (input->kind == DT_OP_SCAN && input->rte->relid == ((DtPartial *) table)->relid)
			select->quals = list_append_unique(select->quals, condition_for_scan(table, input->id));
}

DtPlan *
dt_keys_plan(const DtPlan *plan, DtPartial table, List *upstream, const DtRun *run)
{
	DtPlan *copy = dt_plan_copy(plan);

	(void) dt_restrict_plan(copy, over_outputs(table), find_values, unconstify(DtRun *, run));
	foreach_ptr(DtPartial, input, upstream)
		dt_tree_walk(copy->tree, restrict_scans, input);
	return copy;
}

/* Run the defining query for those rows. */

/* Only row security is sure to stay with its scan. */
static bool
hide_other_rows(Node *node, DtPartial *table)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, hide_other_rows, table);
	foreach_node(RangeTblEntry, rte, ((Query *) node)->rtable)
		if (rte->rtekind == RTE_RELATION && rte->relid == table->relid)
			rte->securityQuals = lappend(rte->securityQuals,
										 condition_for_scan(table, foreach_current_index(rte) + 1));
	return query_tree_walker((Query *) node, hide_other_rows, table, 0);
}

void
dt_keys_run_query(DtRun *run, DtPartial table, List *upstream)
{
	List *conditions = over_outputs(table);
	Query *query = dt_select_from_query(run->plan->query, conditions)->query;
	Expr *is_other = dt_expr_truth_test(make_ands_explicit(conditions), IS_NOT_TRUE);
	DtTarget *target;
	DtApply *apply;

	foreach_ptr(DtPartial, input, upstream)
		(void) hide_other_rows((Node *) query, input);

	/* That withdraws all other rows, which does no harm but takes longer. */
	if (run->filter != NULL)
	{
		(void) dt_run_apply_query(run, query, false);
		return;
	}
	target = dt_target_open(table.relid);
	apply = dt_apply_begin(dt_run_destination(run));
	dt_execute_whole(query, dt_netter_rows_sink(dt_apply_netter(apply)));
	dt_target_subtract_rows(target, dt_apply_netter(apply), dt_row_expr_prepare(is_other));
	dt_target_close(target);
	(void) dt_apply_finish_located(apply);
}
