/*
 * members.c
 *		The tables that hold a source's rows.
 *
 * A small family is locked whole before a refresh, which then waits for any DDL on it.  A large
 * one is read from the catalogs without a lock, and kept until an invalidation.  The planner locks
 * those of its members that a query needs, and snapshot_checks.c checks those afterwards.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "binding/source_locks.h"
#include "capture/members.h"
#include "compat.h"

/* What a member counts for if it was never analyzed, and at least: opening it takes as long. */
#define UNKNOWN_ROWS 1000
#define LEAST_ROWS 100

/* Each takes about a kilobyte for a member. */
#define MAX_SHARED_FAMILIES 16

typedef struct Shared
{
	DtFamily *family;
	Oid source;
	Oid *tables; /* sorted */
} Shared;

/* The latest last.  In CacheMemoryContext. */
static List *shared_families = NIL;

/* The tables that were invalidated while a family was being read, or too many to list. */
static Oid invalidated[64];
static int ninvalidated;

/* The planner leaves these out too. */
static bool
is_temporary_elsewhere(Oid relid)
{
	return isOtherTempNamespace(get_rel_namespace(relid));
}

/* Lists the children that a query would read, and notes how they are attached. */
static List *
find_children(DtFamily *family, Oid parent)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *children = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key,
				Anum_pg_inherits_inhparent,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(parent));
	scan = systable_beginscan(catalog, InheritsParentIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_inherits form = (Form_pg_inherits) GETSTRUCT(tuple);
		DtAttachment *attachment;

		if (is_temporary_elsewhere(form->inhrelid))
			continue;
		attachment = palloc(sizeof(DtAttachment));
		*attachment = (DtAttachment){form->inhrelid,
									 HeapTupleHeaderGetXmin(tuple->t_data),
									 form->inhdetachpending};
		family->attachments = lappend(family->attachments, attachment);
		if (!form->inhdetachpending)
			children = lappend_oid(children, form->inhrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	list_sort(children, list_oid_cmp);
	return children;
}

static int
compare_members(const ListCell *a, const ListCell *b)
{
	return oid_cmp(lfirst(a), lfirst(b));
}

/* Adds the table to the family or to "members".  Returns whether it may have children. */
static bool
add_table(DtFamily *family, List **members, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	bool has_children;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_class) GETSTRUCT(tuple);
	family->tables = lappend_oid(family->tables, relid);
	if (form->relkind == RELKIND_RELATION && form->relpersistence != RELPERSISTENCE_TEMP)
	{
		DtMember *member = palloc(sizeof(DtMember));

		*member = (DtMember){relid, form->relpersistence, HeapTupleHeaderGetXmin(tuple->t_data)};
		*members = lappend(*members, member);
		family->rows += form->reltuples < 0 ? UNKNOWN_ROWS : Max(form->reltuples, LEAST_ROWS);
		if (form->relam != HEAP_TABLE_AM_OID)
			family->unusual = lappend_oid(family->unusual, relid);
	}
	else if (form->relkind != RELKIND_PARTITIONED_TABLE)
	{
		family->uncapturable = relid;
		family->unusual = lappend_oid(family->unusual, relid);
	}
	has_children = form->relhassubclass;
	ReleaseSysCache(tuple);
	return has_children;
}

static DtFamily *
read_family(Oid source, bool inherit, bool lock)
{
	DtFamily *family = palloc0(sizeof(DtFamily));
	List *tables = list_make1_oid(source);
	List *members = NIL;

	family->context = CurrentMemoryContext;
	family->is_locked = lock;

	/* The list grows as we go, so parents are locked before their children. */
	foreach_oid(relid, tables)
	{
		CHECK_FOR_INTERRUPTS();
		if (lock)
			LockRelationOid(relid, AccessShareLock);
		if (add_table(family, &members, relid) && inherit)
			tables = list_concat(tables, find_children(family, relid));
	}

	/* A table with two parents is met twice. */
	list_sort(members, compare_members);
	family->members = palloc(list_length(members) * sizeof(DtMember));
	foreach_ptr(DtMember, member, members)
	{
		if (family->nmembers == 0 || family->members[family->nmembers - 1].relid != member->relid)
			family->members[family->nmembers++] = *member;
	}
	return family;
}

DtFamily *
dt_members_find(const DtSource *source)
{
	return read_family(source->relid, source->inherit, true);
}

static bool
concerns(const Shared *shared, Oid relid)
{
	return !OidIsValid(relid) || bsearch(&relid,
										 shared->tables,
										 list_length(shared->family->tables),
										 sizeof(Oid),
										 oid_cmp) != NULL;
}

static void
on_relation_change(Oid relid)
{
	if (ninvalidated < lengthof(invalidated))
		invalidated[ninvalidated++] = relid;
	foreach_ptr(Shared, shared, shared_families)
	{
		if (concerns(shared, relid))
			shared->family->is_shared = false;
	}
}

