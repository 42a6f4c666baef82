/*
 * watermark.c
 *		Work out the watermark that a refresh or a fresh read is to reach.
 *
 * It is the least of what each declared column has reached, and of the inputs' watermarks,
 * but never less than before.  A value counts if a refresh's snapshot has its row.  One that
 * came and went in between does not, since a rebuild could not know of it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "binding/binding.h"
#include "binding/condition.h"
#include "binding/event_time.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/tree/expr.h"
#include "refresh/delta/delta.h"
#include "refresh/plan_cache.h"
#include "refresh/rows/execute.h"
#include "refresh/watermark.h"

/* Later values are taken for 'infinity'.  This leaves room to add intervals to a watermark. */
#define LAST_DAY (200000 * 365)

/* The search for the greatest value of a column, as a timestamp of either kind. */
typedef struct Search
{
	DtRun *run;
	const DtEventTimePlan *column;
	Timestamp greatest;
} Search;

PG_FUNCTION_INFO_V1(dt_sql_watermark);

/* A run replaces its own table's calls by a constant, so any call that is made is an error. */
Datum
dt_sql_watermark(PG_FUNCTION_ARGS)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("dynamic_table.watermark() can be called only in the query "
				   "or the IMMUTABLE WHERE of a dynamic table"),
			errhint("Pass it to a function as an argument. "
					"Elsewhere, read column watermark of dynamic_table.tables."));
	PG_RETURN_NULL();
}

/* The columns that a table declares */

static void
note_value(Datum *values, bool *nulls, void *arg)
{
	Search *search = arg;
	int overflow;
	Timestamp value;

	if (nulls[0])
		return;
	value = search->column->type == DATEOID ?
				date2timestamp_opt_overflow(DatumGetDateADT(values[0]), &overflow) :
				DatumGetTimestamp(values[0]);
	if (value < LAST_DAY * USECS_PER_DAY)
		search->greatest = Max(search->greatest, value);
}

static void
note_if_new(DtChange *change, void *search)
{
	if (change->weight > 0)
		note_value(change->values, change->nulls, search);
}

static void
search_changes(void *arg)
{
	Search *search = arg;
	DtOp *rows = search->column->rows;
	DtNetter *netter = dt_netter_create(dt_builder_changes_desc(dt_op_change_columns(rows)), NULL);

	dt_delta_emit(search->run, rows, dt_netter_changes_sink(netter));
	dt_netter_drain(netter, note_if_new, search);
}

/* SELECT max(value) FROM ... WHERE value < last day, which an index can answer. */
static void
search_rows(Search *search, DtInstant instant)
{
	Oid type = search->column->type;
	Query *rows = (Query *) dt_clock_bind((Node *) search->column->query, instant);
	DtBuilder *builder = dt_select_from_query(rows, NIL);
	TargetEntry *output = linitial(builder->query->targetList);
	Expr *value = dt_expr_cast(output->expr, type);
	Const *limit = makeConst(type,
							 -1,
							 InvalidOid,
							 get_typlen(type),
							 type == DATEOID ? DateADTGetDatum(LAST_DAY) :
											   TimestampGetDatum(LAST_DAY * USECS_PER_DAY),
							 false,
							 get_typbyval(type));
	Oid max = type == DATEOID	   ? F_MAX_DATE :
			  type == TIMESTAMPOID ? F_MAX_TIMESTAMP :
									 F_MAX_TIMESTAMPTZ;

	dt_builder_where(builder,
					 dt_expr_compare(dt_expr_default_clause(type)->sortop,
									 copyObject(value),
									 (Expr *) limit));
	output->expr = dt_expr_aggregate(max, type, value);
	builder->query->hasAggs = true;
	dt_execute_whole(builder->query, (DtSink){note_value, search});
}

static TimestampTz
less_delay(const DtEventTimePlan *column, Timestamp greatest)
{
	Datum delay = IntervalPGetDatum(column->delay);
	Timestamp local;
	Datum instant;

	if (greatest == DT_NO_WATERMARK)
		return greatest;
	if (column->type == TIMESTAMPTZOID)
		return DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(greatest), delay));

	/* A local time that the zone skips is read as a later one, which would close windows early. */
	local = DatumGetTimestamp(
		DirectFunctionCall2(timestamp_mi_interval, TimestampGetDatum(greatest), delay));
	instant = DirectFunctionCall1(timestamp_timestamptz, TimestampGetDatum(local));
	return DatumGetTimestampTz(instant) -
		   (DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, instant)) - local);
}

