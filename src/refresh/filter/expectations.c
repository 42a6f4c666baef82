/*
 * expectations.c
 *		Check rows against a dynamic table's expectations, and count those that fail.
 *
 * Dropped rows are stored nowhere.  Their predicate gives the same answer when such
 * a row leaves the query's result, so that change is dropped as well.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "binding/condition.h"
#include "compat.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "history/alert.h"
#include "history/violations.h"
#include "refresh/filter/expectations.h"
#include "refresh/rows/execute.h"

/* Of each value in a message, as for a constraint. */
#define MAX_SHOWN_BYTES 64

typedef struct Check
{
	const DtExpectation *expectation;
	DtRowExpr *test;
	uint64 digest;
	bool repeatable;
	bool outdated;
	bool is_new; /* it has yet to see the stored rows */
	DtViolations before;

	bool violated; /* by the row at hand */
	int64 stored;
	int64 dropped;
	int64 found; /* new violations */
} Check;

struct DtValidator
{
	Oid relid;
	DtHistoryEntry *entry;
	MemoryContext context;
	Check *checks;
	int nchecks;
	bool whole;
	Check *failed; /* the first that fails the refresh, with a row that it failed on */
	char *failing_row;
};

typedef struct Survey
{
	DtValidator *validator;
	DtRegion *region;
	DtWriter *writer;
} Survey;

static Expr *
analyze_predicate(Oid relid, const DtExpectation *expectation)
{
	return dt_condition_analyze(relid, &expectation->check, dt_condition_clause(expectation));
}

/* Returns whether the predicate always gives the same answer for a row. */
static bool
inspect_predicate(const DtExpectation *expectation, Expr *predicate, uint64 *digest)
{
	const char *unstable = dt_region_inspect(predicate, digest);

	if (dt_clock_reads_watermark((Node *) predicate))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("expectation \"%s\" cannot read the watermark", expectation->name),
				errhint("Compare with it in the query, and check the column that gives."));
	if (unstable != NULL && expectation->action == DT_ON_VIOLATION_DROP)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("expectation \"%s\" cannot drop rows by %s", expectation->name, unstable),
				errhint("Use WARN or FAIL, or filter the rows in the query."));
	return unstable == NULL;
}

void
dt_expectation_check(Oid relid, const DtExpectation *expectation)
{
	uint64 digest;

	(void) inspect_predicate(expectation, analyze_predicate(relid, expectation), &digest);
}

List *
dt_expectations_kept(const DtDefinition *definition)
{
	List *conditions = NIL;

	foreach_ptr(DtExpectation, expectation, definition->expectations)
		if (expectation->action == DT_ON_VIOLATION_DROP)
			conditions =
				lappend(conditions,
						dt_expr_truth_test(analyze_predicate(definition->relid, expectation),
										   IS_NOT_FALSE));
	return conditions;
}

DtValidator *
dt_validator_create(const DtDefinition *definition, DtHistoryEntry *entry)
{
	DtValidator *validator = palloc0(sizeof(DtValidator));
	ListCell *cell;

	validator->relid = definition->relid;
	validator->entry = entry;
	validator->context = CurrentMemoryContext;
	validator->checks = palloc0(list_length(definition->expectations) * sizeof(Check));
	foreach(cell, definition->expectations)
	{
		Check *check = &validator->checks[validator->nchecks++];
		Expr *predicate = analyze_predicate(validator->relid, lfirst(cell));

		check->expectation = lfirst(cell);
		check->repeatable = inspect_predicate(check->expectation, predicate, &check->digest);
		check->test = dt_row_expr_prepare(
			(Expr *) dt_clock_bind((Node *) predicate,
								   (DtInstant){entry->data_timestamp, DT_NO_WATERMARK}));
		check->outdated =
			!dt_violations_load(validator->relid, check->expectation->name, &check->before) ||
			check->before.digest != check->digest;
	}
	dt_validator_begin(validator, false, false);
	return validator;
}

