/*
 * preview.c
 *		Work out what a refresh would write to a dynamic table now, without writing.
 *
 * This is a refresh whose writes go to overlays: the same rules compute the same
 * changes, and frozen rows and expectations filter them in the same way.  Where a
 * refresh would rebuild, repair or wait, the query is run and compared with the table.
 *
 * The work is first tried for only the rows that meet the reader's conditions.  Moving
 * those can have an expression of the query meet a row that it otherwise would not, so
 * an error there counts for nothing: all is done again without them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/locking.h"
#include "binding/binding.h"
#include "binding/coerce.h"
#include "binding/source_locks.h"
#include "capture/position.h"
#include "catalog/custom_settings.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/dependencies.h"
#include "fresh/conditions.h"
#include "fresh/keys.h"
#include "fresh/preview.h"
#include "history/activity.h"
#include "refresh/apply/locator.h"
#include "refresh/choice.h"
#include "refresh/delta/delta.h"
#include "refresh/duplicates.h"
#include "refresh/plan_cache.h"
#include "refresh/redact.h"
#include "refresh/watermark.h"

/* One table's preview, and those of the tables upstream that it needs. */
typedef struct Read
{
	Oid reader;
	DtPreviewMode mode;
	DtOverlay *overlay;	   /* the result */
	bool in_mid_statement; /* this transaction's buffered changes may not match the snapshot */
	TimestampTz instant;
	MemoryContext context; /* for all but the result */
	List *tables;		   /* Works, upstream first */
	List *inputs;		   /* of all those */
	List *conditions;	   /* of the scan, as far as they are relied on */
	bool reads_watermark;  /* one of their queries does, so all work theirs out */

	/* Of the table being worked on. */
	char *name;
	bool redacts; /* the reader does not own it */
	DtRun *run;	  /* while it follows changes, so that its stages may have overlays */

	struct Read *outer; /* that called the function which does this read, or NULL */
} Read;

typedef struct Work
{
	Read *read;
	Oid relid;
	DtDefinition *definition;
	const DtPlan *plan;
	DtOverlay *overlay;
	DtPartial wanted;
	DtState *state; /* NULL if the snapshot is older than the table */
	List *upstream;
	DtWatermarkStep *watermark; /* NULL unless it was worked out */
	DtHistoryEntry entry;
	DtRun *run;
	DtPreview preview;
} Work;

/*
 * The innermost read in progress.  A function that the query calls must see the tables
 * upstream as the query does, and PostgreSQL hands neither it nor the planner's hooks
 * the query's environment.  So scans find their overlays here; no write depends on it.
 */
static Read *current_read = NULL;

bool
dt_preview_in_progress(void)
{
	return current_read != NULL;
}

static List *
append_if_complete(List *overlays, DtOverlay *overlay)
{
	return overlay != NULL && overlay->complete ? lappend(overlays, overlay) : overlays;
}

/* Innermost first. */
static List *
complete_overlays(void)
{
	List *overlays = NIL;

	for (Read *read = current_read; read != NULL; read = read->outer)
	{
		DtTree *tree = read->run != NULL ? read->run->plan->tree : NULL;

		foreach_ptr(Work, table, read->tables)
			overlays = append_if_complete(overlays, table->overlay);
		for (int i = 0; tree != NULL && i < list_length(tree->stages); i++)
			overlays = append_if_complete(overlays, read->run->stages[i].overlay);
	}
	return overlays;
}

DtOverlay *
dt_preview_find_overlay(Oid relid)
{
	List *overlays = complete_overlays();
	DtOverlay *found = NULL;

	foreach_ptr(DtOverlay, overlay, overlays)
		if (found == NULL && overlay->relid == relid)
			found = overlay;
	list_free(overlays);
	return found;
}

static void
set_current_table(Read *read, Oid relid)
{
	read->name = get_rel_name(relid);
	read->redacts = dt_redact_is_needed(relid, read->reader);
}

static void
become_owner(Work *work, DtSavedUser *user)
{
	set_current_table(work->read, work->relid);
	dt_settings_enter(work->definition, user);
	if (work->read->redacts)
		dt_settings_silence();
}

