/*
 * dropped.c
 *		Count and list the rows that a table drops under ON_ERROR = DROP_ROW.
 *
 * They are stored nowhere.  The compiler gives a query for each reason to drop a row, and the
 * count follows those queries' changes.  Most of them are "implied", and are left alone unless the
 * refresh has caught an error.  An implied one has no stages until it has had rows.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonb.h"

#include "base/attempt.h"
#include "compat.h"
#include "compiler/errors/guard.h"
#include "compiler/errors/unguarded.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/tree/markers.h"
#include "history/alert.h"
#include "history/violations.h"
#include "refresh/delta/delta.h"
#include "refresh/dropped.h"
#include "refresh/rows/catch.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/storage.h"

/* As the digest of a count, says that the next refresh must count anew. */
#define NOT_FOLLOWED 0

struct DtDropped
{
	DtRun *run;
	DtHistoryEntry *entry;
	bool has_region;
	DtViolations before;

	uint64 digest;
	int64 count;
	int64 found;	   /* rows that have come */
	bool read_sources; /* in full */
};

/* The count of one DtDroppedRows, or of its changes. */
typedef struct Tally
{
	DtRun *run;
	int64 count;
	int64 found;
} Tally;

DtDropped *
dt_dropped_begin(const DtDefinition *definition, DtRun *run, DtHistoryEntry *entry)
{
	DtDropped *dropped;

	if (!definition->drops_rows || entry->action == DT_ACTION_NO_DATA)
		return NULL;
	dropped = palloc0(sizeof(DtDropped));
	dropped->run = run;
	dropped->entry = entry;
	dropped->has_region = definition->frozen.text != NULL;
	(void) dt_violations_load(definition->relid, DT_ON_ERROR, &dropped->before);
	dropped->digest = run->plan->fingerprint;
	foreach_ptr(DtDroppedRows, rows, run->plan->dropped)
		dropped->digest = hash_combine64(dropped->digest, rows->plan->fingerprint);
	dt_catch_forget();
	return dropped;
}

DtRun *
dt_dropped_unguarded_run(DtDropped *dropped, bool incremental)
{
	DtUnguarded *unguarded = dropped != NULL ? dropped->run->plan->unguarded : NULL;

	/* A recompute would meet the rows that were dropped before. */
	if (unguarded == NULL ||
		(dropped->before.dropped > 0 && (!incremental || unguarded->assumes_none_dropped)))
		return NULL;
	return dt_run_instead(dropped->run, unguarded->plan);
}

/* Counting */

static void
count_row(Datum *values, bool *nulls, void *tally)
{
	((Tally *) tally)->count++;
}

static void
count_change(DtChange *change, void *arg)
{
	Tally *tally = arg;

	tally->count += change->weight;
	tally->found += Max(change->weight, 0);
}

static void
count_changes(void *arg)
{
	Tally *tally = arg;
	DtOp *root = tally->run->plan->tree->root;
	DtNetter *netter = dt_netter_create(dt_builder_changes_desc(dt_op_change_columns(root)), NULL);

	dt_delta_compute(tally->run, dt_netter_changes_sink(netter));
	dt_netter_drain(netter, count_change, tally);
}

static void
count_with_stages(void *arg)
{
	Tally *tally = arg;

	dt_stages_rebuild(tally->run, false);
	dt_execute_whole(dt_run_result_query(tally->run), (DtSink){count_row, tally});
}

static bool
needs_stages(const DtPlan *plan)
{
	return plan->tree != NULL && plan->tree->stages != NIL;
}

/* Adds the changes to such rows.  Returns false if that cannot be done. */
static bool
follow(DtDropped *dropped, DtRun *run)
{
	DtTree *tree = run->plan->tree;
	Tally tally = {run};

	if (tree == NULL || dt_clock_cause_to_recompute(run->ticks, tree->root) != NULL ||
		dt_clock_cause_to_rebuild(run->ticks, tree) != NULL || !dt_stages_attach(run) ||
		dt_attempt_unless_transient(count_changes, &tally) != NULL)
		return false;
	dropped->count += tally.count;
	dropped->found += tally.found;
	return true;
}

/* Adds all such rows.  "expected" says that there is no point in looking before filling stages. */
static void
count_all(DtDropped *dropped, DtRun *run, bool expected)
{
	Tally tally = {run};
	bool staged = expected && needs_stages(run->plan) &&
				  dt_attempt_unless_transient(count_with_stages, &tally) == NULL;

	if (!staged)
	{
		tally.count = 0;
		dt_execute_whole(copyObject(run->plan->query), (DtSink){count_row, &tally});
	}
	dropped->read_sources = true;
	if (!expected && tally.count > 0 && needs_stages(run->plan))
	{
		count_all(dropped, run, true);
		return;
	}
	if (tally.count > 0 && !staged && (run->plan->tree == NULL || needs_stages(run->plan)))
		dropped->digest = NOT_FOLLOWED;
	dropped->count += tally.count;
}

/* A frozen region keeps rows from the main query, so nothing is implied then. */
static bool
is_implied(DtDropped *dropped, DtDroppedRows *rows)
{
	return rows->implied && !dropped->has_region;
}

