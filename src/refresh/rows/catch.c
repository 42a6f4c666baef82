/*
 * catch.c
 *		Catch the data errors of the expressions that a query has marked.
 *
 * PostgreSQL computes a function's arguments before the call.  So a marked expression is passed
 * as text, with its inputs, to a function that computes it.
 *
 * Any expression may hold resources when it fails, so each error is caught by rolling back a
 * subtransaction.  But one serves all calls until there is an error.  Between those the query goes
 * on, as a cursor does that is fetched from under a savepoint: what it acquires belongs to the
 * resource owner outside.  Its rows are held back until the subtransaction is over, since
 * whoever takes them may write, and a function that writes ends it early.  So a rollback undoes
 * only the call that failed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/proclang.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "compat.h"
#include "compiler/errors/lazy.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/markers.h"
#include "history/activity.h"
#include "refresh/rows/catch.h"

/* What a call gives. */
typedef enum Outcome
{
	RESULT_VALUE,
	RESULT_ERROR,
	RESULT_FAILED, /* 1 or 0 */
	RESULT_DRAINED /* true; it is made within another call, and catches nothing */
} Outcome;

/* The arguments of a call. */
enum
{
	ARG_EXPRESSION,
	ARG_RESULT,
	ARG_TAG,
	ARG_INPUTS
};

typedef struct Call
{
	Node *expr;
	ParamListInfo inputs;
	int16 *lengths; /* of their types */
	TupleDesc rows; /* if it drains a function */

	/* An error may leave these in any state, so they are made again. */
	MemoryContext context;
	ExprContext *econtext;
	void *state;
} Call;

typedef struct Scope
{
	PlanState *plan;
	bool is_examined;
	ResourceOwner owner;   /* of the subtransaction, or NULL if none is open */
	Tuplestorestate *held; /* NULL until one has been */
} Scope;

static Scope *current_scope = NULL;
static uint64 caught_tags = 0;

#define TAG_BIT(tag) (UINT64CONST(1) << ((tag) % 64))

bool
dt_catch_is_data_error(int sqlerrcode)
{
	switch (ERRCODE_TO_CATEGORY(sqlerrcode))
	{
		case ERRCODE_CASE_NOT_FOUND:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
			return true;
		case ERRCODE_PLPGSQL_ERROR:
			return sqlerrcode != ERRCODE_ASSERT_FAILURE;
		default:
			return sqlerrcode == ERRCODE_EXTERNAL_ROUTINE_EXCEPTION;
	}
}

bool
dt_catch_has_caught(int tag)
{
	return (caught_tags & TAG_BIT(tag)) != 0;
}

bool
dt_catch_has_caught_any(void)
{
	return caught_tags != 0;
}

void
dt_catch_forget(void)
{
	caught_tags = 0;
}

/* Making the calls */

static Node *make_calls(Node *node, List *keys);

static Node *
as_parameter(Node *input, void *inputs)
{
	return (Node *) dt_expr_parameter(dt_expr_intern(inputs, (Expr *) input), (Expr *) input);
}

static Node *
make_call(Node *marker, Outcome result, Oid type, List *keys)
{
	RangeTblFunction *function = result == RESULT_DRAINED ? dt_marker_function(marker) : NULL;
	const char *name = contain_volatile_functions(marker) ? "catch_volatile" : "catch";
	int tag = function == NULL ? dt_marker_tag(marker) : 0;
	List *inputs = NIL;
	Node *expr =
		dt_lazy_replace_inputs(dt_marker_argument(marker), keys, tag, as_parameter, &inputs);
	Expr *call;

	expr = make_calls(expr, NIL);
	if (function != NULL)
	{
		if (IsA(expr, FuncExpr))
			((FuncExpr *) expr)->funcretset = expression_returns_set(function->funcexpr);
		function->funcexpr = expr;
		expr = (Node *) function;
	}
	if (list_length(inputs) > FUNC_MAX_ARGS - ARG_INPUTS)
		ereport(ERROR,
				errcode(ERRCODE_TOO_MANY_ARGUMENTS),
				errmsg("cannot catch the errors of an expression that reads more than %d columns",
					   FUNC_MAX_ARGS - ARG_INPUTS),
				errhint("Split the expression, or use ON_ERROR = FAIL."));
	call = dt_expr_call(name,
						type,
						list_concat(list_make3(dt_expr_text(nodeToString(expr)),
											   dt_expr_integer(result),
											   dt_expr_integer(tag)),
									(List *) make_calls((Node *) inputs, keys)));
	if (result == RESULT_VALUE)
		exprSetCollation((Node *) call, exprCollation(marker));
	return (Node *) call;
}

