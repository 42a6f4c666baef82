/*
 * functions.c
 *		The SQL functions that a coordinator calls on a shard.
 *
 * Each call is a transaction by itself, and has only the caller's privileges.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/yield.h"
#include "catalog/settings.h"
#include "compat.h"
#include "fragment/outbox.h"
#include "fragment/update.h"
#include "refresh/rows/rows.h"
#include "refresh/shards/lines.h"

/* After that DDL waits, or a long first fill might never end. */
#define MAX_YIELDS 3

typedef struct Call
{
	ReturnSetInfo *answer;
	List *requests;
	DtFragmentRequest *current; /* that is being updated */

	/* Of prepare_fragments(), for each request. */
	List *queries;
	List *time_zones;
} Call;

/* NULL elements stay NULL. */
static List *
strings_of(FunctionCallInfo fcinfo, int argument, const List *as_many_as)
{
	List *strings = NIL;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(argument),
					  TEXTOID,
					  -1,
					  false,
					  TYPALIGN_INT,
					  &values,
					  &nulls,
					  &count);
	if (count == 0 || (as_many_as != NIL && count != list_length(as_many_as)))
		ereport(ERROR,
				errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("each array must have an element for each fragment"));
	for (int i = 0; i < count; i++)
		strings = lappend(strings, nulls[i] ? NULL : TextDatumGetCString(values[i]));
	return strings;
}

static void
check_names(List *names, bool allows_null)
{
	foreach_ptr(char, name, names)
	{
		bool is_valid = name != NULL ? strlen(name) < NAMEDATALEN : allows_null;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; name != NULL && i < foreach_current_index(name); i++)
			is_valid &= list_nth(names, i) == NULL || strcmp(list_nth(names, i), name) != 0;
		if (!is_valid)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_NAME),
					errmsg("each fragment must have a name of its own, of at most %d bytes",
						   NAMEDATALEN - 1));
	}
}

static void
check_writable(void)
{
	dt_catalog_check_exists();
	PreventCommandDuringRecovery("a fragment of a dynamic table");
	PreventCommandIfReadOnly("a fragment of a dynamic table");
}

static Call
begin_call(FunctionCallInfo fcinfo, List *names, List *positions)
{
	Call call = {(ReturnSetInfo *) fcinfo->resultinfo};

	check_writable();
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach_ptr(char, name, names)
	{
		DtFragmentRequest *request = palloc0(sizeof(DtFragmentRequest));

		request->name = name;
		request->position = list_nth(positions, foreach_current_index(name));
		call.requests = lappend(call.requests, request);
	}
	return call;
}

static void
send_lines(const char *lines, void *arg)
{
	ReturnSetInfo *answer = ((Call *) arg)->answer;
	Datum value = CStringGetTextDatum(lines);
	bool isnull = false;

	tuplestore_putvalues(answer->setResult, answer->setDesc, &value, &isnull);
	pfree(DatumGetPointer(value));
}

static void
send_line(Call *call, DtLineTag tag, const char *field)
{
	StringInfo line = makeStringInfo();

	dt_line_begin(line, tag);
	dt_line_add(line, field);
	dt_line_end(line);
	send_lines(line->data, call);
}

/* A coordinator that is cancelled only closes its connection. */
static void
watch_client(void)
{
	if (client_connection_check_interval > 0 || MyProcPort == NULL ||
		!WaitEventSetCanReportClosed())
		return;
	dt_settings_apply("client_connection_check_interval", "1000");
	enable_timeout_after(CLIENT_CONNECTION_CHECK_TIMEOUT, client_connection_check_interval);
}

static ErrorData *
attempt(void (*work)(void *call), Call *call, bool yields)
{
	ErrorData *volatile error = NULL;
	int guc_level = NewGUCNestLevel();

	call->current = NULL;
	tuplestore_clear(call->answer->setResult);
	watch_client();
	dt_yield_set_refreshing(true);
	dt_yield_begin(yields ? DT_YIELD_SUBTRANSACTION : DT_YIELD_NOTHING);
	PG_TRY();
	{
		error = dt_attempt(work, call);
	}
	PG_FINALLY();
	{
		dt_yield_end();
		dt_yield_set_refreshing(false);
		dt_capture_spare_writers(false);
	}
	PG_END_TRY();
	AtEOXact_GUC(true, guc_level);
	return error;
}

/*
 * Starts again after giving way to DDL, behind which writers would queue.  It also does after an
 * error that the query as written might not raise, or that might quote a hidden row.
 */
static void
serve(void (*work)(void *call), Call *call)
{
	ErrorData *error;
	int nyields = 0;

	while ((error = attempt(work, call, nyields < MAX_YIELDS)) != NULL)
	{
		DtFragmentRequest *failed = call->current;

		if (dt_yield_reason(error) != NULL)
		{
			nyields++;
			continue;
		}
		if (failed != NULL && error->sqlerrcode == DT_ERRCODE_CHECK_FAILED)
			ereport(WARNING,
					errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("fragment \"%s\" failed a consistency check and is being rebuilt",
						   failed->name),
					errdetail_internal("%s", error->message));
		else if (failed == NULL || dt_attempt_is_transient(error))
			ReThrowError(error);
		if (failed->method == DT_FRAGMENT_AS_WRITTEN)
			ReThrowError(error);
		failed->method++;
	}
}

