/*
 * window_rules.c
 *		How each function of a window stage follows a change, and how far that reaches.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/stages/window_rules.h"
#include "compiler/tree/expr.h"

#define FRAME_UNBOUNDED                                                                            \
	(FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING)

/* A month after January 28 and a month after January 31 can be the same day. */
#define DAYS_OF_DISORDER 4

/* One function of a stage. */
typedef struct Call
{
	DtWindowRules *rules;
	DtWindowStage *stage;
	WindowClause *window;
	WindowFunc *function; /* over a row of the table */
	Var *value;			  /* its own column */
} Call;

WindowClause *
dt_window_of(const DtWindowStage *stage, const WindowFunc *call)
{
	foreach_node(WindowClause, window, stage->windows)
		if (window->winref == call->winref)
			return window;
	return NULL;
}

static bool
constant_integer(Node *expr, int64 *value)
{
	Const *constant = dt_expr_constant(expr);

	if (constant == NULL)
		return false;
	*value = constant->consttype == INT8OID ? DatumGetInt64(constant->constvalue) :
											  DatumGetInt32(constant->constvalue);
	return true;
}

int64
dt_window_count(Node *offset)
{
	int64 count;

	return constant_integer(offset, &count) && count >= 0 ? count : -1;
}

static Oid
sort_operator(const WindowFunc *call)
{
	return call->winagg ? dt_expr_sort_operator(call->winfnoid) : InvalidOid;
}

bool
dt_window_is_commutative(const WindowFunc *call)
{
	TYPCATEGORY category = TypeCategory(call->wintype);

	return OidIsValid(sort_operator(call)) ||
		   (call->winagg && call->winfnoid < FirstNormalObjectId &&
			(category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_BITSTRING ||
			 category == TYPCATEGORY_TIMESPAN));
}

static bool
is_whole_partition(const WindowClause *window)
{
	int options = window->frameOptions;

	/* Without an order, all rows are peers. */
	if (options & FRAMEOPTION_EXCLUSION)
		return false;
	return (options & FRAME_UNBOUNDED) == FRAME_UNBOUNDED ||
		   (window->orderClause == NIL && !(options & FRAMEOPTION_ROWS));
}

bool
dt_window_is_unordered(const WindowFunc *call, const WindowClause *window)
{
	return is_whole_partition(window) && dt_window_is_commutative(call);
}

bool
dt_window_is_running(const WindowClause *window)
{
	int options = window->frameOptions;

	if (!(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) || (options & FRAMEOPTION_EXCLUSION) ||
		is_whole_partition(window))
		return false;
	return (options & FRAMEOPTION_END_CURRENT_ROW) ||
		   ((options & FRAMEOPTION_ROWS) && (options & FRAMEOPTION_END_OFFSET_PRECEDING) &&
			dt_window_count(window->endOffset) == 1);
}

/* Running functions */

static DtRunning *
add_running(Call *call, Expr *initial, Expr *step)
{
	DtRunning *running = palloc(sizeof(DtRunning));

	*running = (DtRunning){call->value->varattno, initial, step, .shown = DT_SHOWN_AFTER_ROW};
	if (call->function->winfnoid == F_ROW_NUMBER)
		call->rules->running = lcons(running, call->rules->running);
	else
		call->rules->running = lappend(call->rules->running, running);
	return running;
}

/* Another's function in C may insist on being called by an aggregate. */
static bool
can_call_alone(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid language;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	ReleaseSysCache(tuple);
	return ((language != ClanguageId && language != INTERNALlanguageId) ||
			function == dt_catalog_function(DT_SNOWFLAKE_SCHEMA, "last_not_null_add")) &&
		   dt_may_execute(function, GetUserId());
}

/*
 * The function that takes an aggregate's value and its arguments to its next value, or InvalidOid.
 * Sets "initial", which is NULL to begin with.
 */
static Oid
find_transition(WindowFunc *call, Const *initial)
{
	HeapTuple tuple;
	Form_pg_aggregate aggregate;
	Oid function;
	Datum literal;

	/* These keep a faster state, but add up the same. */
	switch (call->winfnoid)
	{
		case F_SUM_INT8:
			return F_INT8_SUM;
		case F_SUM_NUMERIC:
			return F_NUMERIC_ADD;
		case F_SUM_INTERVAL:
			return F_INTERVAL_PL;
		default:
			break;
	}

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->winfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->winfnoid);
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	function = OidIsValid(aggregate->aggfinalfn) ? InvalidOid : aggregate->aggtransfn;
	literal = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &initial->constisnull);
	if (OidIsValid(function) && !initial->constisnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(call->wintype, &input, &parameter);
		initial->constvalue =
			OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
	}
	ReleaseSysCache(tuple);

	if (!OidIsValid(function) || call->winfnoid < FirstNormalObjectId)
		return dt_window_is_commutative(call) ? function : InvalidOid;

	/* A stored NULL would not tell whether a strict function gave it, or has yet to be called. */
	return can_call_alone(function) && !(func_strict(function) && initial->constisnull) ?
			   function :
			   InvalidOid;
}

