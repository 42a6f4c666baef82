/*
 * member_ddl.c
 *		Log that a table has joined or left a source, or has been truncated or dropped.
 *
 * This runs inside the application's DDL, so it reads no row.  It only leaves an event in the
 * log, and sees to it that a consumer can find the rows later (turnover.c): a table that leaves
 * goes on being captured, and the file of one that is truncated or dropped is kept.
 *
 * Whatever is not logged here shows in the continuity, and leads to a rebuild.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/depend.h"
#include "capture/capture.h"
#include "capture/heap.h"
#include "capture/member_ddl.h"
#include "capture/member_event.h"
#include "capture/members.h"
#include "capture/registry.h"
#include "catalog/streams.h"
#include "catalog/triggers.h"
#include "compat.h"

/* An event that is yet to be appended. */
typedef struct Draft
{
	Oid log;
	Oid source; /* invalid if the table has left it */
	DtMemberEvent *event;
	DtMemberDetails details;
} Draft;

/* What must be known of a table from before it is truncated or dropped. */
typedef struct Removal
{
	SubTransactionId subtransaction;
	DtTableFiles files;
	List *drafts;
	bool is_dropped;
	List *logged; /* the logs that have its truncation, and whose triggers have yet to fire */
} Removal;

/* In TopTransactionContext. */
static List *removals = NIL;

static object_access_hook_type next_object_access;

/* Unlike get_partition_ancestors(), also for a child of plain inheritance. */
static List *
find_ancestors(Oid relid)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *tables = list_make1_oid(relid);

	foreach_oid(child, tables)
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple tuple;

		ScanKeyInit(&key,
					Anum_pg_inherits_inhrelid,
					BTEqualStrategyNumber,
					F_OIDEQ,
					ObjectIdGetDatum(child));
		scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
		while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		{
			Form_pg_inherits form = (Form_pg_inherits) GETSTRUCT(tuple);

			if (!form->inhdetachpending)
				tables = list_append_unique_oid(tables, form->inhparent);
		}
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return list_delete_first(tables);
}

static List *
logs_of(List *sources)
{
	List *logs = NIL;

	foreach_oid(source, sources)
	{
		DtLog *log = dt_registry_find_log(source, true);

		if (log != NULL)
			logs = lappend(logs, log);
	}
	return logs;
}

/* The lock keeps the log from being dropped without what we add.  Only a stream is worth a wait. */
static bool
lock_log(Oid log, Oid source)
{
	if (OidIsValid(source) && dt_streams_on(source) != NIL)
		LockRelationOid(log, RowExclusiveLock);
	return ConditionalLockRelationOid(log, RowExclusiveLock) && dt_log_exists(log);
}

/* Is nobody writing the table?  A statement of ours that has it open could yet do so. */
static bool
keeps_writers_out(Relation rel)
{
	return rel->rd_refcnt == 1 && CheckRelationLockedByMe(rel, ShareRowExclusiveLock, true);
}

static Draft *
draft_event(Relation rel, const DtMember *member, Oid source, DtMemberChange change)
{
	Draft *draft = palloc(sizeof(Draft));

	*draft = (Draft){member->row_trigger->log, source, palloc0(sizeof(DtMemberEvent))};
	draft->event->order = dt_member_event_order();

	/* A crash may have emptied an unlogged table, so its event must not add up. */
	draft->event->digest = RelationIsPermanent(rel) ? dt_members_digest(member) : 0;
	draft->event->rows = dt_heap_estimate_rows(rel);
	draft->event->relid = member->relid;
	draft->event->change = change;
	draft->event->is_member = OidIsValid(source);
	if (OidIsValid(source))
		draft->details = dt_member_event_describe(rel, source);
	return draft;
}

static void
append_draft(const Draft *draft)
{
	dt_member_event_append(draft->log, draft->event, &draft->details);
}

/* Joining */

/* Returns false if the log will not tell which of the table's insertions are the source's. */
static bool
admit(Relation rel, const DtLog *log)
{
	DtMember member = dt_members_load(rel, log->relid);
	DtColumnMap map = dt_members_map(log->source, member.relid, log->columns);
	bool has_left = member.row_trigger != NULL && member.row_trigger->left_at != 0;
	DtMember joined;
	List *triggers;

	/* A child with two parents may be a member already.  A partition has then left unseen. */
	if (member.row_trigger != NULL && !has_left && !rel->rd_rel->relispartition)
		return false;
	if (rel->rd_rel->relkind != RELKIND_RELATION || rel->rd_tableam != GetHeapamTableAmRoutine() ||
		!RelationIsPermanent(rel) ||
		!ConditionalLockRelationOid(member.relid, ShareRowExclusiveLock) || !keeps_writers_out(rel))
		return false;

	/* Its service goes on unbroken if it comes back with all the columns. */
	if (has_left)
		member.row_trigger->left_at = 0;
	triggers = dt_members_plan_triggers(&member, log->relid, log->source, map, map);
	if (has_left && dt_members_trigger_serves(member.row_trigger, &map))
		triggers = lappend(triggers, member.row_trigger);
	(void) dt_log_trigger_store(triggers);

	joined = dt_members_load(rel, log->relid);
	append_draft(draft_event(rel, &joined, log->source, DT_MEMBER_JOINED));
	return member.row_trigger == NULL || has_left;
}