static bool
is_same_text(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static void
prepare_one(Call *call, int number, DtPlan *plan)
{
	DtFragmentRequest *request = list_nth(call->requests, number);
	DtKeptFragment *fragment = dt_fragments_lock(request->name);
	int64 position = dt_outbox_parse(request->position).number;
	char *query = list_nth(call->queries, number);
	char *time_zone = list_nth(call->time_zones, number);

	/* A copy of the coordinator is at work too, and the two would spoil each other's positions. */
	if (fragment != NULL && position > 0 && position < fragment->acknowledged)
	{
		send_line(call, DT_LINE_SUPERSEDED, request->name);
		return;
	}
	if (fragment == NULL)
		fragment = dt_fragments_create(request->name);
	if (!is_same_text(fragment->query, query) || !is_same_text(fragment->time_zone, time_zone))
	{
		fragment->query = query;
		fragment->time_zone = time_zone;
		dt_fragments_store(fragment);
		dt_state_invalidate(fragment->relid, "the query has changed");
	}
	dt_fragments_note_use(fragment);
	dt_fragment_prepare(request, fragment, plan);
}

static void
prepare_all(void *arg)
{
	Call *call = arg;
	List *plans = NIL;

	foreach_ptr(char, query, call->queries)
	{
		const char *obstacle;
		DtPlan *plan = dt_fragment_compile(query != NULL ? query : "",
										   list_nth(call->time_zones, foreach_current_index(query)),
										   &obstacle);

		if (plan == NULL)
		{
			send_line(call, DT_LINE_OBSTACLE, obstacle);
			return;
		}
		plans = lappend(plans, plan);
	}
	foreach_ptr(DtFragmentRequest, request, call->requests)
		if (request->name != NULL)
			prepare_one(call,
						foreach_current_index(request),
						list_nth(plans, foreach_current_index(request)));
	dt_fragments_drop(dt_fragments_lock_expired());
}

PG_FUNCTION_INFO_V1(dt_sql_prepare_fragments);

/*
 * Creates the fragments that are missing, and adds their capture.  That is a call of its own,
 * since writers may wait until it commits.  A fragment without a name is only checked.
 */
Datum
dt_sql_prepare_fragments(PG_FUNCTION_ARGS)
{
	List *names = strings_of(fcinfo, 1, NIL);
	Call call = begin_call(fcinfo, names, strings_of(fcinfo, 4, names));

	check_names(names, true);
	call.queries = strings_of(fcinfo, 2, names);
	call.time_zones = strings_of(fcinfo, 3, names);
	if (PG_GETARG_INT32(0) == DT_SHARD_PROTOCOL)
		serve(prepare_all, &call);
	else
		send_line(&call, DT_LINE_OBSTACLE, "It has version " DT_VERSION " of the extension.");
	return (Datum) 0;
}

static void
fetch_all(void *arg)
{
	Call *call = arg;

	dt_capture_spare_writers(true);
	foreach_ptr(DtFragmentRequest, request, call->requests)
	{
		DtKeptFragment *fragment = dt_fragments_lock(request->name);
		const char *obstacle = "It does not exist.";
		DtPlan *plan = fragment != NULL ?
						   dt_fragment_compile(fragment->query, fragment->time_zone, &obstacle) :
						   NULL;

		/* The coordinator's next refresh prepares it again. */
		if (plan == NULL)
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("fragment \"%s\" is not prepared", request->name),
					errdetail_internal("%s", obstacle));
		dt_fragment_prepare(request, fragment, plan);
	}

	PushCopiedSnapshot(GetTransactionSnapshot());
	foreach_ptr(DtFragmentRequest, request, call->requests)
	{
		call->current = request;
		dt_fragment_update(request, send_lines, call);
	}
	PopActiveSnapshot();
}

PG_FUNCTION_INFO_V1(dt_sql_fetch_fragments);

/* Takes the fragments to one snapshot, and returns their changes since the positions. */
Datum
dt_sql_fetch_fragments(PG_FUNCTION_ARGS)
{
	List *names = strings_of(fcinfo, 0, NIL);
	List *committed = strings_of(fcinfo, 2, names);
	Call call = begin_call(fcinfo, names, strings_of(fcinfo, 1, names));

	check_names(names, false);
	foreach_ptr(DtFragmentRequest, request, call.requests)
		request->is_committed = is_same_text(request->position,
											 list_nth(committed, foreach_current_index(request)));
	serve(fetch_all, &call);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dt_sql_drop_fragments);

Datum
dt_sql_drop_fragments(PG_FUNCTION_ARGS)
{
	List *names = strings_of(fcinfo, 0, NIL);
	List *fragments = NIL;
	int guc_level = NewGUCNestLevel();

	check_writable();
	check_names(names, false);

	/* A coordinator's commit waits for this. */
	if (LockTimeout == 0 || LockTimeout > 2000)
		dt_settings_apply("lock_timeout", "2s");
	foreach_ptr(char, name, names)
	{
		DtKeptFragment *fragment = dt_fragments_lock(name);

		if (fragment != NULL)
			fragments = lappend(fragments, fragment);
	}
	dt_fragments_drop(fragments);
	AtEOXact_GUC(true, guc_level);
	PG_RETURN_INT32(list_length(fragments));
}
