/*
 * once_saved.c
 *		Tie values computed once to their inputs while there is no stage to do so.
 *
 * A restored or cloned table has no stage, and a migration may take one away.
 * Then the table's private data holds a record for each row, until the next
 * refresh.  Records are made from the stage only at such times, so refreshes do
 * not pay for them.  Those that leave the table have digests and nothing else.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "catalog/definition.h"
#include "catalog/state.h"
#include "refresh/delta/once_saved.h"
#include "refresh/delta/stages.h"

#define KEY_DISCARDED DT_ONCE_KEYS "discarded"
#define KEY_DIGEST DT_ONCE_KEYS "digest"
#define KEY_RECORD DT_ONCE_KEYS "row"

typedef struct Reader
{
	DtOnceRecordFunction receive;
	void *arg;
	MemoryContext row_context;
} Reader;

typedef struct Export
{
	Oid relid;
	DtPrivateFunction receive;
	void *arg;
	bool with_digest; /* it means nothing in another database */
	bool with_records;

	/* As of the snapshot. */
	DtOnceSaved saved;
	Oid storage;
} Export;

/* A record is its fields with a space between them.  Anyone may have edited a dump. */
static char *
print_record(DtOnceRecord *record, bool with_values)
{
	return with_values ? psprintf("%s %s %s", record->row, record->inputs, record->values) :
						 psprintf("%s %s", record->row, record->inputs);
}

/* Ends a field, and returns what follows it, or NULL. */
static char *
cut_field(char *field)
{
	char *space = strchr(field, ' ');

	if (space == NULL)
		return NULL;
	*space = '\0';
	return space + 1;
}

static void
read_record(Oid relid, const char *key, const char *value, void *arg)
{
	Reader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
	DtOnceRecord record = {pstrdup(value)};

	record.inputs = cut_field(record.row);
	if (record.inputs != NULL)
	{
		record.values = cut_field(record.inputs);
		reader->receive(&record, reader->arg);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->row_context);
}

void
dt_once_saved_read(Oid relid, DtOnceRecordFunction receive, void *arg)
{
	Reader reader = {receive, arg};

	reader.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "saved record", ALLOCSET_DEFAULT_SIZES);
	dt_private_scan(relid, KEY_RECORD, read_record, &reader);
	MemoryContextDelete(reader.row_context);
}

static void
note_pair(Oid relid, const char *key, const char *value, void *arg)
{
	DtOnceSaved *saved = arg;

	saved->discarded |= strcmp(key, KEY_DISCARDED) == 0;
	saved->has_records |= strcmp(key, KEY_RECORD) == 0;
	if (strcmp(key, KEY_DIGEST) == 0)
		saved->digest = pstrdup(value);
}

DtOnceSaved
dt_once_saved_load(Oid relid)
{
	DtOnceSaved saved = {0};

	dt_private_scan(relid, DT_ONCE_KEYS, note_pair, &saved);
	return saved;
}

void
dt_once_saved_forget(Oid relid)
{
	dt_private_remove(relid, DT_ONCE_KEYS);
	CommandCounterIncrement();
}

void
dt_once_saved_discard(Oid relid)
{
	dt_once_saved_forget(relid);
	dt_private_add(relid, KEY_DISCARDED, "");
	CommandCounterIncrement();
}

static void
save_record(DtOnceRecord *record, void *relid)
{
	dt_private_add(*(Oid *) relid, KEY_RECORD, print_record(record, true));
}