void
dt_capture_note_attached(Oid relid)
{
	foreach_ptr(DtLog, log, logs_of(find_ancestors(relid)))
	{
		/* The statement has locked them all, if only for reading. */
		List *tables = lock_log(log->relid, log->source) ?
						   find_all_inheritors(relid, NoLock, NULL) :
						   NIL;

		foreach_oid(table, tables)
		{
			Relation rel = table_open(table, AccessShareLock);

			if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
				rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP && !admit(rel, log))
				dt_log_append_marker(log->relid, DT_ENTRY_UNCAPTURED);
			table_close(rel, NoLock);
		}
	}
}

/* Leaving */

/* Returns false if the table's later insertions would pass for the source's. */
static bool
dismiss(Relation rel, const DtLog *log)
{
	DtMember member = dt_members_load(rel, log->relid);
	Draft *draft;

	if (member.row_trigger == NULL || member.row_trigger->left_at != 0)
		return true;
	if (!member.row_trigger->sound)
		return false;

	draft = draft_event(rel, &member, log->source, DT_MEMBER_LEFT);
	if (!keeps_writers_out(rel))
		draft->event->rows = Max(draft->event->rows, 1);
	member.row_trigger->left_at = draft->event->order;
	(void) dt_log_trigger_store(list_make1(member.row_trigger));
	append_draft(draft);
	return true;
}

/* If the table "has_left" its parent already, it may still be a member through another. */
static void
leave_parent(Oid parent, Oid relid, bool has_left)
{
	foreach_ptr(DtLog, log, logs_of(lcons_oid(parent, find_ancestors(parent))))
	{
		List *tables = lock_log(log->relid, log->source) ?
						   find_all_inheritors(relid, NoLock, NULL) :
						   NIL;

		foreach_oid(table, tables)
		{
			Relation rel;

			if (has_left && list_member_oid(find_ancestors(table), log->source))
				continue;
			rel = ConditionalLockRelationOid(table, ShareUpdateExclusiveLock) ?
					  try_table_open(table, NoLock) :
					  NULL;
			if (rel == NULL || !dismiss(rel, log))
				dt_log_append_marker(log->relid, DT_ENTRY_UNCAPTURED);
			if (rel != NULL)
				table_close(rel, NoLock);
		}
	}
}

static bool
is_partition_of(Oid relid, Oid parent)
{
	return get_rel_relispartition(relid) && find_ancestors(relid) != NIL &&
		   linitial_oid(find_ancestors(relid)) == parent;
}

/*
 * By the end of the statement the partition has lost its bound.  And DETACH CONCURRENTLY hides
 * it from queries in its first transaction, but fires the event trigger in its second.
 */
void
dt_capture_note_detaching(Oid parent, Oid relid, bool concurrently)
{
	LOCKMODE mode = concurrently ? ShareUpdateExclusiveLock : AccessExclusiveLock;

	if (!is_partition_of(relid, parent) || logs_of(find_ancestors(relid)) == NIL)
		return;

	/* The statement takes these next. */
	LockRelationOid(parent, mode);
	if (!is_partition_of(relid, parent))
		return;
	LockRelationOid(relid, mode);
	(void) find_all_inheritors(relid, mode, NULL);
	leave_parent(parent, relid, false);
}

