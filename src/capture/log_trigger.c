/*
 * log_trigger.c
 *		The triggers that feed a log.
 *
 * Each member of a source has one for rows and one for TRUNCATE, and a partition
 * or child has a third that fires before TRUNCATE.  They are
 * internal, so pg_dump skips them and only a superuser can disable them, and
 * they depend on no column, so they never stand in the way of ALTER TABLE.
 *
 * An argument names the subtransaction that wrote the pg_trigger row.  Any
 * later change to the row gives it another xmin, which reveals even a trigger
 * that was disabled and enabled again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/depend.h"
#include "base/locking.h"
#include "capture/log_trigger.h"
#include "catalog/triggers.h"
#include "compat.h"

#define FUNCTION "capture"
#define NAME_PREFIX "dynamic_table_capture_"

DtColumnMap
dt_log_trigger_make_map(int capacity)
{
	return (DtColumnMap){.in_source = palloc(capacity * sizeof(AttrNumber)),
						 .in_member = palloc(capacity * sizeof(AttrNumber))};
}

/* The text is a pair for each column, such as "1:1 4:2 ". */
DtColumnMap
dt_log_trigger_parse_map(const char *text)
{
	DtColumnMap map = dt_log_trigger_make_map(strlen(text) / strlen("1:1 "));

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

uint64
dt_log_trigger_parse_left_at(const char *since)
{
	const char *rest = strchr(since, ' ');

	return rest != NULL ? strtou64(rest, NULL, 10) : 0;
}

static List *
format_arguments(const DtLogTrigger *trigger)
{
	TransactionId self = GetCurrentTransactionId();
	TransactionId since = TransactionIdIsValid(trigger->since) ? trigger->since : self;
	StringInfoData map;
	List *arguments;

	initStringInfo(&map);
	for (int i = 0; i < trigger->map.ncolumns; i++)
		appendStringInfo(&map, "%d:%d ", trigger->map.in_source[i], trigger->map.in_member[i]);
	arguments = list_make4(makeString(psprintf("%u", trigger->log)),
						   makeString(trigger->left_at == 0 ?
										  psprintf("%u", since) :
										  psprintf("%u " UINT64_FORMAT, since, trigger->left_at)),
						   makeString(psprintf("%u", self)),
						   makeString(map.data));
	if (!trigger->pending)
		return arguments;
	arguments = lappend(arguments, makeString(psprintf(INT64_FORMAT, trigger->noted_at)));
	return list_concat(arguments, trigger->writers);
}

static DtLogTrigger *
parse_row(HeapTuple tuple)
{
	Form_pg_trigger form = dt_trigger_form(tuple);
	List *arguments = dt_trigger_arguments(tuple);
	DtLogTrigger *trigger = palloc0(sizeof(DtLogTrigger));

	trigger->oid = form->oid;
	trigger->relid = form->tgrelid;
	trigger->for_rows = TRIGGER_FOR_ROW(form->tgtype) != 0;
	trigger->is_early = TRIGGER_FOR_BEFORE(form->tgtype) != 0;
	trigger->log = atooid(strVal(list_nth(arguments, DT_ARGUMENT_LOG)));
	trigger->since = strtoul(strVal(list_nth(arguments, DT_ARGUMENT_SINCE)), NULL, 10);
	trigger->left_at = dt_log_trigger_parse_left_at(strVal(list_nth(arguments, DT_ARGUMENT_SINCE)));
	trigger->map = dt_log_trigger_parse_map(strVal(list_nth(arguments, DT_ARGUMENT_MAP)));
	trigger->stored_by = HeapTupleHeaderGetXmin(tuple->t_data);

	/* One that another has altered is only fit to be replaced.  Freezing keeps the raw xmin. */
	if (HeapTupleHeaderGetRawXmin(tuple->t_data) !=
		strtoul(strVal(list_nth(arguments, DT_ARGUMENT_STORED_BY)), NULL, 10))
		return trigger;

	trigger->sound = form->tgenabled == TRIGGER_FIRES_ALWAYS;
	trigger->retired = form->tgenabled == TRIGGER_DISABLED;
	trigger->pending = list_length(arguments) > DT_NARGUMENTS;
	if (trigger->pending)
	{
		trigger->noted_at = strtoi64(strVal(list_nth(arguments, DT_NARGUMENTS)), NULL, 10);
		trigger->writers = list_copy_tail(arguments, DT_NARGUMENTS + 1);
	}
	return trigger;
}

DtLogTrigger *
dt_log_trigger_fetch(Oid oid)
{
	HeapTuple tuple = dt_trigger_fetch(oid);

	return tuple != NULL ? parse_row(tuple) : NULL;
}

List *
dt_log_trigger_tables(List *triggers)
{
	List *relids = NIL;

	foreach_ptr(DtLogTrigger, trigger, triggers)
		relids = lappend_oid(relids, trigger->relid);
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

List *
dt_log_trigger_locks(List *triggers, LOCKMODE mode)
{
	return dt_locking_add_relations(NIL, dt_log_trigger_tables(triggers), mode);
}

List *
dt_log_trigger_list(Oid log)
{
	return dt_log_trigger_list_others(log, NIL);
}

List *
dt_log_trigger_list_others(Oid log, List *known)
{
	List *dependencies = dt_depend_rows_on(RelationRelationId, log);
	Oid *sorted = palloc(list_length(known) * sizeof(Oid));
	List *triggers = NIL;
	ListCell *cell;

	foreach_oid(oid, known)
		sorted[foreach_current_index(oid)] = oid;
	qsort(sorted, list_length(known), sizeof(Oid), oid_cmp);
	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);
		HeapTuple row;

		if (dependency->classid != TriggerRelationId || dependency->deptype != DEPENDENCY_AUTO ||
			bsearch(&dependency->objid, sorted, list_length(known), sizeof(Oid), oid_cmp) != NULL)
			continue;
		row = dt_trigger_fetch(dependency->objid);
		if (row != NULL && dt_trigger_form(row)->tgisinternal)
			triggers = lappend(triggers, parse_row(row));
	}
	return triggers;
}

