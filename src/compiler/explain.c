/*
 * explain.c
 *		Describe a plan to a user, with the queries that a refresh would run.
 */
#include "postgres.h"

#include "funcapi.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "compiler/compile.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/queries/extremes.h"
#include "compiler/queries/join_delta.h"
#include "compiler/queries/lateral_delta.h"
#include "compiler/queries/outer_delta.h"
#include "compiler/queries/scalar_delta.h"
#include "compiler/queries/stage_query.h"
#include "compiler/split/split.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

static const char *const rule_descriptions[] =
	{[DT_RULE_KEY] = "key",
	 [DT_RULE_DEPENDENT] = "follows the keys",
	 [DT_RULE_ROWS] = "counted from the changes",
	 [DT_RULE_COUNT] = "counted from the changes",
	 [DT_RULE_SUM] = "summed from the changes",
	 [DT_RULE_EXTREME] = "kept from the changes; the group is read again if its extreme leaves",
	 [DT_RULE_SUPPLIED] = "taken from a stage below",
	 [DT_RULE_PERCENTILE] = "found by moving a cursor among the ordered values",
	 [DT_RULE_CURSORS] = "the cursors of a percentile",
	 [DT_RULE_ONCE] = "computed once",
	 [DT_RULE_RESCAN] = "the group is read again when it changes"};

static const char *
describe_rule(const DtStage *stage, const DtStageColumn *column)
{
	if (column->rule == DT_RULE_EXTREME &&
		(column->counts != NULL || dt_extreme_is_indexed(stage, column)))
		return "kept from the changes; if its extreme leaves, an index has the next";
	return rule_descriptions[column->rule];
}

/* The deparser cannot print a tuplestore, but prints a WITH query by its name. */
static bool
disguise_tuplestores(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		{
			rte->rtekind = RTE_CTE;
			rte->ctename = rte->enrname;
		}
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node,
								 disguise_tuplestores,
								 NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, disguise_tuplestores, NULL);
}

/* Nor can it name the field of an anonymous row in a tuplestore, so that is shown as row[2]. */
static Node *
number_fields(Node *node, void *unused)
{
	FieldSelect *field;
	SubscriptingRef *numbered;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, number_fields, NULL, 0);
	node = expression_tree_mutator(node, number_fields, NULL);
	field = (FieldSelect *) node;
	if (node == NULL || !IsA(node, FieldSelect) ||
		get_expr_result_tupdesc((Node *) field->arg, true) != NULL)
		return node;

	numbered = makeNode(SubscriptingRef);
	numbered->refrestype = field->resulttype;
	numbered->reftypmod = field->resulttypmod;
	numbered->refcollid = field->resultcollid;
	numbered->refupperindexpr = list_make1(dt_expr_integer(field->fieldnum));
	numbered->refexpr = field->arg;
	return (Node *) numbered;
}

static void
append_query(StringInfo out, Query *query)
{
	char *sql;

	disguise_tuplestores((Node *) query, NULL);
	sql = pg_get_querydef((Query *) number_fields((Node *) query, NULL), true);
	appendStringInfoString(out, "    ");
	for (const char *c = sql + strspn(sql, " "); *c != '\0'; c++)
	{
		appendStringInfoChar(out, *c);
		if (*c == '\n')
			appendStringInfoString(out, "   ");
	}
	appendStringInfoChar(out, '\n');
}

static char *
relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}

static void
append_sources(StringInfo out, const DtPlan *plan)
{
	foreach_ptr(DtSource, source, plan->sources)
	{
		const char *separator = "";

		if (list_member_oid(plan->copies, source->relid))
			continue;
		appendStringInfo(out,
						 "Captured: %s%s (",
						 source->inherit ? "" : "ONLY ",
						 relation_name(source->relid));
		for (int attnum = -1; (attnum = bms_next_member(source->columns, attnum)) >= 0;)
		{
			appendStringInfo(out,
							 "%s%s",
							 separator,
							 quote_identifier(get_attname(source->relid, attnum, false)));
			separator = ", ";
		}
		appendStringInfoString(out, ")\n");
	}
}

