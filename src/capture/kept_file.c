/*
 * kept_file.c
 *		Keep the files of a dropped or truncated table until its rows have been read.
 *
 * PostgreSQL would remove them at commit.  We take them off that list, and give each to a hidden
 * relation, which takes the same time whatever their size.  The table itself is not touched, and
 * a rollback takes the hidden relations away again.
 *
 * The one with the heap has no columns.  So no statement can read a value from it, or follow a
 * pointer into a TOAST table that is gone, and it depends on no type.  A log that needs a
 * kept file has a dependency on it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "catalog/storage.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/depend.h"
#include "base/hidden.h"
#include "capture/kept_file.h"
#include "capture/limit.h"
#include "capture/position.h"
#include "capture/registry.h"
#include "catalog/streams.h"
#include "compat.h"

#define LABEL "kept"

/* Each takes a millisecond or two, and a few entries of the shared lock table. */
#define MAX_PER_TRANSACTION 128

static FormData_pg_class
class_form(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	FormData_pg_class form = {0};

	if (HeapTupleIsValid(tuple))
	{
		memcpy(&form, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
		ReleaseSysCache(tuple);
	}
	return form;
}

DtTableFiles
dt_kept_file_find(Relation rel)
{
	DtTableFiles files = {class_form(RelationGetRelid(rel))};

	if (OidIsValid(rel->rd_rel->reltoastrelid))
	{
		/* The statement takes this lock next.  Until then REINDEX could replace a file. */
		LockRelationOid(rel->rd_rel->reltoastrelid, AccessExclusiveLock);
		files.toast = class_form(rel->rd_rel->reltoastrelid);
		files.toast_index = class_form(toast_get_valid_index(files.toast.oid, AccessShareLock));
	}
	return files;
}

bool
dt_kept_file_is_current(const DtTableFiles *files)
{
	FormData_pg_class present = class_form(files->heap.oid);

	return present.relfilenode == files->heap.relfilenode &&
		   present.reltablespace == files->heap.reltablespace;
}

static RelFileLocator
locator_of(const FormData_pg_class *file)
{
	return (RelFileLocator){OidIsValid(file->reltablespace) ? file->reltablespace :
															  MyDatabaseTableSpace,
							MyDatabaseId,
							file->relfilenode};
}

static BlockNumber
count_pages(const FormData_pg_class *file)
{
	return OidIsValid(file->oid) ?
			   smgrnblocks(smgropen(locator_of(file), DT_NO_BACKEND), MAIN_FORKNUM) :
			   0;
}

bool
dt_kept_file_is_empty(const DtTableFiles *files)
{
	return count_pages(&files->heap) == 0;
}

/* Gives a new and empty relation the file in place of its own. */
static void
adopt_file(Oid relid, const FormData_pg_class *file)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

	RelationDropStorage(rel);
	form->relfilenode = file->relfilenode;
	form->reltablespace = file->reltablespace;
	form->relfrozenxid = file->relfrozenxid;
	form->relminmxid = file->relminmxid;
	form->relpages = (int32) count_pages(file);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();

	/* Under wal_level = minimal, only a file that is new may be changed without WAL. */
	if (!XLogIsNeeded() && !RelFileLocatorSkippingWAL(locator_of(file)))
		rel->rd_createSubid = InvalidSubTransactionId;
	relation_close(rel, NoLock);
}

static Oid
create_relation(const FormData_pg_class *file, TupleDesc columns)
{
	DefElem *no_vacuum = makeDefElem("autovacuum_enabled", (Node *) makeString("off"), -1);

	return dt_hidden_create(LABEL, file->relfilenode, columns, list_make1(no_vacuum));
}

static Oid
keep_toast(const DtTableFiles *files)
{
	TupleDesc columns = CreateTemplateTupleDesc(3);
	Oid relid;

	TupleDescInitEntry(columns, 1, "chunk_id", OIDOID, -1, 0);
	TupleDescInitEntry(columns, 2, "chunk_seq", INT4OID, -1, 0);
	TupleDescInitEntry(columns, 3, "chunk_data", BYTEAOID, -1, 0);
	TupleDescAttr(columns, 2)->attstorage = TYPSTORAGE_PLAIN;
	relid = create_relation(&files->toast, columns);
	adopt_file(dt_hidden_index(relid,
							   list_make2(dt_hidden_index_column(relid, 1),
										  dt_hidden_index_column(relid, 2))),
			   &files->toast_index);
	adopt_file(relid, &files->toast);
	return relid;
}

List *
dt_kept_file_list(Oid log)
{
	List *relids = NIL;

	foreach_ptr(FormData_pg_depend, row, dt_depend_rows_of(RelationRelationId, log))
	{
		if (row->refclassid == RelationRelationId && row->deptype == DEPENDENCY_NORMAL)
			relids = lappend_oid(relids, row->refobjid);
	}
	return relids;
}

