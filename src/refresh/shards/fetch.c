/*
 * fetch.c
 *		Fetch the changes to a table's fragments from all its shards at once.
 *
 * A part's position commits with its rows.  The shard hears of that only at the next fetch, and
 * keeps the changes until then.  It sends all rows for a position that it does not know, so
 * nothing rests on what it has kept.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/shards/lines.h"
#include "refresh/shards/merge.h"
#include "refresh/shards/release.h"
#include "refresh/shards/shards.h"

typedef struct Fetch
{
	Oid relid;
	const DtPlan *plan;
	bool force_full;
	List *rebuilding;		/* DtShards that are to compute their parts anew */
	const DtShard *merging; /* whose changes are being merged, if those are not all its rows */
	DtFetched result;
	bool has_continued; /* some part had rows here already */
	bool has_started;	/* and some had none */
} Fetch;

/* The answer of one shard.  It is stored first, since the shard holds locks while it sends. */
typedef struct Answer
{
	Fetch *fetch;
	DtShardParts *shard;
	Tuplestorestate *values;
	TupleDesc desc;
	int nparts; /* that have begun */
	DtMerge *merge;
} Answer;

static Oid
copy_of(const Fetch *fetch, const DtPart *part)
{
	return list_nth_oid(fetch->plan->copies, part->fragment->number - 1);
}

static const char *
position_of(const DtPart *part)
{
	return part->position;
}

static const char *
committed_position_of(const DtPart *part)
{
	return part->is_committed ? part->position : NULL;
}

static void
store_value(DtShardCall *call, const char *lines)
{
	Answer *answer = call->arg;
	Datum value = CStringGetTextDatum(lines);
	bool isnull = false;

	tuplestore_putvalues(answer->values, answer->desc, &value, &isnull);
	pfree(DatumGetPointer(value));
}

static void
make_call(Fetch *fetch, DtShardParts *shard, int nshards)
{
	Answer *answer = palloc0(sizeof(Answer));
	StringInfo sql = makeStringInfo();

	answer->fetch = fetch;
	answer->shard = shard;
	answer->values = tuplestore_begin_heap(false, false, Max(work_mem / nshards, 64));
	answer->desc = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(answer->desc, 1, "lines", TEXTOID, -1, 0);

	appendStringInfoString(sql, "SELECT * FROM dynamic_table.fetch_fragments(");
	dt_parts_append_array(sql, shard->parts, dt_part_name);
	appendStringInfoString(sql, ", ");
	dt_parts_append_array(sql, shard->parts, position_of);
	appendStringInfoString(sql, ", ");
	dt_parts_append_array(sql, shard->parts, committed_position_of);
	appendStringInfoChar(sql, ')');
	shard->call.sql = sql->data;
	shard->call.receive = store_value;
	shard->call.arg = answer;
}

static void
begin_part(Answer *answer, bool is_whole, const char **cursor)
{
	Fetch *fetch = answer->fetch;
	DtPart *part = list_nth(answer->shard->parts, answer->nparts++);
	Oid copy = copy_of(fetch, part);
	char *position = dt_line_field(cursor);
	char *reason = is_whole ? dt_line_field(cursor) : NULL;
	bool has_rows = part->copy == copy;
	bool has_position = part->position != NULL && strcmp(part->position, DT_POSITION_REBUILD) != 0;

	if (position == NULL || (is_whole ? reason == NULL : !has_position))
		dt_line_reject();
	if (is_whole && has_rows && fetch->result.resent == NULL)
		fetch->result.resent =
			psprintf("shard \"%s\" sent all its rows, because %s", part->shard.name, reason);
	fetch->has_continued |= has_rows;
	fetch->has_started |= !has_rows;
	part->position = position;
	part->copy = copy;

	if (answer->merge != NULL)
		dt_merge_end(answer->merge);
	fetch->merging = is_whole ? NULL : &part->shard;
	answer->merge = dt_merge_begin(copy,
								   part->key,
								   !is_whole ? DT_MERGE_CHANGES :
								   has_rows	 ? DT_MERGE_WHOLE :
											   DT_MERGE_FIRST,
								   list_nth(fetch->result.changes, part->fragment->number - 1));
}

static void
merge_lines(Answer *answer, const char *lines)
{
	char tag;

	while ((tag = dt_line_next(&lines)) != 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (tag == DT_LINE_ROW && answer->merge != NULL)
			dt_merge_add(answer->merge, &lines);
		else if ((tag == DT_LINE_CHANGES || tag == DT_LINE_WHOLE) &&
				 answer->nparts < list_length(answer->shard->parts))
			begin_part(answer, tag == DT_LINE_WHOLE, &lines);
		else
			dt_line_reject();
	}
}