static void
append_queries(StringInfo out, List *queries)
{
	ListCell *cell;

	foreach(cell, queries)
		append_query(out, lfirst(cell));
}

static List *
side_queries(DtOuterSide side, const DtNamedRows *changes, bool own_changes)
{
	DtNamedRows rematched = {"rematched", 1};
	List *queries;

	if (own_changes)
		return dt_outer_changed_rows(side, changes);
	queries = dt_outer_pairs(side, NULL, changes);
	return lappend(queries, linitial(dt_outer_changed_padding(side, &rematched)));
}

/* The values of a single row are shown as parameters: first the old ones, then the new. */
static DtOp *
bind_parameters(DtOp *select, List *columns, int first)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
		values = lappend(values,
						 dt_expr_parameter(first + foreach_current_index(cell), lfirst(cell)));
	return dt_scalar_bind(select, columns, values);
}

static List *
select_queries(DtOp *select, DtOp *input, const DtNamedRows *changes)
{
	DtJoinStep *narrowing = dt_join_narrowing(select, input);
	DtJoinStep *step = linitial(dt_join_steps(select, bms_make_singleton(input->id), input));
	List *columns = dt_op_change_columns(input);
	DtNamedRows narrowed = {"narrowed", 1};

	if (columns != NIL && dt_scalar_is_threshold(select, input))
		return dt_scalar_queries(bind_parameters(select, columns, 1),
								 bind_parameters(select, columns, 1 + list_length(columns)));
	if (narrowing == NULL)
		return dt_join_term_queries((DtJoinTerm){step, changes});
	return list_concat(dt_join_term_queries((DtJoinTerm){narrowing, changes}),
					   dt_join_term_queries((DtJoinTerm){step, &narrowed}));
}

static List *
lateral_queries(DtOp *op, DtOp *input, const DtNamedRows *changes)
{
	DtNamedRows places = {"places", 1};
	DtNamedRows ranges = {"ranges", 1};

	if (input == dt_lateral_left(op))
		return list_make1(dt_lateral_changed_rows(op, changes));
	return list_concat(list_make2(dt_lateral_places(op, changes),
								  dt_lateral_surroundings(op, &places, changes)),
					   dt_lateral_affected_rows(op, &ranges, op->lateral->has_start));
}

/* What runs when only this input has changed. */
static List *
delta_queries(DtOp *op, DtOp *input)
{
	DtNamedRows changes = {"changes", 1};
	List *queries = NIL;

	if (op->kind == DT_OP_SELECT)
		return select_queries(op, input, &changes);
	if (op->kind == DT_OP_LATERAL)
		return lateral_queries(op, input, &changes);
	for (int i = 0; i < dt_outer_nsides(op); i++)
	{
		DtOuterSide side = dt_outer_side(op, i);

		queries = list_concat(queries, side_queries(side, &changes, side.preserved == input));
	}
	return queries;
}

static void
append_clock(StringInfo out, DtOp *select)
{
	Node *read = (Node *) list_make2(select->clock_tests, select->clock_steps);
	DtTick *tick = dt_clock_tick(select, dt_clock_parameters(1, 3), dt_clock_parameters(2, 4));

	foreach_ptr(Node, value, select->clock_values)
		appendStringInfo(out,
						 "  Recomputed whenever %s has changed\n",
						 deparse_expression(value, NIL, false, false));
	if (tick == NULL)
		return;
	appendStringInfoString(
		out,
		!dt_clock_reads_watermark(read) ?
			"  As the data timestamp moves from $1 to $2:\n" :
		!dt_clock_reads_now(read) ?
			"  As the watermark moves from $3 to $4:\n" :
			"  As the data timestamp moves from $1 to $2, and the watermark from $3 to $4:\n");
	append_queries(out, dt_clock_queries(tick));
}

