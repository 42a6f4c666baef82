/*
 * preview.c
 *		Work out what a refresh would write to a dynamic table now, without writing.
 *
 * This is a refresh whose writes go to overlays: the same rules compute the same
 * changes, and frozen rows and expectations screen them in the same way.  Where a
 * refresh would rebuild, repair or wait, the query is run and compared with the table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/activity.h"
#include "catalog/attempt.h"
#include "catalog/binding.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/clock_delta.h"
#include "compiler/stage.h"
#include "fresh/preview.h"
#include "refresh/costs.h"
#include "refresh/delta.h"
#include "refresh/locator.h"
#include "refresh/screen.h"
#include "refresh/stages.h"

/* One table's preview, and those of the tables upstream that it needs. */
typedef struct Read
{
	Oid reader;
	bool only_choose;
	bool in_mid_statement; /* this transaction's buffered changes may not match the snapshot */
	TimestampTz instant;
	MemoryContext context; /* for all but the first table's result */
	List *upstream;		   /* DtOverlays */

	/* Of the table being worked on. */
	char *name;
	bool discreet; /* the reader does not own it */
} Read;

typedef struct Work
{
	Read *read;
	Oid relid;
	DtDefinition *definition;
	DtState *state; /* NULL if the snapshot is older than the table */
	DtPlan *plan;
	bool ticks;
	DtFeed *feed;
	DtScreen *screen;
	DtPreview preview;
} Work;

static DtPreview preview_table(Read *read, DtOverlay *overlay);

static void
load_state(void *arg)
{
	Work *work = arg;

	work->state = dt_state_load(work->relid);
}

/* The state that goes with the rows that the snapshot sees. */
static DtState *
visible_state(Oid relid)
{
	Work work = {.relid = relid};

	dt_catalog_read_as_of_snapshot(load_state, &work);
	return work.state;
}

static void
turn_to(Read *read, Oid relid)
{
	read->name = get_rel_name(relid);
	read->discreet = !dt_privilege_held(relid, read->reader, DT_PRIVILEGE_OWNERSHIP);
}

static void
preview_upstream(Read *read, List *inputs)
{
	ListCell *cell;

	foreach(cell, inputs)
	{
		Oid input = lfirst_oid(cell);

		if (dt_overlay_to_read(input) == NULL && dt_state_load(input) != NULL)
		{
			DtOverlay *overlay = dt_overlay_create(input);

			read->upstream = lappend(read->upstream, overlay);
			(void) preview_table(read, overlay);
		}
	}
}

/* Why the stored rows cannot be built upon, or NULL.  Counts the sources' changes. */
static const char *
find_changes(Work *work)
{
	DtState *state = work->state;
	const char *lost_changes;
	ListCell *cell;

	if (state == NULL || !state->initialized)
		return "the table was filled after the snapshot";
	if (state->rebuild_reason != NULL)
		return state->rebuild_reason;
	if (state->fingerprint != work->plan->fingerprint || dt_screen_is_outdated(work->screen))
		return "a definition that the table uses has changed";

	lost_changes = dt_capture_peek(state->relid,
								   work->plan->sources,
								   work->read->in_mid_statement,
								   &work->feed);
	foreach(cell, work->plan->sources)
	{
		DtSource *source = lfirst(cell);

		source->nchanges += dt_overlay_size(dt_overlay_to_read(source->relid));
	}
	return lost_changes;
}

static DtPreview
choose(Work *work)
{
	DtPlan *plan = work->plan;
	Oid relid = work->relid;
	const char *obstacle = find_changes(work);

	/* Without running the tables upstream, it is not known whether they have changed. */
	bool unchanged = dt_plan_count_changes(plan) == 0 && !plan->untracked && !work->ticks &&
					 !(work->read->only_choose && work->read->upstream != NIL);

	if (obstacle != NULL)
		return (DtPreview){DT_READ_QUERY, obstacle};
	if (unchanged)
		return (DtPreview){DT_READ_STORED, "no change is pending"};
	if (plan->tree == NULL)
		return (DtPreview){DT_READ_QUERY, "the refresh mode is FULL"};
	if (!dt_stages_try_lock(relid) || !dt_stages_attach(relid, plan->tree) ||
		!dt_locator_is_valid(relid, work->state->locator))
		return (DtPreview){DT_READ_QUERY, "the table is being rebuilt, or is yet to be"};
	if (work->definition->refresh_mode != DT_MODE_INCREMENTAL &&
		!dt_screen_has_region(work->screen) && dt_costs_prefer_rebuild(relid, plan))
		return (DtPreview){DT_READ_QUERY, "so many changes are pending that it looked quicker"};
	return (DtPreview){DT_READ_PENDING};
}

static void
store_choice(void *work)
{
	((Work *) work)->preview = choose(work);
}

static void
follow_changes(void *arg)
{
	Work *work = arg;
	List *stages = NIL;
	DtApply *apply;
	ListCell *cell;

	dt_catalog_read_as_of_snapshot(store_choice, work);
	if (work->preview.method != DT_READ_PENDING || work->read->only_choose)
		return;

	foreach(cell, work->plan->tree->stages)
	{
		stages = lappend(stages, dt_overlay_create(((DtStage *) lfirst(cell))->storage));
		dt_overlay_push(llast(stages));
	}
	apply = dt_apply_begin(work->state->relid, work->state->locator);
	work->preview.reason = dt_delta_run(work->plan,
										work->feed,
										work->screen != NULL ? dt_screen_begin(work->screen) :
															   dt_apply_sink(apply));
	if (work->screen != NULL)
		dt_screen_pass(work->screen, apply);
	(void) dt_apply_finish(apply);
	foreach(cell, stages)
		dt_overlay_end(lfirst(cell));
}

