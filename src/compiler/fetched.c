/*
 * fetched.c
 *		Have a table's query read the copies of its fragments, in place of sharded relations.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/copies.h"
#include "compat.h"
#include "compiler/fetched.h"

/* Dynamic tables, in TopTransactionContext. */
static List *locked = NIL;

static void
forget_locked(void *unused)
{
	locked = NIL;
}

void
dt_fetched_note_locked(Oid relid)
{
	static MemoryContextCallback callback = {forget_locked};
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	bool is_first = locked == NIL;

	locked = lappend_oid(locked, relid);
	if (is_first)
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	MemoryContextSwitchTo(caller);
}

List *
dt_fetched_columns(const DtSplit *split)
{
	List *columns = NIL;

	foreach_ptr(DtFragment, fragment, split->fragments)
		columns = lappend(columns, fragment->columns);
	return columns;
}

/* Unlike CREATE or ATTACH, TRUNCATE leaves a foreign table's row in pg_class as it is. */
static bool
may_have_truncated(Oid relid)
{
	HeapTuple tuple = CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false) ?
						  SearchSysCache1(RELOID, ObjectIdGetDatum(relid)) :
						  NULL;
	bool is_altered;

	if (tuple == NULL)
		return false;
	is_altered = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
	ReleaseSysCache(tuple);
	return !is_altered;
}

/* Beside foreign partitions, the others are the coordinator's own. */
static bool
may_have_written(Oid relid)
{
	List *members = find_all_inheritors(relid, NoLock, NULL);
	List *foreign = NIL;

	foreach_oid(member, members)
		if (get_rel_relkind(member) == RELKIND_FOREIGN_TABLE)
			foreign = lappend_oid(foreign, member);
	foreach_oid(member, foreign != NIL ? foreign : members)
		if (CheckRelationOidLockedByMe(member, RowExclusiveLock, false) ||
			may_have_truncated(member))
			return true;
	return false;
}

/* Until it commits, only the engine's own connections see what this transaction wrote. */
static bool
has_written_shards(const DtSplit *split)
{
	foreach_ptr(DtFragment, fragment, split->fragments)
		foreach_oid(relid, fragment->relids)
			if (may_have_written(relid))
				return true;
	return false;
}

Query *
dt_fetched_substitute(DtPlan *plan, const DtDefinition *definition, Query *query)
{
	plan->split = dt_split(query, definition->drops_rows);
	if (plan->split == NULL)
		return query;
	plan->has_written_shards = list_member_oid(locked, definition->relid) ||
							   has_written_shards(plan->split) ||
							   dt_split_is_locked_by_us(plan->split);
	if (!plan->has_written_shards)
		plan->copies = dt_copies_find(definition->relid, dt_fetched_columns(plan->split));
	return plan->copies != NIL ? dt_split_bind(plan->split, plan->copies) : query;
}

void
dt_fetched_explain_obstacle(DtPlan *plan, const DtDefinition *definition)
{
	const char *reason;

	if (plan->split == NULL || plan->copies != NIL || plan->obstacle == NULL)
		return;
	reason = plan->has_written_shards ? "This transaction has written to its shards." :
										dt_copies_obstacle(definition->relid);
	if (reason != NULL)
		plan->obstacle = psprintf("%s %s", plan->obstacle, reason);
}
