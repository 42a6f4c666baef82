/*
 * fetch.c
 *		Fetch the changes to a table's fragments from all its shards at once.
 *
 * A part's position commits with its rows.  The shard hears of that only at the next fetch, and
 * keeps the changes until then.  It sends all rows for a position that it does not know, so
 * nothing rests on what it has kept.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/shards/answers.h"
#include "refresh/shards/lines.h"
#include "refresh/shards/merge.h"
#include "refresh/shards/release.h"
#include "refresh/shards/shards.h"

typedef struct Fetch
{
	DtShardReader *reader;
	List *rebuilding;		/* DtShards that are to compute their parts anew */
	const DtShard *merging; /* whose changes are being merged, if those are not all its rows */
	DtFetched result;
	bool has_continued; /* some part had rows here already */
	bool has_started;	/* and some had none */
} Fetch;

/* The merging of one shard's answer. */
typedef struct Progress
{
	Fetch *fetch;
	DtShardParts *shard;
	int nparts;					/* that have begun */
	const DtFragment *fragment; /* of the last of those */
	DtMerge *merge;
} Progress;

static void
begin_part(Progress *progress, bool is_whole, const char **cursor)
{
	Fetch *fetch = progress->fetch;
	DtPart *part = list_nth(progress->shard->parts, progress->nparts++);
	Oid copy = list_nth_oid(fetch->reader->plan->copies, part->fragment->number - 1);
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

	if (progress->merge != NULL)
		dt_merge_end(progress->merge);
	progress->fragment = part->fragment;
	fetch->merging = is_whole ? NULL : &part->shard;
	progress->merge = dt_merge_begin(copy,
									 part->key,
									 !is_whole ? DT_MERGE_CHANGES :
									 has_rows  ? DT_MERGE_WHOLE :
												 DT_MERGE_FIRST,
									 list_nth(fetch->result.changes, part->fragment->number - 1));
}

static void
merge_lines(const char *lines, void *arg)
{
	Progress *progress = arg;
	char tag;

	while ((tag = dt_line_next(&lines)) != 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (tag == DT_LINE_ROW && progress->merge != NULL)
			dt_merge_add(progress->merge, progress->fragment, &lines);
		else if ((tag == DT_LINE_CHANGES || tag == DT_LINE_WHOLE) &&
				 progress->nparts < list_length(progress->shard->parts))
			begin_part(progress, tag == DT_LINE_WHOLE, &lines);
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
merge_answer(Fetch *fetch, DtShardParts *shard, DtAnswer *answer)
{
	Progress progress = {fetch, shard};
	ErrorContextCallback context = {error_context_stack,
									describe_merge,
									unconstify(char *, shard->call.shard.name)};

	error_context_stack = &context;
	dt_answer_read(answer, merge_lines, &progress);
	if (progress.nparts < list_length(shard->parts))
		dt_line_reject();
	dt_merge_end(progress.merge);
	fetch->merging = NULL;
	error_context_stack = context.previous;
}

/* As when a partition is detached, or a shard has moved. */
static void
remove_parts(Fetch *fetch, List *former)
{
	foreach_ptr(DtPart, part, former)
		foreach_oid(copy, fetch->reader->plan->copies)
			if (copy == part->copy)
				dt_merge_end(
					dt_merge_begin(copy,
								   part->key,
								   DT_MERGE_WHOLE,
								   list_nth(fetch->result.changes, foreach_current_index(copy))));
	dt_release_at_commit(fetch->reader->relid, former);
}

static void
fetch_and_merge(void *arg)
{
	Fetch *fetch = arg;
	List *former;
	List *parts = dt_answers_parts(fetch->reader, fetch->rebuilding, &former);
	List *shards = dt_parts_by_shard(parts);
	bool has_changed = dt_split_has_moved(fetch->reader->plan->split);
	char *path = pstrdup(namespace_search_path);
	List *answers;
	DtSavedUser settings;

	foreach_ptr(DtPart, part, parts)
		has_changed |= part->id == 0;
	if (has_changed)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the shards of dynamic table \"%s\" changed during its refresh",
					   get_rel_name(fetch->reader->relid)));
	answers = dt_answers_get(fetch->reader, shards);

	/* A domain's constraints may need the table's path.  The shard has qualified its names. */
	dt_settings_enter_canonical(&settings);
	dt_settings_apply("search_path", path);
	foreach_ptr(DtShardParts, shard, shards)
		merge_answer(fetch, shard, list_nth(answers, foreach_current_index(shard)));
	dt_settings_leave(&settings);
	remove_parts(fetch, former);
	dt_parts_store(fetch->reader->relid, parts);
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
					   get_rel_name(fetch->reader->relid)),
				errdetail_internal("%s", error->message));
	foreach_ptr(DtRows, changes, fetch->result.changes)
		dt_rows_clear(changes);
	dt_answers_discard(fetch->reader);
	fetch->rebuilding = lappend(fetch->rebuilding, unconstify(DtShard *, shard));
	fetch->merging = NULL;
	fetch->result.resent =
		psprintf("shard \"%s\" sent all its rows, because its changes could not be applied",
				 shard->name);
}

DtFetched
dt_shards_fetch(DtShardReader *reader, const DtState *state)
{
	const DtPlan *plan = reader->plan;
	Fetch fetch = {reader};
	ErrorData *error;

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