void
dt_capture_note_detached(Oid parent, Oid relid)
{
	/* DETACH CONCURRENTLY ends without a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	leave_parent(parent, relid, true);
	PopActiveSnapshot();
}

/* A source that changes its kind */

void
dt_member_ddl_before_partitioning(Relation rel)
{
	Oid relid = RelationGetRelid(rel);

	foreach_ptr(DtLog, log, logs_of(list_make1_oid(relid)))
	{
		DtMember member = dt_members_load(rel, log->relid);
		Draft *draft;

		if (member.row_trigger == NULL || !lock_log(log->relid, relid))
			continue;
		draft = draft_event(rel, &member, relid, DT_MEMBER_DROPPED);
		draft->event->rows = 0;
		append_draft(draft);
	}
	dt_log_trigger_drop(dt_log_trigger_list_on(relid));
}

void
dt_member_ddl_after_unpartitioning(Relation rel)
{
	foreach_ptr(DtLog, log, logs_of(list_make1_oid(RelationGetRelid(rel))))
		if (lock_log(log->relid, log->source) && !admit(rel, log))
			dt_log_append_marker(log->relid, DT_ENTRY_UNCAPTURED);
}

/* Removing all rows */

static Removal *
find_removal(Oid relid)
{
	foreach_ptr(Removal, removal, removals)
	{
		if (removal->files.heap.oid == relid &&
			removal->subtransaction == GetCurrentSubTransactionId())
			return removal;
	}
	return NULL;
}

/* TRUNCATE has all its tables open.  If no row stays, the files are of no use to anyone. */
static bool
is_being_truncated(Oid source)
{
	Relation rel;
	bool is_open;

	if (!CheckRelationOidLockedByMe(source, AccessExclusiveLock, false))
		return false;
	rel = table_open(source, NoLock);
	is_open = rel->rd_refcnt > 1;
	table_close(rel, NoLock);
	return is_open;
}

static Draft *
draft_removal(Relation rel, Oid log, List *ancestors_logs, DtMemberChange change)
{
	DtMember member = dt_members_load(rel, log);
	Oid source = InvalidOid;
	Draft *draft;

	if (dt_members_digest(&member) == 0 || !RelationIsPermanent(rel))
		return NULL;
	foreach_ptr(DtLog, other, member.row_trigger->left_at == 0 ? ancestors_logs : NIL)
	{
		if (other->relid == log)
			source = other->source;
	}
	if (member.row_trigger->left_at == 0 &&
		(!OidIsValid(source) || (change == DT_MEMBER_TRUNCATED && is_being_truncated(source))))
		return NULL;
	draft = draft_event(rel, &member, source, change);
	draft->details.heap = dt_heap_describe(rel, &member.row_trigger->map);
	return draft;
}

/* Notes what will be gone afterwards.  Returns false if no log is concerned. */
static bool
begin_removal(Relation rel, DtMemberChange change, SubTransactionId subtransaction)
{
	List *logs = dt_log_trigger_logs(RelationGetRelid(rel));
	List *ancestors_logs = logs != NIL ? logs_of(find_ancestors(RelationGetRelid(rel))) : NIL;
	List *drafts = NIL;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	foreach_oid(log, logs)
	{
		Draft *draft = draft_removal(rel, log, ancestors_logs, change);

		if (draft != NULL)
			drafts = lappend(drafts, draft);
	}
	if (drafts != NIL)
	{
		Removal *removal = palloc(sizeof(Removal));

		*removal = (Removal){subtransaction, dt_kept_file_find(rel), drafts};
		removals = lappend(removals, removal);
	}
	MemoryContextSwitchTo(caller);
	return drafts != NIL;
}

/* "has_files" says that they are still as they were.  Returns the logs that have the event. */
static List *
finish_removal(const Removal *removal, bool has_files)
{
	bool is_empty = has_files && dt_kept_file_is_empty(&removal->files);
	DtKeptFile kept = {0};
	List *logs = NIL;

	foreach_ptr(Draft, draft, removal->drafts)
	{
		if ((!OidIsValid(draft->source) || get_rel_name(draft->source) != NULL) &&
			lock_log(draft->log, draft->source))
			logs = lappend_oid(logs, draft->log);
	}
	if (logs != NIL && has_files && !is_empty)
		kept = dt_kept_file_create(&removal->files, logs);
	foreach_ptr(Draft, draft, removal->drafts)
	{
		draft->event->order = dt_member_event_order();
		draft->event->rows = is_empty ? 0 : Max(draft->event->rows, 1);
		draft->event->kept = kept;
		if (list_member_oid(logs, draft->log))
			append_draft(draft);
	}
	return logs;
}

void
dt_member_ddl_before_truncate(Relation rel)
{
	removals = list_delete_ptr(removals, find_removal(RelationGetRelid(rel)));

	/* TRUNCATE would empty a file of this subtransaction in place.  The relcache may forget it. */
	if (begin_removal(rel, DT_MEMBER_TRUNCATED, GetCurrentSubTransactionId()))
		dt_forget_new_file(rel);
}

void
dt_member_ddl_after_truncate(Relation rel, Oid log)
{
	Removal *removal = find_removal(RelationGetRelid(rel));

	if (removal != NULL && removal->drafts != NIL)
	{
		List *logs = finish_removal(removal,
									rel->rd_rel->relfilenode != removal->files.heap.relfilenode);
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		removal->logged = list_copy(logs);
		removal->drafts = NIL;
		MemoryContextSwitchTo(caller);
	}
	if (removal == NULL || !list_member_oid(removal->logged, log))
		dt_log_append_marker(log, DT_ENTRY_TRUNCATED);
	if (removal != NULL && (removal->logged = list_delete_oid(removal->logged, log)) == NIL)
		removals = list_delete_ptr(removals, removal);
}

void
dt_member_ddl_interrupt(void)
{
	removals = NIL;
}

/*
 * A drop, by whatever statement or cascade, shows only in this hook.  A table's triggers,
 * constraints and TOAST table go before it, so it is examined when the first of those does.
 */

static Oid
table_of_toast(Oid relid)
{
	Oid toast = get_rel_relkind(relid) == RELKIND_INDEX ? IndexGetRelation(relid, true) : relid;

	if (get_rel_relkind(toast) != RELKIND_TOASTVALUE)
		return InvalidOid;
	foreach_ptr(FormData_pg_depend, row, dt_depend_rows_of(RelationRelationId, toast))
	{
		if (row->refclassid == RelationRelationId && row->deptype == DEPENDENCY_INTERNAL)
			return row->refobjid;
	}
	return InvalidOid;
}

static Oid
table_of_part(Oid catalog, Oid object)
{
	HeapTuple tuple;

	switch (catalog)
	{
		case TriggerRelationId:
			tuple = dt_trigger_fetch(object);
			return tuple != NULL ? dt_trigger_form(tuple)->tgrelid : InvalidOid;
		case ConstraintRelationId:
			tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(object));
			return tuple != NULL ? ((Form_pg_constraint) GETSTRUCT(tuple))->conrelid : InvalidOid;
		case RelationRelationId:
			return table_of_toast(object);
		default:
			return InvalidOid;
	}
}