/* Returns the source's family if it is shared, and leaves outdated ones to the transaction. */
static DtFamily *
find_shared(Oid source)
{
	DtFamily *found = NULL;
	ListCell *cell;

	AcceptInvalidationMessages();
	foreach(cell, shared_families)
	{
		Shared *shared = lfirst(cell);

		if (shared->family->is_shared && shared->source == source)
			found = shared->family;
		else if (!shared->family->is_shared || list_length(shared_families) > MAX_SHARED_FAMILIES)
		{
			shared->family->is_shared = false;
			MemoryContextSetParent(shared->family->context, TopTransactionContext);
			shared_families = foreach_delete_current(shared_families, cell);
		}
	}
	return found;
}

/* It is shared unless it changed while it was being read. */
static void
share(DtFamily *family, Oid source)
{
	Shared *shared = palloc(sizeof(Shared));
	int ntables = list_length(family->tables);

	*shared = (Shared){family, source, palloc(ntables * sizeof(Oid))};
	foreach_oid(relid, family->tables)
		shared->tables[foreach_current_index(relid)] = relid;
	qsort(shared->tables, ntables, sizeof(Oid), oid_cmp);
	for (int i = 0; i < ninvalidated; i++)
	{
		if (ninvalidated == lengthof(invalidated) || concerns(shared, invalidated[i]))
			return;
	}
	MemoryContextSwitchTo(CacheMemoryContext);
	shared_families = lappend(shared_families, shared);
	MemoryContextSetParent(family->context, CacheMemoryContext);
	family->is_shared = true;
}

/* NULL unless the table has too many descendants to lock. */
static DtFamily *
find_large(Oid relid)
{
	static bool is_listening = false;
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool has_children = HeapTupleIsValid(tuple) &&
						((Form_pg_class) GETSTRUCT(tuple))->relhassubclass;
	MemoryContext caller;
	DtFamily *family;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	if (!has_children)
		return NULL;
	if (!is_listening)
		dt_relation_listen(on_relation_change);
	is_listening = true;
	if ((family = find_shared(relid)) != NULL)
		return family;

	caller = MemoryContextSwitchTo(AllocSetContextCreate(TopTransactionContext,
														 "dynamic_table family",
														 ALLOCSET_DEFAULT_SIZES));
	ninvalidated = 0;
	family = read_family(relid, true, false);
	if (list_length(family->tables) > DT_MAX_FAMILY_TO_LOCK)
		share(family, relid);
	else
	{
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(family->context);
		family = NULL;
	}
	MemoryContextSwitchTo(caller);
	return family;
}

DtFamily *
dt_members_find_lazily(const DtSource *source)
{
	DtFamily *family;

	LockRelationOid(source->relid, AccessShareLock);
	family = source->inherit ? find_large(source->relid) : NULL;
	return family != NULL ? family : dt_members_find(source);
}

List *
dt_members_to_lock(Oid relid)
{
	DtFamily *family = find_large(relid);

	return family != NULL ? lcons_oid(relid, list_copy(family->unusual)) :
							find_all_inheritors(relid, NoLock, NULL);
}

List *
dt_members_if_many(Oid relid)
{
	DtFamily *family = find_large(relid);

	return family != NULL ? list_copy(family->tables) : NIL;
}

double
dt_members_rows_if_many(Oid relid)
{
	DtFamily *family = find_large(relid);

	return family != NULL ? family->rows : -1;
}

DtMember *
dt_members_lookup(const DtFamily *family, Oid relid)
{
	StaticAssertStmt(offsetof(DtMember, relid) == 0, "members are compared as OIDs");
	return bsearch(&relid, family->members, family->nmembers, sizeof(DtMember), oid_cmp);
}

static void
load_triggers(DtMember *member, Oid log)
{
	member->row_trigger = member->truncate_trigger = member->early_trigger = NULL;
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_of(member->relid, log))
	{
		if (trigger->for_rows)
			member->row_trigger = trigger;
		else
			*(trigger->is_early ? &member->early_trigger : &member->truncate_trigger) = trigger;
	}
}

void
dt_members_load_triggers(DtFamily *family, Oid log)
{
	MemoryContext caller;

	if (family->is_shared && family->log == log)
		return;
	caller = MemoryContextSwitchTo(family->context);
	family->log = InvalidOid;
	family->is_captured = false;
	for (int i = 0; i < family->nmembers; i++)
	{
		CHECK_FOR_INTERRUPTS();
		load_triggers(&family->members[i], log);
	}
	family->log = log;
	MemoryContextSwitchTo(caller);
}

DtMember
dt_members_load(Relation rel, Oid log)
{
	DtMember member = {RelationGetRelid(rel), rel->rd_rel->relpersistence};

	load_triggers(&member, log);
	return member;
}

