/*
 * update.c
 *		Bring a fragment up to date, and answer its coordinator.
 *
 * This is a refresh whose destination is the outbox.  Where a table would be rebuilt, the
 * coordinator is sent all rows, and compares them with those that it has.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "binding/query.h"
#include "capture/limit.h"
#include "catalog/settings.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/dependencies.h"
#include "fragment/leaves.h"
#include "fragment/outbox.h"
#include "fragment/update.h"
#include "refresh/choice.h"
#include "refresh/delta/delta.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/netter.h"
#include "refresh/shards/lines.h"
#include "refresh/stages/storage.h"
#include "refresh/stages/vacated.h"

#define CHUNK_SIZE (64 * 1024)

typedef struct Update
{
	const DtFragmentRequest *request;
	DtRun *run;
	DtOutboxPosition latest;
	void (*send)(const char *lines, void *arg);
	void *arg;

	/* Rows on their way to the caller, or else to the outbox. */
	bool sends_rows;
	bool has_advanced;
	TupleDesc changes_desc;
	FmgrInfo *outputs;
	StringInfoData chunk;
} Update;

static void
enter_settings(const char *time_zone, DtSavedUser *saved)
{
	DtSavedUser inner;

	dt_settings_enter_as_owner(InvalidOid, saved);
	dt_settings_enter_canonical(&inner); /* left along with the outer level */
	dt_settings_apply("row_security", "on");
	dt_settings_apply("gin_fuzzy_search_limit", "0");
	dt_settings_apply(DT_STALENESS_SETTING, "off");
	if (time_zone != NULL)
		dt_settings_apply("TimeZone", time_zone);
}

