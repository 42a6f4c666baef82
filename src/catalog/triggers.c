/*
 * triggers.c
 *		Rows of pg_trigger, and the triggers of a dynamic table.
 *
 * Those are known by their functions, since a trigger can be renamed.  Rows
 * are changed directly: the commands for that would lock out refreshes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/trigger.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "catalog/triggers.h"
#include "compat.h"

static const DtTriggerSpec kinds[] = {
	[DT_GUARD] = {.name = "dynamic_table_guard",
				  .schema = DT_SCHEMA,
				  .function = "guard",
				  .type = TRIGGER_TYPE_BEFORE | DT_GUARD_EVENTS,
				  .firing = TRIGGER_FIRES_ALWAYS},
	[DT_ANCHOR] = {.name = DT_ANCHOR_NAME,
				   .schema = DT_INTERNAL_SCHEMA,
				   .function = "anchor",
				   .type = TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE,
				   .firing = TRIGGER_FIRES_ALWAYS,
				   .internal = true},
	[DT_ERASURE] = {.name = "dynamic_table_erasure",
					.schema = DT_INTERNAL_SCHEMA,
					.function = "erasure",
					.type = TRIGGER_TYPE_ROW | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE,
					.firing = TRIGGER_FIRES_ALWAYS,
					.internal = true},
	[DT_PARTITION_GUARD] = {.name = "dynamic_table_guard",
							.schema = DT_INTERNAL_SCHEMA,
							.function = "partition_guard",
							.type = TRIGGER_TYPE_BEFORE | DT_GUARD_EVENTS,
							.firing = TRIGGER_FIRES_ALWAYS,
							.internal = true},
	[DT_PARTITION_ERASURE] = {.name = "dynamic_table_erasure",
							  .schema = DT_INTERNAL_SCHEMA,
							  .function = "erasure",
							  .type = TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE |
									  TRIGGER_TYPE_DELETE,
							  .firing = TRIGGER_FIRES_ALWAYS,
							  .internal = true},
};

int
dt_trigger_depth(void)
{
	return DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, (Datum) 0));
}

bool
dt_trigger_is(Oid function, DtTriggerKind kind)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;
	bool matches = false;

	if (!HeapTupleIsValid(tuple))
		return false;
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	if (proc->prolang == ClanguageId && namestrcmp(&proc->proname, kinds[kind].function) == 0)
	{
		char *schema = get_namespace_name(proc->pronamespace);

		matches = schema != NULL && strcmp(schema, kinds[kind].schema) == 0;
	}
	ReleaseSysCache(tuple);
	return matches;
}

static List *
find_triggers(Oid index, AttrNumber column, Oid value)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	List *triggers = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);

	/* Only the scan's snapshot keeps VACUUM away from toasted arguments. */
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		triggers = lappend(triggers,
						   HeapTupleHasExternal(tuple) ?
							   toast_flatten_tuple(tuple, RelationGetDescr(catalog)) :
							   heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return triggers;
}

HeapTuple
dt_trigger_fetch(Oid trigger)
{
	List *triggers = find_triggers(TriggerOidIndexId, Anum_pg_trigger_oid, trigger);

	return triggers != NIL ? linitial(triggers) : NULL;
}

List *
dt_trigger_list(Oid relid)
{
	return find_triggers(TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, relid);
}

List *
dt_trigger_find_all(Oid relid, DtTriggerKind kind)
{
	List *triggers = dt_trigger_list(relid);
	ListCell *cell;

	foreach(cell, triggers)
	{
		if (!dt_trigger_is(dt_trigger_form(lfirst(cell))->tgfoid, kind))
			triggers = foreach_delete_current(triggers, cell);
	}
	return triggers;
}

HeapTuple
dt_trigger_find(Oid relid, DtTriggerKind kind)
{
	List *triggers = dt_trigger_find_all(relid, kind);
	ListCell *cell;

	/* Anyone with the TRIGGER privilege can imitate an anchor, but for this flag. */
	foreach(cell, triggers)
	{
		if (dt_trigger_form(lfirst(cell))->tgisinternal == kinds[kind].internal)
			return lfirst(cell);
	}
	return NULL;
}