/* SUSPEND holds rows back, and only a role that could refresh the table may look past it. */
static bool
is_withheld(Oid relid, Oid reader)
{
	DtDefinition *definition = dt_definition_load(relid);

	return definition != NULL && definition->suspended &&
		   !dt_privilege_held(relid, reader, DT_PRIVILEGE_OPERATE);
}

static bool
needs_preparing(Read *read, Oid input)
{
	foreach_ptr(Work, table, read->tables)
		if (table->relid == input)
			return false;
	return dt_preview_find_overlay(input) == NULL && !is_withheld(input, read->reader);
}

/* All that the queries of the table and of those upstream are known to read. */
static List *
find_locks(void *arg)
{
	Read *read = arg;
	List *tables = list_make1_oid(read->overlay->relid);
	List *locks = NIL;

	for (int i = 0; i < list_length(tables); i++)
	{
		Oid relid = list_nth_oid(tables, i);
		DtCachedPlan *cached = dt_plan_cache_find(relid);
		List *inputs = cached != NULL ? cached->upstream : dt_binding_sources(relid);

		locks = cached != NULL ? dt_locking_add_relations(locks,
														  cached->plan->dependencies->locked,
														  AccessShareLock) :
								 dt_source_locks_add(locks, list_make1_oid(relid));
		foreach_oid(input, inputs)
			if (dt_state_load(input) != NULL && needs_preparing(read, input))
				tables = list_append_unique_oid(tables, input);
	}
	return locks;
}

/* Compiles the queries of a table and of those upstream, which locks all that they read. */
static void
prepare_table(Read *read, DtOverlay *overlay)
{
	uint64 clock = dt_plan_cache_clock();
	DtCachedPlan *cached = dt_plan_cache_find(overlay->relid);
	Work *work = palloc(sizeof(Work));
	DtSavedUser user;
	ListCell *cell;

	check_stack_depth();
	*work = (Work){read, overlay->relid, dt_definition_load(overlay->relid), .overlay = overlay};
	become_owner(work, &user);
	dt_custom_settings_check(work->definition);
	if (cached == NULL || !dt_plan_cache_lock(cached))
	{
		Query *query =
			dt_coerce_query(work->definition, dt_binding_resolve(work->definition), true);

		cached = dt_plan_cache_compile(work->definition, query, clock);

		/* Only a refresh fetches changes from shards, so a reader runs the query through them. */
		if (cached->plan->copies != NIL)
			work->plan = dt_compile_table(work->definition, query, DT_MODE_FULL);
	}
	if (work->plan == NULL)
		work->plan = cached->plan;
	work->upstream = cached->upstream;
	read->reads_watermark |= work->plan->reads_clock && read->mode != DT_PREVIEW_CHOOSE &&
							 dt_clock_reads_watermark((Node *) work->plan->query);
	dt_settings_leave(&user);

	foreach(cell, cached->upstream)
		if (needs_preparing(read, lfirst_oid(cell)))
			prepare_table(read, dt_overlay_create(lfirst_oid(cell)));
	read->tables = lappend(read->tables, work);
	read->inputs = list_concat(read->inputs, work->plan->inputs);
}

/* If it was truncated, rewritten or swapped in, the snapshot may see none of its rows. */
static bool
was_altered_after_snapshot(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	TransactionId altered_by;

	if (!HeapTupleIsValid(tuple))
		return false;
	altered_by = HeapTupleHeaderGetXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return dt_position_misses(altered_by);
}

static DtPreview
choose(Work *work)
{
	Read *read = work->read;
	DtSituation situation = {work->definition, work->run};
	DtFeed *feed = NULL;
	DtChoice choice;

	if (work->state == NULL || was_altered_after_snapshot(work->relid))
		return (DtPreview){DT_READ_QUERY, "the table was made or altered after the snapshot"};

	situation.lost_changes =
		dt_capture_peek(work->state, work->plan->sources, read->in_mid_statement, &feed);
	dt_run_set_changes(work->run,
					   situation.lost_changes == NULL ? feed : NULL,
					   complete_overlays());

	/* Without running the tables upstream, it is not known whether they have changed. */
	situation.may_differ = read->mode == DT_PREVIEW_CHOOSE && list_length(read->tables) > 1;
	situation.must_not_wait = true;
	choice = dt_choice_make(&situation);

	if (choice.action == DT_ACTION_NO_DATA)
		return (DtPreview){DT_READ_STORED, "no change is pending"};
	if (choice.action != DT_ACTION_INCREMENTAL)
		return (DtPreview){DT_READ_QUERY, choice.reason};
	if (!dt_locator_is_valid(work->relid, work->state->locator))
		return (DtPreview){DT_READ_QUERY, "the table has lost its locator index"};
	if (OidIsValid(dt_duplicates_find(work->run)))
		return (DtPreview){DT_READ_QUERY, "the snapshot sees a unique key of a source twice"};
	return (DtPreview){DT_READ_PENDING};
}

