/*
 * manual.c
 *		The tables that a refresh in a user's session reaches, and their locks.
 *
 * The user need not own the tables: OPERATE is enough to ask for a refresh, and a
 * refresh goes upstream.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/sinval.h"

#include "base/locking.h"
#include "binding/binding.h"
#include "catalog/privileges.h"
#include "catalog/state.h"
#include "refresh/manual.h"

/* A consumer's owner must not release rows that the table's owner is holding back. */
bool
dt_manual_reaches(Oid relid)
{
	DtDefinition *definition;

	if (dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OPERATE))
		return true;
	definition = dt_definition_load(relid);
	return definition != NULL && !definition->suspended && definition->target_lag != NULL;
}

typedef struct Reach
{
	List *tables;	 /* to be refreshed */
	List *relations; /* only to be read */
} Reach;

static Reach
find_reach(List *targets)
{
	Reach reach = {list_copy(targets)};

	for (int i = 0; i < list_length(reach.tables); i++)
	{
		Oid relid = list_nth_oid(reach.tables, i);
		List *inputs = list_concat_unique_oid(dt_binding_sources(relid), dt_state_inputs(relid));
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, inputs)
		{
			if (dt_state_load(lfirst_oid(cell)) != NULL && dt_manual_reaches(lfirst_oid(cell)))
				reach.tables = list_append_unique_oid(reach.tables, lfirst_oid(cell));
			else
				reach.relations = lappend_oid(reach.relations, lfirst_oid(cell));
		}
	}
	return reach;
}

/* Whatever we waited for may have changed what the tables read. */
void
dt_manual_lock(List *targets)
{
	for (;;)
	{
		uint64 invalidations = SharedInvalidMessageCounter;
		Reach before = find_reach(targets);
		Reach after;

		dt_locking_acquire(DT_LOCK_REFRESH, before.tables, before.relations);
		if (invalidations == SharedInvalidMessageCounter)
			return;
		after = find_reach(targets);
		if (equal(before.tables, after.tables) && equal(before.relations, after.relations))
			return;
		dt_locking_release(DT_LOCK_REFRESH, before.tables, before.relations);
	}
}