static void
describe_merge(void *name)
{
	errcontext("reading the rows from shard \"%s\"", (char *) name);
}

static void
merge_answer(Answer *answer)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(answer->desc, &TTSOpsMinimalTuple);
	ErrorContextCallback context = {error_context_stack,
									describe_merge,
									unconstify(char *, answer->shard->call.shard.name)};

	error_context_stack = &context;
	while (tuplestore_gettupleslot(answer->values, true, false, slot))
	{
		bool isnull;
		char *lines = TextDatumGetCString(slot_getattr(slot, 1, &isnull));

		merge_lines(answer, lines);
		pfree(lines);
	}
	if (answer->nparts < list_length(answer->shard->parts))
		dt_line_reject();
	dt_merge_end(answer->merge);
	answer->fetch->merging = NULL;
	error_context_stack = context.previous;
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(answer->values);
}

/* As when a partition is detached, or a shard has moved. */
static void
remove_parts(Fetch *fetch, List *former)
{
	foreach_ptr(DtPart, part, former)
		foreach_oid(copy, fetch->plan->copies)
			if (copy == part->copy)
				dt_merge_end(
					dt_merge_begin(copy,
								   part->key,
								   DT_MERGE_WHOLE,
								   list_nth(fetch->result.changes, foreach_current_index(copy))));
	dt_release_at_commit(fetch->relid, former);
}

static bool
is_rebuilding(const Fetch *fetch, const DtShard *wanted)
{
	foreach_ptr(DtShard, shard, fetch->rebuilding)
		if (dt_shard_equal(shard, wanted))
			return true;
	return fetch->force_full;
}

static void
fetch_and_merge(void *arg)
{
	Fetch *fetch = arg;
	List *former;
	List *parts = dt_parts_match(fetch->relid, fetch->plan->split, &former);
	List *shards = dt_parts_by_shard(parts);
	bool has_changed = dt_split_has_moved(fetch->plan->split);
	DtSavedUser settings;

	foreach_ptr(DtPart, part, parts)
	{
		has_changed |= part->id == 0;
		if (is_rebuilding(fetch, &part->shard))
			part->position = DT_POSITION_REBUILD;
		else if (part->copy != copy_of(fetch, part))
			part->position = NULL;
	}
	if (has_changed)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the shards of dynamic table \"%s\" changed during its refresh",
					   get_rel_name(fetch->relid)));
	foreach_ptr(DtShardParts, shard, shards)
		make_call(fetch, shard, list_length(shards));
	dt_engine_run(shards);
	foreach_ptr(DtShardCall, call, shards)
		if (call->sqlerrcode != 0)
			dt_engine_raise(call);

	dt_settings_enter_canonical(&settings);
	foreach_ptr(DtShardCall, call, shards)
		merge_answer(call->arg);
	dt_settings_leave(&settings);
	remove_parts(fetch, former);
	dt_parts_store(fetch->relid, parts);
}

/*
 * Changes can hold a value that no column here accepts, though the shard no longer has it.  So
 * only the shard's present rows can tell whether to fail.
 */
static void
start_over(Fetch *fetch, ErrorData *error)
{
	const DtShard *shard = fetch->merging;
	bool is_inconsistent = error->sqlerrcode == DT_ERRCODE_CHECK_FAILED;

	if (shard == NULL || (dt_attempt_is_transient(error) && !is_inconsistent))
		ReThrowError(error);
	if (is_inconsistent)
		ereport(WARNING,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("dynamic table \"%s\" failed a consistency check and is being rebuilt",
					   get_rel_name(fetch->relid)),
				errdetail_internal("%s", error->message));
	foreach_ptr(DtRows, changes, fetch->result.changes)
		dt_rows_clear(changes);
	fetch->rebuilding = lappend(fetch->rebuilding, unconstify(DtShard *, shard));
	fetch->merging = NULL;
	fetch->result.resent =
		psprintf("shard \"%s\" sent all its rows, because its changes could not be applied",
				 shard->name);
}

DtFetched
dt_shards_fetch(const DtState *state, const DtPlan *plan, bool force_full)
{
	Fetch fetch = {state->relid, plan, force_full};
	ErrorData *error;

	if (plan->copies == NIL)
		return fetch.result;
	foreach_oid(copy, plan->copies)
		fetch.result.changes = lappend(fetch.result.changes, dt_merge_create_changes(copy));

	while ((error = dt_attempt(fetch_and_merge, &fetch)) != NULL)
		start_over(&fetch, error);

	if (fetch.has_started && !fetch.has_continued)
		fetch.result.resent = "the queries on its shards have changed";
	if (state->fingerprint != plan->fingerprint)
		foreach_oid(copy, plan->copies)
			dt_merge_index(copy, plan->tree);
	return fetch.result;
}