static Query *
analyze(const char *sql)
{
	List *statements = pg_parse_query(sql);
	Query *query = NULL;

	if (list_length(statements) == 1 && IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		query = parse_analyze_fixedparams(linitial(statements), sql, NULL, 0, NULL);
	if (query == NULL || query->commandType != CMD_SELECT)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query of a fragment must be one SELECT"));
	dt_binding_check(query);
	dt_leaves_adapt(query);
	return query;
}

static const char *
find_obstacle(const DtPlan *plan)
{
	if (plan->obstacle != NULL)
		return plan->obstacle;
	if (plan->tree == NULL || plan->untracked || plan->reads_clock || plan->sources == NIL ||
		plan->dependencies->reads_settings)
		return "The query's rows do not follow from those of tables alone.";

	/* Others' capture will not do: this privilege is all that a role needs to use the disk. */
	foreach_ptr(DtSource, source, plan->sources)
		if (!source->is_granted &&
			pg_class_aclcheck(source->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
			return psprintf("The role lacks the TRIGGER privilege on table \"%s\".",
							get_rel_name(source->relid));
	return NULL;
}

DtPlan *
dt_fragment_compile(const char *query, const char *time_zone, const char **obstacle)
{
	DtSavedUser user;
	DtPlan *plan;

	enter_settings(time_zone, &user);
	plan = dt_compile(analyze(query), DT_MODE_ADAPTIVE);
	*obstacle = find_obstacle(plan);

	/* A dynamic table records these settings, but here the shard's own apply. */
	plan->fingerprint = dt_digest_string(plan->fingerprint, nodeToString(dt_settings_record()));
	dt_settings_leave(&user);
	return *obstacle == NULL ? plan : NULL;
}

void
dt_fragment_prepare(DtFragmentRequest *request, DtKeptFragment *fragment, DtPlan *plan)
{
	request->fragment = fragment;
	request->plan = plan;
	request->feed = dt_capture_prepare(fragment->relid, plan->sources);
	if (plan->fingerprint == dt_state_load(fragment->relid)->fingerprint)
		(void) dt_stages_widen(fragment->relid, plan->tree);
}

/* Printing */

static void
begin_rows(Update *update)
{
	List *columns = NIL;

	foreach_node(TargetEntry, column, update->run->plan->query->targetList)
		if (!column->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(1, column));
	update->changes_desc = dt_builder_changes_desc(columns);
	update->outputs = palloc(list_length(columns) * sizeof(FmgrInfo));
	foreach_node(Var, column, columns)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(column->vartype, &function, &is_varlena);
		fmgr_info(function, &update->outputs[foreach_current_index(column)]);
	}
	initStringInfo(&update->chunk);
}

static void
flush_rows(Update *update)
{
	Oid relid = update->request->fragment->relid;

	if (update->chunk.len == 0)
		return;
	if (update->sends_rows)
		update->send(update->chunk.data, update->arg);
	else
	{
		if (!update->has_advanced)
			update->latest = dt_outbox_advance(relid, update->latest);
		update->has_advanced = true;
		dt_outbox_add(relid, update->latest, update->chunk.data);
	}
	resetStringInfo(&update->chunk);
}

static void
print_row(Update *update, Datum *values, const bool *nulls, int64 weight)
{
	char number[MAXINT8LEN + 1];

	pg_lltoa(weight, number);
	dt_line_begin(&update->chunk, DT_LINE_ROW);
	dt_line_add(&update->chunk, number);
	for (int i = 0; i < update->changes_desc->natts - 1; i++)
		dt_line_add(&update->chunk,
					nulls[i] ? NULL : OutputFunctionCall(&update->outputs[i], values[i]));
	dt_line_end(&update->chunk);
	if (update->chunk.len >= CHUNK_SIZE)
		flush_rows(update);
}

static void
print_change(DtChange *change, void *update)
{
	print_row(update, change->values, change->nulls, change->weight);
}

static void
print_present_row(Datum *values, bool *nulls, void *update)
{
	print_row(update, values, nulls, 1);
}

/* "reason" is NULL if changes follow. */
static void
send_header(Update *update, const char *reason)
{
	StringInfo line = makeStringInfo();

	dt_line_begin(line, reason != NULL ? DT_LINE_WHOLE : DT_LINE_CHANGES);
	dt_line_add(line, dt_outbox_print(update->latest));
	if (reason != NULL)
		dt_line_add(line, reason);
	dt_line_end(line);
	update->send(line->data, update->arg);
}

static void
send_whole(Update *update, const char *reason)
{
	bool as_written = update->request->method == DT_FRAGMENT_AS_WRITTEN;

	send_header(update, reason);
	update->sends_rows = true;
	dt_execute_whole(as_written ? copyObject(update->run->plan->query) :
								  dt_run_result_query(update->run),
					 (DtSink){print_present_row, update});
	flush_rows(update);
}

/* Updating */

static void
apply_changes(Update *update)
{
	DtNetter *netter = dt_netter_create(update->changes_desc, NULL);

	dt_delta_compute(update->run, dt_netter_changes_sink(netter));
	dt_netter_drain(netter, print_change, update);
	flush_rows(update);
}

/* No earlier position leads to the rows that follow. */
static void
empty_outbox(Update *update)
{
	Oid relid = update->request->fragment->relid;

	dt_outbox_forget(relid);
	update->latest = dt_outbox_advance(relid, update->latest);
}

static DtChoice
choose(Update *update, DtState *state)
{
	const DtFragmentRequest *request = update->request;
	DtSituation situation = {&(DtDefinition){.refresh_mode = DT_MODE_INCREMENTAL}, update->run};
	DtChoice choice;

	situation.lost_changes =
		dt_vacated_open_feed(request->feed, request->plan, state, &update->run->vacated);
	situation.force_full = request->position != NULL &&
						   strcmp(request->position, DT_POSITION_REBUILD) == 0;
	dt_run_set_changes(update->run, situation.lost_changes == NULL ? request->feed : NULL, NIL);
	if (request->method != DT_FRAGMENT_BY_CHANGES)
		return (DtChoice){DT_ACTION_FULL, "the changes raised an error"};
	if (!state->initialized)
		return (DtChoice){DT_ACTION_REINITIALIZE, "it had no record of the query"};
	choice = dt_choice_make(&situation);

	/* The caller may want all rows, which come from the stages. */
	if (choice.action == DT_ACTION_NO_DATA && !dt_stages_attach(update->run))
		return (DtChoice){DT_ACTION_REINITIALIZE, "intermediate results were lost"};
	return choice;
}

static void
store_state(const DtFragmentRequest *request, DtState *state)
{
	dt_capture_advance(request->feed, state);
	state->initialized = true;
	state->fingerprint = request->plan->fingerprint;
	state->rebuild_reason = request->method == DT_FRAGMENT_AS_WRITTEN ?
								pstrdup("a stage raised an error") :
								NULL;
	dt_state_store(state);
	dt_capture_prune(request->feed);
}

/* Prunes the outbox as far as the caller lets us.  Returns why it cannot serve, or NULL. */
static const char *
open_outbox(Update *update, DtOutboxPosition since)
{
	DtKeptFragment *fragment = update->request->fragment;
	DtOutboxSurvey survey = dt_outbox_survey(fragment->relid, since);

	update->latest = survey.latest;
	if (survey.has_position && update->request->is_committed &&
		since.number > fragment->acknowledged)
	{
		dt_outbox_prune(fragment->relid, since);
		fragment->acknowledged = since.number;
		dt_fragments_store(fragment);
		survey = dt_outbox_survey(fragment->relid, since);
	}
	if (survey.size > dt_limit_bytes())
	{
		empty_outbox(update);
		return "the changes that it had sent before exceeded dynamic_table.max_log_size";
	}
	return survey.has_position ? NULL :
								 "it did not know the position, as after a failover or a restore";
}

void
dt_fragment_update(const DtFragmentRequest *request, void (*send)(const char *lines, void *arg),
				   void *arg)
{
	Oid relid = request->fragment->relid;
	DtState *state = dt_state_load(relid);
	DtOutboxPosition since = dt_outbox_parse(request->position);
	Update update = {request, dt_run_init(request->plan, state), .send = send, .arg = arg};
	DtSavedUser user;
	const char *reason;
	DtChoice choice;

	enter_settings(request->fragment->time_zone, &user);
	begin_rows(&update);
	choice = choose(&update, state);
	reason = open_outbox(&update, since);
	if (choice.action == DT_ACTION_INCREMENTAL)
		apply_changes(&update);
	else if (choice.action != DT_ACTION_NO_DATA)
	{
		reason = choice.reason;
		empty_outbox(&update);
		if (request->method == DT_FRAGMENT_AS_WRITTEN)
			dt_stages_drop(relid);
		else
			dt_stages_rebuild(update.run, false);
	}

	if (reason != NULL)
		send_whole(&update, reason);
	else
	{
		send_header(&update, NULL);
		dt_outbox_read(relid, since, send, arg);
	}

	/* An idle shard writes nothing. */
	if (choice.action == DT_ACTION_NO_DATA && !dt_capture_has_events(request->feed))
		dt_capture_recheck(request->feed);
	else
		store_state(request, state);
	dt_settings_leave(&user);
}
