/*
 * delta.c
 *		Compute the changes to a query's result from the changes to its sources.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "refresh/delta/scans.h"
#include "utils/memutils.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/queries/join_delta.h"
#include "history/activity.h"
#include "refresh/delta/delta.h"
#include "refresh/delta/joins.h"
#include "refresh/delta/lateral.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/netter.h"
#include "refresh/stages/index.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/recompute.h"
#include "refresh/stages/vacated.h"

/* For the budget: to find a row of the table by its locator. */
#define WORK_LOCATE 15.0

/* Netted changes, or NULL for none.  All readers of a source or a stage share them. */
typedef struct Deltas
{
	DtRun *run;
	const char *cause; /* to compute the result again, or NULL */
	DtSink result;	   /* takes its changes otherwise */
	StringInfo report;
	int64 nrescanned;
	int64 nfrom_stages; /* keys that were computed again without the sources */
	DtRows **of_source; /* read when first needed */
	DtRows **of_stage;
} Deltas;

typedef struct Counter
{
	DtSink sink;
	int64 *count;
} Counter;

static void emit_changes(Deltas *deltas, DtOp *op, DtSink sink);

static DtNetter *
netter_for(List *columns)
{
	return dt_netter_create(dt_builder_changes_desc(columns), NULL);
}

/* Rows that this join alone reads are added to "own". */
static DtRows *
source_changes(Deltas *deltas, DtOp *join, DtOp *scan, List **own)
{
	Expr *precheck = dt_precheck(join, scan);
	int i = 0;

	if (precheck != NULL)
	{
		*own = lappend(*own, dt_scan_read(deltas->run, scan, precheck));
		return llast(*own);
	}
	while (list_nth(deltas->run->plan->sources, i) != scan->source)
		i++;
	if (deltas->of_source[i] == NULL)
		deltas->of_source[i] = dt_scan_read(deltas->run, scan, NULL);
	return deltas->of_source[i];
}

/* NULL unless the passing of time can change the operator's own rows. */
static DtTick *
tick_of(Deltas *deltas, DtOp *op)
{
	foreach_ptr(DtTick, tick, deltas->run->ticks)
		if (tick->select == op)
			return tick;
	return NULL;
}

static bool
may_have_changed(Deltas *deltas, DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SCAN)
		return dt_run_source_changes(deltas->run, op->source) > 0;
	if (op->kind == DT_OP_STAGE)
		return dt_rows_count(deltas->of_stage[op->stage->number - 1]) > 0;
	foreach(cell, op->sources)
		if (dt_run_source_changes(deltas->run, lfirst(cell)) > 0)
			return true;
	foreach(cell, op->inputs)
		if (may_have_changed(deltas, lfirst(cell)))
			return true;
	return op->untracked || tick_of(deltas, op) != NULL;
}

static DtRows *
changes_of(Deltas *deltas, DtOp *join, DtOp *op, List **own)
{
	DtNetter *netter;

	if (!may_have_changed(deltas, op))
		return NULL;
	if (op->kind == DT_OP_SCAN)
		return source_changes(deltas, join, op, own);
	if (op->kind == DT_OP_STAGE)
		return deltas->of_stage[op->stage->number - 1];

	netter = netter_for(dt_op_change_columns(op));
	emit_changes(deltas, op, dt_netter_changes_sink(netter));
	*own = lappend(*own, dt_netter_store(netter));
	return llast(*own);
}

static void
count_and_pass(Datum *values, bool *nulls, void *arg)
{
	Counter *counter = arg;

	(*counter->count)++;
	counter->sink.put(values, nulls, counter->sink.arg);
}

static void
emit_crossings(Deltas *deltas, DtTick *tick, DtSink sink)
{
	Counter counter = {sink, &deltas->run->ncrossed};

	dt_execute_each(dt_run_bind(deltas->run, dt_clock_queries(tick)),
					NULL,
					(DtSink){count_and_pass, &counter});
}