static void
store_choice(void *work)
{
	((Work *) work)->preview = choose(work);
}

static DtState *
known_state(Work *work)
{
	return work->state != NULL ? work->state : dt_state_load(work->relid);
}

static void
peek_at_changes(void *arg)
{
	Work *work = arg;
	DtFeed *feed = NULL;

	if (dt_capture_peek(work->state, work->plan->sources, work->read->in_mid_statement, &feed) ==
		NULL)
		dt_run_set_changes(work->run, feed, complete_overlays());
}

static void
advance_watermark(Work *work, bool by_changes)
{
	List *previewed = NIL;

	for (Read *read = current_read; read != NULL; read = read->outer)
		foreach_ptr(Work, table, read->tables)
			if (table->watermark != NULL && table->overlay->complete)
				previewed = lappend(previewed, table->watermark);
	work->run = dt_run_init(work->plan, known_state(work));
	if (by_changes)
		dt_catalog_read_as_of_snapshot(peek_at_changes, work);
	work->watermark = dt_watermark_advance(work->run, work->upstream, previewed);
}

static void
advance_watermark_by_changes(void *work)
{
	advance_watermark(work, true);
}

/* Like the rows, it comes from the sources themselves if it does not follow from their changes. */
static void
preview_watermark(Work *work)
{
	ErrorData *error;

	if (work->plan->event_times != NIL && work->state != NULL && !IsInParallelMode() &&
		!IsolationIsSerializable() && !was_altered_after_snapshot(work->relid))
	{
		error = dt_attempt_without_effect(advance_watermark_by_changes, work);
		if (error == NULL)
			return;
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
			ReThrowError(error);
	}
	advance_watermark(work, false);
}

static DtRun *
begin_run(Work *work, const DtPlan *plan)
{
	DtState *state = known_state(work);
	TimestampTz watermark = work->watermark != NULL ? dt_watermark_reached(work->watermark) :
													  dt_watermark_value(state);

	return dt_run_begin(plan, work->definition, state, &work->entry, watermark, work->overlay);
}

/* The tables that are done, but only for some of their rows. */
static List *
partial_tables(Read *read)
{
	List *tables = NIL;

	foreach_ptr(Work, table, read->tables)
		if (table->overlay->complete && table->wanted.conditions != NIL)
			tables = lappend(tables, &table->wanted);
	return tables;
}

/* Like the run that was chosen, which is kept in case the query must be run after all. */
static DtRun *
begin_restricted_run(Work *work)
{
	return dt_run_instead(work->run,
						  dt_keys_plan(work->plan,
									   work->wanted,
									   partial_tables(work->read),
									   work->run));
}

static void
follow_changes(void *arg)
{
	Work *work = arg;
	DtRowCounts counts;

	dt_catalog_read_as_of_snapshot(store_choice, work);
	if (work->preview.method != DT_READ_PENDING || work->read->mode == DT_PREVIEW_CHOOSE)
		return;
	work->read->run = work->wanted.conditions != NIL ? begin_restricted_run(work) : work->run;
	work->preview.reason = dt_delta_apply(work->read->run, &counts);
}

static const char *
reason_for_giving_up(Work *work, ErrorData *error)
{
	if (error->sqlerrcode == DT_ERRCODE_TOO_COSTLY)
		return error->message;
	return psprintf("the changes raised an error: %s",
					work->read->redacts ? unpack_sql_state(error->sqlerrcode) :
										  dt_redact_message(work->plan, error));
}