List *
dt_log_trigger_list_on(Oid relid)
{
	Oid function = dt_catalog_function(DT_INTERNAL_SCHEMA, FUNCTION);
	List *rows = dt_trigger_list(relid);
	List *triggers = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		Form_pg_trigger form = dt_trigger_form(lfirst(cell));

		if (form->tgfoid == function && form->tgisinternal)
			triggers = lappend(triggers, parse_row(lfirst(cell)));
	}
	return triggers;
}

List *
dt_log_trigger_list_of(Oid relid, Oid log)
{
	List *triggers = NIL;

	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_on(relid))
	{
		if (trigger->log == log)
			triggers = lappend(triggers, trigger);
	}
	return triggers;
}

bool
dt_log_trigger_may_be_on(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		if (strncmp(rel->trigdesc->triggers[i].tgname, NAME_PREFIX, strlen(NAME_PREFIX)) == 0)
			return true;
	}
	return false;
}

List *
dt_log_trigger_logs(Oid relid)
{
	List *triggers = dt_log_trigger_list_on(relid);
	List *logs = NIL;

	foreach_ptr(DtLogTrigger, trigger, triggers)
		logs = list_append_unique_oid(logs, trigger->log);
	return logs;
}

static void
note_has_triggers(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	if (!((Form_pg_class) GETSTRUCT(tuple))->relhastriggers)
	{
		((Form_pg_class) GETSTRUCT(tuple))->relhastriggers = true;
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	}
	table_close(catalog, RowExclusiveLock);
}

static void
depend_on(Oid trigger, Oid catalog, Oid object, DependencyType type)
{
	recordDependencyOn(&(ObjectAddress){TriggerRelationId, trigger, 0},
					   &(ObjectAddress){catalog, object, 0},
					   type);
}