static bool
add_running_aggregate(Call *call)
{
	WindowFunc *function = call->function;
	Expr *state = (Expr *) call->value;
	Const *initial = (Const *) dt_expr_null_like(state);
	Oid transition = find_transition(function, initial);
	int options = call->window->frameOptions;
	Expr *step;

	if (!OidIsValid(transition))
		return false;
	step = (Expr *) makeFuncExpr(transition,
								 function->wintype,
								 lcons(state, list_copy(function->args)),
								 function->wincollid,
								 function->inputcollid,
								 COERCE_EXPLICIT_CALL);
	if (func_strict(transition) && initial->constisnull)
		step = dt_expr_when(dt_expr_is_null(state), linitial(function->args), step);
	foreach_ptr(Expr, argument, func_strict(transition) ? function->args : NIL)
		step = dt_expr_when(dt_expr_is_null(argument), state, step);
	if (function->aggfilter != NULL)
		step = dt_expr_when(function->aggfilter, step, state);

	add_running(call, (Expr *) initial, step)->shown = !(options & FRAMEOPTION_ROWS) ?
														   DT_SHOWN_AFTER_PEERS :
													   (options & FRAMEOPTION_END_CURRENT_ROW) ?
														   DT_SHOWN_AFTER_ROW :
														   DT_SHOWN_BEFORE_ROW;
	return true;
}

/* Is the partition's first row in every frame? */
static bool
starts_with_first(const WindowClause *window)
{
	int options = window->frameOptions;

	return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   !(options & (FRAMEOPTION_EXCLUSION | FRAMEOPTION_END_OFFSET_PRECEDING));
}

static bool
try_running(Call *call)
{
	Expr *next = dt_expr_builtin(F_INT8INC, list_make1(call->value));
	AttrNumber position = call->stage->position;

	switch (call->function->winfnoid)
	{
		case F_ROW_NUMBER:
			(void) add_running(call, dt_expr_bigint(0), next);
			return true;
		case F_DENSE_RANK_:
			add_running(call, dt_expr_bigint(0), next)->per_group = true;
			return true;
		case F_RANK_:
			next = (Expr *) dt_expr_var_like(1, position, next);
			add_running(call, dt_expr_bigint(0), next)->per_group = true;
			return true;
		case F_FIRST_VALUE:
			if (starts_with_first(call->window))
				(void) add_running(call, linitial(call->function->args), (Expr *) call->value);
			return starts_with_first(call->window);
		default:
			return call->function->winagg && dt_window_is_running(call->window) &&
				   add_running_aggregate(call);
	}
}

/* Functions of a whole partition */

static bool
try_overall(Call *call)
{
	WindowFunc *function = call->function;
	bool is_last = function->winfnoid == F_LAST_VALUE && is_whole_partition(call->window);
	List *vars = dt_expr_vars((Node *) function);
	DtOverall *overall;

	if (!is_last && !dt_window_is_unordered(function, call->window))
		return false;
	overall = palloc(sizeof(DtOverall));
	*overall = (DtOverall){call->value->varattno, is_last};
	foreach_node(Var, var, vars)
		overall->reads = bms_add_member(overall->reads, var->varattno);
	overall->sortop = sort_operator(function);
	if (OidIsValid(overall->sortop))
	{
		overall->collation = function->inputcollid;
		overall->argument = linitial(function->args);
		if (function->aggfilter != NULL)
			overall->argument = dt_expr_when(function->aggfilter, overall->argument, NULL);
	}
	call->rules->overall = lappend(call->rules->overall, overall);
	return true;
}

/* Functions of the rows nearby */

static void
add_reach(List **reaches, DtReach reach)
{
	*reaches = lappend(*reaches, memcpy(palloc(sizeof(DtReach)), &reach, sizeof(DtReach)));
}

static void
reach_all(Call *call)
{
	add_reach(&call->rules->behind, (DtReach){DT_REACH_ALL});
	add_reach(&call->rules->ahead, (DtReach){DT_REACH_ALL});
}

/*
 * Adding days or months to times does not quite keep their order, and PostgreSQL never moves
 * a frame back.  So a frame can start or end where that of a row shortly before does.
 */
static void
allow_for_disorder(Call *call, DtReach reach)
{
	Interval *offset = DatumGetIntervalP(reach.offset->constvalue);
	Interval *margin = palloc0(sizeof(Interval));
	Interval *wider = palloc(sizeof(Interval));

	if (offset->month == 0 && offset->day == 0)
		return;
	margin->day = offset->month != 0 ? DAYS_OF_DISORDER : 1;
	if (offset->day > PG_INT32_MAX - margin->day)
	{
		reach_all(call);
		return;
	}
	*wider = *offset;
	wider->day += margin->day;

	reach.offset = copyObject(reach.offset);
	reach.offset->constvalue = IntervalPGetDatum(margin);
	add_reach(&call->rules->behind, reach);
	reach.offset = copyObject(reach.offset);
	reach.offset->constvalue = IntervalPGetDatum(wider);
	add_reach(&call->rules->ahead, reach);
}