static Node *
make_calls(Node *node, List *keys)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
		return (Node *) query_tree_mutator(query, make_calls, keys, 0);
	}

	/* The planner expects nearly all rows to pass such a test, and nearly none to pass IS NULL. */
	if (dt_marker_is_check(node))
		return (Node *) dt_expr_compare(get_negator(Int4EqualOperator),
										(Expr *) make_call((Node *) ((NullTest *) node)->arg,
														   RESULT_FAILED,
														   INT4OID,
														   keys),
										dt_expr_integer(1));
	switch (dt_marker_kind(node))
	{
		case DT_MARKER_ATTEMPT:
			if (IsA(dt_marker_argument(node), Const))
				return copyObject(dt_marker_argument(node));
			return make_call(node, RESULT_VALUE, exprType(node), keys);
		case DT_MARKER_ERROR:
			return make_call(node, RESULT_ERROR, TEXTOID, keys);
		case DT_MARKER_DRAIN:
			return make_call(node, RESULT_DRAINED, BOOLOID, keys);
		default:
			return expression_tree_mutator(node, make_calls, keys);
	}
}

Query *
dt_catch_prepare(Query *query)
{
	return dt_marker_exists((Node *) query) ? (Query *) make_calls((Node *) query, NIL) : query;
}

/* The subtransaction */

/* Otherwise it is suspended between rows, and starts again once its subtransaction has ended. */
static Datum
materialize_sql_function(PG_FUNCTION_ARGS)
{
	castNode(ReturnSetInfo, fcinfo->resultinfo)->allowedModes |= SFRM_Materialize_Preferred;
	return fmgr_sql(fcinfo);
}

/* Sees to it that a function keeps only memory and files between its rows, or returns false. */
static bool
prepare_set(FmgrInfo *function)
{
	Oid language =
		GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function->fn_oid));

	if (function->fn_addr == fmgr_sql)
		function->fn_addr = materialize_sql_function;
	return function->fn_addr == materialize_sql_function || language == INTERNALlanguageId ||
		   language == get_language_oid("plpgsql", true);
}

/* A write, a remote cursor or a function in the middle of its rows would not survive a rollback. */
static bool
spans_calls(PlanState *node, void *unused)
{
	ProjectSetState *sets = (ProjectSetState *) node;

	for (int i = 0; IsA(node, ProjectSetState) && i < sets->nelems; i++)
		if (IsA(sets->elems[i], SetExprState) &&
			!prepare_set(&((SetExprState *) sets->elems[i])->func))
			return true;
	return IsA(node, ModifyTableState) || IsA(node, ForeignScanState) ||
		   planstate_tree_walker(node, spans_calls, NULL);
}

/* The scope whose subtransaction the call can use, or NULL if it needs its own. */
static Scope *
shared_scope(FmgrInfo *function)
{
	Scope *scope = current_scope;

	if (scope == NULL || function->fn_mcxt != scope->plan->state->es_query_cxt)
		return NULL;
	if (!scope->is_examined && !spans_calls(scope->plan, NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);

		scope->held = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}
	scope->is_examined = true;
	return scope->held != NULL ? scope : NULL;
}