/* The inputs change at the former instant, and then the clock moves. */
static void
emit_join(Deltas *deltas, DtOp *join, DtSink sink)
{
	DtTick *tick = tick_of(deltas, join);
	DtOp *former = tick != NULL ? tick->before : join;
	List *changes = NIL;
	List *narrowed = NIL;
	List *own = NIL;
	ListCell *cell;

	foreach_ptr(DtOp, input, former->inputs)
	{
		if (input->kind == DT_OP_SCAN && may_have_changed(deltas, input) &&
			dt_precheck_narrows(former, input))
		{
			DtNarrowed *source = dt_scan_read_narrowed(deltas->run, former, input);

			narrowed = lappend(narrowed, source);
			own = lappend(own, source->changes);
			changes = lappend(changes, source->changes);
		}
		else
			changes = lappend(changes, changes_of(deltas, former, input, &own));
	}
	if (join->kind == DT_OP_OUTER)
		dt_joins_run_outer(deltas->run, join, changes, sink);
	else if (join->kind == DT_OP_LATERAL)
		dt_lateral_run(deltas->run, join, changes, sink);
	else
		dt_joins_run_select(deltas->run, former, changes, narrowed, sink);
	if (tick != NULL)
		emit_crossings(deltas, tick, sink);
	foreach(cell, own)
		dt_rows_end(lfirst(cell));
}

static void
emit_changes(Deltas *deltas, DtOp *op, DtSink sink)
{
	ListCell *cell;

	if (op->kind != DT_OP_UNION)
		emit_join(deltas, op, sink);
	else
		foreach(cell, op->inputs)
			emit_join(deltas, lfirst(cell), sink);
}

static void
note_recomputed(Deltas *deltas, DtStage *stage)
{
	appendStringInfo(deltas->report,
					 "%sstage %d was recomputed, because of %s",
					 deltas->report->len > 0 ? "; " : "",
					 stage->number,
					 dt_stage_obstacle(stage)->construct);
}

static void
note_keys(Deltas *deltas, int64 count, const char *origin)
{
	if (count > 0)
		appendStringInfo(deltas->report,
						 "%s" INT64_FORMAT " %s computed again from %s",
						 deltas->report->len > 0 ? "; " : "",
						 count,
						 count == 1 ? "group was" : "groups were",
						 origin);
}

static void
count_skipped(Deltas *deltas, DtOp *skipped)
{
	DtNetter *netter = netter_for(dt_op_change_columns(skipped));

	emit_changes(deltas, skipped, dt_netter_changes_sink(netter));
	dt_netter_drain(netter, dt_change_count, &deltas->run->nskipped);
}

static void
note_clock(Deltas *deltas, const char *part, const char *cause)
{
	deltas->run->ncrossed++;
	appendStringInfo(deltas->report,
					 "%s%s was recomputed, because %s",
					 deltas->report->len > 0 ? "; " : "",
					 part,
					 cause);
}

/* The result's columns, if it only picks them from this stage; otherwise NIL. */
static List *
picked_columns(Deltas *deltas, DtStage *stage)
{
	DtOp *root = deltas->run->plan->tree->root;
	DtOp *input = list_length(root->inputs) == 1 ? linitial(root->inputs) : NULL;
	List *outputs;

	if (deltas->cause != NULL || root->kind != DT_OP_SELECT || root->quals != NIL ||
		input == NULL || input->kind != DT_OP_STAGE || input->stage != stage)
		return NIL;
	outputs = dt_op_used_outputs(root);
	foreach_ptr(Node, output, outputs)
		if (!IsA(output, Var))
			return NIL;
	return outputs;
}

static void
update_stage(Deltas *deltas, DtStage *stage)
{
	DtStageState *state = dt_run_stage(deltas->run, stage);
	const char *cause = dt_clock_cause_to_recompute(deltas->run->ticks, stage->input);
	bool by_query = cause != NULL && stage->query_suffices;
	List *picked = picked_columns(deltas, stage);
	DtNetter *input = NULL;
	DtStageTable *table;
	bool too_long = false;
	int64 nkeys = 0;

	if (stage->recomputed == NULL && !by_query)
	{
		input = dt_stage_input_netter(stage);
		dt_netter_promise(input, (DtLaterWork){.key = dt_stage_methods(stage)->touched_row_cost});
		emit_changes(deltas,
					 stage->input,
					 dt_stage_index_watch(stage, dt_netter_changes_sink(input), &too_long));
	}
	if (too_long && deltas->run->overlay == NULL)
		dt_stage_index_shorten(state);
	if (state->skipped.input != NULL)
		count_skipped(deltas, state->skipped.input);
	table = dt_stage_table_open(state);

	/* No expression sees those changes, so it is enough that the result nets them. */
	if (picked != NIL)
		dt_stage_table_divert(table, picked, deltas->result);
	dt_vacated_delete(state, table);
	if (by_query)
	{
		dt_budget_pause(true);
		dt_recompute_all(state, table);
		dt_budget_pause(false);
	}
	else
		nkeys = dt_stage_methods(stage)->update(state, table, input);
	deltas->of_stage[stage->number - 1] = dt_stage_table_close(table);

	if (cause != NULL)
		note_clock(deltas, psprintf("stage %d", stage->number), cause);
	else if (nkeys > 0 && dt_stage_obstacle(stage) != NULL)
		note_recomputed(deltas, stage);
	else if (stage->rescan == DT_RESCAN_STAGE)
		deltas->nfrom_stages += nkeys;
	else
		deltas->nrescanned += nkeys;
}

