/*
 * unfilled.c
 *		Refuse reads of a dynamic table that has not been filled, except by dump and restore.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "tcop/utility.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/dump_session.h"
#include "catalog/definition.h"
#include "catalog/populated.h"
#include "planner/unfilled.h"

static ProcessUtility_hook_type next_process_utility;

/* While a restore runs a statement that may read unfilled tables, those that it has read. */
static List **read_by_restore;

/*
 * The dynamic tables known to be initialized.  Whatever changes that invalidates
 * the table's relcache entry, and with it the cached plans that passed.
 */
static HTAB *initialized_tables;

static void
forget_initialized(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	Oid *entry;

	if (OidIsValid(relid))
	{
		hash_search(initialized_tables, &relid, HASH_REMOVE, NULL);
		return;
	}
	hash_seq_init(&scan, initialized_tables);
	while ((entry = hash_seq_search(&scan)) != NULL)
		hash_search(initialized_tables, entry, HASH_REMOVE, NULL);
}

/* The caller's lock on the table keeps it from being emptied meanwhile. */
static bool
is_initialized(Oid relid)
{
	if (initialized_tables == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Oid)};

		initialized_tables =
			hash_create("initialized dynamic tables", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(forget_initialized, (Datum) 0);
	}
	if (hash_search(initialized_tables, &relid, HASH_FIND, NULL) != NULL)
		return true;

	if (!dt_populated_by_state(relid))
		return false;
	hash_search(initialized_tables, &relid, HASH_ENTER, NULL);
	return true;
}

void
dt_unfilled_check(Relation rel)
{
	MemoryContext caller;

	if (IsBinaryUpgrade || is_initialized(RelationGetRelid(rel)))
		return;
	if (read_by_restore == NULL)
		ereport(
			ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("dynamic table \"%s\" has not been initialized", RelationGetRelationName(rel)),
			errhint(
				"Wait for its first scheduled refresh, or use ALTER DYNAMIC TABLE ... REFRESH."));

	dt_populated_set(RelationGetRelid(rel), true);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	*read_by_restore = lappend_oid(*read_by_restore, RelationGetRelid(rel));
	MemoryContextSwitchTo(caller);
}

/* COPY of a table is not planned.  A dump, or a subscriber's first copy, takes it as it is. */
static void
check_copy(const CopyStmt *stmt)
{
	Oid relid;
	Relation rel;

	if (stmt->is_from || stmt->relation == NULL || am_walsender || dt_session_writes_dump())
		return;
	relid = RangeVarGetRelid(stmt->relation, AccessShareLock, true);
	if (!OidIsValid(relid))
		return;
	rel = RelationIdGetRelation(relid);
	if (dt_definition_exists(rel))
		dt_unfilled_check(rel);
	RelationClose(rel);
}

/*
 * A dump does not tell an empty table from an unfilled one.  After the guards, it
 * goes on to validate foreign keys and to refresh materialized views.
 */
static bool
reads_for_restore(Node *statement)
{
	return (IsA(statement, AlterTableStmt) || IsA(statement, RefreshMatViewStmt)) &&
		   dt_session_replays_dump();
}

static void
process_utility(PlannedStmt *planned, const char *source, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *dest, QueryCompletion *completion)
{
	List **outer = read_by_restore;
	List *read = NIL;
	ListCell *cell;

	if (IsA(planned->utilityStmt, CopyStmt))
		check_copy((CopyStmt *) planned->utilityStmt);
	if (reads_for_restore(planned->utilityStmt))
		read_by_restore = &read;
	PG_TRY();
	{
		next_process_utility(planned,
							 source,
							 read_only_tree,
							 context,
							 params,
							 environment,
							 dest,
							 completion);
	}
	PG_FINALLY();
	{
		read_by_restore = outer;
	}
	PG_END_TRY();

	foreach(cell, read)
		dt_populated_set(lfirst_oid(cell), dt_populated_by_state(lfirst_oid(cell)));
}

void
dt_unfilled_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