/* "suspects" are those that can have rows. */
static void
count_anew(DtDropped *dropped, List *suspects)
{
	dt_stages_drop_auxiliary(dropped->run->state->relid);
	dropped->count = dropped->found = 0;
	foreach_ptr(DtDroppedRows, rows, suspects)
		count_all(dropped, dt_run_beside(dropped->run, rows->plan), !is_implied(dropped, rows));
}

/* Returns false if they must be counted anew. */
static bool
follow_all(DtDropped *dropped, List *suspects)
{
	Oid relid = dropped->run->state->relid;

	if (dropped->before.digest != dropped->digest)
		return false;
	dropped->count = dropped->before.dropped;
	foreach_ptr(DtDroppedRows, rows, dropped->run->plan->dropped)
	{
		bool has_stages = needs_stages(rows->plan) && dt_stages_exist(relid, rows->plan);
		DtRun *run;

		if (!has_stages && !list_member_ptr(suspects, rows))
			continue;
		run = dt_run_beside(dropped->run, rows->plan);
		if (is_implied(dropped, rows) && !has_stages &&
			(rows->plan->tree == NULL || needs_stages(rows->plan)))
			count_all(dropped, run, true);
		else if (!follow(dropped, run))
			return false;
	}
	return true;
}

/* Another check may have rejected such a row first.  Only stages make it costly to look. */
static bool
may_have_failed(DtDroppedRows *rows)
{
	return dt_catch_has_caught(rows->tag) ||
		   (dt_catch_has_caught_any() && !needs_stages(rows->plan));
}

void
dt_dropped_finish(DtDropped *dropped)
{
	DtHistoryEntry *entry = dropped->entry;
	bool incremental = entry->action == DT_ACTION_INCREMENTAL || entry->action == DT_ACTION_NO_DATA;
	List *all = dropped->run->plan->dropped;
	DtViolations after = dropped->before;
	List *suspects = NIL;
	int64 found;

	foreach_ptr(DtDroppedRows, rows, all)
		if (!is_implied(dropped, rows) || may_have_failed(rows))
			suspects = lappend(suspects, rows);
	if (!incremental)
		count_anew(dropped, suspects);
	else if (!follow_all(dropped, suspects))
		count_anew(dropped, all);
	if (incremental && dropped->read_sources)
		entry->action_reason = psprintf("%s%sthe dropped rows were counted from the sources",
										entry->action_reason != NULL ? entry->action_reason : "",
										entry->action_reason != NULL ? "; " : "");

	/* Where rows were counted anew, those that are new show only in the sum. */
	found = Max(dropped->found, dropped->count - after.dropped);
	after.digest = dropped->digest;
	after.dropped = Max(dropped->count, 0);
	if (found > 0)
	{
		after.total += found;
		after.last_found = entry->data_timestamp;
		dt_alert_violation(entry->relid, DT_ON_ERROR, found);
	}
	if (memcmp(&after, &dropped->before, sizeof(after)) != 0)
		dt_violations_store(entry->relid, DT_ON_ERROR, &after);
}

/* Listing */

typedef struct Listing
{
	DtDroppedRows *rows;
	DtSink sink;
} Listing;

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *string, size_t length)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = unconstify(char *, string);
	value.val.string.len = (int) length;
	(void) pushJsonbValue(state, token, &value);
}

static Datum
describe_error(const char *sqlstate, const char *message)
{
	JsonbParseState *state = NULL;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	push_string(&state, WJB_KEY, "metadata$error", strlen("metadata$error"));
	push_string(&state, WJB_VALUE, message, strlen(message));
	push_string(&state, WJB_KEY, "metadata$sqlstate", strlen("metadata$sqlstate"));
	push_string(&state, WJB_VALUE, sqlstate, DT_SQLSTATE_LENGTH);
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

static void
list_row(Datum *values, bool *nulls, void *arg)
{
	Listing *listing = arg;
	Datum result[2] = {CStringGetTextDatum(DT_ON_ERROR)};
	bool absent[2] = {0};
	char *error;

	/* A volatile function need not fail twice. */
	if (nulls[0])
		return;
	error = TextDatumGetCString(values[0]);
	if (listing->rows->hidden)
		result[1] = describe_error(error, "the error was raised within a security barrier view");
	else
		result[1] = DirectFunctionCall2(jsonb_concat,
										values[1],
										describe_error(error, error + DT_SQLSTATE_LENGTH));
	listing->sink.put(result, absent, listing->sink.arg);
}

void
dt_dropped_list(const DtDefinition *definition, Query *query, DtInstant instant, DtSink sink)
{
	List *all = dt_compile_dropped_rows(definition, query);

	foreach_ptr(DtDroppedRows, rows, all)
		dt_execute_whole((Query *) dt_clock_bind((Node *) rows->query, instant),
						 (DtSink){list_row, &(Listing){rows, sink}});
}

void
dt_dropped_add_hint(const DtDefinition *definition, ErrorData *error)
{
	/* One that names a table is from a constraint or an expectation. */
	if (error->hint != NULL || error->table_name != NULL ||
		!dt_catch_is_data_error(error->sqlerrcode) ||
		error->sqlerrcode == ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE ||
		error->sqlerrcode == ERRCODE_INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)
		return;
	error->hint = definition->drops_rows ?
					  "ON_ERROR = DROP_ROW does not cover this error: it does not come from an "
					  "expression of one row, or it comes from a value that is computed once." :
					  "To set bad rows aside instead, use ON_ERROR = DROP_ROW.";
}