static void
append_deltas(StringInfo out, DtOp *op)
{
	foreach_ptr(DtOp, input, op->inputs)
	{
		append_deltas(out, input);
		if (op->kind == DT_OP_UNION || !dt_op_can_change(input))
			continue;

		if (input->kind == DT_OP_SCAN)
			appendStringInfo(out, "  On changes to %s:\n", relation_name(input->rte->relid));
		else if (input->kind == DT_OP_STAGE)
			appendStringInfo(out, "  On changes to stage %d:\n", input->stage->number);
		else
			appendStringInfoString(out, "  On the changes computed above:\n");
		append_queries(out, delta_queries(op, input));
	}
	if (op->kind == DT_OP_SELECT)
		append_clock(out, op);
}

static void
append_stage(StringInfo out, DtStage *stage, const char *size)
{
	TupleDesc desc = dt_stage_desc(stage);
	Query *query = dt_stage_query_all(stage);

	if (stage->recomputed != NULL)
		appendStringInfo(out,
						 "\nStage %d: recomputed, because of %s\n",
						 stage->number,
						 stage->recomputed->construct);
	else
		appendStringInfo(out, "\nStage %d: %s\n", stage->number, stage->kind->explain(stage));
	appendStringInfo(out, "  Size: %s\n", size);
	foreach_ptr(DtStageColumn, column, stage->kind->aggregates ? stage->columns : stage->keys)
	{
		if (column->attnum != 0)
			appendStringInfo(out,
							 "  %s: %s\n",
							 NameStr(TupleDescAttr(desc, column->attnum - 1)->attname),
							 describe_rule(stage, column));
	}

	for (int i = 0; i < desc->natts; i++)
		list_nth_node(TargetEntry, query->targetList, i)->resname = NameStr(
			TupleDescAttr(desc, i)->attname);
	appendStringInfoString(out, "  Filled by:\n");
	append_query(out, query);
	if (stage->recomputed == NULL)
		append_deltas(out, stage->input);
}

static void
append_advice(StringInfo out, const char *risk, List *statements)
{
	if (statements != NIL)
		appendStringInfo(out, "Without these indexes a refresh may %s:\n", risk);
	foreach_ptr(char, statement, statements)
		appendStringInfo(out, "  %s\n", statement);
}

char *
dt_compile_explain(const DtPlan *plan, List *sizes)
{
	StringInfo out = makeStringInfo();
	ListCell *cell;

	if (plan->obstacle != NULL)
		appendStringInfo(out, "Reason: %s\n", plan->obstacle);
	append_sources(out, plan);
	if (plan->copies != NIL)
		dt_split_explain(out, plan->split);
	if (plan->split != NULL)
		appendStringInfoString(
			out,
			"Data timestamp: each shard is read at one snapshot, taken at or after it, "
			"but there is no snapshot across shards\n");
	if (plan->tree == NULL)
	{
		appendStringInfo(out,
						 "The query is run again and compared with the table %s.\nSize: %s",
						 plan->untracked   ? "at every refresh" :
						 plan->reads_clock ? "when a source, or its rounded time, has changed" :
											 "when a source has changed",
						 (char *) llast(sizes));
		return out->data;
	}

	append_advice(out, "scan whole tables", dt_compile_lookups(plan->tree, false));
	append_advice(out, "read whole groups", dt_compile_lookups(plan->tree, true));
	foreach(cell, plan->tree->stages)
		append_stage(out, lfirst(cell), list_nth(sizes, foreach_current_index(cell)));
	appendStringInfo(
		out,
		"\nResult: a change costs a lookup and a write for each row that it moves\n  Size: %s\n  Filled by:\n",
		(char *) llast(sizes));
	append_query(out, dt_builder_current(NULL, plan->tree->root));
	append_deltas(out, plan->tree->root);
	out->data[out->len - 1] = '\0';
	return out->data;
}