static void
reach_offset(Call *call, List **reaches, Node *offset, Oid in_range)
{
	WindowClause *window = call->window;
	DtReach reach = {DT_REACH_RANGE,
					 .in_range = in_range,
					 .collation = window->inRangeColl,
					 .ascending = window->inRangeAsc};

	if (!(window->frameOptions & FRAMEOPTION_RANGE))
	{
		reach.unit = (window->frameOptions & FRAMEOPTION_ROWS) ? DT_REACH_ROWS : DT_REACH_GROUPS;
		reach.count = dt_window_count(offset);
		add_reach(reaches, reach);
		return;
	}

	/* The executor refuses a NULL. */
	reach.offset = castNode(Const, eval_const_expressions(NULL, offset));
	if (reach.offset->constisnull)
		return;
	add_reach(reaches, reach);
	if (reaches == &call->rules->ahead && reach.offset->consttype == INTERVALOID)
		allow_for_disorder(call, reach);
}

static void
reach_frame(Call *call)
{
	DtWindowRules *rules = call->rules;
	WindowClause *window = call->window;
	int options = window->frameOptions;

	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		add_reach(&rules->ahead, (DtReach){DT_REACH_ALL});
	else if (options & FRAMEOPTION_END_OFFSET_FOLLOWING)
		reach_offset(call, &rules->ahead, window->endOffset, window->endInRangeFunc);

	/* This reaches no further, but is as subject to disorder. */
	if ((options & FRAMEOPTION_RANGE) && (options & FRAMEOPTION_START_OFFSET_FOLLOWING))
		reach_offset(call, &rules->ahead, window->startOffset, window->startInRangeFunc);

	/* The current row is then in the frame, so no row before its peers is the last. */
	if (call->function->winfnoid == F_LAST_VALUE && starts_with_first(window))
		return;
	if (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		add_reach(&rules->behind, (DtReach){DT_REACH_ALL});
	else if (options & FRAMEOPTION_START_OFFSET_PRECEDING)
		reach_offset(call, &rules->behind, window->startOffset, window->startInRangeFunc);
}

static void
reach_neighbour(Call *call, int direction)
{
	List *args = call->function->args;
	int64 offset = 1;

	if (list_length(args) > 1 && !constant_integer(lsecond(args), &offset))
		reach_all(call);
	else
		add_reach(offset * direction < 0 ? &call->rules->behind : &call->rules->ahead,
				  (DtReach){DT_REACH_ROWS, offset < 0 ? -offset : offset});
}

static void
find_reach(Call *call)
{
	switch (call->function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			reach_neighbour(call, -1);
			break;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			reach_neighbour(call, 1);
			break;
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
		case F_NTH_VALUE:
			reach_frame(call);
			break;
		default:
			if (call->function->winagg)
				reach_frame(call);
			else
				reach_all(call);
	}
}

static Node *
stored_column(Var *var, void *arg)
{
	DtStage *stage = arg;
	Expr *column = (Expr *) dt_op_column(stage->input, var->varattno);

	return (Node *) dt_expr_var_like(1, dt_stage_find(stage, column)->attnum, column);
}

static bool
reaches_all(List *reaches)
{
	foreach_ptr(DtReach, reach, reaches)
		if (reach->unit == DT_REACH_ALL)
			return true;
	return false;
}

DtWindowRules *
dt_window_rules(DtWindowStage *stage, bool ordered)
{
	DtWindowRules *rules = palloc0(sizeof(DtWindowRules));

	foreach_ptr(DtStageColumn, column, stage->stage.stored)
	{
		Call call = {rules, stage};
		bool is_in_order;

		if (!IsA(column->expr, WindowFunc))
			continue;
		call.function = (WindowFunc *) dt_expr_replace((Node *) column->expr, stored_column, stage);
		call.window = dt_window_of(stage, call.function);
		call.value = dt_expr_var_like(1, column->attnum, column->expr);
		is_in_order = ordered && equal(call.window->orderClause, stage->stage.order);
		if ((is_in_order && try_running(&call)) ||
			((is_in_order || call.function->winagg) && try_overall(&call)))
			continue;

		rules->local = lappend_int(rules->local, column->attnum);
		if (is_in_order)
			find_reach(&call);
		else
			reach_all(&call);
	}
	rules->reaches_start = reaches_all(rules->behind);
	rules->reaches_end = reaches_all(rules->ahead);
	return rules;
}