Oid
dt_trigger_table(Oid trigger, DtTriggerKind kind)
{
	HeapTuple tuple = dt_trigger_fetch(trigger);

	if (tuple == NULL || !dt_trigger_is(dt_trigger_form(tuple)->tgfoid, kind))
		return InvalidOid;
	return dt_trigger_form(tuple)->tgrelid;
}

Oid
dt_trigger_install(Oid relid, const DtTriggerSpec *spec, List *arguments)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);
	ObjectAddress trigger;

	stmt->trigname = pstrdup(spec->name);
	stmt->timing = spec->type & TRIGGER_TYPE_TIMING_MASK;
	stmt->row = TRIGGER_FOR_ROW(spec->type) != 0;
	stmt->events = spec->type & TRIGGER_TYPE_EVENT_MASK;
	stmt->args = arguments;
	stmt->funcname = list_make2(makeString(pstrdup(spec->schema)),
								makeString(pstrdup(spec->function)));
	trigger = CreateTriggerFiringOn(stmt,
									NULL,
									relid,
									InvalidOid,
									InvalidOid,
									InvalidOid,
									dt_catalog_function(spec->schema, spec->function),
									InvalidOid,
									NULL,
									spec->internal,
									false,
									spec->firing);
	CommandCounterIncrement();
	return trigger.objectId;
}

Oid
dt_trigger_create(Oid relid, DtTriggerKind kind, List *arguments)
{
	Oid trigger = dt_trigger_install(relid, &kinds[kind], arguments);

	/* An internal trigger's name ends in its OID, and DROP would show that to users. */
	if (kinds[kind].internal && !OidIsValid(get_trigger_oid(relid, kinds[kind].name, true)))
	{
		HeapTuple tuple = dt_trigger_find(relid, kind);

		Assert(tuple != NULL);
		namestrcpy(&dt_trigger_form(tuple)->tgname, kinds[kind].name);
		dt_trigger_update(tuple);
	}
	return trigger;
}

void
dt_trigger_tie_to_guard(Oid relid, Oid catalog, Oid object)
{
	ObjectAddress dependent = {catalog, object, 0};
	ObjectAddress guard = {TriggerRelationId,
						   dt_trigger_form(dt_trigger_find(relid, DT_GUARD))->oid,
						   0};

	recordDependencyOn(&dependent, &guard, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

List *
dt_trigger_arguments(HeapTuple trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	bool isnull;
	Datum packed =
		heap_getattr(trigger, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &isnull);
	bytea *bytes = DatumGetByteaPP(packed);
	char *next = VARDATA_ANY(bytes);
	List *arguments = NIL;

	table_close(catalog, AccessShareLock);
	for (int i = 0; i < dt_trigger_form(trigger)->tgnargs; i++)
	{
		arguments = lappend(arguments, makeString(pstrdup(next)));
		next += strlen(next) + 1;
	}
	return arguments;
}

void
dt_trigger_set_arguments(HeapTuple trigger, List *arguments)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	int columns[] = {Anum_pg_trigger_tgnargs, Anum_pg_trigger_tgargs};
	Datum values[lengthof(columns)];
	bool nulls[lengthof(columns)] = {0};
	StringInfoData packed;
	ListCell *cell;

	initStringInfo(&packed);
	foreach(cell, arguments)
		appendBinaryStringInfo(&packed, strVal(lfirst(cell)), strlen(strVal(lfirst(cell))) + 1);
	values[0] = Int16GetDatum(list_length(arguments));
	values[1] = PointerGetDatum(cstring_to_text_with_len(packed.data, packed.len));

	dt_trigger_update(heap_modify_tuple_by_cols(trigger,
												RelationGetDescr(catalog),
												lengthof(columns),
												columns,
												values,
												nulls));
	table_close(catalog, RowExclusiveLock);
}

void
dt_trigger_update(HeapTuple trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);

	CatalogTupleUpdate(catalog, &trigger->t_self, trigger);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(dt_trigger_form(trigger)->tgrelid);
	CommandCounterIncrement();
}