static bool
has_changes(const DtRun *run, const DtEventTimePlan *column)
{
	foreach_ptr(DtSource, source, column->sources)
		if (dt_run_source_changes(run, source) > 0)
			return true;
	return column->untracked;
}

/* What the column has reached by its new rows, or by all its rows. */
static TimestampTz
read_column(DtRun *run, const DtEventTimePlan *column, bool only_new, DtInstant instant)
{
	Search search = {run, column, DT_NO_WATERMARK};

	if (only_new && !has_changes(run, column))
		return DT_NO_WATERMARK;

	/* A join of changes can pair rows that never coexisted, so only the query's errors count. */
	if (!only_new || column->rows == NULL ||
		dt_attempt_unless_transient(search_changes, &search) != NULL)
		search_rows(&search, instant);
	return less_delay(column, search.greatest);
}

/* Were the rows that came before the run's changes read, and by the same query? */
static bool
can_build_on(const DtRun *run, const DtWatermarkState *known)
{
	const DtState *state = run->state;

	return run->feed != NULL && known->nsources == list_length(run->plan->event_times) &&
		   state->initialized && state->rebuild_reason == NULL &&
		   state->fingerprint == run->plan->fingerprint;
}

/* Moves each on, and returns the least. */
static TimestampTz
advance_columns(DtRun *run, DtWatermarkStep *step)
{
	DtWatermarkState *reached = step->reached;
	List *columns = run->plan->event_times;
	bool only_new = can_build_on(run, reached);
	DtInstant instant = {GetCurrentStatementStartTimestamp(), reached->value};
	TimestampTz least = DT_NOEND;

	if (reached->nsources != list_length(columns))
	{
		reached->nsources = list_length(columns);
		reached->sources = palloc(reached->nsources * sizeof(TimestampTz));
		for (int i = 0; i < reached->nsources; i++)
			reached->sources[i] = DT_NO_WATERMARK;
	}
	foreach_ptr(DtEventTimePlan, column, columns)
	{
		TimestampTz *own = &reached->sources[foreach_current_index(column)];
		TimestampTz read = run->read_ahead != NULL && column->untracked ?
							   run->read_ahead[foreach_current_index(column)] :
							   read_column(run, column, only_new, instant);

		*own = Max(*own, read);
		least = Min(least, *own);
		step->untracked |= column->untracked;
	}
	return least;
}

TimestampTz *
dt_watermark_read_ahead(DtRun *run)
{
	List *columns = run->plan->event_times;
	TimestampTz *read = palloc0(list_length(columns) * sizeof(TimestampTz));
	DtInstant instant = {GetCurrentStatementStartTimestamp(),
						 dt_watermark_copy(dt_watermark_load(run->state))->value};

	foreach_ptr(DtEventTimePlan, column, columns)
		if (column->untracked)
			read[foreach_current_index(column)] = read_column(run, column, false, instant);
	return read;
}

/* The watermarks that a table inherits */

static bool
is_declared_within_reach(Oid relid)
{
	List *relids = list_make1_oid(relid);

	/* The list grows. */
	for (int i = 0; i < list_length(relids); i++)
	{
		DtDefinition *definition = dt_definition_load(list_nth_oid(relids, i));

		CHECK_FOR_INTERRUPTS();
		if (definition != NULL && definition->event_times != NIL)
			return true;
		if (definition != NULL)
			relids = list_concat_unique_oid(relids, dt_binding_sources(definition->relid));
	}
	return false;
}

static void
load_step(void *arg)
{
	DtWatermarkStep *step = arg;
	DtState *state = dt_state_load(step->relid);

	step->reached = state != NULL ? dt_watermark_load(state) : NULL;

	/* Its dump may have had no private data. */
	if (state != NULL && step->reached == NULL && state->data_timestamp == 0 &&
		is_declared_within_reach(step->relid))
		step->reached = dt_watermark_copy(NULL);
}

/* An input need not be locked, and a later watermark would be ahead of the rows that we see. */
static DtWatermarkState *
watermark_of_input(Oid input, List *previewed)
{
	DtWatermarkStep stored = {input};

	foreach_ptr(DtWatermarkStep, step, previewed)
		if (step->relid == input)
			return step->reached;
	dt_catalog_read_as_of_snapshot(load_step, &stored);
	return stored.reached;
}