static void
open_subtransaction(Scope *scope)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner outside = CurrentResourceOwner;

	/* A subtransaction cannot have a child while it has invalidations to process. */
	CommandCounterIncrement();
	BeginInternalSubTransaction(NULL);
	scope->owner = CurrentResourceOwner;
	CurrentResourceOwner = outside;
	MemoryContextSwitchTo(context);
}

static void
close_subtransaction(Scope *scope, bool keep, ResourceOwner outside)
{
	MemoryContext context = CurrentMemoryContext;

	if (scope->owner == NULL)
		return;
	scope->owner = NULL;
	if (keep)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = outside;
	MemoryContextSwitchTo(context);
}

/* For a PG_CATCH block. */
static ErrorData *
roll_back(Scope *scope, MemoryContext context, ResourceOwner outside)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	close_subtransaction(scope, false, outside);
	return error;
}

bool
dt_catch_hold(TupleTableSlot *row)
{
	if (current_scope == NULL || current_scope->held == NULL)
		return false;
	tuplestore_puttupleslot(current_scope->held, row);
	return true;
}

static void
release_rows(Scope *scope, DtSink sink)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(ExecGetResultType(scope->plan),
												   &TTSOpsMinimalTuple);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "held row", ALLOCSET_DEFAULT_SIZES);

	while (tuplestore_gettupleslot(scope->held, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		CHECK_FOR_INTERRUPTS();
		dt_activity_count_row();
		slot_getallattrs(row);
		sink.put(row->tts_values, row->tts_isnull, sink.arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(scope->held);
}

void
dt_catch_run(PlanState *plan, void (*run)(void *arg), void *arg, DtSink sink)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner outside = CurrentResourceOwner;
	Scope *outer = current_scope;
	Scope *scope = palloc0(sizeof(Scope));

	scope->plan = plan;
	current_scope = scope;
	PG_TRY();
	{
		run(arg);
	}
	PG_CATCH();
	{
		current_scope = outer;
		if (scope->owner == NULL)
			PG_RE_THROW();
		ReThrowError(roll_back(scope, context, outside));
	}
	PG_END_TRY();
	current_scope = outer;
	close_subtransaction(scope, true, outside);
	if (scope->held != NULL)
		release_rows(scope, sink);
	pfree(scope);
}

/* Running the calls */

static TupleDesc
describe_rows(RangeTblFunction *function)
{
	TupleDesc desc;
	Oid type;

	if (function->funccolnames != NIL)
		return BlessTupleDesc(BuildDescFromLists(function->funccolnames,
												 function->funccoltypes,
												 function->funccoltypmods,
												 function->funccolcollations));
	if (get_expr_result_type(function->funcexpr, &type, &desc) != TYPEFUNC_SCALAR)
		return desc;
	desc = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(desc, 1, NULL, type, -1, 0);
	return desc;
}

static Call *
create_call(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Call *call = palloc0(sizeof(Call));
	Node *expr = stringToNode(TextDatumGetCString(PG_GETARG_DATUM(ARG_EXPRESSION)));
	int ninputs = PG_NARGS() - ARG_INPUTS;

	if (IsA(expr, RangeTblFunction))
	{
		call->rows = describe_rows((RangeTblFunction *) expr);
		expr = ((RangeTblFunction *) expr)->funcexpr;
	}
	call->expr = (Node *) expression_planner((Expr *) expr);
	call->inputs = makeParamList(ninputs);
	call->lengths = palloc(ninputs * sizeof(int16));
	for (int i = 0; i < ninputs; i++)
	{
		Oid type = get_fn_expr_argtype(fcinfo->flinfo, ARG_INPUTS + i);

		call->inputs->params[i] = (ParamExternData){.ptype = type};
		call->lengths[i] = get_typlen(type);
	}
	call->context =
		AllocSetContextCreate(CurrentMemoryContext, "caught expression", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return call;
}

static Call *
prepare_call(FunctionCallInfo fcinfo)
{
	Call *call = fcinfo->flinfo->fn_extra;

	if (call == NULL)
		call = fcinfo->flinfo->fn_extra = create_call(fcinfo);
	if (call->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->context);

		MemoryContextReset(call->context);
		call->econtext = CreateStandaloneExprContext();
		call->econtext->ecxt_param_list_info = call->inputs;
		if (call->rows != NULL)
			call->state = ExecInitTableFunctionResult((Expr *) call->expr, call->econtext, NULL);
		else
			call->state = ExecInitExpr((Expr *) call->expr, NULL);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < call->inputs->numParams; i++)
	{
		NullableDatum input = fcinfo->args[ARG_INPUTS + i];

		call->inputs->params[i].value =
			MakeExpandedObjectReadOnly(input.value, input.isnull, call->lengths[i]);
		call->inputs->params[i].isnull = input.isnull;
	}
	return call;
}

/* The function may leave anything in the query's memory, which here lasts for one call. */
static void
drain(Call *call)
{
	MemoryContext arguments =
		AllocSetContextCreate(call->context, "drained arguments", ALLOCSET_SMALL_SIZES);

	tuplestore_end(
		ExecMakeTableFunctionResult(call->state, call->econtext, arguments, call->rows, false));
	FreeExprContext(call->econtext, true);
	call->state = NULL;
}

/* Returns the data error, or NULL. */
static ErrorData *
evaluate(Call *call, Scope *shared, NullableDatum *result)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner outside = CurrentResourceOwner;
	Scope own = {0};
	Scope *volatile scope = shared != NULL ? shared : &own;
	Scope *volatile outer = current_scope;
	ErrorData *volatile error = NULL;

	/* What a function has written must not be undone by the failure of another call. */
	if (TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		close_subtransaction(scope, true, outside);
	if (scope->owner == NULL)
		open_subtransaction(scope);
	CurrentResourceOwner = scope->owner;
	current_scope = NULL;
	PG_TRY();
	{
		result->value = ExecEvalExpr(call->state, call->econtext, &result->isnull);
	}
	PG_CATCH();
	{
		error = roll_back(scope, context, outside);
		call->state = NULL;
	}
	PG_END_TRY();
	current_scope = outer;
	CurrentResourceOwner = outside;
	if (error != NULL && !dt_catch_is_data_error(error->sqlerrcode))
		ReThrowError(error);
	if (shared == NULL)
		close_subtransaction(scope, true, outside);
	return error;
}

PG_FUNCTION_INFO_V1(dt_sql_catch);
PG_FUNCTION_INFO_V1(dt_sql_catch_volatile);

Datum
dt_sql_catch(PG_FUNCTION_ARGS)
{
	Call *call = prepare_call(fcinfo);
	Outcome wanted = PG_GETARG_INT32(ARG_RESULT);
	NullableDatum result = {0};
	ErrorData *error = NULL;

	if (wanted == RESULT_DRAINED)
	{
		drain(call);
		PG_RETURN_BOOL(true);
	}

	/* No subtransaction can begin there, so the error stands. */
	if (IsInParallelMode())
		result.value = ExecEvalExpr(call->state, call->econtext, &result.isnull);
	else
		error = evaluate(call, shared_scope(fcinfo->flinfo), &result);
	if (error != NULL)
		caught_tags |= TAG_BIT(PG_GETARG_INT32(ARG_TAG));

	if (wanted == RESULT_FAILED)
		PG_RETURN_INT32(error != NULL);
	if (wanted == RESULT_ERROR && error != NULL)
		PG_RETURN_TEXT_P(
			cstring_to_text(psprintf("%s%s", unpack_sql_state(error->sqlerrcode), error->message)));
	if (wanted == RESULT_ERROR || error != NULL || result.isnull)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(result.value);
}

Datum
dt_sql_catch_volatile(PG_FUNCTION_ARGS)
{
	return dt_sql_catch(fcinfo);
}