bool
dt_validator_is_outdated(DtValidator *validator)
{
	for (int i = 0; i < validator->nchecks; i++)
		if (validator->checks[i].outdated)
			return true;
	return false;
}

bool
dt_validator_has_dropped_rows(DtValidator *validator)
{
	for (int i = 0; i < validator->nchecks; i++)
		if (validator->checks[i].before.dropped > 0)
			return true;
	return false;
}

void
dt_validator_begin(DtValidator *validator, bool whole, bool empty)
{
	validator->whole = whole;
	validator->failed = NULL;
	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];

		check->stored = empty ? 0 : check->before.stored;
		check->dropped = whole ? 0 : check->before.dropped;
		check->found = 0;
	}
}

static char *
describe_row(Oid relid, const DtChange *row)
{
	DtTarget *target = dt_target_open(relid);
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < target->ncolumns; i++)
	{
		Oid output;
		bool is_varlena;
		char *value;
		int length;

		getTypeOutputInfo(TupleDescAttr(target->changes_desc, i)->atttypid, &output, &is_varlena);
		value = row->nulls[i] ? "null" : OidOutputFunctionCall(output, row->values[i]);
		length = pg_mbcliplen(value, (int) strlen(value), MAX_SHOWN_BYTES);
		appendStringInfo(&text,
						 "%s%.*s%s",
						 i > 0 ? ", " : "",
						 length,
						 value,
						 value[length] != '\0' ? "..." : "");
	}
	dt_target_close(target);
	return text.data;
}

static void
note_failure(DtValidator *validator, Check *check, const DtChange *row)
{
	if (validator->failed != NULL || check->expectation->action != DT_ON_VIOLATION_FAIL)
		return;
	validator->failed = check;
	validator->failing_row = MemoryContextStrdup(validator->context,
												 describe_row(validator->relid, row));
}

/* Returns whether the row is to be dropped.  Only a repeatable predicate is asked "again". */
static bool
evaluate(DtValidator *validator, const DtChange *row, bool again)
{
	bool drop = false;

	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];

		check->violated = (check->repeatable || check->is_new || !again) &&
						  dt_row_expr_is(check->test, false, row->values, row->nulls);
		drop |= check->violated && check->expectation->action == DT_ON_VIOLATION_DROP;
	}
	return drop;
}

bool
dt_validator_admits(DtValidator *validator, const DtChange *change)
{
	/* A row that was found in the table is there, whatever a predicate now says. */
	bool drop = evaluate(validator, change, change->weight < 0) &&
				!ItemPointerIsValid(&change->tid);

	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];

		if (!check->violated)
			continue;
		*(drop ? &check->dropped : &check->stored) += change->weight;
		if (change->weight > 0)
			note_failure(validator, check, change);
		if (change->weight > 0 && (!drop || !validator->whole || check == validator->failed))
			check->found += change->weight;
	}
	return !drop;
}

void
dt_validator_enforce(DtValidator *validator)
{
	Check *check = validator->failed;

	if (check == NULL)
		return;
	namestrcpy(&validator->entry->violated, check->expectation->name);
	validator->entry->rows_violating = check->found;
	ereport(ERROR,
			errcode(ERRCODE_CHECK_VIOLATION),
			errmsg_plural("%lld row of dynamic table \"%s\" violates expectation \"%s\"",
						  "%lld rows of dynamic table \"%s\" violate expectation \"%s\"",
						  check->found,
						  (long long) check->found,
						  get_rel_name(validator->relid),
						  check->expectation->name),
			errdetail("Failing row contains (%s).", validator->failing_row),
			err_generic_string(PG_DIAG_TABLE_NAME, get_rel_name(validator->relid)),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, check->expectation->name));
}

static void
survey_row(DtChange *row, void *arg)
{
	Survey *survey = arg;
	DtValidator *validator = survey->validator;
	bool frozen = dt_frozen_contains(survey->region, row->values, row->nulls);
	bool drop = evaluate(validator, row, true) && !frozen;

	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];

		if (!check->violated)
			continue;
		++*(drop ? &check->dropped : &check->stored);
		if (!frozen && (check->expectation->action == DT_ON_VIOLATION_FAIL || !check->repeatable))
		{
			note_failure(validator, check, row);
			check->found++;
		}
	}
	if (drop)
		dt_writer_delete(survey->writer, row);
}