/* Undone, so that its locks on logs and stages hold up no refresh for the rest of the transaction.
 */
static void
try_to_follow_changes(Work *work)
{
	int depth = dt_overlay_depth();
	ErrorData *error = dt_attempt_without_effect(follow_changes, work);

	dt_overlay_pop_to(depth);
	if (error == NULL)
		return;

	/* The query will raise whatever was not an accident of the rules, or of a concurrent change. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	work->preview = (DtPreview){DT_READ_QUERY,
								psprintf("the changes raised an error: %s",
										 work->read->discreet ?
											 unpack_sql_state(error->sqlerrcode) :
											 error->message)};
}

static void
run_query(Work *work, DtOverlay *overlay)
{
	dt_overlay_clear(overlay);
	if (work->screen != NULL)
		(void) dt_screen_apply_query(work->screen, InvalidOid, work->plan->query, false);
	else
		(void) dt_apply_query(overlay->relid, InvalidOid, work->plan->query);
}

/* Fills the overlay, and leaves it on the stack. */
static DtPreview
preview_table(Read *read, DtOverlay *overlay)
{
	Oid relid = overlay->relid;
	Work work = {read, relid, dt_definition_load(relid), visible_state(relid)};
	DtHistoryEntry entry = {.relid = relid, .data_timestamp = read->instant};
	DtSavedUser user;

	check_stack_depth();
	turn_to(read, relid);
	dt_settings_enter(work.definition, &user);
	if (read->discreet)
		dt_settings_silence();
	work.plan = dt_compile(dt_binding_peek(work.definition), work.definition->refresh_mode);
	preview_upstream(read, work.plan->inputs);

	turn_to(read, relid);
	dt_overlay_push(overlay);
	work.screen = dt_screen_create(work.definition,
								   work.state != NULL ? work.state : dt_state_load(relid),
								   work.plan,
								   &entry);
	work.ticks =
		dt_clock_set(work.plan, work.state != NULL ? work.state->data_timestamp : 0, read->instant);

	/* No subtransaction can begin in the one, and the other must read the sources to see conflicts.
	 */
	if (IsInParallelMode())
		work.preview = (DtPreview){DT_READ_QUERY, "it is read from within a parallel query"};
	else if (IsolationIsSerializable())
		work.preview = (DtPreview){DT_READ_QUERY, "the transaction is serializable"};
	else
		try_to_follow_changes(&work);
	if (work.preview.method == DT_READ_QUERY && !read->only_choose)
		run_query(&work, overlay);

	dt_overlay_complete(overlay);
	dt_settings_leave(&user);
	return work.preview;
}

static void
describe_read(void *read)
{
	errcontext("fresh read of dynamic table \"%s\"", ((Read *) read)->name);
}

/* Call it while handling an error, which can quote rows that only the table's owner may see. */
static void
conceal_error(Read *read)
{
	ErrorData *error;

	MemoryContextSwitchTo(read->context);
	error = CopyErrorData();
	FlushErrorState();
	ereport(ERROR,
			errcode(error->sqlerrcode),
			error->sqlerrcode == ERRCODE_QUERY_CANCELED ?
				errmsg("the fresh read of dynamic table \"%s\" was cancelled", read->name) :
				errmsg("could not compute the current rows of dynamic table \"%s\"", read->name),
			errdetail("The error is shown only to the table's owner, as it may quote rows."),
			errdetail_log("%s", error->message));
}

static bool
is_in_mid_statement(void)
{
	return GetActiveSnapshot()->curcid != GetCurrentCommandId(false) ||
		   DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 0;
}

static DtPreview
preview_read_only(Read *read, DtOverlay *overlay)
{
	ErrorContextCallback error_context = {error_context_stack, describe_read, read};
	bool was_read_only = XactReadOnly;
	int depth = dt_overlay_depth();
	DtPreview preview;

	turn_to(read, overlay->relid);
	PG_TRY();
	{
		error_context_stack = &error_context;
		XactReadOnly = true;
		preview = preview_table(read, overlay);
	}
	PG_CATCH();
	{
		XactReadOnly = was_read_only;
		dt_overlay_pop_to(depth);
		if (read->discreet)
			conceal_error(read);
		PG_RE_THROW();
	}
	PG_END_TRY();
	XactReadOnly = was_read_only;
	dt_overlay_pop_to(depth);
	return preview;
}

DtPreview
dt_preview(Oid relid, int64 max_staleness, bool only_choose)
{
	MemoryContext caller = CurrentMemoryContext;
	DtState *state = visible_state(relid);
	TimestampTz data_timestamp = state != NULL ? dt_activity_data_timestamp(state) : 0;
	Read read = {GetUserId(), only_choose, is_in_mid_statement()};
	DtOverlay *overlay;
	DtPreview preview;
	ListCell *cell;

	if (max_staleness > 0 && data_timestamp != 0 &&
		GetCurrentStatementStartTimestamp() - data_timestamp <= max_staleness)
		return (DtPreview){DT_READ_STORED, "the table is fresh enough"};

	/* What now() gives the reader, but never earlier than the stored rows. */
	read.instant = Max(GetCurrentTransactionStartTimestamp(), data_timestamp);
	overlay = dt_overlay_create(relid);
	read.context = AllocSetContextCreate(caller, "fresh read", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(read.context);
	preview = preview_read_only(&read, overlay);
	foreach(cell, read.upstream)
		dt_overlay_end(lfirst(cell));

	MemoryContextSwitchTo(caller);
	preview.overlay = overlay;
	preview.reason = preview.reason != NULL ? pstrdup(preview.reason) : NULL;
	MemoryContextDelete(read.context);
	return preview;
}