/* One transaction may keep any size, but a consumer that has yet to read the last gets no more. */
static bool
has_room(Oid log)
{
	int64 earlier_bytes = 0;
	int nown = 0;

	foreach_oid(relid, dt_kept_file_list(log))
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

		if (!HeapTupleIsValid(tuple))
			continue;
		if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			nown++;
		else
			earlier_bytes += (int64) ((Form_pg_class) GETSTRUCT(tuple))->relpages * BLCKSZ;
		ReleaseSysCache(tuple);
	}
	return earlier_bytes <= dt_limit_bytes() && nown < MAX_PER_TRANSACTION;
}

/* The hidden ones start over by themselves. */
static bool
would_go_stale(Oid consumer, void *unused)
{
	return dt_streams_is_stream(consumer) && !dt_streams_is_hidden(consumer) &&
		   dt_position_held_for(consumer) != NULL;
}

/*
 * A kept file would make DROP TABLESPACE fail, and we cannot remove it then: that fires no event
 * trigger, and may run in another database.  So outside the database's own tablespace, a file is
 * kept only for a stream, which cannot be rebuilt.
 */
static bool
is_worth_keeping(const DtTableFiles *files, List *logs)
{
	if (!OidIsValid(files->heap.reltablespace))
		return true;
	foreach_oid(log, logs)
	{
		if (OidIsValid(dt_registry_find_subscriber(log, InvalidOid, would_go_stale, NULL)))
			return true;
	}
	return false;
}

static void
add_dependency(Oid log, Oid relid)
{
	if (OidIsValid(relid))
		recordDependencyOn(&(ObjectAddress){RelationRelationId, log, 0},
						   &(ObjectAddress){RelationRelationId, relid, 0},
						   DEPENDENCY_NORMAL);
}

DtKeptFile
dt_kept_file_create(const DtTableFiles *files, List *logs)
{
	DtKeptFile kept = {.filenode = files->heap.relfilenode, .toast_id = files->toast.oid};

	if (!is_worth_keeping(files, logs))
		return kept;
	foreach_oid(log, logs)
	{
		if (!has_room(log))
			return kept;
	}
	kept.relid = create_relation(&files->heap, CreateTemplateTupleDesc(0));
	adopt_file(kept.relid, &files->heap);
	if (count_pages(&files->toast) > 0)
		kept.toast = keep_toast(files);
	foreach_oid(log, logs)
	{
		add_dependency(log, kept.relid);
		add_dependency(log, kept.toast);
	}
	CommandCounterIncrement();

	RelationPreserveStorage(locator_of(&files->heap), true);
	if (OidIsValid(kept.toast))
	{
		RelationPreserveStorage(locator_of(&files->toast), true);
		RelationPreserveStorage(locator_of(&files->toast_index), true);
	}
	return kept;
}

static bool
lock_for_reading(Oid relid)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	bool is_filled = rel != NULL && RelationIsPopulated(rel);

	if (rel != NULL)
		table_close(rel, NoLock);
	return is_filled;
}

/* VACUUM FULL leaves none of the values in a relation without columns. */
bool
dt_kept_file_lock(const DtKeptFile *kept)
{
	return OidIsValid(kept->relid) && lock_for_reading(kept->relid) &&
		   class_form(kept->relid).relfilenode == kept->filenode &&
		   (!OidIsValid(kept->toast) || lock_for_reading(kept->toast));
}

static bool
is_unused_kept_file(Oid relid)
{
	if (!dt_hidden_exists(relid) || strstr(get_rel_name(relid), LABEL) == NULL)
		return false;
	foreach_ptr(FormData_pg_depend, row, dt_depend_rows_on(RelationRelationId, relid))
	{
		if (row->classid == RelationRelationId && row->deptype == DEPENDENCY_NORMAL)
			return false;
	}
	return true;
}

static bool
release_relation(Oid log, Oid relid)
{
	if (!OidIsValid(relid))
		return true;
	if (!ConditionalLockRelationOid(relid, AccessExclusiveLock))
		return false;
	deleteDependencyRecordsForSpecific(RelationRelationId,
									   log,
									   DEPENDENCY_NORMAL,
									   RelationRelationId,
									   relid);
	CommandCounterIncrement();

	/* An earlier attempt may have dropped it, and its OID may have been used again. */
	if (is_unused_kept_file(relid))
		dt_hidden_drop(relid);
	return true;
}

bool
dt_kept_file_release(Oid log, const DtKeptFile *kept)
{
	return release_relation(log, kept->relid) && release_relation(log, kept->toast);
}

/* pg_upgrade loses the dependencies, and then only its events tell what a log has kept. */
static void
release_unused(Oid log)
{
	Oid extension = get_extension_oid("dynamic_table", false);

	foreach_oid(relid, dt_depend_dependents(ExtensionRelationId, extension, RelationRelationId))
	{
		if (is_unused_kept_file(relid))
			(void) release_relation(log, relid);
	}
}

bool
dt_kept_file_release_all(Oid log)
{
	bool is_done = true;

	foreach_oid(relid, dt_kept_file_list(log))
		is_done &= release_relation(log, relid);
	release_unused(log);
	return is_done;
}
