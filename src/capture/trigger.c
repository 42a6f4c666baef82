/*
 * trigger.c
 *		The triggers that feed a log.
 *
 * Each member of a source has one for rows and one for TRUNCATE.  They are
 * internal, so pg_dump skips them and only a superuser can disable them, and
 * they depend on no column, so they never stand in the way of ALTER TABLE.
 *
 * An argument names the subtransaction that wrote the pg_trigger row.  Any
 * later change to the row gives it another xmin, which reveals even a trigger
 * that was disabled and enabled again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "capture/locks.h"
#include "capture/trigger.h"
#include "catalog/access.h"
#include "catalog/attempt.h"
#include "compat.h"

DtColumnMap
dt_trigger_make_map(int capacity)
{
	return (DtColumnMap){.in_source = palloc(capacity * sizeof(AttrNumber)),
						 .in_member = palloc(capacity * sizeof(AttrNumber))};
}

/* The text is a pair for each column, such as "1:1 4:2 ". */
DtColumnMap
dt_trigger_parse_map(const char *text)
{
	DtColumnMap map = dt_trigger_make_map(strlen(text) / strlen("1:1 "));

	while (*text != '\0')
	{
		char *end;

		map.in_source[map.ncolumns] = strtol(text, &end, 10);
		map.in_member[map.ncolumns] = strtol(end + 1, &end, 10);
		map.ncolumns++;
		text = end + 1;
	}
	return map;
}

static List *
format_arguments(const DtTrigger *trigger)
{
	TransactionId self = GetCurrentTransactionId();
	TransactionId since = TransactionIdIsValid(trigger->since) ? trigger->since : self;
	StringInfoData map;

	initStringInfo(&map);
	for (int i = 0; i < trigger->map.ncolumns; i++)
		appendStringInfo(&map, "%d:%d ", trigger->map.in_source[i], trigger->map.in_member[i]);
	return list_make4(makeString(psprintf("%u", trigger->log)),
					  makeString(psprintf("%u", since)),
					  makeString(psprintf("%u", self)),
					  makeString(map.data));
}

/* Returns a copy of the trigger's row, or NULL. */
static HeapTuple
fetch_row(Relation catalog, Oid trigger)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key,
				Anum_pg_trigger_oid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	return tuple;
}

static DtTrigger *
parse_row(Relation catalog, HeapTuple tuple)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	DtTrigger *trigger = palloc0(sizeof(DtTrigger));
	const char *arguments[DT_NARGUMENTS];
	bool isnull;
	Datum packed = heap_getattr(tuple, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &isnull);
	bytea *bytes = DatumGetByteaPP(packed);

	arguments[0] = VARDATA_ANY(bytes);
	for (int i = 1; i < DT_NARGUMENTS; i++)
		arguments[i] = arguments[i - 1] + strlen(arguments[i - 1]) + 1;

	trigger->oid = form->oid;
	trigger->relid = form->tgrelid;
	trigger->for_rows = TRIGGER_FOR_ROW(form->tgtype) != 0;
	trigger->log = atooid(arguments[DT_ARGUMENT_LOG]);
	trigger->since = strtoul(arguments[DT_ARGUMENT_SINCE], NULL, 10);
	trigger->map = dt_trigger_parse_map(arguments[DT_ARGUMENT_MAP]);
	trigger->stored_by = HeapTupleHeaderGetXmin(tuple->t_data);

	/* Freezing leaves the raw xmin in place. */
	trigger->sound = form->tgenabled == TRIGGER_FIRES_ALWAYS &&
					 HeapTupleHeaderGetRawXmin(tuple->t_data) ==
						 strtoul(arguments[DT_ARGUMENT_STORED_BY], NULL, 10);
	return trigger;
}

List *
dt_trigger_list(Oid log)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	List *triggers = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0],
				Anum_pg_depend_refclassid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1],
				Anum_pg_depend_refobjid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(log));
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL, 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);
		HeapTuple row;

		if (dependency->classid != TriggerRelationId || dependency->deptype != DEPENDENCY_AUTO)
			continue;
		row = fetch_row(catalog, dependency->objid);
		if (row != NULL && ((Form_pg_trigger) GETSTRUCT(row))->tgisinternal)
			triggers = lappend(triggers, parse_row(catalog, row));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	table_close(depend, AccessShareLock);
	return triggers;
}

static void
create_trigger(const DtTrigger *trigger)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);
	ObjectAddress address;
	ObjectAddress log;

	stmt->trigname = "dynamic_table_capture";
	stmt->args = format_arguments(trigger);
	stmt->row = trigger->for_rows;
	stmt->timing = TRIGGER_TYPE_AFTER;
	stmt->events = trigger->for_rows ?
					   TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE :
					   TRIGGER_TYPE_TRUNCATE;
	address = CreateTriggerFiringOn(stmt,
									NULL,
									trigger->relid,
									InvalidOid,
									InvalidOid,
									InvalidOid,
									dt_catalog_function(DT_INTERNAL_SCHEMA, "capture"),
									InvalidOid,
									NULL,
									true,
									false,
									TRIGGER_FIRES_ALWAYS);

	ObjectAddressSet(log, RelationRelationId, trigger->log);
	recordDependencyOn(&address, &log, DEPENDENCY_AUTO);
}

static void
rewrite_trigger(const DtTrigger *trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = fetch_row(catalog, trigger->oid);
	int columns[] = {Anum_pg_trigger_tgenabled, Anum_pg_trigger_tgargs};
	Datum values[lengthof(columns)];
	bool nulls[lengthof(columns)] = {0};
	StringInfoData packed;
	ListCell *cell;

	if (tuple == NULL)
		elog(ERROR, "could not find tuple for trigger %u", trigger->oid);

	initStringInfo(&packed);
	foreach(cell, format_arguments(trigger))
		appendBinaryStringInfo(&packed, strVal(lfirst(cell)), strlen(strVal(lfirst(cell))) + 1);
	values[0] = CharGetDatum(TRIGGER_FIRES_ALWAYS);
	values[1] = PointerGetDatum(cstring_to_text_with_len(packed.data, packed.len));

	tuple = heap_modify_tuple_by_cols(tuple,
									  RelationGetDescr(catalog),
									  lengthof(columns),
									  columns,
									  values,
									  nulls);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	CacheInvalidateRelcacheByRelid(trigger->relid);
	table_close(catalog, RowExclusiveLock);
}

static void
store_triggers(void *triggers)
{
	ListCell *cell;

	foreach(cell, (List *) triggers)
	{
		DtTrigger *trigger = lfirst(cell);

		if (OidIsValid(trigger->oid))
			rewrite_trigger(trigger);
		else
			create_trigger(trigger);
		CommandCounterIncrement();
	}
}

void
dt_trigger_store(List *triggers)
{
	ErrorData *error;

	if (triggers == NIL)
		return;

	/* The subtransaction gives the rows an xmin that no later statement can share. */
	error = dt_attempt(store_triggers, triggers);
	if (error != NULL)
		ReThrowError(error);
}

/* performDeletion() would take AccessExclusiveLock, and so hold up readers. */
void
dt_trigger_drop(const DtTrigger *trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = fetch_row(catalog, trigger->oid);

	if (tuple != NULL)
	{
		CatalogTupleDelete(catalog, &tuple->t_self);
		deleteDependencyRecordsFor(TriggerRelationId, trigger->oid, false);
		DeleteComments(trigger->oid, TriggerRelationId, 0);
		CacheInvalidateRelcacheByRelid(trigger->relid);
		CommandCounterIncrement();
	}
	table_close(catalog, RowExclusiveLock);
}