/* The values are saved too, because retyping a column may have emptied the table. */
void
dt_once_saved_rescue(Oid storage)
{
	DtOnceLayout *layout;
	Oid relid;

	LockRelationOid(storage, AccessExclusiveLock);
	relid = dt_stages_table_of(storage);
	if (!OidIsValid(relid) || dt_stages_last(relid) != storage ||
		dt_once_saved_load(relid).discarded ||
		(layout = dt_once_layout_load(relid, storage, NULL)) == NULL)
		return;

	dt_once_saved_forget(relid);
	if (layout->digest != NULL)
		dt_private_add(relid, KEY_DIGEST, layout->digest);
	PushActiveSnapshot(GetLatestSnapshot());
	dt_once_record_stage(storage, layout, save_record, &relid);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

static void
export_digest(Export *export, const char *digest)
{
	if (export->with_digest && digest != NULL)
		export->receive(export->relid, KEY_DIGEST, digest, export->arg);
}

static void
export_record(DtOnceRecord *record, void *arg)
{
	Export *export = arg;

	export->receive(export->relid, KEY_RECORD, print_record(record, false), export->arg);
}

static void
export_saved(void *arg)
{
	Export *export = arg;

	export_digest(export, export->saved.digest);
	if (export->with_records)
		dt_once_saved_read(export->relid, export_record, export);
}

/*
 * Returns false if the stage is gone.  A stage that is newer than the snapshot has
 * most of its rows' values still, and a record that matches no row does no harm.
 */
static bool
export_stage(Export *export, Oid storage, bool is_newer)
{
	DtOnceLayout *layout = NULL;
	bool exists;

	LockRelationOid(storage, AccessShareLock);
	exists = get_rel_namespace(storage) == dt_catalog_namespace();
	if (exists)
		layout = dt_once_layout_load(export->relid, storage, NULL);
	if (layout != NULL)
		export_digest(export, layout->digest);
	if (layout != NULL && export->with_records && dt_once_layout_hides_inputs(layout))
	{
		PushActiveSnapshot(is_newer ? GetLatestSnapshot() : GetActiveSnapshot());
		dt_once_record_stage(storage, layout, export_record, export);
		PopActiveSnapshot();
	}
	UnlockRelationOid(storage, AccessShareLock);
	return exists;
}

static void
look_at_table(void *arg)
{
	Export *export = arg;

	export->saved = dt_once_saved_load(export->relid);
	export->storage = dt_stages_last(export->relid);
}

static void
export_table(void *arg)
{
	Export *export = arg;
	Oid newer;

	dt_catalog_read_as_of_snapshot(look_at_table, export);
	if (export->saved.discarded)
	{
		export->receive(export->relid, KEY_DISCARDED, "", export->arg);
		return;
	}
	if (OidIsValid(export->storage) && export_stage(export, export->storage, false))
		return;
	if (export->saved.has_records || !OidIsValid(export->storage))
	{
		dt_catalog_read_as_of_snapshot(export_saved, export);
		return;
	}

	/* Since the snapshot, the stage has been rebuilt, or dropped by a migration. */
	while (OidIsValid(newer = dt_stages_last(export->relid)) && newer != export->storage)
		if (export_stage(export, export->storage = newer, true))
			return;
	export->saved = dt_once_saved_load(export->relid);
	export_saved(export);
}

static void
add_to_clone(Oid relid, const char *key, const char *value, void *clone)
{
	dt_private_add(*(Oid *) clone, key, value);
}

void
dt_once_saved_clone(Oid relid, Oid clone)
{
	dt_stages_drop(clone);
	export_table(&(Export){relid, add_to_clone, &clone, .with_digest = true, .with_records = true});
	CommandCounterIncrement();
}

/* An input may be a column that a view keeps from the owner, and a digest confirms a guess. */
static bool
may_see_inputs(Oid relid)
{
	List *inputs = dt_state_inputs(relid);
	ListCell *cell;

	if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) &&
		has_bypassrls_privilege(GetUserId()))
		return true;
	if (inputs == NIL)
		return false;
	inputs = lappend_oid(inputs, relid);
	foreach(cell, inputs)
	{
		bool is_missing = false;

		if (pg_class_aclcheck_ext(lfirst_oid(cell), GetUserId(), ACL_SELECT, &is_missing) !=
				ACLCHECK_OK ||
			check_enable_rls(lfirst_oid(cell), InvalidOid, true) == RLS_ENABLED)
			return false;
	}
	return true;
}

/* The attempt is undone, so that the rest of the dump holds up no rebuild. */
void
dt_once_saved_dump(Oid relid, DtPrivateFunction receive, void *arg)
{
	DtDefinition *definition = dt_definition_load(relid);
	Export export = {relid, receive, arg};
	ErrorData *error;

	if (definition == NULL || definition->refresh_mode != DT_MODE_INCREMENTAL)
		return;
	export.with_records = may_see_inputs(relid);
	error = dt_attempt_without_effect(export_table, &export);
	if (error == NULL)
		return;

	/* pg_dump has locked all tables at its start, and a migration may be waiting for one. */
	if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	ereport(
		WARNING,
		errcode(ERRCODE_LOCK_NOT_AVAILABLE),
		errmsg("could not dump the inputs of the values that dynamic table \"%s\" computes once",
			   get_rel_name(relid)),
		errdetail("A transaction that is altering it waits for this dump."),
		errhint("To keep those values through a restore, dump again."));
}
