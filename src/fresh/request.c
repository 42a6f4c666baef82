/*
 * request.c
 *		Decide when a scan's preview is computed, and for which of its conditions.
 *
 * The transaction's own changes are in a buffer that knows no snapshots, so they are best read
 * as the executor starts, before the statement or a later one adds to them.  Parallel mode has
 * not begun then either.  A later preview is as right, but may have to run the defining query.
 *
 * So the preview waits only for a key that the executor must supply.  Once a value that it has
 * relied on changes, it is computed again without that condition.  A join with many keys thus
 * pays for one of them and for the whole table, but not for each.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "fresh/conditions.h"
#include "fresh/request.h"
#include "fresh/runtime_keys.h"

typedef struct Extraction
{
	const DtRequest *request;
	List *conditions;
} Extraction;

static List *
present_conditions(const DtRequest *request)
{
	return dt_conditions_of_scan(&request->scan->ps,
								 dt_runtime_keys_conditions(request->runtime_keys));
}

static void
extract_conditions(void *arg)
{
	Extraction *extraction = arg;

	extraction->conditions = present_conditions(extraction->request);
}

/* An error in a condition is left for the scan to raise, if it gets that far. */
static List *
first_conditions(const DtRequest *request)
{
	Extraction extraction = {request};

	if (request->scan->ps.plan->qual != NIL && !IsInParallelMode())
		(void) dt_attempt_unless_transient(extract_conditions, &extraction);
	return extraction.conditions;
}

static bool
only_reads(const PlannedStmt *statement)
{
	return statement->commandType == CMD_SELECT && !statement->hasModifyingCTE &&
		   statement->rowMarks == NIL;
}

/*
 * An SQL function that the statement has called can leave its last write under the snapshot's
 * own command id.  A statement that writes has claimed that id as well, but not yet used it.
 */
static bool
is_in_mid_statement(const DtRequest *request)
{
	EState *estate = request->scan->ps.state;

	if ((request->has_run || only_reads(estate->es_plannedstmt)) && !IsInParallelMode())
		CommandCounterIncrement();
	return estate->es_snapshot->curcid != GetCurrentCommandId(false) || dt_trigger_depth() > 0;
}

/* Or this session could truncate or alter a source while its cursor is open. */
static void
hold_inputs(DtRequest *request)
{
	foreach_oid(input, request->preview.inputs)
	{
		List *members = find_all_inheritors(input, AccessShareLock, NULL);

		foreach_oid(member, members)
			request->relations = lappend(request->relations, relation_open(member, NoLock));
	}
}

static bool
has_stable_conditions(const DtRequest *request)
{
	return request->preview.conditions != NIL &&
		   contain_mutable_functions((Node *) request->scan->ps.plan->qual);
}

static void
begin_preview(DtRequest *request, Oid relid)
{
	PlannedStmt *statement = request->scan->ps.state->es_plannedstmt;
	bool in_mid_statement = is_in_mid_statement(request);
	DtPreviewMode mode = DT_PREVIEW_COMPUTE;

	request->runtime_keys = dt_runtime_keys_find(&request->scan->ps);
	if (dt_runtime_keys_need_executor(request->runtime_keys) && only_reads(statement) &&
		!statement->parallelModeNeeded && !IsInParallelMode())
		mode = DT_PREVIEW_DEFER;

	request->preview = dt_preview(relid, first_conditions(request), mode, in_mid_statement);
	request->deferred = request->preview.overlay == NULL;
	if (request->deferred || has_stable_conditions(request))
		hold_inputs(request);
	else
		request->runtime_keys = NIL;
}

void
dt_request_begin(DtRequest *request, ScanState *scan, int64 max_staleness, bool only_choose)
{
	Oid relid = RelationGetRelid(scan->ss_currentRelation);

	PushCopiedSnapshot(scan->ps.state->es_snapshot);
	*request = (DtRequest){{DT_READ_STORED, dt_preview_reason_to_skip(relid, max_staleness)}, scan};
	if (request->preview.reason == NULL && only_choose)
		request->preview = dt_preview(relid, NIL, DT_PREVIEW_CHOOSE, is_in_mid_statement(request));
	else if (request->preview.reason == NULL)
		begin_preview(request, relid);
	PopActiveSnapshot();
}

static void
end_preview(DtRequest *request)
{
	if (request->preview.overlay != NULL)
		dt_overlay_end(request->preview.overlay);
	request->preview = (DtPreview){0};
}

static void
replace_preview(DtRequest *request, List *conditions)
{
	DtPreviewMode mode = request->preview.took_newer_snapshot ? DT_PREVIEW_COMPUTE :
																DT_PREVIEW_CONTINUE;

	end_preview(request);
	PushCopiedSnapshot(request->scan->ps.state->es_snapshot);
	request->preview = dt_preview(RelationGetRelid(request->scan->ss_currentRelation),
								  conditions,
								  mode,
								  is_in_mid_statement(request));
	PopActiveSnapshot();
}

bool
dt_request_update(DtRequest *request)
{
	List *assumed = request->preview.conditions;
	bool is_first = !request->has_run;
	bool may_differ;
	List *failing;

	if (!request->deferred && assumed == NIL)
		return false;
	request->has_run = true;
	may_differ = dt_runtime_keys_evaluate(&request->runtime_keys, &request->scan->ps);
	if (request->deferred)
	{
		request->deferred = false;
		replace_preview(request, first_conditions(request));
		return true;
	}

	/* Since the executor started, a SET or a set_config() may have changed a stable function. */
	if (!may_differ && !(is_first && has_stable_conditions(request)))
		return false;
	failing = list_difference(assumed, present_conditions(request));
	if (failing != NIL)
		replace_preview(request, list_difference(assumed, failing));
	return failing != NIL;
}

void
dt_request_end(DtRequest *request)
{
	end_preview(request);
	foreach_ptr(RelationData, rel, request->relations)
		relation_close(rel, NoLock);
}