static void
follow_changes(void *arg)
{
	Deltas *deltas = arg;
	DtTree *tree = deltas->run->plan->tree;

	foreach_ptr(DtStage, stage, tree->stages)
		if (may_have_changed(deltas, stage->input))
			update_stage(deltas, stage);
	if (deltas->cause != NULL)
		note_clock(deltas, "the result", deltas->cause);
	else
		emit_changes(deltas, tree->root, deltas->result);
}

/*
 * Updates the stages, and sends the result's changes, not yet netted, to "sink"; unless
 * there is a "cause" to compute the result again.
 */
static char *
compute_changes(DtRun *run, const char *cause, DtSink sink)
{
	const DtPlan *plan = run->plan;
	List *stages = plan->tree->stages;
	Deltas deltas = {run, cause, sink, makeStringInfo()};

	deltas.of_source = palloc0(list_length(plan->sources) * sizeof(DtRows *));
	deltas.of_stage = palloc0(list_length(stages) * sizeof(DtRows *));

	dt_budget_run(run->budget, follow_changes, &deltas);

	for (int i = 0; i < list_length(plan->sources); i++)
		dt_rows_end(deltas.of_source[i]);
	for (int i = 0; i < list_length(stages); i++)
		dt_rows_end(deltas.of_stage[i]);

	note_keys(&deltas, deltas.nrescanned, "the sources");
	note_keys(&deltas, deltas.nfrom_stages, "stored rows");
	return deltas.report->len > 0 ? deltas.report->data : NULL;
}

void
dt_delta_compute(DtRun *run, DtSink sink)
{
	(void) compute_changes(run, NULL, sink);
}

void
dt_delta_emit(DtRun *run, DtOp *select, DtSink sink)
{
	int nsources = list_length(run->plan->sources);
	Deltas deltas = {run, .of_source = palloc0(nsources * sizeof(DtRows *))};

	emit_changes(&deltas, select, sink);
	for (int i = 0; i < nsources; i++)
		dt_rows_end(deltas.of_source[i]);
}

static void
end_stage_overlays(DtRun *run)
{
	for (int i = 0; i < list_length(run->plan->tree->stages); i++)
	{
		if (run->stages[i].overlay != NULL)
			dt_overlay_end(run->stages[i].overlay);
		run->stages[i].overlay = NULL;
	}
}

static char *
apply_recomputed(DtRun *run, const char *cause, DtRowCounts *counts)
{
	char *report = compute_changes(run, cause, (DtSink){0});

	if (run->overlay == NULL)
		dt_activity_enter_phase(DT_PHASE_RECOMPUTING, DT_ACTION_INCREMENTAL);
	*counts = dt_run_apply_query(run, dt_run_result_query(run), true);
	end_stage_overlays(run);
	return report;
}

char *
dt_delta_apply(DtRun *run, DtRowCounts *counts)
{
	const char *cause = dt_clock_cause_to_recompute(run->ticks, run->plan->tree->root);
	DtApply *apply;
	char *report;

	Assert(run->feed != NULL);
	if (cause != NULL)
		return apply_recomputed(run, cause, counts);
	apply = dt_apply_begin(dt_run_destination(run));
	dt_netter_promise(dt_apply_netter(apply), (DtLaterWork){.deletion = WORK_LOCATE});
	report = compute_changes(run,
							 NULL,
							 run->filter != NULL ? dt_filter_begin(run->filter) :
												   dt_apply_sink(apply));
	end_stage_overlays(run);

	run->applying = true;
	if (run->overlay == NULL)
		dt_activity_enter_phase(DT_PHASE_APPLYING_CHANGES, DT_ACTION_INCREMENTAL);
	if (run->filter != NULL)
		dt_filter_pass(run->filter, apply, run->nskipped);
	*counts = dt_apply_finish(apply);
	return report;
}