DtWatermarkStep *
dt_watermark_advance(DtRun *run, List *upstream, List *previewed)
{
	DtWatermarkStep *step = palloc0(sizeof(DtWatermarkStep));
	bool declares = run->plan->event_times != NIL;
	TimestampTz least = DT_NOEND;

	step->relid = run->state->relid;
	foreach_oid(input, upstream)
	{
		DtWatermarkState *inherited = watermark_of_input(input, previewed);

		if (inherited == NULL)
			continue;
		step->inherited = lappend_oid(step->inherited, input);
		if (dt_watermark_is_visible(input, GetUserId()))
			least = Min(least, inherited->value);
		else if (!declares)
		{
			step->withheld = input;
			least = DT_NO_WATERMARK;
		}
	}
	if (!declares && step->inherited == NIL)
		return step;

	step->reached = dt_watermark_copy(dt_watermark_load(run->state));
	if (declares)
	{
		TimestampTz own = advance_columns(run, step);

		least = Min(least, own);
	}
	step->reached->value = Max(step->reached->value, least);
	return step;
}

/* Checks */

static void
report_none(Oid relid)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("dynamic table \"%s\" calls dynamic_table.watermark(), but has no watermark",
				   get_rel_name(relid)),
			errhint("Give it a WATERMARK clause, or read a dynamic table that has a watermark."));
}

void
dt_watermark_check(const DtWatermarkStep *step, const DtPlan *plan, const DtRun *run)
{
	DtRegion *region = dt_filter_region(run->filter);

	if ((step->reached != NULL && !OidIsValid(step->withheld)) ||
		!dt_clock_reads_watermark((Node *) list_make2(plan->reads_clock ? plan->query : NULL,
													  region != NULL ? region->growing : NULL)))
		return;
	if (step->reached == NULL)
		report_none(step->relid);
	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for the watermark of dynamic table \"%s\"",
				   get_rel_name(step->withheld)),
			errdetail("The owner of \"%s\" cannot read all of that table.",
					  get_rel_name(step->relid)),
			errhint("Give \"%s\" a WATERMARK clause of its own.", get_rel_name(step->relid)));
}

void
dt_watermark_require(const DtDefinition *definition)
{
	if (!is_declared_within_reach(definition->relid))
		report_none(definition->relid);
}

void
dt_watermark_define(const DtDefinition *definition, const DtPlan *plan, DtState *state)
{
	DtWatermarkState *known = dt_watermark_load(state);
	Expr *predicate = known != NULL && definition->frozen.text != NULL ?
						  linitial(dt_condition_bind_all(unconstify(DtDefinition *, definition))) :
						  NULL;

	if (dt_clock_reads_watermark((Node *) list_make2(plan->query, predicate)))
		dt_watermark_require(definition);
	if (definition->event_times != NIL)
		(void) dt_watermark_set(state, dt_watermark_copy(known));
	else if (known != NULL && !is_declared_within_reach(definition->relid))
		(void) dt_watermark_set(state, NULL);
}

TimestampTz
dt_watermark_measure(const DtDefinition *definition)
{
	DtPlan *plan = dt_compile_as_built(definition, dt_binding_peek(definition));
	DtWatermarkStep *step = dt_watermark_advance(dt_run_init(plan,
															 dt_state_load(definition->relid)),
												 dt_plan_upstream(plan),
												 NIL);

	return dt_watermark_reached(step);
}

char *
dt_watermark_explain(const DtDefinition *definition, const DtPlan *plan)
{
	StringInfo text = makeStringInfo();

	foreach_ptr(DtEventTime, time, definition->event_times)
	{
		DtEventTimePlan *column = list_nth(plan->event_times, foreach_current_index(time));
		RangeVar *source = dt_event_time_source(definition, time);

		appendStringInfo(text,
						 "Watermark: %s.%s%s%s, %s\n",
						 quote_qualified_identifier(source->schemaname, source->relname),
						 quote_identifier(time->column),
						 time->delay != NULL ? " less " : "",
						 time->delay != NULL ? time->delay : "",
						 column->rows != NULL ? "from the changes" :
						 column->untracked	  ? "by max() at every refresh" :
												"by max() whenever the source has changed");
	}
	foreach_oid(input, dt_plan_upstream(plan))
		if (is_declared_within_reach(input))
			appendStringInfo(text,
							 "Watermark: that of %s\n",
							 DatumGetCString(
								 DirectFunctionCall1(regclassout, ObjectIdGetDatum(input))));
	return text->data;
}
