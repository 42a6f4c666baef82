/*
 * list.c
 *		Say what would become of each materialized view if it were converted.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/hidden.h"
#include "base/locking.h"
#include "base/relation.h"
#include "base/statement.h"
#include "binding/source_locks.h"
#include "capture/capture.h"
#include "catalog/settings.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/inspect.h"
#include "ddl/matview/describe.h"
#include "ddl/matview/matview.h"

enum
{
	LIST_RELID,
	LIST_SCHEMA_NAME,
	LIST_NAME,
	LIST_CONVERTIBLE,
	LIST_INCREMENTAL,
	LIST_REASON,
	LIST_HINT,
	LIST_WANTED_INDEXES,
	LIST_UPSTREAM,
	LIST_NCOLUMNS
};

typedef struct Row
{
	Oid relid;
	Datum values[LIST_NCOLUMNS];
	bool nulls[LIST_NCOLUMNS];
} Row;

static void
set_value(Row *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

static void
set_text(Row *row, int column, const char *text)
{
	row->nulls[column] = text == NULL;
	if (text != NULL)
		row->values[column] = CStringGetTextDatum(text);
}

static Datum
wanted_indexes(const DtPlan *plan)
{
	List *statements = plan->tree != NULL ? dt_compile_lookups(plan->tree, false) : NIL;
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_ptr(char, statement, statements)
		accumArrayResult(array, CStringGetTextDatum(statement), false, TEXTOID, array->mcontext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static Datum
upstream_views(const DtPlan *plan)
{
	ArrayBuildState *array = initArrayResult(REGCLASSOID, CurrentMemoryContext, false);

	foreach_oid(input, plan->inputs)
	{
		if (get_rel_relkind(input) == RELKIND_MATVIEW)
			accumArrayResult(array, ObjectIdGetDatum(input), false, REGCLASSOID, array->mcontext);
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

/* Takes the steps of a conversion that can fail, and raises their errors. */
static void
compile_view(void *arg)
{
	Row *row = arg;
	Relation view = try_relation_open(row->relid, AccessShareLock);
	DtSavedUser saved;
	Query *query;
	DtPlan *plan;

	if (view == NULL)
		return;
	if (view->rd_rel->relkind == RELKIND_MATVIEW && dt_owns_relation(row->relid, GetUserId()))
	{
		dt_settings_enter(dt_matview_describe(view, &query), &saved);
		plan = dt_compile(query, DT_MODE_AUTO);
		set_value(row, LIST_WANTED_INDEXES, wanted_indexes(plan));
		set_value(row, LIST_UPSTREAM, upstream_views(plan));
		dt_capture_check_privileges(plan->sources);

		set_value(row, LIST_CONVERTIBLE, BoolGetDatum(true));
		set_value(row, LIST_INCREMENTAL, BoolGetDatum(plan->obstacle == NULL));
		set_text(row, LIST_REASON, plan->obstacle);
		set_text(row, LIST_HINT, dt_compile_advice(plan).hint);
		dt_settings_leave(&saved);
	}
	relation_close(view, NoLock);
}

static List *
find_locks(void *arg)
{
	Oid relid = ((Row *) arg)->relid;
	List *locks = dt_locking_add_relations(NIL, list_make1_oid(relid), AccessShareLock);

	return dt_source_locks_add_for_view(locks, relid);
}

/* Runs in a subtransaction that is rolled back, and with it these settings. */
static void
examine_view(void *row)
{
	XactReadOnly = true;

	/* A REFRESH MATERIALIZED VIEW keeps its view locked, perhaps for hours. */
	if (LockTimeout == 0)
		dt_settings_apply("lock_timeout", psprintf("%d", DeadlockTimeout));
	(void) dt_locking_acquire_found(find_locks, row);
	dt_sources_as_if_converted(compile_view, row);
}

static void
set_error(Row *row, ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(error);
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
	{
		set_text(row, LIST_REASON, "The view, or a relation that it reads, is locked.");
		set_text(row, LIST_HINT, "Ask again when its refresh or the DDL has ended.");
		return;
	}
	if (!dt_attempt_is_transient(error))
	{
		set_value(row, LIST_CONVERTIBLE, BoolGetDatum(false));
		set_value(row, LIST_INCREMENTAL, BoolGetDatum(false));
	}
	set_text(row,
			 LIST_REASON,
			 psprintf("%c%s.%s%s",
					  pg_ascii_toupper(error->message[0]),
					  error->message + (error->message[0] != '\0'),
					  error->detail != NULL ? " " : "",
					  error->detail != NULL ? error->detail : ""));
	set_text(row, LIST_HINT, error->hint);
}

static void
put_view(ReturnSetInfo *result, Oid relid)
{
	Row row = {relid};
	ErrorData *error = NULL;
	RangeVar *name;

	memset(row.nulls, true, sizeof(row.nulls));

	/* Compiling runs functions as the owner, and their errors can quote what only it may read. */
	if (has_privs_of_role(GetUserId(), dt_relation_owner(relid)))
		error = dt_attempt_without_effect(examine_view, &row);
	else
		set_text(&row, LIST_REASON, "Only the view's owner can examine it.");
	if (error != NULL)
		set_error(&row, error);

	/* It may have been dropped or converted meanwhile. */
	name = dt_statement_name(relid);
	if (get_rel_relkind(relid) != RELKIND_MATVIEW || name->schemaname == NULL ||
		name->relname == NULL)
		return;
	set_value(&row, LIST_RELID, ObjectIdGetDatum(relid));
	set_value(&row,
			  LIST_SCHEMA_NAME,
			  DirectFunctionCall1(namein, CStringGetDatum(name->schemaname)));
	set_value(&row, LIST_NAME, DirectFunctionCall1(namein, CStringGetDatum(name->relname)));
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

static List *
find_views(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	List *relids = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key,
				Anum_pg_class_relkind,
				BTEqualStrategyNumber,
				F_CHAREQ,
				CharGetDatum(RELKIND_MATVIEW));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid relid = ((Form_pg_class) GETSTRUCT(tuple))->oid;

		if (!dt_hidden_exists(relid))
			relids = lappend_oid(relids, relid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(relids, list_oid_cmp);
	return relids;
}

void
dt_matview_list(ReturnSetInfo *result)
{
	List *relids = find_views();
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "materialized view", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	foreach_oid(relid, relids)
	{
		CHECK_FOR_INTERRUPTS();
		put_view(result, relid);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