/* It is undone, so that its locks on logs and stages hold up no later refresh. */
static void
try_to_follow_changes(Work *work)
{
	ErrorData *error = dt_attempt_without_effect(follow_changes, work);

	work->read->run = NULL;
	if (error == NULL)
		return;

	if (work->read->conditions != NIL && error->sqlerrcode != DT_ERRCODE_TOO_COSTLY &&
		!dt_attempt_is_transient(error))
		ReThrowError(error);

	/* The query will raise whatever was not an accident of the rules, or of a concurrent change. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	work->preview = (DtPreview){DT_READ_QUERY, reason_for_giving_up(work, error)};
}

static void
run_query(Work *work)
{
	List *upstream = partial_tables(work->read);

	dt_overlay_clear(work->overlay);
	if (work->wanted.conditions != NIL || upstream != NIL)
		dt_keys_run_query(work->run, work->wanted, upstream);
	else
		(void) dt_run_apply_query(work->run, work->run->plan->query, false);
}

/* Fills and completes the overlay. */
static void
preview_table(Work *work)
{
	Read *read = work->read;
	DtSavedUser user;

	work->entry = (DtHistoryEntry){.relid = work->relid, .data_timestamp = read->instant};
	work->state = dt_state_load_visible(work->relid);
	become_owner(work, &user);
	if (read->reads_watermark)
		preview_watermark(work);
	work->run = begin_run(work, work->plan);
	if (work->watermark != NULL)
		dt_watermark_check(work->watermark, work->plan, work->run);

	/* Parallel mode allows no subtransaction, and SSI must see the sources being read. */
	if (IsInParallelMode())
		work->preview = (DtPreview){DT_READ_QUERY, "it is read from within a parallel query"};
	else if (IsolationIsSerializable())
		work->preview = (DtPreview){DT_READ_QUERY, "the transaction is serializable"};
	else
		try_to_follow_changes(work);
	if (work->preview.method == DT_READ_QUERY && read->mode != DT_PREVIEW_CHOOSE)
		run_query(work);

	dt_overlay_complete(work->overlay);
	dt_settings_leave(&user);
}

/* Conditions that hold for all the rows of a table that any of its consumers needs. */
static List *
wanted_by_consumers(Oid relid, List *restrictions)
{
	List *arms = NIL;

	foreach_ptr(DtRestriction, restriction, restrictions)
	{
		if (restriction == NULL)
			return NIL;
		arms = list_concat(arms, dt_restrict_source(restriction, relid));
	}
	return arms != NIL ? dt_conditions_extract((Node *) make_orclause(arms)) : NIL;
}

static void
preview_wanted_rows(void *arg)
{
	Read *read = arg;
	List *restrictions = NIL;

	/* Backwards, so that a table's consumers come before it. */
	for (int i = list_length(read->tables) - 1; i >= 0; i--)
	{
		Work *work = list_nth(read->tables, i);
		List *conditions = restrictions == NIL ? read->conditions :
												 wanted_by_consumers(work->relid, restrictions);
		DtSavedUser user;

		become_owner(work, &user);
		work->wanted = (DtPartial){work->relid,
								   dt_keys_usable(work->definition, work->plan, conditions)};

		/* Any row upstream can move a watermark. */
		if (read->reads_watermark && work->plan->event_times != NIL)
			restrictions = lappend(restrictions, NULL);
		else if (i > 0)
			restrictions = lappend(restrictions, dt_keys_upstream(work->plan, work->wanted));
		dt_settings_leave(&user);
	}
	foreach_ptr(Work, table, read->tables)
		preview_table(table);
}

static void
preview_tables(Read *read)
{
	if (read->conditions != NIL && dt_attempt_unless_transient(preview_wanted_rows, read) == NULL)
		return;
	read->conditions = NIL;
	foreach_ptr(Work, table, read->tables)
	{
		table->wanted.conditions = NIL;
		dt_overlay_clear(table->overlay);
	}
	foreach_ptr(Work, table, read->tables)
		preview_table(table);
}

/*
 * Under READ COMMITTED a query takes its snapshot once it has locked its tables,
 * but the reader's is older than our locks on the sources.
 */
static bool
needs_newer_snapshot(Read *read)
{
	if (IsolationUsesXactSnapshot() || IsInParallelMode() || read->mode == DT_PREVIEW_CHOOSE ||
		read->mode == DT_PREVIEW_CONTINUE)
		return false;
	foreach_oid(input, read->inputs)
	{
		List *members = find_all_inheritors(input, NoLock, NULL);

		foreach_oid(member, members)
			if (was_altered_after_snapshot(member))
				return true;
	}
	return false;
}

static DtPreview
preview_pipeline(Read *read)
{
	DtOverlay *overlay = read->overlay;
	CommandId command = GetActiveSnapshot()->curcid;
	bool newer;
	bool deferred;
	Work *last;

	/* Locked one by one, the sources could deadlock with DDL that takes them in another order. */
	set_current_table(read, overlay->relid);
	dt_locking_acquire_for_query(find_locks, read);
	prepare_table(read, overlay);
	newer = needs_newer_snapshot(read);
	deferred = read->mode == DT_PREVIEW_DEFER && !newer;
	if (newer)
	{
		PushCopiedSnapshot(GetLatestSnapshot());
		GetActiveSnapshot()->curcid = command;
	}
	if (!deferred)
		preview_tables(read);
	if (newer)
	{
		dt_overlay_take_over(overlay);
		PopActiveSnapshot();
	}

	foreach_ptr(Work, table, read->tables)
		if (table->overlay != overlay || deferred)
			dt_overlay_end(table->overlay);
	if (deferred)
		return (DtPreview){DT_READ_STORED, "no row was asked for"};
	last = llast(read->tables);
	last->preview.overlay = overlay;
	last->preview.took_newer_snapshot = newer;
	last->preview.conditions = last->wanted.conditions;
	return last->preview;
}

static void
describe_read(void *read)
{
	errcontext("fresh read of dynamic table \"%s\"", ((Read *) read)->name);
}

static DtPreview
preview_read_only(Read *read)
{
	ErrorContextCallback error_context = {error_context_stack, describe_read, read};
	bool was_read_only = XactReadOnly;
	DtPreview preview;

	set_current_table(read, read->overlay->relid);
	read->outer = current_read;
	PG_TRY();
	{
		error_context_stack = &error_context;
		current_read = read;
		XactReadOnly = true;
		preview = preview_pipeline(read);
	}
	PG_CATCH();
	{
		XactReadOnly = was_read_only;
		current_read = read->outer;
		MemoryContextSwitchTo(read->context);
		if (read->redacts)
			dt_redact_rethrow(
				psprintf("could not compute the current rows of dynamic table \"%s\"", read->name));
		PG_RE_THROW();
	}
	PG_END_TRY();
	XactReadOnly = was_read_only;
	current_read = read->outer;
	return preview;
}

/* 0 if it has none. */
static TimestampTz
visible_data_timestamp(Oid relid)
{
	DtState *state = dt_state_load_visible(relid);

	return state != NULL ? dt_activity_data_timestamp(state) : 0;
}

const char *
dt_preview_reason_to_skip(Oid relid, int64 max_staleness)
{
	TimestampTz data_timestamp = max_staleness > 0 ? visible_data_timestamp(relid) : 0;

	if (data_timestamp != 0 &&
		GetCurrentStatementStartTimestamp() - data_timestamp <= max_staleness)
		return "the table is fresh enough";
	return is_withheld(relid, GetUserId()) ? "the table is suspended" : NULL;
}

DtPreview
dt_preview(Oid relid, List *conditions, DtPreviewMode mode, bool in_mid_statement)
{
	MemoryContext caller = CurrentMemoryContext;
	Read read = {GetUserId(),
				 mode,
				 dt_overlay_create(relid),
				 in_mid_statement,
				 .conditions = conditions};
	DtPreview preview;

	read.context = AllocSetContextCreate(caller, "fresh read", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(read.context);

	/* What now() gives the reader, but never earlier than the stored rows. */
	read.instant = visible_data_timestamp(relid);
	read.instant = Max(read.instant, GetCurrentTransactionStartTimestamp());
	preview = preview_read_only(&read);

	MemoryContextSwitchTo(caller);
	preview.conditions = copyObject(preview.conditions);
	preview.inputs = list_copy(read.inputs);
	preview.reason = preview.reason != NULL ? pstrdup(preview.reason) : NULL;
	MemoryContextDelete(read.context);
	return preview;
}