typedef struct Drop
{
	Relation rel;
	SubTransactionId subtransaction;
} Drop;

static void
begin_drop(void *arg)
{
	Drop *drop = arg;

	(void) begin_removal(drop->rel, DT_MEMBER_DROPPED, drop->subtransaction);
}

/* The statement locks all that it drops before it drops any. */
static void
before_drop(Oid catalog, Oid object)
{
	Removal *removal = catalog == RelationRelationId ? find_removal(object) : NULL;
	Oid relid = removal == NULL ? table_of_part(catalog, object) : InvalidOid;
	Drop drop = {NULL, GetCurrentSubTransactionId()};
	ErrorData *error;
	Relation rel;

	if (removal != NULL)
		removal->is_dropped = dt_kept_file_is_current(&removal->files);
	if (!OidIsValid(relid) || find_removal(relid) != NULL ||
		!CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false) ||
		get_rel_relkind(relid) != RELKIND_RELATION || !dt_catalog_exists())
		return;
	rel = drop.rel = table_open(relid, NoLock);
	error = rel->rd_refcnt == 1 && dt_log_trigger_may_be_on(rel) ? dt_attempt(begin_drop, &drop) :
																   NULL;
	table_close(rel, NoLock);

	/* If the extension itself is being dropped, any of its catalogs may be missing by now. */
	if (error != NULL && error->sqlerrcode != ERRCODE_INTERNAL_ERROR &&
		dt_attempt_is_transient(error))
		ReThrowError(error);
}

static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, column, arg);

	/* ALTER TABLE and REINDEX make internal drops of parts, and leave the table. */
	if (access == OAT_DROP && column == 0 &&
		(((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL) == 0)
		before_drop(catalog, object);
}

/* What is kept must stand or fall with the drop, so a later subtransaction cannot do it. */
static void
finish_drops(bool at_commit)
{
	List *begun = removals;

	removals = NIL;
	foreach_ptr(Removal, removal, begun)
	{
		if (removal->is_dropped && get_rel_name(removal->files.heap.oid) == NULL &&
			(at_commit || removal->subtransaction == GetCurrentSubTransactionId()))
			(void) finish_removal(removal, true);
	}
}

void
dt_capture_note_drops(void)
{
	finish_drops(false);
}

/* Another extension may drop a table without a statement, as TimescaleDB does a chunk. */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) && removals != NIL &&
		dt_catalog_exists())
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		finish_drops(true);
		PopActiveSnapshot();
	}
	removals = NIL;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	ListCell *cell;

	/* Those that began since it did are within it. */
	foreach(cell, removals)
	{
		if (event == SUBXACT_EVENT_ABORT_SUB && ((Removal *) lfirst(cell))->subtransaction >= id)
			removals = foreach_delete_current(removals, cell);
	}
}

void
dt_member_ddl_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