List *
dt_members_find_strays(DtFamily *family, Oid log)
{
	List *known = NIL;
	List *strays = NIL;

	dt_members_load_triggers(family, log);
	for (int i = 0; i < family->nmembers; i++)
	{
		DtMember *member = &family->members[i];
		DtLogTrigger *own[] = {member->row_trigger,
							   member->truncate_trigger,
							   member->early_trigger};

		for (int j = 0; j < lengthof(own); j++)
			known = own[j] != NULL ? lappend_oid(known, own[j]->oid) : known;
	}
	foreach_oid(relid, dt_log_trigger_tables(dt_log_trigger_list_others(log, known)))
	{
		DtMember stray = {relid};

		load_triggers(&stray, log);
		if (dt_members_lookup(family, relid) == NULL &&
			(stray.row_trigger == NULL || stray.row_trigger->left_at == 0))
			strays = list_concat(strays, dt_log_trigger_list_of(relid, log));
	}
	return strays;
}

DtColumnMap
dt_members_map(Oid source, Oid member, const Bitmapset *columns)
{
	DtColumnMap map = dt_log_trigger_make_map(bms_num_members(columns));
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		HeapTuple tuple = SearchSysCacheAttNum(source, attnum);
		AttrNumber in_member;

		if (!HeapTupleIsValid(tuple))
			continue;
		in_member = get_attnum(member, NameStr(((Form_pg_attribute) GETSTRUCT(tuple))->attname));
		ReleaseSysCache(tuple);

		/* Only a child that has just left can lack it, and that is noticed later. */
		if (in_member == InvalidAttrNumber)
			continue;
		map.in_source[map.ncolumns] = attnum;
		map.in_member[map.ncolumns++] = in_member;
	}
	return map;
}

bool
dt_members_trigger_serves(const DtLogTrigger *trigger, const DtColumnMap *map)
{
	int found = 0;

	if (trigger == NULL || !trigger->sound || trigger->left_at != 0)
		return false;
	for (int i = 0; i < trigger->map.ncolumns && found < map->ncolumns; i++)
	{
		if (trigger->map.in_source[i] == map->in_source[found] &&
			trigger->map.in_member[i] == map->in_member[found])
			found++;
	}
	return found == map->ncolumns;
}

static bool
is_captured(const DtMember *member, const DtSource *source)
{
	DtColumnMap map = dt_members_map(source->relid, member->relid, source->columns);
	DtColumnMap no_columns = {0};

	return dt_members_trigger_serves(member->row_trigger, &map) &&
		   dt_members_trigger_serves(member->truncate_trigger, &no_columns);
}

const DtMember *
dt_members_find_uncaptured(DtFamily *family, const DtSource *source)
{
	MemoryContext caller;

	if (family->is_shared && family->is_captured &&
		bms_is_subset(source->columns, family->captured))
		return NULL;
	for (int i = 0; i < family->nmembers; i++)
	{
		if (!is_captured(&family->members[i], source))
			return &family->members[i];
	}
	caller = MemoryContextSwitchTo(family->context);
	family->captured = bms_union(family->is_captured ? family->captured : NULL, source->columns);
	family->is_captured = true;
	MemoryContextSwitchTo(caller);
	return NULL;
}

/* Adds to "missing" the trigger that should take the place of "current", unless that serves. */
static List *
plan_trigger(List *missing, const DtLogTrigger *current, DtLogTrigger wanted, DtColumnMap in_use)
{
	if (dt_members_trigger_serves(current, &wanted.map))
		return missing;
	if (current != NULL)
	{
		wanted.oid = current->oid;
		if (dt_members_trigger_serves(current, &in_use))
			wanted.since = current->since;
	}
	return lappend(missing, memcpy(palloc(sizeof(wanted)), &wanted, sizeof(wanted)));
}

List *
dt_members_plan_triggers(const DtMember *member, Oid log, Oid source, DtColumnMap wanted,
						 DtColumnMap in_use)
{
	DtLogTrigger truncations = {.relid = member->relid, .log = log};
	DtLogTrigger early = {.relid = member->relid, .is_early = true, .log = log};
	DtLogTrigger rows = {.relid = member->relid, .for_rows = true, .log = log, .map = wanted};
	List *missing = plan_trigger(NIL, member->truncate_trigger, truncations, truncations.map);

	if (member->relid != source)
		missing = plan_trigger(missing, member->early_trigger, early, early.map);
	return plan_trigger(missing, member->row_trigger, rows, in_use);
}

uint64
dt_members_digest(const DtMember *member)
{
	const DtLogTrigger *rows = member->row_trigger;
	const DtLogTrigger *truncations = member->truncate_trigger;
	uint32 identity[6] = {member->relid, (uint8) member->persistence};

	if (rows == NULL || truncations == NULL || !rows->sound || !truncations->sound)
		return 0;
	identity[2] = rows->oid;
	identity[3] = rows->since;
	identity[4] = truncations->oid;
	identity[5] = truncations->since;
	return hash_bytes_extended((unsigned char *) identity, sizeof(identity), 0) | 1;
}