/* It has no arguments yet.  CreateTrigger() would lock writers out. */
static Oid
create_trigger(const DtLogTrigger *trigger)
{
	int16 row_type = TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE |
					 TRIGGER_TYPE_DELETE;
	int16 truncate_type = TRIGGER_TYPE_TRUNCATE | (trigger->is_early ? TRIGGER_TYPE_BEFORE : 0);
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	Oid oid = GetNewOidWithIndex(catalog, TriggerOidIndexId, Anum_pg_trigger_oid);
	Oid function = dt_catalog_function(DT_INTERNAL_SCHEMA, FUNCTION);
	Datum values[Natts_pg_trigger] = {0};
	bool nulls[Natts_pg_trigger] = {0};
	NameData name;

	namestrcpy(&name, psprintf(NAME_PREFIX "%u", oid));
	values[Anum_pg_trigger_oid - 1] = ObjectIdGetDatum(oid);
	values[Anum_pg_trigger_tgrelid - 1] = ObjectIdGetDatum(trigger->relid);
	values[Anum_pg_trigger_tgname - 1] = NameGetDatum(&name);
	values[Anum_pg_trigger_tgfoid - 1] = ObjectIdGetDatum(function);
	values[Anum_pg_trigger_tgtype - 1] = Int16GetDatum(trigger->for_rows ? row_type :
																		   truncate_type);
	values[Anum_pg_trigger_tgenabled - 1] = CharGetDatum(TRIGGER_DISABLED);
	values[Anum_pg_trigger_tgisinternal - 1] = BoolGetDatum(true);
	values[Anum_pg_trigger_tgattr - 1] = PointerGetDatum(buildint2vector(NULL, 0));
	values[Anum_pg_trigger_tgargs - 1] = CStringGetTextDatum("");
	nulls[Anum_pg_trigger_tgqual - 1] = true;
	nulls[Anum_pg_trigger_tgoldtable - 1] = true;
	nulls[Anum_pg_trigger_tgnewtable - 1] = true;
	CatalogTupleInsert(catalog, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	table_close(catalog, RowExclusiveLock);

	note_has_triggers(trigger->relid);
	depend_on(oid, ProcedureRelationId, function, DEPENDENCY_NORMAL);
	depend_on(oid, RelationRelationId, trigger->relid, DEPENDENCY_AUTO);
	depend_on(oid, RelationRelationId, trigger->log, DEPENDENCY_AUTO);
	InvokeObjectPostCreateHookArg(TriggerRelationId, oid, 0, true);
	CommandCounterIncrement();
	return oid;
}

static void
write_trigger(const DtLogTrigger *trigger)
{
	Oid oid = OidIsValid(trigger->oid) ? trigger->oid : create_trigger(trigger);
	HeapTuple tuple = dt_trigger_fetch(oid);

	if (tuple == NULL)
		elog(ERROR, "could not find tuple for trigger %u", oid);
	dt_trigger_form(tuple)->tgenabled = trigger->retired ? TRIGGER_DISABLED : TRIGGER_FIRES_ALWAYS;
	dt_trigger_set_arguments(tuple, format_arguments(trigger));
}

typedef struct Storing
{
	List *triggers;
	TransactionId xid;
} Storing;

static void
store_triggers(void *arg)
{
	Storing *storing = arg;

	storing->xid = GetCurrentTransactionId();
	foreach_ptr(DtLogTrigger, trigger, storing->triggers)
		write_trigger(trigger);
}

TransactionId
dt_log_trigger_store(List *triggers)
{
	Storing storing = {triggers};

	/* The subtransaction gives the rows an xmin that no later statement can share. */
	ErrorData *error = triggers != NIL ? dt_attempt(store_triggers, &storing) : NULL;

	if (error != NULL)
		ReThrowError(error);
	return storing.xid;
}

/* performDeletion() would take AccessExclusiveLock, and so hold up readers. */
void
dt_log_trigger_drop(List *triggers)
{
	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		HeapTuple tuple = dt_trigger_fetch(trigger->oid);
		Relation catalog;

		if (tuple == NULL)
			continue;
		catalog = table_open(TriggerRelationId, RowExclusiveLock);
		CatalogTupleDelete(catalog, &tuple->t_self);
		table_close(catalog, RowExclusiveLock);
		deleteDependencyRecordsFor(TriggerRelationId, trigger->oid, false);
		DeleteComments(trigger->oid, TriggerRelationId, 0);
		CacheInvalidateRelcacheByRelid(trigger->relid);
		CommandCounterIncrement();
	}
}
