/*
 * erasure.c
 *		Tell whether a single row is frozen, for is_frozen() and for the owner's writes.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "base/dump_session.h"
#include "catalog/settings.h"
#include "refresh/filter/frozen.h"

/* What a function needs to test rows of one table. */
typedef struct RowTest
{
	MemoryContext context; /* that holds it */
	uint64 row_type;	   /* the type cache's identifier, which any DDL on the table renews */
	CommandId command;
	DtDefinition *definition;
	DtRegion *region;
	TupleDesc desc;
	Datum *values;
	bool *nulls;
	bool noted_gap;
	bool looked_for_rest; /* of the frozen rows, after a DELETE */
} RowTest;

PG_FUNCTION_INFO_V1(dt_sql_is_frozen);
PG_FUNCTION_INFO_V1(dt_sql_erasure);

static RowTest *
create_test(Oid type, MemoryContext parent)
{
	Oid relid = get_typ_typrelid(type);
	MemoryContext caller;
	DtSavedUser user;
	RowTest *test;

	if (!OidIsValid(relid))
		ereport(
			ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("the argument of is_frozen() must be a row of a dynamic table, not of type %s",
				   format_type_be(type)),
			errhint("Pass the table's name or alias, as in is_frozen(t) FROM totals t."));
	relid = dt_partitions_table(relid);
	LockRelationOid(relid, AccessShareLock);
	dt_definition_check(relid);

	caller = MemoryContextSwitchTo(AllocSetContextCreate(parent, "row test", ALLOCSET_SMALL_SIZES));
	test = palloc0(sizeof(RowTest));
	test->context = CurrentMemoryContext;
	test->row_type = assign_record_type_identifier(type, -1);
	test->command = GetCurrentCommandId(false);
	test->definition = dt_definition_load(relid);
	test->desc = lookup_rowtype_tupdesc_copy(type, -1);
	test->values = palloc(test->desc->natts * sizeof(Datum));
	test->nulls = palloc(test->desc->natts);
	dt_settings_enter(test->definition, &user);
	test->region = dt_frozen_region(test->definition, dt_state_load(relid));
	dt_settings_leave(&user);
	MemoryContextSwitchTo(caller);
	return test;
}

/* PL/pgSQL keeps fn_extra for a whole transaction, which may refresh or redefine the table. */
static RowTest *
prepare_test(FmgrInfo *function, Oid type)
{
	RowTest *test = function->fn_extra;

	if (test != NULL && test->command == GetCurrentCommandId(false) && type != RECORDOID &&
		test->row_type == assign_record_type_identifier(type, -1))
		return test;
	function->fn_extra = create_test(type, function->fn_mcxt);
	if (test != NULL)
		MemoryContextDelete(test->context);
	return function->fn_extra;
}

static bool
row_is_frozen(RowTest *test, HeapTuple row)
{
	int ncolumns = 0;
	DtSavedUser user;
	bool frozen;

	heap_deform_tuple(row, test->desc, test->values, test->nulls);
	for (int i = 0; i < test->desc->natts; i++)
	{
		test->values[ncolumns] = test->values[i];
		test->nulls[ncolumns] = test->nulls[i];
		ncolumns += !TupleDescAttr(test->desc, i)->attisdropped;
	}
	dt_settings_enter_for_builtins(test->definition, &user);
	frozen = dt_frozen_contains(test->region, test->values, test->nulls);
	dt_settings_leave(&user);
	return frozen;
}

Datum
dt_sql_is_frozen(PG_FUNCTION_ARGS)
{
	HeapTupleHeader header = PG_GETARG_HEAPTUPLEHEADER(0);
	HeapTupleData row = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	RowTest *test = prepare_test(fcinfo->flinfo, HeapTupleHeaderGetTypeId(header));

	PG_RETURN_BOOL(row_is_frozen(test, &row));
}

/* A row that another transaction is deleting does not count, or each could rely on the other's. */
static bool
frozen_row_is_left(RowTest *test, Relation rel)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	SnapshotData dirty;
	TableScanDesc scan;
	bool found = false;

	InitDirtySnapshot(dirty);
	scan = table_beginscan_strat(rel, &dirty, 0, NULL, true, false);
	while (!found && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		found = !TransactionIdIsValid(dirty.xmax) &&
				row_is_frozen(test, ExecFetchSlotHeapTuple(slot, false, NULL));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(row_context);
	return found;
}

/* A dump or a replacement would take a region without rows for one that is yet to be computed. */
static void
note_if_all_erased(RowTest *test, Relation rel)
{
	DtDefinition *definition;

	test->looked_for_rest = true;
	if (test->definition->frozen_erased || frozen_row_is_left(test, rel))
		return;
	dt_definition_lock(test->definition->relid);
	definition = dt_definition_load(test->definition->relid);
	definition->frozen_erased = true;
	dt_definition_store(definition);
}

/* A recompute would otherwise take the query's row for one that has entered the region. */
static void
note_gap(RowTest *test, Oid relid)
{
	test->noted_gap = true;
	if (!dt_frozen_is_complete(relid))
		return;
	dt_definition_lock(relid);
	dt_frozen_note_complete(relid, false);
}

/* Holds the owner's UPDATE and DELETE, which the guard has let in, to the frozen rows. */
Datum
dt_sql_erasure(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	RowTest *test;
	char *name;
	bool is_moved;

	/* In a restricted operation, the guard lets in only a refresh. */
	if (!CALLED_AS_TRIGGER(fcinfo) || !trigger->tg_trigger->tgisinternal ||
		InSecurityRestrictedOperation())
		return PointerGetDatum(NULL);

	/* A partition gets a row from an update that moves it, or from a restore. */
	is_moved = TRIGGER_FIRED_BY_INSERT(trigger->tg_event);
	if (is_moved && dt_session_replays_dump())
		return PointerGetDatum(NULL);

	test = prepare_test(fcinfo->flinfo, trigger->tg_relation->rd_rel->reltype);
	name = get_rel_name(test->definition->relid);
	if (!is_moved && !row_is_frozen(test, trigger->tg_trigtuple))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change a row of dynamic table \"%s\" that is not frozen", name),
				errhint("Add dynamic_table.is_frozen(%s) to the condition, and change the other "
						"rows in the tables that the query reads.",
						quote_identifier(name)));
	if (!TRIGGER_FIRED_BY_DELETE(trigger->tg_event) &&
		!row_is_frozen(test, is_moved ? trigger->tg_trigtuple : trigger->tg_newtuple))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot move a row of dynamic table \"%s\" out of its frozen region", name),
				errhint("Leave the columns that IMMUTABLE WHERE reads as they are, "
						"or delete the row."));
	if (!test->noted_gap)
		note_gap(test, test->definition->relid);
	if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event) && !test->looked_for_rest)
		note_if_all_erased(test, trigger->tg_relation);
	return PointerGetDatum(NULL);
}