DtRowCounts
dt_validator_check_stored(DtValidator *validator, DtRegion *region, bool added)
{
	DtTarget *target = dt_target_open(validator->relid);
	Survey survey = {validator, region, dt_writer_create(target, NULL)};
	DtRowCounts counts;

	for (int i = 0; i < validator->nchecks; i++)
	{
		validator->checks[i].stored = 0;
		validator->checks[i].is_new = added && validator->checks[i].outdated;
	}
	dt_target_scan(validator->relid, survey_row, &survey);
	dt_validator_enforce(validator);
	counts = dt_writer_finish(survey.writer);
	dt_target_close(target);
	return counts;
}

void
dt_validator_finish(DtValidator *validator)
{
	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];
		DtViolations after = check->before;
		int64 found = check->found;

		/* Rows that a recompute no longer drops are not news when they are stored. */
		if (validator->whole)
			found -= Max(after.dropped - check->dropped, 0);

		/* Where rows were counted anew, those that are new show only in the sum. */
		if (check->repeatable && check->expectation->action != DT_ON_VIOLATION_FAIL)
			found = Max(found, check->stored + check->dropped - after.stored - after.dropped);

		after.digest = check->digest;
		after.stored = check->repeatable ? Max(check->stored, 0) : -1;
		after.dropped = check->repeatable ? Max(check->dropped, 0) : 0;
		if (found > 0)
		{
			after.total += found;
			after.last_found = validator->entry->data_timestamp;
			dt_alert_violation(validator->relid, check->expectation->name, found);
		}
		if (check->outdated || memcmp(&after, &check->before, sizeof(after)) != 0)
			dt_violations_store(validator->relid, check->expectation->name, &after);
	}
}

/* Finding the dropped rows */

typedef struct Finder
{
	DtValidator *validator;
	DtSink sink;
	DtRowExpr *as_json;
} Finder;

static Expr *
row_as_json(Oid relid)
{
	DtTarget *target = dt_target_open(relid);
	RowExpr *row = makeNode(RowExpr);

	for (int i = 0; i < target->ncolumns; i++)
	{
		row->args = lappend(row->args, dt_builder_var(1, target->changes_desc, i + 1));
		row->colnames = lappend(row->colnames,
								makeString(get_attname(relid, target->attnums[i], false)));
	}
	row->row_typeid = RECORDOID;
	dt_target_close(target);
	return dt_expr_builtin(F_TO_JSONB, list_make1(row));
}

static void
report_dropped(Datum *values, bool *nulls, void *arg)
{
	Finder *finder = arg;
	DtValidator *validator = finder->validator;
	Datum result[2];
	bool absent[2] = {0};

	(void) evaluate(validator, &(DtChange){values, nulls}, true);
	result[1] = dt_row_expr_evaluate(finder->as_json, values, nulls, &absent[1]);
	for (int i = 0; i < validator->nchecks; i++)
	{
		Check *check = &validator->checks[i];

		if (!check->violated || check->expectation->action != DT_ON_VIOLATION_DROP)
			continue;
		result[0] = CStringGetTextDatum(check->expectation->name);
		finder->sink.put(result, absent, finder->sink.arg);
	}
}

void
dt_expectations_find_dropped(const DtDefinition *definition, Query *query, DtSink sink)
{
	List *kept = dt_expectations_kept(definition);
	DtHistoryEntry entry = {.data_timestamp = GetCurrentTimestamp()};
	Finder finder = {dt_validator_create(definition, &entry),
					 sink,
					 dt_row_expr_prepare(row_as_json(definition->relid))};

	if (kept != NIL)
		dt_execute_whole(dt_select_from_query(query,
											  list_make1(make_notclause(make_ands_explicit(kept))))
							 ->query,
						 (DtSink){report_dropped, &finder});
}
